"""A crowd from one address that uses its connections gives way to other clients, not to itself."""
import contextlib

import pytest

from harness import http2
from harness.net import connect, free_address, has_input, wait_until
from harness.web import ask, read_response, request_bytes

CROWD, OTHER = "127.0.1.1", "127.0.1.2"


def answering(bind):
    return {"workers": 2, "listeners": {"web": {
        "bind": bind, "mode": "http", "routes": [{"respond": {"body": "ok"}}],
        "max_connections": 10}}}


def keeps_alive(client):
    if isinstance(client, http2.Client):
        return client.whole(client.begin()).body == b"ok"
    return ask(client).all("Connection") != ["close"]


@pytest.mark.parametrize("wrap", [lambda client: client, http2.Client], ids=["HTTP/1", "HTTP/2"])
@pytest.mark.parametrize("host, source", [("127.0.0.1", CROWD), ("[::1]", "::1")],
                         ids=["IPv4", "IPv6"])
def test_a_busy_crowd_waits_for_its_own_connections(start, own, wrap, host, source):
    address = f"{host}:{free_address().rsplit(':', 1)[1]}"
    daemon = start(answering(address))
    busy = [wrap(own(connect(address, source))) for _ in range(10)]
    assert all(map(keeps_alive, busy))
    late = own(connect(address, source))
    late.sendall(request_bytes())
    for _ in range(100):
        assert all(map(keeps_alive, busy))
    assert daemon.listener()["accepted"] == 10
    busy[0].close()
    assert read_response(late).text == "ok"


def test_a_busy_crowd_gives_way_to_a_client_that_waits_behind_it(start, own):
    daemon = start(answering(free_address()))
    busy = [own(connect(daemon.address, CROWD)) for _ in range(10)]
    assert all(map(keeps_alive, busy))
    for _ in range(3):
        own(connect(daemon.address, CROWD))
    other = own(connect(daemon.address, OTHER))
    other.sendall(request_bytes())

    def is_kept(client):
        with contextlib.suppress(ConnectionError):
            if not has_input(client) and keeps_alive(client):
                return True
        client.close()

    def is_other_served():
        busy[:] = filter(is_kept, busy)
        return has_input(other)
    wait_until(is_other_served)
    assert read_response(other).text == "ok"
