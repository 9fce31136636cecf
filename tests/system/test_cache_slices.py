"""Files larger than `max_object`, which a cache with `disk_size` stores in slices."""
import concurrent.futures
import contextlib
import email.utils
import gzip
import random
import time

import pytest

from harness.cache import FRESH, STALE, cache_stats, crowd
from harness.daemon import lagging
from harness.disk_cache import (SLICE, FileOrigin, assert_same, content, disk_usage, drop_pages,
                                entity_tag, fetch_checked, fetch_range, file_with, fill, flip_a_bit,
                                is_hit, missing, object_files, on_disk, settle, wait_until_loaded)
from harness.files import LONG_AGO
from harness.http2 import Client
from harness.net import connect, read_exactly, reset, wait_until
from harness.pressure import MIB
from harness.tls import secure, tls_of
from harness.web import ask, fetch, read_message_head, read_response, request_bytes

SIZE = 20 * SLICE + 1234
FILM = f"/{SIZE}/film"


def modified(version):
    return {"Last-Modified": email.utils.formatdate(LONG_AGO + version, usegmt=True)}


def slices(first, end):
    """Returns the Range that asks for those slices of FILM."""
    return f"bytes={first * SLICE}-{min(end * SLICE, SIZE) - 1}"


@pytest.fixture
def origin(own):
    return own(FileOrigin())


@pytest.fixture
def edge(start, origin):
    return start(on_disk(origin))


def store_slices(daemon, origin, *numbers):
    for number in numbers:
        fetch_range(daemon, FILM, number * SLICE, number * SLICE + 1)
        settle(daemon)
    origin.requests.clear()


def read_until_closed(client, most):
    received = bytearray()
    with contextlib.suppress(ConnectionError):
        while len(received) < most and (piece := client.recv(MIB)):
            received += piece
    return received


def test_a_seek_into_a_2_gb_video_fetches_only_its_slices(start, restart, origin):
    video, seek = "/2000000000/video.mp4", 1500 * MIB
    daemon = start(on_disk(origin, size=256 * MIB, disk_size="50GiB"))
    assert not is_hit(fetch_range(daemon, video, seek + 5, seek + 100_000))
    assert origin.ranges() == [f"bytes={seek}-{seek + MIB - 1}"]
    settle(daemon)
    response = fetch_range(daemon, video, seek + 200_000, seek + MIB + 7)
    assert "fwd=partial" in response["Cache-Status"]
    assert origin.ranges() == [f"bytes={seek + MIB}-{seek + 2 * MIB - 1}"]

    index = fetch(daemon.address, video, headers={"Range": "bytes=-1000"})
    assert_same(index.body, content(video, 1, 2_000_000_000 - 1000))
    assert origin.ranges() == [f"bytes={1907 * MIB}-1999999999"]
    assert settle(daemon)["disk_bytes"] < 4 * MIB

    daemon = restart(daemon)
    assert is_hit(fetch_range(daemon, video, seek, seek + 2 * MIB))
    assert fetch(daemon.address, video, "HEAD")["Content-Length"] == "2000000000"
    assert origin.requests == []


def test_a_player_that_leaves_ends_the_fetch(edge, own, origin):
    video, seek = "/6000000000/video.mp4", 5_000_000_000
    client = own(connect(edge.address))
    client.sendall(request_bytes(video, headers={"Range": f"bytes={seek}-"}))
    assert read_message_head(client)["Content-Range"] == f"bytes {seek}-5999999999/6000000000"
    assert_same(read_exactly(client, 300_000), content(video, 1, seek, seek + 300_000))
    reset(client)
    stats = settle(edge)
    assert stats["disk_bytes"] < 32 * MIB and stats["disk_evicted"] == 0
    assert is_hit(fetch_range(edge, video, seek, seek + SLICE))


@pytest.mark.parametrize("serves_ranges", [True, False], ids=["ranges", "no ranges"])
@pytest.mark.parametrize("validators", [entity_tag, modified])
def test_one_download_stores_the_whole_file(edge, restart, origin, validators, serves_ranges):
    origin.validators, origin.serves_ranges = validators, serves_ranges
    assert "; stored" in fetch_checked(edge, FILM)["Cache-Status"]
    settle(edge)
    assert missing(edge, [FILM]) == [] and missing(restart(edge), [FILM]) == []
    assert origin.ranges() == [None]


def test_sizes_and_ranges_at_the_edges_of_slices(edge, origin):
    for size in 2 * SLICE + 1, 3 * SLICE - 1, 3 * SLICE, 3 * SLICE + 1:
        edges = [0, 1, SLICE - 1, SLICE, SLICE + 1, 2 * SLICE, size - 1, size]
        for number, first in enumerate(edges[:-1]):
            for end in edges[number + 1:]:
                if first < end:
                    fetch_range(edge, f"/{size}/from-{first}", first, end)
        assert missing(edge, [f"/{size}/from-0"]) == []


@pytest.mark.parametrize("is_stored", [False, True], ids=["miss", "hit"])
def test_conditions_and_odd_ranges(edge, origin, is_stored):
    for number, (headers, status, start, end) in enumerate([
            ({"Range": "bytes=-9"}, 206, SIZE - 9, SIZE),
            ({"Range": f"bytes=-{2 * SIZE}"}, 206, 0, SIZE),
            ({"Range": f"bytes={SIZE - 5}-{2 * SIZE}"}, 206, SIZE - 5, SIZE),
            ({"Range": f"bytes={SIZE}-"}, 416, 0, 0),
            ({"Range": f"bytes={2 * SIZE}-"}, 416, 0, 0),
            ({"Range": "bytes=0-0,900000-900001"}, 200, 0, SIZE),
            ({"Range": "bytes=900000-900009", "If-Range": '"1"'}, 206, 900_000, 900_010),
            ({"Range": "bytes=900000-900009", "If-Range": '"0"'}, 200, 0, SIZE),
            ({"Range": "bytes=900000-900009", "If-None-Match": '"1"'}, 304, 0, 0),
            ({"If-None-Match": '"1"'}, 304, 0, 0)]):
        target = f"{FILM}-{0 if is_stored else number}"
        if is_stored:
            fill(edge, [target])
        response = fetch(edge.address, target, headers=headers)
        assert response.status == status, headers
        assert status != 416 or response["Content-Range"] == f"bytes */{SIZE}"
        assert status == 416 or response.body == content(target, 1, start, end), headers
    assert not is_stored or origin.ranges() == [None, "bytes=0-0,900000-900001"]


def test_missing_slices_are_fetched_in_runs(edge, origin):
    store_slices(edge, origin, 0, 5, 6, 12)
    assert "fwd=partial" in fetch_checked(edge, FILM)["Cache-Status"]
    assert origin.ranges() == [slices(1, 5), slices(7, 12), slices(13, 21)]
    settle(edge)
    assert missing(edge, [FILM]) == [] and origin.requests == []


def test_only_if_cached_does_not_fetch_a_missing_slice(edge, origin):
    store_slices(edge, origin, 3)
    only = {"Cache-Control": "only-if-cached"}
    assert is_hit(fetch_range(edge, FILM, 3 * SLICE, 4 * SLICE, **only))
    assert fetch(edge.address, FILM, headers=only).status == 504
    assert fetch(edge.address, FILM, headers={**only, "Range": slices(3, 5)}).status == 504
    assert origin.requests == []


@pytest.mark.parametrize("protocol", ["http/1.1", "h2"])
def test_slices_are_served_over_tls_from_the_device(start, restart, folder, own, origin, authority,
                                                    protocol):
    daemon = start(on_disk(origin, listener={"tls": tls_of(authority.for_localhost())}))

    def get(start, end):
        peer = own(secure(daemon.address, authority.client_context(alpn=[protocol])))
        asked = {"range": f"bytes={start}-{end - 1}"}
        response = (Client(peer).ask(FILM, fields=asked.items()) if protocol == "h2"
                    else ask(peer, FILM, headers=asked))
        assert_same(response.body, content(FILM, 1, start, end))
        peer.close()
    get(300_000, 700_000)
    settle(daemon)
    daemon = restart(daemon)
    drop_pages(folder)
    get(1, SIZE)
    assert origin.ranges() == [slices(4, 11), slices(0, 4), slices(11, 21)]


def test_a_sliced_text_is_compressed(start, origin):
    origin.headers = {**FRESH, "Content-Type": "text/plain"}
    daemon = start(on_disk(origin, listener={"compress": "gzip"}))
    for _ in range(2):
        response = fetch(daemon.address, FILM, headers={"Accept-Encoding": "gzip"})
        assert_same(gzip.decompress(response.body), content(FILM))
        settle(daemon)
    assert is_hit(response) and is_hit(fetch_range(daemon, FILM, 70_000, 200_000))


def modified_just_now(version):
    now = email.utils.formatdate(time.time(), usegmt=True)
    return {"Last-Modified": now, "Date": now}


NOT_SLICED = {
    "no validator": (lambda version: {}, FRESH),
    "weak tag": (lambda version: {"ETag": 'W/"same"'}, FRESH),
    "modified just now": (modified_just_now, FRESH),
    "private": (entity_tag, {"Cache-Control": "private, max-age=60"}),
    "cookie": (entity_tag, {**FRESH, "Set-Cookie": "a=b"}),
}


@pytest.mark.parametrize("validators, headers", NOT_SLICED.values(), ids=NOT_SLICED)
def test_a_file_that_may_not_be_sliced_is_passed_on(edge, folder, origin, validators, headers):
    origin.validators, origin.headers = validators, headers
    for origin.version in 1, 2:
        fetch_range(edge, FILM, 70_000, 200_000, origin.version)
        assert "stored" not in fetch_checked(edge, FILM, origin.version)["Cache-Status"]
    settle(edge)
    assert not object_files(folder)


def test_an_origin_without_ranges_still_gives_each_client_its_range(edge, origin):
    origin.serves_ranges = False
    for first in 5, 1, 15, 20:
        fetch_range(edge, FILM, first * SLICE + 7, first * SLICE + 1000)
        settle(edge)
        assert is_hit(fetch_range(edge, FILM, first * SLICE + 7, first * SLICE + 1000))
    fetch_checked(edge, FILM)


@pytest.mark.parametrize("validators", [entity_tag, modified])
@pytest.mark.parametrize("serves_ranges", [True, False], ids=["ranges", "no ranges"])
def test_a_new_version_found_before_the_response_replaces_the_old(edge, origin, validators,
                                                                  serves_ranges):
    origin.validators = validators
    store_slices(edge, origin, 1, 9)
    origin.version, origin.serves_ranges = 2, serves_ranges
    response = fetch_range(edge, FILM, 0, 3 * SLICE, 2)
    assert all(response[name] == value for name, value in validators(2).items())
    fetch_range(edge, FILM, 9 * SLICE, 10 * SLICE, 2)
    fetch_checked(edge, FILM, 2)


def test_a_new_length_is_a_new_version(edge, origin):
    store_slices(edge, origin, 1)
    origin.size_of = lambda target: SIZE + 1
    origin.content = lambda target, version, start, end: content(target, 2, start, end)
    assert_same(fetch(edge.address, FILM).body, content(FILM, 2, 0, SIZE + 1))


def test_a_304_for_an_older_file_does_not_join_it_to_the_stored_slices(edge, origin):
    origin.validators, origin.version, origin.headers = modified, 2, STALE
    fetch_range(edge, FILM, SLICE, 2 * SLICE, 2)
    settle(edge)
    origin.version, origin.headers, decide = 1, FRESH, origin.decide
    origin.decide = lambda request, version: (
        (304, {**modified(version), **FRESH}, 0, 0) if request["If-Modified-Since"]
        else decide(request, version))
    fetch(edge.address, FILM, headers={"Range": slices(1, 2)})
    settle(edge)
    fetch_checked(edge, FILM, 1)


def test_a_client_of_the_old_version_leaves_the_new_one_stored(edge, own, origin):
    target = f"/{16 * MIB}/a"  # more than the sockets between the daemon and a client hold
    fetch_range(edge, target, 0, 15 * MIB)
    settle(edge)
    slow, = crowd(edge, own, 1, target)
    read_message_head(slow)
    origin.version = 2
    fetch_range(edge, target, 0, SLICE, 2, **{"Cache-Control": "no-cache"})
    assert_same(read_until_closed(slow, 16 * MIB), content(target, 1, 0, 15 * MIB))
    assert is_hit(fetch_range(edge, target, 0, SLICE, 2))


@pytest.mark.parametrize("validators, vary, is_same", [
    (modified, "Cookie", False), (modified, "accept-encoding, x-kind", True),
    (entity_tag, "Origin", True)])
def test_only_a_strong_tag_lets_a_slice_vary_on_more(edge, origin, validators, vary, is_same):
    origin.validators, origin.headers = lambda version: validators(1), {**FRESH, "Vary": "X-Kind"}
    store_slices(edge, origin, 0)
    origin.version, origin.headers = 1 if is_same else 2, {**FRESH, "Vary": vary}
    fetch_range(edge, FILM, SLICE, 2 * SLICE, origin.version, Cookie="user=a")
    settle(edge)
    origin.version = 1
    assert is_hit(fetch_range(edge, FILM, 0, 2 * SLICE)) == is_same


def test_slices_are_asked_for_in_the_coding_of_their_object(edge, origin):
    origin.headers = lambda request: {
        **FRESH, **({"Content-Encoding": "gzip"} if request["Accept-Encoding"] else {})}
    store_slices(edge, origin, 0)
    assert not fetch_checked(edge, FILM, headers={"Accept-Encoding": "gzip"})["Content-Encoding"]


def test_one_user_s_304_leaves_the_file_to_others(edge, origin):
    origin.validators = modified
    store_slices(edge, origin, 0)
    origin.headers = {"Cache-Control": "private", "Vary": "Authorization"}
    fetch_range(edge, FILM, 0, 9, Authorization="a", **{"Cache-Control": "no-cache"})
    assert is_hit(fetch_range(edge, FILM, 0, 9))


def test_paused_players_leave_memory_for_others(start, own, origin):
    daemon = start(on_disk(origin, size=4 * MIB, disk_size="1GiB"))
    for number in range(20):  # Each would hold a sixteenth of memory with its next slice.
        player = Client(own(connect(daemon.address)))
        player.begin(f"/{100 * MIB}/{number}")
        wait_until(lambda: cache_stats(daemon)["disk_bytes"] > (number + 1) * 4 * SLICE)
    assert missing(daemon, ["/400000/a"] * 2) == ["/400000/a"]


CHANGES = {"tag": {"version": 2}, "date": {"version": 2}, "error": {"status": 503},
           "gone": {"status": 404}, "no validator": {"version": 2, "validators": lambda _: {}},
           "no ranges": {"version": 2, "serves_ranges": False}}


@pytest.mark.parametrize("change", CHANGES)
def test_a_change_during_a_response_cuts_it_off(edge, own, origin, change):
    origin.validators = modified if change == "date" else entity_tag
    store_slices(edge, origin, 3)
    origin.pause_at = SLICE
    client = own(connect(edge.address))
    client.sendall(request_bytes(FILM))
    assert read_message_head(client).status == 200
    vars(origin).update(CHANGES[change])
    origin.may_go_on.set()
    received = read_until_closed(client, SIZE)
    assert len(received) <= 4 * SLICE
    assert_same(received, content(FILM, 1, 0, len(received)))
    origin.status = 200
    fetch_checked(edge, FILM, origin.version)


def test_a_206_for_another_place_is_not_used(edge, origin):
    store_slices(edge, origin, 0)
    decide = origin.decide

    def shifted(request, version):
        request.fields = [(name, slices(7, 8) if name.lower() == "range" else value)
                          for name, value in request.fields]
        return decide(request, version)
    origin.decide = shifted
    with connect(edge.address) as client:
        client.sendall(request_bytes(FILM, headers={"Range": slices(2, 3), "Connection": "close"}))
        head, received = read_message_head(client), read_until_closed(client, SLICE)
    if head and head["Content-Range"] == f"bytes {2 * SLICE}-{3 * SLICE - 1}/{SIZE}":
        assert_same(received, content(FILM, 1, 2 * SLICE, 2 * SLICE + len(received)))
    origin.decide = decide
    settle(edge)
    fetch_checked(edge, FILM)


def test_a_broken_fetch_is_resumed(edge, origin):
    origin.cuts.extend([3 * SLICE + 100, 5 * SLICE, 2 * SLICE + 1])
    fetch_checked(edge, FILM)
    assert origin.ranges() == [None, slices(3, 21), slices(8, 21), slices(10, 21)]
    settle(edge)
    assert missing(edge, [FILM]) == []


def test_an_origin_that_always_breaks_is_given_up_on(edge, own, origin):
    origin.cuts.extend([SLICE + 100, *[100] * 50])
    client = own(connect(edge.address))
    client.sendall(request_bytes(FILM))
    assert read_message_head(client).status == 200
    received = read_until_closed(client, SIZE)
    assert_same(received, content(FILM, 1, 0, len(received)))
    assert len(received) < 2 * SLICE and len(origin.requests) < 10


@pytest.mark.parametrize("version", [1, 2], ids=["304", "200"])
def test_a_stale_file_is_revalidated_once(edge, restart, folder, origin, version):
    origin.headers = STALE
    fill(edge, [FILM])
    files = len(object_files(folder))
    daemon = restart(edge)
    origin.version, origin.headers, origin.requests = version, FRESH, []
    assert "fwd=stale" in fetch_checked(daemon, FILM, version)["Cache-Status"]
    settle(daemon)
    assert missing(restart(daemon), [FILM], version) == []
    assert [request["If-None-Match"] for request in origin.requests] == ['"1"']
    assert len(object_files(folder)) == files


@pytest.mark.parametrize("words", [f"url http://test{FILM}", f"prefix http://test/{SIZE}/", "tag t",
                                   "all"])
def test_a_purge_counts_one_object_and_deletes_its_slices(edge, restart, folder, origin, words):
    origin.headers = {**FRESH, "Cache-Tag": "t"}
    fill(edge, [FILM])
    daemon = restart(edge, **lagging())
    assert daemon.ask(f"cache refresh edge {words}") == "marked 1 object stale\n"
    assert "fwd-status=304" in fetch_checked(daemon, FILM)["Cache-Status"]
    assert len(origin.requests) == 2
    assert daemon.ask(f"cache purge edge {words}") == "purged 1 object\n"
    daemon.kill()
    assert not object_files(folder)


@pytest.mark.parametrize("method, headers", [("HEAD", {}), ("GET", {"If-None-Match": '"1"'}),
                                             ("GET", {"Range": f"bytes=5-{2 * SLICE - 1}"})],
                         ids=["head", "not modified", "range"])
def test_a_client_that_has_its_answer_keeps_no_purged_slice(edge, restart, folder, method, headers):
    fill(edge, [FILM])
    daemon = restart(edge, **lagging())
    assert is_hit(fetch(daemon.address, FILM, method, headers=headers))
    assert daemon.ask("cache purge edge all") == "purged 1 object\n"
    assert not object_files(folder)


def test_a_client_that_stored_no_slice_keeps_no_purged_one(edge, restart, folder, origin):
    store_slices(edge, origin, 0, 1)
    daemon = restart(edge, **lagging())
    fetch_range(daemon, FILM, 0, 5 * SLICE, **{"Cache-Control": "no-store"})
    assert origin.ranges() == [slices(2, 5)]
    assert daemon.ask("cache purge edge all") == "purged 1 object\n"
    assert not object_files(folder)


@pytest.mark.parametrize("end", ["read", "reset", "kill"])
def test_purged_slices_stay_only_for_a_download_under_way(edge, restart, own, folder, origin, end):
    target = f"/{12 * MIB}/a"  # more than the sockets between the daemon and a client hold
    fill(edge, [target])
    client, = crowd(edge, own, 1, target)
    assert is_hit(read_message_head(client))
    assert edge.ask("cache purge edge all") == "purged 1 object\n"
    origin.status = 404
    assert fetch(edge.address, target, "HEAD", headers={"Cache-Control": "no-store"}).status == 404
    assert object_files(folder)

    if end == "read":
        assert_same(read_exactly(client, 12 * MIB), content(target))
    elif end == "reset":
        reset(client)
    else:
        edge.kill()
        assert fetch(restart(edge).address, target, "HEAD").status == 404
    wait_until(lambda: not object_files(folder))


def test_slices_fetched_across_a_purge_are_not_used_after_it(edge, own, origin):
    """The content changes and the tag does not, which is a reason to purge."""
    origin.pause_at = 5 * SLICE
    client, = crowd(edge, own, 1, FILM)
    read_message_head(client)
    read_exactly(client, 4 * SLICE)
    assert edge.ask("cache purge edge all").startswith("purged")
    origin.may_go_on.set()
    received = read_until_closed(client, SIZE - 4 * SLICE)
    assert_same(received, content(FILM, 1, 4 * SLICE, 4 * SLICE + len(received)))
    settle(edge)
    origin.version, origin.validators = 2, lambda version: entity_tag(1)
    fetch_range(edge, FILM, 0, 1, 2)
    fetch_checked(edge, FILM, 2)


def test_variants_have_their_own_slices(edge, origin):
    origin.headers, origin.validators = {**FRESH, "Vary": "X-Kind"}, lambda version: entity_tag(1)
    for first, end in (SLICE, 2 * SLICE), (0, SIZE), (0, SIZE):
        for origin.version in 1, 2:
            response = fetch_range(edge, FILM, first, end, origin.version,
                                   **{"X-Kind": origin.version})
            assert all(request["X-Kind"] == str(origin.version) for request in origin.requests)
            origin.requests.clear()
            settle(edge)
    assert is_hit(response) and edge.ask("cache purge edge all") == "purged 2 objects\n"


def test_a_damaged_or_deleted_slice_is_fetched_again(edge, restart, folder, origin):
    fill(edge, [FILM])
    daemon = restart(edge)
    flipped, deleted, overwritten, other = (
        file_with(folder, content(FILM, 1, number * SLICE, (number + 1) * SLICE))
        for number in (3, 8, 12, 15))
    flip_a_bit(flipped, -100)
    deleted.unlink()
    overwritten.write_bytes(other.read_bytes())
    origin.requests.clear()
    fetch_checked(daemon, FILM)
    assert origin.ranges() == [slices(3, 4), slices(8, 9), slices(12, 13)]


def test_many_clients_share_the_fetch_of_one_file(start, own, origin):
    daemon = start(on_disk(origin, workers=4))
    origin.is_open.clear()
    clients = crowd(daemon, own, 12, FILM)
    origin.is_open.set()
    reset(clients.pop(0))
    with concurrent.futures.ThreadPoolExecutor(len(clients)) as threads:
        for response in threads.map(read_response, clients):
            assert_same(response.body, content(FILM))
    assert len(origin.requests) <= 2


def test_clients_that_seek_to_one_place_share_a_fetch(edge, own, origin):
    store_slices(edge, origin, 0)
    origin.is_open.clear()
    clients = crowd(edge, own, 12, FILM, lambda number: {"Range": f"bytes={SLICE + number}-99999"})
    origin.is_open.set()
    for number, client in enumerate(clients):
        assert_same(read_response(client).body, content(FILM, 1, SLICE + number, 100_000))
    assert origin.ranges() == [slices(1, 2)]


def test_a_stalled_client_does_not_hold_up_another(edge, own, origin):
    target = f"/{12 * MIB}/a"  # more than the sockets between the daemon and a client hold
    stalled, = crowd(edge, own, 1, target)
    read_message_head(stalled)
    fetch_checked(edge, target)
    assert cache_stats(edge)["bytes"] <= MIB
    assert_same(read_exactly(stalled, 12 * MIB), content(target))


def test_a_file_larger_than_the_disk_is_served_within_the_bounds(start, folder, origin):
    daemon = start(on_disk(origin, disk_size=2 * MIB))
    for _ in range(2):
        fetch_checked(daemon, f"/{5 * MIB}/a")
        assert disk_usage(daemon, folder) <= 2 * MIB and cache_stats(daemon)["bytes"] <= MIB


def test_slices_fit_a_disk_that_is_smaller_than_memory(start, origin):
    daemon = start(on_disk(origin, size=64 * MIB, max_object=MIB, disk_size=2 * MIB))
    fill(daemon, [FILM])
    assert missing(daemon, [FILM]) == []


def test_a_new_size_of_slice_serves_the_same_bytes(edge, restart, origin):
    store_slices(edge, origin, 1, 2, 7)
    edge.config["caches"]["edge"]["size"] = 2 * MIB
    edge.reload()
    fetch_range(edge, FILM, 0, 9 * SLICE)
    edge.config["caches"]["edge"]["size"] = MIB // 2
    fetch_checked(restart(edge), FILM)


@pytest.mark.parametrize("event", ["upgrade", "reload without disk_size"])
def test_a_download_goes_on_through(edge, own, origin, event):
    store_slices(edge, origin, 10, 11)
    origin.pause_at = 5 * SLICE
    client, = crowd(edge, own, 1, FILM)
    read_message_head(client)
    received = read_exactly(client, 4 * SLICE)
    if event == "upgrade":
        assert edge.upgrade().startswith("upgraded")
        wait_until_loaded(edge)
        assert is_hit(fetch_range(edge, FILM, 10 * SLICE, 12 * SLICE))
    else:
        del edge.config["caches"]["edge"]["disk_size"]
        edge.reload()
    origin.may_go_on.set()
    assert_same(received + read_exactly(client, SIZE - 4 * SLICE), content(FILM))
    fetch_checked(edge, FILM)


def test_versions_are_never_mixed_while_they_change_under_readers(start, origin):
    daemon = start(on_disk(origin, workers=3, disk_size=2 * MIB))

    def visit(seed):
        draw, whole = random.Random(seed), 0
        for _ in range(40):
            origin.version += draw.random() < 0.1
            target, first = f"{FILM}-{draw.randrange(3)}", draw.randrange(SIZE)
            end = min(SIZE, first + draw.choice([10, SLICE, 8 * SLICE]))
            with connect(daemon.address) as client:
                client.sendall(request_bytes(target, headers={"Range": f"bytes={first}-{end - 1}"}))
                head = read_message_head(client)
                if head and head.status < 500:
                    assert head["Content-Range"] == f"bytes {first}-{end - 1}/{SIZE}"
                    received = read_until_closed(client, end - first)
                    assert_same(received, content(target, int(head["ETag"].strip('"')), first,
                                                  first + len(received)))
                    whole += len(received) == end - first
        return whole
    with concurrent.futures.ThreadPoolExecutor(4) as threads:
        assert sum(threads.map(visit, range(4))) > 80
    wait_until(lambda: not daemon.backends()[origin.address]["active"])
