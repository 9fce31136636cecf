"""A lone client that waits for each answer is never refused, even by a pool with one slot and no
queue. Each request comes on a new connection, so it may reach another worker."""
import socket

import pytest

from harness.calls import Caller, GrpcServer
from harness.daemon import one_pool
from harness.http2 import Client, Http2App
from harness.net import connect, greet, read_exactly
from harness.players import Http1Player, Http2Player, send, total
from harness.servers import http_answer
from harness.web import chunk, fetch, read_message_head, read_response, web

NO_QUEUE = [pytest.param({"max_queue": 0}, id="max_queue"),
            pytest.param({"timeouts": {"queue": "0s"}}, id="timeouts.queue")]
ROUNDS = 20
TEXT = "words " * 2000
LARGE = "x" * 500_000
ANSWERS = {
    "small": http_answer(body="a"),
    "empty": b"HTTP/1.1 204 None\r\n\r\n",
    "large": http_answer(body=LARGE),
    "chunked": b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n" + chunk(b"a") + chunk(b""),
    "text": http_answer(body=TEXT, headers={"Content-Type": "text/plain"}),
    "error": http_answer(500, "sorry"),
    "retried": http_answer(404, "none"),
    "reset": None,
}
STATUSES = {"empty": 204, "error": 500, "retried": 404, "reset": 502}
ROUTES = [{"match": {"path": "/cached/**"}, "cache": {"name": "edge"}},
          {"match": {"path": "/compressed/**"}, "compress": "gzip"},
          {"match": {"path": "/moved/**"}, "redirect": {"pool": "app"}}]


def one_slot(backend, workers=4, **pool):
    config = web([backend.entry(max_connections=1)], {"routes": ROUTES}, workers,
                 passive_health={"fall": "off"}, **pool)
    return {**config, "caches": {"edge": {}}}


def by_http1(daemon, target, method="GET", body=b""):
    headers = {"Accept-Encoding": "gzip"}
    return fetch(daemon.address, target, method, headers=headers, body=body).status


def by_http2(daemon, target, method="GET", body=b""):
    with connect(daemon.address) as peer:
        peer.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return Client(peer).ask(target, method, [("accept-encoding", "gzip")], body).status


def scripted_answer(request):
    answer = ANSWERS[request.target.split("/")[2]]
    if answer and "/cached/" in request.target:
        answer = answer.replace(b"\r\n", b"\r\nCache-Control: max-age=60\r\n", 1)
    return answer[:answer.index(b"\r\n\r\n") + 4] if request.method == "HEAD" else answer


@pytest.mark.parametrize("ask, no_queue", [(by_http1, {"max_queue": 0}),
                                           (by_http2, {"timeouts": {"queue": "0s"}})],
                         ids=["http1 and max_queue", "http2 and timeouts.queue"])
def test_every_kind_of_http1_response_frees_its_slot_in_time(start, apps, ask, no_queue):
    app, = apps("a")
    app.answer = scripted_answer
    daemon = start(one_slot(app, retry_on=[404], **no_queue))
    for number in range(5):
        for route in "plain", "cached", "compressed":
            for name in ANSWERS:
                assert ask(daemon, f"/{route}/{name}/{number}") == STATUSES.get(name, 200), name
            assert ask(daemon, f"/{route}/large/head", "HEAD") == 200
            assert ask(daemon, f"/{route}/small/", "POST", bytes(100_000)) == 200
        assert ask(daemon, "/moved/") // 100 == 3


@pytest.mark.parametrize("ask", [by_http1, by_http2])
def test_an_http2_backend_frees_its_slot_in_time(start, own, ask):
    daemon = start(one_slot(own(Http2App("a")), protocol="http2", max_queue=0))
    for number in range(5):
        for route in "plain", "cached", "compressed":
            assert ask(daemon, f"/{route}/{number}") == 200
        assert ask(daemon, "/", "POST", bytes(20_000)) == 200


@pytest.mark.parametrize("method, status", [("HEAD", 200), ("GET", 204), ("GET", 304)])
def test_the_slot_is_free_once_the_client_has_a_head_with_no_body(start, own, method, status):
    """The backend never ends its streams, so only the head can have freed the slot."""
    backend = own(Http2Player("a"))
    daemon = start(one_slot(backend, 1, protocol="http2", max_queue=0))
    length = [] if status == 204 else [("content-length", 5)]
    for target in "/", "/cached/", "/compressed/", "/last":
        client = send(own, daemon, target, method)
        call = backend.next_call()
        call.backend.send_head(call.stream, [(":status", status), *length])
        assert read_response(client, method).status == status


def test_the_slot_is_held_until_the_last_byte_of_a_spliced_body(start, own):
    backend = own(Http1Player("a"))
    daemon = start(one_slot(backend, max_queue=0))
    client = send(own, daemon)
    peer = backend.next_call().peer
    peer.sendall(http_answer(body=LARGE)[:-len(LARGE)])
    read_message_head(client)
    for size in [50_000] * 9 + [49_999]:
        peer.sendall(bytes(size))
        read_exactly(client, size)
    assert fetch(daemon.address).status == 503
    peer.sendall(b"x")
    read_exactly(client, 1)
    assert total(daemon, "active") == 0


def test_grpc_calls_free_their_slot_in_time(start, own):
    daemon = start(one_slot(own(GrpcServer("a")), protocol="http2", max_queue=0))
    callers = [own(Caller(daemon.address)) for _ in range(4)]
    for caller in callers * 3:
        assert caller.call("Who") == b"a"
        assert caller.status_of("Fail", b"NOT_FOUND").name == "NOT_FOUND"
        assert len(list(caller.call("Count", b"3", "unary_stream"))) == 3
        assert caller.call("Join", iter([b"1", b"2"]), "stream_unary") == b"12"


@pytest.mark.parametrize("no_queue", NO_QUEUE)
def test_a_tcp_client_may_connect_again_at_once(start, greeters, no_queue):
    greeter, = greeters("a")
    daemon = start(one_pool([greeter.entry(max_connections=1)], workers=4, **no_queue))
    assert [greet(daemon.address) for _ in range(ROUNDS)] == ["a"] * ROUNDS


@pytest.mark.parametrize("no_queue", NO_QUEUE)
def test_a_second_tcp_client_is_still_refused(start, greeters, hold, no_queue):
    greeter, = greeters("a")
    daemon = start(one_pool([greeter.entry(max_connections=1)], **no_queue))
    hold(daemon.address)
    assert greet(daemon.address) is None
