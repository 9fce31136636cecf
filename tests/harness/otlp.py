"""A collector of OTLP over HTTP, which decodes the spans that it is sent.

With OTLP_CLASSES set to the folder of the classes that protoc makes from OpenTelemetry's own
definitions, each request is decoded with those too, and the two results must be equal.
"""
import dataclasses
import importlib
import os
import struct
import sys

from .net import wait_until
from .servers import http_answer
from .web import App

SERVER, CLIENT = 2, 3  # the kinds of span
ERROR = 2              # the code of a span's status

# Each message maps the number of a field to its name, and to a message or a conversion.
VALUE = {1: ("string_value", bytes.decode), 2: ("bool_value", bool), 3: ("int_value", int),
         4: ("double_value", lambda bits: struct.unpack("<d", bits)[0])}
ATTRIBUTE = {1: ("key", bytes.decode), 2: ("value", VALUE)}
SPAN = {1: ("trace_id", bytes), 2: ("span_id", bytes), 4: ("parent_span_id", bytes),
        5: ("name", bytes.decode), 6: ("kind", int),
        7: ("start_time_unix_nano", lambda bits: int.from_bytes(bits, "little")),
        8: ("end_time_unix_nano", lambda bits: int.from_bytes(bits, "little")),
        9: ("attributes", ATTRIBUTE),
        15: ("status", {2: ("message", bytes.decode), 3: ("code", int)})}
SCOPE = {1: ("name", bytes.decode), 2: ("version", bytes.decode)}
REQUEST = {1: ("resource_spans", {1: ("resource", {1: ("attributes", ATTRIBUTE)}),
                                  2: ("scope_spans", {1: ("scope", SCOPE), 2: ("spans", SPAN)})})}
REPEATED = {"resource_spans", "scope_spans", "spans", "attributes"}


def read_varint(data, position):
    number = shift = 0
    while True:
        number |= (data[position] & 0x7f) << shift
        position, shift = position + 1, shift + 7
        if data[position - 1] < 0x80:
            return number, position


def decode(data, fields):
    message, position = {}, 0
    while position < len(data):
        tag, position = read_varint(data, position)
        value, position = (8, position) if tag & 7 == 1 else read_varint(data, position)
        if tag & 7 != 0:
            value, position = data[position:position + value], position + value
        name, kind = fields[tag >> 3]
        value = decode(value, kind) if isinstance(kind, dict) else kind(value)
        if name in REPEATED:
            message.setdefault(name, []).append(value)
        else:
            message[name] = value
    assert position == len(data)
    return message


def decode_officially(data):
    def plain(value):
        if hasattr(value, "ListFields"):
            return {field.name: plain(each) for field, each in value.ListFields()}
        return value if isinstance(value, (str, bytes, int, float)) else list(map(plain, value))
    sys.path.insert(0, os.environ["OTLP_CLASSES"])
    classes = importlib.import_module("opentelemetry.proto.collector.trace.v1.trace_service_pb2")
    sys.path.pop(0)
    return plain(classes.ExportTraceServiceRequest.FromString(data))


def attributes_of(message):
    return {each["key"]: next(iter(each["value"].values())) for each in message["attributes"]}


@dataclasses.dataclass
class Span:
    trace: str
    id: str
    parent: str
    name: str
    kind: int
    start: float  # in seconds since 1970
    end: float
    status: dict
    attributes: dict
    resource: dict


def spans_in(body):
    request = decode(body, REQUEST)
    assert "OTLP_CLASSES" not in os.environ or decode_officially(body) == request
    return [Span(span["trace_id"].hex(), span["span_id"].hex(),
                 span.get("parent_span_id", b"").hex(), span["name"], span["kind"],
                 span["start_time_unix_nano"] / 1e9, span["end_time_unix_nano"] / 1e9,
                 span.get("status", {}), attributes_of(span), attributes_of(group["resource"]))
            for group in request["resource_spans"] for scope in group["scope_spans"]
            for span in scope["spans"]]


class Collector(App):
    def __init__(self, address=None, context=None):
        self.context = context
        super().__init__("collector", address)
        self.answer = lambda request: http_answer()

    @property
    def url(self):
        return f"http://{self.address}"

    def serve(self, peer):
        if not self.context:
            return super().serve(peer)
        with self.context.wrap_socket(peer, server_side=True) as secured:
            return super().serve(secured)

    def spans(self):
        return [span for request in self.requests for span in spans_in(request.body)]

    def wait_for_spans(self, count):
        wait_until(lambda: len(self.spans()) >= count, f"{count} spans")
        return self.spans()
