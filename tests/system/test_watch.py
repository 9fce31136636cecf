"""`stats --watch`."""
import json
import os
import re
import signal

import pytest

from harness.daemon import dead, evenkeel, one_pool
from harness.net import HOST, PATIENCE, greet, wait_until
from harness.servers import http_answer
from harness.tls import tls_of
from harness.watch import Watch
from harness.web import fetch, limited, statuses, web

LEAVE_SCREEN = "\033[?25h\033[?1049l"


def test_watch_shows_rates_and_shares_as_plain_text_in_a_pipe(start, own, apps):
    a, b = apps("ab")
    daemon = start(limited([a.entry(weight=3), b], rate="100000/s"))
    watch = own(Watch(daemon))
    assert "\033" not in watch.expect(r"(?s)^evenkeel .*?Z\n.*?LIMIT")
    for row in [r"  web +\d+ +[1-9][\d.k]* +[1-9]", r"  each +[1-9]",
                r"  a +up +\w+ +7\d\.\d% +75\.0% +\d+ +[1-9][\d.k]* +0 +[\d.]+ms"]:
        watch.expect(row, lambda: fetch(daemon.address))
    watch.expect(r"  web +0 +0 +0 ")


def test_watch_shows_overrides_and_a_refused_reload(start, own, apps):
    daemon = start(web(apps("ab")))
    watch = own(Watch(daemon))
    daemon.command("backend", "app", "b", "disable")
    watch.expect(r"REASON\n! b +disabled .*\(override\)")
    daemon.pool["balanse"] = "random"
    daemon.write()
    daemon.ask("reload")
    watch.expect(r"! The last reload was refused: .*balanse")


def test_watch_says_how_a_backend_that_is_up_fails(start, own, apps):
    app, = apps("a")
    daemon = start(web([app]))
    watch = own(Watch(daemon))
    app.always(503)
    fetch(daemon.address)
    watch.expect(r"! a +up .*\(failing\) 1 try in a row failed: status 503")
    app.always(200)
    fetch(daemon.address)
    watch.expect(r" a +up .*last failure \w+ ago: status 503")


def shows(watch, pattern, meanwhile=lambda: None):
    """Waits for a screen that matches, and returns its lines."""
    def found():
        meanwhile()
        screen = watch.screen()
        return re.search(pattern, "\n".join(screen), re.M) and screen
    return wait_until(found, pattern)


def answering(name, status=200):
    return {"name": name, "match": {"path": f"/{name}"}, "respond": {"status": status}}


def test_the_headline_says_that_requests_fail_although_every_backend_is_up(start, own, apps):
    daemon = start(web(apps("a"), {"routes": [answering("shop", 503), answering("gone", 404)]}))
    watch = own(Watch(daemon))
    watch.expect(r"Z\nNothing failed in the last minute\n")
    fetch(daemon.address, "/gone")
    watch.expect(r"Z\n1 client error in the last minute; top: 404 local on web/gone\n")
    watch.expect(r"Z\n! 100% get a 4xx now", lambda: fetch(daemon.address, "/gone"))
    watch.expect(r"Z\n! Failing: 100% now, \d+ in the last minute; top: 503 local on web/shop\n",
                 lambda: fetch(daemon.address, "/shop"))
    watch.expect(r"Z\n! \d+ failed in the last minute; top: 503")


def test_the_headline_counts_what_limits_and_tcp_listeners_refuse(start, own, apps):
    daemon = start(limited(apps("a"), rate="1/h"))
    assert statuses(daemon, 3) == [200, 429, 429]
    own(Watch(daemon)).expect(r"! Limits refused 2 in the last minute; top: 429 limit each on web")
    daemon = start(one_pool([dead("a")]), "tcp")
    own(Watch(daemon)).expect(r"! Failing: 100% now.*top: connect_failed on web\n\n  FAILURES.*\n"
                              r"! web .* connect_failed +app/a\n", lambda: greet(daemon.address))


def test_watch_shows_the_rates_and_cache_hits_of_a_route(start, own, apps):
    app, = apps("a")
    app.answer = lambda request: http_answer(headers={"Cache-Control": "max-age=600"})
    daemon = start(web([app], {"routes": [answering("idle"), {"name": "site", "cache": "edge"}]})
                   | {"caches": {"edge": {}}})
    own(Watch(daemon)).expect(r"TOP CAUSE\n  web/site +[1-9][\d.k]* +0 +0 +[\d.]+ms +100\.0% .*\n"
                              r"  web/idle +0 +0 +0 +- +- ", lambda: fetch(daemon.address))


def test_a_small_terminal_leads_to_the_failing_one_of_ten_thousand_routes(start, own, apps):
    routes = [answering(f"r{i}") for i in range(10_000)]
    routes[7777] = {"name": "checkout-" + "x" * 50, "match": {"path": "/pay"}, "pool": "pay"}
    config = web(apps("a"), {"routes": routes})
    config["pools"].update({f"p{i}": config["pools"]["app"] for i in range(50)},
                           pay={"backends": [dead("b")]})
    daemon = start(config)
    for i in range(20):
        fetch(daemon.address, f"/r{i}")
    fetch(daemon.address, "/pay")
    screen = shows(own(Watch(daemon, size=(16, 60), interval="200ms")),
                   r"^! 1 failed in the last minute(?s:.*)"
                   r"^! web/checkout-\.\.\. +1 +502 connect_failed +pay/b\n(?s:.*)"
                   r"TOP CAUSE\n! web/checkout-\.\.\. .* 502 connect_failed\n(?s:.*)"
                   r"^  and 999\d more\npool pay: .*\n.*\n! b (?s:.*)^and \d+ more pools$")
    assert len(screen) <= 16


def test_watch_shows_an_expired_certificate_and_a_refused_upgrade(start, own, apps, authority):
    expired = authority.issue("expired", "old.test", days=-1)
    daemon = start(web(apps("a"), {"tls": tls_of(authority.for_localhost(), expired)}))
    daemon.config["wrokers"] = 1
    daemon.upgrade()
    watch = own(Watch(daemon))
    watch.expect(rf"minute\n! A certificate expired 1d ago: {expired.cert}\n"
                 r"! The last upgrade was refused: .*'wrokers'.*\n\n")


def test_watch_outlasts_an_upgrade_and_a_restart(start, own, apps):
    daemon = start(web(apps("a")))
    watch = own(Watch(daemon, size=(40, 120)))
    watch.expect(f"process {daemon.process.pid},")
    successor = re.search(r"process \d+", daemon.upgrade())[0]
    watch.expect(successor)
    daemon.stop()
    watch.expect("Lost contact with the daemon")
    watch.expect(f"\033\\[H\033\\[Kevenkeel .* process {start(daemon.config).process.pid},")


def test_watch_fits_a_small_terminal_with_trouble_first(start, own):
    daemon = start(web([{"name": f"node-{i}", "address": f"{HOST}:{i + 1}"} for i in range(1000)]))
    daemon.command("backend", "app", "node-777", "disable")
    watch = own(Watch(daemon, size=(16, 50)))
    screen = watch.screen()
    assert len(screen) <= 16 and max(map(len, screen)) <= 50
    assert next(line for line in screen if "node-" in line).startswith("! node-777  disabled")
    assert any(re.fullmatch(r"  and 99\d more", line) for line in screen)
    watch.resize(1, 5)
    wait_until(lambda: watch.screen() == ["evenk"])


def test_watch_redraws_at_a_resize_and_gives_the_terminal_back(start, own, apps):
    watch = own(Watch(start(web(apps("a"))), size=(24, 60), interval="1h"))
    watch.expect("REASON")
    watch.resize(24, 160)
    watch.expect("LOAD")
    watch.process.send_signal(signal.SIGTSTP)
    watch.expect(re.escape(LEAVE_SCREEN))
    watch.expect("REASON", lambda: watch.process.send_signal(signal.SIGCONT))
    watch.process.send_signal(signal.SIGINT)
    watch.expect(re.escape(LEAVE_SCREEN))
    assert watch.process.wait(PATIENCE) == 0


def test_watch_with_json_prints_a_line_each_time_until_its_reader_leaves(start, own, apps):
    watch = own(Watch(start(web(apps("a"))), "--json"))
    first, second = (json.loads(watch.expect(r".*\n")) for _ in range(2))
    assert first["uptime_seconds"] < second["uptime_seconds"]
    with open(os.devnull) as nothing:
        os.dup2(nothing.fileno(), watch.fd)
    assert watch.process.wait(PATIENCE) == 0


@pytest.mark.parametrize("flags, status, message", [
    (["--watch"], 1, "cannot reach a daemon"),
    (["--watch", "--interval", "0s"], 2, "from 50ms to 1h"),
    (["--interval", "1s"], 2, "needs --watch"),
])
def test_watch_refuses_to_start(folder, flags, status, message):
    result = evenkeel("stats", "-s", folder / "none.sock", *flags)
    assert result.returncode == status and message in result.stderr
