"""gzip, with a cache and without."""
import gzip
import os
import zlib

import pytest

from harness.cache import FRESH, STALE, cache_stats, cached, crowd
from harness.daemon import lagging
from harness.net import connect
from harness.servers import ManualServer, http_answer
from harness.web import (ask, fetch, read_chunk, read_message_head, read_request, read_response,
                         request_bytes, web)

GZIP = {"Accept-Encoding": "br, gzip"}
TEXT = {"Content-Type": "text/html", "ETag": '"v"'}


@pytest.mark.parametrize("has_cache", [False, True])
def test_text_is_compressed_for_those_who_accept_it(start, origin, has_cache):
    config = (cached if has_cache else web)([origin], listener={"compress": "gzip"})
    daemon = start(config)
    text = os.urandom(200_000).hex()
    origin.answer = lambda request: http_answer(
        304 if request["If-None-Match"] else 200, "" if request["If-None-Match"] else text,
        {**FRESH, **TEXT})
    for _ in range(3):
        packed = fetch(daemon.address, headers=GZIP)
        assert gzip.decompress(packed.body).decode() == text and len(packed.body) < 260_000
        assert (packed["Content-Encoding"], packed["ETag"], packed["Vary"]) == (
            "gzip", 'W/"v-ek-gzip"', "Accept-Encoding")
    for headers in [{}, {"Accept-Encoding": "gzip;q=0, *"}]:
        plain = fetch(daemon.address, headers=headers)
        assert (plain.text, plain["ETag"], plain["Vary"]) == (text, '"v"', "Accept-Encoding")
    same = fetch(daemon.address, headers={**GZIP, "If-None-Match": 'W/"v"'})
    assert (same.status, same["ETag"]) == (304, 'W/"v"')
    if has_cache:
        assert same["Vary"] == "Accept-Encoding"
        assert cache_stats(daemon)["compressed"] == 1 and len(origin.requests) == 1
        part = fetch(daemon.address, headers={**GZIP, "Range": "bytes=0-3"})
        assert (part.text, part["Content-Encoding"]) == (text[:4], None)


@pytest.mark.parametrize("first_asks", [GZIP, {}], ids=["miss", "hit"])
def test_the_copy_is_there_for_every_worker_once_a_client_has_it_all(start, own, origin,
                                                                     first_asks):
    daemon = start(cached([origin], listener={"compress": "gzip"}), **lagging())
    origin.headers, origin.padding = {**FRESH, **TEXT}, "x" * 1000
    clients = [own(connect(daemon.address)) for _ in range(4)]
    for number in range(len(clients)):  # some neighbours are on different workers
        ask(clients[number], f"/{number}", headers=first_asks)
        for client in [clients[number - 1], clients[number - 2]]:
            packed = ask(client, f"/{number}", headers=GZIP)
            assert gzip.decompress(packed.body) == b"1" + b"x" * 1000
    assert cache_stats(daemon)["compressed"] == len(clients)


def test_some_answers_are_left_as_they_are(start, origin):
    daemon = start(web([origin], {"compress": "gzip"}))
    origin.padding = "x" * 1000
    for headers in [{"Content-Type": "image/png"}, {"Content-Type": "text/event-stream"},
                    {**TEXT, "Cache-Control": "no-transform"}, {**TEXT, "Content-Encoding": "br"}]:
        origin.headers = headers
        assert fetch(daemon.address, headers=GZIP).text.endswith(origin.padding)
    origin.headers, origin.padding = TEXT, ""
    assert fetch(daemon.address, headers=GZIP)["Content-Encoding"] is None


def test_compression_holds_nothing_back(start, own):
    backend = own(ManualServer())
    daemon = start(web([backend], {"compress": "gzip"}))
    client, = crowd(daemon, own, 1, headers=lambda number: GZIP)
    server = own(backend.accept())
    read_request(server)
    server.sendall(b"HTTP/1.1 200 OK\r\nContent-Type: application/x-ndjson\r\n\r\n")
    assert read_message_head(client)["Content-Encoding"] == "gzip"
    inflater = zlib.decompressobj(31)
    for line in [b"{}\n", b"[1]\n"]:
        server.sendall(line)
        assert inflater.decompress(read_chunk(client)) == line


def test_a_304_adds_to_vary_but_never_narrows_it(start, origin):
    daemon = start(web([origin], {"compress": "gzip"}))
    for said, expected in [({}, []), ({"Vary": "Cookie"}, ["Cookie", "Accept-Encoding"])]:
        origin.headers = {**TEXT, **said}
        assert fetch(daemon.address, headers={"If-None-Match": '"v"'}).all("Vary") == expected


def test_a_digest_of_the_plain_bytes_does_not_go_with_gzip(start, origin):
    daemon = start(cached([origin], listener={"compress": "gzip"}))
    origin.headers, origin.padding = {**FRESH, **TEXT, "Content-Digest": "md5=:a:"}, "x" * 1000
    assert [fetch(daemon.address, headers=headers)["Content-Digest"]
            for headers in [GZIP, GZIP, {}]] == [None, None, "md5=:a:"]


def test_a_waiter_gets_the_compressed_copy_of_what_has_just_gone(start, own):
    backend = own(ManualServer())
    daemon = start(cached([backend], listener={"compress": "gzip"}, workers=1))
    first, = crowd(daemon, own, 1, headers=lambda number: GZIP)
    server = own(backend.accept())
    read_request(server)
    server.sendall(http_answer(body="x" * 1000, headers={**STALE, **TEXT}))
    read_response(first)
    clients = crowd(daemon, own, 2, headers=lambda number: GZIP)
    read_request(server)
    first.sendall(request_bytes(method="POST"))
    changer = own(backend.accept())
    read_request(changer)
    with daemon.frozen():  # so that it hears both answers before it wakes the waiter
        server.sendall(http_answer(304, headers=FRESH))
        changer.sendall(http_answer())
    for client in clients:
        assert gzip.decompress(read_response(client).body) == b"x" * 1000
