"""Who is served first, and who is turned away, when a pool is full."""
import hashlib

import pytest

from harness.calls import Caller, Status
from harness.daemon import one_pool
from harness.net import connect, free_address, read_line, wait_until
from harness.players import Http1Player, Http2Player, send, send_to_queue
from harness.servers import ManualServer
from harness.web import read_response, web

PRIORITIES = ["low", "normal", "high"]


@pytest.fixture
def backend(own):
    return own(Http1Player("a"))


def one_slot(backend, listener=None, route=None, **pool):
    """The path /low has that priority, and so on. Any other path has the listener's."""
    routes = [*({"match": {"path": f"/{name}"}, "priority": name} for name in PRIORITIES),
              {"name": "rest"}]
    return web([backend.entry(max_connections=1)],
               {"routes": [{**each, **(route or {})} for each in routes], **(listener or {})},
               **{"timeouts": {"queue": "1h"}, **backend.pool_settings, **pool})


def fill(own, daemon, backend, **parts):
    send(own, daemon, "/first", **parts)
    return backend.next_call()


def order_of_service(backend, call, count):
    targets = []
    for _ in range(count):
        call.answer()
        call = backend.next_call()
        targets.append(call.target)
    return targets


def assert_is_turned_away(client):
    response = read_response(client)
    assert (response.status, response["Retry-After"]) == (503, "1")


@pytest.mark.parametrize("route", [{}, {"cache": "edge"}], ids=["forwarded", "cache misses"])
def test_the_queue_is_served_by_priority_and_then_by_arrival(start, own, backend, route):
    daemon = start({**one_slot(backend, route=route, workers=3), "caches": {"edge": {}}})
    first = fill(own, daemon, backend)
    for target in ["/low?1", "/other", "/high?1", "/low?2", "/high?2", "/normal"]:
        send_to_queue(own, daemon, target)
    daemon.reload()
    assert order_of_service(backend, first, 6) == [
        "/high?1", "/high?2", "/other", "/normal", "/low?1", "/low?2"]


@pytest.mark.parametrize("priority, expected", [("high", ["/other", "/normal", "/low"]),
                                                ("low", ["/normal", "/low", "/other"])])
def test_a_route_inherits_the_listeners_priority(start, own, backend, priority, expected):
    daemon = start(one_slot(backend, {"priority": priority}))
    first = fill(own, daemon, backend)
    for target in ["/low", "/other", "/normal"] if priority == "low" else expected[::-1]:
        send_to_queue(own, daemon, target)
    assert order_of_service(backend, first, 3) == expected


def test_an_applications_priority_wins_where_it_is_set(start, own, backend):
    config = one_slot(backend, {"auth": "api_key"})
    config["applications"] = {
        name: {"key_sha256": hashlib.sha256(name.encode()).hexdigest(), **settings}
        for name, settings in {"batch": {"priority": "low"}, "till": {"priority": "high"},
                               "plain": {}}.items()}
    daemon = start(config)
    first = fill(own, daemon, backend, headers={"X-API-Key": "plain"})
    for target in ["/high?batch", "/normal?plain", "/low?till", "/high?plain"]:
        send_to_queue(own, daemon, target, headers={"X-API-Key": target.partition("?")[2]})
    assert order_of_service(backend, first, 4) == [
        "/low?till", "/high?plain", "/normal?plain", "/high?batch"]


def test_a_full_queue_makes_room_for_a_higher_priority(start, own, backend):
    daemon = start(one_slot(backend, workers=2, max_queue=2))
    first = fill(own, daemon, backend)
    older, newer = [send_to_queue(own, daemon, "/low") for _ in range(2)]
    assert_is_turned_away(send(own, daemon, "/low"))
    normal = send(own, daemon, "/normal")
    assert_is_turned_away(newer)
    send(own, daemon, "/high?1")
    assert_is_turned_away(older)
    assert_is_turned_away(send(own, daemon, "/normal"))
    send(own, daemon, "/high?2")
    assert_is_turned_away(normal)
    assert order_of_service(backend, first, 2) == ["/high?1", "/high?2"]
    assert daemon.listener()["rejected_by_cause"]["queue_full"] == 5


@pytest.mark.parametrize("route", [{}, {"cache": "edge"}], ids=["forwarded", "cached"])
def test_a_client_that_waited_too_long_is_told_to_retry(start, own, backend, route):
    daemon = start({**one_slot(backend, route=route, timeouts={"queue": "50ms"}),
                    "caches": {"edge": {}}})
    fill(own, daemon, backend)
    for client in [send(own, daemon) for _ in range(3)]:
        assert_is_turned_away(client)


def test_a_grpc_call_that_is_turned_away_is_unavailable(start, own):
    backend = own(Http2Player("a"))
    daemon = start(one_slot(backend, max_queue=0))
    fill(own, daemon, backend)
    assert own(Caller(daemon.address)).status_of("Who") == Status.UNAVAILABLE


def test_tcp_clients_are_served_by_the_priority_of_their_listener_or_route(start, own):
    backend = own(ManualServer())
    config = one_pool([{"address": backend.address, "max_connections": 1}],
                      {"routes": [{"match": {"client": "127.0.0.7"}, "priority": "high"}]},
                      timeouts={"queue": "1h"}, max_queue=3)
    config["listeners"]["bulk"] = {"bind": free_address(), "pool": "app", "priority": "low"}
    daemon = start(config)
    bulk = config["listeners"]["bulk"]["bind"]

    def join(address, name, source=None):
        client = own(connect(address, source))
        client.sendall(f"{name}\n".encode())
        return client

    first = join(daemon.address, "first")
    peer = backend.accept()
    clients = {}
    for address, name in (bulk, "low"), (bulk, "last"), (daemon.address, "normal"):
        clients[name] = join(address, name)
        wait_until(lambda: daemon.queued() == len(clients))
    clients["high"] = join(daemon.address, "high", "127.0.0.7")
    with pytest.raises(ConnectionResetError):
        clients["last"].recv(1)

    first.close()
    for name in ["high", "normal", "low"]:
        peer.close()
        peer = backend.accept()
        assert read_line(peer) == name
        clients[name].close()
    peer.close()
