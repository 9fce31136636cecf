"""The pickers that the plain balancing tests leave out, and what shapes their shares."""
import collections
import pathlib

import pytest

from harness.cases import assert_cases
from harness.daemon import evenkeel, one_pool
from harness.net import free_address, greet, wait_until
from harness.servers import HealthPage, http_answer
from harness.web import fetch, shares, web

VECTORS = pathlib.Path(__file__).parents[1] / "vectors"


@pytest.mark.parametrize("weights, order", [
    pytest.param((2, 3, 4), "cbcabcabc", id="the heaviest starts and the others join in"),
    pytest.param((5, 1, 1), "aaaaabc", id="one heavy backend takes its turns in a row")])
def test_classic_wrr_takes_the_highest_remaining_weight(start, greeters, weights, order):
    daemon = start(one_pool([server.entry(weight=weight) for server, weight in
                             zip(greeters("abc"), weights)], balance="classic_wrr"))
    assert "".join(greet(daemon.address) for _ in order * 2) == order * 2


def test_first_fills_backends_in_order(start, greeters, hold):
    daemon = start(one_pool([each.entry(max_connections=2) for each in greeters("abc")],
                            balance="first"))
    assert "".join(hold(daemon.address)[1] for _ in range(5)) == "aabbc"


def test_least_load_follows_work_in_flight_for_its_weight(spread, greeters):
    a, b = greeters("ab")
    names = spread(one_pool([a.entry(weight=3), b], balance="least_load"), 16)
    assert 11 <= names["a"] <= 13


def test_range_sends_a_key_only_to_its_shard_or_that_shards_backup(start, apps):
    a, b, c = apps("abc")
    daemon = start(web([a.entry(range="1-10"), b.entry(range="21-"),
                        c.entry(range="1-10", backup=True)],
                       balance="range", hash_key="query:id", max_idle=0))
    assert "gap" in daemon.log

    def backend_or_status(key):
        response = fetch(daemon.address, f"/?id={key}")
        return response.text if response.status == 200 else response.status
    assert_cases(backend_or_status, {
        "the start of a range": (1, "a"),
        "the end of a range": (10, "a"),
        "the start of an open range": (21, "b"),
        "far into an open range": (10 ** 18, "b"),
        "in the gap": (11, 400),
        "below every range": (0, 400),
        "not a number": ("x", 400),
        "empty": ("", 400)})
    assert daemon.listener()["rejected_by_cause"]["out_of_range"] == 4
    a.stop()
    b.stop()
    assert fetch(daemon.address, "/?id=5").text == "c"
    assert fetch(daemon.address, "/?id=25").status == 502


def test_range_places_tcp_clients_by_address(start, greeters):
    a, b = greeters("ab")
    daemon = start(one_pool([a.entry(range="127.0.0.2-127.0.0.9"), b.entry(range="127.0.0.10")],
                            balance="range"))
    assert [greet(daemon.address, f"127.0.0.{n}") for n in (9, 10, 11)] == ["a", "b", None]


@pytest.mark.parametrize("path", sorted(VECTORS.glob("ketama-*.tsv")), ids=lambda path: path.stem)
def test_a_foreign_ring_places_every_key_as_its_program_does(folder, path):
    lines = path.read_text().splitlines()
    headers = {line.split()[1]: line.split()[2:] for line in lines if line.startswith("# ")}
    backends = ", ".join("{{address: '{}', weight: {}}}".format(*each.split("="))
                         for each in headers["backends:"])
    (folder / "f.yaml").write_text(
        f"pools: {{app: {{balance: ketama, ring: {path.stem.split('-')[1]}, hash_key: uri, "
        f"backends: [{backends}]}}}}")
    rows = [line for line in lines if not line.startswith("# ")]
    result = evenkeel("where", "-c", folder / "f.yaml", "app",
                      *(f"--down={name}" for name in headers.get("down:", [])),
                      input="".join(row.split("\t")[0] + "\n" for row in rows))
    assert result.stdout.splitlines() == rows


@pytest.mark.parametrize("balance", ["ketama", "jump", "rendezvous", "double_modulo"])
def test_bounded_load_spills_a_hot_key_in_its_own_order(start, greeters, hold, balance):
    daemon = start(one_pool(greeters("abcd"), balance=balance, bounded_load=1.5))
    _, owner, rest = evenkeel("where", "-c", daemon.path, "app", "--explain",
                              "127.0.0.5").stdout.strip().split("\t")
    order = [owner, *rest.removeprefix("then ").split(", ")]
    held = collections.Counter()
    for total in range(1, 25):
        bound = -(-3 * total // 8)
        name = hold(daemon.address, "127.0.0.5")[1]
        assert held[name] < bound
        if balance != "double_modulo":
            assert name == next(each for each in order if held[each] < bound)
        held[name] += 1
    assert held[owner] == 9


@pytest.mark.parametrize("balance", ["round_robin", "smooth_wrr", "classic_wrr", "random",
                                     "weighted_random", "p2c", "least_load", "ketama", "jump",
                                     "rendezvous", "double_modulo"])
def test_slow_start_ramps_only_an_added_backend(start, apps, balance):
    a, b, c = apps("abc")
    hashing = {"hash_key": "uri"} if balance in ("ketama", "jump", "rendezvous",
                                                 "double_modulo") else {}
    daemon = start(web([a, b], balance=balance, slow_start="1h", **hashing))
    daemon.reload()
    assert [each["strength"] for each in daemon.backends().values()] == [1, 1]
    daemon.pool["backends"].append(c.entry())
    daemon.reload()
    assert shares(daemon, 300)["c"] < 30
    a.stop()
    b.stop()
    daemon.pool["backends"] = [c.entry()]
    daemon.reload()
    assert shares(daemon, 5) == {"c": 5}


def test_slow_start_ramps_a_recovered_backend_up_to_its_share(start, apps, own):
    a, b = apps("ab")
    page = own(HealthPage(http_answer(503)))
    daemon = start(web([a, b.entry(health_port=page.port)], slow_start="2s",
                       health={"type": "http", "interval": "20ms"}))
    page.answer = http_answer()
    daemon.wait_for_state("b", "up")
    seen = []
    wait_until(lambda: seen.append(daemon.backends()["b"]["strength"]) or seen[-1] == 1)
    assert seen == sorted(seen) and seen[0] < 1
    assert shares(daemon, 20) == {"a": 10, "b": 10}


def test_a_subset_is_stable_and_is_refilled(start, apps):
    servers = {app.name: app for app in apps("abcdefgh")}
    daemon = start(web(servers.values(), subset=3, health={"interval": "20ms", "fall": 1}))
    chosen = set(shares(daemon, 30))
    assert chosen == {name for name, each in daemon.backends().items() if each["in_subset"]}
    daemon.pool["backends"].reverse()
    daemon.reload()
    assert len(chosen) == 3 and set(shares(daemon, 30)) == chosen
    lost = min(chosen)
    servers[lost].stop()
    daemon.wait_for_state(lost, "down")
    refilled = set(shares(daemon, 30))
    assert len(refilled) == 3 and chosen - refilled == {lost}
    servers[lost].start()
    daemon.wait_for_state(lost, "up")
    assert set(shares(daemon, 30)) == chosen


def test_a_retry_reaches_past_a_dead_subset(start, apps):
    dead = [free_address() for _ in range(3)]
    daemon = start(web([*dead, *apps("a")], subset=1, retries=3))
    assert shares(daemon, 10) == {"a": 10}
