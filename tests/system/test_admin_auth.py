"""admin.auth, which guards the status page and the stats."""
import json
import signal
import threading
import time

import jwt
import pytest

from harness.daemon import http_get
from harness.net import connect, free_address, has_input, reset, wait_until
from harness.passwords import basic, line_for
from harness.programs import Process, get_json, program
from harness.servers import http_answer
from harness.web import fetch, read_response, request_bytes, web

PAGES = ["/", "/stats", "/metrics", "/stats?x=/ready"]
ANN = basic("ann", "secret")
SECRET = "0123456789abcdef" * 2


def get(daemon, path, headers=None, method="GET"):
    return fetch(daemon.config["admin"]["http"], path, method,
                 headers={"Host": "localhost", **(headers or {})})


def send(daemon, headers, source=None):
    client = connect(daemon.config["admin"]["http"], source)
    client.sendall(request_bytes("/stats", headers={"Host": "localhost", **headers}))
    return client


@pytest.fixture
def service(apps):
    """A service for forward authentication, which is also the listener's backend."""
    return apps("s")[0]


@pytest.fixture
def guarded(start, service, folder):
    """`guarded(name)` starts a daemon whose admin.auth names that entry."""
    def start_guarded(name):
        (folder / "users").write_text(line_for("ann", "secret"))
        (folder / "key").write_text(SECRET)
        return start({**web([service], workers=2),
                      "admin": {"http": free_address(), "auth": name},
                      "auth": {
                          "staff": {"type": "basic", "file": "users"},
                          "api": {"type": "jwt", "key": "key", "issuer": "id", "audience": "ops",
                                  "require": {"scope": "stats"}},
                          "sso": {"type": "forward", "pool": "app", "path": "/auth",
                                  "sign_in": "https://id.test/?rd=${request.uri}"}}})
    return start_guarded


@pytest.fixture
def stalled(service):
    """The service answers nothing until this event is set."""
    released = threading.Event()
    service.answer = lambda request: released.wait() and http_answer()
    yield released
    released.set()


def test_every_page_but_ready_needs_the_password(guarded):
    daemon = guarded("staff")
    for path in PAGES:
        for headers in [{}, basic("ann", "wrong")]:
            answer = get(daemon, path, headers)
            assert (answer.status, answer["WWW-Authenticate"]) == (
                401, 'Basic realm="staff", charset="UTF-8"')
            assert len(answer.body) < 100
        assert get(daemon, path, method="HEAD").status == 401
        assert get(daemon, path, ANN).status == 200
    assert "web" in json.loads(get(daemon, "/stats", ANN).body)["listeners"]
    assert get(daemon, "/stats", {**ANN, "Host": "other.test"}).status == 421
    assert get(daemon, "/ready").status == 200
    assert http_get(daemon.config["admin"]["http"], "/stats")[0] == 401  # after a half-close
    assert http_get(f"unix:{daemon.socket}", "/stats")[0] == 200


def test_two_authorization_headers_get_400(guarded, own):
    client = own(send(guarded("staff"), {**ANN, "authorization": "Bearer other"}))
    assert read_response(client).status == 400


def test_the_guard_follows_a_reload(guarded):
    daemon = guarded("staff")
    del daemon.config["admin"]["auth"]
    daemon.reload()
    assert get(daemon, "/stats").status == 200
    daemon.config["admin"]["auth"] = "api"
    daemon.reload()
    assert get(daemon, "/stats", ANN).status == 401


def test_a_token_opens_the_stats(guarded):
    daemon = guarded("api")

    def status(key, scope):
        token = jwt.encode({"iss": "id", "aud": "ops", "exp": time.time() + 600, "scope": scope},
                           key, "HS256")
        return get(daemon, "/metrics", {"Authorization": f"Bearer {token}"}).status
    assert [status(SECRET, "stats"), status(SECRET, "shop"), status(SECRET[::-1], "stats")] == [
        200, 403, 401]
    assert get(daemon, "/metrics")["WWW-Authenticate"].startswith("Bearer")


def test_a_service_decides_and_its_answer_reaches_the_client(guarded, service):
    daemon = guarded("sso")
    service.answer = lambda request: {
        "s=good": b"HTTP/1.1 202 Accepted\r\nSet-Cookie: s=new\r\nContent-Length: 0\r\n\r\n",
        "s=guest": b"HTTP/1.1 403 Forbidden\r\nContent-Type: text/html\r\n"
                   b"Content-Length: 2\r\n\r\nno",
        "s=broken": http_answer(500),
        None: http_answer(401)}[request["Cookie"]]
    passed = get(daemon, "/stats", {"Cookie": "s=good", "X-Forwarded-For": "192.0.2.1"})
    assert (passed.status, passed["Set-Cookie"]) == (200, "s=new")
    asked, = service.requests
    assert (asked.target, asked["X-Forwarded-Uri"]) == ("/auth", "/stats")
    assert asked["X-Forwarded-For"].startswith("127.")
    refused = get(daemon, "/stats", {"Cookie": "s=guest"})
    assert (refused.status, refused["Content-Type"], refused.text) == (403, "text/html", "no")
    sent_on = get(daemon, "/", {"Accept": "text/html"})
    assert sent_on.status == 302 and sent_on["Location"].startswith("https://id.test/?rd=")
    assert get(daemon, "/stats", {"Cookie": "s=broken"}).status == 503


def test_a_slow_check_holds_up_nothing_else(guarded, service, stalled, own):
    daemon = guarded("sso")
    waiting, leaving = own(send(daemon, {})), send(daemon, {})
    wait_until(lambda: len(service.requests) == 2)
    reset(leaving)
    assert get(daemon, "/ready").status == 200
    del daemon.config["admin"]["auth"], daemon.config["auth"]
    daemon.reload()
    assert not has_input(waiting)
    stalled.set()
    assert read_response(waiting).status == 200


def test_the_daemon_stops_cleanly_during_a_check(guarded, service, stalled, own):
    daemon = guarded("sso")
    own(send(daemon, {}))
    wait_until(lambda: service.requests)
    daemon.stop()


def test_the_stats_can_be_read_during_a_drain(guarded, service, own):
    daemon = guarded("sso")
    client = own(connect(daemon.address))
    client.sendall(request_bytes(method="POST", headers={"Content-Length": 1}))
    wait_until(lambda: daemon.listener()["requests"] == 1)
    daemon.signal(signal.SIGTERM)
    daemon.wait_for_log("draining")
    assert get(daemon, "/stats").status == 200


def test_a_flood_displaces_only_its_own_checks(guarded, service, stalled, own):
    daemon = guarded("sso")
    operator = own(send(daemon, {}, "127.0.0.2"))
    wait_until(lambda: service.requests)
    flood = []
    for count in range(2, 72):
        flood.append(own(send(daemon, {}, "127.0.0.3")))
        wait_until(lambda: len(service.requests) == count)
    assert read_response(flood[0]).status == 503
    stalled.set()
    assert read_response(operator).status == 200


@pytest.mark.unsanitized
def test_the_status_page_works_in_a_browser_with_a_password(guarded, tab):
    daemon = guarded("staff")
    tab.open(f"http://ann:secret@{daemon.config['admin']['http']}/")
    tab.wait_for("#facts", f"process {daemon.process.pid} ")


@pytest.mark.unsanitized
def test_prometheus_scrapes_with_basic_auth(guarded, folder, own):
    daemon = guarded("staff")
    address = free_address()
    (folder / "prometheus.yaml").write_text(json.dumps({
        "global": {"scrape_interval": "500ms"},
        "scrape_configs": [{"job_name": password,
                            "basic_auth": {"username": "ann", "password": password},
                            "static_configs": [{"targets": [daemon.config["admin"]["http"]]}]}
                           for password in ["secret", "wrong"]]}))
    own(Process(address, [
        program("prometheus"), f"--config.file={folder}/prometheus.yaml", "--log.level=error",
        f"--storage.tsdb.path={folder}/prometheus", f"--web.listen-address={address}"]))
    wait_until(lambda: fetch(address, "/-/ready").status == 200, "Prometheus to be ready")

    def up():
        found = get_json(f"http://{address}/api/v1/query?query=up")["data"]["result"]
        return {each["metric"]["job"]: each["value"][1] for each in found}
    wait_until(lambda: up() == {"secret": "1", "wrong": "0"})
