"""What a backend has in flight while processes from before an upgrade still serve."""
import os
import subprocess

import pytest

from harness.daemon import BINARY, one_pool
from harness.net import PATIENCE, connect, wait_until
from harness.web import ask, web


def in_flight(daemon):
    return daemon.ask("backend app a active")


def upgrade(daemon):
    assert daemon.upgrade().startswith("upgraded")


@pytest.mark.parametrize("action", ["disable", "drain"])
@pytest.mark.parametrize("upgrades", [1, 3])
def test_wait_returns_only_when_the_older_process_has_let_go(start, greeters, hold, action,
                                                             upgrades):
    daemon = start(one_pool(greeters("a")))
    clients = [hold(daemon.address)[0] for _ in range(10)]
    for _ in range(upgrades):
        upgrade(daemon)
    command = [BINARY, "backend", "-s", daemon.socket, "app", "a", action, "--wait"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as waiting:
        try:
            reply = waiting.stdout.readline()
            assert "0 in flight" not in reply and str(daemon.process.pid) in reply
            only_first = f"unknown: 0 here, and the older process {daemon.process.pid} may have"
            wait_until(lambda: in_flight(daemon).startswith(only_first))
            assert waiting.poll() is None
        finally:
            for client in clients:
                client.close()
        assert waiting.wait(PATIENCE) == 0
    assert daemon.ask(f"backend app a {action}").endswith("; 0 in flight\n")


def test_an_idle_connection_to_an_older_process_can_still_reach_the_backend(start, apps, own):
    daemon = start(web(apps("a")))
    client = own(connect(daemon.address))
    ask(client)
    upgrade(daemon)
    assert "unknown in flight" in daemon.ask("backend app a disable")
    assert ask(client).status == 200
    client.close()
    wait_until(lambda: in_flight(daemon) == "0\n")


# Stands between two processes, and leaves the older ones out of the state, as earlier versions do.
WITHOUT_THE_LIST = """#!/usr/bin/python3
import ctypes, os, sys
fd = int(os.environ["EVENKEEL_UPGRADE"].split(",")[0])
lines = os.pread(fd, 1 << 20, 0).splitlines(keepends=True)[:-1]
state = b"".join(line for line in lines if not line.startswith(b"process "))
checksum = ctypes.CDLL("libxxhash.so.0").XXH3_64bits
checksum.restype, checksum.argtypes = ctypes.c_uint64, [ctypes.c_char_p, ctypes.c_size_t]
os.ftruncate(fd, 0)
os.pwrite(fd, state + b"end %%016x\\n" %% checksum(state, len(state)), 0)
os.execv(%r, sys.argv)
"""


def test_older_processes_are_found_when_the_state_does_not_list_them(start, greeters, hold, folder):
    binary = folder / "program"
    binary.symlink_to(BINARY)
    start(one_pool(["127.0.0.1:1"]), home="unrelated")
    daemon = start(one_pool(greeters("a")), binary=binary)
    client, _ = hold(daemon.address)
    upgrade(daemon)
    binary.unlink()
    binary.write_text(WITHOUT_THE_LIST % os.fspath(BINARY))
    binary.chmod(0o755)
    upgrade(daemon)
    wait_until(lambda: f"process {daemon.process.pid} may have" in in_flight(daemon))
    client.close()
    wait_until(lambda: in_flight(daemon) == "0\n")
