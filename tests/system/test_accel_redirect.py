"""Files that a backend names in X-Accel-Redirect, and scripts, whose source no route may send."""
import urllib.parse

import pytest

from harness.cases import assert_cases
from harness.files import write_tree
from harness.net import connect, free_address
from harness.servers import http_answer
from harness.web import ask, fetch, pool_each

FILES = {"report.pdf": "0123456789", "a b.txt": "spaced", "ann/a.txt": "ann", ".key": "secret",
         "index.php": "secret"}


@pytest.fixture
def app(apps):
    """Sends each parameter of the query back as a header."""
    def answer(request):
        query = urllib.parse.urlsplit(request.target).query
        return http_answer(body="app", headers=dict(urllib.parse.parse_qsl(query)))
    app, = apps(["app"])
    app.answer = answer
    return app


def naming(path, start="/download", **headers):
    fields = {"X-Accel-Redirect": path, **headers}
    return f"{start}?{urllib.parse.urlencode(fields)}"


def with_php(config):
    config["pools"]["php"] = {"protocol": "fastcgi", "backends": [free_address()],
                              "fastcgi": {"root": "/srv", "extensions": [".php", ".phtml"]}}
    return config


@pytest.fixture
def daemon(start, folder, app):
    root = write_tree(folder / "private", FILES)
    other = write_tree(folder / "other", {"a.txt": "other", "large.bin": bytes(300_000)})
    (root / "out.txt").symlink_to(other / "a.txt")
    accel = {"pool": "app",
             "accel_redirect": {"/protected": str(root), "/protected/o/": str(other)}}
    return start(with_php(pool_each([app], [
        {"match": {"path": "/plain"}, "pool": "app"},
        {"match": {"path": "/php"}, "pool": "php"},
        {"match": {"path": "/buffered"}, "buffer": {"request": "all", "response": "all"}, **accel},
        accel])))


def test_only_files_under_the_routes_prefixes_are_sent(daemon):
    def run(target):
        response = fetch(daemon.address, target)
        return response.text if response.status == 200 else response.status
    assert_cases(run, {
        "a file": (naming("/protected/report.pdf?x=1"), "0123456789"),
        "escaped": (naming("/protected/a%20b.txt"), "spaced"),
        "not escaped": (naming("/protected/a b.txt"), "spaced"),
        "longest prefix": (naming("/protected/o/a.txt"), "other"),
        "large": (naming("/protected/o/large.bin"), "\0" * 300_000),
        "buffered": (naming("/protected/o/large.bin", "/buffered"), "\0" * 300_000),
        "no header": ("/download", "app"),
        "asked for by the client": ("/protected/report.pdf", "app"),
        "missing": (naming("/protected/missing"), 404),
        "folder": (naming("/protected/ann/"), 404),
        "dot segment": (naming("/protected/bob/../ann/a.txt"), 404),
        "escaped dot segment": (naming("/protected/%2e%2e/other/a.txt"), 404),
        "dotfile": (naming("/protected/.key"), 404),
        "symlink": (naming("/protected/out.txt"), 404),
        "script": (naming("/protected/index.php"), 404),
        "part of a segment": (naming("/protectedreport.pdf"), 502),
        "other prefix": (naming("/etc/hostname"), 502),
    })
    daemon.wait_for_log("a backend sent X-Accel-Redirect: /protectedreport.pdf")


def test_the_backends_fields_are_kept_and_the_files_are_added(daemon):
    kept = {"Content-Type": "application/x-own", "Content-Disposition": "attachment",
            "Cache-Control": "private", "Set-Cookie": "a=b"}
    response = fetch(daemon.address, naming("/protected/report.pdf", ETag='"own"', **kept))
    assert {name: response[name] for name in kept} == kept
    assert response["ETag"] != '"own"' and response["X-Accel-Redirect"] is None
    assert fetch(daemon.address, naming("/protected/report.pdf"))["Content-Type"] == (
        "application/pdf")


def test_ranges_conditions_and_methods_work_on_one_connection(daemon):
    target = naming("/protected/report.pdf")
    with connect(daemon.address) as client:
        head = ask(client, target, "HEAD")
        assert head["Content-Length"] == "10"
        assert ask(client, target, headers={"Range": "bytes=2-3"}).text == "23"
        assert ask(client, target, headers={"If-None-Match": head["ETag"]}).status == 304
        assert ask(client, target, "POST", body=b"form").text == "0123456789"
        promises_more = naming("/protected/report.pdf", **{"Content-Length": "10"})
        assert ask(client, promises_more).text == "0123456789"
    backend = daemon.backends()["app"]
    assert (backend["active"], backend["failures"]) == (0, 0)


def test_a_client_cannot_ask_for_a_file_by_its_own_headers(daemon, app):
    headers = {"X-Accel-Redirect": "/protected/report.pdf", "X-Accel-Mapping": "/=/protected/",
               "X-Sendfile-Type": "X-Accel-Redirect"}
    assert fetch(daemon.address, headers=headers).text == "app"
    assert (app.requests[0]["X-Accel-Mapping"], app.requests[0]["X-Sendfile-Type"]) == (None, None)


def test_another_route_passes_the_header_on_for_a_proxy_in_front(daemon):
    response = fetch(daemon.address, naming("/protected/report.pdf", "/plain"))
    assert (response.text, response["X-Accel-Redirect"]) == ("app", "/protected/report.pdf")


def test_no_route_of_a_listener_with_a_fastcgi_pool_sends_a_scripts_source(start, folder):
    scripts = ["a.php", "B.PHP", "c.phtml", "a.php.gz", "a.php.bak", "a.php~", "blog/index.php"]
    root = write_tree(folder / "site", {**dict.fromkeys(scripts, "secret"), "a.php.png": "image",
                                        "app.js": "plain", "blog/index.html": "second"})
    (root / "alias.txt").symlink_to("a.php")
    (root / "app.js.gz").symlink_to("a.php")
    files = {"root": str(root), "index": ["index.php", "index.html"]}
    daemon = start(with_php(pool_each([], [
        {"match": {"host": "sibling"}, "files": files}, {"files": files, "pool": "php"}])))

    def get(path, host):
        return fetch(daemon.address, path, headers={"Host": host, "Accept-Encoding": "gzip"})
    paths = [*(f"/{name}" for name in scripts), "/a.ph%70", "/a.php/", "/blog/", "/alias.txt"]
    assert {path: get(path, "sibling").status for path in paths} == dict.fromkeys(paths, 404)
    assert not [path for path in paths if b"secret" in get(path, "own").body]
    assert get("/a.php", "own").status in (502, 503)  # the pool's only backend is not listening
    assert (get("/a.php.png", "own").text, get("/app.js", "own").text) == ("image", "plain")
