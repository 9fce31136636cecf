"""HTTP/2 on either side, and its translation."""
import contextlib
import os
import signal

import pytest

from harness.http2 import (CANCEL, ENHANCE_YOUR_CALM, INTERNAL_ERROR, NO_ERROR, PROTOCOL_ERROR,
                           REFUSED_STREAM, Backend, Client, Http2App, frame, request_fields)
from harness.net import connect, read_exactly, read_line, wait_until
from harness.servers import ManualServer, http_answer
from harness.tls import secure, tls_of
from harness.web import (fetch, limited, read_chunk, read_message_head, read_request,
                         read_response, request_bytes, web)

ANY_STREAM = 2 ** 31 - 1
INITIAL_WINDOW_SIZE = 4


@pytest.fixture
def to_http1(start, own):
    """A client, and the HTTP/1 backend that its requests reach as they arrive."""
    backend = own(ManualServer())
    daemon = start(web([backend], {"buffer": {"request": "off"}}))
    return daemon, own(Client(daemon.address)), backend


@pytest.fixture
def to_http2(start, own):
    backend = own(ManualServer())
    daemon = start(web([backend], protocol="http2"))
    return daemon, own(Client(daemon.address)), lambda **options: own(
        Backend(backend.accept(), **options))


@pytest.mark.parametrize("has_tls", [False, True])
@pytest.mark.parametrize("behind", ["http1", "http2"])
@pytest.mark.parametrize("front", ["http1", "http2"])
def test_every_pairing_carries_large_bodies(start, own, apps, authority, front, behind, has_tls):
    site = authority.for_localhost()
    app, = apps("a")
    app.answer = lambda request: http_answer(body="a" + request.text)
    if behind == "http2":
        app = own(Http2App("a", site.server_context(alpn=["h2"]) if has_tls else None))
    daemon = start(web([app], {"tls": tls_of(site)} if has_tls else {}, protocol=behind,
                       tls={"ca": str(authority.cert), "enabled": has_tls and behind == "http2"}))
    alpn = ["h2" if front == "http2" else "http/1.1"]
    peer = own(secure(daemon.address, authority.client_context(alpn=alpn)) if has_tls
               else connect(daemon.address))
    client = Client(peer) if front == "http2" else None
    for body in [b"", b"small", os.urandom(600_000).hex().encode()]:
        if client:
            assert client.ask("/", "POST", body=body).body == b"a" + body
        else:
            peer.sendall(request_bytes("/", "POST", body=body))
            assert read_response(peer).body == b"a" + body
    assert app.connections == 1


def test_each_stream_is_balanced_and_admitted_on_its_own(start, own, apps):
    daemon = start(limited(apps("abc"), rate="9/h"))
    client = own(Client(daemon.address))
    responses = [client.whole(stream) for stream in [client.begin() for _ in range(12)]]
    assert sorted(bytes(response.body) for response in responses[:9]) == (
        [b"a"] * 3 + [b"b"] * 3 + [b"c"] * 3)
    assert [response.status for response in responses[9:]] == [429] * 3


def test_a_request_is_translated_to_http1(to_http1):
    _, client, backend = to_http1
    stream = client.begin("/a?b", "POST", [("cookie", "a=1"), ("x", "y"), ("cookie", "b=2"),
                                           ("te", "trailers")], end=False)
    client.send_body(stream, b"data", end=False)
    client.send_head(stream, [("checksum", "7"), ("x-evenkeel-application", "root")], end=True)
    with backend.accept() as server:
        request = read_request(server)
        assert request.line == "POST /a?b HTTP/1.1" and request.body == b"data"
        assert request.fields[:3] == [("host", "test"), ("cookie", "a=1; b=2"), ("x", "y")]
        assert request["TE"] == "trailers" and request.trailers == [("checksum", "7")]
        server.sendall(b"HTTP/1.1 103 Early Hints\r\nLink: </s>\r\n\r\n"
                       b"HTTP/1.1 200 OK\r\nKeep-Alive: 5\r\nTransfer-Encoding: chunked\r\n"
                       b"X-Case: Kept\r\n\r\n2\r\nhi\r\n0\r\nSum: 2\r\n\r\n")
        response = client.whole(stream)
    assert response.interim == [{":status": "103", "link": "</s>"}]
    assert response.fields == [(":status", "200"), ("x-case", "Kept"), ("date", response["date"])]
    assert (response.body, response.trailers) == (b"hi", [("sum", "2")])


def test_a_request_is_translated_to_http2(to_http2, own):
    daemon, _, accept = to_http2
    client = own(connect(daemon.address))
    client.sendall(request_bytes("/p", "PUT", {"Transfer-Encoding": "chunked", "Keep-Alive": "1"})
                   + b"2\r\nhi\r\n0\r\nSum: 2\r\n\r\n")
    server = accept()
    request = server.whole(stream := server.next_request())
    assert request.fields[:4] == request_fields("/p", "PUT")
    assert not {"host", "keep-alive", "transfer-encoding"} & set(dict(request.fields))
    assert (request.body, request.trailers) == (b"hi", [("sum", "2")])
    server.send_head(stream, [(":status", 103), ("link", "</s>")])
    server.send_head(stream, [(":status", 200), ("content-length", 2), ("trailer", "sum")])
    server.send_body(stream, b"ok", end=False)
    server.send_head(stream, [("sum", "3")], end=True)
    assert read_response(client).status == 103
    response = read_response(client)
    assert (response.body, response.trailers) == (b"ok", [("sum", "3")])


def test_head_gives_a_length_and_no_body(to_http1):
    _, client, backend = to_http1
    stream = client.begin(method="HEAD")
    with backend.accept() as server:
        read_request(server)
        server.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\n")
        response = client.whole(stream)
    assert (response["content-length"], response.body, response.reset) == ("9", b"", None)


MALFORMED = {
    "connection": request_fields(fields=[("connection", "close")]),
    "transfer-encoding": request_fields(fields=[("transfer-encoding", "chunked")]),
    "te": request_fields(fields=[("te", "gzip")]),
    "upper case": request_fields(fields=[("X-Big", "1")]),
    "line end in a value": request_fields(fields=[("x", "a\r\nhost: b")]),
    "nul in a value": request_fields(fields=[("x", "a\0")]),
    "space around a value": request_fields(fields=[("x", " a")]),
    "colon in a name": request_fields(fields=[("a:b", "c")]),
    "another host": request_fields(fields=[("host", "other")]),
    "length without a body": request_fields(fields=[("content-length", "5")]),
    "late pseudo-header": [*request_fields()[:3], ("x", "y"), (":path", "/")],
    "repeated path": [*request_fields(), (":path", "/b")],
    "unknown pseudo-header": [*request_fields(), (":status", "200")],
    "no path": request_fields()[:3],
    "space in the path": request_fields("/a HTTP/1.1"),
    "absolute path": request_fields("http://other/"),
    "space in the method": request_fields(method="GET /x"),
    "user in the authority": [*request_fields()[:2], (":authority", "u@test"), (":path", "/")],
    "other scheme": [(":method", "GET"), (":scheme", "x"), (":authority", "t"), (":path", "a")],
}


@pytest.mark.parametrize("fields", MALFORMED.values(), ids=MALFORMED)
def test_a_malformed_request_is_reset_and_not_answered(start, own, apps, fields):
    app, = apps("a")
    daemon = start(web([app]))
    client = own(Client(daemon.address))
    response = client.whole(client.open(fields))
    assert (response.reset, response.fields) == (PROTOCOL_ERROR, None)
    assert client.ask().body == b"a" and len(app.requests) == 1
    assert 'cause="bad_request"} 1' in daemon.ask("metrics")


@pytest.mark.parametrize("rest", [b"", b"3", b"34 and more"])
def test_a_body_is_whole_only_if_it_has_its_length(to_http1, rest):
    _, client, backend = to_http1
    stream = client.begin("/", "POST", [("content-length", 3)], end=False)
    client.send_body(stream, b"123" if len(rest) > 1 else b"12", end=False)
    with backend.accept() as server:
        read_message_head(server)
        assert read_exactly(server, 2) == b"12"
        client.send_body(stream, rest)
        assert server.recv(9) == (b"3" if rest == b"3" else b"")


def test_a_large_head_gets_431_and_the_connection_lives(to_http1):
    _, client, _ = to_http1
    assert client.ask(fields=[(f"x-{n}", "v" * 9000) for n in range(8)]).status == 431
    assert client.ask(fields=[(f"x-{n}", "v") for n in range(300)]).status == 431
    assert client.ask("/" + "a" * 20000).status == 414


def test_a_cut_response_is_reset_and_a_cancel_frees_the_backend(to_http1):
    _, client, backend = to_http1
    stream = client.begin()
    with backend.accept() as server:
        read_request(server)
        server.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\nsome")
        client.until(lambda: client.streams[stream].body)
    assert client.whole(stream).reset == INTERNAL_ERROR
    stream = client.begin()
    with backend.accept() as server:
        read_request(server)
        client.cancel(stream)
        assert server.recv(1) == b""


def test_an_early_answer_ends_the_upload_without_an_error(start, own, apps):
    client = own(Client(start(web(apps("a"), {"max_body": "1KiB"})).address))
    response = client.whole(client.begin("/", "POST", [("content-length", 9999)], end=False))
    assert response.status == 413 and response.is_ended
    client.until(lambda: response.reset is not None)
    assert response.reset == NO_ERROR


def test_a_stalled_stream_holds_little_and_blocks_no_other(to_http2):
    _, client, accept = to_http2
    slow = client.begin("/slow")
    client.stalled.add(slow)
    server = accept()
    server.send_head(behind := server.next_request(), [(":status", 200)])
    sent = 0
    for _ in range(12):
        while size := min(server.h2.local_flow_control_window(behind), 16384):
            server.send_body(behind, b"x" * size, end=False)
            sent += size
        quick = client.begin("/quick")
        server.answer(server.next_request(), b"quick")
        assert client.whole(quick).body == b"quick"
    assert 256 << 10 <= sent < 1 << 20
    client.stalled.clear()
    client.h2.increment_flow_control_window(1 << 20, slow)
    client.flush()
    client.until(lambda: len(client.streams[slow].body) == sent)
    server.send_body(behind, b"end")
    assert client.whole(slow).body == b"x" * sent + b"end"


def test_interim_answers_go_no_faster_than_they_leave(to_http1):
    _, client, backend = to_http1
    stream = client.begin()
    with backend.accept() as server:
        read_request(server)
        server.sendall(b"HTTP/1.1 102 \r\n\r\n" * 12000 + http_answer(body="done"))
        response = client.whole(stream)
    assert (len(response.interim), response.body) == (12000, b"done")


def test_a_client_that_gives_no_window_times_out(start, own, apps):
    app, = apps("a")
    app.answer = lambda request: http_answer(body="x" * 1_000_000)
    client = own(Client(start(web([app], {"timeouts": {"body": "100ms"}})).address))
    client.stalled.add(1)
    assert client.ask().reset == INTERNAL_ERROR


def test_streams_share_connections_up_to_the_backends_limit(to_http2):
    _, client, accept = to_http2
    streams = [client.begin() for _ in range(7)]
    servers = [accept(most_streams=3) for _ in range(3)]
    for server, count in zip(servers, [3, 3, 1]):
        for stream in [server.next_request() for _ in range(count)]:
            server.answer(stream, b"ok")
    assert [client.whole(stream).body for stream in streams] == [b"ok"] * 7


@pytest.mark.parametrize("how", ["goaway", "reset"])
def test_a_post_that_was_refused_unread_goes_again(to_http2, how):
    daemon, client, accept = to_http2
    kept = client.begin("/kept")
    server = first = accept()
    kept_behind = first.next_request()
    stream = client.begin("/", "POST", end=False)
    client.send_body(stream, b"once")
    first.whole(refused := first.next_request())
    if how == "goaway":
        first.go_away(kept_behind)
        server = accept()
    else:
        first.cancel(refused, REFUSED_STREAM)
    assert server.whole(again := server.next_request()).body == b"once"
    server.answer(again, b"done")
    first.answer(kept_behind, b"kept")
    assert (client.whole(stream).body, client.whole(kept).body) == (b"done", b"kept")
    assert daemon.backends().popitem()[1]["failures"] == 0


def test_a_post_that_may_have_been_read_does_not_go_again(to_http2):
    _, client, accept = to_http2
    stream = client.begin("/", "POST")
    server = accept()
    server.cancel(server.next_request(), INTERNAL_ERROR)
    assert client.whole(stream).status == 502


def test_a_backend_that_finds_a_request_malformed_has_not_failed(to_http2):
    daemon, client, accept = to_http2
    stream = client.begin("/", "POST")
    server = accept()
    server.cancel(server.next_request(), PROTOCOL_ERROR)
    assert client.whole(stream).status == 502
    assert daemon.backends().popitem()[1]["failures"] == 0


def test_a_cancel_reaches_the_backend(to_http2):
    _, client, accept = to_http2
    stream = client.begin()
    server = accept()
    behind = server.next_request()
    client.cancel(stream)
    server.until(lambda: server.streams[behind].reset == CANCEL)


def test_a_backend_that_cuts_or_garbles_never_looks_whole(to_http2, own):
    daemon, _, accept = to_http2
    client = own(connect(daemon.address))
    client.sendall(request_bytes())
    server = accept()
    server.answer(server.next_request(), fields=[("connection", "close")])
    assert read_response(client).status == 502
    client.sendall(request_bytes())
    server.send_head(stream := server.next_request(), [(":status", 200)])
    server.send_body(stream, b"some", end=False)
    assert read_message_head(client).status == 200 and read_chunk(client) == b"some"
    server.cancel(stream, NO_ERROR)
    assert client.recv(9) == b""


def test_a_backend_without_http2_is_named_as_such(start, greeters):
    daemon = start(web(greeters(["HTTP/1.1 400 Bad Request"]), protocol="http2"))
    assert fetch(daemon.address).status == 502
    assert daemon.backends().popitem()[1]["last_failure"] == "it does not speak HTTP/2"


def test_an_http_check_speaks_the_pools_protocol(start, own):
    app = own(Http2App("0.25"))
    daemon = start(web([app], protocol="http2", health={
        "type": "http", "path": "/healthz", "load": "body", "interval": "20ms", "fall": 1}))
    assert daemon.backends()[app.name]["load"] == 0.25 and app.requests[0][":path"] == "/healthz"
    app.status = 503
    daemon.wait_for_state(app.name, "down")


@pytest.mark.parametrize("cause", ["shutdown", "upgrade"])
def test_goaway_lets_open_streams_and_those_on_their_way_finish(to_http1, cause):
    daemon, client, backend = to_http1
    streams = [client.begin()]
    servers = [backend.accept()]
    if cause == "shutdown":
        daemon.signal(signal.SIGTERM)
    else:
        assert daemon.upgrade().startswith("upgraded")
    streams.append(client.begin())
    servers.append(backend.accept())
    client.until(lambda: len(client.goaways) == 2)
    assert client.goaways == [(ANY_STREAM, NO_ERROR), (streams[1], NO_ERROR)]
    for server, stream in zip(servers, streams):
        with server:
            read_request(server)
            server.sendall(http_answer(body="late"))
            assert client.whole(stream).body == b"late"
    client.until(lambda: client.is_closed)
    client.close()
    assert daemon.process.wait(30) == 0


def test_an_idle_connection_is_ended_gracefully(start, own, apps):
    client = own(Client(start(web(apps("a"), {"timeouts": {"idle": "100ms"}})).address))
    stream = client.begin()
    client.until(lambda: client.is_closed)
    assert client.goaways[-1] == (stream, NO_ERROR)


def test_streams_past_the_limit_are_refused(start, own):
    client = own(Client(start(web([own(ManualServer())], {"max_streams": 2})).address))
    streams = [client.begin() for _ in range(3)]
    assert client.whole(streams[2]).reset == REFUSED_STREAM


GET = b"\x82\x86\x84\x01\x01t"
FLOODS = {
    "ping": lambda n: frame(6, payload=bytes(8)),
    "settings": lambda n: frame(4),
    "priority": lambda n: frame(2, 0, 2 * n + 1, bytes(5)),
    "window": lambda n: frame(8, payload=(1).to_bytes(4)),
    "unknown": lambda n: frame(99),
    "empty data": lambda n: frame(0, 0, 1) if n else frame(1, 4, 1, GET),
    "continuation": lambda n: frame(9, 0, 1) if n else frame(1, 0, 1, GET),
    "rapid reset": lambda n: frame(1, 5, 2 * n + 1, GET) + frame(3, 0, 2 * n + 1, bytes(4)),
    "reset after data": lambda n: (frame(1, 4, 2 * n + 1, GET) + frame(0, 0, 2 * n + 1, b"x") * 3
                                   + frame(3, 0, 2 * n + 1, bytes(4))),
    "priority after data": lambda n: (frame(0, 0, 1, b"x") + frame(2, 0, 3, bytes(5)) if n
                                      else frame(1, 4, 1, GET)),
    "malformed": lambda n: frame(1, 5, 2 * n + 1, GET[:2]),
    "refused": lambda n: frame(1, 5, 2 * n + 1, GET),
}


@pytest.mark.parametrize("flood", FLOODS.values(), ids=FLOODS)
def test_a_flood_of_frames_ends_the_connection(to_http1, flood):
    daemon, client, _ = to_http1
    with contextlib.suppress(ConnectionError):
        client.socket.sendall(b"".join(map(flood, range(20000))))
    wait_until(lambda: 'cause="protocol_error"} 1' in daemon.ask("metrics"))


def test_a_flood_is_told_why_and_a_client_that_cancels_a_lot_is_not_one(start, own, apps):
    client = own(Client(start(web(apps("a"))).address))
    for _ in range(30):
        for _ in range(50):
            client.cancel(client.begin())
        assert client.ask().body == b"a"
    client.socket.sendall(frame(99) * 3000)
    client.until(lambda: client.goaways)
    assert client.goaways[0][1] == ENHANCE_YOUR_CALM


def pass_on_at_once(own, client, backend, streams):
    """Returns the backend's end, once a request on each of the streams has reached it."""
    client.begin()
    server = own(Backend(backend.accept(), most_streams=5000))
    server.next_request()
    # For each new stream the library counts all that are open, which takes seconds for thousands.
    # The count could not reach the limit here.
    assert len(streams) < 5000
    client.h2._open_streams = server.h2._open_streams = lambda remainder: 0
    for stream in streams:
        client.h2.send_headers(stream, request_fields(), end_stream=True)
    client.flush()
    server.until(lambda: len(server.streams) > len(streams))
    return server


def test_giving_up_on_a_stalled_backend_is_no_flood(start, own):
    backend = own(ManualServer())
    config = web([backend], {"max_streams": 5000, "routes": [
        {"match": {"path": "/brief"}, "pool": "brief"}, {"match": {"path": "/ok"}, "respond": {
            "body": "ok"}}]}, protocol="http2")
    config["pools"]["brief"] = {"backends": [own(ManualServer()).address], "retries": 0,
                                "timeouts": {"response": "60ms"}}
    client = own(Client(start(config).address))
    pass_on_at_once(own, client, backend, streams := range(3, 8000, 2))
    assert client.ask("/brief").status == 504, "by when all the others have waited"
    client.socket.sendall(b"".join(frame(3, 0, stream, CANCEL.to_bytes(4)) for stream in streams))
    assert client.ask("/ok").body == b"ok"


def test_thousands_of_requests_and_answers_at_once_are_no_flood(start, own):
    backend = own(ManualServer())
    daemon = start(web([backend], {"max_streams": 5000}, protocol="http2"))
    client = own(Client(daemon.address))
    server = pass_on_at_once(own, client, backend, streams := range(3, 5000, 2))
    for stream in streams:
        server.h2.send_headers(stream, [(":status", "200")])
        server.h2.send_headers(stream, [("sum", "0")], end_stream=True)
    server.flush()
    assert all(client.whole(stream).trailers == [("sum", "0")] for stream in streams)


def test_a_connection_with_a_proxy_header_is_one_clients_own(start, own):
    backend = own(ManualServer())
    daemon = start(web([backend], protocol="http2", send_proxy_protocol="v1"))
    for client in [own(Client(daemon.address)) for _ in range(2)]:
        streams = [client.begin(), client.begin()]
        peer = backend.accept()
        assert int(read_line(peer).split()[4]) == client.socket.getsockname()[1]
        server = own(Backend(peer))
        for stream in streams:
            server.answer(server.next_request(), b"ok")
            assert client.whole(stream).body == b"ok"
    client.close()
    with contextlib.suppress(ConnectionError):
        server.until(lambda: server.goaways)


def test_a_retry_and_a_mirror_each_get_the_whole_body(start, own):
    bad, good, copy = (own(Http2App(name)) for name in "abc")
    bad.status = 503
    config = web([bad, good], {"routes": [{"pool": "app", "mirror": {"pool": "copy"}}]},
                 protocol="http2", retry_on=[503])
    del config["listeners"]["web"]["pool"]
    config["pools"]["copy"] = {"backends": [copy.entry()], "protocol": "http2"}
    client = own(Client(start(config).address))
    body = os.urandom(40_000)
    assert [client.ask("/", "PUT", body=body).body for _ in range(2)] == [b"b" + body] * 2
    wait_until(lambda: [each.body for each in copy.requests] == [body] * 2)
    assert bad.requests


def test_a_client_that_leaves_no_window_for_the_last_of_an_answer_is_cut(start, apps, own):
    app, = apps("a")
    app.answer = lambda request: http_answer(body="x" * 100)
    daemon = start(web([app], {"timeouts": {"body": "300ms"}}))
    client = own(Client(daemon.address))
    client.h2.update_settings({INITIAL_WINDOW_SIZE: 90})
    stream = client.begin()
    client.stalled.add(stream)
    with contextlib.suppress(ConnectionError):
        client.until(lambda: client.is_closed)
    assert not client.streams[stream].is_ended
    wait_until(lambda: daemon.listener()["closed_by_cause"]["aborted"] == 1)
