"""FastCGI pools, in front of a backend that the tests script."""
import contextlib
import threading

import pytest

from harness import http2
from harness.cases import assert_cases
from harness.daemon import dead
from harness.net import connect, wait_until
from harness.php import OVERLOADED, STDERR, STDOUT, UNKNOWN_ROLE, FastCgiApp, fastcgi, record
from harness.web import chunk, fetch, read_response, request_bytes

FRONT = {"script": "index.php"}


@pytest.fixture
def app(own):
    return own(FastCgiApp("a"))


@pytest.fixture
def other(own):
    return own(FastCgiApp("b"))


def ask_until_reused(daemon, app):
    """Sends bursts of requests, until one goes on a connection that was kept."""
    def is_reused(client):
        for stream in [client.begin() for _ in range(30)]:
            assert client.whole(stream).body == b"a"
        return client.ask().body == b"a" and app.requests[-1].number > 1
    with contextlib.closing(http2.Client(daemon.address)) as client:
        wait_until(lambda: is_reused(client))


def test_odd_responses(start, app):
    daemon = start(fastcgi([app], site=FRONT, passive_health={"fall": "off"}))

    def run(answer):
        app.answer = answer
        try:
            response = fetch(daemon.address)
        except ConnectionError:
            return "cut"
        return response.status if response.status == 502 else (response.status, response.text)

    assert_cases(run, {
        "LF alone": (lambda it: it.answer(b"Status: 201\nA: b\n\nhi"), (201, "hi")),
        "a Location alone": (lambda it: it.answer(b"Location: /x\n\n"), (302, "")),
        "a byte a record": (lambda it: b"".join(it.output(bytes([c])) for c in b"A: b\r\n\r\nhi")
                            + it.end(), (200, "hi")),
        "another request's output": (lambda it: record(STDOUT, it.number + 1, b"\nsecret")
                                     + it.answer(b"\nhi"), (200, "hi")),
        "no END_REQUEST": (lambda it: it.output(b"\nhi"), "cut"),
        "given up midway": (lambda it: it.output(b"\nhi") + it.end(OVERLOADED), "cut"),
        "nothing": (lambda it: b"", 502),
        "no output": (lambda it: it.end(), 502),
        "half a head": (lambda it: it.answer(b"A: b\r\n"), 502),
        "too large a head": (lambda it: it.answer(b"A: " + b"b" * 70000 + b"\n\n"), 502),
        "a switch": (lambda it: it.answer(b"Status: 101\nUpgrade: x\n\n"), 502),
        "an unknown role": (lambda it: it.end(UNKNOWN_ROLE), 502),
        "HTTP": (lambda it: b"HTTP/1.1 400 Bad Request\r\n\r\n", 502),
    })
    daemon.wait_for_log("it is HTTP and not FastCGI; check the pool's protocol")


def test_a_post_moves_on_from_a_dead_and_an_overloaded_backend(start, app, other):
    app.answer = lambda request: request.end(OVERLOADED)
    daemon = start(fastcgi([dead("dead"), app, other], site=FRONT, balance="first"))
    assert fetch(daemon.address, method="POST", body=b"order").text == "b"
    assert [(each.params["CONTENT_LENGTH"], each.body) for each in other.requests] == [
        ("5", b"order")]
    assert daemon.backends()["a"]["failures"] == 1


def test_a_silent_backend_is_hedged_or_timed_out(start, app, other):
    done = threading.Event()
    app.answer = lambda request: done.wait() and b""
    daemon = start(fastcgi([app, other], site=FRONT, balance="first",
                           hedge={"after": "5ms", "budget": "100%"}))
    assert fetch(daemon.address).text == "b"
    daemon.pool.update(backends=[app.entry()], hedge=False, timeouts={"response": "20ms"})
    daemon.reload()
    assert fetch(daemon.address).status == 504
    done.set()


def test_a_cache_a_mirror_and_a_sticky_cookie_work(start, app, other):
    app.answer = lambda request: request.answer(b"Cache-Control: max-age=60\n\nstored")
    config = fastcgi([app], site=FRONT, listener={"routes": [
        {"match": {"path": "/cached"}, "cache": "edge"}, {"mirror": "shadow"}]})
    config["caches"] = {"edge": {"size": "1MiB"}}
    config["pools"]["shadow"] = fastcgi([other], "/shadow", FRONT)["pools"]["app"]
    daemon = start(config)
    assert [fetch(daemon.address, "/cached").text for _ in range(2)] == ["stored"] * 2
    assert [each.params["REQUEST_URI"] for each in app.requests] == ["/cached"]

    daemon.pool["fastcgi"]["root"] = "/srv/next"
    daemon.pool["sticky"] = {"cookie": "route"}
    daemon.reload()
    fetch(daemon.address, "/cached")
    assert app.requests[-1].params["DOCUMENT_ROOT"] == "/srv/next"
    response = fetch(daemon.address, "/x", "POST", body=b"copied")
    assert response["Set-Cookie"].startswith("route=")
    copy = wait_until(lambda: other.requests)[0]
    assert (copy.params["SCRIPT_FILENAME"], copy.body) == ("/shadow/index.php", b"copied")


def test_tls_to_the_backend(start, own, authority):
    app = own(FastCgiApp("a", authority.for_localhost().server_context()))
    daemon = start(fastcgi([app], site=FRONT, tls={"ca": str(authority.cert)},
                           health={"type": "http", "path": "/ping"}))
    assert fetch(daemon.address, method="PUT", body=bytes(300000)).text == "a"
    assert app.requests[-1].body == bytes(300000)
    assert app.requests[0].params["SCRIPT_NAME"] == "/ping"


def test_a_request_with_a_body_neither_reuses_nor_keeps_a_connection(start, app):
    daemon = start(fastcgi([app], site=FRONT))
    ask_until_reused(daemon, app)
    assert fetch(daemon.address, method="POST", body=b"x").text == "a"
    assert (app.requests[-1].number, app.requests[-1].keeps_conn) == (1, False)


def test_a_reload_changes_the_script(start, app):
    daemon = start(fastcgi([app], site=FRONT))
    daemon.pool["fastcgi"] = {"root": "/srv/x/../app/", "script": "bin/app.fcgi", "extensions": [],
                              "path_info": True, "params": {"SCRIPT_NAME": "", "HTTP_A": "ours"}}
    daemon.reload()
    fetch(daemon.address, "/a%20b/c.php", headers={"A": "theirs"})
    params = app.requests[0].params
    assert [params.get(name) for name in ["SCRIPT_FILENAME", "SCRIPT_NAME", "PATH_INFO", "HTTP_A"]
            ] == ["/srv/app/bin/app.fcgi", None, "/a b/c.php", "ours"]


def test_a_body_of_unknown_length_is_gathered_or_refused(start, app):
    daemon = start(fastcgi([app], site=FRONT, listener={"buffer": {"request": "off"}}))
    chunked = {"Transfer-Encoding": "chunked"}
    body = bytes(range(256)) * 8192
    with connect(daemon.address) as client:
        client.sendall(request_bytes("/", "POST", chunked) + chunk(body) + chunk(b""))
        assert read_response(client).status == 200
        client.sendall(request_bytes("/", "POST", {**chunked, "Connection": "Upgrade",
                                                   "Upgrade": "x"}) + chunk(b"a"))
        assert read_response(client).status == 411
    assert [(each.params["CONTENT_LENGTH"], each.body == body) for each in app.requests] == [
        (str(len(body)), True)]


def test_the_guards_of_other_routes_hold_for_the_script_that_runs(start, app):
    def guarded(path):
        return {"match": {"path": path}, "allow": "127.0.0.9"}
    daemon = start(fastcgi([app], site={**FRONT, "folders": ["/a", "/b", "/open"]}, listener={
        "routes": [{"match": {"path": "/api.php/public/**"}}, {"match": {"path": "/**/x.css"}},
                   {"match": {"path": "/go"}, "rewrite": "/admin.php/users"},
                   *map(guarded, ["/admin.php", "/api.php/**", "/a/index.php", "/b/", "/staff/**",
                                  "/100%25.php"])]}))

    def run(target):
        assert fetch(daemon.address, target, source="127.0.0.9").status == 200, target
        return fetch(daemon.address, target).status

    assert_cases(run, {
        "the script": ("/admin.php", 403),
        "with path info": ("/admin.php/x", 400),
        "with a final slash": ("/admin.php/", 400),
        "with a doubled slash": ("//admin.php", 403),
        "with an escaped dot": ("/admin%2Ephp", 403),
        "with all three": ("//admin%2Ephp/x", 400),
        "with a percent sign": ("/100%25.php/x", 400),
        "by a rewrite": ("/go", 403),
        "by an open route's ending": ("/api.php/x.css", 400),
        "a guarded index by its folder": ("/a/", 400),
        "a guarded folder by its index": ("/b/index.php", 400),
        "a guarded page by the front controller": ("/index.php/staff/users", 400),
        "and with an escaped slash": ("/index.php/staff%2Fusers", 400),
        "a part of a script that a route opens": ("/api.php/public/x", 200),
        "another script": ("/other.php/admin.php", 200),
        "another folder": ("/open/", 200),
        "another page": ("/index.php/shop", 200),
    })


def test_an_open_route_opens_no_script_of_a_guarded_pool(start, app):
    daemon = start(fastcgi([app], listener={"routes": [
        {"match": {"path": ["/", "/**/x.css", "/api.php/public/**"]}}, {"allow": "127.0.0.9"}]}))
    assert [fetch(daemon.address, path).status
            for path in ["/", "/api.php/public/a", "/admin.php/x.css"]] == [200, 200, 400]


def test_a_guard_on_the_front_controller_leaves_the_site_open(start, app):
    daemon = start(fastcgi([app], site=FRONT, listener={"routes": [
        {"match": {"path_regex": r"\.php$"}, "respond": {"status": 404}}]}))
    assert [fetch(daemon.address, path).status
            for path in ["/", "/shop", "/index.php", "/x.php/y"]] == [200, 200, 404, 400]


def test_stderr_is_rate_limited(start, app):
    app.answer = lambda request: (
        b"".join(record(STDERR, request.number, b"line %d" % n) for n in range(300))
        + request.answer(b"\nhi"))
    daemon = start(fastcgi([app], site=FRONT))
    assert fetch(daemon.address).text == "hi"
    daemon.wait_for_log("scripts write too much to stderr")
    assert daemon.log.count("stderr: line") == 100


@pytest.mark.one_thread
@pytest.mark.parametrize("mode, pool, message", [
    ("tcp", "protocol: fastcgi, fastcgi: /www", "this is a TCP listener; add 'mode: http'"),
    ("http", "protocol: fastcgi", "add 'fastcgi: {root: /var/www}'"),
    ("http", "fastcgi: /www", "add 'protocol: fastcgi'"),
    ("http", "health: {type: http, protocol: fastcgi}", "only a FastCGI pool can be checked"),
    ("http", "protocol: fastcgi, fastcgi: {script: a.php}", "has no 'root'"),
    ("http", "protocol: fastcgi, fastcgi: {root: /w, script: ../a.php}", "holds '..'"),
    ("http", "protocol: fastcgi, fastcgi: {root: /w, script: a/}", "names no file"),
    ("http", "protocol: fastcgi, fastcgi: {root: /w, index: a/b.php}", "holds a slash"),
    ("http", "protocol: fastcgi, fastcgi: {root: /w, extensions: php}", "such as .php"),
    ("http", "protocol: fastcgi, fastcgi: {root: /w, params: {CONTENT_LENGTH: 1}}", "frames"),
])
def test_check_names_the_cure(check, mode, pool, message):
    result = check(f"listeners: {{web: {{bind: 127.0.0.1:1, mode: {mode}, pool: app}}}}\n"
                   f"pools: {{app: {{backends: [127.0.0.1:2], {pool}}}}}\n")
    assert result.returncode == 1 and message in result.stderr
