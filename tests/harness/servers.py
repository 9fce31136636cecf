"""Small backends that a test can script."""
import contextlib
import queue
import socket
import threading

from .net import PATIENCE, connect, free_address, parse_address, read_through


def listen(address, backlog=1024):
    family, target = parse_address(address)
    listener = socket.socket(family)
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    listener.bind(target)
    listener.listen(backlog)
    return listener


class Server:
    """Runs `serve` in a thread for each connection. It can stop, and start again."""

    def __init__(self, address=None):
        self.address = address or free_address()
        self.connections = 0
        self._listener = None
        self.start()

    @property
    def port(self):
        return parse_address(self.address)[1][1]

    def start(self):
        self._listener = listen(self.address)
        self._acceptor = threading.Thread(target=self._accept, daemon=True)
        self._acceptor.start()

    def stop(self):
        """Refuses new connections; open ones go on."""
        if self._listener:
            self._listener.shutdown(socket.SHUT_RDWR)
            self._acceptor.join()
            self._listener.close()
            self._listener = None

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                peer, _ = self._listener.accept()
                self.connections += 1
                self.take(peer)

    def take(self, peer):
        threading.Thread(target=self._serve_and_close, args=[peer], daemon=True).start()

    def _serve_and_close(self, peer):
        with peer, contextlib.suppress(OSError):
            self.serve(peer)


class Greeter(Server):
    """A TCP backend that sends its name on a line, and then echoes what it receives."""

    def __init__(self, name, address=None):
        self.name = name
        super().__init__(address)

    def entry(self, **settings):
        return {"name": self.name, "address": self.address, **settings}

    def serve(self, peer):
        peer.sendall(self.name.encode() + b"\n")
        while data := peer.recv(1 << 18):
            peer.sendall(data)


class ManualServer(Server):
    """A backend that does nothing by itself. The test calls `accept` and plays the server."""

    def __init__(self, address=None):
        self._peers = queue.Queue()
        super().__init__(address)

    def take(self, peer):
        peer.settimeout(PATIENCE)
        self._peers.put(peer)

    def accept(self):
        try:
            return self._peers.get(timeout=PATIENCE)
        except queue.Empty:
            raise AssertionError(f"waited {PATIENCE} s for a connection to {self.address}, "
                                 f"which has had {self.connections} before") from None


def read_head(peer):
    return read_through(peer, b"\r\n\r\n", "an HTTP head").decode("latin-1")


def http_answer(status=200, body="", headers=None):
    fields = {"Content-Length": len(body.encode()), **(headers or {})}
    lines = "".join(f"{name}: {value}\r\n" for name, value in fields.items())
    return f"HTTP/1.1 {status} Status\r\n{lines}\r\n{body}".encode()


class HealthPage(Server):
    """Gives `answer` to every check, while `is_answering` is set."""

    def __init__(self, answer=None):
        self.answer = answer or http_answer()
        self.requests = []
        self.is_answering = threading.Event()
        self.is_answering.set()
        super().__init__()

    def serve(self, peer):
        self.requests.append(read_head(peer))
        self.is_answering.wait(PATIENCE)
        peer.sendall(self.answer)


class BlackHole:
    """A port whose queue is full, so that connecting to it times out."""

    def __init__(self):
        self.address = free_address()
        self._listener = listen(self.address, backlog=0)
        self._filler = connect(self.address)

    def stop(self):
        self._filler.close()
        self._listener.close()
