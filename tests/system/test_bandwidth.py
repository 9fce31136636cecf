"""A route's `bandwidth`. Only lower bounds on time are asserted, since a machine may be slow."""
import socket
import time

import pytest

from harness.net import connect, read_exactly, reset
from harness.servers import http_answer
from harness.web import fetch, read_message_head, read_response, request_bytes, web

KIB = 1024
BODY = "x" * 1024 * KIB


@pytest.fixture
def limited(start, apps):
    def start_with(bandwidth, **route):
        app, = apps("a")
        app.answer = lambda request: http_answer(200, BODY, {"Cache-Control": "max-age=60"})
        config = web([app], {"routes": [{"bandwidth": bandwidth, **route}]})
        return start({**config, "caches": {"edge": {"size": "64MiB"}}})
    return start_with


@pytest.mark.parametrize("route", [
    pytest.param({}, id="forwarded"),
    pytest.param({"cache": "edge"}, id="cached"),
    pytest.param({"buffer": {"response": "all"}}, id="buffered"),
    pytest.param({"timeouts": {"body": "20ms"}}, id="a pause is no stall"),
])
def test_a_response_is_no_faster_than_its_bandwidth(limited, route):
    daemon = limited("2MiB", **route)
    began = time.monotonic()
    assert len(fetch(daemon.address).body) == len(BODY)
    assert time.monotonic() - began > 0.3


def test_the_start_of_a_response_is_not_limited(limited, own):
    daemon = limited({"per_second": "1KiB", "after": "512KiB"})
    client = own(connect(daemon.address))
    client.sendall(request_bytes())
    read_message_head(client)
    read_exactly(client, 512 * KIB)
    assert daemon.listener()["bytes_out"] < 600 * KIB
    reset(client)
    daemon.wait_until_idle()


def test_a_pause_does_not_cut_off_a_client_that_has_closed_its_sending_side(limited, own):
    daemon = limited({"per_second": "64KiB", "after": "895KiB"})
    client = own(connect(daemon.address))
    client.sendall(request_bytes())
    client.shutdown(socket.SHUT_WR)
    assert len(read_response(client).body) == len(BODY)
