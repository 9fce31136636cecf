"""Sends mixed traffic and checks every response, during a seeded schedule of reloads and faults."""
import argparse
import collections
import contextlib
import pathlib
import random
import select
import sys
import tempfile
import threading
import time
import traceback

from harness.daemon import IS_SANITIZED, recent_logs
from harness.net import PATIENCE
from soak.clients import KINDS
from soak.world import World

EVENTS = {World.reload: 12, World.reload_a_bad_file: 1, World.purge: 5, World.upgrade: 2,
          World.kill_backend: 1, World.reset_backend: 1, World.freeze_backend: 2,
          World.kill_redis: 1, World.freeze_redis: 1, World.break_dns: 1, World.change_dns: 3}
WARM_UP = 4
SPARE_MEMORY = 3 << 20
SPARE_DESCRIPTORS = 3  # each worker's connection to Redis is made when it is first needed


class Traffic:
    def __init__(self, world, seed):
        self.world, self.seed = world, seed
        self.served, self.explained = collections.Counter(), collections.Counter()
        self.problems = []

    def keep_asking(self, kind, chance, is_over):
        while not is_over.is_set() and not self.problems:
            began = time.monotonic()
            try:
                for _ in kind(self.world, chance):
                    self.served[kind.__name__] += 1
                    began = time.monotonic()
            except Exception as failure:
                may_be = isinstance(failure, OSError) and not isinstance(failure, TimeoutError)
                if may_be and self.world.is_explained(began, time.monotonic()):
                    self.explained[kind.__name__] += 1
                else:
                    self.problems.append(f"{time.strftime('%T')} {traceback.format_exc()}")

    @contextlib.contextmanager
    def flowing(self):
        is_over = threading.Event()
        threads = [threading.Thread(target=self.keep_asking,
                                    args=[kind, random.Random(self.seed + number), is_over])
                   for number, kind in enumerate(KINDS * 2)]
        for thread in threads:
            thread.start()
        try:
            yield
        finally:
            is_over.set()
            for thread in threads:
                thread.join()


def follow_schedule(world, traffic, seconds):
    """Causes random events. The second half has no upgrade, since a new process would hide a
    leak."""
    done = collections.Counter()
    began = time.monotonic()
    while (passed := time.monotonic() - began) < seconds and not traffic.problems:
        event, = world.random.choices(list(EVENTS), list(EVENTS.values()))
        if event != World.upgrade or passed < seconds / 2:
            event(world)
            done[event.__name__] += 1
            time.sleep(world.random.uniform(0, 0.5))
    return done


def soak(world, seconds, seed):
    traffic = Traffic(world, seed)
    with traffic.flowing():
        time.sleep(WARM_UP)
    descriptors, memory = world.come_to_rest()
    with traffic.flowing():
        events = follow_schedule(world, traffic, seconds)
    print(f"events: {dict(events)}\nserved: {dict(traffic.served)}\n"
          f"failed while a backend was killed or reset: {dict(traffic.explained)}")
    assert not traffic.problems, "\n".join(traffic.problems[:3])
    assert len(traffic.served) == len(set(KINDS)), "some kind of traffic was never served"

    last_descriptors, last_memory = world.come_to_rest()
    print(f"descriptors: {descriptors}, then {last_descriptors}; "
          f"resident KiB: {memory >> 10}, then {last_memory >> 10}")
    assert last_descriptors <= descriptors + SPARE_DESCRIPTORS
    assert IS_SANITIZED or last_memory <= memory + SPARE_MEMORY
    for old in world.daemon.successors[:-1]:
        assert select.select([old], [], [], PATIENCE)[0], "an old process has not exited"


def main():
    parser = argparse.ArgumentParser(prog="scripts/soak [plain|address|thread]",
                                     description=__doc__)
    parser.add_argument("--minutes", type=float, default=30)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="ek") as folder, contextlib.ExitStack() as stack:
        def own(thing):
            stack.callback(thing.stop)
            return thing
        try:
            soak(World(pathlib.Path(folder), own, random.Random(options.seed)),
                 options.minutes * 60, options.seed)
        except Exception as failure:
            for path, log in recent_logs().items():
                failure.add_note(f"end of {path}:\n{log}")
            raise
    print("soak: clean")


if __name__ == "__main__":
    sys.exit(main())
