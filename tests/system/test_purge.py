"""Purges, the cache's folder, and tiers."""
import concurrent.futures
import gzip
import itertools
import random
import resource
import signal

import pytest

from harness.cache import FRESH, Origin, cache_stats, cached, crowd
from harness.daemon import evenkeel
from harness.net import connect, free_address, read_exactly, reset, wait_until
from harness.servers import ManualServer, http_answer
from harness.web import fetch, read_message_head, read_request, read_response, request_bytes, web

TARGETS = ["/a", "/a?x", "/ab", "/b/1", "/b/2"]
TRUSTED = {"purge_from": "127.0.0.1"}


@pytest.fixture
def origin(own):
    def headers(request):
        name = "Surrogate-Key" if "1" in request.target else "Cache-Tag"
        return {**FRESH, "ETag": '"v"', "Vary": "X-Kind", name: f"all, in-{request.target[1]}"}
    origin = own(Origin())
    origin.headers = headers
    return origin


def missing(daemon, targets=TARGETS, **options):
    """Fetches the targets, which caches them all, and returns those that were not fresh before."""
    return [target for target in targets
            if "edge; hit" not in fetch(daemon.address, target, **options).all("Cache-Status")[-1]]


def purge(daemon, target="/", source="127.0.0.1", **headers):
    headers = {name.replace("_", "-"): value for name, value in headers.items()}
    return fetch(daemon.address, target, "PURGE", source, headers=headers)


SELECTIONS = [
    ("url http://TEST:80/a", {"target": "/a"}, ["/a"]),
    ("prefix http://test/a", {"target": "/a", "Purge_Scope": "prefix"}, TARGETS[:3]),
    ("tag in-b", {"Surrogate_Key": "none in-b"}, TARGETS[3:]),
    ("all", {"Purge_Scope": "all"}, TARGETS),
]


@pytest.mark.parametrize("words, request_parts, gone", SELECTIONS)
def test_a_purge_takes_every_variant_of_what_it_selects(start, origin, words, request_parts, gone):
    daemon = start(cached([origin], rules=TRUSTED))
    for kind in "12":
        missing(daemon, headers={"X-Kind": kind})
    assert daemon.ask(f"cache purge edge {words}") == f"purged {2 * len(gone)} objects\n"
    assert [missing(daemon, headers={"X-Kind": kind}) for kind in "12"] == [gone, gone]
    assert purge(daemon, **request_parts).text == f"purged {2 * len(gone)} objects\n"
    assert missing(daemon, headers={"X-Kind": "1"}) == gone


def test_a_refresh_keeps_the_body_and_has_it_validated(start, origin):
    daemon = start(cached([origin], rules=TRUSTED))
    missing(daemon)
    assert daemon.ask("cache refresh edge tag in-b") == "marked 2 objects stale\n"
    assert purge(daemon, "/a", Purge_Mode="refresh").text == "marked 1 object stale\n"
    assert missing(daemon) == ["/a", "/b/1", "/b/2"]
    assert {request["If-None-Match"] for request in origin.requests[5:]} == {'"v"'}
    assert fetch(daemon.address, "/a").text == "1"


def test_many_matches_are_all_found(start, origin):
    daemon = start(cached([origin]))
    targets = [f"/{letter}/{number}" for letter in "ab" for number in range(300)]
    missing(daemon, targets)
    assert daemon.ask("cache purge edge prefix http://test/a/1") == "purged 111 objects\n"
    assert daemon.ask("cache purge edge tag in-a") == "purged 189 objects\n"
    assert cache_stats(daemon)["objects"] == 300


def test_mistakes_and_untrusted_peers_are_refused(start, origin):
    daemon = start(cached([origin], rules=TRUSTED))
    assert purge(daemon, source="127.0.0.2").status == 403
    assert purge(daemon, Purge_Scope="some").status == 400
    assert "did you mean 'edge'" in daemon.ask("cache purge egde all")
    assert "give the whole URL" in daemon.ask("cache purge edge url /a")
    assert origin.requests == []


@pytest.mark.parametrize("has_head", [False, True])
@pytest.mark.parametrize("words", ["url http://test/", "prefix http://test", "tag t", "all"])
def test_a_fetch_in_flight_does_not_bring_back_what_was_purged(start, own, words, has_head):
    backend = own(ManualServer())
    daemon = start(cached([backend]))
    client, = crowd(daemon, own, 1)
    server = own(backend.accept())
    read_request(server)
    answer = http_answer(body="old", headers={**FRESH, "Cache-Tag": "t"})
    if has_head:
        server.sendall(answer[:-3])
        read_message_head(client)
    daemon.ask(f"cache purge edge {words}")
    server.sendall(b"old" if has_head else answer)
    assert (read_exactly(client, 3) if has_head else read_response(client).body) == b"old"
    wait_until(lambda: daemon.backends()[backend.address]["active"] == 0)
    assert cache_stats(daemon)["objects"] == 0


def test_a_fetch_in_flight_does_not_bring_back_what_an_unsafe_method_changed(start, own):
    backend = own(ManualServer())
    daemon = start(cached([backend]))
    reader, = crowd(daemon, own, 1)
    slow_server = own(backend.accept())
    read_request(slow_server)
    writer = own(connect(daemon.address))
    writer.sendall(request_bytes(method="DELETE"))
    quick_server = own(backend.accept())
    read_request(quick_server)
    quick_server.sendall(http_answer())
    assert read_response(writer).status == 200
    slow_server.sendall(http_answer(body="old", headers=FRESH))
    assert read_response(reader).body == b"old"
    wait_until(lambda: daemon.backends()[backend.address]["active"] == 0)
    assert cache_stats(daemon)["objects"] == 0


def files_in(folder):
    return sorted((folder / "cache").glob("*.object"))


def test_the_folder_carries_objects_over_restarts_and_upgrades(start, folder, origin):
    config = cached([origin], {"dir": "cache"})
    daemon = start(config)
    missing(daemon)
    daemon.ask("cache refresh edge url http://test/ab")
    daemon.stop()
    daemon = start(config)
    assert missing(daemon) == ["/ab"] and missing(daemon, ["/new"]) == ["/new"]
    assert cache_stats(daemon)["requests_by_result"]["hit"] == 4
    assert daemon.upgrade().startswith("upgraded")
    assert missing(daemon, [*TARGETS, "/new"]) == []
    assert cache_stats(daemon)["requests_by_result"]["hit"] == 10
    assert daemon.ask("cache purge edge tag in-b") == "purged 2 objects\n"
    assert len(files_in(folder)) == 4


def test_a_failed_upgrade_leaves_the_folder_in_use(start, folder, origin):
    daemon = start(cached([origin], {"dir": "cache"}))
    missing(daemon)
    daemon.config["typo"] = 1
    assert "refused" in daemon.upgrade()
    assert daemon.ask("cache purge edge url http://test/a") == "purged 1 object\n"
    wait_until(lambda: len(files_in(folder)) == 4)


def test_after_a_kill_nothing_purged_or_damaged_is_served(start, folder, origin):
    config = cached([origin], {"dir": "cache"})
    daemon = start(config)
    for count, target in enumerate(TARGETS, 1):
        missing(daemon, [target])
        wait_until(lambda: len(files_in(folder)) == count and files_in(folder)[-1].stat().st_size)
    daemon.ask("cache purge edge url http://test/b/2")
    daemon.kill()
    flipped, cut, newer, _ = files_in(folder)
    flipped.write_bytes(flipped.read_bytes()[:-9] + b"7" + flipped.read_bytes()[-8:])
    cut.write_bytes(cut.read_bytes()[:-1])
    newer.write_bytes(newer.read_bytes().replace(b"evenkeel-cache 2", b"evenkeel-cache 9"))
    (folder / "cache/notes.txt").write_text("not ours")
    daemon = start(config)
    assert cache_stats(daemon)["damaged_files"] == 3
    assert missing(daemon) == ["/a", "/a?x", "/ab", "/b/2"]
    assert (folder / "cache/notes.txt").exists()


def test_a_full_disk_costs_only_the_copy(start, folder, origin):
    config = cached([origin], {"dir": "cache"})
    daemon = start(config,
                   preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (9000,) * 2))
    origin.padding = "x" * 20000
    missing(daemon)
    wait_until(lambda: cache_stats(daemon)["disk_failures"] == 5 and not files_in(folder))
    assert missing(daemon) == []
    daemon.wait_for_log("cannot write to .*objects stay in memory alone")


def test_a_folder_is_filled_when_it_is_added_and_emptied_when_it_is_left(start, folder, origin):
    daemon = start(cached([origin]))
    missing(daemon)
    daemon.config["caches"]["edge"]["dir"] = "cache"
    daemon.reload()
    wait_until(lambda: len(files_in(folder)) == 5)
    other = start(cached([origin], {"dir": str(folder / "cache")}), home="other")
    assert "another daemon has it" in other.log
    del daemon.config["caches"], daemon.config["listeners"]["web"]["routes"]
    daemon.reload()
    wait_until(lambda: not files_in(folder))


def test_a_purge_does_not_pass_over_a_folder_that_another_daemon_had(start, folder, origin):
    config = cached([origin], {"dir": str(folder / "cache")})
    earlier = start(config)
    missing(earlier)
    later = start(cached([origin], config["caches"]["edge"]), home="later")
    assert "another daemon has the folder" in later.ask("cache purge edge all")
    earlier.stop()
    assert later.ask("cache purge edge all") == "purged 0 objects\n" and not files_in(folder)
    missing(later)
    wait_until(lambda: len(files_in(folder)) == 5)


def test_a_missed_purge_is_not_forgotten_in_a_reload(start, folder, origin):
    earlier = start(cached([origin], {"dir": str(folder / "cache")}))
    missing(earlier)
    later = start(cached([origin], {"dir": str(folder / "cache")}), home="later")
    assert "another daemon has the folder" in later.ask("cache purge edge all")
    later.config["caches"]["edge"]["dir"] += "/"
    later.reload()
    earlier.stop()
    later.wait_for_log("emptying .*, which may have missed a purge")
    assert missing(later) == TARGETS


class CheckedTraffic:
    """An origin and its clients. Every response names its target, its variant and the current
    version."""

    CONTROLS = ["max-age=60", "max-age=1, stale-while-revalidate=60", "no-cache", "private"]

    def __init__(self):
        self.version = self.purged = 0
        self.is_over = False

    @staticmethod
    def body(target, kind, version):
        return f"{target} {kind} {version:06}\n" * (int(target[1:]) ** 3 // 2 + 20)

    def answer(self, request):
        number, version = int(request.target[1:]), self.version
        headers = {"Cache-Control": self.CONTROLS[number % 4], "ETag": f'"{version}"',
                   "Vary": "X-Kind", "Content-Type": "text/plain", "Cache-Tag": "all"}
        if request["If-None-Match"] == headers["ETag"]:
            return http_answer(304, headers=headers)
        body = self.body(request.target, request["X-Kind"], version).encode()
        if number % 3:
            return http_answer(body=body.decode(), headers=headers)
        lines = "".join(f"{name}: {value}\r\n" for name, value in headers.items()).encode()
        return (b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n%s\r\n%x\r\n%s\r\n0\r\n\r\n"
                % (lines, len(body), body))

    def visit(self, address, seed):
        draw = random.Random(seed)
        while not self.is_over:
            target, kind, purged = f"/{draw.randrange(28)}", draw.choice("ab"), self.purged
            client = connect(address)
            client.sendall(request_bytes(target, headers={
                "X-Kind": kind, "Accept-Encoding": draw.choice(["gzip", "identity"]),
                "Cache-Control": draw.choice(["x", "x", "x", "no-cache"])}))
            if draw.random() < 0.2:
                reset(client)
                continue
            with client:
                response = read_response(client)
            body = gzip.decompress(response.body) if response["Content-Encoding"] else response.body
            version = int(body.split()[2])
            assert version >= purged and body == self.body(target, kind, version).encode()


def test_answers_stay_right_through_purges_and_reloads_on_every_worker(start, origin):
    traffic = CheckedTraffic()
    origin.answer = traffic.answer
    daemon = start(cached([origin], {"size": "1MiB", "max_object": "96KiB", "dir": "cache"},
                          TRUSTED, {"compress": "gzip"}, workers=4))
    orders = itertools.cycle([{"Surrogate_Key": "all"}, {"Purge_Scope": "prefix"}])
    with concurrent.futures.ThreadPoolExecutor(8) as threads:
        visits = [threads.submit(traffic.visit, daemon.address, seed) for seed in range(8)]
        try:
            for turn in range(1, 21):
                wait_until(lambda: daemon.listener()["requests"] > 60 * turn
                           or any(visit.done() for visit in visits))
                traffic.version = turn
                assert purge(daemon, **next(orders)).status == 200
                traffic.purged = turn
                daemon.config["caches"]["edge"]["size"] = f"{1 + turn % 2}MiB"
                daemon.reload()
        finally:
            traffic.is_over = True
    for visit in visits:
        visit.result()
    wait_until(lambda: cache_stats(daemon)["bytes"] <= 1 << 20)


def test_stopping_with_fetches_waiters_and_purges_in_flight_is_clean(start, own):
    backend = own(ManualServer())
    daemon = start({**cached([backend], {"dir": "cache"}, {**TRUSTED, "pass_purges_on": True},
                             workers=4), "drain_timeout": "10ms"})
    clients = crowd(daemon, own, 8, "/flowing")
    server = own(backend.accept())
    read_request(server)
    server.sendall(http_answer(body="cut", headers=FRESH)[:-1])
    assert {read_message_head(client).status for client in clients} == {200}
    crowd(daemon, own, 8, "/waiting")
    own(connect(daemon.address)).sendall(request_bytes(method="PURGE"))
    assert {read_request(own(backend.accept())).method for _ in range(2)} == {"GET", "PURGE"}
    daemon.signal(signal.SIGTERM)
    assert daemon.process.wait(30) == 0


def test_a_purge_reaches_every_node_of_the_next_tier(start, origin):
    tier = [start(cached([origin], rules={"purge_from": "127.0.0.0/8"}), home=name)
            for name in "ab"]
    edge = start(cached([node.address for node in tier], rules={**TRUSTED, "pass_purges_on": True},
                        balance="rendezvous", hash_key="uri"))
    for daemon in [edge, *tier]:
        missing(daemon)
    assert purge(edge, Surrogate_Key="in-b").status == 200
    assert [missing(daemon) for daemon in [*tier, edge]] == [TARGETS[3:]] * 3
    tier[0].stop()
    refusal = purge(edge, "/a")
    assert refusal.status == 502 and "1 of the next tier's nodes did not" in refusal.text
    assert missing(tier[1]) == ["/a"]


def test_a_redirect_goes_to_the_nearest_edge_that_is_up(start, greeters, folder):
    near, far = greeters(["eu.example.test", "us.example.test:8080"])
    config = web([near, far], {"routes": [{"redirect": {"pool": "app", "scheme": "https"}}]},
                 balance="first", health={"interval": "20ms", "fall": 1})
    daemon = start(config)
    assert fetch(daemon.address, "/a?b")["Location"] == "https://eu.example.test/a?b"
    near.stop()
    daemon.wait_for_state(near.name, "down")
    assert fetch(daemon.address, "/a")["Location"] == "https://us.example.test:8080/a"
    far.stop()
    daemon.wait_for_state(far.name, "down")
    assert fetch(daemon.address).status == 503
    daemon.pool["backends"].append({"address": free_address(), "name": "no host"})
    daemon.write()
    assert "'no host' is not a host" in evenkeel("check", "-c", daemon.path).stderr


def test_a_folder_that_cannot_be_made_costs_only_the_copies(start, folder, origin):
    (folder / "cache").symlink_to("missing/cache")
    daemon = start(cached([origin], {"dir": "cache"}))
    daemon.wait_for_log("in memory alone, since .* cannot be used: No such file")
    assert [fetch(daemon.address, "/a").text for _ in range(2)] == ["1", "1"]
    assert cache_stats(daemon)["disk_failures"] > 0
