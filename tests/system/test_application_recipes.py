"""The recipes for web applications in conf/, run as they are published, with the real servers."""
import hashlib
import json
import random
import subprocess

import pytest

from harness.daemon import ROOT
from harness.net import PATIENCE, connect, free_address, has_input, wait_until
from harness.php import PhpFpm, write_files
from harness.programs import NodeSite, Process, program
from harness.web import chunk, fetch, read_response, request_bytes, web

PHOTO = random.Random(1).randbytes(3 << 20)
FORM = {"Content-Type": "application/x-www-form-urlencoded"}
WORKERS = 4


class Gunicorn(Process):
    def __init__(self, site):
        address = free_address()
        super().__init__(address, [
            program("gunicorn"), "--preload", f"--workers={WORKERS}", f"--bind={address}",
            "--log-level=warning", f"--chdir={ROOT}/tests/harness", f"--env=SITE={site}",
            "django_site"])

    def stop(self):
        """The master must end its workers, so it is not killed."""
        self.process.terminate()
        self.process.wait(PATIENCE)


@pytest.fixture(scope="module")
def django(tmp_path_factory):
    site = write_files(tmp_path_factory.mktemp("django"),
                       {"static/site.css": "p { margin: 0 }\n" * 100, "settings.py": "secret"})
    server = Gunicorn(site)
    server.site = site
    yield server
    server.stop()


def curl(*arguments):
    return subprocess.run([program("curl"), "--silent", "--fail", "--noproxy", "*", *arguments],
                          capture_output=True, check=True, timeout=PATIENCE).stdout


def begin_slow_uploads(own, daemon, address, length):
    beginning = request_bytes("/echo/", "POST", {**FORM, "Content-Length": length}) + b"a="
    uploads = [own(connect(address)) for _ in range(2 * WORKERS)]
    before = daemon.listener()["requests"]
    for upload in uploads:
        upload.sendall(beginning)
    wait_until(lambda: daemon.listener()["requests"] == before + len(uploads))
    return uploads


@pytest.mark.xdist_group("django")
def test_django_needs_no_setting_for_small_bodies(start, own, django):
    daemon = start(web([django]))
    uploads = begin_slow_uploads(own, daemon, daemon.address, 3)

    client = own(connect(daemon.address, "127.0.0.7"))
    client.sendall(request_bytes("/echo/", "POST", {**FORM, "Transfer-Encoding": "chunked"}))
    client.sendall(chunk(b"name=ada") + b"0\r\n\r\n")
    assert json.loads(read_response(client).text) == {
        "form": {"name": "ada"}, "client": "127.0.0.7", "prefix": None}

    for upload in uploads:
        upload.sendall(b"b")
        assert json.loads(read_response(upload).text)["form"] == {"a": "b"}


@pytest.mark.xdist_group("django")
def test_django_with_static_files_and_uploads(recipe, own, folder, django):
    address = free_address()
    daemon = recipe("django.yaml", BIND=address, SITE=str(django.site), GUNICORN=django.address)
    assert fetch(address, "/static/site.css")["Content-Type"] == "text/css; charset=utf-8"
    assert curl("--compressed", f"http://{address}/static/site.css") == b"p { margin: 0 }\n" * 100
    for path in ["/static/missing.css", "/static/../settings.py", "/static/..%2fsettings.py"]:
        assert fetch(address, path).status in (400, 404), path

    begin_slow_uploads(own, daemon, address, 1 << 20)
    for _ in range(2 * WORKERS):
        reader = own(connect(address))
        reader.sendall(request_bytes("/report/"))
        wait_until(lambda: has_input(reader))

    (folder / "photo.jpg").write_bytes(PHOTO)
    url = curl("-H", "Transfer-Encoding: chunked", "-F", f"file=@{folder}/photo.jpg",
               f"http://{address}/upload/").decode()
    photo = fetch(address, url)
    assert (photo.body == PHOTO, photo["Content-Security-Policy"]) == (True, "sandbox")


@pytest.mark.xdist_group("django")
def test_an_application_under_a_sub_path(recipe, folder, django):
    address = free_address()
    recipe("subpath.yaml", BIND=address, TOOL=django.address)
    jar = folder / "cookies"
    assert curl("--location", "--cookie-jar", jar, "--write-out", " at %{url_effective}",
                f"http://{address}/tool").decode() == f"hello ada at http://{address}/tool/"
    cookie, = [line.split("\t") for line in jar.read_text().splitlines() if "\tuser\t" in line]
    assert (cookie[0].startswith("#HttpOnly_"), cookie[2].rstrip("/")) == (True, "/tool")
    assert json.loads(fetch(address, "/tool/echo/").text)["prefix"] == "/tool"
    assert fetch(address, "/echo/").status == 404


def test_php(recipe, own, folder):
    site = write_files(folder / "site", {
        "index.php": "<?php echo 'front ', $_SERVER['REQUEST_URI'];",
        "wp-login.php": "<?php echo 'login ', $_POST['log'];",
        "wp-config.php": "<?php $password = 'secret';",
        "wp-admin/index.php": "<?php echo 'admin';",
        "wp-admin/upload.php": "<?php echo md5_file($_FILES['file']['tmp_name']);",
        "wp-content/theme.css": "p { margin: 0 }",
        "wp-content/uploads/shell.php": "<?php echo 'ran';",
        "wp-content/uploads/photo.jpg": "<?php echo 'ran';",
        ".env": "secret",
    })
    php = own(PhpFpm(folder, address=f"unix:{folder}/php.sock", ini={"upload_max_filesize": "8M"}))
    address = free_address()
    recipe("php.yaml", BIND=address, SITE=str(site), PHP_FPM=php.address)

    def text_of(path, *arguments, **options):
        response = fetch(address, path, *arguments, **options)
        return response.text if response.status == 200 else response.status
    assert text_of("/") == "front /"
    assert text_of("/2026/hello/?page=2") == "front /2026/hello/?page=2"
    assert text_of("/wp-login.php", "POST", headers=FORM, body=b"log=ada") == "login ada"
    assert curl("--location", f"http://{address}/wp-admin") == b"admin"
    assert text_of("/wp-content/theme.css") == "p { margin: 0 }"
    for path in ["/wp-config.php", "/wp-config.PHP", "/wp-config.php/", "/.env"]:
        assert "secret" not in fetch(address, path).text, path
    for path in ["shell.php", "shell.php/x", "photo.jpg/x.php"]:
        assert text_of(f"/wp-content/uploads/{path}") == 404, path
    for path in ["/wp-content/uploads%2Fshell.php", "/wp-content//uploads/shell.php",
                 "/wp-content/%75ploads/shell.php", "/x/../wp-content/uploads/shell.php"]:
        assert text_of(path) in (400, 404), path
    assert text_of("/wp-content/Uploads/shell.php") == 400  # some file systems ignore case

    (folder / "photo.jpg").write_bytes(PHOTO)
    assert curl("-H", "Transfer-Encoding: chunked", "-F", f"file=@{folder}/photo.jpg",
                f"http://{address}/wp-admin/upload.php").decode() == hashlib.md5(PHOTO).hexdigest()


SCRIPT = """
const show = (text) => document.body.append(Object.assign(document.createElement("p"), {
  innerText: text}));
show("route " + location.pathname);
fetch("/api/healthz").then((response) => response.text()).then((text) => show("api " + text));
const socket = new WebSocket(`ws://${location.host}/api/socket`);
socket.onopen = () => socket.send("hello");
socket.onmessage = (event) => show("socket " + event.data);
"""


@pytest.mark.unsanitized
def test_a_single_page_application(recipe, own, folder, tab):
    site = write_files(folder / "dist", {
        "index.html": '<!doctype html><script type="module" src="/assets/app-1a2b.js"></script>',
        "assets/app-1a2b.js": SCRIPT,
    })
    address = free_address()
    recipe("spa.yaml", BIND=address, SITE=str(site), API=own(NodeSite()).address)
    tab.open(f"http://{address}/orders/7")
    wait_until(lambda: sorted(tab.texts("p")) == ["api ok", "route /orders/7", "socket hello"])
    tab.open("about:blank")

    def caching_of(path):
        response = fetch(address, path)
        return response.status, response["Cache-Control"]
    assert caching_of("/") == caching_of("/orders/7") == (200, "no-cache")
    assert caching_of("/assets/app-1a2b.js") == (200, "max-age=31536000, immutable")
    assert caching_of("/assets/app-old.js") == (404, "no-store")
