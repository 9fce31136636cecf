"""FastCGI pools, in front of the real php-fpm."""
import collections
import concurrent.futures
import contextlib
import hashlib
import json
import pathlib
import random
import select
import tempfile
import threading

import pytest

from harness import http2
from harness.cases import assert_cases
from harness.daemon import Daemon, http_get
from harness.net import connect, free_address, wait_until
from harness.php import FastCgiApp, PhpFpm, fastcgi, write_files
from harness.web import (ask, fetch, read_chunk, read_message_head, read_response,
                         request_bytes)

DUMP = "<?php echo json_encode(['file' => __FILE__] + $_SERVER);"
AWAIT_FILE = "while (!file_exists($_GET['until'])) usleep(1000);"
FILES = {
    **dict.fromkeys(["index.php", "remote.php", "admin.php", "a b%.php", "wp-admin/index.php",
                     "wp-admin/network/index.php", "blog/index.php", "private/index.php",
                     "v1.2/x.php", "example.com/x.php", "other.com/x.php", ".git/x.php", ".x.php",
                     ".well-known/x.php", "upload.jpg", "files/upload.png", "loud.PHP",
                     "files/bare", "files/bare.1"], DUMP),
    "ok.php": "<?php echo 'ok';",
    "digest.php": "<?php echo md5(file_get_contents('php://input'));",
    "form.php": "<?php echo json_encode($_POST);",
    "head.php": "<?php foreach ($_GET['h'] ?? [] as $h) header($h, false); echo 'hello';",
    "warn.php": "<?php error_log(\"first\\nforged \\e[0m\"); echo 'ok';",
    "stream.php": f"<?php echo 'early'; flush(); {AWAIT_FILE} echo 'late';",
    "sized.php": f"<?php header('Content-Length: 2'); echo 'ok'; flush(); {AWAIT_FILE}",
    "finish.php": f"<?php echo 'ok'; fastcgi_finish_request(); {AWAIT_FILE}",
    "quit.php": f"<?php echo 'ok'; fastcgi_finish_request(); {AWAIT_FILE}"
                "exec('kill -9 ' . getmypid());",
    "large.php": "<?php for ($i = 0; $i < 512; $i++) echo str_repeat('x', 65536);",
    "refuse.php": "<?php http_response_code(403); echo 'no'; fastcgi_finish_request();",
}


@pytest.fixture(scope="module")
def root():
    with tempfile.TemporaryDirectory(prefix="ek") as path:
        yield write_files(pathlib.Path(path).resolve() / "www", FILES)


@pytest.fixture(scope="module")
def php(root):
    """php-fpm with its own defences turned off."""
    server = PhpFpm(root.parent, pool={"security.limit_extensions": ""},
                    ini={"cgi.fix_pathinfo": 1, "post_max_size": "64M"})
    yield server
    server.stop()


@pytest.fixture(scope="module")
def site(root, php):
    """The listener 'web' has a front controller, and 'plain' has none."""
    config = fastcgi([php], root, {"script": "index.php", "folders": ["/wp-admin", "example.com"],
                                   "params": {"APP_ENV": "prod", "SERVER_SOFTWARE": ""}},
                     {"trusted_proxies": ["127.0.0.9"], "max_body": "off", "routes": [
                         {"match": {"path": "/old/**"},
                          "replace_prefix": {"from": "/old", "to": "/remote.php"}}]})
    config["listeners"]["plain"] = {"bind": free_address(), "mode": "http", "pool": "plain"}
    config["pools"]["plain"] = fastcgi([php], root)["pools"]["app"]
    daemon = Daemon(root.parent, config)
    yield daemon
    daemon.stop()


def variables(address, target="/", **parts):
    return json.loads(fetch(address, target, **parts).text)


def what_runs(address, root):
    """Returns a function that gives a path's script and PATH_INFO, or else its status."""
    def run(target):
        response = fetch(address, target)
        if response.status != 200:
            return response.status
        seen = json.loads(response.text)
        assert seen["file"] == seen["SCRIPT_FILENAME"] == f"{root}{seen['SCRIPT_NAME']}"
        assert seen["REQUEST_URI"] == target
        return seen["SCRIPT_NAME"], seen.get("PATH_INFO")
    return run


def test_a_path_runs_the_script_that_it_names_or_else_the_front_controller(site, root):
    assert_cases(what_runs(site.address, root), {
        "the root": ("/", ("/index.php", None)),
        "a route of the application": ("/users/7?a=b.php", ("/index.php", None)),
        "a permalink": ("/blog/", ("/index.php", None)),
        "a script": ("/admin.php", ("/admin.php", None)),
        "an escaped name": ("/a%20b%25%2Ephp", ("/a b%.php", None)),
        "path info": ("/remote.php/dav/.a%20b/c.php", ("/remote.php", "/dav/.a b/c.php")),
        "a listed folder": ("/wp-admin/", ("/wp-admin/index.php", None)),
        "below a listed folder": ("/wp-admin/network/", ("/wp-admin/network/index.php", None)),
        "a listed folder with a dot": ("/example.com/x.php", ("/example.com/x.php", None)),
        "a prefix that is replaced": ("/old/dav", ("/remote.php", "/dav")),
        "a missing script": ("/missing.php", 404),
        "an upload": ("/upload.jpg", ("/index.php", None)),
        "another case": ("/loud.PHP", ("/index.php", None)),
    })


def test_without_a_front_controller_only_scripts_and_folders_run(site, root):
    assert_cases(what_runs(site.config["listeners"]["plain"]["bind"], root), {
        "the root": ("/", ("/index.php", None)),
        "a folder": ("/blog/", ("/blog/index.php", None)),
        "a version's folder": ("/v1.2/x.php", ("/v1.2/x.php", None)),
        "well-known": ("/.well-known/x.php", ("/.well-known/x.php", None)),
        "no script": ("/users/7", 404),
        "an upload": ("/upload.jpg", 404),
        "an upload as a folder": ("/upload.jpg/", 404),
        "an upload with no extension as a folder": ("/files/bare/", 404),
    })


def test_no_spelling_runs_an_upload_or_a_dotfile(site, root):
    assert_cases(what_runs(site.address, root), {
        "through an upload": ("/upload.jpg/x.php", 404),
        "far through an upload": ("/files/upload.png/a/b/x.php/c", 404),
        "through an upload with no extension": ("/files/bare/x.php", 404),
        "far through such an upload": ("/files/bare/a/b/x.php/c", 404),
        "too far for the disk": ("/files/bare" + "/a" * 2100 + "/x.php", 404),
        "through an upload with a number": ("/files/bare.1/x.php", 404),
        "with an escaped dot": ("/upload%2Ejpg/x.php", 404),
        "with only an extension": ("/upload.jpg/.php", 404),
        "with an escaped slash": ("/upload.jpg%2Fx.php", 400),
        "with a backslash": ("/upload.jpg%5Cx.php", 400),
        "with a NUL": ("/upload.jpg%00.php", 400),
        "as path info": ("/index.php/upload.jpg", ("/index.php", "/upload.jpg")),
        "an unlisted folder with a dot": ("/other.com/x.php", 404),
        "a dotfile": ("/.x.php", 404),
        "a hidden folder": ("/.git/x.php", 404),
        "above the root": ("/../../admin.php", ("/admin.php", None)),
        "a newline in path info": ("/index.php/a%0Ab.php", 400),
        "a NUL in path info": ("/index.php/a%00", 400),
        "hidden dots in path info": ("/remote.php/a%2F..%2F..%2Fb", 400),
    })


def test_php_would_run_an_upload_if_it_were_asked(start, root, php):
    """Shows that the test above rests on evenkeel, and not on a defence of php-fpm."""
    daemon = start(fastcgi([php], root, {"script": "upload.jpg/x.php"}))
    assert variables(daemon.address)["file"] == f"{root}/upload.jpg"


def test_an_upload_does_not_run_just_after_it_has_arrived(site, root):
    assert fetch(site.address, "/files/new/x.php", "POST", body=b"a").status == 404
    write_files(root, {"files/new": DUMP})
    assert fetch(site.address, "/files/new/x.php", "POST", body=b"a").status == 404


def test_a_name_with_a_dot_is_refused_where_the_scripts_cannot_be_seen(start, own, folder):
    app = own(FastCgiApp("app"))
    daemon = start(fastcgi([app], folder / "elsewhere"))
    assert [fetch(daemon.address, path).status
            for path in ("/a/x.php", "/upload.jpg/x.php")] == [200, 404]


def test_path_info_never_runs_where_php_does_not_fix_it(start, own, folder, root):
    php = own(PhpFpm(folder, pool={"security.limit_extensions": ""}, ini={"cgi.fix_pathinfo": 0}))
    daemon = start(fastcgi([php], root))
    assert variables(daemon.address, "/index.php/upload.jpg")["file"] == f"{root}/index.php"


def test_a_script_gets_the_variables_of_cgi(site, root):
    seen = variables(site.address, "/remote.php/a?x=%20&y", headers={
        "Host": "shop.test:8080", "Authorization": "Basic YW5uOnNlY3JldA==", "X-Empty": "",
        "X-Long": "v" * 60000, "X-Twice": "1\r\nx-twice: 2", "Cookie": "a=1\r\nCookie: b=2"})
    expected = {
        "GATEWAY_INTERFACE": "CGI/1.1", "SERVER_PROTOCOL": "HTTP/1.1", "REQUEST_METHOD": "GET",
        "QUERY_STRING": "x=%20&y", "DOCUMENT_ROOT": str(root), "PHP_SELF": "/remote.php/a",
        "SERVER_NAME": "shop.test", "SERVER_PORT": "8080", "HTTP_HOST": "shop.test:8080",
        "SERVER_ADDR": site.address.split(":")[0], "REQUEST_SCHEME": "http", "HTTPS": None,
        "PHP_AUTH_USER": "ann", "PHP_AUTH_PW": "secret", "HTTP_X_EMPTY": "",
        "HTTP_X_LONG": "v" * 60000, "HTTP_X_TWICE": "1, 2", "HTTP_COOKIE": "a=1; b=2",
        "APP_ENV": "prod", "SERVER_SOFTWARE": None, "CONTENT_LENGTH": None}
    assert {name: seen.get(name) for name in expected} == expected


def test_only_a_trusted_proxy_names_the_client_and_its_scheme(site):
    def seen_from(source):
        seen = variables(site.address, source=source, headers={
            "X-Forwarded-For": "192.0.2.7", "X-Forwarded-Proto": "https"})
        return seen["REMOTE_ADDR"], "REMOTE_PORT" in seen, seen.get("HTTPS"), seen["SERVER_PORT"]
    assert seen_from("127.0.0.9") == ("192.0.2.7", False, "on", "443")
    assert seen_from("127.0.0.8") == ("127.0.0.8", True, None, "80")


def test_no_header_forges_a_variable(site):
    seen = variables(site.address, headers={
        "X-User": "real", **dict.fromkeys(["Proxy", "X_User", "X.User", "Path_Info", "PHP_VALUE",
                                           "Script_Filename", "Content_Length"], "forged")})
    assert seen["HTTP_X_USER"] == "real"
    assert "forged" not in json.dumps(seen)


def test_an_http2_client_has_its_cookies_joined_and_its_body_read(site):
    with contextlib.closing(http2.Client(site.address)) as client:
        seen = json.loads(client.ask(fields=[("cookie", "a=1"), ("cookie", "b=2")]).body)
        form = client.ask("/form.php", "POST", body=b"a=1", fields=[
            ("content-length", "3"), ("content-type", "application/x-www-form-urlencoded")])
    assert (seen["HTTP_COOKIE"], seen["SERVER_PROTOCOL"]) == ("a=1; b=2", "HTTP/2.0")
    assert json.loads(form.body) == {"a": "1"}


def test_a_script_sets_the_status_and_the_framing(site):
    def run(case):
        method, query = case
        with connect(site.address) as client:
            response = ask(client, f"/head.php?{query}", method)
            assert ask(client, "/ok.php").text == "ok"
        assert response["Status"] is None
        return response.line.removeprefix("HTTP/1.1 "), response.text
    assert_cases(run, {
        "none": (("GET", ""), ("200 OK", "hello")),
        "a status": (("GET", "h[]=Status:418+Teapot"), ("418 Teapot", "hello")),
        "a redirect": (("GET", "h[]=Location:/there"), ("302 Found", "hello")),
        "HEAD": (("HEAD", "h[]=Content-Length:5"), ("200 OK", "")),
        "204 with a body": (("GET", "h[]=Status:204"), ("204 No Content", "")),
        "304 with a body": (("GET", "h[]=Status:304"), ("304 Not Modified", "")),
        "too short a length": (("GET", "h[]=Content-Length:2"), ("200 OK", "he")),
        "a false coding": (("GET", "h[]=Transfer-Encoding:chunked"), ("200 OK", "hello")),
    })


def test_a_body_shorter_than_its_length_is_cut(site):
    with pytest.raises(ConnectionError):
        fetch(site.address, "/head.php?h[]=Content-Length:9")


def test_an_upgrade_is_answered_as_a_plain_request(site):
    response = fetch(site.address, "/ok.php",
                     headers={"Connection": "Upgrade", "Upgrade": "websocket"})
    assert (response.status, response.text) == (200, "ok")


def test_flushed_output_arrives_at_once(site, folder):
    with connect(site.address) as client:
        client.sendall(request_bytes(f"/stream.php?until={folder}/go"))
        assert read_message_head(client).status == 200
        assert read_chunk(client) == b"early"
        (folder / "go").touch()
        assert [read_chunk(client), read_chunk(client)] == [b"late", b""]


@pytest.mark.parametrize("script", ["sized.php", "finish.php"])
def test_a_script_that_works_on_after_its_answer_delays_no_other(start, root, php, script):
    daemon = start(fastcgi([php], root))
    gate = root.parent / f"{script}.gate"
    with connect(daemon.address) as client:
        assert ask(client, f"/{script}?until={gate}").text == "ok"
        assert ask(client, "/ok.php").text == "ok"
    gate.touch()


def test_a_large_upload_is_invited_and_arrives_whole(site):
    body = random.Random(1).randbytes(8 << 20)
    with connect(site.address) as client:
        client.sendall(request_bytes("/digest.php", "PUT",
                                     {"Content-Length": len(body), "Expect": "100-continue"}))
        assert read_response(client).status == 100
        client.sendall(body)
        assert read_response(client).text == hashlib.md5(body).hexdigest()


def test_an_early_answer_reaches_a_client_that_is_still_uploading(site):
    with connect(site.address) as client:
        client.sendall(request_bytes("/refuse.php", "PUT", {"Content-Length": 1 << 30})
                       + bytes(200000))
        response = read_response(client)
    assert (response.status, response.text) == (403, "no")


def test_a_slow_client_holds_the_script_back(site):
    before = site.resident_bytes()
    with connect(site.address) as client:
        client.sendall(request_bytes("/large.php"))
        assert read_message_head(client).status == 200
        received = collections.deque(maxlen=5)

        def has_stalled():
            received.append(site.backends()["php"]["bytes_in"])
            return len(received) == 5 and len(set(received)) == 1
        wait_until(has_stalled)
        site.assert_grew_less_than(4 << 20, before)
        assert sum(map(len, iter(lambda: read_chunk(client), b""))) == 32 << 20


def test_what_a_script_logs_is_one_escaped_line(site):
    assert fetch(site.address, "/warn.php").text == "ok"
    site.wait_for_log(r"backend app/php: stderr: PHP message: first\\x0aforged \\x1b\[0m")


@pytest.mark.parametrize("site_settings, path", [
    ({}, "/ping"), ({"script": "index.php"}, "/ping"), ({"script": "index.php"}, "/healthz"),
    ({}, "/ok.php")])
def test_an_http_check_speaks_fastcgi(start, own, folder, root, site_settings, path):
    php = own(PhpFpm(folder, address=f"unix:{folder}/php.sock"))
    daemon = start(fastcgi([php], root, site_settings,
                           health={"type": "http", "path": path, "interval": "20ms"}))
    daemon.wait_for_state("php", "up")
    assert http_get(daemon.address, "/ok.php")[::2] == (200, "ok")
    daemon.pool["health"]["path"] = "/missing.php"
    daemon.reload()
    daemon.wait_for_state("php", "down")


def test_five_children_serve_many_clients_and_strangers_too(start, own, folder, root):
    """A kept connection holds a child. Every client must get its turn while the others keep on, and
    so must a second daemon. Children also exit without notice all the while."""
    php = own(PhpFpm(folder, pool={"pm.max_requests": 100}))
    daemon = start(fastcgi([php], root, workers=4))
    stranger = start(fastcgi([php], root), "stranger")
    served = collections.Counter()
    done = threading.Event()

    def keep_asking(number):
        parts = {"method": "POST", "body": b"x"} if number == 0 else {}
        with connect(daemon.address) as client:
            while not done.is_set():
                assert ask(client, "/ok.php", **parts).text == "ok"
                served[number] += 1

    with concurrent.futures.ThreadPoolExecutor(16) as executor:
        clients = [executor.submit(keep_asking, number) for number in range(16)]
        try:
            wait_until(lambda: min(served[number] for number in range(16)) >= 30)
            assert fetch(stranger.address, "/ok.php").text == "ok"
        finally:
            done.set()
    assert [client.result() for client in clients] == [None] * 16


def test_a_steady_load_reuses_connections_and_then_frees_the_only_child(start, own, folder, root):
    php = own(PhpFpm(folder, pool={"pm.max_children": 1}))
    daemon = start(fastcgi([php], root))
    stranger = start(fastcgi([php], root), "stranger")
    with connect(daemon.address) as client:
        def connections_for_100_requests():
            before = daemon.backends()["php"]["connections"]
            client.sendall(request_bytes("/ok.php") * 100)
            assert [read_response(client).text for _ in range(100)] == ["ok"] * 100
            return daemon.backends()["php"]["connections"] - before
        wait_until(lambda: connections_for_100_requests() < 30)
    assert fetch(stranger.address, "/ok.php").text == "ok"


def test_a_request_behind_a_script_that_works_on_is_not_lost_and_stops_reuse(start, root, php):
    daemon = start(fastcgi([php], root))
    gate = root.parent / "quit.gate"

    def connections_for(count):
        before = daemon.backends()["php"]["connections"]
        with connect(daemon.address) as client:
            client.sendall(request_bytes("/ok.php") * count)
            assert [read_response(client).text for _ in range(count)] == ["ok"] * count
        return daemon.backends()["php"]["connections"] - before

    def get_behind_the_script():
        """Fails if the script's connection happens not to be kept."""
        client.sendall(request_bytes("/ok.php") * 50 + request_bytes(f"/quit.php?until={gate}")
                       + request_bytes("/ok.php"))
        assert [read_response(client).text for _ in range(51)] == ["ok"] * 51
        if not select.select([client], [], [], 0.6)[0]:  # longer than a close takes to cross
            return True
        assert read_response(client).text == "ok"
        return False

    with connect(daemon.address) as client:
        wait_until(get_behind_the_script)
        gate.touch()
        assert read_response(client).text == "ok"
    assert connections_for(100) == 100
