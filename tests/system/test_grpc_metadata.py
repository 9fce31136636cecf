"""Whatever a gRPC caller puts in its metadata, or has quoted back, fails no backend."""
import socket

import pytest

from harness.calls import CALL, Caller, GrpcServer, Status, grpc
from harness.http2 import PROTOCOL_ERROR, Backend, Client, Http2App, frame
from harness.net import wait_until
from harness.servers import ManualServer
from harness.web import web


@pytest.fixture(scope="module")
def server():
    server = GrpcServer("a")
    yield server
    server.stop()


@pytest.fixture
def daemon(start, server):
    return start(web([server], protocol="http2"))


def error_of(caller, *arguments, **options):
    with pytest.raises(grpc.RpcError) as caught:
        caller.call(*arguments, **options)
    return caught.value


def assert_not_blamed(daemon):
    backend, = daemon.backends().values()
    assert (backend["state"], backend["failures"]) == ("up", 0)


@pytest.mark.parametrize("method", ["Reject", "Reflect"], ids=["in headers", "in trailers"])
@pytest.mark.parametrize("message", ["no such user: ", " leading", " ", "  both  "])
def test_a_status_message_keeps_its_outer_spaces(daemon, own, method, message):
    caller = own(Caller(daemon.address))
    for _ in range(9):
        error = error_of(caller, method, message.encode())
        assert (error.code(), error.details()) == (Status.NOT_FOUND, message)
    assert_not_blamed(daemon)


@pytest.mark.parametrize("value", ["Bearer ", " Bearer", " "])
def test_a_callers_metadata_passes_without_its_outer_spaces(daemon, own, value):
    error = error_of(own(Caller(daemon.address)), "Reflect", metadata=[("x-token", value)])
    assert error.code() == Status.NOT_FOUND
    assert dict(error.initial_metadata())["x-token"] == value.strip()


def test_a_servers_metadata_passes_without_its_outer_spaces(daemon, own):
    _, call = own(Caller(daemon.address)).method("Quote").with_call(b" a b ")
    assert dict(call.initial_metadata())["x-quote"] == "a b"
    assert dict(call.trailing_metadata())["x-quote"] == "a b"


def test_outer_spaces_do_not_get_a_call_past_a_route(start, own, server):
    guard = {"match": {"header": {"x-role": "admin"}}, "pool": "app", "deny": "127.0.0.0/8"}
    caller = own(Caller(start(web([server], {"routes": [guard]}, protocol="http2")).address))
    assert caller.status_of("Who", metadata=[("x-role", "admin ")]) == Status.PERMISSION_DENIED


def test_a_health_check_accepts_outer_spaces(start, own):
    backend = own(ManualServer())
    daemon = start(web([backend], protocol="http2", health={
        "type": "http", "load": "header:x-load", "timeout": "30s"}), wait=False)
    checked = own(Backend(backend.accept()))
    checked.answer(checked.next_request(), fields=[("x-load", "0.25 ")])
    daemon.wait_for_log(r"\bready\b")
    wait_until(lambda: daemon.backends()[backend.address]["load"] == 0.25)


@pytest.mark.parametrize("length", [65_500, 70_000, 300_000])
def test_a_status_message_too_long_to_read_is_not_the_servers_failure(daemon, own, length):
    caller = own(Caller(daemon.address))
    for _ in range(4):
        assert caller.status_of("Reject", b"x" * length) == Status.UNAVAILABLE
    assert_not_blamed(daemon)
    assert caller.call("Who") == b"a"


@pytest.mark.parametrize("fields", [CALL, []], ids=["in a call", "in a plain request"])
@pytest.mark.parametrize("value", ["!!!", "A", "AB"])
def test_binary_metadata_that_is_not_base64_fails_no_other_call(daemon, own, fields, value):
    bystander = own(Caller(daemon.address)).call("Hang", shape="unary_stream")
    assert next(bystander) == b"a"
    client = own(Client(daemon.address))
    client.ask("/Test/Who", "POST", [*fields, ("x-key-bin", value)], bytes(5))
    assert own(Caller(daemon.address)).call("Who") == b"a" and bystander.is_active()
    assert daemon.backends()["a"]["connections"] == 1
    assert_not_blamed(daemon)


@pytest.mark.parametrize("is_grpc_server, passed", [(True, None), (False, "411111")],
                         ids=["to a gRPC server", "to another"])
def test_only_a_backend_that_has_had_calls_is_spared_such_a_value(start, own, is_grpc_server,
                                                                  passed):
    app = own(Http2App("a"))
    daemon = start(web([app], protocol="http2", max_idle=0))
    client = own(Client(daemon.address))
    client.ask("/", "POST", CALL if is_grpc_server else [])
    wait_until(lambda: client.ask(fields=[("x-card-bin", "411111")]) and app.connections > 1)
    assert app.requests[-1]["x-card-bin"] == passed


def test_binary_values_that_were_joined_by_commas_reach_the_server(daemon, own):
    response = own(Client(daemon.address)).ask("/Test/Reflect", "POST",
                                               [*CALL, ("x-key-bin", "YQ==, Yg")], bytes(5))
    assert [value for name, value in response.fields if name == "x-key-bin"] == ["YQ", "Yg"]


def test_a_backend_that_ends_the_connection_over_a_request_has_not_failed(start, own):
    backend = own(ManualServer())
    daemon = start(web([backend], protocol="http2"))
    client = own(Client(daemon.address))
    stream = client.begin("/", "POST")
    strict = own(Backend(backend.accept()))
    last = strict.next_request()
    strict.socket.sendall(frame(7, payload=last.to_bytes(4) + PROTOCOL_ERROR.to_bytes(4)))
    strict.socket.shutdown(socket.SHUT_WR)
    assert client.whole(stream).status == 502
    assert_not_blamed(daemon)
