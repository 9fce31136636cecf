"""A cache with `disk_size`, its folder, and an origin of files of any size."""
import collections
import hashlib
import itertools
import os
import pathlib
import re
import socket
import threading

from .cache import FRESH, cache_stats, cached
from .files import drop_from_page_cache
from .net import PATIENCE, wait_until
from .pressure import KIB, MIB
from .servers import Server, http_answer
from .web import fetch, read_request

# With this size, max_object is 128 KiB.
ON_DISK = {"size": MIB, "dir": "cache", "disk_size": 64 * MIB}
SLICE = 64 * KIB
MARKER = "4000000000000000.object"
BLOCK = 4 * KIB


def size_of(target):
    return int(target.split("/")[1])


def content(target, version=1, start=0, end=None):
    """Returns bytes of the file /SIZE/NAME. No two files, versions or places are alike."""
    end = size_of(target) if end is None else end
    blocks = (hashlib.shake_128(f"{target} {version} {number}".encode()).digest(BLOCK)
              for number in range(start // BLOCK, (end + BLOCK - 1) // BLOCK))
    return b"".join(blocks)[start % BLOCK:][:end - start]


def entity_tag(version):
    return {"ETag": f'"{version}"'}


class FileOrigin(Server):
    """Serves `content` for any target /SIZE/NAME, with ranges and conditions as a file server does.

    `validators` gives a version's headers. Each response takes the next of `cuts`, if there is one,
    and closes its connection after that many bytes. A response stops at the offset `pause_at` of
    its file until `may_go_on` is set, and begins only while `is_open` is set.
    """

    def __init__(self):
        self.version, self.status, self.headers = 1, 200, dict(FRESH)
        self.validators, self.content, self.size_of = entity_tag, content, size_of
        self.serves_ranges = True
        self.requests, self.cuts = [], collections.deque()
        self.pause_at, self.may_go_on = None, threading.Event()
        self.is_open = threading.Event()
        self.is_open.set()
        super().__init__()

    def ranges(self):
        """Returns the Range of each request since the last call."""
        requests, self.requests = self.requests, []
        return [request["Range"] for request in requests]

    def serve(self, peer):
        peer.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        while request := read_request(peer):
            self.requests.append(request)
            self.is_open.wait(PATIENCE)
            version = self.version
            status, headers, start, end = self.decide(request, version)
            peer.sendall(http_answer(status, headers={"Content-Length": end - start, **headers}))
            if request.method == "GET" and status != 304:
                stop = min(end, start + self.cuts.popleft()) if self.cuts else end
                self.send_body(peer, request.target, version, start, stop)
                if stop < end:
                    return

    def decide(self, request, version):
        """Returns the status, the headers, and the offsets at which the body starts and ends."""
        if self.status != 200 or request.method not in ("GET", "HEAD"):
            return self.status, {}, 0, 0
        size, validators = self.size_of(request.target), self.validators(version)
        headers = {**validators, **(self.headers(request) if callable(self.headers)
                                    else self.headers)}
        if (request["If-None-Match"] or request["If-Modified-Since"]) in validators.values():
            return 304, headers, 0, size
        asked = self.serves_ranges and re.fullmatch(r"bytes=(\d*)-(\d*)", request["Range"] or "")
        if not asked or request["If-Range"] not in (None, *validators.values()):
            return 200, headers, 0, size
        first, last = asked.groups()
        start = int(first) if first else max(0, size - int(last))
        end = min(size, int(last) + 1) if first and last else size
        if start >= size:
            return 416, {"Content-Range": f"bytes */{size}"}, 0, 0
        return 206, {**headers, "Content-Range": f"bytes {start}-{end - 1}/{size}"}, start, end

    def send_body(self, peer, target, version, start, end):
        pause = self.pause_at
        pauses = [pause] if pause is not None and start <= pause < end else []
        for first, last in itertools.pairwise(sorted({*range(start, end, SLICE), *pauses, end})):
            if first == pause:
                self.may_go_on.wait(PATIENCE)
            peer.sendall(self.content(target, version, first, last))


def on_disk(origin, rules=None, listener=None, workers=2, **cache):
    return cached([origin], {**ON_DISK, **cache}, rules, listener, workers)


def has_disk_tier(config):
    return any("disk_size" in cache for cache in config.get("caches", {}).values())


def wait_until_loaded(daemon):
    wait_until(lambda: not any(cache["disk_loading"]
                               for cache in daemon.stats()["caches"].values()))


def settle(daemon):
    """Waits until the folder has been read, and all that was fetched has been written.

    Returns the cache's stats."""
    def at_rest():
        stats = daemon.stats()
        cache = stats["caches"]["edge"]
        is_fetching = any(each["active"] for each in stats["pools"]["app"]["backends"].values())
        return not (is_fetching or cache["disk_loading"] or cache["disk_unwritten"]) and cache
    return wait_until(at_rest)


def fill(daemon, targets, version=1):
    """The writer gets time to keep up, so that no object is dropped for want of memory."""
    for target in targets:
        fetch_checked(daemon, target, version)
        settle(daemon)


def is_hit(response):
    return "; hit" in response["Cache-Status"]


def fetch_checked(daemon, target, version=1, **options):
    response = fetch(daemon.address, target, **options)
    assert response.status == 200
    assert_same(response.body, content(target, version))
    return response


def fetch_range(daemon, target, start, end, version=1, **headers):
    response = fetch(daemon.address, target, headers={"Range": f"bytes={start}-{end - 1}",
                                                      **headers})
    assert (response.status, response["Content-Range"]) == (
        206, f"bytes {start}-{end - 1}/{size_of(target)}")
    assert_same(response.body, content(target, version, start, end))
    return response


def assert_same(received, expected):
    """Names the first wrong byte, since pytest takes minutes to compare long values."""
    __tracebackhide__ = True
    if received != expected:
        raise AssertionError(f"got {len(received)} bytes for {len(expected)}, which differ from "
                             f"offset {len(os.path.commonprefix([bytes(received), expected]))}")


def missing(daemon, targets, version=1):
    """Fetches and checks the targets, and returns those that were not hits."""
    return [target for target in targets if not is_hit(fetch_checked(daemon, target, version))]


def object_files(folder):
    """Unlike rglob, os.walk passes over a subfolder that the daemon removes meanwhile."""
    return sorted(pathlib.Path(parent, name) for parent, _, names in os.walk(folder / "cache")
                  for name in names if name.endswith(".object") and name != MARKER)


def file_with(folder, data):
    """Returns the one file of the cache that holds these bytes."""
    found, = (path for path in object_files(folder) if data in path.read_bytes())
    return found


def flip_a_bit(path, offset):
    with open(path, "r+b") as file:
        file.seek(offset, os.SEEK_END if offset < 0 else os.SEEK_SET)
        byte, = file.read(1)
        file.seek(-1, os.SEEK_CUR)
        file.write(bytes([byte ^ 1]))


def drop_pages(folder):
    """Removes the cache's files from the kernel's page cache."""
    for path in object_files(folder):
        drop_from_page_cache(path)


def disk_usage(daemon, folder):
    """Returns what du counts. The daemon is stopped meanwhile, so the sum is of one moment."""
    with daemon.frozen():
        return sum(512 * path.stat().st_blocks
                   for path in [folder / "cache", *(folder / "cache").rglob("*")])


def disk_hits(daemon):
    return cache_stats(daemon)["disk_hits"]
