"""This module has an open-loop client: it sends each request when it is due, whatever became of the
earlier ones. Time counts from when a request was due, so a backlog hides nothing."""
import asyncio
import collections
import contextlib
import errno
import itertools
import math
import os
import random
import signal
import socket
from dataclasses import dataclass
from typing import Iterable, Iterator

from .backends import CONTENT_LENGTH
from .eventloop import new_loop
from .testbed import HOST

# These stand for the status of a request that got no whole answer.
CLOSED, GAVE_UP = 0, -1
UPLOAD_PIECE, UPLOAD_PAUSE = b"x" * 8192, 0.05


@dataclass(frozen=True)
class Request:
    due: float  # The time is in seconds from the start of the run.
    patience: float  # The client closes its connection this long after the request was due.
    path: str = "/"
    upload_pieces: int = 0


@dataclass(frozen=True)
class Answer:
    request: Request
    seconds: float
    status: int
    backend: int | None  # A model backend names itself in a good answer.

    @property
    def is_good(self) -> bool:
        return self.status == 200


@dataclass(frozen=True)
class Signal:
    """The client sends a signal by its own clock, so the time is exact among its requests."""
    due: float
    pid: int
    number: signal.Signals


def poisson(rate: float, start: float = 0, end: float = math.inf, seed: int = 1) -> Iterator[float]:
    source = random.Random(seed)
    times = itertools.accumulate((source.expovariate(rate) for _ in itertools.count()),
                                 initial=start)
    return itertools.takewhile(lambda time: time < end, times)


class Call:
    """A call is a request from when it is due until it has ended."""

    def __init__(self, client: "Client", request: Request) -> None:
        self.request = request
        self.connection: Connection | None = None
        self.timer = client.loop.call_at(client.began + request.due + request.patience,
                                         client.give_up, self)


class Connection:
    """The connection uses its socket directly, since asyncio's transports cost several times the
    CPU to open."""

    def __init__(self, client: "Client") -> None:
        self.client, self.loop = client, client.loop
        self.call: Call | None = None
        self.received = b""
        self.unsent = b""
        self.socket = socket.socket(type=socket.SOCK_STREAM | socket.SOCK_NONBLOCK)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if (error := self.socket.connect_ex((HOST, client.port))) == errno.EADDRNOTAVAIL:
            raise OSError(error, os.strerror(error))
        self.loop.add_reader(self.socket.fileno(), self.read)

    def start(self, call: Call) -> None:
        self.call, call.connection = call, self
        path, pieces = call.request.path.encode(), call.request.upload_pieces
        if pieces:
            self.send(b"POST %s HTTP/1.1\r\nHost: bench\r\nContent-Length: %d\r\n\r\n" % (
                path, pieces * len(UPLOAD_PIECE)))
            self.upload(call, pieces)
        else:
            self.send(b"GET %s HTTP/1.1\r\nHost: bench\r\n\r\n" % path)

    def upload(self, call: Call, pieces: int) -> None:
        if self.call is call:
            self.send(UPLOAD_PIECE)
            if pieces > 1:
                self.loop.call_later(UPLOAD_PAUSE, self.upload, call, pieces - 1)

    def send(self, data: bytes = b"") -> None:
        """An error is left for read() to find."""
        was_blocked = bool(self.unsent)
        self.unsent += data
        with contextlib.suppress(BlockingIOError, ConnectionError):
            self.unsent = self.unsent[self.socket.send(self.unsent):]
        if self.unsent and not was_blocked:
            self.loop.add_writer(self.socket.fileno(), self.send)
        elif was_blocked and not self.unsent:
            self.loop.remove_writer(self.socket.fileno())

    def read(self) -> None:
        try:
            data = self.socket.recv(65536)
        except ConnectionError:
            data = b""
        if not data or not self.call:
            self.end(CLOSED)
            return
        self.received += data
        head, blank_line, body = self.received.partition(b"\r\n\r\n")
        length = CONTENT_LENGTH.search(head)
        if blank_line and (len(body) >= int(length[1]) if length else body.endswith(b"0\r\n\r\n")):
            status = int(head[9:12])
            self.end(status, int(body) if status == 200 and body.isdigit() else None,
                     is_reusable=b"\nconnection: close" not in head.lower() and
                     (status == 200 or not self.call.request.upload_pieces))

    def end(self, status: int, backend: int | None = None, is_reusable: bool = False) -> None:
        call, self.call, self.received = self.call, None, b""
        if call:
            self.client.note(call, status, backend)
        if is_reusable:
            self.client.idle.append(self)
        else:
            self.loop.remove_reader(self.socket.fileno())
            if self.unsent:
                self.loop.remove_writer(self.socket.fileno())
            self.socket.close()
            self.client.connections.remove(self)
            if not call:
                self.client.idle.remove(self)
        self.client.send_backlog()


class Client:
    def __init__(self, port: int, requests: list[Request], max_connections: float) -> None:
        self.port, self.max_connections = port, max_connections
        self.requests = sorted(requests, key=lambda request: request.due)
        self.loop = new_loop()
        self.began = self.loop.time()
        self.connections: set[Connection] = set()
        self.idle: list[Connection] = []
        self.backlog: collections.deque[Call] = collections.deque()
        self.answers: list[Answer] = []
        self.done = self.loop.create_future()
        self.loop.set_exception_handler(self.fail)

    def fail(self, loop: asyncio.AbstractEventLoop, context: dict[str, BaseException]) -> None:
        if not self.done.done():
            self.done.set_exception(context["exception"])

    def arrive(self, number: int) -> None:
        """Every request that is due arrives now, so a client that is behind catches up."""
        for number in range(number, len(self.requests)):
            if (due := self.began + self.requests[number].due) > self.loop.time():
                self.loop.call_at(due, self.arrive, number)
                break
            self.backlog.append(Call(self, self.requests[number]))
        self.send_backlog()

    def send_backlog(self) -> None:
        while self.backlog and (self.idle or len(self.connections) < self.max_connections):
            connection = self.idle.pop() if self.idle else Connection(self)
            self.connections.add(connection)
            connection.start(self.backlog.popleft())

    def give_up(self, call: Call) -> None:
        if call.connection:
            call.connection.end(GAVE_UP)
        else:
            self.backlog.remove(call)
            self.note(call, GAVE_UP, None)

    def note(self, call: Call, status: int, backend: int | None) -> None:
        call.timer.cancel()
        seconds = self.loop.time() - self.began - call.request.due
        self.answers.append(Answer(call.request, seconds, status, backend))
        if len(self.answers) == len(self.requests):
            self.done.set_result(None)


def send_all(port: int, requests: list[Request], signals: Iterable[Signal] = (),
             max_connections: float = math.inf) -> list[Answer]:
    """The result has an answer for each request, in the order in which they were due."""
    client = Client(port, requests, max_connections)
    for each in signals:
        client.loop.call_at(client.began + each.due, os.kill, each.pid, each.number)
    client.loop.call_soon(client.arrive, 0)
    with contextlib.closing(client.loop):
        client.loop.run_until_complete(client.done)
    for connection in client.connections:
        connection.socket.close()
    return sorted(client.answers, key=lambda answer: answer.request.due)
