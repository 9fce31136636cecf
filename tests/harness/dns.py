"""A DNS server on loopback, over UDP and TCP."""
import contextlib
import socket
import struct
import threading

from .net import parse_address, read_exactly, wait_until
from .servers import Server

A, AAAA, SRV = 1, 28, 33
SERVFAIL, NXDOMAIN, REFUSED = 2, 3, 5


def asking(dns, **settings):
    """Returns a `dns` section that makes the daemon ask this server every 50 ms."""
    return {"servers": dns.address, "max_ttl": "50ms", "min_ttl": "50ms", **settings}


def encode_name(name):
    return b"".join(bytes([len(label)]) + label.encode() for label in name.split(".")) + b"\0"


def encode_record(record):
    """Returns the type and data of a record, given an address or (priority, weight, port,
    target)."""
    if isinstance(record, tuple):
        return SRV, struct.pack("!HHH", *record[:3]) + encode_name(record[3])
    if ":" in record:
        return AAAA, socket.inet_pton(socket.AF_INET6, record)
    return A, socket.inet_aton(record)


class Dns(Server):
    """Answers from `zone`, unless `fault` is a response code, "silent" or "referral".

    `faults` does the same for one name, or one type of record.
    """

    def __init__(self, zone, address=None):
        self.zone = zone
        self.ttl = 1
        self.fault = None
        self.faults = {}
        self.questions = []
        super().__init__(address)
        self._udp = socket.socket(type=socket.SOCK_DGRAM)
        self._udp.bind(parse_address(self.address)[1])
        threading.Thread(target=self._serve_udp, daemon=True).start()

    def stop(self):
        super().stop()
        self._udp.close()

    def wait_for_questions(self, count):
        goal = len(self.questions) + count
        wait_until(lambda: len(self.questions) >= goal, f"{count} more questions")

    def answer(self, query, most):
        labels, at = [], 12
        while query[at]:
            labels.append(query[at + 1:at + 1 + query[at]].decode())
            at += 1 + query[at]
        name, kind = ".".join(labels), struct.unpack_from("!H", query, at + 1)[0]
        self.questions.append(name)
        fault = self.faults.get(name) or self.faults.get(kind, self.fault)
        if fault == "silent":
            return None
        if fault == "referral":
            return query[:2] + struct.pack("!HHHHH", 0x8100, 1, 0, 0, 0) + query[12:at + 5]
        known = self.zone.get(name)
        code = fault or (NXDOMAIN if known is None else 0)
        records = [struct.pack("!HHHIH", 0xC00C, kind, 1, self.ttl, len(data)) + data
                   for found, data in map(encode_record, [] if code else known)
                   if found == kind]
        is_cut = at + 5 + sum(map(len, records)) > most
        records = [] if is_cut else records
        header = struct.pack("!HHHHH", 0x8580 | is_cut << 9 | code, 1, len(records), 0, 0)
        return query[:2] + header + query[12:at + 5] + b"".join(records)

    def _serve_udp(self):
        with contextlib.suppress(OSError):
            while True:
                query, asker = self._udp.recvfrom(4096)
                if answer := self.answer(query, 512):
                    self._udp.sendto(answer, asker)

    def serve(self, peer):
        while answer := self.answer(read_exactly(peer, *struct.unpack("!H", read_exactly(peer, 2))),
                                    65535):
            peer.sendall(struct.pack("!H", len(answer)) + answer)
