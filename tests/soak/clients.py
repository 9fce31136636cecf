"""The kinds of traffic, each a generator that uses one connection.

A failed request raises OSError, and a wrong byte raises AssertionError.
"""
import contextlib
import gzip
import socket

from harness.http2 import Client
from harness.net import connect, read_exactly, read_to_end
from harness.tls import secure
from harness.web import read_body, read_message_head, request_bytes
from soak.payload import text_for, version_of

REQUESTS_PER_CONNECTION = 20
SMALLEST_MAX_OBJECT = 128 << 10


class CutShort(ConnectionError):
    def __init__(self, head):
        super().__init__(f"the body was cut short: {head}")
        self.head = head


def nonce(random):
    return f"{random.getrandbits(64):x}"


def require(condition, what):
    if not condition:
        raise ConnectionError(what)


def echo_rounds(client, random):
    for _ in range(REQUESTS_PER_CONNECTION):
        data = text_for(nonce(random))[:60000].encode()
        client.sendall(data)
        assert read_exactly(client, len(data)) == data, "the echo is wrong"
        yield


def exchange(client, *arguments, **parts):
    client.sendall(request_bytes(*arguments, **parts))
    response = read_message_head(client)
    require(response, "closed without a response")
    require(response.status < 500, response.line)
    if response.status != 101:
        try:
            read_body(client, response)
        except ConnectionError as failure:
            raise CutShort(response) from failure
    if response["Content-Encoding"]:
        response.body = gzip.decompress(response.body)
    return response


def http_rounds(client, random):
    for _ in range(REQUESTS_PER_CONNECTION):
        target, body = f"/{nonce(random)}", random.choice(["", text_for(nonce(random))])
        response = exchange(client, target, "POST" if body else "GET", body=body.encode())
        assert (response.status, response.text) == (200, text_for(target + body)), target
        yield
        if response["Connection"] == "close":
            return


def tcp(world, random):
    with connect(world.binds["tcp"]) as client:
        yield from echo_rounds(client, random)
        client.shutdown(socket.SHUT_WR)
        assert read_to_end(client) == b""


def http1(world, random):
    with connect(world.binds["web"]) as client:
        yield from http_rounds(client, random)


def https(world, random):
    with secure(world.binds["https"], world.trust) as client:
        yield from http_rounds(client, random)


def websocket(world, random):
    with connect(world.binds["web"]) as client:
        switch = exchange(client, headers={"Upgrade": "websocket", "Connection": "upgrade"})
        assert switch.status == 101
        yield from echo_rounds(client, random)


def http2(world, random):
    where = secure(world.binds["https"], world.trust_for_h2)
    with contextlib.closing(Client(where)) as client:
        for _ in range(REQUESTS_PER_CONNECTION // 4):
            wanted = {client.begin(target): text_for(target)
                      for target in [f"/{nonce(random)}" for _ in range(3)]}
            body = text_for(nonce(random))[:30000]
            stream = client.begin("/h2", "POST", end=False)
            client.h2.send_data(stream, body[:16000].encode())
            client.h2.send_data(stream, body[16000:].encode(), end_stream=True)
            client.flush()
            for stream, text in {**wanted, stream: body}.items():
                response = client.streams[stream]
                client.until(
                    lambda: response.is_ended or response.reset is not None or client.is_closed)
                if client.goaways and stream > client.goaways[-1][0]:
                    return  # it was never begun, and a real client would send it again
                require(response.is_ended and response.status < 500,
                        f"{response.reset} {response.fields}")
                assert (response.status, response.body.decode()) == (200, text), "a stream is wrong"
            yield
            if client.goaways:
                return


def assert_is_cached_text(response, target, oldest, first=0, end=None):
    text = text_for(target + response["X-Version"])
    assert (response.status, response.text) in [(200, text), (206, text[first:end])], target
    assert int(response["X-Version"]) >= oldest, "it had been purged"


def shared_round(world, client, random):
    """Returns the response, or None if a new version has cut off one that came in slices."""
    target, oldest = f"/cached/shared/{random.randrange(60)}", world.purged_version
    first = random.randrange(300000)
    end = first + random.randrange(1, 100000)
    headers = random.choice([{"Accept-Encoding": "gzip"}, {"Accept-Encoding": "br"}] * 2 +
                            [{"Range": f"bytes={first}-{end - 1}"}])
    try:
        response = exchange(client, target, headers={"Cookie": nonce(random), **headers})
    except CutShort as failure:
        size = len(text_for(target + failure.head["X-Version"]))
        if size > SMALLEST_MAX_OBJECT and int(failure.head["X-Version"]) < version_of(world.folder):
            return None
        raise
    if response.status == 416:
        assert int(response["Content-Range"].partition("/")[2]) <= first, target
    else:
        assert_is_cached_text(response, target, oldest, first, end)
    return response


def private_round(world, client, random):
    headers = {"Cookie": nonce(random), "Accept-Encoding": random.choice(["gzip", "br"])}
    response = exchange(client, "/cached/mine", headers=headers)
    assert (response.status, response.text) == (200, text_for("/cached/mine" + headers["Cookie"]))
    return response


def cached(world, random):
    with connect(world.binds["web"]) as client:
        for _ in range(REQUESTS_PER_CONNECTION):
            one_round = shared_round if random.random() < 0.8 else private_round
            response = one_round(world, client, random)
            yield
            if not response or response["Connection"] == "close":
                return


KINDS = [tcp, http1, https, websocket, http2, cached, cached]
