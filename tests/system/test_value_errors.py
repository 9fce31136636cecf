"""What `check` says of templates, rewrites, cookie edits and the syntax of other proxies."""
import pytest

pytestmark = pytest.mark.one_thread

GROUP = r"match: {path_regex: '^/(?<user>\w+)'}"


def file_with(route):
    return ("listeners:\n  web:\n    bind: 127.0.0.1:8080\n    mode: http\n    pool: app\n"
            f"    routes:\n      - {{{route}}}\n"
            "pools:\n  app: {backends: 127.0.0.1:9001}\ncaches: {edge: {}}\n")


def header(value):
    return f"request_headers: {{set: {{X-A: '{value}'}}}}"


ERRORS = {
    "a misspelt name": (header("${client.pi}"),
                        "unknown value 'client.pi'; did you mean 'client.ip'"),
    "a misspelt kind": (header("${request.headers.Accept-Language}"), "mean 'request.header.NAME'"),
    "no such value": (header("${geo.country}"), "unknown value 'geo.country'"),
    "no sign-in": (header("${auth.claim.groups}"), "always empty, since nobody signs in"),
    "no name": (header("${request.cookie.}"), "needs a valid name"),
    "no end": (header("${client.ip"), "ends with }"),
    "too many": (header("${client.ip}" * 65), "more than 64 values"),
    "too early": (header("${response.status}"), "use it in response_headers"),
    "a backend in a key": ("split: {app: 1}, split_key: '${backend.name}'", "not known until"),
    "not a template": ("name: '${client.ip}'", "name cannot hold a value of a request"),
    "not in a match": ("match: {header: {A: '${client.ip}'}}", "header cannot hold a value"),
    "no regex": (header("${match.1}"), "the route has no path_regex"),
    "no such number": (f"{GROUP}, rewrite: '/${{match.2}}'", "has no such group"),
    "no such name": (f"{GROUP}, redirect: '/${{match.usr}}'", "did you mean 'user'?"),
    "no quotes": ("rewrite: /a/${request.path}", 'write "/a/${request.path}"'),
    "no quotes within": ("request_headers: {set: {X-A: ${client.ip}}}", 'write "${client.ip}"'),
    "no quotes, with a space": ("respond: {body: You are ${client.ip} today}", "in quotes"),
    "nginx's braces": (header("${http_host}"), "write ${request.header.Host}"),
    "a relative rewrite": ("rewrite: users", "does not start with '/'"),
    "a rewrite to a host": ("rewrite: 'http://a/b'", "or use redirect"),
    "a rewrite that climbs": ("rewrite: /a/../b", "has a .. segment"),
    "a rewrite with a space": ("rewrite: '/a b'", "escape it as %20"),
    "a rewrite for nothing": ("rewrite: /a, respond: {}", "rewrite has no effect"),
    "two new paths": ("rewrite: /a, replace_prefix: {from: /a, to: /b}", "remove one"),
    "no responses": ("redirect: {}, replace_prefix: {from: /a, to: /b, responses: true}",
                     "this route answers itself"),
    "a type": ("respond: {content_type: json}", "is not a media type"),
    "a header's regex": ("match: {header_regex: {A: '('}}", "is not a regular expression"),
    "a cookie's name": ("match: {cookie: {a=b: c}}", "is not a cookie's name"),
    "flags in a path": ("cookies: {path: '/; secure'}", "set the flags with secure"),
    "a refused cookie": ("cookies: {same_site: none, secure: false}", "browsers would refuse"),
    "two parameters": ("cache: {name: edge, ignore_params: 'a,b'}", "is not one name"),
}

WARNINGS = {
    "$remote_addr": (header("$remote_addr"), "$remote_addr is nginx's syntax, and is plain text "
                                             "here; write ${client.ip}"),
    "$http_": (header("$http_x_api_key"), "write ${request.header.X-Api-Key}"),
    "$arg_": (header("a $arg_page_no"), "write ${request.param.page_no}"),
    "a second variable": ("redirect: https://$host$request_uri", "write ${request.uri}"),
    "$1": (f"{GROUP}, rewrite: /users/$1", "write ${match.1}"),
    "a named group": (f"{GROUP}, redirect: /users/$user", "write ${match.user}"),
    "a backslash": (rf"{GROUP}, rewrite: '/users/\1'", "\\1 is HAProxy's syntax"),
    "no such value": (header("$proxy_host"), "$proxy_host is nginx's syntax"),
    "%[src]": (header("%[src]"), "%[src] is HAProxy's syntax, and is plain text here; write "
                                 "${client.ip}"),
    "%[req.hdr()]": (header("%[req.hdr(host),lower]"), "write ${request.header.host}"),
    "flags": (header("%{+Q}[ssl_c_s_dn]"), "write ${tls.client_subject}"),
    "another fetch": (header("%[var(txn.a)]"), "is HAProxy's syntax"),
    "%ci": (header("%ci:%cp"), "write ${client.port}"),
    "no TLS": (header("${tls.version}"), "this listener has no tls"),
    "a whole URL": ("redirect: '${request.param.next}'", "becomes one segment of a path"),
    "a URL for each client": ("cache: edge, rewrite: '/?ip=${client.ip}'", "no two share"),
    "a shadowed cookie": ("match: {cookie: {a: '*'}}}\n      - {match: {cookie_regex: {a: b}}",
                          "can never match"),
    "a shadowed regex": ("match: {header_regex: {a: b}}}\n"
                         "      - {match: {path: /a, header_regex: {A: b}}", "can never match"),
}

FINE = {
    "prices and escapes": "respond: {body: 'It costs $5, 100% of $hostile %ce%b1 %[1] $'}",
    "no group": f"{GROUP}, rewrite: /odata/$metadata",
    "a hash": header("$1$saltsalt$qjXMvbEw8oaL.CzflDtaK/"),
    "a regex": r"match: {path_regex: '\.php$|^/a$'}",
    "other regexes": "match: {header_regex: {a: b}}}\n      - {match: {header_regex: {a: c}}}\n"
                     "      - {match: {cookie: {a: b}}}\n      - {pool: app",
}


@pytest.mark.parametrize("route, message", ERRORS.values(), ids=ERRORS)
def test_a_mistake_is_an_error_that_names_its_cure(check, route, message):
    result = check(file_with(route))
    assert result.returncode == 1 and message in result.stderr and "f.yaml:7:" in result.stderr


@pytest.mark.parametrize("route, message", WARNINGS.values(), ids=WARNINGS)
def test_a_likely_mistake_gets_a_warning(check, route, message):
    result = check(file_with(route))
    assert result.returncode == 0 and message in result.stderr


@pytest.mark.parametrize("route", FINE.values(), ids=FINE)
def test_text_that_only_looks_like_a_mistake_gets_none(check, route):
    result = check(file_with(route))
    assert (result.returncode, result.stderr) == (0, "")


def test_no_value_chooses_a_fastcgi_script(check):
    result = check("pools: {php: {backends: 127.0.0.1:9000, protocol: fastcgi, fastcgi: "
                   "{root: /srv, params: {SCRIPT_FILENAME: '/srv${request.path}'}}}}")
    assert result.returncode == 1 and "would let a client choose what runs" in result.stderr


def test_a_shared_key_needs_its_group_on_some_route(check):
    limit = "limits: {each: {rate: 1/s, key: '${match.user}'}}\n"
    assert check(file_with(f"{GROUP}, limits: each") + limit).returncode == 0
    assert "no route's path_regex has that group" in check(file_with("limits: each") + limit).stderr


def test_an_unset_variable_in_place_of_a_section_is_one_error(check):
    result = check("listeners: {web: {bind: 127.0.0.1:8080, pool: app, routes: ['${UNSET}'],\n"
                   "                  tls: {certificates: ['${UNSET}']}}}\n"
                   "pools: {app: {backends: ['${UNSET}', 127.0.0.1:9001]}}\n")
    messages = [line for line in result.stderr.splitlines() if line.startswith("f.yaml:")]
    assert result.returncode == 1
    assert ["UNSET is not set" in message for message in messages] == [True] * 3
