"""Who may call what."""
import contextlib
import hashlib
import ipaddress
import json

import pytest
import yaml

from harness.daemon import evenkeel, one_pool
from harness.net import PATIENCE, connect, free_port, greet, read_line
from harness.servers import ManualServer
from harness.web import fetch, pool_each, read_body, read_message_head, request_bytes, statuses, web

BILLING = {"headers": {"X-API-Key": "key-1"}}


def sha256(key):
    return hashlib.sha256(key.encode()).hexdigest()


@pytest.fixture
def guarded(start, apps):
    app, = apps("a")
    config = web([app], {"auth": "api_key"})
    config["applications"] = {
        "billing": {"key_sha256": [sha256("key-1"), sha256("key-2")],
                    "paths": ["/v1/status", "GET /v1/users/*/invoices", "/v1/orders/**"]},
        "admin": {"key_sha256": sha256("root")}}
    config["access_log"] = {"path": "access.log"}
    return start(config), app


def test_deny_wins_over_allow_for_both_families(start, greeters):
    port = free_port()
    daemon = start(one_pool(greeters("a"), {
        "bind": f":{port}", "allow": ["::ffff:127.0.0.8/125", "::/0"], "deny": "127.0.0.9"}))
    assert [greet(f"127.0.0.1:{port}", f"127.0.0.{n}") for n in (7, 8, 9)] == [None, "a", None]
    assert greet(f"[::1]:{port}") == "a"
    assert daemon.listener()["rejected_by_cause"]["denied"] == 2


def test_a_route_denies_from_a_large_file_that_a_reload_reads_again(start, apps, folder):
    many = "".join(f"{ipaddress.ip_address(0x0a000000 + 2 * n)}\r\n" for n in range(100_000))
    (folder / "deny.txt").write_text(f"\ufeff# bad\r\n\r\n{many} 127.0.0.9/32  # worse")
    daemon = start(web(apps("a"),
                       {"routes": [{"match": {"path": "/in"}, "deny_file": "deny.txt"}]}))
    assert [fetch(daemon.address, path, source=source).status for path, source in [
        ("/in", "127.0.0.9"), ("/in", "127.0.0.8"), ("/", "127.0.0.9")]] == [403, 200, 200]
    (folder / "deny.txt").write_text("\n\n127.0.0.300")
    assert "deny.txt:3: '...' is not a network" in daemon.ask("reload")
    assert "deny.txt:3: '127.0.0.300' is not" in evenkeel("check", "-c", daemon.path).stderr
    (folder / "deny.txt").write_text("")
    assert "deny_file" in daemon.reload()
    assert fetch(daemon.address, "/in", source="127.0.0.9").status == 200


@pytest.mark.parametrize("method, path, headers, status", [
    ("GET", "/v1/status", {}, 401),
    ("GET", "/v1/status", {"X-API-Key": sha256("key-1")}, 401),
    ("GET", "/v1/status", {"Authorization": "Basic key-1"}, 401),
    ("GET", "/v1/status", {"Authorization": "bearer key-2"}, 200),
    ("GET", "/v1/status/x", BILLING["headers"], 403),
    ("GET", "/v1/users/7/invoices", BILLING["headers"], 200),
    ("PUT", "/v1/users/7/invoices", BILLING["headers"], 403),
    ("PUT", "/v1/orders", BILLING["headers"], 200),
    ("GET", "/v1/orders/a%2Fb;v=1", BILLING["headers"], 200),
    ("GET", "/anything", {"X-API-Key": "root"}, 200),
])
def test_a_key_opens_its_own_paths(guarded, method, path, headers, status):
    response = fetch(guarded[0].address, path, method, headers=headers)
    assert response.status == status and bool(response["WWW-Authenticate"]) == (status == 401)


def test_the_backend_learns_the_name_and_nobody_sees_the_key(guarded, folder):
    daemon, app = guarded
    fetch(daemon.address, "/v1/status", headers={
        "Authorization": "Bearer key-1", "X-Evenkeel-Application": "admin",
        "X_Evenkeel_Application": "admin", "Connection": "X-Evenkeel-Application"})
    fetch(daemon.address, "/secret", **BILLING)
    assert [value for name, value in app.requests[0].fields if "pplication" in name] == ["billing"]
    counts = daemon.stats()["applications"]["billing"]
    assert (counts["requests"], counts["rejected"], counts["responses"]) == (2, 1, 2)
    sample = daemon.ask("requests")
    daemon.stop()
    log = (folder / "access.log").read_text()
    assert json.loads(log.splitlines()[0])["application"] == "billing"
    assert "key-1" not in log + sample + daemon.log + str(app.requests)


def test_limits_count_by_application(guarded):
    daemon, _ = guarded
    daemon.config["limits"] = {"all": {"rate": "3/h", "key": "application"},
                               "own": {"rate": "1/h", "key": "global"}}
    daemon.config["listeners"]["web"]["limits"] = "all"
    daemon.config["applications"]["billing"]["limits"] = "own"
    daemon.reload()
    assert statuses(daemon, 2, "/v1/status", **BILLING) == [200, 429]
    assert statuses(daemon, 4, headers={"X-API-Key": "root"}) == [200] * 3 + [429]


CLIMBS = ["/../admin", "/%2e%2e/admin", "/..%2fadmin", "/%2e%2e%2Fadmin", "/..\\admin",
          "/..%5cadmin", "/..;/admin", "/.;x/..;y/admin", "/%252e%252e/admin", "/..%252fadmin",
          "/%25252e%25252e%25252fadmin", "/%%32%65%%32%65/admin", "//../../admin", "/..%00/admin"]


@pytest.mark.parametrize("climb", CLIMBS)
def test_no_spelling_gets_round_an_applications_paths(guarded, climb):
    assert fetch(guarded[0].address, "/v1/orders" + climb, **BILLING).status in (400, 403)


@pytest.mark.parametrize("guard", [
    {"auth": "api_key"}, {"deny": "0.0.0.0/0"}, {"respond": {"status": 404}}])
def test_no_spelling_gets_round_a_protected_route(start, apps, guard):
    app, = apps("a")
    daemon = start(web([app], {"routes": [{"match": {"path": "/admin/**"}, **guard}]}))
    for path in [*("/open" + climb for climb in CLIMBS[:-1]), "/admin;x/y", "/admin%2fy",
                 "/admin\\y",
                 "//admin", "/%61dmin", "/%2561dmin", "/admin%00.png", "/admin/../open",
                 "/admin/%2e%2e/open", "/admin//../y", "//host/admin"]:
        assert fetch(daemon.address, path).status in (400, 401, 403, 404), path
    assert app.requests == []
    for path in ["/open/a%2Fb", "/open;v=1/x", "/open//x", "/open/100%25", "/a/../open"]:
        assert fetch(daemon.address, path).status == 200, path


def test_an_exact_path_and_a_rewritten_prefix_cannot_be_got_round(start, apps):
    app, = apps("a")
    daemon = start(web([app], {"routes": [
        {"match": {"path": "/secret"}, "deny": "0.0.0.0/0"},
        {"match": {"path": "/a/b/**"}, "replace_prefix": {"from": "/a/b", "to": "/pub"}}]}))
    for path in ["/secret/", "/secret/.", "/secret/x/..", "/secret%2f", "/a/b/..%2fsecret"]:
        assert fetch(daemon.address, path).status == 400, path
    assert [fetch(daemon.address, path).status for path in ["/x/", "/a/b/c..d%2fe"]] == [200] * 2


def test_check_warns_when_a_guarded_pool_is_also_open(start, apps):
    routes = [{"match": {"path": "/v1/**"}, "pool": "a", "auth": "api_key"}]
    config = {**pool_each(apps("a"), routes), "applications": {"x": {"key_sha256": sha256("x")}}}
    daemon = start(config)
    assert "warning" not in daemon.log
    routes.append({"pool": "a"})
    assert "can be reached here without a key" in daemon.reload()


def test_a_new_key_works_with_the_lines_that_it_came_with(start, apps):
    made = evenkeel("key", "new: app").stdout
    key, = [word for word in made.split() if word.startswith("ek_")]
    daemon = start({**web(apps("a"), {"auth": "api_key"}), **yaml.safe_load(made)})
    assert fetch(daemon.address, headers={"X-API-Key": key}).status == 200
    assert key not in evenkeel("key", "new: app").stdout


def test_a_key_does_not_cost_a_request_its_late_trailers(start, own):
    backend = own(ManualServer())
    daemon = start({**web([backend], {"auth": "api_key"}),
                    "applications": {"admin": {"key_sha256": sha256("root")}}})
    client = own(connect(daemon.address))
    client.sendall(request_bytes("/", "POST", {"X-API-Key": "root", "Transfer-Encoding": "chunked"})
                   + b"1\r\na\r\n")
    server = own(backend.accept())
    request = read_message_head(server)
    server.sendall(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n")
    read_message_head(client)
    client.sendall(b"0\r\nSum: 1\r\n\r\n")
    assert read_body(server, request).trailers == [("Sum", "1")]


def test_an_applications_counts_survive_an_upgrade_and_are_in_the_table(guarded):
    daemon, _ = guarded
    assert statuses(daemon, 2, "/v1/status", **BILLING) == [200] * 2
    assert statuses(daemon, 1, "/secret", **BILLING) == [403]
    assert statuses(daemon, 1, headers={"X-API-Key": "root"}) == [200]
    before = daemon.stats()["applications"]["billing"]
    del daemon.config["applications"]["admin"]
    assert daemon.upgrade().startswith("upgraded")
    assert daemon.process.wait(PATIENCE) == 0
    assert daemon.stats()["applications"] == {"billing": before}
    rows = [line.split() for line in daemon.command("stats").stdout.splitlines()]
    columns = ["APPLICATION", "REQUESTS", "FORBIDDEN", "LIMITED", "5XX"]
    assert dict(zip(columns, rows[rows.index(columns) + 1], strict=True)) == {
        "APPLICATION": "billing", "REQUESTS": "3", "FORBIDDEN": "1", "LIMITED": "0", "5XX": "0"}


def test_a_tcp_listener_denies_the_client_that_a_proxy_header_names(start, greeters):
    daemon = start(one_pool(greeters("a"), {"accept_proxy_protocol": True, "deny": "127.0.0.9"}))

    def greeting(source):
        with connect(daemon.address) as client, contextlib.suppress(ConnectionResetError):
            client.sendall(f"PROXY TCP4 {source} 127.0.0.1 1000 80\r\n".encode())
            return read_line(client)
    assert greeting("127.0.0.8") == "a" and not greeting("127.0.0.9")
    assert daemon.listener()["rejected_by_cause"]["denied"] == 1
