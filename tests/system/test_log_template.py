"""access_log.template."""
import contextlib
import json
import os
import re
import threading
import time

import pytest
import yaml

from harness.cache import cached
from harness.daemon import one_pool
from harness.logs import line_reader
from harness.net import PATIENCE, connect, free_address, read_line, read_to_end, wait_until
from harness.programs import Nginx
from harness.servers import http_answer
from harness.tls import secure, tls_of
from harness.web import ask, fetch, read_response, request_bytes, web

NGINX_MAIN = ('$remote_addr - $remote_user [$time_local] "$request" $status $body_bytes_sent '
              '"$http_referer" "$http_user_agent" "$http_x_forwarded_for"')


@pytest.fixture
def logged(start):
    def start_with(config, template, env=None, **settings):
        log = {"path": "access.log", "template": template, **settings}
        return start({**config, "access_log": log}, env={**os.environ, **(env or {})})
    return start_with


@pytest.fixture
def lines(folder):
    return line_reader(folder)


def as_object(names):
    return json.dumps({name: f"${{{name}}}" for name in names})


def translation_in(messages):
    return yaml.safe_load(re.search("this template is: (.*)", messages)[1])


def test_each_value_of_a_request_is_logged(logged, lines, apps, authority):
    app, = apps("a")
    app.answer = lambda request: b"HTTP/1.1 201 OK\r\nX-A: old\r\nContent-Length: 2\r\n\r\nok"
    route = {"name": "user", "match": {"path_regex": r"^/u/(?<id>\d+)"}, "rewrite": "/other",
             "request_headers": {"set": {"X-Mine": "edited"}},
             "response_headers": {"set": {"X-A": "new"}}}
    tls = tls_of(authority.for_localhost(), client_ca=str(authority.cert))
    expected = {
        "client.ip": "127.0.0.1", "request.scheme": "https", "request.host": "site.test",
        "request.port": "8443", "request.method": "GET", "request.path": "/u/7",
        "request.query": "q=a%20b", "request.uri": "/u/7?q=a%20b",
        "request.url": "https://Site.test:8443/u/7?q=a%20b", "request.header.x-mine": "sent",
        "request.header.X-Forwarded-For": "192.0.2.1", "request.header.Absent": "",
        "request.cookie.lang": "en", "request.param.q": "a b", "match.id": "7", "match.0": "/u/7",
        "tls.sni": "site.test", "tls.version": "TLSv1.3", "tls.client_subject": "CN=ada",
        "route.name": "user", "backend.name": "a", "response.status": "201",
        "response.header.X-A": "new", "response.header.Content-Length": "2"}
    others = ["client.port", "request.id", "tls.client_certificate"]
    daemon = logged(web([app], {"routes": [route], "tls": tls}), as_object([*expected, *others]))
    with secure(daemon.address, authority.client_context(authority.issue("ada", "ada"))) as client:
        ask(client, "/u/7?q=a%20b", headers={"Host": "Site.test:8443", "X-Mine": "sent",
                                             "Cookie": "lang=en", "X-Forwarded-For": "192.0.2.1"})
        expected["client.port"] = str(client.getsockname()[1])
    entry = json.loads(*lines(1))
    assert entry.pop("tls.client_certificate").startswith("-----BEGIN%20CERTIFICATE")
    assert entry == {**expected, "request.id": app.requests[0]["X-Request-Id"]}


def test_the_translation_that_check_offers_gives_the_line_that_nginx_writes(
        check, logged, lines, own, folder):
    offer = check(f"access_log: {{path: a.log, template: '{NGINX_MAIN}'}}\n").stderr
    assert "$remote_addr is nginx's syntax, and is plain text here; write ${client.ip}" in offer
    template = translation_in(offer)
    nginx = own(Nginx(folder, f"return 200 ok; }} log_format main '{NGINX_MAIN}'; "
                              f"server {{ listen unix:{folder}/n; return 200 ok; "
                              f"set_real_ip_from unix:; access_log {folder}/nginx.log main;"))
    daemon = logged(web([nginx]), template)
    for headers in ({"X-Real-IP": "127.0.0.1"}, {"X-Real-IP": "127.0.0.1", "Referer": "/r",
                    "User-Agent": 'a "b" (c)', "X-Forwarded-For": "192.0.2.1, 192.0.2.2"}):
        for address in (daemon.address, f"unix:{folder}/n"):
            fetch(address, "/a?b=[1]", headers=headers)

    def without_clock(name):
        return [re.sub(r"\[\d\d/\w{3}/\d{4}(:\d\d){3} ", "[", line) for line in lines(2, name)]
    assert without_clock("access.log") == without_clock("nginx.log")


def test_times_are_local_and_tries_are_listed(logged, lines, apps):
    backends = [{"name": "dead", "address": free_address()}, *apps("a")]
    daemon = logged(web(backends), as_object([
        "log.time_local", "log.time_iso8601", "log.time_unix", "log.total_seconds",
        "log.attempts.backend", "log.attempts.status", "log.attempts.connect_seconds"]),
        env={"TZ": "XXX-5:30"})
    before = time.time()
    fetch(daemon.address)
    local, iso, unix, total, backend, status, connect_time = json.loads(*lines(1)).values()
    assert before - 1 < float(unix) < time.time() + 1
    there = time.gmtime(int(float(unix)) + 19800)
    assert local == time.strftime("%d/%b/%Y:%T +0530", there)
    assert iso == time.strftime("%Y-%m-%dT%T+05:30", there)
    assert (backend, status) == ("dead, a", "-, 200")
    assert re.fullmatch(r"\d+\.\d{3} -, \d+\.\d{3}", f"{total} {connect_time}")


def test_a_cached_response_has_its_status_and_headers(logged, lines, origin):
    daemon = logged(cached([origin]),
                    "${log.cache_status} ${log.cache} ${response.header.Cache-Control}")
    for count in (1, 2):
        fetch(daemon.address)
        lines(count)
    assert lines(2) == ["MISS miss max-age=3600", "HIT hit max-age=3600"]


def test_no_value_shows_a_credential(logged, lines, apps, folder):
    app, = apps("a")
    app.answer = lambda request: (
        b"HTTP/1.1 302 Found\r\nLocation: https://u:sesame@a.test/?code=sesame\r\n"
        b"Set-Cookie: id=sesame; Secure\r\nContent-Length: 0\r\n\r\n")
    expected = {
        "request.uri": "/a;sid=***/b?token=***&code=***&next=%2Fin%3Fkey%3D***",
        "request.path": "/a;sid=***/b", "request.param.token": "***", "request.param.code": "***",
        "request.param.next": "/in?key=***", "request.param.password": "",
        "request.header.Authorization": "Bearer ***", "request.header.X-Api-Key": "***",
        "request.header.Cookie": "PHPSESSID=***; lang=***; code=***",
        "request.header.Referer": "/?token=***", "request.header.X-Mine": "***",
        "request.header.Idempotency-Key": "k1", "request.cookie.PHPSESSID": "***",
        "request.cookie.code": "***", "request.cookie.lang": "en", "match.secret": "***",
        "response.header.Location": "https://***@a.test/?code=***",
        "response.header.Set-Cookie": "id=***; Secure"}
    others = ["request.url", "request.query", "log.target", "log.referer", "log.request_line",
              "match.0", "request.host", "request.port", "request.header.Host"]
    routes = [{"match": {"path_regex": "^/a[^/]*/(?<secret>b)"}}]
    daemon = logged(web([app], {"routes": routes}), as_object([*expected, *others]),
                    hide=["code", "x-mine"], show=["Idempotency-Key", "Authorization", "token"])
    fetch(daemon.address, "/a;sid=sesame/b?token=sesame&code=sesame&next=%2Fin%3Fkey%3Dsesame",
          headers={"Authorization": "Bearer sesame", "X-Api-Key": "sesame", "X-Mine": "sesame",
                   "Cookie": "PHPSESSID=sesame; lang=en; code=sesame", "Idempotency-Key": "k1",
                   "Referer": "/?token=sesame"})
    assert json.loads(*lines(1)).items() >= expected.items()
    fetch(daemon.address, headers={"Host": "u:sesame@a.test"})
    fetch(daemon.address, "http://u:sesame@a.test/")
    assert "sesame" not in "".join(lines(3))


@pytest.mark.parametrize("name, value", [
    ("X-Forwarded-For", "192.0.2.1"), ("X-Evenkeel-Application", "forged"), ("Proxy", "forged"),
    ("Expect", "100-continue"), ("X-Edited", "mine"), ("traceparent", "invalid"),
    ("X-Sendfile-Type", "forged")])
def test_a_header_is_logged_as_it_was_sent_whatever_is_done_to_it(logged, lines, apps, folder,
                                                                  name, value):
    routes = [{"match": {"path": "/local"}, "respond": {"body": "ok"}},
              {"accel_redirect": {"/files/": str(folder)}, "buffer": {"request": "all"}}]
    config = web(apps("a"), {"routes": routes, "request_headers": {"set": {"X-Edited": "other"}}})
    daemon = logged({**config, "tracing": f"http://{free_address()}"},
                    f"${{request.header.{name}}} ${{request.header.X-Last}} "
                    "${request.header.X-Real-IP:--}")
    for target in ["/local", "/"]:
        with connect(daemon.address) as client:
            client.sendall(request_bytes(target, "POST", {name: value, "X-Last": "last"}, b"body"))
            wait_until(lambda: read_response(client).status == 200)
    assert lines(2) == [f"{value} last -"] * 2


def test_a_request_that_cannot_be_parsed_is_logged(logged, lines, apps):
    daemon = logged(web(apps("a")), '${client.ip} "${log.request_line:--}" ${response.status} '
                    "${log.reason} <${request.url}${request.header.A}${request.cookie.a}"
                    "${request.param.a}${request.port}${tls.sni}> ${response.header.Cache-Control}")
    with connect(daemon.address) as client:
        client.sendall(b"\1\2 nonsense\r\n\r\n")
        read_to_end(client)
    assert lines(1) == ['127.0.0.1 "-" 400 bad_request <> no-store']


def test_a_tcp_connection_is_logged(logged, lines, greeters, hold):
    daemon = logged(one_pool(greeters("a")), "${client.ip} ${backend.name} ${log.bytes_out} "
                    "${response.status:--} <${request.uri}${request.header.A}${tls.version}>")
    client, _ = hold(daemon.address)
    client.close()
    assert lines(1) == ["127.0.0.1 a 2 - <>"]


@pytest.mark.parametrize("settings, ending", [
    ({}, "finished {address}"), ({"deny": "127.0.0.1"}, "denied ")], ids=["relayed", "refused"])
def test_a_tcp_connection_has_its_tls_values_and_its_backends_address(
        logged, lines, greeters, authority, settings, ending):
    greeter, = greeters("a")
    routes = [{"match": {"sni": "site.test"}, **settings}]
    config = one_pool([greeter], {"tls": tls_of(authority.for_localhost()), "routes": routes})
    daemon = logged(config, "${tls.sni} ${tls.version} ${log.tls_cipher} ${log.reason} "
                            "${log.attempts.address}")
    with contextlib.suppress(OSError), secure(daemon.address, authority.client_context()) as client:
        read_line(client)
        client.unwrap()
    assert re.fullmatch(r"site\.test TLSv1\.3 TLS_\w+ " + ending.format(address=greeter.address),
                        *lines(1))


def test_each_try_has_its_address(logged, lines, apps):
    dead, (app,) = free_address(), apps("a")
    daemon = logged(web([{"name": "dead", "address": dead}, app]), "${log.attempts.address}")
    fetch(daemon.address)
    assert lines(1) == [f"{dead}, {app.address}"]


def test_a_request_that_spans_a_reload_gets_the_new_template(logged, lines, apps):
    app, = apps("a")
    may_answer = threading.Event()
    app.answer = lambda request: may_answer.wait(PATIENCE) and http_answer(body="a")
    daemon = logged(web([app]), "old ${request.header.A}")
    with connect(daemon.address) as client:
        client.sendall(request_bytes("/slow", headers={"A": "1", "B": "2"}))
        wait_until(lambda: app.requests)
        daemon.config["access_log"]["template"] = (
            "new ${request.uri} ${request.header.B} ${response.header.Content-Length}")
        daemon.reload()
        may_answer.set()
        read_response(client)
    assert lines(1) == ["new /slow 2 1"]


def test_each_file_gets_only_its_own_form_while_reloads_change_both(start, lines):
    forms = [{"path": "text.log", "template": "text ${request.uri}"}, {"path": "json.log"}]
    config = web([free_address()], {"routes": [{"respond": {"body": "ok"}}]}, workers=2)
    daemon = start({**config, "access_log": forms[0]})
    with connect(daemon.address) as client:
        for turn in range(1, 7):
            ask(client, f"/{turn}")
            daemon.config["access_log"] = forms[turn % 2]
            daemon.reload()
    assert lines(3, "text.log") == ["text /1", "text /3", "text /5"]
    assert [json.loads(line)["target"] for line in lines(3, "json.log")] == ["/2", "/4", "/6"]


MISTAKES = {
    "${log.time_locl}": "unknown log field 'time_locl'; did you mean 'time_local'?",
    "${log.queue_ms}": "did you mean '${log.timing.queue_ms}'?",
    "${log.request_time}": "did you mean '${log.total_seconds}'?",
    "${log.nothing_like_it}": "use one of: time, client,",
    "${client.addr}": "unknown value 'client.addr'",
    "${match.id}": "no route's path_regex has that group",
    "${time_local}": "for nginx's variable of that name, write ${log.time_local}",
    "${client.ip}\n${client.port}": "holds a line break",
    '{"a": ${client.ip} "b": 1}': "would not give valid JSON",
    "": "template is empty",
}
FOREIGN = {
    "$upstream_response_time": "write ${log.attempts.total_seconds}",
    "%ci": "%ci is HAProxy's syntax, and is plain text here; write ${client.ip}",
    '%h %t "%r" %>s %b': "this is Apache's format",
    "${client.ip} $gzip_ratio $pipe": "no value stands for $gzip_ratio, $pipe",
    "plain": "every line is the same",
}


@pytest.mark.one_thread
@pytest.mark.parametrize("template, advice", {**MISTAKES, **FOREIGN}.items())
def test_check_explains_a_mistake_in_a_template(check, template, advice):
    config = {**web(["127.0.0.1:9001"]), "access_log": {"path": "a.log", "template": template}}
    result = check(json.dumps(config))
    assert advice in result.stderr
    assert (result.returncode != 0) == (template in MISTAKES)


TRANSLATIONS = {
    "directive": ("log_format main '$remote_addr \"$msec\" ' # it's the time\n"
                  "    \"\\\"$request_time\\\"\";\n",
                  '${client.ip} "${log.time_unix}" "${log.total_seconds}"'),
    "pieces": ("j escape=json '{'\n '\"a\":\"$pid\",\"b\":$pid,' '\"s\":$status' '}';",
               '{"a":"","b":null,"s":${response.status}}'),
    "quoted values": ("\"$msec\" '$msec'", "\"${log.time_unix}\" '${log.time_unix}'"),
    "tabs": ("'a:$msec\\t' 'b:$msec'", "a:${log.time_unix}\tb:${log.time_unix}"),
    "absent": ("$request_method $uri$is_args$args $status $ssl_cipher",
               "${request.method:--} ${request.uri:--} ${response.status:-000} "
               "${log.tls_cipher:--}"),
    "query": ("$msec$is_args$args", "${log.time_unix}?${request.query}"),
    "braces": ("$msec ${request_time}s ${log.pool:-$none}",
               "${log.time_unix} ${log.total_seconds}s ${log.pool:-$none}"),
    "long": (json.dumps({f"k{n}": "$http_a" for n in range(60)}),
             json.dumps({f"k{n}": "${request.header.A}" for n in range(60)})),
    "httplog": ("%ci:%cp [%tr] %{+Q}r %ac/%rc",
                '${client.ip}:${client.port} [${log.time_local}] "${log.request_line:--}" -/-'),
    "flags": ("%{+Q}o %{-Q}ci [%trg] %ft %B",
              '${client.ip} [${log.time_local}] "${log.listener}" ${log.bytes_out}'),
    "escapes": ("log-format %Ts.%ms\\ %si:%sp\\ %{+E,+Q}[src]\\ 1%%",
                '${log.time_unix} ${log.attempts.address:--} "${client.ip}" 1%'),
    "named": ('log-format "%{+json}o %(from)ci %(n:sint)ac %B %(ua)[req.hdr(a)]"',
              '{"from": ${client.ip}, "n": null, "ua": ${request.header.a}}'),
}


@pytest.mark.one_thread
@pytest.mark.parametrize("pasted, expected", TRANSLATIONS.values(), ids=list(TRANSLATIONS))
def test_check_translates_a_pasted_format(check, pasted, expected):
    def messages_for(template):
        log = {"path": "a.log", "template": template}
        return check(json.dumps({**web(["127.0.0.1:9001"]), "access_log": log})).stderr
    assert translation_in(messages_for(pasted)) == expected
    assert messages_for(expected) == ""


@pytest.mark.one_thread
@pytest.mark.parametrize("text, advice", [
    ("listeners: {web: {response_headers: {set: {A: '${log.time}'}}}}", "in access_log.template"),
    ("access_log: {path: a, format: json, template: '${log.time}'}", "format does not apply"),
    ("access_log: {path: a, format: $status}", "goes in 'template'"),
    ("access_log: {path: a, template: combined}", "goes in 'format'"),
    ("access_log: {path: a, template: {a: b}, format: [a]}", "put it in quotes"),
    ("access_log: {path: a, show: b}", "show is only for a template"),
    ("listeners: {web: {log: global}}", "{syslog: unix:/dev/log}}, at the top of the file"),
    ("log_format: main", "{access_log: {path: access.log, template:"),
    ("log-format: main", "{access_log: {path: access.log, template:")])
def test_check_explains_a_setting_in_the_wrong_place(check, text, advice):
    assert advice in check(text + "\n").stderr
