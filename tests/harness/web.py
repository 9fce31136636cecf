"""HTTP/1 at the level of bytes: a client, and a backend that remembers what it was sent."""
import collections
import dataclasses

from .daemon import one_pool
from .net import connect, read_exactly, read_line, read_to_end
from .servers import Server, http_answer, read_head


@dataclasses.dataclass
class Message:
    line: str
    fields: list
    body: bytes = b""
    trailers: list = dataclasses.field(default_factory=list)

    @property
    def status(self):
        return int(self.line.split()[1])

    @property
    def method(self):
        return self.line.split()[0]

    @property
    def target(self):
        return self.line.split()[1]

    @property
    def text(self):
        return self.body.decode()

    def all(self, name):
        return [value for key, value in self.fields if key.lower() == name.lower()]

    def __getitem__(self, name):
        found = self.all(name)
        assert len(found) <= 1, f"{name} is repeated: {found}"
        return found[0] if found else None


def split_field(line):
    name, _, value = line.partition(":")
    return name, value.strip()


def read_message_head(peer):
    """Returns the start line and the fields as a Message, or None if the peer has closed."""
    head = read_head(peer)
    if not head.endswith("\r\n\r\n"):
        return None
    line, *fields = head[:-4].split("\r\n")
    return Message(line, [split_field(field) for field in fields])


def chunk(data):
    return b"%x\r\n%s\r\n" % (len(data), data)


def read_chunk(peer):
    size = read_line(peer)
    if not size:
        raise ConnectionError("the body was cut short")
    data = read_exactly(peer, int(size, 16))
    assert not data or read_line(peer) == ""
    return data


def read_body(peer, message):
    if message["Transfer-Encoding"]:
        message.body = b"".join(iter(lambda: read_chunk(peer), b""))
        message.trailers = [split_field(line) for line in iter(lambda: read_line(peer), "")]
    elif message["Content-Length"]:
        message.body = read_exactly(peer, int(message["Content-Length"]))
    elif message.line.startswith("HTTP/"):
        message.body = read_to_end(peer)
    return message


def read_request(peer):
    message = read_message_head(peer)
    return message and read_body(peer, message)


def read_response(peer, method="GET"):
    message = read_message_head(peer)
    assert message, "the connection closed without a response"
    is_bodiless = method == "HEAD" or message.status < 200 or message.status in (204, 304)
    return message if is_bodiless else read_body(peer, message)


def request_bytes(target="/", method="GET", headers=None, body=b""):
    fields = {"Host": "test", **({"Content-Length": len(body)} if body else {}), **(headers or {})}
    lines = "".join(f"{name}: {value}\r\n" for name, value in fields.items())
    return f"{method} {target} HTTP/1.1\r\n{lines}\r\n".encode() + body


def ask(client, target="/", method="GET", **parts):
    client.sendall(request_bytes(target, method, **parts))
    return read_response(client, method)


def fetch(address, target="/", method="GET", source=None, **parts):
    with connect(address, source) as client:
        return ask(client, target, method, **parts)


class App(Server):
    """An HTTP backend that records requests and answers with its name.

    A test may replace `answer`, which returns the response's bytes, or None to close the
    connection.
    """

    def __init__(self, name, address=None):
        self.name = name
        self.requests = []
        self.answer = lambda request: http_answer(body=name)
        super().__init__(address)

    def entry(self, **settings):
        return {"name": self.name, "address": self.address, **settings}

    def always(self, status):
        self.answer = lambda request: http_answer(status, self.name)

    def serve(self, peer):
        while request := read_request(peer):
            self.requests.append(request)
            answer = self.answer(request)
            if answer is None:
                return
            peer.sendall(answer)


def web(backends, listener=None, workers=1, **pool):
    """Returns a configuration with the HTTP listener 'web' in front of the pool 'app'."""
    return one_pool(backends, {"mode": "http", **(listener or {})}, workers, **pool)


def pool_each(apps, routes, **listener):
    """Returns a configuration with a pool for each app, under its name, and no default pool."""
    config = web([], {"routes": routes, **listener})
    del config["listeners"]["web"]["pool"]
    config["pools"] = {app.name: {"backends": [app.entry()]} for app in apps}
    return config


def limited(backends, **limit):
    """Returns a configuration whose listener has the limit 'each'."""
    return {**web(backends, {"limits": "each"}, workers=2),
            "limits": {"each": {"key": "global", **limit}}}


def statuses(daemon, count, *arguments, **options):
    return [fetch(daemon.address, *arguments, **options).status for _ in range(count)]


def shares(daemon, count):
    with connect(daemon.address) as client:
        return collections.Counter(ask(client, f"/{n}").text for n in range(count))
