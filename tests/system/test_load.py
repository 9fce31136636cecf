"""Latency, failures and reports steer traffic."""
import itertools
import time

import pytest

from harness.daemon import one_pool
from harness.net import connect, greet, read_line, wait_until
from harness.programs import Redis, redis_cli
from harness.servers import Server, http_answer
from harness.web import fetch, shares, web

BY_LOAD = ["p2c", "least_load"]


def report(app, name, value, status=200):
    app.answer = lambda request: http_answer(status, app.name, {name: value})


def by_reports(servers, **health):
    return web(servers, balance="least_load", health={"interval": "24h", **health},
               passive_health={"fall": "off"})


def shares_without_jitter(daemon, count):
    """Returns the shares of backends that all answer 500.

    Each 500 doubles the latency that a backend is judged by. Once that is many seconds, a stall on
    a busy machine no longer makes one of them seem slow.
    """
    shares(daemon, 60)
    return shares(daemon, count)


@pytest.mark.parametrize("balance", BY_LOAD)
def test_a_slow_backend_is_avoided_and_wins_its_share_back(start, apps, balance):
    a, b, c = apps("abc")
    quick = c.answer
    c.answer = lambda request: time.sleep(0.15) or quick(request)
    daemon = start(web([a, b, c], balance=balance))
    assert shares(daemon, 200)["c"] < 15
    c.answer = quick
    wait_until(lambda: shares(daemon, 60)["c"] >= 12)


@pytest.mark.parametrize("balance", BY_LOAD)
def test_a_backend_that_fails_fast_attracts_nothing(start, apps, balance):
    a, b, c = apps("abc")
    for app in a, b:
        app.answer = lambda request, answer=app.answer: time.sleep(0.003) or answer(request)
    c.always(500)
    daemon = start(web([a, b, c], balance=balance, passive_health={"fall": "off"}))
    assert shares(daemon, 300)["c"] < 30


@pytest.mark.parametrize("source, name, low, high", [
    ("header:X-Load", "X-Load", "1", "9"),
    ("orca", "endpoint-load-metrics", "TEXT cpu_utilization=0.1, mem_utilization=0.05",
     "TEXT cpu_utilization=0.2, mem_utilization=0.9"),
    ("orca", "endpoint-load-metrics", 'JSON {"application_utilization": 0.1, "cpu_utilization": 1}',
     'JSON {"applicationUtilization": 0.9}'),
])
def test_reports_on_responses_count_and_are_stripped(start, apps, source, name, low, high):
    a, b = apps("ab")
    report(a, name, low)
    report(b, name, high)
    daemon = start(by_reports([a, b], load=source))
    assert [fetch(daemon.address)[name] for _ in "ab"] == [None, None]
    loads = [each["load"] for each in daemon.backends().values()]
    assert loads[1] == pytest.approx(9 * loads[0])
    report(a, name, low, 500)
    report(b, name, high, 500)
    assert shares_without_jitter(daemon, 200)["a"] > 150


def test_a_stale_report_causes_no_stampede(start, apps):
    servers = apps("abc")
    for app, load in zip(servers, [8, 10, 10]):
        report(app, "X-Load", load)
    daemon = start(by_reports(servers, type="http", load="header:X-Load"))
    wait_until(lambda: [each["load"] for each in daemon.backends().values()] == [8, 10, 10])
    for app in servers:
        app.always(500)
    assert shares_without_jitter(daemon, 300) == pytest.approx({"a": 114, "b": 93, "c": 93}, abs=8)


class Agent(Server):
    says = "up"

    def serve(self, peer):
        peer.sendall(self.says.encode() + b"\n")


def test_an_agent_sets_share_and_state(start, greeters, own):
    a, b = greeters("ab")
    agents = [own(Agent()), own(Agent())]
    daemon = start(one_pool([a.entry(health_port=agents[0].port),
                             b.entry(health_port=agents[1].port)],
                            health={"type": "agent", "interval": "10ms", "rise": 999, "fall": 999}))

    def share_after(words):
        agents[1].says = words
        daemon.wait_for_checks("b", 2)
        return sum(greet(daemon.address) == "b"
                   for _ in range(300)), daemon.backends()["b"]["state"]
    count, state = share_after("25%")
    assert 30 < count < 90 and state == "up"
    assert share_after("drain") == (0, "draining")
    assert share_after("100%") == (0, "draining")
    assert share_after("MAINT") == (0, "disabled")
    assert share_after("ready,down # no disk") == (0, "down")
    assert "no disk" in daemon.backends()["b"]["reason"]
    assert share_after("up") == (150, "up")


def test_an_exchange_follows_whichever_redis_is_master(start, own, folder):
    servers = [own(Redis(folder, "--requirepass", "")), own(Redis(folder))]
    redis_cli(servers[1].address, "replicaof", "127.0.0.1", "1")
    daemon = start(one_pool([{"name": name, "address": server.address}
                             for name, server in zip("ab", servers)], health={
        "type": "exchange", "interval": "20ms", "timeout": "500ms", "fall": 1, "steps": [
            {"send": "PING\r\n", "expect_hex": "2b 504f4e47"},
            {"send": "INFO replication\r\n", "expect": "role:master"}]}))
    daemon.wait_for_state("a", "up")
    assert "step 2 expected 'role:master'" in daemon.backends()["b"]["reason"]
    redis_cli(servers[0].address, "replicaof", "127.0.0.1", "1")
    redis_cli(servers[1].address, "replicaof", "no", "one")
    daemon.wait_for_state("a", "down")
    daemon.wait_for_state("b", "up")
    with connect(daemon.address) as client:
        client.sendall(b"SET k v\r\n")
        assert read_line(client) == "+OK"


def fail_every(app, period):
    turns = itertools.count()
    app.answer = lambda request: http_answer(200 if next(turns) % period else 500, app.name)


def test_an_outlier_is_set_aside_for_a_growing_time(start, apps):
    servers = apps("abcd")
    fail_every(servers[3], 2)
    daemon = start(web(servers, passive_health={"outlier_time": "100ms"}))
    wait_until(lambda: shares(daemon, 20) and "set aside for 400ms" in daemon.log)
    assert "app/d is down: set aside for 100ms" in daemon.log


@pytest.mark.parametrize("failing, most_out", [(3, 2), (5, 0)])
def test_at_most_half_are_set_aside_and_none_when_all_fail_alike(start, apps, failing, most_out):
    servers = apps("abcde")
    for app in servers[:failing]:
        fail_every(app, 2)
    daemon = start(web(servers, passive_health={"outlier_time": "1h", "outlier_ratio": 1.5}))
    shares(daemon, 600)
    assert sum(each["state"] == "down" for each in daemon.backends().values()) == most_out


def test_failing_backends_do_not_hide_each_other(start, apps):
    servers = apps("abcd")
    for app in servers[:2]:
        app.always(500)
    daemon = start(web(servers, passive_health={"outlier_time": "1h"}))
    shares(daemon, 60)
    assert set(shares(daemon, 20)) == {"c", "d"}
