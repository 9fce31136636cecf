"""Who the client is: forwarding headers, and the PROXY protocol in and out."""
import re
import socket
import struct

import pytest

from harness.cases import assert_cases
from harness.daemon import one_pool
from harness.net import connect, parse_address, read_exactly, read_line, read_to_end, wait_until
from harness.servers import ManualServer, http_answer
from harness.web import ask, fetch, read_request, read_response, request_bytes, web

SIGNATURE = b"\r\n\r\n\0\r\nQUIT\n"
V1 = b"PROXY TCP4 192.0.2.1 192.0.2.9 1111 443\r\n"
FORGED = {"X-Forwarded-For": "192.0.2.66, 192.0.2.1, 127.0.0.8", "X-Forwarded-Proto": "https",
          "X-Forwarded-Host": "outer", "X-Request-Id": "theirs", "X-Real-IP": "192.0.2.66",
          "X_Forwarded_For": "192.0.2.66"}


def v2(command=0x21, family=0x11, block=b""):
    return SIGNATURE + struct.pack("!BBH", command, family, len(block)) + block


ADDRESSES = socket.inet_aton("192.0.2.1") + socket.inet_aton("192.0.2.9") + b"\x04\x57\x01\xbb"


def test_forwarding_headers_from_an_untrusted_client_are_replaced(start, apps):
    app, = apps("a")
    daemon = start(web([app], {"trusted_proxies": "127.0.0.8/31"}))
    for _ in range(2):
        fetch(daemon.address, source="127.0.0.5", headers=FORGED)
    first, second = app.requests
    assert first.fields[:-1] == [("Host", "test"), ("X-Forwarded-For", "127.0.0.5"),
                                 ("X-Forwarded-Proto", "http"), ("X-Forwarded-Host", "test"),
                                 ("X-Real-IP", "127.0.0.5")]
    assert re.fullmatch("[0-9a-f]{32}", first["X-Request-Id"])
    assert first["X-Request-Id"] != second["X-Request-Id"]


def test_behind_trusted_proxies_the_client_is_the_rightmost_untrusted_address(start, apps):
    app, = apps("a")
    config = web([app], {"trusted_proxies": "127.0.0.8/31", "routes": [
        {"match": {"client": "192.0.2.1"}}, {"respond": {"status": 403}}]})
    assert fetch(start(config).address, source="127.0.0.9", headers=FORGED).status == 200
    request, = app.requests
    assert request["X-Forwarded-For"] == FORGED["X-Forwarded-For"] + ", 127.0.0.9"
    assert [request[name] for name in ["X-Forwarded-Proto", "X-Forwarded-Host", "X-Request-Id",
                                       "X_Forwarded_For"]] == ["https", "outer", "theirs", None]


def test_x_real_ip_is_a_trusted_proxys_or_else_the_clients_address(start, apps):
    app, = apps("a")
    daemon = start(web([app], {"trusted_proxies": "127.0.0.9"}))

    def told(request):
        fetch(daemon.address, source=request[0], headers=request[1])
        return [value for name, value in app.requests[-1].fields if "real" in name.lower()]
    assert_cases(told, {
        "forged": (("127.0.0.5", {"X-Real-IP": "192.0.2.6", "X_Real_IP": "192.0.2.6"}),
                   ["127.0.0.5"]),
        "from a proxy": (("127.0.0.9", {"x-real-ip": "192.0.2.6"}), ["192.0.2.6"]),
        "forged through a proxy": (("127.0.0.9", {"X_Real_IP": "192.0.2.6"}), ["127.0.0.9"]),
        "a proxy sends none": (
            ("127.0.0.9", {"X-Forwarded-For": "192.0.2.1", "X-Forwarded-Port": 80}),
            ["192.0.2.1"])})


@pytest.mark.parametrize("header, client", [
    (V1, "192.0.2.1"),
    (b"PROXY TCP6 2001:db8::1 2001:db8::2 1 2\r\n", "2001:db8::1"),
    (b"PROXY UNKNOWN\r\n", "127.0.0.5"),
    (v2(block=ADDRESSES + b"\x01\x00\x02h2"), "192.0.2.1"),
    (v2(command=0x20, family=0), "127.0.0.5"),
])
@pytest.mark.parametrize("is_split", [False, True])
def test_a_proxy_header_names_the_client(start, apps, header, client, is_split):
    app, = apps("a")
    daemon = start(web([app], {"accept_proxy_protocol": True}))
    with connect(daemon.address, "127.0.0.5") as peer:
        peer.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        for byte in header[:-1] if is_split else b"":
            peer.sendall(bytes([byte]))
            daemon.stats()
        peer.sendall(header[-1 if is_split else 0:] + request_bytes())
        assert read_response(peer).status == 200
    assert app.requests[0]["X-Forwarded-For"] == client


@pytest.mark.parametrize("source, sent", [
    ("127.0.0.9", request_bytes()), ("127.0.0.9", b"PROXY "), ("127.0.0.5", V1)])
def test_a_missing_slow_or_untrusted_proxy_header_is_refused(start, greeters, source, sent):
    daemon = start(one_pool(greeters("a"), {
        "accept_proxy_protocol": True, "trusted_proxies": "127.0.0.9",
        "timeouts": {"request_head": "100ms"}}))
    with pytest.raises(ConnectionError), connect(daemon.address, source) as client:
        client.sendall(sent)
        read_to_end(client)
    assert daemon.listener()["rejected_by_cause"]["proxy_header"] == 1


@pytest.mark.parametrize("version, expected", [("v1", V1), ("v2", v2(block=ADDRESSES))])
def test_a_relay_passes_the_client_on(start, own, version, expected):
    backend = own(ManualServer())
    daemon = start(one_pool([backend], {"accept_proxy_protocol": True},
                            send_proxy_protocol=version))
    own(connect(daemon.address)).sendall(V1 + b"data")
    assert read_exactly(own(backend.accept()), len(expected) + 4) == expected + b"data"


def test_a_connection_that_carried_a_proxy_header_serves_only_that_client(start, own):
    backend = own(ManualServer())
    daemon = start(web([backend], send_proxy_protocol="v1"))
    host, port = parse_address(daemon.address)[1]
    for source in "127.0.0.5", "127.0.0.6":
        client = own(connect(daemon.address, source))
        client.sendall(request_bytes())
        upstream = own(backend.accept())
        assert read_line(upstream) == f"PROXY TCP4 {source} {host} {client.getsockname()[1]} {port}"
        read_request(upstream)
        upstream.sendall(http_answer())
        read_response(client)
    client.sendall(request_bytes("/again"))
    assert read_request(upstream).target == "/again"
    upstream.sendall(http_answer())
    read_response(client)
    client.close()
    assert upstream.recv(1) == b""


def test_checks_send_a_proxy_header_when_the_pool_does(start, own):
    backend = own(ManualServer())
    start(one_pool([backend], send_proxy_protocol="v2", health={}))
    assert read_exactly(own(backend.accept()), 16) == v2(command=0x20, family=0)


def test_a_limit_counts_the_client_that_the_header_names(start, apps):
    config = web(apps("a"), {"accept_proxy_protocol": True, "limits": "each"})
    config["limits"] = {"each": {"rate": "1/h", "key": "client_ip"}}
    daemon = start(config)

    def status_for(header):
        with connect(daemon.address) as client:
            client.sendall(header)
            return ask(client).status
    assert [status_for(each) for each in [V1, V1.replace(b".1 ", b".2 "), V1]] == [200, 200, 429]
    wait_until(lambda: daemon.listener()["active"] == 0)
