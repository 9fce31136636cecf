"""A file that is not evenkeel's own, or is a newer version's, is never written or removed."""
import contextlib
import os
import sqlite3

import pytest

from harness.cache import cached
from harness.daemon import evenkeel, one_pool
from harness.net import wait_until
from harness.web import web

NOTES = b"the only copy of something\n"
NEWER = b"evenkeel-state 3\nsomething new\n"
DAMAGED = b"evenkeel-state 1\noverride \"app\" \"a\" dis"

NOT_OURS = pytest.mark.parametrize("content, cause", [
    pytest.param(NOTES, "is not a state file", id="text"),
    pytest.param(bytes(4096), "is not a state file", id="binary"),
    pytest.param(b"evenkeel-state notes\n", "is not a state file", id="similar heading"),
    pytest.param(NEWER, "newer version", id="newer"),
    pytest.param(NEWER.replace(b"\n", b"\r\n"), "newer version", id="newer with CRLF"),
])


def plain(**settings):
    return {**one_pool([{"name": "a", "address": "127.0.0.1:9"}], workers=1), **settings}


def linked(**settings):
    return {**web(["127.0.0.1:9"], {"routes": [{"links": "go"}]}),
            "links": {"go": {"file": "links.db"}}, **settings}


def drain(daemon):
    return daemon.command("backend", "app", "a", "drain").stdout


def add_link(daemon, code):
    return daemon.command("link", "add", "go", "https://example.com/", "--code", code)


def contents(folder, pattern):
    return {path.name: path.read_bytes() for path in folder.glob(pattern)}


@pytest.fixture
def refusal(start):
    """Returns the errors of `check` for these settings, which a reload must refuse too."""
    def refuse(settings, base=None):
        daemon = start(base or plain())
        daemon.config.update(settings)
        daemon.write()
        result = evenkeel("check", "-c", daemon.path)
        assert result.returncode == 1 and "reload refused" in daemon.ask("reload")
        daemon.stop()
        return result.stderr
    return refuse


@NOT_OURS
def test_a_state_file_that_is_not_ours_stops_the_start(start, folder, content, cause):
    daemon = start(plain())
    daemon.stop()
    (folder / "state").write_bytes(content)
    daemon.config["state_file"] = "state"
    daemon.write()
    result = evenkeel("run", "-c", daemon.path)
    assert result.returncode == 1 and cause in result.stderr
    assert contents(folder, "state*") == {"state": content}


@NOT_OURS
def test_check_and_reload_refuse_a_state_file_that_is_not_ours(refusal, folder, content, cause):
    (folder / "state").write_bytes(content)
    assert cause in refusal({"state_file": "state"})
    assert contents(folder, "state*") == {"state": content}


@NOT_OURS
def test_a_file_that_takes_the_state_files_place_is_not_replaced(start, folder, content, cause):
    daemon = start(plain(state_file="state"))
    drain(daemon)
    (folder / "state").write_bytes(content)
    assert "not saved" in daemon.command("backend", "app", "a", "disable").stdout
    daemon.stop()
    assert cause in daemon.log and contents(folder, "state*") == {"state": content}


def test_saving_resumes_once_the_other_file_is_moved_away(start, folder):
    daemon = start(plain(state_file="state"))
    daemon.command("backend", "app", "a", "disable")
    (folder / "state").write_bytes(NOTES)
    assert "not saved" in drain(daemon)
    (folder / "state").unlink()
    assert "not saved" not in drain(daemon) and b" drain " in (folder / "state").read_bytes()


@pytest.mark.parametrize("make, cause", [
    pytest.param(os.mkdir, "is not a file", id="folder"),
    pytest.param(os.mkfifo, "is not a file", id="fifo"),
    pytest.param(lambda path: path.symlink_to("/dev/null"), "is not a file", id="device"),
    pytest.param(lambda path: path.symlink_to("notes"), "is not a state file", id="link to notes"),
])
def test_what_is_no_state_file_keeps_its_place(refusal, folder, make, cause):
    (folder / "notes").write_bytes(NOTES)
    make(folder / "state")
    before = (folder / "state").lstat().st_ino
    assert cause in refusal({"state_file": "state"})
    assert (folder / "state").lstat().st_ino == before and (folder / "notes").read_bytes() == NOTES


def test_a_state_file_that_cannot_be_read_is_refused(start, folder, unprivileged):
    daemon = start(plain(state_file="state"))
    daemon.stop()
    (folder / "state").chmod(0)
    result = evenkeel("check", "-c", daemon.path, **unprivileged)
    assert result.returncode == 1 and "cannot be read" in result.stderr


@pytest.mark.parametrize("content", [None, b"", DAMAGED], ids=["missing", "empty", "damaged"])
def test_the_state_is_saved_where_a_symbolic_link_leads(start, folder, content):
    (folder / "volume").mkdir()
    (folder / "state").symlink_to("volume/real")
    if content is not None:
        (folder / "volume/real").write_bytes(content)
    drain(start(plain(state_file="state")))
    assert (folder / "state").is_symlink() and b" drain " in (folder / "volume/real").read_bytes()


@pytest.mark.parametrize("content", [NOTES, NEWER], ids=["text", "newer"])
def test_a_file_with_the_temporary_name_is_left_alone(start, folder, content):
    (folder / "state.new").write_bytes(content)
    assert "not saved" not in drain(start(plain(state_file="state")))
    found = contents(folder, "state*")
    assert b" drain " in found.pop("state") and found == {"state.new": content}


def test_a_temporary_file_from_a_crash_is_cleared_away(start, folder):
    (folder / "state.new").write_bytes(DAMAGED)
    drain(start(plain(state_file="state")))
    assert list(contents(folder, "state*")) == ["state"]


def test_setting_a_damaged_state_file_aside_replaces_nothing(start, folder):
    (folder / "state").write_bytes(DAMAGED)
    (folder / "state.damaged").write_bytes(NOTES)
    assert "state.damaged.2" in start(plain(state_file="state")).log
    assert contents(folder, "state.d*") == {"state.damaged": NOTES, "state.damaged.2": DAMAGED}


@pytest.mark.parametrize("name", ["links.db-journal", "links.db-wal"])
def test_a_file_with_the_name_of_a_link_tables_journal_is_refused(refusal, folder, name):
    (folder / name).write_bytes(NOTES)
    assert name in refusal({"links": {"go": {"file": "links.db"}}})
    assert contents(folder, "links*") == {name: NOTES}


def test_a_file_that_takes_the_journals_place_is_not_emptied(start, folder):
    daemon = start(linked())
    (folder / "links.db-journal").write_bytes(NOTES)
    assert "for its journal" in add_link(daemon, "a").stderr
    assert (folder / "links.db-journal").read_bytes() == NOTES


@pytest.mark.parametrize("mark", ["user_version = 3", "application_id = 7"],
                         ids=["newer", "another program's"])
def test_a_link_table_that_stops_being_ours_is_not_changed(start, folder, mark):
    daemon = start(linked())
    add_link(daemon, "a")
    with contextlib.closing(sqlite3.connect(folder / "links.db")) as database:
        database.execute(f"PRAGMA {mark}")
    before = (folder / "links.db").read_bytes()
    for result in add_link(daemon, "b"), daemon.command("link", "remove", "go", "a"):
        assert result.returncode == 1 and "format that this evenkeel knows" in result.stderr
    daemon.stop()
    assert (folder / "links.db").read_bytes() == before


@pytest.mark.parametrize("content, cause", [
    pytest.param(b"SQLite format 3\0", "a database", id="database"),
    pytest.param(NEWER, "a state file", id="state file"),
    pytest.param(b"-----BEGIN PRIVATE KEY-----\n", "a key", id="key"),
    pytest.param(b"\x1f\x8b\x08\0", "compressed", id="gzip"),
])
def test_the_access_log_is_not_appended_to_a_file_that_it_would_spoil(refusal, folder, content,
                                                                      cause):
    (folder / "file").write_bytes(content)
    assert cause in refusal({"access_log": "file"})


@pytest.mark.parametrize("settings, cause", [
    pytest.param({"state_file": "x", "access_log": "./x"}, "also written by state_file",
                 id="state file and log"),
    pytest.param({"state_file": "x", "links": {"go": {"file": "link-to-x"}}},
                 "also written by state_file", id="state file and link table"),
    pytest.param({"links": {"go": {"file": "x"}}, "access_log": "x-journal"},
                 "also written by a link table", id="journal and log"),
    pytest.param({"access_log": "evenkeel.yaml"}, "part of the configuration",
                 id="log and configuration"),
    pytest.param({"include": "more.yaml", "access_log": "more.yaml"}, "part of the configuration",
                 id="log and included file"),
])
def test_two_uses_of_one_path_are_refused(refusal, folder, settings, cause):
    (folder / "link-to-x").symlink_to("x")
    (folder / "more.yaml").write_text("drain_timeout: 1s\n")
    assert cause in refusal(settings)
    assert not (folder / "x").exists()


def test_an_empty_deny_file_is_not_taken_for_a_state_file(refusal, folder):
    (folder / "deny.txt").touch()
    base = one_pool(["127.0.0.1:9"], {"deny_file": "deny.txt"})
    assert "part of the configuration" in refusal({"state_file": "deny.txt"}, base)


@pytest.mark.parametrize("settings", [
    {"admin": {"socket": "notes"}},
    {"listeners": {"web": {"bind": "unix:notes", "pool": "app"}}}], ids=["stats", "listener"])
def test_check_finds_a_file_where_a_socket_is_to_go(refusal, folder, settings):
    (folder / "notes").write_bytes(NOTES)
    assert "not a socket" in refusal(settings)
    assert (folder / "notes").read_bytes() == NOTES


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can change its user")
def test_a_state_file_that_root_wrote_is_saved_after_a_change_of_user(start, folder):
    start(plain(state_file="state")).stop()
    folder.chmod(0o777)
    assert "not saved" not in drain(start(plain(state_file="state", user="nobody")))


def test_a_file_that_is_only_named_like_a_cached_object_is_kept(start, folder):
    (folder / "cache").mkdir()
    for number, content in enumerate([NOTES, bytes(100), b"evenkeel-ca"], 1):
        (folder / f"cache/{number:016x}.object").write_bytes(content)
    daemon = start(cached(["127.0.0.1:9"], {"dir": "cache"}))
    daemon.wait_for_log("after reading")
    assert contents(folder, "cache/*.object") == {f"{1:016x}.object": NOTES}
    daemon.config["caches"]["edge"]["dir"] = "other"
    daemon.reload()
    wait_until((folder / "other").exists)
    assert contents(folder, "cache/*.object") == {f"{1:016x}.object": NOTES}
