"""Clients and backends that a test plays step by step, with the same steps for each protocol."""
import socket

from . import http2
from .net import connect, reset, wait_until
from .servers import ManualServer, http_answer
from .web import read_request, read_response, request_bytes


class Http1Call:
    """A request that an Http1Player has received and not yet answered."""

    def __init__(self, peer, request):
        self.peer, self.request, self.target = peer, request, request.target

    def answer(self, body="", status=200, headers=None):
        """The connection closes, so that each request comes on a new one."""
        response = http_answer(status, body, {"Connection": "close", **(headers or {})})
        is_head = self.request.method == "HEAD"
        self.peer.sendall(response.removesuffix(body.encode()) if is_head else response)

    def fail(self):
        reset(self.peer)

    def wait_for_cancel(self):
        assert self.peer.recv(1) == b""


class Http1Player(ManualServer):
    pool_settings = {}

    def __init__(self, name, context=None):
        self.name, self.context, self.calls = name, context, []
        super().__init__()

    def entry(self, **settings):
        return {"name": self.name, "address": self.address, **settings}

    def accept(self):
        peer = super().accept()
        return self.context.wrap_socket(peer, server_side=True) if self.context else peer

    def next_call(self):
        peer = self.accept()
        self.calls.append(Http1Call(peer, read_request(peer)))
        return self.calls[-1]

    def stop(self):
        super().stop()
        for call in self.calls:
            call.peer.close()


class Http2Call:
    def __init__(self, backend, stream):
        self.backend, self.stream, self.request = backend, stream, backend.whole(stream)
        self.peer, self.target = backend.socket, self.request[":path"]

    def answer(self, body="", status=200, headers=None):
        fields = [(name.lower(), value) for name, value in (headers or {}).items()]
        is_head = self.request[":method"] == "HEAD"
        self.backend.answer(self.stream, b"" if is_head else body.encode(), status, fields)

    def fail(self):
        self.backend.cancel(self.stream, http2.INTERNAL_ERROR)

    def wait_for_cancel(self):
        self.backend.until(lambda: self.request.reset == http2.CANCEL)


class Http2Player(Http1Player):
    """Takes every request from one connection, so it needs a daemon with one worker."""
    pool_settings = {"protocol": "http2"}
    backend = None

    def next_call(self):
        self.backend = self.backend or http2.Backend(self.accept())
        self.calls.append(Http2Call(self.backend, self.backend.next_request()))
        return self.calls[-1]


def send(own, daemon, *request, listener="web", **parts):
    """Sends an HTTP/1 request on a new connection, and returns the connection."""
    client = own(connect(daemon.config["listeners"][listener]["bind"]))
    client.sendall(request_bytes(*request, **parts))
    return client


def send_to_queue(own, daemon, *request, **parts):
    goal = daemon.queued() + 1
    client = send(own, daemon, *request, **parts)
    wait_until(lambda: daemon.queued() == goal)
    return client


def half_close(client):
    client.shutdown(socket.SHUT_WR)


def text_of(client):
    return read_response(client).text


def total(daemon, counter):
    """Adds up a counter over the backends of the pool 'app'."""
    return sum(backend[counter] for backend in daemon.backends().values())


def count_sockets(daemon):
    return sum(target.startswith("socket:") for target in daemon.descriptors())
