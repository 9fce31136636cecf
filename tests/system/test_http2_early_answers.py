"""Responses that end while the HTTP/2 client is still sending its request."""
import subprocess

import pytest

from harness.http2 import NO_ERROR, Backend, Client
from harness.net import PATIENCE, read_to_end
from harness.programs import program
from harness.servers import ManualServer, Server
from harness.tls import tls_of
from harness.web import read_message_head, web

ROUTES = [
    {"match": {"path": "/small"}, "pool": "app", "max_body": "1KiB"},
    {"match": {"path": "/denied"}, "pool": "app", "deny": "127.0.0.0/8"},
    {"match": {"path": "/empty"}, "respond": {"status": 404}},
    {"match": {"path": "/ok"}, "respond": {"body": "ok"}},
    {"match": {"path": "/sink"}, "respond": {"status": 204}},
]


class EarlyAnswerer(Server):
    """Answers a path such as /413 at once, with that status and no Content-Length."""

    def serve(self, peer):
        head = read_message_head(peer)
        status = head.target[1:] if head else ""
        if status.isdigit():
            peer.sendall(f"HTTP/1.1 {status} Early\r\nConnection: close\r\n"
                         "Transfer-Encoding: chunked\r\n\r\n2\r\nhi\r\n0\r\n\r\n".encode())
        read_to_end(peer)


@pytest.mark.parametrize("has_tls", [False, True], ids=["plain", "tls"])
@pytest.mark.parametrize("path, status", [
    ("/small", 413), ("/denied", 403), ("/empty", 404), ("/ok", 200), ("/sink", 204),
    ("/413", 413), ("/200", 200)])
def test_curl_sees_an_early_answer(start, own, folder, authority, path, status, has_tls):
    tls = {"tls": tls_of(authority.for_localhost())} if has_tls else {}
    daemon = start(web([own(EarlyAnswerer())], {"routes": ROUTES, **tls}))
    (folder / "body").write_bytes(bytes(500_000))
    for upload in ["--data-binary", f"@{folder}/body"], ["-T", "-"]:
        with open(folder / "body") as body:
            result = subprocess.run(
                [program("curl"), "-sSk", "--noproxy", "*", "-o", "/dev/null", "-w", "%{http_code}",
                 "--http2" if has_tls else "--http2-prior-knowledge", *upload,
                 f"{'https' if has_tls else 'http'}://{daemon.address}{path}"],
                stdin=body, capture_output=True, text=True, timeout=PATIENCE)
        assert (result.returncode, result.stdout, result.stderr) == (0, str(status), "")


def test_a_client_may_finish_an_upload_that_was_refused(start, apps, own):
    client = own(Client(start(web(apps("a"), {"routes": ROUTES})).address))
    stream = client.begin("/small", "POST", [("content-length", 300_000)], end=False)
    assert client.whole(stream).status == 413
    client.send_body(stream, bytes(300_000))
    assert client.ask().body == b"a" and client.streams[stream].reset is None


def test_a_refused_upload_gets_little_more_window_and_is_then_reset(start, apps, own):
    config = web(apps("a"), {"routes": ROUTES, "timeouts": {"body": "100ms"}})
    client = own(Client(start(config).address))
    streams = [client.begin("/small", "POST", [("content-length", 1 << 30)], end=False)]
    assert client.whole(streams[0]).status == 413
    assert client.h2.local_flow_control_window(streams[0]) < 2 << 20
    streams.append(client.begin("/denied", "POST", end=False))
    client.until(lambda: all(client.streams[stream].reset == NO_ERROR for stream in streams))
    assert client.ask().body == b"a"


def test_a_backend_may_reset_the_stream_straight_after_its_early_answer(start, own):
    backend = own(ManualServer())
    client = own(Client(start(web([backend], protocol="http2")).address))
    stream = client.begin("/", "POST", end=False)
    server = own(Backend(backend.accept()))
    server.h2.send_headers(behind := server.next_request(), [(":status", "413")])
    server.h2.send_data(behind, b"no", end_stream=True)
    server.cancel(behind, NO_ERROR)
    response = client.whole(stream)
    assert (response.status, response.body, response.is_ended) == (413, b"no", True)
