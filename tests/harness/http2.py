"""HTTP/2 at the level of frames, with no checks of its own, as a client and as a backend."""
import collections
import contextlib
import dataclasses

import h2.config
import h2.connection
import h2.events
import h2.exceptions
import h2.settings

from .net import connect
from .servers import Server
from .waiting import call_and_explain, shorten

NO_ERROR, PROTOCOL_ERROR, INTERNAL_ERROR = 0, 1, 2
REFUSED_STREAM, CANCEL, ENHANCE_YOUR_CALM = 7, 8, 11


def frame(kind, flags=0, stream=0, payload=b""):
    return len(payload).to_bytes(3) + bytes([kind, flags]) + stream.to_bytes(4) + payload


@dataclasses.dataclass
class Stream:
    """What has arrived on one stream."""
    interim: list = dataclasses.field(default_factory=list)
    fields: list = None
    body: bytearray = dataclasses.field(default_factory=bytearray)
    trailers: list = None
    is_ended: bool = False
    reset: int = None

    def __getitem__(self, name):
        return dict(self.fields).get(name)

    @property
    def status(self):
        return int(self[":status"])


class ConnectionClosed(AssertionError):
    """Explains itself only when it is shown, since mock backends end with it and ignore it."""

    def __str__(self):
        return self.args[0]()


class Peer:
    def __init__(self, socket, is_client, most_streams=None):
        self.socket = socket
        self.h2 = h2.connection.H2Connection(h2.config.H2Configuration(
            is_client, header_encoding="latin-1", validate_outbound_headers=False,
            normalize_outbound_headers=False, normalize_inbound_headers=False))
        if most_streams:
            self.h2.local_settings = h2.settings.Settings(is_client, {3: most_streams})
        self.streams = collections.defaultdict(Stream)
        self.stalled = set()
        self.goaways = []
        self.is_closed = False
        self._unparsed = b""
        self._preface_left = 0 if is_client else 24
        self.h2.initiate_connection()
        self.flush()

    def flush(self):
        self.socket.sendall(self.h2.data_to_send())

    def close(self):
        self.socket.close()

    def _note(self, event):
        received = self.streams[event.stream_id] if getattr(event, "stream_id", 0) else None
        if isinstance(event, (h2.events.RequestReceived, h2.events.ResponseReceived)):
            received.fields = event.headers
        elif isinstance(event, h2.events.InformationalResponseReceived):
            received.interim.append(dict(event.headers))
        elif isinstance(event, h2.events.TrailersReceived):
            received.trailers = event.headers
        elif isinstance(event, h2.events.StreamEnded):
            received.is_ended = True
        elif isinstance(event, h2.events.StreamReset):
            received.reset = event.error_code
        elif isinstance(event, h2.events.DataReceived) and event.data:
            received.body += event.data
            if event.stream_id in self.stalled:
                self.h2.increment_flow_control_window(len(event.data))
            else:
                self.h2.acknowledge_received_data(len(event.data), event.stream_id)

    def receive(self):
        """Reads from the socket once, and handles the frames.

        GOAWAY frames are only recorded, since the h2 library would end the connection on one.
        """
        data = self.socket.recv(1 << 18)
        self.is_closed = not data
        preface, data = data[:self._preface_left], self._unparsed + data[self._preface_left:]
        self._preface_left -= len(preface)
        self.h2.receive_data(preface)
        while len(data) >= 9 and len(data) >= (size := 9 + int.from_bytes(data[:3])):
            whole, data = data[:size], data[size:]
            if whole[3] == 7:
                self.goaways.append((int.from_bytes(whole[9:13]), int.from_bytes(whole[13:17])))
            else:
                for event in self.h2.receive_data(whole):
                    self._note(event)
        self._unparsed = data
        if not self.is_closed:
            self.flush()

    def until(self, condition):
        """Receives frames until the condition is true, and returns its value."""
        __tracebackhide__ = True
        while not (value := condition()):
            if self.is_closed:
                raise ConnectionClosed(lambda: self._explain("the connection closed", condition))
            try:
                self.receive()
            except TimeoutError:
                raise TimeoutError(self._explain("no frame came in time", condition)) from None
        return value

    def _explain(self, failure, condition):
        return (f"{failure} while waiting for this to be true:\n{call_and_explain(condition)[1]}\n"
                f"GOAWAY (last stream, error): {self.goaways}\n"
                f"streams: {shorten(dict(self.streams))}")

    def whole(self, stream):
        received = self.streams[stream]
        self.until(lambda: received.is_ended or received.reset is not None)
        return received

    def send_head(self, stream, fields, end=False):
        self.h2.send_headers(stream, [(name, str(value)) for name, value in fields], end)
        self.flush()

    def send_body(self, stream, body, end=True):
        for start in range(0, len(body), 16384):
            piece = body[start:start + 16384]
            self.until(lambda: self.h2.local_flow_control_window(stream) >= len(piece))
            self.h2.send_data(stream, piece)
            self.flush()
        if end:
            self.h2.end_stream(stream)
            self.flush()

    def cancel(self, stream, error=CANCEL):
        self.h2.reset_stream(stream, error)
        self.flush()

    def go_away(self, last_stream):
        self.socket.sendall(frame(7, payload=last_stream.to_bytes(4) + bytes(4)))


def request_fields(path="/", method="GET", fields=()):
    return [(":method", method), (":scheme", "http"), (":authority", "test"), (":path", path),
            *fields]


class Client(Peer):
    def __init__(self, where):
        super().__init__(connect(where) if isinstance(where, str) else where, True)

    def open(self, fields, end=True):
        stream = self.h2.get_next_available_stream_id()
        self.send_head(stream, fields, end)
        return stream

    def begin(self, path="/", method="GET", fields=(), end=True):
        return self.open(request_fields(path, method, fields), end)

    def ask(self, path="/", method="GET", fields=(), body=b""):
        stream = self.begin(path, method, fields, end=not body)
        if body:
            self.send_body(stream, body)
        return self.whole(stream)


class Backend(Peer):
    """The server's end of one HTTP/2 connection, which the test drives frame by frame."""

    def __init__(self, socket, most_streams=None):
        super().__init__(socket, False, most_streams)
        self._taken = set()

    def next_request(self):
        stream = self.until(lambda: next((id for id, received in self.streams.items()
                                          if received.fields and id not in self._taken), None))
        self._taken.add(stream)
        return stream

    def answer(self, stream, body=b"", status=200, fields=()):
        self.send_head(stream, [(":status", status), *fields], end=not body)
        if body:
            self.send_body(stream, body)


class Http2App(Server):
    """Answers each whole request with its name and then the request's body."""

    def __init__(self, name, context=None):
        self.name = name
        self.context = context
        self.status = 200
        self.requests = []
        super().__init__()

    def entry(self, **settings):
        return {"name": self.name, "address": self.address, **settings}

    def serve(self, peer):
        with self.context.wrap_socket(peer, server_side=True) if self.context else peer as peer:
            backend = Backend(peer)
            while not backend.is_closed:
                backend.receive()
                while stream := next((id for id, received in backend.streams.items()
                                      if received.is_ended), None):
                    self.requests.append(request := backend.streams.pop(stream))
                    # The proxy may reset a stream at any time, as it may close a connection.
                    with contextlib.suppress(h2.exceptions.NoSuchStreamError,
                                             h2.exceptions.StreamIDTooLowError):
                        backend.answer(stream, self.name.encode() + request.body, self.status)
