"""Loopback addresses, and clients that use plain sockets."""
import itertools
import os
import socket
import struct

from .waiting import PATIENCE, timed_out, wait_until  # noqa: F401 (tests import it from here)

# Each test process has a loopback address of its own, so parallel runs never meet.
HOST = "127.{}.{}.{}".format(64 + (os.getpid() >> 16), *divmod(os.getpid() & 0xFFFF, 256))
_ports = itertools.count(os.getpid() * 997)


def free_port():
    while True:
        port = 10000 + next(_ports) % 20000
        with socket.socket(socket.AF_INET6) as probe:
            try:
                probe.bind(("::", port))
                return port
            except OSError:
                continue


def free_address():
    return f"{HOST}:{free_port()}"


def parse_address(address):
    if address.startswith("unix:"):
        return socket.AF_UNIX, address[len("unix:"):]
    host, port = address.rsplit(":", 1)
    if host.startswith("["):
        return socket.AF_INET6, (host[1:-1], int(port))
    return socket.AF_INET, (host, int(port))


def connect(address, source=None):
    family, target = parse_address(address)
    client = socket.socket(family)
    try:
        client.settimeout(PATIENCE)
        if source:
            client.bind((source, 0))
        client.connect(target)
    except OSError:
        client.close()
        raise
    return client


def is_listening(address):
    try:
        connect(address).close()
        return True
    except ConnectionResetError:
        return True
    except (ConnectionRefusedError, FileNotFoundError):
        return False


def read_through(peer, ending, what):
    """Reads up to and including `ending`, or until the peer closes."""
    data = b""
    try:
        while not data.endswith(ending) and (byte := peer.recv(1)):
            data += byte
    except TimeoutError:
        raise timed_out(what, data) from None
    return data


def read_line(peer):
    return read_through(peer, b"\n", "a line").decode().rstrip("\r\n")


def read_exactly(peer, count):
    data = bytearray()
    while len(data) < count:
        try:
            piece = peer.recv(min(count - len(data), 1 << 20))
        except TimeoutError:
            raise timed_out(f"the last {count - len(data)} of {count} bytes", data) from None
        if not piece:
            raise ConnectionError(f"the peer closed after {len(data)} of {count} bytes")
        data += piece
    return bytes(data)


def read_to_end(peer):
    pieces = []
    try:
        while piece := peer.recv(1 << 20):
            pieces.append(piece)
    except TimeoutError:
        raise timed_out("the peer to close", b"".join(pieces)) from None
    return b"".join(pieces)


def reset(peer):
    peer.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    peer.close()


def greet(address, source=None):
    """Returns the name of the Greeter that a new connection reaches, or None if it is reset."""
    try:
        with connect(address, source) as client:
            return read_line(client)
    except ConnectionResetError:
        return None


def echoes(client):
    client.sendall(b"ping\n")
    return read_line(client) == "ping"


def has_input(peer):
    peer.setblocking(False)
    try:
        peer.recv(1, socket.MSG_PEEK)
        return True
    except BlockingIOError:
        return False
    finally:
        peer.settimeout(PATIENCE)
