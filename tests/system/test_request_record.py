"""A request's record lists every try, and says where the time went."""
import time

import pytest

from harness.cache import FRESH, cached
from harness.daemon import dead
from harness.disk_cache import SLICE, FileOrigin, fetch_checked, fetch_range, on_disk, settle
from harness.net import reset, wait_until
from harness.players import Http1Player, send, send_to_queue, text_of
from harness.servers import BlackHole, ManualServer, http_answer
from harness.tail import Tail
from harness.web import fetch, limited, read_message_head, read_response, web

PAUSE_MS = 100


@pytest.fixture
def watched(start, own):
    def start_and_watch(config):
        daemon = start(config)
        return daemon, own(Tail(daemon, "--json"))
    return start_and_watch


def tries(entry):
    assert entry["tries"] == len(entry["attempts"])
    return [(each["backend"], each["result"], each.get("status")) for each in entry["attempts"]]


def pause():
    """Lets the time pass that a test then looks for in the record."""
    goal = time.monotonic() + PAUSE_MS / 1000
    wait_until(lambda: time.monotonic() > goal)


def assert_paused_in(entry, part):
    """A busy machine may add to any part, so only the least that the part can be is known."""
    assert entry["timing"][f"{part}_ms"] >= PAUSE_MS * 0.9
    assert sum(entry["timing"].values()) == pytest.approx(entry["total_ms"], abs=0.01)


def test_each_kind_of_failed_try_is_listed_in_order(watched, apps, own):
    closes, garbles, busy, good = apps(["closes", "garbles", "busy", "good"])
    closes.answer = lambda request: None
    garbles.answer = lambda request: b"HTTP/1.1 two hundred\r\n\r\n"
    busy.always(503)
    hole = {"name": "hole", "address": own(BlackHole()).address}
    daemon, tail = watched(web([dead("gone"), hole, closes, garbles, busy, good], balance="first",
                               retries=5, retry_on=[502, 503], timeouts={"connect": "500ms"}))
    assert fetch(daemon.address).text == "good"
    entry = tail.entry()
    assert tries(entry) == [
        ("gone", "connect_failed", None), ("hole", "connect_timeout", None),
        ("closes", "backend_reset", None), ("garbles", "bad_response", None),
        ("busy", "answered", 503), ("good", "answered", 200)]
    attempts = entry["attempts"]
    assert attempts[0]["error"] == "connection refused" and "status" in attempts[3]["error"]
    assert attempts[1]["total_ms"] >= 500 and attempts[2]["start_ms"] >= 500
    assert entry["timing"]["connect_ms"] >= 500


def test_a_request_that_every_backend_fails_has_no_other_try(watched):
    daemon, tail = watched(web([dead("a"), dead("b")]))
    assert fetch(daemon.address).status == 502
    assert tries(tail.entry()) == [("a", "connect_failed", None), ("b", "connect_failed", None)]


@pytest.mark.parametrize("winner", [0, 1], ids=["the first backend", "the hedge"])
def test_the_loser_of_a_hedge_is_cancelled(watched, own, winner):
    backends = own(Http1Player("a")), own(Http1Player("b"))
    daemon, tail = watched(web(backends, hedge={"after": "1ms", "budget": "100%"}))
    send(own, daemon)
    calls = [backend.next_call() for backend in backends]
    pause()
    calls[winner].answer()
    entry = tail.entry()
    assert [(each["backend"], each["result"], "hedge" in each) for each in entry["attempts"]] == [
        ("a", "cancelled" if winner else "answered", False),
        ("b", "answered" if winner else "cancelled", True)]
    assert_paused_in(entry, "first_byte")


def test_a_client_that_leaves_cancels_its_try(watched, own):
    backend = own(Http1Player("a"))
    daemon, tail = watched(web([backend]))
    client = send(own, daemon)
    backend.next_call()
    reset(client)
    assert tries(tail.entry()) == [("a", "cancelled", None)]


def test_a_backend_that_fails_within_its_response_is_the_result(watched, own):
    backend = own(Http1Player("a"))
    daemon, tail = watched(web([backend]))
    client = send(own, daemon)
    call = backend.next_call()
    call.peer.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\npart")
    read_message_head(client)
    pause()
    call.fail()
    entry = tail.entry()
    assert tries(entry) == [("a", "backend_reset", 200)]
    assert_paused_in(entry, "transfer")


def test_a_wait_for_a_full_backend_is_time_in_the_queue(watched, own):
    backend = own(Http1Player("a"))
    daemon, tail = watched(web([backend.entry(max_connections=1)], timeouts={"queue": "30s"}))
    send(own, daemon, "/first")
    first = backend.next_call()
    client = send_to_queue(own, daemon, "/second")
    pause()
    first.answer()
    backend.next_call().answer("done")
    assert text_of(client) == "done"
    assert_paused_in(tail.entry(), "first_byte")
    assert_paused_in(tail.entry(), "queue")


@pytest.mark.parametrize("buffering", ["small", "off"])
def test_a_slow_upload_is_not_the_backends_time(watched, apps, own, buffering):
    daemon, tail = watched(web(apps("a"), {"buffer": {"request": buffering}}))
    client = send(own, daemon, "/", "POST", headers={"Content-Length": 4})
    wait_until(lambda: daemon.listener()["requests"] == 1
               and daemon.backends()["a"]["connections"] == (buffering == "off"))
    pause()
    client.sendall(b"body")
    assert read_response(client).status == 200
    assert_paused_in(tail.entry(), "upload")


@pytest.mark.parametrize("ending", ["the client leaves", "the backend closes", "it answers"])
def test_nor_is_an_upload_that_never_ends(watched, own, ending):
    backend = own(ManualServer())
    daemon, tail = watched(web([backend], {"buffer": {"request": "off"}}))
    client = send(own, daemon, "/", "POST", headers={"Content-Length": 4})
    peer = own(backend.accept())
    read_message_head(peer)
    pause()
    if ending == "it answers":
        peer.sendall(http_answer(400))
    else:
        reset(client if ending == "the client leaves" else peer)
    assert_paused_in(tail.entry(), "upload")


def test_a_cache_miss_has_the_origins_try_and_a_hit_has_none(watched, origin):
    daemon, tail = watched(cached([origin], workers=1))
    fetch(daemon.address)
    assert [each["result"] for each in tail.entry()["attempts"]] == ["answered"]
    fetch(daemon.address)
    assert "attempts" not in tail.entry()


def test_a_fill_that_its_origin_cuts_short_is_the_result(watched, own):
    backend = own(Http1Player("a"))
    daemon, tail = watched(cached([backend], workers=1))
    client = send(own, daemon)
    call = backend.next_call()
    call.peer.sendall(http_answer(body="whole", headers=FRESH)[:-1])
    read_message_head(client)
    pause()
    call.fail()
    entry = tail.entry()
    assert tries(entry) == [("a", "backend_reset", 200)]
    assert entry["attempts"][0]["total_ms"] >= PAUSE_MS * 0.9


def test_each_fetch_of_slices_is_listed_with_its_result(watched, own):
    origin, target = own(FileOrigin()), f"/{4 * SLICE}/a"
    daemon, tail = watched(on_disk(origin, workers=1))
    fetch_range(daemon, target, SLICE, 2 * SLICE)
    tail.entry()
    settle(daemon)
    origin.cuts.append(100)
    fetch_checked(daemon, target)
    first, *rest = [each[1:] for each in tries(tail.entry())]
    assert first == ("backend_reset", 206) and rest == [("answered", 206)] * 2


def test_a_refused_request_names_its_limit(watched, apps):
    daemon, tail = watched(limited(apps("a"), rate="1/h"))
    for limit in [None, "each"]:
        fetch(daemon.address)
        assert tail.entry().get("limit") == limit
