"""The files of Unix sockets: their modes, and what happens when one is lost."""
import ctypes
import os
import pwd
import shutil
import signal
import socket

import pytest

from harness.daemon import evenkeel, http_get, one_pool
from harness.net import echoes, greet, is_listening, wait_until

IN_ATTRIB = 4


def mode_of(path):
    return path.stat().st_mode & 0o777


def apply_file(daemon, command):
    daemon.write()
    return daemon.upgrade() if command == "upgrade" else daemon.ask("reload")


def assert_applies(daemon, command):
    reply = apply_file(daemon, command)
    assert reply.startswith(("reloaded", "upgraded")), reply


@pytest.fixture
def path(folder):
    return folder / "web.sock"


@pytest.fixture
def serve(start, greeters, path):
    def start_on_path(listener=None, **options):
        return start(one_pool(greeters("a"), {"bind": f"unix:{path}", **(listener or {})}),
                     **options)
    return start_on_path


either_way = pytest.mark.parametrize("command", ["reload", "upgrade"])


@pytest.mark.parametrize("listener, umask, mode", [
    pytest.param({}, 0, 0o600, id="default"),
    pytest.param({"socket_mode": "0660"}, 0, 0o660, id="narrower than the umask"),
    pytest.param({"socket_mode": "0666"}, 0o077, 0o666, id="wider than the umask"),
])
def test_the_umask_does_not_decide_the_mode(serve, path, listener, umask, mode):
    serve(listener, umask=umask)
    assert mode_of(path) == mode


def test_the_file_is_made_with_its_mode_and_not_narrowed_later(serve, folder, path):
    libc = ctypes.CDLL(None)
    with open(libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC), "rb", buffering=0) as events:
        assert libc.inotify_add_watch(events.fileno(), bytes(folder), IN_ATTRIB) >= 0
        serve(umask=0)
        assert mode_of(path) == 0o600 and b".sock" not in (events.read(65536) or b"")


def test_the_daemons_user_owns_the_socket_and_can_change_its_mode(start, greeters, folder, path):
    user = pwd.getpwnam("nobody") if os.geteuid() == 0 else pwd.getpwuid(os.geteuid())
    os.chown(folder, user.pw_uid, -1)
    daemon = start({**one_pool(greeters("a"), {"bind": f"unix:{path}"}), "user": user.pw_name})
    assert (path.stat().st_uid, mode_of(path)) == (user.pw_uid, 0o600)
    daemon.config["listeners"]["web"]["socket_mode"] = "0660"
    daemon.reload()
    assert (path.stat().st_uid, mode_of(path)) == (user.pw_uid, 0o660)


@either_way
def test_a_new_mode_is_given_to_the_same_socket(serve, path, command):
    daemon = serve({"socket_mode": "0666"})
    inode = path.stat().st_ino
    del daemon.config["listeners"]["web"]["socket_mode"]
    assert_applies(daemon, command)
    assert (mode_of(path), path.stat().st_ino) == (0o600, inode)


@either_way
def test_a_refused_file_changes_no_mode(serve, path, command):
    daemon = serve(umask=0)
    daemon.config["listeners"]["web"]["socket_mode"] = "0666"
    daemon.config["admin"].update(mode="0666")
    daemon.config["listeners"]["other"] = {"bind": "unix:missing/other.sock", "pool": "app"}
    assert "refused" in apply_file(daemon, command)
    assert (mode_of(path), mode_of(daemon.socket)) == (0o600, 0o600)


def replace_with_stale_socket(path):
    path.unlink()
    with socket.socket(socket.AF_UNIX) as stale:
        stale.bind(str(path))


@either_way
@pytest.mark.parametrize("lose", [os.unlink, replace_with_stale_socket])
def test_a_lost_socket_is_bound_again(serve, hold, path, command, lose):
    daemon = serve(umask=0)
    client, _ = hold(daemon.address)
    for _ in range(2):
        lose(path)
        assert_applies(daemon, command)
        assert greet(daemon.address) == "a" and mode_of(path) == 0o600
    assert_applies(daemon, command)
    assert greet(daemon.address) == "a" and echoes(client)
    client.close()
    daemon.stop()
    assert not path.exists()


@either_way
@pytest.mark.parametrize("kind, reason", [("file", "not a socket"), ("socket", "in use")])
def test_what_has_taken_the_path_is_left_alone(serve, own, path, command, kind, reason):
    daemon = serve()
    path.unlink()
    if kind == "file":
        path.touch()
    else:
        other = own(socket.socket(socket.AF_UNIX))
        other.bind(str(path))
        other.listen()
    path.chmod(0o644)
    reply = apply_file(daemon, command)
    assert reply.startswith("error:") and reason in reply
    assert "is set to drain" in daemon.ask("backend app a drain")
    daemon.stop()
    assert mode_of(path) == 0o644


@either_way
def test_a_lost_admin_http_socket_is_bound_again(start, path, command):
    daemon = start({**one_pool(["127.0.0.1:1"]), "admin": {"http": f"unix:{path}"}})
    path.unlink()
    assert_applies(daemon, command)
    assert http_get(f"unix:{path}", "/ready")[0] == 200


def test_hup_brings_back_the_stats_socket_even_with_a_bad_file(start):
    daemon = start(one_pool(["127.0.0.1:1"]))
    daemon.socket.unlink()
    daemon.path.write_text("listeners: [")
    daemon.signal(signal.SIGHUP)
    wait_until(lambda: is_listening(f"unix:{daemon.socket}"))
    assert daemon.stats()["reload"]["failures"] == 1 and mode_of(daemon.socket) == 0o600


def test_hup_brings_back_the_default_stats_socket_and_its_folder(start, folder, unprivileged):
    daemon = start({**one_pool(["127.0.0.1:1"]), "admin": None}, **unprivileged)
    shutil.rmtree(folder / "evenkeel")
    daemon.signal(signal.SIGHUP)
    daemon.wait_for_log("reloaded")
    assert evenkeel("stats", "-c", daemon.path, **unprivileged).returncode == 0
