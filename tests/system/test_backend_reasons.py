"""What the log and the stats say of a backend that fails, or is both down and drained."""
import contextlib
import re

import pytest

from harness.daemon import dead, one_pool
from harness.net import connect, read_to_end, wait_until
from harness.servers import HealthPage, http_answer
from harness.watch import Watch
from harness.web import fetch, shares, statuses, web

FOR_GOOD = {"backoff": "1h", "max_backoff": "1h"}


def row_of(daemon, name):
    return next(line for line in daemon.command("stats").stdout.splitlines()
                if line.split()[:1] == [name])


def reason(daemon):
    return daemon.backends()["a"]["reason"]


def events(daemon, words):
    return [each["message"] for each in daemon.stats()["events"] if words in each["message"]]


def visit(daemon, count):
    for _ in range(count):
        with contextlib.suppress(ConnectionError), connect(daemon.address) as client:
            client.sendall(b"GET / HTTP/1.0\r\nHost: test\r\n\r\n")
            read_to_end(client)


@pytest.mark.parametrize("layer", [one_pool, web])
@pytest.mark.parametrize("fall", [3, "off"])
def test_a_lone_backend_that_refuses_is_still_tried_and_said_to_refuse(start, layer, fall):
    daemon = start(layer([dead("a")], passive_health={"fall": fall}))
    visit(daemon, 1)
    daemon.wait_for_log("app/a is failing .*no other is up.*connection refused")
    visit(daemon, 9)
    daemon.wait_until_idle()
    row = row_of(daemon, "a")
    assert "up (failing)" in row and row.endswith("10 tries in a row failed: connection refused")
    found = daemon.backends()["a"]
    assert (found["state"], found["picks"], found["failure_streak"]) == ("up", 10, 10)
    assert len(events(daemon, "is failing")) == 1


def test_a_backend_that_keeps_relapsing_is_logged_once_and_keeps_its_last_failure(start, apps):
    app, = apps("a")
    daemon = start(web([app]))
    for status in [503, 200] * 4:
        app.always(status)
        statuses(daemon, 3)
    assert len(events(daemon, "is failing")) == len(events(daemon, "no longer failing")) == 1
    row = row_of(daemon, "a")
    assert "failing" not in row and "last failure " in row and row.endswith(" ago: status 503")


def test_failures_that_all_backends_share_are_logged_only_when_they_last(start, apps):
    servers = apps("ab")
    for app in servers:
        app.always(503)
    daemon = start(web(servers))
    shares(daemon, 20)
    assert events(daemon, "app/") == []
    shares(daemon, 100)
    assert len(events(daemon, "no peer is known to do better: 50 tries in a row failed")) == 2


@pytest.mark.parametrize("order, state", [("drain", "down"), ("disable", "disabled")])
@pytest.mark.parametrize("judge", [
    pytest.param({"health": {"interval": "1h"}}, id="checks"),
    pytest.param({"passive_health": {"fall": 1, **FOR_GOOD}}, id="traffic")])
def test_an_order_does_not_hide_why_a_backend_is_down(start, apps, judge, order, state):
    daemon = start(web([dead("a"), *apps("b")], **judge))
    fetch(daemon.address)
    daemon.wait_for_state("a", "down")
    why = daemon.backends()["a"]["reason"]
    assert why.endswith("connection refused")
    daemon.command("backend", "app", "a", order)
    assert row_of(daemon, "a").endswith(f"{why}; the operator said {order}")
    daemon.wait_for_log(f"app/a is {state}: .*refused; the operator said {order}")
    daemon.command("backend", "app", "a", "enable")
    assert daemon.backends()["a"]["reason"] == why


def test_a_drained_backend_that_goes_down_says_both(start, apps):
    a, b = apps("ab")
    daemon = start(web([a, b], health={"interval": "20ms"}))
    daemon.wait_for_state("a", "up")
    daemon.command("backend", "app", "a", "drain")
    a.stop()
    daemon.wait_for_state("a", "down")
    assert row_of(daemon, "a").endswith("connection refused; the operator said drain")


@pytest.mark.parametrize("answer, failure", [
    (http_answer(500), "status 500"),
    (http_answer(body="ab", headers={"Connection": "close"})[:-1], "middle of a response")])
def test_a_backend_is_failing_while_its_latest_try_has_failed(start, own, answer, failure):
    backend = own(HealthPage(answer))
    daemon = start(web([{"name": "a", "address": backend.address}]))
    visit(daemon, 1)
    wait_until(lambda: daemon.backends()["a"]["failing"])
    assert "up (failing)" in row_of(daemon, "a") and row_of(daemon, "a").endswith(failure)
    own(Watch(daemon)).expect(rf"! a +up .*\(failing\) last failure .*{failure}")
    backend.answer = http_answer(headers={"Connection": "close"})
    visit(daemon, 1)
    assert not daemon.backends()["a"]["failing"]


@pytest.mark.parametrize("status", [500, 503])
def test_a_backend_that_fails_some_requests_does_not_give_its_check_as_the_reason(
        start, apps, status):
    app, = apps("a")
    daemon = start(web([app], health={"interval": "20ms"}))
    assert "check passed" in reason(daemon)
    for each in status, status, 200:
        app.always(each)
        statuses(daemon, 2)
    assert re.fullmatch(rf"4 of its last 6 tries failed; last failure \w+ ago: status {status}",
                        reason(daemon))


def test_checks_that_fail_are_the_reason_before_fall_is_reached(start, apps, own):
    page = own(HealthPage())
    daemon = start(web(apps("a"), health={"type": "http", "port": page.port, "interval": "20ms",
                                          "timeout": "20s", "fall": 1000}))
    page.answer = http_answer(503)
    wait_until(lambda: re.fullmatch(r"\d+ checks failed, too few to take it out: status 503",
                                    reason(daemon)))
    assert "up (failing)" in row_of(daemon, "a") and "too few" in row_of(daemon, "a")
    page.answer = http_answer()
    wait_until(lambda: "check passed" in reason(daemon))


def test_a_backend_that_stays_down_gives_the_failure_of_its_latest_check(start, apps, own):
    page = own(HealthPage(http_answer(503)))
    daemon = start(web(apps("a"), health={"type": "http", "port": page.port, "interval": "20ms",
                                          "timeout": "20s"}))
    assert reason(daemon) == "1 check failed: status 503"
    page.answer = http_answer(404)
    wait_until(lambda: re.fullmatch(r"\d+ checks failed: status 404", reason(daemon)))
    assert len(events(daemon, "app/a")) == 1


def test_a_backend_that_stays_out_gives_the_failure_of_its_latest_trial(start, apps):
    a, b = apps("ab")
    a.always(503)
    daemon = start(web([a, b], passive_health={"fall": 1, "backoff": "1ms", "max_backoff": "1ms"}))
    wait_until(lambda: fetch(daemon.address) and daemon.backends()["a"]["state"] == "down")
    a.always(502)
    wait_until(lambda: fetch(daemon.address) and reason(daemon).endswith("status 502"))
