"""Several roots, `strip` and `cache_control`, and what stays secret with them."""
import contextlib
import json
import pathlib
import tempfile
import types

import pytest

from harness.daemon import Daemon
from harness.files import write_tree
from harness.net import free_address, wait_until
from harness.servers import http_answer
from harness.web import App, fetch, pool_each

PHP_SOURCES = ["a.phtml", "a.PHAR", "a.phps", "a.inc", "a.inc.bak",
               *(f"a.php{version}" for version in range(3, 9))]
VOLUME = "..2026_01_31_12_00_00.123"
THEME = {"logo.svg": "theme", "docs/note.txt": "note", "own.js": "theme", "own.js.gz": "theme twin"}
BASE = {
    "logo.svg": "base", "logo.svg.gz": "base twin", "index.html": "home", "index.html.gz": "twin",
    "app.js": "script", "app.js.gz": "base twin", "docs/index.html": "docs", "out.txt": "base",
    "private/a.txt": "secret", "staff/index.html": "secret", ".env": "secret",
    ".git/config": "secret", ".git/index.html": "secret", "leak.js": "plain",
    f"{VOLUME}/mounted.txt": "mounted", f"{VOLUME}/.key": "secret", "a.php": "secret",
    "a.include": "text", "acme.inc.png": "image", **dict.fromkeys(PHP_SOURCES, "source"),
}
LINKS = {"base/config.txt": ".git/config", "base/repo": ".git", "base/leak.js.gz": ".git/config",
         "base/..data": VOLUME, "base/mounted.txt": "..data/mounted.txt",
         "base/key.txt": "..data/.key", "base/source.txt": "a.inc",
         "theme/out.txt": "../outside.txt", "theme/across.js": "../base/app.js"}


def config_for(home, app):
    def on(host, path=None, **route):
        return {"match": {"host": host, **({"path": path} if path else {})}, **route}
    base = str(home / "base")
    roots = [str(home / "theme"), base]
    media = {"root": roots, "strip": "/my%20media/", "cache_control": "public, max-age=9"}
    config = pool_each([app], [
        on("roots", files={"root": roots}),
        on("media", ["/my%20media/private/**", "/my%20media/staff/index.html"], files=media,
           allow="127.0.0.9"),
        on("media", files=media, pool="app"),
        on("spa", files={"root": roots, "fallback": "index.html", "cache_control": "max-age=9"}),
        on("locked", "/open", rewrite="/app.js", files={"root": roots}),
        on("locked", files=base, allow="127.0.0.9"),
        on("closed", "/open", rewrite="/private/a.txt", files=base),
        on("closed", "/private/**", respond={"status": 404})])
    config["listeners"]["php"] = {"bind": free_address(), "mode": "http", "pool": "php",
                                  "routes": [{"files": {"root": roots, "strip": "/s"}}]}
    config["pools"]["php"] = {"protocol": "fastcgi", "backends": [free_address()],
                              "fastcgi": {"root": base}}
    return config


@pytest.fixture(scope="module")
def site():
    with contextlib.ExitStack() as stack:
        home = pathlib.Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="ek")))
        sites = write_tree(home / ".sites", {"outside.txt": "secret"})
        write_tree(sites / "theme", THEME)
        write_tree(sites / "base", BASE)
        for name, target in LINKS.items():
            (sites / name).symlink_to(target)
        app = App("app")
        stack.callback(app.stop)
        app.answer = lambda request: http_answer(body=f"app {request.target}")
        config = config_for(sites, app)
        daemon = Daemon(home, config)
        stack.callback(daemon.stop)

        def get(target, host, **headers):
            fields = {name.replace("_", "-"): value for name, value in headers.items()}
            address = config["listeners"]["php" if host == "php" else "web"]["bind"]
            return fetch(address, target, headers={"Host": host, **fields})
        yield types.SimpleNamespace(daemon=daemon, sites=sites, get=get)


def assert_paths(site, host, expected, **headers):
    def outcome(response):
        if response.status == 301:
            return f"-> {response['Location']}"
        return response.text if response.status == 200 else response.status
    assert {path: outcome(site.get(path, host, **headers)) for path in expected} == expected


def test_a_name_comes_from_the_first_root_that_has_it(site):
    assert_paths(site, "roots", {
        "/logo.svg": "theme", "/app.js": "script", "/": "home", "/docs/": "docs",
        "/docs": "-> /docs/", "/docs/note.txt": "note", "/none": 404})
    assert_paths(site, "spa", {"/orders/7": "home"})


def test_a_twin_comes_from_the_root_of_its_original(site):
    assert_paths(site, "roots", {"/logo.svg": "theme", "/own.js": "theme twin",
                                 "/app.js": "base twin"}, Accept_Encoding="gzip")


def test_a_file_added_to_an_earlier_root_shows_at_once(site):
    write_tree(site.sites / "base", {"late.txt": "base"})
    assert_paths(site, "roots", {"/late.txt": "base"})
    write_tree(site.sites / "theme", {"late.txt": "theme"})
    assert_paths(site, "roots", {"/late.txt": "theme"})


def test_a_symlink_stays_in_its_own_root_and_out_of_dot_folders(site):
    assert_paths(site, "roots", {
        "/config.txt": 404, "/repo/config": 404, "/repo/": 404, "/repo": 404, "/key.txt": 404,
        "/leak.js": "plain", "/out.txt": 404, "/across.js": 404, "/mounted.txt": "mounted",
        "/..data/mounted.txt": 404}, Accept_Encoding="gzip")
    wait_until(lambda: "a symlink leads to a name that starts with a dot" in site.daemon.log)


def test_strip_changes_the_name_but_not_the_path_that_the_pool_gets(site):
    assert_paths(site, "media", {
        "/my%20media/logo.svg": "theme", "//my%20%6Dedia//app.js": "script", "/my%20media/": "home",
        "/my%20media?a": "-> /my%20media/?a", "/my%20media/docs": "-> /my%20media/docs/",
        **{path: f"app {path}" for path in [
            "/my%20media/none.png?a", "/my%20media/.env", "/my%20medialogo.svg", "/my%20medi", "/",
            "/logo.svg", "/private/a.txt"]}})


def test_guards_hold_with_strip_and_several_roots(site):
    assert_paths(site, "media", {
        "/my%20media/private/a.txt": 403, "/my%20media//%70rivate/a.txt": 403,
        "/my%20media/docs/../private/a.txt": 403, "/my%20media/private%2Fa.txt": 400,
        "/my%20media/staff/": 400})
    for path in ["/my%20media/../outside.txt", "/my%20media../outside.txt",
                 "/my%20media/..%2Foutside.txt"]:
        assert "secret" not in site.get(path, "media").text
    assert_paths(site, "locked", {"/open": 403})


def test_a_rewrite_to_a_route_that_responds_with_an_error_has_its_own_cause(site):
    response = site.get("/open", "closed")
    assert response.status == 403 and "leads to a path that is not served" in response.text
    wait_until(lambda: site.daemon.listener("web")["rejected_by_cause"]["guarded_path"] == 1)
    assert "not open to your network" in site.get("/open", "locked").text


def test_a_listener_that_runs_php_withholds_its_other_extensions(site):
    assert_paths(site, "php", {
        **{f"/s/{name}": 404 for name in [*PHP_SOURCES, "a.php", "source.txt"]},
        "/s/a.include": "text", "/s/acme.inc.png": "image"})
    assert_paths(site, "roots", {"/a.inc": "source"})


def test_cache_control_is_for_the_files_alone(site):
    def caching(path, host="media", **headers):
        response = site.get(path, host, **headers)
        return response.status, response["Cache-Control"]
    path, lifetime = "/my%20media/app.js", "public, max-age=9"
    assert caching(path) == caching(path, Accept_Encoding="gzip") == (200, lifetime)
    assert caching(path, Range="bytes=1-2") == (206, lifetime)
    assert caching(path, If_None_Match="*") == (304, lifetime)
    assert caching(path, Range="bytes=99-") == (416, "no-store")
    assert caching("/my%20media/none.js") == (200, None)
    assert caching("/my%20media/docs") == (301, None)
    assert caching("/none.js", "spa") == (404, "no-store")
    assert caching("/docs/", "spa") == (200, "max-age=9")
    for page in ["/orders/7", "/", "/index.html"]:
        assert caching(page, "spa") == (200, "no-cache")
        assert caching(page, "spa", Accept_Encoding="gzip") == (200, "no-cache")


@pytest.mark.parametrize("settings, message", [
    ({"root": []}, "root is empty"),
    ({"strip": "media"}, "strip: 'media'"),
    ({"strip": "/media/**"}, "drop any *"),
    ({"strip": "/a%2Fb"}, "is not a plain path"),
    *(({"cache_control": value}, "is not a value of Cache-Control")
      for value in ["1h", "", "off", "max-age: 60", "max-age=1\r\nX-A: b"]),
])
def test_check_names_a_bad_setting(check, folder, settings, message):
    config = pool_each([], [{"files": {"root": str(folder / "site"), **settings}}])
    result = check(json.dumps(config))
    assert result.returncode != 0 and message in result.stderr
