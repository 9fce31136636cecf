"""An object that is only on disk is purged, varied, revalidated and shared as one in memory is."""
import random
import re

import pytest

from harness.cache import FRESH, STALE, cache_stats, cached, crowd
from harness.disk_cache import (FileOrigin, assert_same, content, fetch_checked, fill, is_hit,
                                missing, object_files, on_disk, settle)
from harness.net import wait_until
from harness.pressure import KIB
from harness.web import fetch, read_response

TARGETS = ["/900/a", "/900/a?x", "/900/ab", "/90000/b/1", "/90000/b/2"]
TARGET = TARGETS[-1]
TRUSTED = {"purge_from": "127.0.0.1"}
KINDS = [{"X-Kind": "1"}, {"X-Kind": "2"}]


def tagged(request):
    name = "Surrogate-Key" if "1" in request.target else "Cache-Tag"
    return {**FRESH, "Vary": "X-Kind", name: f"all, in-{request.target.split('/')[2][0]}"}


@pytest.fixture
def origin(own):
    origin = own(FileOrigin())
    origin.headers = tagged
    return origin


@pytest.fixture
def only_on_disk(start, restart, origin):
    def store(targets, kinds=({},)):
        daemon = start(on_disk(origin, TRUSTED))
        for target in targets:
            for kind in kinds:
                fetch_checked(daemon, target, headers=kind)
        origin.requests.clear()
        return restart(daemon)
    return store


def missing_of_each_kind(daemon):
    return [[target for target in TARGETS
             if not is_hit(fetch_checked(daemon, target, headers=kind))] for kind in KINDS]


SELECTIONS = {
    "url": ("url http://TEST:80/900/a", TARGETS[:1]),
    "prefix": ("prefix http://test/900/a", TARGETS[:3]),
    "prefix within a query": ("prefix http://test/900/a?", TARGETS[1:2]),
    "prefix of nothing": ("prefix http://test/900/b", []),
    "tag": ("tag in-b", TARGETS[3:]),
    "start of a tag": ("tag in-", []),
    "all": ("all", TARGETS),
}


@pytest.mark.parametrize("words, gone", SELECTIONS.values(), ids=SELECTIONS)
def test_a_purge_takes_every_variant_and_outlasts_a_kill(only_on_disk, restart, folder, words,
                                                         gone):
    daemon = only_on_disk(TARGETS, KINDS)
    fetch_checked(daemon, TARGETS[0], headers=KINDS[0])  # This one is now on both tiers.
    assert daemon.ask(f"cache purge edge {words}") == f"purged {2 * len(gone)} objects\n"
    daemon.kill()
    assert len(object_files(folder)) == 2 * (len(TARGETS) - len(gone))
    assert missing_of_each_kind(restart(daemon)) == [gone, gone]


@pytest.mark.parametrize("name", ["url", "prefix", "tag", "all"])
def test_a_refresh_keeps_the_body_and_outlasts_a_restart(only_on_disk, restart, origin, name):
    words, stale = SELECTIONS[name]
    daemon = only_on_disk(TARGETS, KINDS)
    assert daemon.ask(f"cache refresh edge {words}") == f"marked {2 * len(stale)} objects stale\n"
    daemon = restart(daemon)
    assert missing_of_each_kind(daemon) == [stale, stale]
    assert {request["If-None-Match"] for request in origin.requests} == {'"1"'}
    daemon = restart(daemon)
    assert missing_of_each_kind(daemon) == [[], []]
    assert daemon.ask(f"cache refresh edge {words}").startswith("marked")
    daemon.kill()
    assert missing_of_each_kind(restart(daemon)) == [stale, stale]


def test_an_unsafe_method_invalidates(only_on_disk, restart, origin):
    daemon = only_on_disk(TARGETS, KINDS)
    assert fetch(daemon.address, TARGETS[0], "POST").status == 200
    origin.status = 403
    assert fetch(daemon.address, TARGETS[1], "DELETE").status == 403
    origin.status = 200
    assert missing(daemon, TARGETS[:1]) == TARGETS[:1]
    assert missing_of_each_kind(restart(daemon)) == [TARGETS[:1]] * 2


def test_variants_are_kept_apart(only_on_disk, origin):
    daemon = only_on_disk([TARGET], KINDS[:1])
    origin.version = 2
    assert "fwd=vary-miss" in fetch_checked(daemon, TARGET, 2, headers=KINDS[1])["Cache-Status"]
    assert is_hit(fetch_checked(daemon, TARGET, 1, headers=KINDS[0]))
    assert is_hit(fetch_checked(daemon, TARGET, 2, headers=KINDS[1]))


def test_a_304_renews_the_headers_and_tags_on_disk(only_on_disk, restart, folder, origin):
    origin.headers = {**STALE, "X-Old": "kept", "X-Note": "first", "Cache-Tag": "old"}
    daemon = only_on_disk([TARGET])
    origin.headers = {**FRESH, "X-Note": "second", "Cache-Tag": "new"}
    renewed = fetch_checked(daemon, TARGET)
    assert "fwd=stale; fwd-status=304" in renewed["Cache-Status"]
    daemon = restart(daemon)
    assert daemon.ask("cache purge edge tag old") == "purged 0 objects\n"
    hit = fetch_checked(daemon, TARGET)
    assert is_hit(hit) and len(object_files(folder)) == 1
    assert [(each["X-Old"], each["X-Note"]) for each in (renewed, hit)] == [("kept", "second")] * 2
    assert restart(daemon).ask("cache purge edge tag new") == "purged 1 object\n"


@pytest.mark.parametrize("age, note, is_rewritten", [
    (0, "first", False), (0, "second", True), (60, "first", True)])
def test_a_304_rewrites_a_young_file_only_with_news(start, restart, folder, origin, age, note,
                                                    is_rewritten):
    origin.headers = {**FRESH, "X-Note": "first", "Expires": "then", "Age": age}
    daemon = start(on_disk(origin))
    fill(daemon, [TARGET])
    daemon.config["caches"]["edge"]["max_object"] = KIB  # The object cannot go back to memory.
    daemon = restart(daemon)
    before = object_files(folder)
    origin.headers = {**FRESH, "X-Note": note, "Expires": "later"}
    response = fetch_checked(daemon, TARGET, headers={"Cache-Control": "no-cache"})
    assert "fwd-status=304" in response["Cache-Status"] and settle(daemon)["disk_hits"] == 1
    assert (object_files(folder) != before) == is_rewritten
    assert fetch_checked(daemon, TARGET)["X-Note"] == note


def test_a_new_version_replaces_the_file(only_on_disk, restart, folder, origin):
    daemon = only_on_disk([TARGET])
    origin.version = 2
    fetch_checked(daemon, TARGET, 2, headers={"Cache-Control": "no-cache"})
    assert missing(restart(daemon), [TARGET], 2) == [] and len(object_files(folder)) == 1


def test_a_version_that_may_not_be_stored_removes_the_file(only_on_disk, restart, folder, origin):
    origin.headers = {**STALE, "Cache-Control": "max-age=10, stale-if-error=600"}
    daemon = only_on_disk([TARGET])
    origin.version, origin.headers = 2, {"Cache-Control": "no-store"}
    fetch_checked(daemon, TARGET, 2)
    origin.status = 503
    assert fetch(restart(daemon).address, TARGET).status == 503 and not object_files(folder)


def test_stale_is_served_while_one_request_revalidates(only_on_disk, origin):
    origin.headers = {**STALE, "Cache-Control": "max-age=10, stale-while-revalidate=600"}
    daemon = only_on_disk([TARGET])
    origin.version, origin.headers = 2, FRESH
    origin.is_open.clear()
    assert missing(daemon, [TARGET] * 5) == []
    origin.is_open.set()
    wait_until(lambda: fetch(daemon.address, TARGET)["ETag"] == '"2"')
    assert missing(daemon, [TARGET], 2) == [] and len(origin.requests) == 1


@pytest.mark.parametrize("more, status", [("stale-if-error=600", 200), ("stale-if-error=5", 503)])
def test_stale_stands_in_for_an_error_where_allowed(only_on_disk, origin, more, status):
    origin.headers = {**STALE, "Cache-Control": f"max-age=10, {more}"}
    daemon = only_on_disk([TARGET])
    origin.status = 503
    response = fetch(daemon.address, TARGET)
    assert response.status == status
    assert_same(response.body, content(TARGET) if status == 200 else b"")


@pytest.mark.parametrize("version", [1, 2], ids=["304", "200"])
def test_clients_of_a_stale_object_share_one_request(only_on_disk, own, origin, version):
    origin.headers = STALE
    daemon = only_on_disk([TARGET])
    origin.version, origin.headers = version, FRESH
    origin.is_open.clear()
    clients = crowd(daemon, own, 20, TARGET)
    origin.is_open.set()
    for client in clients:
        assert_same(read_response(client).body, content(TARGET, version))
    assert len(origin.requests) == 1


@pytest.mark.parametrize("words", [f"url http://test{TARGET}", "tag t", "all"])
def test_a_revalidation_in_flight_does_not_undo_a_purge(only_on_disk, own, folder, origin, words):
    origin.headers = {**STALE, "Cache-Tag": "t"}
    daemon = only_on_disk([TARGET])
    origin.headers = FRESH
    origin.is_open.clear()
    client, = crowd(daemon, own, 1, TARGET)
    wait_until(lambda: origin.requests)
    assert daemon.ask(f"cache purge edge {words}") == "purged 1 object\n"
    origin.is_open.set()
    assert_same(read_response(client).body, content(TARGET))
    settle(daemon)
    assert not object_files(folder) and missing(daemon, [TARGET]) == [TARGET]


def random_request(draw):
    """Returns a target, a method and headers."""
    number = draw.randrange(24)
    target = f"/{[300, 20_000, 30_000][number % 3]}/{'abcd'[number % 4]}/{number}"
    if draw.random() < 0.9:
        wish = draw.choice([{}] * 6 + [{"Cache-Control": "no-cache"}, {"If-None-Match": '"2"'},
                                       {"Cache-Control": "only-if-cached"}])
        return target, draw.choice(["GET"] * 15 + ["HEAD", "POST"]), {**draw.choice(KINDS), **wish}
    mode = draw.choice([{}, {"Purge-Mode": "refresh"}])
    return draw.choice([
        (target, "PURGE", mode), ("/", "PURGE", {"Cache-Tag": f"in-{draw.choice('abcd')}", **mode}),
        (target.rpartition("/")[0], "PURGE", {"Purge-Scope": "prefix", **mode})])


def test_a_random_run_goes_as_it_does_in_memory(start, origin):
    def headers(request):
        lifetime = {**STALE, "Cache-Control": "max-age=10, stale-if-error=600"}
        return {**tagged(request), **(lifetime if request.target.endswith("3") else {})}

    def outcome(daemon, target, method, fields):
        response = fetch(daemon.address, target, method, headers=fields)
        settle(daemon)
        asked, origin.requests = origin.requests, []
        return (response.status, re.sub(r"; ttl=\S+", "", response["Cache-Status"] or ""),
                response.body[:40], len(response.body), [each["If-None-Match"] for each in asked])
    origin.headers, draw = headers, random.Random(1)
    in_memory = start(cached([origin], rules=TRUSTED), home="memory")
    tiered = start(on_disk(origin, TRUSTED, size=256 * KIB))
    for step in range(400):
        origin.version += draw.random() < 0.02
        origin.status = 503 if draw.random() < 0.05 else 200
        request = random_request(draw)
        assert outcome(tiered, *request) == outcome(in_memory, *request), f"step {step}: {request}"
    assert cache_stats(tiered)["disk_hits"] > 15
    assert tiered.ask("cache purge edge all") == in_memory.ask("cache purge edge all")
