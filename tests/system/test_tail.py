"""`evenkeel tail` shows requests as they end."""
import re
import socket

import pytest

from harness.daemon import dead, one_pool
from harness.net import connect, read_line, wait_until
from harness.players import Http1Player, send, text_of
from harness.servers import ManualServer, http_answer
from harness.tail import Tail
from harness.web import ask, fetch, pool_each, web


@pytest.fixture
def tail(own):
    return lambda daemon, *flags: own(Tail(daemon, *flags))


def test_a_request_is_shown_with_its_tries_and_without_an_access_log(start, apps, tail):
    routes = [{"name": "all", "access_log": "off"}]
    daemon = start(web([dead("gone"), *apps("a")], {"routes": routes}))
    watcher = tail(daemon)
    fetch(daemon.address, "/a?b", source="127.0.0.5")
    assert re.fullmatch(
        r"\d\d:\d\d:\d\d\.\d{3}Z 200 [\d.]+ms 127\.0\.0\.5 GET test/a\?b listener=web route=all "
        r"reason=proxied( \w+=[\d.]+ms)* \[app/gone connect_failed [\d.]+ms: connection refused\] "
        r"\[app/a answered 200 [\d.]+ms\]", watcher.line())


def test_each_watcher_gets_only_what_its_filter_accepts(start, apps, tail):
    a, b = apps("ab")
    b.answer = lambda request: http_answer(int(request.target[-3:]))
    routes = [{"name": "one", "match": {"path": "/one"}, "pool": "a"},
              {"name": "one.v2", "match": {"path": "/v2"}, "respond": {"status": 301}},
              {"name": "two", "match": {"path": "/two/**"}, "pool": "b",
               "routes": [{"name": "in"}]}]
    daemon = start(pool_each([a, b], routes))
    requests = ["/one", "/two/404", "/two/500", "/two/429", "/nowhere", "/v2"]
    wanted = {
        ("--route", "one"): ["/one"],
        ("--route", "two"): ["/two/404", "/two/500", "/two/429"],
        ("--route", "(none)"): ["/nowhere"],
        ("--status", "5XX"): ["/two/500"],
        ("--status", "429, 2xx"): ["/one", "/two/429"],
        ("--status", "404", "--route", "two.in"): ["/two/404"],
        ("--client", "127.0.0.2"): ["/one"],
        ("--client", "127.0.0.4/31"): ["/two/500", "/two/429"],
        ("--pool", "a", "--listener", "web"): ["/one"],
        ("--backend", "b"): ["/two/404", "/two/500", "/two/429"],
        ("--reason", "no_route"): ["/nowhere"],
        ("--slower", "1h"): [],
    }
    watchers = {flags: tail(daemon, "--json", *flags) for flags in wanted}
    for number, target in enumerate(requests):
        fetch(daemon.address, target, source=f"127.0.0.{number + 2}")
    daemon.stop()
    for flags, watcher in watchers.items():
        assert watcher.wait() == 0 and b"the daemon has stopped" in watcher.notices
        assert re.findall(r'"target":"(.*?)"', watcher.output.decode()) == wanted[flags], flags


@pytest.mark.parametrize("flags, message", [
    (["--route", "shpo"], "unknown route 'shpo'; did you mean 'shop'?"),
    (["--pool", "apps"], "unknown pool 'apps'; did you mean 'app'?"),
    (["--listener", "x"], "unknown listener 'x'"),
    (["--status", "5"], "'5' is not a status; write one such as 503"),
    (["--status", ""], "'status' needs a value"),
    (["--client", "me"], "'me' is not an address"),
    (["--reason", "no_backends"], "did you mean 'no_backend'?"),
    (["--slower", "5"], "'5' is not a duration"),
    (["--status", "404", "--status", "500"], "--status may be given only once"),
    (["-n", "0"], "--count needs a number"),
])
def test_a_filter_that_could_match_nothing_is_refused(start, flags, message):
    result = start(web([dead("a")], {"routes": [{"name": "shop"}]})).command("tail", *flags)
    assert result.returncode != 0 and message in result.stderr and result.stdout == ""


def test_credentials_are_masked_and_outside_text_stays_text(start, apps, tail):
    daemon = start({**web(apps("a")), "access_log": {"path": "log", "hide": ["code"]}})
    plain, as_json = tail(daemon), tail(daemon, "--json")
    fetch(daemon.address, "/\u009b2J?token=abc&code=def", headers={"Referer": "/?password=ghi"})
    assert r" test/\xc2\x9b2J?token=***&code=*** " in plain.line()
    assert as_json.entry()["referer"] == "/?password=***"


def test_a_slow_watcher_is_told_what_it_missed_and_slows_nobody(start, tail):
    daemon = start(web([dead("a")], {"routes": [{"respond": {"body": "ok"}}]}))
    slow, other = tail(daemon, "--json"), tail(daemon, "--status", "4xx")
    total = 1500
    with connect(daemon.address) as client:
        for _ in range(total):
            assert ask(client, "/" + "x" * 4000).status == 200
    assert fetch(daemon.address, headers={"Bad Name": "x"}).status == 400
    assert " 400 " in other.line() and b"missed" not in other.notices

    def accounted_for():
        slow.read()
        missed = sum(map(int, re.findall(rb"missed (\d+)", slow.notices)))
        return missed > 0 and missed + slow.output.count(b"\n") == total + 1
    wait_until(accounted_for)


def test_a_watcher_that_is_behind_at_an_upgrade_is_told_and_goes_on(start, tail):
    daemon = start(web([dead("a")], {"routes": [{"respond": {"body": "ok"}}]}))
    watcher = tail(daemon)
    with connect(daemon.address) as client:
        for _ in range(1000):
            ask(client, "/" + "x" * 4000)
    assert daemon.upgrade().startswith("upgraded")
    daemon.process.wait()
    watcher.wait_for_notice(r"(?s)some requests may be missing.*watching")
    fetch(daemon.address, "/new")
    wait_until(lambda: "/new" in watcher.line())


def test_a_request_that_the_exit_cuts_off_is_shown(start, own, tail):
    backend = own(Http1Player("a"))
    daemon = start(web([backend]))
    watcher = tail(daemon, "--reason", "shutdown")
    send(own, daemon, "/held")
    backend.next_call()
    daemon.stop()
    assert watcher.wait() == 0 and b"/held" in watcher.output


def test_a_daemon_that_is_killed_is_a_failure(start, tail):
    daemon = start(web([dead("a")]))
    watcher = tail(daemon)
    daemon.kill()
    assert watcher.wait() == 1 and b"some requests may be missing" in watcher.notices


def test_the_rule_that_a_body_broke_is_shown_beside_its_try(start, own, tail):
    backend = own(ManualServer())
    daemon = start(web([backend], {"buffer": {"request": "off"}}))
    watcher = tail(daemon)
    client = send(own, daemon, "/", "POST", headers={"Transfer-Encoding": "chunked"})
    own(backend.accept())
    client.sendall(b"not a size\r\n")
    assert re.search(r"cancelled [\d.]+m?s\] detail=.*chunk", watcher.line())


def test_watchers_are_bounded_and_those_that_leave_make_room(start, own):
    daemon = start(web([dead("a")]))

    def watch():
        client = own(connect(f"unix:{daemon.socket}"))
        client.sendall(b"tail\n")
        client.shutdown(socket.SHUT_WR)
        return client, read_line(client)
    clients, lines = zip(*[watch() for _ in range(17)])
    assert lines[:16] == ("# watching",) * 16 and "16 tails are running" in lines[16]
    clients[0].close()
    wait_until(lambda: watch()[1] == "# watching")
    fetch(daemon.address)
    assert " 502 " in read_line(clients[1])


def test_it_goes_on_through_a_reload_and_follows_an_upgrade(start, own, tail):
    backend = own(Http1Player("a"))
    daemon = start(web([backend]))
    watcher = tail(daemon, "--json", "-n", "2")
    daemon.reload()
    client = send(own, daemon, "/old")
    held = backend.next_call()
    assert daemon.upgrade().startswith("upgraded")
    watcher.wait_for_notice(r"(?s)a new process has taken over.*watching")
    later = send(own, daemon, "/new")
    backend.next_call().answer("new")
    assert text_of(later) == "new" and watcher.entry()["target"] == "/new"
    held.answer("old")
    assert text_of(client) == "old" and watcher.entry()["target"] == "/old"
    assert watcher.wait() == 0


def test_a_tcp_connection_is_shown_with_its_tries(start, greeters, hold, tail):
    daemon = start(one_pool([dead("gone"), *greeters("a")], workers=1))
    client, _ = hold(daemon.address)
    watcher = tail(daemon, "--json")
    client.close()
    assert [(each["backend"], each["result"]) for each in watcher.entry()["attempts"]] == [
        ("gone", "connect_failed"), ("a", "connected")]
