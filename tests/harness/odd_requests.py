"""Sequences of oddly framed requests. Every body holds a decoy: the text of another request."""
import contextlib
import dataclasses
import random
import socket

from .http2 import Client
from .net import connect, read_to_end

METHODS = ["POST", "POST", "POST", "PUT", "GET", "DELETE", "HEAD", "OPTIONS"]

# In these, {n} is the body's length and {decoy} is a whole request.
LENGTHS = ["Content-Length: {n}", "content-length:{n}", "Content-Length: \t00{n} ",
           "Content-Length: {n}\r\nContent-Length: {n}"]
CODINGS = ["Transfer-Encoding: chunked", "transfer-encoding:\tChunked "]
HARMLESS = ["Connection: Content-Length", "Connection: Transfer-Encoding, keep-alive",
            "Connection: Host", "Expect: 100-continue", "TE: trailers", "Trailer: Content-Length",
            "Content_Length: 0", "Transfer_Encoding: chunked", "Content-Encoding: chunked",
            "Proxy-Connection: keep-alive", "X-Empty:", "X-High: \x85\xa0Content-Length: 0",
            "Connection: Upgrade\r\nUpgrade: h2c", "Connection: Upgrade\r\nUpgrade: websocket"]
ODD = LENGTHS + CODINGS + [
    "Content-Length: 0", "Content-Length: 5", "Content-Length: {n}0", "Content-Length: +{n}",
    "Content-Length: -{n}", "Content-Length: {n}, {n}", "Content-Length: 0x{n:x}",
    "Content-Length: {n}.0", "Content-Length: 1_0", "Content-Length:", "Content-Length : {n}",
    "Content-Length: 18446744073709551616", "Content-Length:\r\n {n}", " Content-Length: {n}",
    "Transfer-Encoding: identity", "Transfer-Encoding: gzip, chunked", "Transfer-Encoding:",
    "Transfer-Encoding: chunked, identity", "Transfer-Encoding: chunked, chunked",
    "Transfer-Encoding: xchunked", 'Transfer-Encoding: "chunked"', "Transfer-Encoding : chunked",
    "Transfer-Encoding: \vchunked", "Transfer-Encoding: chunked\0",
    "Transfer-Encoding\xa0: chunked",
    "Transfer-Encoding:\r\n\tchunked", "X: a\nTransfer-Encoding: chunked", "Host: other",
    "X: a\rTransfer-Encoding: chunked", "X: a\rContent-Length: 0", "X: a\r\r{decoy}", "X: a\n"]
SIZES = ["{:x}\r\n", "{:X}\r\n", "000{:x}\r\n", "{:x};a=b\r\n", '{:x} ;a="b;c"\r\n']
ODD_SIZES = ["{:x}\n", "{:x}\r", "0x{:x}\r\n", "+{:x}\r\n", " {:x}\r\n", "{:x} \r\n",
             '{:x};a="\r\n"\r\n', "1{:016x}\r\n", "{:x}0\r\n", "-{:x}\r\n", "\r\n{:x}\r\n",
             "{:x};a\nb\r\n"]
ENDS = ["0\r\n\r\n", "000;a\r\n\r\n", "0\r\nSum: 1\r\n\r\n",
        "0\r\nContent-Length: 5\r\nTransfer-Encoding: chunked\r\nHost: other\r\n\r\n"]
ODD_ENDS = ["0\r\n", "0\n\n", "0\r\n\n", "0\r\n{decoy}", "0\r\nSum: 1\n\r\n", "0\r\n a\r\n\r\n", ""]
ODD_LINES = ["{} {} HTTP/1.0\r\nConnection: keep-alive", "\r\n{} {} HTTP/1.1", "{}  {} HTTP/1.1",
             "{}\t{} HTTP/1.1", "{} http://test{} HTTP/1.1", "{} {} HTTP/1.2", "{} {} http/1.1",
             "{} {}", "{} {} HTTP/1.1 "]

ODD_FIELDS = [
    ("content-length", "0"), ("content-length", "5"), ("content-length", "{n}"),
    ("content-length", "{n}0"), ("content-length", "+{n}"), ("content-length", "{n}, {n}"),
    ("content-length", " {n}"), ("Content-Length", "0"), ("content-length ", "0"),
    ("transfer-encoding", "chunked"), ("transfer_encoding", "chunked"), ("te", "chunked"),
    ("connection", "content-length"), ("upgrade", "websocket"), ("host", "other"),
    ("x", "a\r\ncontent-length: 0"), ("x", "a\ntransfer-encoding: chunked"), ("x", "a\0"),
    ("x", "a\r\n\r\n{decoy}"), ("x: a\r\ncontent-length", "0"), ("content-length: 0", ""),
    ("cookie", "a\r\n\r\n{decoy}"), (":path", "/other"), ("expect", "100-continue")]
ODD_PSEUDO_ENDS = [" HTTP/1.1\r\nHost: test\r\n\r\n{decoy}", " /other", "\r\n", "\t", "#", "\0"]

# Sent last, so that no server is left waiting for a body. It is longer than any length above, and
# cannot be the start of a request.
PADDING = "\0" * 4096


@dataclasses.dataclass
class Request:
    method: str
    target: str
    body: str
    is_sound: bool  # then it has one meaning, which any server must see

    def fill(self, template):
        return template.format(n=len(self.body), decoy=decoy_for(self.target))


def decoy_for(target):
    return f"GET {target}/decoy HTTP/1.1\r\nHost: test\r\n\r\n"


class RequestSequence:
    """The requests that one connection sends. They follow from the seed, which is in each
    target."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.requests = [self.make_request(f"/{seed}/{i}")
                         for i in range(self.random.randint(2, 5))]

    def chance(self, probability):
        return self.random.random() < probability

    def make_request(self, target):
        body = self.random.choice(["", "", "0\r\n\r\n", "\r\n"]) + decoy_for(target)
        return Request(self.random.choice(METHODS), target, body, self.chance(0.6))

    def cut(self, text):
        cuts = sorted(self.random.sample(range(1, len(text)), self.random.randint(0, 3)))
        return [text[start:end] for start, end in zip([0, *cuts], [*cuts, len(text)])]


class Http1Sequence(RequestSequence):
    def __init__(self, seed):
        super().__init__(seed)
        self.pieces = self.cut("".join(map(self.write, self.requests)) + PADDING)
        # After an odd request, there is no one place where the next begins.
        for earlier, later in zip(self.requests, self.requests[1:]):
            later.is_sound &= earlier.is_sound

    def chunks(self, request, oddity):
        pick = self.random.choice
        chunks = [pick(ODD_SIZES if oddity == "size" else SIZES).format(len(piece)) + piece +
                  (pick(["", "\n", "\r", "ab\r\n"]) if oddity == "data" else "\r\n")
                  for piece in self.cut(request.body)]
        return "".join(chunks) + request.fill(pick(ODD_ENDS if oddity == "end" else ENDS))

    def write(self, request):
        pick = self.random.choice
        oddity = None if request.is_sound else pick(
            ["added", "added", "replaced", "replaced", "line", "size", "data", "end", "byte"])
        is_chunked = oddity in ("size", "data", "end") or self.chance(0.5)
        fields = ["Host: test", *self.random.sample(HARMLESS, self.random.randint(0, 2)),
                  pick(ODD if oddity == "replaced" else CODINGS if is_chunked else LENGTHS)]
        if oddity == "added":
            fields.append(pick(ODD))
        self.random.shuffle(fields)
        line = pick(ODD_LINES) if oddity == "line" else "{} {} HTTP/1.1"
        text = "\r\n".join([line.format(request.method, request.target), *map(request.fill, fields),
                            "", self.chunks(request, oddity) if is_chunked else request.body])
        if oddity == "byte":
            at = pick([i for i, c in enumerate(text) if c in "\r\n:"])
            text = text[:at] + pick(["", *"\r\n \t\0"]) + text[at + self.chance(0.5):]
        return text

    def send(self, address):
        with connect(address) as client, contextlib.suppress(ConnectionError):
            client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            for piece in self.pieces:
                client.sendall(piece.encode("latin-1"))
            read_to_end(client)


class Http2Sequence(RequestSequence):
    def __init__(self, seed):
        super().__init__(seed)
        self.messages = [self.write(request) for request in self.requests]

    def write(self, request):
        pick = self.random.choice
        oddity = None if request.is_sound else pick(["field", "field", "pseudo", "trailer", "body"])
        head = [(":method", request.method), (":scheme", "http"), (":authority", "test"),
                (":path", request.target)]
        if oddity == "pseudo":
            at = self.random.randrange(len(head))
            head[at] = head[at][0], head[at][1] + request.fill(pick(ODD_PSEUDO_ENDS))
        if oddity == "body" or self.chance(0.5):
            head.append(("content-length", str(len(request.body))))
        name, value = pick(ODD_FIELDS)
        if oddity == "field":
            head.append((name, request.fill(value)))
        pieces = self.cut(request.body)
        if oddity == "body":
            pieces = pick([[], pieces[:-1], [*pieces, decoy_for(request.target)]])
        trailers = ([(name, request.fill(value))] if oddity == "trailer"
                    else pick([None, None, [("sum", "1")]]))
        return head, [(piece.encode(), pick([None, 0, 7])) for piece in pieces], trailers

    def send(self, address):
        with contextlib.closing(Client(address)) as client, contextlib.suppress(ConnectionError):
            client.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            responses = []
            for head, pieces, trailers in self.messages:
                stream = client.h2.get_next_available_stream_id()
                responses.append(client.streams[stream])
                client.h2.send_headers(stream, head, end_stream=not pieces and not trailers)
                for i, (piece, padding) in enumerate(pieces, 1):
                    client.h2.send_data(stream, piece, i == len(pieces) and not trailers, padding)
                if trailers:
                    client.h2.send_headers(stream, trailers, end_stream=True)
            client.flush()
            client.until(lambda: client.is_closed or client.goaways or all(
                response.is_ended or response.reset is not None for response in responses))
