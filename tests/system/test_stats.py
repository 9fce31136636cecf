"""The stats socket and admin.http."""
import json
import socket
import stat
import subprocess

import pytest

from harness.daemon import evenkeel, http_get, one_pool
from harness.net import connect, free_address, greet, read_to_end, wait_until
from harness.programs import program

AWKWARD = 'a "b" \\ {é}'


def test_json_has_the_fixed_fields(start, greeters):
    config = one_pool(greeters("a"), {"limits": "each"})
    daemon = start({**config, "limits": {"each": {"rate": "9/h", "key": "client_ip"}}})
    greet(daemon.address)
    daemon.wait_until_idle()
    stats = json.loads(daemon.command("stats", "--json").stdout)
    assert (stats["generation"], stats["reload"]["ok"], stats["reload"]["error"]) == (1, True, None)
    assert stats["listeners"]["web"].items() >= {"accepted": 1, "active": 0, "rejected": 0}.items()
    assert stats["pools"]["app"]["backends"]["a"].items() >= {
        "state": "up", "weight": 1, "active": 0, "picks": 1, "failures": 0, "load": None,
        "bytes_in": 2}.items()
    assert stats["limits"]["each"].items() >= {"admitted": 1, "rejected": 0}.items()
    wait_until(lambda: daemon.backends()["a"]["state_seconds"] > 0)


def test_the_table_shows_a_backends_state_and_reason(start):
    daemon = start(one_pool([{"name": "gone", "address": free_address()}], health={}))
    row = next(line for line in daemon.command("stats").stdout.splitlines() if "gone" in line)
    assert row.split()[:2] == ["gone", "down"] and row.endswith("connection refused")


def test_metrics_pass_promtool_and_names_stay_text(start, greeters):
    config = one_pool(greeters([AWKWARD]), {"limits": AWKWARD})
    daemon = start({**config, "limits": {AWKWARD: {"rate": "9/h", "key": "global"}}})
    greet(daemon.address)
    metrics = daemon.command("stats", "--prometheus").stdout
    verdict = subprocess.run([program("promtool"), "check", "metrics"], input=metrics, text=True,
                             capture_output=True)
    assert (verdict.returncode, verdict.stderr) == (0, "")
    assert r'evenkeel_backend_picks_total{pool="app",backend="a \"b\" \\ {é}"} 1' in metrics
    assert all(line.startswith(("#", "evenkeel_")) for line in metrics.splitlines())
    assert list(daemon.backends()) == [AWKWARD]


@pytest.mark.parametrize("client", [["socat", "-t", "30", "-", "UNIX-CONNECT:{}"],
                                    ["nc", "-U", "{}"]], ids=["socat", "nc"])
def test_plain_tools_are_enough(start, greeters, client):
    daemon = start(one_pool(greeters("a")))
    command = [program(client[0]), *(word.format(daemon.socket) for word in client[1:])]
    reply = subprocess.run(command, input=b"stats json\n", capture_output=True, check=True).stdout
    assert json.loads(reply)["generation"] == 1


@pytest.mark.parametrize("request_, reply", [
    (b"help\n", "reload"),
    (b"  stats   json\r\n", '"generation"'),
    (b"stats json", '"generation"'),
    (b"stat\n", "error: unknown command 'stat'; did you mean 'stats'?"),
    (b"\x1b[2J\n", "error: unknown command '\\x1b[2J'"),
    (b"x" * 5000, "error: a command is one line"),
])
def test_any_line_gets_an_answer(start, greeters, request_, reply):
    daemon = start(one_pool(greeters("a")))
    with connect(f"unix:{daemon.socket}") as client:
        client.sendall(request_)
        client.shutdown(socket.SHUT_WR)
        assert reply in read_to_end(client).decode()


def test_both_sockets_answer_http(start, greeters):
    web = free_address()
    daemon = start({**one_pool(greeters("a")), "admin": {"http": web}})
    for address in [f"unix:{daemon.socket}", web]:
        assert "evenkeel_generation 1" in http_get(address, "/metrics?x=1")[2]
        assert json.loads(http_get(address, "/stats")[2])["generation"] == 1
        assert http_get(address, "/ready", "HEAD")[::2] == (200, "")
        assert http_get(address, "/reload")[0] == 404
        assert http_get(address, "/stats", "POST")[0] == 405


def test_admin_http_takes_no_commands(start, greeters):
    web = free_address()
    daemon = start({**one_pool(greeters("a")), "admin": {"http": web}})
    with connect(web) as client:
        client.sendall(b"reload\n")
        assert read_to_end(client).startswith(b"HTTP/1.1 400")
    assert daemon.stats()["generation"] == 1


def test_stalled_scrapers_delay_nobody(start, greeters, own):
    config = one_pool(greeters("a"))
    config["pools"]["large"] = {"backends": [f"127.0.0.1:{1000 + n}" for n in range(400)]}
    daemon = start(config)
    for number in range(100):
        own(connect(f"unix:{daemon.socket}")).sendall(b"metrics\n" if number % 10 == 0 else b"sta")
    assert greet(daemon.address) == "a"
    daemon.reload()


@pytest.mark.parametrize("admin, mode", [({}, 0o600), ({"mode": "0660"}, 0o660)])
def test_the_socket_has_its_mode_and_goes_with_the_daemon(start, greeters, admin, mode):
    daemon = start({**one_pool(greeters("a")), "admin": admin})
    assert stat.S_IMODE(daemon.socket.stat().st_mode) == mode
    daemon.stop()
    assert not daemon.socket.exists()


def test_a_stale_socket_is_replaced(start, greeters):
    crashed = start(one_pool(greeters("a")))
    crashed.kill()
    assert crashed.socket.exists()
    assert list(start(one_pool(greeters("b"))).backends()) == ["b"]


def test_a_live_socket_is_never_replaced(start, greeters):
    daemon = start(one_pool(greeters("a")))
    daemon.config["listeners"]["web"]["bind"] = free_address()
    daemon.write()
    result = evenkeel("run", "-c", daemon.path)
    assert result.returncode == 1 and "in use by another process" in result.stderr
    assert daemon.stats()["generation"] == 1


def test_the_smallest_file_runs_without_root_and_beside_another(start, greeters, folder,
                                                                unprivileged):
    daemons = {}
    for server in greeters("ab"):
        config = {**one_pool([server]), "admin": None}
        del config["workers"]
        daemons[server.name] = start(config, home=server.name, **unprivileged)

    def backends(*options):
        stats = json.loads(evenkeel("stats", "--json", *options, **unprivileged).stdout)
        return list(stats["pools"]["app"]["backends"])
    assert backends() == ["a"]
    for name, daemon in daemons.items():
        assert greet(daemon.address) == name
        assert backends("-c", daemon.path) == [name]
    daemons["b"].stop()
    assert "no daemon is running" in evenkeel("reload", "-c", daemons["b"].path,
                                              **unprivileged).stderr
