"""This module has model backends. Each works through a queue in order, with a number of slots, and
finishes a request even if its client has left. An answer's body is the backend's index."""
import asyncio
import contextlib
import multiprocessing
import random
import re
import socket
from dataclasses import dataclass
from typing import Callable

from .eventloop import new_loop
from .testbed import HOST, Testbed

BACKLOG = 4096  # The kernel goes on completing connections to a frozen backend for a whole row.
CONTENT_LENGTH = re.compile(rb"\r\ncontent-length: *(\d+)", re.IGNORECASE)


@dataclass(frozen=True)
class Model:
    slots: int
    seconds: float  # This is the mean time that a request holds a slot.
    sigma: float = 0.25  # The times are lognormal with this sigma, unless they are exponential.
    is_exponential: bool = False
    is_failing: bool = False  # All requests but health checks get a 503 at once.
    stall_share: float = 0  # This share of the requests takes `stall_seconds`.
    stall_seconds: float = 0

    @property
    def capacity(self) -> float:
        """The capacity is in requests a second, and leaves out stalls."""
        return 0 if self.is_failing else self.slots / self.seconds

    def draw_seconds(self, source: random.Random) -> float:
        if self.stall_share and source.random() < self.stall_share:
            return self.stall_seconds
        return self.seconds * (source.expovariate(1) if self.is_exponential else
                               source.lognormvariate(-self.sigma ** 2 / 2, self.sigma))


class Backend:
    """The counts are in shared memory, so the process that started the backend can read them."""

    def __init__(self, index: int, model: Model, port: int) -> None:
        self.index, self.model, self.port = index, model, port
        self.listener = socket.create_server((HOST, port), backlog=BACKLOG)
        self.listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.free_at = [0.0] * model.slots
        self.random = random.Random(index)
        self.held = 0  # These requests are in a slot or in the queue.
        self.most_held = multiprocessing.RawValue("l")
        self.requests = multiprocessing.RawValue("l")
        self.pid = 0

    def accept(self, loop: asyncio.AbstractEventLoop) -> None:
        with contextlib.suppress(ConnectionError):
            Connection(self, loop, self.listener.accept()[0])

    def work(self, loop: asyncio.AbstractEventLoop, scale: float, then: Callable[[], None]) -> None:
        def finish() -> None:
            self.held -= 1
            then()

        self.held += 1
        self.most_held.value = max(self.most_held.value, self.held)
        self.requests.value += 1
        self.free_at.sort()
        self.free_at[0] = (max(self.free_at[0], loop.time()) +
                           scale * self.model.draw_seconds(self.random))
        loop.call_at(self.free_at[0], finish)


class Connection:
    """The path of a request says what the backend does with it:

    /health           answers at once
    /slow/N           holds a slot for N times as long as usual
    /poll/SECONDS     answers after that time, and holds no slot
    /stream/SECONDS   sends its head at once and then a piece every 100 ms, and holds no slot
    any other         holds a slot, once its whole body has arrived
    """
    PIECE_SECONDS = 0.1

    def __init__(self, backend: Backend, loop: asyncio.AbstractEventLoop,
                 peer: socket.socket) -> None:
        self.backend, self.loop, self.socket = backend, loop, peer
        self.head = b""
        self.body_left: int | None = None  # The count is None until the head is whole.
        self.is_kept_alive = True
        loop.add_reader(peer.fileno(), self.read)

    def close(self) -> None:
        if self.socket.fileno() >= 0:
            self.loop.remove_reader(self.socket.fileno())
            self.socket.close()

    def send(self, data: bytes, is_last: bool = True) -> None:
        with contextlib.suppress(OSError):
            self.socket.sendall(data)
        if is_last and not self.is_kept_alive:
            self.close()

    def read(self) -> None:
        try:
            data = self.socket.recv(65536)
        except ConnectionError:
            data = b""
        if not data:
            self.close()
            return
        if self.body_left is None:
            self.head += data
            if b"\r\n\r\n" not in self.head:
                return
            self.head, _, data = self.head.partition(b"\r\n\r\n")
            length = CONTENT_LENGTH.search(self.head)
            self.body_left = int(length[1]) if length else 0
        self.body_left -= len(data)
        if self.body_left <= 0:
            head, self.head, self.body_left = self.head.lower(), b"", None
            self.is_kept_alive = b" http/1.1\r" in head and b"\nconnection: close" not in head
            self.serve(head.split(b" ", 2)[1].decode())

    def serve(self, path: str) -> None:
        kind, _, number = path[1:].partition("/")
        if kind == "health":
            self.answer()
        elif self.backend.model.is_failing:
            self.answer(503)
        elif kind == "poll":
            self.loop.call_later(float(number), self.answer)
        elif kind == "stream":
            framing = b"Transfer-Encoding: chunked" if self.is_kept_alive else b"Connection: close"
            self.send(b"HTTP/1.1 200 X\r\n%s\r\n\r\n" % framing, is_last=False)
            self.stream(round(float(number) / self.PIECE_SECONDS))
        else:
            self.backend.work(self.loop, float(number) if kind == "slow" else 1, self.answer)

    def answer(self, status: int = 200) -> None:
        self.send(b"HTTP/1.1 %d X\r\nContent-Length: 1\r\n%s\r\n%d" % (
            status, b"" if self.is_kept_alive else b"Connection: close\r\n", self.backend.index))

    def stream(self, pieces: int) -> None:
        if pieces:
            self.send(b"1\r\nx\r\n" if self.is_kept_alive else b"x", is_last=False)
            self.loop.call_later(self.PIECE_SECONDS, self.stream, pieces - 1)
        else:
            self.send(b"0\r\n\r\n" if self.is_kept_alive else b"")


def serve_forever(backends: list[Backend]) -> None:
    loop = new_loop()
    for backend in backends:
        loop.add_reader(backend.listener, backend.accept, loop)
    loop.run_forever()


def start_backends(testbed: Testbed, models: list[Model], first_index: int = 0) -> list[Backend]:
    """The backends share one process."""
    backends = [Backend(index, model, testbed.free_port())
                for index, model in enumerate(models, first_index)]
    process = multiprocessing.get_context("fork").Process(target=serve_forever, args=(backends,),
                                                          daemon=True)
    process.start()
    testbed.stack.callback(process.join)
    testbed.stack.callback(process.kill)
    assert process.pid
    for backend in backends:
        backend.listener.close()
        backend.pid = process.pid
    return backends
