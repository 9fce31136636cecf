"""What a route changes in a URL on its way to the backend, and in the response on its way back."""
import hashlib

from harness.cache import FRESH, FROM_ORIGIN, assert_sources, cached
from harness.cases import assert_cases
from harness.net import wait_until
from harness.php import FastCgiApp, fastcgi
from harness.servers import http_answer
from harness.web import fetch, pool_each, web

TRUSTING = {"trusted_proxies": "127.0.0.9"}


def rewriting(regex, target, **more):
    return {"match": {"path_regex": regex}, "rewrite": target, **more}


def target_at(app, daemon, **options):
    """Returns a function that gives the target that `app` got, or else the status."""
    def send(target):
        app.requests.clear()
        status = fetch(daemon.address, target, **options).status
        return app.requests[0].target if app.requests else status
    return send


def test_a_rewrite_makes_the_backends_path_and_query(start, apps):
    app, = apps("a")
    daemon = start(web([app], {"routes": [
        rewriting(r"^/u/(?<id>[^/]+)$", "/users?id=${match.id}"),
        rewriting("^/files/(.*)", "/data/${match.1}"),
        rewriting("^/bare", "/plain?"),
        rewriting("^/whole", "/app${request.uri}"),
        rewriting("^/get", "/data/${request.param.a}${request.param.b}/x?"),
        rewriting("^/twice", "/${request.path}${request.path}")]}))
    assert_cases(target_at(app, daemon), {
        "a group": ("/u/42", "/users?id=42"),
        "the client's query follows": ("/u/42?a=%2F&b", "/users?id=42&a=%2F&b"),
        "and overrides nothing": ("/u/42?id=1&%49D=2&id[]=3&a=4", "/users?id=42&a=4"),
        "nor after ; or with a NUL": ("/u/42?a;id=1&id%00x=2&b;c", "/users?id=42&b;c"),
        "a group adds no parameter": ("/u/1&admin=1", "/users?id=1%26admin%3D1"),
        "slashes and escapes": ("/files/a/b%2Fc%20d%25?x", "/data/a/b%2Fc%20d%25?x"),
        "a group adds no query": ("/files/a%3Fb%23c", "/data/a%3Fb%23c"),
        "a final ? drops the query": ("/bare?a=1", "/plain"),
        "dots stay within the path": ("/../x/../whole/%61?b", "/app/whole/%61?b"),
        "a hidden climb": ("/files/..%2Fsecret", 400),
        "a parameter is one segment": ("/get?a=b/c", "/data/b%2Fc/x"),
        "a parameter climbs": ("/get?a=..", 400),
        "two values climb": ("/get?a=.&b=.", 400),
        "too long": ("/twice/" + "a" * 9000, 414)})


def test_the_groups_are_those_of_the_route_that_wins(start, apps):
    app, = apps("a")
    later = rewriting("^/(a)/", "/later/${match.1}")
    later["match"].update(host="test", path="/a/*")
    daemon = start(web([app], {"routes": [rewriting("^/a/(b)", "/first/${match.1}"), later]}))
    assert [target_at(app, daemon)(path) for path in ["/a/b", "/a/c"]] == ["/first/b", "/later/a"]


def test_guards_hold_for_the_rewritten_path(start, apps):
    app, = apps("a")
    config = web([app], {"routes": [
        rewriting("^/(?:en|de)(/.*)", "${match.1}"),
        {"match": {"path": "/admin/open"}},
        {"match": {"path": "/admin/**"}, "allow": "127.0.0.9"},
        {"match": {"path": "/**/secret"}, "respond": {"status": 404}},
        {"match": {"path": "/api/**"}, "auth": "api_key"},
        {"match": {"path": "/page", "query": {"debug": "*"}}, "deny": "127.0.0.0/8"},
        {"match": {"path_regex": "^/login/(?<user>.+)"}, "limits": "tries"},
        {"respond": {"status": 404}}]})
    config["limits"] = {"tries": {"rate": "1/h", "key": "user ${match.user}"}}
    config["applications"] = {"shop": {"key_sha256": hashlib.sha256(b"key").hexdigest()}}
    daemon = start(config)
    assert_cases(target_at(app, daemon), {
        "no guard but the last route": ("/en/page", "/page"),
        "a guarded path": ("/en/admin/users", 403),
        "an open path below it": ("/en/admin/open", "/admin/open"),
        "in capitals": ("/en/ADMIN", 403),
        "an escaped slash": ("/en/admin%2Fusers", 403),
        "a path parameter": ("/en/admin;x/users", 403),
        "plain dots": ("/en/../admin/users", 403),
        "a path that the rewriting route matches": ("/en/en/secret", 403),
        "a key": ("/en/api/orders", 401),
        "a query": ("/en/page?debug", 403),
        "a limit": ("/login/ann", "/login/ann"),
        "the same limit and key": ("/de/login/ann", 429),
        "another key": ("/de/login/bob", "/login/bob")})
    assert target_at(app, daemon, source="127.0.0.9")("/en/admin/users") == "/admin/users"
    assert target_at(app, daemon, headers={"X-API-Key": "key"})("/en/api/a") == "/api/a"


def test_a_route_for_any_path_guards_only_its_own_pool(start, apps):
    site, api = apps(["site", "api"])
    daemon = start(pool_each([site, api], [
        rewriting("^/api(/.*)", "${match.1}", pool="api"),
        rewriting("^/public(/.*)", "${match.1}", pool="site"),
        {"pool": "site", "allow": "127.0.0.9"}]))
    assert [fetch(daemon.address, path).status for path in ["/api/a", "/public/a"]] == [200, 403]


def test_a_redirect_and_a_mirror_get_the_rewritten_target(start, apps):
    app, shadow = apps("ab")
    config = pool_each([app, shadow], [
        rewriting("^/old/(.*)", "/new/${match.1}", redirect={"status": 301}),
        rewriting("^/(.*)", "/v2/${match.1}", pool="a", mirror="b")])
    config["pools"]["b"].update(balance="ketama", hash_key="k${match.1}")
    daemon = start(config)
    assert fetch(daemon.address, "/old/a?b")["Location"] == "http://test/new/a?b"
    fetch(daemon.address, "/a")
    wait_until(lambda: [request.target for request in shadow.requests] == ["/v2/a"])


def answering(app, daemon, name):
    """Returns a function that has `app` send a header, and gives what the client gets of it."""
    def send(value, target="/tool/page"):
        app.answer = lambda request: http_answer(headers={name: value})
        return fetch(daemon.address, target)[name]
    return send


def test_the_prefix_is_put_back_in_responses(start, apps):
    app, = apps("a")
    daemon = start(web([app], {"routes": [
        {"match": {"path": "/plain/**"}, "replace_prefix": {"from": "/plain", "to": "/"}},
        {"match": {"path": "/tool/**"},
         "replace_prefix": {"from": "/tool", "to": "/", "responses": True},
         "request_headers": {"set": {"Host": "inner:81"}}},
        {"replace_prefix": {"from": "/", "to": "/site", "responses": True}}]}))
    location = answering(app, daemon, "Location")
    assert_cases(location, {
        "a path": ("/login?next=/a#b", "/tool/login?next=/a#b"),
        "the root": ("/", "/tool/"),
        "it has the prefix": ("/tool/login", "/tool/login"),
        "it only looks so": ("/tools", "/tool/tools"),
        "relative": ("login", "login"),
        "the same site": ("https://TEST:443/login", "https://TEST:443/tool/login"),
        "no scheme": ("//test", "//test/tool/"),
        "the backend's Host": ("http://inner:81/login", "http://test/tool/login"),
        "the backend's address": (f"http://{app.address}/login", "http://test/tool/login"),
        "another port of it": ("http://127.0.0.1:1/login", "http://127.0.0.1:1/login"),
        "another site": ("http://test.example/login", "http://test.example/login"),
        "another port": ("http://test:9000/login", "http://test:9000/login")})
    assert location("/login", "/plain/page") == "/login"
    assert [location(path, "/page") for path in ["/site/a", "/other", "/site//evil.test"]] == [
        "/a", "/other", "/evil.test"]
    assert answering(app, daemon, "Content-Location")("/a") == "/tool/a"
    assert answering(app, daemon, "Refresh")("5; URL='/a'") == "5; URL='/tool/a'"
    assert_cases(answering(app, daemon, "Set-Cookie"), {
        "the root": ("a=1; path=/; Secure", "a=1; Path=/tool; Secure"),
        "below it": ("a=1; Path=/admin/", "a=1; Path=/tool/admin/"),
        "it has the prefix": ("a=1; Path=/tool", "a=1; Path=/tool"),
        "no path": ("Path=/", "Path=/"),
        "it must keep the root": ("__Host-a=1; Path=/; Secure", "__Host-a=1; Path=/; Secure")})


def test_a_backends_name_is_replaced_in_a_cached_response_too(start, origin):
    name = origin.address.replace("127.0.0.1", "localhost")
    origin.headers = {**FRESH, "Content-Location": f"http://{name}/b"}
    config = cached_with(origin, replace_prefix={"from": "/tool", "to": "/", "responses": True})
    config["pools"]["app"]["backends"] = [name]
    daemon = start(config)
    assert [fetch(daemon.address, "/tool/a")["Content-Location"] for _ in range(2)] == [
        "http://test/tool/b"] * 2
    assert origin.counts == {"/a": 1}


def test_the_backend_is_told_the_prefix_and_no_client_can_forge_it(start, origin):
    config = cached([origin], listener=TRUSTING)
    config["listeners"]["web"]["routes"][0]["replace_prefix"] = {
        "from": "/my%20tool/", "to": "/", "responses": True}
    daemon = start(config)
    for source in "127.0.0.5", "127.0.0.9":
        fetch(daemon.address, "/my%20tool/a", source=source,
              headers={"X-Forwarded-Prefix": "/outer", "X_Forwarded_Prefix": "/forged"})
    assert [[value for name, value in request.fields if "prefix" in name.lower()]
            for request in origin.requests] == [["/my%20tool"], ["/outer/my%20tool"]]
    origin.headers = {"Location": "/outer/my%20tool/b"}
    response = fetch(daemon.address, "/my%20tool/c", source="127.0.0.9",
                     headers={"X-Forwarded-Prefix": "/outer"})
    assert response["Location"] == "/outer/my%20tool/b"


def test_cookies_get_their_flags_domain_and_path(start, apps):
    app, = apps("a")
    edits = {
        "flags": {"http_only": True, "same_site": "lax"},
        "fewer": {"secure": False, "same_site": "off", "domain": "off"},
        "named": {"names": "sess*", "same_site": "strict", "path": "/app"},
        "moved": {"domain": {"from": "inner", "to": "site.test"},
                  "path": {"from": "/two", "to": "/"}}}
    daemon = start(web([app], {"cookies": {"secure": True}, "routes": [
        {"match": {"path": f"/{name}"}, "cookies": each} for name, each in edits.items()]}))
    send = answering(app, daemon, "Set-Cookie")
    assert_cases(lambda case: send(case[1], case[0]), {
        "the listener's": (("/", "secure=1;"), "secure=1; Secure"),
        "no flag twice": (("/flags", "a=1; samesite=None; SECURE; SameSite=Strict"),
                          "a=1; SameSite=Lax; Secure; HttpOnly"),
        "removed": (("/fewer", "a=1; Domain=inner; Secure; SameSite=Lax"), "a=1"),
        "by name": (("/named", "session=1"), "session=1; Secure; Path=/app; SameSite=Strict"),
        "another name": (("/named", "a=1"), "a=1; Secure"),
        "moved": (("/moved", "a=1; Domain=.Inner; Path=/two/a"),
                  "a=1; Domain=site.test; Path=/a; Secure"),
        "not moved": (("/moved", "a=1; Domain=other; Path=/twofold"),
                      "a=1; Domain=other; Path=/twofold; Secure")})
    app.answer = lambda request: http_answer(headers={"Set-Cookie": "a=1", "set-cookie": "b=2"})
    assert fetch(daemon.address).all("Set-Cookie") == ["a=1; Secure", "b=2; Secure"]


def cached_with(origin, rules=None, **route):
    config = cached([origin], rules=rules)
    config["listeners"]["web"]["routes"][0].update(route)
    return config


def test_a_value_that_the_origin_is_sent_splits_the_cache(start, origin):
    daemon = start(cached_with(
        origin, request_headers={"set": {
            "X-Tenant": "${request.header.A}${request.header.B}", "X-Trace": "${request.id}",
            "X-Forwarded-Client": "${client.ip}", "X-Port": "${client.port}"}},
        response_headers={"set": {"X-You": "${client.ip}"}}))

    def send(case):
        response = fetch(daemon.address, source=case[0], headers=case[1])
        assert response["X-You"] == case[0]
        return response.text
    assert_sources(send, {
        "one tenant": (("127.0.0.5", {"A": "x"}), FROM_ORIGIN),
        "another": (("127.0.0.5", {"A": "y"}), FROM_ORIGIN),
        "none": (("127.0.0.5", {}), FROM_ORIGIN),
        "another client of the first": (("127.0.0.6", {"A": "x"}), "one tenant")})


def test_vary_splits_the_cache_by_the_clients_address(start, origin):
    origin.headers = {**FRESH, "Vary": "X-Client"}
    daemon = start(cached_with(origin, request_headers={"set": {"X-Client": "${client.ip}"}}))
    assert_sources(lambda source: fetch(daemon.address, source=source).text, {
        "one": ("127.0.0.5", FROM_ORIGIN),
        "another": ("127.0.0.6", FROM_ORIGIN),
        "the first again": ("127.0.0.5", "one")})


def test_each_rewritten_target_is_stored_apart_and_purged_by_the_clients_url(start, origin):
    daemon = start(cached_with(origin, {"purge_from": "127.0.0.0/8"},
                               rewrite="/${request.header.Lang:-en}${request.path}"))

    def ask_for_all():
        for headers in {}, {"Lang": "de"}, {"Lang": "en"}, {"Lang": "de"}:
            fetch(daemon.address, "/a", headers=headers)
        return dict(origin.counts)
    assert ask_for_all() == {"/en/a": 1, "/de/a": 1}
    assert fetch(daemon.address, "/a", "PURGE").text == "purged 2 objects\n"
    assert ask_for_all() == {"/en/a": 2, "/de/a": 2}


def test_ignored_parameters_reach_neither_the_key_nor_the_origin(start, origin):
    daemon = start(cached_with(origin, {"ignore_params": ["utm_*", "gclid"],
                                        "purge_from": "127.0.0.0/8"}))
    for query in "utm_a=1&id=1", "id=1", "id=1&%75tm_b=2;x=y&gclid", "id=2&gclid2=", "utm_=":
        fetch(daemon.address, f"/a?{query}")
    assert origin.counts == {"/a?id=1": 1, "/a?id=2&gclid2=": 1, "/a": 1}

    assert fetch(daemon.address, "/a?utm_z=9", "PURGE").text == "purged 1 object\n"
    assert daemon.ask("cache purge edge url http://test/a?id=2&gclid2=&gclid=1") == (
        "purged 1 object\n")
    fetch(daemon.address, "/a?id=1&utm_a=1", "POST")
    assert origin.requests[-1].target == "/a?id=1&utm_a=1"
    assert fetch(daemon.address, "/a?id=1").text == "2"


def test_a_fastcgi_script_sees_only_what_the_cache_keys_by(start, own):
    app = own(FastCgiApp("a"))
    app.answer = lambda request: request.answer(b"Cache-Control: max-age=3600\n\nhi")
    config = fastcgi([app], site={"script": "index.php",
                                  "params": {"TENANT": "${request.header.Tenant}"}})
    config["listeners"]["web"]["routes"] = [{"cache": {"name": "edge", "ignore_params": "utm_*"}}]
    daemon = start({**config, "caches": {"edge": {}}})
    for headers in {"Tenant": "x"}, {"Tenant": "x"}, {}:
        fetch(daemon.address, "/a?utm_a=1&b", headers=headers)
    assert [[request.params.get(name) for name in ["REQUEST_URI", "QUERY_STRING", "TENANT"]]
            for request in app.requests] == [["/a?b", "b", "x"], ["/a?b", "b", None]]
