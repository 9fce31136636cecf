"""What is stored, for whom, and for how long."""
import email.utils
import os
import time

import pytest

from harness.cache import (FRESH, FROM_ORIGIN, STALE, Origin, assert_sources, cache_stats, cached,
                           crowd)
from harness.http2 import Client, Http2App
from harness.net import connect, read_exactly, read_to_end, reset, wait_until
from harness.servers import ManualServer, http_answer
from harness.tls import secure, tls_of
from harness.web import (ask, chunk, fetch, read_body, read_chunk, read_message_head, read_request,
                         read_response, request_bytes)

CHUNKED = b"HTTP/1.1 200 OK\r\nCache-Control: max-age=60\r\nTransfer-Encoding: chunked\r\n\r\n"


def date(offset):
    return email.utils.formatdate(time.time() + offset, usegmt=True)


def bodies(daemon, count=2, *arguments, **options):
    return [fetch(daemon.address, *arguments, **options).text for _ in range(count)]


def test_a_hit_says_so_and_has_a_true_age(edge, origin):
    origin.headers = {**FRESH, "Age": 100, "Cache-Status": "tier; hit"}
    miss, hit = (fetch(edge.address) for _ in range(2))
    assert miss.all("Cache-Status")[1].startswith("edge; fwd=uri-miss; fwd-status=200; stored")
    assert hit.all("Cache-Status") == ["tier; hit", f"edge; hit; ttl={3600 - int(hit['Age'])}"]
    assert 100 <= int(hit["Age"]) < 130 and hit["Date"] and hit.text == "1"
    assert cache_stats(edge)["requests_by_result"]["hit"] == 1


def test_freshness_is_read_the_safe_way(edge, origin):
    for number, (headers, is_kept) in enumerate([
            ({"Cache-Control": "s-maxage=60, max-age=0"}, True),
            ({"Cache-Control": "max-age=60, s-maxage=0"}, False),
            ({"Cache-Control": 'MAX-AGE="60"'}, True),
            ({"Cache-Control": "max-age=60, max-age=0"}, False),
            ({"Cache-Control": "max-age=sixty"}, False),
            ({"Cache-Control": 'x="max-age=60"'}, False),
            ({"Cache-Control": "max-age=60, no-cache"}, False),
            ({"Cache-Control": "max-age=60, private"}, False),
            ({"Cache-Control": 'max-age=60, x="a, private'}, False),
            ({"Cache-Control": "s-maxage=60, max-age=9; no-store"}, False),
            ({"Cache-Control": "no-cache", "CDN-Cache-Control": "max-age=60"}, True),
            ({"Cache-Control": "private", "CDN-Cache-Control": "max-age=60"}, False),
            ({**FRESH, "CDN-Cache-Control": "no-store"}, False),
            ({**FRESH, "Age": "1, 2"}, True),
            ({**FRESH, "Date": date(-7200)}, False),
            ({**FRESH, "Vary": "a, *"}, False),
            ({**FRESH, "Set-Cookie": "a=b"}, False),
            ({"Expires": date(600)}, True),
            ({"Expires": date(600), "Date": date(700)}, False),
            ({"Expires": "0"}, False),
            ({"Last-Modified": date(-86400)}, False),
            ({}, False)]):
        origin.headers = headers
        assert bodies(edge, 2, f"/{number}") == ["1", "1" if is_kept else "2"], headers


def test_a_routes_rules_fill_in_for_a_silent_origin(start, origin):
    daemon = start(cached([origin], rules={"ttl": "1m", "set_cookie": True}))
    origin.headers = {"Set-Cookie": "same=for-all"}
    assert bodies(daemon, 2, "/a") == ["1", "1"]
    assert bodies(daemon, 2, "/b", headers={"Cookie": "who=me"}) == ["1", "2"]
    for status, expected in [(404, "1"), (301, "1"), (302, "2"), (500, "2")]:
        origin.status = status
        assert bodies(daemon, 2, f"/{status}")[1] == expected


@pytest.mark.parametrize("header", ["Authorization", "X-API-Key"])
def test_an_answer_to_credentials_is_shared_only_if_it_says_so(edge, origin, header):
    for permit, is_kept in [("max-age=60", False), ("public, max-age=60", True),
                            ("s-maxage=60", True)]:
        origin.headers = {"Cache-Control": permit}
        target = "/" + permit.replace(" ", "")
        fetch(edge.address, target, headers={header: "secret"})
        assert fetch(edge.address, target).text == ("1" if is_kept else "2")


def test_access_rules_and_limits_come_first(start, origin):
    config = cached([origin], listener={"deny": "127.9.0.1", "limits": "each"})
    daemon = start({**config, "limits": {"each": {"rate": "2/h", "key": "global"}}})
    assert [fetch(daemon.address, source=source).status
            for source in [None, "127.9.0.1", None, None]] == [200, 403, 200, 429]


def test_the_key_holds_scheme_host_target_and_where_the_route_leads(start, own, origin):
    config = cached([origin], listener={"trusted_proxies": "127.0.0.0/8"})
    config["pools"]["staff"] = {"backends": [own(Origin()).entry()]}
    config["listeners"]["web"]["routes"].insert(
        0, {"match": {"header": {"X-Staff": "1"}}, "pool": "staff", "cache": "edge"})
    daemon = start(config)
    for target, headers, is_hit in [
            ("/a", {}, False), ("/a", {"Host": "TEST:80"}, True), ("/a?", {}, False),
            ("/A", {}, False), ("/a", {"Host": "test:81"}, False), ("/a", {"X-Staff": 1}, False),
            ("/a", {"X-Forwarded-Proto": "https"}, False)]:
        assert ("; hit" in fetch(daemon.address, target, headers=headers)["Cache-Status"]) == is_hit
    assert "fwd=bypass" in fetch(daemon.address, "/a", body=b"x")["Cache-Status"]


def test_what_a_trusted_proxy_says_of_the_url_keeps_answers_apart(start, origin, authority):
    daemon = start(cached([origin], listener={"trusted_proxies": "127.0.0.0/8",
                                              "tls": tls_of(authority.for_localhost())}))
    plain, other = {"X-Forwarded-Proto": "http"}, {"X-Forwarded-Host": "other"}
    same = {"X-Forwarded-Proto": "https", "X-Forwarded-Host": "test"}
    with secure(daemon.address, authority.client_context()) as client:
        assert_sources(lambda headers: ask(client, headers=headers).text, {
            "another scheme": (plain, FROM_ORIGIN),
            "another host": (other, FROM_ORIGIN),
            "nothing forwarded": ({}, FROM_ORIGIN),
            "the request's own scheme and host": (same, "nothing forwarded"),
            "the other host again": (other, "another host"),
            "the other scheme again": (plain, "another scheme")})
    assert daemon.ask("cache purge edge url http://test/") == "purged 1 object\n"
    assert daemon.ask("cache purge edge url https://test/") == "purged 2 objects\n"


def test_variants_are_kept_apart_and_equivalent_requests_share_one(edge, origin):
    origin.headers = {**FRESH, "Vary": "Accept-Encoding, X-Kind"}
    assert_sources(lambda headers: fetch(edge.address, headers=headers).text, {
        "no header": ({}, FROM_ORIGIN),
        "an empty value": ({"X-Kind": ""}, FROM_ORIGIN),
        "a list": ({"X-Kind": "a, b"}, FROM_ORIGIN),
        "the list without its space": ({"X-Kind": "a,b"}, "a list"),
        "the list in another order": ({"X-Kind": "b,a"}, FROM_ORIGIN),
        "two codings": ({"Accept-Encoding": "br, gzip"}, FROM_ORIGIN),
        "the codings in another order and case": ({"Accept-Encoding": "GZIP,br"}, "two codings"),
        "no header again": ({}, "no header")})


def test_a_304_renews_the_object_and_its_headers(edge, origin):
    origin.headers = {**STALE, "ETag": '"v1"', "X-Old": "kept", "X-Note": "first"}
    fetch(edge.address)
    origin.headers = {**FRESH, "ETag": '"v1"', "X-Note": "second"}
    renewed, hit = (fetch(edge.address, headers={"If-None-Match": '"other"'}) for _ in range(2))
    assert "fwd=stale; fwd-status=304" in renewed["Cache-Status"] and "hit" in hit["Cache-Status"]
    for response in [renewed, hit]:
        assert (response.text, response["X-Old"], response["X-Note"]) == ("1", "kept", "second")


def test_a_304_with_a_cookie_goes_to_one_client_alone(edge, origin):
    origin.headers = {**STALE, "ETag": '"v1"'}
    fetch(edge.address)
    origin.headers = {**FRESH, "ETag": '"v1"', "Set-Cookie": "mine=1"}
    assert fetch(edge.address)["Set-Cookie"] == "mine=1"
    origin.headers = FRESH
    assert fetch(edge.address)["Set-Cookie"] is None


def test_conditions_head_and_ranges_are_answered_from_the_cache(edge, origin):
    modified = date(-100)
    origin.headers, origin.padding = {**FRESH, "ETag": '"v"', "Last-Modified": modified}, "23456789"
    for headers, status, body in [
            ({"Range": "bytes=1-2"}, 206, "23"), ({"Range": "bytes=-2"}, 206, "89"),
            ({"Range": "bytes=7-99"}, 206, "89"), ({"Range": "bytes=9-"}, 416, ""),
            ({"Range": "bytes=0-0,2-2"}, 200, "123456789"),
            ({"Range": "bytes=0-0", "If-Range": '"v"'}, 206, "1"),
            ({"Range": "bytes=0-0", "If-Range": '"w"'}, 200, "123456789"),
            ({"If-None-Match": '"a", W/"v"'}, 304, ""), ({"If-Modified-Since": modified}, 304, ""),
            ({"If-None-Match": '"a"', "If-Modified-Since": modified}, 200, "123456789")]:
        response = fetch(edge.address, headers=headers)
        assert (response.status, response.text) == (status, body), headers
    assert fetch(edge.address, headers={"Range": "bytes=1-2"})["Content-Range"] == "bytes 1-2/9"
    assert fetch(edge.address, method="HEAD")["Content-Length"] == "9"
    assert len(origin.requests) == 1 and origin.requests[0]["Range"] is None


def test_a_range_of_what_is_too_large_is_asked_of_the_origin(start, origin):
    daemon = start(cached([origin], {"max_object": "1KiB"}))
    origin.answer = lambda request: http_answer(206, "x", FRESH) if request["Range"] else (
        http_answer(200, "x" * 5000, FRESH))
    assert bodies(daemon, 2, headers={"Range": "bytes=0-0"}) == ["x", "x"]
    assert [request["Range"] for request in origin.requests] == [None, "bytes=0-0", "bytes=0-0"]
    assert len(fetch(daemon.address).body) == 5000 and cache_stats(daemon)["objects"] == 0


def test_a_range_is_asked_again_of_a_split_with_one_pool(start, origin):
    config = cached([origin])
    config["listeners"]["web"]["routes"][0]["split"] = {"app": 1}
    origin.answer = lambda request: http_answer(206 if request["Range"] else 200, "x")
    assert fetch(start(config).address, headers={"Range": "bytes=0-0"}).status == 206


def test_a_client_can_ask_for_validation_or_for_nothing_but_the_cache(edge):
    assert fetch(edge.address, headers={"Cache-Control": "only-if-cached"}).status == 504
    assert_sources(lambda value: fetch(edge.address, headers={"Cache-Control": value}).text, {
        "no-store": ("no-store", FROM_ORIGIN),
        "ordinary, with nothing stored yet": ("x", FROM_ORIGIN),
        "only-if-cached": ("only-if-cached", "ordinary, with nothing stored yet"),
        "no-cache": ("no-cache", FROM_ORIGIN),
        "max-age=0": ("max-age=0", FROM_ORIGIN),
        "ordinary, after validation": ("x", "max-age=0")})


def test_an_unsafe_method_invalidates_on_its_own_site(edge, origin):
    targets = ["/d/a", "/d/b", "/c", "/e"]
    for target in targets:
        fetch(edge.address, target)
    origin.status = 403
    fetch(edge.address, "/e", "DELETE")
    origin.status, origin.headers = 200, {"Location": "b", "Content-Location": "http://test/c"}
    fetch(edge.address, "/d/a", "POST")
    origin.headers = {"Location": "http://test/e"}
    fetch(edge.address, "/", "POST", headers={"Host": "other"})
    assert ["hit" in fetch(edge.address, target)["Cache-Status"]
            for target in targets] == [False, False, False, True]


def test_stale_is_served_at_once_while_one_request_revalidates(edge, origin):
    origin.headers = {**STALE, "Cache-Control": "max-age=10, stale-while-revalidate=600"}
    fetch(edge.address)
    origin.is_open.clear()
    origin.headers = FRESH
    assert bodies(edge, 10) == ["1"] * 10
    origin.is_open.set()
    wait_until(lambda: fetch(edge.address).text == "2")
    assert len(origin.requests) == 2


@pytest.mark.parametrize("more, is_served", [
    ("stale-if-error=600", True), ("stale-if-error=5", False), ("x", False),
    ("stale-if-error=600, must-revalidate", False)])
def test_stale_stands_in_for_an_error_only_where_allowed(edge, origin, more, is_served):
    origin.headers = {**STALE, "Cache-Control": f"max-age=10, {more}", "ETag": '"v"'}
    fetch(edge.address)
    origin.status, origin.headers = 503, {}
    assert fetch(edge.address).status == (200 if is_served else 503)
    origin.answer = lambda request: None
    origin.stop()
    assert fetch(edge.address).status == (200 if is_served else 502)
    edge.ask("cache purge edge all")
    assert fetch(edge.address).status == 502


@pytest.mark.parametrize("status, later", [(400, 200), (429, 200), (404, 503)])
def test_a_refused_request_does_not_cost_the_object(edge, origin, status, later):
    origin.headers = {**STALE, "Cache-Control": "max-age=10, stale-if-error=600"}
    fetch(edge.address)
    origin.status, origin.headers = status, {}
    assert fetch(edge.address).status == status
    origin.status = 503
    assert fetch(edge.address).status == later


@pytest.mark.parametrize("said, wish", [({"Age": 99, "ETag": '"v"'}, "x"), ({}, "no-cache")])
def test_an_answer_under_way_is_not_joined_if_it_would_not_be_a_hit(start, own, said, wish):
    backend = own(ManualServer())
    daemon = start(cached([backend]))
    first, = crowd(daemon, own, 1)
    server = own(backend.accept())
    read_request(server)
    server.sendall(http_answer(body="old", headers={"Cache-Control": "max-age=60", **said})[:-1])
    read_message_head(first)
    second, = crowd(daemon, own, 1, headers=lambda number: {"Cache-Control": wish})
    own(backend.accept()).sendall(http_answer(body="new"))
    assert read_response(second).text == "new"


@pytest.mark.parametrize("is_sized", [True, False])
def test_simultaneous_misses_are_streamed_from_one_request(start, own, is_sized):
    backend = own(ManualServer())
    daemon = start(cached([backend], workers=4))
    first, = crowd(daemon, own, 1)
    clients = crowd(daemon, own, 30)
    server = own(backend.accept())
    read_request(server)
    rest = os.urandom(700_000)
    server.sendall(http_answer(headers={**FRESH, "Content-Length": 4 + len(rest)}) + b"some"
                   if is_sized else CHUNKED + chunk(b"some"))
    clients += crowd(daemon, own, 5)
    heads = [read_message_head(client) for client in clients]
    for client in clients:
        assert (read_exactly(client, 4) if is_sized else read_chunk(client)) == b"some"
    reset(first)
    server.sendall(rest if is_sized else chunk(rest) + chunk(b""))
    for client, head in zip(clients, heads):
        assert "collapsed" in head["Cache-Status"]
        assert (read_exactly(client, len(rest)) if is_sized
                else read_body(client, head).body) == rest
    assert fetch(daemon.address).body == b"some" + rest and backend.connections == 1


def test_the_first_client_may_leave_before_the_answer(edge, own, origin):
    origin.is_open.clear()
    first, = crowd(edge, own, 1)
    wait_until(lambda: origin.requests)
    clients = crowd(edge, own, 10)
    reset(first)
    wait_until(lambda: edge.listener()["aborted"] == 1)
    origin.is_open.set()
    assert [read_response(client).text for client in clients] == ["1"] * 10


def test_an_uncacheable_answer_frees_the_waiters_and_later_ones_do_not_wait(edge, own, origin):
    origin.headers = {"Cache-Control": "private, max-age=60"}
    for already in [0, 10]:
        origin.is_open.clear()
        clients = crowd(edge, own, 10)
        wait_until(lambda: len(origin.requests) == (20 if already else 1))
        origin.is_open.set()
        assert len({read_response(client).text for client in clients}) == 10


def test_waiters_of_other_variants_collapse_among_themselves(edge, own, origin):
    origin.answer = lambda request: origin.is_open.wait() and http_answer(
        body=request["X-Kind"], headers={**FRESH, "Vary": "X-Kind"})
    origin.is_open.clear()
    clients = crowd(edge, own, 30, headers=lambda number: {"X-Kind": number % 3})
    origin.is_open.set()
    assert [read_response(client).text for client in clients] == [
        str(number % 3) for number in range(30)], "each gets the X-Kind that it sent"
    assert len(origin.requests) == 3


@pytest.mark.parametrize("answer", [
    http_answer(headers={**FRESH, "Content-Length": 9}) + b"some", CHUNKED + chunk(b"some")])
def test_a_cut_response_is_never_stored_nor_looks_whole(start, own, answer):
    backend = own(ManualServer())
    daemon = start(cached([backend]))
    clients = crowd(daemon, own, 3)
    with backend.accept() as server:
        read_request(server)
        server.sendall(answer)
        heads = [read_message_head(client) for client in clients]
    for client, head in zip(clients, heads):
        with pytest.raises(ConnectionError):
            read_body(client, head)
    assert cache_stats(daemon)["objects"] == 0


def test_what_outgrows_max_object_streams_on_in_flat_memory(start, own):
    backend = own(ManualServer())
    daemon = start(cached([backend], {"size": "4MiB", "max_object": "64KiB"}))
    clients = crowd(daemon, own, 2)
    server = own(backend.accept())
    read_request(server)
    server.sendall(CHUNKED)
    assert [read_message_head(client).status for client in clients] == [200, 200]
    server.settimeout(0.3)
    sent = 0
    with pytest.raises(TimeoutError):
        while sent < 200 << 20:
            server.sendall(chunk(b"x" * 65536))
            sent += 65536
    assert cache_stats(daemon)["bytes"] < 1 << 20
    reset(clients[0])
    while sent > 0:
        sent -= len(read_chunk(clients[1]))
    reset(clients[1])
    with pytest.raises(ConnectionError):
        server.settimeout(30)
        read_to_end(server)
        server.sendall(b"x" * (1 << 24))


def test_size_is_a_bound_and_a_scan_leaves_what_is_popular(start, own, origin):
    daemon = start(cached([origin], {"size": "1MiB"}))
    origin.padding = "x" * 4000
    client = own(connect(daemon.address))

    def is_hit(target):
        client.sendall(request_bytes(target))
        return "; hit" in read_response(client)["Cache-Status"]
    popular = [f"/popular/{number}" for number in range(100)]
    for target in popular * 2:
        is_hit(target)
    for number in range(1200):
        is_hit(f"/scan/{number // 2 if number > 600 else -number}")
    stats = cache_stats(daemon)
    assert stats["size"] * 0.9 < stats["bytes"] <= stats["size"]
    assert stats["not_admitted"] > 400 and stats["evicted"] > 200
    assert all(map(is_hit, popular))


@pytest.mark.large
def test_room_left_by_small_objects_is_not_resident_beside_large_ones(start, own, origin):
    size = 32 << 20
    origin.answer = lambda request: http_answer(body="x" * int(request.target.split("/")[1]),
                                                headers=FRESH)
    daemon = start(cached([origin], {"size": size}, workers=1))
    client = own(connect(daemon.address))
    before = daemon.resident_bytes()
    for number in range(size // 30_000):
        for _ in range(2 if number % 16 == 0 else 1):  # these survive, and keep the holes apart
            ask(client, f"/30000/{number}")
    for number in range(size // 900_000):
        for _ in range(2):
            ask(client, f"/900000/{number}")
    assert cache_stats(daemon)["evicted"] > size // 30_000 // 2
    wait_until(lambda: daemon.resident_bytes() - before < 1.15 * size, "memory to be given back")


@pytest.mark.parametrize("size", [66_000, 100_000, 900_000])
def test_a_slow_reader_gets_its_own_bytes_after_their_memory_is_reused(start, own, origin, size):
    origin.answer = lambda request: http_answer(body=request.target[1] * size, headers=FRESH)
    daemon = start({**cached([origin]), "workers": 1})
    fetch(daemon.address, "/a")
    clients = [own(connect(daemon.address)) for _ in range(12)]
    for client in clients:
        client.sendall(request_bytes("/a"))
        assert "; hit" in read_message_head(client)["Cache-Status"]
    for name in "bcd":
        daemon.ask("cache purge edge all")
        assert cache_stats(daemon)["objects"] == 0
        assert fetch(daemon.address, "/" + name).text == name * size
    assert all(read_exactly(client, size) == b"a" * size for client in clients)


def test_objects_survive_a_reload_and_follow_a_new_size(edge, origin):
    origin.padding = "x" * 20000
    for number in range(40):
        fetch(edge.address, f"/{number}")
    edge.pool["retries"] = 1
    edge.config["caches"]["edge"]["size"] = "64MiB"
    edge.reload()
    assert all("hit" in fetch(edge.address, f"/{n}")["Cache-Status"] for n in range(40))
    edge.config["caches"]["edge"]["size"] = "256KiB"
    edge.reload()
    assert 0 < cache_stats(edge)["objects"] < 13


def test_http2_is_cached_on_both_sides(start, own):
    app = own(Http2App("a"))
    client = own(Client(start(cached([app], rules={"ttl": "1m"}, protocol="http2")).address))
    assert [client.whole(stream).body
            for stream in [client.begin() for _ in range(9)]] == [b"a"] * 9
    assert len(app.requests) == 1


def test_a_loop_is_stopped(start):
    config = cached([])
    config["pools"]["app"]["backends"] = [config["listeners"]["web"]["bind"]]
    daemon = start(config)
    assert fetch(daemon.address).status == 508 and daemon.listener()["requests"] == 2
