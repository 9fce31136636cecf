"""An object's age is the time that has passed, whatever the wall clock does."""
import email.utils
import time

import pytest

from harness.cache import cached
from harness.net import wait_until
from harness.web import fetch

HOUR = 3600
STEPS = [pytest.param(-HOUR, id="back"), pytest.param(HOUR, id="forward")]


@pytest.fixture
def start_edge(start, origin, clock):
    origin.headers = {"Cache-Control": "max-age=600"}
    return lambda: start(cached([origin], {"dir": "cache"}), env=clock.environment)


def assert_is_a_hit_aged(daemon, least):
    response = fetch(daemon.address)
    assert response.text == "1" and least <= int(response["Age"]) < least + 100


def test_an_object_expires_although_the_clock_was_set_back(start_edge, origin, clock):
    daemon = start_edge()
    origin.headers = {"Cache-Control": "max-age=1"}
    fetch(daemon.address)
    clock.step(-HOUR)
    wait_until(lambda: fetch(daemon.address).text != "1", "the object to expire")


@pytest.mark.parametrize("step", STEPS)
def test_setting_the_clock_changes_no_age(start_edge, clock, step):
    daemon = start_edge()
    fetch(daemon.address)
    clock.step(step)
    clock.suspend(200)
    assert_is_a_hit_aged(daemon, 200)
    clock.suspend(400)
    assert fetch(daemon.address).text == "2"


@pytest.mark.parametrize("step", STEPS)
@pytest.mark.parametrize("is_set_first", [True, False], ids=["before storing", "while stopped"])
def test_setting_the_clock_changes_no_age_over_a_restart(start_edge, clock, step, is_set_first):
    daemon = start_edge()
    clock.step(step if is_set_first else 0)
    fetch(daemon.address)
    daemon.stop()
    clock.step(-step)
    clock.suspend(200)
    assert_is_a_hit_aged(start_edge(), 200)


def test_a_file_from_the_future_is_stale_if_no_reading_was_saved(start_edge, clock, folder):
    daemon = start_edge()
    fetch(daemon.address)
    daemon.stop()
    (folder / "cache/evenkeel.clock").unlink(missing_ok=True)
    clock.step(-HOUR)
    assert "fwd=stale" in fetch(start_edge().address)["Cache-Status"]


def test_an_origins_dates_are_read_against_the_clock_as_it_is_set(start_edge, origin, clock):
    daemon = start_edge()
    clock.step(-HOUR)
    origin.headers["Date"] = email.utils.formatdate(time.time() - HOUR - 201, usegmt=True)
    fetch(daemon.address)
    assert_is_a_hit_aged(daemon, 200)


@pytest.mark.parametrize("step", STEPS)
def test_a_date_that_evenkeel_adds_changes_no_age(start_edge, origin, clock, step):
    daemon = start_edge()
    origin.headers.update({"Age": 200, "ETag": '"v"'})
    date = fetch(daemon.address)["Date"]
    clock.step(step)
    assert_is_a_hit_aged(daemon, 200)
    assert date and fetch(daemon.address)["Date"] == date
    clock.suspend(400)
    del origin.headers["Age"]
    assert "fwd-status=304" in fetch(daemon.address)["Cache-Status"]
    assert_is_a_hit_aged(daemon, 0)
    assert fetch(daemon.address)["Date"] != date and len(origin.requests) == 2


def test_another_programs_file_with_the_clocks_name_is_left(start_edge, folder):
    stranger = folder / "cache/evenkeel.clock"
    stranger.parent.mkdir()
    stranger.write_text("not ours")
    daemon = start_edge()
    fetch(daemon.address)
    daemon.stop()
    assert_is_a_hit_aged(start_edge(), 0)
    assert stranger.read_text() == "not ours"
