"""`evenkeel explain`: what it reads, what it tells, and that it touches nothing."""
import fcntl
import hashlib
import socket

import pytest
import yaml

from harness.daemon import evenkeel
from harness.explain import explained, told
from harness.links import URL, add, linked
from harness.net import free_address, parse_address
from harness.web import fetch

POOLS = {"app": {"backends": ["127.0.0.1:9"]}}


@pytest.fixture
def write(folder):
    """`write(routes)` returns the path of a file whose listener 'web' has those routes."""
    def write_file(routes=(), listener=None, **top):
        web = {"bind": "127.0.0.1:8080", "mode": "http", "pool": "app", **(listener or {}),
               **({"routes": routes} if routes else {})}
        config = {"listeners": {"web": web}, "pools": POOLS, **top}
        (folder / "f.yaml").write_text(yaml.dump(config, Dumper=yaml.CSafeDumper, sort_keys=False))
        return folder / "f.yaml"
    return write_file


@pytest.fixture
def tls(authority):
    site = authority.issue("site", "shop.test")
    return {"certificates": [{"cert": str(site.cert), "key": str(site.key)}]}


def test_the_text_follows_a_request_from_the_listener_to_the_backend(folder):
    (folder / "f.yaml").write_text("""\
listeners:
  web:
    bind: :8080
    mode: http
    deny: [203.0.113.0/24]
    routes:
      - {name: beta, match: {header: {X-Beta: "1"}}, pool: app}
      - name: users
        match: {path_regex: '^/u/(?<id>\\d+)$'}
        rewrite: /users/${match.id}
        limits: [each]
        request_headers: {remove: [X-Forwarded-*, X-Re*]}
        pool: app
      - {name: late, match: {path: /u/*}, pool: app}
limits:
  each: {key: client_ip, rate: 10/m}
pools:
  app: {backends: [127.0.0.1:1, 127.0.0.1:2], balance: p2c}
""")
    result = evenkeel("explain", "-c", "f.yaml", "--from", "192.0.2.7", "shop.test:8080/u/7",
                      cwd=folder)
    assert (result.returncode, result.stderr, result.stdout) == (0, "", """\
listener         web, HTTP on :8080
client           192.0.2.7
route            not beta (f.yaml:7): there is no header X-Beta
                 users (f.yaml:8) matches
                 match.id is '7'
                 late (f.yaml:14) would match too, but comes later
rewrite          /u/7 becomes /users/7
access           the listener admits 192.0.2.7, which is not in deny
limits           each allows 10/m for client_ip 192.0.2.7; it refuses the excess
forwarded        adds X-Forwarded-For, X-Forwarded-Proto, X-Forwarded-Host, X-Real-IP, X-Request-Id
request_headers  removes X-Forwarded-For, X-Forwarded-Proto, X-Forwarded-Host, X-Real-IP, \
X-Request-Id
pool             app
backend          one of 127.0.0.1:1, 127.0.0.1:2; by p2c

The backend gets:
  GET /users/7 HTTP/1.1
  Host: shop.test:8080

Not known from the file:
  how much of each limit is used up; this counts as the first request
  which backends are down, full or drained; all count as up and idle
""")


def test_each_condition_says_how_it_failed(write, tls):
    cases = [
        ({"sni": "a.test"}, "sni shop.test is not a.test"),
        ({"host": ["a.test", "*.b.test"]}, "host shop.test is not a.test or *.b.test"),
        ({"path": [f"/{n}" for n in range(6)]}, "path /x is not /0, /1, /2, /3 or 2 more"),
        ({"path_regex": "^/y"}, "path /x does not match ^/y"),
        ({"method": "PUT"}, "method GET is not PUT"),
        ({"client": "10.0.0.0/8"}, "client 127.0.0.1 is not in 10.0.0.0/8"),
        ({"header": {"A": "2"}}, "header A is not '2'"),
        ({"header_regex": {"B": "x"}}, "there is no header B"),
        ({"cookie": {"d": "*"}}, "there is no cookie d"),
        ({"cookie_regex": {"c": "^2"}}, "cookie c does not match '^2'"),
        ({"query": {"q": "2"}}, "query parameter q is not '2'"),
    ]
    path = write([{"match": match} for match, _ in cases], {"tls": tls})
    report = explained(path, "-H", "A: 1", "-b", "c=1", "https://shop.test/x?q=1")
    assert [(each["condition"], each["text"]) for each in report["passed_over"]] == [
        (*match, text) for match, text in cases]


def test_a_route_is_placed_in_the_file_that_has_it(write, folder):
    (folder / "site.yaml").write_text("listeners:\n  web:\n    routes:\n\n      - {pool: app}\n")
    report = explained(write(include="site.yaml"), "/")
    assert (report["file"], report["line"]) == (str(folder / "site.yaml"), 5)


def test_of_ten_thousand_routes_only_the_nearest_are_listed(write):
    path = write([{"name": f"r{n}", "match": {"host": f"s{n // 2}.test", "path": f"/v{n % 2}/**"}}
                  for n in range(10000)])
    report = explained(path, "s2500.test/v2/")
    lines = told(report, "route").splitlines()
    assert len(lines) == 10 and len(report["passed_over"]) == 10000
    assert sum("path /v2/ is not" in line for line in lines) == 2
    assert "not 9992 others, which are further off: 9992 by host" in lines[-2]


def test_all_routes_lists_every_route(write):
    path = write([{"match": {"path": f"/{n}"}} for n in range(30)])
    assert told(explained(path, "--all-routes", "/"), "route").count("is not") == 30


def test_the_url_chooses_the_listener(write, tls):
    def http(bind, **settings):
        return {"bind": bind, "mode": "http", "pool": "app", **settings}
    path = write(listeners={
        "plain": http(":8080"), "private": http("127.0.0.1:8081"), "twin": http("127.0.0.2:8081"),
        "blog": http(":8082", routes=[{"match": {"host": "blog.test"}}]),
        "secure": http(":8443", tls=tls), "db": {"bind": ":5432", "pool": "app"},
        "local": http("unix:web.sock"),
    })
    for url, listener in {
        "https://shop.test/x": "secure", "shop.test:8443": "secure", "http://blog.test": "blog",
        "a.test:8080/x": "plain", "127.0.0.2:8081": "twin", "localhost:8081": "private",
        "tcp://db.test": "db", "http://a.test:5432": "db",
    }.items():
        assert (url, explained(path, url)["listener"]) == (url, listener)
    assert told(explained(path, "--listener", "local", "/"), "client").startswith("a Unix socket")

    for arguments, status, message in [
        (["http://a.test/"], 2, "plain (:8080), blog (:8082); name one with --listener"),
        (["http://a.test:8443/"], 1, "takes only TLS; write the URL with https://"),
        (["--listener", "plan", "/"], 1, "did you mean 'plain'?"),
    ]:
        result = evenkeel("explain", "-c", path, *arguments)
        assert (result.returncode, result.stdout) == (status, "") and message in result.stderr


def test_https_to_a_listener_without_tls_is_pointed_out(write):
    report = explained(write(), "https://shop.test/")
    assert "arrives as plain HTTP" in told(report, "listener")
    assert ["X-Forwarded-Proto", "http"] in report["request"]["headers"]


def test_a_passthrough_is_routed_by_name_and_followed_into_the_file(write, tls):
    front = {"bind": ":443", "deny": "192.0.2.7", "routes": [
        {"name": "own", "match": {"sni": "shop.test"}, "pool": "inner"},
        {"name": "others", "match": {"sni": "*.test"}, "pool": "app"}]}
    inner = {"bind": "127.0.0.1:8443", "mode": "http", "tls": tls,
             "routes": [{"respond": {"status": 204}}]}
    path = write(listeners={"front": front, "inner": inner},
                 pools={**POOLS, "inner": {"backends": ["127.0.0.1:8443"]}})

    def outcome(*arguments):
        report = explained(path, *arguments)
        return [report[key] for key in ("listener", "route", "pool", "status", "reason")]
    assert outcome("https://blog.test/") == ["front", "others", "app", None, None]
    assert outcome("https://shop.test/") == ["inner", "1", None, 204, "local"]
    assert outcome("https://192.0.2.1/") == ["front", None, None, None, "no_route"]
    assert outcome("--from", "192.0.2.7", "tls://blog.test")[2:] == [None, None, "denied"]


@pytest.mark.parametrize("arguments, line, headers", [
    (["a.test"], "GET /", {"Host": "a.test"}),
    (["HTTP://a.test:80?q=é#part"], "GET /?q=%C3%A9", {"Host": "a.test"}),
    (["-I", "[::1]:81/a/../b"], "HEAD /a/../b", {"Host": "[::1]:81"}),
    (["--request", "PUT", "--header", "Host: b.test", "-H", "Empty;", "/"], "PUT /",
     {"Host": "b.test", "Empty": ""}),
    (["-d", "a=1", "--data-raw", "@b", "/"], "POST /",
     {"Content-Length": "6", "Content-Type": "application/x-www-form-urlencoded"}),
    (["-A", "x", "-H", "User-Agent:", "-e", "r", "/"], "GET /",
     {"User-Agent": None, "Referer": "r"}),
    (["-IIIIIIIIIIXPUT", "-b", "a=1", "-b", "b=2", "/"], "PUT /", {"Cookie": "a=1; b=2"}),
    (["-u", "ann:pw", "/"], "GET /", {"Authorization": "Basic YW5uOnB3"}),
    (["http://ann:p+%77@a.test/"], "GET /",
     {"Authorization": "Basic YW5uOnArdw==", "Host": "a.test"}),
])
def test_a_request_is_given_as_to_curl(write, arguments, line, headers):
    request = explained(write(), *arguments)["request"]
    assert f"{request['method']} {request['target']}" == line
    assert {name: dict(request["headers"]).get(name) for name in headers} == headers


@pytest.mark.parametrize("arguments, message", [
    ([], "give one URL"), (["ftp://a/"], "another scheme"), (["a:99999"], "from 1 to 65535"),
    (["-H", "no colon", "/"], "-H takes"), (["-X", "G T", "/"], "-X takes"),
    (["--from", "me", "/"], "--from takes"), (["-b", "jar.txt", "/"], "-b takes"),
])
def test_a_bad_argument_is_a_usage_error(write, arguments, message):
    result = evenkeel("explain", "-c", write(), *arguments)
    assert result.returncode == 2 and message in result.stderr


@pytest.mark.parametrize("arguments, status, step, text", [
    (["--from", "192.0.2.7", "/"], 403, "access", "refuses 192.0.2.7, which is in deny_file"),
    (["/staff"], 403, "access", "the route refuses 127.0.0.1, which is not in allow"),
    (["/keyed"], 401, "access", "Send a valid API key"),
    (["-H", "X-API-Key: k", "/keyed"], None, "access", "that of application shop"),
    (["-d", "12345", "/"], 413, "max_body", "a body of 4 bytes"),
    (["-H", "Content-Length: x", "/"], 400, "request", "not a number"),
    (["-H", "A: 1\r\nB: 2", "/"], 400, "request", "a line of the head is broken"),
    (["-H", "X-Forwarded-For: 192.0.2.7", "/"], None, "client", "not in trusted_proxies"),
    (["/php/a.txt"], 404, "forward", "names no script"),
])
def test_a_guard_says_what_it_decided(write, folder, arguments, status, step, text):
    (folder / "bad.txt").write_text("192.0.2.0/24\n")
    php = {**POOLS["app"], "protocol": "fastcgi", "fastcgi": {"root": "/srv"}}
    path = write([{"match": {"path": "/staff"}, "allow": "10.0.0.0/8"},
                  {"match": {"path": "/keyed"}, "auth": "api_key"},
                  {"match": {"path": "/php/**"}, "pool": "php"}],
                 {"deny_file": "bad.txt", "max_body": 4}, pools={**POOLS, "php": php},
                 applications={"shop": {"key_sha256": hashlib.sha256(b"k").hexdigest()}})
    report = explained(path, *arguments)
    assert report["status"] == status and text in told(report, step)


def test_a_file_that_cannot_be_served_here_is_still_explained(write, folder):
    (folder / "bad.txt").write_text("192.0.2.0/24\n")
    inner = [{"deny_file": "bad.txt", "routes": [{"match": {"sni": "shop.test"}}]}]
    path = write(inner, {"tls": {"certificates": [{"cert": "none.pem"}]}})
    report = explained(path, "--from", "192.0.2.7", "https://shop.test/")
    assert (report["route"], report["status"]) == ("1.1", 403)
    assert "none.pem" in report["unknown"][0]

    (folder / "bad.txt").unlink()
    result = evenkeel("explain", "-c", path, "/")
    assert result.returncode == 1 and "bad.txt" in result.stderr


@pytest.mark.parametrize("pool, backends, text", [
    ({"balance": "first"}, ["a"], "the first"),
    ({"balance": "jump", "hash_key": "header:X-User"}, ["a", "b"], "header:X-User is missing"),
    ({"balance": "jump", "hash_key": "header:X-Request-Id"}, ["a", "b"], "never the same"),
    ({"subset": 1}, ["a", "b"], "each daemon's own subset"),
])
def test_a_backend_is_named_only_if_the_request_decides_it(write, pool, backends, text):
    entries = [{"name": name, "address": f"127.0.0.1:{port}", "backup": name == "c"}
               for port, name in enumerate("abc", 1)]
    report = explained(write(pools={"app": {"backends": entries, **pool}}), "/")
    assert (report["backends"], report["backend"]) == (backends, "a" if backends == ["a"] else None)
    assert text in told(report, "backend")


def test_a_stage_that_has_no_description_is_told_by_what_it_changes(write):
    report = explained(write(tracing={"otlp": "http://127.0.0.1:9"}), "/")
    assert told(report, "trace") == "adds traceparent"


def test_credentials_from_the_file_are_masked_and_text_stays_text(write):
    path = write([{"match": {"header": {"X-Token": "hush"}}},
                  {"request_headers": {"set": {"Authorization": "hush"}}}])
    arguments = ["explain", "-c", path, "-H", "X-Token: mine", "/%9b\x9b"]
    output = evenkeel(*arguments).stdout
    assert "hush" not in output and "X-Token: mine" in output and "\x9b" not in output
    assert evenkeel(*arguments, "--show-secrets").stdout.count("hush") == 2


def test_nothing_is_connected_to_or_written(write, folder, own):
    address = free_address()
    server = own(socket.create_server(parse_address(address)[1]))
    checked = {"backends": [address], "health": {"type": "tcp"}}
    cache = {"name": "edge", "purge_from": "127.0.0.1", "pass_purges_on": True}
    path = write([{"match": {"path": "/php/**"}, "pool": "php"},
                  {"match": {"path": "/s"}, "links": "go"},
                  {"cache": cache, "mirror": {"pool": "app"}}],
                 {"bind": address, "limits": "shared"},
                 pools={"app": checked,
                        "php": {**checked, "protocol": "fastcgi", "fastcgi": {"root": "/srv"}}},
                 limits={"shared": {"key": "global", "rate": "1/s", "shared": True}},
                 redis={"address": address}, links={"go": {"file": "links.db"}},
                 caches={"edge": {"dir": "cache", "disk_size": "1GiB"}}, state_file="state",
                 access_log={"path": "access.log"}, admin={"socket": "admin.sock"},
                 tracing={"otlp": f"http://{address}", "sample": "1/1"})
    for arguments, status in [(["/"], None), (["-X", "PURGE", "/"], 200), (["/s"], 404)]:
        assert explained(path, *arguments)["status"] == status
    params = explained(path, "/php/a.php")["request"]["params"]
    assert ["SCRIPT_FILENAME", "/srv/php/a.php"] in params

    assert list(folder.iterdir()) == [path]
    server.setblocking(False)
    with pytest.raises(BlockingIOError):
        server.accept()


def test_short_links_are_read_beside_a_running_daemon_with_no_lock(start, folder):
    daemon = start(linked())
    code = add(daemon)
    assert ["Location", URL] in explained(daemon.path, f"/{code}")["response"]["headers"]
    assert fetch(daemon.address, f"/{code}")["Location"] == URL

    daemon.stop()
    with open(folder / "links.db", "r+b") as file:
        fcntl.lockf(file, fcntl.LOCK_EX)
        assert ["Location", URL] in explained(daemon.path, f"/{code}")["response"]["headers"]
