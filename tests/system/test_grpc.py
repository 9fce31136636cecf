"""A real gRPC client and real gRPC servers."""
import collections
import contextlib
import queue

import pytest

from harness.calls import CALL, Caller, GrpcServer, Status, status_of
from harness.cases import assert_cases
from harness.http2 import CANCEL, Backend, Client, Http2App, frame
from harness.net import free_address, wait_until
from harness.servers import ManualServer
from harness.tls import tls_of
from harness.web import fetch, limited, web


@pytest.fixture
def service(start, own):
    def start_service(names="a", listener=None, **pool):
        servers = [own(GrpcServer(name)) for name in names]
        daemon = start(web(servers, listener, protocol="http2", **pool))
        return daemon, own(Caller(daemon.address)), servers
    return start_service


def test_every_kind_of_call_over_tls_on_both_sides(start, own, authority):
    site = authority.for_localhost()
    daemon = start(web([own(GrpcServer("a", site))], {"tls": tls_of(site)}, protocol="http2",
                       tls={"ca": str(authority.cert)}, health={"type": "grpc"}))
    caller = own(Caller(daemon.address, authority))
    answer, call = caller.method("Who").with_call(b"\0\xff")
    assert answer == b"a" and ("echo-bin", b"\0\xff") in call.trailing_metadata()
    assert list(caller.call("Count", b"500", "unary_stream")) == [b"%d" % n for n in range(500)]
    assert caller.call("Join", iter([b"x" * 700_000] * 3), "stream_unary") == b"x" * 2_100_000
    to_send = queue.Queue()
    echoes = caller.call("Echo", iter(to_send.get, None), "stream_stream")
    for number in range(50):
        to_send.put(b"%d" % number)
        assert next(echoes) == b"%d" % number
    to_send.put(None)
    assert list(echoes) == []


def test_a_status_passes_and_is_counted(service, folder):
    daemon, caller, _ = service()
    daemon.config["access_log"] = "access.log"
    daemon.reload()
    assert caller.status_of("Who") == Status.OK
    assert caller.status_of("Fail", b"NOT_FOUND") == Status.NOT_FOUND
    assert caller.status_of("Absent") == Status.UNIMPLEMENTED
    assert caller.status_of("Fail", b"INTERNAL") == Status.INTERNAL
    metrics = daemon.ask("metrics")
    for line in ['{listener="web",status="not_found"} 1', '{listener="web",status="ok"} 1',
                 'backend="a",status="declined"} 2', 'backend="a",status="failed"} 1']:
        assert line in metrics
    wait_until(lambda: '"grpc_status":"not_found"' in (folder / "access.log").read_text())


def test_only_a_failing_server_is_taken_out(service, own):
    daemon, caller, (a, _) = service("ab", passive_health={"backoff": "1h", "max_backoff": "1h"})
    for name in ["NOT_FOUND", "DEADLINE_EXCEEDED", "RESOURCE_EXHAUSTED"] * 6:
        caller.status_of("Fail", name.encode())
    assert {each["state"] for each in daemon.backends().values()} == {"up"}
    own(Caller(a.address)).call("FailFromNow", b"UNAVAILABLE")
    statuses = [caller.status_of("Who") for _ in range(20)]
    assert statuses.count(Status.UNAVAILABLE) == 3
    assert "grpc-status 14" in daemon.backends()["a"]["reason"]


@pytest.mark.parametrize("has_tls", [False, True])
def test_asking_for_a_websocket_takes_no_server_out(start, own, authority, has_tls):
    site = authority.for_localhost() if has_tls else None
    daemon = start(web([own(GrpcServer(name, site)) for name in "ab"], protocol="http2",
                       tls={"ca": str(authority.cert), "enabled": has_tls}))
    for _ in range(8):
        answer = fetch(daemon.address, headers={"Connection": "upgrade", "Upgrade": "websocket"})
        assert answer.status == 502
    assert {each["state"] for each in daemon.backends().values()} == {"up"}


def test_one_channel_spreads_and_a_kill_fails_only_what_was_in_flight(service):
    _, caller, servers = service("abc")
    assert collections.Counter(caller.call("Who") for _ in range(30)) == {
        b"a": 10, b"b": 10, b"c": 10}
    inputs = [queue.Queue() for _ in servers]
    streams = []
    for each in inputs:
        streams.append(caller.call("Echo", iter(each.get, None), "stream_stream"))
        each.put(b"before")
        assert next(streams[-1]) == b"before"
    servers[1].stop()
    assert status_of(lambda: next(streams[1])) == Status.UNAVAILABLE
    assert {caller.call("Who") for _ in range(30)} == {b"a", b"c"}
    for each, stream in zip(inputs[::2], streams[::2]):
        each.put(b"after")
        assert next(stream) == b"after"
    for each in inputs:
        each.put(None)


def test_a_cancel_reaches_the_server_and_a_resting_stream_is_left_alone(service):
    daemon, caller, _ = service(listener={"timeouts": {"body": "20ms"}},
                                health={"type": "grpc", "interval": "20ms"})
    to_send = queue.Queue()
    resting = caller.call("Echo", iter(to_send.get, None), "stream_stream")
    hanging = caller.call("Hang", shape="unary_stream")
    assert next(hanging) == b"a"
    hanging.cancel()
    assert caller.call("AwaitCancel") == b"True"
    daemon.wait_for_checks("a", 4)
    to_send.put(b"still here")
    assert next(resting) == b"still here"
    to_send.put(None)


def test_a_deadline_is_passed_on_less_the_wait_and_is_kept(start, own):
    backend = own(ManualServer())
    daemon = start(web([backend], protocol="http2"))
    client = own(Client(daemon.address))
    stream = client.begin("/Test/Who", "POST", [*CALL, ("grpc-timeout", "1S")])
    server = own(Backend(backend.accept()))
    request = server.streams[server.next_request()]
    assert request["grpc-timeout"][-1] in "un" and request["grpc-timeout"] != "1000000u"
    response = client.whole(stream)
    assert (response.status, response["grpc-status"], response.trailers) == (200, "4", None)
    server.until(lambda: request.reset == CANCEL)
    assert daemon.backends()[backend.address]["failures"] == 0


def test_a_connection_that_is_silent_until_a_deadline_takes_no_more_calls(start, own):
    backend = own(ManualServer())
    client = own(Client(start(web([backend], protocol="http2")).address))
    stream = client.begin("/Test/Who", "POST", [*CALL, ("grpc-timeout", "1500m")])
    own(backend.accept()).sendall(frame(4))
    assert client.whole(stream)["grpc-status"] == "4"
    stream = client.begin("/Test/Who", "POST", CALL)
    server = own(Backend(backend.accept()))
    server.answer(server.next_request(), fields=[("grpc-status", 0)])
    assert client.whole(stream)["grpc-status"] == "0"


def test_our_own_errors_carry_a_status(start, own):
    config = limited([free_address()], rate="1/h")
    config["pools"]["app"]["protocol"] = "http2"
    listener = config["listeners"]["web"]
    del listener["pool"], listener["limits"]
    listener["routes"] = [{"match": {"path": f"/Test/{name}"}, "pool": "app", **route}
                          for name, route in [("Keyed", {"auth": "api_key"}),
                                              ("Denied", {"deny": "127.0.0.0/8"}),
                                              ("Small", {"max_body": "1"}),
                                              ("Limited", {"limits": "each"})]]
    config["applications"] = {"one": {"key_sha256": "ab" * 32}}
    caller = own(Caller(start(config).address))
    assert_cases(caller.status_of, {
        "no API key": ("Keyed", Status.UNAUTHENTICATED),
        "a denied address": ("Denied", Status.PERMISSION_DENIED),
        "within the limit, with no backend": ("Limited", Status.UNAVAILABLE),
        "over the limit": ("Limited", Status.RESOURCE_EXHAUSTED),
        "no route": ("None", Status.UNIMPLEMENTED)})


def test_the_check_follows_the_health_service(service, own):
    daemon, caller, _ = service(health={"type": "grpc", "interval": "20ms", "fall": 1},
                                all_down="try_all")

    def reason_says(words):
        wait_until(lambda: words in daemon.backends()["a"]["reason"], words)
    assert daemon.backends()["a"]["state"] == "up"
    caller.call("SetHealth", b"\2")
    reason_says("NOT_SERVING")
    daemon.pool["health"]["service"] = "shop.Orders"
    daemon.reload()
    reason_says("grpc-status 5")
    caller.call("SetHealth", b"\1shop.Orders")
    daemon.wait_for_state("a", "up")


def test_the_check_says_when_a_server_is_not_grpc(start, own, greeters):
    daemon = start(web([own(Http2App("web")), *greeters(["not a frame at all"])], protocol="http2",
                       health={"type": "grpc"}))
    web_server, other = (each["reason"] for each in daemon.backends().values())
    assert "not a gRPC answer" in web_server and "no whole answer in HTTP/2" in other


def test_calls_and_a_stream_live_through_upgrades(service):
    daemon, caller, _ = service()
    to_send = queue.Queue()
    stream = caller.call("Echo", iter(to_send.get, None), "stream_stream")
    with contextlib.ExitStack() as stack:
        stack.callback(to_send.put, None)
        for _ in range(3):
            to_send.put(b"on")
            assert next(stream) == b"on"
            assert daemon.upgrade().startswith("upgraded")
            caller.wait_for_goaway()
            assert caller.call("Who") == b"a"
