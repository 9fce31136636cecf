"""This module has backends with a few slots and a queue, and an open-loop client. Their timers are
finer than epoll's."""
import asyncio
import collections
import functools
import math
import multiprocessing
import random
import selectors
from dataclasses import dataclass
from typing import Callable, Optional, cast

from .testbed import HOST

BACKENDS = 10
MEAN_SECONDS = 0.010
SLOWDOWN = 10
MAX_CONNECTIONS = 900  # select() stops at 1024 descriptors.


@dataclass(frozen=True)
class Workload:
    """The first backend is the odd one."""
    slots: int = 4
    is_exponential: bool = False
    has_slow: bool = False
    has_failing: bool = False

    @property
    def arrivals_per_second(self) -> float:
        odd = 1 / SLOWDOWN if self.has_slow else 0 if self.has_failing else 1
        return (BACKENDS - 1 + odd) * self.slots / MEAN_SECONDS / 2


def new_loop() -> asyncio.AbstractEventLoop:
    return asyncio.SelectorEventLoop(selectors.SelectSelector())


class Station:
    def __init__(self, index: int, workload: Workload, loop: asyncio.AbstractEventLoop) -> None:
        self.index, self.workload, self.loop = index, workload, loop
        self.free_at = [0.0] * workload.slots
        self.random = random.Random(index)

    def serve(self, reply: Callable[[bytes], None], is_check: bool) -> None:
        is_odd = self.index == 0
        fails = is_odd and self.workload.has_failing and not is_check
        answer = b"HTTP/1.1 %d X\r\nContent-Length: 1\r\n\r\n%d" % (
            503 if fails else 200, self.index)
        if is_check or fails:
            reply(answer)
            return
        work = (self.random.expovariate(1) if self.workload.is_exponential else
                self.random.lognormvariate(-0.25 ** 2 / 2, 0.25))
        work *= MEAN_SECONDS * (SLOWDOWN if is_odd and self.workload.has_slow else 1)
        self.free_at.sort()
        self.free_at[0] = max(self.free_at[0], self.loop.time()) + work
        self.loop.call_at(self.free_at[0], reply, answer)


class BackendProtocol(asyncio.Protocol):
    def __init__(self, station: Station) -> None:
        self.station = station

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)

    def data_received(self, data: bytes) -> None:
        if data.endswith(b"\r\n\r\n"):
            self.station.serve(self.reply, data.startswith(b"GET /health"))

    def reply(self, answer: bytes) -> None:
        if not self.transport.is_closing():
            self.transport.write(answer)


def serve_forever(ports: list[int], workload: Workload) -> None:
    loop = new_loop()
    for index, port in enumerate(ports):
        protocol = functools.partial(BackendProtocol, Station(index, workload, loop))
        loop.run_until_complete(loop.create_server(protocol, HOST, port, backlog=1024))
    loop.run_forever()


def start_backends(ports: list[int], workload: Workload) -> multiprocessing.Process:
    process = multiprocessing.Process(target=serve_forever, args=(ports, workload), daemon=True)
    process.start()
    return process


@dataclass(frozen=True)
class Answer:
    number: int
    seconds: float
    backend: Optional[int]  # The backend is None for a failure.


class Caller(asyncio.Protocol):
    def __init__(self, client: "Client") -> None:
        self.client = client
        self.call: Optional[tuple[int, float]] = None
        self.received = b""

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)
        self.client.transports.append(self.transport)
        self.client.offer(self)

    def send(self, call: tuple[int, float]) -> None:
        self.call = call
        self.transport.write(b"GET / HTTP/1.1\r\nHost: bench\r\n\r\n")

    def data_received(self, data: bytes) -> None:
        self.received += data
        head, _, body = self.received.partition(b"\r\n\r\n")
        if body and self.call:
            self.client.note(self.call, int(body) if head.startswith(b"HTTP/1.1 200") else None)
            self.call, self.received = None, b""
            self.client.offer(self)

    def connection_lost(self, exc: Optional[Exception]) -> None:
        if self.call:
            self.client.note(self.call, None)
        elif self in self.client.idle:
            self.client.idle.remove(self)


class Client:
    """Latency counts from when a request was due, so a backlog hides nothing."""

    def __init__(self, port: int, rate: float, count: int) -> None:
        self.port, self.rate, self.count = port, rate, count
        self.loop = new_loop()
        self.random = random.Random(1)
        self.idle: list[Caller] = []
        self.backlog: collections.deque[tuple[int, float]] = collections.deque()
        self.connections = 0
        self.transports: list[asyncio.Transport] = []
        self.answers: list[Answer] = []
        self.unanswered: dict[int, float] = {}

    def offer(self, caller: Caller) -> None:
        if self.backlog:
            caller.send(self.backlog.popleft())
        else:
            self.idle.append(caller)

    def note(self, call: tuple[int, float], backend: Optional[int]) -> None:
        number, due = call
        del self.unanswered[number]
        self.answers.append(Answer(number, self.loop.time() - due, backend))
        if len(self.answers) == self.count:
            self.loop.stop()

    def arrive(self, number: int, due: float) -> None:
        self.unanswered[number] = due
        self.backlog.append((number, due))
        if self.idle:
            self.offer(self.idle.pop())
        elif self.connections < MAX_CONNECTIONS:
            self.connections += 1
            opening = self.loop.create_connection(lambda: Caller(self), HOST, self.port)
            self.loop.create_task(opening)
        if number + 1 < self.count:
            due += self.random.expovariate(self.rate)
            self.loop.call_at(due, self.arrive, number + 1, due)
        else:
            self.loop.call_later(2, self.loop.stop)

    def run(self) -> list[Answer]:
        """What is still waiting at the end counts with the time that it has waited."""
        self.arrive(0, self.loop.time())
        self.loop.run_forever()
        self.answers += [Answer(number, self.loop.time() - due, -1)
                         for number, due in self.unanswered.items()]
        measured = [answer for answer in self.answers if answer.number >= self.count // 5]
        for transport in self.transports:
            transport.abort()
        self.loop.run_until_complete(asyncio.sleep(0))
        return measured


def measure(port: int, workload: Workload, count: int) -> dict[str, float]:
    answers = Client(port, workload.arrivals_per_second, count).run()
    times = sorted(answer.seconds * 1e3 for answer in answers if answer.backend is not None)
    return {
        "p99 ms": times[len(times) * 99 // 100] if times else math.inf,
        "p50 ms": times[len(times) // 2] if times else math.inf,
        "% to the first": 100 * sum(answer.backend == 0 for answer in answers) / len(answers),
        "% failed": 100 * (1 - len(times) / len(answers)),
    }
