"""Names that are deleted, that fail, and that gain or lose addresses."""
import os

import pytest

from harness.daemon import wait_for_only
from harness.dns import AAAA, NXDOMAIN, REFUSED, SERVFAIL, Dns, asking
from harness.net import PATIENCE, free_port, wait_until
from harness.web import App, fetch, web

A, B, C = "127.0.0.11", "127.0.0.12", "127.0.0.13"
SERVICE = "_app._tcp.test"


@pytest.fixture
def port(own):
    number = free_port()
    for name, host in zip("abc", [A, B, C]):
        own(App(name, f"{host}:{number}"))
    return number


@pytest.fixture
def dns(own, port):
    return own(Dns({"app.test": [B], SERVICE: [(1, 1, port, "app.test")]}))


@pytest.fixture
def named(start, dns, port):
    def start_with(entry="app.test:{}", hold="100ms", search="", **pool):
        config = {**web([entry.format(port)], **pool), "dns": asking(dns, hold=hold),
                  "state_file": "state"}
        return start(config, env={**os.environ, "LOCALDOMAIN": search})
    return start_with


def served_by(daemon):
    response = fetch(daemon.address)
    return response.text if response.status == 200 else None


def wait_until_dropped(daemon):
    wait_until(lambda: served_by(daemon) is None, "the name to lose its traffic")


@pytest.mark.parametrize("entry, name, records", [
    pytest.param("app.test:{}", "app.test", None, id="deleted"),
    pytest.param("app.test:{}", "app.test", [], id="left without addresses"),
    pytest.param(f"srv:{SERVICE}", SERVICE, None, id="SRV name deleted"),
    pytest.param(f"srv:{SERVICE}", SERVICE, [(0, 0, 0, "none")], id="SRV name without a service"),
    pytest.param(f"srv:{SERVICE}", "app.test", None, id="SRV target deleted")])
def test_a_name_that_is_gone_loses_its_traffic_until_it_returns(named, dns, entry, name, records):
    daemon = named(entry, hold="0s", all_down="try_all")
    assert served_by(daemon) == "b"
    before, dns.zone[name] = dns.zone[name], records
    wait_until_dropped(daemon)
    backend, = daemon.backends().values()
    assert backend["state"] == "down" and "cannot resolve" in backend["reason"]
    daemon.wait_for_log(f"dropped the last answer for .*{name}")
    dns.zone[name] = before
    wait_until(lambda: served_by(daemon) == "b")


def test_a_deleted_name_is_served_for_the_hold(named, dns):
    daemon = named(hold="1h")
    del dns.zone["app.test"]
    daemon.wait_for_log("keeping the last good answer for 1h")
    dns.wait_for_questions(4)
    assert served_by(daemon) == "b"


@pytest.mark.parametrize("fault", [
    pytest.param(SERVFAIL, id="SERVFAIL"), pytest.param(REFUSED, id="REFUSED"), "referral",
    "silent"])
def test_a_resolver_that_fails_takes_nothing_away(named, dns, fault):
    daemon = named(hold="0s")
    dns.fault = fault
    daemon.wait_for_log("keeping the last good answer")
    assert served_by(daemon) == "b" and daemon.stats()["dns"]["app.test"]["records"] == 1


def test_a_server_that_always_fails_for_ipv6_does_not_keep_a_deleted_name(named, dns):
    dns.faults[AAAA] = SERVFAIL
    daemon = named()
    del dns.zone["app.test"]
    wait_until_dropped(daemon)


def test_a_search_domain_that_always_fails_does_not_keep_a_deleted_name(named, dns):
    dns.faults["app.broken"] = SERVFAIL
    daemon = named("app:{}", search="broken test")
    assert served_by(daemon) == "b"
    del dns.zone["app.test"]
    wait_until_dropped(daemon)


def test_an_address_that_an_unusable_answer_lacks_is_dropped(named, dns):
    daemon = named(balance="jump")
    dns.zone["app.test"] = [A, C]
    wait_until_dropped(daemon)


def reload(daemon, start_again):
    daemon.reload()
    return daemon


def upgrade(daemon, start_again):
    assert daemon.upgrade().startswith("upgraded")
    daemon.process.wait(PATIENCE)
    return daemon


def restart(daemon, start_again):
    daemon.stop()
    return start_again()


CHANGES = [reload, upgrade, restart]


@pytest.mark.parametrize("change", CHANGES)
def test_the_hold_does_not_begin_again(named, dns, change):
    daemon = named(hold="1h")
    del dns.zone["app.test"]
    daemon.wait_for_log("keeping the last good answer")
    dns.wait_for_questions(2)  # they come half a second after the first that failed
    daemon.config["dns"]["hold"] = "400ms"
    daemon = change(daemon, lambda: named(hold="400ms"))
    wait_until_dropped(daemon)
    assert "answer for 400ms" not in daemon.log


def test_the_state_file_does_not_bring_a_dropped_address_back(named, dns):
    daemon = named()
    dns.fault = NXDOMAIN
    wait_until_dropped(daemon)
    wait_until(lambda: "address" not in daemon.path.with_name("state").read_text())
    daemon.kill()
    dns.fault = SERVFAIL
    assert served_by(named()) is None


@pytest.mark.parametrize("change", CHANGES)
def test_a_failure_does_not_move_traffic_to_another_search_domain(named, dns, change):
    dns.zone["app.other"] = [C]
    daemon = named("app:{}", search="test other")
    dns.faults["app.test"] = SERVFAIL
    daemon = change(daemon, lambda: named("app:{}", search="test other"))
    wait_until(lambda: daemon.stats()["dns"]["app"]["error"])
    assert served_by(daemon) == "b"


def test_an_srv_name_is_sought_past_a_search_domain_that_fails(named, dns):
    dns.faults = {"_app._tcp": SERVFAIL, "_app._tcp.broken": SERVFAIL}
    assert served_by(named("srv:_app._tcp", search="broken test")) == "b"


STICKY = {"sticky": {"cookie": "route"}}


def cookie_of(daemon, backend):
    def offered():
        response = fetch(daemon.address)
        return response.text == backend and response["Set-Cookie"].split(";")[0]
    return wait_until(offered, f"a cookie for {backend}")


def backends_for(daemon, cookie):
    return {fetch(daemon.address, headers={"Cookie": cookie}).text for _ in range(6)}


def resolve_to(daemon, dns, addresses):
    dns.zone["app.test"] = addresses
    wait_until(lambda: [each["state"] for each in daemon.backends().values()].count("up") ==
               len(addresses))


@pytest.mark.parametrize("entry, settings", [
    pytest.param("app.test:{}", {}, id="host name"),
    pytest.param(f"srv:{SERVICE}", {}, id="SRV target"),
    pytest.param("app.test:{}", {"health": {}, "slow_start": "1h"}, id="checks and slow start")])
def test_a_sticky_client_stays_when_its_name_gains_addresses(named, dns, entry, settings):
    daemon = named(entry, **STICKY, **settings)
    cookie = cookie_of(daemon, "b")
    resolve_to(daemon, dns, [A, B, C])
    assert backends_for(daemon, cookie) == {"b"}
    renewed = fetch(daemon.address, headers={"Cookie": cookie})["Set-Cookie"].split(";")[0]
    assert backends_for(daemon, renewed) == {"b"}


@pytest.mark.parametrize("change", CHANGES)
def test_the_first_address_is_remembered_for_its_sticky_clients(named, dns, change):
    daemon = named(**STICKY)
    cookie = cookie_of(daemon, "b")
    resolve_to(daemon, dns, [A, B, C])
    assert backends_for(change(daemon, lambda: named(**STICKY)), cookie) == {"b"}


def test_a_sticky_client_stays_when_its_address_is_the_last_one_left(named, dns, port):
    dns.zone["app.test"] = [A, B]
    daemon = named(**STICKY)
    daemon.pool["backends"].append({"name": "c", "address": f"{C}:{port}"})
    daemon.reload()
    cookie = cookie_of(daemon, "b")
    dns.zone["app.test"] = [B]
    wait_for_only(daemon, "app", f"app.test:{port}", "c")
    assert backends_for(daemon, cookie) == {"b"}


def test_a_sticky_client_follows_a_name_whose_one_address_changes(named, dns, port):
    daemon = named(**STICKY)
    cookie = cookie_of(daemon, "b")
    daemon.pool["backends"].append({"name": "c", "address": f"{C}:{port}"})
    daemon.reload()
    dns.zone["app.test"] = [A]
    wait_until(lambda: daemon.backends()[f"app.test:{port}"]["address"] == f"{A}:{port}")
    assert backends_for(daemon, cookie) == {"a"}
