"""Secrets of the file, the environment and requests stay out of the logs and the stats."""
import os

import pytest

from harness.daemon import evenkeel, http_get, one_pool
from harness.net import free_address, free_port, wait_until
from harness.web import fetch, limited, web

SECRET = "Hunter2xyz"
ENVIRONMENT = {**os.environ, "WORD": SECRET, "LONG": SECRET * 30, "TWO": f"{SECRET} /a",
               "DIGITS": "73912846", "URL": f"redis://:{SECRET}@cache"}


def everything_shown(daemon):
    pages = [http_get(f"unix:{daemon.socket}", path)[2] for path in ("/stats", "/metrics")]
    return "\n".join([daemon.ask("stats"), *pages, daemon.log])


def assert_no_secret(text):
    assert SECRET.lower() not in text.lower() and "73912846" not in text


def append_line(daemon, line):
    """Appends a line to the file, and returns the line's number."""
    daemon.write()
    text = daemon.path.read_text() + line + "\n"
    daemon.path.write_text(text)
    return text.count("\n")


FAULTS = {
    "beside the fault": (f"redis: {{password: {SECRET}, adress: x}}", "did you mean 'address'?"),
    "in a comment": (f"drain_delay: soon # {SECRET}", "is not a duration"),
    "literal value": (f"redis: {{address: 'redis://:{SECRET}@cache'}}", "is a URL"),
    "variable": ("redis: {address: '${URL}'}", "address: '${URL}' is a URL"),
    "long variable": ("drain_delay: ${LONG}", "drain_delay: '${LONG}' is not a duration"),
    "variable in the advice": ("drain_delay: ${DIGITS}", "needs a unit"),
    "unknown choice": ("log: {level: '${LONG}'}", "unknown level '${LONG}'"),
    "file name": ("include: ${WORD}.yaml", "${WORD}.yaml: cannot read the file"),
    "part of a variable": ("applications: {a: {key_sha256: %s, paths: '|${TWO}'}}" % ("ab" * 32),
                           "is not a method"),
    "read as an alias": (f"redis: {{password: *{SECRET} }}", "as an alias"),
    "read as a tag": (f"redis: {{password: !{SECRET} }}", "as a tag"),
    "needs quotes": (f"redis: {{password: @{SECRET} }}", "without quotes"),
    "no space after the colon": (f"redis: {{password:{SECRET}}}", "put a space after the colon"),
    "cut at a comma": (f"redis: {{password: a,{SECRET}}}", "unknown key"),
}


@pytest.mark.parametrize("line, cause", FAULTS.values(), ids=FAULTS)
def test_a_refused_reload_gives_the_place_and_cause_but_no_secret(start, line, cause):
    daemon = start(one_pool(["127.0.0.1:1"], workers=1), env=ENVIRONMENT)
    place = f"evenkeel.yaml:{append_line(daemon, line)}:"
    reply = daemon.ask("reload")
    wait_until(lambda: place in daemon.log)
    assert_no_secret(reply + everything_shown(daemon))
    for said in (reply, daemon.stats()["reload"]["error"], daemon.log):
        assert place in said and cause in said


def test_a_refused_upgrade_shows_no_secret(start):
    daemon = start(one_pool(["127.0.0.1:1"]), env=ENVIRONMENT)
    number = append_line(daemon, f"redis: {{password: {SECRET}, address: '${{URL}}'}}")
    reply = daemon.ask("upgrade")
    daemon.wait_for_log(f"evenkeel.yaml:{number}:.*is a URL")
    assert_no_secret(reply + everything_shown(daemon))


@pytest.mark.parametrize("command", ["reload", "upgrade"])
def test_an_address_that_cannot_be_bound_is_named_by_its_variable(start, command):
    daemon = start(one_pool(["127.0.0.1:1"]), env=ENVIRONMENT)
    daemon.config["listeners"]["web"]["bind"] = "unix:${WORD}/web.sock"
    daemon.write()
    reply = daemon.ask(command)
    daemon.wait_for_log("its folder does not exist")
    assert_no_secret(reply + everything_shown(daemon))
    assert "${WORD}/web.sock" in reply


def test_a_warning_shows_no_secret_at_a_start_a_reload_or_an_upgrade(start):
    steps = [{"send": f"AUTH {SECRET}\\r\\n", "expect": "+OK"}]
    daemon = start(one_pool(["127.0.0.1:1"], health={"type": "exchange", "steps": steps}))
    replies = daemon.reload() + daemon.upgrade()
    wait_until(lambda: daemon.log.count("only within double quotes") == 3)
    assert_no_secret(replies + everything_shown(daemon))


def test_a_failed_start_logs_no_secret_but_check_shows_the_line(folder):
    path = folder / "evenkeel.yaml"
    path.write_text(f"redis: {{password: {SECRET}, adress: x}}\n")
    result = evenkeel("run", "-c", path)
    assert result.returncode == 1 and "evenkeel.yaml:1:" in result.stderr
    assert_no_secret(result.stderr)
    assert path.read_text() in evenkeel("check", "-c", path).stderr


def test_the_diff_of_a_reload_shows_no_variable_coming_or_going(start):
    route = {"match": {"host": "a.test"}, "respond": {"status": 200, "body": "plain"}}
    daemon = start(web(["127.0.0.1:1"], {"routes": [route]}), env={**ENVIRONMENT, "N": "17"})
    route.update(match={"host": ["${WORD}.test"]}, respond={"status": 201, "body": "is ${WORD}"})
    daemon.config["drain_timeout"] = "${N}s"
    coming = daemon.reload()
    route.update(match={"host": "b.test"}, respond={"status": 201, "body": "plain"})
    going = daemon.reload()
    wait_until(lambda: daemon.log.count("respond.body") == 2)
    assert_no_secret(coming + going + everything_shown(daemon))
    assert "drain_timeout: changed" in coming and "status: 200 -> 201" in coming


def test_a_setting_that_needs_a_restart_is_named_by_its_variable(start, folder):
    config = {**one_pool(["127.0.0.1:1"]), "admin": {"http": "unix:${WORD}.sock"}}
    daemon = start(config, env=ENVIRONMENT)
    config["admin"]["http"] = free_address()
    reply = daemon.reload()
    daemon.wait_for_log("admin.http needs a restart")
    assert_no_secret(reply + everything_shown(daemon))


def logged(daemon, count):
    path = daemon.path.with_name("access.log")
    wait_until(lambda: path.read_text().count("\n") == count)
    return path.read_text().splitlines()[-1]


@pytest.mark.parametrize("form", ["json", "combined"])
def test_the_access_log_masks_credentials_that_the_backend_still_gets(start, apps, form):
    app, = apps("a")
    daemon = start({**web([app]), "access_log": {"path": "access.log", "format": form}})
    target = f"/cart;jsessionid={SECRET}?page=2&Api%5FKey={SECRET}"
    fetch(daemon.address, target, headers={"Referer": f"https://a.test/?token={SECRET}&q=tea"})
    line = logged(daemon, 1)
    assert_no_secret(line + daemon.ask("requests json") + daemon.ask("connections"))
    assert "/cart;jsessionid=***?page=2&Api%5FKey=***" in line
    assert "https://a.test/?token=***&q=tea" in line
    assert app.requests[-1].target == target


def test_a_reload_changes_which_parameters_are_hidden(start, apps):
    daemon = start({**web(apps("a")), "access_log": {"path": "access.log"}})
    fetch(daemon.address, "/?code=1")
    assert "/?code=1" in logged(daemon, 1)
    daemon.config["access_log"]["hide"] = ["code"]
    daemon.reload()
    fetch(daemon.address, "/?Code=1&zipcode=2")
    assert "/?Code=***&zipcode=2" in logged(daemon, 2)


@pytest.mark.parametrize("key", ["query:password", "query:code", "header:Referer"])
def test_a_limit_shows_no_key_that_the_access_log_would_mask(start, apps, key):
    daemon = start({**limited(apps("a"), rate="1/h", key=key, dry_run=True),
                    "access_log": {"path": "access.log", "hide": "Code"}})
    for _ in range(2):
        fetch(daemon.address, f"/?password={SECRET}&code={SECRET}",
              headers={"Referer": f"/?key={SECRET}"})
    daemon.wait_for_log("would have refused")
    assert_no_secret(daemon.log)


def status_for(address, host, path="/stats"):
    return fetch(address, path, headers={"Host": host}).status


@pytest.mark.parametrize("path, status", [("/", 421), ("/stats", 421), ("/metrics", 421),
                                          ("/ready", 200)])
def test_admin_http_on_loopback_is_closed_to_foreign_names(start, path, status):
    admin = free_address()
    start({**one_pool(["127.0.0.1:1"]), "admin": {"http": admin}})
    for host in ("rebound.test:9901", "localhost.rebound.test", "127.0.0.1.rebound.test"):
        assert status_for(admin, host, path) == status
    for host in (admin, "192.0.2.7", "[::1]:9901", "localhost", "LOCALHOST.:9901"):
        assert status_for(admin, host, path) == 200


def test_admin_http_off_loopback_checks_names_once_some_are_listed(start):
    port = free_port()
    admin = f"127.0.0.1:{port}"
    daemon = start({**one_pool(["127.0.0.1:1"]), "admin": {"http": f":{port}"}})
    assert status_for(admin, "other.test") == 200
    daemon.config["admin"]["hosts"] = ["Status.test", "*.ops.test"]
    daemon.reload()
    expected = {"other.test": 421, "status.TEST:80": 200, "a.ops.test": 200, "ops.test": 421,
                "localhost": 200, admin: 200}
    assert {host: status_for(admin, host) for host in expected} == expected


@pytest.mark.parametrize("health", [
    "type: redis, password: 'sesame$1%ID'",
    "type: sentinel, master_name: m, sentinels: 127.0.0.1:2, sentinel_password: sesame$uri",
    "type: command, command: [sh, -c, 'exit $status'], env: {PASSWORD: sesame$1}",
    r'type: exchange, steps: [{send: "*2\r\n$4\r\nAUTH\r\n$6\r\nsesame\r\n", expect: $2}]',
], ids=["password", "sentinel_password", "command", "exchange"])
def test_a_secret_is_not_taken_for_nginx_syntax_and_quoted_in_a_warning(check, health):
    result = check("listeners: {db: {bind: 127.0.0.1:8080, pool: app}}\n"
                   f"pools: {{app: {{backends: 127.0.0.1:1, health: {{{health}}}}}}}")
    assert result.returncode == 0
    assert "syntax" not in result.stderr and "sesame" not in result.stderr
