"""This row times reloads and scrapes with thousands of backends, and the delay to requests."""
import bisect
import concurrent.futures
import contextlib
import json
import pathlib
import socket
import time
from dataclasses import dataclass
from statistics import median
from typing import Any

from .load import Params, Result, Results
from .nginx import nginx_http, start_nginx
from .servers import start_evenkeel
from .testbed import HOST, TIMEOUT, Server, Testbed, InvalidRun, pin_to_cores

CLIENTS = 8  # With this many clients, each worker is all but sure to have one.
PAUSE = 0.001  # Bursts are this far apart, so a stall can read this much shorter than it is.
SETTLING = 0.05  # Workers take up a new generation after the command has returned.
ORIGINS = 2  # One nginx cannot hold a listener and each worker's idle connection for every backend.
# Each command has its line, and the start of a good reply.
COMMANDS = {"reload": ("reload", b"reloaded"), "scrape": ("metrics", b"# "),
            "stats as JSON": ("stats json", b"{")}

Span = tuple[float, float]  # A span is on the monotonic clock, which processes share.


def start_backends(testbed: Testbed, count: int) -> list[str]:
    """Each backend has a loopback address of its own."""
    addresses: list[str] = []
    for origin in range(ORIGINS):
        port = testbed.free_port()
        own = [f"127.1.{n // 250}.{1 + n % 250}:{port}" for n in range(origin, count, ORIGINS)]
        listens = "\n".join(f"listen {address};" for address in [*own, f"{HOST}:{port}"])
        start_nginx(testbed, "origin", port,
                    nginx_http(testbed, f"server {{ {listens} return 200 ok; }}"))
        addresses += own
    return addresses


def ask(testbed: Testbed, daemon: Server, line: str) -> bytes:
    with socket.socket(socket.AF_UNIX) as admin:
        admin.settimeout(TIMEOUT)
        admin.connect(str(testbed.folder / f"{daemon.port}.sock"))
        admin.sendall(f"{line}\n".encode())
        return b"".join(iter(lambda: admin.recv(1 << 20), b""))


def wait_until_ready(testbed: Testbed, daemon: Server) -> None:
    deadline = time.monotonic() + TIMEOUT
    while " ready" not in (log := (testbed.folder / f"{daemon.port}.log").read_text()):
        if time.monotonic() > deadline:
            raise InvalidRun(f"evenkeel did not become ready:\n{log}")
        time.sleep(0.01)


def read_answer(client: socket.socket) -> None:
    answer = b""
    while not answer.endswith(b"\r\n\r\nok"):
        piece = client.recv(4096)
        answer += piece
        if not piece or not b"HTTP/1.1 200".startswith(answer[:12]):
            raise InvalidRun(f"a request got {answer!r}")


def send_bursts(port: int, stop: pathlib.Path) -> list[Span]:
    """A burst is a request on every connection, timed to the last answer. Bursts go on until `stop`
    exists."""
    bursts = []
    with contextlib.ExitStack() as stack:
        clients = [stack.enter_context(socket.create_connection((HOST, port), TIMEOUT))
                   for _ in range(CLIENTS)]
        while not stop.exists():
            began = time.monotonic()
            for client in clients:
                client.sendall(b"GET / HTTP/1.1\r\nHost: bench\r\n\r\n")
            for client in clients:
                read_answer(client)
            bursts.append((began, time.monotonic()))
            time.sleep(PAUSE)
    return bursts


@dataclass(frozen=True)
class Turn:
    """A turn is one command, and as long a time without any, which shows the machine's noise."""
    seconds: float
    busy: Span
    quiet: Span


def take_turn(testbed: Testbed, daemon: Server, line: str, reply_start: bytes) -> Turn:
    began = time.monotonic()
    reply = ask(testbed, daemon, line)
    seconds = time.monotonic() - began
    if not reply.startswith(reply_start):
        raise InvalidRun(f"'{line}' got {reply[:500]!r}")
    time.sleep(SETTLING)
    middle = time.monotonic()
    time.sleep(middle - began)
    return Turn(seconds, (began, middle), (middle, time.monotonic()))


def summarise(turns: list[Turn], bursts: list[Span]) -> Result:
    """What is added is the slowest burst that overlaps a span, less the run's median one."""
    usual = median(ended - began for began, ended in bursts)

    def added_ms(span: Span) -> float:
        first = bisect.bisect(bursts, span[0], key=lambda burst: burst[1])
        last = bisect.bisect(bursts, span[1], key=lambda burst: burst[0])
        if first == last:
            raise InvalidRun("the client sent nothing for a whole turn")
        return (max(ended - began for began, ended in bursts[first:last]) - usual) * 1e3

    busy, quiet = [added_ms(turn.busy) for turn in turns], [added_ms(turn.quiet) for turn in turns]
    times = [turn.seconds * 1e3 for turn in turns]
    return Result(times, {"at worst": max(times),
                          "ms added in the median turn": median(busy), "in the worst": max(busy),
                          "control's median": median(quiet), "control's worst": max(quiet)})


class ScaleRow:
    """Evenkeel runs its default workers and interval, and requests go through the same pool."""
    unit = "ms for each command"

    def run(self, testbed: Testbed, params: Params) -> Results:
        pin_to_cores(2)
        backends: list[dict[str, Any]] = [{"address": address}
                                          for address in start_backends(testbed, params.backends)]
        port = testbed.free_port()
        daemon = start_evenkeel(testbed, port, {
            "listeners": {"web": {"bind": f"{HOST}:{port}", "mode": "http", "pool": "app"}},
            "pools": {"app": {"backends": backends, "health": {"type": "http"}}}})
        wait_until_ready(testbed, daemon)

        stop = testbed.folder / "stop"
        with concurrent.futures.ProcessPoolExecutor(1) as client:
            bursts = client.submit(send_bursts, port, stop)
            try:
                time.sleep(params.warm_up * 2)
                turns = self.take_turns(testbed, daemon, max(1, params.rounds // 5))
            finally:
                stop.touch()
        found = json.loads(ask(testbed, daemon, "stats json"))["pools"]["app"]["backends"].values()
        healthy = sum(each["checks_passed"] > 0 and not each["checks_failed"] for each in found)
        if healthy != params.backends:
            raise InvalidRun(f"only {healthy} of {params.backends} backends passed every check")
        return {f"evenkeel {name}": summarise(each, bursts.result())
                for name, each in turns.items()}

    def take_turns(self, testbed: Testbed, daemon: Server, rounds: int) -> dict[str, list[Turn]]:
        """Each reload has a weight to change."""
        path = testbed.folder / f"{daemon.port}.yaml"
        config = json.loads(path.read_text())
        turns: dict[str, list[Turn]] = {name: [] for name in COMMANDS}
        for number in range(rounds):
            config["pools"]["app"]["backends"][0]["weight"] = 2 + number % 2
            path.write_text(json.dumps(config))
            for name, (line, reply_start) in COMMANDS.items():
                turns[name].append(take_turn(testbed, daemon, line, reply_start))
        return turns
