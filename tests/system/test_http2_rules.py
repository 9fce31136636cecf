"""The rules of RFC 9113 that evenkeel keeps itself, whichever nghttp2 it is built with."""
import json

import pytest
from hpack import NeverIndexedHeaderTuple as Secret

from harness.cache import cached
from harness.http2 import (CANCEL, PROTOCOL_ERROR, REFUSED_STREAM, Backend, Client, frame,
                           request_fields)
from harness.net import wait_until
from harness.servers import ManualServer, http_answer
from harness.web import web

DATA, HEADERS = 0, 1
END_STREAM, END_HEADERS = 1, 4
INITIAL_WINDOW_SIZE = 4
OK = [(":status", "200")]


def frames_of(peer, stream, parts):
    """A list is a header block and bytes are data. The last part ends the stream."""
    return b"".join(
        frame(DATA, END_STREAM * (part is parts[-1]), stream, part) if isinstance(part, bytes)
        else frame(HEADERS, END_HEADERS | END_STREAM * (part is parts[-1]), stream,
                   peer.h2.encoder.encode(part))
        for part in parts)


def first_detail(folder):
    log = folder / "access.log"
    wait_until(lambda: log.read_text().endswith("\n"))
    return json.loads(log.read_text().splitlines()[0]).get("detail")


@pytest.fixture
def proxy(start, own):
    """A daemon, its client, and a function that accepts its connection to the backend."""
    backend = own(ManualServer())
    daemon = start({**web([backend], protocol="http2"), "access_log": "access.log"})
    return daemon, own(Client(daemon.address)), lambda: own(Backend(backend.accept()))


def with_field(name, value):
    return [request_fields("/", "POST", [(name, value)])]


BAD_REQUESTS = {
    "upper case": (with_field("X-Big", "1"), "X-Big: the name is not in lower case"),
    "no name": (with_field("", "1"), "a field has no name"),
    "line end": (with_field("x-a", "secret\r\n"), "x-a: the value holds a control character"),
    "outer space": (with_field("x-a", "secret "), "x-a: the value starts or ends with a space"),
    "outer space in trailers": ([request_fields(), [("sum", "1 ")]],
                                "sum: the value starts or ends with a space"),
    "outer space in a gRPC message": (with_field("grpc-message", "a "),
                                      "grpc-message: the value starts or ends with a space"),
    "line end before a call's outer space": (
        [request_fields("/", "POST", [("content-type", "application/grpc"), ("x-a", "b\r\n ")])],
        "x-a: the value holds a control character"),
    "connection": (with_field("connection", "close"),
                   "connection: HTTP/2 does not allow this field"),
    "no path": ([request_fields()[:3]], ":path: it is missing"),
    "two paths": (with_field(":path", "/secret"), ":path: it is given twice"),
    "another host": (with_field("host", "secret"), "host: it differs from :authority"),
    "short body": ([*with_field("content-length", "3"), b"12"],
                   "content-length: the body is shorter than the value"),
    "long body": ([*with_field("content-length", "1"), b"12"],
                  "content-length: the body is longer than the head allows"),
    "data after trailers": ([request_fields(), [("sum", "1")], b"more"],
                            "the trailers do not end the stream"),
    "pseudo-header in trailers": ([request_fields(), [(":path", "/")]],
                                  ":path: this pseudo-header is not allowed here"),
    "many fields": ([request_fields(fields=[("x", "y")] * 300)], "there are more than 256 fields"),
    "large head": ([request_fields(fields=[("x", "y" * 4000)] * 17)],
                   "the fields take more than 64 KiB"),
}


@pytest.mark.parametrize("parts, detail", BAD_REQUESTS.values(), ids=BAD_REQUESTS)
def test_the_logs_name_the_rule_that_a_request_breaks(proxy, folder, parts, detail):
    daemon, client, _ = proxy
    client.socket.sendall(frames_of(client, 1, parts))
    assert first_detail(folder) == detail
    wait_until(lambda: detail in daemon.log)
    assert "secret" not in daemon.log


BAD_RESPONSES = {
    "no status": ([[("x", "y")]], ":status: it is missing"),
    "bad status": ([[(":status", "2000")]], ":status: the value is not a number from 100 to 999"),
    "chunked": ([[*OK, ("transfer-encoding", "chunked")]],
                "transfer-encoding: HTTP/2 does not allow this field"),
    "nul": ([[*OK, ("x-a", "\0")]], "x-a: the value holds a control character"),
    "short body": ([[*OK, ("content-length", "3")], b"12"],
                   "content-length: the body is shorter than the value"),
    "body after 204": ([[(":status", "204")], b"12"],
                       "content-length: the body is longer than the head allows"),
    "data after an interim": ([[(":status", "103")], b"12"], "data comes before the head"),
    "only an interim": ([[(":status", "103")]], "an interim response ends the stream"),
}


@pytest.mark.parametrize("parts, detail", BAD_RESPONSES.values(), ids=BAD_RESPONSES)
def test_a_bad_response_is_explained_and_fails_no_other_stream(proxy, folder, parts, detail):
    daemon, client, accept = proxy
    bad, good = client.begin(), client.begin()
    server = accept()
    first, second = server.next_request(), server.next_request()
    server.socket.sendall(frames_of(server, first, parts))
    assert client.whole(bad).status == 502 and first_detail(folder) == detail
    assert detail in daemon.backends().popitem()[1]["last_failure"]
    wait_until(lambda: detail in daemon.log)
    server.answer(second, b"fine")
    assert client.whole(good).body == b"fine"


def test_the_data_on_its_way_to_cancelled_streams_ends_no_connection(proxy):
    _, client, accept = proxy
    cancelled, kept = client.begin(), client.begin()
    server = accept()
    first, second = server.next_request(), server.next_request()
    client.cancel(cancelled)
    server.until(lambda: server.streams[first].reset == CANCEL)
    server.socket.sendall(frame(DATA, 0, first, b"late") * 20_000)
    server.answer(second, b"fine")
    assert client.whole(kept).body == b"fine"


@pytest.mark.parametrize("flags", [END_STREAM, 0], ids=["whole", "with a body to come"])
@pytest.mark.parametrize("stream", [3, 1], ids=["skipped", "used before"])
def test_a_new_stream_with_a_lower_id_ends_the_connection(start, own, apps, stream, flags):
    app, = apps("a")
    client = own(Client(start(web([app])).address))
    for earlier in 1, 5:
        client.send_head(earlier, request_fields(), end=True)
        assert client.whole(earlier).body == b"a"
    client.socket.sendall(frame(HEADERS, END_HEADERS | flags, stream,
                                client.h2.encoder.encode(request_fields())))
    client.until(lambda: client.is_closed)
    assert client.goaways == [(5, PROTOCOL_ERROR)] and len(app.requests) == 2


@pytest.mark.parametrize("reset", [PROTOCOL_ERROR, REFUSED_STREAM], ids=["malformed", "refused"])
def test_trailers_that_cross_a_reset_end_no_connection(start, own, apps, reset):
    client = own(Client(start(web(apps("a"), {"max_streams": 1})).address))
    if reset == REFUSED_STREAM:
        first, late = client.begin("/", "POST", end=False), client.begin("/", "POST", end=False)
        client.send_body(first, b"")
        client.whole(first)
    else:
        late = client.begin("/", "POST", [("X-Big", "1")], end=False)
    assert client.whole(late).reset == reset and client.ask().body == b"a"
    client.socket.sendall(frames_of(client, late, [[("sum", "1")]]))
    assert client.ask().body == b"a"


def never_indexed(fields):
    return {field[0] for field in fields if isinstance(field, Secret)}


def test_a_requests_never_indexed_fields_leave_so(proxy):
    _, client, accept = proxy
    long = "x" * 30  # nghttp2 never indexes a short cookie anyway
    client.h2.send_headers(1, [
        (":method", "POST"), (":scheme", "http"), Secret(":authority", "test"),
        Secret(":path", "/?token=1"), Secret("x-key", "1"), ("x-plain", "2"),
        ("cookie", f"a={long}"), Secret("cookie", f"b={long}")])
    client.h2.send_headers(1, [Secret("x-sum", "3"), ("x-count", "4")], end_stream=True)
    client.flush()
    server = accept()
    request = server.whole(server.next_request())
    assert never_indexed(request.fields) == {":authority", ":path", "x-key", "cookie",
                                             "x-forwarded-host"}
    assert never_indexed(request.trailers) == {"x-sum"}


def test_a_responses_never_indexed_fields_leave_so(proxy):
    _, client, accept = proxy
    stream = client.begin()
    server = accept()
    behind = server.next_request()
    server.h2.send_headers(behind, [*OK, Secret("set-cookie", "a=1"), ("x-plain", "2")])
    server.h2.send_headers(behind, [Secret("x-sum", "3"), ("x-count", "4")], end_stream=True)
    server.flush()
    response = client.whole(stream)
    assert (never_indexed(response.fields), never_indexed(response.trailers)) == (
        {"set-cookie"}, {"x-sum"})


def test_a_never_indexed_field_leaves_the_cache_so(start, own):
    backend = own(ManualServer())
    client = own(Client(start(cached([backend], protocol="http2")).address))
    stream = client.begin()
    server = own(Backend(backend.accept()))
    server.h2.send_headers(server.next_request(), [
        *OK, ("cache-control", "max-age=60"), ("content-length", "0"), Secret("x-key", "1")], True)
    server.flush()
    miss, hit = client.whole(stream), client.ask()
    assert never_indexed(miss.fields) == never_indexed(hit.fields) == {"x-key"}


@pytest.mark.parametrize("window", [1 << 30, 0], ids=["full socket", "shut window"])
def test_a_large_download_starves_no_later_stream(start, own, apps, folder, window):
    app, = apps("a")
    app.answer = lambda request: http_answer(body="x" * (20 << 20 if request.target == "/" else 9))
    client = own(Client(start(web([app], {"bind": f"unix:{folder}/web.sock"})).address))
    client.h2.update_settings({INITIAL_WINDOW_SIZE: 1 << 30})
    client.h2.increment_flow_control_window(window + 1)
    large = client.streams[client.begin()]
    client.until(lambda: large.body)
    small = client.streams[client.begin("/small")]
    client.until(lambda: small.fields)
    before = len(large.body)
    client.until(lambda: small.is_ended)
    assert len(large.body) - before < 2 << 20
