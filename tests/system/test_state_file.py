"""A large state file grows by what has changed, and survives crashes and a full disk."""
import ctypes
import time

import pytest

from harness.dns import SERVFAIL, Dns, asking
from harness.net import wait_until
from harness.pressure import KIB, MIB, with_disk
from harness.web import statuses, web

ACCOUNTS = 2000
SMALL_CHANGE = 300  # bytes


def first_version_file(accounts):
    """A state file as version 0.1.0 writes it, in which that many keys have used the limit."""
    now = time.time_ns()
    body = b'evenkeel-state 1\nlimit "quota" 1f\n' + b"".join(
        b"use %x f4240 %x\n" % (number * 0x9E3779B97F4A7C15 % 2**64, now)
        for number in range(1, accounts + 1))
    xxh3 = ctypes.CDLL("libxxhash.so.0").XXH3_64bits
    xxh3.argtypes, xxh3.restype = [ctypes.c_char_p, ctypes.c_size_t], ctypes.c_uint64
    return body + b"end %016x\n" % xxh3(body, len(body))


@pytest.fixture
def dns(own):
    return own(Dns({"app.test": ["127.0.0.11"]}))


@pytest.fixture
def config(dns):
    backends = [{"name": "a", "address": "127.0.0.1:1"}, {"name": "b", "address": "127.0.0.1:2"}]
    config = web(backends, {"limits": "quota", "routes": [{"respond": {}}]})
    config["pools"]["named"] = {"backends": ["app.test:9"]}
    return {**config, "dns": asking(dns), "state_file": "state",
            "limits": {"quota": {"key": "client_ip", "algorithm": "sliding_log", "rate": "3/24h"}}}


@pytest.fixture
def state(folder):
    (folder / "state").write_bytes(first_version_file(ACCOUNTS))
    return folder / "state"


@pytest.fixture
def daemon(start, config, state):
    daemon = start(config)
    wait_for_text(state, "127.0.0.11")
    return daemon


def wait_for_text(state, text):
    wait_until(lambda: text in state.read_text(), f"{text} in the state file")


def override(daemon, backend, action):
    return daemon.ask(f"backend app {backend} {action}")


def overrides(daemon):
    return {name: each.get("override") for name, each in daemon.backends().items()
            if each.get("override")}


def keys(daemon):
    return daemon.stats()["limits"]["quota"]["keys"]


def identity(state):
    status = state.stat()
    return status.st_ino, status.st_size, status.st_mtime_ns


def assert_grew_a_little(state, before):
    inode, size, _ = identity(state)
    assert inode == before[0] and 0 < size - before[1] < SMALL_CHANGE


def test_a_file_of_version_1_is_converted_whole(start, daemon, state):
    assert state.read_text().startswith("evenkeel-state 2\n")
    daemon.kill()
    assert keys(start(daemon.config)) == ACCOUNTS


def test_a_dns_change_writes_only_that_name_and_survives_a_kill(start, daemon, dns, state):
    before = identity(state)
    dns.zone["app.test"] = ["127.0.0.12"]
    wait_for_text(state, "127.0.0.12")
    assert_grew_a_little(state, before)
    daemon.kill()
    dns.fault = SERVFAIL
    backends = start(daemon.config).backends("named")
    assert [each["address"] for each in backends.values()] == ["127.0.0.12:9"]


def test_an_override_writes_only_itself_and_survives_a_kill(start, daemon, state):
    for backend, action in [("a", "disable"), ("b", "drain"), ("a", "enable")]:
        before = identity(state)
        override(daemon, backend, action)
        assert_grew_a_little(state, before)
    daemon.kill()
    assert overrides(start(daemon.config)) == {"b": "drain"}


def test_a_use_writes_only_its_account(start, daemon, state):
    before = identity(state)
    statuses(daemon, 2)
    daemon.stop()
    assert_grew_a_little(state, before)
    assert statuses(start(daemon.config), 2) == [200, 429]


def test_a_reset_of_a_saved_account_is_saved(start, daemon, state):
    statuses(daemon, 3)
    daemon.stop()
    daemon = start(daemon.config)
    override(daemon, "a", "drain")  # The reply shows that the first write has ended.
    daemon.ask("limit quota reset 127.0.0.1")
    statuses(daemon, 1)
    daemon.stop()
    assert statuses(start(daemon.config), 3) == [200, 200, 429]


def test_nothing_is_written_while_nothing_changes(daemon, dns, state):
    before = identity(state)
    daemon.reload()
    dns.wait_for_questions(4)
    daemon.stop()
    assert identity(state) == before


def test_a_limit_that_was_removed_does_not_come_back(start, daemon, state):
    daemon.config["limits"]["other"] = daemon.config["limits"].pop("quota")
    daemon.config["listeners"]["web"]["limits"] = "other"
    before = identity(state)
    daemon.reload()
    daemon.stop()
    assert_grew_a_little(state, before)
    daemon.config["limits"]["quota"] = daemon.config["limits"].pop("other")
    daemon.config["listeners"]["web"]["limits"] = "quota"
    assert keys(start(daemon.config)) == 0


def test_the_file_stays_within_twice_its_content(start, config, folder):
    state = folder / "state"
    state.write_bytes(first_version_file(120))
    daemon = start(config)
    sizes = []
    for weight in range(100, 200):
        override(daemon, "a", f"weight {weight}")
        sizes.append(state.stat().st_size)
    assert 1.9 * min(sizes) < max(sizes) < 2.1 * min(sizes)
    daemon.kill()
    daemon = start(config)
    assert daemon.backends()["a"]["weight"] == 199 and keys(daemon) == 120


@pytest.mark.parametrize("tear", [
    pytest.param(lambda content: content[:-9], id="cut short"),
    pytest.param(lambda content: content.replace(b"drain", bytes(5)), id="page not written")])
def test_a_torn_last_write_loses_only_that_change(start, daemon, state, tear):
    override(daemon, "a", "disable")
    override(daemon, "b", "drain")
    daemon.kill()
    state.write_bytes(tear(state.read_bytes()))
    daemon = start(daemon.config)
    assert "without the last change" in daemon.log and keys(daemon) == ACCOUNTS
    override(daemon, "b", "weight 2")
    daemon.kill()
    assert overrides(start(daemon.config)) == {"a": "disable", "b": "weight"}


def test_damage_before_the_last_write_sets_the_file_aside(start, daemon, state):
    override(daemon, "a", "disable")
    override(daemon, "b", "drain")
    daemon.kill()
    state.write_bytes(state.read_bytes().replace(b"disable", b"drain"))
    daemon = start(daemon.config)
    assert "set aside" in daemon.log and overrides(daemon) == {}


def test_another_file_in_its_place_is_not_appended_to(daemon, state):
    other = b"x" + state.read_bytes()[1:]
    state.write_bytes(other)
    assert "not saved" in override(daemon, "a", "drain") and state.read_bytes() == other
    state.unlink()
    assert "not saved" not in override(daemon, "b", "drain")
    assert state.read_text().count("\nuse ") == ACCOUNTS


def test_a_full_disk_keeps_every_change_that_was_acknowledged(start, config, state, folder):
    daemon = start(config, **with_disk(folder / "disk", 256 * KIB))
    disk = daemon.proc(f"root{folder}/disk")
    config["state_file"] = f"{folder}/disk/state"
    daemon.reload()
    override(daemon, "a", "weight 1")
    with pytest.raises(OSError, match="No space"):
        (disk / "filler").write_bytes(bytes(MIB))
    refused = next(weight for weight in range(2, 1000)
                   if "not saved" in override(daemon, "a", f"weight {weight}"))
    while_full = (disk / "state").read_bytes()
    (disk / "filler").unlink()
    assert "not saved" not in override(daemon, "b", "drain")
    afterwards = (disk / "state").read_bytes()
    daemon.stop()
    config["state_file"] = "state"
    for content, weight in [(while_full, refused - 1), (afterwards, refused)]:
        state.write_bytes(content)
        daemon = start(config)
        assert daemon.backends()["a"]["weight"] == weight and keys(daemon) == ACCOUNTS
        daemon.stop()


def test_after_an_upgrade_the_new_process_goes_on_appending(start, daemon, state):
    statuses(daemon, 2)
    assert daemon.upgrade().startswith("upgraded")
    override(daemon, "a", "disable")
    before = identity(state)
    override(daemon, "b", "drain")
    daemon.stop()
    assert_grew_a_little(state, before)
    daemon = start(daemon.config)
    assert overrides(daemon) == {"a": "disable", "b": "drain"}
    assert statuses(daemon, 2) == [200, 429]
