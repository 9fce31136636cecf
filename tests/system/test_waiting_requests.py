"""A request that waits through reloads keeps its own route's settings, and no old generation."""
import pytest

from harness.http2 import Client
from harness.net import connect, reset, wait_until
from harness.servers import ManualServer, http_answer
from harness.web import read_request, read_response, request_bytes, web

ROUTES = {
    "forwarded": {},
    "cached": {"cache": "edge"},
    "mirrored": {"mirror": {"pool": "copy"}},
    "split": {"split": {"app": 1, "copy": 0}},
    "compressed and limited": {"compress": "gzip", "limits": ["busy"]},
}


def with_route(backend, copy, route, **pool):
    config = web([backend], {"routes": [{"name": "poll", **route}]}, **pool)
    config["pools"]["copy"] = {"backends": [copy.address]}
    if "cache" in route:
        config["caches"] = {"edge": {}}
    if "limits" in route:
        config["limits"] = {
            "busy": {"key": "global", "max_in_flight": 10, "rate": "100/s", "headers": True}}
    return config


def send(own, daemon, target="/"):
    client = own(connect(daemon.address))
    client.sendall(request_bytes(target))
    return client


def receive(own, backend):
    peer = own(backend.accept())
    read_request(peer)
    return peer


def wait_for_one_generation(daemon):
    wait_until(lambda: daemon.stats()["generations_alive"] == 1)


@pytest.mark.parametrize("route", ROUTES.values(), ids=ROUTES)
def test_a_long_poll_is_answered_by_the_route_that_it_began_with(start, own, route):
    backend, copy = own(ManualServer()), own(ManualServer())
    daemon = start(with_route(backend, copy, route))
    listener = daemon.config["listeners"]["web"]
    polls = []
    for version in "123":
        listener["response_headers"] = {"set": {"X-Listener": version}}
        listener["routes"][0]["response_headers"] = {"set": {"X-Route": version}}
        daemon.reload()
        polls.append((version, send(own, daemon, f"/{version}"), receive(own, backend)))
        if "mirror" in route:
            receive(own, copy)
    daemon.reload()
    wait_for_one_generation(daemon)

    for version, client, peer in polls:
        peer.sendall(http_answer(body="news"))
        response = read_response(client)
        assert response.text == "news"
        assert response["X-Listener"] == response["X-Route"] == version


def test_a_long_poll_over_http2_keeps_no_generation(start, own):
    backend = own(ManualServer())
    daemon = start(web([backend]))
    client = own(Client(connect(daemon.address)))
    stream = client.begin()
    peer = receive(own, backend)
    daemon.reload()
    wait_for_one_generation(daemon)
    peer.sendall(http_answer(body="news"))
    assert client.whole(stream).body == b"news"


def test_a_request_in_a_pools_queue_keeps_no_generation(start, own):
    backend = own(ManualServer())
    daemon = start(web([{"address": backend.address, "max_connections": 1}],
                       timeouts={"queue": "1h"}))
    first = send(own, daemon)
    peer = receive(own, backend)
    queued = send(own, daemon)
    wait_until(lambda: daemon.queued() == 1)
    daemon.reload()
    wait_for_one_generation(daemon)

    peer.sendall(http_answer(body="first", headers={"Connection": "close"}))
    assert read_response(first).text == "first"
    receive(own, backend).sendall(http_answer(body="second"))
    assert read_response(queued).text == "second"


def test_a_failure_after_a_reload_gets_the_error_page_that_was_set_before_it(start, own, folder):
    (folder / "sorry.txt").write_text("sorry")
    backend = own(ManualServer())
    daemon = start(web([backend], {"error_pages": {502: "sorry.txt"}, "routes": [{"name": "all"}]},
                       retries=0))
    client = send(own, daemon)
    peer = receive(own, backend)
    del daemon.config["listeners"]["web"]["error_pages"]
    daemon.reload()
    wait_for_one_generation(daemon)
    reset(peer)
    response = read_response(client)
    assert (response.status, response.text) == (502, "sorry")


def test_a_retry_after_a_reload_goes_to_a_backend_of_the_new_file(start, own, apps):
    backend = own(ManualServer())
    daemon = start(web([backend]))
    client = send(own, daemon)
    peer = receive(own, backend)
    daemon.pool["backends"] = [app.entry() for app in apps("ab")]
    daemon.reload()
    wait_for_one_generation(daemon)
    reset(peer)
    assert read_response(client).text in ("a", "b")


def test_a_request_whose_pool_is_gone_can_still_be_retried_there(start, own, apps):
    backends = [own(ManualServer()), own(ManualServer())]
    daemon = start(web(backends, balance="first"))
    client = send(own, daemon)
    peer = receive(own, backends[0])
    daemon.config["listeners"]["web"]["pool"] = "other"
    daemon.config["pools"] = {"other": {"backends": [apps("a")[0].entry()]}}
    daemon.reload()
    reset(peer)
    receive(own, backends[1]).sendall(http_answer(body="old pool"))
    assert read_response(client).text == "old pool"
    wait_for_one_generation(daemon)


@pytest.mark.large
def test_long_polls_do_not_keep_the_rings_of_old_configurations(start, own, folder):
    backend = own(ManualServer(f"unix:{folder}/backend"))
    backends = [{"address": f"unix:{folder}/alias{i}", "weight": 100} for i in range(240)]
    for i in range(240):
        (folder / f"alias{i}").symlink_to("backend")
    daemon = start(web(backends, balance="ketama", hash_key="path"))
    for i in range(12):
        backends[i]["weight"] = 99
        daemon.pool["backends"] = backends
        daemon.reload()
        send(own, daemon, f"/{i}")
        receive(own, backend)
    wait_until(lambda: daemon.resident_bytes() < 120 << 20)
