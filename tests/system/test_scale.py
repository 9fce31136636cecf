"""Ten times the usual size. Costs are compared between two sizes, never with the clock."""
import contextlib
import json
import os
import ssl
import threading

import pytest

from harness.daemon import evenkeel
from harness.net import HOST, connect, free_address, wait_until
from harness.pressure import (MIB, PER_CONNECTION, PER_KEY, PER_WORKER, Crowd, LargeDaemon,
                              raise_descriptor_limit, with_descriptors)
from harness.tls import secure
from harness.web import App, ask, fetch, read_response, request_bytes, web

pytestmark = pytest.mark.large

# Ten times the size costs about 10 times as much, and 100 if something is quadratic.
MOST_GROWTH = 30
NOISE_SECONDS = 0.02


def answering(**listener):
    return {"workers": 1, "listeners": {"web": {
        "bind": free_address(), "mode": "http", "routes": [{"respond": {"body": "ok"}}],
        **listener}}}


def sockets_in(folder, count):
    return [f"unix:{folder}/{number}" for number in range(count)]


@pytest.fixture
def assert_proportional(folder):
    """Starts, uses, reloads and scrapes a daemon of a tenth of the size, and then of all of it."""
    def cost(size, configure, use):
        with contextlib.ExitStack() as stack:
            daemon = LargeDaemon(folder, configure(size))
            stack.callback(daemon.stop)
            use(daemon, size)
            daemon.reload()
            assert daemon.ask("stats json") and daemon.ask("stats prometheus")
            return daemon.cpu_seconds(), daemon.resident_bytes()

    def compare(size, configure, use):
        raise_descriptor_limit()
        small_time, small_memory = cost(size // 10, configure, use)
        time, memory = cost(size, configure, use)
        print(f"{small_time:.2f} s, {small_memory >> 20} MiB; {time:.2f} s, {memory >> 20} MiB")
        assert time < MOST_GROWTH * (small_time + NOISE_SECONDS)
        assert memory < MOST_GROWTH * small_memory
    return compare


@pytest.mark.parametrize("balance", ["smooth_wrr", "ketama", "p2c"])
def test_ten_thousand_backends(assert_proportional, own, folder, balance):
    app = own(App("ok", f"unix:{folder}/app.sock"))
    for number in range(10000):
        os.link(folder / "app.sock", folder / str(number))

    def configure(size):
        return web(sockets_in(folder, size), balance=balance)

    def use(daemon, size):
        with connect(daemon.address) as client:
            assert {ask(client).text for _ in range(size // 20)} == {"ok"}
        assert len(daemon.backends()) == size

    assert_proportional(10000, configure, use)
    assert len(app.requests) == 550


def test_ten_thousand_backends_found_down_by_their_checks(assert_proportional, folder):
    def configure(size):
        return web(sockets_in(folder, size), health={"interval": "1h"})

    def use(daemon, size):
        wait_until(lambda: daemon.log.count(" down") >= size)
        assert fetch(daemon.address).status == 503

    assert_proportional(10000, configure, use)


@pytest.mark.parametrize("by", ["host", "path"])
def test_ten_thousand_routes(assert_proportional, by):
    def configure(size):
        return answering(routes=[
            {"match": {by: f"r{number}.test" if by == "host" else f"/r{number}/**"},
             "respond": {"body": f"r{number}"}} for number in range(size)])

    def use(daemon, size):
        with connect(daemon.address) as client:
            for name in (f"r{number}" for number in range(0, size, 3)):
                assert ask(client, f"/{name}/x", headers={"Host": f"{name}.test"}).text == name

    assert_proportional(10000, configure, use)


def test_four_thousand_unix_listeners(assert_proportional, folder):
    def configure(size):
        return answering(bind=sockets_in(folder, size))

    def use(daemon, size):
        assert fetch(f"unix:{folder}/{size - 1}").text == "ok"

    assert_proportional(4000, configure, use)


def test_a_thousand_listeners(assert_proportional):
    def configure(size):
        return {"workers": 2, "listeners": {
            f"l{number}": {"bind": free_address(), "mode": "http",
                           "routes": [{"respond": {"body": f"l{number}"}}]}
            for number in range(size)}}

    def use(daemon, size):
        for name, listener in daemon.config["listeners"].items():
            assert fetch(listener["bind"]).text == name

    assert_proportional(1000, configure, use)


def test_a_thousand_certificates(assert_proportional, authority, folder):
    """The certificates are copies of one with its name overwritten, since no signature is
    checked."""
    model = authority.issue("model", "n0000.test")
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    copies = [model.der.replace(b"n0000.test", b"n%04d.test" % number) for number in range(1000)]
    for number, copy in enumerate(copies):
        (folder / f"{number}.pem").write_text(ssl.DER_cert_to_PEM_cert(copy))

    def configure(size):
        return answering(tls={"certificates": [{"cert": f"{number}.pem", "key": str(model.key)}
                                               for number in range(size)]})

    def use(daemon, size):
        for number in range(9, size, 10):
            with secure(daemon.address, context, f"n{number:04}.test") as client:
                assert client.getpeercert(True) == copies[number]
                assert ask(client).text == "ok"

    assert_proportional(1000, configure, use)


def ask_as_each(address, numbers):
    """Sends one pipelined request in the name of each of these made-up clients."""
    request = b"GET / HTTP/1.1\r\nHost: t\r\nX-Forwarded-For: 10.%d.%d.%d\r\n\r\n"
    requests = b"".join(request % tuple(number.to_bytes(3)) for number in numbers)
    with connect(address) as client:
        def send():
            for start in range(0, len(requests), 1 << 16):
                client.sendall(requests[start:start + (1 << 16)])
            client.sendall(request_bytes(headers={"Connection": "close"}))
        sender = threading.Thread(target=send)
        sender.start()
        while client.recv(MIB):
            continue
        sender.join()


def test_a_million_limit_keys(own, folder):
    config = answering(limits="each", trusted_proxies=["127.0.0.0/8"])
    config["limits"] = {"each": {"key": "client_ip", "rate": "1/h", "exempt": ["127.0.0.0/8"]}}
    daemon = own(LargeDaemon(folder, config))
    before = daemon.resident_bytes()
    ask_as_each(daemon.address, range(100000))
    small_time = daemon.cpu_seconds()
    ask_as_each(daemon.address, range(100000, 1020000))
    assert daemon.cpu_seconds() < MOST_GROWTH * small_time
    assert 990000 < daemon.stats()["limits"]["each"]["keys"] <= 1000000
    daemon.assert_grew_less_than(PER_WORKER + 1000000 * PER_KEY, before)
    daemon.reload()
    for client in ["10.0.0.0", "10.200.0.0"]:  # one is remembered; the other finds no room
        assert fetch(daemon.address, headers={"X-Forwarded-For": client}).status == 429


def test_as_many_connections_as_descriptors_allow(own, folder):
    descriptors = min(raise_descriptor_limit(), 20000)
    most = (descriptors - 144 - (22 + 1)) // 2
    daemon = own(LargeDaemon(folder, answering(timeouts={"idle": "off"}),
                             **with_descriptors(descriptors)))
    crowd = own(Crowd())
    before = daemon.resident_bytes()

    def grow_to(count):
        while len(crowd) < count:
            assert ask(crowd.join(daemon.address, 1)[-1]).text == "ok"
        return daemon.cpu_seconds()

    small_time = grow_to(most // 10)
    assert grow_to(most) < MOST_GROWTH * (small_time + NOISE_SECONDS)
    daemon.assert_grew_less_than(PER_WORKER + most * PER_CONNECTION, before)
    crowd.join(daemon.address, 1, request_bytes())
    daemon.wait_for_log(f"new clients must wait, with {most} connections open")
    daemon.reload()
    crowd.pop(0).close()
    assert read_response(crowd[-1]).text == "ok"
    crowd.close()
    daemon.wait_for_active(0)


def too_many_addresses():
    return answering(bind=[f"{HOST}:{port}" for port in range(10000, 14097)])


def too_wide_a_route():
    return answering(routes=[{"respond": {}, "match": {
        "host": [f"h{number}.test" for number in range(101)],
        "path": [f"/p{number}" for number in range(100)]}}])


def too_heavy_a_ring():
    return web([{"address": f"{HOST}:{10000 + number}", "weight": 1000 - number}
                for number in range(30)], balance="ketama")


@pytest.mark.parametrize("configure, words", [
    (too_many_addresses, "more than 4096 addresses"),
    (too_wide_a_route, "come to over 10000"),
    (too_heavy_a_ring, "25000"),
    (lambda: {"include": ["x" * (16 * MIB)]}, "larger than 16 MiB"),
    (lambda: {"include": [0] * 1000001}, "more than 1000000 values"),
    (lambda: {**answering(), "workers": 257}, "256"),
], ids=["addresses", "route", "ring", "bytes", "values", "workers"])
def test_past_a_limit_the_file_is_refused_and_the_daemon_goes_on(own, folder, configure, words):
    daemon = own(LargeDaemon(folder, answering()))
    daemon.path.write_text(json.dumps(configure(), indent=0))
    result = evenkeel("check", "-c", daemon.path)
    assert result.returncode == 1 and words in result.stderr
    assert words in daemon.ask("reload")
    assert daemon.cpu_seconds() < 10
    assert fetch(daemon.address).text == "ok"
