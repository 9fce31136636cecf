"""A range that misses, where the origin sends the whole object."""
import random
import time

import pytest

from harness.cache import FRESH, cache_stats, cached, crowd
from harness.net import reset, wait_until
from harness.servers import ManualServer, http_answer
from harness.web import App, chunk, fetch, read_message_head, read_request, read_response

WAIT_FOR_LENGTH = 3
SIZE = 1 << 20
FILM = random.Random(1).randbytes(SIZE)
FITS, TOO_LARGE = {}, {"max_object": "256KiB"}
CHUNKED = (b'HTTP/1.1 200 OK\r\nCache-Control: max-age=60\r\nETag: "v"\r\n'
           b"Transfer-Encoding: chunked\r\n\r\n")
FIRST_TWO = {"Range": "bytes=0-1"}


WHOLE_IN_CHUNKS = CHUNKED + chunk(FILM) + chunk(b"")
WHOLE_WITH_LENGTH = http_answer(headers={**FRESH, "Content-Length": SIZE}) + FILM


@pytest.fixture
def origin(own):
    """An origin that ignores Range and sends the whole object."""
    origin = own(App("origin"))
    origin.answer = lambda request: WHOLE_IN_CHUNKS
    return origin


def assert_is_part(response, start, end):
    assert (response.status, response["Content-Range"]) == (206, f"bytes {start}-{end - 1}/{SIZE}")
    assert response.body == FILM[start:end]


CLOSED = {"the start": ("0-1", 0, 2), "the middle": ("500000-699999", 500_000, 700_000),
          "past the end": (f"{SIZE - 5}-{SIZE + 5}", SIZE - 5, SIZE)}
ALL = {**CLOSED, "the rest": ("7-", 7, SIZE), "the last": ("-9", SIZE - 9, SIZE)}


@pytest.mark.parametrize("asked, first, end", ALL.values(), ids=ALL)
def test_a_range_of_a_chunked_miss_is_served_and_the_whole_stored(start, origin, asked, first, end):
    daemon = start(cached([origin]))
    assert_is_part(fetch(daemon.address, headers={"Range": f"bytes={asked}"}), first, end)
    assert fetch(daemon.address).body == FILM and len(origin.requests) == 1


def test_a_range_of_what_outgrows_the_cache_is_asked_of_the_origin(start, origin):
    part = http_answer(206, "ab", {**FRESH, "Content-Range": f"bytes 0-1/{SIZE}"})
    origin.answer = lambda request: part if request["Range"] else WHOLE_IN_CHUNKS
    daemon = start(cached([origin], TOO_LARGE))
    assert [fetch(daemon.address, headers=FIRST_TWO).text for _ in range(2)] == ["ab", "ab"]
    assert [request["Range"] for request in origin.requests] == [None, "bytes=0-1", "bytes=0-1"]


@pytest.mark.parametrize("whole, ranges", [pytest.param(WHOLE_IN_CHUNKS, CLOSED, id="chunked"),
                                           pytest.param(WHOLE_WITH_LENGTH, ALL, id="sized")])
def test_a_range_is_cut_from_a_large_body_if_the_origin_serves_none(start, origin, whole, ranges):
    origin.answer = lambda request: whole
    daemon = start(cached([origin], TOO_LARGE))
    empty = cache_stats(daemon)["bytes"]
    for asked, first, end in ranges.values():
        assert_is_part(fetch(daemon.address, headers={"Range": f"bytes={asked}"}), first, end)
    wait_until(lambda: cache_stats(daemon)["bytes"] == empty, "all memory to be given back")


@pytest.mark.parametrize("cache, is_stored", [(FITS, True), (TOO_LARGE, False)],
                         ids=["fits", "too large"])
def test_a_range_is_called_stored_only_if_the_whole_is(start, origin, cache, is_stored):
    response = fetch(start(cached([origin], cache)).address, headers=FIRST_TWO)
    assert ("; stored" in response["Cache-Status"]) == is_stored


def test_an_open_range_that_nobody_can_serve_gets_the_whole(start, origin):
    response = fetch(start(cached([origin], TOO_LARGE)).address, headers={"Range": "bytes=7-"})
    assert response.status == 200 and response.body == FILM


@pytest.mark.parametrize("cache", [FITS, TOO_LARGE], ids=["fits", "too large"])
def test_a_range_beyond_a_chunked_miss_gets_416(start, origin, cache):
    response = fetch(start(cached([origin], cache)).address,
                     headers={"Range": f"bytes={SIZE}-{SIZE + 1}"})
    assert (response.status, response["Content-Range"]) == (416, f"bytes */{SIZE}")


@pytest.fixture
def fetching(start, own):
    """Starts clients with these headers on one shared fetch, whose first bytes have arrived."""
    def begin(*headers):
        backend = own(ManualServer())
        daemon = start(cached([backend]))
        clients = [crowd(daemon, own, 1, headers=lambda number: each)[0] for each in headers]
        server = own(backend.accept())
        read_request(server)
        server.sendall(CHUNKED + chunk(FILM[:10]))
        return server, clients
    return begin


def test_clients_that_share_a_fetch_each_get_their_own_range(fetching):
    server, (leaver, one, other, plain) = fetching(FIRST_TWO, FIRST_TWO, {"Range": "bytes=-3"}, {})
    assert read_message_head(plain).status == 200
    reset(leaver)
    server.sendall(chunk(FILM[10:]) + chunk(b""))
    assert_is_part(read_response(one), 0, 2)
    assert_is_part(read_response(other), SIZE - 3, SIZE)


def test_conditions_come_before_the_range(fetching):
    _, clients = fetching({**FIRST_TWO, "If-None-Match": '"v"'}, {**FIRST_TWO, "If-Range": '"w"'})
    assert [read_message_head(client).status for client in clients] == [304, 200]


def test_a_range_of_a_stream_that_does_not_end_comes_without_the_length(fetching):
    _, (client,) = fetching(FIRST_TWO)
    assert (head := read_message_head(client)).status == 206
    assert (head["Content-Range"], client.recv(9)) == ("bytes 0-1/*", FILM[:2])


def test_an_open_range_of_a_slow_stream_waits_for_the_length_only_once(start, own):
    backend = own(ManualServer())
    client, = crowd(start(cached([backend])), own, 1, headers=lambda number: {"Range": "bytes=0-"})
    for expected in None, "bytes=0-":
        server = own(backend.accept())
        assert read_request(server)["Range"] == expected
        answered_at = time.monotonic()
        server.sendall(CHUNKED + chunk(FILM[:10]))
    assert read_message_head(client).status == 200
    assert time.monotonic() - answered_at < WAIT_FOR_LENGTH - 0.1


def test_a_body_that_is_cut_while_a_range_waits_is_a_502(fetching):
    server, (client, plain) = fetching(FIRST_TWO, {})
    read_message_head(plain)
    server.close()
    assert read_message_head(client).status == 502
