"""These rows measure what one client, or one crowd of new clients, costs the others."""
import abc
import concurrent.futures
import contextlib
import http.client
import http.server
import math
import multiprocessing
import socket
import ssl
import threading
import time
from dataclasses import dataclass
from multiprocessing.synchronize import Event
from typing import Any, ClassVar

from . import tls
from .backends import Model, start_backends
from .load import Params, Result, Results
from .overload import PATIENCE, percent
from .servers import CACHE
from .setups import Evenkeel, HAProxy, LacksFeature, Nginx, Setup, chosen
from .testbed import (ALL_CORES, HOST, MAX_CONNECTIONS, TIMEOUT, InvalidRun, Server, Testbed,
                      new_testbed, pin_beside_proxy, pin_to_cores)

MB = 1_000_000
CACHE_MIB = 256


def start_backend(testbed: Testbed) -> list[int]:
    """The result is the ports of a pool with one backend, which answers /health at once."""
    return [backend.port for backend in start_backends(testbed, [Model(slots=1, seconds=0)])]


def request_for(path: str) -> bytes:
    return f"GET {path} HTTP/1.1\r\nHost: {HOST}\r\n\r\n".encode()


def get(client: http.client.HTTPConnection, path: str = "/health") -> tuple[int, int]:
    """The result is the status and the size of the body."""
    client.request("GET", path, headers={"Host": HOST})
    response = client.getresponse()
    return response.status, len(response.read())


class Handshake:
    """A handshake has its ClientHello ready beforehand, so that thousands can be sent at once."""

    def __init__(self, context: ssl.SSLContext) -> None:
        self.incoming, self.outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
        self.session = context.wrap_bio(self.incoming, self.outgoing, server_hostname=HOST)
        self.advance()
        self.hello = self.outgoing.read()

    def advance(self) -> bool:
        """The result is whether the client's side of the handshake is done."""
        with contextlib.suppress(ssl.SSLWantReadError):
            self.session.do_handshake()
            return True
        return False

    def finish(self, client: socket.socket) -> None:
        while not self.advance():
            if not (data := client.recv(65536)):
                raise InvalidRun("a proxy closed a connection during its handshake")
            self.incoming.write(data)
        client.sendall(self.outgoing.read())


@dataclass(frozen=True)
class IsolationRow(abc.ABC):
    """The setups run one after another."""
    setups: tuple[Setup, ...]
    unit: ClassVar[str]

    @abc.abstractmethod
    def measure(self, testbed: Testbed, params: Params, setup: Setup) -> Result: ...

    def run(self, testbed: Testbed, params: Params) -> Results:
        results: Results = {}
        for setup in chosen(self.setups, params):
            pin_to_cores(len(ALL_CORES))
            try:
                with new_testbed(testbed.build) as own:
                    results[setup.name] = self.measure(own, params, setup)
            except LacksFeature as feature:
                results[setup.name] = Result([], lacks=str(feature))
        return results


class GreedyRow(IsolationRow):
    """One address opens connections and leaves them in one state, and then other clients come.
    Each state has a proxy of its own, with 1,024 descriptors."""
    unit = "% of other clients locked out, in the worst state"
    GREEDY_HOST, CONNECTIONS, IN_FLIGHT, OTHERS = "127.0.0.2", 600, 10, 20
    STATES = SILENT, HALF_HEAD, REFUSED, HANDSHAKE = (
        "silent", "with half a head", "idle after a 429", "in a handshake")

    def first_bytes(self, context: ssl.SSLContext, state: str, number: int) -> bytes:
        if state == self.HANDSHAKE:
            return Handshake(context).hello
        if state == self.REFUSED:
            # The first requests stay in flight, so that a limit refuses the rest.
            return request_for(f"/poll/{TIMEOUT}" if number < self.IN_FLIGHT else "/health")
        return request_for("/health")[:20] if state == self.HALF_HEAD else b""

    def occupy(self, testbed: Testbed, proxy: Server, state: str, count: int) -> None:
        context = tls.client_context(testbed)
        for number in range(count):
            client = testbed.stack.enter_context(socket.socket())
            client.settimeout(TIMEOUT)
            client.bind((self.GREEDY_HOST, 0))
            # A proxy with a cap for each address resets the connections beyond it.
            with contextlib.suppress(ConnectionError):
                client.connect((HOST, proxy.port))
                client.sendall(self.first_bytes(context, state, number))

    @staticmethod
    def is_served(proxy: Server, context: ssl.SSLContext | None) -> bool:
        client = (http.client.HTTPSConnection(HOST, proxy.port, timeout=PATIENCE, context=context)
                  if context else http.client.HTTPConnection(HOST, proxy.port, PATIENCE))
        began = time.monotonic()
        with contextlib.closing(client), contextlib.suppress(OSError, http.client.HTTPException):
            return get(client)[0] == 200 and time.monotonic() < began + PATIENCE
        return False

    def measure(self, testbed: Testbed, params: Params, setup: Setup) -> Result:
        ports = start_backend(testbed)
        testbed.max_files = 1024
        proxies = {state: setup.start(testbed, ports, is_tls=state == self.HANDSHAKE)
                   for state in self.STATES}
        for state, proxy in proxies.items():
            self.occupy(testbed, proxy, state, min(self.CONNECTIONS, params.arrivals // 5))
        contexts = {self.HANDSHAKE: tls.client_context(testbed)}
        served: dict[str, list[concurrent.futures.Future[bool]]] = {each: [] for each in proxies}
        with concurrent.futures.ThreadPoolExecutor(self.OTHERS * len(proxies)) as others:
            for _ in range(1 if params.is_quick else self.OTHERS):
                time.sleep(params.warm_up / self.OTHERS)
                for state, proxy in proxies.items():
                    served[state].append(others.submit(self.is_served, proxy, contexts.get(state)))
        lost = {f"% {state}": percent(sum(not each.result() for each in tries), len(tries))
                for state, tries in served.items()}
        return Result([max(lost.values())], lost)


def watch(client: http.client.HTTPConnection, is_over: Event, worst: Any) -> None:
    """An established client sends a request every millisecond, and notes its longest wait."""
    while not is_over.wait(0.001):
        began = time.monotonic()
        if (status := get(client)[0]) != 200:
            raise InvalidRun(f"an established client got status {status}")
        worst.value = max(worst.value, time.monotonic() - began)


class HandshakeBurstRow(IsolationRow):
    """The proxy has a core of its own, and so one worker. The figure is the median of the bursts.
    Their length is given too, since a proxy could spare the old clients by starving the new."""
    unit = "ms of an established client's worst stall"
    BURSTS, CLIENTS = 3, 1500

    @staticmethod
    def connect_all(stack: contextlib.ExitStack, proxy: Server, count: int) -> list[socket.socket]:
        """The pauses let the proxy accept the connections before its backlog is full."""
        clients = []
        for number in range(1, count + 1):
            clients.append(stack.enter_context(
                socket.create_connection((HOST, proxy.port), TIMEOUT)))
            if number % 100 == 0:
                time.sleep(0.01)
        return clients

    def burst(self, testbed: Testbed, proxy: Server, count: int) -> tuple[float, float]:
        """The result has the worst stall and the length of the burst, in seconds."""
        context = tls.client_context(testbed)
        handshakes = [Handshake(context) for _ in range(count)]
        with contextlib.ExitStack() as stack:
            established = stack.enter_context(contextlib.closing(tls.connect(proxy, context)))
            clients = self.connect_all(stack, proxy, count)
            get(established)
            fork = multiprocessing.get_context("fork")
            is_over, worst = fork.Event(), fork.RawValue("d")
            watcher = fork.Process(target=watch, args=(established, is_over, worst), daemon=True)
            watcher.start()
            stack.callback(watcher.kill)
            began = time.monotonic()
            for handshake, client in zip(handshakes, clients):
                client.sendall(handshake.hello)
            for handshake, client in zip(handshakes, clients):
                handshake.finish(client)
            seconds = time.monotonic() - began
            is_over.set()
            watcher.join()
        if watcher.exitcode:
            raise InvalidRun(f"{proxy.name} failed an established client")
        return worst.value, seconds

    def measure(self, testbed: Testbed, params: Params, setup: Setup) -> Result:
        pin_beside_proxy(1, params.is_core_shared)
        ports = start_backend(testbed)
        tls.certificate(testbed, tls.RSA)
        pin_to_cores(1)
        proxy = setup.start(testbed, ports, is_tls=True)
        pin_beside_proxy(1, params.is_core_shared)
        bursts = [self.burst(testbed, proxy, min(self.CLIENTS, params.max_clients // 3))
                  for _ in range(1 if params.is_quick else self.BURSTS)]
        stalls = [stall * 1e3 for stall, _ in bursts]
        return Result(stalls, {"ms in the worst burst": max(stalls),
                               "s for a burst at most": max(seconds for _, seconds in bursts)})


class Downloads(http.server.ThreadingHTTPServer):
    """This origin answers /sized/BYTES/NAME with a length, and /unsized/BYTES/NAME late and in
    chunks. Both may be cached."""
    request_queue_size = 128
    DELAY = 0.1  # An unsized answer waits this long, so that a second client can join its fetch.

    def __init__(self, testbed: Testbed) -> None:
        self.port = testbed.free_port()
        self.paths: list[str] = []
        self.was_asked = threading.Event()
        super().__init__((HOST, self.port), Download)
        testbed.stack.enter_context(self)
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        testbed.stack.callback(self.shutdown)

    def server_bind(self) -> None:
        """The parent's method would ask DNS for the name of the address."""
        self.socket.bind(self.server_address)


class Download(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: Downloads
    PIECE = b"x" * 100_000

    def handle(self) -> None:
        with contextlib.suppress(ConnectionError):
            super().handle()

    def do_GET(self) -> None:
        self.server.paths.append(self.path)
        self.server.was_asked.set()
        kind, size, _ = self.path[1:].split("/")
        piece, end = self.PIECE, b""
        self.send_response_only(200)
        self.send_header("Cache-Control", "max-age=3600")
        if kind == "sized":
            self.send_header("Content-Length", size)
        else:
            time.sleep(Downloads.DELAY)
            if self.request_version == "HTTP/1.1":
                self.send_header("Transfer-Encoding", "chunked")
                piece, end = b"%x\r\n%s\r\n" % (len(piece), piece), b"0\r\n\r\n"
        self.end_headers()
        for _ in range(int(size) // len(self.PIECE)):
            self.wfile.write(piece)
        self.wfile.write(end)


def start_download(testbed: Testbed, proxy: Server, path: str) -> socket.socket:
    """The client's buffer is small, so that the kernel does little of the reading for it."""
    client = testbed.stack.enter_context(socket.socket())
    client.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 32768)
    client.settimeout(TIMEOUT)
    client.connect((HOST, proxy.port))
    client.sendall(request_for(path))
    return client


class SharedFetchRow(IsolationRow):
    """A slow client asks first for a response with no length, and a quick one then asks too."""
    unit = "s for the quick client's 40 MB"
    SIZE, SLOW_RATE, LIMIT = 40 * MB, 100_000, 12

    def read_slowly(self, client: socket.socket, is_over: threading.Event) -> None:
        while not is_over.wait(0.1):
            client.recv(self.SLOW_RATE // 10)

    def measure(self, testbed: Testbed, params: Params, setup: Setup) -> Result:
        origin = Downloads(testbed)
        proxy = setup.start(testbed, [origin.port])
        size = round(self.SIZE * params.cache_share)
        path, is_over = f"/unsized/{size}/0", threading.Event()
        slow = start_download(testbed, proxy, path)
        reader = testbed.stack.enter_context(concurrent.futures.ThreadPoolExecutor(1))
        testbed.stack.callback(is_over.set)
        reading = reader.submit(self.read_slowly, slow, is_over)
        if not origin.was_asked.wait(TIMEOUT):
            raise InvalidRun(f"{setup.name} did not ask the origin")
        began, received = time.monotonic(), 0
        quick = http.client.HTTPConnection(HOST, proxy.port, self.LIMIT)
        with contextlib.closing(quick), contextlib.suppress(TimeoutError):
            quick.request("GET", path, headers={"Host": HOST})
            response = quick.getresponse()
            while received < size and time.monotonic() < began + self.LIMIT:
                if not (data := response.read1(MB)):
                    raise InvalidRun(f"{setup.name} sent {received} of {size} bytes")
                received += len(data)
        seconds = time.monotonic() - began
        is_over.set()
        reading.result()
        return Result([seconds if received == size else math.inf],
                      {f"MB within {self.LIMIT} s": received / MB, "fetches": len(origin.paths)})


class StalledDownloadsRow(IsolationRow):
    """The hot set is asked for twice. Clients then ask for large objects and read nothing, and the
    hot set is asked for three times more. Each kind of large object has a proxy of its own."""
    unit = "% of the hot set missed, in the worst case"
    HOT, HOT_SIZE, STALLED, STALLED_SIZE = 200, 100_000, 40, 8 * MB

    def percent_missed(self, testbed: Testbed, params: Params, setup: Setup,
                       is_sized: bool, fetches: int) -> float:
        """Each large object is fetched whole `fetches` times before a client stalls on it."""
        origin = Downloads(testbed)
        proxy = setup.start(testbed, [origin.port])
        client = testbed.stack.enter_context(contextlib.closing(tls.connect(proxy, None)))
        hot = [f"/sized/{self.HOT_SIZE}/{number}"
               for number in range(math.ceil(self.HOT * params.cache_share))]

        def misses(paths: list[str], size: int) -> int:
            before = len(origin.paths)
            if any(get(client, path) != (200, size) for path in paths):
                raise InvalidRun(f"{setup.name} gave a wrong answer")
            return len(origin.paths) - before

        misses(hot * 2, self.HOT_SIZE)
        stalled = []
        for number in range(math.ceil(self.STALLED * params.cache_share)):
            path = f"/{'sized' if is_sized else 'unsized'}/{self.STALLED_SIZE}/{number}"
            misses([path] * fetches, self.STALLED_SIZE)
            stalled.append(start_download(testbed, proxy, path))
        if any(each.recv(12, socket.MSG_WAITALL) != b"HTTP/1.1 200" for each in stalled):
            raise InvalidRun(f"{setup.name} refused a download")
        time.sleep(params.cache_share)  # The proxy reads as much of each object as it will.
        return percent(misses(hot * 3, self.HOT_SIZE), len(hot) * 3)

    def measure(self, testbed: Testbed, params: Params, setup: Setup) -> Result:
        missed = {}
        for case, is_sized, fetches in [("% if they have no length", False, 0),
                                        ("% if they are hits", True, 1),
                                        ("% if they are popular", True, 2)]:
            with new_testbed(testbed.build) as own:
                missed[case] = self.percent_missed(own, params, setup, is_sized, fetches)
        return Result([max(missed.values())], missed)


class LoneClientRow(IsolationRow):
    """The backend may have one request at a time, and nothing may queue. The client sends each
    request once it has the answer to the last. Like a browser it has several connections, so its
    requests reach different workers."""
    unit = "requests refused"
    CONNECTIONS = 8

    def measure(self, testbed: Testbed, params: Params, setup: Setup) -> Result:
        proxy = setup.start(testbed, start_backend(testbed))
        clients = [testbed.stack.enter_context(contextlib.closing(tls.connect(proxy, None)))
                   for _ in range(self.CONNECTIONS)]
        count = params.arrivals // 6
        refused = sum(get(clients[number % len(clients)])[0] != 200 for number in range(count))
        return Result([refused], {"requests": count})


def with_in_flight_limit(label: str, **listener: int) -> Evenkeel:
    return Evenkeel(label, listener={"limits": "each", **listener}, top={
        "limits": {"each": {"key": "client_ip", "max_in_flight": GreedyRow.IN_FLIGHT}}})


def caching_haproxy(label: str, *cache: str) -> HAProxy:
    return HAProxy(label, (f"http-request cache-use {CACHE}", f"http-response cache-store {CACHE}"),
                   top=(f"maxconn {MAX_CONNECTIONS}", f"cache {CACHE}",
                        f"total-max-size {CACHE_MIB}", *cache))


CACHING_EVENKEEL = Evenkeel(listener={"routes": [{"pool": "app", "cache": CACHE}]},
                            top={"caches": {CACHE: {"size": f"{CACHE_MIB}MiB"}}})

ISOLATION_ROWS: dict[str, IsolationRow] = {
    "isolation-connections": GreedyRow((
        with_in_flight_limit("max_in_flight"),
        with_in_flight_limit("100 per client", max_connections_per_client=100),
        HAProxy(top=()),  # HAProxy derives its maxconn from the descriptors that it may have.
        HAProxy("100 per client", top=(), proxy=(
            "stick-table type ip size 1k store conn_cur", "tcp-request connection track-sc0 src",
            "tcp-request connection reject if { sc0_conn_cur gt 100 }")),
        Nginx(connections=768),  # Debian's nginx.conf has this many.
        # nginx counts a connection against limit_conn only once it has a whole head.
        Nginx("limit_conn", connections=1000, top="limit_conn_zone $remote_addr zone=each:1m;",
              site=f"limit_conn each {GreedyRow.IN_FLIGHT}; limit_conn_status 429;"))),
    "isolation-handshakes": HandshakeBurstRow((
        Evenkeel(), HAProxy(),
        HAProxy("tuned", top=(f"maxconn {MAX_CONNECTIONS}", "tune.maxaccept 1",
                              "tune.sched.low-latency on")),
        Nginx("has no such cap"))),
    "isolation-shared-fetch": SharedFetchRow((
        CACHING_EVENKEEL, caching_haproxy("cannot share"),
        Nginx("does not share", cache_mib=CACHE_MIB),
        Nginx("proxy_cache_lock", cache_mib=CACHE_MIB, site="proxy_cache_lock on;"))),
    "isolation-stalled-downloads": StalledDownloadsRow((
        CACHING_EVENKEEL,
        caching_haproxy("defaults"),  # By default HAProxy stores nothing over 1/256 of its cache.
        caching_haproxy("8 MiB objects", f"max-object-size {8 << 20}"),
        Nginx(cache_mib=CACHE_MIB),
        Nginx("tuned", cache_mib=CACHE_MIB, site="proxy_cache_min_uses 2;"))),
    "isolation-lone-client": LoneClientRow((
        Evenkeel("cap of 1", backend={"max_connections": 1}, pool={"max_queue": 0}),
        # HAProxy's queue cannot be turned off, but a rule can refuse what would join it.
        HAProxy("cap of 1, queues", server="maxconn 1"),
        HAProxy("cap of 1", ("http-request deny deny_status 503 if { be_conn_free eq 0 }",),
                server="maxconn 1"),
        Nginx("cap of 1", server="max_conns=1"),
        Nginx("tuned", server="max_conns=1", keeps_alive=True))),
}
