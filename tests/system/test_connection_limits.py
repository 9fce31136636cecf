"""Rate limits on connections."""
import concurrent.futures

import pytest

from harness.daemon import one_pool
from harness.net import greet, wait_until


@pytest.fixture
def start_limited(start, greeters):
    def start_with(**limits):
        server, = greeters("a")
        config = one_pool([server], {"limits": list(limits)}, workers=4)
        return start({**config, "limits": limits}), server
    return start_with


def admitted(daemon, count, source=None):
    with concurrent.futures.ThreadPoolExecutor(8) as threads:
        return list(threads.map(lambda _: greet(daemon.address, source), range(count))).count("a")


def test_a_burst_is_exact_across_workers_and_spares_the_backend(start_limited):
    daemon, server = start_limited(all={"rate": "1/h", "burst": 25, "key": "global"})
    assert admitted(daemon, 50, "127.0.1.1") + admitted(daemon, 50, "127.0.1.2") == 25
    assert server.connections == 25
    counts = daemon.stats()["limits"]["all"]
    assert (counts["admitted"], counts["rejected"], daemon.listener()["rejected"]) == (25, 75, 75)


def test_each_client_has_its_own_bucket(start_limited):
    daemon, _ = start_limited(each={"rate": "3/h", "key": "client_ip"})
    assert [admitted(daemon, 10, f"127.0.1.{n}") for n in (1, 2, 1)] == [3, 3, 0]


def test_a_bucket_refills(start_limited):
    daemon, _ = start_limited(each={"rate": "10/s", "burst": 1, "key": "client_ip"})
    wait_until(lambda: greet(daemon.address) is None)
    wait_until(lambda: greet(daemon.address) == "a")


def test_a_flood_of_new_addresses_resets_nobody(start_limited):
    daemon, _ = start_limited(each={"rate": "1/h", "key": "client_ip", "max_keys": 32})
    assert admitted(daemon, 2, "127.0.1.1") == 1
    for number in range(500):
        greet(daemon.address, f"127.0.{2 + number // 250}.{1 + number % 250}")
    assert admitted(daemon, 2, "127.0.1.1") == 0
    assert daemon.stats()["limits"]["each"]["keys"] <= 32


def test_a_refusal_by_one_limit_does_not_use_up_another(start_limited):
    daemon, _ = start_limited(all={"rate": "4/h", "key": "global"},
                              each={"rate": "2/h", "key": "client_ip"})
    assert [admitted(daemon, 1, "127.0.1.1") for _ in range(2)] == [1] * 2, "within both limits"
    assert [admitted(daemon, 1, "127.0.1.1") for _ in range(4)] == [0] * 4, "over its own limit"
    assert admitted(daemon, 6, "127.0.1.2") == 2


def test_what_was_spent_survives_a_reload_that_changes_the_limit(start_limited):
    daemon, _ = start_limited(each={"rate": "5/h", "key": "client_ip"})
    assert admitted(daemon, 10) == 5
    daemon.reload()
    assert admitted(daemon, 10) == 0
    daemon.config["limits"]["each"]["rate"] = "7/h"
    daemon.reload()
    assert admitted(daemon, 10) == 2
