"""Flow control over a long round trip: windows widen for speed, within bounds on memory."""
import collections
import hashlib
import os
import subprocess

import pytest

from harness.distance import DelayingRelay
from harness.http2 import Client
from harness.net import PATIENCE, read_exactly, wait_until
from harness.pressure import KIB, MIB, PER_HTTP2, PER_REQUEST, PER_WORKER
from harness.programs import program
from harness.servers import Server, http_answer
from harness.web import read_message_head, web

ROUND_TRIP = 0.08
FRAME = 16 * KIB
BODY = os.urandom(8 * MIB)
INITIAL_WINDOW = 128 * KIB
EXTRA_FOR_A_STREAM, EXTRA_FOR_A_CONNECTION, EXTRA_FOR_A_WORKER = 4 * MIB, 8 * MIB, 32 * MIB


class StallingServer(Server):
    """Reads as many KiB of a request as its path says, and then no more."""

    def __init__(self, address):
        self.held = []
        super().__init__(address)

    def serve(self, peer):
        read_exactly(peer, int(read_message_head(peer).target[1:]) * KIB)
        self.held.append(peer.dup())

    def stop(self):
        super().stop()
        for peer in self.held:
            peer.close()


def curl(*arguments):
    """Returns the seconds that the transfer took."""
    return float(subprocess.run(
        [program("curl"), "-sS", "--noproxy", "*", "-w", "%{time_total}", *arguments],
        check=True, stdout=subprocess.PIPE, timeout=PATIENCE).stdout)


@pytest.mark.large
def test_an_upload_of_6_mib_over_80_ms_takes_under_a_second(start, own, apps, folder):
    app, = apps("a")
    app.answer = lambda request: http_answer(body=hashlib.sha256(request.body).hexdigest())
    relay = own(DelayingRelay(start(web([app])).address, ROUND_TRIP))
    (folder / "body").write_bytes(body := BODY[:6 * MIB])
    upload = ["--http2-prior-knowledge", "--data-binary", f"@{folder}/body", "-o",
              folder / "answer", f"http://{relay.address}/"]
    assert any(curl(*upload) < 1 for _ in range(5))
    assert (folder / "answer").read_text() == hashlib.sha256(body).hexdigest()


@pytest.mark.large
def test_6_mib_from_a_backend_80_ms_away_take_under_a_second(start, own, apps, folder):
    app, = apps([os.urandom(3 * MIB).hex()])
    origin = start(web([app.address]), "origin")
    daemon = start(web([own(DelayingRelay(origin.address, ROUND_TRIP))], protocol="http2"))
    assert any(curl("-o", folder / "answer", f"http://{daemon.address}/") < 1 for _ in range(5))
    assert (folder / "answer").read_text() == app.name


@pytest.fixture
def stalling(start, own, folder):
    """A daemon with distant clients and a StallingServer, whose Unix socket buffers little."""
    backend = own(StallingServer(f"unix:{folder}/app.sock"))
    daemon = start(web([backend], {"routes": [{"match": {"path": "/ok"}, "respond": {}}]}))
    relay = own(DelayingRelay(daemon.address, ROUND_TRIP))
    return daemon, backend, lambda: own(Client(relay.address))


def upload_until_stalled(clients, streams_each, read_first):
    """Returns the bytes that were sent beyond those that the backend reads."""
    streams = {client: [client.begin(f"/{read_first // KIB}", "POST", end=False,
                                     fields=[("content-length", len(BODY))])
                        for _ in range(streams_each)] for client in clients}
    sent = collections.Counter()
    quiet_rounds = 0
    while quiet_rounds < 3 or min(sent.values()) < read_first:
        quiet_rounds += 1
        for client in clients:
            for stream in streams[client]:
                while size := min(client.h2.local_flow_control_window(stream), FRAME):
                    at = sent[client, stream]
                    client.send_body(stream, BODY[at:at + size], end=False)
                    sent[client, stream] += size
                    quiet_rounds = 0
        for client, stream in [(client, client.begin("/ok")) for client in clients]:
            client.whole(stream)
    return sent.total() - len(clients) * streams_each * read_first


@pytest.mark.large
@pytest.mark.parametrize("connections, streams, read_first, extra", [
    pytest.param(1, 1, 3 * MIB, EXTRA_FOR_A_STREAM, id="a stream"),
    pytest.param(1, 8, MIB, EXTRA_FOR_A_CONNECTION, id="a connection"),
    pytest.param(12, 3, MIB, EXTRA_FOR_A_WORKER, id="a worker")])
def test_windows_that_widen_and_then_stall_are_bounded(stalling, connections, streams, read_first,
                                                       extra):
    daemon, _, distant_client = stalling
    before = daemon.resident_bytes()
    unread = upload_until_stalled([distant_client() for _ in range(connections)], streams,
                                  read_first)
    assert unread < extra + connections * streams * (PER_REQUEST + INITIAL_WINDOW)
    daemon.assert_grew_less_than(
        PER_WORKER + extra + connections * (PER_HTTP2 + streams * PER_REQUEST), before)


@pytest.mark.large
def test_cancelled_streams_leave_their_wide_windows_to_the_next(stalling):
    _, _, distant_client = stalling
    client = distant_client()
    upload_until_stalled([client], 4, 2 * MIB)
    for stream in [id for id, stream in client.h2.streams.items() if stream.open]:
        client.cancel(stream)
    assert any(upload_until_stalled([client], 1, 2 * MIB) > PER_REQUEST + INITIAL_WINDOW
               for _ in range(3))


def test_what_waited_in_a_wide_window_arrives_whole_and_in_order(stalling):
    _, backend, distant_client = stalling
    unread = upload_until_stalled([distant_client()], 1, MIB)
    peer, = wait_until(lambda: backend.held)
    assert read_exactly(peer, unread) == BODY[MIB:MIB + unread]


def test_padding_uses_up_no_window(start, own, apps):
    app, = apps("a")
    client = own(Client(start(web([app])).address))
    stream = client.begin("/", "POST", end=False)
    for _ in range(2000):
        client.until(lambda: client.h2.local_flow_control_window(stream) > 512)
        client.h2.send_data(stream, b"x" * 100, pad_length=255)
        client.flush()
    client.send_body(stream, b"")
    assert client.whole(stream).status == 200 and len(app.requests[0].body) == 200_000
