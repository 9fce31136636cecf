"""A wait that fails says what it waited for and what it last saw."""
import pathlib
import socket
import subprocess
import sys

import pytest

from harness.daemon import BINARY
from harness.http2 import Client
from harness.net import read_exactly, read_line, read_to_end, wait_until
from harness.servers import read_head

pytestmark = pytest.mark.unsanitized


def failure_of(condition, what=None):
    with pytest.raises(AssertionError) as failure:
        wait_until(condition, what, seconds=0)
    return [line.strip() for line in str(failure.value).splitlines()]


def test_a_lambda_is_shown_with_the_values_of_its_parts():
    stats, goal = {"web": {"active": 2}}, 3
    assert failure_of(lambda: stats["web"]["active"] == goal, "three clients") == [
        "waited 0 s for three clients:", "stats['web']['active'] == goal",
        "last saw:", "stats['web']['active'] = 2", "goal = 3"]


def test_lambdas_on_one_line_are_told_apart():
    empty, zero = "", 0
    first, make_second = lambda: empty, lambda: lambda: zero
    assert failure_of(first)[1:] == ["empty", "last saw:", "empty = ''"]
    assert failure_of(make_second())[1:] == ["zero", "last saw:", "zero = 0"]


def test_a_function_keeps_its_variables_and_defaults_and_is_called_once_more():
    calls = 0

    def is_enough(goals=(5, 0)):
        nonlocal calls
        calls += 1
        return all(calls > goal for goal in goals)
    assert {"calls = 1", "goal = 5"} <= set(failure_of(is_enough)) and calls == 1


def test_the_last_call_may_still_succeed():
    assert wait_until(lambda: "late".upper(), seconds=0) == "LATE"


def test_a_method_is_shown_with_its_object(folder):
    assert str(folder / "missing") in failure_of((folder / "missing").exists)[1]


def test_a_long_value_keeps_both_ends():
    log = "first" + "." * 100000 + "last"
    shown = failure_of(lambda: "ready" in log)[-1]
    assert shown.startswith("log = 'first") and shown.endswith("last'") and len(shown) < 1000


@pytest.mark.parametrize("what, read", {
    "a line": read_line, "an HTTP head": read_head, "the peer to close": read_to_end,
    "the last 6 of 10 bytes": lambda peer: read_exactly(peer, 10)}.items())
def test_a_read_that_times_out_shows_what_came(own, what, read):
    near, far = map(own, socket.socketpair())
    far.sendall(b"half")
    near.settimeout(0.01)
    with pytest.raises(TimeoutError, match=f"waiting for {what}, after receiving b'half'"):
        read(near)


def test_an_http2_wait_shows_the_stream(own):
    near, far = map(own, socket.socketpair())
    near.settimeout(0.01)
    client = Client(near)
    with pytest.raises(TimeoutError, match=r"(?s)no frame came.*received.is_ended = False"):
        client.ask()
    far.shutdown(socket.SHUT_WR)
    with pytest.raises(AssertionError, match=r"(?s)connection closed.*received.is_ended = False"):
        client.ask()


FAILING_TEST = """
from harness.daemon import one_pool
from harness.net import wait_until

def test_it(start, greeters):
    daemon = start(one_pool(greeters("a")))
    wait_until(lambda: daemon.listener()["active"] == 7, seconds=0)
"""


def test_the_report_of_a_failed_test_has_the_wait_and_the_daemons_log(folder):
    (folder / "test_failing.py").write_text(FAILING_TEST)
    here = pathlib.Path(__file__).parent
    report = subprocess.run(
        [sys.executable, "-B", "-m", "pytest", "-p", "conftest"], cwd=folder, text=True,
        capture_output=True, env={"PYTHONPATH": f"{here}:{here.parent}", "EVENKEEL": BINARY,
                                  "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}).stdout
    assert "daemon.listener()['active'] = 0" in report
    assert "ready" in report.partition("stderr.log -")[2]
