"""The access log."""
import json
import os
import re
import signal

import pytest

from harness.daemon import one_pool
from harness.logs import line_reader
from harness.net import connect, free_address, read_to_end, wait_until
from harness.programs import Nginx, Wrk
from harness.web import ask, fetch, web


@pytest.fixture
def logged(start):
    return lambda config, **log: start({**config, "access_log": {"path": "access.log", **log}})


@pytest.fixture
def lines(folder):
    return line_reader(folder)


def test_a_request_is_logged_with_its_backend_tries_timings_and_ending(logged, lines, apps):
    app, = apps("a")
    daemon = logged(web([free_address(), app], {"routes": [{"name": "all"}]}))
    fetch(daemon.address, "/a?b", source="127.0.0.5", headers={"User-Agent": 'say "hi"\\'})
    entry = json.loads(*lines(1))
    assert entry.items() >= {
        "client": "127.0.0.5", "listener": "web", "route": "all", "method": "GET", "host": "test",
        "target": "/a?b", "status": 200, "pool": "app", "backend": "a", "tries": 2,
        "ended_by": "backend", "reason": "proxied", "user_agent": 'say "hi"\\',
        "request_id": app.requests[0]["X-Request-Id"]}.items()
    assert 0 <= entry["connect_ms"] <= entry["response_ms"] <= entry["total_ms"]


def test_a_tcp_connection_is_logged_with_who_ended_it(logged, lines, greeters, hold):
    daemon = logged(one_pool(greeters("a")))
    client, _ = hold(daemon.address)
    client.sendall(b"12345")
    client.shutdown(1)
    read_to_end(client)
    assert json.loads(*lines(1)).items() >= {
        "backend": "a", "tries": 1, "bytes_in": 5, "bytes_out": 7, "ended_by": "client",
        "reason": "finished"}.items()


def test_the_combined_form_keeps_outside_text_within_its_quotes(logged, lines, apps):
    daemon = logged(web(apps("a")), format="combined")
    fetch(daemon.address, '/"é', source="127.0.0.5", headers={"Referer": 'x" 200'})
    assert re.match(r'127\.0\.0\.5 - - \[\d\d/\w{3}/\d{4}(:\d\d){3} \+0000\] '
                    r'"GET /\\x22\\xc3\\xa9 HTTP/1\.1" 200 1 "x\\x22 200" "-" .*backend=a',
                    *lines(1))


def test_the_log_can_be_turned_off_for_a_route_or_a_listener(logged, lines, apps):
    routes = [
        {"match": {"path": "/health"}, "access_log": "off"},
        {"match": {"path": "/quiet/**"}, "access_log": False, "routes": [
            {"match": {"path": "/quiet/loud"}, "access_log": True}, {}]}]
    config = web(apps("a"), {"routes": routes})
    config["listeners"]["quiet"] = {
        "bind": free_address(), "mode": "http", "pool": "app", "access_log": "off",
        "routes": [{"match": {"path": "/loud"}, "access_log": "on"}]}
    config["listeners"]["tcp"] = {"bind": free_address(), "pool": "app", "access_log": "off"}
    daemon = logged(config)
    for listener, target in [("web", "/health"), ("web", "/quiet/a"), ("web", "/quiet/loud"),
                             ("web", "/"), ("quiet", "/a"), ("quiet", "/loud"), ("tcp", "/b")]:
        assert fetch(config["listeners"][listener]["bind"], target).status == 200
    daemon.stop()
    assert [json.loads(line).get("target") for line in lines(3)] == ["/quiet/loud", "/", "/loud"]


def test_usr1_reopens_the_file(logged, lines, apps, folder):
    daemon = logged(web(apps("a")))
    fetch(daemon.address, "/old")
    lines(1)
    (folder / "access.log").rename(folder / "rotated")
    daemon.signal(signal.SIGUSR1)
    daemon.wait_for_log("reopened")
    fetch(daemon.address, "/new")
    assert [json.loads(*lines(1, name))["target"]
            for name in ["rotated", "access.log"]] == ["/old", "/new"]


def test_a_clean_exit_loses_no_line(logged, lines, apps):
    daemon = logged(web(apps("a"), workers=2))
    with connect(daemon.address) as client:
        for _ in range(500):
            ask(client)
    daemon.stop()
    assert len(lines(0)) == 500


def test_a_stuck_disk_drops_lines_and_stalls_nothing(logged, own, folder):
    os.mkfifo(folder / "access.log")
    own(open(os.open(folder / "access.log", os.O_RDONLY | os.O_NONBLOCK)))
    daemon = logged(web([own(Nginx(folder))]))
    load = own(Wrk(daemon.address, path="/" + "x" * 2000))
    wait_until(lambda: daemon.stats()["dropped_access_records"] > 0)
    load.finish()
    assert fetch(daemon.address).status == 200


def test_a_pipe_whose_reader_is_behind_loses_nothing_to_a_reload_or_a_reopening(start, own, folder):
    os.mkfifo(folder / "access.log")
    pipe = own(open(os.open(folder / "access.log", os.O_RDONLY | os.O_NONBLOCK)))
    daemon = start({**web([free_address()], {"routes": [{"respond": {"body": "ok"}}]}),
                    "access_log": "access.log"})
    targets = [f"/{number}/{'x' * 3000}" for number in range(100)]
    with connect(daemon.address) as client:
        for target in targets:
            ask(client, target)
    daemon.reload()
    daemon.signal(signal.SIGUSR1)
    daemon.wait_for_log("reopened the access log")
    daemon.signal(signal.SIGTERM)
    os.set_blocking(pipe.fileno(), True)
    assert [json.loads(line)["target"] for line in pipe] == targets
