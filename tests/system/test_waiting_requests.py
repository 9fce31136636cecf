"""A request that waits through reloads keeps its own route's settings, and no old generation."""
import pytest

from harness.http2 import REFUSED_STREAM, Backend, Client, Http2App
from harness.net import connect, reset, wait_until
from harness.servers import ManualServer, http_answer
from harness.web import limited, read_message_head, read_request, read_response, request_bytes, web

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


def test_a_request_is_retried_when_a_backend_that_a_reload_removed_closes(start, own, apps):
    leaving, (staying,) = own(ManualServer()), apps(["staying"])
    daemon = start(web([leaving, staying], balance="first"))
    client = send(own, daemon)
    backend = own(leaving.accept())
    read_request(backend)
    daemon.pool["backends"] = [staying.entry()]
    daemon.reload()
    backend.close()
    response = read_response(client)
    assert (response.status, response.text) == (200, "staying")


RELOADS_THAT_VOID_A_COOKIE = {
    "the backend is removed": lambda pool: pool["backends"].pop(0),
    "the secret changes": lambda pool: pool["sticky"].update(secret="another long secret text"),
}


@pytest.mark.parametrize("change", RELOADS_THAT_VOID_A_COOKIE.values(),
                         ids=RELOADS_THAT_VOID_A_COOKIE)
def test_a_late_response_sets_no_cookie_that_a_reload_has_made_void(start, own, apps, change):
    """Such a cookie would replace the good one that the user has been given since the reload."""
    slow, (other,) = own(ManualServer()), apps(["other"])
    daemon = start(web([slow, other], balance="first", sticky={"cookie": "route"}))
    client = send(own, daemon)
    backend = own(slow.accept())
    read_request(backend)
    backend.sendall(http_answer())
    cookie = read_response(client)["Set-Cookie"].partition(";")[0]

    client.sendall(request_bytes(headers={"Cookie": cookie}))
    read_request(backend)
    change(daemon.pool)
    daemon.reload()
    backend.sendall(http_answer())
    assert cookie not in (read_response(client)["Set-Cookie"] or "")


def test_a_stream_that_is_refused_after_a_reload_is_resent_without_a_retry(start, own):
    server = own(ManualServer())
    daemon = start(web([{"name": "a", "address": server.address}], protocol="http2"))
    client = send(own, daemon)
    backend = own(Backend(server.accept()))
    stream = backend.next_request()
    daemon.reload()
    backend.cancel(stream, REFUSED_STREAM)
    backend.answer(backend.next_request(), b"done")
    assert read_response(client).text == "done"
    assert daemon.listener()["retries"] == 0
    assert daemon.backends()["a"]["picks"] == 1


def test_a_stream_that_is_refused_after_a_reload_keeps_its_place_at_a_full_backend(start, own):
    server = own(ManualServer())
    entry = {"name": "a", "address": server.address, "max_connections": 1}
    daemon = start(web([entry], protocol="http2"))
    send(own, daemon, "/first")
    backend = own(Backend(server.accept()))
    stream = backend.next_request()
    send(own, daemon, "/second")
    wait_until(lambda: daemon.queued() == 1, "the second request to join the queue")
    daemon.reload()
    backend.cancel(stream, REFUSED_STREAM)
    assert backend.streams[backend.next_request()][":path"] == "/first"


def test_a_request_does_not_go_back_after_a_reload_to_a_backend_that_has_failed_it(start, own):
    failing, working = own(Http2App("failing")), own(ManualServer())
    failing.status = 500
    daemon = start(web([failing, {"name": "working", "address": working.address}],
                       protocol="http2", balance="first", retry_on=[500], retries=1))
    send(own, daemon)
    backend = own(Backend(working.accept()))
    stream = backend.next_request()
    daemon.reload()
    backend.cancel(stream, REFUSED_STREAM)
    backend.next_request()
    assert len(failing.requests) == 1


def test_a_queued_request_speaks_the_protocol_of_the_backend_that_a_reload_gives_it(start, own):
    old, new = own(ManualServer()), own(Http2App("new"))
    daemon = start(web([{"name": "old", "address": old.address, "max_connections": 1}]))
    send(own, daemon)
    read_request(own(old.accept()))
    queued = send(own, daemon)
    wait_until(lambda: daemon.queued() == 1, "the second request to join the queue")
    daemon.pool.update(backends=[new.entry()], protocol="http2")
    daemon.reload()
    response = read_response(queued)
    assert (response.status, response.text) == (200, "new")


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


def test_a_request_in_a_limits_queue_keeps_no_generation(start, own):
    backend = own(ManualServer())
    route = {"replace_prefix": {"from": "/old", "to": "/new"}, "max_body": "1KiB"}
    config = limited([backend], max_in_flight=1, on_excess="queue", max_wait="1h", rate="100/s",
                     key="header:X-User", headers=True)
    config["listeners"]["web"]["routes"] = [route]
    daemon = start(config)
    first = send(own, daemon)
    peer = receive(own, backend)
    queued = send(own, daemon, "/old/page")
    wait_until(lambda: daemon.stats()["limits"]["each"]["queued"] == 1)
    del daemon.config["listeners"]["web"]["routes"]
    daemon.reload()
    wait_for_one_generation(daemon)

    peer.sendall(http_answer(headers={"Connection": "close"}))
    read_response(first)
    peer = own(backend.accept())
    assert read_request(peer).target == "/new/page"
    peer.sendall(http_answer())
    assert read_response(queued)["RateLimit-Limit"] == "100"


def test_a_link_table_that_a_reload_removed_is_closed_after_its_last_request(start, own):
    backend = own(ManualServer())
    config = web([backend], {"routes": [{"links": "go", "pool": "app"}]})
    daemon = start({**config, "links": {"go": {"file": "links.db"}}})
    client = send(own, daemon, "/unknown")
    peer = receive(own, backend)
    del daemon.config["links"], daemon.config["listeners"]["web"]["routes"]
    daemon.reload()
    wait_for_one_generation(daemon)

    def open_tables():
        return [target for target in daemon.descriptors() if "links.db" in target]
    assert open_tables()
    peer.sendall(http_answer())
    read_response(client)
    wait_until(lambda: not open_tables())


def test_a_backend_is_not_timed_for_an_expect_field_that_was_removed(start, own):
    backend = own(ManualServer())
    listener = {"request_headers": {"remove": ["Expect"]}, "timeouts": {"body": "600ms"}}
    daemon = start(web([backend], listener, timeouts={"response": "200ms"}))
    client = own(connect(daemon.address))
    client.sendall(request_bytes("/", "POST", {"Expect": "100-continue", "Content-Length": 100000}))
    assert read_message_head(own(backend.accept()))["Expect"] is None
    assert read_response(client).status == 408
