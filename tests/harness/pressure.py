"""Many connections, floods of data and scarce resources, for tests of overload and of size."""
import contextlib
import json
import resource
import select
import sys

from .daemon import Daemon
from .net import connect, reset, wait_until
from .programs import program

KIB, MIB = 1 << 10, 1 << 20

# The terms of the formula in docs/limits.md.
PER_WORKER = 4 * MIB
PER_CONNECTION = 2 * KIB
PER_TLS = 128 * KIB
PER_HTTP2 = 512 * KIB
PER_HEAD = 96 * KIB
PER_REQUEST = 512 * KIB
PER_COMPRESSOR = 320 * KIB
PER_KEY = 64

BRING_UP_LOOPBACK = """
import fcntl, socket, struct
SIOCSIFFLAGS, IFF_UP = 0x8914, 1
fcntl.ioctl(socket.socket(), SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
"""


def with_descriptors(most):
    return {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))}


def in_namespace(kind, script, *arguments):
    """Returns options that start the daemon in a new namespace, after a shell script has run there.

    The script gets the two `arguments` as $1 and $2.
    """
    return {"launcher": [program("unshare"), "--user", "--map-root-user", f"--{kind}",
                         "sh", "-ec", f'{script}; shift 2; exec "$@"', "sh", *arguments]}


def with_ports(count):
    """Returns options that give the daemon its own network, with only `count` ephemeral ports.

    The test can reach that network only through Unix sockets.
    """
    return in_namespace("net", f'"$1" -c "$2"; echo 40000 {40000 + count - 1} '
                        ">/proc/sys/net/ipv4/ip_local_port_range",
                        sys.executable, BRING_UP_LOOPBACK)


def without_ipv6():
    """Returns options that give the daemon its own network, with IPv6 turned off."""
    return in_namespace("net", '"$1" -c "$2"; echo 1 >/proc/sys/net/ipv6/conf/all/disable_ipv6',
                        sys.executable, BRING_UP_LOOPBACK)


def with_disk(path, size):
    path.mkdir()
    return in_namespace("mount", 'mount -t tmpfs -o size="$2" small "$1"', path, str(size))


def raise_descriptor_limit():
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    return most


def push(peers, data, most):
    """Sends `data` repeatedly, until each peer has had `most` bytes or none reads for 300 ms.

    Giving up on a peer that has only paused makes the load lighter, and cannot fail a test.
    """
    sent = {peer: 0 for peer in peers}
    waiting = select.poll()
    by_number = {peer.fileno(): peer for peer in peers}
    for peer in peers:
        peer.setblocking(False)
        waiting.register(peer, select.POLLOUT)
    while by_number and (ready := waiting.poll(300)):
        for number, _ in ready:
            peer = by_number[number]
            try:
                sent[peer] += peer.send(data[sent[peer] % len(data):])
            except (BlockingIOError, TimeoutError):
                continue
            except OSError:
                sent[peer] = most
            if sent[peer] >= most:
                waiting.unregister(number)
                del by_number[number]


class Crowd(list):
    """A list of client connections. They close with a reset, which leaves no port in TIME_WAIT."""

    def join(self, address, count, saying=b""):
        for _ in range(count):
            self.append(connect(address))
            self[-1].sendall(saying)
        return self

    def close(self):
        while self:
            with contextlib.suppress(OSError):
                reset(self.pop())


class LargeDaemon(Daemon):
    """A daemon with a large configuration, written as JSON: that is YAML too, and faster to
    write."""

    def write(self):
        self.path.write_text(json.dumps(self.config, indent=0))

    def wait_for_active(self, count):
        wait_until(lambda: self.listener()["active"] == count, f"{count} connections")
