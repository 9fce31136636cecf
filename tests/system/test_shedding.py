"""Surges and frozen backends, with real time and real sockets. The tests wait for what must happen
and assert no rate; scripts/bench measures those."""
import signal
import time

import pytest

from harness.daemon import one_pool
from harness.net import wait_until
from harness.players import Http1Player, send, total
from harness.traffic import (GAVE_UP, SHED, SlotServer, Traffic, grpc_call, http_request,
                             tcp_request)
from harness.web import fetch, read_response, web

PATIENCE = 0.5
CAPACITY = 80  # requests a second, of two SlotServers
STALLED = "backend app/{} has stalled"

# For each way to reach a pool: the listener's mode, the pool's protocol, and what a client does.
WAYS = {"http1": ("http", "http1", http_request()),
        "http2": ("http", "http2", http_request()),
        "grpc": ("http", "http2", grpc_call(PATIENCE)),
        "tcp": ("tcp", "http1", tcp_request())}


@pytest.fixture
def surge(start, own):
    """Starts a pool, and sends it three times what it can do."""
    def begin(way="http1", cap="off", **pool):
        mode, protocol, exchange = WAYS[way]
        servers = [own(SlotServer(name, protocol)) for name in "ab"]
        daemon = start(one_pool([server.entry(max_connections=cap) for server in servers],
                                {"mode": mode}, 3, protocol=protocol, **pool))
        return daemon, servers, own(Traffic(daemon.address, exchange, 3 * CAPACITY, PATIENCE))
    return begin


def wait_for_service_while_shedding(traffic):
    since = time.monotonic()
    wait_until(lambda: min(traffic.results(since)[each] for each in [SHED, "a", "b"]) >= 8)


@pytest.mark.parametrize("way", WAYS)
def test_a_surge_is_shed_through_a_reload_and_the_pool_recovers(surge, way):
    daemon, _, traffic = surge(way)
    daemon.wait_for_log("pool app is overloaded")
    wait_for_service_while_shedding(traffic)
    daemon.reload()
    wait_for_service_while_shedding(traffic)

    traffic.rate = CAPACITY / 3
    daemon.wait_for_log("pool app is no longer overloaded")
    traffic.wait_for_run(10, "ab")
    traffic.stop()
    assert traffic.results().keys() <= {"a", "b", SHED, GAVE_UP}
    assert daemon.listener()["rejected_by_cause"]["overload"] > 0
    wait_until(lambda: total(daemon, "active") == daemon.queued() == 0)


def test_a_surge_never_gives_a_backend_over_twice_its_cap(surge):
    daemon, servers, traffic = surge(cap=2)
    daemon.wait_for_log("pool app is overloaded")
    wait_for_service_while_shedding(traffic)
    assert all(int(fetch(server.address, "/most").text) <= 4 for server in servers)


def test_nothing_is_shed_with_overload_off(surge):
    daemon, _, traffic = surge(overload="off")
    wait_until(lambda: traffic.results()[GAVE_UP] >= 200)
    assert daemon.listener()["rejected"] == daemon.queued() == 0


def test_a_low_priority_surge_leaves_high_priority_served(start, own):
    routes = [{"match": {"path": "/pay"}, "priority": "high"}, {"priority": "low"}]
    daemon = start(web([own(SlotServer(name)) for name in "ab"], {"routes": routes}, 2))
    browsing = own(Traffic(daemon.address, http_request(), 3 * CAPACITY, PATIENCE))
    daemon.wait_for_log("those of low priority are turned away")
    wait_for_service_while_shedding(browsing)
    since = time.monotonic()
    assert {fetch(daemon.address, "/pay").status for _ in range(5)} == {200}
    wait_until(lambda: browsing.results(since)[SHED] > 0)


def test_retries_stop_under_pressure(start, own):
    """The failing request is tied to its backend by a cookie, so that the surge never reaches it.
    A backend that is draining takes only such requests."""
    flaky = own(Http1Player("flaky"))
    routes = [{"match": {"path": "/mine"}, "priority": "high"}, {"priority": "normal"}]
    daemon = start(web([flaky, own(SlotServer("a"))], {"routes": routes},
                       sticky={"cookie": "route"}, passive_health={"fall": "off"}))
    client = send(own, daemon)
    flaky.next_call().answer()
    cookie = {"Cookie": read_response(client)["Set-Cookie"].split(";")[0]}
    daemon.command("backend", "app", "flaky", "drain")

    def status_after_failure():
        client = send(own, daemon, "/mine", headers=cookie)
        flaky.next_call().fail()
        return read_response(client).status
    assert status_after_failure() == 200
    own(Traffic(daemon.address, http_request(), 2 * CAPACITY, PATIENCE))
    daemon.wait_for_log("pool app is overloaded")
    wait_until(lambda: status_after_failure() == 502, "a failure that is not retried")
    assert total(daemon, "retries_denied") == 1


def start_quick_pool(start, own, mode="http", **pool):
    servers = [own(SlotServer(name, slots=50, seconds=0.002)) for name in "ab"]
    daemon = start(one_pool(servers, {"mode": mode}, health={"type": "tcp", "interval": "100ms",
                                                             "timeout": "30s"}, **pool))
    for name in "ab":
        daemon.wait_for_state(name, "up")
    return daemon, {server.name: server.process for server in servers}


@pytest.mark.parametrize("way", ["http1", "tcp"])
def test_a_frozen_backend_is_passed_over_until_it_thaws(start, own, way):
    mode, _, exchange = WAYS[way]
    daemon, processes = start_quick_pool(start, own, mode)
    traffic = own(Traffic(daemon.address, exchange, 200, PATIENCE))
    traffic.wait_for_run(20, "ab")
    processes["b"].send_signal(signal.SIGSTOP)
    daemon.wait_for_log(STALLED.format("b"))
    traffic.wait_for_run(40, "a")

    processes["b"].send_signal(signal.SIGCONT)
    since = time.monotonic()
    wait_until(lambda: traffic.results(since)["b"] >= 20)
    assert daemon.listener()["rejected"] == 0


@pytest.mark.parametrize("tie", [{"balance": "ketama", "hash_key": "header:Cookie"},
                                 {"sticky": {"cookie": "route"}}], ids=["hash", "cookie"])
def test_the_clients_of_a_frozen_backend_move_only_once_it_is_out(start, own, tie):
    daemon, processes = start_quick_pool(start, own, **tie)
    cookies = {}
    for number in range(30):
        response = fetch(daemon.address, headers={"Cookie": f"user={number}"})
        cookies[response.text] = (response["Set-Cookie"] or f"user={number}").split(";")[0]
    traffic = {name: own(Traffic(daemon.address, http_request(headers={"Cookie": cookie}), 100,
                                 PATIENCE)) for name, cookie in cookies.items()}
    traffic["b"].wait_for_run(10, "b")
    processes["b"].send_signal(signal.SIGSTOP)

    def has_left_only_for_cause():
        """A few requests go to a peer, to find out whether the backend or the request is at fault.
        """
        moved = traffic["b"].results()["a"]
        is_out = daemon.backends()["b"]["state"] != "up"
        assert is_out or moved <= 10
        return is_out
    wait_until(has_left_only_for_cause)
    traffic["b"].wait_for_run(20, "a")
    processes["b"].send_signal(signal.SIGCONT)
    traffic["b"].wait_for_run(20, "b")
    assert "b" not in traffic["a"].results()


@pytest.mark.parametrize("pool", [{}, {"balance": "ketama", "hash_key": "path"}],
                         ids=["round robin", "hashed by path"])
def test_a_client_that_abandons_a_slow_url_takes_no_backend_out(start, own, pool):
    daemon, _ = start_quick_pool(start, own, **pool)
    impatient = own(Traffic(daemon.address, http_request("/poll/20"), 50, 0.25))
    while impatient.results()[GAVE_UP] < 60:
        assert {fetch(daemon.address, f"/{number}").status for number in range(8)} == {200}
        assert {each["state"] for each in daemon.backends().values()} == {"up"}
    assert "ejected" not in daemon.log


def sources_by_backend(daemon):
    sources = {"a": [], "b": []}
    for source in (f"127.0.0.{number}" for number in range(2, 60)):
        sources[fetch(daemon.address, source=source).text].append(source)
    return sources


def test_it_takes_several_tcp_clients_to_get_a_hashed_backend_taken_out(start, own):
    daemon, processes = start_quick_pool(start, own, "tcp", balance="ketama")
    sources = sources_by_backend(daemon)
    own(Traffic(daemon.address, tcp_request(), 100, 30, source=sources["a"][0]))
    impatient = own(Traffic(daemon.address, tcp_request("/poll/20"), 50, 0.25,
                            source=sources["b"][0]))
    daemon.wait_for_log(STALLED.format("b"))
    impatient.wait_for_run(25, [GAVE_UP])
    assert "is down" not in daemon.log
    impatient.stop()

    processes["b"].send_signal(signal.SIGSTOP)
    others = [own(Traffic(daemon.address, tcp_request(), 30, 0.25, source=source))
              for source in sources["b"][1:4]]
    daemon.wait_for_log("backend app/b is down")
    others[0].wait_for_run(5, "a")
    processes["b"].send_signal(signal.SIGCONT)
    others[0].wait_for_run(5, "b")


@pytest.mark.parametrize("protocol", ["http1", "http2"])
def test_a_healthy_mix_is_never_refused(start, own, protocol):
    servers = [own(SlotServer(name, protocol, slots=8, seconds=0.02)) for name in "ab"]
    daemon = start(web(servers, workers=3, protocol=protocol))
    mix = [(http_request(), 50, 1), (http_request(), 2, 30), (http_request("/poll/0.8"), 20, 1),
           (http_request("/stream/0.5"), 10, 1), (http_request(upload_seconds=0.5), 10, 1)]
    patient = [own(Traffic(daemon.address, exchange, rate, 30, burst))
               for exchange, rate, burst in mix]
    impatient = [own(Traffic(daemon.address, http_request(path), 20, patience))
                 for path, patience in [("/", 0.015), ("/poll/5", 0.3)]]
    wait_until(lambda: impatient[1].results()[GAVE_UP] >= 40)
    for traffic in patient + impatient:
        traffic.stop()
    assert all(traffic.results().keys() <= {"a", "b"} for traffic in patient)
    assert daemon.listener()["rejected"] == 0
