"""Paths that a backend may interpret differently from the router: which are refused, which
count against a limit and which pass."""
import hashlib

import pytest

from harness.daemon import IS_SANITIZED
from harness.net import connect
from harness.web import ask, fetch, pool_each, web

DENY = {"deny": "0.0.0.0/0"}
KEY = {"headers": {"X-API-Key": "key"}}
ODD = r"//a;b/%2F/..//x%252F/%5C../\./%3B/%00/%2e/"


def on(path, **settings):
    return {"match": {"path": path}, **settings}


def on_regex(pattern, **settings):
    return {"match": {"path_regex": pattern}, **settings}


def application(**settings):
    return {"shop": {"key_sha256": hashlib.sha256(b"key").hexdigest(), **settings}}


def status_of(daemon, *paths, **options):
    return [fetch(daemon.address, path, **options).status for path in paths]


@pytest.fixture
def app(apps):
    return apps("a")[0]


@pytest.fixture
def routed(start, app):
    def run(routes, listener=None, **sections):
        return start({**web([app], {"routes": routes, **(listener or {})}), **sections})
    return run


@pytest.mark.parametrize("route, paths", [
    pytest.param(on("/admin/**", **DENY), ["/ADMIN/users", "/Admin"], id="prefix"),
    pytest.param(on("/admin", auth="api_key"), ["/ADMIN", "/aDmin/"], id="exact"),
    pytest.param(on("/*/keys/**/raw", respond={"status": 404}), ["/a/KEYS/b/Raw"], id="glob"),
    pytest.param(on_regex(r"^/admin/|\.bak$", **DENY), ["/ADMIN/x", "/db.BAK"], id="regex"),
    pytest.param(on("/Admin/**", **DENY), ["/admin/x", "/ADMIN/x"], id="guard with capitals"),
    pytest.param(on_regex("^/Admin/", **DENY), ["/admin/x"], id="regex with capitals"),
    pytest.param(on("/admin/**", **DENY), ["/%41dmin/x", "/%2541dmin/x"], id="escaped letters"),
    pytest.param(on("/admin/**", **DENY),
                 ["/ADMIN;a/x", "/ADMIN%2Fx", "/a/..%2FADMIN", "//host/Admin", "/ADMIN%00.png"],
                 id="with other readings"),
    pytest.param(on("/büro/keys", **DENY), ["/B%C3%9CRO/keys", "/b%C3%BCro/%E2%84%AAey%C5%BF"],
                 id="beyond ASCII"),
    pytest.param(on_regex("^/BÜRO/", **DENY), ["/b%C3%BCro/x"], id="regex beyond ASCII"),
])
def test_case_does_not_get_round_a_guard(routed, app, route, paths):
    assert status_of(routed([route]), *paths) == [400] * len(paths)
    assert app.requests == []


def test_mixed_case_that_gets_round_no_guard_is_forwarded_as_it_is(routed, app):
    daemon = routed([on("/admin/public/**"), on("/admin/**", **DENY), on("/docs/**"),
                     on("/staff/**", allow="127.0.0.0/8"), on_regex("(?-i)^/old/[A-Z]", **DENY)])
    paths = ["/Docs/README.md", "/Administrator", "/files/ADMIN", "/admin/public/Logo.PNG",
             "/Admin/Public/x", "/STAFF/x", "/old/small"]
    assert status_of(daemon, *paths) == [200] * len(paths)
    assert [request.target for request in app.requests] == paths


def test_an_open_route_with_capitals_stays_open_on_a_listener_that_needs_a_key(routed):
    daemon = routed([on("/Public/**", auth="none"), on_regex("^/open/(?!admin)", auth="none")],
                    {"auth": "api_key"}, applications=application())
    assert status_of(daemon, "/Public/A.png", "/open/Page", "/open/ADMIN") == [200, 200, 400]


def test_an_open_route_to_another_pool_does_not_hide_a_guard(start, apps):
    daemon = start(pool_each(apps("ab"), [
        on("/Admin/**", pool="b"), on("/admin/**", pool="a", **DENY), {"pool": "a"}]))
    assert status_of(daemon, "/Admin/x", "/ADMIN/x") == [200, 400]


def test_case_does_not_get_round_an_applications_paths(routed):
    daemon = routed([on("/v1/**", auth="api_key")], applications=application(paths="/v1/orders/**"))
    assert status_of(daemon, "/V1/secret", "/v1/SECRET", "/v1/orders/A1", **KEY) == [400, 403, 200]


def test_a_key_that_another_reading_needs_is_used_and_its_limits_are_charged(routed, app):
    daemon = routed([on("/v1/**", auth="api_key")], applications=application(limits="own"),
                    limits={"own": {"key": "application", "rate": "2/h"}})
    assert status_of(daemon, "/v1;a/x", "/V1/x", "/v1/x", **KEY) == [200, 200, 429]
    assert [(request["X-Evenkeel-Application"], request["X-API-Key"])
            for request in app.requests] == [("shop", None)] * 2


@pytest.mark.parametrize("has_default", [True, False], ids=["default pool", "no other route"])
def test_without_a_guard_dots_within_a_name_are_forwarded(start, apps, has_default):
    daemon = start(pool_each(apps("ab"), [on("/repos/*/diff/**", pool="a"),
                                          *[{"pool": "b"}] * has_default]))
    assert status_of(daemon, "/repos/a%2Fb/diff/x..y", "/repos/a%2Fb/diff/x%2520y",
                     "/repos/a/diff/x%2F..%2Fy") == [200] * 3


@pytest.mark.parametrize("rest, status", [
    pytest.param([], 400, id="to no route"),
    pytest.param([{"pool": "b"}], 400, id="to another pool"),
    pytest.param([{"pool": "a"}], 200, id="to the same pool"),
])
def test_a_hidden_dot_segment_may_not_reach_what_no_route_sends_there(start, apps, rest, status):
    daemon = start(pool_each(apps("ab"), [on("/public/**", pool="a"), *rest]))
    assert status_of(daemon, "/public/..%2Fprivate") == [status]


@pytest.mark.parametrize("path, status", [
    pytest.param("/public/a/..;/../private", 400, id="hidden dots"),
    pytest.param("/public/a/..%2F..%2Fb/../private", 400, id="escaped slashes"),
    pytest.param("/public/;/../private", 400, id="a parameter alone"),
    pytest.param("/public/%2F/b/%2e%2e/../private", 400, id="a slash alone"),
    pytest.param("/public/%252e/../private", 400, id="a dot escaped twice"),
    pytest.param("/public/a;b/../c", 200, id="staying within the route"),
    pytest.param("/other/../public/a;b/c/../d", 200, id="plain segments"),
])
def test_a_segment_that_dots_remove_may_not_lead_out_of_the_route(start, apps, path, status):
    daemon = start(pool_each(apps("a"), [on("/public/**", pool="a")]))
    assert status_of(daemon, path) == [status]


@pytest.mark.parametrize("key", ["client_ip", "path"])
def test_every_reading_of_a_limited_path_is_charged_to_its_limit(routed, key):
    daemon = routed([on("/login", limits="login")], limits={"login": {"key": key, "rate": "4/h"}})
    paths = ["/login/", "/login;jsessionid=0A1B", "/LOGIN", "/login"]
    assert status_of(daemon, *paths, *paths, "/other/") == [200] * 4 + [429] * 4 + [200]


def test_a_path_with_too_many_readings_is_charged_to_every_limit(routed):
    daemon = routed([on("/login", limits="login")],
                    limits={"login": {"key": "path", "rate": "1/h"}})
    assert status_of(daemon, ODD * 300, ODD * 301) == [200, 429]


def test_a_path_with_too_many_readings_does_not_pass_a_guard(routed):
    response = fetch(routed([on("/admin", **DENY)]).address, ODD * 300)
    assert response.status == 400 and "too many readings" in response.text


def test_readings_with_more_limits_than_a_request_can_hold_are_refused(routed):
    limits = {f"l{n}": {"key": "global", "rate": "9/s"} for n in range(32)}
    paths = ["/a/b", "/a%2Fb", "/a/b%00", "/a%2Fb%00"]
    daemon = routed([on(path, limits=list(limits)[8 * n:8 * n + 8])
                     for n, path in enumerate(paths)], limits=limits)
    assert status_of(daemon, "/a%2Fb", "/a%2Fb%00") == [200, 400]


def test_replace_prefix_changes_nothing_in_the_rest_but_dot_segments(routed, app):
    daemon = routed([{"replace_prefix": {"from": "/media", "to": "/"}}])
    status_of(daemon, "/media/bucket//key", "/media/fit/https://a.test/b?c=//", "/media/a/../b//")
    assert [request.target for request in app.requests] == [
        "/bucket//key", "/fit/https://a.test/b?c=//", "/b//"]


@pytest.mark.parametrize("prefix, path", [
    pytest.param({"from": "/api", "to": "/"}, "/api//host/admin", id="read as a host"),
    pytest.param({"from": "/api", "to": "/pub"}, "/api/..%2Fapi/x", id="out and back in"),
    pytest.param({"from": "/", "to": "/pub"}, "/..%2Fx", id="above the root"),
])
def test_the_path_is_read_as_the_backend_gets_it_after_replace_prefix(routed, prefix, path):
    daemon = routed([on("/api/admin", **DENY), {"replace_prefix": prefix}])
    assert status_of(daemon, path) == [400]


def test_a_regex_may_start_with_options(routed):
    daemon = routed([on_regex("(*UTF)^/x/.*$", **DENY), on_regex("(*UTF)a.$", **DENY)])
    assert status_of(daemon, "/ba%C3%A9", "/b", "/x/%FF", "/b%FF") == [403, 200, 403, 200]


def test_ordinary_paths_pass_many_guards_that_no_literal_text_rules_out(routed):
    daemon = routed([on_regex(f"^/(area-{n}|zone-{n})/", **DENY) for n in range(1000)])
    assert status_of(daemon, "/fit/https://a.test/b%2520c.png", "/files/a%2Fb/", "/zone-9%2Fa") == [
        200, 200, 400]


@pytest.mark.large
@pytest.mark.parametrize("guarded", [[], [998], range(1000)], ids=["open", "one guard", "guards"])
@pytest.mark.parametrize("pattern", ["^/area-{}/[0-9]+$", "/area-{}/[0-9]+$",
                                     "^/(area-{0}|zone-{0})/"],
                         ids=["anchored", "unanchored", "alternatives"])
def test_no_path_costs_twenty_times_a_plain_one(routed, pattern, guarded):
    """Cost is the daemon's CPU time, the least of five runs, which other load hardly changes."""
    daemon = routed([on_regex(pattern.format(n), **(DENY if n in guarded else {}))
                     for n in range(1000)])
    with connect(daemon.address) as client:
        def cost(path):
            before = daemon.cpu_seconds()
            ask(client, path)
            daemon.ask("requests")
            return daemon.cpu_seconds() - before

        # Running every guard on every interpretation of the path is more work than is allowed.
        must_run_every_guard = "|" in pattern and len(guarded) > 1
        assert ask(client, ODD).status == (400 if must_run_every_guard else 200)
        paths = ["/plain/path", ODD, ODD.upper(), ODD * 48, "/A" * 8000 + "/",
                 "/" + "%C3%84" * 2600 + ";x/%2F/", "".join(f"/area-{n}" for n in range(1000))]
        plain, *others = map(min, zip(*([cost(path) for path in paths] for _ in range(5))))
    assert max(others) < plain * (100 if IS_SANITIZED else 20)  # a sanitizer does not slow PCRE2
