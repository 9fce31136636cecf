"""Forward authentication: what the service is asked, and what is made of its answer."""
import json

import pytest

from harness.cases import assert_cases
from harness.daemon import dead
from harness.http2 import Client
from harness.net import connect, wait_until
from harness.servers import ManualServer, http_answer
from harness.sign_in import ADA, Service, guarded
from harness.web import ask, fetch, read_request, read_response, request_bytes

HTML = {"Accept": "text/html,application/xml;q=0.9,*/*;q=0.8"}
SIGN_IN = "/login?rd=${request.uri}"


@pytest.fixture
def site(start, own, apps):
    def start_site(listener=None, **auth):
        service, (app,) = own(Service()), apps("a")
        return start(guarded(app, service, listener, **auth)), app, service
    return start_site


def test_the_service_is_told_of_the_request_and_cannot_be_misled(site):
    daemon, app, service = site({"trusted_proxies": "127.0.0.1"}, path="/check?group=a")
    response = fetch(daemon.address, "//a/%62?q=%62", "PUT", body=b"hello", headers={
        **ADA, "Host": "Shop.Test.:8443", "X-Forwarded-For": "10.0.0.1, 192.0.2.9",
        "X-Forwarded-Host": "open.test", "X-Forwarded-Uri": "/open", "X-Original-URL": "/open",
        "X_Original_Uri": "/open", "X-Forwarded-Method": "GET", "Remote-User": "root",
        "X-Auth-Request-Redirect": "//evil.test", "If-None-Match": "*", "Range": "bytes=1-",
        "X-Request-Id": "7", "Accept": "text/css"})
    assert (response.text, app.requests[0].text) == ("a", "hello")
    asked, = service.requests
    assert (asked.line, asked.body) == ("GET /check?group=a HTTP/1.1", b"")
    assert sorted(asked.fields) == sorted({
        **ADA, "Accept": "text/css", "Host": "shop.test:8443", "X-Forwarded-Host": "shop.test:8443",
        "X-Forwarded-Method": "PUT", "X-Original-Method": "PUT", "X-Forwarded-Proto": "http",
        "X-Forwarded-Uri": "/a/b?q=%62", "X-Original-URI": "/a/b?q=%62", "X-Request-Id": "7",
        "X-Original-URL": "http://shop.test:8443/a/b?q=%62", "X-Forwarded-For": "192.0.2.9",
        "X-Real-IP": "192.0.2.9"}.items())


def test_a_path_with_a_dot_segment_is_never_put_to_the_service(site):
    daemon, app, service = site()
    for path in ["/open/../admin", "/admin/%2e%2e/open", "/open/..%2fadmin", "/open/..;/admin"]:
        assert fetch(daemon.address, path, headers=ADA).status == 400, path
    assert service.requests == []
    assert fetch(daemon.address, "/a..b/.c//d%2Fe", headers=ADA).status == 200


def test_named_headers_go_to_the_backend_and_cookies_to_the_client(site):
    daemon, app, service = site(copy_headers=["X-User", "x-group", "X-Absent", "Authorization"])
    service.answer = lambda request: (
        b"HTTP/1.1 202 Fine\r\nX-User: ada\r\nX-Group: a\r\nX-Group: b\r\nX-Secret: s\r\n"
        b"Set-Cookie: one=1\r\nSet-Cookie: two=2\r\nContent-Length: 2\r\n\r\nok")
    app.answer = lambda request: http_answer(headers={"Set-Cookie": "own=0"})
    with connect(daemon.address) as client:
        responses = [ask(client, headers={"X-Absent": "x", "Authorization": "Bearer x"})
                     for _ in range(3)]
    assert responses[-1].all("Set-Cookie") == ["own=0", "one=1", "two=2"]
    assert responses[-1]["X-User"] is None
    seen = app.requests[-1]
    assert [seen.all(name) for name in ["X-User", "X-Group", "X-Absent", "X-Secret",
                                        "Authorization"]] == [["ada"], ["a", "b"], [], [], []]
    assert service.connections == 1


def test_each_answer_of_the_service_has_its_meaning(site):
    daemon, app, service = site(copy_headers="X-Token")

    def outcome(answer):
        service.answer = lambda request: answer
        response = fetch(daemon.address)
        assert response["X-Token"] is None
        assert response["Cache-Control"] == ("private" if response.status == 200 else "no-store")
        return (response.status, response.text.split("\n")[0],
                response["Location"] or response["WWW-Authenticate"] or response["Set-Cookie"])

    unavailable = (503, "503 Service Unavailable", None)
    assert_cases(outcome, {
        "any 2xx": (b"HTTP/1.1 204 No Content\r\n\r\n", (200, "a", None)),
        "after an interim response": (b"HTTP/1.1 103 Hints\r\n\r\n" + http_answer(),
                                      (200, "a", None)),
        "a 200 with a long body": (http_answer(200, "x" * 300_000), (200, "a", None)),
        "a bare 401": (http_answer(401, headers={"WWW-Authenticate": "Basic", "X-Token": "t"}),
                       (401, "401 Unauthorized", "Basic")),
        "a 403 with a page": (
            http_answer(403, "<p>No", {"Set-Cookie": "s=", "Cache-Control": "max-age=9",
                                       "X-Token": "t"}), (403, "<p>No", "s=")),
        "a 403 with a long page": (http_answer(403, "x" * 300_000, {"Content-Encoding": "br"}),
                                   (403, "403 Forbidden", None)),
        "a redirect": (http_answer(303, headers={"Location": "https://id.test/"}),
                       (303, "", "https://id.test/")),
        "a redirect to nowhere": (http_answer(302), unavailable),
        "not modified": (b"HTTP/1.1 304 Not Modified\r\n\r\n", unavailable),
        "a wrong path": (http_answer(404), unavailable),
        "an error": (http_answer(500, "a stack trace"), unavailable),
        "nonsense": (b"SSH-2.0\r\n\r\n", unavailable),
        "a close": (None, unavailable),
    })
    assert len(app.requests) == 3


def test_only_a_browser_is_sent_to_sign_in(site):
    daemon, app, service = site(sign_in=SIGN_IN)

    def outcome(request):
        method, headers = request
        response = fetch(daemon.address, "/a?b=1&c=2", method, headers=headers)
        return response.status, response["Location"]

    login = "/login?rd=/a%3Fb%3D1%26c%3D2"
    assert_cases(outcome, {
        "a page": (("GET", HTML), (302, login)),
        "curl": (("GET", {"Accept": "*/*"}), (302, login)),
        "a form": (("POST", {**HTML, "Sec-Fetch-Mode": "navigate"}), (303, login)),
        "a POST by a program": (("POST", {}), (401, None)),
        "a client of an API": (("GET", {"Accept": "application/json, */*"}), (401, None)),
        "a wrong token": (("GET", {"Authorization": "Bearer x"}), (401, None)),
        "fetch": (("GET", {"Accept": "*/*", "Sec-Fetch-Mode": "cors"}), (401, None)),
        "XMLHttpRequest": (("GET", {**HTML, "X-Requested-With": "XMLHttpRequest"}), (401, None)),
        "a user who is not allowed": (("GET", {**HTML, "Cookie": "user=banned"}), (403, None)),
    })
    assert app.requests == []


def test_a_grpc_call_is_refused_with_a_status(site, own):
    daemon, _, service = site(sign_in=SIGN_IN)
    service.answer = lambda request: http_answer(401, "<p>Sign in")
    client = own(Client(daemon.address))
    answer = client.ask("/a.B/C", "POST", [("content-type", "application/grpc")])
    assert (answer.status, answer["grpc-status"]) == (200, "16")


@pytest.mark.parametrize("service, detail", [
    (lambda own: dead("down"), "connect_failed"),
    (lambda own: own(ManualServer()), "backend_timeout"),
], ids=["down", "silent"])
def test_without_the_service_the_answer_is_503(start, own, apps, folder, service, detail):
    app, = apps("a")
    daemon = start({**guarded(app, service(own), timeout="100ms"), "access_log": "access.log"})
    response = fetch(daemon.address, headers=ADA)
    daemon.stop()
    line = json.loads((folder / "access.log").read_text())
    assert (response.status, line["reason"], app.requests) == (503, "auth_unavailable", [])
    assert detail in line["detail"] and detail not in response.text


def test_a_check_under_way_outlasts_a_reload_and_ends_with_its_client(start, own, apps):
    service, (app,) = own(ManualServer()), apps("a")
    daemon = start(guarded(app, service, copy_headers="X-User"))
    staying, leaving = own(connect(daemon.address)), own(connect(daemon.address))
    staying.sendall(request_bytes(method="POST", body=b"x" * 100_000))
    asked = own(service.accept())
    leaving.sendall(request_bytes())
    dropped = own(service.accept())
    read_request(asked), read_request(dropped)

    del daemon.config["auth"], daemon.config["listeners"]["web"]["auth"]
    del daemon.config["pools"]["service"]
    daemon.reload()
    leaving.close()
    assert read_request(dropped) is None
    asked.sendall(http_answer(headers={"X-User": "ada"}))
    assert read_response(staying).text == "a"
    assert [(each["X-User"], len(each.body)) for each in app.requests] == [("ada", 100_000)]
    wait_until(lambda: "service" not in daemon.stats()["pools"])


@pytest.mark.one_thread
def test_check_warns_of_a_claim_that_is_not_copied(check, apps):
    config = guarded(*apps("ab"), {"request_headers": {"set": {"A": "${auth.claim.x-team}"}}},
                     copy_headers="X-Team")
    result = check(json.dumps(config))
    assert result.returncode == 0 and "${auth.claim.x-team} is always empty" in result.stderr


@pytest.mark.one_thread
@pytest.mark.parametrize("entry, listener, error", [
    ("{type: forward}", "auth: sso", "has no 'pool'"),
    ("{type: forward, pool: ap}", "auth: sso", "did you mean 'app'?"),
    ("{pool: app}", "auth: sso", "has no 'type'"),
    ("{type: forward, pool: app, issuer: a}", "auth: sso", "issuer belongs to 'type: jwt'"),
    ("{type: forward, pool: app, copy_headers: Host}", "auth: sso", "Host cannot be copied"),
    ("{type: forward, pool: app}", "auth: ss0", "did you mean 'sso'?"),
    ("{type: forward, pool: app}", "auth: apikey", "did you mean 'api_key'?"),
    ("{type: forward, pool: app}", "auth: ''", "unknown auth ''"),
    ("{type: forward, pool: app}", "routes: [{rewrite: '/${auth.user}'}]", "not known yet here"),
    ("{type: forward, pool: app}, none: {type: forward, pool: app}", "", "another name"),
])
def test_a_mistake_is_named(check, entry, listener, error):
    result = check(f"auth: {{sso: {entry}}}\npools: {{app: {{backends: 127.0.0.1:1}}}}\n"
                   f"listeners: {{web: {{bind: 127.0.0.1:2, mode: http, pool: app, {listener}}}}}")
    assert result.returncode == 1 and error in result.stderr
