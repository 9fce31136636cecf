"""/ready, the stats and the watchdog answer while a slow command is under way.

Each test holds the slow thing back until they have answered, so it needs no fast machine.
"""
import contextlib
import json
import os
import re
import shlex
import signal
import socket

import pytest

from harness.cache import cached
from harness.daemon import BINARY, FAULTY, http_get
from harness.dns import Dns
from harness.faults import Faults
from harness.net import (PATIENCE, connect, free_address, free_port, has_input, is_listening,
                         read_to_end, reset, wait_until)
from harness.web import ask, fetch

URL = "https://example.com/a"


class Supervised:
    """A daemon with a cache folder, a link table, a state file, an access log and a watchdog."""

    def __init__(self, start, own, folder, origin, binary):
        self.own = own
        self.notify = own(socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM))
        self.notify.bind(f"{folder}/notify")
        self.faults = Faults(folder)
        config = {**cached([{"name": "a", "address": origin.address}], {"dir": "cache"}),
                  "links": {"go": {"file": "links.db"}}, "state_file": "state",
                  "access_log": "access.log", "admin": {"http": free_address()}}
        self.daemon = start(config, binary=binary, env={
            **self.faults.options["env"], "NOTIFY_SOCKET": f"{folder}/notify",
            "WATCHDOG_USEC": "150000"})
        fetch(self.daemon.address)
        wait_until(lambda: list(folder.glob("cache/*.object")), "an object on disk")
        wait_until((folder / "state").exists, "the state file")

    def wait_until_held(self):
        wait_until(self.faults.held_calls, "a call to be held")

    def send(self, line):
        """Returns the client once the daemon has read its line."""
        client = self.own(connect(f"unix:{self.daemon.socket}"))
        client.sendall(line.encode() + b"\n")
        self.daemon.ask("help")
        return client

    def readiness(self):
        return http_get(self.daemon.config["admin"]["http"], "/ready")[2]

    def assert_responsive(self):
        assert self.readiness() == "ready\n"
        assert json.loads(self.daemon.ask("stats json"))["pid"] == self.daemon.process.pid
        self.notify.setblocking(False)
        with contextlib.suppress(BlockingIOError):
            while True:
                self.notify.recv(999)
        self.notify.settimeout(PATIENCE)
        wait_until(lambda: self.notify.recv(999) == b"WATCHDOG=1", "a ping of the watchdog")


@pytest.fixture
def supervise(start, own, folder, origin):
    return lambda binary=FAULTY: Supervised(start, own, folder, origin, binary)


def reply_to(client):
    return read_to_end(client).decode()


def test_a_reload_waits_for_silent_dns(supervise, own):
    dns = own(Dns({"new.test": ["127.0.0.1"]}))
    dns.fault = "silent"
    site = supervise(BINARY)
    site.daemon.config["dns"] = {"servers": dns.address}
    site.daemon.pool["backends"].append("new.test:9")
    site.daemon.write()
    client = site.send("reload")
    wait_until(lambda: dns.questions, "a question")
    site.assert_responsive()
    assert not has_input(client)
    dns.fault = None
    assert reply_to(client).startswith("reloaded: generation 2\n")
    assert "new.test:9" in site.daemon.backends()


def bind_by_name(config):
    config["listeners"]["named"] = {"bind": f"localhost:{free_port()}", "pool": "app"}


def add_link_table(config):
    config["links"]["more"] = {"file": "more.db"}


def remove_cache(config):
    del config["caches"], config["listeners"]["web"]["routes"]


@pytest.mark.parametrize("held, edit, line, reply", [
    pytest.param("open64", None, "reload", "reloaded", id="reading the file"),
    pytest.param("getaddrinfo", bind_by_name, "reload", "reloaded", id="resolving a bind address"),
    pytest.param("links", add_link_table, "reload", "reloaded", id="opening a link table"),
    pytest.param("cache", remove_cache, "reload", "reloaded", id="emptying a cache folder"),
    pytest.param("fsync", None, "cache purge edge all", "purged 1 object", id="purge"),
    pytest.param("fsync", None, "cache refresh edge all", "marked 1 object", id="refresh"),
    pytest.param("fsync", None, "backend app a drain", "backend app/a is set", id="override"),
    pytest.param("links", None, f"link add go {URL} c", "c\n", id="link add"),
    pytest.param("links", None, f"link import go {len(URL) + 3}\nc,{URL}", "imported: 1 added",
                 id="link import"),
    pytest.param("links", None, "link export go", "code,url", id="link export")])
def test_a_command_answers_once_its_slow_step_is_done(supervise, held, edit, line, reply):
    site = supervise()
    if edit:
        edit(site.daemon.config)
        site.daemon.write()
    with site.faults.stalled(held):
        client = site.send(line)
        site.wait_until_held()
        site.assert_responsive()
        assert not has_input(client)
    assert reply_to(client).startswith(reply)


def test_reopening_the_access_log_on_a_slow_disk(supervise):
    site = supervise()
    with site.faults.stalled("open64"):
        site.daemon.signal(signal.SIGUSR1)
        site.wait_until_held()
        site.assert_responsive()
    site.daemon.wait_for_log("reopened the access log")


def test_commands_during_a_slow_upgrade_reach_the_new_process(supervise, folder):
    program = folder / "program"
    program.symlink_to(BINARY)
    site = supervise(program)
    program.unlink()
    os.mkfifo(folder / "gate")
    program.write_text(f"#!/bin/sh\necho held >&2\nread line < {folder}/gate\n"
                       f'exec {shlex.quote(str(BINARY))} "$@"\n')
    program.chmod(0o755)
    upgrade = site.send("upgrade")
    site.daemon.wait_for_log("held")
    site.assert_responsive()
    override = site.send("backend app a disable")
    assert not has_input(upgrade) and not has_input(override)
    (folder / "gate").write_text("\n")
    successor = int(re.match(r"upgraded: process (\d+)", reply_to(upgrade))[1])
    site.daemon.successors.append(os.pidfd_open(successor))
    assert reply_to(override).startswith("backend app/a is set to be disabled")
    assert site.daemon.stats()["pid"] == successor
    assert site.daemon.backends()["a"]["override"] == "disable"


def test_what_is_asked_during_a_reload_follows_it_in_order(supervise):
    site = supervise()
    bind_by_name(site.daemon.config)
    site.daemon.write()
    with site.faults.stalled("getaddrinfo"):
        site.daemon.signal(signal.SIGHUP)
        site.wait_until_held()
        site.daemon.pool["backends"].append({"name": "b", "address": "127.0.0.1:9"})
        site.daemon.write()
        site.daemon.signal(signal.SIGHUP)
        site.assert_responsive()
        clients = [site.send(f"backend app b weight {weight}") for weight in (5, 3, 7)]
    assert all(reply_to(client).startswith("backend app/b is set") for client in clients)
    assert site.daemon.stats()["generation"] == 3
    assert site.daemon.backends()["b"]["weight"] == 7


def test_more_waiting_commands_than_the_socket_has_clients_are_all_answered(supervise):
    site = supervise()
    with site.faults.stalled("links"):
        clients = [site.send(f"link add go {URL} c{number}") for number in range(80)]
        site.assert_responsive()
    assert [reply_to(client) for client in clients] == [f"c{number}\n" for number in range(80)]


def test_a_command_is_carried_out_though_its_client_has_gone(supervise):
    site = supervise()
    with site.faults.stalled("links"):
        for code in ("running", "waiting"):
            reset(site.send(f"link add go {URL} {code}"))
        site.assert_responsive()
    assert {"running", "waiting"} <= set(site.daemon.ask("link list go").split())


@pytest.mark.parametrize("verb, reply", [("purge", "purged 1 "), ("refresh", "marked 1 ")])
def test_a_slow_purge_delays_no_other_command(supervise, verb, reply):
    site = supervise()
    with site.faults.stalled("cache"):
        purge = site.send(f"cache {verb} edge all")
        site.wait_until_held()
        assert site.daemon.ask("backend app a drain").startswith("backend app/a is set")
        assert site.daemon.ask("reload").startswith("reloaded")
        assert not has_input(purge)
    assert reply_to(purge).startswith(reply)


@pytest.mark.large
def test_a_reload_that_gives_a_folder_to_another_cache_waits_for_a_purge(supervise):
    site = supervise()
    config = site.daemon.config
    with site.faults.stalled("cache"):
        purge = site.send("cache purge edge all")
        site.wait_until_held()
        config["caches"] = {"renamed": config["caches"]["edge"]}
        config["listeners"]["web"]["routes"][0]["cache"] = "renamed"
        site.daemon.write()
        reload = site.send("reload")
        # A reload gives a cache 3 s to change its folder. The uptime is the daemon's own clock.
        since = site.daemon.stats()["uptime_seconds"]
        wait_until(lambda: site.daemon.stats()["uptime_seconds"] > since + 4 or has_input(reload))
        assert not has_input(reload)
    assert reply_to(purge).startswith("purged 1 ") and reply_to(reload).startswith("reloaded")
    assert "another daemon" not in site.daemon.log


def test_an_upgrade_waits_for_earlier_purges(supervise, folder):
    site = supervise()
    with site.faults.stalled("cache"):
        first = site.send("cache purge edge tag other")
        second = site.send("cache purge edge all")
        site.wait_until_held()
        upgrade = site.send("upgrade")
        site.assert_responsive()
        assert not has_input(upgrade)
    successor = int(re.match(r"upgraded: process (\d+)", reply_to(upgrade))[1])
    site.daemon.successors.append(os.pidfd_open(successor))
    assert (reply_to(first), reply_to(second)) == ("purged 0 objects\n", "purged 1 object\n")
    assert not list(folder.glob("cache/*.object"))


def move_cache(config):
    config["caches"]["edge"]["dir"] = "elsewhere"


@pytest.mark.parametrize("held, edit, line, reply", [
    pytest.param("fsync", None, "cache purge edge all", "purged 1 object", id="purge"),
    pytest.param("open64", None, "reload", "error: reload refused", id="reading the file"),
    pytest.param("links", add_link_table, "reload", "error: reload refused", id="preparing"),
    pytest.param("cache", move_cache, "reload", "reloaded", id="committing")])
def test_term_drains_during_a_slow_command_and_exits_after_it(supervise, own, origin, held, edit,
                                                              line, reply):
    site = supervise()
    daemon = site.daemon
    if edit:
        edit(daemon.config)
        daemon.write()
    browser = own(connect(daemon.address))
    wait_until(lambda: daemon.listener()["active"] == 1, "the connection to be accepted")
    with site.faults.stalled(held):
        client = site.send(line)
        site.wait_until_held()
        daemon.signal(signal.SIGTERM)
        wait_until(lambda: site.readiness() == "draining\n", "/ready to say so")
        assert ask(browser).status == 200
    assert reply_to(client).startswith(reply)
    assert not is_listening(daemon.address)
    assert daemon.process.wait(PATIENCE) == 0
