"""The load that gRPC servers report in the trailers of a call."""
import concurrent.futures
import struct

import pytest

from harness.calls import CALL, grpc
from harness.http2 import Client
from harness.net import free_address
from harness.web import web

METHOD = "/grpc.health.v1.Health/Check"
EMPTY_MESSAGE = bytes(5)
SERVING = b"\x08\x01"
ORCA = ("endpoint-load-metrics-bin",
        b"\x09" + struct.pack("<d", 0.25) + b"\x11" + struct.pack("<d", 0.75) + b"\x18\x07")


class Reporter:
    """A real gRPC server that ends every call with this metadata."""

    def __init__(self, metadata):
        def answer(request, context):
            context.set_trailing_metadata([metadata, ("kept", "1")])
            return SERVING
        self.address = free_address()
        self.server = grpc.server(concurrent.futures.ThreadPoolExecutor(1), [
            grpc.method_handlers_generic_handler(
                "grpc.health.v1.Health", {"Check": grpc.unary_unary_rpc_method_handler(answer)})])
        self.server.add_insecure_port(self.address)
        self.server.start()

    def stop(self):
        self.server.stop(0).wait()


@pytest.mark.parametrize("source, metadata, load", [
    pytest.param("orca", ORCA, 0.75, id="ORCA"),
    pytest.param("orca:cpu", ORCA, 0.25, id="one utilisation of ORCA"),
    pytest.param("header:X-Load", ("x-load", "3"), 3, id="a field of its own"),
])
def test_load_is_read_from_the_trailers_and_removed(start, own, source, metadata, load):
    server = own(Reporter(metadata))
    daemon = start(web([{"name": "a", "address": server.address}], protocol="http2",
                       health={"interval": "24h", "load": source}))
    answer = own(Client(daemon.address)).ask(METHOD, "POST", CALL, EMPTY_MESSAGE)
    assert daemon.backends()["a"]["load"] == load
    assert dict(answer.trailers).keys() - {"grpc-message"} == {"grpc-status", "kept"}


def test_load_is_read_from_the_trailers_of_a_grpc_check(start, own):
    daemon = start(web([{"name": "a", "address": own(Reporter(ORCA)).address}], protocol="http2",
                       health={"type": "grpc", "load": "orca"}))
    daemon.wait_for_state("a", "up")
    assert daemon.backends()["a"]["load"] == 0.75
