"""Each way that a file can be wrong: the line that is blamed, and what is said of it."""
import pytest

pytestmark = pytest.mark.one_thread

LISTENER = "listeners: {web: {bind: 127.0.0.1:8080, pool: app}}\n"
POOL = "pools: {app: {backends: [127.0.0.1:9001]}}\n"
DIGEST = "ab" * 32
LIMIT = "{rate: 1/s, key: global}"


def listed(pattern, count):
    return ", ".join(pattern.replace("#", str(number + 1)) for number in range(count))


# Each of these puts the text that it is given on line 3.
def top(text):
    return f"{LISTENER}{POOL}{text}\n"


def listener(text, mode="http", rest=""):
    return f"{POOL}listeners: {{web: {{bind: 127.0.0.1:8080, mode: {mode},\n  {text}}}}}\n{rest}"


def bind(text):
    return f"{POOL}listeners: {{web: {{pool: app,\n  bind: {text}}}}}\n"


def route(text, rest=""):
    return listener(f"pool: app, routes: [{{{text}}}]", rest=rest)


def match(text):
    return route(f"match: {{{text}}}")


def pool(text, backend="127.0.0.1:9001"):
    return f"{LISTENER}pools:\n  app: {{backends: [{backend}], {text}}}\n"


def backend(text):
    return pool("retries: 1", text)


def health(text):
    return pool(f"health: {{{text}}}")


def limit(text):
    return top(f"limits: {{x: {{key: global, {text}}}}}")


ERRORS = {
    "addresses": [
        (backend('"unix:"'), "has no path; write one"),
        (backend("unix:/" + "a" * 120), "a path of 121 bytes"),
        (backend("127.0.0.256:80"), "four numbers from 0 to 255"),
        (backend('"a b:80"'), "does not start with a host name"),
        (backend('"::1:80"'), "IPv6 without brackets"),
        (backend('"[::g]:80"'), "is not an IPv6 address"),
        (backend("/run/a.sock"), "write unix:/run/a.sock"),
        (backend('":80"'), "such as 127.0.0.1:80"),
        (backend("srv:_a._tcp.localhost:80"), "with no port"),
        (backend("127.0.0.1: 80"), "remove the space after the colon"),
        (top("dns: {servers: [localhost:53]}"), "would itself need DNS"),
        (listener("pool: app, allow: [10.0.0.0/33]"), "is not a network"),
        (bind(f"[{listed('127.0.0.1:#', 5000)}]"), "listens on more than"),
    ],
    "files": [
        (top("access_log: {path: off}"), "for no log, remove access_log"),
        (top("access_log: missing/log"), "cannot be written (No such file"),
        (top("state_file: ."), "name one, or remove state_file"),
        (top("caches: {c: {dir: f.yaml}}"), "is not a folder; name one, or remove dir"),
        (top("caches: {c: {dir: missing/c}}"), "cannot be written (No such file"),
        (top("links: {l: {file: .}}"), "such as links.db"),
        (top("links: {l: {file: missing/l.db}}"), "cannot be written"),
        (top("user: no-such-user"), "is no user on this machine"),
        (top("admin: {socket: a, mode: 0400}"), "lets the owner read and write"),
        (listener("pool: app, error_pages: {503: [a]}"), "does not read the value of 503 as text"),
    ],
    "pools": [
        (pool("balance: range", "{address: 127.0.0.1:1, range: 9-1}"), "is not a range"),
        (backend('{address: 127.0.0.1:1, name: ""}'), "a name has 1 to"),
        (pool("sticky: {cookie: a b}"), "is not a cookie's name"),
        (pool("balance: ketama, hash_key: moon"), "client_ip"),
        (pool("balance: ketama, bounded_load: 1.5, on_down: fail"), "'on_down: fail' forbids"),
        (pool("balance: jump", "srv:_a._tcp.localhost"), "no fixed order, and jump needs one"),
        (pool("balance: jump", "_a._tcp.localhost"), "no fixed order, and jump needs one"),
        (pool("tls: {verify: false, key: k.pem}"), "a key needs its certificate"),
    ],
    "checks": [
        (health("interval: 0s"), "is out of range; use 1ms to"),
        (health("type: http, path: up"), "does not start with '/'"),
        (health("type: http, path: /a b"), "escape it as %20"),
        (health("type: http, host: a/b"), "is not a host"),
        (health("type: http, status: [600]"), "is not a status from 200 to 599"),
        (health("type: http, status: []"), "no check could pass"),
        (health("type: http, load: orca:disk"), "is not a place to read load from"),
        (health("service: a"), "add 'type: grpc'"),
        (health("steps: [{expect: a}]"), "set 'type: exchange'"),
        (health("type: exchange, steps: [{expect_hex: 0a1}]"), "write pairs of digits"),
        (health("type: exchange, steps: [{expect: a, expect_hex: 0a}]"), "keep one"),
        (health("type: agent, port: 1, steps: [{expect: a}]"), "keep only 'send'"),
        (backend("{address: 127.0.0.1:1, health_port: 2}"), "add 'health: {type: tcp}'"),
        (pool("health: {type: tcp}", "{address: unix:a, health_port: 2}"), "remove health_port"),
    ],
    "matches": [
        (match("host: localhost:80"), "has a port, which matching ignores"),
        (match("host: a*b"), "is not a host"),
        (match("path: a"), "does not start with '/'"),
        (match('path: "/a?b"'), "is more than a path"),
        (match('path: "/a\\tb"'), "no control characters"),
        (match("path: /a*"), "has a * within a segment"),
        (match('path: "/{id}"'), "write * for any one segment"),
        (match('path_regex: "("'), "is not a regular expression: missing closing"),
        (match("method: GET|POST"), "write a list such as [GET, POST]"),
        (match("header: {a b: c}"), "'a b' is not a header name"),
        (match("header: {Connection: close}"), "Connection is hop-by-hop"),
        (match("sni: localhost"), "plain HTTP has no sni"),
        (match(f"host: [{listed('h#', 400)}], path: [{listed('/#', 400)}]"), "divide the route"),
    ],
    "routes": [
        (listener("routes: [{match: {path: /a}}]"), "this route does nothing"),
        (listener("routes: [{name: a, pool: app}, {name: a, pool: app}]"), "duplicate name 'a'"),
        (POOL + "listeners:\n  web: {bind: 127.0.0.1:80, mode: http}", "or add routes"),
        (route("pool: app, redirect: /a"), "has both pool and redirect"),
        (route("split: {app: 0}"), "no pool of this split has any weight"),
        (route(f"split: {{{listed('p#: 1', 70)}}}").replace(
            "{app:", "{" + listed("p#: {backends: [127.0.0.1:1]}", 70) + ", app:", 1),
         "a split has at most"),
        (route("split_key: client_ip"), "split_key needs a split"),
        (route("redirect: {url: example.com}"), "is not a URL"),
        (route("redirect: '://'"), "is not a URL"),
        (route("redirect: {scheme: ftp}"), "is neither http nor https"),
        (route("redirect: {url: /a, scheme: https}"), "give one or the other"),
        (route("redirect: {host: a, pool: app}"), "the pool gives the host"),
        (route("redirect: {url: /a, status: 304}"), "304 is not a redirect"),
        (route("redirect: /a, mirror: app"), "remove mirror"),
        (route("respond: {status: 204, body: a}"), "a 204 has no body"),
        (route("replace_prefix: {from: a, to: /}"), "does not start with '/'"),
        (route("replace_prefix: {from: /a/*, to: /}"), "drop any *"),
        (route("request_headers: {remove: [a b]}"), "'a b' is not a header name"),
        (route("request_headers: {remove: [Content-Length]}"), "evenkeel sets it itself"),
        (route("request_headers: {add: {Host: a}}"), "to change it, use 'set'"),
    ],
    "caches and links": [
        (top("caches: {1st: {size: 1MiB}}"), "start it with a letter"),
        (top("caches: {c: {size: 1KiB}}"), "is out of range; use 262144 to"),
        (top("caches: {c: {size: 1MiB, max_object: 1MiB}}"), "over half of size"),
        (top("caches: {c: {dir: d}, e: {dir: ./d/}}"), "cache 'c' has this folder too"),
        (route("redirect: /a, cache: c", "caches: {c: {}}"), "remove cache"),
        (route("split: {app: 1}, cache: {name: c, pass_purges_on: true}", "caches: {c: {}}"),
         "purges go to one pool"),
        (route("links: l, mirror: app", "links: {l: {file: l.db}}"), "name one for unknown codes"),
    ],
    "limits and keys": [
        (limit("rate: fast"), "is not a rate"),
        (limit("rate: 0/s"), "use a count from 1 to"),
        (limit("dry_run: true"), "this limit has no 'rate'"),
        (limit("rate: 10000001/s, algorithm: sliding_log"), "use sliding_window"),
        (limit("rate: 1/s, shared: true"), "shared counts in Redis; add 'redis:"),
        (top("redis: {address: 127.0.0.1:1, user: a}"), "signs in with a password"),
        (route("limits: [x, x]", f"limits: {{x: {LIMIT}}}"), "duplicate limit 'x'"),
        (route(f"limits: [{listed('x#', 40)}]", f"limits: {{{listed('x#: ' + LIMIT, 40)}}}"),
         "limits can be listed in one place"),
        (top("applications: {a: {key_sha256: ek_abc}}"), "64 hexadecimal digits"),
        (top(f"applications: {{a: {{key_sha256: {DIGEST}}}, b: {{key_sha256: {DIGEST}}}}}"),
         "duplicate key, which 'a' has too"),
    ],
    "yaml": [
        (top("log: {[a]: b}"), "a list or map used as a key"),
        (top("log: {<<: a}"), "'<<' merges maps"),
        (top("log: {<<: [{level: info}, a]}"), "'<<' merges maps"),
        (top('user: "a\\qb"'), "double the backslash"),
        (LISTENER + 'user: "a\n  \\qb"', "that starts on line 2"),
        (route("redirect: /a/{id}"), "quotes"),
    ],
}

WARNINGS = [
    (top("admin: {socket: missing/a}"), "create it before the daemon starts"),
    (health(r"type: exchange, steps: [{expect: 'a\r\n'}]"), "only within double quotes"),
    (pool("health: {port: 1}", "unix:a"), "checked on its socket"),
    (pool("passive_health: {backoff: 1m}"), "cut down to max_backoff, which is 30s"),
    (top("dns: {min_ttl: 1h, max_ttl: 1s}"), "min_ttl is over max_ttl"),
    (pool("hash_key: client_ip"), "hash_key has no effect, since smooth_wrr does not hash"),
    (pool("balance: ketama, on_down: fail, slow_start: 1s"), "slow_start has no effect"),
    (pool("balance: ketama, on_down: fail", "127.0.0.1:1, {address: 127.0.0.1:2, backup: true}"),
     "never to a backup"),
    (listener("pool: app", "tcp").replace("]", "], sticky: {cookie: a}", 1), "add 'mode: http'"),
    (listener("pool: app, limits: x", "tcp", "limits: {x: {rate: 1/s, key: header:A}}"),
     "it counts by client address"),
    (listener("pool: app, allow: []"), "every client is refused"),
    (listener("pool: app, auth: api_key"), "the file has no applications"),
]


def says(result, status, words, place="f.yaml:3:"):
    """A problem that leaves the status at 0 has to call itself a warning."""
    return result.returncode == status and any(
        line.startswith(place) and words in line and ("warning:" in line) == (status == 0)
        for line in result.stderr.splitlines())


def assert_all_said(check, table, status):
    results = [(words, check(content)) for content, words in table]
    missed = [f"wanted {words!r}, got status {result.returncode}: {result.stderr[:400]}"
              for words, result in results if not says(result, status, words)]
    assert not missed, "\n".join(missed)


@pytest.mark.parametrize("subject", ERRORS)
def test_an_error_gives_its_line_and_a_fix(check, subject):
    assert_all_said(check, ERRORS[subject], 1)


def test_a_warning_gives_its_line_and_lets_the_file_pass(check):
    assert_all_said(check, WARNINGS, 0)


def test_a_bad_short_redirect_has_one_error(check):
    assert check(route("redirect: example.com")).stderr.count("f.yaml:") == 1


def test_an_authority_that_is_never_asked_is_warned_of(check, authority):
    assert says(check(pool(f"tls: {{verify: false, ca: {authority.cert}}}")), 0, "ca has no effect")


def test_a_page_that_is_too_large_is_refused(check, folder):
    with open(folder / "page", "wb") as page:
        page.truncate(20 << 20)
    assert says(check(listener("pool: app, error_pages: {503: page}")), 1, "use a smaller file")


def test_what_the_user_may_not_touch_is_named(check, folder, unprivileged):
    (folder / "shut").mkdir(mode=0)
    assert says(check(top("include: shut/*.yaml"), **unprivileged), 1, "cannot list the files")
    assert says(check(top("state_file: shut/a"), **unprivileged), 0, "(Permission denied)")


def test_an_included_file_is_a_map_and_its_errors_bear_its_name(check, folder):
    (folder / "list.yaml").write_text("- a\n")
    result = check(top("include: list.yaml\nworkers: many"))
    assert says(result, 1, "has the keys of the main one", "list.yaml:1:")
    assert says(result, 1, "many", "f.yaml:4:")


def test_too_many_included_files_are_refused(check, folder):
    for number in range(10001):
        (folder / f"{number}.part").touch()
    assert says(check(top('include: "*.part"')), 1, "files can be included; join some")


def test_a_broken_wide_encoding_is_named(check):
    result = check("workers: 1".encode("utf-16") + b"\x00\xd8a\x00")
    assert says(result, 1, "is not valid UTF-16; save it as UTF-8", "f.yaml:")


def test_a_flood_of_errors_is_cut_short(check):
    result = check(top("".join(f"unheard_of_{number}: 1\n" for number in range(300))))
    assert result.returncode == 1 and result.stderr.endswith(" more, not shown\n")


def test_a_fault_in_an_anchor_is_reported_once(check):
    result = check(LISTENER + "pools:\n  app: &a {backends: [127.0.0.1]}\n  other: *a\n")
    assert says(result, 1, "has no port") and result.stderr.count("has no port") == 1
