"""The figures of each route, the recent failures and the history."""
import collections
import json
import re
import subprocess
import threading

import pytest

from harness.cache import cached
from harness.calls import Caller, GrpcServer
from harness.daemon import dead, one_pool
from harness.net import PATIENCE, connect, free_address, greet, wait_until
from harness.programs import program
from harness.servers import http_answer
from harness.web import fetch, pool_each, read_response, request_bytes, statuses, web

MOST_LISTED = 250
FAMILIES = ["responses_by_class", "rejected_by_cause", "completed_by_cause", "aborted_by_cause"]


def at(path, **settings):
    return {"match": {"path": path}, **settings}


def answering(path, status=200, **settings):
    return at(path, respond={"status": status}, **settings)


def routes(daemon):
    return daemon.listener()["routes"]


def requests(daemon):
    return {name: route["requests"] for name, route in routes(daemon).items()}


def series(daemon, metric="requests_total"):
    """Returns the samples of a metric that has no label but the listener and the route."""
    pattern = rf'^evenkeel_route_{metric}{{listener="web",route="(.*)"}} (\d+)$'
    return {name: int(value) for name, value in re.findall(pattern, daemon.ask("metrics"), re.M)}


def failures(daemon):
    """Returns the rows without their nulls and times."""
    return [{key: value for key, value in row.items() if value and not key.startswith("last_")}
            for row in daemon.stats()["failures"]]


def assert_routes_add_up(daemon):
    listener = daemon.listener()
    rows = listener["routes"].values()
    for key in ["requests", "responses", "unanswered"]:
        assert sum(row[key] for row in rows) == listener[key]
    for family in FAMILIES:
        assert sum((collections.Counter(row[family]) for row in rows),
                   collections.Counter()) == +collections.Counter(listener[family])
    for bound, count in listener["latency_seconds"]["buckets"].items():
        assert sum(row["latency_seconds"]["buckets"][bound] for row in rows) == count


def request_all(daemon, paths):
    with connect(daemon.address) as client:
        for first in range(0, len(paths), 100):
            batch = paths[first:first + 100]
            client.sendall(b"".join(map(request_bytes, batch)))
            for _ in batch:
                read_response(client)


@pytest.fixture
def troubled(start, apps):
    """A daemon that has had successes and several kinds of failure."""
    good, bad = apps(["good", "bad"])
    bad.always(500)
    config = pool_each([good, bad], [
        at("/shop", name="shop", pool="good", limits="tight"),
        at("/bad", pool="bad"),
        at("/api/**", name="api", pool="good", routes=[at("/api/gone", pool="gone")]),
        at("/idle", name="idle", split={"good": 1, "bad": 1})])
    config["pools"]["gone"] = {"backends": [dead("ghost")]}
    daemon = start({**config, "workers": 2, "limits": {"tight": {"rate": "2/h", "key": "global"}}})
    assert statuses(daemon, 6, "/shop") == [200] * 2 + [429] * 4
    assert statuses(daemon, 3, "/bad") + statuses(daemon, 2, "/nowhere") == [500] * 3 + [404] * 2
    assert statuses(daemon, 1, "/api/gone") + statuses(daemon, 1, "/api/fine") == [502, 200]
    return daemon


def test_each_route_has_its_own_figures_and_they_add_up(troubled):
    with connect(troubled.address) as client:
        client.sendall(b"no request\r\n\r\n")
        assert read_response(client).status == 400
    found = routes(troubled)
    assert {name: (row["responses_by_status"], row["pools"]) for name, row in found.items()} == {
        "shop": ({"200": 2, "429": 4}, ["good"]), "2": ({"500": 3}, ["bad"]),
        "api.1": ({"502": 1}, ["gone"]), "api": ({"200": 1}, ["good"]),
        "idle": ({}, ["good", "bad"]), "(none)": ({"400": 1, "404": 2}, [])}
    assert found["shop"].items() >= {
        "requests": 6, "responses": 6, "rejected": 4, "rejected_by_cause": {"limit": 4},
        "completed_by_cause": {"proxied": 2}, "aborted": 0}.items()
    assert "cache_by_result" not in found["shop"]
    assert_routes_add_up(troubled)


def test_failures_name_the_route_the_cause_and_the_backend(troubled):
    assert failures(troubled) == [{"listener": "web", **row} for row in [
        {"route": "shop", "status": 429, "reason": "limit", "limit": "tight", "count": 4},
        {"route": "2", "status": 500, "reason": "proxied", "pool": "bad", "backend": "bad",
         "count": 3},
        {"status": 404, "reason": "no_route", "count": 2},
        {"route": "api.1", "status": 502, "reason": "connect_failed", "pool": "gone",
         "backend": "ghost", "count": 1}]]


def test_the_table_and_the_metrics_show_routes(troubled):
    table = troubled.command("stats").stdout
    assert re.search(r"^shop +6 +4 +0 +4 +0 .* good$", table, re.M)
    assert re.search(r"^ +1 .* web +api\.1 +502 +connect_failed +gone +ghost +-$", table, re.M)
    metrics = troubled.ask("metrics")
    for name, rest in [("requests_total", "} 6"), ("responses_total", ',class="5xx"} 0'),
                       ("responses_by_status_total", ',status="429"} 4'),
                       ("rejected_total", ',cause="limit"} 4'), ("latency_seconds_count", "} 6")]:
        assert f'evenkeel_route_{name}{{listener="web",route="shop"{rest}\n' in metrics


def test_names_stay_text_and_apart_from_the_special_rows(start, apps):
    names = ["(none)", "((none)", 'a "b" \\']
    daemon = start(web(apps("a"), {"routes": [at(f"/{n}", name=name, pool="app")
                                              for n, name in enumerate(names)]}))
    request_all(daemon, ["/0", "/1", "/1"])
    assert requests(daemon) == {"((none)": 1, "(((none)": 2, names[2]: 0, "(none)": 0}
    verdict = subprocess.run([program("promtool"), "check", "metrics"], text=True,
                             input=daemon.ask("metrics"), capture_output=True)
    assert (verdict.returncode, verdict.stderr) == (0, "")


def test_odd_statuses_share_one_series(start, apps):
    app, = apps("a")
    app.answer = lambda request: http_answer(int(request.target[1:]))
    daemon = start(web([app]))
    request_all(daemon, ["/418", "/470", "/599", "/999"])
    assert routes(daemon)["(none)"]["responses_by_status"] == {
        "418": 1, "470": 1, "599": 1, "other": 1}
    assert re.findall(r'by_status_total.*status="(\w+)"} (\d+)', daemon.ask("metrics")) == [
        ("418", "1"), ("other", "3")]
    assert_routes_add_up(daemon)


def test_a_route_with_a_cache_has_its_results(start, origin):
    daemon = start(cached([origin]))
    request_all(daemon, ["/", "/", "/"])
    assert +collections.Counter(routes(daemon)["1"]["cache_by_result"]) == {"miss": 1, "hit": 2}
    assert 'cache_requests_total{listener="web",route="1",result="hit"} 2' in daemon.ask("metrics")


def test_a_failing_grpc_status_is_a_failure(start, own):
    daemon = start(web([own(GrpcServer("a"))], protocol="http2"))
    caller = own(Caller(daemon.address))
    assert caller.call("Who") == b"a"
    caller.status_of("Fail", b"NOT_FOUND")
    assert routes(daemon)["(none)"]["grpc_calls_by_status"] == {"ok": 1, "not_found": 1}
    assert failures(daemon) == [{"listener": "web", "status": 200, "grpc_status": "not_found",
                                 "reason": "proxied", "pool": "app", "backend": "a", "count": 1}]


def test_tcp_routes_count_connections(start, greeters):
    config = one_pool(greeters("a"), {"routes": [
        {"name": "few", "match": {"client": "127.0.0.2"}, "pool": "app", "limits": "one"},
        {"name": "shut", "match": {"client": "127.0.0.3"}, "pool": "app", "deny": "127.0.0.3"}]})
    daemon = start({**config, "limits": {"one": {"rate": "1/h", "key": "global"}}})
    for last in [1, 2, 2, 2, 3]:
        greet(daemon.address, f"127.0.0.{last}")
    daemon.wait_until_idle()
    assert {name: (row["connections"], row["closed"], row["rejected_by_cause"])
            for name, row in routes(daemon).items()} == {
        "few": (3, 1, {"limit": 2}), "shut": (1, 0, {"denied": 1}), "(none)": (1, 1, {})}
    assert series(daemon, "connections_total") == {"few": 3, "shut": 1, "(none)": 1}
    assert failures(daemon) == [
        {"listener": "web", "route": "few", "reason": "limit", "limit": "one", "count": 2},
        {"listener": "web", "route": "shut", "reason": "denied", "count": 1}]
    assert_routes_add_up(daemon)


def test_figures_follow_their_routes_through_a_reload(start):
    listed = [answering("/a"), answering("/b", 503), answering("/c", name="c"),
              answering("/d/**", routes=[answering("/d/e", name="e"), answering("/d/f")])]
    daemon = start(web([dead("x")], {"routes": listed}))
    request_all(daemon, ["/a"] + ["/b"] * 2 + ["/c"] * 3 + ["/d/e"] * 4 + ["/d/f"] * 5)
    before = routes(daemon)

    listed[2]["match"]["path"] = "/moved"
    listed[3]["routes"].reverse()
    listed[:] = [listed[1], answering("/new"), listed[3], listed[2]]
    daemon.reload()
    assert requests(daemon) == {"1": 2, "2": 0, "3.1": 5, "3.e": 4, "3": 0, "c": 3, "(none)": 0,
                                "(removed)": 1}
    assert routes(daemon)["1"]["id"] == before["2"]["id"] != routes(daemon)["2"]["id"]
    assert [row["route"] for row in failures(daemon)] == ["1"]
    assert_routes_add_up(daemon)

    # The series of a name must not step to the totals of the route that has that name now.
    request_all(daemon, ["/b"])
    assert series(daemon) == {"1": 1, "2": 0, "3.1": 0, "3.e": 0, "3": 0, "c": 3, "(none)": 0}


def test_routes_with_one_match_are_counted_apart(start):
    daemon = start(web([dead("x")], {"routes": [answering("/a"), answering("/a")]}))
    request_all(daemon, ["/a"])
    daemon.reload()
    assert requests(daemon) == {"1": 1, "2": 0, "(none)": 0}


def test_a_request_that_outlasts_its_route_is_not_credited_to_another(start, apps, own):
    app, = apps("a")
    may_answer = threading.Event()
    app.answer = lambda request: may_answer.wait(PATIENCE) and http_answer(500)
    daemon = start(web([app], {"routes": [at("/old", pool="app")]}))
    client = own(connect(daemon.address))
    client.sendall(request_bytes("/old"))
    wait_until(lambda: app.requests)
    daemon.config["listeners"]["web"]["routes"] = [at("/new", pool="app")]
    daemon.reload()
    may_answer.set()
    assert read_response(client).status == 500
    assert {name: row["responses"] for name, row in routes(daemon).items()} == {
        "1": 0, "(none)": 0, "(removed)": 1}
    assert [row["route"] for row in failures(daemon)] == ["(removed)"]


def test_ten_thousand_routes_stay_bounded_and_a_late_failure_is_named(start, apps):
    app, = apps("a")
    paths = [f"/{n}" for n in range(10000)]
    listed = [answering(path, 404, name=f"r{path[1:]}") for path in paths]
    daemon = start(web([app], {"routes": [*listed, at("/late", name="late", pool="app")]}))
    daemon.ask("metrics")
    memory = daemon.resident_bytes()
    request_all(daemon, paths)
    assert fetch(daemon.address, "/late").status == 200
    daemon.assert_grew_less_than(4 << 20, memory)
    before = series(daemon)
    assert len(before) == MOST_LISTED + 2 and "late" not in before
    assert sum(before.values()) == 10001

    app.always(502)
    assert fetch(daemon.address, "/late").status == 502
    request_all(daemon, paths[:2000])
    assert routes(daemon)["late"]["responses_by_status"] == {"200": 1, "502": 1}
    rows = failures(daemon)
    assert [row["route"] for row in rows if row.get("status") == 502] == ["late"]
    assert rows[-1]["other"] and sum(row["count"] for row in rows) == 12001
    assert daemon.listener()["routes_omitted"] == 10001 - MOST_LISTED
    assert len(daemon.ask("stats json")) < 250_000
    assert daemon.ask("metrics").count("\nevenkeel_route_") < 30 * MOST_LISTED
    assert_routes_add_up(daemon)

    after = series(daemon)
    assert len(after) == len(before) and after["late"] == 2
    still_named = sum(after[name] - before[name] for name in before.keys() & after.keys()
                      if name != "(other)")
    assert 0 < after["(other)"] - before["(other)"] <= 2001 - still_named


def test_the_sum_of_omitted_routes_moves_only_by_their_traffic(start):
    listed = [answering(f"/{n}", name=f"r{n}") for n in range(MOST_LISTED + 2)]
    daemon = start(web([dead("x")], {"routes": listed}))
    request_all(daemon, [f"/{n}" for n in range(len(listed))])
    assert series(daemon)["(other)"] == 2

    request_all(daemon, [f"/{MOST_LISTED}"] * 200)
    busy = series(daemon)
    assert (busy[f"r{MOST_LISTED}"], busy["(other)"]) == (201, 202)
    del listed[:]
    daemon.reload()
    assert series(daemon) == {"(none)": 0, "(other)": 202}
    assert_routes_add_up(daemon)


def test_every_route_is_listed_on_request(start):
    listed = [answering(f"/{n}") for n in range(MOST_LISTED + 50)]
    daemon = start(web([dead("x")], {"routes": listed}))
    request_all(daemon, ["/0"])
    assert requests(daemon) == {"1": 1, "(none)": 0, "(other)": 0}
    whole = json.loads(daemon.command("stats", "--json", "--all-routes").stdout)
    assert list(whole["listeners"]["web"]["routes"]) == [*map(str, range(1, 301)), "(none)"]
    assert "\n300 " in daemon.command("stats", "--all-routes").stdout


def test_an_upgrade_hands_the_figures_over(troubled):
    def figures():
        return {name: {**row, "id": 0} for name, row in routes(troubled).items()}
    before = figures()
    troubled.config["listeners"]["web"]["routes"].pop(0)
    assert troubled.upgrade().startswith("upgraded")
    after = figures()
    assert after["(removed)"] == {**before["shop"], "pools": []}
    assert [after[name] for name in ["1", "api.1", "(none)"]] == [
        before[name] for name in ["2", "api.1", "(none)"]]
    assert series(troubled).items() >= {"api": 1, "(none)": 2}.items()
    assert_routes_add_up(troubled)


def test_an_upgrade_hands_the_failures_over(troubled):
    def by_status():
        return sorted(failures(troubled), key=lambda row: row["status"])
    missing, shop, bad, gone = by_status()
    troubled.config["listeners"]["web"]["routes"].pop(0)
    troubled.config["workers"] = 1
    for _ in range(2):
        assert troubled.upgrade().startswith("upgraded")
    assert statuses(troubled, 1, "/bad") == [500]
    assert by_status() == [
        missing, {**shop, "route": "(removed)"}, {**bad, "route": "1", "count": 4}, gone]


def test_failures_never_go_further_back_than_the_history(troubled):
    troubled.config["admin"]["http"] = free_address()
    assert troubled.upgrade().startswith("upgraded")
    assert failures(troubled) == []


def test_the_history_has_each_interval_and_needs_admin_http(start, greeters):
    assert start(one_pool(greeters("a")), "plain").stats()["history"] is None
    config = web([dead("x")], {"routes": [answering("/4", 404), answering("/5", 503)]})
    config["listeners"]["raw"] = {"bind": free_address(), "pool": "app"}
    daemon = start({**config, "admin": {"http": free_address()}})
    request_all(daemon, ["/4", "/5", "/5"])
    greet(config["listeners"]["raw"]["bind"])
    daemon.wait_until_idle()

    def settled():
        found = daemon.stats()["history"]
        return not any(each["current"]["requests"] or each["current"]["failed"]
                       for each in found["listeners"].values()) and found
    history = wait_until(settled)
    keys = ["requests", "responses_4xx", "responses_5xx", "failed"]
    assert history["interval_seconds"] == 5 and history["age_seconds"] >= 0
    assert {name: [sum(each[key]) for key in keys]
            for name, each in history["listeners"].items()} == {
        "web": [3, 1, 2, 0], "raw": [1, 0, 0, 1]}
    assert any(history["listeners"]["web"]["p99_seconds"])
    assert not any(history["listeners"]["raw"]["p99_seconds"])

    request_all(daemon, ["/5"])
    daemon.stats()
    assert daemon.upgrade().startswith("upgraded")
    request_all(daemon, ["/5"])
    before, after = history["listeners"]["web"], daemon.stats()["history"]["listeners"]["web"]
    for key in [*keys, "p99_seconds"]:
        assert after[key][:len(before[key])] == before[key]
    assert sum(after["responses_5xx"]) + after["current"]["responses_5xx"] == 4
