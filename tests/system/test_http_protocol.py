"""HTTP/1 messages pass whole, and nothing ambiguous passes at all."""
import email.utils
import socket
import time

import pytest

from harness.net import connect, read_exactly, read_to_end, reset, wait_until
from harness.servers import ManualServer, http_answer
from harness.web import (ask, fetch, read_body, read_chunk, read_message_head, read_request,
                         read_response, request_bytes, web)

CHUNKED = {"Transfer-Encoding": "chunked"}
CHUNKED_OK = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"
POST = b"POST / HTTP/1.1\r\nHost: a\r\n"
SWITCH = b"HTTP/1.1 101 Switching\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n\r\n"


@pytest.fixture
def served(start, apps):
    app, = apps("a")
    return start(web([app])), app


@pytest.fixture
def scripted(start, own):
    """Sends bytes, and returns the daemon, the client and the backend's end."""
    def send(request=request_bytes(), listener=None, **pool):
        backend = own(ManualServer())
        daemon = start(web([backend], listener, **pool))
        client = own(connect(daemon.address))
        client.sendall(request)
        return daemon, client, own(backend.accept())
    return send


def test_each_request_of_a_connection_is_balanced_on_its_own(start, apps):
    daemon = start(web(apps("ab")))
    with connect(daemon.address) as client:
        assert [ask(client).text for _ in range(4)] == ["a", "b"] * 2


def test_pipelined_requests_are_answered_in_order(served):
    daemon, app = served
    app.answer = lambda request: http_answer(body=request.target + request.text)
    with connect(daemon.address) as client:
        client.sendall(b"".join(request_bytes(f"/{n}", "POST", body=b"!") for n in range(300)))
        client.shutdown(socket.SHUT_WR)
        assert [read_response(client).text for _ in range(300)] == [f"/{n}!" for n in range(300)]
        assert client.recv(1) == b""


def test_chunks_and_trailers_pass_both_ways(scripted):
    body = b"2\r\nab\r\n1;x=y\r\nc\r\n0\r\nSum: 1\r\nContent-Length: 9\r\n\r\n"
    _, client, backend = scripted(request_bytes("/", "POST", CHUNKED) + body)
    request = read_request(backend)
    backend.sendall(CHUNKED_OK + body)
    for message in request, read_response(client):
        assert (message.body, message.trailers) == (b"abc", [("Sum", "1")])


def test_a_close_delimited_response_keeps_the_client_connection(scripted):
    _, client, backend = scripted()
    read_request(backend)
    backend.sendall(b"HTTP/1.0 200 OK\r\n\r\nall of it")
    backend.close()
    response = read_response(client)
    assert (response.text, response["Connection"]) == ("all of it", None)


def test_an_old_client_gets_no_chunks_and_its_request_gets_a_host(scripted):
    daemon, client, backend = scripted(b"GET / HTTP/1.0\r\n\r\n")
    assert read_request(backend)["Host"] == daemon.address
    backend.sendall(CHUNKED_OK + b"2\r\nab\r\n0\r\n\r\n")
    assert read_to_end(client).endswith(b"Connection: close\r\n\r\nab")


def test_an_old_client_may_ask_to_keep_its_connection(served):
    with connect(served[0].address) as client:
        for _ in range(2):
            client.sendall(b"GET / HTTP/1.0\r\nConnection: keep-alive\r\n\r\n")
            assert read_response(client)["Connection"] == "keep-alive"


@pytest.mark.parametrize("method, status, stated, length, connections", [
    pytest.param("HEAD", 200, 5, "5", 1, id="HEAD"),
    pytest.param("GET", 304, 5, "5", 1, id="304"),
    pytest.param("GET", 204, 0, None, 1, id="204"),
    pytest.param("GET", 204, 5, None, 2, id="204 whose body may yet come")])
def test_a_response_without_a_body_is_not_waited_for(served, method, status, stated, length,
                                                     connections):
    daemon, app = served
    app.answer = lambda request: http_answer(status, headers={"Content-Length": stated})
    with connect(daemon.address) as client:
        assert [ask(client, "/", method)["Content-Length"] for _ in range(2)] == [length] * 2
    assert app.connections == connections


def test_interim_responses_reach_the_client(scripted):
    _, client, backend = scripted(
        request_bytes("/", "PUT", {"Expect": "100-continue", "Content-Length": 2}))
    request = read_message_head(backend)
    backend.sendall(b"HTTP/1.1 103 Hints\r\nLink: </a>\r\n\r\nHTTP/1.1 100 Continue\r\n\r\n")
    assert [read_response(client).status for _ in range(2)] == [103, 100]
    client.sendall(b"ab")
    assert read_body(backend, request).body == b"ab"
    backend.sendall(http_answer(201))
    assert read_response(client).status == 201


@pytest.mark.parametrize("method, sent, target, host", [
    ("GET", "http://Other:81/a?b", "/a?b", "Other:81"),
    ("GET", "http://other?b", "/?b", "other"),
    ("OPTIONS", "*", "*", "test"),
    ("GET", "/a/../%61//?q=é|x", "/a/../%61//?q=Ã©|x", "test"),
])
def test_every_form_of_target_reaches_the_backend(served, method, sent, target, host):
    daemon, app = served
    assert fetch(daemon.address, sent, method).status == 200
    assert (app.requests[0].target, app.requests[0]["Host"]) == (target, host)


def test_an_event_arrives_at_once_and_a_leaving_client_frees_the_backend(scripted):
    daemon, client, backend = scripted()
    read_request(backend)
    backend.sendall(CHUNKED_OK + b"3\r\none\r\n")
    read_message_head(client)
    assert read_chunk(client) == b"one"
    client.close()
    assert backend.recv(1) == b""
    wait_until(lambda: daemon.listener()["aborted"] == 1)


@pytest.mark.parametrize("leave", [reset, socket.socket.close])
def test_a_client_that_leaves_while_waiting_frees_the_backend(scripted, leave):
    _, client, backend = scripted()
    read_request(backend)
    leave(client)
    assert backend.recv(1) == b""


@pytest.mark.parametrize("closes", [False, True])
def test_an_early_answer_reaches_a_client_that_is_still_uploading(scripted, closes):
    _, client, backend = scripted(request_bytes("/", "POST", {"Content-Length": 50_000_000}))
    read_message_head(backend)
    backend.sendall(http_answer(413, "too much"))
    if closes:
        backend.close()
    client.sendall(bytes(50_000_000))
    assert read_response(client).text == "too much"


@pytest.mark.parametrize("beginning, ending", [
    (b"HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\nabc", socket.socket.close),
    (CHUNKED_OK + b"3\r\nabc\r\n", socket.socket.close),
    (CHUNKED_OK + b"3\r\nabc\r\n", lambda backend: backend.sendall(b"zz\r\n")),
    (b"HTTP/1.1 200 OK\r\n\r\nabc", reset),
])
@pytest.mark.parametrize("version", ["1.0", "1.1"])
def test_a_response_cut_short_never_looks_complete(scripted, beginning, ending, version):
    _, client, backend = scripted(f"GET / HTTP/{version}\r\nHost: a\r\n\r\n".encode())
    read_request(backend)
    backend.sendall(beginning)
    head = read_message_head(client)
    ending(backend)
    with pytest.raises(ConnectionError):
        read_body(client, head)


def test_a_reader_that_stops_holds_the_backend_back(scripted):
    daemon, client, backend = scripted()
    read_request(backend)
    before = daemon.resident_bytes()
    backend.sendall(CHUNKED_OK + b"40000000\r\n")
    backend.settimeout(0.5)
    with pytest.raises(TimeoutError):
        backend.sendall(bytes(200 << 20))
    daemon.assert_grew_less_than(2 << 20, before)


@pytest.mark.parametrize("connection", ["Upgrade", "keep-alive, Upgrade"])
def test_an_upgrade_becomes_a_tunnel(scripted, connection):
    _, client, backend = scripted(
        request_bytes(headers={"Upgrade": "websocket", "Connection": connection}) + b"early")
    request = read_request(backend)
    assert (request["Upgrade"], request["Connection"]) == ("websocket", "Upgrade")
    backend.sendall(SWITCH + b"first")
    assert read_response(client)["Upgrade"] == "websocket"
    assert (read_exactly(client, 5), read_exactly(backend, 5)) == (b"first", b"early")
    client.shutdown(socket.SHUT_WR)
    assert backend.recv(1) == b""
    backend.sendall(b"last")
    backend.close()
    assert read_to_end(client) == b"last"


def test_a_silent_tunnel_ends_at_its_own_timeout(scripted):
    daemon, client, backend = scripted(
        request_bytes(headers={"Upgrade": "websocket", "Connection": "upgrade"}),
        {"timeouts": {"tunnel": "50ms"}})
    read_request(backend)
    backend.sendall(SWITCH)
    with pytest.raises(ConnectionResetError):
        read_to_end(client)
    assert daemon.listener()["aborted_by_cause"]["tunnel_timeout"] == 1


@pytest.mark.parametrize("request_, status", [
    (POST + b"Content-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n", 400),
    (POST + b"Content-Length: 1\r\nContent-Length: 2\r\n\r\nab", 400),
    (POST + b"Content-Length: 0x1\r\n\r\na", 400),
    (POST + b"Transfer-Encoding: gzip\r\n\r\n", 400),
    (POST + b"Transfer-Encoding : chunked\r\n\r\n0\r\n\r\n", 400),
    (POST + b"X: a\r\n b\r\n\r\n", 400),
    (POST + b"X: a\rb\r\n\r\n", 400),
    (POST + b"X: a\0b\r\n\r\n", 400),
    (POST + b"Transfer-Encoding: chunked\r\n\r\n-1\r\na\r\n0\r\n\r\n", 400),
    (POST + b"Host: b\r\n\r\n", 400),
    (b"GET / HTTP/1.1\r\n\r\n", 400),
    (b"GET * HTTP/1.1\r\nHost: a\r\n\r\n", 400),
    (b"GET /" + b"a" * 20000 + b" HTTP/1.1\r\nHost: a\r\n\r\n", 414),
    (POST + b"X: " + b"a" * 70000 + b"\r\n\r\n", 431),
    (POST + b"X: a\r\n" * 300 + b"\r\n", 431),
], ids=lambda value: str(value)[-45:])
def test_an_ambiguous_request_is_refused_and_nothing_after_it_is_read(served, request_, status):
    daemon, app = served
    with connect(daemon.address) as client:
        client.sendall(request_ + request_bytes("/next"))
        assert read_response(client).status == status
        assert client.recv(1) == b""
    assert app.requests == []


def test_connect_is_not_offered(served):
    assert fetch(served[0].address, "test:443", "CONNECT").status == 501


def test_a_bad_chunk_late_in_a_body_never_completes_the_request(scripted):
    _, client, backend = scripted(request_bytes("/", "POST", CHUNKED) + b"1\r\na\r\n")
    read_message_head(backend)
    assert read_chunk(backend) == b"a"
    client.sendall(b"x\r\n0\r\n\r\n")
    assert read_response(client).status == 400
    assert read_to_end(backend) == b""


@pytest.mark.parametrize("response", [
    b"nonsense\r\n\r\n",
    b"HTTP/1.1 200 OK\r\nContent-Length: 1\r\nContent-Length: 2\r\n\r\n",
    b"HTTP/1.1 200 OK\r\nX Y: z\r\n\r\n",
    SWITCH,
])
def test_an_ambiguous_response_becomes_a_502(served, response):
    daemon, app = served
    app.answer = lambda request: response
    assert fetch(daemon.address).status == 502


def test_hop_by_hop_headers_are_dropped_and_the_rest_keep_case_order_and_repeats(scripted):
    kept = [("hOsT", "a"), ("X_y", ""), ("b", "1"), ("A", "2"), ("b", "3"),
            ("Cookie", "c" * 16384), ("Content-Length", "1")]
    dropped = [("Connection", "X-Hop, Host, Content-Length, X-Forwarded-For"), ("X-Hop", "1"),
               ("Keep-Alive", "5"), ("Proxy-Authorization", "x"), ("Upgrade", "websocket")]
    fields = "".join(f"{name}: {value}\r\n" for name, value in dropped + kept)
    _, client, backend = scripted(f"POST / HTTP/1.1\r\n{fields}\r\n!".encode())
    request = read_request(backend)
    assert (request.fields[:len(kept)], request.body) == (kept, b"!")
    assert [name for name, _ in request.fields[len(kept):]] == [
        "X-Forwarded-For", "X-Forwarded-Proto", "X-Forwarded-Host", "X-Real-IP", "X-Request-Id"]
    backend.sendall(http_answer(headers={"Connection": "X-Hop", "X-Hop": 1, "Keep-Alive": "x"}))
    assert [name for name, _ in read_response(client).fields] == ["Content-Length", "Date"]


def test_a_response_without_a_date_gets_one(served):
    before = int(time.time()) - 1
    date = email.utils.parsedate_to_datetime(fetch(served[0].address)["Date"])
    assert before <= date.timestamp() <= time.time()


def test_a_response_keeps_its_own_date(served):
    daemon, app = served
    app.answer = lambda request: http_answer(headers={"date": "Sun, 06 Nov 1994 08:49:37 GMT"})
    assert fetch(daemon.address)["Date"] == "Sun, 06 Nov 1994 08:49:37 GMT"


@pytest.mark.parametrize("version", ["1.0", "1.1"])
def test_interim_responses_put_off_the_response_timeout(scripted, version):
    _, client, backend = scripted(f"GET / HTTP/{version}\r\nHost: a\r\n\r\n".encode(),
                                  timeouts={"response": "1s"})
    read_request(backend)
    past_the_timeout = time.monotonic() + 1.3
    wait_until(lambda: backend.sendall(b"HTTP/1.1 102 Processing\r\n\r\n")
               or time.monotonic() > past_the_timeout)
    backend.sendall(http_answer(201))
    while (status := read_response(client).status) == 102:
        pass
    assert status == 201


def test_a_backend_that_falls_silent_after_an_interim_response_times_out(scripted):
    _, client, backend = scripted(timeouts={"response": "50ms"})
    backend.sendall(b"HTTP/1.1 102 Processing\r\n\r\n")
    while (status := read_response(client).status) == 102:
        pass
    assert status == 504


def test_a_slow_head_gets_408_and_a_silent_connection_only_a_close(start, apps):
    daemon = start(web(apps("a"), {"timeouts": {"request_head": "100ms", "idle": "50ms"}}))
    with connect(daemon.address) as slow, connect(daemon.address) as silent:
        slow.sendall(b"GET / HT")
        assert read_response(slow).status == 408
        assert silent.recv(1) == b""
    with connect(daemon.address) as idle:
        ask(idle)
        assert idle.recv(1) == b""


def test_a_stalled_upload_gets_408(scripted):
    _, client, _ = scripted(POST + b"Content-Length: 200000\r\n\r\na",
                            {"timeouts": {"body": "50ms"}})
    assert read_response(client).status == 408


def test_a_stalled_reader_is_cut(scripted):
    daemon, _, backend = scripted(listener={"timeouts": {"body": "100ms"}})
    read_request(backend)
    with pytest.raises(ConnectionError):
        backend.sendall(CHUNKED_OK + b"40000000\r\n" + bytes(100 << 20))
    assert daemon.listener()["aborted_by_cause"]["client_timeout"] == 1


def test_a_backend_that_falls_silent_within_a_body_is_cut(scripted):
    _, client, backend = scripted(timeouts={"stream": "50ms"})
    backend.sendall(CHUNKED_OK + b"1\r\na\r\n")
    with pytest.raises(ConnectionError):
        read_response(client)


def test_a_client_that_never_reads_the_last_of_an_answer_is_cut(start, apps, own, folder):
    """Short answers fill the socket, so the one that does not fit is already whole."""
    daemon = start(web(apps("a"), {
        "bind": f"unix:{folder}/web.sock", "timeouts": {"body": "200ms"},
        "routes": [{"respond": {"status": 200, "body": "x" * 2000}}]}))
    own(connect(daemon.address)).sendall(request_bytes() * 2000)
    wait_until(lambda: daemon.listener()["closed_by_cause"]["aborted"] == 1)
    found = daemon.listener()
    assert found["active"] == 0 and 0 < found["requests"] < 2000
