"""A backend that can be killed and frozen: backend.py FOLDER HOST PORT. USR1 resets its clients.

It speaks HTTP/1 on PORT, echoes on the next, and speaks HTTP/2 on the one after that.
"""
import contextlib
import ctypes
import pathlib
import re
import signal
import socket
import struct
import sys
import weakref

from harness.http2 import Http2App
from harness.servers import Server, http_answer
from harness.web import read_request
from soak.payload import version_of, text_for

FOLDER, HOST, PORT = pathlib.Path(sys.argv[1]), sys.argv[2], int(sys.argv[3])
peers = weakref.WeakSet()


class Remembered(Server):
    def take(self, peer):
        peers.add(peer)
        super().take(peer)


class Echo(Remembered):
    def serve(self, peer):
        while data := peer.recv(1 << 16):
            peer.sendall(data)


class Site(Echo):
    def serve(self, peer):
        while request := read_request(peer):
            if request["Upgrade"]:
                peer.sendall(b"HTTP/1.1 101 OK\r\nUpgrade: websocket\r\n"
                             b"Connection: upgrade\r\n\r\n")
                return super().serve(peer)
            peer.sendall(self.answer(request))

    def answer(self, request):
        headers = {"Content-Type": "text/plain", "Cache-Control": "private"}
        seed = request.target + request.text
        if request.target.startswith("/cached/shared"):
            version = version_of(FOLDER)
            seed += str(version)
            headers.update({"Cache-Control": "max-age=2, stale-while-revalidate=2",
                            "X-Version": version, "Cache-Tag": "all", "ETag": f'"{version}"'})
            if request["If-None-Match"] == headers["ETag"]:
                return http_answer(304, headers=headers)
        elif request["Cookie"]:
            seed += request["Cookie"]
        text = text_for(seed)
        if len(text) % 4 == 1 and (part := self.part(request, text, headers)):
            return part
        if len(text) % 2:
            return http_answer(body=text, headers=headers)
        head = http_answer(headers=headers).replace(b"Content-Length: 0",
                                                    b"Transfer-Encoding: chunked")
        return head + b"%x\r\n%s\r\n0\r\n\r\n" % (len(text), text.encode())

    def part(self, request, text, headers):
        asked = re.fullmatch(r"bytes=(\d+)-(\d*)", request["Range"] or "")
        if not asked or request["If-Range"] not in (None, headers.get("ETag")):
            return None
        first, end = int(asked[1]), min(len(text), int(asked[2] or len(text)) + 1)
        if first >= end:
            return http_answer(416, headers={"Content-Range": f"bytes */{len(text)}"})
        return http_answer(206, text[first:end],
                           {**headers, "Content-Range": f"bytes {first}-{end - 1}/{len(text)}"})


class Http2(Remembered, Http2App):
    def __init__(self, address):
        self.name, self.context, self.status = "", None, 200
        self.requests = Forgetful()
        Server.__init__(self, address)


class Forgetful:
    def append(self, request):
        pass


def reset_all(*_):
    """Connecting to no address is the one way to reset a socket that a thread is reading."""
    for peer in list(peers):
        with contextlib.suppress(OSError):
            ctypes.CDLL(None).connect(peer.fileno(), struct.pack("H14x", socket.AF_UNSPEC), 16)


signal.signal(signal.SIGUSR1, reset_all)
Site(f"{HOST}:{PORT}"), Echo(f"{HOST}:{PORT + 1}"), Http2(f"{HOST}:{PORT + 2}")
while True:
    signal.pause()
