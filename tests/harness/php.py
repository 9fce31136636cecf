"""Debian's php-fpm, and a FastCGI backend that a test can script."""
import contextlib
import dataclasses
import glob
import os
import shutil
import signal
import struct
import subprocess

from .net import free_address, is_listening, read_exactly, wait_until
from .servers import Server
from .web import web

BEGIN_REQUEST, END_REQUEST, PARAMS, STDIN, STDOUT, STDERR = 1, 3, 4, 5, 6, 7
REQUEST_COMPLETE, CANT_MPX_CONN, OVERLOADED, UNKNOWN_ROLE = range(4)


def php_fpm_program():
    """Debian puts the version in the program's name."""
    path = shutil.which("php-fpm") or max(glob.glob("/usr/sbin/php-fpm*"), default=None)
    assert path, "php-fpm is not installed; scripts/test installs it"
    return path


def write_files(root, files):
    """Writes each text of `files` under its path in `root`, and returns `root`."""
    for path, text in files.items():
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_text(text)
    return root


class PhpFpm:
    """One pool of php-fpm, with Debian's five children at most. It answers /ping itself.

    `pool` adds to the pool's settings, and `ini` to PHP's. It reads no php.ini.
    """

    def __init__(self, folder, name="php", address=None, pool=None, ini=None):
        self.name = name
        self.address = address or free_address()
        settings = {"listen": self.address.removeprefix("unix:"), "pm": "static",
                    "pm.max_children": 5, "ping.path": "/ping", **(pool or {})}
        path = folder / f"{name}-fpm.conf"
        path.write_text(f"[global]\nerror_log = {folder}/{name}-fpm.log\n[www]\n"
                        + "".join(f"{key} = {value}\n" for key, value in settings.items()))
        defines = {"display_errors": 0, "log_errors": 1, **(ini or {})}
        self.process = subprocess.Popen(
            [php_fpm_program(), "--nodaemonize", "--allow-to-run-as-root", "-n", "-y", path,
             *(f"-d{key}={value}" for key, value in defines.items())],
            stdout=subprocess.DEVNULL, start_new_session=True)
        wait_until(lambda: is_listening(self.address), "php-fpm to listen")

    def entry(self, **settings):
        return {"name": self.name, "address": self.address, **settings}

    def stop(self):
        if self.process.returncode is None:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self.process.pid, signal.SIGKILL)
            self.process.wait()


def fastcgi(backends, root="/srv/www", site=None, listener=None, workers=1, **pool):
    """Returns a configuration with the HTTP listener 'web' in front of the FastCGI pool 'app'."""
    return web(backends, listener, workers, protocol="fastcgi",
               fastcgi={"root": str(root), **(site or {})}, **pool)


def record(kind, number, content=b"", padding=0):
    return struct.pack(">BBHHBx", 1, kind, number, len(content), padding) + content + bytes(padding)


def read_record(peer):
    _, kind, number, length, padding = struct.unpack(">BBHHBx", read_exactly(peer, 8))
    return kind, number, read_exactly(peer, length + padding)[:length]


def parse_params(content):
    def take(count):
        nonlocal content
        taken, content = content[:count], content[count:]
        return taken

    def take_length():
        return int.from_bytes(take(4 if content[0] & 0x80 else 1), "big") & 0x7fffffff

    while content:
        name_length, value_length = take_length(), take_length()
        yield take(name_length).decode(), take(value_length).decode()


@dataclasses.dataclass
class Request:
    number: int
    keeps_conn: bool
    params: dict = dataclasses.field(default_factory=dict)
    body: bytes = b""

    def output(self, data):
        return b"".join(record(STDOUT, self.number, data[at:at + 65535], padding=3)
                        for at in range(0, len(data), 65535))

    def end(self, status=REQUEST_COMPLETE):
        return record(END_REQUEST, self.number, struct.pack(">IB3x", 0, status))

    def answer(self, data):
        return self.output(data) + self.end()


def read_fastcgi_request(peer):
    kind, number, content = read_record(peer)
    assert kind == BEGIN_REQUEST
    request = Request(number, keeps_conn=bool(content[2]))
    while content := read_record(peer)[2]:
        request.params.update(parse_params(content))
    request.body = b"".join(iter(lambda: read_record(peer)[2], b""))
    return request


class FastCgiApp(Server):
    """A FastCGI backend that records requests and answers with its name.

    A test may replace `answer`, which returns the records to send. With `context` it speaks TLS.
    """

    def __init__(self, name, context=None):
        self.name = name
        self.context = context
        self.requests = []
        self.answer = lambda request: request.answer(b"\r\n" + name.encode())
        super().__init__()

    def entry(self, **settings):
        return {"name": self.name, "address": self.address, **settings}

    def serve(self, plain):
        with self.context.wrap_socket(plain, server_side=True) if self.context else plain as peer:
            while True:
                request = read_fastcgi_request(peer)
                self.requests.append(request)
                peer.sendall(self.answer(request))
                if not request.keeps_conn:
                    return
