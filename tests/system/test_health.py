"""Health checks and reported load."""
import time

import pytest

from harness.daemon import http_get, one_pool
from harness.net import connect, echoes, greet, read_line, wait_until
from harness.servers import HealthPage, ManualServer, Server, http_answer, read_head

HTTP = {"type": "http", "interval": "20ms", "timeout": "20s", "rise": 1, "fall": 1}


@pytest.fixture
def checked(start, greeters, own):
    """A daemon with one backend, 'a', and the page that it checks."""
    def start_checked(answer=None, **health):
        page = own(HealthPage(answer))
        return start(one_pool(greeters("a"), health={**HTTP, "port": page.port, **health})), page
    return start_checked


@pytest.mark.parametrize("answer, health, state, reason", [
    (http_answer(204), {}, "up", "status 204"),
    (http_answer(302), {}, "down", "status 302"),
    (http_answer(503), {}, "down", "status 503"),
    (http_answer(302), {"status": "200-399"}, "up", "status 302"),
    (http_answer(200), {"status": [204, "4xx"]}, "down", "status 200"),
    (b"HTTP/1.1 103 Early Hints\r\n\r\n" + http_answer(), {}, "up", "status 200"),
    (b"HTTP/1.0 200\n\n", {}, "up", "status 200"),
    (b"SSH-2.0-OpenSSH\r\n", {}, "down", "not valid HTTP"),
    (b"HTTP/1.1 200 OK\r\n", {}, "down", "closed without a whole answer"),
])
def test_the_first_result_decides(checked, answer, health, state, reason):
    daemon, _ = checked(answer, rise=5, fall=5, interval="1h", **health)
    backend = daemon.backends()["a"]
    assert backend["state"] == state and reason in backend["reason"]


def test_a_check_sends_its_path_host_and_headers(checked):
    _, page = checked(path="/healthz?deep=1", host="app.test", headers={"X-Token": "s3cret"})
    assert page.requests[0].startswith("GET /healthz?deep=1 HTTP/1.1\r\nHost: app.test\r\n")
    assert "\r\nX-Token: s3cret\r\n" in page.requests[0]


def test_rise_and_fall_count_results_in_a_row(start, greeters, own):
    page = own(ManualServer())
    daemon = start(one_pool(greeters("a"), health={**HTTP, "port": page.port, "rise": 2,
                                                   "fall": 3}), wait=False)
    states = ""
    check = page.accept()
    for status in [200, 500, 500, 200, 500, 500, 500, 200, 500, 200, 200]:
        with check:
            read_head(check)
            check.sendall(http_answer(status))
        check = page.accept()
        states += daemon.backends()["a"]["state"][0]
    check.close()
    assert states == "uuuuuuddddu"
    daemon.wait_for_log("app/a is up: 2 checks passed")
    assert daemon.log.count("app/a is down: 3 checks failed: status 500") == 1
    assert daemon.log.count("app/a is") == 3


def test_a_silent_backend_times_out(checked):
    daemon, page = checked(timeout="500ms")
    page.is_answering.clear()
    daemon.wait_for_log("app/a is down: 1 check failed: timed out waiting for the answer")


def test_a_hung_backend_delays_no_other_check(start, greeters, own):
    hung, well = own(HealthPage()), own(HealthPage())
    hung.is_answering.clear()
    a, b = greeters("ab")
    daemon = start(one_pool([a.entry(health_port=hung.port), b.entry(health_port=well.port)],
                            health=HTTP), wait=False)
    wait_until(lambda: len(well.requests) >= 5)
    assert daemon.backends()["a"]["state"] == "checking"
    assert {greet(daemon.address) for _ in range(4)} == {"b"}
    assert "ready" not in daemon.log and http_get(f"unix:{daemon.socket}", "/ready")[0] == 503
    hung.is_answering.set()
    daemon.wait_for_log("ready")
    assert http_get(f"unix:{daemon.socket}", "/ready")[0] == 200


def test_checks_are_spread_over_the_interval(start, own):
    class Clock(Server):
        def take(self, peer):
            self.times = [*getattr(self, "times", []), time.monotonic()]
            peer.close()
    servers = [own(Clock()) for _ in range(10)]
    start(one_pool(servers, health={"interval": "1s"}))
    wait_until(lambda: all(len(getattr(server, "times", [])) >= 2 for server in servers))
    seconds = [server.times[1] for server in servers]
    assert max(seconds) - min(seconds) > 0.4


@pytest.mark.parametrize("status, reached", [(200, "new"), (503, None)])
def test_clients_wait_for_the_first_check_of_a_replaced_pool(start, greeters, own, status, reached):
    old, new = greeters(["old", "new"])
    first, second = own(HealthPage()), own(HealthPage(http_answer(status)))
    daemon = start(one_pool([old.entry(health_port=first.port)], health=HTTP,
                            timeouts={"connect": "20s"}))
    second.is_answering.clear()
    daemon.pool["backends"] = [new.entry(name="old", health_port=second.port)]
    daemon.reload()
    client = own(connect(daemon.address))
    wait_until(lambda: daemon.queued() == 1)
    assert daemon.backends()["old"]["state"] == "checking" and new.connections == 0
    second.is_answering.set()
    if reached:
        assert read_line(client) == reached
    else:
        pytest.raises(ConnectionResetError, client.recv, 1)
    assert old.connections == 0


def test_the_wait_for_a_first_check_ends_at_the_connect_timeout(start, greeters, own):
    page = own(HealthPage())
    page.is_answering.clear()
    daemon = start(one_pool(greeters("a"), health={**HTTP, "port": page.port},
                            timeouts={"connect": "100ms"}), wait=False)
    wait_until(lambda: page.requests)
    assert greet(daemon.address) is None
    assert daemon.listener()["rejected_by_cause"]["no_backend"] == 1


def test_a_changed_check_is_made_at_once(checked):
    daemon, page = checked(interval="1h")
    page.answer = http_answer(500)
    daemon.pool["health"]["interval"] = "2h"
    daemon.reload()
    assert daemon.backends()["a"]["state"] == "up"
    daemon.pool["health"]["path"] = "/other"
    daemon.reload()
    daemon.wait_for_state("a", "down")


@pytest.mark.parametrize("close_sessions", [True, False])
def test_close_sessions_cuts_a_backend_that_goes_down(checked, hold, close_sessions):
    daemon, page = checked(close_sessions=close_sessions)
    client, _ = hold(daemon.address)
    page.answer = http_answer(500)
    daemon.wait_for_state("a", "down")
    if close_sessions:
        pytest.raises(ConnectionResetError, client.recv, 1)
        assert daemon.listener()["closed_by_cause"]["backend_down"] == 1
    else:
        daemon.wait_for_checks("a", 2)
        assert echoes(client)


CHUNKED = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\n0.\r\n2\r\n75\r\n0\r\n\r\n"


@pytest.mark.parametrize("source, answer, load", [
    ("header:X-Load", http_answer(headers={"x-load": "0.25"}), 0.25),
    ("header:X-Load", http_answer(), None),
    ("header:X-Load", http_answer(headers={"X-Load": "-1"}), None),
    ("body", http_answer(body="12\n"), 12),
    ("body", CHUNKED, 0.75),
    ("body", b"HTTP/1.0 200 OK\r\n\r\n3", 3),
    ("body", http_answer(body="inf"), None),
    ("json:cpu.busy", http_answer(body='{"cpu": {"busy": 0.5}}'), 0.5),
    ("json:cpu", http_answer(body="<html>"), None),
])
def test_load_is_read_from_the_answer(checked, source, answer, load):
    daemon, _ = checked(answer, load=source, interval="1h")
    backend = daemon.backends()["a"]
    assert (backend["state"], backend["load"]) == ("up", load)


def test_a_load_that_is_no_longer_reported_becomes_unknown(checked):
    daemon, page = checked(http_answer(body="5"), load="body", fall=1000)
    assert daemon.backends()["a"]["load"] == 5
    page.stop()
    wait_until(lambda: daemon.backends()["a"]["load"] is None)


@pytest.fixture
def slow_page(own):
    page = own(HealthPage())
    page.is_answering.clear()
    return page


def test_a_key_waits_for_its_backends_new_check_rather_than_move(start, greeters, own, slow_page):
    servers = greeters("ab")
    daemon = start(one_pool(servers, balance="ketama"))
    owner = greet(daemon.address)
    daemon.pool["health"] = {"type": "http", "timeout": "30s", "port": own(HealthPage()).port}
    daemon.pool["backends"]["ab".index(owner)]["health_port"] = slow_page.port
    daemon.reload()
    daemon.wait_for_state("b" if owner == "a" else "a", "up")
    client = own(connect(daemon.address))
    wait_until(lambda: daemon.queued() == 1)
    slow_page.is_answering.set()
    assert read_line(client) == owner


def test_a_backup_serves_those_who_waited_in_vain_for_a_check(start, greeters, own, slow_page):
    a, b = greeters("ab")
    daemon = start(one_pool(
        [a.entry(health_port=slow_page.port),
         b.entry(backup=True, health_port=own(HealthPage()).port)],
        health={"type": "http", "timeout": "30s"}, timeouts={"connect": "300ms"}), wait=False)
    daemon.wait_for_log("app/b is up")
    assert greet(daemon.address) == "b"


def test_a_first_check_is_finished_for_a_client_whose_pool_is_renamed(start, greeters, own,
                                                                      slow_page):
    daemon = start(one_pool(greeters("a")))
    daemon.pool.update(health={"type": "http", "timeout": "30s", "port": slow_page.port},
                       timeouts={"connect": "30s"})
    daemon.reload()
    client = own(connect(daemon.address))
    wait_until(lambda: daemon.queued() == 1)
    daemon.config["pools"] = {"renamed": daemon.pool}
    daemon.config["listeners"]["web"]["pool"] = "renamed"
    daemon.reload()
    slow_page.is_answering.set()
    assert read_line(client) == "a"
    wait_until(lambda: daemon.stats()["generations_alive"] == 1)


@pytest.mark.parametrize("rest", [b"Content-Length: 9\r\n\r\n12",
                                  b"Transfer-Encoding: chunked\r\n\r\nzz\r\n"])
def test_a_broken_report_of_load_fails_the_check(checked, rest):
    daemon, _ = checked(b"HTTP/1.1 200 OK\r\n" + rest, load="body")
    daemon.wait_for_state("a", "down")
    assert daemon.backends()["a"]["load"] is None
    daemon.wait_for_log("malformed or cut short")
