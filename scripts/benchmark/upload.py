"""This row measures the memory that one large, buffered upload takes."""
import contextlib
import http.client
import itertools
import re
import socket
import threading

from .load import Params, Result, Results
from .servers import MIB
from .setups import Evenkeel, LacksFeature, Nginx, Setup, chosen
from .testbed import HOST, TIMEOUT, InvalidRun, Server, Testbed

SETUPS = (Evenkeel("buffer: all", listener={"buffer": {"request": "all"}}),
          Nginx(site="client_max_body_size 0;"))


def count_one_upload(listener: socket.socket) -> None:
    """The answer is the number of bytes of the body that arrived."""
    with listener.accept()[0] as peer, peer.makefile("rb") as incoming:
        head = b"".join(iter(incoming.readline, b"\r\n"))
        stated = re.search(rb"(?i)\ncontent-length: (\d+)", head)
        length, count = int(stated[1]) if stated else 0, 0
        while data := incoming.read(min(MIB, length - count)):
            count += len(data)
        peer.sendall(b"HTTP/1.1 200 OK\r\nConnection: close\r\n\r\n%d" % count)


def upload(proxy: Server, backend: socket.socket, mib: int) -> None:
    threading.Thread(target=count_one_upload, args=[backend], daemon=True).start()
    with contextlib.closing(http.client.HTTPConnection(HOST, proxy.port, TIMEOUT)) as client:
        client.request("PUT", "/", itertools.repeat(bytes(MIB), mib))
        if (answer := client.getresponse().read()) != b"%d" % (mib * MIB):
            raise InvalidRun(f"an upload through {proxy.name} got {answer!r}")


def peak_bytes(proxy: Server) -> int:
    return sum(int(kib) * 1024 for process in proxy.processes()
               for kib in re.findall(r"VmHWM:\s+(\d+)", (process / "status").read_text()))


class UploadRow:
    """The body is chunked, so the backend learns its length only if all of it was buffered."""
    unit = "MiB added to peak memory"

    def measure(self, testbed: Testbed, params: Params, setup: Setup) -> Result:
        with socket.create_server((HOST, 0)) as backend:
            try:
                proxy = setup.start(testbed, [backend.getsockname()[1]])
            except LacksFeature as lack:
                return Result([], lacks=str(lack))
            upload(proxy, backend, 0)
            before = peak_bytes(proxy)
            upload(proxy, backend, 8 if params.is_quick else 1024)
            return Result([(peak_bytes(proxy) - before) / MIB])

    def run(self, testbed: Testbed, params: Params) -> Results:
        return {setup.name: self.measure(testbed, params, setup)
                for setup in chosen(SETUPS, params)}
