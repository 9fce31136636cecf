"""A slow or stalled client of the cache costs other clients nothing, and is still served whole."""
import concurrent.futures
import gzip
import os
import random
import socket
import threading

import pytest

from harness.cache import cache_stats, cached, crowd
from harness.http2 import Client
from harness.net import PATIENCE, connect, parse_address, reset, wait_until
from harness.servers import ManualServer
from harness.web import (App, ask, chunk, fetch, read_body, read_message_head, read_request,
                         read_response, request_bytes)

KIB, MIB = 1 << 10, 1 << 20
NOISE = random.Random(1).randbytes(17 * MIB)
HEAD = b"HTTP/1.1 200 OK\r\nCache-Control: max-age=3600\r\nContent-Type: text/plain\r\n"
SMALL_CACHE = {"size": "8MiB"}
FRAMINGS = pytest.mark.parametrize("is_sized", [True, False], ids=["sized", "chunked"])


class Files(App):
    """Answers /SIZE/NAME with that many bytes, which differ in every response. It ignores Range,
    and answers only while `is_open` is set."""

    def __init__(self, is_sized):
        super().__init__("origin")
        self.is_sized = is_sized
        self.versions = {}
        self.starts = iter(range(MIB))
        self.is_open = threading.Event()
        self.is_open.set()
        self.answer = self.respond

    def respond(self, request):
        size, start = int(request.target.split("/")[1]), next(self.starts)
        self.versions[str(start)] = body = memoryview(NOISE)[start:start + size]
        self.is_open.wait(PATIENCE)
        head = HEAD + b"X-Version: %d\r\n" % start
        if self.is_sized:
            return head + b"Content-Length: %d\r\n\r\n%s" % (size, body)
        return head + b"Transfer-Encoding: chunked\r\n\r\n" + chunk(body) + chunk(b"")

    def is_whole(self, response, part=slice(None)):
        """Whether the body is that of the version which the response's head names."""
        is_packed = response["content-encoding"] == "gzip"
        body = gzip.decompress(response.body) if is_packed else response.body
        return body == bytes(self.versions[response["x-version"]][part])


class SlowHttp1:
    """Sends a request, and then reads only when it is told to."""

    def __init__(self, daemon, target, headers=None):
        family, address = parse_address(daemon.address)
        self.socket = socket.socket(family)
        self.socket.settimeout(PATIENCE)
        # Without these, the kernel would take megabytes on the client's behalf.
        self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 32 * KIB)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_MAXSEG, 1400)
        self.socket.connect(address)
        self.socket.sendall(request_bytes(target, headers=headers))
        self.head = None

    def begin(self):
        self.head = self.head or read_message_head(self.socket)
        return self

    def finish(self):
        return read_body(self.socket, self.begin().head)

    def close(self):
        self.socket.close()


class SlowHttp2:
    """The same, by not opening the flow-control window."""

    def __init__(self, daemon, target, headers=None):
        self.client = Client(daemon.address)
        self.stream = self.client.begin(
            target, fields=[(name.lower(), value) for name, value in (headers or {}).items()])

    def begin(self):
        self.client.until(lambda: self.client.streams[self.stream].fields)
        return self

    def finish(self):
        self.client.h2.increment_flow_control_window(1 << 30)
        self.client.h2.increment_flow_control_window(1 << 30, self.stream)
        self.client.flush()
        response = self.client.whole(self.stream)
        assert response.reset is None
        return response

    def close(self):
        self.client.close()


@pytest.fixture
def edge(start, own, folder):
    """Returns a daemon whose temporary files go to the test's folder, and its origin."""
    def begin(cache=SMALL_CACHE, is_sized=False, temporary=folder, workers=2):
        origin = own(Files(is_sized))
        config = cached([origin], dict(cache), listener={"compress": "gzip"}, workers=workers)
        return start(config, env={**os.environ, "TMPDIR": str(temporary)}), origin
    return begin


def share_a_fetch(daemon, origin, own, target, *clients):
    """Starts each (kind, headers) in turn, before the origin answers the first."""
    origin.is_open.clear()
    started = []
    for kind, headers in clients:
        goal = daemon.listener()["requests"] + 1
        started.append(own(kind(daemon, target, headers)))
        wait_until(lambda: daemon.listener()["requests"] == goal)
        daemon.ask("requests")  # This command returns once every worker has handled its input.
    origin.is_open.set()
    return started


def spill_files(daemon):
    return [link for link in daemon.proc("fd").iterdir()
            if "evenkeel-spill-" in os.path.realpath(link)]


def assert_within_size(daemon):
    stats = cache_stats(daemon)
    assert stats["bytes"] <= stats["size"]


PLAIN, GZIP = (SlowHttp1, {}), (SlowHttp1, {"Accept-Encoding": "gzip"})
SHARERS = {
    "the first client stalls": ([PLAIN, PLAIN], [1, 0]),
    "the second client stalls": ([PLAIN, PLAIN], [0, 1]),
    "HTTP/2 stalls": ([(SlowHttp2, {}), PLAIN], [1, 0]),
    "HTTP/2 is quick": ([PLAIN, (SlowHttp2, {})], [1, 0]),
    "a compressed one stalls": ([GZIP, PLAIN], [1, 0]),
    "four, one after another": ([PLAIN] * 4, [2, 0, 3, 1]),
}


@pytest.mark.parametrize("clients, order", SHARERS.values(), ids=SHARERS)
def test_a_fetch_that_is_too_large_to_store_waits_for_no_stalled_client(edge, own, clients, order):
    daemon, origin = edge()
    empty = cache_stats(daemon)["bytes"]
    started = share_a_fetch(daemon, origin, own, f"/{12 * MIB}/a", *clients)
    for number in order:
        assert origin.is_whole(started[number].finish())
        assert cache_stats(daemon)["bytes"] < 3 * MIB
    assert len(origin.requests) == 1
    wait_until(lambda: cache_stats(daemon)["bytes"] == empty and not spill_files(daemon))


@pytest.mark.large
def test_what_a_stalled_client_has_yet_to_read_is_not_resident(edge, own):
    daemon, origin = edge()
    before = daemon.resident_bytes()
    slow, quick = share_a_fetch(daemon, origin, own, f"/{16 * MIB}/a", PLAIN, PLAIN)
    assert origin.is_whole(quick.finish())
    daemon.assert_grew_less_than(6 * MIB, before)
    assert origin.is_whole(slow.finish())


def test_a_stalled_range_of_a_sized_body_holds_up_no_one(edge, own):
    daemon, origin = edge(is_sized=True)
    target = f"/{12 * MIB}/a"
    slow = own(SlowHttp1(daemon, target, {"Range": "bytes=1000000-"})).begin()
    assert origin.is_whole(fetch(daemon.address, target))
    assert origin.is_whole(slow.finish(), slice(1000000, None))


def test_a_range_is_cut_from_a_fetch_that_a_stalled_client_shares(edge, own):
    daemon, origin = edge({"size": "8MiB", "max_object": "4MiB"})
    slow, ranged = share_a_fetch(daemon, origin, own, f"/{3 * MIB}/a", PLAIN,
                                 (SlowHttp1, {"Range": "bytes=1000000-2999999"}))
    ranged.begin()
    daemon.ask("cache purge edge all")
    wait_until(lambda: spill_files(daemon))
    assert origin.is_whole(ranged.finish(), slice(1000000, 3000000))
    assert origin.is_whole(slow.finish())


def test_a_first_client_that_takes_no_interim_responses_holds_up_no_one(start, own):
    backend = own(ManualServer())
    daemon = start(cached([backend]))
    slow = own(SlowHttp1(daemon, "/"))
    server = own(backend.accept())
    read_request(server)
    quick, = crowd(daemon, own, 1)
    hint = b"HTTP/1.1 103 Early Hints\r\nLink: <%s>\r\n\r\n" % (b"x" * 8000)
    server.sendall(hint * 600 + HEAD + b"Content-Length: 2\r\n\r\nok")
    assert read_response(quick).text == "ok"
    while (response := read_response(slow.socket)).status == 103:
        pass
    assert response.text == "ok"


def test_a_first_client_that_keeps_up_gets_every_interim_response(start, origin, own):
    hint = b"HTTP/1.1 103 Early Hints\r\nLink: </a>\r\n\r\n"
    origin.answer = lambda request: hint * 9 + HEAD + b"Content-Length: 2\r\n\r\nok"
    assert len(own(Client(start(cached([origin])).address)).ask().interim) == 9


def test_a_body_that_the_origin_cuts_is_cut_for_the_stalled_client_too(edge, own):
    daemon, origin = edge()
    origin.serve = lambda peer: peer.sendall(origin.respond(read_request(peer))[:-len(chunk(b""))])
    for client in reversed(share_a_fetch(daemon, origin, own, f"/{6 * MIB}/a", PLAIN, PLAIN)):
        with pytest.raises(ConnectionError):
            client.finish()


def test_a_spill_file_that_cannot_be_read_cuts_the_response_visibly(edge, own):
    daemon, origin = edge()
    slow, quick = share_a_fetch(daemon, origin, own, f"/{12 * MIB}/a", PLAIN, PLAIN)
    quick.finish()
    wait_until(lambda: cache_stats(daemon)["bytes"] < 1.25 * MIB)
    os.truncate(*spill_files(daemon), 0)
    with pytest.raises(ConnectionError):
        slow.finish()
    daemon.wait_for_log("cannot read its temporary file")


def test_the_spill_file_is_in_the_caches_folder_until_its_last_client_leaves(edge, own, folder):
    daemon, origin = edge({**SMALL_CACHE, "dir": "cache"})
    slow, quick = share_a_fetch(daemon, origin, own, f"/{6 * MIB}/a", PLAIN, PLAIN)
    quick.finish()
    link, = spill_files(daemon)
    assert os.readlink(link).startswith(f"{folder}/cache/") and link.stat().st_nlink == 0
    reset(slow.socket)
    wait_until(lambda: not spill_files(daemon))


def test_a_stalled_client_outlasts_the_removal_of_its_cache(edge, own):
    daemon, origin = edge({"size": "8MiB", "max_object": "4MiB"}, is_sized=True)
    slow = own(SlowHttp1(daemon, f"/{4 * MIB}/a")).begin()
    wait_until(lambda: cache_stats(daemon)["objects"] == 1)
    del daemon.config["caches"], daemon.config["listeners"]["web"]["routes"]
    daemon.reload()
    assert origin.is_whole(slow.finish())


@pytest.mark.parametrize("max_spill", [0, MIB])
def test_beyond_max_spill_a_fetch_waits_for_its_slowest_client(edge, own, max_spill):
    daemon, origin = edge({**SMALL_CACHE, "max_spill": max_spill})
    slow, quick = share_a_fetch(daemon, origin, own, f"/{12 * MIB}/a", PLAIN, PLAIN)
    with concurrent.futures.ThreadPoolExecutor() as threads:
        response = threads.submit(quick.finish)
        wait_until(lambda: cache_stats(daemon)["bytes"] > 1.4 * MIB)
        assert concurrent.futures.wait([response], 0.3).not_done
        on_disk = sum(link.stat().st_blocks * 512 for link in spill_files(daemon))
        assert cache_stats(daemon)["bytes"] < 3 * MIB
        assert origin.is_whole(slow.finish()) and origin.is_whole(response.result())
    assert on_disk <= max_spill * 1.05  # the file system counts its own records too


def test_a_folder_that_cannot_be_written_is_reported_and_tried_again(edge, own, folder):
    daemon, origin = edge(temporary=folder / "later")
    slow, quick = share_a_fetch(daemon, origin, own, f"/{12 * MIB}/a", PLAIN, PLAIN)
    with concurrent.futures.ThreadPoolExecutor() as threads:
        response = threads.submit(quick.finish)
        daemon.wait_for_log("cannot write a temporary file in .*/later: No such file")
        assert cache_stats(daemon)["disk_failures"] > 0
        (folder / "later").mkdir()
        assert origin.is_whole(response.result())
    assert origin.is_whole(slow.finish())


# The tests below have a cache of 16 MiB, a hot set of 1.25 MiB and stalled objects of 1 MiB.
HOT = [f"/{64 * KIB}/hot{number}" for number in range(20)]


def store(daemon, target, **parts):
    wait_until(lambda: "; hit" in fetch(daemon.address, target, **parts)["Cache-Status"])


def hot_misses(daemon, own, count):
    client = own(connect(daemon.address))
    return sum("; hit" not in ask(client, HOT[number % len(HOT)])["Cache-Status"]
               for number in range(count))


def stall_on_a_miss(daemon, target):
    fetch(daemon.address, target, headers={"Cache-Control": "no-cache"})  # so that it is admitted
    daemon.ask(f"cache purge edge url http://test{target}")
    return SlowHttp1(daemon, target).begin()


def stall_on_a_hit(daemon, target, kind=SlowHttp1, headers=None):
    store(daemon, target, headers=headers)
    return kind(daemon, target, headers).begin()


def stall_and_purge(daemon, target):
    client = stall_on_a_hit(daemon, target)
    assert "purged 1" in daemon.ask(f"cache purge edge url http://test{target}")
    return client


def stall_and_replace(daemon, target):
    client = stall_on_a_hit(daemon, target)
    fetch(daemon.address, target, headers={"Cache-Control": "no-cache"})
    return client


STALLS = {
    "on a miss": (stall_on_a_miss, True, 40),
    "on a miss with no length": (stall_on_a_miss, False, 40),
    "on a hit": (stall_on_a_hit, True, 40),
    "over HTTP/2": (lambda daemon, target: stall_on_a_hit(daemon, target, SlowHttp2), True, 24),
    "on a gzip copy": (lambda daemon, target: stall_on_a_hit(daemon, target, *GZIP), True, 12),
    "purged": (stall_and_purge, True, 40),
    "replaced": (stall_and_replace, True, 24),
}


@pytest.mark.parametrize("stall, is_sized, count", STALLS.values(), ids=STALLS)
def test_stalled_downloads_leave_room_for_a_hot_set(edge, own, stall, is_sized, count):
    daemon, origin = edge({"size": "16MiB"}, is_sized)
    hot_misses(daemon, own, 60)
    stalled = [own(stall(daemon, f"/{MIB}/{number}")) for number in range(count)]
    assert hot_misses(daemon, own, len(HOT)) < 2
    assert_within_size(daemon)
    assert all(origin.is_whole(client.finish()) for client in stalled)
    wait_until(lambda: not spill_files(daemon))


@FRAMINGS
def test_a_burst_of_stalled_downloads_leaves_room_for_a_hot_set(edge, own, is_sized):
    daemon, origin = edge({"size": "16MiB"}, is_sized)
    hot_misses(daemon, own, 60)
    stalled = [own(SlowHttp1(daemon, f"/{MIB}/{number // 2}")) for number in range(120)]
    for client in stalled:
        client.begin()
    assert hot_misses(daemon, own, len(HOT)) < 2
    assert_within_size(daemon)
    assert all(origin.is_whole(client.finish()) for client in stalled)


@pytest.mark.parametrize("hits", [1, 3])
def test_popular_large_objects_do_not_push_out_a_small_hot_set(edge, own, hits):
    daemon, _ = edge({"size": "16MiB"}, is_sized=True)
    hot_misses(daemon, own, 2 * len(HOT))
    for number in range(40):
        for _ in range(hits):
            store(daemon, f"/{MIB}/{number}")
        own(SlowHttp1(daemon, f"/{MIB}/{number}")).begin()
    assert hot_misses(daemon, own, len(HOT)) == 0


def test_large_objects_that_are_no_longer_used_make_way_for_small_ones(edge):
    daemon, _ = edge({"size": "16MiB"}, is_sized=True)
    for number in range(16):
        store(daemon, f"/{MIB}/{number}")
    for number in range(400):
        store(daemon, f"/{128 * KIB}/{number}")
    assert cache_stats(daemon)["objects"] > 100


def test_a_full_cache_admits_a_body_with_no_length_only_on_its_second_request(edge, own):
    daemon, origin = edge({"size": "16MiB"})
    hot_misses(daemon, own, len(HOT))
    assert all(origin.is_whole(fetch(daemon.address, f"/{MIB}/{number}")) for number in range(24))
    assert cache_stats(daemon)["not_admitted"] > 0
    assert hot_misses(daemon, own, len(HOT)) <= 2
    store(daemon, f"/{MIB}/23")


def test_with_no_spill_file_stalled_downloads_do_not_empty_the_cache(edge, own):
    daemon, origin = edge({"size": "16MiB", "max_spill": 0}, is_sized=True)
    hot_misses(daemon, own, 60)
    stalled = [own(stall_on_a_miss(daemon, f"/{MIB}/{number}")) for number in range(40)]
    assert hot_misses(daemon, own, len(HOT)) < 2
    assert_within_size(daemon)
    assert all(origin.is_whole(client.finish()) for client in stalled)


@pytest.mark.parametrize("other", ["a", "b"], ids=["the same object", "another object"])
def test_a_stalled_client_does_not_keep_others_from_leaving_a_compressed_copy(edge, own, other):
    daemon, origin = edge({"max_object": 2 * MIB + 64 * KIB}, is_sized=True, workers=1)
    store(daemon, f"/{2 * MIB}/a")
    slow = own(SlowHttp1(daemon, f"/{2 * MIB}/a", GZIP[1])).begin()
    target = f"/{2 * MIB}/{other}"
    wait_until(lambda: fetch(daemon.address, target, headers=GZIP[1])["Content-Length"])
    assert origin.is_whole(slow.finish())
