"""A slow GET or HEAD goes to a second backend too, and the first answer wins."""
import json
import signal

import pytest

from harness.cache import FRESH, cached, crowd
from harness.http2 import Client
from harness.net import read_line, reset, wait_until
from harness.players import (Http1Player, Http2Player, count_sockets, send, send_to_queue, text_of,
                             total)
from harness.servers import BlackHole
from harness.web import read_request, read_response, web

AT_ONCE = {"after": "1ms", "budget": "100%"}
NTLM_START = "NTLM TlRMTVNTUAABAAAA"


@pytest.fixture
def pair(own):
    """The default picker gives the first request to the first of these."""
    return own(Http1Player("a")), own(Http1Player("b"))


@pytest.fixture(params=["http1", "http2", "http1 with TLS", "http2 with TLS"])
def any_pair(request, own):
    """Returns two backends, and the settings that their pool needs."""
    is_http2 = "http2" in request.param
    kind = Http2Player if is_http2 else Http1Player
    context, settings = None, dict(kind.pool_settings)
    if "TLS" in request.param:
        authority = request.getfixturevalue("authority")
        context = authority.for_localhost().server_context(alpn=["h2"] if is_http2 else None)
        settings["tls"] = {"ca": str(authority.cert)}
    return [own(kind(name, context)) for name in "ab"], settings


def hedged(backends, listener=None, **pool):
    return web(backends, listener, **{"hedge": AT_ONCE, **pool})


def next_calls(backends):
    return [backend.next_call() for backend in backends]


def hedges(daemon, which):
    return daemon.stats()["pools"]["app"][f"hedges_{which}"]


def wait_for_no_leases(daemon):
    wait_until(lambda: total(daemon, "active") == 0)


def wait_for_status(daemon, backend, status):
    wait_until(lambda: daemon.backends()[backend]["responses_by_class"][f"{status // 100}xx"] == 1)


@pytest.mark.parametrize("winner", [0, 1], ids=["the first backend", "the second backend"])
def test_the_first_answer_wins_and_the_other_is_cancelled(start, own, folder, any_pair, winner):
    backends, settings = any_pair
    daemon = start({**hedged(backends, **settings), "access_log": {"path": "access.log"}})
    client = send(own, daemon, "/page")
    calls = next_calls(backends)
    assert [call.target for call in calls] == ["/page"] * 2
    body = backends[winner].name * 50_000
    calls[winner].answer(body)
    assert text_of(client) == body
    calls[1 - winner].wait_for_cancel()
    wait_for_no_leases(daemon)
    assert total(daemon, "failures") == total(daemon, "abandoned") == 0
    daemon.stop()
    assert json.loads((folder / "access.log").read_text())["backend"] == backends[winner].name


def test_a_head_from_an_http2_client_is_hedged(start, own, pair):
    client = own(Client(start(hedged(pair)).address))
    stream = client.begin("/", "HEAD")
    _, second = next_calls(pair)
    second.answer("12345")
    response = client.whole(stream)
    assert (response.status, response["content-length"], response.body) == (200, "5", b"")


def test_a_hedge_that_wins_leaves_its_connection_for_reuse_and_no_other(start, own, pair):
    daemon = start(hedged(pair))
    before = count_sockets(daemon)
    client = send(own, daemon)
    first, second = next_calls(pair)
    second.peer.sendall(b"HTTP/1.1 103 Hints\r\n\r\nHTTP/1.1 200 OK\r\nContent-Length: 1\r\n\r\nb")
    assert text_of(client) == "b"
    assert (hedges(daemon, "sent"), hedges(daemon, "won")) == (1, 1)
    first.answer("late")
    wait_until(lambda: total(daemon, "abandoned_active") == 0)
    client.close()
    wait_until(lambda: count_sockets(daemon) == before + 1)
    send(own, daemon, "/again")
    assert read_request(second.peer).target == "/again"


def assert_is_not_hedged(daemon, own, *request, **parts):
    """A later request that is hedged shows that the time for a hedge has passed."""
    picks = total(daemon, "picks")
    send(own, daemon, *request, **parts)
    wait_until(lambda: total(daemon, "picks") > picks)
    send(own, daemon, "/")
    wait_until(lambda: total(daemon, "picks") >= picks + 3)
    assert total(daemon, "picks") == picks + 3


@pytest.mark.parametrize("parts", [
    pytest.param({"method": "POST"}, id="POST"),
    pytest.param({"method": "DELETE"}, id="DELETE"),
    pytest.param({"body": b"query"}, id="a body"),
    pytest.param({"headers": {"Connection": "upgrade", "Upgrade": "websocket"}}, id="an upgrade"),
    pytest.param({"headers": {"Authorization": NTLM_START}}, id="NTLM"),
    pytest.param({"headers": {"X-User": "ann"}}, id="a hashed key")])
def test_a_request_that_is_unsafe_or_tied_to_a_backend_is_not_hedged(start, own, pair, parts):
    daemon = start(hedged(pair, balance="ketama", hash_key="header:X-User"))
    assert_is_not_hedged(daemon, own, **parts)


def test_a_new_user_gets_the_winners_cookie_and_is_then_not_hedged(start, own, pair):
    daemon = start(hedged(pair, sticky={"cookie": "route"}))
    client = send(own, daemon)
    next_calls(pair)[1].answer("b")
    cookie = {"Cookie": read_response(client)["Set-Cookie"].split(";")[0]}
    for _ in range(2):
        send(own, daemon, "/mine", headers=cookie)
        assert pair[1].next_call().target == "/mine"
    assert_is_not_hedged(daemon, own, headers=cookie)


def test_a_challenge_from_the_second_backend_pins_the_client_to_it(start, own, pair):
    daemon = start(hedged(pair))
    client = send(own, daemon)
    _, second = next_calls(pair)
    second.peer.sendall(b"HTTP/1.1 401 No\r\nWWW-Authenticate: NTLM\r\nContent-Length: 0\r\n\r\n")
    assert read_response(client).status == 401
    client.sendall(f"GET /in HTTP/1.1\r\nHost: a\r\nAuthorization: {NTLM_START}\r\n\r\n".encode())
    assert read_request(second.peer).target == "/in"


@pytest.mark.parametrize("loser", [0, 1], ids=["the first backend", "the second backend"])
@pytest.mark.parametrize("status", [500, 503, 429])
def test_an_error_from_one_backend_leaves_the_other_to_answer(start, own, pair, loser, status):
    daemon = start(hedged(pair, retry_on=[429]))
    client = send(own, daemon)
    calls = next_calls(pair)
    calls[loser].answer("bad", status)
    wait_for_status(daemon, pair[loser].name, status)
    calls[1 - loser].answer("good")
    assert text_of(client) == "good"
    wait_for_no_leases(daemon)


def test_the_client_gets_the_later_of_two_errors(start, own, pair):
    daemon = start(hedged(pair))
    client = send(own, daemon)
    first, second = next_calls(pair)
    first.answer("a", 500)
    wait_for_status(daemon, "a", 500)
    second.answer("b", 503)
    assert text_of(client) == "b"


@pytest.mark.parametrize("loser", [0, 1], ids=["the first backend", "the second backend"])
@pytest.mark.parametrize("kind", [Http1Player, Http2Player])
def test_a_reset_by_one_backend_leaves_the_other_to_answer(start, own, kind, loser):
    backends = [own(kind(name)) for name in "ab"]
    daemon = start(hedged(backends, retries=0, **kind.pool_settings))
    client = send(own, daemon)
    calls = next_calls(backends)
    calls[loser].fail()
    wait_until(lambda: daemon.backends()[backends[loser].name]["active"] == 0)
    calls[1 - loser].answer("good")
    assert text_of(client) == "good"


def test_a_hedge_that_is_still_connecting_outlives_the_first_backend(start, own, any_pair):
    (a, b), settings = any_pair
    daemon = start(hedged([a, b], retries=0, **settings))
    client = send(own, daemon)
    first = a.next_call()
    wait_until(lambda: b.connections == 1)
    first.fail()
    wait_until(lambda: daemon.backends()["a"]["active"] == 0)
    b.next_call().answer("b")
    assert text_of(client) == "b"


def test_a_hedge_that_never_connects_times_out(start, own, pair):
    daemon = start(hedged([pair[0], own(BlackHole())], retries=0, timeouts={"connect": "300ms"}))
    client = send(own, daemon)
    first = pair[0].next_call()
    wait_until(lambda: total(daemon, "picks") == 2)
    first.fail()
    assert read_response(client).status in (502, 504)
    wait_for_no_leases(daemon)


def test_a_backend_that_does_not_accept_is_hedged(start, own, pair):
    daemon = start(hedged([own(BlackHole()), pair[1]], timeouts={"connect": "1h"}))
    client = send(own, daemon)
    pair[1].next_call().answer("b")
    assert text_of(client) == "b"
    wait_for_no_leases(daemon)


def test_closing_the_sessions_of_the_first_backend_leaves_the_second_to_answer(start, own, pair):
    health = {"type": "tcp", "interval": "20ms", "timeout": "1h", "fall": 1, "close_sessions": True}
    checked = [own(Http1Player(name)) for name in "ab"]
    daemon = start(hedged([backend.entry(health_port=port.port)
                           for backend, port in zip(pair, checked)], health=health))
    for name in "ab":
        daemon.wait_for_state(name, "up")
    client = send(own, daemon)
    _, second = next_calls(pair)
    checked[0].stop()
    wait_until(lambda: daemon.backends()["a"]["active"] == 0)
    second.answer("b")
    assert text_of(client) == "b"


def test_hedges_keep_within_their_budget(start, own, pair):
    daemon = start(hedged(pair, hedge={"after": "1ms", "budget": "10%"}, overload="off"))
    saved, requests = 3, 40
    for number in range(1, requests + 1):
        send(own, daemon)
        wait_until(lambda: daemon.listener()["requests"] == number)
    wait_until(lambda: hedges(daemon, "sent") + hedges(daemon, "withheld") == requests)
    assert saved < hedges(daemon, "sent") <= saved + requests // 10
    assert total(daemon, "picks") == requests + hedges(daemon, "sent")


def test_nothing_is_hedged_while_clients_queue(start, own, pair):
    """The queued client's key holds it to a full backend, so the other backends have room."""
    backends = [pair[0].entry(max_connections=1), pair[1], own(Http1Player("c"))]
    daemon = start(hedged(backends, sticky={"cookie": "route"}, timeouts={"queue": "1h"}))
    client = send(own, daemon, method="POST")
    pair[0].next_call().answer()
    cookie = {"Cookie": read_response(client)["Set-Cookie"].split(";")[0]}
    send(own, daemon, headers=cookie)
    pair[0].next_call()
    queued = send_to_queue(own, daemon, headers=cookie)

    send(own, daemon)
    wait_until(lambda: hedges(daemon, "withheld") == 1)
    assert total(daemon, "picks") == 3
    reset(queued)
    wait_until(lambda: daemon.queued() == 0)
    send(own, daemon)
    wait_until(lambda: total(daemon, "picks") == 5)


def test_both_backends_are_told_the_clients_address(start, own, pair):
    daemon = start(hedged(pair, send_proxy_protocol="v1"))
    client = send(own, daemon)
    peers = [own(backend.accept()) for backend in pair]
    for peer in peers:
        assert read_line(peer).split()[4] == str(client.getsockname()[1])
        read_request(peer)
    peers[1].sendall(b"HTTP/1.1 200 OK\r\nContent-Length: 1\r\n\r\nb")
    assert text_of(client) == "b"
    client.close()
    assert [peer.recv(1) for peer in peers] == [b"", b""]


def test_a_hedge_stays_in_its_pool_of_a_split(start, own, pair, apps):
    other, = apps("x")
    config = hedged([own(BlackHole()), pair[1]], {"routes": [{"split": {"app": 99, "other": 1}}]},
                    retries=0, timeouts={"connect": "300ms"})
    config["pools"]["other"] = {"backends": [other.entry()]}
    daemon = start(config)
    client = send(own, daemon)
    second = pair[1].next_call()
    wait_until(lambda: total(daemon, "failures") == 1)
    second.answer("b")
    assert (text_of(client), other.requests) == ("b", [])


@pytest.mark.parametrize("first_leaves", [False, True], ids=["all stay", "the first leaves"])
def test_a_hedge_fills_the_cache_for_all_who_wait(start, own, pair, first_leaves):
    daemon = start(cached(pair, hedge=AT_ONCE))
    leader = send(own, daemon)
    first, second = next_calls(pair)
    clients = crowd(daemon, own, 2)
    if first_leaves:
        reset(leader)
        wait_until(lambda: daemon.listener()["active"] == 2)
    else:
        clients.append(leader)
    second.answer("b", headers=FRESH)
    assert {text_of(client) for client in [*clients, send(own, daemon)]} == {"b"}
    first.wait_for_cancel()
    assert total(daemon, "picks") == 2


@pytest.mark.parametrize("kind", [Http1Player, Http2Player])
def test_a_client_that_leaves_cancels_both(start, own, kind):
    backends = [own(kind(name)) for name in "ab"]
    daemon = start(hedged(backends, **kind.pool_settings))
    client = send(own, daemon)
    calls = next_calls(backends)
    reset(client)
    for call in calls:
        call.wait_for_cancel()
    wait_for_no_leases(daemon)


@pytest.mark.parametrize("change", ["nothing", "the backends", "the pool"])
def test_a_hedge_wins_after_a_reload(start, own, pair, apps, change):
    daemon = start(hedged(pair, sticky={"cookie": "route"}))
    client = send(own, daemon)
    _, second = next_calls(pair)
    if change != "nothing":
        daemon.pool["backends"] = [app.entry() for app in apps("x")]
    if change == "the pool":
        daemon.config["pools"] = {"new": daemon.pool}
        daemon.config["listeners"]["web"]["pool"] = "new"
    daemon.reload()
    if change != "the pool":
        wait_until(lambda: daemon.stats()["generations_alive"] == 1)
    second.answer("b")
    assert text_of(client) == "b"
    wait_until(lambda: daemon.stats()["generations_alive"] == 1)


def test_a_draining_daemon_lets_a_hedge_win_and_then_exits(start, own, pair):
    daemon = start(hedged(pair))
    client = send(own, daemon)
    _, second = next_calls(pair)
    daemon.signal(signal.SIGTERM)
    daemon.wait_for_log("drain")
    second.answer("b")
    assert text_of(client) == "b"
    client.close()
    wait_until(lambda: daemon.process.poll() == 0)


def test_a_daemon_that_stops_at_once_closes_both(start, own, pair):
    daemon = start(hedged(pair))
    send(own, daemon)
    calls = next_calls(pair)
    daemon.stop()
    for call in calls:
        call.wait_for_cancel()
