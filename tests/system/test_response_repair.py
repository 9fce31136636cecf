"""A malformed response with one possible meaning is repaired. An ambiguous one becomes a 502,
and the logs say why."""
import json

import pytest

from harness.net import connect, wait_until
from harness.servers import ManualServer, Server, http_answer, read_head
from harness.web import ask, fetch, read_message_head, read_response, request_bytes, web

OK = b"HTTP/1.1 200 OK\r\n"
LENGTH = b"Content-Length: 5\r\n"
CHUNKED = b"Transfer-Encoding: chunked\r\n"
BODY = b"\r\nhello"
CHUNKS = b"\r\n5\r\nhello\r\n0\r\n\r\n"

# The response, its fields but for those of framing, and whether its connection is used again.
REPAIRED = {
    "padded chunk size": (OK + CHUNKED + b"\r\n5   \r\nhello\r\n0\t\r\n\r\n", [], True),
    "bare LF in chunks": (OK + CHUNKED + b"\r\n5\nhello\n0\n\n", [], False),
    "folded field": (OK + b"X: a \r\n \t b\r\n c\r\nY: d\r\n" + LENGTH + BODY,
                     [("X", "a b c"), ("Y", "d")], True),
    "folded length": (OK + b"Content-Length:\r\n 5\r\n" + BODY, [], False),
    "space before the first field": (OK + b" X: a\r\n" + LENGTH + BODY, [], False),
    "space before a colon": (OK + b"X \t: a\r\n" + LENGTH + BODY, [("X", "a")], True),
    "space before the length's colon": (OK + b"Content-Length : 5\r\n" + BODY, [], False),
    "name that is no token": (OK + b"X[1]: a\r\nY: b\r\n" + LENGTH + BODY, [("Y", "b")], True),
    "control character": (OK + b"X: a\x01b\x7f\r\n" + LENGTH + BODY, [("X", "a b")], True),
    "bare CR": (OK + b"X: a\rY: b\r\n" + LENGTH + BODY, [("X", "a Y: b")], False),
    "length before chunked": (OK + b"Content-Length: 2\r\n" + CHUNKED + CHUNKS, [], False),
    "length after chunked": (OK + CHUNKED + b"Content-Length: x\r\n" + CHUNKS, [], False),
    "list of equal lengths": (OK + b"Content-Length: 5, 5\r\n" + BODY, [], True),
    "identity coding": (OK + b"Transfer-Encoding: identity\r\n" + LENGTH + BODY, [], False),
    "identity after chunked": (OK + b"Transfer-Encoding: chunked, identity\r\n" + CHUNKS,
                               [], False),
    "control character in a coding": (OK + b"Transfer-Encoding: \x0bchunked\r\n" + CHUNKS,
                                      [], False),
    "chunked in HTTP/1.0": (b"HTTP/1.0 200 OK\r\nConnection: keep-alive\r\n" + CHUNKED + CHUNKS,
                            [], False),
    "blank line first": (b"\r\n" + OK + LENGTH + BODY, [], True),
    "spaces in the status line": (b"HTTP/1.1  200\tOK \r\n" + LENGTH + BODY, [], True),
    "substatus": (b"HTTP/1.1 200.1 OK\r\n" + LENGTH + BODY, [], True),
    "version in lower case": (b"http/1.1 200 OK\r\n" + LENGTH + BODY, [], True),
    "another major version": (b"HTTP/2 200 OK\r\n" + LENGTH + BODY, [], False),
}

REFUSED = {
    "not HTTP": (b"SSH-2.0-OpenSSH\r\n", "the status line does not start with a version of HTTP"),
    "long status": (b"HTTP/1.1 2000 OK\r\n\r\n", "the status is not a number from 100 to 999"),
    "two lengths": (OK + LENGTH + b"Content-Length: 4\r\n" + BODY,
                    "Content-Length: it is given twice, with different values"),
    "negative length": (OK + b"Content-Length: -1\r\n" + BODY,
                        "Content-Length: the value is not a number of bytes"),
    "unknown coding": (OK + b"Transfer-Encoding: gzip, chunked\r\n" + CHUNKS,
                       "Transfer-Encoding: only the coding chunked is supported"),
    "chunked twice": (OK + CHUNKED * 2 + CHUNKS, "Transfer-Encoding: chunked is given twice"),
    "bad chunk size": (OK + CHUNKED + b"\r\n5 5\r\nhello\r\n0\r\n\r\n",
                       "Transfer-Encoding: a chunk size is not a hexadecimal number of bytes"),
    "NUL": (OK + b"Set-Cookie: secret\0\r\n" + LENGTH + BODY, "Set-Cookie: the value holds a NUL"),
    "no colon": (OK + b"Set-Cookie: a\r\nsecret\r\n" + LENGTH + BODY,
                 "Set-Cookie: the line after it has no colon"),
    "two words in a name": (OK + b"Content Length: 5\r\n" + BODY,
                            "Content Length: the name holds a character that is not allowed"),
    "unasked switch": (b"HTTP/1.1 101 OK\r\nUpgrade: websocket\r\n\r\n",
                       "Upgrade: the status is 101, but the request asked for no upgrade"),
}

POST = b"POST / HTTP/1.1\r\nHost: a\r\n"
BAD_REQUESTS = {
    "length beside chunked": (POST + LENGTH + CHUNKED + CHUNKS,
                              "Content-Length: it is given beside Transfer-Encoding"),
    "folded field": (POST + b"X-Token: a\r\n secret\r\n\r\n",
                     "X-Token: the value is folded over two lines"),
    "space before a colon": (POST + b"X-Token : secret\r\n\r\n",
                             "X-Token: there is a space before the colon"),
    "control character": (POST + b"X-Token: secret\x01\r\n\r\n",
                          "X-Token: the value holds a control character"),
    "escape in a name": (POST + b"X\x1b[0m: secret\r\n\r\n",
                         "X?[0m: the name holds a character that is not allowed"),
    "padded chunk size": (POST + CHUNKED + b"\r\n5 \r\nhello\r\n0\r\n\r\n",
                          "Transfer-Encoding: a chunk size is not a hexadecimal number of bytes"),
    "no host": (b"GET / HTTP/1.1\r\n\r\n", "Host: it is missing"),
    "two hosts": (POST + b"Host: b\r\n\r\n", "Host: it is given twice"),
    "space in the target": (b"GET /a b HTTP/1.1\r\nHost: a\r\n\r\n",
                            "the request line does not end with HTTP/1.0 or HTTP/1.1"),
}


def each(cases):
    return pytest.mark.parametrize("case", cases.values(), ids=cases)


@pytest.fixture
def served(start, apps):
    app, = apps("a")
    return start({**web([app]), "access_log": {"path": "access.log"}}), app


def logged_details(folder):
    lines = wait_until(lambda: (folder / "access.log").read_text().splitlines())
    return [json.loads(line).get("detail") for line in lines]


@each(REPAIRED)
def test_a_response_with_one_reading_is_passed_on_clean(served, case):
    daemon, app = served
    sent, fields, is_reused = case
    app.answer = lambda request: sent
    with connect(daemon.address) as client:
        for response in ask(client), ask(client):
            assert (response.line, response.text) == ("HTTP/1.1 200 OK", "hello")
            framing = response["Content-Length"], response["Transfer-Encoding"]
            assert framing in [("5", None), (None, "chunked")]
            assert [field for field in response.fields if len(field[0]) == 1] == fields
    assert app.connections == (1 if is_reused else 2)


def test_folded_trailers_are_passed_on_clean(served):
    daemon, app = served
    app.answer = lambda request: OK + CHUNKED + b"\r\n0\r\nSum : 1\r\n 2\n\n"
    assert fetch(daemon.address).trailers == [("Sum", "1 2")]


def test_a_304_with_a_useless_length_is_passed_on_without_it(served):
    daemon, app = served
    app.answer = lambda request: b"HTTP/1.1 304 Same\r\nContent-Length: -1\r\n\r\n"
    response = fetch(daemon.address)
    assert (response.status, response["Content-Length"]) == (304, None)


@pytest.mark.parametrize("framing, body", [(CHUNKED, b"0\r\n\r\n"), (LENGTH, b"hello")],
                         ids=["last chunk", "stated length"])
def test_the_late_body_of_a_204_is_not_taken_for_the_next_response(start, own, framing, body):
    class LateBody(Server):
        def serve(self, peer):
            read_head(peer)
            peer.sendall(b"HTTP/1.1 204 None\r\n" + framing + b"\r\n")
            if read_head(peer):
                peer.sendall(body + http_answer(204))

    with connect(start(web([own(LateBody())])).address) as client:
        assert [ask(client).status for _ in range(2)] == [204, 204]


@each(REFUSED)
def test_a_502_names_the_rule_and_the_field_to_the_operator_alone(served, folder, case):
    daemon, app = served
    sent, detail = case
    app.answer = lambda request: sent
    response = fetch(daemon.address)
    assert response.status == 502 and detail not in response.text
    assert logged_details(folder) == [detail]
    assert detail in daemon.backends()["a"]["last_failure"]
    wait_until(lambda: f"backend app/a: the response was malformed: {detail}" in daemon.log)
    assert "secret" not in daemon.log


def test_a_response_that_turns_malformed_in_its_body_is_the_last_failure(start, own, folder):
    backend = own(ManualServer())
    daemon = start({**web([backend]), "access_log": "access.log"})
    client = own(connect(daemon.address))
    client.sendall(request_bytes())
    peer = own(backend.accept())
    read_head(peer)
    peer.sendall(OK + CHUNKED + b"\r\n")
    assert read_message_head(client).status == 200
    peer.sendall(b"zz\r\n")
    detail = REFUSED["bad chunk size"][1]
    assert logged_details(folder) == [detail]
    shown = daemon.backends()[backend.address]
    assert (shown["state"], shown["last_failure"]) == (
        "up", f"the response was malformed: {detail}")
    daemon.stop()
    assert daemon.log.count(detail) == 1


@each(BAD_REQUESTS)
def test_a_400_names_the_rule_and_the_field(served, folder, case):
    daemon, app = served
    sent, detail = case
    with connect(daemon.address) as client:
        client.sendall(sent)
        response = read_response(client)
    assert response.status == 400 and detail in response.text
    assert logged_details(folder) == [detail]
    wait_until(lambda: detail in daemon.log)
    assert "secret" not in daemon.log and app.requests == []


def test_malformed_requests_cannot_flood_the_log(served):
    daemon, _ = served
    for number in range(150):
        assert fetch(daemon.address, headers={f"X{number} ": 1}).status == 400
    daemon.stop()
    assert daemon.log.count("refused a request") == 100
    assert daemon.log.count("too many malformed requests") == 1


def test_a_failed_check_names_the_rule_and_the_field(start, apps):
    app, = apps("a")
    app.answer = lambda request: REFUSED["two lengths"][0]
    daemon = start(web([app], health={"type": "http"}))
    daemon.wait_for_state("a", "down")
    assert REFUSED["two lengths"][1] in daemon.backends()["a"]["reason"]
