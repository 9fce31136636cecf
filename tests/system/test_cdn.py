"""The CDN of conf/cdn-*.yaml, run as it is published, and scripts/cdn."""
import gzip
import os
import re
import signal
import subprocess

import pytest

from harness.cache import FRESH, Origin
from harness.daemon import BINARY, ROOT
from harness.net import PATIENCE, connect, free_address, is_listening, wait_until
from harness.web import fetch, read_response, request_bytes

EASTERN, WESTERN = "127.0.1.1", "127.0.2.1"


class Cdn:
    def __init__(self, recipe, origin, regional_count):
        self.recipe, self.origin, self.edges = recipe, origin, {}
        self.at = at = {name: free_address()
                        for name in ["one", "two", "east", "west", "proxy", "redirect"]}
        self.regionals = [
            recipe("cdn-regional.yaml", name, REGIONAL=at[name], ORIGIN=origin.address)
            for name in ["one", "two"][:regional_count]]
        self.start_edge("east")
        self.start_edge("west")
        self.front = recipe("cdn-front.yaml", "front", PROXY=at["proxy"], REDIRECT=at["redirect"],
                            EAST=at["east"], EAST_HOST="east.test", WEST=at["west"],
                            WEST_HOST="west.test")

    def start_edge(self, name):
        self.edges[name] = self.recipe("cdn-edge.yaml", name, EDGE=self.at[name],
                                       REGIONAL1=self.at["one"], REGIONAL2=self.at["two"])

    def visit(self, client, target="/", way="proxy", **parts):
        return fetch(self.at[way], target, source=client, **parts)

    def edge_that_serves(self, client):
        def picks():
            return {name: sum(pool["backends"][f"{name}.test"]["picks"]
                              for pool in self.front.stats()["pools"].values())
                    for name in self.edges}
        before = picks()
        assert self.visit(client).status == 200
        name, = [name for name, count in picks().items() if count > before[name]]
        return name


@pytest.fixture
def cdn(recipe, own):
    return lambda regional_count=2: Cdn(recipe, own(Origin()), regional_count)


def stats(daemon, cache):
    return daemon.stats()["caches"][cache]


@pytest.mark.parametrize("regional_count", [1, 2])
def test_500_requests_through_two_edges_reach_the_origin_once(cdn, own, regional_count):
    net = cdn(regional_count)
    net.origin.is_open.clear()
    clients = []
    for name in ["east", "west"] * 250:
        clients.append(own(connect(net.at[name])))
        clients[-1].sendall(request_bytes("/slow", headers={"Host": f"{name}.test"}))

    def open_requests(daemon):
        listener = daemon.listener()
        return listener["requests"] - listener["completed"]
    wait_until(lambda: min(map(open_requests, net.edges.values())) >= 250
               and sum(map(open_requests, net.regionals)) >= 2 and net.origin.requests)
    net.origin.is_open.set()
    assert {read_response(client).text for client in clients} == {"1"}
    assert net.origin.counts == {"/slow": 1}
    wait_until(lambda: sum(stats(node, "regional")["requests"] for node in net.regionals) == 2)


def test_each_object_has_one_home_and_the_origin_sees_the_client(cdn):
    net = cdn()
    net.origin.headers, net.origin.padding = {**FRESH, "Content-Type": "text/html"}, "x" * 999
    for number in range(20):
        plain = net.visit(WESTERN, f"/{number}", headers={"X-Forwarded-For": "192.0.2.1"})
        packed = net.visit(EASTERN, f"/{number}", headers={"Accept-Encoding": "gzip"})
        assert gzip.decompress(packed.body) == plain.body
    assert set(net.origin.counts.values()) == {1}
    assert all(stats(node, "regional")["objects"] for node in net.regionals)
    request = net.origin.requests[0]
    assert request["X-Forwarded-For"].startswith(f"{WESTERN},")
    assert request["Host"] == request["X-Forwarded-Host"] == "www.example.com"


def test_stale_content_outlives_the_origin_and_then_the_regional_tier(cdn):
    net = cdn(1)
    net.origin.headers = {"Cache-Control": "max-age=60, stale-if-error=3600", "Age": "100"}
    assert net.visit(EASTERN).text == "1"
    net.origin.stop()
    net.origin.answer = lambda request: None
    for _ in range(5):
        assert net.visit(EASTERN, "/never-seen").status == 502
    for client in [EASTERN, WESTERN]:  # the western edge has no copy of its own yet
        response = net.visit(client)
        assert (response.status, response.text) == (200, "1")
        assert response.all("Cache-Status")[0].startswith("regional; fwd=stale; ttl=-")
    assert net.edge_that_serves(EASTERN) == "east"
    net.regionals[0].stop()
    assert [net.visit(client).text for client in [EASTERN, WESTERN]] == ["1", "1"]


def test_age_adds_up_through_the_tiers(cdn):
    net = cdn()
    net.origin.headers = {**FRESH, "Age": "1000"}
    first = int(net.visit(EASTERN)["Age"])
    # An edge adds the time that its request took, so its count runs ahead of the regional one.
    wait_until(lambda: int(net.visit(EASTERN)["Age"]) > first + 1)
    response = net.visit(WESTERN)
    age = int(response["Age"])
    assert 1000 <= first < age < 1000 + PATIENCE
    regional, edge = response.all("Cache-Status")
    assert regional.startswith("regional; hit") and edge.endswith(f"; stored; ttl={3600 - age}")
    assert net.origin.counts == {"/": 1}


def test_a_purge_goes_through_to_the_regional_tier(cdn):
    net = cdn()
    assert [net.visit(client).text for client in [EASTERN, WESTERN]] == ["1", "1"]
    assert net.visit("127.0.0.1", method="PURGE").status == 403
    assert net.visit(EASTERN, way="east", method="PURGE").status == 403
    assert net.visit("127.0.0.1", way="east", method="PURGE").text == "purged 1 object\n"
    assert [net.visit(client).text for client in [EASTERN, WESTERN]] == ["2", "1"]
    assert net.visit("127.0.0.1", way="west", method="PURGE").status == 200
    assert net.visit(WESTERN).text == "3"


@pytest.mark.parametrize("client, near, far", [(EASTERN, "east", "west"),
                                               (WESTERN, "west", "east")])
def test_the_front_fails_over_by_proxy_and_by_redirect(cdn, client, near, far):
    net = cdn(1)

    def location():
        return net.visit(client, "/a?b", "redirect")["Location"]
    assert (net.edge_that_serves(client), location()) == (near, f"http://{near}.test/a?b")
    net.edges[near].stop()
    assert net.visit(client).status == 200
    wait_until(lambda: location() == f"http://{far}.test/a?b")
    net.start_edge(near)
    wait_until(lambda: location() == f"http://{near}.test/a?b")
    assert net.edge_that_serves(client) == near


@pytest.mark.unsanitized
def test_the_script_shows_it_all_and_leaves_nothing_behind(folder):
    output, scratch = folder / "output", folder / "scratch"
    scratch.mkdir()
    with open(output, "w") as file:
        script = subprocess.Popen(
            [ROOT / "scripts/cdn"], stdout=file, stderr=file, start_new_session=True,
            env={**os.environ, "EVENKEEL": str(BINARY), "TMPDIR": str(scratch)},
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL))
    try:
        wait_until(lambda: "east.sock" in output.read_text() or script.poll() is not None)
        text = output.read_text()
        assert script.poll() is None, text
        front = re.search(r"curl -i http://(\S+)/page", text)[1]
        assert fetch(front, "/new").status == 200
        os.killpg(script.pid, signal.SIGINT)
        assert script.wait(PATIENCE) == 0
    finally:
        script.terminate()
        script.wait(PATIENCE)
    east, west = re.search(r"eastern edge is (\S+), and the western one (\S+)", text).groups()
    assert re.search("(?s)" + ".*".join([
        "edge; hit", "regional; hit", "answers: 50; requests to the origin: 1\n", "purged 1 object",
        *(rf"west /page: 307[\w\s]+: http://{edge}/" for edge in [west, east]),
        "/news: 200 OK", "regional; fwd=stale"]), text), text
    assert not is_listening(front) and not list(scratch.iterdir())
    with pytest.raises(ProcessLookupError):
        os.killpg(script.pid, 0)
