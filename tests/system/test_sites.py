"""Included files that add to a listener or a pool, so that each site is one file."""
import json

import jsonschema
import pytest
import yaml

from harness.cases import assert_cases
from harness.daemon import evenkeel
from harness.net import free_address, wait_until
from harness.tls import secure
from harness.web import ask, fetch, shares, web

pytestmark = pytest.mark.one_thread

MAIN = """include: conf.d/*.yaml
listeners:
  web:
    bind: 127.0.0.1:8080
    mode: http
    routes:
      - {match: {path: /main}, pool: app, name: first}
      - {respond: {status: 404}}
pools:
  app: {backends: [127.0.0.1:9001]}
"""


@pytest.fixture
def add_site(folder):
    (folder / "conf.d").mkdir()

    def write(name, content):
        text = content if isinstance(content, str) else yaml.safe_dump(content)
        (folder / "conf.d" / f"{name}.yaml").write_text(text)
    return write


def saying(body, **match):
    return {**({"match": match} if match else {}), "respond": {"body": body}}


def with_routes(*routes, **listener):
    return {"listeners": {"web": {"routes": list(routes), **listener}}}


@pytest.mark.parametrize("catch_all", [{}, {"path": "/**"}], ids=["no match", "every path"])
def test_routes_go_in_the_order_of_the_files_and_catch_alls_last(start, add_site, catch_all):
    add_site("b", with_routes(saying("b", host="b.test"), saying("b", path=["/b", "/both"])))
    add_site("a", with_routes(saying("a", host="a.test"), saying("a", path="/both")))
    daemon = start({"include": "conf.d/*.yaml", **with_routes(
        saying("main", path="/main"), saying("nobody", **catch_all), bind=free_address(),
        mode="http")})
    assert_cases(lambda case: fetch(daemon.address, case[1], headers={"Host": case[0]}).text, {
        "a site": (("a.test", "/"), "a"),
        "another site": (("b.test", "/"), "b"),
        "the main file comes first": (("a.test", "/main"), "main"),
        "then the files by name": (("b.test", "/both"), "a"),
        "the catch-all": (("c.test", "/"), "nobody"),
    })
    warnings = [line for line in daemon.log.splitlines() if "warning" in line]
    assert ["a.yaml:8:7: warning: this route has no host" in line for line in warnings] == [True]


def test_a_site_comes_and_goes_with_its_file(start, folder, add_site, apps, authority):
    def site(app):
        authority.issue(app.name, f"{app.name}.test")
        return {"pools": {app.name: {"backends": app.address}}, **with_routes(
            {"match": {"host": f"{app.name}.test"}, "pool": app.name},
            tls={"certificates": {"cert": f"../{app.name}.pem", "key": f"../{app.name}.key"}})}

    def visit(host):
        with secure(daemon.address, authority.client_context(), host) as client:
            return ask(client, headers={"Host": host}).text
    blog, shop = apps(["blog", "shop"])
    add_site("shop", site(shop))
    daemon = start({"include": "conf.d/*.yaml", "access_log": "access.log", **with_routes(
        saying("nobody"), bind=free_address(), mode="http", tls={"min_version": "1.3"})})
    assert visit("shop.test") == "shop"
    wait_until(lambda: "conf.d/shop.yaml#1" in (folder / "access.log").read_text())

    changes = ["listeners.web.routes.conf.d/blog.yaml#1",
               "listeners.web.tls.certificates.../blog.pem", "pools.blog"]
    add_site("blog", site(blog))
    assert daemon.reload().splitlines()[1:] == [f"{each}: added" for each in changes]
    assert [visit("blog.test"), visit("shop.test")] == ["blog", "shop"]
    (folder / "conf.d/blog.yaml").unlink()
    assert daemon.reload().splitlines()[1:] == [f"{each}: removed" for each in changes]


def test_adding_backends_leaves_an_alias_of_the_list_alone(start, add_site, apps):
    a, b, c = apps("abc")
    add_site("b", {"pools": {"app": {"backends": b.entry()}}})
    add_site("c", {"pools": {"app": {"backends": [c.entry()]}}})
    config = {**web([a]), "include": "conf.d/*.yaml"}
    config["pools"]["twin"] = config["pools"]["app"]
    daemon = start(config)
    assert "twin: *" in daemon.path.read_text()
    assert (list(daemon.backends()), list(daemon.backends("twin"))) == (["a", "b", "c"], ["a"])
    assert shares(daemon, 6) == {"a": 2, "b": 2, "c": 2}


def listener(settings):
    return f"listeners:\n  web:\n    {settings}\n"


PROBLEMS = {
    "a listener's setting": (
        [listener("mode: http")], "conf.d/0.yaml:3:5: duplicate key 'mode', first set at f.yaml:5"),
    "a setting of tls": (
        [listener("tls: {alpn: h2}")] * 2,
        "conf.d/1.yaml:3:11: duplicate key 'alpn', first set at conf.d/0.yaml:3"),
    "a pool's setting": (
        ["pools:\n  app: {balance: first}"] * 2,
        "conf.d/1.yaml:2:9: duplicate key 'balance', first set at conf.d/0.yaml:2"),
    "two sites' pools of one name": (
        ["pools:\n  own: {backends: 127.0.0.1:1}", "pools:\n  own: {backends: 127.0.0.1:2}"],
        "conf.d/1.yaml:2:3: duplicate key 'own', first set at conf.d/0.yaml:2; rename one"),
    "a backend": (
        ["pools:\n  app: {backends: 127.0.0.1:9001}"],
        "conf.d/0.yaml:2:19: duplicate address 127.0.0.1:9001, also on line 10 of f.yaml"),
    "a route's name": (
        [listener("routes: {name: first, pool: app, match: {host: a}}")],
        "conf.d/0.yaml:3:20: duplicate name 'first', also on line 7 of f.yaml"),
    "an address": (
        ["listeners:\n  other: {bind: 127.0.0.1:8080, pool: app}"],
        "conf.d/0.yaml:2:17: duplicate address: 127.0.0.1:8080 is also taken by 127.0.0.1:8080 on "
        "line 4 of f.yaml"),
    "a hidden route": (
        [listener("routes: {pool: app, match: {host: a}}")] * 2,
        "conf.d/1.yaml:3:13: warning: this route can never match, since the one on line 3 of "
        "conf.d/0.yaml comes first"),
    "a site without a match": (
        [listener("routes: {pool: app}")],
        "conf.d/0.yaml:3:13: warning: this route can never match, since the one on line 8 of "
        "f.yaml comes first"),
    "a mistake in a route": (
        [listener("routes: [{pool: ap}]")], "conf.d/0.yaml:3:21: unknown pool 'ap'"),
    "a misspelt listener": (
        ["listeners:\n  wbe: {routes: {pool: app}}"], "conf.d/0.yaml:2:8: this listener has no"),
    "a listener that is not a map": (
        ["listeners:\n  web: [a]"], "conf.d/0.yaml:2:8: expected the listener's settings"),
}


@pytest.mark.parametrize("sites, message", PROBLEMS.values(), ids=PROBLEMS)
def test_a_problem_names_each_place(check, add_site, sites, message):
    for number, content in enumerate(sites):
        add_site(str(number), content)
    result = check(MAIN)
    assert message in result.stderr
    assert result.returncode == (0 if "warning" in message else 1)


def test_the_schema_takes_a_part_but_not_an_incomplete_whole():
    validator = jsonschema.Draft7Validator(json.loads(evenkeel("schema").stdout))
    assert_cases(lambda text: validator.is_valid(yaml.safe_load(text)), {
        "routes": (listener("routes: [{pool: app}]"), True),
        "a certificate": (listener("tls: {certificates: site.pem}"), True),
        "lists left to others": ("include: a\npools: {app: {backends: [], balance: first}}\n"
                                 + listener("tls: {min_version: 1.3}"), True),
        "no bind": (listener("pool: app"), False),
        "no backends": ("pools: {app: {backends: []}}", False),
        "no certificates": (listener("{bind: ':443', tls: {min_version: 1.3}}"), False),
    })
