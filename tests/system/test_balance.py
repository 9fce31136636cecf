"""Which backend the running daemon picks."""

import pytest

from harness.daemon import evenkeel, one_pool
from harness.net import greet
from harness.servers import HealthPage, http_answer

QUICK = {"interval": "20ms", "timeout": "10s", "rise": 1, "fall": 1}
HASHES = ["ketama", "jump", "rendezvous"]
CLIENTS = [f"127.0.1.{number}" for number in range(1, 41)]


def placement(daemon):
    return {client: greet(daemon.address, client) for client in CLIENTS}


def predicted(daemon, *options):
    lines = evenkeel("where", "-c", daemon.path, "app", *options, *CLIENTS).stdout.splitlines()
    return {key: None if name == "-" else name for key, name in map(str.split, lines)}


def test_round_robin_takes_turns_across_workers(start, greeters):
    daemon = start(one_pool(greeters("abc"), balance="round_robin", workers=4))
    assert "".join(greet(daemon.address) for _ in range(12)) == "abc" * 4


def test_smooth_wrr_keeps_its_order_across_workers_and_reloads(start, greeters):
    a, b, c = greeters("abc")
    daemon = start(one_pool([a.entry(weight=5), b, c], workers=4))
    order = ""
    for _ in range(14):
        order += greet(daemon.address)
        daemon.reload()
    assert order == "aabacaa" * 2, "two rounds of nginx's order for the weights 5, 1 and 1"


@pytest.mark.parametrize("balance", ["round_robin", "smooth_wrr", "p2c", *HASHES])
def test_weight_zero_gets_no_new_traffic(start, greeters, balance):
    a, b, c = greeters("abc")
    daemon = start(one_pool([a, b.entry(weight=0), c], balance=balance))
    assert set(placement(daemon).values()) == {"a", "c"}


def test_p2c_evens_out_connections_by_weight(spread, greeters):
    a, b = greeters("ab")
    config = one_pool([a.entry(weight=3), b], balance="p2c")
    assert spread(config, 40) == {"a": 30, "b": 10}


def test_p2c_follows_reported_load_and_takes_an_unknown_one_as_average(spread, greeters, own):
    reports = {"idle": {"X-Load": 0.2}, "mute": {}, "busy": {"X-Load": 0.9}}
    backends = [server.entry(health_port=own(HealthPage(http_answer(headers=report))).port)
                for server, report in zip(greeters(reports), reports.values())]
    health = {"type": "http", "load": "header:X-Load", "interval": "1h"}
    counts = spread(one_pool(backends, balance="p2c", health=health), 150)
    assert counts["idle"] > counts["mute"] > counts["busy"] > 0


@pytest.mark.parametrize("balance", HASHES)
def test_keys_go_where_where_says_and_return_with_their_backend(start, greeters, balance):
    a, b, c = greeters("abc")
    daemon = start(one_pool([a, b, c], balance=balance, health=QUICK, workers=4))
    before = placement(daemon)
    assert before == predicted(daemon) and set(before.values()) == set("abc")

    b.stop()
    daemon.wait_for_state("b", "down")
    during = placement(daemon)
    assert during == predicted(daemon, "--down", "b")
    assert all((during[key] != before[key]) == (before[key] == "b") for key in CLIENTS)

    b.start()
    daemon.wait_for_state("b", "up")
    assert placement(daemon) == before


@pytest.mark.parametrize("health", [{"health": QUICK}, {}], ids=["checked", "unchecked"])
@pytest.mark.parametrize("balance", HASHES)
def test_on_down_fail_refuses_the_keys_of_a_dead_backend(start, greeters, balance, health):
    a, b, c = greeters("abc")
    daemon = start(one_pool([a, b, c], balance=balance, on_down="fail", **health))
    before = placement(daemon)
    b.stop()
    expected = {key: None if name == "b" else name for key, name in before.items()}
    assert placement(daemon) == expected == predicted(daemon, "--down", "b")
