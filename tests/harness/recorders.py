"""Real servers that record each whole request that they parse, and then answer it with 200."""
import collections
import contextlib
import http.server
import json
import pathlib
import socket

from .net import free_address, parse_address
from .programs import Nginx, Process, program
from .servers import Server

Seen = collections.namedtuple("Seen", "method target body")


class Handler(http.server.BaseHTTPRequestHandler):
    """The standard library reads heads. Bodies are read as leniently as applications do."""
    protocol_version = "HTTP/1.1"

    def read(self, count):
        data = self.rfile.read(count)
        if len(data) < count:
            raise ConnectionError("the body was cut short")
        return data

    def read_line(self):
        line = self.rfile.readline()
        if not line.endswith(b"\n"):
            raise ConnectionError("the body was cut short")
        return line.strip()

    def read_body(self):
        if "chunked" not in self.headers.get("Transfer-Encoding", "").lower():
            return self.read(0 if self.server.ignores_length
                             else int(self.headers.get("Content-Length", 0)))
        body = b""
        while size := int(self.read_line().split(b";")[0], 16):
            body += self.read(size)
            self.read_line()
        while self.read_line():
            pass
        return body

    def note(self):
        self.server.seen.append(Seen(self.command, self.requestline.split()[1], self.read_body()))
        self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n")

    def __getattr__(self, name):
        if name.startswith("do_"):
            return self.note
        raise AttributeError(name)

    def log_message(self, *arguments):
        pass


class PythonRecorder(Server):
    def __init__(self, ignores_length=False):
        self.ignores_length = ignores_length
        self.seen = []
        super().__init__()

    def serve(self, peer):
        peer.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        Handler(peer, peer.getpeername(), self)


class NginxRecorder:
    """nginx reads each request whole, and passes it to a recorder on a connection of its own."""

    def __init__(self, folder):
        with contextlib.ExitStack() as stack:
            recorder = PythonRecorder()
            stack.callback(recorder.stop)
            nginx = Nginx(folder, f"""location / {{
                proxy_pass http://{recorder.address}; proxy_pass_request_headers off;
                proxy_ignore_client_abort on; }}""")
            stack.callback(nginx.stop)
            self.address, self.seen, self.stop = nginx.address, recorder.seen, stack.pop_all().close


class NodeRecorder(Process):
    def __init__(self, folder):
        address = free_address()
        host, port = parse_address(address)[1]
        self.path = folder / f"node-{port}.seen"
        self.path.touch()
        super().__init__(address, [program("node"), pathlib.Path(__file__).with_name("recorder.js"),
                                   host, str(port), self.path])

    @property
    def seen(self):
        lines = self.path.read_text().split("\n")[:-1]
        return [Seen(method, target, bytes.fromhex(body))
                for method, target, body in map(json.loads, lines)]
