"""Routes within a route. The outer route is to them what a listener is to its routes."""
import hashlib
import itertools
import json
import os

import jsonschema
import pytest
import yaml

from harness.cases import assert_cases
from harness.daemon import evenkeel, one_pool
from harness.net import connect, free_address, greet, wait_until
from harness.servers import ManualServer, http_answer
from harness.tls import secure
from harness.web import ask, fetch, pool_each, read_response, request_bytes

pytestmark = pytest.mark.one_thread

INSIDER, OUTSIDER = "127.0.0.8", "127.0.0.20"
APPLICATIONS = {"app": {"key_sha256": hashlib.sha256(b"key").hexdigest()}}


def at(path, **settings):
    return {"match": {"path": path}, **settings}


def site(host, *routes, **settings):
    return {"match": {"host": host}, **settings, "routes": list(routes)}


def saying(body):
    return {"respond": {"body": body}}


def visit(daemon, url, headers=None, **options):
    host, slash, path = url.partition("/")
    return fetch(daemon.address, slash + path, headers={"Host": host, **(headers or {})}, **options)


def answer(daemon, url, **options):
    response = visit(daemon, url, **options)
    return response.text if response.status == 200 else response.status


@pytest.mark.parametrize("listener, rest", [({}, 404), ({"pool": "c"}, "c")], ids=["404", "pool"])
def test_a_request_stays_within_its_outer_route(start, apps, folder, listener, rest):
    (folder / "www/static").mkdir(parents=True)
    (folder / "www/static/a.txt").write_text("file")
    config = pool_each(apps("abc"), [
        site(["a.test", "*.a.test"], {"match": {"host": "www.a.test"}, **saying("www")},
             at("/b", pool="b"), at("/plain", max_body=1), at("/static/**", files="www"), pool="a"),
        site("bare.test", at("/b", pool="b")),
        site("own.test", at("/b", pool="b"), **saying("own")),
        site("split.test", at("/plain"), split={"a": 0, "b": 1}),
        at("/app/**", pool="a", routes=[
            at("/app/b", pool="b"), {"match": {"path_regex": r"\.css$"}, **saying("style")}]),
        {"match": {"path_regex": r"^/u/(\d+)", "header": {"X-Beta": "1"}, "client": INSIDER},
         "routes": {"match": {"method": "GET"}, **saying("user ${match.1}")}},
        saying("later")])
    config["listeners"]["web"].update(listener)
    daemon = start(config)
    assert_cases(lambda url: answer(daemon, url), {
        "an inner route": ("a.test/b", "b"),
        "the outer pool is the default": ("a.test/plain", "a"),
        "and so is a split": ("split.test/plain", "b"),
        "and takes the rest": ("x.a.test/other", "a"),
        "a narrower host": ("www.a.test/b", "www"),
        "a file": ("a.test/static/a.txt", "file"),
        "a missing file goes to no inherited pool": ("a.test/static/b.txt", 404),
        "the outer route's own action": ("own.test/other", "own"),
        "no action, and no later site": ("bare.test/app/b", rest),
        "another host": ("c.test/b", "later"),
        "a narrower path": ("c.test/app/b", "b"),
        "a regex within the outer path": ("c.test/app/x.css", "style"),
        "a regex outside it": ("c.test/x.css", "later"),
    })
    assert [answer(daemon, "c.test/u/7", source=source, method=method, headers={"X-Beta": beta})
            for source, method, beta in [(INSIDER, "GET", 1), (INSIDER, "DELETE", 1),
                                         (OUTSIDER, "GET", 1), (INSIDER, "GET", 0)]
            ] == ["user 7", rest, "later", "later"]


def test_edits_go_from_the_listener_inwards(start, apps):
    def edits(level, **cookies):
        headers = {"add": {"X-Trail": level}, "set": {"X-Last": level}}
        return {"request_headers": headers, "response_headers": headers, "cookies": cookies}

    def trail(url):
        response = visit(daemon, url)
        assert response.all("X-Trail") == app.requests[-1].all("X-Trail")
        assert response["X-Last"] == app.requests[-1]["X-Last"] == response.all("X-Trail")[-1]
        return " ".join(response.all("X-Trail")), response["Set-Cookie"]
    app, = apps("a")
    app.answer = lambda request: http_answer(headers={"Set-Cookie": "id=1"})
    daemon = start(pool_each([app], [
        site("a.test", at("/own", **edits("inner", path={"from": "/l/o", "to": "/l/o/i"})),
             at("/plain"), pool="a", **edits("outer", path={"from": "/l", "to": "/l/o"})),
        site("page.test", saying("${request.header.X-Name}"),
             response_headers={"set": {"Content-Type": "text/html"}}),
        site("group.test", {"match": {"path_regex": r"^/(?<id>\d+)"}}, pool="a",
             response_headers={"set": {"X-Id": "${match.id}"}}),
        {"pool": "a"}], **edits("listener", path="/l")))
    assert_cases(trail, {
        "all three": ("a.test/own", ("listener outer inner", "id=1; Path=/l/o/i")),
        "none of its own": ("a.test/plain", ("listener outer", "id=1; Path=/l/o")),
        "no inner route": ("a.test/", ("listener outer", "id=1; Path=/l/o")),
        "another site": ("b.test/own", ("listener", "id=1; Path=/l")),
    })
    assert answer(daemon, "page.test/", headers={"X-Name": "<b>"}) == "&lt;b&gt;"
    assert visit(daemon, "group.test/42")["X-Id"] == "42"


def test_the_nearest_setting_wins(start, apps, folder):
    def settings_at(url):
        response = visit(daemon, url, {"Accept-Encoding": "gzip"})
        refusals = [visit(daemon, url, method="POST", body=b"x" * size) for size in (15, 25, 35)]
        return response["Content-Encoding"], [each.text for each in refusals if each.status == 413]
    app, = apps("a")
    app.answer = lambda request: http_answer(200, "a" * 4000, {"Content-Type": "text/plain"})
    for level in ("listener", "outer", "inner"):
        (folder / f"{level}.txt").write_text(level)
    daemon = start({"access_log": {"path": "access.log", "format": "json"}, **pool_each([app], [
        site("a.test", at("/plain"),
             at("/own", max_body=30, compress="off", priority="low",
                error_pages={413: "inner.txt"}),
             name="a", pool="a", max_body=20, compress="gzip", priority="high",
             error_pages={413: "outer.txt"}),
        site("b.test", at("/plain"), name="b", pool="a"),
    ], max_body=10, error_pages={413: "listener.txt"})})
    assert_cases(settings_at, {
        "the inner route's": ("a.test/own", (None, ["inner"])),
        "the outer route's": ("a.test/plain", ("gzip", ["outer"] * 2)),
        "the listener's": ("b.test/plain", (None, ["listener"] * 3)),
    })
    log = folder / "access.log"
    wait_until(lambda: log.read_text().count("\n") == 12)
    assert {(entry["route"], entry.get("priority", "normal"))
            for entry in map(json.loads, log.read_text().splitlines()) if entry["status"] == 200
            } == {("a.1", "high"), ("a.2", "low"), ("b.1", "normal")}


def test_timeouts_and_buffering_are_inherited(start, apps, own):
    app, = apps("a")
    config = pool_each([app], [site(
        "test", at("/silent", pool="silent"), at("/whole"),
        at("/stream", buffer={"request": "off"}),
        pool="a", timeouts={"response": "300ms", "body": "300ms"}, buffer={"request": "all"},
    )], buffer={"request": "off"})
    config["pools"]["silent"] = {"backends": own(ManualServer()).address,
                                 "timeouts": {"response": "off"}}
    daemon = start(config)
    assert fetch(daemon.address, "/silent").status == 504
    for path, length in [("/whole", "2"), ("/stream", None)]:
        with connect(daemon.address) as client:
            client.sendall(request_bytes(path, "POST", {"Transfer-Encoding": "chunked"})
                           + b"2\r\nhi\r\n0\r\n\r\n")
            assert read_response(client).status == 200
        assert app.requests[-1]["Content-Length"] == length
    with connect(daemon.address) as client:
        client.sendall(request_bytes("/whole", "POST", {"Content-Length": 2}))
        assert read_response(client).status == 408


# Each guard, with the status of a refusal and a request that passes.
GUARDS = {
    "allow": ({"allow": "127.0.0.8/30"}, 403, {"source": INSIDER}),
    "deny": ({"deny": OUTSIDER}, 403, {"source": INSIDER}),
    "auth": ({"auth": "api_key"}, 401, {"source": OUTSIDER, "headers": {"X-API-Key": "key"}}),
    "limits": ({"limits": "once"}, 429, {"source": INSIDER}),
}


@pytest.mark.parametrize("guard, refusal, welcome", GUARDS.values(), ids=GUARDS)
def test_an_outer_guard_holds_for_every_inner_route_and_spelling(start, apps, folder, guard,
                                                                 refusal, welcome):
    def inner_routes(under):
        return [at(f"{under}/plain"), at(f"{under}/wider", allow="127.0.0.0/8", limits="wide"),
                at(f"{under}/text", **saying("text")), at(f"{under}/file", files="www"),
                at(f"{under}/cached", cache="edge"), at(f"{under}/moved", rewrite="/elsewhere")]
    (folder / "www/admin").mkdir(parents=True)
    for path in ("www/file", "www/admin/file"):
        (folder / path).write_text("secret")
    app, = apps("a")
    daemon = start({
        **pool_each([app], [
            site("a.test", *inner_routes(""), pool="a", **guard),
            at("/admin/**", routes=inner_routes("/admin"), pool="a", **guard),
            {"match": {"path_regex": "^/go/(.*)"}, "rewrite": "/admin/${match.1}", "pool": "a"},
            {"pool": "a"}]),
        "applications": APPLICATIONS, "caches": {"edge": {}},
        "limits": {"once": {"key": "global", "rate": "1/d", "burst": 1, "exempt": INSIDER},
                   "wide": {"key": "global", "rate": "1000/s"}}})
    names = ["plain", "wider", "text", "file", "cached", "moved", "other"]
    plain = [f"{where}/{name}" for where in ("a.test", "b.test/admin") for name in names]
    assert {url: visit(daemon, url, **welcome).status for url in plain} == dict.fromkeys(plain, 200)
    visit(daemon, "a.test/", source=OUTSIDER)  # spends the limit
    app.requests.clear()

    def statuses(places):
        return {f"{place}{name}": visit(daemon, place + name, source=OUTSIDER).status
                for place, name in itertools.product(places, names)}
    direct = statuses(["a.test/", "A.TEST.:80/", "a.test//", "a.test/x/..%2f", "b.test/admin/",
                       "b.test/%61dmin/", "b.test/x/../admin/", "b.test/go/"])
    assert direct == dict.fromkeys(direct, refusal)
    ambiguous = statuses(["b.test/ADMIN/", "b.test/admin%2f", "b.test/admin;x/", "b.test/admin\\",
                          "b.test/x/..%2fadmin/", "b.test/x/..;/admin/"])
    assert ambiguous == dict.fromkeys(ambiguous, 429 if refusal == 429 else 400)
    assert app.requests == []
    assert answer(daemon, "b.test/plain", source=OUTSIDER) == "a"


def test_inner_rules_add_up_and_auth_overrides(start, apps):
    daemon = start({**pool_each(apps("a"), [
        site("rules.test", at("/", deny="127.0.0.10"), pool="a", deny="127.0.0.9"),
        site("key.test", at("/open/**", auth="none"), at("/shut"), pool="a", auth="api_key"),
        site("limit.test", at("/inner", limits=["inner", "outer"]), at("/plain"), pool="a",
             limits="outer"),
    ]), "applications": APPLICATIONS, "limits": {
        "outer": {"key": "global", "rate": "1/d", "burst": 3},
        "inner": {"key": "global", "rate": "1/d", "burst": 1}}})
    assert [answer(daemon, "rules.test/", source=f"127.0.0.{n}") for n in (8, 9, 10)
            ] == ["a", 403, 403]
    assert [answer(daemon, f"key.test/{path}") for path in ("open/x", "shut", "open/..%2fshut")
            ] == ["a", 401, 400]
    assert [answer(daemon, f"limit.test/{path}") for path in ("inner", "inner", "plain", "", "")
            ] == ["a", 429, "a", "a", 429]


def test_a_hidden_dot_segment_does_not_skip_an_outer_route_s_edits(start, apps):
    daemon = start(pool_each(apps("a"), [
        at("/app/**", routes=[at("/app/a/**"), at("/app/b/**")], pool="a",
           request_headers={"remove": "X-User"}),
        at("/open/**", pool="a")]))
    assert answer(daemon, "test/app/a/..%2fb/x") == "a"
    assert answer(daemon, "test/open/..%2fapp/b/x") == 400


def test_the_outer_route_s_edits_are_part_of_the_cache_key(start, origin):
    def config(version):
        edits = {"set": {"X-Version": version, "X-Team": "${request.header.Team}"}}
        return {"caches": {"edge": {}}, **pool_each([origin], [site(
            "test", at("/page", cache={"name": "edge", "purge_from": "127.0.0.1"}), pool="origin",
            request_headers=edits)], bind=address)}

    def page(team):
        return answer(daemon, "test/page", headers={"Team": team})
    address = free_address()
    daemon = start(config("1"))
    assert [page("red"), page("blue"), page("red")] == ["1", "2", "1"]
    daemon.config["listeners"] = config("2")["listeners"]
    daemon.reload()
    assert [page("red"), page("red")] == ["3", "3"]
    assert visit(daemon, "test/page", method="PURGE").status == 200
    assert page("red") == "4"


def test_an_inner_route_hides_the_scripts_of_the_outer_pool(start, folder):
    (folder / "www").mkdir()
    for name in ("a.php", "a.txt"):
        (folder / "www" / name).write_text("text")
    config = pool_each([], [site("test", {"files": "www"}, pool="php")])
    config["pools"]["php"] = {"backends": free_address(), "protocol": "fastcgi",
                              "fastcgi": {"root": "/srv"}}
    daemon = start(config)
    assert [answer(daemon, "test/a.txt"), answer(daemon, "test/a.php")] == ["text", 404]


def test_a_connection_for_another_site_is_misdirected(start, authority):
    def status(server_name, host):
        with secure(daemon.address, authority.client_context(), server_name) as client:
            return ask(client, "/in", headers={"Host": host}).status
    authority.issue("both", "*.site.test")
    daemon = start({"listeners": {"web": {
        "bind": free_address(), "mode": "http",
        "tls": {"certificates": {"cert": "both.pem", "key": "both.key"}},
        "routes": [{"match": {"sni": f"{name}.site.test"}, "routes": at("/in", **saying(name))}
                   for name in "ab"]}}})
    assert [status("a.site.test", f"{name}.site.test") for name in "ab"] == [200, 421]


def test_connections_are_routed_in_the_same_way(start, greeters):
    a, b, c = greeters("abc")
    config = one_pool([c], {"routes": [{
        "match": {"client": "127.0.0.8/30"}, "deny": "127.0.0.9", "pool": "a",
        "routes": [{"priority": "high"}]},
        {"match": {"client": OUTSIDER}, "routes": {"pool": "b"}}]})
    config["pools"].update(a={"backends": a.address}, b={"backends": b.address})
    daemon = start(config)
    assert [greet(daemon.address, f"127.0.0.{n}") for n in (8, 9, 20, 1)] == ["a", None, "b", "c"]


def test_a_reload_lists_each_change_where_it_is_written(start, folder):
    def write_site(*routes, **settings):
        (folder / "shop.yaml").write_text(yaml.safe_dump({"listeners": {"web": {"routes": [
            site("shop.test", at("/a", **saying("a")), *routes, **settings)]}}}))
    write_site(max_body="1KiB", timeouts={"body": "${WAIT}"})
    daemon = start({"include": "shop.yaml", "access_log": "access.log", "listeners": {"web": {
        "bind": free_address(), "mode": "http", "routes": saying("nobody")}}},
        env={**os.environ, "WAIT": "90s"})
    write_site(at("/b", name="b", **saying("b")), max_body="2KiB", timeouts={"body": "5s"})
    assert sorted(daemon.reload().splitlines()[1:]) == [
        f"listeners.web.routes.shop.yaml#1.{change}"
        for change in ("max_body: 1024 -> 2048", "routes.b: added", "timeouts.body: changed")]
    assert [answer(daemon, f"shop.test/{path}") for path in "abc"] == ["a", "b", 404]
    wait_until(lambda: all(f'"shop.yaml#1{name}"' in (folder / "access.log").read_text()
                           for name in (".1", ".b", "")))


def with_routes(*routes, mode="http"):
    limits = ", ".join(f"l{n}: {{rate: 1/s, key: global}}" for n in range(9))
    return (f"listeners:\n  web:\n    bind: 127.0.0.1:8080\n    mode: {mode}\n    routes:\n"
            + "".join(f"      - {route}\n" for route in routes)
            + f"pools: {{a: {{backends: 127.0.0.1:9001}}}}\nlimits: {{{limits}}}\n"
            + f"caches: {{edge: {{}}}}\napplications: {json.dumps(APPLICATIONS)}\n")


NOT_INHERITED = {"cache": "edge", "rewrite": "/x", "mirror": "a", "bandwidth": "1MiB",
                 "replace_prefix": "{from: /a, to: /}", "accel_redirect": "{/p: /usr/share}"}
SITE = "{match: {host: a}, pool: a, routes: [{match: {path: /x}}, {match: {path: /y}}]}"
PROBLEMS = {
    **{key: ([f"{{pool: a, {key}: {value}, routes: {{match: {{path: /x}}}}}}"],
             f"{key} is not inherited") for key, value in NOT_INHERITED.items()},
    "three levels": (["{pool: a, routes: {routes: {pool: a}}}"], "routes nest only one level"),
    "another host": (["{match: {host: '*.a'}, routes: {match: {host: [x.a, a]}, pool: a}}"],
                     "this host is not within the outer route's, on line 6"),
    "a relative path": (["{match: {path: /a/**}, routes: {match: {path: /b/**}, pool: a}}"],
                        "this path is not within the outer route's"),
    "a key of both": (["{match: {method: GET}, routes: {match: {method: GET}, pool: a}}"],
                      "the outer route matches on method too"),
    "an invalid inner host": (["{match: {host: a}, routes: {match: {host: [[]]}, pool: a}}"],
                              "host takes one value"),
    "an inner route that is text": (["{match: {host: a}, routes: a}"], "expected the route's"),
    "sni without tls": (["{match: {sni: a}, routes: {pool: a}}"], "plain HTTP has no sni"),
    "no pool": (["{routes: {match: {path: /x}}}"], "this route does nothing"),
    "files are not inherited": (["{files: /usr/share, routes: {match: {path: /x}}}"],
                                "it inherits only a pool or a split"),
    "an unknown pool": (["{pool: b, routes: [{}, {}]}"], "unknown pool 'b'"),
    "nine limits": (["{pool: a, limits: [l0, l1, l2, l3, l4], routes: {limits: [l5, l6, l7, l8]}}"],
                    "at most 8 limits together"),
    "a name twice": (["{name: s, pool: a, routes: [{name: x}, {name: x}]}"], "name 's.x'"),
    "an unknown group": (["{pool: a, request_headers: {set: {A: '${match.1}'}}, routes: {}}"],
                         "no route's path_regex has that group"),
    "too much to copy": (
        [f"{{match: {{host: {[f'h{n}' for n in range(999)]}}}, pool: a, routes: {[{}] * 999}}}"],
        "come to over 1000000"),
    "a hidden site": ([SITE, SITE], "7:9: warning: this route can never match"),
    "a hidden inner route": (["{pool: a, routes: [{}, {match: {path: /x}}]}"],
                             "6:32: warning: this route can never match"),
    "a route behind a site": ([SITE, "{match: {host: a, path: /z}, pool: a}"],
                              "7:9: warning: this route can never match"),
    "a hidden action": (["{respond: {}, routes: {pool: a}}"],
                        "warning: this route's own action is never used"),
    "a way round a key": (["{pool: a, routes: {match: {path: /x}, auth: api_key}}"],
                          "warning: pool 'a' is guarded"),
}


@pytest.mark.parametrize("routes, message", PROBLEMS.values(), ids=PROBLEMS)
def test_check_reports_a_problem_once(check, routes, message):
    result = check(with_routes(*routes))
    assert [message in line for line in result.stderr.splitlines() if line.startswith("f.yaml")
            ] == [True], result.stderr
    assert result.returncode == (0 if "warning" in message else 1)


def test_an_inner_route_of_a_tcp_listener_takes_no_http_setting(check):
    assert "max_body is for HTTP" in check(
        with_routes("{pool: a, routes: {max_body: 1}}", mode="tcp")).stderr


def test_a_last_inner_route_may_take_the_rest_without_a_warning(check):
    result = check(with_routes(
        "{pool: a, routes: [{auth: api_key, accel_redirect: {/p: /usr/share}}]}"))
    assert (result.returncode, result.stderr) == (0, "")


def test_the_schema_takes_one_level():
    validator = jsonschema.Draft7Validator(json.loads(evenkeel("schema").stdout))
    assert_cases(lambda route: validator.is_valid(yaml.safe_load(with_routes(route))), {
        "one level": (SITE, True),
        "two levels": ("{routes: [{routes: [{pool: a}]}]}", False),
        "an unknown key": ("{routes: [{poll: a}]}", False),
    })
