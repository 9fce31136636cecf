"""Under each kind of overload, other clients are served, memory is bounded and the daemon
recovers."""
import concurrent.futures
import contextlib
import os
import socket
import ssl
import subprocess
import threading

import pytest

from harness import http2
from harness.cache import FRESH, cached
from harness.daemon import one_pool
from harness.net import (PATIENCE, connect, echoes, free_address, greet, is_listening,
                         read_exactly, read_line, reset, wait_until)
from harness.pressure import (KIB, MIB, PER_COMPRESSOR, PER_CONNECTION, PER_HEAD, PER_HTTP2,
                              PER_REQUEST, PER_TLS, PER_WORKER, Crowd, LargeDaemon, push,
                              raise_descriptor_limit, with_descriptors, with_disk, with_ports,
                              without_ipv6)
from harness.servers import Greeter, ManualServer, Server, http_answer
from harness.tls import secure, tls_of
from harness.web import App, ask, fetch, read_message_head, read_request, request_bytes, web

PATIENT = {"request_head": "off", "handshake": "off", "body": "off"}
TEXT = os.urandom(32 * KIB).hex().encode()


class Site(Server):
    """/endless never ends, /held neither reads nor answers, and all else is answered at once."""

    def __init__(self, *address):
        self.held = []
        self.is_released = threading.Event()
        super().__init__(*address)

    def stop(self):
        self.is_released.set()
        super().stop()

    def serve(self, peer):
        peer.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 64 * KIB)
        while request := read_message_head(peer):
            if request.target.startswith("/endless"):
                peer.sendall(b"HTTP/1.1 200 OK\r\nContent-Type: text/plain\r\n"
                             b"Cache-Control: max-age=3600\r\n\r\n")
                while True:
                    peer.sendall(TEXT)
            if request.target.startswith("/held"):
                self.held.append(request)
                self.is_released.wait()
                peer.sendall(http_answer(body="late", headers={"Connection": "close"}))
                return
            peer.sendall(http_answer(body="ok", headers=FRESH))


@pytest.fixture
def site(own):
    return own(Site())


@pytest.fixture
def crowd(own):
    raise_descriptor_limit()
    return own(Crowd())


def warm(daemon):
    """Returns the memory in use once a first request has been served."""
    assert fetch(daemon.address).text == "ok"
    return daemon.resident_bytes()


def assert_serves_within(daemon, bound, since):
    assert fetch(daemon.address).text == "ok"
    daemon.assert_grew_less_than(PER_WORKER + bound, since)


def assert_recovers(daemon, crowd):
    crowd.close()
    daemon.wait_until_idle()
    wait_until(lambda: not any(each["active"] for each in daemon.backends().values()))
    assert fetch(daemon.address, "/afterwards").text == "ok"


def wait_until_stalled(daemon):
    """Waits until the daemon has stopped using the CPU."""
    readings = [-1]

    def is_resting():
        readings.append(daemon.cpu_seconds())
        return len(readings) > 20 and readings[-1] - readings[-20] < 0.005
    wait_until(is_resting, "the daemon to rest")


def test_heads_that_never_end(start, site, crowd):
    daemon = start(web([site], {"timeouts": PATIENT}))
    before = warm(daemon)
    crowd.join(daemon.address, 300, b"GET / HTTP/1.1\r\nHost: test\r\nX-Long: " + b"x" * 60000)
    wait_until_stalled(daemon)
    assert_serves_within(daemon, len(crowd) * (PER_CONNECTION + PER_HEAD), before)
    assert site.connections == 1
    assert_recovers(daemon, crowd)


def test_handshakes_that_never_end(start, site, crowd, authority):
    daemon = start(web([site], {"timeouts": PATIENT, "tls": tls_of(authority.for_localhost())}))
    context = authority.client_context()
    output = ssl.MemoryBIO()
    with pytest.raises(ssl.SSLWantReadError):
        context.wrap_bio(ssl.MemoryBIO(), output, server_hostname="site.test").do_handshake()
    hello = output.read()
    before = daemon.resident_bytes()
    crowd.join(daemon.address, 150, hello).join(daemon.address, 150, hello[:-1])
    wait_until_stalled(daemon)
    with secure(daemon.address, context) as client:
        assert ask(client).text == "ok"
    daemon.assert_grew_less_than(PER_WORKER + len(crowd) * (PER_CONNECTION + PER_TLS), before)
    crowd.close()
    daemon.wait_until_idle()


def test_uploads_that_the_backend_does_not_read(start, site, crowd):
    daemon = start(web([site], {"timeouts": PATIENT}))
    before = warm(daemon)
    crowd.join(daemon.address, 20, request_bytes("/held", "PUT", {"Content-Length": 1 << 40}))
    push(crowd, TEXT, 64 * MIB)
    assert_serves_within(daemon, len(crowd) * PER_REQUEST, before)
    site.is_released.set()
    assert_recovers(daemon, crowd)


def test_slow_bodies_give_up_the_backends_places_in_time(start, apps, crowd):
    daemon = start(web([apps(["ok"])[0].entry(max_connections=10)],
                       {"timeouts": {"body": "200ms"}}, timeouts={"queue": "off"}))
    crowd.join(daemon.address, 30, request_bytes("/", "PUT", {"Content-Length": 100}) + b"x")
    wait_until(lambda: daemon.listener()["requests"] == 30)
    assert fetch(daemon.address).text == "ok"
    assert {read_message_head(client).status for client in crowd} == {408}
    assert_recovers(daemon, crowd)


def route_of(kind, site):
    """Returns a configuration, and what its route adds to the memory bound for 20 requests."""
    listener = {"timeouts": PATIENT, "compress": "gzip" if "compressed" in kind else "off"}
    extra = 20 * PER_COMPRESSOR if "compressed" in kind else 0
    if "cached" in kind:
        return cached([site], {"size": "8MiB"}, listener=listener, workers=1), extra + 8 * MIB
    return web([site], listener), extra


@pytest.mark.parametrize("version", ["http1", "http2"])
@pytest.mark.parametrize("kind", ["plain", "cached", "compressed", "cached-compressed"])
def test_readers_that_never_read(start, site, crowd, folder, kind, version):
    config, extra = route_of(kind, site)
    config["listeners"]["web"]["bind"] = f"unix:{folder}/web.sock"  # whose buffers fill sooner
    daemon = start(config)
    before = warm(daemon)
    if version == "http2":
        client = http2.Client(crowd.join(daemon.address, 1)[0])
    for number in range(20):
        target = f"/endless/{number}"
        if version == "http2":
            client.begin(target, fields=[("accept-encoding", "gzip")])
        else:
            crowd.join(daemon.address, 1, request_bytes(target, "GET", {"Accept-Encoding": "gzip"}))
    wait_until(lambda: site.connections >= 20)
    wait_until_stalled(daemon)
    assert_serves_within(daemon, PER_HTTP2 + 20 * PER_REQUEST + extra, before)
    assert_recovers(daemon, crowd)


@pytest.mark.large
def test_readers_that_stop_late_share_the_room_for_compressed_copies(start, site, crowd, folder):
    listener = {"timeouts": PATIENT, "compress": "gzip", "bind": f"unix:{folder}/web.sock"}
    daemon = start(cached([site], {"size": "16MiB"}, listener=listener, workers=1))
    before = warm(daemon)
    for number in range(24):
        request = request_bytes(f"/endless/{number}", headers={"Accept-Encoding": "gzip"})
        read_exactly(crowd.join(daemon.address, 1, request)[-1], 1600 * KIB)
    assert_serves_within(daemon, 18 * MIB + len(crowd) * (PER_REQUEST + PER_COMPRESSOR), before)


@pytest.mark.parametrize("kind", ["plain", "cached"])
def test_endless_pipelining_with_no_reading(start, apps, crowd, kind):
    app, = apps(["ok"])
    app.answer = lambda request: http_answer(
        body="x" * 30000 if request.target == "/large" else "ok", headers=FRESH)
    config, extra = route_of(kind, app)
    daemon = start(config)
    before = warm(daemon)
    push(crowd.join(daemon.address, 4), request_bytes("/large") * 1000, 64 * MIB)
    wait_until_stalled(daemon)
    assert_serves_within(daemon, len(crowd) * PER_REQUEST + extra, before)
    assert_recovers(daemon, crowd)


def test_tls_readers_that_never_read(start, site, crowd, authority):
    daemon = start(web([site], {"timeouts": PATIENT, "tls": tls_of(authority.for_localhost())}))
    context = authority.client_context()
    before = daemon.resident_bytes()
    for _ in range(10):
        crowd.append(secure(daemon.address, context))
        crowd[-1].sendall(request_bytes("/endless") * 100)
    wait_until(lambda: site.connections == 10)
    wait_until_stalled(daemon)
    with secure(daemon.address, context) as client:
        assert ask(client).text == "ok"
    daemon.assert_grew_less_than(PER_WORKER + len(crowd) * (PER_TLS + PER_REQUEST), before)
    crowd.close()
    daemon.wait_until_idle()


def test_endless_http2_requests_with_no_reading(start, site, crowd):
    daemon = start(web([site], {"timeouts": PATIENT, "max_streams": 16}))
    before = warm(daemon)
    http2.Client(crowd.join(daemon.address, 1)[0])
    block = b"\x82\x86\x04\x08/endless\x01\x04test"
    push(crowd, b"".join(http2.frame(1, 5, stream, block) for stream in range(1, 200000, 2)), MIB)
    wait_until_stalled(daemon)
    assert_serves_within(daemon, PER_HTTP2 + 16 * PER_REQUEST, before)
    assert_recovers(daemon, crowd)


@pytest.mark.large
def test_large_heads_that_are_reset_at_once_do_not_add_up(start, site, crowd):
    daemon = start(web([site], {"max_streams": 4}))
    client = http2.Client(crowd.join(daemon.address, 1)[0])
    filler = ("x-filler", "x" * 4000)  # which the compression table turns into a byte
    assert client.ask(fields=[filler]).body == b"ok"
    before = daemon.peak_bytes()
    block = b"\x82\x86\x84\x01\x01t" + b"\xbe" * 15
    client.socket.sendall(b"".join(
        http2.frame(1, 5, stream, block) + http2.frame(3, 0, stream, bytes(4))
        for stream in range(3, 2000, 2)))
    client.h2.highest_outbound_stream_id = 1999
    assert client.ask().body == b"ok"
    assert daemon.peak_bytes() - before < PER_WORKER + PER_HTTP2 + 4 * PER_REQUEST


def test_a_flood_of_silent_connections_past_the_descriptor_limit(start, site, crowd, own):
    daemon = start(web([site], {"timeouts": {"request_head": "300ms", "idle": "off"}}),
                   **with_descriptors(400))
    regular = own(connect(daemon.address))
    assert ask(regular).text == "ok"
    before = daemon.resident_bytes()
    crowd.join(daemon.address, 500)
    daemon.wait_for_log("out of file descriptors")
    assert ask(regular).text == "ok"
    assert_serves_within(daemon, 200 * PER_CONNECTION, before)
    regular.close()
    assert_recovers(daemon, crowd)


def test_idle_backend_connections_leave_descriptors_for_a_reload(start, site):
    routes = [{"match": {"path": f"/{n}"}, "pool": f"p{n}"} for n in range(300)]
    config = web([site], {"routes": routes}, 1)
    config["pools"].update({f"p{n}": config["pools"]["app"] for n in range(300)})
    daemon = start(config, **with_descriptors(300))
    for number in range(300):
        assert fetch(daemon.address, f"/{number}").text == "ok"
        wait_until(lambda: len(daemon.descriptors()) <= 300 - 64)
    daemon.config["caches"] = {"site": {"size": "1MiB"}}
    daemon.reload()


@pytest.mark.parametrize("kind", ["plain", "cached"])
def test_http2_streams_leave_descriptors_for_other_clients(start, site, crowd, kind):
    daemon = start(route_of(kind, site)[0], **with_descriptors(400))

    def refused():
        return daemon.listener()["rejected_by_cause"]["out_of_resources"]

    def hog():
        goal = len(site.held) + refused() + 4 * 128
        for number in range(4):
            client = http2.Client(crowd.join(daemon.address, 1)[-1])
            for stream in range(128):
                client.begin(f"/held/{goal}/{number}/{stream}")
        wait_until(lambda: len(site.held) + refused() == goal)

    hog()
    held = len(site.held)
    others = Crowd().join(daemon.address, 20, request_bytes("/held", "POST"))
    crowd.extend(others)
    wait_until(lambda: len(site.held) == held + 20)
    assert fetch(daemon.address).text == "ok"
    assert len(daemon.descriptors()) < 300
    assert_recovers(daemon, crowd)
    daemon.wait_until_idle()

    site.held.clear()
    hog()
    assert len(site.held) >= held - 3, "every reserved descriptor was released"


class NarrowSite(Server):
    """Speaks HTTP/2, one stream to a connection, and answers all but /held."""

    def __init__(self):
        self.held = []
        super().__init__()

    def serve(self, peer):
        backend = http2.Backend(peer, most_streams=1)
        with contextlib.suppress(AssertionError):  # which the end of the connection raises
            while stream := backend.next_request():
                if backend.streams[stream][":path"] == "/held":
                    self.held.append(stream)
                else:
                    backend.answer(stream, b"ok")


def test_connections_to_an_http2_pool_leave_descriptors_for_other_clients(start, own, crowd):
    site = own(NarrowSite())
    daemon = start(web([site], None, 1, protocol="http2"), **with_descriptors(400))
    assert fetch(daemon.address).text == "ok"

    def refused():
        return daemon.listener()["rejected_by_cause"]["out_of_resources"]

    def hog():
        site.held.clear()
        goal = refused() + 4 * 128
        for peer in crowd.join(daemon.address, 4):
            client = http2.Client(peer)
            for _ in range(128):
                client.begin("/held")
        wait_until(lambda: len(site.held) + refused() == goal)
        return len(site.held)

    held = hog()
    assert len(daemon.descriptors()) < 200
    crowd.extend(Crowd().join(daemon.address, 3, request_bytes("/held")))
    wait_until(lambda: len(site.held) == held + 3, "new clients to get connections of their own")
    assert_recovers(daemon, crowd)
    daemon.wait_until_idle()
    assert abs(hog() - held) <= 4, "every reserved descriptor was released exactly once"


def start_full(start, own, crowd, sites, **pool):
    """The first two of the crowd are HTTP clients. Relays, which never give way, fill the rest."""
    config = web(sites, {"timeouts": PATIENT}, 1, protocol="http2", **pool)
    relayed, greeter = free_address(), own(Greeter("a"))
    config["listeners"]["relay"] = {"bind": relayed, "pool": "greeter"}
    config["pools"]["greeter"] = {"backends": [greeter.entry()]}
    daemon = start(config, **with_descriptors(400))
    relays = own(Crowd()).join(relayed, 130)
    most = int(daemon.wait_for_log(r"new clients must wait, with (\d+)")[1])
    while len(relays) > most - 2:
        reset(relays.pop())
    wait_until(lambda: daemon.listener("relay")["accepted"] == 130
               and daemon.listener("relay")["active"] == most - 2)
    crowd.join(daemon.address, 2)
    wait_until(lambda: daemon.listener()["active"] == 2)
    return daemon


@pytest.mark.parametrize("max_idle", [0, 8])
def test_a_full_daemon_still_reaches_an_http2_pool(start, own, crowd, max_idle):
    start_full(start, own, crowd, [own(NarrowSite()), own(NarrowSite())], max_idle=max_idle)
    assert [ask(crowd[0]).text for _ in range(6)] == ["ok"] * 6


def test_a_full_daemon_lets_streams_use_connections_that_are_open(start, own, crowd):
    sites = [own(NarrowSite()) for _ in range(3)]
    start_full(start, own, crowd, sites, balance="round_robin")
    assert [ask(crowd[0]).text for _ in sites] == ["ok"] * 3
    client = http2.Client(crowd[1])
    for _ in sites:
        client.begin("/held")
    wait_until(lambda: all(site.held for site in sites))


def test_a_clients_spare_descriptor_opens_one_http2_connection_only(start, own, crowd):
    backend = own(ManualServer())
    start_full(start, own, crowd, [backend])
    client = http2.Client(crowd[0])
    opener = client.begin()
    server = own(http2.Backend(backend.accept(), most_streams=2))
    first = server.next_request()
    client.begin()
    server.next_request()
    client.cancel(opener)
    server.until(lambda: server.streams[first].reset is not None)
    client.begin()
    server.next_request()
    assert client.ask().status == 503


def test_exhausted_ports_blame_no_backend(start, folder, own, crowd):
    """The daemon's second listener stands in for a backend inside its network."""
    greeter = own(Greeter("a", f"unix:{folder}/greeter.sock"))
    config = one_pool([{"name": "inner", "address": "127.0.0.1:9000"}],
                      {"bind": f"unix:{folder}/web.sock"}, passive_health={"fall": 1})
    config["listeners"]["inner"] = {"bind": "127.0.0.1:9000", "pool": "outside"}
    config["pools"]["outside"] = {"backends": [greeter.entry()]}
    daemon = start(config, **with_ports(8))
    for _ in range(8):
        assert read_line(crowd.join(daemon.address, 1)[-1]) == "a"
    assert not any(greet(daemon.address) for _ in range(20))
    assert daemon.listener()["rejected_by_cause"]["out_of_resources"] == 20
    assert daemon.backends()["inner"]["state"] == "up"
    assert all(map(echoes, crowd))
    for client in crowd:  # a Unix socket that closes on unread bytes resets, which frees the port
        client.sendall(b"unread")
        client.recv(1, socket.MSG_PEEK)
    crowd.close()
    wait_until(lambda: greet(daemon.address) == "a")


def test_exhausted_ports_cost_no_other_pool_its_idle_connections(start, folder, own, crowd):
    kept, held = own(Site(f"unix:{folder}/kept.sock")), own(Site(f"unix:{folder}/held.sock"))
    config = web([kept], {"bind": f"unix:{folder}/web.sock", "routes": [
        {"match": {"path": "/held"}, "pool": "inner"}]}, 1)
    config["listeners"]["inner"] = {"bind": "127.0.0.1:9000", "pool": "outside"}
    config["pools"].update(inner={"backends": ["127.0.0.1:9000"]},
                           outside={"backends": [held.address]})
    daemon = start(config, **with_ports(2))
    assert fetch(daemon.address).text == "ok"
    crowd.join(daemon.address, 2, request_bytes("/held"))
    wait_until(lambda: len(held.held) == 2)
    assert fetch(daemon.address, "/held").status == 503
    assert (fetch(daemon.address).text, kept.connections) == ("ok", 1)
    daemon.wait_for_log("inner/127.0.0.1:9000: no local port is free; widen")
    held.is_released.set()


@pytest.mark.parametrize("health", [{"passive_health": {"fall": 1}}, {"health": {"fall": 1}}])
def test_a_backend_that_this_host_has_no_address_for_goes_down(start, folder, own, health):
    greeter = own(Greeter("a", f"unix:{folder}/greeter.sock"))
    daemon = start(one_pool([{"name": "six", "address": "[::1]:9000"}, greeter.entry()],
                            {"bind": f"unix:{folder}/web.sock"}, **health), **without_ipv6())
    assert [greet(daemon.address) for _ in range(4)] == ["a"] * 4
    wait_until(lambda: daemon.backends()["six"]["state"] != "up")
    daemon.wait_for_log("six.*unreachable")


def test_a_full_disk_costs_only_what_would_be_written(start, folder, site):
    config = cached([site], {"dir": f"{folder}/disk/cache"})
    config.update(access_log=f"{folder}/disk/access.log", state_file=f"{folder}/disk/state")
    daemon = start(config, **with_disk(folder / "disk", 256 * KIB))
    disk = daemon.proc(f"root{folder}/disk")
    with pytest.raises(OSError, match="No space"):
        (disk / "filler").write_bytes(bytes(MIB))
    assert fetch(daemon.address, "/during").text == "ok"
    daemon.wait_for_log("cannot write the access log: No space")
    daemon.wait_for_log("cache edge: cannot write .*No space")
    assert fetch(daemon.address, "/during")["Age"] is not None
    daemon.reload()
    (disk / "filler").unlink()
    assert fetch(daemon.address, "/afterwards").text == "ok"
    wait_until(lambda: "/afterwards" in (disk / "access.log").read_text())


@pytest.mark.large
def test_a_blocked_stderr_drops_lines_and_is_used_again(own, site, folder):
    config = web([site])
    daemon = own(LargeDaemon(folder, config, wait=False, stderr=subprocess.PIPE))
    wait_until(lambda: is_listening(f"unix:{daemon.socket}") and daemon.stats()["ready"])
    before = warm(daemon)
    for turn in range(200):
        config["pools"]["noisy"] = {"health": {"interval": "1h"}, "backends": [
            {"name": f"{turn}-{number:0240}", "address": f"unix:{folder}/{number}"}
            for number in range(500)]}
        daemon.reload()
        daemon.wait_for_state(config["pools"]["noisy"]["backends"][-1]["name"], "down", "noisy")
        if daemon.stats()["dropped_log_lines"] > 0:
            break
    assert daemon.stats()["dropped_log_lines"] > 0
    assert_serves_within(daemon, 24 * MIB, before)

    lines = []
    threading.Thread(target=lambda: [lines.append(line) for line in daemon.process.stderr],
                     daemon=True).start()
    wait_until(lambda: sum(map(len, lines)) > 2 * MIB)
    config["pools"]["noisy"]["backends"] = [{"name": "afterwards", "address": f"unix:{folder}/0"}]
    daemon.reload()
    wait_until(lambda: any(b"afterwards" in line for line in lines))


def test_ten_times_what_the_backend_can_take(start, own):
    """The backend has 4 places and 16 may queue; 200 come at once, in three waves."""
    may_answer = threading.Event()

    class Slow(App):
        def serve(self, peer):
            while read_request(peer) and may_answer.wait(PATIENCE):
                peer.sendall(http_answer(body="ok"))

    config = web([own(Slow("ok")).entry(max_connections=4)], {"routes": [
        {"match": {"path": "/other"}, "pool": "other"}]}, 2, max_queue=16,
        timeouts={"queue": "off"})
    config["pools"]["other"] = {"backends": [own(App("other")).entry()]}
    daemon = start(config)
    before = daemon.resident_bytes()
    for wave in range(1, 4):
        may_answer.clear()
        with contextlib.closing(Crowd().join(daemon.address, 200, request_bytes())) as crowd:
            wait_until(lambda: daemon.listener()["rejected_by_cause"]["queue_full"] == wave * 180)
            assert fetch(daemon.address, "/other").text == "other"
            daemon.assert_grew_less_than(2 * PER_WORKER + 200 * PER_CONNECTION, before)
            may_answer.set()
            statuses = sorted(read_message_head(client).status for client in crowd)
            assert statuses == [200] * 20 + [503] * 180
        daemon.wait_until_idle()
    assert fetch(daemon.address).text == "ok"


def test_a_client_far_over_its_rate_takes_nothing_from_another(start, site):
    config = web([site], {"limits": "each"}, 2)
    config["limits"] = {"each": {"key": "client_ip", "rate": "100/h"}}
    daemon = start(config)

    def flood():
        with connect(daemon.address, "127.0.0.2") as client:
            return [ask(client).status for _ in range(250)]

    with concurrent.futures.ThreadPoolExecutor(4) as threads:
        floods = [threads.submit(flood) for _ in range(4)]
        assert {fetch(daemon.address, source="127.0.0.3").status for _ in range(50)} == {200}
    assert 100 <= sum(each.result().count(200) for each in floods) <= 105
