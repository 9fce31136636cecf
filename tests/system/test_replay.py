"""plan --requests: what a replay predicts, and what it admits that it cannot know."""
import collections
import copy
import gzip
import hashlib
import json
import random
import subprocess

import pytest
import yaml

from harness.daemon import BINARY, IS_SANITIZED, evenkeel
from harness.net import connect, free_address, greet, read_to_end, wait_until
from harness.programs import Nginx
from harness.web import fetch

pytestmark = pytest.mark.one_thread

POOLS = {name: {"backends": [f"127.0.0.1:{9001 + n}"]} for n, name in enumerate("abc")}
RING = [f"127.0.0.1:{9001 + n}" for n in range(4)]


def site(*routes, top=None, **listener):
    return {"listeners": {"web": {"bind": "127.0.0.1:8080", "mode": "http", "pool": "a",
                                  **({"routes": list(routes)} if routes else {}), **listener}},
            "pools": POOLS, **(top or {})}


def route(name, match, **settings):
    return {"name": name, "match": {"path": match} if isinstance(match, str) else match, **settings}


def pool(backends, **settings):
    return site(top={"pools": {"a": {"backends": backends, **settings}}})


def hosts(*first, count=20, last="b", **listener):
    """More hosts than a replay tries for one request."""
    return site(*first, *[route(f"r{n}", {"host": f"{n}.test"}, pool="b" if n < 19 else last)
                          for n in range(count)], **listener)


def pools_with(**changed):
    return {"pools": {**POOLS, **changed}}


def limited(**limit):
    return site(limits="slow", top={"limits": {"slow": {"key": "client_ip", **limit}}})


def digest(key):
    return hashlib.sha256(key.encode()).hexdigest()


def keyed(*keys, name="shop", **settings):
    return site(auth="api_key", top={
        "applications": {name: {"key_sha256": [digest(key) for key in keys], **settings}}})


def signed_in(*routes, name="sso", **settings):
    return site(*routes, auth=name,
                top={"auth": {name: {"type": "forward", "pool": "c", **settings}}})


def own_line(target="/x", second=0, **fields):
    """A line of evenkeel's JSON log."""
    return json.dumps({"time": f"2026-12-25T10:00:{second:06.3f}Z", "client": "192.0.2.1",
                       "listener": "web", "method": "GET", "host": "site.test", "target": target,
                       "reason": "proxied", "status": 200, "bytes_in": 80, **fields})


def combined(target="/x", second=0, client="192.0.2.1", method="GET", tail=' "-" "curl"'):
    return (f'{client} - - [25/Dec/2026:10:00:{second:02} +0000] "{method} {target} HTTP/1.1" '
            f"200 5{tail}")


def own_combined(route_name):
    """A line of evenkeel's combined format, which has the route but not the host."""
    return combined(tail=f' "-" "-" listener=web route={route_name} reason=proxied request_id=1')


CONNECTION = json.dumps({"client": "192.0.2.1", "listener": "web", "reason": "finished"})


@pytest.fixture
def run(folder):
    """Runs the command. The log is a list of lines, its bytes, or a path."""
    def run_plan(old, new, log, *flags):
        for name, config in [("old.yaml", old), ("new.yaml", new)]:
            (folder / name).write_text(yaml.safe_dump(config, sort_keys=False))
        if isinstance(log, list):
            log = "".join(line + "\n" for line in log).encode()
        if isinstance(log, bytes):
            (folder / "given.log").write_bytes(log)
            log = "given.log"
        return evenkeel("plan", "old.yaml", "new.yaml", "--requests", log, *flags, cwd=folder)
    return run_plan


@pytest.fixture
def replay(run):
    def report(*arguments):
        result = run(*arguments, "--json")
        assert result.returncode == 0, result.stderr
        return json.loads(result.stdout)["requests"]
    return report


def summaries(report):
    return [group["summary"] for group in report["groups"]]


def notes(report):
    return [note["text"] for note in report["notes"]]


def logged_lines(path, count):
    wait_until(lambda: path.exists() and path.read_bytes().count(b"\n") >= count,
               f"{count} lines in the log")
    return path.read_text().splitlines()


def test_the_report_leads_with_the_largest_group_and_gives_examples(run):
    old = site(route("a", "/shop/**"))
    new = site(route("closed", "/admin", allow="10.0.0.0/8"),
               route("b", "/shop/cart/**", pool="b", replace_prefix={"from": "/shop", "to": "/"}),
               route("a", "/shop/**"))
    log = [combined("/admin"), *[combined(f"/shop/cart/{n}") for n in range(3)], combined(), "?"]
    assert run(old, new, log).stdout.partition("\n\n")[2] == """\
of 5 logged requests, 4 would change (1 newly refused)

3 requests move from route a to b
    old: listener web, route a, pool a
    new: listener web, route b, pool b
    line 2: GET /shop/cart/0 from 192.0.2.1
        /shop/cart/0 -> /cart/0
    line 3: GET /shop/cart/1 from 192.0.2.1
        /shop/cart/1 -> /cart/1

1 request would be refused: 403 denied
    old: listener web, route (none), pool a
    new: listener web, route closed, 403 denied
    line 1: GET /admin from 192.0.2.1

unreadable: 1 line (line 6): it is not evenkeel's JSON, or the combined or common format
"""


def x(**settings):
    return site(route("x", "/x", **settings))


def beta(match, **settings):
    return site(route("beta", match, **{"pool": "b", **settings}))


HEADER = {"header": {"X-Beta": "1"}}
TWO_HOSTS = {"host": ["a.test", "b.test"]}
REGEX = {"cookie_regex": {"plan": "^pro"}}
ON_X = own_line(route="x")
ON_BETA = own_line(route="beta")
OF_SHOP = own_line(application="shop")
HASHED = {"balance": "ketama", "hash_key": "header:X-User"}
OTHER_PORT = {"bind": "127.0.0.1:8081", "mode": "http", "pool": "a"}

CHANGES = {
    "nothing": (x(), x(), ON_X, None),
    "a pool": (x(), x(pool="b"), ON_X, "moves from pool a to b"),
    "a sign-in": (site(), signed_in(), own_line(),
                  "would sign in differently: pool a after auth sso, in place of pool a"),
    "a sign-in that is dropped": (
        signed_in(), site(), own_line(user="ada"),
        "would sign in differently: pool a, in place of pool a after auth sso"),
    "another check": (
        signed_in(), signed_in(path="/admins"), own_line(user="ada"),
        "would sign in differently: pool a after auth sso, in place of pool a after auth sso"),
    "a renamed sign-in": (signed_in(), signed_in(name="login"), own_line(user="ada"), None),
    "a split": (x(split={"a": 9, "b": 1}), x(split={"a": 1, "b": 1}), ON_X,
                "would be split differently"),
    "the same shares": (x(split={"a": 9, "b": 1}), x(split={"b": 10, "a": 90}), ON_X, None),
    "a rewrite": (x(), x(rewrite="/y"), ON_X, "would be rewritten to another target"),
    "a made-up id": (x(rewrite="/${request.id}"), x(rewrite="/${request.id}"), ON_X, None),
    "a redirect": (x(redirect="/a"), x(redirect="/b"), ON_X, "would be redirected elsewhere"),
    "a local answer": (x(respond={"body": "a"}), x(respond={"body": "b"}), ON_X,
                       "would get another answer"),
    "another root": (x(files="/usr"), x(files="/etc"), ON_X, "would get another answer"),
    "a local refusal": (x(), x(respond={"status": 410}), ON_X, "would be refused: 410 local"),
    "let in": (x(deny="192.0.2.0/24"), x(), own_line(route="x", reason="denied", status=403),
               "would be let in, in place of 403 denied"),
    "another refusal": (x(respond={"status": 404}), x(respond={"status": 410}), ON_X,
                        "would be refused in another way"),
    "the only backend": (pool(RING[:1]), pool(RING[1:2]), own_line(),
                         "would move to another backend of pool a"),
    "backends in turn": (pool(RING), pool(RING[1:]), own_line(), None),
    "renumbered routes": (site({"match": {"path": "/x"}}),
                          site({"match": {"path": "/y"}}, {"match": {"path": "/x"}}),
                          own_line(route="1"), None),
    "a new route with an old number": (site({"match": {"path": "/*"}}),
                                       site({"match": {"path": "/x"}}, {"match": {"path": "/*"}}),
                                       own_line(route="1"),
                                       "moves from route 1 to another route 1"),
    "a listener that is gone": (site(), {**site(), "listeners": {"other": OTHER_PORT}}, own_line(),
                                "would find no listener: web is gone"),
    "a renamed listener": (site(), {**site(), "listeners": {"www": site()["listeners"]["web"]}},
                           own_line(), None),
    "a connection": (site(mode="tcp"), site(mode="tcp", pool="b"), CONNECTION,
                     "moves from pool a to b"),
    "X-Forwarded-For": (site(), site(trusted_proxies="192.0.2.1", deny="10.0.0.7"),
                        combined(tail=' "-" "-" "10.0.0.7"'), "would be refused: 403 denied"),

    "a new route by header": (site(), beta(HEADER), own_line(),
                              "may move from route (none) to beta; that depends on header X-Beta"),
    "a route by header on another path": (site(), beta({**HEADER, "path": "/y"}), own_line(), None),
    "an unchanged route by header": (beta(HEADER), beta(HEADER), combined(), None),
    "a logged route by header": (beta(HEADER), beta(HEADER, pool="c"), ON_BETA,
                                 "moves from pool b to c"),
    "a route by header that was not taken": (beta(HEADER), beta(HEADER, pool="c"), own_line(),
                                             None),
    "a route by header that nginx does not log": (
        beta(HEADER), beta(HEADER, pool="c"), combined(),
        "may move from pool b to c; that depends on header X-Beta"),
    "a logged route by regex": (beta(REGEX), beta(REGEX, pool="c"), ON_BETA,
                                "moves from pool b to c"),
    "a changed regex": (beta(REGEX), beta({"cookie_regex": {"plan": "^p"}}), ON_BETA,
                        "may move from route beta to (none); that depends on cookie plan"),
    "a logged WebSocket": (beta({"header": {"Upgrade": "websocket"}}), site(), ON_BETA,
                           "moves from route beta to (none)"),
    "a logged scheme": (*[site(route("beta", {"header": {"X-Forwarded-Proto": "http"}}, pool=name),
                               trusted_proxies="10.0.0.0/8") for name in "bc"], ON_BETA,
                        "moves from pool b to c"),
    "a logged User-Agent": (site(), beta({"header_regex": {"User-Agent": "^cu"}}), combined(),
                            "moves from route (none) to beta"),
    "no User-Agent": (site(), beta({"header_regex": {"User-Agent": "^cu"}}), combined(tail=""),
                      "may move from route (none) to beta; that depends on header User-Agent"),
    "no Host": (site(), beta({"host": "*.test"}), combined(),
                "may move from route (none) to beta; that depends on the Host"),
    "the one host of a logged route": (
        beta({"host": "a.test"}), site(route("a", {"host": "a.test"})), own_combined("beta"),
        "moves from route beta to a"),
    "one of the hosts of a logged route": (
        beta(TWO_HOSTS), site(route("a", {"host": "a.test"}), route("beta", TWO_HOSTS, pool="b")),
        own_combined("beta"), "may move from route beta to a; that depends on the Host"),
    "a redirect to the same host": (
        *[site(route("beta", TWO_HOSTS, redirect=f"https://{host}/"))
          for host in ["a.test", "${request.host}"]], own_combined("beta"),
        "may be redirected elsewhere; that depends on the Host"),
    "too many hosts": (hosts(), hosts(top=pools_with(b={**POOLS["b"], "retries": 7})),
                       combined(),
                       "may change in ways that are too many to try; that depends on the Host"),
    "one of many hosts": (hosts(), hosts(last="c"), combined(),
                          "may move from pool b to c; that depends on the Host"),
    "one of many hosts removed": (hosts(), hosts(count=19), combined(),
                                  "may move from route r19 to (none); that depends on the "
                                  "Host"),
    "many hosts and another path": (hosts(), hosts(route("y", "/y", pool="c")), combined(), None),
    "many hosts and another pool": (hosts(), hosts(top=pools_with(c={"backends": RING})),
                                    combined(), None),
    "many hosts and the listener": (hosts(), hosts(max_body="1KiB"), combined(),
                                    "may change in ways that are too many to try; that depends on "
                                    "the Host"),
    "no server name": (site(mode="tcp"), site(route("b", {"sni": "b.test"}, pool="b"), mode="tcp"),
                       CONNECTION,
                       "may move from route (none) to b; that depends on the TLS server name"),
    "a masked parameter": (site(), beta({"query": {"token": "a b"}}), own_line("/x?token=***"),
                           "may move from route (none) to beta; that depends on the masked "
                           "parameter token"),
    "a hashed header": (pool(RING, **HASHED), pool(RING[1:], **HASHED), own_line(),
                        "may move to another backend of pool a; that depends on header X-User"),
    "an unchanged ring": (pool(RING, **HASHED), pool(RING, retries=1, **HASHED), own_line(), None),
    "a header in a rewrite": (x(), x(rewrite="/x${request.header.V}"), ON_X,
                              "may be rewritten to another target; that depends on header V"),
    "files before a pool": (x(), x(files="/usr", pool="a"), ON_X,
                            "may get another answer; that depends on which files exist"),

    "a key that is now needed": (site(), keyed("k"), own_line(),
                                 "may be refused: 401 no_key; that depends on the API key"),
    "a removed key": (keyed("k"), keyed("l"), OF_SHOP, "would be refused: 401 no_key"),
    "one of two keys removed": (keyed("k", "l"), keyed("l"), OF_SHOP,
                                "may be refused: 401 no_key; that depends on the API key"),
    "a renamed application": (keyed("k"), keyed("k", name="store"), OF_SHOP, None),
    "narrower paths": (keyed("k"), keyed("k", paths=["/y"]), OF_SHOP,
                       "would be refused: 403 forbidden"),
    "a key that nginx does not log": (keyed("k"), keyed("k"), combined(), None),

    "a small body": (site(), site(max_body="1KiB"), own_line(method="POST", bytes_in=900), None),
    "a large body": (site(), site(max_body="1KiB"), own_line(method="POST", bytes_in=90000),
                     "would be refused: 413 body_too_large"),
    "an unknown body": (site(max_body="2KiB"), site(max_body="1KiB"), combined(method="POST"),
                        "may be refused: 413 body_too_large; that depends on the size of the body"),
}


@pytest.mark.parametrize("old, new, line, expected", CHANGES.values(), ids=CHANGES)
def test_a_change_is_stated_as_surely_as_the_log_allows(replay, old, new, line, expected):
    report = replay(old, new, [line])
    assert [text.split(" ", 2)[2] for text in summaries(report)] == ([expected] if expected else [])
    assert [note for note in notes(report) if "--host" not in note] == []


TWO_LISTENERS = {**site(), "listeners": {
    "plain": {**OTHER_PORT, "routes": [{"redirect": {"scheme": "https"}}]},
    **site(route("x", "/y"))["listeners"]}}

CAVEATS = {
    "another file was in force": (site(), site(), ON_X, "another file may have been in force"),
    "a sampled log": (site(top={"access_log": {"path": "a.log", "sample": "1/10"}}), site(),
                      own_line(), "logs 1 in 10 requests"),
    "requests in flight": (site(), limited(max_in_flight=2), own_line(), "max_in_flight"),
    "a limit by header": (site(), limited(key="header:U", rate="1/s"), own_line(), "by header U"),
    "whole seconds": (site(), limited(rate="1/s"), combined(), "came evenly"),
    "no time": (site(), limited(rate="1/s"), own_line(time=None), "the time is missing"),
    "a new address": (site(), site(bind="127.0.0.1:8081"), own_line(), "at its new address"),
    "other trusted proxies": (site(), site(trusted_proxies="10.0.0.1"), own_line(), "trusts other"),
    "a client's name": (site(), site(deny="10.0.0.1"), combined(client="pc.test"), "address is"),
    "two listeners": (TWO_LISTENERS, TWO_LISTENERS, combined(), "the listener was web"),
}


@pytest.mark.parametrize("old, new, line, expected", CAVEATS.values(), ids=CAVEATS)
def test_what_the_replay_cannot_see_is_noted(replay, old, new, line, expected):
    [note] = notes(replay(old, new, [line]))
    assert expected in note


def test_a_missing_error_page_stops_no_replay_and_shows_no_false_change(run, folder):
    (folder / "a.html").write_text("sorry")
    (folder / "denied").write_text("192.0.2.1")
    old = site(route("x", "/x", error_pages={503: "a.html"}))
    new = site(*old["listeners"]["web"]["routes"], error_pages={503: "gone"}, deny_file="denied")
    result = run(old, new, [ON_X])
    assert "cannot read gone" in result.stderr and "routes.x" not in result.stdout
    assert "1 request would be refused: 403 denied" in result.stdout


@pytest.mark.parametrize("flags, message", [
    (["--listener", "wbe"], "did you mean 'web'?"),
    (["--host", "https://a.test"], "--host takes a name"),
    (["--keys", "-", "--requests", "-"], "only one of --keys and --requests"),
])
def test_a_wrong_flag_is_refused(run, flags, message):
    result = run(site(), site(), [combined()], *flags)
    assert result.returncode != 0 and message in result.stderr


def test_host_and_listener_fill_in_only_what_a_line_lacks(replay):
    new = copy.deepcopy(TWO_LISTENERS)
    new["listeners"]["plain"]["routes"].insert(0, route("b", {"host": "b.test"}, pool="b"))
    log = [combined(), own_line(listener="plain", route="1"), own_line(host="b.test")]
    report = replay(TWO_LISTENERS, new, log, "--host", "B.test", "--listener", "plain")
    assert (summaries(report), notes(report)) == (["1 request moves from route 1 to b"], [])
    by_port = replay(TWO_LISTENERS, new, ["b.test:8081 " + combined(), "b.test:8080 " + combined()])
    assert summaries(by_port) == summaries(report)


def test_a_limit_is_replayed_on_the_clock_of_a_log_that_is_out_of_order(replay):
    log = [own_line(second=n / 4) for n in range(40)]
    random.Random(1).shuffle(log)
    old, new = limited(rate="4/s", burst=1), limited(rate="1/s", burst=1)
    assert summaries(replay(old, new, log)) == [
        "30 requests would be refused by a rate limit: 429 limit slow"]


def test_the_requests_of_a_whole_second_are_spread_over_it(replay):
    log = [combined(second=n // 4) for n in range(40)]
    assert summaries(replay(site(), limited(rate="2/s", burst=1), log)) == [
        "about 20 requests would be refused by a rate limit: 429 limit slow"]


def test_a_limit_that_may_refuse_does_not_hide_a_certain_change(replay):
    new = limited(key="header:U", rate="1/h")
    new["listeners"]["web"]["pool"] = "b"
    report = replay(site(), new, [own_line()] * 3)
    assert (report["changed"], report["uncertain"]) == (3, 0)
    assert summaries(report) == [
        "3 requests move from pool a to b",
        "2 requests may be refused by a rate limit: 429 limit slow; that depends on header U"]


def test_a_raised_limit_lets_in_what_the_log_shows_it_refused(replay):
    log = [own_line(), own_line(reason="limit", status=429)]
    assert summaries(replay(limited(rate="1/h"), limited(rate="2/h"), log)) == [
        "1 request would be let in, in place of 429 limit slow"]


LINES = [combined("/x?é"), own_line(), combined("/y")]
TEXT = "".join(line + "\n" for line in LINES)
SAVED = {
    "gzip": gzip.compress(TEXT.encode()),
    "two gzip members": gzip.compress(TEXT[:50].encode()) + gzip.compress(TEXT[50:].encode()),
    "CRLF": TEXT.replace("\n", "\r\n").encode(),
    "CR": TEXT.replace("\n", "\r").encode(),
    "a byte order mark": TEXT.encode("utf-8-sig"),
    "UTF-16": TEXT.encode("utf-16"),
    "UTF-16 over many chunks": TEXT.replace("curl", "\U0001f600a" * 9000).encode("utf-16"),
    "no final line end": TEXT[:-1].encode(),
    "a last line cut short": (TEXT + own_line()[:70]).encode(),
    "a hole from copytruncate": b"\0" * 400000 + TEXT.encode(),
    "blank lines and messages": (TEXT + "\n \n2026-12-25T10:00:00.000Z info ready\n").encode(),
    "journalctl": "".join(f"Dec 25 10:00:00 h e[1]: {line}\n" for line in LINES).encode(),
}


@pytest.mark.parametrize("content", SAVED.values(), ids=SAVED)
def test_a_log_reads_the_same_however_it_is_saved(replay, content):
    assert replay(site(), x(), content) == replay(site(), x(), TEXT.encode())


UNUSABLE = {
    "empty": (b"", "the log holds no request to replay"),
    "cut gzip": (SAVED["gzip"][:-20], "its gzip data is cut short"),
    "zstd": (b"\x28\xb5\x2f\xfd\n", "zstdcat"),
    "UTF-16 with no mark": (TEXT.encode("utf-16-le"), "line 1: it holds a NUL byte"),
    "other JSON": (b'{"request": "GET /"}\n', "line 1: it is JSON, but"),
    "an endless line": (b"x" * 1000000, "line 1: it is longer than 256 KiB"),
    "another daemon's": ([own_line(listener="db")], "the old file has no listener db"),
    "missing": ("missing.log", "cannot read the log missing.log: No such file"),
    "a folder": (".", "Is a directory"),
}


@pytest.mark.parametrize("log, message", UNUSABLE.values(), ids=UNUSABLE)
def test_an_unusable_log_is_an_error_that_names_the_cause(run, log, message):
    result = run(site(), site(), log)
    assert (result.returncode, result.stdout) == (1, "") and message in result.stderr


def test_several_logs_are_read_and_their_lines_told_apart(replay, folder):
    (folder / "b.log").write_text(f"?\n?\n{combined()}\n")
    report = replay(site(), x(), [combined()], "--requests", "b.log")
    assert report["changed"] == 2
    assert [(each["count"], each["file"], each["line"]) for each in report["notes"]] == [
        (2, "b.log", 1)]


def test_examples_hold_no_credentials_and_no_control_characters(run):
    new = site(route("x", "/x", rewrite="/y"), top={"access_log": {"path": "a", "hide": ["pin"]}})
    log = [combined("/x?password=hunter2&pin=hunter2&\\xc2\\x9b2J"), own_line(listener="\033[2J")]
    printed = run(site(), new, log).stdout
    assert "/y?password=***&pin=***&\\xc2\\x9b2J" in printed and "listener \\x1b[2J" in printed
    assert "hunter2" not in printed and printed.replace("\n", "").isprintable()


def test_groups_are_bounded_and_lose_no_request(run):
    old, new = [site(*[route(f"{name}{n}", {"path": f"/{n}"}) for n in range(5100)])
                for name in "ab"]
    printed = run(old, new, [combined(f"/{n}") for n in range(5100)]).stdout
    assert "100 requests would move to another route, in groups that are too many" in printed
    assert "5100 would change" in printed and "and 4961 more in 4961 smaller groups" in printed


def test_a_long_log_from_a_pipe_is_replayed_in_bounded_memory(run, folder):
    run(site(), limited(rate="1/s"), [combined()])
    with subprocess.Popen([BINARY, "plan", "old.yaml", "new.yaml", "--requests", "-"], cwd=folder,
                          stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        for second in range(50):
            process.stdin.write((own_line(f"/{'x' * 3000}", second) + "\n").encode() * 800)
        with open(f"/proc/{process.pid}/status") as status:
            peak = int(status.read().partition("VmHWM:")[2].split()[0]) << 10
        assert b"of 40000 logged requests" in process.communicate()[0]
    assert peak < 70 << 20 or IS_SANITIZED


def test_a_log_that_nginx_has_written_is_read(replay, own, folder):
    nginx = own(Nginx(folder, f"access_log {folder}/nginx.log combined; return 200 ok;"))
    for target, headers in [("/x?a=\"b\\", {"User-Agent": 'say "hi" \\'}),
                            ("/x", {"Authorization": "Basic am8gYW5uOnB3"}),  # the user "jo ann"
                            ("http://b.test/x", {}), ("/y", {"Referer": '{"a": "] "}'})]:
        fetch(nginx.address, target, headers=headers)
    with connect(nginx.address) as client:
        client.sendall(b"\x16\x03\x01\x02\x00\r\n\r\n")
        read_to_end(client)
    logged_lines(folder / "nginx.log", 5)
    report = replay(site(), site(route("hi", {"header": {"User-Agent": 'say "hi" \\'}}),
                                 route("b", {"host": "b.test"}), route("x", "/x")),
                    folder / "nginx.log", "--host", "a.test")
    assert {group["new"]["route"]: group["examples"][0]["target"] for group in report["groups"]
            } == {"hi": '/x?a="b\\', "x": "/x", "b": "/x"}
    assert (report["replayed"], report["changed"]) == (4, 3)
    assert notes(report) == ["the client sent no request that could be routed"]


@pytest.mark.parametrize("form", ["json", "combined"])
def test_the_prediction_is_what_the_daemon_then_does(replay, start, apps, greeters, folder, form):
    ring = [app.entry() for app in apps("rst")]
    hashed = {"balance": "ketama", "hash_key": "path"}
    old = site(
        route("beta", HEADER, pool="b"), route("api", "/api/**", auth="api_key"),
        route("admin", "/admin/**", allow="127.0.0.2"), route("blog", {"host": "blog.test"}),
        route("shop", "/shop/**"), bind=free_address(), top={
            "pools": {"a": {"backends": ring, **hashed}, "b": {"backends": ring[:1]},
                      "db": {"backends": [greeters("d")[0].address]}},
            "applications": {name: {"key_sha256": digest(name)} for name in ["one", "two"]},
            "access_log": {"path": "access.log", "format": form}})
    old["listeners"]["db"] = {"bind": free_address(), "pool": "db"}
    new = copy.deepcopy(old)
    routes = new["listeners"]["web"]["routes"]
    routes[0]["pool"] = "a"
    routes[2]["allow"] = "127.0.0.3"
    routes[3]["pool"] = "b"
    routes.insert(4, route("cart", {"path_regex": "^/shop/1"}, pool="b"))
    routes[5]["limits"] = "hourly"
    new["limits"] = {"hourly": {"key": "client_ip", "rate": "1/1h", "burst": 2}}
    new["pools"]["a"]["backends"] = ring[1:]
    new["applications"]["two"]["paths"] = ["/api/1"]
    new["listeners"]["db"]["pool"] = "b2"
    new["pools"]["b2"] = new["pools"]["db"]

    def send(daemon):
        chance = random.Random(7)
        for _ in range(150):
            fetch(daemon.address, f"/{chance.choice(['api', 'admin', 'shop', 'x'])}/"
                  f"{chance.randrange(30)}", source=f"127.0.0.{chance.randint(2, 3)}",
                  headers={"Host": chance.choice(["site.test"] * 4 + ["blog.test"]),
                           "X-API-Key": chance.choice(["one", "two", "bad"]),
                           "X-Beta": chance.choice("10000000")})
        greet(daemon.config["listeners"]["db"]["bind"])
        daemon.wait_until_idle()
        daemon.stop()

    def observe(config, home):
        config = {**config, "workers": 1, "access_log": {"path": "access.log"}}
        send(start(config, home))
        return [json.loads(line) for line in logged_lines(folder / home / "access.log", 151)]

    send(start(copy.deepcopy(old)))
    seen = collections.Counter()
    for a, b in zip(observe(old, "before"), observe(new, "after")):
        refused = [line.get("status", 0) >= 400 for line in (a, b)]
        changes = {"let_in": refused == [True, False],
                   "limited" if b["reason"] == "limit" else "refused": refused == [False, True],
                   **{name: a.get(name) != b.get(name) for name in ["route", "pool", "backend"]}}
        if kind := next((kind for kind, applies in changes.items() if applies), None):
            seen[kind, a.get("route"), b.get("route")] += 1
    assert len({kind for kind, _, _ in seen}) == 6

    report = replay(old, new, folder / "access.log")
    predicted = collections.Counter()
    for group in report["groups"]:
        predicted[group["kind"], group["old"]["route"], group["new"]["route"]] += group["count"]
    assert (predicted, report["uncertain"]) == (seen, 0)
    assert not [note for note in notes(report) if "evenly" not in note]
