"""What a route with `files` answers. The cases share one daemon, with a host for each setup."""
import contextlib
import gzip
import json
import os
import pathlib
import socket
import tempfile
import types

import pytest

from harness.cache import FRESH
from harness.cases import assert_cases
from harness.daemon import Daemon
from harness.files import LONG_AGO, LONG_AGO_TEXT, write_tree
from harness.net import connect, wait_until
from harness.servers import http_answer
from harness.web import App, ask, fetch, pool_each

DIGITS = "0123456789"
TEXT = "some text\n" * 200
FILES = {
    "index.html": "home", "digits.txt": DIGITS, "empty.txt": "", "long.txt": TEXT,
    "docs/index.html": "docs", "docs/start.htm": "start", "bare/a.txt": "a",
    "a b/index.html": "spaced", "\\evil.test/index.html": "slanted", "100%.txt": "percent",
    "é?.txt": "accent", "a+b.txt": "plus", "app.mjs": "", "app.wasm": "", "PHOTO.JPG": "",
    "site.webmanifest": "", "font.woff2": "", "film.mp4": "", "LICENSE": "", "walk.gpx": "",
    ".env": "secret", ".git/config": "secret", ".well-known/security.txt": "contact",
    ".well-known/.key": "secret", "..data/mounted.txt": "mounted",
    "all.js": "plain", "all.js.gz": "gzip!", "all.js.br": "brotl", "all.js.zst": "zstd!",
    "stale.js": "new", "stale.js.gz": "old", "orphan.js.gz": "orphan", "leak.js": "plain",
    "private/a.txt": "secret", "staff/index.html": "secret", "plan.txt": "secret",
    "plan.txt.gz": "secret", "static/a.txt": "whole path",
}


def routes_for(root):
    def on(host, path=None, **route):
        return {"match": {"host": host, **({"path": path} if path else {})}, "files": root, **route}
    spa = {"root": root, "fallback": "/index.html"}
    return [
        on("test"),
        on("custom", files={"root": root, "index": ["start.htm", "index.html"],
                            "precompressed": False,
                            "types": {".gpx": "application/gpx+xml", "txt": "text/x-own"}}),
        on("noindex", files={"root": root, "index": []}),
        on("whole", "/static/**"),
        on("moved", "/static/**", replace_prefix={"from": "/static", "to": "/"}),
        on("spa", files=spa),
        on("spa-api", files=spa, pool="app"),
        on("pooled", pool="app"),
        on("cached", pool="app", cache="edge"),
        on("edited", compress="gzip", response_headers={"set": {"Cache-Control": "max-age=9"}},
           error_pages={404: f"{root}/docs/start.htm", 405: f"{root}/digits.txt"}),
        on("guarded", ["/private/**", "/staff/index.html", "/plan.txt"], allow="192.0.2.0/24"),
        on("guarded", "/go/**", rewrite="/${request.param.to}"),
        on("guarded"),
        on("landing", "/"),
        {"match": {"host": "landing", "path": "/**"}, "respond": {"status": 403}},
        on("locked", "/open", rewrite="/plan.txt"),
        on("locked", allow="192.0.2.0/24"),
        on("rewritten", "/manual", rewrite="/docs/"),
        on("rewritten", "/help/", rewrite="/docs"),
        {"match": {"host": "rewritten", "path_regex": "^/v[0-9]+/(.*)"}, "files": root,
         "rewrite": "/${match.1}"},
    ]


@pytest.fixture(scope="module")
def site():
    with contextlib.ExitStack() as stack:
        home = pathlib.Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="ek")))
        root = write_tree(home / "site", FILES)
        write_tree(home, {"outside.txt": "secret", "site-old/index.html": "secret"})
        os.utime(root / "stale.js.gz", (LONG_AGO - 1, LONG_AGO - 1))
        links = {"relative.txt": "bare/a.txt", "absolute.txt": root / "bare/a.txt",
                 "manual": "docs", "mounted.txt": "..data/mounted.txt", "env.txt": ".env",
                 "out.txt": "../outside.txt", "far.txt": home / "outside.txt", "up": "..",
                 "sibling": "../site-old", "loop": "loop", "zero": "/dev/zero",
                 "leak.js.gz": "../outside.txt"}
        for name, target in links.items():
            (root / name).symlink_to(target)
        os.mkfifo(root / "fifo")
        stack.enter_context(socket.socket(socket.AF_UNIX)).bind(str(root / "socket"))

        app = App("app")
        stack.callback(app.stop)
        app.answer = lambda request: http_answer(body="app", headers=FRESH)
        config = pool_each([app], routes_for(str(root)))
        config["listeners"]["web"]["pool"] = "app"
        daemon = Daemon(home, {**config, "access_log": "access.log", "caches": {"edge": {}}})
        stack.callback(daemon.stop)

        def get(target, host="test", method="GET", **headers):
            fields = {name.replace("_", "-"): value for name, value in headers.items()}
            return fetch(daemon.address, target, method, headers={"Host": host, **fields})
        yield types.SimpleNamespace(daemon=daemon, home=home, app=app, get=get)


def outcome(response):
    """The body of a success, the Location of a redirect, or else the status."""
    if response.status == 301:
        return f"-> {response['Location']}"
    return response.text if response.status in (200, 206) else response.status


def assert_paths(site, host, expected, **headers):
    found = {path: outcome(site.get(path, host, **headers)) for path in expected}
    assert found == expected


def test_the_extension_gives_the_media_type(site):
    expected = {
        "/index.html": "text/html; charset=utf-8", "/app.mjs": "text/javascript; charset=utf-8",
        "/app.wasm": "application/wasm", "/site.webmanifest": "application/manifest+json",
        "/font.woff2": "font/woff2", "/film.mp4": "video/mp4", "/PHOTO.JPG": "image/jpeg",
        "/LICENSE": "application/octet-stream", "/docs/": "text/html; charset=utf-8"}
    assert {path: site.get(path)["Content-Type"] for path in expected} == expected
    assert site.get("/walk.gpx", "custom")["Content-Type"] == "application/gpx+xml"
    assert site.get("/digits.txt", "custom")["Content-Type"] == "text/x-own"


def test_a_path_is_decoded_once(site):
    assert_paths(site, "test", {
        "/digits.txt?v=1": DIGITS, "/%64igits.txt": DIGITS, "//docs/../digits.txt": DIGITS,
        "/100%25.txt": "percent", "/%C3%A9%3F.txt": "accent", "/a+b.txt": "plus",
        "/empty.txt": "", "/%2564igits.txt": 404, "/bare%2Fa.txt": 404, "/digits.txt%00": 404,
        "/digits.txt/": 404, "/" + "a" * 300: 404, "/a" * 3000: 404})


def test_a_folder_gives_its_index_and_never_a_listing(site):
    assert_paths(site, "test", {"/": "home", "/docs/": "docs", "/bare/": 404, "/bare": 404})
    assert_paths(site, "custom", {"/docs/": "start", "/": "home"})
    assert_paths(site, "noindex", {"/": 404, "/docs/": 404, "/docs/index.html": "docs"})


def test_a_folder_without_its_slash_is_redirected_on_the_same_host(site):
    assert_paths(site, "test", {
        "/docs": "-> /docs/", "/docs?a=%26&b": "-> /docs/?a=%26&b", "/a%20b": "-> /a%20b/",
        "//docs": "-> /docs/", "//evil.test/../docs": "-> /docs/",
        "/%5Cevil.test": "-> /%5Cevil.test/", "/\\evil.test": "-> /%5Cevil.test/"})


def test_the_whole_path_is_appended_unless_replace_prefix_takes_some_off(site):
    assert_paths(site, "whole", {"/static/a.txt": "whole path", "/static/digits.txt": 404})
    assert_paths(site, "moved", {
        "/static/digits.txt": DIGITS, "/static/docs": "-> /static/docs/", "/static/": "home",
        "/static": "-> /static/", "/static/..%2Foutside.txt": 400})


def test_nothing_outside_the_root_is_served(site):
    assert_paths(site, "test", dict.fromkeys([
        "/../outside.txt", "/%2e%2e/outside.txt", "/..%2foutside.txt", "/..%5coutside.txt",
        "/%252e%252e/outside.txt", "/out.txt", "/far.txt", "/up/outside.txt", "/sibling/",
        "/sibling", "/loop", "/zero", "/fifo", "/socket"], 404))
    assert outcome(site.get("/leak.js", Accept_Encoding="gzip")) == "plain"
    site.daemon.wait_for_log("a symlink leads out of the root")


def test_a_symlink_that_stays_inside_is_followed(site):
    assert_paths(site, "test", {"/relative.txt": "a", "/absolute.txt": "a", "/manual/": "docs",
                                "/manual": "-> /manual/", "/mounted.txt": "mounted"})


@pytest.mark.parametrize("host", ["test", "spa"])
def test_no_dotfile_is_served_but_those_in_well_known(site, host):
    assert_paths(site, host, {
        "/.well-known/security.txt": "contact", "/.env": 404, "/%2eenv": 404, "/.git/config": 404,
        "/.git": 404, "/.well-known/.key": 404, "/.well-known/../.env": 404, "/env.txt": 404})


def test_conditions(site):
    tag = site.get("/digits.txt")["ETag"]
    earlier = "Tue, 14 Nov 2023 22:13:19 GMT"
    assert_cases(lambda headers: site.get("/digits.txt", **headers).status, {
        "same tag": ({"If-None-Match": f'"x", {tag}'}, 304),
        "weak tag": ({"If-None-Match": f"W/{tag}"}, 304),
        "any tag": ({"If-None-Match": "*"}, 304),
        "tag before date": ({"If-None-Match": '"x"', "If-Modified-Since": LONG_AGO_TEXT}, 200),
        "same date": ({"If-Modified-Since": LONG_AGO_TEXT}, 304),
        "earlier date": ({"If-Modified-Since": earlier}, 200),
        "no date": ({"If-Modified-Since": "yesterday"}, 200),
        "must match": ({"If-Match": f'"x", {tag}'}, 200),
        "must match any": ({"If-Match": "*"}, 200),
        "must match another": ({"If-Match": '"x"'}, 412),
        "must match strongly": ({"If-Match": f"W/{tag}"}, 412),
        "unmodified": ({"If-Unmodified-Since": LONG_AGO_TEXT}, 200),
        "modified": ({"If-Unmodified-Since": earlier}, 412),
        "match before date": ({"If-Match": tag, "If-Unmodified-Since": earlier}, 200),
        "304 before range": ({"If-None-Match": tag, "Range": "bytes=0-1"}, 304),
    })
    unmodified = site.get("/digits.txt", If_None_Match=tag)
    assert (unmodified["ETag"], unmodified["Content-Length"]) == (tag, None)


def test_ranges(site):
    tag = site.get("/digits.txt")["ETag"]

    def run(headers):
        response = site.get("/digits.txt", **headers)
        return outcome(response), response["Content-Range"]
    assert_cases(run, {
        "middle": ({"Range": "bytes=2-4"}, ("234", "bytes 2-4/10")),
        "open": ({"Range": "bytes=8-"}, ("89", "bytes 8-9/10")),
        "suffix": ({"Range": "bytes=-3"}, ("789", "bytes 7-9/10")),
        "too long": ({"Range": "bytes=9-99"}, ("9", "bytes 9-9/10")),
        "past the end": ({"Range": "bytes=10-"}, (416, "bytes */10")),
        "several": ({"Range": "bytes=0-1,4-5"}, (DIGITS, None)),
        "same tag": ({"Range": "bytes=0-0", "If-Range": tag}, ("0", "bytes 0-0/10")),
        "same date": ({"Range": "bytes=0-0", "If-Range": LONG_AGO_TEXT}, ("0", "bytes 0-0/10")),
        "other tag": ({"Range": "bytes=0-0", "If-Range": '"x"'}, (DIGITS, None)),
    })


def test_head_gives_the_fields_of_get_and_no_body(site):
    with connect(site.daemon.address) as client:
        head, whole = ask(client, "/digits.txt", "HEAD"), ask(client, "/digits.txt")
    assert [field for field in head.fields if field[0] != "Date"] == [
        field for field in whole.fields if field[0] != "Date"]
    assert (head["Content-Length"], head["Accept-Ranges"], whole.text) == ("10", "bytes", DIGITS)


def test_a_twin_is_chosen_by_the_clients_preference(site):
    tags = set()

    def run(accepted):
        response = site.get("/all.js", Accept_Encoding=accepted)
        assert response["Vary"] == "Accept-Encoding"
        assert response["Content-Type"] == "text/javascript; charset=utf-8"
        again = site.get("/all.js", Accept_Encoding=accepted, If_None_Match=response["ETag"])
        assert (again.status, again["Vary"]) == (304, "Accept-Encoding")
        tags.add(response["ETag"])
        return response["Content-Encoding"], response.text
    assert_cases(run, {
        "gzip": ("gzip", ("gzip", "gzip!")),
        "browser": ("gzip, deflate, br, zstd", ("br", "brotl")),
        "weights": ("br;q=0.5, zstd", ("zstd", "zstd!")),
        "refused": ("gzip;q=0", (None, "plain")),
        "none": ("identity", (None, "plain")),
    })
    assert len(tags) == 4
    assert outcome(site.get("/all.js", Accept_Encoding="gzip", Range="bytes=0-1")) == "gz"


def test_a_twin_is_not_sent_if_it_is_stale_alone_or_turned_off(site):
    assert_paths(site, "test", {"/stale.js": "new", "/orphan.js": 404}, Accept_Encoding="gzip")
    assert_paths(site, "custom", {"/all.js": "plain"}, Accept_Encoding="gzip")
    direct = site.get("/all.js.gz", Accept_Encoding="gzip")
    assert (direct["Content-Type"], direct["Content-Encoding"]) == ("application/gzip", None)


def test_the_fallback_answers_for_pages_and_not_for_assets(site):
    assert_paths(site, "spa", {
        "/users/7": "home", "/users/jo.doe": "home", "/old.html": "home", "/bare": "home",
        "/bare/": "home", "/digits.txt": DIGITS, "/missing.js": 404, "/missing.png": 404})
    assert site.get("/users/7", "spa")["Cache-Control"] == "no-cache"
    navigation = site.get("/edit/notes.md", "spa", Accept="text/html,*/*;q=0.8")
    assert (navigation.text, navigation["Vary"]) == ("home", "Accept")
    assert site.get("/users/7", "spa", "POST").status == 405


def test_what_is_not_a_file_goes_to_the_routes_pool(site):
    assert_paths(site, "pooled", {"/digits.txt": DIGITS, "/missing?a=b": "app", "/bare": "app",
                                  "/.env": "app", "/out.txt": "app", "/bare%2Fa.txt": "app"})
    assert site.app.requests[-1].target == "/bare%2Fa.txt"
    assert site.get("/digits.txt", "pooled", Connection="upgrade", Upgrade="x").text == "app"
    posted = fetch(site.daemon.address, "/digits.txt", "POST", headers={"Host": "pooled"},
                   body=b"form")
    assert (posted.text, site.app.requests[-1].body) == ("app", b"form")
    assert_paths(site, "spa-api", {"/users/7": "home", "/missing.js": "app"})
    assert site.get("/users/7", "spa-api", "POST").text == "app"


def test_the_listeners_pool_gets_nothing_from_a_files_route(site):
    assert (site.get("/missing", "elsewhere").text, site.get("/missing").status) == ("app", 404)
    refusal = site.get("/digits.txt", method="DELETE")
    assert (refusal.status, refusal["Allow"]) == (405, "GET, HEAD")


def test_a_cache_on_the_route_holds_only_what_the_pool_answers(site):
    assert site.get("/digits.txt", "cached")["Cache-Status"] is None
    assert "stored" in site.get("/page", "cached")["Cache-Status"]
    assert "hit" in site.get("/page", "cached")["Cache-Status"]


def test_filters_and_error_pages_apply(site):
    response = site.get("/long.txt", "edited", Accept_Encoding="gzip")
    assert (gzip.decompress(response.body).decode(), response["Cache-Control"]) == (
        TEXT, "max-age=9")
    again = site.get("/long.txt", "edited", Accept_Encoding="gzip", If_None_Match=response["ETag"])
    assert (again.status, again["ETag"], again["Vary"]) == (
        304, response["ETag"], "Accept-Encoding")
    assert site.get("/long.txt", "edited", Accept_Encoding="gzip", Range="bytes=0-3").text == "some"
    assert site.get("/all.js", "edited", Accept_Encoding="gzip").text == "gzip!"
    assert site.get("/missing", "edited").text == "start"
    assert site.get("/", "edited", "PUT").text == DIGITS


def test_no_spelling_reaches_a_file_that_another_route_guards(site):
    assert_paths(site, "guarded", {
        "/digits.txt": DIGITS, "/docs/": "docs", "/private/a.txt": 403, "//private/a.txt": 403,
        "/%70rivate/a.txt": 403, "/docs/../private/a.txt": 403, "/private%2Fa.txt": 400,
        "/PRIVATE/a.txt": 400, "/staff/": 400, "/staff/.": 400, "/plan.txt.gz": 400})


def test_a_route_for_the_folder_alone_sends_its_index(site):
    assert_paths(site, "landing", {"/": "home", "/index.html": 403})


def test_a_rewritten_path_names_the_file_and_keeps_its_guards(site):
    assert_paths(site, "rewritten", {"/v1/digits.txt": DIGITS, "/v1/docs": "-> /v1/docs/",
                                     "/v1/100%25.txt": "percent", "/v1/a%20b/": "spaced",
                                     "/manual": "docs", "/help/": "docs"})
    assert_paths(site, "guarded", {"/go/?to=digits.txt": DIGITS, "/go/?to=plan.txt": 403,
                                   "/go/?to=plan.txt.gz": 403})
    assert_paths(site, "locked", {"/open": 403})


def test_each_ending_is_counted_and_logged(site):
    before = site.daemon.listener()
    site.get("/digits.txt?logged")
    site.get("/missing?logged")
    after = site.daemon.listener()
    assert after["completed_by_cause"]["file"] == before["completed_by_cause"]["file"] + 1
    assert after["rejected_by_cause"]["no_file"] == before["rejected_by_cause"]["no_file"] + 1

    def logged():
        lines = (site.home / "access.log").read_text().splitlines(keepends=True)
        entries = [json.loads(line) for line in lines if "?logged" in line and line[-1] == "\n"]
        return [(entry["status"], entry["reason"]) for entry in entries]
    wait_until(lambda: logged() == [(200, "file"), (404, "no_file")])


def route_file(route, pools="{app: {backends: [127.0.0.1:1]}}"):
    return (f"listeners: {{web: {{bind: 127.0.0.1:8080, mode: http, routes: [{{{route}}}]}}}}\n"
            f"pools: {pools}\ncaches: {{edge: {{}}}}\n")


@pytest.mark.one_thread
@pytest.mark.parametrize("route, status, message", [
    ("files: missing", 0, "cannot serve files from"),
    ("files: .", 0, "this configuration file is inside"),
    ("files: f.yaml", 1, "is not a folder"),
    ("files: {index: a.html}", 1, "root"),
    ("files: {root: site, fallback: ../a.html}", 1, "starts with a dot"),
    ("files: {root: site, index: a.html a.htm}", 1, "write a list"),
    ("files: {root: site, types: {text/plain: txt}}", 1, "is not an extension"),
    ('files: {root: site, types: {txt: "a/b\\r\\nX: y"}}', 1, "is not a media type"),
    ("files: site, respond: {status: 200}", 1, "remove redirect or respond"),
    ("files: site, cache: edge", 1, "name a pool"),
    ("files: site, accel_redirect: {/p: site}", 1, "give this route a pool"),
    ("pool: app, cache: edge, accel_redirect: {/p: site}", 1, "cannot have a cache"),
    ("pool: app, accel_redirect: true", 1, "{/protected: /srv/private}"),
])
def test_check_names_the_cure(check, folder, route, status, message):
    (folder / "site").mkdir()
    result = check(route_file(route))
    assert message in result.stderr
    assert (result.returncode != 0) == bool(status)
