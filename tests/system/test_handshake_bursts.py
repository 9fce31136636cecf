"""A burst of TLS handshakes holds up neither established clients nor other addresses.

The tests stop the daemon while the burst arrives, and then look at the order in which it works. So
they do not depend on the speed of the machine.
"""
import signal
import socket
import ssl
import struct

import pytest

from harness.net import connect, free_address, has_input, reset, wait_until
from harness.pressure import Crowd, raise_descriptor_limit
from harness.servers import ManualServer
from harness.tls import tls_of
from harness.web import read_response, request_bytes, web

BURST = 300
SO_TIMESTAMPNS = 35
ANSWER = {"routes": [{"respond": {"body": "ok"}}], "timeouts": {"handshake": "off"}}


@pytest.fixture
def crowd(own):
    raise_descriptor_limit()
    return own(Crowd())


@pytest.fixture
def hello(authority):
    output = ssl.MemoryBIO()
    with pytest.raises(ssl.SSLWantReadError):
        authority.client_context().wrap_bio(ssl.MemoryBIO(), output,
                                            server_hostname="site.test").do_handshake()
    return output.read()


@pytest.fixture
def start_secure(start, authority):
    """The listener 'web' has TLS, and 'plain' has none."""
    def start_with(key_type="rsa"):
        site = authority.issue("site", "site.test", key_type=key_type)
        return start({"workers": 1, "listeners": {
            "web": {"bind": free_address(), "mode": "http", "tls": tls_of(site), **ANSWER},
            "plain": {"bind": free_address(), "mode": "http", **ANSWER}}})
    return start_with


def stamped(peer):
    peer.setsockopt(socket.SOL_SOCKET, SO_TIMESTAMPNS, 1)
    return peer


def arrival(peer):
    """Waits for input, and returns when the kernel received it."""
    _, ((_, _, stamp),), _, _ = peer.recvmsg(1, 64, socket.MSG_PEEK)
    return struct.unpack("qq", stamp)


def answered_before(peer, crowd):
    moment = arrival(peer)
    return sum(arrival(each) < moment for each in crowd)


def accept_burst(daemon, crowd, *others):
    for peer in crowd.join(daemon.address, BURST):
        stamped(peer)
    wait_until(lambda: daemon.listener()["accepted"] == BURST + len(others))


def established(daemon, own):
    client = own(stamped(connect(daemon.config["listeners"]["plain"]["bind"])))
    client.sendall(request_bytes())
    assert read_response(client).text == "ok"
    return client


@pytest.mark.parametrize("key_type", ["rsa", "ecdsa"])
def test_a_request_does_not_wait_for_the_hellos_before_it(start_secure, crowd, own, hello,
                                                          key_type):
    daemon = start_secure(key_type)
    client = established(daemon, own)
    accept_burst(daemon, crowd)
    with daemon.frozen():
        for peer in crowd:
            peer.sendall(hello)
        client.sendall(request_bytes())
    assert answered_before(client, crowd) < BURST / 10


def test_a_burst_from_one_address_does_not_delay_the_handshake_of_another(start_secure, crowd, own,
                                                                          hello):
    """Two addresses share a queue in one process of 256, so three other addresses try."""
    daemon = start_secure()
    others = [own(stamped(connect(daemon.address, f"127.0.1.{n}"))) for n in (1, 2, 3)]
    accept_burst(daemon, crowd, *others)
    with daemon.frozen():
        for peer in [*crowd, *others]:
            peer.sendall(hello)
    assert min(answered_before(other, crowd) for other in others) < BURST / 10


def test_no_signature_is_made_for_a_client_that_left_the_queue(start_secure, crowd, hello):
    daemon = start_secure()
    accept_burst(daemon, crowd)
    with daemon.frozen():
        for peer in crowd:
            peer.sendall(hello)
            peer.shutdown(socket.SHUT_WR)
    assert sum(peer.recv(1) != b"" for peer in crowd) < BURST / 10
    wait_until(lambda: daemon.listener()["rejected_by_cause"]["handshake"] == BURST)


def test_queued_handshakes_survive_a_reload_and_resets_beside_them(start_secure, crowd, hello):
    daemon = start_secure()
    accept_burst(daemon, crowd)
    with daemon.frozen():
        for peer in crowd:
            peer.sendall(hello)
        daemon.signal(signal.SIGHUP)
    for _ in range(BURST // 2):
        reset(crowd.pop())
    wait_until(lambda: all(map(has_input, crowd)))
    wait_until(lambda: daemon.listener()["active"] == len(crowd))


def test_a_request_does_not_wait_for_handshakes_with_backends(start, crowd, own, authority):
    backend = own(ManualServer())
    config = web([backend], tls={"ca": str(authority.cert), "server_name": "site.test"},
                 timeouts={"connect": "30s"})
    config["listeners"]["plain"] = {"bind": free_address(), "mode": "http", **ANSWER}
    daemon = start(config)
    client = established(daemon, own)
    context = authority.for_localhost().server_context()
    count = BURST // 3
    crowd.join(daemon.address, count, request_bytes())
    peers = [own(stamped(backend.accept())) for _ in range(count)]

    def answer_hello(peer):
        received, output = ssl.MemoryBIO(), ssl.MemoryBIO()
        received.write(peer.recv(1 << 16))
        with pytest.raises(ssl.SSLWantReadError):
            context.wrap_bio(received, output, server_side=True).do_handshake()
        return output.read()

    answers = [answer_hello(peer) for peer in peers]
    with daemon.frozen():
        for peer, answer in zip(peers, answers):
            peer.sendall(answer)
        client.sendall(request_bytes())
    assert answered_before(client, peers) < count / 3
