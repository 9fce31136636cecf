"""These rows measure the cache's hit ratio, the time of a purge, and its resident memory."""
import collections
import contextlib
import io
import itertools
import json
import pathlib
import random
import re
import socket
import time
from typing import Any, Iterable, Iterator

from .load import Params, Result, Results
from .origin import OBJECT_SIZES, Origin, object_path
from .scale import ask, wait_until_ready
from .servers import CACHE, MIB, Job, evenkeel
from .testbed import ALL_CORES, HOST, TIMEOUT, Server, Testbed, InvalidRun, pin_to_cores

PIPELINE = 32  # A connection sends this many requests at once.
ZIPF_EXPONENT = 0.9
HIT = re.compile(rb"\ncache-status:[^\r]*; *hit\b")
BODY = {size: b"x" * size for size in OBJECT_SIZES}


def read_object(answers: io.BufferedReader, path: str) -> bool:
    """The next answer must be that object, whole. The result is whether it was a hit."""
    lines = []
    while (line := answers.readline()).strip():
        lines.append(line)
    head, size = b"".join(lines).lower(), int(path.split("/")[2])
    if not (head.startswith(b"http/1.1 200") and f"\nx-object: {path}\r".encode() in head and
            b"\ncontent-length: %d\r" % size in head and answers.read(size) == BODY[size]):
        raise InvalidRun(f"{path} got a wrong answer, with the head {head!r}")
    return HIT.search(head) is not None


def fetch_objects(proxy: Server, paths: Iterable[str], connections: int = 1) -> int:
    """The result is the number of answers whose Cache-Status does not tell of a hit."""
    remaining, misses = iter(paths), 0
    with contextlib.ExitStack() as stack:
        clients = [stack.enter_context(socket.create_connection((HOST, proxy.port), TIMEOUT))
                   for _ in range(connections)]
        answers = [stack.enter_context(client.makefile("rb")) for client in clients]
        while any(batches := [list(itertools.islice(remaining, PIPELINE)) for _ in clients]):
            for client, batch in zip(clients, batches):
                client.sendall("".join(f"GET {path} HTTP/1.1\r\nHost: {HOST}:{proxy.port}\r\n\r\n"
                                       for path in batch).encode())
            for each, batch in zip(answers, batches):
                misses += sum(not read_object(each, path) for path in batch)
    return misses


def cache_stats(testbed: Testbed, daemon: Server) -> Any:
    return json.loads(ask(testbed, daemon, "stats json"))["caches"][CACHE]


def zipf(seed: int, catalogue: int, count: int) -> list[int]:
    weights = [rank ** -ZIPF_EXPONENT for rank in range(1, catalogue + 1)]
    return random.Random(seed).choices(range(catalogue), weights, k=count)


class Cache:
    """This class starts a daemon with an empty cache, and its origin."""

    def __init__(self, testbed: Testbed, mib: int, workers: int, disk_mib: int = 0) -> None:
        pin_to_cores(len(ALL_CORES))
        self.testbed = testbed
        self.origin = Origin(testbed)
        job = Job(is_http=True, cache_mib=mib, disk_mib=disk_mib, workers=workers)
        self.daemon = evenkeel(testbed, job, self.origin)
        wait_until_ready(testbed, self.daemon)

    def held(self, figure: str) -> int:
        return int(cache_stats(self.testbed, self.daemon)[figure])

    def resident(self, figure: str = "VmRSS") -> int:
        words = pathlib.Path(f"/proc/{self.daemon.process.pid}/status").read_text().split()
        return int(words[words.index(f"{figure}:") + 1]) * 1024

    def fetch(self, paths: Iterable[str], connections: int = 1) -> int:
        """The result is the number of misses, on which Cache-Status and the origin must agree."""
        before = self.origin.requests()
        misses = fetch_objects(self.daemon, paths, connections)
        if (asked := self.origin.requests() - before) != misses:
            raise InvalidRun(f"Cache-Status told of {misses} misses, but the origin had {asked}")
        return misses


def lru_misses(periods: list[list[str]], capacity: int) -> list[int]:
    held: collections.OrderedDict[str, None] = collections.OrderedDict()

    def is_miss(path: str) -> bool:
        was_held = path in held
        held[path] = None
        held.move_to_end(path)
        if len(held) > capacity:
            held.popitem(last=False)
        return not was_held

    return [sum(map(is_miss, period)) for period in periods]


class HitRatioRow:
    """The model holds the most objects that the daemon was seen to. The first period warms both."""
    unit = "% missed"
    SIZE_MIB, OBJECT_SIZE, CATALOGUE = 32, 10240, 50000
    # A period has this many popular requests, and then a scan of more than the cache holds.
    POPULAR, SCAN = 16000, 4000

    def period(self, number: int) -> list[str]:
        popular = zipf(number, self.CATALOGUE, self.POPULAR)
        scan = [f"scan-{number}-{n}" for n in range(self.SCAN)]
        return [object_path(self.OBJECT_SIZE, name) for name in [*popular, *scan]]

    def run(self, testbed: Testbed, params: Params) -> Results:
        cache = Cache(testbed, self.SIZE_MIB, workers=1)
        periods = [self.period(number) for number in range(1 + max(1, params.rounds // 10))]
        misses, capacity = [], 0
        for period in periods:
            misses.append(0)
            for start in range(0, len(period), 1000):
                misses[-1] += cache.fetch(period[start:start + 1000])
                capacity = max(capacity, cache.held("objects"))

        def result(counts: list[int]) -> Result:
            shares = [100 * count / (self.POPULAR + self.SCAN) for count in counts[1:]]
            return Result(shares, {"% hit": 100 - sum(shares) / len(shares), "objects": capacity})

        return {"evenkeel": result(misses), "modelled LRU": result(lru_misses(periods, capacity))}


class TaggedObjects:
    """These are small objects. Those of one tag are spread evenly among the rest."""
    PER_TAG = 100

    def __init__(self, count: int) -> None:
        self.tags = count // self.PER_TAG
        self.count = self.tags * self.PER_TAG

    def paths(self, numbers: Iterable[int]) -> Iterator[str]:
        return (object_path(128, number, f"tag-{number % self.tags}") for number in numbers)

    def time_purges(self, cache: Cache, rounds: int) -> Result:
        """The time is the whole command's, in ms."""
        spared, *purged = random.Random(0).sample(range(self.tags), min(self.tags, 1 + rounds))
        times = []
        for tag in purged:
            began = time.monotonic()
            reply = ask(cache.testbed, cache.daemon, f"cache purge {CACHE} tag tag-{tag}")
            times.append((time.monotonic() - began) * 1e3)
            if reply.strip() != b"purged %d objects" % self.PER_TAG:
                raise InvalidRun(f"a purge got {reply!r}")
            if cache.fetch(self.paths(range(tag, self.count, self.tags))) != self.PER_TAG:
                raise InvalidRun("a purged object was served")
        if cache.fetch(self.paths(range(spared, self.count, self.tags))):
            raise InvalidRun("a purge took objects of another tag")
        return Result(times, {"at worst": max(times), "objects": self.count})


class PurgeRow:
    unit = f"ms to purge a tag of {TaggedObjects.PER_TAG} objects"
    OBJECTS = 1_000_000

    def run(self, testbed: Testbed, params: Params) -> Results:
        objects = TaggedObjects(round(self.OBJECTS * params.cache_share))
        cache = Cache(testbed, 2048, workers=2)
        cache.fetch(objects.paths(range(objects.count)), connections=32)
        if (held := cache.held("objects")) != objects.count:
            raise InvalidRun(f"the cache holds {held} of {objects.count} objects")
        return {"evenkeel": objects.time_purges(cache, params.rounds)}


class CacheMemoryRow:
    """The sizes shift from phase to phase, which is what fragments a heap."""
    unit = "resident growth / size"
    SIZE_MIB, MIN_MIB, WORKERS = 256, 16, 4
    PHASES = [OBJECT_SIZES[:5], OBJECT_SIZES[5:], OBJECT_SIZES[2:6], OBJECT_SIZES]

    def overfill(self, phase: int, size: int) -> Iterator[str]:
        """Each object is asked for twice, since a full cache may turn away what it has seen
        once."""
        choice, total = random.Random(phase).choice, 0
        while total < 1.5 * size:
            length = choice(self.PHASES[phase])
            yield from [object_path(length, f"{phase}-{total}")] * 2
            total += length

    def run(self, testbed: Testbed, params: Params) -> Results:
        mib = max(self.MIN_MIB, round(self.SIZE_MIB * params.cache_share))
        cache, size = Cache(testbed, mib, self.WORKERS), mib * MIB
        empty, growths = cache.resident(), []
        for phase in range(len(self.PHASES)):
            cache.fetch(self.overfill(phase, size), connections=4 * self.WORKERS)
            growths.append((cache.resident() - empty) / size)
            if not size / 2 <= (held := cache.held("bytes")) <= size:
                raise InvalidRun(f"an overfilled cache of {size} bytes says that it holds {held}")
        return {"evenkeel": Result([max(growths)], {
            "at the peak": (cache.resident("VmHWM") - empty) / size,
            "by its own count": cache.held("bytes") / size, "MiB when empty": empty / MIB})}
