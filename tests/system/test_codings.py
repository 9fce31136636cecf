"""zstd and Brotli beside gzip, read back by their own programs and by curl."""
import collections
import os
import random
import select
import subprocess

import pytest

from harness.cache import FRESH, cache_stats, cached, crowd
from harness.cases import assert_cases
from harness.net import PATIENCE, wait_until
from harness.programs import program
from harness.servers import ManualServer, http_answer
from harness.web import chunk, fetch, read_message_head, read_request, web

ALL = ["zstd", "br", "gzip"]
TEXT = {"Content-Type": "text/html", "ETag": '"v"'}
PAGE = " ".join(map(str, random.Random(1).choices(range(5000), k=100_000)))
OPEN_ENDED = b"HTTP/1.1 200 OK\r\nContent-Type: text/plain\r\nTransfer-Encoding: chunked\r\n\r\n"


def accepting(codings, **more):
    return {"Accept-Encoding": codings, **more}


def decoded(response):
    """The zstd program is told to refuse a larger window than browsers take."""
    name, *options = {"zstd": ["zstd", "--memory=8MB"], "br": ["brotli"],
                      "gzip": ["gzip"]}[response["Content-Encoding"]]
    return subprocess.run([program(name), "-dc", *options], input=response.body, check=True,
                          capture_output=True).stdout.decode()


def answer_with_page(request):
    if request["If-None-Match"] == TEXT["ETag"]:
        return http_answer(304, headers={**FRESH, **TEXT})
    return http_answer(body=PAGE, headers={**FRESH, **TEXT})


@pytest.mark.parametrize("make_config", [web, cached])
def test_each_coding_has_its_own_bytes_and_tag(start, origin, make_config):
    daemon = start(make_config([origin], listener={"compress": ALL}))
    origin.answer = answer_with_page
    for coding in ALL * 2:
        packed = fetch(daemon.address, headers=accepting(coding))
        tag = f'W/"v-ek-{coding}"'
        assert (packed["Content-Encoding"], packed["ETag"], packed["Vary"]) == (
            coding, tag, "Accept-Encoding")
        assert decoded(packed) == PAGE and len(packed.body) < len(PAGE) / 2
        same = fetch(daemon.address, headers=accepting("gzip, br, zstd", **{"If-None-Match": tag}))
        assert (same.status, same["ETag"]) == (304, tag)
        head = fetch(daemon.address, method="HEAD", headers=accepting(coding))
        assert (head["Content-Encoding"], head["ETag"]) == (coding, tag)
    assert fetch(daemon.address).text == PAGE
    if make_config is cached:
        assert (cache_stats(daemon)["compressed"], len(origin.requests)) == (3, 1)


def test_the_client_chooses_and_the_file_breaks_ties(start, origin):
    routes = [{"match": {"path": f"/{name}"}, "compress": compress} for name, compress in [
        ("off", "off"), ("one", "br"), ("two", ["gzip", "br"]), ("inherit", "inherit")]]
    daemon = start(web([origin], {"compress": ALL, "routes": routes}))
    origin.headers, origin.padding = TEXT, "x" * 1000

    def coding_for(case):
        return fetch(daemon.address, case[0], headers=accepting(case[1]))["Content-Encoding"]
    assert_cases(coding_for, {
        "a browser": (("/", "gzip, deflate, br, zstd"), "zstd"),
        "weights": (("/", "zstd;q=0.5, br;q=0.6, gzip;q=0.7"), "gzip"),
        "all but one": (("/inherit", "*, zstd;q=0"), "br"),
        "identity preferred": (("/", "br;q=0.5, identity"), None),
        "the route's order": (("/two", "zstd, br, gzip"), "gzip"),
        "not on offer": (("/one", "zstd, gzip"), None),
        "off": (("/off", "*"), None),
    })
    daemon.config["listeners"]["web"]["compress"] = ["br", "gzip"]
    assert "listeners.web.compress: zstd, br, gzip -> br, gzip" in daemon.reload()


@pytest.mark.parametrize("coding", ["zstd", "br"])
def test_curl_decodes_each_piece_as_it_is_sent(start, own, coding):
    backend = own(ManualServer())
    daemon = start(web([backend], {"compress": coding}))
    with subprocess.Popen([program("curl"), "-sN", "--noproxy", "*", "--compressed", "-m",
                           str(PATIENCE), "-w", "%header{content-encoding}",
                           f"http://{daemon.address}/"], stdout=subprocess.PIPE) as curl:
        server = own(backend.accept())
        read_request(server)
        server.sendall(OPEN_ENDED)
        for line in [b"one\n", b"2", b"three\n"]:
            server.sendall(chunk(line))
            assert select.select([curl.stdout], [], [], PATIENCE)[0]
            assert os.read(curl.stdout.fileno(), 100) == line
        server.sendall(b"0\r\n\r\n")
        assert (curl.stdout.read().decode(), curl.wait()) == (coding, 0)


def test_a_worker_that_has_no_encoder_to_spare_uses_the_next_coding(start, own):
    backend = own(ManualServer())
    daemon = start(web([backend], {"compress": ALL}))

    def begin(count):
        clients = crowd(daemon, own, count, headers=lambda number: accepting("*"))
        for _ in clients:
            server = own(backend.accept())
            read_request(server)
            server.sendall(OPEN_ENDED + chunk(b"text"))
        return clients, [read_message_head(client)["Content-Encoding"] for client in clients]
    clients, codings = begin(90)
    assert collections.Counter(codings) == {"zstd": 64, "br": 24, "gzip": 2}
    for client in clients:
        client.close()
    wait_until(lambda: daemon.listener()["active"] == 0)
    assert begin(1)[1] == ["zstd"]


def test_a_backends_own_coding_is_cached_only_for_those_who_asked_for_it(start, origin):
    daemon = start(cached([origin], listener={"compress": ALL}))
    origin.headers = lambda request: {**FRESH, **TEXT, "Content-Encoding": (
        request["Accept-Encoding"] or "identity").split(",")[0]}
    for asked, body in [("br, gzip", "1"), ("zstd", "2"), ("gzip", "3"), ("br, gzip", "1")]:
        response = fetch(daemon.address, headers=accepting(asked))
        assert (response["Content-Encoding"], response.text) == (asked.split(",")[0], body)
    assert fetch(daemon.address)["Content-Encoding"] == "identity"


def test_warming_leaves_the_copies_that_browsers_and_libraries_ask_for(start, origin):
    daemon = start(cached([origin], listener={"compress": ALL}))
    origin.headers, origin.padding = {**FRESH, **TEXT}, "x" * 1000
    result = daemon.command("cache", "warm", "edge", "--url", "http://test/")
    assert result.returncode == 0, result.stderr
    for coding in ["zstd", "gzip"]:
        response = fetch(daemon.address, headers=accepting(coding))
        assert response["Content-Length"] and decoded(response) == "1" + origin.padding


@pytest.mark.one_thread
@pytest.mark.parametrize("value, error", [
    ("[zstd, deflate]", "unknown coding 'deflate'; use one of: gzip, br, zstd"),
    ("[br, gzip, br]", "br is listed twice"),
    ("[off]", "unknown coding 'off'"),
    ("br, gzip", "a list such as [zstd, br, gzip]"),
    ("true", "a list such as [zstd, br, gzip]"),
    ("brotli", "use one of: off, zstd, br, gzip"),
    ("inherit", "use one of: off, zstd, br, gzip"),
])
def test_a_wrong_coding_is_refused(check, value, error):
    result = check("listeners:\n  web:\n    bind: 127.0.0.1:8080\n    mode: http\n"
                   f"    routes: [respond: {{body: hello}}]\n    compress: {value}\n")
    assert result.returncode == 1 and error in result.stderr
