"""Overrides, the state file and open connections."""
import collections
import contextlib
import signal
import subprocess

import pytest

from harness.cache import STALE, cached
from harness.daemon import BINARY, one_pool
from harness.net import PATIENCE, connect, echoes, greet, read_to_end, wait_until
from harness.servers import ManualServer
from harness.tls import tls_of
from harness.web import ask, fetch, limited, read_request, statuses, web


def picks(daemon, count=4):
    """Counts the new connections that each backend gets."""
    return collections.Counter(greet(daemon.address) for _ in range(count))


def test_overrides_hold_over_reloads_and_are_marked(start, greeters):
    daemon = start(one_pool(greeters("ab")))
    for words, expected, state, mark in [
            (["weight", "3"], {"a": 3, "b": 1}, "up", "weight"),
            (["drain"], {"b": 4}, "draining", "drain"),
            (["disable"], {"b": 4}, "disabled", "disable"),
            (["enable"], {"a": 3, "b": 1}, "up", "weight"),
            (["weight", "reset"], {"a": 2, "b": 2}, "up", None)]:
        assert daemon.command("backend", "app", "a", *words).returncode == 0
        daemon.reload()
        found = daemon.backends()["a"]
        assert (picks(daemon), found["state"], found["override"]) == (expected, state, mark), words
    assert daemon.stats()["generation"] == 6
    assert "did you mean 'app'" in daemon.command("backend", "apq", "a", "drain").stderr
    assert daemon.command("backend", "app", "a", "weight", "1001").returncode == 1


def test_drain_wait_returns_when_the_backend_is_idle(start, greeters, hold):
    daemon = start(one_pool(greeters("ab")))
    client, name = hold(daemon.address)
    with subprocess.Popen([BINARY, "backend", "-s", daemon.socket, "app", name, "drain", "--wait"],
                          stdout=subprocess.DEVNULL) as waiting:
        daemon.wait_for_state(name, "draining")
        assert echoes(client) and waiting.poll() is None
        client.close()
        assert waiting.wait(PATIENCE) == 0


def test_a_sticky_client_stays_through_a_drain_but_not_when_disabled(start, apps):
    daemon = start(web(apps("ab"), sticky={"cookie": "route"}))
    cookie = {"Cookie": fetch(daemon.address)["Set-Cookie"].split(";")[0]}
    for action, expected in ("drain", "a"), ("disable", "b"):
        daemon.command("backend", "app", "a", action)
        assert fetch(daemon.address, headers=cookie).text == expected


def test_an_acknowledged_override_survives_a_kill(start, greeters):
    config = {**one_pool(greeters("ab")), "state_file": "state/evenkeel.state"}
    daemon = start(config)
    daemon.command("backend", "app", "a", "disable")
    daemon.kill()
    assert picks(start(config)) == {"b": 4}


@pytest.mark.parametrize("algorithm", ["token_bucket", "fixed_window", "sliding_window",
                                       "sliding_log"])
def test_long_limits_survive_a_restart(start, apps, algorithm):
    config = {**limited(apps("a"), algorithm=algorithm, rate="3/8000h", key="client_ip"),
              "state_file": "state"}
    daemon = start(config)
    statuses(daemon, 2)
    daemon.stop()
    assert statuses(start(config), 2) == [200, 429]


@pytest.mark.parametrize("damage", [
    lambda state: state[:-9], lambda state: state.replace(b"disable", b"drain"),
    lambda state: b""])
def test_a_damaged_state_file_is_set_aside(start, greeters, folder, damage):
    config = {**one_pool(greeters("ab")), "state_file": "state"}
    daemon = start(config)
    daemon.command("backend", "app", "a", "disable")
    daemon.stop()
    damaged = damage((folder / "state").read_bytes())
    (folder / "state").write_bytes(damaged)
    daemon = start(config)
    assert "set aside" in daemon.log and picks(daemon) == {"a": 2, "b": 2}
    assert (folder / "state.damaged").read_bytes() == damaged


def test_connections_are_listed_and_one_can_be_closed(start, greeters, hold):
    daemon = start(one_pool(greeters("ab")))
    (first, _), (second, _) = hold(daemon.address, "127.0.0.5"), hold(daemon.address)
    assert echoes(first)
    row, = [line.split() for line in daemon.command("connections").stdout.splitlines()
            if f"127.0.0.5:{first.getsockname()[1]}" in line]
    assert row[2:4] + row[5:] == ["web", "app/a", "5", "7"]
    assert daemon.command("connections", "close", row[0]).returncode == 0
    with pytest.raises(ConnectionResetError):
        read_to_end(first)
    assert echoes(second) and daemon.command("connections", "close", row[0]).returncode == 1


def test_ready_fails_while_clients_are_still_accepted(start, greeters):
    daemon = start({**one_pool(greeters("a")), "drain_delay": "1h"})
    daemon.signal(signal.SIGTERM)
    wait_until(lambda: not daemon.stats()["ready"])
    assert greet(daemon.address) == "a"


def test_an_override_says_when_it_is_not_saved_and_the_log_says_so_once(start, greeters, folder):
    (folder / "state.new").mkdir()
    daemon = start({**one_pool(greeters("ab")), "state_file": "state"})
    for name in "ab":
        assert "not saved" in daemon.command("backend", "app", name, "drain").stdout
    (folder / "state.new").rmdir()
    assert "not saved" not in daemon.command("backend", "app", "a", "enable").stdout
    daemon.stop()
    assert daemon.log.count("cannot write the state file") == 1


def listed(daemon):
    return [line.split() for line in daemon.command("connections").stdout.splitlines()[1:]]


@pytest.mark.parametrize("stage", ["header", "handshake"])
def test_a_client_not_yet_served_is_listed_and_can_be_cut(start, greeters, own, authority, stage):
    listener, opening = (({"accept_proxy_protocol": True}, b"PROXY TCP4") if stage == "header"
                         else ({"tls": tls_of(authority.for_localhost())}, b"\x16\x03\x01"))
    listener["timeouts"] = {"request_head" if stage == "header" else "handshake": "1h"}
    backend, = greeters("a")
    daemon = start({**one_pool([backend], listener), "drain_timeout": "100ms"})
    first, second = (own(connect(daemon.address, f"127.0.0.{n}")) for n in (5, 6))
    for client in first, second:
        client.sendall(opening)
    wait_until(lambda: len(listed(daemon)) == 2)
    row, = [row for row in listed(daemon) if row[1] == f"127.0.0.5:{first.getsockname()[1]}"]
    assert row[2:4] == ["web", "-"]
    assert daemon.command("connections", "close", row[0]).returncode == 0
    with contextlib.suppress(ConnectionResetError):
        assert read_to_end(first) == b""
    assert len(listed(daemon)) == daemon.listener()["active"] == 1
    daemon.signal(signal.SIGTERM)
    assert daemon.process.wait(PATIENCE) == 0 and backend.connections == 0


@pytest.mark.parametrize("subrequest", ["mirror", "refresh"])
def test_the_daemons_own_request_is_not_listed_and_holds_up_no_stop(start, own, origin, subrequest):
    if subrequest == "mirror":
        copy = own(ManualServer())
        config = web([origin], {"routes": [{"mirror": "copy"}]})
        config["pools"]["copy"] = {"backends": [copy.address]}
    else:
        origin.headers = {**STALE, "Cache-Control": "max-age=10, stale-while-revalidate=3600"}
        config = cached([origin])
    daemon = start({**config, "drain_timeout": "100ms"})
    client = own(connect(daemon.address))
    assert ask(client).text == "1"
    if subrequest == "mirror":
        assert read_request(own(copy.accept())).target == "/"
    else:
        origin.is_open.clear()
        assert ask(client).text == "1"
        wait_until(lambda: origin.counts["/"] == 2)
    row, = listed(daemon)
    assert row[1].endswith(f":{client.getsockname()[1]}")
    daemon.signal(signal.SIGTERM)
    assert daemon.process.wait(PATIENCE / 2) == 0
    origin.is_open.set()
