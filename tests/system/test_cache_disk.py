"""A cache with `disk_size`: its bounds, hits from disk, and its life across processes."""
import concurrent.futures
import copy
import gzip
import random
import resource
import signal
import socket
import time

import pytest

from harness.cache import FRESH, cache_stats, cached, crowd
from harness.disk_cache import (SLICE, FileOrigin, assert_same, content, disk_hits, disk_usage,
                                drop_pages, fetch_checked, fetch_range, fill, is_hit, missing,
                                object_files, on_disk, settle)
from harness.http2 import Client
from harness.net import connect, free_address, read_exactly, read_to_end, reset, wait_until
from harness.pressure import KIB, MIB, with_descriptors
from harness.tls import secure, tls_of
from harness.web import ask, fetch, read_message_head, read_response, request_bytes

TEN_TIMES_SIZE = [f"/{100 * KIB}/{number}" for number in range(103)]
THRICE_SIZE = TEN_TIMES_SIZE[:31]
ASSORTED = [f"/{size}/a" for size in (0, 1, 4000, 4096, 16385, 70_001, 128 * KIB)]


@pytest.fixture
def origin(own):
    return own(FileOrigin())


def test_a_working_set_of_ten_times_size_is_fetched_once(start, origin):
    daemon = start(on_disk(origin))
    fill(daemon, TEN_TIMES_SIZE)
    assert missing(daemon, TEN_TIMES_SIZE) == [] and len(origin.requests) == len(TEN_TIMES_SIZE)
    stats = settle(daemon)
    assert stats["disk_objects"] == len(TEN_TIMES_SIZE) and stats["disk_hits"] >= 93
    assert stats["bytes"] <= MIB and 10 * MIB < stats["disk_bytes"] < 12 * MIB
    assert (stats["disk_size"], stats["disk_evicted"], stats["disk_failures"]) == (64 * MIB, 0, 0)


def test_both_bounds_hold_under_load(start, folder, origin):
    disk_size = 4 * MIB
    daemon = start(on_disk(origin, workers=3, disk_size=disk_size))
    sizes = [1, 5000, 5000, 30_000, 120_000, 400_000]

    def visit(seed):
        draw = random.Random(seed)
        for _ in range(80):
            fetch_checked(daemon, f"/{draw.choice(sizes)}/{draw.randrange(40)}")
    usages = []
    with concurrent.futures.ThreadPoolExecutor(4) as threads:
        visits = [threads.submit(visit, seed) for seed in range(4)]
        while concurrent.futures.wait(visits, 0.01).not_done:
            usages.append(disk_usage(daemon, folder))
            stats = cache_stats(daemon)
            assert stats["bytes"] <= MIB and stats["disk_bytes"] <= disk_size
    for each in visits:
        each.result()
    stats = settle(daemon)
    assert disk_size / 2 < max(usages) <= disk_size and stats["disk_evicted"] > 0
    assert disk_usage(daemon, folder) <= stats["disk_bytes"]


def test_the_index_is_small_and_stays_within_size(start, folder):
    size, origin = 256 * KIB, free_address()
    config = on_disk(origin, {"ttl": "1h"}, size=size)
    config["listeners"]["origin"] = {"bind": origin, "mode": "http",
                                     "routes": [{"respond": {"body": "x"}}]}
    daemon = start(config)
    for batch in range(60):
        with connect(daemon.address) as client:
            client.sendall(b"".join(request_bytes(f"/{batch}/{number}/{'long' * 50}")
                                    for number in range(50))
                           + request_bytes(headers={"Connection": "close"}))
            assert read_to_end(client).count(b"HTTP/1.1 200") == 51
        assert settle(daemon)["bytes"] <= size
        wait_until(lambda: cache_stats(daemon)["disk_index_bytes"] <= size * 3 / 4)
    stats = settle(daemon)
    wait_until(lambda: len(object_files(folder)) == cache_stats(daemon)["disk_objects"])
    assert stats["disk_evicted"] > 0 and stats["disk_index_bytes"] / stats["disk_objects"] <= 200


def test_a_scan_of_more_than_the_disk_holds_leaves_what_is_popular(start, origin):
    daemon = start(on_disk(origin, size=256 * KIB, disk_size=2 * MIB))
    popular = [f"/30000/popular-{number}" for number in range(20)]
    fill(daemon, popular * 3)
    fill(daemon, [f"/30000/scan-{number}" for number in range(70)])
    assert cache_stats(daemon)["disk_evicted"] > 0 and missing(daemon, popular) == []


def test_what_is_hit_often_moves_to_memory(start, origin):
    daemon = start(on_disk(origin))
    fill(daemon, THRICE_SIZE)
    for target in THRICE_SIZE[::10]:
        assert missing(daemon, [target] * 4) == []
        before = settle(daemon)["disk_hits"]
        assert missing(daemon, [target] * 3) == [] and disk_hits(daemon) == before


def test_a_hit_has_the_same_head_from_both_tiers(start, restart, origin):
    origin.headers = {**FRESH, "Age": 100, "X-Twice": "a\r\nX-Twice: b", "Cache-Tag": "t"}
    daemon = start(on_disk(origin))
    _, from_memory = (fetch_checked(daemon, "/9/a") for _ in range(2))
    daemon = restart(daemon)
    from_disk = fetch_checked(daemon, "/9/a")
    assert disk_hits(daemon) == 1 == cache_stats(daemon)["requests_by_result"]["hit"]
    assert 100 <= int(from_disk["Age"]) < 160
    assert from_disk["Cache-Status"] == f"edge; hit; ttl={3600 - int(from_disk['Age'])}"
    timeless = [[field for field in each.fields
                 if field[0].lower() not in ("age", "cache-status", "x-request-id")]
                for each in (from_disk, from_memory)]
    assert timeless[0] == timeless[1]


@pytest.mark.parametrize("is_cold", [False, True], ids=["page cache", "device"])
@pytest.mark.parametrize("protocol", ["http/1.1", "h2"])
@pytest.mark.parametrize("is_secure", [False, True], ids=["plain", "tls"])
def test_bodies_and_ranges_come_from_disk(start, folder, own, origin, request, is_secure, protocol,
                                          is_cold):
    authority = is_secure and request.getfixturevalue("authority")
    config = on_disk(origin, listener=authority and {"tls": tls_of(authority.for_localhost())})

    def client_of(daemon):
        peer = own(secure(daemon.address, authority.client_context(alpn=[protocol]))
                   if is_secure else connect(daemon.address))
        if protocol == "h2":
            client = Client(peer)
            return lambda target, method="GET", **fields: client.ask(target, method, fields.items())
        return lambda target, method="GET", **fields: ask(peer, target, method, headers=fields)
    ranges = {"/100000/first": ("0-0", 0, 1), "/100000/middle": ("4095-70000", 4095, 70_001),
              "/100000/rest": ("7-", 7, 100_000), "/100000/last": ("-9", 99_991, 100_000)}
    targets = [*ASSORTED, *ranges, "/100000/head", "/100000/beyond", "/100000/unchanged"]
    daemon = start(config)
    get = client_of(daemon)
    for target in targets:
        get(target)
        settle(daemon)
    daemon.stop()
    if is_cold:
        drop_pages(folder)

    daemon = start(config)
    get = client_of(daemon)
    assert get("/100000/head", "HEAD")["content-length"] == "100000"
    assert get("/100000/beyond", range="bytes=100000-").status == 416
    assert get("/100000/unchanged", **{"if-none-match": '"1"'}).status == 304
    for target, (asked, first, end) in ranges.items():
        response = get(target, range=f"bytes={asked}")
        assert response["content-range"] == f"bytes {first}-{end - 1}/100000"
        assert_same(response.body, content(target, 1, first, end))
    for target in ASSORTED:
        assert_same(get(target).body, content(target))
    assert disk_hits(daemon) == len(targets) == len(origin.requests)


def test_a_hit_from_disk_is_compressed_for_those_who_ask(start, origin):
    origin.headers = {**FRESH, "Content-Type": "text/plain"}
    daemon = start(on_disk(origin, listener={"compress": "gzip"}))
    origin.content = lambda *where: content(*where).hex().encode()[::2]
    for target in THRICE_SIZE:
        fetch(daemon.address, target, headers={"Accept-Encoding": "gzip"})
        settle(daemon)
    for target in THRICE_SIZE:
        response = fetch(daemon.address, target, headers={"Accept-Encoding": "gzip"})
        assert is_hit(response) and response["Content-Encoding"] == "gzip"
        assert_same(gzip.decompress(response.body), origin.content(target))
    for target in THRICE_SIZE:
        assert_same(fetch(daemon.address, target).body, origin.content(target))
    assert disk_hits(daemon) >= 40 and len(origin.requests) == len(THRICE_SIZE)


def test_pipelined_hits_from_both_tiers_keep_their_order(start, folder, own, origin):
    daemon = start(on_disk(origin))
    targets = [*THRICE_SIZE, *ASSORTED]
    fill(daemon, targets)
    drop_pages(folder)
    targets = random.Random(1).choices(targets, k=80)
    client = own(connect(daemon.address))
    client.sendall(b"".join(map(request_bytes, targets)))
    for target in targets:
        assert_same(read_response(client).body, content(target))
    assert 0 < disk_hits(daemon) < len(targets)


def open_files(daemon, folder):
    return [each for each in daemon.descriptors() if ".object" in each and str(folder) in each]


def test_slow_clients_get_the_version_that_they_began(start, restart, folder, own, origin):
    target = f"/{6 * MIB}/a"  # more than the sockets between the daemon and a client hold
    daemon = start(on_disk(origin, size=16 * MIB, max_object=8 * MIB))
    fill(daemon, [target])
    daemon = restart(daemon)
    clients = [own(connect(daemon.address)) for _ in range(3)]
    for client in clients:
        client.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 65536)
        client.sendall(request_bytes(target))
        assert is_hit(read_message_head(client))
    drop_pages(folder)
    origin.version = 2
    assert daemon.ask("cache purge edge all") == "purged 1 object\n"
    assert object_files(folder) == [] and missing(daemon, [target], 2) == [target]
    reset(clients.pop())
    for client in clients:
        assert_same(read_exactly(client, 6 * MIB), content(target))
    wait_until(lambda: not any("deleted" in each for each in open_files(daemon, folder)))


def test_slow_streams_do_not_take_every_descriptor(start, own, origin):
    film = f"/{MIB}/a"
    daemon = start(on_disk(origin), **with_descriptors(400))
    fill(daemon, [film])
    statuses = set()
    for _ in range(5):
        client = Client(own(connect(daemon.address)))
        client.stalled.update(client.begin(film) for _ in range(100))
        streams = [client.streams[number] for number in client.stalled]
        client.until(lambda: all(stream.fields for stream in streams))
        statuses |= {stream.status for stream in streams}
    assert statuses == {200, 503} and len(daemon.descriptors()) < 300
    assert missing(daemon, [film, "/9/new"]) == ["/9/new"]


def test_files_stay_open_until_they_are_deleted_or_descriptors_run_short(start, folder, own,
                                                                         origin):
    daemon = start(on_disk(origin, workers=1), **with_descriptors(400))
    film = f"/{30 * SLICE}/a"
    for is_purged in True, False:
        fill(daemon, [film] * 2)
        assert len(open_files(daemon, folder)) > 10
        if is_purged:
            daemon.ask("cache purge edge all")
        else:
            resource.prlimit(daemon.process.pid, resource.RLIMIT_NOFILE, (100, 100))
            daemon.reload()
            for _ in range(20):
                own(connect(daemon.address))
        wait_until(lambda: not open_files(daemon, folder))


def test_requests_for_one_cold_file_share_its_read(start, restart, folder, own, origin, faults):
    target = f"/{MIB}/a"
    daemon = start(on_disk(origin, size=16 * MIB))
    fill(daemon, [target])
    daemon = restart(daemon, **faults.options)
    with faults.stalled("disk"):
        clients = crowd(daemon, own, 20, target, lambda _: {"Range": "bytes=0-9"})
        wait_until(faults.held_calls)
    assert {read_response(client).body for client in clients} == {content(target, 1, 0, 10)}
    assert faults.held_calls() == 1 and len(origin.requests) == 1


def test_a_stalled_disk_holds_up_only_the_hits_that_need_it(start, folder, own, origin, faults):
    config = on_disk(origin, workers=1)
    daemon = start(config)
    fill(daemon, ["/100000/cold"])
    daemon.stop()
    drop_pages(folder)
    daemon = start(config, **faults.options)
    fill(daemon, ["/9/hot"])
    with faults.stalled("disk"):
        clients = [own(connect(daemon.address)) for _ in range(4)]
        for client in clients:
            client.sendall(request_bytes("/100000/cold"))
        wait_until(faults.held_calls)
        assert missing(daemon, ["/9/hot", "/9/new", "/9/new"]) == ["/9/new"]
        reset(clients.pop(0))
        wait_until(lambda: daemon.listener()["aborted"] == 1)
    for client in clients:
        assert_same(read_response(client).body, content("/100000/cold"))
    assert len(origin.requests) == 3


def test_the_disk_outlasts_a_restart_and_upgrades_good_or_bad(start, restart, folder, origin):
    config = on_disk(origin)
    daemon = start(config)
    fill(daemon, THRICE_SIZE)
    assert missing(daemon, ["/9/before-stop"])
    daemon = restart(daemon)
    assert missing(daemon, [*THRICE_SIZE, "/9/before-stop"]) == []

    config["typo"] = 1
    assert "refused" in daemon.upgrade()
    del config["typo"]
    assert missing(daemon, [*THRICE_SIZE, "/9/after-refusal"]) == ["/9/after-refusal"]
    assert daemon.ask("cache purge edge url http://test/9/before-stop") == "purged 1 object\n"

    assert daemon.upgrade().startswith("upgraded")
    settle(daemon)
    assert missing(daemon, [*THRICE_SIZE, "/9/after-refusal", "/9/before-stop"]) == [
        "/9/before-stop"]
    assert settle(daemon)["disk_objects"] == len(object_files(folder)) == len(THRICE_SIZE) + 2


def test_a_reload_adds_changes_and_removes_disk_size(start, folder, origin):
    config = on_disk(origin)
    cache = config["caches"]["edge"]
    del cache["disk_size"]
    daemon = start(config)
    early = THRICE_SIZE[:5]
    assert missing(daemon, early) == early

    cache["disk_size"] = 64 * MIB
    daemon.reload()
    fill(daemon, THRICE_SIZE[5:])
    assert missing(daemon, THRICE_SIZE) == []

    cache["size"] = MIB // 2
    daemon.reload()
    assert missing(daemon, THRICE_SIZE) == [] and settle(daemon)["bytes"] <= MIB // 2

    cache["disk_size"] = 2 * MIB
    daemon.reload()
    wait_until(lambda: disk_usage(daemon, folder) <= 2 * MIB)
    assert 10 <= settle(daemon)["disk_objects"] <= 20

    del cache["disk_size"]
    daemon.reload()
    wait_until(lambda: len(object_files(folder)) == cache_stats(daemon)["objects"])
    assert len(missing(daemon, THRICE_SIZE)) >= len(THRICE_SIZE) - 5


def test_a_start_trims_a_folder_that_is_now_too_large(start, folder, origin):
    daemon = start(on_disk(origin))
    fill(daemon, THRICE_SIZE)
    daemon.stop()
    daemon = start(on_disk(origin, disk_size=2 * MIB))
    wait_until(lambda: disk_usage(daemon, folder) <= 2 * MIB)
    assert missing(daemon, THRICE_SIZE[-15:]) == []

    daemon.stop()
    start(cached([origin], {"dir": "cache"}))
    wait_until(lambda: not object_files(folder))


def test_a_reload_to_another_folder_empties_the_old_one(start, folder, origin):
    daemon = start(on_disk(origin))
    fill(daemon, THRICE_SIZE)
    daemon.config["caches"]["edge"]["dir"] = "other"
    daemon.reload()
    settle(daemon)
    assert not object_files(folder)
    fill(daemon, THRICE_SIZE)
    assert missing(daemon, THRICE_SIZE) == []


def test_a_reload_that_names_the_same_folder_keeps_it(start, restart, folder, origin):
    daemon = start(on_disk(origin))
    fill(daemon, THRICE_SIZE)
    (folder / "cache").rename(folder / "moved")
    daemon.config["caches"]["edge"]["dir"] = "moved/"
    daemon.reload()
    assert missing(restart(daemon), THRICE_SIZE) == []


@pytest.mark.parametrize("meanwhile, lost", [("POST", THRICE_SIZE[:1]), ("PURGE", THRICE_SIZE)])
def test_a_folder_is_taken_once_its_owner_lets_go(start, folder, origin, meanwhile, lost):
    config = on_disk(origin, {"purge_from": "127.0.0.1"}, dir=str(folder / "cache"))
    earlier = start(config)
    fill(earlier, THRICE_SIZE)
    config = copy.deepcopy(config)
    config["listeners"]["web"]["bind"] = free_address()
    later = start(config, home="later")
    fetch(later.address, THRICE_SIZE[0], meanwhile)
    earlier.stop()
    later.wait_for_log("using .* from now on")
    assert missing(later, THRICE_SIZE) == lost


def copy_of_memory(origin):
    config = on_disk(origin)
    del config["caches"]["edge"]["disk_size"]
    return config


def start_loading(start, faults, targets, filled_with, config):
    """Fills the folder, and returns a new daemon that is ready but may not have loaded it."""
    daemon = start(filled_with)
    fill(daemon, targets)
    daemon.stop()
    daemon = start(config, wait=False, **faults.options)
    daemon.wait_for_log(r"\bready\b")
    return daemon


@pytest.mark.parametrize("config_for", [on_disk, copy_of_memory])
def test_a_post_invalidates_while_the_folder_is_slow_to_open(start, origin, faults, config_for):
    config = config_for(origin)
    with faults.stalled("flock"):
        daemon = start_loading(start, faults, ["/9/posted", "/9/other"], config, config)
        assert fetch(daemon.address, "/9/posted", "POST").status == 200
    settle(daemon)
    assert missing(daemon, ["/9/posted", "/9/other"]) == ["/9/posted"]


def test_a_post_invalidates_although_a_stop_cuts_the_load_short(start, restart, origin, faults):
    with faults.stalled("flock"):
        daemon = start_loading(start, faults, ["/9/posted", "/9/other"], copy_of_memory(origin),
                               on_disk(origin))
        assert fetch(daemon.address, "/9/posted", "POST").status == 200
        daemon.signal(signal.SIGTERM)
        wait_until(lambda: not daemon.socket.exists())
    daemon.process.wait()
    assert missing(restart(daemon), ["/9/posted", "/9/other"]) == ["/9/posted"]


@pytest.mark.parametrize("load_goes_on", [True, False], ids=["slow load", "stalled load"])
def test_a_request_waits_half_a_second_for_the_load(start, own, origin, faults, load_goes_on):
    with faults.stalled("renameat"):
        daemon = start_loading(start, faults, ["/9/a"], copy_of_memory(origin), on_disk(origin))
        wait_until(faults.held_calls)
        began = time.monotonic()
        client, = crowd(daemon, own, 1, "/9/a")
        response = None if load_goes_on else read_response(client)
    response = response or read_response(client)
    assert response.body == content("/9/a")
    assert is_hit(response) or time.monotonic() - began > 0.45


def test_subfolders_that_grew_large_do_not_fill_a_smaller_disk_size(start, folder, origin):
    daemon = start(on_disk(origin))
    fill(daemon, THRICE_SIZE[:1])
    daemon.stop()
    names = [object_files(folder)[0].with_name(f"{number:0250}") for number in range(4500)]
    for name in names:
        name.hardlink_to(folder / "stderr.log")
    for name in names:
        name.unlink()
    daemon = start(on_disk(origin, disk_size=MIB))
    fill(daemon, THRICE_SIZE[1:6])
    assert settle(daemon)["disk_objects"] >= 5 and disk_usage(daemon, folder) <= MIB


def test_the_disk_is_emptied_if_a_release_without_a_tier_has_used_the_folder(start, restart, folder,
                                                                             origin):
    """Such a release deletes the files at the top that it cannot read, and purges no others."""
    daemon = start(on_disk(origin))
    fill(daemon, THRICE_SIZE[:3])
    daemon.stop()
    for path in (folder / "cache").glob("[0-7]" + "[0-9a-f]" * 15 + ".object"):
        path.unlink()
    daemon = restart(daemon)
    assert missing(daemon, THRICE_SIZE[:3]) == THRICE_SIZE[:3]
    assert missing(restart(daemon), THRICE_SIZE[:3]) == []


def test_disk_size_needs_a_folder(check):
    result = check("listeners: {web: {bind: 127.0.0.1:80, mode: http, routes: [{respond: {}}]}}\n"
                   "caches: {edge: {disk_size: 1GiB}}\n")
    assert result.returncode != 0 and "disk_size" in result.stderr and "dir" in result.stderr


def test_a_range_that_misses_stores_a_small_object_whole(start, origin):
    daemon = start(on_disk(origin))
    fetch_range(daemon, "/1000/a", 5, 10)
    settle(daemon)
    assert missing(daemon, ["/1000/a"]) == [] and len(origin.requests) == 1
