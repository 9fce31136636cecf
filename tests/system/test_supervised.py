"""Life under systemd or in a container: notify, users, variables, includes and the log."""
import json
import contextlib
import os
import pathlib
import pwd
import signal
import socket

import pytest

from harness.daemon import evenkeel, one_pool
from harness.net import HOST, PATIENCE, free_port, greet, wait_until
from harness.programs import program


def test_systemd_hears_of_each_step(start, greeters, own, folder):
    notify = own(socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM))
    notify.bind(f"{folder}/notify")
    notify.settimeout(PATIENCE)

    def wait_for(word):
        messages = [""]

        def has_come():
            with contextlib.suppress(TimeoutError):
                messages.append(notify.recv(999).decode())
            return word in messages[-1] and messages[-1]
        return wait_until(has_come, f"the notification {word}")
    daemon = start(one_pool(greeters("a")), env={
        **os.environ, "NOTIFY_SOCKET": f"{folder}/notify", "WATCHDOG_USEC": "1000000"})
    assert notify.recv(999).startswith(b"READY=1")
    wait_for("WATCHDOG=1")
    daemon.reload()
    assert "MONOTONIC_USEC=" in wait_for("RELOADING=1") and wait_for("READY=1")
    daemon.upgrade()
    assert wait_for("MAINPID") == f"MAINPID={daemon.stats()['pid']}"
    daemon.process.wait(PATIENCE)
    wait_for("WATCHDOG=1")
    daemon.stop_successors()
    wait_for("STOPPING=1")


def test_user_drops_root_in_every_thread_or_is_refused(start, greeters, folder):
    config = {**one_pool(greeters("a")), "user": "nobody", "access_log": "access.log"}
    if os.geteuid() != 0:
        start(config, wait=False).wait_for_log("cannot become the user nobody")
        return
    folder.chmod(0o755)
    daemon = start(config)
    nobody = pwd.getpwnam("nobody")
    for task in daemon.proc("task").iterdir():
        assert f"Uid:\t{nobody.pw_uid}\t{nobody.pw_uid}\t{nobody.pw_uid}" in (
            task / "status").read_text()
    daemon.reload()
    assert greet(daemon.address) == "a"


def test_as_process_one_it_obeys_signals_and_refuses_an_upgrade(start, greeters):
    daemon = start(one_pool(greeters("a")), launcher=[
        program("unshare"), "--user", "--map-root-user", "--pid", "--fork", "--mount-proc",
        "--kill-child"])
    assert "as process 1" in daemon.ask("upgrade")
    pid = daemon.process.pid
    os.kill(int(pathlib.Path(f"/proc/{pid}/task/{pid}/children").read_text()), signal.SIGTERM)
    assert daemon.process.wait(PATIENCE) == 0


def test_values_come_from_the_environment(start, greeters, folder):
    a, = greeters("a")
    config = one_pool([{"address": "${TEST_HOST}:${TEST_PORT:-%d}" % a.port, "name": "$${a}"}])
    daemon = start(config, env={**os.environ, "TEST_HOST": a.address.split(":")[0]})
    assert greet(daemon.address) == "a" and list(daemon.backends()) == ["${a}"]
    assert "evenkeel.yaml:9:16: TEST_HOST is not set" in evenkeel("check", "-c", daemon.path).stderr


@pytest.mark.parametrize("content, error", [
    ("pools:\n  b: {backends: [127.0.0.1:1], retrys: 1}", "more/b.yaml:2:32: unknown key 'retrys'"),
    ("pools:\n  app: {backends: [127.0.0.1:1]}",
     "more/b.yaml:2:3: duplicate key 'app', first set at"),
    ("workers: [", "more/b.yaml:2:1"),
    ("include: c.yaml", "cannot include others"),
])
def test_included_files_add_up_and_errors_name_them(start, greeters, folder, content, error):
    config = one_pool([])
    (folder / "more").mkdir()
    (folder / "more/deny").write_text("127.0.0.9")
    (folder / "more/a.yaml").write_text(json.dumps({
        "pools": {"app": {"backends": [greeters("a")[0].address]}},
        "listeners": {"web": {**config["listeners"]["web"], "deny_file": "deny"}}}))
    daemon = start({"include": ["more/*.yaml", "none/*.yaml"]})
    address = config["listeners"]["web"]["bind"]
    assert [greet(address), greet(address, "127.0.0.9")] == ["a", None]
    (folder / "more/b.yaml").write_text(content)
    assert error in daemon.ask("reload")


def test_the_log_has_levels_a_json_form_and_sums_up_repeats(start, greeters):
    daemon = start({**one_pool(greeters("a")), "log": {"level": "warning", "format": "json"}})
    daemon.reload()
    daemon.path.unlink()
    for _ in range(20):
        daemon.ask("reload")
    assert "reloaded" in str(daemon.stats()["events"])
    daemon.stop()
    messages = [json.loads(line)["message"] for line in daemon.log.splitlines()]
    assert messages[0].startswith("ready") and not any("reloaded" in each for each in messages)
    assert len(messages) < 14 and any(each.startswith("repeated") for each in messages)


def test_every_error_of_a_refused_reload_is_logged(start, greeters):
    daemon = start(one_pool(greeters("a")))
    daemon.config.update(one=1, two=1, six=1, ten=1)
    daemon.write()
    daemon.ask("reload")
    daemon.stop()
    assert all(f"unknown key '{key}'" in daemon.log for key in ("one", "two", "six", "ten"))
    assert "repeated" not in daemon.log


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can change user")
def test_the_user_is_given_a_new_folder_for_the_state_file(start, greeters, folder):
    folder.chmod(0o755)
    start({**one_pool(greeters("a")), "user": "nobody", "state_file": "new/state"}).stop()
    assert (folder / "new/state").owner() == "nobody"


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can change user")
def test_the_user_can_widen_an_address_that_root_bound(start, greeters, folder):
    folder.chmod(0o755)
    port = free_port()
    daemon = start({**one_pool(greeters("a"), {"bind": f"{HOST}:{port}"}), "user": "nobody"})
    daemon.config["listeners"]["web"]["bind"] = f":{port}"
    assert daemon.reload().startswith("reloaded") and greet(f"[::1]:{port}") == "a"
