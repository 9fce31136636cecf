"""This module runs h2load: HTTP/2 as fast as it goes, and either version at a fixed rate."""
import pathlib
import subprocess
import time
from statistics import quantiles

from . import tls
from .load import Contestant, Generator, Requests, Result
from .origin import BODIES
from .testbed import TIMEOUT, InvalidRun, program

PACED_CLIENTS = 40
PACE = 100  # Each client sends this many requests a second, the most that h2load's timer allows.
GROUPS = 1000 // PACE  # There is a group for each millisecond between a client's requests.
MIN_PACE_KEPT = 0.9
SETTLING = 0.2  # The first seconds are left out, because connections are being made.


def log_of(contestant: Contestant) -> pathlib.Path:
    return contestant.testbed.folder / f"{contestant.proxy.port}.requests"


def command(contestant: Contestant, work: Requests, *options: str) -> list[str]:
    log_of(contestant).write_text("")
    return [program("h2load"), "--npn-list=h2" if contestant.job.is_http2 else "--h1",
            f"--tls13-ciphers={tls.CIPHER}", f"--groups={tls.GROUP}",
            f"--log-file={log_of(contestant)}", *(f"-H{header}" for header in work.headers),
            *options, contestant.url(work.path)]


def all_succeeded(report: str, count: int, body_size: int) -> bool:
    return f" {count} succeeded, 0 failed" in report and f"({count * body_size}) data" in report


def read_log(contestant: Contestant) -> list[tuple[int, int]]:
    """The result has each request's start and duration, in microseconds."""
    requests = []
    for line in log_of(contestant).read_text().split("\n")[:-1]:  # The last line may be cut.
        began, status, micros = line.split()[:3]
        if status != "200":
            raise InvalidRun(f"a request to {contestant.proxy.name} got status {status}")
        requests.append((int(began), int(micros)))
    if len(requests) < 2:
        raise InvalidRun(f"{contestant.proxy.name} answered next to nothing")
    return requests


def describe(requests: list[tuple[int, int]]) -> dict[str, float]:
    starts, times = zip(*requests)
    percentiles = quantiles(times, n=100, method="inclusive")
    return {"requests/s": len(requests) / (max(starts) - min(starts)) * 1e6,
            "p50 ms": percentiles[49] / 1e3, "p99 ms": percentiles[98] / 1e3}


class H2load(Generator):
    """h2load gives no report when it is stopped, so its log is checked instead."""
    LOG_BUFFER = 400  # h2load holds back about this many lines.

    def __init__(self, contestant: Contestant, work: Requests) -> None:
        super().__init__(contestant, work, command(
            contestant, work, f"-c{work.connections}", f"-m{work.streams}", "-D1h"))
        self.first_count = self.units_done()

    def finish(self) -> dict[str, float]:
        deadline = time.monotonic() + TIMEOUT
        while log_of(self.contestant).stat().st_size == 0 and time.monotonic() < deadline:
            self.run_for(0.05)
        if self.process.poll() is not None or self.proxy.clients() < self.work.connections:
            raise InvalidRun(f"{self.proxy.name} lost connections")
        self.process.kill()
        self.process.wait()
        requests = read_log(self.contestant)
        lost = self.units_done() - self.first_count - len(requests)
        if lost > self.work.connections * self.work.streams + self.LOG_BUFFER:
            raise InvalidRun(f"{self.proxy.name} left {lost} requests unanswered")
        return describe(requests)


def at_fixed_rate(contestant: Contestant, work: Requests, seconds: float) -> list[tuple[int, int]]:
    """A client's pace begins when its handshake ends, so clients that shake hands together stay
    bunched. They start in groups, each a millisecond later in the pace than the one before."""
    count = PACED_CLIENTS * round(PACE * (SETTLING + seconds))
    report = subprocess.run(
        command(contestant, work, f"-c{PACED_CLIENTS}", f"-n{count}", f"--rps={PACE}",
                f"-m{work.streams}", f"-r{PACED_CLIENTS // GROUPS}",
                f"--rate-period={GROUPS + 1}ms", f"-N{TIMEOUT}"),
        capture_output=True, text=True).stdout
    if not all_succeeded(report, count, BODIES[work.path]):
        raise InvalidRun(f"{contestant.proxy.name} had errors:\n{report}")
    requests = read_log(contestant)
    settled = min(requests)[0] + SETTLING * 1e6
    return [each for each in requests if settled <= each[0] < settled + seconds * 1e6]


def describe_paced(name: str, runs: list[list[tuple[int, int]]], seconds: float) -> Result:
    """The median of the runs hides a stall that few of them have, so they are also pooled."""
    pooled = describe([request for run in runs for request in run])
    rate = sum(map(len, runs)) / len(runs) / seconds
    if rate < MIN_PACE_KEPT * PACED_CLIENTS * PACE:
        raise InvalidRun(f"{name} served only {rate:.0f} requests a second")
    return Result([describe(run)["p99 ms"] for run in runs],
                  {"requests/s": rate, "p50 ms": pooled["p50 ms"], "pooled p99": pooled["p99 ms"]})
