"""These rows measure a cache that is larger than memory: its hits, its hit ratio and its start."""
import contextlib
import http.client
import os
import random
import signal
import subprocess
import time
from dataclasses import dataclass
from statistics import mean
from typing import Callable, cast

from .builds import THIS
from .caching import Cache, TaggedObjects, cache_stats, fetch_objects, zipf
from .comparisons import CpuRow, start_all, start_one
from .load import Contestant, Params, Requests, Result, Results
from .origin import object_path
from .servers import MIB, NGINXES, Job, evenkeel
from .testbed import HOST, TIMEOUT, InvalidRun, Server, Testbed, program

WORKING_SET = 10  # The objects' bodies add up to this many times the cache's memory.


def wait_for(is_done: Callable[[], object], what: str, seconds: float = TIMEOUT) -> None:
    deadline = time.monotonic() + seconds
    while not is_done():
        if time.monotonic() > deadline:
            raise InvalidRun(f"waited {seconds} s for {what}")
        time.sleep(0.002)


def is_evenkeel(contestant: Contestant) -> bool:
    return (contestant.testbed.folder / f"{contestant.proxy.port}.sock").exists()


def wait_until_written(testbed: Testbed, daemon: Server) -> None:
    wait_for(lambda: not cache_stats(testbed, daemon)["disk_unwritten"], "objects to be written")


def count_misses(contestant: Contestant, paths: list[str]) -> int:
    before = contestant.origin.requests()
    fetch_objects(contestant.proxy, paths)
    if is_evenkeel(contestant):
        wait_until_written(contestant.testbed, contestant.proxy)
    return contestant.origin.requests() - before


class DiskHitRow:
    """The keys are uniformly random, so memory can hold only a tenth of what is asked for. The
    files are in the page cache."""
    unit = "CPU µs/request"
    SIZE_MIB, MIN_MIB, OBJECT_SIZE = 32, 2, 102400
    MAX_MISSES = 0.001
    MIN_FROM_DISK = 0.85

    def fill(self, contestant: Contestant, count: int) -> int:
        """The result is the number of requests that the origin has had."""
        paths = [object_path(self.OBJECT_SIZE, number) for number in range(count)]
        wait_for(lambda: not count_misses(contestant, paths),
                 f"{contestant.proxy.name} to hold the working set")
        return contestant.origin.requests()

    def share_from_disk(self, contestant: Contestant) -> float:
        stats = cache_stats(contestant.testbed, contestant.proxy)
        share = float(stats["disk_hits"] / stats["requests_by_result"]["hit"])
        if share < self.MIN_FROM_DISK:
            raise InvalidRun(f"only {share:.0%} of {contestant.proxy.name}'s hits were from disk")
        return share

    def run(self, testbed: Testbed, params: Params) -> Results:
        mib = max(self.MIN_MIB, round(self.SIZE_MIB * params.cache_share))
        work = Requests(object_path(self.OBJECT_SIZE),
                        objects=WORKING_SET * mib * MIB // self.OBJECT_SIZE)
        job = Job(is_http=True, is_bulk=True, cache_mib=mib, disk_mib=2 * WORKING_SET * mib)
        contestants = start_all(testbed, params, job, work, NGINXES)
        fetched = [self.fill(contestant, work.objects) for contestant in contestants]
        if not params.is_quick:
            os.sync()  # Otherwise the kernel would write the files during the turns.
        results = CpuRow(work, job).measure(contestants, params)
        for contestant, before in zip(contestants, fetched):
            name, misses = contestant.proxy.name, contestant.origin.requests() - before
            if misses > self.MAX_MISSES * work.objects:
                raise InvalidRun(f"{name} had {misses} misses after its cache was filled")
            if is_evenkeel(contestant):
                results[name].notes["% from disk"] = 100 * self.share_from_disk(contestant)
        return results


def disk_usage(contestant: Contestant) -> int:
    """du fails if a file is deleted under it, and still prints the sum of the others."""
    folder = contestant.testbed.folder / f"{contestant.proxy.port}.cache"
    return int(subprocess.run([program("du"), "-sB1", folder], capture_output=True)
               .stdout.split()[0])


def wake_cache_manager(nginx: Contestant) -> None:
    """nginx looks at max_size only every ten seconds, in which a whole trace could pass. A reload
    keeps the cache and starts a new manager, which looks at once."""
    def stored() -> int:
        total = 0
        for file in nginx.testbed.folder.glob(f"{nginx.proxy.port}.cache/*/*"):
            with contextlib.suppress(FileNotFoundError):
                total += 512 * file.stat().st_blocks
        return total

    if stored() > nginx.job.disk_mib * MIB:
        old = nginx.proxy.processes()[1:]
        nginx.proxy.process.send_signal(signal.SIGHUP)
        wait_for(lambda: not any(process.exists() for process in old), "nginx to reload")
        wait_for(lambda: stored() <= nginx.job.disk_mib * MIB, "nginx to keep to max_size")


@dataclass(frozen=True)
class DiskHitRatioRow:
    """Every contestant gets the same trace and the same bound. The first period warms them."""
    disk_per_size: int
    unit: str = "% missed"
    SIZE_MIB, MIN_MIB, OBJECT_SIZE = 16, 2, 10240
    STEPS = 10  # The disk is measured after each of a period's steps.

    def follow(self, contestant: Contestant, periods: list[list[str]], steps: int) -> Result:
        shares, most = [], 0
        for period in periods:
            misses, length = 0, -(-len(period) // steps)
            for start in range(0, len(period), length):
                misses += count_misses(contestant, period[start:start + length])
                most = max(most, disk_usage(contestant))
                if not is_evenkeel(contestant):
                    wake_cache_manager(contestant)
            shares.append(100 * misses / len(period))
        if is_evenkeel(contestant) and most > contestant.job.disk_mib * MIB:
            raise InvalidRun(f"{contestant.proxy.name} had {most} bytes on disk")
        return Result(shares[1:], {"% hit": 100 - mean(shares[1:]),
                                   "MiB on disk at most": most / MIB,
                                   "MiB allowed": contestant.job.disk_mib})

    def run(self, testbed: Testbed, params: Params) -> Results:
        mib = max(self.MIN_MIB, round(self.SIZE_MIB * params.cache_share))
        job = Job(is_http=True, is_bulk=True, cache_mib=mib, disk_mib=self.disk_per_size * mib)
        catalogue = WORKING_SET * mib * MIB // self.OBJECT_SIZE
        periods = [[object_path(self.OBJECT_SIZE, name)
                    for name in zipf(number, catalogue, catalogue // 2)]
                   for number in range(1 + max(1, params.rounds // 10))]
        contestants = [start_one(testbed, params, job, start)
                       for start in (evenkeel, *(NGINXES if params.has_peers else ()))]
        return {each.proxy.name: self.follow(each, periods, 1 if params.is_quick else self.STEPS)
                for each in contestants}


class DiskStartRow:
    """A daemon starts on a folder that another has filled, and whose names the kernel has cached.
    The memory is the growth over a daemon with an empty folder."""
    unit = "ms"
    OBJECTS, QUICK_OBJECTS, BATCH = 1_000_000, 2000, 20_000
    SIZE_MIB, DISK_MIB = 256, 8192
    LONGEST_LOAD = 600

    def fill(self, cache: Cache, objects: TaggedObjects) -> None:
        for first in range(0, objects.count, self.BATCH):
            cache.fetch(objects.paths(range(objects.count)[first:first + self.BATCH]), 32)
            wait_until_written(cache.testbed, cache.daemon)
        cache.daemon.process.terminate()
        cache.daemon.process.wait(TIMEOUT)

    def is_stored(self, cache: Cache, path: str) -> bool:
        with contextlib.closing(http.client.HTTPConnection(HOST, cache.daemon.port,
                                                           TIMEOUT)) as client:
            client.request("GET", path, headers={"Cache-Control": "only-if-cached"})
            return client.getresponse().status == 200

    def run(self, testbed: Testbed, params: Params) -> Results:
        objects = TaggedObjects(self.QUICK_OBJECTS if params.is_quick else self.OBJECTS)
        cache = Cache(testbed, self.SIZE_MIB, workers=2, disk_mib=self.DISK_MIB)
        empty, old = cache.daemon.resident_bytes(), cache.daemon
        self.fill(cache, objects)

        began, draw = time.monotonic(), random.Random(0)
        probes = objects.paths(iter(lambda: draw.randrange(objects.count), None))
        cache.daemon = testbed.start(old.name, old.port, cast(list[str], old.process.args))
        times = {}
        for event, has_come in {"first answer": lambda: self.is_stored(cache, "/none") is False,
                                "first hit": lambda: self.is_stored(cache, next(probes)),
                                "load": lambda: not cache.held("disk_loading")}.items():
            wait_for(has_come, f"the {event}", self.LONGEST_LOAD)
            times[f"{THIS} {event}"] = Result([(time.monotonic() - began) * 1e3])
        if (held := cache.held("disk_objects")) != objects.count:
            raise InvalidRun(f"the disk holds {held} of {objects.count} objects")
        times[f"{THIS} load"].notes = {
            "resident bytes/object": (cache.daemon.resident_bytes() - empty) / held,
            "by its own count": cache.held("disk_index_bytes") / held}
        return times | {f"{THIS} purge of a tag": objects.time_purges(cache, params.rounds)}
