"""After a crash, a full disk or damage to its files, a cache serves nothing damaged or purged."""
import concurrent.futures
import contextlib
import os
import random
import shutil

import pytest

from harness.cache import FRESH, cache_stats
from harness.disk_cache import (FileOrigin, assert_same, content, disk_usage, fetch_checked,
                                file_with, fill, flip_a_bit, is_hit, missing, object_files, on_disk,
                                settle)
from harness.files import drop_from_page_cache
from harness.net import connect, wait_until
from harness.pressure import MIB, with_disk
from harness.web import fetch, read_body, read_message_head, request_bytes

THRICE_SIZE = [f"/100000/{number}" for number in range(31)]


@pytest.fixture
def origin(own):
    origin = own(FileOrigin())
    origin.headers = {**FRESH, "X-Note": "a header", "Cache-Tag": "t"}
    return origin


def flip_and_keep_the_times(path, other):
    before = path.stat()
    flip_a_bit(path, -20)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def replace_with_a_pipe(path, other):
    path.unlink()
    os.mkfifo(path)


# Each gets the file to damage, and the sound file of another object of the same size.
DAMAGE = {
    "first byte": lambda path, other: flip_a_bit(path, 0),
    "lifetime": lambda path, other: flip_a_bit(path, len("evenkeel-cache 2\n") + 3 * 8),
    "header": lambda path, other: flip_a_bit(path, path.read_bytes().index(b"a header")),
    "body": lambda path, other: flip_a_bit(path, -100),
    "body, with the old times": flip_and_keep_the_times,
    "checksum": lambda path, other: flip_a_bit(path, -1),
    "one byte short": lambda path, other: os.truncate(path, path.stat().st_size - 1),
    "one byte long": lambda path, other: os.truncate(path, path.stat().st_size + 1),
    "emptied": lambda path, other: os.truncate(path, 0),
    "zeroed": lambda path, other: path.write_bytes(bytes(path.stat().st_size)),
    "another object's": lambda path, other: shutil.copyfile(other, path),
    "deleted": lambda path, other: path.unlink(),
    "a pipe": replace_with_a_pipe,
}


@pytest.mark.parametrize("size", [500, 100_000])
@pytest.mark.parametrize("when", ["stopped", "running", "running, not in the page cache"])
def test_a_damaged_file_is_a_miss_and_is_replaced(start, restart, folder, origin, when, size):
    victims = {f"/{size}/{number:02}": damage for number, damage in enumerate(DAMAGE.values())}
    spared = f"/{size}/ok"
    daemon = start(on_disk(origin))
    fill(daemon, [spared, *victims])
    daemon.stop()
    files = {target: file_with(folder, content(target)) for target in [spared, *victims]}
    if when != "stopped":
        daemon = restart(daemon)
    for target, damage in victims.items():
        damage(files[target], files[spared])
        if "page cache" in when and files[target].is_file():
            drop_from_page_cache(files[target])
    if when == "stopped":
        daemon = restart(daemon)
    assert missing(daemon, [spared]) == []
    for target in victims:
        assert missing(daemon, [target]) == [target]
        settle(daemon)  # memory cannot hold them all for a slow writer
    assert settle(daemon)["damaged_files"] >= len(DAMAGE) - 2
    assert missing(restart(daemon), [spared, *victims]) == []


def test_a_file_that_was_found_sound_is_checked_again_once_it_changes(start, folder, origin):
    daemon = start(on_disk(origin))
    fill(daemon, THRICE_SIZE)
    only_on_disk = []
    for target in THRICE_SIZE:
        before = cache_stats(daemon)["disk_hits"]
        assert missing(daemon, [target]) == []
        only_on_disk += [target] * (cache_stats(daemon)["disk_hits"] - before)
    victims = only_on_disk[-10:]
    for target in victims:
        flip_and_keep_the_times(file_with(folder, content(target)), None)
    assert len(missing(daemon, victims)) == cache_stats(daemon)["damaged_files"] > 0


def test_a_file_that_is_cut_under_a_reader_never_looks_whole(start, restart, folder, own, origin):
    target = f"/{7 * MIB}/a"  # more than the sockets between the daemon and a client hold
    daemon = start(on_disk(origin, size=16 * MIB, max_object=8 * MIB))
    fill(daemon, [target])
    daemon = restart(daemon)
    client = own(connect(daemon.address))
    client.sendall(request_bytes(target))
    assert is_hit(head := read_message_head(client))
    os.truncate(*object_files(folder), 6 * MIB)
    with contextlib.suppress(ConnectionError):
        assert_same(read_body(client, head).body, content(target))
    fetch_checked(daemon, target)


def test_a_purge_leaves_no_damaged_file_to_be_mended(start, restart, folder, origin):
    """A read may fail once and succeed later, so a file that cannot be read must go."""
    daemon = start(on_disk(origin))
    fill(daemon, ["/500/a"])
    daemon = restart(daemon)
    flip_a_bit(*object_files(folder), 0)
    assert daemon.ask("cache purge edge tag t").startswith("purged")
    assert not object_files(folder)


@pytest.mark.parametrize("what", ["cache", "cache/objects-1"])
def test_a_folder_that_is_deleted_costs_only_its_objects(start, restart, folder, origin, what):
    daemon = start(on_disk(origin))
    fill(daemon, THRICE_SIZE[:5])
    daemon = restart(daemon)
    shutil.rmtree(folder / what)
    assert missing(daemon, THRICE_SIZE[:5]) == THRICE_SIZE[:5]
    settle(daemon)
    assert missing(daemon, THRICE_SIZE[:5]) == []
    daemon = restart(daemon)
    fill(daemon, THRICE_SIZE)
    assert missing(daemon, THRICE_SIZE) == []


def test_files_of_others_are_left_alone(start, restart, folder, origin):
    daemon = start(on_disk(origin))
    fill(daemon, ["/500/a"])
    beside = object_files(folder)[0].parent
    notes = [place / name for place in (beside, beside.parent, folder / "cache")
             for name in ("notes.txt", "notes.object")]
    for path in notes:
        path.write_text("not ours")
    assert restart(daemon).ask("cache purge edge all") == "purged 1 object\n"
    assert [path.read_text() for path in notes] == ["not ours"] * len(notes)


@pytest.mark.parametrize("words", ["url http://test/500/a", "prefix http://test/", "tag t", "all"])
def test_a_purge_takes_an_object_that_is_being_written(start, restart, folder, origin, faults,
                                                       words):
    daemon = start(on_disk(origin), **faults.options)
    with concurrent.futures.ThreadPoolExecutor(1) as thread, faults.stalled("writev"):
        fetch_checked(daemon, "/500/a")
        wait_until(faults.held_calls)
        purge = thread.submit(daemon.ask, f"cache purge edge {words}")
        concurrent.futures.wait([purge], 0.02)  # The test holds whether or not it has begun.
    assert purge.result() == "purged 1 object\n"
    assert missing(daemon, ["/500/b"]) and settle(daemon)["disk_objects"] == 1
    daemon.kill()
    assert missing(restart(daemon), ["/500/a", "/500/b"]) == ["/500/a"]


def test_kills_among_writes_and_purges_leave_nothing_wrong(start, restart, folder, origin):
    targets = [f"/{size}/{number}" for size in (500, 120_000, 300_000) for number in range(8)]

    def check(daemon, target, oldest, **headers):
        response = fetch(daemon.address, target, headers=headers)
        version = int(response["ETag"].strip('"'))
        assert version >= oldest, f"{target} had been purged"
        assert_same(response.body, content(target, version))
        return is_hit(response)

    def visit(daemon, seed):
        draw = random.Random(seed)
        try:
            while True:
                check(daemon, draw.choice(targets), 0)
        except (ConnectionError, AssertionError) as failure:
            assert isinstance(failure, ConnectionError) or "connection closed" in str(failure)
    daemon, hits = start(on_disk(origin, disk_size=4 * MIB)), 0
    for turn, words in enumerate(["all", "tag t", "prefix http://test/"] * 2):
        with concurrent.futures.ThreadPoolExecutor(3) as threads:
            visits = [threads.submit(visit, daemon, 3 * turn + seed) for seed in range(3)]
            try:
                goal = daemon.listener()["requests"] + 10
                wait_until(lambda: daemon.listener()["requests"] > goal)
                origin.version += 1
                assert daemon.ask(f"cache purge edge {words}").startswith("purged")
                goal = daemon.listener()["requests"] + 4 * turn
                wait_until(lambda: daemon.listener()["requests"] >= goal)
            finally:
                daemon.kill()
        for each in visits:
            each.result()
        daemon = restart(daemon)
        hits += sum(check(daemon, target, origin.version) for target in targets)
    stats = settle(daemon)
    assert hits > 0 and disk_usage(daemon, folder) <= stats["disk_bytes"]


def test_a_full_disk_costs_only_hits_and_is_used_again_once_it_has_room(start, folder, origin):
    daemon = start(on_disk(origin, dir="disk/cache"), **with_disk(folder / "disk", "8M"))
    disk = daemon.proc(f"root{folder}/disk")
    fill(daemon, THRICE_SIZE[:3])
    with pytest.raises(OSError, match="No space"):
        (disk / "filler").write_bytes(bytes(8 * MIB))
    for _ in range(2):
        fill(daemon, [*THRICE_SIZE, "/2000000/sliced"])
    daemon.wait_for_log("cache edge: .* is full before disk_size is reached")
    stats = settle(daemon)
    assert stats["disk_failures"] > 0 and stats["damaged_files"] == 0 and stats["bytes"] <= MIB

    origin.version = 2
    assert daemon.ask("cache purge edge tag t").startswith("purged") and not object_files(disk)
    (disk / "filler").unlink()

    fill(daemon, THRICE_SIZE, 2)
    assert missing(daemon, THRICE_SIZE, 2) == []
