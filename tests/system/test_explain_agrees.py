"""`explain` is held to the running daemon, over seeded random files and requests."""
import collections
import hashlib
import itertools
import json
import random
import ssl

import pytest

from harness.explain import explained
from harness.net import connect, free_address, greet, wait_until
from harness.servers import http_answer
from harness.web import ask

HOSTS = ["shop.test", "www.shop.test", "other.test"]
SOURCES = ["127.0.0.1", "127.0.0.2", "127.0.1.1"]
PROXY = SOURCES[1]
KEY = "a-key"
SEGMENTS = ["a", "a", "b", "b", "7"]
ODD_SEGMENTS = ["A", "", "..", "%61", "..%2fb", "a;x"]
MADE_UP = {"x-request-id", "cdn-loop", "date"}


def some(rng, choices, share):
    """Returns each of `choices` with the chance `share`, with one of its values."""
    return {key: rng.choice(values) for key, values in choices.items() if rng.random() < share}


def random_match(rng, has_tls):
    return {
        **some(rng, {"path": ["/a/**", "/b/**", "/*/a", "/a/*/**", ["/7", "/**/b"]]}, 0.6),
        **some(rng, {
            "host": ["shop.test", "*.shop.test", ["other.test", "shop.test"]],
            "path_regex": [r"/(?<n>\d)", "^/b"],
            "method": ["GET", ["POST", "HEAD"]],
            "header": [{"X-Beta": "1"}, {"X-Beta": "*"}],
            "header_regex": [{"X-Beta": "^[12]$"}],
            "cookie": [{"user": "ann"}],
            "query": [{"v": "2"}],
            "client": ["127.0.0.0/24", "192.0.2.0/24"],
            **({"sni": ["shop.test", "*.shop.test"]} if has_tls else {}),
        }, 0.09),
    }


def random_forwarding(rng):
    route = rng.choice([
        {"pool": "one"}, {"pool": "hashed"}, {"pool": "hashed"}, {"pool": "sticky"},
        {"split": {"one": 1, "hashed": 3}},
        {"split": {"hashed": 1, "sticky": 1}, "split_key": "header:X-Beta"},
    ])
    route |= rng.choice([
        {}, {}, {"rewrite": "/new${request.path}?from=${request.header.X-Beta}"},
        {"replace_prefix": {"from": "/a", "to": rng.choice(["/", "/v2"])}},
    ])
    return route | some(rng, {
        "cache": ["edge", {"name": "edge", "ignore_params": ["utm_*"]}],
        "request_headers": [{"set": {"X-Seen": "${request.cookie.user}"}}, {"remove": ["X-Beta"]},
                            {"add": {"X-Beta": "${client.ip} ${route.name}"}}],
    }, 0.5)


def random_route(rng, name, has_tls):
    route = {"name": name, "match": random_match(rng, has_tls) or {"path": "/7/**"}}
    route |= some(rng, {"allow": ["127.0.0.0/24"], "deny": ["192.0.2.7", "127.0.1.1"],
                        "auth": ["api_key"], "max_body": [4], "limits": ["roomy"]}, 0.1)
    if rng.random() < 0.15:
        inner = {"name": "in", "match": {"cookie_regex": {"user": "^b"}}, **random_forwarding(rng)}
        return route | {"pool": "one", "routes": [inner]}
    if rng.random() < 0.7:
        return route | random_forwarding(rng)
    return route | rng.choice([
        {"respond": {"status": 200, "body": "${request.path}"}}, {"respond": {"status": 403}},
        {"redirect": {"host": "new.test"}}, {"files": "site"}, {"files": "site", "pool": "one"},
    ])


def random_config(rng, apps, certificate):
    a, b, c, d, e, f = (app.entry() for app in apps)
    listener = {
        "bind": free_address(), "mode": "http", "trusted_proxies": [PROXY],
        "routes": [random_route(rng, f"r{number}", certificate) for number in range(8)],
        **some(rng, {"pool": ["one", "hashed"], "compress": [["gzip"]],
                     "request_headers": [{"set": {"X-Edge": "${request.scheme}"}}]}, 0.6),
    }
    if certificate:
        listener["tls"] = {"certificates": [{"cert": str(certificate.cert),
                                             "key": str(certificate.key)}]}
    return {
        "workers": 1,
        "access_log": {"path": "access.log"},
        "listeners": {"web": listener},
        "caches": {"edge": {}},
        "limits": {"roomy": {"key": "client_ip", "rate": "100000/s"}},
        "applications": {"app": {"key_sha256": hashlib.sha256(KEY.encode()).hexdigest()}},
        "pools": {
            "one": {"backends": [a]},
            "hashed": {"backends": [b, c, d],
                       "balance": rng.choice(["ketama", "jump", "rendezvous"]),
                       "hash_key": rng.choice(["path", "uri", "client_ip", "cookie:user"])},
            "sticky": {"backends": [e, f], "sticky": {"cookie": "pin", "secret": "s" * 32}},
        },
    }


def random_request(rng, method, pins):
    segments = [rng.choice(ODD_SEGMENTS if rng.random() < 0.1 else SEGMENTS)
                for _ in range(rng.randint(1, 2))]
    host = rng.choice(HOSTS)
    headers = some(rng, {"X-Beta": ["1", "2", "3"], "X-API-Key": [KEY, KEY, "wrong"],
                         "X-Forwarded-For": ["192.0.2.7", "192.0.2.8"], "Accept-Encoding": ["gzip"],
                         "Cookie": ["user=ann", "user=bob", *pins]}, 0.35)
    return {"method": method, "name": host, "source": rng.choice(SOURCES),
            "target": "/" + "/".join(segments) + rng.choice(["", "", "?v=2", "?utm_a=1"]),
            "headers": {"Host": host if rng.random() < 0.9 else rng.choice(HOSTS), **headers},
            "body": rng.choice(["abc", "abcdefgh"]) if method == "POST" else ""}


def slightly_changed(rng, request):
    """Returns a request that may or may not have the same cache key."""
    path = request["target"].partition("?")[0]
    return {**request, **rng.choice([
        {}, {"source": rng.choice(SOURCES)}, {"target": path + "?utm_a=2"}, {"target": path},
        {"headers": {**request["headers"], "X-Beta": rng.choice("12")}},
        {"headers": {**request["headers"], "Cookie": "user=ann"}},
    ])}


def steady(fields):
    return [(name, "" if name.lower() in MADE_UP else value) for name, value in fields]


class Comparison:
    def __init__(self, daemon, apps, has_tls):
        self.daemon, self.apps, self.has_tls = daemon, apps, has_tls
        self.stored, self.pins = {}, []
        self.seen = collections.Counter()

    def explain(self, request):
        headers = [f"--header={name}: {value}" for name, value in request["headers"].items()]
        body = ["-d", request["body"], "-H", "Content-Type:"] if request["body"] else []
        url = f"http{'s' if self.has_tls else ''}://{request['name']}{request['target']}"
        return explained(self.daemon.path, "-X", request["method"], "--from", request["source"],
                         *headers, *body, url)

    def send(self, request):
        """Returns the response, and what the backends have got."""
        client = connect(self.daemon.address, request["source"])
        if self.has_tls:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
            context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
            client = context.wrap_socket(client, server_hostname=request["name"])
        body = request["body"].encode()
        headers = request["headers"] | ({"Content-Length": len(body)} if body else {})
        with client:
            response = ask(client, request["target"], request["method"], headers=headers, body=body)
        received = [(app.name, app.requests.pop()) for app in self.apps if app.requests]
        return response, received

    def compare_forwarded(self, report, response, received):
        key = report["cache_key"]
        assert response.status == 200
        if key in self.stored:
            assert (received, response["X-Serial"]) == ([], self.stored[key])
            self.seen["hit"] += 1
            return
        (name, got), = received
        pool = next(key for key, each in self.daemon.config["pools"].items()
                    if name in [backend["name"] for backend in each["backends"]])
        assert pool in report["pools"] and report["pool"] in report["pools"]
        assert len(report["pools"]) > 1 or name in report["backends"]
        assert report["backend"] in (None, name)
        assert got.line == "{method} {target} HTTP/1.1".format(**report["request"])
        assert sorted(steady(got.fields)) == sorted(steady(report["request"]["headers"]))
        self.seen["backend" if report["backend"] else "chance"] += 1
        if key and got.method == "GET":
            self.stored[key] = response["X-Serial"]
            self.seen["miss"] += 1
        self.pins += [cookie.partition(";")[0] for cookie in response.all("Set-Cookie")]

    def compare(self, request):
        """Returns the report, once all but its route and its reason have been compared."""
        report = self.explain(request)
        response, received = self.send(request)
        if report["status"] is None:
            self.compare_forwarded(report, response, received)
        else:
            assert (response.status, received, report["pool"]) == (report["status"], [], None)
            assert steady(response.fields) == steady(report["response"]["headers"])
            self.seen["answered"] += 1
        return report


@pytest.mark.parametrize("seed", range(6))
def test_explain_says_what_the_daemon_does(start, folder, apps, authority, seed):
    rng = random.Random(seed)
    backends = apps("abcdef")
    serials = itertools.count()
    for app in backends:
        app.answer = lambda request: http_answer(
            headers={"Cache-Control": "public, max-age=3600", "X-Serial": next(serials)})
    (folder / "site" / "a").mkdir(parents=True)
    for name in "a/index.html", "a/b", "7":
        (folder / "site" / name).write_text("text")
    certificate = authority.issue("site", *HOSTS) if seed % 2 else None
    daemon = start(random_config(rng, backends, certificate))
    comparison = Comparison(daemon, backends, certificate)

    # A POST removes what is cached for its URL, so the POSTs come last.
    reports, request = [], None
    for method in ["GET"] * 36 + ["HEAD"] * 3 + ["POST"] * 6:
        repeats = method == "GET" and reports and reports[-1]["cache_key"] and rng.random() < 0.7
        request = (slightly_changed(rng, request) if repeats
                   else random_request(rng, method, comparison.pins[-3:]))
        print(request)
        reports.append(comparison.compare(request))

    log = folder / "access.log"
    wait_until(lambda: log.read_text().count("\n") == len(reports), "every line of the log")
    order = [route["name"] + suffix for route in daemon.config["listeners"]["web"]["routes"]
             for suffix in ([".in", ""] if "routes" in route else [""])] + [None]
    for report, line in zip(reports, map(json.loads, log.read_text().splitlines())):
        assert report["route"] == line.get("route")
        assert report["reason"] in (None, line["reason"])
        passed_over = [each["route"] for each in report["passed_over"]]
        assert passed_over == order[:order.index(report["route"])]
    print(comparison.seen)
    assert comparison.seen["backend"] and comparison.seen["answered"]


@pytest.mark.parametrize("seed", range(3))
def test_explain_says_what_a_tcp_listener_does(start, greeters, seed):
    rng = random.Random(seed)
    a, b, c, d = (greeter.entry() for greeter in greeters("abcd"))

    def network():
        return f"127.0.{rng.randrange(4)}.0/{rng.choice([23, 24, 25])}"
    routes = [{"match": {"client": network()}, "pool": rng.choice(["one", "hashed"]),
               **some(rng, {"allow": [network()], "deny": [network()]}, 0.3)} for _ in range(4)]
    daemon = start({
        "workers": 1,
        "listeners": {"web": {"bind": free_address(), "deny": "127.0.0.128/25", "routes": routes}},
        "pools": {"one": {"backends": [a]},
                  "hashed": {"backends": [b, c, d], "balance": "ketama", "hash_key": "client_ip"}},
    })
    seen = set()
    for _ in range(25):
        source = f"127.0.{rng.randrange(5)}.{rng.randrange(1, 255)}"
        backend = explained(daemon.path, "--from", source, f"tcp://{daemon.address}")["backend"]
        assert (source, greet(daemon.address, source)) == (source, backend)
        seen.add(backend)
    assert None in seen and len(seen) > 1
