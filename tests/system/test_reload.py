"""A reload loses nothing, and a failed one changes nothing."""
import random
import resource
import signal

import pytest

from harness.daemon import one_pool
from harness.net import (HOST, connect, echoes, free_address, free_port, greet, is_listening,
                         read_line, wait_until)
from harness.programs import Nginx, Wrk
from harness.servers import HealthPage, ManualServer, http_answer, read_head
from harness.web import web


def sockets_of(daemon):
    return {target for target in daemon.descriptors() if target.startswith("socket:")}


def test_sighup_applies_the_file(start, greeters):
    a, b = greeters("ab")
    daemon = start(one_pool([a]))
    daemon.pool["backends"] = [b.entry()]
    daemon.write()
    daemon.signal(signal.SIGHUP)
    daemon.wait_for_log("reloaded: generation 2")
    assert greet(daemon.address) == "b"


def test_reload_prints_what_changed(start, greeters):
    a, b, c = greeters("abc")
    daemon = start(one_pool([a, b]))
    daemon.pool["backends"] = [a.entry(weight=3), c.entry()]
    daemon.write()
    result = daemon.command("reload")
    assert (result.returncode, result.stdout.splitlines()) == (0, [
        "reloaded: generation 2",
        "pools.app.backends.a.weight: 1 -> 3",
        "pools.app.backends.c: added",
        "pools.app.backends.b: removed",
    ])


def test_a_removed_backend_drains_and_then_disappears(start, greeters, hold):
    a, b = greeters("ab")
    daemon = start(one_pool([a]))
    client, _ = hold(daemon.address)
    daemon.pool["backends"] = [b.entry()]
    daemon.reload()
    assert echoes(client) and greet(daemon.address) == "b"
    assert (daemon.backends()["a"]["state"], daemon.backends()["a"]["active"]) == ("draining", 1)
    assert daemon.stats()["generations_alive"] == 1
    client.close()
    wait_until(lambda: "a" not in daemon.backends())


def test_a_connection_outlives_its_listener_and_its_pool(start, greeters, hold):
    a, b = greeters("ab")
    daemon = start(one_pool([a]))
    old_address, new_address = daemon.address, free_address()
    client, _ = hold(old_address)
    daemon.config.update(listeners={"other": {"bind": new_address, "pool": "other"}},
                         pools={"other": {"backends": [b.entry()]}})
    daemon.reload()
    assert echoes(client) and greet(new_address) == "b" and not is_listening(old_address)
    assert daemon.backends()["a"]["state"] == "draining"


def test_verdicts_load_and_counts_carry_over(start, greeters, own, hold):
    well, ill = own(HealthPage(http_answer(body="0.5"))), own(HealthPage(http_answer(500)))
    a, b = greeters("ab")
    daemon = start(one_pool([a.entry(health_port=well.port), b.entry(health_port=ill.port)],
                            health={"type": "http", "load": "body", "interval": "1h"}))
    hold(daemon.address)
    wait_until(lambda: daemon.listener()["bytes_out"] > 0)

    def observed():
        stats = daemon.stats()
        for backend in stats["pools"]["app"]["backends"].values():
            del backend["state_seconds"], backend["weight"]
        return stats["listeners"], stats["pools"]
    before = observed()
    daemon.pool["backends"].reverse()
    daemon.pool["backends"][0]["weight"] = 9
    daemon.reload()
    assert observed() == before
    assert len(well.requests) == len(ill.requests) == 1


def test_a_renamed_listener_keeps_its_sockets_and_those_waiting_on_them(start, greeters, own, hold):
    daemon = start(one_pool(greeters("a"), {"max_connections": 1}))
    listening = sockets_of(daemon)
    hold(daemon.address)
    waiting = own(connect(daemon.address))
    daemon.config["listeners"] = {"renamed": {"bind": daemon.address, "pool": "app"}}
    daemon.reload()
    assert read_line(waiting) == "a"
    assert listening <= sockets_of(daemon)


def test_an_address_can_widen_to_the_wildcard_and_back(start, greeters):
    port = free_port()
    daemon = start(one_pool(greeters("a"), {"bind": f"{HOST}:{port}"}))
    for bind, takes_ipv6 in [(f":{port}", True), (f"{HOST}:{port}", False)]:
        daemon.config["listeners"]["web"]["bind"] = bind
        daemon.reload()
        assert greet(f"{HOST}:{port}") == "a" and is_listening(f"[::1]:{port}") == takes_ipv6


@pytest.mark.parametrize("content, reason", [
    ("", "the file is empty"),
    ("pools: {app: {backend: []}}", "did you mean 'backends'?"),
    ("listeners: [", "evenkeel.yaml:"),
    (None, "evenkeel.yaml"),
])
def test_a_bad_file_changes_nothing_and_says_why(start, greeters, content, reason):
    daemon = start(one_pool(greeters("a")))
    daemon.path.unlink()
    if content is not None:
        daemon.path.write_text(content)
    result = daemon.command("reload")
    assert (result.returncode, result.stdout) == (1, "") and reason in result.stderr
    stats = daemon.stats()
    assert (stats["generation"], stats["reload"]["ok"]) == (1, False)
    assert reason in stats["reload"]["error"]
    wait_until(lambda: reason in daemon.log)
    assert greet(daemon.address) == "a"

    daemon.reload()
    assert daemon.stats()["reload"] == \
        {"ok": True, "error": None, "needs_restart": None, "failures": 1}


def test_a_port_that_cannot_be_bound_changes_nothing(start, greeters, own):
    a, b = greeters("ab")
    daemon = start(one_pool([a]))
    unused, taken = free_address(), own(ManualServer()).address
    daemon.pool["backends"] = [b.entry()]
    daemon.config["listeners"]["extra"] = {"bind": [unused, taken], "pool": "app"}
    daemon.write()
    result = daemon.command("reload")
    assert result.returncode == 1 and f"cannot listen on {taken}" in result.stderr
    assert greet(daemon.address) == "a" and not is_listening(unused)
    assert list(daemon.backends()) == ["a"] and list(daemon.stats()["listeners"]) == ["web"]


def test_a_setting_that_needs_a_restart_is_reported_while_the_rest_applies(start, greeters):
    a, b = greeters("ab")
    daemon = start(one_pool([a], workers=2))
    daemon.config["workers"] = 3
    daemon.pool["backends"] = [b.entry()]
    assert "workers needs a restart; until then it stays 2" in daemon.reload()
    assert greet(daemon.address) == "b" and len(daemon.stats()["workers"]) == 2
    assert "workers needs a restart" in daemon.reload()
    daemon.config["workers"] = 2
    daemon.reload()
    assert daemon.stats()["reload"]["needs_restart"] is None


def test_a_hundred_reloads_under_load_lose_nothing(start, own, folder):
    servers = [own(Nginx(folder)) for _ in range(4)]
    dead = {"name": "dead", "address": free_address()}
    daemon = start(one_pool([dead, *servers], workers=4, health={"timeout": "20s"},
                            timeouts={"connect": "20s"}))
    early = own(connect(daemon.address))
    loads = [own(Wrk(daemon.address, keep_alive)) for keep_alive in (True, False)]
    chance = random.Random(2)
    for number in range(100):
        goal = daemon.listener()["accepted"] + 20
        wait_until(lambda: daemon.listener()["accepted"] >= goal)
        if number == 20:
            settled = daemon.resident_bytes()
        daemon.pool["backends"] = [dead] + [
            {"address": server.address, "weight": chance.randint(1, 9)}
            for server in chance.sample(servers, chance.randint(1, 4))]
        daemon.reload()
    for load in loads:
        load.finish()

    early.sendall(b"GET / HTTP/1.1\r\nHost: test\r\n\r\n")
    assert read_head(early).startswith("HTTP/1.1 200")
    assert daemon.backends()["dead"]["picks"] == daemon.listener()["rejected"] == 0
    assert daemon.stats()["generation"] == 101
    wait_until(lambda: daemon.stats()["generations_alive"] == 1)
    daemon.assert_grew_less_than(256 << 10, settled)


@pytest.mark.parametrize("spare", [1, 2, 3])
def test_a_new_cache_without_descriptors_is_refused(start, apps, spare):
    daemon = start(web(apps("a")))
    taken = {int(path.name) for path in daemon.proc("fd").iterdir()}
    free = [number for number in range(len(taken) + spare + 1) if number not in taken]
    resource.prlimit(daemon.process.pid, resource.RLIMIT_NOFILE, (free[spare],) * 2)
    daemon.config["caches"] = {"site": {"size": "1MiB"}}
    daemon.write()
    daemon.signal(signal.SIGHUP)
    daemon.wait_for_log("reload refused")
    assert daemon.process.poll() is None
