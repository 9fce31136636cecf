"""Values of a request in headers, redirects, bodies and keys."""
import json
import os
import re
import ssl
import urllib.parse

from harness.cases import assert_cases
from harness.daemon import evenkeel, one_pool
from harness.net import connect, read_line
from harness.servers import http_answer
from harness.tls import secure, tls_of
from harness.web import ask, fetch, pool_each, web


def setting(**headers):
    return {"set": {name.replace("_", "-"): value for name, value in headers.items()}}


def numbered(names):
    return {"set": {f"V{number}": f"${{{name}}}" for number, name in enumerate(names)}}


def values_in(message, names):
    return {name: message[f"V{number}"] for number, name in enumerate(names)}


def test_each_value_of_a_request_reaches_the_backend(start, apps):
    expected = {
        "client.ip": "127.0.0.5", "client.port": "set below", "request.scheme": "http",
        "request.host": "site.test", "request.port": "8080", "request.method": "PUT",
        "request.path": "/u/%34%32", "request.query": "q=a+b&q=2",
        "request.uri": "/u/%34%32?q=a+b&q=2",
        "request.url": "http://Site.test:8080/u/%34%32?q=a+b&q=2", "request.id": "set below",
        "request.header.x-two": "first", "request.cookie.id": "7", "request.param.q": "a b",
        "match.id": "42", "match.1": "u", "match.0": "/u/42", "route.name": "users",
        "request.header.Absent": None, "request.cookie.absent": None, "tls.sni": None,
        "request.param.absent:-none": "none"}
    app, = apps("a")
    daemon = start(web([app], {"routes": [{
        "name": "users", "match": {"path_regex": r"^/(u)/(?<id>\d+)$"},
        "request_headers": numbered(expected)}]}))
    with connect(daemon.address, "127.0.0.5") as client:
        expected["client.port"] = str(client.getsockname()[1])
        ask(client, expected["request.uri"], "PUT", headers={
            "Host": "Site.test:8080", "X-Two": "first", "x-two": "second", "Cookie": "a=1; id=7"})
    request, = app.requests
    assert values_in(request, expected) == {**expected, "request.id": request["X-Request-Id"]}


def test_behind_a_trusted_proxy_the_values_are_the_clients(start, apps):
    expected = {"client.ip": "192.0.2.1", "client.port": None, "request.port": "443",
                "request.url": "https://test/"}
    app, = apps("a")
    daemon = start(web([app], {"trusted_proxies": "127.0.0.0/8",
                               "request_headers": numbered(expected)}))
    fetch(daemon.address, headers={"X-Forwarded-For": "192.0.2.1", "X-Forwarded-Proto": "https"})
    assert values_in(app.requests[0], expected) == expected


def test_the_values_of_a_tls_connection(start, apps, authority):
    names = ["tls.sni", "tls.version", "tls.client_subject", "tls.client_certificate"]
    app, = apps("a")
    tls = tls_of(authority.issue("site", "site.test"), client_ca=str(authority.cert),
                 client_auth="optional")
    daemon = start(web([app], {"tls": tls, "request_headers": numbered(names)}))
    billing = authority.issue("billing")
    for own in billing, None:
        with secure(daemon.address, authority.client_context(own)) as client:
            ask(client, headers={"Host": "site.test", "V3": "forged"})
    known, anonymous = (values_in(request, names) for request in app.requests)
    pem = urllib.parse.unquote_plus(known.pop("tls.client_certificate"))
    assert ssl.PEM_cert_to_DER_cert(pem) == ssl.PEM_cert_to_DER_cert(billing.cert.read_text())
    assert known == {"tls.sni": "site.test", "tls.version": "TLSv1.3",
                     "tls.client_subject": app.requests[0]["X-Evenkeel-Client-Subject"]}
    assert anonymous["tls.client_certificate"] is anonymous["tls.client_subject"] is None


def test_response_headers_see_the_response_as_it_was_before_any_edit(start, apps):
    app, = apps("a")
    app.answer = lambda request: http_answer(201, headers={"X-Old": "kept"})
    daemon = start(web([app], {
        "response_headers": {"remove": "X-Old", **setting(X_By="${backend.name}")},
        "routes": [{"match": {"path": "/own"}, "respond": {}},
                   {"response_headers": setting(
                       X_New="${response.status} ${response.header.x-old} ${request.method}")}]}))
    response = fetch(daemon.address)
    assert [response[name] for name in ["X-Old", "X-New", "X-By"]] == [None, "201 kept GET", "a"]
    assert fetch(daemon.address, "/own")["X-By"] is None
    with connect(daemon.address) as client:
        client.sendall(b"nonsense\r\n\r\n")
        assert read_line(client).startswith("HTTP/1.1 400")


def test_text_is_expanded_once(start, apps):
    app, = apps("a")
    edits = setting(X_Sent="${request.header.X-In}", X_Env="${HELD}${DOLLAR}${request.method}",
                    X_Plain="$${client.ip}")
    daemon = start(web([app], {"request_headers": edits}),
                   env={**os.environ, "HELD": "${client.ip}", "DOLLAR": "$"})
    fetch(daemon.address, headers={"X-In": "${client.ip} ${HELD}"})
    assert [app.requests[0][name] for name in edits["set"]] == [
        "${client.ip} ${HELD}", "${client.ip}$GET", "${client.ip}"]


def test_no_value_adds_a_header_or_an_attribute(start, apps):
    app, = apps("a")
    daemon = start(web([app], {
        "request_headers": setting(X_Q="${request.param.q}"),
        "response_headers": setting(Set_Cookie="q=${request.param.q}; Path=/",
                                    Location="/${request.param.q}")}))
    response = fetch(daemon.address, "/?q=/a;Domain=b%0D%0AX-Evil:%201")
    assert app.requests[0]["X-Q"] == "/a;Domain=b%0D%0AX-Evil: 1"
    assert response["Set-Cookie"] == "q=/a%3BDomain=b%0D%0AX-Evil:%201; Path=/"
    assert response["Location"] == "/%2Fa%3BDomain%3Db%0D%0AX-Evil%3A%201"
    assert app.requests[0]["X-Evil"] is response["X-Evil"] is None


def test_an_empty_header_is_not_sent_and_still_replaces_the_clients(start, apps):
    app, = apps("a")
    daemon = start(web([app], {"request_headers": setting(
        X_User="${request.cookie.user}", X_Blank="", Host="${request.param.host}")}))
    fetch(daemon.address, headers={"X-User": "forged"})
    fetch(daemon.address, "/?host=inner:81")
    assert fetch(daemon.address, "/?host=a/b").status == 400
    first, second = app.requests
    assert [first["X-User"], first["X-Blank"], first["Host"], second["Host"]] == [
        None, "", "test", "inner:81"]


def test_a_redirect_keeps_each_value_in_its_part_of_the_url(start):
    routes = {
        "secure": "https://${request.host}${request.uri}",
        "login": "/login?next=${request.uri}",
        "tenant": "https://${request.param.t}.example.com/",
        "host": {"host": "www.${request.host}"}}
    daemon = start(pool_each([], [
        *({"match": {"path": f"/{name}/**"}, "redirect": to} for name, to in routes.items()),
        {"match": {"path_regex": "^/old(.*)"}, "redirect": "${match.1}"},
        {"redirect": "${request.path}/"}]))

    def location(target):
        response = fetch(daemon.address, target)
        return response["Location"] or response.status
    assert_cases(location, {
        "the same URL": ("/secure/a%20b?x=1&y=2", "https://test/secure/a%20b?x=1&y=2"),
        "a URL in a parameter": ("/login/a?x=1&y=%26", "/login?next=/login/a%3Fx%3D1%26y%3D%2526"),
        "a label": ("/tenant/?t=shop", "https://shop.example.com/"),
        "out of the host": ("/tenant/?t=evil.test/", 400),
        "a host": ("/host/a?b", "http://www.test/host/a?b"),
        "a group": ("/old/a/b%3Fc", "/a/b%3Fc"),
        "a backslash": ("/old/%5Cevil.test", "/%5Cevil.test"),
        "dots": ("/old../x", 400),
        "two slashes": ("//evil.test", "/evil.test/")})


def test_a_body_is_escaped_for_its_type(start):
    value = "${request.param.v}"
    daemon = start(pool_each([], [
        {"match": {"path": "/text"}, "respond": {"body": value}},
        {"match": {"path": "/html"},
         "respond": {"body": f"<p>{value}</p>", "content_type": "text/html"}},
        {"match": {"path": "/edited"}, "respond": {"body": f"<p>{value}</p>"},
         "response_headers": setting(Content_Type="image/svg+xml")},
        {"respond": {"body": f'{{"in": "{value}", "bare": {value}}}',
                     "content_type": "application/json"}}]))
    sent = '<b>"\\\n'
    text, html, edited, data = (fetch(daemon.address, f"/{path}?v={urllib.parse.quote(sent)}")
                                for path in ["text", "html", "edited", "json"])
    assert (text.text, text["Content-Type"], text["X-Content-Type-Options"]) == (
        sent, "text/plain; charset=utf-8", "nosniff")
    assert html.text == edited.text == "<p>&lt;b&gt;&quot;&#92;&#10;</p>"
    assert (json.loads(data.text), data["Content-Type"]) == (
        {"in": sent, "bare": sent}, "application/json")


def test_a_type_for_other_statuses_does_not_turn_escaping_off(start):
    daemon = start(pool_each([], [{
        "respond": {"body": "${request.param.v}", "content_type": "text/html"},
        "response_headers": {"status": "4xx", **setting(Content_Type="text/plain")}}]))
    response = fetch(daemon.address, "/?v=%3Cb%3E")
    assert (response["Content-Type"], response.text) == ("text/html", "&lt;b&gt;")


def test_a_backends_header_is_a_whole_url_only_where_it_starts_one(start, apps):
    app, = apps("a")
    app.answer = lambda request: http_answer(headers={"Next": "/a?b&c"})
    value = "${response.header.Next}"
    daemon = start(web([app], {"response_headers": setting(
        Location=f"/login?next={value}", Content_Location=f"https://example.com{value}",
        Link=f"<{value}>, </?a={value}>", Refresh="0; url=/?a=${request.param.a}")}))
    response = fetch(daemon.address, "/?a=%26")
    assert [response[name] for name in ["Location", "Content-Location", "Link", "Refresh"]] == [
        "/login?next=%2Fa%3Fb%26c", "https://example.com/a?b&c",
        "</a?b&c>, </?a=%2Fa%3Fb%26c>", "0; url=/?a=%26"]


def test_a_hash_key_may_be_a_template_and_where_agrees(start, apps):
    config = web(apps("abcd"), {"routes": [{"match": {"path_regex": "^/(?<shop>[^/]+)"}}]},
                 balance="rendezvous", hash_key="${match.shop}:${request.cookie.user}")
    daemon = start(config)
    keys = [(shop, user) for shop in "xyz" for user in range(6)]
    served = [fetch(daemon.address, f"/{shop}/page", headers={"Cookie": f"user={user}"}).text
              for shop, user in keys]
    told = evenkeel("where", "-c", daemon.path, "app", *(f"{shop}:{user}" for shop, user in keys))
    assert served == [line.split("\t")[1] for line in told.stdout.splitlines()]
    assert len(set(served)) > 1


def test_a_value_alone_is_the_key_of_the_same_name(start, apps):
    daemon = start(web(apps("ab"), balance="ketama", hash_key="header:X-User"))
    daemon.pool["hash_key"] = "${request.header.X-User}"
    assert "hash_key" not in daemon.reload()
    daemon.pool["hash_key"] = "$${a}${request.header.X-User}"
    assert "hash_key: header:X-User -> $${a}${request.header.X-User}" in daemon.reload()


def test_a_split_key_may_be_a_template(start, apps):
    daemon = start(pool_each(apps("ab"), [
        {"split": {"a": 1, "b": 1}, "split_key": "${request.host}/${request.param.u}"}]))
    rounds = [[fetch(daemon.address, f"/?u={user}").text for user in range(15)] for _ in range(2)]
    assert rounds[0] == rounds[1] and set(rounds[0]) == {"a", "b"}


def test_a_tcp_pool_hashes_the_values_of_a_connection(start, greeters, hold):
    daemon = start(one_pool(greeters("abcd"), balance="rendezvous",
                            hash_key="${client.ip}:${client.port}"))
    held = [hold(daemon.address) for _ in range(12)]
    told = evenkeel("where", "-c", daemon.path, "app",
                    *("%s:%d" % client.getsockname() for client, _ in held))
    assert [name for _, name in held] == re.findall(r"\t(\w)", told.stdout)
    assert "warning" not in daemon.log


def test_a_limit_counts_by_a_template_as_it_would_by_each_value(start, apps):
    config = web(apps("a"), {"limits": "each", "trusted_proxies": "127.0.0.0/8"})
    config["limits"] = {"each": {"rate": "1/h", "key": "${client.ip} ${request.path}"}}
    daemon = start(config)
    assert_cases(lambda case: fetch(daemon.address, case[1],
                                    headers={"X-Forwarded-For": case[0]}).status, {
        "first": (("2001:db8::1", "/a"), 200),
        "another path": (("2001:db8::1", "/b"), 200),
        "another client": (("192.0.2.1", "/a"), 200),
        "the same network": (("2001:db8::2", "/a"), 429),
        "another spelling": (("2001:db8::1", "//%61;x"), 429)})


def test_headers_are_removed_by_wildcard(start, apps):
    app, = apps("a")
    app.answer = lambda request: http_answer(body="a", headers={"X-Amz-Id": 1, "X-Amzn": 2})
    daemon = start(web([app], {"response_headers": {"remove": "x-amz-*"}, "routes": [
        {"match": {"path": "/all"}, "request_headers": {"remove": "*"}},
        {"request_headers": {"remove": ["X-*-Secret"]}}]}))
    response = fetch(daemon.address, headers={"x_a_secret": 1, "X-A-Secrets": 2})
    assert [response["X-Amz-Id"], response["X-Amzn"]] == [None, "2"]
    fetch(daemon.address, "/all", "POST", body=b"body", headers={"Cookie": "a=1"})
    some, bare = app.requests
    assert [some["x_a_secret"], some["X-A-Secrets"]] == [None, "2"]
    assert ([name for name, _ in bare.fields], bare.text) == (["Host", "Content-Length"], "body")


def test_routes_match_on_cookies_and_on_regexes_of_headers(start):
    matches = {
        "bot": {"header_regex": {"User-Agent": "(?i)bot"}},
        "beta": {"cookie": {"beta": "1", "id": "*"}},
        "pro": {"cookie_regex": {"plan": "^pro(-|$)"}},
        "slow": {"path": "/slow", "header_regex": {"X-Slow": "^(a+)+$"}}}
    daemon = start(pool_each([], [
        *({"match": match, "respond": {"body": name}} for name, match in matches.items()),
        {"respond": {"body": "none"}}]))
    assert_cases(lambda headers: fetch(daemon.address, headers=headers).text, {
        "a regex": ({"User-Agent": "A Bot/1"}, "bot"),
        "a later line": ({"User-Agent": "curl", "user-agent": "bot"}, "bot"),
        "two cookies": ({"Cookie": 'id=; beta="1"'}, "beta"),
        "one of two": ({"Cookie": "beta=1"}, "none"),
        "a cookie's regex": ({"Cookie": "a=b; plan=pro-2"}, "pro"),
        "only the first cookie": ({"Cookie": "plan=free; plan=pro"}, "none"),
        "slow on another path": ({"X-Slow": "a" * 40 + "!"}, "none")})
    assert fetch(daemon.address, "/slow", headers={"X-Slow": "a" * 40 + "!"}).status == 400
