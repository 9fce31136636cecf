"""The command check."""
import os
import pathlib
import signal

from harness.checks import (assert_never_shown, assert_verdicts, pools_of, wait_for_more_checks,
                            wait_for_reason)
from harness.net import PATIENCE, wait_until
from harness.programs import program

BACKEND = {"name": "db $one", "address": "127.0.0.1:5432"}


def shell(script, *arguments, **settings):
    return {"type": "command", "command": ["sh", "-c", script, "sh", *map(str, arguments)],
            **settings}


def is_running(pid):
    try:
        return pathlib.Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


def read_pids(path, count):
    wait_until(lambda: path.exists() and len(path.read_text().split()) >= count)
    return path.read_text().split()


def has_children(daemon):
    try:
        return any((task / "children").read_text() for task in daemon.proc("task").iterdir())
    except (FileNotFoundError, ProcessLookupError):
        return True  # a command's thread has only just ended


def test_the_exit_status_is_the_verdict_and_the_first_line_the_reason(start, folder):
    for name, text in ("script", "#!/bin/sh\necho found"), ("no-interpreter", "exit 0"):
        (folder / name).write_text(text)
        (folder / name).chmod(0o755)
    daemon = assert_verdicts(start, {
        "passes": (BACKEND, shell("echo; echo ' fine '; echo more"), "up", "exit status 0: fine"),
        "fails": (BACKEND, shell("echo lagging >&2; exit 3"), "down", "exit status 3: lagging"),
        "dies": (BACKEND, shell("kill -TERM $$"), "down", "died of signal 15"),
        "no-shell": (BACKEND, {"command": ["echo", "$HOME; *", "`a`"]}, "up", "$HOME; * `a`"),
        "relative": (BACKEND, {"command": "./script"}, "up", "found"),
        "not-a-program": (BACKEND, {"command": "./no-interpreter"}, "down", "Exec format error"),
        "text": (BACKEND, shell(r"printf 'a\033[2J\377\rb'"), "up", r"a\x1b[2J\xff\x0db"),
        "verbose": (BACKEND, shell("yes é | tr -d '\\n' | head -c 1000000"), "up", "ééé"),
        "no-input": (BACKEND, {"command": "cat"}, "up", "exit status 0"),
    }, type="command")
    assert "more" not in daemon.backends("passes")["db $one"]["reason"]
    assert daemon.backends("verbose")["db $one"]["reason"].endswith("é")


def test_a_command_inherits_nothing_but_its_variables(start, folder):
    def copy(name):
        return BACKEND, {"command": ["cp", f"/proc/self/{name}", str(folder / name)],
                         "port": 6432, "env": {"PGPASSWORD": "${SECRET}"}}
    config = pools_of({"environ": copy("environ"), "status": copy("status"),
                       "descriptors": (BACKEND, shell("echo $(ls /proc/self/fd) end"))},
                      type="command")
    with open(os.devnull) as extra:
        daemon = start(config, env={**os.environ, "SECRET": "sesame"}, pass_fds=[extra.fileno()],
                       preexec_fn=lambda: signal.signal(signal.SIGCHLD, signal.SIG_IGN))
    wait_for_reason(daemon, "up", ": 0 1 2 3 end", "descriptors")  # ls itself opens the last
    variables = (folder / "environ").read_text().split("\0")[:-1]
    assert dict(each.split("=", 1) for each in variables) == {
        "PATH": os.environ["PATH"], "PGPASSWORD": "sesame", "EVENKEEL_POOL": "environ",
        "EVENKEEL_BACKEND_NAME": "db $one", "EVENKEEL_BACKEND_HOST": "127.0.0.1",
        "EVENKEEL_BACKEND_ADDRESS": "127.0.0.1", "EVENKEEL_BACKEND_PORT": "6432"}
    status = dict(line.split(":", 1) for line in (folder / "status").read_text().splitlines())
    standard_signals = (1 << 31) - 1
    assert int(status["SigBlk"], 16) == int(status["SigIgn"], 16) & standard_signals == 0
    assert_never_shown(daemon, "sesame")


def test_the_whole_group_ends_with_a_timeout_an_exit_or_the_daemon(start, folder):
    spawn = 'trap "" TERM; sleep 100 & echo $$ $! > "$1"'
    daemon = start(pools_of({
        "slow": (BACKEND, shell(f"{spawn}; wait", folder / "slow", timeout="1s")),
        "quick": (BACKEND, shell(spawn, folder / "quick")),
        "patient": (BACKEND, shell(f"{spawn}; wait", folder / "patient", timeout="1h")),
    }), wait=False)
    slow, quick, patient = (read_pids(folder / name, 2) for name in ["slow", "quick", "patient"])
    wait_for_reason(daemon, "down", "timed out, and was killed", "slow")
    wait_for_reason(daemon, "up", "exit status 0", "quick")
    wait_until(lambda: not any(map(is_running, slow + quick)))
    assert all(map(is_running, patient))
    daemon.stop()
    wait_until(lambda: not any(map(is_running, patient)))


def test_a_backend_has_one_command_at_a_time_through_reloads(start, folder):
    script = """for pid in $(cat "$1"); do [ -e /proc/$pid ] && echo $pid >> "$2"; done
                echo $$ >> "$1"; exec sleep $3"""
    pids, overlaps = folder / "pids", folder / "overlaps"
    pids.touch()
    daemon = start(pools_of({"app": (BACKEND, shell(script, pids, overlaps, 0.05))},
                            interval="1ms", timeout="300ms"))
    wait_for_more_checks(daemon, 3)
    for number, seconds in enumerate([100, 101, 0.05, 102, 0.01]):
        daemon.pool["health"]["command"][-1] = str(seconds)
        daemon.pool["backends"] = [{**BACKEND, "address": f"127.0.0.1:{1 + number // 2}"}]
        started = len(pids.read_text().split())
        assert "health.command: changed" in daemon.reload()
        read_pids(pids, started + 1)
    wait_for_reason(daemon, "up", "exit status 0")
    assert not overlaps.exists()


def test_a_reload_that_changes_a_command_does_not_wait_for_its_first_run(start, folder):
    daemon = start(pools_of({"app": (BACKEND, shell("true"))}, timeout="1h"))
    daemon.pool["health"].update(shell('echo $$ > "$1"; exec sleep 100', folder / "pid"))
    daemon.reload()
    pid, = read_pids(folder / "pid", 1)
    daemon.pool["health"].update(shell("echo mended"))
    daemon.reload()
    wait_for_reason(daemon, "up", "mended")
    assert not is_running(pid)


def test_commands_and_upgrades_each_get_their_own_exit_status(start):
    daemon = start(pools_of({"app": (BACKEND, {"type": "command", "command": "true"})},
                            interval="10ms"))
    descriptors = len(daemon.descriptors())
    daemon.config["workers"] = "many"
    assert "did not start" in daemon.upgrade()
    daemon.config["workers"] = 1
    wait_for_more_checks(daemon, 20)
    assert daemon.backends()["db $one"]["checks_failed"] == 0

    health = daemon.pool.pop("health")
    daemon.reload()
    wait_until(lambda: len(daemon.descriptors()) <= descriptors and not has_children(daemon))
    daemon.pool["health"] = health
    daemon.reload()
    wait_for_more_checks(daemon, 1)
    assert daemon.upgrade().startswith("upgraded")
    assert daemon.process.wait(PATIENCE) == 0
    wait_for_more_checks(daemon, 3)
    assert daemon.backends()["db $one"]["checks_failed"] == 0


def test_as_process_one_it_reaps_what_a_command_leaves_behind(start, folder):
    script = """for pid in $(cat "$1"); do while [ -e /proc/$pid ]; do sleep 0.01; done; done
                sleep 100 & echo $! > "$1" """
    daemon = start(pools_of({"app": (BACKEND, shell(script, folder / "orphan"))}, interval="10ms"),
                   launcher=[program("unshare"), "--user", "--map-root-user", "--pid", "--fork",
                             "--mount-proc", "--kill-child"])
    wait_for_more_checks(daemon, 3)
    assert daemon.backends()["db $one"]["checks_failed"] == 0
    pid = daemon.process.pid
    os.kill(int(daemon.proc(f"task/{pid}/children").read_text()), signal.SIGTERM)
    assert daemon.process.wait(PATIENCE) == 0
