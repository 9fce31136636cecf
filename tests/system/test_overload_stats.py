"""The stats, the metrics, the access log and the live views say what is shed, and why."""
import json
import re
import threading

import pytest
import yaml

from harness.daemon import evenkeel, one_pool
from harness.net import connect, free_address, read_to_end, wait_until
from harness.servers import http_answer
from harness.surge import QueueingApp, Surge
from harness.watch import Watch
from harness.web import fetch, read_response, request_bytes, web

ROUTES = [{"name": "browse", "match": {"path": "/browse"}, "priority": "low"},
          {"name": "pay", "match": {"path": "/pay"}, "priority": "high"},
          {"name": "rest"}]
SALE = ["/browse"] * 19 + ["/pay"]
WHY = r"its backends are full and clients gave up after \w+, so those of low priority are turned"
NOTHING = {"low": 0, "normal": 0, "high": 0}


def pool_of(daemon):
    return daemon.stats()["pools"]["app"]


def metrics_of(daemon):
    lines = daemon.command("stats", "--prometheus").stdout.splitlines()
    samples = (line.removeprefix("evenkeel_").split() for line in lines if line[0] != "#")
    return {name: float(value) for name, value in samples}


def wait_for_table(daemon, pattern):
    wait_until(lambda: re.search(pattern, daemon.command("stats").stdout), pattern)


def records_of(daemon, reason):
    lines = (daemon.path.parent / "access.log").read_text().split("\n")[:-1]
    return [record for record in map(json.loads, lines) if record["reason"] == reason]


def logged(config, form="json"):
    return {**config, "access_log": {"path": "access.log", "format": form}}


@pytest.fixture
def shop(own):
    return logged(web([own(QueueingApp("a"))], {"routes": ROUTES}, workers=2))


@pytest.fixture
def freeze():
    """`freeze(app)` makes the app answer nothing until the returned event is set."""
    thaw = threading.Event()

    def freeze_app(app):
        app.answer = lambda request: thaw.wait() and http_answer(body=app.name)
        return thaw
    yield freeze_app
    thaw.set()


def test_a_healthy_pool_shows_no_sign_of_overload(start, apps):
    daemon = start(web(apps("a")))
    fetch(daemon.address)
    pool = pool_of(daemon)
    backend = pool.pop("backends")["a"]
    assert pool == {
        "balance": "smooth_wrr", "queued": 0, "queued_by_priority": NOTHING, "shedding": False,
        "shedding_reason": None, "shedding_seconds": None, "shed": 0, "shed_by_priority": NOTHING,
        "requests": 1, "hedges_sent": 0, "hedges_won": 0, "hedges_withheld": 0}
    assert [backend[key] for key in ["concurrency_limit", "stalled", "abandoned_active"]] == [
        None, False, 0]
    metrics = metrics_of(daemon)
    assert metrics['pool_shedding{pool="app"}'] == 0
    assert not [name for name in metrics if re.search("concurrency_limit|shedding_seconds", name)]
    assert "\npool app: smooth_wrr, 0 queued\nBACKEND" in daemon.command("stats").stdout


def test_a_surge_shows_in_every_rendering_and_then_ends(start, own, shop):
    daemon = start(shop)
    surge = own(Surge(daemon.address, SALE))

    wait_until(lambda: re.match(WHY, pool_of(daemon)["shedding_reason"] or ""))
    wait_until(lambda: (pool := pool_of(daemon))["shedding"] and pool["shedding_seconds"] > 0)
    wait_until(lambda: (a := daemon.backends()["a"])["state"] == "up"
               and a["reason"].startswith(f"limited to {a['concurrency_limit']} at a time"))
    wait_for_table(daemon, r"shed \([1-9]\d* low, 0 normal, \d+ high\).*\n"
                           rf"Overloaded for \w+: {WHY}")
    wait_for_table(daemon, r"\na +up \(limited\) .* limited to \d+ at a time")
    for name in ['pool_shedding{pool="app"}', 'pool_shedding_seconds{pool="app"}',
                 'backend_concurrency_limit{pool="app",backend="a"}']:
        wait_until(lambda: metrics_of(daemon).get(name, 0) > 0, name)

    watch = own(Watch(daemon, size=(40, 80), interval="200ms"))
    wait_until(lambda: re.search(
        r"! Pool app is overloaded, for \w+; shed/s: [1-9]\d* low, 0 normal, \d+ high\n"
        r"!   its backends are full.*\n!   .*turned away after \w+\n"
        r"(?s:.*)! pool app: .*, overloaded\n.*\n! a +up \(limited\) ", "\n".join(watch.screen())))

    surge.stop()
    daemon.wait_until_idle()
    wait_until(lambda: not pool_of(daemon)["shedding"])
    daemon.reload()
    pool, metrics = pool_of(daemon), metrics_of(daemon)
    assert (pool["shedding_reason"], pool["shedding_seconds"]) == (None, None)
    assert "Overloaded" not in daemon.command("stats").stdout
    assert pool["shed"] == sum(pool["shed_by_priority"].values())
    assert pool["shed_by_priority"] == {
        name: metrics[f'pool_shed_total{{pool="app",priority="{name}"}}'] for name in NOTHING}

    # A client may leave in the moment between being shed and being answered.
    refused = daemon.listener()["rejected_by_cause"]["overload"]
    assert 0 < surge.statuses["/browse", 503] <= refused <= pool["shed"]
    wait_until(lambda: len(records_of(daemon, "overload")) == refused)
    assert {(each["pool"], each["route"], each["priority"], each["status"])
            for each in records_of(daemon, "overload")} - {("app", "pay", "high", 503)} == {
                ("app", "browse", "low", 503)}


@pytest.mark.unsanitized
def test_the_status_page_shows_an_overloaded_pool(view, tab, own, shop):
    surge = own(Surge(view(shop).address, SALE))
    tab.wait_for("#verdict", "^1 pool overloaded$")
    tab.wait_for("#notices", rf"Pool app is overloaded, .*\n+{WHY}.*\n+"
                             r"low priority .*\n[1-9][\d.]* shed/s\s+normal priority .*\n0 shed/s")
    tab.wait_for("#pools h3", "overloaded")
    tab.wait_for("#pools td.state", r"limited\n.*limited to \d+ at a time")
    surge.stop()
    wait_until(lambda: not tab.texts("#notices > *"))


def test_a_stalled_backend_says_so_and_has_no_intended_share(start, own, apps, freeze):
    a, b = apps("ab")
    thaw = freeze(b)
    daemon = start(web([a, b]))
    own(Surge(daemon.address, rate=50, patience=60))

    wait_until(lambda: daemon.backends()["b"]["stalled"])
    backends = daemon.backends()
    assert [(each["state"], each["stalled"], each["intended_share"])
            for each in backends.values()] == [("up", False, 1), ("up", True, 0)]
    assert re.match(r"stalled: it has served none of its last \d+", backends["b"]["reason"])
    assert re.search(r"\nb +up \(stalled\) .* stalled: it has", daemon.command("stats").stdout)
    assert metrics_of(daemon)['backend_stalled{pool="app",backend="b"}'] == 1
    own(Watch(daemon)).expect(r"! b +up \(stalled\) .* stalled: it has")

    daemon.command("backend", "app", "a", "disable")
    assert daemon.backends()["b"]["intended_share"] == 1
    daemon.command("backend", "app", "a", "enable")
    thaw.set()
    wait_until(lambda: [(each["stalled"], each["intended_share"])
                        for each in daemon.backends().values()] == [(False, 0.5)] * 2)


def test_a_stalled_backend_keeps_the_share_of_its_keys(start, own, apps, freeze):
    a, b = apps("ab")
    freeze(b)
    daemon = start(web([a, b], balance="jump", hash_key="path"))
    own(Surge(daemon.address, [f"/{key}" for key in range(50)], rate=50, patience=60))
    wait_until(lambda: daemon.backends()["b"]["stalled"])
    assert daemon.backends()["b"]["intended_share"] == 0.5
    daemon.command("backend", "app", "b", "disable")
    assert not daemon.backends()["b"]["stalled"]


@pytest.mark.unsanitized
def test_the_status_page_shows_a_stalled_backend(view, tab, own, apps, freeze):
    a, b = apps("ab")
    freeze(b)
    own(Surge(view(web([a, b])).address, rate=50, patience=60))
    tab.wait_for("#verdict", "^1 backend stalled$")
    tab.wait_for("#pools tbody tr:first-child", r"(?s)^b\n.*stalled: it has served.* / 0\.0%")


def test_an_abandoned_request_is_counted_apart_until_its_backend_answers(start, apps, freeze):
    a, = apps("a")
    thaw = freeze(a)
    daemon = start(web([a]))
    with connect(daemon.address) as client:
        client.sendall(request_bytes())
        wait_until(lambda: a.requests)

    def work():
        return [daemon.backends()["a"][key] for key in ["active", "abandoned_active"]]
    wait_until(lambda: work() == [0, 1])
    assert metrics_of(daemon)['backend_abandoned_active{pool="app",backend="a"}'] == 1
    assert "1 abandoned but still at backends" in daemon.command("stats").stdout
    thaw.set()
    wait_until(lambda: work() == [0, 0])


def test_hedges_are_counted(start, apps, freeze):
    a, b = apps("ab")
    freeze(a)
    daemon = start(web([a, b], balance="first", hedge={"after": "10ms"}))
    assert fetch(daemon.address).text == "b"
    pool, metrics = pool_of(daemon), metrics_of(daemon)
    for name in ["requests", "hedges_sent", "hedges_won"]:
        assert pool[name] == metrics[f'pool_{name}_total{{pool="app"}}'] == 1
    assert "Requests: 1; hedges: 1 sent, 1 won, 0 withheld" in daemon.command("stats").stdout


def test_the_queue_is_shown_by_priority(start, own, apps, freeze):
    a, = apps("a")
    freeze(a)
    daemon = start(web([a.entry(max_connections=1)], {"routes": ROUTES}))
    for target in ["/", "/browse", "/browse", "/pay"]:
        own(connect(daemon.address)).sendall(request_bytes(target))
        wait_until(lambda: a.requests)
    wait_until(lambda: daemon.queued() == 3)
    assert pool_of(daemon)["queued_by_priority"] == {"low": 2, "normal": 0, "high": 1}
    metrics = metrics_of(daemon)
    assert metrics['pool_queued{pool="app"}'] == 3
    assert metrics['pool_queued_by_priority{pool="app",priority="low"}'] == 2
    assert "3 queued (2 low, 0 normal, 1 high)" in daemon.command("stats").stdout


FULL_QUEUES = pytest.mark.parametrize("reason, settings", [
    ("queue_full", {"max_queue": 0}), ("queue_timeout", {"timeouts": {"queue": "20ms"}})])


@FULL_QUEUES
def test_a_refused_request_is_logged_with_its_pool_route_and_priority(start, own, apps, freeze,
                                                                      reason, settings):
    a, = apps("a")
    freeze(a)
    daemon = start(logged(web([a.entry(max_connections=1)], {"routes": ROUTES}, **settings)))
    own(connect(daemon.address)).sendall(request_bytes())
    wait_until(lambda: a.requests)
    for target in ["/browse", "/", "/pay"]:
        assert fetch(daemon.address, target)["Retry-After"] == "1"
    wait_until(lambda: len(records_of(daemon, reason)) == 3)
    assert [(each["pool"], each["route"], each.get("priority"))
            for each in records_of(daemon, reason)] == [
                ("app", "browse", "low"), ("app", "rest", None), ("app", "pay", "high")]


@FULL_QUEUES
def test_a_tcp_connection_is_logged_with_its_pool_route_and_priority(start, greeters, hold, reason,
                                                                     settings):
    a, = greeters("a")
    daemon = start(logged(one_pool([a.entry(max_connections=1)],
                                   {"routes": [{"name": "bulk", "priority": "low"}]}, **settings)))
    served, _ = hold(daemon.address)
    with connect(daemon.address):
        wait_until(lambda: records_of(daemon, reason))
    served.close()
    records = wait_until(lambda: records_of(daemon, "finished")) + records_of(daemon, reason)
    assert [(each["pool"], each["route"], each["priority"]) for each in records] == [
        ("app", "bulk", "low")] * 2


def test_the_combined_log_has_a_priority_only_if_it_is_not_normal(start, apps):
    daemon = start(logged(web(apps("a"), {"routes": ROUTES}), "combined"))
    for target in ["/pay", "/"]:
        fetch(daemon.address, target)
    with connect(daemon.address) as client:
        client.sendall(b"no request\r\n\r\n")
        assert read_response(client).status == 400
        read_to_end(client)
    log = daemon.path.parent / "access.log"
    wait_until(lambda: log.read_text().count("\n") == 3)
    assert [re.findall(r" priority=(\w+)", line) for line in log.read_text().splitlines()] == [
        ["high"], [], []]


TWO = ["127.0.0.1:9001", "127.0.0.1:9002"]
HTTP = {"bind": "127.0.0.1:8080", "mode": "http", "pool": "app"}
TCP = {"bind": "127.0.0.1:8081", "pool": "app"}
HEDGES = {
    "plain": ([HTTP], {}, None),
    "tcp only": ([TCP], {}, "warning: hedge has no effect, since only TCP listeners"),
    "tcp and http": ([TCP, HTTP], {}, None),
    "tcp and a fallback": ([TCP, {**HTTP, "pool": "front"}], {}, None),
    "tcp and a split": ([TCP, {**HTTP, "pool": "other", "routes": [{"split": {"app": 1}}]}],
                        {}, None),
    "switched off": ([TCP], {"hedge": False}, None),
    "one backend": ([HTTP], {"backends": TWO[:1]}, "warning: .* has no second backend"),
    "one and a backup": ([HTTP], {"backends": [TWO[0], {"address": TWO[1], "backup": True}]},
                         "warning: .* has no second backend"),
    "one name": ([HTTP], {"backends": ["localhost:9001"]}, None),
    "hash of the client": ([HTTP], {"balance": "ketama"}, "warning: .* ketama ties every request"),
    "hash of the path": ([HTTP], {"balance": "jump", "hash_key": "path"},
                         "warning: .* jump ties every request"),
    "hash of a header": ([HTTP], {"balance": "ketama", "hash_key": "header:X-User"}, None),
    "clients with no address": ([{**HTTP, "bind": "unix:web.sock"}], {"balance": "ketama"}, None),
    "no budget": ([HTTP], {"hedge": {"budget": "0%"}}, "a budget of 0 allows no hedges"),
    "more than the whole": ([HTTP], {"hedge": {"budget": "150%"}}, "budget: .* is not a share"),
}


@pytest.mark.parametrize("listeners, settings, problem", HEDGES.values(), ids=HEDGES)
def test_check_reports_a_hedge_that_can_never_be_sent(check, listeners, settings, problem):
    result = check(yaml.dump({
        "listeners": {f"web{i}": dict(listener) for i, listener in enumerate(listeners)},
        "pools": {"app": {"backends": list(TWO), "hedge": True, **settings},
                  "front": {"backends": ["127.0.0.1:9003"], "fallback_pool": "app"},
                  "other": {"backends": ["127.0.0.1:9004"]}}}))
    problems = re.findall(r"f\.yaml:\d+:\d+: (.*)", result.stderr)
    assert len(problems) == bool(problem), result.stderr
    assert not problem or re.match(problem, problems[0])


def test_plan_and_reload_list_the_settings_of_overload_control(start, apps, folder):
    daemon = start(web(apps("ab"), {"bind": free_address(), "routes": [{"name": "rest"}]}))
    old = folder / "old.yaml"
    old.write_text(daemon.path.read_text())
    daemon.pool.update(overload="off", hedge={"budget": "10%"})
    daemon.config["listeners"]["web"].update(priority="low",
                                             routes=[{"name": "rest", "priority": "high"}])
    for changes in [daemon.reload(), evenkeel("plan", old, daemon.path).stdout]:
        for change in [r"overload\b.*auto.*off", "hedge", r"priority\b.*normal.*low",
                       r"priority\b.*inherit.*high"]:
            assert re.search(change, changes), changes
