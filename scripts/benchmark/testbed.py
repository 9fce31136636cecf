"""This module starts processes on loopback, and reads what they cost."""
import contextlib
import os
import pathlib
import re
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from dataclasses import dataclass
from typing import Iterator

from .builds import THIS_BUILD, EvenkeelBuild

HOST = "127.0.0.1"
NOBODY = 65534
TIMEOUT = 30
MAX_CONNECTIONS = 6000
ALL_CORES = sorted(os.sched_getaffinity(0))


class InvalidRun(Exception):
    """Something went wrong, so no figure from this run counts."""


def program(name: str) -> str:
    path = shutil.which(name) or shutil.which(name, path="/usr/sbin")
    if not path:
        raise InvalidRun(f"{name} is not installed; 'scripts/setup bench' installs it")
    return path


def pin_to_cores(count: int) -> None:
    """Every process started from now on inherits these cores."""
    os.sched_setaffinity(0, ALL_CORES[-count:])


def pin_beside_proxy(proxy_cores: int, is_shared: bool) -> None:
    """Processes started from now on get a core that the proxy does not use, unless they are to
    share the proxy's or the machine has no other."""
    spare = [] if is_shared else ALL_CORES[:-proxy_cores]
    os.sched_setaffinity(0, spare[-1:] or ALL_CORES[-proxy_cores:])


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0


@dataclass
class Server:
    name: str
    port: int
    process: "subprocess.Popen[bytes]"
    lacks_feature: bool = False  # The server is a baseline, which leaves out what the row measures.

    def processes(self) -> list[pathlib.Path]:
        """The list has the server and all its descendants, whichever thread started them."""
        found = [pathlib.Path(f"/proc/{self.process.pid}")]
        for process in found:
            for children in process.glob("task/*/children"):
                found += [pathlib.Path(f"/proc/{pid}") for pid in children.read_text().split()]
        return found

    def cpu_seconds(self) -> float:
        return sum(int(stat.read_text().split()[0]) for process in self.processes()
                   for stat in process.glob("task/*/schedstat")) / 1e9

    def resident_bytes(self) -> int:
        return sum(int(kib) * 1024 for process in self.processes() for kib in re.findall(
            r"^Anonymous:\s+(\d+)", (process / "smaps_rollup").read_text(), re.MULTILINE))

    def clients(self) -> int:
        """The count is of the open connections that the server has accepted."""
        found = re.findall(rf"^ *\d+: \w+:{self.port:04X} \S+ 01(?: +\S+){{5}} +[1-9]",
                           pathlib.Path("/proc/net/tcp").read_text(), re.MULTILINE)
        return len(found)

    def stop(self) -> None:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()


class Testbed:
    """A testbed is a scratch folder and the servers that run in it, for the length of one row."""

    def __init__(self, folder: pathlib.Path, stack: contextlib.ExitStack,
                 build: EvenkeelBuild) -> None:
        self.folder = folder
        self.stack = stack
        self.build = build
        self.tool: list[str] = []  # Evenkeel runs under this command, such as strace.
        self.without_root = False
        self.max_files = 0  # If this is set, each server may have only this many descriptors.
        self._last_port = 20000 + os.getpid() % 100 * 100  # Two runs at once seldom share ports.

    def free_port(self) -> int:
        while True:
            self._last_port += 1
            with socket.socket() as probe, contextlib.suppress(OSError):
                probe.bind((HOST, self._last_port))
                return self._last_port

    def write(self, name: str, content: str) -> str:
        (self.folder / name).write_text(content)
        return str(self.folder / name)

    def start(self, name: str, port: int, command: list[str]) -> Server:
        log = self.folder / f"{port}.log"
        user = NOBODY if self.without_root and os.geteuid() == 0 else None
        if self.max_files:
            command = [program("prlimit"), f"--nofile={self.max_files}", *command]
        with open(log, "w") as output:
            process = subprocess.Popen(command, stdout=output, stderr=output, user=user,
                                       group=user, start_new_session=True)
        server = Server(name, port, process)
        self.stack.callback(server.stop)
        deadline = time.monotonic() + TIMEOUT
        while not is_listening(port):
            if process.poll() is not None or time.monotonic() > deadline:
                raise InvalidRun(f"{name} did not start:\n{log.read_text()}")
            time.sleep(0.01)
        return server


@contextlib.contextmanager
def new_testbed(build: EvenkeelBuild = THIS_BUILD) -> Iterator[Testbed]:
    with tempfile.TemporaryDirectory(prefix="bench") as path, contextlib.ExitStack() as stack:
        if os.geteuid() == 0:
            os.chown(path, NOBODY, NOBODY)
        yield Testbed(pathlib.Path(path), stack, build)
