"""When connections run short, those that only wait give way, and max_connections_per_client."""
import concurrent.futures
import contextlib
import selectors
import ssl
import threading

import pytest

from harness import http2
from harness.daemon import one_pool
from harness.net import (connect, echoes, free_address, greet, has_input, read_line, read_to_end,
                         reset, wait_until)
from harness.pressure import Crowd, raise_descriptor_limit, with_descriptors
from harness.servers import ManualServer, http_answer
from harness.tls import secure, tls_of
from harness.web import ask, fetch, read_request, read_response, request_bytes, web

GREEDY, OTHER = "127.0.1.1", "127.0.1.2"
PATIENT = {"request_head": "off", "handshake": "off", "idle": "off"}
HALF_A_HEAD = b"GET / HTTP/1.1\r\nHost: te"
H2_PREFACE = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + http2.frame(4)
H2_REQUEST = H2_PREFACE + http2.frame(1, 5, 1, b"\x82\x86\x84\x41\x01a")


@pytest.fixture
def crowd(own):
    raise_descriptor_limit()
    return own(Crowd())


@pytest.fixture
def site(apps):
    return apps(["ok"])[0]


def flood(crowd, address, count, saying=b"", source=GREEDY):
    for _ in range(count):
        crowd.append(connect(address, source))
        with contextlib.suppress(ConnectionError):
            crowd[-1].sendall(saying)


def evicted(daemon, name="web"):
    return {cause[len("evicted_"):]: count
            for cause, count in daemon.listener(name)["closed_by_cause"].items()
            if cause.startswith("evicted_") and count}


def answering(workers=2, **listener):
    return {"workers": workers, "listeners": {"web": {
        "bind": free_address(), "mode": "http", "routes": [{"respond": {"body": "ok"}}],
        "timeouts": PATIENT, **listener}}}


def proxied(source):
    family, target = ("TCP6", "::1") if ":" in source else ("TCP4", "10.0.0.1")
    return f"PROXY {family} {source} {target} 1234 80\r\n".encode()


def hello_of(context):
    output = ssl.MemoryBIO()
    with pytest.raises(ssl.SSLWantReadError):
        context.wrap_bio(ssl.MemoryBIO(), output, server_hostname="site.test").do_handshake()
    return output.read()


@pytest.mark.parametrize("saying, kind", [
    pytest.param(b"", "head", id="silent"),
    pytest.param(HALF_A_HEAD, "head", id="half a head"),
    pytest.param(request_bytes(), "idle", id="idle after a 429"),
    pytest.param(b"nonsense\r\n\r\n", "idle", id="lingering after a 400"),
    pytest.param(H2_PREFACE, "head", id="HTTP/2 with no request"),
    pytest.param(H2_REQUEST, "idle", id="HTTP/2 idle"),
])
def test_one_address_cannot_use_up_the_descriptors(start, site, crowd, own, saying, kind):
    config = web([site], {"timeouts": PATIENT, "limits": ["each"]}, workers=2)
    config["limits"] = {"each": {"key": "client_ip", "max_in_flight": 10, "rate": "20/h"}}
    daemon = start(config, **with_descriptors(1024))
    regular = own(connect(daemon.address, OTHER))
    assert ask(regular).text == "ok"
    flood(crowd, daemon.address, 600, saying)
    daemon.wait_for_log("new clients must wait")
    assert fetch(daemon.address, source=OTHER).text == "ok"
    assert ask(regular).text == "ok"
    wait_until(lambda: kind in evicted(daemon))
    daemon.wait_for_log(f"file descriptors are short; closing .* those of {GREEDY}, which has")


@pytest.mark.parametrize("length", [0, 20, None], ids=["silent", "half a hello", "a whole hello"])
def test_handshakes_give_way(start, authority, crowd, length):
    daemon = start(answering(tls=tls_of(authority.for_localhost()), max_connections=40))
    context = authority.client_context()
    flood(crowd, daemon.address, 60, hello_of(context)[:length])
    wait_until(lambda: daemon.listener()["accepted"] >= 40)
    with secure(daemon.address, context) as client:
        assert ask(client).text == "ok"
    assert list(evicted(daemon)) == ["handshake"]
    daemon.wait_for_log("listener web is at max_connections; closing")


def test_a_tcp_listener_evicts_unfinished_hellos_and_never_a_relay(start, greeters, authority,
                                                                   crowd, own):
    daemon = start(one_pool(greeters("a"), {"max_connections": 10, "timeouts": PATIENT, "routes": [
        {"match": {"sni": "other.test"}, "pool": "app"}]}))
    hello = hello_of(authority.client_context())

    def relay():
        client = own(connect(daemon.address, GREEDY))
        client.sendall(b"ping\n")
        assert [read_line(client), read_line(client)] == ["a", "ping"]
        return client
    relays = [relay() for _ in range(5)]
    flood(crowd, daemon.address, 30, hello[:20])
    wait_until(lambda: daemon.listener()["accepted"] >= 10)
    relays.append(relay())
    assert all(map(echoes, relays))


def test_requests_and_tunnels_never_give_way(start, own, crowd):
    backend = own(ManualServer())
    listener = {"timeouts": PATIENT, "max_connections": 6, "buffer": {"request": "off"}}
    daemon = start(web([backend], listener, workers=2))

    def begin(data):
        client = own(connect(daemon.address, GREEDY))
        client.sendall(data)
        return client, own(backend.accept())
    plain, plain_server = begin(request_bytes())
    upload, upload_server = begin(request_bytes("/", "PUT", {"Content-Length": 2}) + b"a")
    upgrade = {"Connection": "upgrade", "Upgrade": "websocket"}
    tunnel, tunnel_server = begin(request_bytes(headers=upgrade))
    read_request(tunnel_server)
    tunnel_server.sendall(b"HTTP/1.1 101 Switching\r\nConnection: upgrade\r\n"
                          b"Upgrade: websocket\r\n\r\n")
    assert read_response(tunnel).status == 101
    multiplexed = http2.Client(own(connect(daemon.address, GREEDY)))
    stream = multiplexed.begin()
    stream_server = own(backend.accept())

    flood(crowd, daemon.address, 30)
    wait_until(lambda: evicted(daemon) == {"head": 28})
    upload.sendall(b"b")
    for server in plain_server, upload_server, stream_server:
        read_request(server)
        server.sendall(http_answer(body="ok"))
    assert [read_response(plain).text, read_response(upload).text] == ["ok", "ok"]
    assert multiplexed.whole(stream).body == b"ok"
    tunnel.sendall(b"ping\n")
    assert read_line(tunnel_server) == "ping"


def test_an_http2_response_that_waits_for_its_window_does_not_give_way(start, own, crowd):
    body = "x" * 70000
    daemon = start(answering(max_connections=2, routes=[{"respond": {"body": body}}]))
    client = http2.Client(own(connect(daemon.address, GREEDY)))
    stream = client.begin()
    wait_until(lambda: daemon.listener()["requests"] == 1)
    flood(crowd, daemon.address, 5, source=OTHER)
    wait_until(lambda: evicted(daemon) == {"head": 4})
    assert client.whole(stream).body == body.encode()


def test_nothing_gives_way_until_a_client_waits_and_then_only_one(start, crowd):
    daemon = start(answering(workers=4, max_connections=20))
    for source in [OTHER] * 4 + [GREEDY] * 16:
        crowd.append(connect(daemon.address, source))
        assert ask(crowd[-1]).text == "ok"
    daemon.reload()
    assert not any(map(has_input, crowd))
    assert fetch(daemon.address).text == "ok"
    assert evicted(daemon) == {"idle": 1}
    closed, = filter(has_input, crowd)
    assert (closed.getsockname()[0], closed.recv(1)) == (GREEDY, b"")


def test_an_idle_http2_client_is_told_to_go_away(start, own):
    daemon = start(answering(max_connections=1))
    peer = own(connect(daemon.address))
    peer.sendall(H2_REQUEST)
    wait_until(lambda: daemon.listener()["requests"] == 1)
    assert fetch(daemon.address).text == "ok"
    assert read_to_end(peer).endswith(http2.frame(7, payload=(1).to_bytes(4) + bytes(4)))


def test_a_client_that_is_never_idle_loses_keep_alive_and_no_request(start, own):
    backend = own(ManualServer())
    daemon = start(web([backend], {"max_connections": 10}))
    pairs = []
    for _ in range(10):
        client = own(connect(daemon.address, GREEDY))
        client.sendall(request_bytes() * 2)
        pairs.append((client, own(backend.accept())))
    own(connect(daemon.address, OTHER))

    def answer_all():
        """Each client keeps a second request in the pipeline, so it is never idle."""
        for client, server in pairs:
            read_request(server)
            server.sendall(http_answer(body="ok"))
            response = read_response(client)
            assert response.text == "ok"
            if response.all("Connection") == ["close"]:
                client.close()
                return True
            client.sendall(request_bytes())
    wait_until(answer_all)
    wait_until(lambda: daemon.listener()["accepted"] == 11)


class Reconnecting(threading.Thread):
    """Keeps `count` silent connections open, and replaces each that is closed."""

    def __init__(self, address, count):
        super().__init__()
        self.address, self.is_stopping = address, False
        self.selector = selectors.DefaultSelector()
        for _ in range(count):
            self.open_one()
        self.start()

    def open_one(self):
        self.selector.register(connect(self.address, GREEDY), selectors.EVENT_READ)

    def run(self):
        while not self.is_stopping:
            for key, _ in self.selector.select(0.05):
                self.selector.unregister(key.fileobj)
                key.fileobj.close()
                self.open_one()

    def stop(self):
        self.is_stopping = True
        self.join()
        for key in self.selector.get_map().values():
            reset(key.fileobj)
        self.selector.close()


def test_a_flood_that_reconnects_evicts_no_slow_newcomer_and_starves_no_listener(start, own,
                                                                                 folder):
    raise_descriptor_limit()
    config = answering()
    local = f"unix:{folder}/local.sock"
    config["listeners"]["local"] = {**config["listeners"]["web"], "bind": local}
    daemon = start(config, **with_descriptors(400))
    own(Reconnecting(daemon.address, 300))
    slow = own(connect(daemon.address, OTHER))
    slow.sendall(HALF_A_HEAD)
    wait_until(lambda: evicted(daemon).get("head", 0) > 300)
    daemon.reload()
    assert fetch(local).text == "ok"
    wait_until(lambda: evicted(daemon)["head"] > 600)
    slow.sendall(b"st\r\n\r\n")
    assert read_response(slow).text == "ok"


def test_a_flood_on_a_unix_socket_gives_way(start, folder, crowd, own):
    daemon = start(answering(bind=f"unix:{folder}/web.sock", max_connections=20))
    regular = own(connect(daemon.address))
    assert ask(regular).text == "ok"
    crowd.join(daemon.address, 25)
    assert fetch(daemon.address).text == "ok"
    assert ask(regular).text == "ok"


def test_the_proxy_header_names_the_client_and_a_64_is_one_client(start, crowd, own):
    daemon = start(answering(accept_proxy_protocol=True, max_connections=20))

    def join(source):
        crowd.join(daemon.address, 1, proxied(source))
        assert ask(crowd[-1]).text == "ok"
        return crowd[-1]
    regulars = [join("192.0.2.1") for _ in range(3)]
    for number in range(30):
        join(f"2001:db8::{number + 1}")
    assert [ask(each).text for each in regulars] == ["ok"] * 3
    daemon.wait_for_log(r"those of 2001:db8::\w+/64")


def test_a_flood_leaves_descriptors_for_the_streams_of_an_admitted_client(start, own, crowd):
    backend = own(ManualServer())
    daemon = start(web([backend], {"timeouts": PATIENT}), **with_descriptors(400))
    client = http2.Client(own(connect(daemon.address, OTHER)))
    flood(crowd, daemon.address, 200)
    daemon.wait_for_log("new clients must wait")
    streams = [client.begin() for _ in range(20)]
    for server in [own(backend.accept()) for _ in streams]:
        read_request(server)
        server.sendall(http_answer(body="ok"))
    assert [client.whole(stream).body for stream in streams] == [b"ok"] * 20


def test_more_brief_clients_than_slots_are_all_served(start, site):
    daemon = start(web([site], {"max_connections": 4}, workers=2))

    def visit(_):
        return fetch(daemon.address, headers={"Connection": "close"}).text
    with concurrent.futures.ThreadPoolExecutor(16) as threads:
        assert set(threads.map(visit, range(300))) == {"ok"}


def refused(daemon):
    return daemon.listener()["rejected_by_cause"]["too_many_connections"]


def test_the_limit_for_each_client_is_exact_across_workers(start, greeters, own):
    server, = greeters("a")
    daemon = start(one_pool([server], {"max_connections_per_client": 5}, workers=4))

    def try_to_hold(_):
        with contextlib.suppress(ConnectionResetError):
            client = own(connect(daemon.address, GREEDY))
            return read_line(client) == "a" and client
    with concurrent.futures.ThreadPoolExecutor(20) as threads:
        held = list(filter(None, threads.map(try_to_hold, range(20))))
    assert (len(held), refused(daemon), server.connections) == (5, 15, 5)
    assert greet(daemon.address, OTHER) == "a"
    daemon.wait_for_log(f"refused {GREEDY}, which is at max_connections_per_client")
    held[0].close()
    wait_until(lambda: greet(daemon.address, GREEDY) == "a")


def test_a_client_that_connects_again_as_it_closes_is_not_refused(start, greeters):
    daemon = start(one_pool(greeters("a"), {"max_connections_per_client": 1}, workers=4))
    assert [greet(daemon.address) for _ in range(200)] == ["a"] * 200


def is_served(address, source=None, saying=b""):
    with contextlib.suppress(ConnectionError), connect(address, source) as client:
        client.sendall(saying)
        return ask(client).text == "ok"
    return False


@pytest.mark.parametrize("saying", [b"", H2_REQUEST], ids=["HTTP/1", "HTTP/2"])
def test_a_reload_counts_the_connections_that_are_open(start, crowd, saying):
    daemon = start(answering())
    flood(crowd, daemon.address, 3, saying)
    wait_until(lambda: daemon.listener()["active"] == 3)
    daemon.config["listeners"]["web"]["max_connections_per_client"] = 3
    daemon.reload()
    assert not is_served(daemon.address, GREEDY)
    daemon.config["listeners"] = {"renamed": daemon.config["listeners"]["web"]}
    daemon.reload()
    address = daemon.config["listeners"]["renamed"]["bind"]
    assert not is_served(address, GREEDY)
    crowd.pop().close()
    wait_until(lambda: is_served(address, GREEDY))


def test_a_reload_counts_relays_and_handshakes(start, greeters, own):
    config = one_pool(greeters("a"), {"timeouts": PATIENT, "routes": [
        {"match": {"sni": "other.test"}, "pool": "app"}]})
    daemon = start(config)
    relay, _ = own(connect(daemon.address)), own(connect(daemon.address))
    relay.sendall(b"ping\n")
    assert read_line(relay) == "a"
    wait_until(lambda: daemon.listener()["active"] == 2)
    config["listeners"]["web"]["max_connections_per_client"] = 2
    daemon.reload()
    assert greet(daemon.address) is None
    assert refused(daemon) == 1


def test_the_limit_applies_to_the_client_in_the_proxy_header(start, crowd):
    daemon = start(answering(accept_proxy_protocol=True, max_connections_per_client=1))
    for source in "192.0.2.1", "192.0.2.2", "2001:db8::1":
        assert ask(crowd.join(daemon.address, 1, proxied(source))[-1]).text == "ok"
    assert not is_served(daemon.address, saying=proxied("2001:db8::2"))
    assert is_served(daemon.address, saying=proxied("2001:db8:0:1::1"))


def test_trusted_proxies_and_unix_sockets_have_no_limit(start, folder, crowd):
    address, local = free_address(), f"unix:{folder}/web.sock"
    start(answering(bind=[address, local], trusted_proxies=[OTHER], max_connections_per_client=1))
    flood(crowd, address, 3, source=OTHER)
    crowd.join(local, 3)
    assert [ask(client).text for client in crowd] == ["ok"] * 6
