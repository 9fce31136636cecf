"""Real clients and servers, through the proxy."""
import hashlib
import http.client
import json
import subprocess

import pytest
import websocket

from harness.daemon import IS_SANITIZED
from harness.net import PATIENCE, connect, parse_address, wait_until
from harness.programs import Chromium, Nginx, NodeSite, Wrk, program
from harness.web import ask, fetch, web

MEBIBYTE = b"evenkeel" * (1 << 17)


def output_of(name, *arguments):
    return subprocess.run([program(name), *arguments], check=True, capture_output=True, text=True,
                          timeout=PATIENCE).stdout


def digest_of(pieces):
    digest = hashlib.md5()
    for piece in pieces:
        digest.update(piece)
    return digest.hexdigest()


def test_curl_and_node_reach_nginx_and_node(start, own, folder):
    daemon = start(web([own(Nginx(folder, "return 200 nginx;")), own(NodeSite())]))
    url = f"http://{daemon.address}/"
    assert output_of("curl", "-sS", "--noproxy", "*", url, url) == "nginxnode"
    assert output_of("node", "-e", f"""(async () => {{
        for (const _ of [1, 2]) console.log(await (await fetch("{url}")).text()); }})()
        """).split() == ["nginx", "node"]


@pytest.mark.unsanitized
def test_chromium_gets_a_page_events_and_a_websocket(start, own, folder):
    daemon = start(web([own(NodeSite())]))
    own(Chromium(folder, f"http://{daemon.address}/page"))
    wait_until(lambda: sorted(json.loads(fetch(daemon.address, "/posts").text)) == [
        "event first", "socket hello"])


@pytest.mark.large
@pytest.mark.parametrize("headers", [{"Content-Length": 1 << 30}, {}], ids=["sized", "chunked"])
def test_a_gigabyte_goes_up_in_flat_memory(start, own, headers):
    daemon = start(web([own(NodeSite())]))
    before = daemon.resident_bytes()
    client = own(http.client.HTTPConnection(*parse_address(daemon.address)[1]))
    client.request("POST", "/digest", (MEBIBYTE for _ in range(1024)), headers)
    assert client.getresponse().read().decode() == digest_of([MEBIBYTE] * 1024)
    daemon.assert_grew_less_than(2 << 20, before)


@pytest.mark.large
def test_a_gigabyte_comes_down_in_flat_memory(start, own):
    daemon = start(web([own(NodeSite())]))
    before = daemon.resident_bytes()
    client = own(http.client.HTTPConnection(*parse_address(daemon.address)[1]))
    client.request("GET", "/gigabyte")
    response = client.getresponse()
    assert digest_of(iter(lambda: response.read(1 << 20), b"")) == digest_of([MEBIBYTE] * 1024)
    daemon.assert_grew_less_than(2 << 20, before)


def test_spliced_files_follow_one_another_on_one_connection(start, own, folder):
    content = hashlib.shake_128().digest(3_000_017)
    (folder / "file").write_bytes(content)
    daemon = start(web([own(Nginx(folder, f"root {folder};"))]))
    with connect(daemon.address) as client:
        assert all(ask(client, "/file").body == content for _ in range(5))


def test_a_hundred_reloads_under_load_fail_nothing_and_spare_a_websocket(start, own, folder):
    origins = [own(Nginx(folder)).address for _ in range(3)]
    config = web(origins, {"routes": [{"match": {"path": "/socket"}, "pool": "node"}]}, workers=4)
    config["pools"]["node"] = {"backends": [own(NodeSite()).address]}
    daemon = start(config)
    socket = own(websocket.create_connection(f"ws://{daemon.address}/socket",
                                             socket=connect(daemon.address)))
    loads = [own(Wrk(daemon.address, keep_alive)) for keep_alive in (True, False)]
    for turn in range(100):
        daemon.pool["backends"] = [{"address": address, "weight": 1 + turn % 5}
                                   for address in origins if address != origins[turn % 3]]
        daemon.reload()
    for load in loads:
        load.finish()
    socket.send("still here")
    assert socket.recv() == "still here"
    wait_until(lambda: daemon.stats()["generations_alive"] == 1)


def test_eager_idle_closes_fail_no_get_and_repeat_no_post(start, own, folder):
    daemon = start(web([own(NodeSite(idle_milliseconds=5))], workers=2))
    goal = 10_000 if IS_SANITIZED else 100_000
    (folder / "pauses.lua").write_text("function delay() return math.random(0, 6) end")
    load = own(Wrk(daemon.address, connections=64, script=folder / "pauses.lua"))
    statuses = []
    with connect(daemon.address) as client:
        while daemon.listener()["requests"] < goal + len(statuses):
            statuses.append(ask(client, "/post", "POST", body=b"%d" % len(statuses)).status)
    load.finish()
    posts = json.loads(fetch(daemon.address, "/posts").text)
    assert len(posts) == len(set(posts)) == statuses.count(200) > 0
    assert next(iter(daemon.backends().values()))["failures"] == 0
