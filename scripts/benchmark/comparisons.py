"""In these rows evenkeel and its peers take turns at the same work."""
import random
from dataclasses import dataclass, replace
from statistics import median
from typing import Callable, Iterator, TypeVar

from .builds import CONTROL, THIS_BUILD, EvenkeelBuild
from .h2load import PACE, PACED_CLIENTS, at_fixed_rate, describe_paced
from .load import Contestant, Params, Load, Requests, Result, Results, Wrk, bytes_per_idle_client
from .origin import Origin
from .servers import NGINXES, Job, Starter, bare_relay, evenkeel, h2o, haproxy
from .testbed import Server, Testbed, pin_beside_proxy, pin_to_cores

MANY_CLIENTS_TURN = 4  # A turn with many clients is this much longer, so that it serves them all.
LATENCY_TURN = 5  # A latency turn is this much longer, so that it has enough requests for a p99.
ROUNDS_PER_DIFFERENCE = 8
Item = TypeVar("Item")


def usual_peers(job: Job) -> tuple[Starter, ...]:
    return (haproxy, *NGINXES, h2o) if job.is_http else (haproxy, *NGINXES)


def has_floor(job: Job, work: Requests) -> bool:
    """The bare relay has one thread and only forwards. It opens a connection to the origin for each
    client, so it is no floor for an HTTP proxy that reuses those for short-lived clients."""
    does_more = any([job.is_tls, job.is_logged, job.cache_mib, job.rate, job.applications,
                     job.serves_files, job.is_fastcgi, job.rewrites, job.is_traced,
                     job.has_log_template, job.auth])
    reuses = job.is_http and "Connection: close" in work.headers
    return job.workers == 1 and not does_more and not reuses


def evenkeel_from(build: EvenkeelBuild) -> Starter:
    def start(testbed: Testbed, job: Job, origin: Origin) -> Server:
        testbed.build = build
        server = evenkeel(testbed, job, origin)
        testbed.build = THIS_BUILD
        return server
    return start


def other_builds(params: Params) -> list[EvenkeelBuild]:
    """The other build, if there is one, runs a second time as the control."""
    return [params.other, replace(params.other, name=CONTROL)] if params.other else []


def start_one(testbed: Testbed, params: Params, job: Job, start: Starter,
              without_root: bool = False) -> Contestant:
    testbed.without_root = False
    pin_beside_proxy(job.workers, params.is_core_shared)
    origin = Origin(testbed, job.many_clients, job.is_fastcgi, job.auth == "forward")
    testbed.without_root = without_root
    pin_to_cores(job.workers)
    proxy = start(testbed, job, origin)
    pin_beside_proxy(job.workers, params.is_core_shared)
    return Contestant(testbed, job, proxy, origin)


def start_all(testbed: Testbed, params: Params, job: Job, work: Requests,
              peers: tuple[Starter, ...], without_root: bool = False) -> list[Contestant]:
    """The control comes last. It repeats the other build, or else the first peer."""
    peers = peers or usual_peers(job)
    rivals = [*peers, bare_relay] if has_floor(job, work) else [*peers]
    if not params.has_peers:
        rivals = []
    if params.other:
        rivals = [evenkeel_from(params.other), *rivals]
    contestants = [start_one(testbed, params, job, start, without_root)
                   for start in (evenkeel, *rivals, *rivals[:1])]
    if rivals:
        contestants[-1].proxy.name = CONTROL
    for contestant in contestants:
        contestant.verify(work)
    return contestants


def turn_length(params: Params, contestants: list[Contestant]) -> float:
    """More than four contestants share the time that four would take."""
    return params.seconds * min(1, 4 / len(contestants))


def turns(items: list[Item], rounds: int) -> Iterator[Item]:
    order = random.Random(0)
    for _ in range(rounds):
        yield from order.sample(items, len(items))


@dataclass(frozen=True)
class CpuRow:
    work: Requests
    job: Job = Job()
    without_root: bool = False
    peers: tuple[Starter, ...] = ()  # The default is the usual peers for the job.
    load: Callable[[Contestant, Requests], Load] = Wrk

    @property
    def unit(self) -> str:
        return "CPU s/GB" if self.work.per_gigabyte else "CPU µs/request"

    def run(self, testbed: Testbed, params: Params) -> Results:
        contestants = start_all(testbed, params, self.job, self.work, self.peers, self.without_root)
        results = self.measure(contestants, params)
        for contestant in contestants:
            contestant.verify_hits()
            contestant.verify_service(self.work)
        return results

    def measure(self, contestants: list[Contestant], params: Params) -> Results:
        rounds, seconds = params.rounds, turn_length(params, contestants)
        if self.job.many_clients:
            rounds, seconds = max(1, rounds // MANY_CLIENTS_TURN), seconds * MANY_CLIENTS_TURN
        notes = [self.warm_up(contestant, params) for contestant in contestants]
        loads = [self.start_load(contestant, params) for contestant in contestants]
        for load in turns(loads, rounds + 1):
            load.take_reading()
            load.run_for(seconds)
        for load in loads:
            load.finish()
        for contestant in contestants:
            contestant.verify_log()
        return {load.proxy.name: Result(load.costs(), each) for load, each in zip(loads, notes)}

    def warm_up(self, contestant: Contestant, params: Params) -> dict[str, float]:
        """The warm-up gives the rates and latencies, since pauses between turns would spoil
        them."""
        if self.job.many_clients or params.is_quick:
            return {}  # Connecting the clients twice takes too long.
        load = self.load(contestant, self.work)
        load.ramp_up(params.warm_up)
        return load.finish()

    def start_load(self, contestant: Contestant, params: Params) -> Load:
        larger = replace(self.work, connections=params.max_clients, streams=1)
        load = self.load(contestant, larger if self.job.many_clients else self.work)
        load.ramp_up(params.warm_up / 2)
        return load


@dataclass(frozen=True)
class LogCostRow:
    """This is what a log adds to a row: each proxy runs both with its log and without."""
    logged: CpuRow
    unit: str = "CPU µs/line"

    def run(self, testbed: Testbed, params: Params) -> Results:
        row = self.logged
        with_log = start_all(testbed, params, row.job, row.work, row.peers)
        without = start_all(testbed, params, replace(row.job, is_logged=False), row.work, row.peers)
        for contestant in without:
            contestant.proxy.name += " without"
        results = row.measure(with_log + without, params)
        return {name: Result(differences(results[name], results[f"{name} without"]))
                for name in (contestant.proxy.name for contestant in with_log)}


def differences(more: Result, less: Result) -> list[float]:
    """One round's difference is mostly noise, so each figure is the median of several."""
    rounds = [one - other for one, other in zip(more.costs, less.costs)]
    return [median(rounds[start:start + ROUNDS_PER_DIFFERENCE])
            for start in range(0, len(rounds), ROUNDS_PER_DIFFERENCE)]


@dataclass(frozen=True)
class LatencyRow:
    work: Requests
    job: Job
    peers: tuple[Starter, ...]
    unit: str = f"p99 ms at {PACED_CLIENTS * PACE:,} requests/s"

    def run(self, testbed: Testbed, params: Params) -> Results:
        contestants = start_all(testbed, params, self.job, self.work, self.peers)
        runs: dict[str, list[list[tuple[int, int]]]] = {each.proxy.name: [] for each in contestants}
        seconds = turn_length(params, contestants) * LATENCY_TURN
        for contestant in turns(contestants, max(1, params.rounds // 4)):
            runs[contestant.proxy.name].append(at_fixed_rate(contestant, self.work, seconds))
            contestant.verify_hits()
        return {name: describe_paced(name, each, seconds) for name, each in runs.items()}


@dataclass(frozen=True)
class MemoryRow:
    job: Job = Job()
    unit: str = "bytes/idle client"

    def run(self, testbed: Testbed, params: Params) -> Results:
        results: Results = {}
        peers = usual_peers(self.job) if params.has_peers else ()
        for start in (evenkeel, *map(evenkeel_from, other_builds(params)), *peers):
            contestant = start_one(testbed, params, self.job, start)
            results[contestant.proxy.name] = bytes_per_idle_client(contestant, params.idle_clients)
            contestant.proxy.stop()
        return results
