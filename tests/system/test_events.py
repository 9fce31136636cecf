"""The recent events in the stats."""
import os
import shutil

import pytest

from harness.daemon import BINARY, dead, one_pool
from harness.upgrade import install
from harness.web import web


def events(daemon, kind):
    return [each for each in daemon.stats()["events"] if each["kind"] == kind]


def test_a_reload_lists_its_changes_or_its_errors(start):
    daemon = start(one_pool([dead("a")]))
    daemon.pool["retries"] = 5
    daemon.pool["backends"].append(dead("b"))
    daemon.reload()
    daemon.pool.update(retires=1, max_idle="many")
    daemon.write()
    daemon.ask("reload")
    refused, applied = events(daemon, "reload")
    assert applied == {"time": applied["time"], "level": "info", "kind": "reload", "subject": None,
                       "message": "reloaded: generation 2",
                       "details": ["pools.app.backends.b: added", "pools.app.retries: 2 -> 5"]}
    assert refused["level"] == "error" and len(refused["details"]) == 2
    assert "'retires'" in refused["details"][0] and "max_idle" in refused["details"][1]


def with_secrets(config, secret):
    config["redis"] = {"address": "127.0.0.1:1", "password": secret}
    config["listeners"]["web"]["routes"] = [
        {"name": "a", "match": {"path": "/a"}, "respond": {"body": secret}},
        {"name": "b", "match": {"path": ["/b", "/${PLACE}"], "header": {"X-Key": secret}},
         "redirect": {"url": f"https://example.com/{secret}"}},
        {"name": "c", "rewrite": f"/c?key={secret}", "pool": "app",
         "request_headers": {"set": {"Authorization": secret}}}]
    config["pools"]["app"].update(
        sticky={"cookie": "id", "secret": secret * 4},
        health={"type": "http", "path": f"/health?token={secret}", "expect": secret})
    config["pools"]["raw"] = {"backends": config["pools"]["app"]["backends"], "health": {
        "type": "exchange", "steps": [{"send": f"AUTH {secret}", "expect": secret}]}}
    return config


def test_no_event_shows_a_secret(start):
    daemon = start(with_secrets(web([dead("a")]), "hunter2-old"),
                   env={**os.environ, "PLACE": "hunter2-place", "COUNT": "hunter2-count"})
    with_secrets(daemon.config, "hunter2-new")
    daemon.config["listeners"]["web"]["routes"][1]["match"]["path"][0] = "/bb"
    daemon.reload()
    changes = events(daemon, "reload")[0]["details"]
    assert len(changes) >= 12 and [each for each in changes if not each.endswith(": changed")] == []
    with_secrets(daemon.config, "hunter2\n\0 ${a.b}")["pools"]["app"]["retries"] = "${COUNT}"
    assert "refused" in daemon.upgrade() and "refused" in daemon.ask("reload")
    assert "${COUNT}" in str(events(daemon, "upgrade")[0]["details"])
    assert "hunter2" not in str(daemon.stats())


@pytest.mark.parametrize("program, error", [
    (b"#!/bin/sh\nexit 3\n", "exited with status 3"), (b"#!/bin/sh\nkill -SEGV $$\n", "SIGSEGV"),
    (None, "unknown key 'wrokers'")])
def test_a_refused_upgrade_keeps_its_error(start, folder, program, error):
    binary = shutil.copy(BINARY, folder / "program")
    daemon = start(one_pool([dead("a")]), binary=binary)
    if program:
        install(binary, program)
    daemon.config["wrokers"] = 1
    daemon.upgrade()
    event, = events(daemon, "upgrade")
    assert event["level"] == "error" and error in "\n".join(event["details"])


def test_a_refused_upgrade_shows_what_a_program_that_cannot_start_prints(start, folder):
    binary = shutil.copy(BINARY, folder / "program")
    daemon = start(one_pool([dead("a")]), binary=binary, env={**os.environ, "KEY": "hunter2"})
    install(binary, b'#!/bin/sh\necho "libssl.so.9 is missing; $KEY" >&2\nexit 127\n')
    assert "libssl.so.9" in daemon.upgrade()
    assert events(daemon, "upgrade")[0]["details"] == [
        "the new program exited with status 127 before it was ready",
        "libssl.so.9 is missing; ${KEY}"]


def test_many_warnings_do_not_hide_why_a_reload_was_refused(start):
    daemon = start(web([dead("a")]))
    daemon.config["listeners"]["web"]["routes"] = [
        {"match": {"path": f"/{i}"}, "redirect": {"url": f"https://$host/{i}"}} for i in range(60)]
    daemon.config["wrokers"] = 1
    daemon.write()
    assert daemon.ask("reload").count("warning") >= 60
    error, = events(daemon, "reload")[0]["details"]
    assert "'wrokers'" in error


def test_events_are_handed_over_in_an_upgrade(start):
    daemon = start(one_pool([dead("a")]))
    daemon.command("backend", "app", "a", "drain")
    daemon.config['a "b" \\ é\t'] = 1
    daemon.upgrade()
    daemon.config.popitem()
    daemon.pool.update(retries=1, max_idle=1)
    daemon.reload()
    before = daemon.stats()["events"]
    assert {each["subject"] for each in before if each["kind"] == "backend"} == {"app/a"}
    reply = daemon.upgrade()
    upgrade, ready, *older = daemon.stats()["events"]
    assert older == before and ready["kind"] == "process"
    assert (upgrade["kind"], upgrade["message"]) == ("upgrade", reply.strip())
    assert daemon.log.count("upgraded") <= 1
