"""Reading the file: what is accepted, and what the errors say."""
import json
import re

import pytest
import yaml

from harness.daemon import one_pool

LISTENER = "listeners: {web: {bind: 127.0.0.1:8080, pool: app}}\n"
POOL = "pools: {app: {backends: [127.0.0.1:9001]}}\n"


def with_pool(settings):
    return f"{LISTENER}pools:\n  app:\n    backends: [127.0.0.1:9001]\n    {settings}\n"


def with_backends(backends):
    return f"{LISTENER}pools:\n  app:\n    backends: {backends}\n"


def with_bind(bind):
    return f"{POOL}listeners:\n  web:\n    pool: app\n    bind: {bind}\n"


@pytest.mark.parametrize("content, place, message", [
    (with_pool("balanse: p2c"), "5:5", "unknown key 'balanse'; did you mean 'balance'?"),
    (with_pool("balance: kettama"), "5:14", "did you mean 'ketama'?"),
    (with_pool("backends: []"), "5:5", "duplicate key 'backends'"),
    (with_pool("timeouts: {connect: 5}"), "5:25", "needs a unit; write 5s or 5ms"),
    (with_pool("retries: 99"), "5:14", "out of range; use a number from 0 to 10"),
    (with_pool("health: {rise:\u00a02}"), "5:14", "no-break space"),
    (with_pool("timeouts.connect: 1s"), "5:5", "write 'timeouts: {connect: ...}'"),
    (with_pool("passive_health: off"), "5:21", "write {fall: off}"),
    (LISTENER + POOL + "admin: {socket: unix:a}", "3:17", "remove 'unix:'"),
    (with_bind("unix:a") + "admin: {socket: a}", "5:11", "duplicate address"),
    (with_pool("ring: nginx"), "5:11", "add 'balance: ketama'"),
    (with_pool("bounded_load: 1.25"), "5:19", "needs a hash"),
    (with_pool("balance: jump\n    subset: 2"), "6:13", "place keys differently"),
    (with_pool("balance: range"), "4:16", "has no range"),
    (with_pool("health: {type: exchange}"), "5:13", "needs a step that expects"),
    (with_backends("[{address: 127.0.0.1:1, range: 1-5}, {address: 127.0.0.1:2, range: 5-9}]")
     + "    balance: range", "4:82", "overlaps the one on line 4"),
    (with_pool("retries:"), "5:13", "has no value"),
    (with_pool("fallback_pool: app"), "5:20", "circle"),
    (with_pool("health: {path: /up}"), "5:20", "add 'type: http'"),
    (with_pool('health: {type: http, headers: {X: "a\\r\\nb"}}'), "5:39", "line break"),
    (with_backends("[127.0.0.1:1, 127.0.0.1:1]"), "4:29", "duplicate address"),
    (with_backends("[{address: 127.0.0.1:1, name: a}, {address: 127.0.0.1:2, name: a}]"), "4:78",
     "duplicate name 'a'"),
    (with_backends("[{address: 127.0.0.1:1, weight:3}]"), "4:39", "put a space after the colon"),
    (with_backends("[127.0.0.1]"), "4:16", "has no port"),
    (with_backends("[127.0.0.1:70000]"), "4:16", "from 1 to 65535"),
    (with_backends("[http://127.0.0.1:80]"), "4:16", "is a URL"),
    (with_backends('["a\\0b:80"]'), "4:16", "NUL"),
    (with_bind("[::1]:80"), "5:", "quotes"),
    (with_bind("*:80"), "5:", "quotes"),
    (with_bind("8080"), "5:11", "127.0.0.1:8080"),
    (with_bind('[127.0.0.1:80, ":80"]'), "5:26", "duplicate address"),
    (LISTENER.replace("app", "apq") + POOL, "1:47", "unknown pool 'apq'; did you mean 'app'?"),
    (LISTENER.replace("app", "app, limits: x") + POOL, "1:60", "unknown limit 'x'"),
    (LISTENER + POOL + "limits: {x: {rate: 5, key: global}}", "3:20", "needs a period"),
    (LISTENER + POOL + "limits: {x: {rate: 5/s}}", "3:13", "has no 'key'"),
    (LISTENER + "pools:\n\tapp: {}\n", "3:1", "tab"),
    (LISTENER + POOL + "---\nworkers: 2\n", "3:1", "document"),
    (LISTENER + POOL + "workers: !!python/name 2\n", "3:10", "tag"),
    (LISTENER.encode() + b"# caf\xe9\n" + POOL.encode(), "2:6", "UTF-8"),
    ("# only a comment\n", "1:1", "empty"),
    (POOL, "1:1", "no listeners"),
    ("x-a: &a [*a]\n" + LISTENER + POOL, "1:10", "a"),
    ("x-deep: " + "[" * 40000, "1:", "64"),
], ids=lambda value: value[:30] if isinstance(value, str) and "\n" not in value else "")
def test_an_error_gives_its_place_and_a_fix(check, content, place, message):
    result = check(content)
    first = result.stderr.splitlines()[0]
    assert (result.returncode, result.stdout) == (1, "")
    assert first.startswith(f"f.yaml:{place}") and message in first


def test_all_errors_are_reported_at_once_each_under_its_line(check):
    lines = check("wrokers: 2\n" + with_pool("health: {host: é, rise: 0}")).stderr.splitlines()
    assert [line.split(": ")[0] for line in lines[0::3]] == \
        ["f.yaml:1:1", "f.yaml:6:20", "f.yaml:6:29"]
    assert lines[7][lines[8].index("^")] == "0"


def test_an_alias_bomb_and_a_huge_file_are_refused(check):
    bomb = "x-0: &a0 [x]\n" + "".join(
        f"x-{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 10)}]\n" for n in range(1, 12))
    assert re.search(r"1,?000,?000", check(bomb + LISTENER + POOL).stderr)
    assert "16 MiB" in check(b"#" * (17 << 20)).stderr


@pytest.mark.parametrize("balance, better", [("round_robin", "smooth_wrr"), ("jump", "rendezvous")])
def test_a_picker_that_cannot_honour_weights_names_one_that_can(check, balance, better):
    result = check(with_backends("[127.0.0.1:1, {address: 127.0.0.1:2, weight: 2}]") +
                   f"    balance: {balance}\n")
    assert result.returncode == 0
    assert f"{balance} cannot honour weights" in result.stderr and better in result.stderr


def test_a_ring_has_a_largest_size(check):
    heavy = [{"address": f"127.0.0.1:{port}", "weight": 1000} for port in range(1, 27)]
    assert "holds at most 25000" in \
        check(with_backends(json.dumps(heavy)) + "    balance: ketama\n").stderr


@pytest.mark.parametrize("balance", ["round_robin", "smooth_wrr", "p2c", "ketama", "jump",
                                     "rendezvous"])
@pytest.mark.one_thread
def test_ten_thousand_backends_load(start, balance):
    backends = [f"127.0.0.1:{port}" for port in range(1, 10001)]
    assert len(start(one_pool(backends, balance=balance)).backends()) == 10000


def spelt_differently(text):
    return (text.replace("close_sessions: true", "close_sessions: Yes")
            .replace("backup: false", "backup: off").replace("weight: 3", 'weight: "3"')
            .replace("90s", "1m30s").replace("1500ms", "1.5s"))


def with_anchors(text):
    return ("x-checks: &checks {close_sessions: true, interval: 1h}\n" +
            text.replace("close_sessions: true", "<<: *checks"))


SAVED_FORMS = {
    "bom": lambda text: text.encode("utf-8-sig"),
    "utf16": lambda text: text.encode("utf-16"),
    "utf16-big-endian": lambda text: ("\ufeff" + text).encode("utf-16-be"),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "no-final-newline": lambda text: text.rstrip().encode(),
    "markers": lambda text: f"%YAML 1.1\n---\n{text}...\n".encode(),
    "json": lambda text: json.dumps(yaml.safe_load(text)).encode(),
    "json-with-tabs": lambda text: json.dumps(yaml.safe_load(text), indent="\t").encode(),
    "spellings": lambda text: spelt_differently(text).encode(),
    "anchors": lambda text: with_anchors(text).encode(),
}


@pytest.mark.parametrize("form", SAVED_FORMS)
def test_a_file_means_the_same_however_it_was_saved(start, greeters, form):
    daemon = start(one_pool([greeters(["café"])[0].entry(weight=3, backup=False)],
                            health={"close_sessions": True, "interval": "90s",
                                    "timeout": "1500ms"}))
    text = yaml.safe_dump(daemon.config, allow_unicode=True)
    daemon.path.write_bytes(SAVED_FORMS[form](text))
    assert daemon.ask("reload") == "reloaded: generation 2, no setting changed\n"
