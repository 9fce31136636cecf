"""A long round trip on loopback."""
import contextlib
import queue
import socket
import threading
import time

from .net import connect
from .servers import Server


class DelayingRelay(Server):
    """Passes bytes to and from `target`, each way half a round trip late, at any rate."""

    def __init__(self, target, round_trip):
        self.target = target
        self.delay = round_trip / 2
        super().__init__()

    def serve(self, peer):
        with connect(self.target) as target:
            back = threading.Thread(target=self._carry, args=[target, peer], daemon=True)
            back.start()
            self._carry(peer, target)
            back.join()

    def _carry(self, source, sink):
        on_the_way = queue.Queue()
        sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        writer = threading.Thread(target=self._deliver, args=[on_the_way, sink], daemon=True)
        writer.start()
        with contextlib.suppress(OSError):
            while data := source.recv(1 << 20):
                on_the_way.put((time.monotonic() + self.delay, data))
        on_the_way.put(None)
        writer.join()

    @staticmethod
    def _deliver(on_the_way, sink):
        with contextlib.suppress(OSError):
            for due, data in iter(on_the_way.get, None):
                time.sleep(max(0, due - time.monotonic()))
                sink.sendall(data)
            sink.shutdown(socket.SHUT_WR)
