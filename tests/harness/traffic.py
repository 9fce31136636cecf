"""Clients that arrive at random whatever became of earlier ones, and the server of slot_server.py.
"""
import asyncio
import collections
import contextlib
import pathlib
import random
import re
import socket
import sys
import threading
import time

import hpack

from .http2 import frame, request_fields
from .net import free_address, parse_address, wait_until
from .programs import Process
from .web import request_bytes

SHED, GAVE_UP = "shed", "gave up"

# `result` is SHED, GAVE_UP, the name of the backend that answered, or what else went wrong.
Outcome = collections.namedtuple("Outcome", "began ended result")


class SlotServer(Process):
    def __init__(self, name, protocol="http1", slots=2, seconds=0.05):
        self.name = name
        address = free_address()
        source = pathlib.Path(__file__).with_name("slot_server.py")
        super().__init__(address, [sys.executable, "-P", source, name, address, protocol,
                                   str(slots), str(seconds)])

    def entry(self, **settings):
        return {"name": self.name, "address": self.address, **settings}


def http_request(path="/", headers=None, upload_seconds=0):
    async def exchange(reader, writer):
        if upload_seconds:
            writer.write(request_bytes(path, "POST", headers, b"12")[:-1])
            await asyncio.sleep(upload_seconds)
        writer.write(b"2" if upload_seconds else request_bytes(path, headers=headers))
        head = (await reader.readuntil(b"\r\n\r\n")).decode()
        if head.startswith("HTTP/1.1 200"):
            return (await reader.readuntil(b"\r\n0\r\n\r\n")).split()[1].decode()
        return SHED if re.match(r"(?s)HTTP/1.1 503.*\nRetry-After: 1\r", head) else head
    return exchange


def tcp_request(path="/"):
    """A TCP listener turns a client away with a reset."""
    async def exchange(reader, writer):
        try:
            return await http_request(path)(reader, writer)
        except ConnectionResetError:
            return SHED
    return exchange


def grpc_call(deadline):
    fields = request_fields("/Test/Who", "POST", [
        ("content-type", "application/grpc"), ("te", "trailers"),
        ("grpc-timeout", f"{round(deadline * 1000)}m")])
    request = (b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + frame(4) +
               frame(1, 4, 1, hpack.Encoder().encode(fields)) + frame(0, 1, 1, bytes(5)))

    async def exchange(reader, writer):
        writer.write(request)
        decoder, message = hpack.Decoder(), b""
        while True:
            header = await reader.readexactly(9)
            payload = await reader.readexactly(int.from_bytes(header[:3]))
            if header[3] == 0:
                message += payload
            elif header[3] == 1 and (status := dict(decoder.decode(payload)).get("grpc-status")):
                results = {"0": message[5:].decode(), "4": GAVE_UP, "14": SHED}
                return results.get(status, f"grpc-status {status}")
    return exchange


class Traffic:
    """Runs `exchange` on new connections, `rate` times a second and `burst` at a time, until it is
    stopped. A client closes its connection after `patience` seconds. The test may change `rate`."""

    def __init__(self, address, exchange, rate, patience, burst=1, source=None):
        self.rate = rate
        self.outcomes = []
        self._target, self._exchange = parse_address(address)[1], exchange
        self._patience, self._burst, self._source = patience, burst, source
        self._is_stopping = False
        self._thread = threading.Thread(target=asyncio.run, args=[self._arrive()], daemon=True)
        self._thread.start()

    def stop(self):
        """Returns once every client has its outcome."""
        self._is_stopping = True
        self._thread.join()

    def results(self, since=0):
        return collections.Counter(each.result for each in self.outcomes[:] if each.began >= since)

    def wait_for_run(self, count, results):
        """Waits until this many outcomes in a row, all later than now, are among `results`."""
        goal = len(self.outcomes) + count
        wait_until(lambda: len(self.outcomes) >= goal
                   and {each.result for each in self.outcomes[-count:]} <= set(results))

    async def _arrive(self):
        gaps, due = random.Random(1), time.monotonic()
        async with asyncio.TaskGroup() as clients:
            while not self._is_stopping:
                for _ in range(self._burst):
                    clients.create_task(self._visit())
                due += gaps.expovariate(self.rate)
                await asyncio.sleep(due - time.monotonic())

    async def _visit(self):
        began = time.monotonic()
        peer = socket.socket()
        try:
            if self._source:
                peer.bind((self._source, 0))
            peer.connect(self._target)
            reader, writer = await asyncio.open_connection(sock=peer)
            with contextlib.closing(writer):
                result = await asyncio.wait_for(self._exchange(reader, writer), self._patience)
        except TimeoutError:
            result = GAVE_UP
        except (OSError, EOFError) as error:
            result = repr(error)
        self.outcomes.append(Outcome(began, time.monotonic(), result))
