"""What holds for every type of `auth`: identity headers, paths, the cache, limits and logs."""
import json
import time

import pytest

from harness.cache import FROM_ORIGIN, assert_sources
from harness.cases import assert_cases
from harness.explain import explained, told
from harness.http2 import Client
from harness.net import connect, free_address, wait_until
from harness.php import FastCgiApp, write_files
from harness.servers import ManualServer, http_answer
from harness.sign_in import ADA, BOB, Service, guarded
from harness.web import chunk, fetch, read_response, request_bytes

SPELLINGS = ["X-User", "x-user", "X_User", "X.USER", "X-Crew", "X_Crew", "X-Evenkeel-User",
             "X_Evenkeel_User", "Remote-User", "Remote-Groups", "X_Auth_Request_Groups"]
ADMIN = {"match": {"path": "/admin/**"}, "auth": "sso"}


@pytest.fixture
def service(own):
    return own(Service())


@pytest.fixture
def app(apps):
    return apps("a")[0]


def test_no_client_supplies_an_identity_header(start, own, app, service):
    config = guarded(app, service, {"auth": "none", "trusted_proxies": "127.0.0.1", "routes": [
        {**ADMIN, "request_headers": {"add": {"X-Crew": "${auth.claim.X-Team}"}}},
        {"match": {"header": {"X-User": "root"}}, "respond": {"status": 418}}]},
        copy_headers=["X-User", "X-Team"])
    other = free_address()
    config["listeners"]["other"] = {"bind": other, "mode": "http", "pool": "app"}
    daemon = start(config)
    forged = dict.fromkeys(SPELLINGS, "root")

    fetch(daemon.address, "/admin", headers={**ADA, **forged, "Connection": "X-User, X-Crew"})
    assert [app.requests[0][name] for name in ["X-User", "X-Crew", "X-Evenkeel-User"]] == [
        "ada", "blue", "ada"]
    fetch(daemon.address, "/open", headers=forged)
    fetch(other, "/admin", headers=forged)
    own(Client(daemon.address)).ask(fields=[(name.lower(), "root") for name in SPELLINGS])
    trailers = "".join(f"{name}: root\r\n" for name in [*SPELLINGS, "Authorization"]).encode()
    for body in [b"x", b"x" * 200_000]:
        client = own(connect(daemon.address))
        client.sendall(request_bytes("/admin", "POST", {**ADA, "Transfer-Encoding": "chunked"})
                       + chunk(body) + b"0\r\n" + trailers + b"\r\n")
        assert read_response(client).status == 200
    assert len(app.requests) == 6 and "root" not in str(app.requests)


def test_a_second_authorization_is_refused(start, app, service):
    daemon = start(guarded(app, service))
    headers = {**ADA, "Authorization": "Bearer checked", "authorization": "Bearer forged"}
    assert (fetch(daemon.address, headers=headers).status, app.requests) == (400, [])


def test_no_other_reading_of_a_path_gets_round_a_sign_in(start, app, service):
    daemon = start(guarded(app, service, {"auth": "none", "routes": [
        ADMIN, {"match": {"path": "/old"}, "rewrite": "/admin/new"}]}))
    for path in ["/admin", "/ADMIN/x", "//admin/x", "/%61dmin/x", "/admin%2Fx", "/admin;a/x",
                 "/admin\\x", "/%2561dmin/x", "/x/../admin/x", "/admin/../x", "/x/..%2fadmin/x",
                 "/x/..;/admin/x", "/old"]:
        assert fetch(daemon.address, path).status in (400, 401), path
    assert app.requests == []
    assert fetch(daemon.address, "/administer").status == 200

    for path, guarded_path in [("/ADMIN/x?q", "/admin/x?q"), ("/old", "/admin/new")]:
        assert fetch(daemon.address, path, headers=ADA).status == 200
        assert service.requests[-1]["X-Forwarded-Uri"] == guarded_path


def test_one_sign_in_does_not_open_the_path_of_another(start, own, app, service):
    strict = own(Service())
    strict.always(403)
    config = guarded(app, service, {"routes": [{**ADMIN, "auth": "strict"}]})
    config["pools"]["strict"] = {"backends": strict.address}
    config["auth"]["strict"] = {"type": "forward", "pool": "strict"}
    daemon = start(config)
    assert [fetch(daemon.address, path, headers=ADA).status
            for path in ["/x", "/admin/x", "/Admin/x", "/admin%2fx"]] == [200, 403, 403, 403]


def test_the_service_is_asked_about_the_guarded_path_that_a_request_leads_to(start, app, service):
    service.answer = lambda request: http_answer(
        403 if request["X-Forwarded-Uri"].startswith("/admin") else 200)
    daemon = start(guarded(app, service, {"routes": [
        ADMIN, {"match": {"path_regex": "^/old(/.*)"}, "rewrite": "/admin${match.1}"}]}))
    assert [fetch(daemon.address, path).status
            for path in ["/x", "/admin/x", "/ADMIN/x", "/%2561dmin/x", "/old/x"]] == [
        200, 403, 403, 403, 403]


def test_a_spelling_does_not_choose_who_the_backend_sees(start, own, app, service):
    other = own(Service())
    other.answer = lambda request: http_answer(headers={"X-User": "ada"})
    config = guarded(app, service, {"routes": [{**ADMIN, "auth": "other"}]})
    config["pools"]["other"] = {"backends": other.address}
    config["auth"]["other"] = {"type": "forward", "pool": "other"}
    daemon = start(config)
    assert [fetch(daemon.address, "/Admin/x", headers=user).status for user in (ADA, BOB)] == [
        200, 400]


@pytest.mark.parametrize("guard, status", [({"auth": "sso"}, 401), ({"allow": "10.0.0.0/8"}, 403)])
def test_neither_a_prefix_nor_the_case_of_a_method_gets_round_a_guard(start, app, service, guard,
                                                                      status):
    def moved(start, to, **settings):
        return {"match": {"path": f"{start}/**"}, "replace_prefix": {"from": start, "to": to},
                **settings}
    config = guarded(app, service, {"auth": "none", "routes": [
        {"match": {"path": "/admin/**"}, **guard}, {"match": {"method": "DELETE"}, **guard},
        moved("/tool", "/", **guard), moved("/v1", "/"), moved("/logos", "/admin/logos"),
        moved("/other", "/", pool="other")]})
    config["pools"]["other"] = {"backends": app.address}
    daemon = start(config)
    assert_cases(lambda request: fetch(daemon.address, *request).status, {
        "an open path": (["/v1/x"], 200),
        "a guarded path": (["/v1/admin/x"], status),
        "another reading of it": (["/v1/ADMIN%2fx"], status),
        "a guard whose own prefix is replaced": (["/v1/tool/x"], 200),
        "a part that is opened on purpose": (["/logos/a.png"], 200),
        "another pool's path": (["/other/admin/x"], 200),
        "a guarded method": (["/x", "DELETE"], status),
        "that method in lower case": (["/x", "delete"], 400),
    })


def test_files_links_mirrors_and_tunnels_are_behind_the_sign_in(start, apps, service, folder):
    app, mirror = apps("am")
    app.answer = lambda request: (
        b"HTTP/1.1 101 OK\r\nUpgrade: x\r\nConnection: upgrade\r\n\r\n" if request["Upgrade"]
        else http_answer())
    write_files(folder / "site", {"admin/index.html": "secret"})
    config = guarded(app, service, {"routes": [
        {"match": {"host": "go"}, "links": "go"},
        {"match": {"host": "app"}, "mirror": "mirror"},
        {**ADMIN, "files": "site"}, {"files": "site", "auth": "none"}]})
    config["pools"]["mirror"] = {"backends": mirror.address}
    daemon = start({**config, "links": {"go": {"file": "links.db"}}})
    daemon.ask("link add go https://example.com/ code")

    def statuses(request):
        target, headers = request
        return [fetch(daemon.address, target, headers={**headers, **user}).status
                for user in ({}, ADA)]
    assert_cases(statuses, {
        "a file": (("/admin/", {}), [401, 200]),
        "a file by the open route": (("/Admin/index.html", {}), [401, 404]),
        "a link": (("/code", {"Host": "go"}), [401, 302]),
        "a tunnel": (("/", {"Host": "app", "Upgrade": "x", "Connection": "upgrade"}), [401, 101]),
        "a mirrored request": (("/", {"Host": "app"}), [401, 200]),
    })
    assert [each["X-Evenkeel-User"] for each in wait_until(lambda: mirror.requests)] == ["ada"]


def test_inner_routes_inherit_the_sign_in_or_drop_it(start, app, service):
    daemon = start(guarded(app, service, {"auth": "none", "routes": [{**ADMIN, "routes": [
        {"match": {"path": "/admin/ping"}, "auth": "none", "respond": {"body": "pong"}},
        {"match": {"path": "/admin/me"}, "respond": {"body": "${auth.user}"}}]}]}))
    assert [fetch(daemon.address, f"/admin/{page}").status for page in ["ping", "me", "x"]] == [
        200, 401, 401]
    assert fetch(daemon.address, "/admin/me", headers=ADA).text == "ada"


@pytest.mark.parametrize("path", ["/admin/x", "/Admin/x"])
def test_the_cache_gives_nobody_the_answer_of_another(start, origin, service, path):
    origin.headers = {"Cache-Control": "public, max-age=3600"}
    cache = {"cache": {"name": "edge"}}
    config = guarded(origin, service, {"auth": "none", "routes": [{**ADMIN, **cache}, cache]},
                     copy_headers=["X-User", "X-Team"])
    other = free_address()
    config["listeners"]["other"] = {"bind": other, "mode": "http", "pool": "app", "routes": [cache]}
    daemon = start({**config, "caches": {"edge": {}}})

    def send(headers):
        return fetch(daemon.address if headers else other, path, headers=headers).text
    assert_sources(send, {
        "ada": (ADA, FROM_ORIGIN),
        "bob": (BOB, FROM_ORIGIN),
        "ada again": (ADA, "ada"),
        "ada in another team": ({**ADA, "X-Wanted-Team": "red"}, FROM_ORIGIN),
        "a user with no name": ({"Cookie": "user=nameless1"}, FROM_ORIGIN),
        "another with no name": ({"Cookie": "user=nameless2"}, FROM_ORIGIN),
        "a stranger on an open listener": (None, FROM_ORIGIN),
        "bob again": (BOB, "bob"),
    })
    assert fetch(daemon.address, path).status == 401


def test_a_cache_in_front_is_told_that_the_response_is_private(start, origin, service):
    daemon = start(guarded(origin, service, {"routes": [
        {"match": {"path": "/logo"}, "response_headers": {"set": {"Cache-Control": "public"}}}]}))

    def sent(headers):
        origin.headers = headers
        response = fetch(daemon.address, headers=ADA)
        return [value for name, value in response.fields if "Control" in name]
    assert_cases(sent, {
        "nothing said": ({}, ["private"]),
        "public": ({"Cache-Control": "Public, max-age=9, s-maxage=99"}, ["private, max-age=9"]),
        "one private field": ({"Cache-Control": 'private="a, b"'}, ["private"]),
        "no-store": ({"Cache-Control": "no-store"}, ["private, no-store"]),
        "for CDNs": ({"CDN-Cache-Control": "max-age=9", "Surrogate-Control": "max-age=9"},
                     ["private"]),
    })
    assert fetch(daemon.address, "/logo", headers=ADA)["Cache-Control"] == "public"


def test_no_edit_makes_a_session_or_a_redirect_to_sign_in_public(start, app, service):
    daemon = start(guarded(app, service, {"response_headers": {"set": {
        "Cache-Control": "public, max-age=9"}}}, sign_in="/login"))
    assert fetch(daemon.address)["Cache-Control"] == "no-store"
    service.answer = lambda request: http_answer(headers={"Set-Cookie": "session=1"})
    assert fetch(daemon.address)["Cache-Control"] == "private, max-age=9"


def test_a_slow_sign_in_does_not_use_up_the_time_for_redis(start, own, app, redis):
    service = own(ManualServer())
    shared = {"rate": "9/1h", "shared": True, "on_redis_failure": "reject"}
    daemon = start({**guarded(app, service, {"limits": ["user", "address"]}),
                    "redis": {"address": redis.address, "timeout": "500ms"},
                    "limits": {"user": {"key": "${auth.user}", **shared},
                               "address": {"key": "client_ip", **shared}}})
    client = own(connect(daemon.address))
    client.sendall(request_bytes())
    asked = own(service.accept())
    since = time.monotonic()
    wait_until(lambda: time.monotonic() > since + 0.5)
    asked.sendall(http_answer(headers={"X-User": "ada"}))
    assert read_response(client).status == 200


def test_limits_count_by_user_and_count_failed_sign_ins_by_address(start, app, service):
    daemon = start({**guarded(app, service, {"limits": ["user", "address"]}), "limits": {
        "user": {"key": "${auth.user}", "rate": "2/1h", "headers": True},
        "address": {"key": "client_ip", "rate": "5/1h", "max_in_flight": 1}}})

    def status(headers):
        return fetch(daemon.address, headers=headers).status
    assert [status(ADA) for _ in range(9)] == [200, 200] + [429] * 7
    assert fetch(daemon.address, headers=BOB)["RateLimit-Remaining"] == "1"
    asked = len(service.requests)
    assert [status({}) for _ in range(3)] + [status(BOB)] == [401, 401, 429, 429]
    assert len(service.requests) == asked + 2
    assert "ada" in daemon.command("limit", "user", "top").stdout


def test_a_request_queues_for_its_user_across_a_reload(start, own, app, service):
    daemon = start({**guarded(app, service, {"limits": "user"}), "limits": {"user": {
        "key": "${auth.user}", "rate": "1/1h", "on_excess": "queue", "max_wait": "off"}}})
    assert fetch(daemon.address, headers=ADA).status == 200
    waiting = own(connect(daemon.address))
    waiting.sendall(request_bytes(headers=ADA))
    wait_until(lambda: daemon.stats()["limits"]["user"]["queued"] == 1)
    assert fetch(daemon.address, headers=BOB).status == 200
    daemon.config["limits"]["user"]["rate"] = "1000/s"
    daemon.reload()
    assert read_response(waiting).status == 200


@pytest.mark.parametrize("settings, line", [
    ({}, '"user":"a \\"b"'),
    ({"format": "combined"}, "127.0.0.1 - a\\x20\\x22b ["),
    ({"template": "${auth.user}|${auth.claim.X-Team}|${auth.claim.X-Token}"}, "a \\x22b|blue|***"),
])
def test_the_log_names_the_user_and_no_token(start, app, service, folder, settings, line):
    named = service.answer
    service.answer = lambda request: named(request).replace(b"\r\n", b"\r\nX-Token: s3cret\r\n", 1)
    daemon = start({**guarded(app, service, copy_headers=["X-Team", "X-Token"]),
                    "access_log": {"path": "access.log", **settings}})
    fetch(daemon.address, headers={"Cookie": 'user=a "b'})
    daemon.stop()
    log = (folder / "access.log").read_text()
    assert line in log and "s3cret" not in log + daemon.log


def test_fastcgi_gets_remote_user(start, own, service):
    app = own(FastCgiApp("php"))
    config = guarded(app, service)
    config["pools"]["app"].update(protocol="fastcgi", fastcgi={"root": "/srv/www"})
    fetch(start(config).address, "/index.php", headers={**ADA, "Remote_User": "root"})
    assert app.requests[0].params["REMOTE_USER"] == "ada"


@pytest.mark.one_thread
def test_explain_shows_the_step_and_asks_nobody(folder, app, service):
    config = guarded(app, service, {"auth": "none", "limits": "user", "routes": [ADMIN]},
                     path="/check", copy_headers="X-User", sign_in="/login?rd=${request.path}")
    path = folder / "f.yaml"
    config["limits"] = {"user": {"key": "${auth.user}", "rate": "1/s"}}
    path.write_text(json.dumps(config))
    address = config["listeners"]["web"]["bind"]
    report = explained(path, "-H", "X_User: root", f"http://{address}/admin")
    assert told(report, "auth").splitlines() == [
        "sso asks pool service, at /check", "copies X-User from its answer",
        "on a 401, sends a browser to /login?rd=/admin"]
    assert "only a sign-in may set it" in told(report, "client")
    assert "'USER'" in told(report, "user_limits") and told(report, "limits") == ""
    assert (report["status"], report["pool"], service.requests) == (None, "app", [])
    assert "might take the path" in told(explained(path, f"http://{address}/ADMIN"), "auth")
    assert told(explained(path, f"http://{address}/open"), "auth") == ""
