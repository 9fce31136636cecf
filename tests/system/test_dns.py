"""Backends that are found by name."""
import collections
import os

import pytest

from harness.daemon import evenkeel, one_pool
from harness.dns import A, NXDOMAIN, SERVFAIL, Dns, asking
from harness.net import free_port, greet, wait_until
from harness.servers import Greeter

HOSTS = {"a": "127.0.0.11", "b": "127.0.0.12", "c": "::1"}


@pytest.fixture
def port(own):
    number = free_port()
    for name, host in HOSTS.items():
        own(Greeter(name, f"[{host}]:{number}" if ":" in host else f"{host}:{number}"))
    return number


@pytest.fixture
def dns(own):
    return own(Dns({"app.test": [HOSTS["a"]]}))


@pytest.fixture
def named(start, dns, port):
    def start_with(backends=None, extra=None, options=None, **pool):
        return start({**one_pool(backends or [f"app.test:{port}"], **pool), **(extra or {}),
                      "dns": asking(dns)}, **(options or {}))
    return start_with


def reached(daemon, count=6):
    return collections.Counter(greet(daemon.address) for _ in range(count))


def test_traffic_follows_a_name_when_its_ttl_ends(named, dns, port, hold):
    daemon = named()
    daemon.config["dns"] = {"servers": dns.address}
    daemon.reload()
    hold(daemon.address)
    dns.zone["app.test"] = [HOSTS["b"]]
    wait_until(lambda: greet(daemon.address) == "b")
    assert daemon.backends()[f"app.test:{port}"]["active"] >= 1
    assert daemon.stats()["generation"] == 2 and len(dns.questions) < 20


def test_several_records_are_several_backends_in_any_order(named, dns):
    dns.zone["app.test"] = list(HOSTS.values())
    daemon = named()
    assert reached(daemon) == {"a": 2, "b": 2, "c": 2}
    dns.zone["app.test"].reverse()
    dns.wait_for_questions(6)
    assert "now resolves" not in daemon.log


def test_where_answers_for_the_addresses_that_the_daemon_has(named, dns):
    dns.zone["app.test"] = [HOSTS["a"], HOSTS["b"]]
    daemon = named(balance="ketama")
    for source in (f"127.0.0.{n}" for n in range(20, 30)):
        said = evenkeel("where", "-c", daemon.path, "app", source).stdout
        assert said.endswith(f"@{HOSTS[greet(daemon.address, source)]}\n")


def test_a_picker_that_depends_on_order_refuses_several_addresses(named, dns):
    daemon = named(balance="jump")
    assert greet(daemon.address) == "a"
    dns.zone["app.test"] = [HOSTS["a"], HOSTS["b"]]
    result = evenkeel("check", "-c", daemon.path)
    assert result.returncode == 1 and "several addresses" in result.stderr
    daemon.wait_for_log("several addresses")
    assert greet(daemon.address) == "a"


def test_srv_gives_ports_weights_and_backups(named, dns, port):
    dns.zone.update({f"{name}.test": [host] for name, host in HOSTS.items()})
    dns.zone["_app._tcp.test"] = [(1, 30, port, "a.test"), (1, 10, port, "b.test"),
                                  (2, 10, port, "c.test")]
    daemon = named(["srv:_app._tcp.test"])
    assert reached(daemon, 8) == {"a": 6, "b": 2}
    del dns.zone["_app._tcp.test"][:2]
    wait_until(lambda: list(daemon.backends()) == [f"c.test:{port}"])
    assert greet(daemon.address) == "c"


def test_a_large_answer_arrives_over_tcp(named, dns):
    dns.zone["app.test"] = [f"127.0.1.{n}" for n in range(200)]
    assert len(named().backends()) == 200 and dns.connections > 0


@pytest.mark.parametrize("fault", [SERVFAIL, NXDOMAIN, "silent", "empty"])
def test_a_failed_lookup_keeps_the_last_answer_and_says_so_once(named, dns, fault):
    daemon = named()
    dns.zone["app.test"] = []
    dns.fault = None if fault == "empty" else fault
    daemon.wait_for_log("keeping the last good answer")
    assert greet(daemon.address) == "a" and daemon.stats()["dns"]["app.test"]["error"]
    dns.zone["app.test"], dns.fault = [HOSTS["b"]], None
    wait_until(lambda: greet(daemon.address) == "b")
    assert daemon.log.count("cannot resolve") == 1


def test_a_name_that_does_not_resolve_at_first_stops_nothing(named, dns, port):
    daemon = named([f"late.test:{port}"], health={}, all_down="try_all")
    assert "cannot resolve" in daemon.backends()[f"late.test:{port}"]["reason"]
    assert greet(daemon.address) is None
    dns.zone["late.test"] = [HOSTS["b"]]
    wait_until(lambda: greet(daemon.address) == "b")


def test_search_domains_apply(named, port):
    daemon = named([f"app:{port}"], options={"env": {**os.environ, "LOCALDOMAIN": "test"}})
    assert greet(daemon.address) == "a"


def test_the_state_file_bridges_a_restart_during_an_outage(named, dns):
    named(extra={"state_file": "state"}).stop()
    dns.fault = SERVFAIL
    assert greet(named(extra={"state_file": "state"}).address) == "a"


def test_the_two_families_come_from_one_search_domain(named, dns, port):
    dns.zone["app.other"] = [HOSTS["c"]]
    daemon = named([f"app:{port}"], options={"env": {**os.environ, "LOCALDOMAIN": "test other"}})
    assert reached(daemon) == {"a": 6}


def test_a_family_that_failed_is_asked_for_again_before_the_others_ttl(start, dns, port):
    dns.zone["app.test"], dns.ttl, dns.faults = [HOSTS["a"], HOSTS["c"]], 3600, {A: SERVFAIL}
    daemon = start({**one_pool([f"app.test:{port}"]), "dns": {"servers": dns.address}})
    dns.faults = {}
    wait_until(lambda: greet(daemon.address) == "a")


def test_srv_targets_are_found_locally_and_in_any_case(named, dns, greeters):
    a, = greeters("a")
    dns.zone["_app._tcp.test"] = [(1, 1, a.port, "LocalHost")]
    found = named(["srv:_app._tcp.test"]).backends()
    assert {name: each["address"] for name, each in found.items()} == {
        f"localhost:{a.port}": f"127.0.0.1:{a.port}"}


def test_an_address_keeps_its_override_when_it_is_the_only_one_left(named, dns, port):
    dns.zone["app.test"] = [HOSTS["a"], HOSTS["b"]]
    daemon, name = named(), f"app.test:{port}"
    daemon.command("backend", "app", f"{name}@{HOSTS['a']}", "disable")
    dns.zone["app.test"] = [HOSTS["a"]]
    wait_until(lambda: list(daemon.backends()) == [name])
    assert greet(daemon.address) is None
    assert f"{name}@{HOSTS['a']}" in daemon.command("backend", "app", name, "enable").stdout
    daemon.command("backend", "app", f"{name}@{HOSTS['a']}", "enable")
    assert greet(daemon.address) == "a"


def test_an_srv_target_keeps_its_override_as_it_changes(named, dns, port):
    dns.zone.update({"a.test": [HOSTS["a"]], "b.test": [HOSTS["b"]],
                     "_app._tcp.test": [(1, 1, port, "b.test"), (1, 1, port, "a.test")]})
    daemon = named(["srv:_app._tcp.test"])
    daemon.command("backend", "app", f"a.test:{port}", "disable")
    dns.zone["a.test"].append(HOSTS["c"])
    wait_until(lambda: len(daemon.backends()) == 3)
    assert reached(daemon) == {"b": 6}
    dns.zone["_app._tcp.test"].pop()
    wait_until(lambda: len(daemon.backends()) == 1)
    assert daemon.command("backend", "app", f"a.test:{port}", "enable").returncode == 0


@pytest.mark.parametrize("entry", ["app.test:{}", "srv:_app._tcp.test"])
def test_a_drain_counts_connections_to_what_dns_has_dropped(named, dns, port, hold, entry):
    dns.zone.update({"b.test": [HOSTS["b"]], "_app._tcp.test": [(1, 1, port, "app.test")]})
    name = entry.format(port)
    daemon = named([name])
    hold(daemon.address)
    dns.zone.update({"app.test": [HOSTS["b"], HOSTS["c"]],
                     "_app._tcp.test": [(1, 1, port, "b.test")]})
    wait_until(lambda: daemon.backends().get(f"app.test:{port}", {}).get("state") != "up")
    assert "1 in flight" in daemon.command("backend", "app", name, "drain").stdout


@pytest.mark.parametrize("name, dots, tried", [
    ("x.y", 1, ["x.y", "x.y.one", "x.y.two"]), ("x.y", 2, ["x.y.one", "x.y.two", "x.y"]),
    ("x.y.", 5, ["x.y"])])
def test_the_search_follows_ndots(named, dns, name, dots, tried):
    dns.zone["x.y.one"] = []
    named([f"{name}:1"], options={
        "env": {**os.environ, "LOCALDOMAIN": "one two", "RES_OPTIONS": f"ndots:{dots}"}})
    assert list(dict.fromkeys(dns.questions)) == tried


def test_a_reload_to_a_picker_that_depends_on_order_is_refused(named, dns):
    dns.zone["app.test"] = [HOSTS["a"], HOSTS["b"]]
    daemon = named()
    daemon.pool["balance"] = "jump"
    daemon.write()
    assert "several addresses" in daemon.ask("reload")
    assert reached(daemon) == {"a": 3, "b": 3}


def test_the_override_of_a_removed_backend_is_forgotten_beside_a_name(named, dns, port):
    dns.zone["app.test"] = [HOSTS["a"], HOSTS["c"]]
    both = [f"app.test:{port}", {"name": "b", "address": f"{HOSTS['b']}:{port}"}]
    daemon = named(both)
    daemon.command("backend", "app", "b", "drain")
    for backends in [both[:1], both]:
        daemon.config["pools"]["app"]["backends"] = backends
        daemon.reload()
    assert reached(daemon)["b"] == 2
