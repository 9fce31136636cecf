"""TLS to backends, in checks, and passed through."""
import socket
import ssl

import pytest

from harness.daemon import evenkeel, one_pool
from harness.net import HOST, connect, free_address, read_exactly, read_line, wait_until
from harness.servers import ManualServer
from harness.tls import Certificate, SecureApp
from harness.web import fetch, read_message_head, read_request, request_bytes, web


@pytest.fixture
def trust(authority):
    return {"ca": str(authority.cert)}


def hello_for(name):
    outgoing = ssl.MemoryBIO()
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = False
    with pytest.raises(ssl.SSLWantReadError):
        context.wrap_bio(ssl.MemoryBIO(), outgoing, server_hostname=name).do_handshake()
    return outgoing.read()


def greeting(address, *packets):
    with connect(address) as client:
        client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        for packet in packets:
            client.sendall(packet)
        name, sent = read_line(client), b"".join(packets)
        assert read_exactly(client, len(sent)) == sent
        return name


@pytest.mark.parametrize("mode", ["http", "tcp"])
def test_a_backend_is_verified_by_its_address_and_resumed(start, own, authority, trust, mode):
    app = own(SecureApp("a", authority.for_localhost().server_context()))
    daemon = start(one_pool([app], {"mode": mode}, workers=1, tls=trust, max_idle=0))
    assert [fetch(daemon.address).text for _ in range(3)] == ["a"] * 3
    assert app.resumed == [False, True, True] and set(app.names) == {None}


def test_resuming_does_not_outlast_a_backends_certificate(start, own, authority, trust):
    app = own(SecureApp("a", authority.for_localhost().expire_in(4).server_context()))
    daemon = start(web([app], tls=trust, max_idle=0))
    wait_until(lambda: fetch(daemon.address).status == 502)
    assert any(app.resumed) and "expired" in daemon.backends()["a"]["last_failure"]


def test_server_name_is_sent_and_a_change_of_it_drops_idle_links(start, own, authority, trust):
    app = own(SecureApp("a", authority.issue("app", "one.test", "two.test").server_context()))
    daemon = start(web([app], tls={**trust, "server_name": "one.test"}))
    for name in ["one.test", "one.test", "two.test"]:
        daemon.pool["tls"]["server_name"] = name
        daemon.reload()
        assert fetch(daemon.address).text == "a"
    assert app.names == ["one.test", "two.test"] and app.resumed == [False, False]


def test_a_certificate_for_another_server_name_is_refused(start, own, authority, trust):
    app = own(SecureApp("a", authority.for_localhost().server_context()))
    daemon = start(web([app], tls={**trust, "server_name": "other.test"}))
    assert fetch(daemon.address).status == 502 and app.requests == []


def test_a_host_name_is_the_default_server_name(start, own, authority, trust):
    app = own(SecureApp("a", authority.issue("app", "localhost").server_context()))
    app.stop()
    app.address = f"127.0.0.1:{app.port}"
    app.start()
    daemon = start(web([f"localhost:{app.port}"], tls=trust))
    assert fetch(daemon.address).text == "a" and app.names == ["localhost"]


@pytest.mark.parametrize("fault, reason", [
    ("name", "the certificate is for another name; set tls.server_name"),
    ("issuer", "unable to get local issuer certificate"),
    ("date", "certificate has expired"),
    ("ours", "alert certificate required")])
def test_the_reason_for_a_failure_reaches_log_and_stats(start, own, folder, authority, trust, fault,
                                                        reason):
    issuer = Certificate(folder, "elsewhere") if fault == "issuer" else authority
    certificate = issuer.issue("app", "other.test" if fault == "name" else HOST,
                               days=-1 if fault == "date" else 1)
    app = own(SecureApp("a", certificate.server_context(authority if fault == "ours" else None)))
    daemon = start(web([app], tls=trust))
    assert fetch(daemon.address).status == 502 and app.requests == []
    daemon.wait_for_log(f"backend app/a: TLS: .*{reason}")
    assert reason in daemon.backends()["a"]["last_failure"]
    assert 'cause="tls"} 1' in daemon.ask("metrics")

    daemon.pool["health"] = {"type": "http"}
    daemon.reload()
    wait_until(lambda: daemon.backends()["a"]["checks_failed"])
    assert reason in daemon.backends()["a"]["reason"]


def test_verification_is_on_until_it_is_turned_off(start, own, authority):
    daemon = start(web([own(SecureApp("a", authority.for_localhost().server_context()))], tls=True))
    assert fetch(daemon.address).status == 502
    daemon.pool["tls"] = {"verify": False}
    daemon.reload()
    assert fetch(daemon.address).text == "a"


def test_we_present_a_certificate_in_traffic_and_in_checks(start, own, authority, trust):
    app = own(SecureApp("a", authority.for_localhost().server_context(clients=authority)))
    daemon = start(web([app], tls={**trust, **authority.issue("proxy", "proxy.test").entry},
                       health={"type": "http", "path": "/healthz", "interval": "20ms"}))
    daemon.wait_for_checks("a", 2)
    assert fetch(daemon.address).text == "a"
    assert {request.target for request in app.requests} == {"/", "/healthz"}
    assert any(app.resumed)


def test_a_check_can_be_plain_while_traffic_is_not(start, own, apps, authority, trust):
    app, (page,) = own(SecureApp("a", authority.for_localhost().server_context())), apps("p")
    daemon = start(web([app], tls=trust, health={"type": "http", "port": page.port, "tls": False}))
    assert fetch(daemon.address).text == "a" and page.requests


def test_a_failed_handshake_is_retried_even_for_a_post(start, own, greeters, authority, trust):
    app = own(SecureApp("good", authority.for_localhost().server_context()))
    daemon = start(web([*greeters(["plain"]), own(ManualServer()), app], tls=trust, balance="first",
                       timeouts={"connect": "500ms"}))
    assert fetch(daemon.address, method="POST", body=b"once").text == "good"
    daemon.wait_for_log("backend app/plain: TLS: the peer does not speak TLS")


@pytest.mark.parametrize("says_goodbye", [True, False])
def test_a_body_that_ends_with_the_connection_needs_the_closing_alert(start, own, authority, trust,
                                                                      says_goodbye):
    backend = own(ManualServer())
    daemon = start(web([backend], tls=trust))
    client = own(connect(daemon.address))
    client.sendall(request_bytes())
    context = authority.for_localhost().server_context()
    with context.wrap_socket(backend.accept(), server_side=True) as server:
        read_request(server)
        server.sendall(b"HTTP/1.1 200 OK\r\n\r\nsome")
        assert read_message_head(client).status == 200
        assert read_exactly(client, 9) == b"4\r\nsome\r\n"
        if says_goodbye:
            server.unwrap()
    assert client.recv(5) == (b"0\r\n\r\n" if says_goodbye else b"")


@pytest.fixture
def passthrough(start, greeters):
    config = one_pool(greeters(["rest"]), {"routes": [
        {"match": {"sni": "exact.test"}, "pool": "exact"},
        {"match": {"sni": "*.wild.test"}, "pool": "wild"}]})
    config["pools"].update({server.name: {"backends": [server.entry()]}
                            for server in greeters(["exact", "wild"])})
    return start(config)


def test_passthrough_routes_on_the_name_and_changes_no_byte(passthrough):
    for name, pool in [("exact.test", "exact"), ("EXACT.test", "exact"), ("a.b.wild.test", "wild"),
                       ("wild.test", "rest"), (None, "rest")]:
        assert greeting(passthrough.address, hello_for(name)) == pool
    assert greeting(passthrough.address, b"SSH-2.0\r\n") == "rest"


@pytest.mark.parametrize("size", [1, 7, 200])
def test_a_hello_may_span_records_and_packets(passthrough, size):
    message = hello_for("exact.test")[5:]
    pieces = [message[start:start + size] for start in range(0, len(message), size)]
    records = b"".join(b"\x16\3\1" + len(piece).to_bytes(2) + piece for piece in pieces)
    packets = [records[start:start + 3] for start in range(0, len(records), 3)]
    assert greeting(passthrough.address, *packets) == "exact"


def test_an_unknown_name_is_refused_when_there_is_no_default_pool(passthrough):
    del passthrough.config["listeners"]["web"]["pool"]
    passthrough.reload()
    with pytest.raises(ConnectionResetError):
        greeting(passthrough.address, hello_for("unknown.test"))
    assert 'cause="no_route"} 1' in passthrough.ask("metrics")


def test_passthrough_hashes_the_name_as_where_says(start, greeters):
    daemon = start(one_pool(greeters("abc"), balance="rendezvous", hash_key="sni"))
    names = [f"Tenant{number}.test" for number in range(20)]
    said = evenkeel("where", "-c", daemon.path, "app", *names).stdout
    placed = [greeting(daemon.address, hello_for(name)) for name in names]
    assert placed == [line.split("\t")[1] for line in said.splitlines()]
    assert set(placed) == set("abc")


def test_a_tcp_route_cannot_match_on_http(start):
    daemon = start(one_pool([free_address()]))
    daemon.config["listeners"]["web"]["routes"] = [{"match": {"host": "a.test"}, "pool": "app"}]
    daemon.write()
    assert "host is for HTTP, and this listener relays TCP" in daemon.ask("reload")
