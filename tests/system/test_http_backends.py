"""Idle connections, retries, and what reloads and drains do to HTTP."""
import signal
import time

import pytest

from harness.net import connect, free_address, is_listening, reset, wait_until
from harness.servers import BlackHole, ManualServer, http_answer
from harness.web import ask, fetch, read_request, read_response, request_bytes, web

NEVER_OUT = {"passive_health": {"fall": "off"}}


def test_idle_connections_are_reused_and_survive_a_reload(start, apps):
    app, = apps("a")
    daemon = start(web([app]))
    fetch(daemon.address)
    daemon.pool["backends"] = [app.entry(weight=2)]
    daemon.reload()
    fetch(daemon.address)
    assert app.connections == 1


@pytest.mark.parametrize("cause", ["max_idle", "timeout", "removal", "stray bytes"])
def test_an_idle_connection_is_closed(start, own, apps, cause):
    backend = own(ManualServer())
    daemon = start(web([backend], max_idle=int(cause != "max_idle"),
                       timeouts={"idle": "20ms" if cause == "timeout" else "1h"}))
    client = own(connect(daemon.address))
    client.sendall(request_bytes())
    upstream = own(backend.accept())
    read_request(upstream)
    upstream.sendall(http_answer() + (b"!" if cause == "stray bytes" else b""))
    read_response(client)
    if cause == "removal":
        daemon.pool["backends"] = [apps("b")[0].entry()]
        daemon.reload()
    assert upstream.recv(1) == b""


def test_the_next_request_of_an_open_connection_uses_the_new_file(start, apps):
    a, b = apps("ab")
    daemon = start(web([a]))
    with connect(daemon.address) as client:
        assert ask(client).text == "a"
        daemon.pool["backends"] = [b.entry()]
        daemon.config["listeners"] = {"renamed": daemon.config["listeners"]["web"]}
        daemon.reload()
        assert daemon.stats()["generations_alive"] == 1
        assert ask(client).text == "b" and daemon.listener("renamed")["active"] == 1


def test_a_connection_whose_listener_is_gone_gets_one_more_answer(start, apps):
    daemon = start(web(apps("a")))
    with connect(daemon.address) as client:
        ask(client)
        daemon.config["listeners"] = {"other": {"bind": free_address(), "pool": "app"}}
        daemon.reload()
        assert ask(client)["Connection"] == "close"


def test_a_drain_closes_idle_clients_and_lets_busy_ones_finish(start, own):
    backend = own(ManualServer())
    daemon = start(web([backend], {"routes": [{"match": {"path": "/ping"}, "respond": {}}]}))
    idle, busy = own(connect(daemon.address)), own(connect(daemon.address))
    ask(idle, "/ping")
    busy.sendall(request_bytes())
    upstream = own(backend.accept())
    daemon.signal(signal.SIGTERM)
    assert idle.recv(1) == b"" and not is_listening(daemon.address)
    upstream.sendall(http_answer())
    assert read_response(busy)["Connection"] == "close"
    busy.close()
    assert daemon.process.wait(10) == 0


def test_a_failed_connect_is_retried_for_any_method(start, apps):
    daemon = start(web([free_address(), *apps("a")], **NEVER_OUT))
    assert [fetch(daemon.address, "/", "POST", body=b"x").text for _ in range(4)] == ["a"] * 4


@pytest.mark.parametrize("method, size, status", [
    ("GET", 0, 200), ("PUT", 60000, 200), ("PUT", 200000, 502),
    ("POST", 1, 502), ("PATCH", 0, 502)])
def test_only_an_idempotent_request_that_is_still_held_is_sent_again(start, apps, method, size,
                                                                     status):
    a, b = apps("ab")
    a.answer = lambda request: None
    daemon = start(web([a, b]))
    assert fetch(daemon.address, "/", method, body=bytes(size)).status == status
    assert [len(each.body) for each in b.requests] == [size] * (status == 200)


def test_retry_on_takes_another_backend_or_keeps_the_answer(start, apps):
    a, b = apps("ab")
    a.always(503)
    daemon = start(web([a, b], retry_on=503, balance="round_robin", **NEVER_OUT))
    assert fetch(daemon.address).text == "b"
    assert fetch(daemon.address, "/", "POST").status == 503
    b.always(503)
    last = fetch(daemon.address)
    assert (last.status, last.text) == (503, "a")


def test_the_budget_caps_retries(start, apps):
    servers = apps("ab")
    for server in servers:
        server.always(503)
    daemon = start(web(servers, retry_on=503, retry_budget={"share": "10%", "floor": "2/h"},
                       **NEVER_OUT))
    with connect(daemon.address) as client:
        for _ in range(200):
            ask(client)
    assert 15 <= daemon.listener()["retries"] <= 23


@pytest.mark.parametrize("method, status, copies", [("GET", 200, 2), ("POST", 502, 1)])
def test_a_connection_closed_as_it_is_reused_costs_neither_budget_nor_health(start, apps, method,
                                                                             status, copies):
    app, = apps("a")
    daemon = start(web([app], retries=0))
    fetch(daemon.address)
    app.answer = lambda request: None if len(app.requests) == 2 else http_answer()
    assert fetch(daemon.address, "/", method).status == status
    assert len(app.requests) == 1 + copies and daemon.backends()["a"]["failures"] == 0


def test_gateway_errors_mean_what_they_should(start, own):
    def status_with(home, backend, **pool):
        response = fetch(start(web([backend], **pool), home=home).address)
        assert response.text.startswith(str(response.status)) and response["X-Request-Id"]
        return response.status
    assert status_with("refused", free_address()) == 502
    assert status_with("down", free_address(), health={}) == 503
    assert status_with("lost", own(BlackHole()), timeouts={"connect": "20ms"}) == 504
    assert status_with("silent", own(ManualServer()), timeouts={"response": "20ms"}) == 504


@pytest.mark.parametrize("status, state", [(503, "down"), (500, "up"), (404, "up")])
def test_only_gateway_errors_count_against_health(start, apps, status, state):
    a, b = apps("ab")
    a.always(status)
    daemon = start(web([a, b], passive_health={"backoff": "30s"}))
    for _ in range(8):
        fetch(daemon.address)
    assert daemon.backends()["a"]["state"] == state


def test_requests_queue_for_a_full_backend(start, own):
    backend = own(ManualServer())
    daemon = start(web([{"address": backend.address, "max_connections": 1}], max_queue=1))
    first, second = own(connect(daemon.address)), own(connect(daemon.address))
    first.sendall(request_bytes("/1"))
    upstream = own(backend.accept())
    second.sendall(request_bytes("/2"))
    wait_until(lambda: daemon.queued() == 1)
    assert fetch(daemon.address).status == 503
    for target in "/1", "/2":
        assert read_request(upstream).target == target
        upstream.sendall(http_answer())
    assert read_response(second).status == 200


def test_status_classes_and_latency_are_counted(start, apps):
    app, = apps("a")
    daemon = start(web([app]))
    for status in 200, 200, 404:
        app.always(status)
        fetch(daemon.address)
    for subject in daemon.listener(), daemon.backends()["a"]:
        assert subject["responses_by_class"] == {"1xx": 0, "2xx": 2, "3xx": 0, "4xx": 1, "5xx": 0}
        assert subject["latency_seconds"]["count"] == 3


def test_one_early_close_does_not_end_reuse_for_posts(start, apps):
    app, = apps("a")
    daemon = start(web([app]))
    app.answer = lambda request: None if len(app.requests) == 2 else http_answer()
    with connect(daemon.address) as client:
        for _ in range(300):
            ask(client, "/", "POST")
    assert app.connections < 100


def test_a_close_long_after_the_request_is_the_backends_failure(start, apps):
    app, = apps("a")
    daemon = start(web([app], retries=0))
    fetch(daemon.address)
    app.answer = lambda request: time.sleep(0.6)
    assert fetch(daemon.address, "/", "DELETE").status == 502
    assert (len(app.requests), daemon.backends()["a"]["failures"]) == (2, 1)


def test_a_client_that_withholds_its_body_gets_no_backend_blamed(start, own):
    daemon = start(web([own(ManualServer())], timeouts={"response": "20ms"}))
    headers = {"Expect": "100-continue", "Content-Length": 5}
    assert fetch(daemon.address, "/", "POST", headers=headers).status == 504
    assert [each["failures"] for each in daemon.backends().values()] == [0]


def test_a_cut_body_counts_against_its_backend(start, apps):
    app, = apps("a")
    app.answer = lambda request: http_answer(headers={"Content-Length": 5})
    daemon = start(web([app], timeouts={"stream": "20ms"}))
    with pytest.raises(ConnectionError):
        fetch(daemon.address)
    assert daemon.backends()["a"]["failures_by_cause"]["timeout"] == 1


def test_a_reset_that_comes_with_the_request_frees_the_backend(start, own):
    daemon = start(web([own(ManualServer())], timeouts={"response": "off"}))
    client = connect(daemon.address)
    wait_until(lambda: daemon.listener()["active"] == 1)
    with daemon.frozen():
        client.sendall(request_bytes())
        reset(client)
    daemon.wait_until_idle()
