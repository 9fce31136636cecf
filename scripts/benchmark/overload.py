"""These rows give a pool more than it can do, or a sick backend, and count the answers that come
before their clients give up."""
import abc
import bisect
import concurrent.futures
import math
import shutil
import signal
import time
from dataclasses import dataclass, replace
from typing import ClassVar

from . import sleeper
from .backends import Backend, Model, start_backends
from .clients import CLOSED, GAVE_UP, Answer, Request, Signal, poisson, send_all
from .load import Params, Result, Results
from .setups import Evenkeel, HAProxy, LacksFeature, Nginx, Setup, chosen
from .testbed import ALL_CORES, HOST, InvalidRun, Testbed, pin_to_cores, program

PATIENCE = 1  # A client gives up after this many seconds.
SETTLING = 2  # The main figure of a row leaves out this many seconds at the start.
USUAL = Model(slots=4, seconds=0.050)
QUICK = Model(slots=4, seconds=0.005)
REFUSALS = {CLOSED, 502, 503, 504}
Figures = dict[str, float]


def percent(part: float, whole: float) -> float:
    return 100 * part / whole if whole else math.nan


def due_between(answers: list[Answer], start: float, end: float = math.inf) -> list[Answer]:
    return [answer for answer in answers if start <= answer.request.due < end]


def percent_lost(answers: list[Answer]) -> float:
    return percent(sum(not answer.is_good for answer in answers), len(answers))


def good_per_second(answers: list[Answer], start: float, end: float) -> float:
    """An answer counts when it comes, so the rate cannot pass the pool's capacity for long."""
    return sum(answer.is_good and start <= answer.request.due + answer.seconds < end
               for answer in answers) / (end - start)


def percentile_ms(answers: list[Answer], share: float) -> float:
    """A request that was lost counts as one that never ended."""
    times = sorted(answer.seconds if answer.is_good else math.inf for answer in answers)
    return times[int(len(times) * share)] * 1e3 if times else math.nan


def arrivals(rate: float, start: float, end: float, path: str = "/",
             seed: int = 1) -> list[Request]:
    return [Request(due, PATIENCE, path) for due in poisson(rate, start, end, seed)]


def most_held(backends: list[Backend]) -> Figures:
    counts = [backend.most_held.value for backend in backends]
    return {"held by a backend at most": max(counts)} if counts else {}


@dataclass(frozen=True)
class OpenLoopRow(abc.ABC):
    """Each setup has its own backends and its own client, and all get the same requests."""
    setups: tuple[Setup, ...]
    unit: ClassVar[str]
    models: ClassVar[list[Model]] = [USUAL] * 4
    more_is_better: ClassVar[bool] = False
    at_once: ClassVar[int] = 6  # This many setups run together.

    @property
    def capacity(self) -> float:
        return sum(model.capacity for model in self.models)

    def start_pool(self, testbed: Testbed) -> tuple[list[int], list[Backend]]:
        """The result has the pool's ports, and those of its backends that are models."""
        backends = start_backends(testbed, self.models)
        return [backend.port for backend in backends], backends

    def wait_for_pools(self, params: Params) -> None:
        """Model backends are ready as soon as they listen."""

    @abc.abstractmethod
    def requests(self) -> list[Request]: ...

    def signals(self, backends: list[Backend]) -> list[Signal]:
        return []

    @abc.abstractmethod
    def figures(self, answers: list[Answer], backends: list[Backend]) -> Figures:
        """One of the figures is named by the row's unit."""

    def run(self, testbed: Testbed, params: Params) -> Results:
        pin_to_cores(len(ALL_CORES))
        requests = self.requests()
        if params.is_quick:
            sample = requests[::len(requests) // params.arrivals]
            requests = [replace(each, due=each.due / 100, patience=0.2) for each in sample]
        setups = chosen(self.setups, params)
        results: Results = {}
        started: dict[str, tuple[int, list[Backend]]] = {}
        for setup in setups:
            ports, backends = self.start_pool(testbed)
            try:
                started[setup.name] = setup.start(testbed, ports).port, backends
            except LacksFeature as feature:
                results[setup.name] = Result([], lacks=str(feature))
        self.wait_for_pools(params)
        at_once = len(setups) if params.is_quick else self.at_once
        with concurrent.futures.ProcessPoolExecutor(at_once) as clients:
            runs = {name: clients.submit(send_all, port, requests, self.signals(backends))
                    for name, (port, backends) in started.items()}
        for name, run in runs.items():
            answers = run.result()
            if wrong := {answer.status for answer in answers} - {200, GAVE_UP, *REFUSALS}:
                raise InvalidRun(f"{name} answered with status {wrong.pop()}")
            figures = self.figures(answers, started[name][1])
            results[name] = Result([figures.pop(self.unit)], figures, self.more_is_better)
        return {setup.name: results[setup.name] for setup in setups}


class SurgeRow(OpenLoopRow):
    """Demand is twice the pool's capacity from a cold start, and then half of it."""
    unit = "% of capacity answered in time"
    more_is_better = True
    SURGE, END = 8, 26

    def requests(self) -> list[Request]:
        return [*arrivals(2 * self.capacity, 0, self.SURGE),
                *arrivals(self.capacity / 2, self.SURGE, self.END, seed=2)]

    def seconds_until_normal(self, answers: list[Answer]) -> float:
        """The trouble ends with the last second that loses over a twentieth of the calm demand."""
        dues = [answer.request.due for answer in answers if not answer.is_good]
        too_many = self.capacity / 2 / 20
        return max([0, *(due - self.SURGE for number, due in enumerate(dues, 1)
                         if number - bisect.bisect(dues, due - 1) > too_many)])

    def figures(self, answers: list[Answer], backends: list[Backend]) -> Figures:
        rate = good_per_second(answers, SETTLING, self.SURGE)
        good = [each for each in due_between(answers, SETTLING, self.SURGE) if each.is_good]
        return {self.unit: percent(rate, self.capacity), "answers/s": rate,
                "p50 ms": percentile_ms(good, 0.5), **most_held(backends),
                "s until normal": self.seconds_until_normal(answers),
                "% lost afterwards": percent_lost(due_between(answers, self.SURGE))}


class GunicornRow(SurgeRow):
    """The pool is one real gunicorn with sync workers. The model only gives its capacity."""
    models = [Model(slots=4, seconds=sleeper.SECONDS)]

    def start_pool(self, testbed: Testbed) -> tuple[list[int], list[Backend]]:
        port = testbed.free_port()
        shutil.copy(sleeper.__file__, testbed.folder)
        testbed.start("gunicorn", port, [
            program("gunicorn"), "--bind", f"{HOST}:{port}", "--workers", str(self.models[0].slots),
            "--chdir", str(testbed.folder), "sleeper:application"])
        return [port], []

    def wait_for_pools(self, params: Params) -> None:
        """gunicorn listens before it starts its workers, which it does up to 100 ms apart."""
        time.sleep(0 if params.is_quick else 1)


class FrozenRow(OpenLoopRow):
    """Demand is half of the pool's capacity. The first backend is stopped and later continued."""
    unit = "% lost from 4 s after the freeze"
    FREEZE, NOTICED, THAW, END = 2, 6, 14, 30

    def start_pool(self, testbed: Testbed) -> tuple[list[int], list[Backend]]:
        backends = [*start_backends(testbed, self.models[:1]),
                    *start_backends(testbed, self.models[1:], first_index=1)]
        return [backend.port for backend in backends], backends

    def requests(self) -> list[Request]:
        return arrivals(self.capacity / 2, 0, self.END)

    def signals(self, backends: list[Backend]) -> list[Signal]:
        return [Signal(self.FREEZE, backends[0].pid, signal.SIGSTOP),
                Signal(self.THAW, backends[0].pid, signal.SIGCONT)]

    def seconds_until_back(self, answers: list[Answer]) -> float:
        """The backend is back from the start of the first second in which it answers half of its
        share of the requests in time."""
        dues = [each.request.due for each in due_between(answers, self.THAW) if each.backend == 0]
        enough = self.capacity / 2 / len(self.models) / 2
        return next((due - self.THAW for number, due in enumerate(dues)
                     if bisect.bisect(dues, due + 1) - number >= enough), math.inf)

    def figures(self, answers: list[Answer], backends: list[Backend]) -> Figures:
        return {self.unit: percent_lost(due_between(answers, self.NOTICED, self.THAW)),
                "% lost before that": percent_lost(due_between(answers, self.FREEZE, self.NOTICED)),
                "% lost after the thaw": percent_lost(due_between(answers, self.THAW)),
                "s until it is back": self.seconds_until_back(answers)}


class SlowRow(OpenLoopRow):
    """The first backend is ten times slower. Demand is a sixth of the pool's capacity, and a
    quarter of that is more than the slow backend can do."""
    unit = "% lost"
    models = [replace(QUICK, seconds=10 * QUICK.seconds), QUICK, QUICK, QUICK]
    RATE, END = 400, 20

    def requests(self) -> list[Request]:
        return arrivals(self.RATE, 0, self.END)

    def figures(self, answers: list[Answer], backends: list[Backend]) -> Figures:
        return {self.unit: percent_lost(answers),
                "% lost in the second half": percent_lost(due_between(answers, self.END / 2)),
                "p99 ms": percentile_ms(answers, 0.99), **most_held(backends)}


class PriorityRow(OpenLoopRow):
    """Demand is five times the pool's capacity from a cold start, and checkout's is half of it."""
    unit = "% of high priority answered in time"
    more_is_better = True
    at_once = 3
    HIGH, END = "/checkout", 10

    def requests(self) -> list[Request]:
        return [*arrivals(self.capacity / 2, 0, self.END, self.HIGH),
                *arrivals(4.5 * self.capacity, 0, self.END, "/browse", seed=2)]

    def figures(self, answers: list[Answer], backends: list[Backend]) -> Figures:
        high = [answer for answer in answers if answer.request.path == self.HIGH]
        settled = due_between(high, SETTLING)
        return {self.unit: 100 - percent_lost(settled),
                "% with the first 2 s": 100 - percent_lost(high),
                "p99 ms": percentile_ms(settled, 0.99),
                "% of capacity answered in time":
                    percent(good_per_second(answers, SETTLING, self.END), self.capacity)}


class HedgeRow(OpenLoopRow):
    """The backends have slots to spare, so that a stall delays no other request."""
    unit = "p99.5 ms"
    models = [Model(slots=32, seconds=0.005, sigma=0, stall_share=0.01, stall_seconds=0.5)] * 4
    RATE, END = 400, 20

    def requests(self) -> list[Request]:
        return arrivals(self.RATE, 0, self.END)

    def figures(self, answers: list[Answer], backends: list[Backend]) -> Figures:
        settled = due_between(answers, SETTLING)
        extra = sum(backend.requests.value for backend in backends) - len(answers)
        return {self.unit: percentile_ms(settled, 0.995), "p50 ms": percentile_ms(settled, 0.5),
                "% more requests": percent(extra, len(answers)), "% lost": percent_lost(answers)}


class HealthyRow(OpenLoopRow):
    """The pool is about a quarter busy, with work that could be taken for a sign of overload."""
    unit = "requests refused"
    models = [Model(slots=16, seconds=0.020)] * 4
    END, BURST, BURST_EVERY, PATIENT = 20, 200, 4, 10
    # Each kind of request has its rate, and a request that stands for it.
    MIX = {"quick": (200, Request(0, PATIENT)),
           "slow": (8, Request(0, PATIENT, "/slow/50")),
           "long poll": (20, Request(0, PATIENT, "/poll/3")),
           "stream": (5, Request(0, PATIENT, "/stream/3")),
           "upload": (5, Request(0, PATIENT, upload_pieces=20)),
           "impatient and quick": (20, Request(0, 0.010)),
           "impatient and slow": (2, Request(0, 0.3, "/slow/50")),
           "abandoned long poll": (10, Request(0, PATIENCE, "/poll/30"))}

    def requests(self) -> list[Request]:
        bursts = [Request(due, self.PATIENT) for due in range(2, self.END, self.BURST_EVERY)]
        return bursts * self.BURST + [
            replace(request, due=due) for seed, (rate, request) in enumerate(self.MIX.values())
            for due in poisson(rate, 0, self.END, seed)]

    def figures(self, answers: list[Answer], backends: list[Backend]) -> Figures:
        patient = [answer for answer in answers if answer.request.patience == self.PATIENT]
        quick = [each for each in patient
                 if each.request.path == "/" and not each.request.upload_pieces]
        return {self.unit: sum(answer.status in REFUSALS for answer in answers),
                "requests": len(answers), "% of patient clients lost": percent_lost(patient),
                "p99 ms of quick requests": percentile_ms(quick, 0.99)}


def capped_haproxy(cap: int, *more: str, server: str = "") -> HAProxy:
    """A cap of twice a backend's slots keeps them busy. The queue's timeout leaves a request
    time for its answer before the client gives up."""
    return HAProxy("tuned", ("balance leastconn", "timeout queue 200ms", "option abortonclose",
                             "http-reuse always", *more), f"maxconn {cap} {server}")


def capped_nginx(cap: int, site: str = "", top: str = "", server: str = "max_fails=0") -> Nginx:
    """Only the commercial nginx has a queue, so here the cap must leave room for one in the
    backend."""
    return Nginx("tuned", "least_conn", f"max_conns={cap} {server}", site, top, keeps_alive=True)


def with_priorities(rest: str) -> Evenkeel:
    return Evenkeel(f"high and {rest}", listener={"routes": [
        {"match": {"path": PriorityRow.HIGH}, "pool": "app", "priority": "high"},
        {"pool": "app", "priority": rest}]})


OVERLOAD_ROWS: dict[str, OpenLoopRow] = {
    "overload-surge": SurgeRow((
        Evenkeel(), HAProxy(), capped_haproxy(8), Nginx(), capped_nginx(12))),
    "overload-surge-capped": SurgeRow((
        Evenkeel("cap of 4", backend={"max_connections": 4}),
        HAProxy("cap of 4", server="maxconn 4"), capped_haproxy(4),
        Nginx("cap of 4", server="max_conns=4"), capped_nginx(4))),
    "overload-frozen": FrozenRow((
        Evenkeel("tcp check", pool={"health": {"type": "tcp"}}),
        HAProxy("tcp check", server="check"),
        capped_haproxy(8, "timeout server 400ms", "retry-on response-timeout",
                       "option redispatch 1",
                       server="check observe layer7 error-limit 3 on-error mark-down"),
        Nginx(),
        capped_nginx(12, "proxy_read_timeout 400ms;", server="max_fails=3 fail_timeout=2s"))),
    "overload-slow": SlowRow((
        Evenkeel(), HAProxy(), capped_haproxy(8), Nginx(), capped_nginx(12))),
    "overload-priority": PriorityRow((
        with_priorities("normal"), with_priorities("low"), HAProxy(),
        capped_haproxy(8, "http-request set-priority-class int(-1) if { path /checkout }"),
        Nginx(),
        # nginx has no priorities, but a cap on the rest keeps room for checkout.
        capped_nginx(32, top="limit_conn_zone $server_port zone=rest:1m;",
                     site="location /browse { limit_conn rest 24; limit_conn_log_level info; "
                          "proxy_pass http://app; }"))),
    # Neither peer can hedge. The nearest is to abandon a slow try, and to try another backend.
    "overload-hedge": HedgeRow((
        Evenkeel("hedge", pool={"hedge": True}), Evenkeel(), HAProxy(),
        HAProxy("retry, no hedge", ("timeout server 20ms", "retry-on response-timeout",
                                    "option redispatch 1", "http-reuse always")),
        Nginx(),
        Nginx("retry, no hedge", server="max_fails=0", site="proxy_read_timeout 20ms;",
              keeps_alive=True))),
    "overload-gunicorn": GunicornRow((
        Evenkeel(), HAProxy(), capped_haproxy(8), Nginx(), capped_nginx(12))),
    # These caps leave room for the long polls and the bursts, and would still hold in a surge.
    "overload-healthy": HealthyRow((
        Evenkeel(), HAProxy(), capped_haproxy(128), Nginx(), capped_nginx(128))),
}
