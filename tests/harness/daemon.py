"""The program under test."""
import contextlib
import json
import os
import pathlib
import re
import select
import signal
import socket
import subprocess
import weakref

import yaml

from .net import PATIENCE, connect, free_address, read_to_end, wait_until

ROOT = pathlib.Path(__file__).resolve().parents[2]
BINARY = pathlib.Path(os.environ.get("EVENKEEL", ROOT / "build/evenkeel")).resolve()
FAULTY = BINARY.with_name("evenkeel-faulty")
NOBODY = 65534  # the id of the unprivileged user and group

# A sanitizer keeps freed memory and adds its own, so resident memory says little under one.
IS_SANITIZED = BINARY.parent.name in ("address", "thread")


def assert_no_sanitizer_report(stderr):
    assert not re.search(r"Sanitizer|runtime error:", stderr), stderr


def evenkeel(*arguments, binary=BINARY, **options):
    result = subprocess.run([binary, *map(str, arguments)], capture_output=True, text=True,
                            timeout=PATIENCE, **options)
    assert_no_sanitizer_report(result.stderr)
    return result


def lagging():
    """Returns the options of a daemon whose threads pause after each send, as on a busy machine."""
    return {"binary": FAULTY, "env": {**os.environ, "EVENKEEL_LAG_MS": "30"}}


def one_pool(backends, listener=None, workers=2, **pool):
    """Returns a configuration with the listener 'web' in front of the pool 'app'."""
    return {
        "workers": workers,
        "listeners": {"web": {"bind": free_address(), "pool": "app", **(listener or {})}},
        "pools": {"app": {"backends": [entry_for(backend) for backend in backends], **pool}},
    }


def dead(name):
    """Returns the entry of a backend on which nothing listens."""
    return {"name": name, "address": free_address()}


def entry_for(backend):
    if isinstance(backend, (str, dict)):
        return backend
    return backend.entry() if hasattr(backend, "entry") else backend.address


class Daemon:
    """A running evenkeel. To change its settings, edit `config` in place and call `reload`."""

    instances = weakref.WeakSet()  # for the report of a test that fails

    def __init__(self, folder, config, wait=True, binary=BINARY, launcher=(), **options):
        self.config = config
        self.successors = []
        self.path = folder / "evenkeel.yaml"
        self.log_path = folder / "stderr.log"
        self.socket = folder / "admin.sock"
        if config.setdefault("admin", {}) is not None:
            config["admin"].setdefault("socket", self.socket.name)
        self.write()
        with open(self.log_path, "w") as log:
            self.process = subprocess.Popen([*launcher, binary, "run", "-c", self.path],
                                            **{"stderr": log, **options})
        self.instances.add(self)
        if wait:
            self.wait_for_log(r"\bready\b")

    @property
    def address(self):
        return self.config["listeners"]["web"]["bind"]

    @property
    def pool(self):
        return self.config["pools"]["app"]

    @property
    def log(self):
        return self.log_path.read_text()

    def wait_for_log(self, pattern):
        def found():
            has_exited = self.process.poll() is not None
            match = re.search(pattern, self.log)
            assert match or not has_exited, f"the daemon exited:\n{self.log}"
            return match
        return wait_until(found, f"'{pattern}' in the log")

    def write(self):
        draft = self.path.with_suffix(".draft")
        draft.write_text(yaml.dump(self.config, Dumper=yaml.CSafeDumper, sort_keys=False))
        draft.replace(self.path)

    def ask(self, line):
        with connect(f"unix:{self.socket}") as client:
            client.sendall(line.encode() + b"\n")
            return read_to_end(client).decode()

    def command(self, *arguments):
        return evenkeel(*arguments, "-s", self.socket)

    def reload(self):
        self.write()
        reply = self.ask("reload")
        assert reply.startswith("reloaded"), reply
        return reply

    def stats(self):
        """Returns the stats, including every response that a client has already received.

        A worker counts a response just after sending it. The `requests` command goes first because
        it makes every worker finish its current turn of the event loop.
        """
        self.ask("requests")
        return json.loads(self.ask("stats json"))

    def listener(self, name="web"):
        return self.stats()["listeners"][name]

    def backends(self, pool="app"):
        return self.stats()["pools"][pool]["backends"]

    def queued(self):
        return self.stats()["pools"]["app"]["queued"]

    def wait_for_state(self, backend, state, pool="app"):
        wait_until(lambda: self.backends(pool)[backend]["state"] == state,
                   f"{backend} to be {state}")

    def wait_for_checks(self, backend, count):
        def checks():
            found = self.backends()[backend]
            return found["checks_passed"] + found["checks_failed"]
        goal = checks() + count
        wait_until(lambda: checks() >= goal, f"{count} more checks of {backend}")

    def wait_until_idle(self):
        wait_until(lambda: not any(each["active"] for each in self.stats()["listeners"].values()),
                   "every client connection to end")

    def proc(self, name):
        return pathlib.Path(f"/proc/{self.process.pid}/{name}")

    def descriptors(self):
        def target(link):
            try:
                return os.readlink(link)
            except FileNotFoundError:
                return None
        return [found for link in self.proc("fd").iterdir() if (found := target(link))]

    def resident_bytes(self):
        return int(re.search(r"RssAnon:\s+(\d+)", self.proc("status").read_text())[1]) * 1024

    def peak_bytes(self):
        return int(re.search(r"VmHWM:\s+(\d+)", self.proc("status").read_text())[1]) * 1024

    def assert_grew_less_than(self, most, since):
        growth = self.resident_bytes() - since
        assert growth < most + (512 << 20 if IS_SANITIZED else 0)

    def cpu_seconds(self):
        return sum(int((task / "schedstat").read_text().split()[0])
                   for task in self.proc("task").iterdir()) / 1e9

    def signal(self, number):
        self.process.send_signal(number)

    @contextlib.contextmanager
    def frozen(self):
        def states():
            return {(task / "stat").read_text().rpartition(") ")[2][0]
                    for task in self.proc("task").iterdir()}
        self.signal(signal.SIGSTOP)
        try:
            wait_until(lambda: states() == {"T"})
            yield
        finally:
            self.signal(signal.SIGCONT)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def upgrade(self):
        """Upgrades the daemon. The new process is not our child, so it is watched through a
        pidfd."""
        self.write()
        reply = self.ask("upgrade")
        if successor := re.match(r"upgraded: process (\d+)", reply):
            self.successors.append(os.pidfd_open(int(successor[1])))
        return reply

    def stop_successors(self):
        for successor in self.successors:
            with contextlib.suppress(ProcessLookupError):
                signal.pidfd_send_signal(successor, signal.SIGTERM)
                signal.pidfd_send_signal(successor, signal.SIGINT)
            assert select.select([successor], [], [], PATIENCE)[0], (
                f"waited {PATIENCE} s for the upgraded process to exit:\n{self.log}")
            os.close(successor)
        self.successors = []

    def stop(self):
        """Stops the daemon at once, and asserts that it exited cleanly.

        That takes two signals. They differ because the kernel may merge two of the same kind.
        """
        self.stop_successors()
        if self.process.returncode == -signal.SIGKILL:
            return
        self.signal(signal.SIGTERM)
        self.signal(signal.SIGINT)
        try:
            status = self.process.wait(PATIENCE)
        except subprocess.TimeoutExpired:
            status = f"still running {PATIENCE} s after SIGTERM and SIGINT"
        finally:
            self.process.kill()
        assert_no_sanitizer_report(self.log)
        assert status == 0, f"the daemon's exit status: {status}\n{self.log}"


def recent_logs(most_lines=60):
    """Returns the end of each log that still exists, by its path."""
    return {daemon.log_path: "\n".join(
                daemon.log_path.read_text(errors="replace").splitlines()[-most_lines:])
            for daemon in Daemon.instances if daemon.log_path.exists()}


def http_get(address, path, method="GET"):
    """Returns the status, the head and the body."""
    with connect(address) as client:
        client.sendall(f"{method} {path} HTTP/1.1\r\nHost: localhost\r\n\r\n".encode())
        client.shutdown(socket.SHUT_WR)
        head, _, body = read_to_end(client).decode().partition("\r\n\r\n")
    return int(head.split()[1]), head, body


def wait_for_only(daemon, pool, *names):
    def are_up():
        return tuple(name for name, each in daemon.backends(pool).items() if each["state"] == "up")
    wait_until(lambda: are_up() == names, f"only {names} to be up in {pool}")
