"""`check` warns of a route that can never match, and of no other."""
import pytest

HIDDEN = "can never match, since the one on line 6 comes first"
HIDDEN_BY_TWO = "can never match, since earlier routes, from line 6 to line 7, take all"

# The last of the matches gets the warning.
DEAD = {
    "a catch-all first": (["{}", "{path: /a}"], HIDDEN),
    "a prefix first": (["{path: /a/**}", "{path: /a/b/**, method: GET}"], HIDDEN),
    "a wildcard host first": (["{host: '*.a.test'}", "{host: www.a.test}"], HIDDEN),
    "more methods first": (["{method: [GET, PUT]}", "{method: PUT}"], HIDDEN),
    "any value first": (["{header: {A: '*'}}", "{header: {a: '1'}}"], HIDDEN),
    "the same regex": (["{path_regex: 'x$'}", "{path_regex: 'x$', host: a}"], HIDDEN),
    **{f"the regex {regex}": ([f"{{path_regex: '{regex}'}}", "{host: a}"], HIDDEN)
       for regex in [".*", "^/", "/", "^.*$", "^/(.*)$", "^/(?<rest>.*)"]},
    "a regex before a path": ([r"{path_regex: '\.php$'}", "{path: [/a.php, /b.php]}"], HIDDEN),
    "a regex before a prefix": (["{path_regex: ^/api}", "{path: /api/**}"], HIDDEN),
    "a regex before a longer one": (["{path_regex: ^/a/}", "{path_regex: '^/a/(b|c)'}"], HIDDEN),
    "a prefix before a regex": (["{path: /a/**}", r"{path_regex: '^/a/v\d+'}"], HIDDEN),
    "a path before its regex": (["{path: /a}", "{path_regex: ^/a$}"], HIDDEN),
    "a header's regex first": (["{header_regex: {A: (?i)bot}}", "{header: {a: Robot}}"], HIDDEN),
    "any cookie first": (["{cookie_regex: {a: .*}}", "{cookie_regex: {a: ^1}}"], HIDDEN),
    "paths together": (["{path: /a}", "{path_regex: b}", "{path: [/a, /b]}"], HIDDEN_BY_TWO),
    "hosts together": (["{host: a}", "{host: b}", "{host: [b, a]}"], HIDDEN_BY_TWO),
    "methods together": (["{method: GET}", "{method: PUT}", "{method: [GET, PUT]}"], HIDDEN_BY_TWO),
    "clients together": (["{client: 10.0.0.0/8}", "{client: '::1'}", "{client: [10.1.1.1, '::1']}"],
                         HIDDEN_BY_TWO),
    "no slash": (["{path_regex: ^api/}"], "every path starts with a slash"),
    "an escape": (["{path_regex: ^/a%20b}"], "write it in that form"),
    "two slashes": (["{path_regex: ^/a//b}"], "write it in that form"),
    "a dot segment": ([r"{path_regex: '^/a/\.\./'}"], "write it in that form"),
    "a regex beside its path": (["{path: /a/**, path_regex: ^/b}"], "matches nothing that its"),
    "a regex beside a whole path": (["{path: /a, path_regex: 'b$'}"], "matches nothing that its"),
    "a query in a regex": ([r"{path_regex: '^/a\?b=1'}"], "without its query"),
    "no trusted proxy": (["{header: {X-Forwarded-Proto: http}}"], "in trusted_proxies"),
    "evenkeel's own header": (["{header_regex: {X-Evenkeel-Application: a}}"], "is removed from"),
}

ALIVE = {
    "the prefix itself is left": ["{path_regex: ^/a/}", "{path: /a/**}"],
    "a longer segment is left": ["{path: /a/**}", "{path_regex: ^/a}"],
    "an optional slash": ["{path: /a/**}", "{path_regex: '^/a/?'}"],
    "an alternative": ["{path: /a/**}", "{path_regex: '^/a/b|c'}"],
    "another case": ["{path: /a/**}", "{path_regex: (?i)^/a/}"],
    "the root is left": ["{path_regex: ^/.+}", "{}"],
    "OPTIONS * is left": ["{path_regex: ^/}", "{method: OPTIONS}"],
    "the bare domain is left": ["{host: '*.a.test'}", "{host: a.test}"],
    "a method is left": ["{method: GET}", "{method: PUT, path: /a}", "{method: [GET, PUT]}"],
    "a request without the header": ["{header_regex: {A: .*}}", "{}"],
    "Upgrade in another case": ["{header_regex: {Upgrade: ^ws$}}", "{header: {Upgrade: ws}}"],
    "escapes that stay": ["{path_regex: ^/a%2F}", "{path_regex: ^/b%2}", "{path_regex: '^/c%25'}"],
    "a dotfile": [r"{path_regex: '^/\.well-known/'}", r"{path_regex: '^/\.'}"],
    "an optional start": ["{path_regex: '^a?/'}"],
    "a regex within its path": ["{path: /a/**, path_regex: '^/a/b'}", "{path: /*, path_regex: b}"],
}


def file_with(*routes):
    return ("listeners:\n  web:\n    bind: 127.0.0.1:1\n    mode: http\n    routes:\n"
            + "".join(f"      - {route}\n" for route in routes))


def answering(matches):
    return file_with(*(f"{{match: {match}, respond: {{}}}}" if match != "{}" else "{respond: {}}"
                       for match in matches))


def warnings(result):
    assert result.returncode == 0, result.stderr
    return [line for line in result.stderr.splitlines() if line.startswith("f.yaml")]


@pytest.mark.parametrize("matches, message", DEAD.values(), ids=DEAD)
def test_a_route_that_can_never_match_gets_one_warning(check, matches, message):
    warning, = warnings(check(answering(matches)))
    assert warning.startswith(f"f.yaml:{5 + len(matches)}:") and message in warning


@pytest.mark.parametrize("matches", ALIVE.values(), ids=ALIVE)
def test_a_route_that_some_request_reaches_gets_none(check, matches):
    assert warnings(check(answering(matches))) == []


@pytest.mark.parametrize("outer, inner, message", [
    ("{path: /a/**}", "{path_regex: ^/b/}", "matches nothing that its"),
    ("{path_regex: ^/a/}", "{path: /b/**}", "matches nothing that its"),
    ("{path_regex: ^a/}", "{method: GET}", "starts with a slash"),
])
def test_an_inner_route_is_judged_with_its_outer_one(check, outer, inner, message):
    route = f"{{match: {outer}, respond: {{}}, routes: [{{match: {inner}, respond: {{}}}}]}}"
    warning, = warnings(check(file_with(route)))
    assert message in warning


def test_a_forwarding_header_can_match_behind_a_trusted_proxy(check):
    text = answering(["{header: {X-Forwarded-Proto: http}}"]) + "    trusted_proxies: [10.0.0.1]\n"
    assert warnings(check(text)) == []
