"""What clients see when backends fail."""
import pytest

from harness.daemon import dead, one_pool
from harness.net import free_address, greet, wait_until
from harness.programs import Nginx, Wrk
from harness.servers import BlackHole

QUICK = {"interval": "20ms", "timeout": "10s", "rise": 1, "fall": 1}
NO_PASSIVE = {"fall": "off"}


def test_a_refused_connect_is_retried_unseen(start, greeters):
    daemon = start(one_pool([dead("x"), dead("y"), *greeters("a")], passive_health=NO_PASSIVE))
    assert [greet(daemon.address) for _ in range(6)] == ["a"] * 6
    assert daemon.backends()["x"]["failures_by_cause"]["refused"] == 6
    assert daemon.listener()["retries"] == 12


def test_a_connect_that_times_out_is_retried_unseen(start, greeters, own):
    hole = own(BlackHole())
    daemon = start(one_pool([hole, *greeters("a")], timeouts={"connect": "300ms"}))
    assert greet(daemon.address) == "a"
    assert daemon.backends()[hole.address]["failures_by_cause"]["timeout"] == 1


@pytest.mark.parametrize("retries", [0, 1, 3])
def test_tries_stop_at_retries(start, retries):
    daemon = start(one_pool([dead(name) for name in "abcdef"], retries=retries))
    assert greet(daemon.address) is None
    assert sorted(each["picks"] for each in daemon.backends().values()) == \
        [0] * (5 - retries) + [1] * (retries + 1)
    assert daemon.listener()["rejected_by_cause"]["connect_failed"] == 1


def test_backups_and_then_the_fallback_pool_serve_only_when_all_others_are_down(start, greeters):
    a, b, backup, spare = greeters(["a", "b", "backup", "spare"])
    config = one_pool([a, b, backup.entry(backup=True)], health=QUICK, fallback_pool="other")
    config["pools"]["other"] = {"backends": [spare.entry()]}
    daemon = start(config)
    for server, expected in [(a, {"b"}), (b, {"backup"}), (backup, {"spare"})]:
        server.stop()
        daemon.wait_for_state(server.name, "down")
        assert {greet(daemon.address) for _ in range(4)} == expected
    a.start()
    daemon.wait_for_state("a", "up")
    assert greet(daemon.address) == "a"


def test_real_traffic_takes_a_backend_out_and_brings_it_back(start, greeters):
    a, b = greeters("ab")
    daemon = start(one_pool([a, b], passive_health={"backoff": "50ms", "max_backoff": "200ms"}))
    a.stop()
    assert {greet(daemon.address) for _ in range(6)} == {"b"}
    assert daemon.backends()["a"]["state"] == "down"
    daemon.wait_for_log("backend app/a is down: 3 tries in a row failed: connection refused")
    a.start()
    wait_until(lambda: greet(daemon.address) == "a")
    daemon.wait_for_state("a", "up")


def test_a_backend_that_is_backing_off_gets_no_traffic(start, greeters):
    daemon = start(one_pool([dead("x"), *greeters("a")],
                            passive_health={"backoff": "1h", "max_backoff": "1h"}))
    assert {greet(daemon.address) for _ in range(30)} == {"a"}
    assert daemon.backends()["x"]["picks"] == 3


def test_real_traffic_alone_never_empties_a_pool(start, greeters):
    a, b = greeters("ab")
    daemon = start(one_pool([a, b], passive_health={"backoff": "1h", "max_backoff": "1h"}))
    a.stop()
    b.stop()
    assert {greet(daemon.address) for _ in range(10)} == {None}
    states = {name: each["state"] for name, each in daemon.backends().items()}
    assert sorted(states.values()) == ["down", "up"]
    ejected = a if states["a"] == "down" else b
    ejected.start()
    assert greet(daemon.address) == ejected.name


@pytest.mark.parametrize("all_down, reached", [("reject", None), ("try_all", "a")])
def test_all_down_decides_what_happens_when_every_check_fails(start, greeters, all_down, reached):
    closed_port = int(free_address().split(":")[1])
    daemon = start(one_pool(greeters("a"), health={"port": closed_port}, all_down=all_down))
    assert daemon.backends()["a"]["state"] == "down"
    assert greet(daemon.address) == reached


def test_no_new_connection_fails_when_one_of_three_backends_is_killed(start, own, folder):
    servers = [own(Nginx(folder)) for _ in range(3)]
    daemon = start(one_pool(servers, workers=4, health={"interval": "500ms"}))
    doomed = own(Wrk(daemon.address, keep_alive=False))
    wait_until(lambda: daemon.listener()["accepted"] > 300)
    servers[0].stop()
    load = own(Wrk(daemon.address, keep_alive=False))
    wait_until(lambda: "checks failed" in daemon.backends()[servers[0].address]["reason"])
    doomed.stop()
    assert load.finish() > 100
    assert daemon.listener()["rejected"] == 0


def test_trials_of_dead_backends_do_not_use_up_a_clients_retries(start, greeters):
    dead = [free_address() for _ in range(5)]
    daemon = start(one_pool([*dead, *greeters("a")], retries=5,
                            passive_health={"fall": 1, "backoff": "1ms", "max_backoff": "1ms"}))
    greet(daemon.address)
    daemon.pool["retries"] = 1
    daemon.reload()
    assert {greet(daemon.address) for _ in range(60)} == {"a"}


def test_real_traffic_takes_a_backend_out_in_favour_of_the_fallback_pool(start, greeters):
    config = one_pool([{"name": "a", "address": free_address()}], fallback_pool="spare")
    config["pools"]["spare"] = {"backends": [greeters("b")[0].entry()]}
    daemon = start(config)
    assert [greet(daemon.address) for _ in range(3)] == ["b"] * 3
    assert daemon.backends()["a"]["state"] == "down"
