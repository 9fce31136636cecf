"""Upgrades from and to the first release. It wrote `HANDOVER` with `settings` below, after a
reload, a drain of backend b and five requests. The lines of its sockets and its checksum are left
out."""
import re
import shutil
import sys

import pytest
import xxhash

from harness.daemon import BINARY, ROOT
from harness.net import free_address
from harness.upgrade import install
from harness.web import statuses, web

pytestmark = pytest.mark.one_thread

HANDOVER = ROOT / "tests/vectors/first-release-handover"

# Keeps the state that it is given, and starts the real program with the first release's.
GO_BETWEEN = f"""#!{sys.executable}
import os, pathlib, sys, xxhash
fd = int(os.environ["EVENKEEL_UPGRADE"].split(",")[0])
given = os.pread(fd, 1 << 20, 0)
pathlib.Path(sys.argv[0]).with_name("given").write_bytes(given)
state = pathlib.Path({str(HANDOVER)!r}).read_bytes() + b"".join(
    line for line in given.splitlines(True) if line.startswith(b"socket "))
os.ftruncate(fd, 0)
os.pwrite(fd, state + b"end %016x\\n" % xxhash.xxh3_64_intdigest(state), 0)
os.execv({str(BINARY)!r}, sys.argv)
"""


def settings():
    config = web([{"name": name, "address": f"127.0.0.1:{port}"}
                  for port, name in enumerate("ab", 1)],
                 {"routes": [{"name": "shop", "limits": "daily", "respond": {}}]})
    return {**config, "admin": {"http": free_address()},
            "limits": {"daily": {"key": "global", "rate": "3/24h", "burst": 3}}}


@pytest.fixture
def daemon(start, folder):
    binary = shutil.copy(BINARY, folder / "program")
    daemon = start(settings(), binary=binary)
    install(binary, GO_BETWEEN.encode())
    return daemon


def test_what_the_first_release_hands_over_is_read(daemon):
    assert daemon.upgrade().startswith("upgraded")
    stats = daemon.stats()
    assert (stats["generation"], stats["listeners"]["web"]["requests"]) == (2, 5)
    assert stats["limits"]["daily"]["rejected"] == 2
    assert stats["pools"]["app"]["backends"]["b"]["override"] == "drain"
    assert [event["kind"] for event in stats["events"]] == ["upgrade", "process"]
    history = stats["history"]["listeners"]["web"]
    assert stats["failures"] == []
    assert sum(history["requests"]) + history["current"]["requests"] == 0


def test_the_first_release_can_read_what_is_handed_over(daemon, folder):
    """It wants one block of version 1, and skips the lines that it does not know."""
    def forms(state):
        numbers = rb"(?<= )[\da-f.]+(?= |$)"
        return {re.sub(numbers, b"N", line) for line in state.splitlines()}
    daemon.reload()
    daemon.ask("backend app b drain")
    assert statuses(daemon, 5) == [200] * 3 + [429] * 2
    daemon.wait_until_idle()
    assert daemon.upgrade().startswith("upgraded")
    state, checksum = (folder / "given").read_bytes().rsplit(b"end ", 1)
    assert state.startswith(b"evenkeel-state 1\n")
    assert checksum == b"%016x\n" % xxhash.xxh3_64_intdigest(state)
    assert forms(state) >= forms(HANDOVER.read_bytes()) | {b"socket N one"}
