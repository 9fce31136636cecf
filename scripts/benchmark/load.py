"""This module puts load on one proxy, in turns."""
import abc
import contextlib
import http.client
import itertools
import json
import pathlib
import signal
import ssl
import subprocess
import time
from dataclasses import dataclass, field
from typing import Callable

from . import tls
from .builds import EvenkeelBuild
from .origin import BODIES, Origin
from .servers import Job
from .testbed import HOST, TIMEOUT, Server, Testbed, InvalidRun, program

MAX_BUFFERED_LINES = 2000
WRK_REPORT = """
done = function(summary, latency)
  local e = summary.errors
  io.write(string.format('\\n[%d, %d, %d, %d, %d, %d]\\n', summary.requests, summary.bytes,
    summary.duration, e.connect + e.read + e.write + e.status + e.timeout,
    latency:percentile(50), latency:percentile(99)))
end
"""
WRK_RANDOM_OBJECTS = """
local requests = {}
init = function()
  for n = 1, %d do requests[n] = wrk.format(nil, (wrk.path:gsub("0$", n - 1))) end
end
request = function() return requests[math.random(#requests)] end
"""


@dataclass
class Result:
    costs: list[float]
    notes: dict[str, float] = field(default_factory=dict)
    more_is_better: bool = False
    lacks: str = ""  # A contestant that lacks what the row needs has no costs.


Results = dict[str, Result]


@dataclass(frozen=True)
class Params:
    rounds: int
    seconds: float
    warm_up: float
    idle_clients: int
    arrivals: int
    backends: int
    max_clients: int  # The rows with many clients open this many connections.
    cache_share: float  # The cache rows run at this share of their full sizes.
    is_quick: bool = False
    is_core_shared: bool = False
    other: EvenkeelBuild | None = None
    has_peers: bool = True


def fetch(connection: http.client.HTTPConnection, path: str, headers: tuple[str, ...] = ()) -> None:
    connection.request("GET", path, headers=dict(header.split(": ", 1) for header in headers))
    response = connection.getresponse()
    if response.status != 200 or response.read() != b"x" * BODIES[path]:
        raise InvalidRun(f"port {connection.port} gave a wrong answer for {path}")


@dataclass(frozen=True)
class Requests:
    """The cost of this work is in µs for each request, or with `per_gigabyte` in s for each GB."""
    path: str = "/small"
    connections: int = 128
    headers: tuple[str, ...] = ()
    per_gigabyte: bool = False
    are_refused: bool = False
    streams: int = 1  # Each HTTP/2 connection has this many streams.
    objects: int = 1  # Each request replaces the path's final 0 with a random number below this.


@dataclass(frozen=True)
class Contestant:
    """A contestant is a proxy with an origin to itself, so the origin's count is that proxy's."""
    testbed: Testbed
    job: Job
    proxy: Server
    origin: Origin

    def url(self, path: str) -> str:
        return f"{'https' if self.job.is_tls else 'http'}://{HOST}:{self.proxy.port}{path}"

    def tls_context(self) -> ssl.SSLContext | None:
        return tls.client_context(self.testbed) if self.job.is_tls else None

    def verify(self, work: Requests) -> None:
        """The request that checks the answer also fills a cache."""
        with contextlib.closing(tls.connect(self.proxy, self.tls_context())) as client:
            fetch(client, work.path, work.headers)
        if self.job.auth and not self.proxy.lacks_feature:
            self.verify_refusals(work)
        if self.job.is_http2:
            answer = subprocess.run([program("nghttp"), self.url(work.path)], capture_output=True,
                                    timeout=TIMEOUT)
            if answer.stdout != b"x" * BODIES[work.path]:
                raise InvalidRun(f"{self.proxy.name} gave a wrong answer in HTTP/2: {answer}")

    def verify_refusals(self, work: Requests) -> None:
        """A request must be refused both without its credentials and with wrong ones. Those are
        well formed, so only the check of a password or a signature can refuse them."""
        name, value = work.headers[0].split(": ", 1)
        strangers: list[dict[str, str]] = [{}, {name: value[:-12] + "eHh4" + value[-8:]}]
        for headers in strangers:
            with contextlib.closing(tls.connect(self.proxy, self.tls_context())) as client:
                client.request("GET", work.path, headers=headers)
                if (status := client.getresponse().status) != 401:
                    raise InvalidRun(f"{self.proxy.name} gave {status} to a stranger")

    def verify_service(self, work: Requests) -> None:
        """The service must be asked about every request, on connections that are kept alive."""
        if not (service := self.origin.service):
            return
        served, asked = self.origin.requests(), service.requests()
        if asked < served:
            raise InvalidRun(f"{self.proxy.name} asked about only {asked} of {served} requests")
        if (opened := service.connections()) > 4 * work.connections + asked / 100:
            raise InvalidRun(f"{self.proxy.name} opened {opened} connections to ask {asked} times")

    def verify_hits(self) -> None:
        if self.job.cache_mib and (count := self.origin.requests()) != 1:
            raise InvalidRun(f"{self.proxy.name} asked the origin {count} times for one object")

    def verify_log(self) -> None:
        """HAProxy logs to its standard output. The last lines may still be in a buffer."""
        if not self.job.is_logged:
            return
        lines = 0
        for path in self.testbed.folder.glob(f"{self.proxy.port}.*"):
            if path.suffix in (".access", ".log"):
                with open(path, "rb") as file:
                    lines += sum(1 for _ in file)
        requests = self.origin.requests()
        if lines < 0.95 * requests - MAX_BUFFERED_LINES:
            raise InvalidRun(f"{self.proxy.name} logged {lines} of {requests} requests")


class Load(abc.ABC):
    """A load is the work for one contestant, given in turns."""

    def __init__(self, contestant: Contestant, work: Requests) -> None:
        self.contestant = contestant
        self.proxy = contestant.proxy
        self.work = work
        self.readings: list[tuple[float, int]] = []

    @abc.abstractmethod
    def run_for(self, seconds: float) -> None: ...

    @abc.abstractmethod
    def finish(self) -> dict[str, float]:
        """Any error makes the run invalid. The notes returned hold if the load never paused."""

    def ramp_up(self, seconds: float) -> None:
        """The load runs for at least that long, until the work is typical."""
        self.run_for(seconds)

    def units_done(self) -> int:
        """The origin counts requests, whatever encryption and compression did to their bytes."""
        return self.contestant.origin.requests()

    def take_reading(self) -> None:
        self.readings.append((self.proxy.cpu_seconds(), self.units_done()))

    def costs(self) -> list[float]:
        scale = 1e9 if self.work.per_gigabyte else 1e6
        return [(later[0] - earlier[0]) / max(1, later[1] - earlier[1]) * scale
                for earlier, later in itertools.pairwise(self.readings)]


class Generator(Load):
    """A generator keeps its connections between turns, so that a short turn is still typical."""

    def __init__(self, contestant: Contestant, work: Requests, command: list[str]) -> None:
        super().__init__(contestant, work)
        self.process = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
        contestant.testbed.stack.callback(self.process.wait)
        contestant.testbed.stack.callback(self.process.kill)

    def run_for(self, seconds: float) -> None:
        self.process.send_signal(signal.SIGCONT)
        time.sleep(seconds)
        self.process.send_signal(signal.SIGSTOP)
        self.check_running()

    def check_running(self) -> None:
        if (status := self.process.poll()) is not None:
            raise InvalidRun(f"the load generator for {self.proxy.name} ended early, with status "
                             f"{status}:\n{self.process.communicate()[0]}")

    def ramp_up(self, seconds: float) -> None:
        """Thousands of clients take time to be accepted, and handshakes to be over."""
        deadline = time.monotonic() + 2 * TIMEOUT
        job, connections = self.contestant.job, self.work.connections

        def run_until(is_done: Callable[[], bool]) -> None:
            while not is_done():
                if time.monotonic() > deadline:
                    raise InvalidRun(f"{self.proxy.name} did not serve {connections} clients")
                self.run_for(min(seconds, 0.3))

        if job.many_clients:
            run_until(lambda: self.proxy.clients() >= connections)
        enough = self.units_done() + 2 * connections
        self.run_for(seconds)
        if job.many_clients or job.is_tls:
            run_until(lambda: self.units_done() >= enough)


class Wrk(Generator):
    def __init__(self, contestant: Contestant, work: Requests) -> None:
        script = WRK_REPORT + (WRK_RANDOM_OBJECTS % work.objects if work.objects > 1 else "")
        super().__init__(contestant, work, [
            program("wrk"), "-t1", f"-c{work.connections}", "-d1h", "--timeout", "120s",
            "-s", contestant.testbed.write(f"{contestant.proxy.port}.lua", script),
            *(f"-H{header}" for header in work.headers), contestant.url(work.path)])

    def units_done(self) -> int:
        """Without TLS, each write that wrk makes is one request."""
        if self.contestant.job.is_tls:
            return super().units_done()
        words = pathlib.Path(f"/proc/{self.process.pid}/io").read_text().split()
        return int(words[words.index("rchar:" if self.work.per_gigabyte else "syscw:") + 1])

    def finish(self) -> dict[str, float]:
        self.process.send_signal(signal.SIGCONT)
        # The signal ends wrk only if its main thread is the one to get it.
        while self.process.poll() is None:
            self.process.send_signal(signal.SIGINT)
            time.sleep(0.02)
        report = self.process.communicate()[0]
        if self.process.returncode != 0:
            raise InvalidRun(f"wrk failed on {self.proxy.name}:\n{report}")
        requests, size, micros, errors, p50, p99 = json.loads(report.splitlines()[-1])
        if size == 0 or (errors < 0.99 * requests if self.work.are_refused else
                         errors or size < requests * BODIES[self.work.path]):
            raise InvalidRun(f"{self.proxy.name} had errors:\n{report}")
        if self.work.per_gigabyte:
            return {"MB/s": size / micros}
        return {"requests/s": requests / micros * 1e6, "p50 ms": p50 / 1e3, "p99 ms": p99 / 1e3}


class Handshakes(Load):
    """This client makes one request on each connection. wrk is no use, as it resumes sessions."""

    def __init__(self, contestant: Contestant, work: Requests) -> None:
        super().__init__(contestant, work)
        self.context = contestant.tls_context()
        self.count = 0
        self.seconds = 0.0

    def run_for(self, seconds: float) -> None:
        began = time.monotonic()
        while time.monotonic() < began + seconds:
            with contextlib.closing(tls.connect(self.proxy, self.context)) as client:
                fetch(client, self.work.path, self.work.headers)
            self.count += 1
        self.seconds += time.monotonic() - began

    def finish(self) -> dict[str, float]:
        return {"handshakes/s": self.count / self.seconds}


def bytes_per_idle_client(contestant: Contestant, count: int) -> Result:
    """Each client makes one request, and stays."""
    proxy, context = contestant.proxy, contestant.tls_context()
    with contextlib.ExitStack() as clients:
        def join() -> None:
            client = tls.connect(proxy, context)
            clients.callback(client.close)
            fetch(client, "/small")
        for _ in range(count // 10):
            join()
        before = proxy.resident_bytes()
        for _ in range(count):
            join()
        growth = proxy.resident_bytes() - before
        if proxy.clients() < count + count // 10:
            raise InvalidRun(f"{proxy.name} did not keep its idle clients")
    return Result([growth / count])
