"""A request whose client has left counts against its backend until the backend is done with it."""
import signal
import time

import pytest

from harness.cache import FRESH, cached, crowd
from harness.calls import CALL
from harness.daemon import one_pool
from harness.http2 import Client
from harness.net import reset, wait_until
from harness.players import (Http1Player, Http2Player, count_sockets, half_close, send,
                             send_to_queue, text_of, total)
from harness.pressure import Crowd, with_descriptors
from harness.servers import HealthPage, http_answer
from harness.web import fetch, request_bytes, web

PATIENT = {"queue": "1h", "response": "1h"}


@pytest.fixture
def backend(own):
    return own(Http1Player("a"))


def capped(backend, cap=1, **pool):
    return web([backend.entry(max_connections=cap)], timeouts=PATIENT,
               **backend.pool_settings, **pool)


def abandon(own, daemon, backend):
    """Returns the backend's side of a request, once the backend has seen its client leave."""
    client = send(own, daemon)
    call = backend.next_call()
    reset(client)
    call.wait_for_cancel()
    return call


@pytest.mark.parametrize("leave", [reset, half_close])
@pytest.mark.parametrize("kind", [Http1Player, Http2Player])
def test_the_backend_sees_the_client_leave(start, own, kind, leave):
    backend = own(kind("a"))
    daemon = start(web([backend], **kind.pool_settings))
    client = send(own, daemon)
    call = backend.next_call()
    leave(client)
    call.wait_for_cancel()
    assert (total(daemon, "abandoned"), total(daemon, "failures")) == (1, 0)


def test_a_tls_backend_sees_the_client_leave_and_can_still_answer(start, own, authority):
    backend = own(Http1Player("a", authority.for_localhost().server_context()))
    daemon = start(capped(backend, tls={"ca": str(authority.cert)}))
    calls = [abandon(own, daemon, backend) for _ in range(2)]
    send_to_queue(own, daemon, "/next")
    calls[0].answer()
    assert backend.next_call().target == "/next"


@pytest.mark.parametrize("deadline", [[], [("grpc-timeout", "300m")]], ids=["cancel", "deadline"])
def test_a_grpc_backend_sees_the_call_end(start, own, deadline):
    backend = own(Http2Player("a"))
    daemon = start(web([backend], protocol="http2"))
    client = own(Client(daemon.address))
    client.begin("/Test/First", "POST", CALL)
    backend.next_call()
    stream = client.begin("/Test/Who", "POST", CALL + deadline)
    call = backend.next_call()
    if not deadline:
        client.cancel(stream)
    call.wait_for_cancel()
    assert total(daemon, "abandoned") == 1


@pytest.mark.parametrize("finish", [
    pytest.param(lambda call: call.answer(), id="it answers"),
    pytest.param(lambda call: call.answer(status=500), id="it answers with an error"),
    pytest.param(lambda call: call.peer.close(), id="it closes"),
    pytest.param(lambda call: call.fail(), id="it resets")])
def test_a_backend_holds_twice_its_cap_at_most_until_it_is_done(start, own, backend, finish):
    daemon = start(capped(backend, 2, workers=2))
    answered = send(own, daemon)
    backend.next_call().answer("quick")
    assert text_of(answered) == "quick"
    calls = [abandon(own, daemon, backend) for _ in range(4)]
    clients = [send_to_queue(own, daemon, f"/{number}") for number in range(3)]
    assert backend.connections == 5

    for number in range(2):
        finish(calls[number])
        calls.append(backend.next_call())
        assert calls[-1].target == f"/{number}"
    for call in calls[2:4]:
        finish(call)
    wait_until(lambda: total(daemon, "abandoned_active") == 0)
    assert daemon.queued() == 1, "two live requests fill the cap"
    calls[4].answer("live")
    assert text_of(clients[0]) == "live"
    assert backend.next_call().target == "/2"


def test_an_interim_response_does_not_end_the_work(start, own, backend):
    daemon = start(capped(backend))
    calls = [abandon(own, daemon, backend) for _ in range(2)]
    calls[0].peer.sendall(b"HTTP/1.1 103 Hints\r\n\r\n")
    send_to_queue(own, daemon)
    assert (daemon.queued(), backend.connections) == (1, 2)
    calls[0].answer()
    backend.next_call()


def test_an_http2_backend_gets_its_slots_back_without_an_answer(start, own):
    backend = own(Http2Player("a"))
    daemon = start(capped(backend))
    for _ in range(3):
        abandon(own, daemon, backend)
    client = send(own, daemon)
    backend.next_call().answer("served")
    assert text_of(client) == "served"
    wait_until(lambda: total(daemon, "abandoned_active") == 0)


def test_a_backend_that_never_answers_is_given_up_after_the_response_timeout(start, own, backend):
    daemon = start(web([backend], timeouts={"response": "500ms"}))
    before = count_sockets(daemon)
    abandon(own, daemon, backend)
    wait_until(lambda: count_sockets(daemon) == before)


def test_an_abandoned_upload_holds_no_slot(start, own, backend):
    daemon = start(capped(backend))
    for _ in range(3):
        client = send(own, daemon, "/", "POST", headers={"Content-Length": 100000})
        own(backend.accept())
        reset(client)
    wait_until(lambda: daemon.listener()["active"] == 0)
    assert total(daemon, "abandoned") == total(daemon, "abandoned_active") == 0


def test_a_tcp_backend_is_presumed_to_work_on_after_a_reset(start, own, backend):
    """That lasts for a few times as long as an answer takes, so the first answer is a slow one."""
    daemon = start(one_pool([backend.entry(max_connections=5)]))
    with send(own, daemon) as client:
        call = backend.next_call()
        time.sleep(0.35)
        call.answer("slow")
        assert text_of(client) == "slow"

    def abandon_and_count():
        client = send(own, daemon)
        call = backend.next_call()
        time.sleep(0.02)  # A client that leaves at once has not given up on the backend.
        reset(client)
        with pytest.raises(ConnectionResetError):
            call.peer.recv(1)
        return total(daemon, "abandoned_active")
    wait_until(abandon_and_count)
    wait_until(lambda: total(daemon, "abandoned_active") == 0)


def remove_pool(daemon):
    daemon.config["pools"] = {"new": daemon.pool}
    daemon.config["listeners"]["web"]["pool"] = "new"
    daemon.reload()


def test_a_reload_keeps_abandoned_work_until_it_removes_the_pool(start, own, backend):
    daemon = start(capped(backend))
    before = count_sockets(daemon)
    for _ in range(2):
        abandon(own, daemon, backend)
    daemon.reload()
    reset(send_to_queue(own, daemon))
    daemon.wait_until_idle()
    remove_pool(daemon)
    wait_until(lambda: count_sockets(daemon) == before)
    wait_until(lambda: daemon.stats()["generations_alive"] == 1)


def test_a_client_that_leaves_a_removed_pool_leaves_nothing_open(start, own, backend):
    daemon = start(capped(backend))
    before = count_sockets(daemon)
    client = send(own, daemon)
    backend.next_call()
    remove_pool(daemon)
    reset(client)
    wait_until(lambda: count_sockets(daemon) == before)


def test_a_backend_whose_sessions_are_closed_comes_back_with_all_its_slots(start, own, backend):
    page = own(HealthPage())
    daemon = start(capped(backend, health={"type": "http", "port": page.port, "interval": "20ms",
                                           "timeout": "1h", "rise": 1, "close_sessions": True}))
    for _ in range(2):
        abandon(own, daemon, backend)
    for status, state in (500, "down"), (200, "up"):
        page.answer = http_answer(status)
        daemon.wait_for_state("a", state)
    send(own, daemon, "/next")
    assert backend.next_call().target == "/next"


@pytest.mark.parametrize("end", [lambda daemon: daemon.signal(signal.SIGTERM),
                                 lambda daemon: daemon.upgrade()], ids=["shutdown", "upgrade"])
def test_a_process_that_drains_does_not_wait_for_abandoned_work(start, own, backend, end):
    daemon = start(web([backend], timeouts=PATIENT))
    client = send(own, daemon)
    live = backend.next_call()
    sockets = set(daemon.descriptors())
    abandon(own, daemon, backend)
    wait_until(lambda: daemon.listener()["active"] == 1)
    orphan, = wait_until(lambda: len(new := set(daemon.descriptors()) - sockets) == 1 and new)
    end(daemon)
    wait_until(lambda: orphan not in daemon.descriptors())
    live.answer("live")
    assert text_of(client) == "live"
    client.close()
    wait_until(lambda: daemon.process.poll() == 0)


def test_abandoned_work_gives_up_its_descriptors_in_a_shortage(start, own, backend):
    daemon = start(web([backend], timeouts=PATIENT, overload="off"), **with_descriptors(200))
    clients = own(Crowd())
    for _ in range(15):
        clients.join(daemon.address, 20, request_bytes())
        calls = [backend.next_call() for _ in clients]
        clients.close()
        for call in calls:
            call.wait_for_cancel()
    assert daemon.listener()["rejected"] == 0
    daemon.reload()


def leave_by_http1(leave):
    def queue_and_leave(own, daemon):
        leave(send_to_queue(own, daemon, "/gone"))
    return queue_and_leave


def leave_by_http2(own, daemon):
    client = own(Client(daemon.address))
    stream = client.begin("/gone")
    wait_until(lambda: daemon.queued() == 1)
    client.cancel(stream)


def leave_by_deadline(own, daemon):
    call = own(Client(daemon.address)).ask("/gone", "POST", [*CALL, ("grpc-timeout", "20m")])
    assert call["grpc-status"] == "4"


@pytest.mark.parametrize("route", [{}, {"cache": "edge"}], ids=["forwarded", "cached"])
def test_a_queued_request_whose_client_has_gone_is_never_sent(start, own, backend, route):
    config = capped(backend, listener={"routes": [{"name": "all", **route}]})
    daemon = start({**config, "caches": {"edge": {}}})
    send(own, daemon)
    first = backend.next_call()
    for leave in [leave_by_http1(reset), leave_by_http1(half_close), leave_by_http2,
                  leave_by_deadline]:
        leave(own, daemon)
        wait_until(lambda: daemon.queued() == 0)
    send_to_queue(own, daemon, "/next")
    first.answer()
    assert backend.next_call().target == "/next"


def test_a_client_that_leaves_between_the_queue_and_the_backend_is_not_sent(start, own, authority):
    """The test holds the request there by putting off the backend's TLS handshake."""
    backend = own(Http1Player("a", authority.for_localhost().server_context()))
    daemon = start(capped(backend, tls={"ca": str(authority.cert)}))
    send(own, daemon)
    first = backend.next_call()
    client = send_to_queue(own, daemon)
    first.answer()
    wait_until(lambda: backend.connections == 2)
    half_close(client)
    daemon.stats()
    with pytest.raises(OSError):
        backend.next_call()


def test_a_fetch_that_others_wait_for_is_retried_after_its_first_client_left(start, own):
    a, b = own(Http1Player("a")), own(Http1Player("b"))
    daemon = start(cached([a, b]))
    leader = send(own, daemon)
    first = a.next_call()
    follower, = crowd(daemon, own, 1)
    reset(leader)
    wait_until(lambda: daemon.listener()["active"] == 1)
    first.fail()
    b.next_call().answer("b", headers=FRESH)
    assert text_of(follower) == "b"


def test_a_client_that_half_closes_at_once_is_served_by_a_pool_with_room(start, own, apps):
    app, = apps("a")
    daemon = start(web([app.entry(max_connections=1)], workers=2, max_queue=0, health={}))
    for number in range(30):
        client = send(own, daemon, f"/{number}")
        half_close(client)
        assert text_of(client) == "a"
    assert fetch(daemon.address).text == "a"
