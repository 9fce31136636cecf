"""A real gRPC client, and the server of grpc_server.py."""
import os
import pathlib
import sys

# The library must not look for a proxy, nor ask DNS, nor act when a test starts a program.
os.environ.update(GRPC_ENABLE_FORK_SUPPORT="0", GRPC_DNS_RESOLVER="native", GRPC_VERBOSITY="NONE")

import grpc  # noqa: E402

from .net import PATIENCE, free_address, wait_until  # noqa: E402
from .programs import Process  # noqa: E402

Status = grpc.StatusCode
CALL = [("content-type", "application/grpc"), ("te", "trailers")]  # headers of a gRPC request


class GrpcServer(Process):
    def __init__(self, name, certificate=None):
        self.name = name
        address = free_address()
        source = pathlib.Path(__file__).with_name("grpc_server.py")
        files = certificate.entry.values() if certificate else []
        super().__init__(address, [sys.executable, source, name, address, *files])

    def entry(self, **settings):
        return {"name": self.name, "address": self.address, **settings}


class Caller:
    def __init__(self, address, authority=None):
        options = [("grpc.enable_http_proxy", 0), ("grpc.enable_retries", 0),
                   ("grpc.use_local_subchannel_pool", 1)]
        if authority:
            trust = grpc.ssl_channel_credentials(authority.cert.read_bytes())
            self.channel = grpc.secure_channel(f"ipv4:{address}", trust, [
                *options, ("grpc.ssl_target_name_override", "site.test")])
        else:
            self.channel = grpc.insecure_channel(f"ipv4:{address}", options)

    def close(self):
        self.channel.close()

    def wait_for_goaway(self):
        """Waits until the channel has handled a GOAWAY. Retries are off, so the library would
        fail a call that began just as one arrived."""
        idle = grpc.ChannelConnectivity.IDLE.value[0]
        wait_until(lambda: self.channel._channel.check_connectivity_state(False) == idle)

    def method(self, name, shape="unary_unary"):
        return getattr(self.channel, shape)(f"/Test/{name}")

    def call(self, name, request=b"", shape="unary_unary", timeout=PATIENCE, **options):
        return self.method(name, shape)(request, timeout=timeout, **options)

    def status_of(self, *arguments, **options):
        return status_of(lambda: self.call(*arguments, **options))


def status_of(action):
    try:
        action()
        return Status.OK
    except grpc.RpcError as error:
        return error.code()
