"""`buffer`: bodies that are gathered before a backend is chosen, or read ahead of a slow client."""
import hashlib
import random
import socket

import pytest

from harness import http2
from harness.cache import cached
from harness.daemon import IS_SANITIZED
from harness.net import connect, has_input, read_exactly, reset, wait_until
from harness.pressure import with_disk
from harness.servers import ManualServer, Server, http_answer
from harness.web import (ask, chunk, fetch, read_body, read_chunk, read_message_head, read_request,
                         read_response, request_bytes, web)

MIB = 1 << 20
CHUNKED = {"Transfer-Encoding": "chunked"}
LAST_CHUNK = b"0\r\n\r\n"

# More than the kernel's buffers hold between a backend and a client that does not read.
LARGE = random.Random(1).randbytes(24 * MIB)


def buffering(backends, request="all", response="all", **buffers):
    config = web(backends, {"buffer": {"request": request, "response": response}})
    return {**config, "buffers": {"dir": "buffers", **buffers}}


def post_head(length, **fields):
    return request_bytes("/", "POST", {"Content-Length": length, **fields})


def wait_until_read(daemon, size):
    wait_until(lambda: daemon.listener()["bytes_in"] >= size)


def wait_until_nothing_is_buffered(daemon):
    wait_until(lambda: daemon.stats()["buffer_memory_bytes"] == 0)
    wait_until(lambda: daemon.stats()["buffer_disk_bytes"] == 0)
    wait_until(lambda: not [each for each in daemon.descriptors() if "evenkeel-spill" in each])


def digest(data):
    """Keeps megabytes out of the report of a failure."""
    return len(data), hashlib.md5(data).hexdigest()


@pytest.mark.parametrize("parts", [
    pytest.param([chunk(b"name=") + chunk(b"x") + LAST_CHUNK], id="with the head"),
    pytest.param([b"", chunk(b"name="), chunk(b"x"), LAST_CHUNK], id="in parts"),
])
def test_a_small_chunked_body_is_sent_with_its_length(start, apps, own, parts):
    app, = apps("a")
    daemon = start(web([app]))
    client, sent = own(connect(daemon.address)), 0
    for part in [request_bytes("/", "POST", CHUNKED) + parts[0], *parts[1:]]:
        wait_until_read(daemon, sent)
        client.sendall(part)
        sent += len(part)
    assert read_response(client).status == 200
    request, = app.requests
    assert (request["Content-Length"], request["Transfer-Encoding"]) == ("6", None)
    assert request.body == b"name=x"


def test_an_http2_body_of_unknown_length_is_sent_with_its_length(start, apps, own):
    app, = apps("a")
    client = own(http2.Client(start(web([app])).address))
    stream = client.begin("/", "POST", end=False)
    client.send_body(stream, LARGE[:100000])
    assert client.whole(stream).status == 200
    assert (app.requests[0]["Content-Length"], app.requests[0].body) == ("100000", LARGE[:100000])


@pytest.mark.parametrize("mode, size", [("small", 10), ("all", 2 * MIB)])
def test_trailers_keep_a_body_chunked(start, apps, own, mode, size):
    app, = apps("a")
    client = own(connect(start(buffering([app], mode)).address))
    client.sendall(request_bytes("/", "PUT", CHUNKED) + chunk(LARGE[:size]))
    client.sendall(b"0\r\nSum: 1\r\n\r\n")
    assert read_response(client).status == 200
    assert (digest(app.requests[0].body), app.requests[0].trailers) == (
        digest(LARGE[:size]), [("Sum", "1")])


def test_slow_uploads_occupy_no_backend(start, apps, own):
    app, = apps("a")
    daemon = start(web([app.entry(max_connections=1)]))
    beginning = post_head(65536) + bytes(65535)
    uploads = [own(connect(daemon.address)) for _ in range(8)]
    for upload in uploads:
        upload.sendall(beginning)
    wait_until_read(daemon, 8 * len(beginning))
    assert fetch(daemon.address).status == 200
    assert len(app.requests) == 1

    for upload in uploads:
        upload.sendall(b"\0")
    assert [read_response(upload).status for upload in uploads] == [200] * 8
    wait_until_nothing_is_buffered(daemon)


@pytest.mark.parametrize("mode, head", [
    pytest.param("small", post_head(65537), id="too large"),
    pytest.param("small", post_head(5, Expect="100-continue"), id="asks the backend"),
    pytest.param("off", post_head(5), id="off"),
    pytest.param("all", post_head(5, **{"Content-Type": "application/grpc"}), id="gRPC"),
])
def test_a_body_that_is_not_gathered_reaches_the_backend_as_it_comes(start, own, mode, head):
    backend = own(ManualServer())
    own(connect(start(buffering([backend], mode)).address)).sendall(head + b"ab")
    server = own(backend.accept())
    assert read_message_head(server).method == "POST"
    assert read_exactly(server, 2) == b"ab"


def test_a_route_overrides_only_the_direction_that_it_names(start, own):
    backend = own(ManualServer())
    daemon = start(web([backend], {"buffer": {"request": "off"}, "routes": [
        {"match": {"path": "/all"}, "buffer": {"request": "all"}},
        {"buffer": {"response": "all"}}]}))
    held = request_bytes("/all", "POST", {"Content-Length": MIB}) + b"ab"
    own(connect(daemon.address)).sendall(held)
    wait_until_read(daemon, len(held))
    own(connect(daemon.address)).sendall(post_head(5) + b"ab")
    assert read_message_head(own(backend.accept())).target == "/"


def test_a_two_way_stream_is_passed_on(start, own):
    backend = own(ManualServer())
    client = own(connect(start(web([backend])).address))
    client.sendall(request_bytes("/", "POST", CHUNKED) + chunk(b"ping"))
    server = own(backend.accept())
    assert read_message_head(server)["Transfer-Encoding"] == "chunked"
    assert read_chunk(server) == b"ping"
    server.sendall(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n" + chunk(b"pong"))
    assert read_message_head(client).status == 200
    assert read_chunk(client) == b"pong"
    client.sendall(chunk(b"again"))
    assert read_chunk(server) == b"again"


def test_the_part_of_a_body_that_came_with_its_head_counts_as_buffered(start, apps, own):
    daemon = start(web(apps("a")))
    own(connect(daemon.address)).sendall(post_head(5) + b"ab")
    wait_until_read(daemon, 1)
    wait_until(lambda: daemon.stats()["buffer_memory_bytes"] == 2)


def test_a_body_that_has_become_a_stream_no_longer_counts_as_buffered(start, own):
    backend = own(ManualServer())
    daemon = start(web([backend]))
    client = own(connect(daemon.address))
    client.sendall(request_bytes("/", "POST", CHUNKED))
    wait_until_read(daemon, 1)
    client.sendall(chunk(b"first"))
    server = own(backend.accept())
    read_message_head(server)
    client.sendall(chunk(b"second"))
    assert (read_chunk(server), read_chunk(server)) == (b"first", b"second")
    assert daemon.stats()["buffer_memory_bytes"] == 0


def test_a_large_chunked_body_is_streamed_whole(start, apps, own):
    app, = apps("a")
    daemon = start(web([app]))
    client = own(connect(daemon.address))
    client.sendall(request_bytes("/", "POST", CHUNKED) + chunk(LARGE[:3 * MIB]) + LAST_CHUNK)
    assert read_response(client).status == 200
    assert app.requests[0]["Transfer-Encoding"] == "chunked"
    assert digest(app.requests[0].body) == digest(LARGE[:3 * MIB])
    wait_until_nothing_is_buffered(daemon)


@pytest.mark.parametrize("mode, framing, body", [
    ("small", CHUNKED, chunk(b"abc") + LAST_CHUNK),
    ("all", {"Content-Length": 3}, b"abc"),
])
def test_expect_is_answered_for_a_body_that_is_gathered(start, apps, own, mode, framing, body):
    app, = apps("a")
    client = own(connect(start(buffering([app], mode)).address))
    assert ask(client, "/", "PUT", headers={**framing, "Expect": "100-Continue"}).status == 100
    client.sendall(body)
    assert read_response(client).status == 200
    assert (app.requests[0]["Expect"], app.requests[0].body) == (None, b"abc")


def test_a_client_that_stalls_or_leaves_reaches_no_backend(start, apps, own):
    app, = apps("a")
    config = buffering([app])
    config["listeners"]["web"]["routes"] = [
        {"match": {"path": "/hurried"}, "timeouts": {"body": "50ms"}}]
    daemon = start(config)
    assert fetch(daemon.address, "/hurried", "POST", headers={"Content-Length": 5}).status == 408

    leaver = own(connect(daemon.address))
    leaver.sendall(post_head(9 * MIB) + LARGE[:3 * MIB])
    wait_until(lambda: daemon.stats()["buffer_disk_bytes"] > 0)
    reset(leaver)
    wait_until_nothing_is_buffered(daemon)
    assert app.connections == 0


def test_max_body_applies_while_a_body_is_gathered(start, apps, own):
    app, = apps("a")
    config = buffering([app])
    config["listeners"]["web"]["max_body"] = "2MiB"
    client = own(connect(start(config).address))
    client.sendall(request_bytes("/", "POST", CHUNKED) + chunk(LARGE[:3 * MIB]) + LAST_CHUNK)
    assert (read_response(client).status, app.connections) == (413, 0)


def test_a_mirror_gets_the_length_too(start, apps, own):
    app, mirror = apps("am")
    config = web([app], {"routes": [{"mirror": "copy"}]})
    config["pools"]["copy"] = {"backends": [mirror.entry()]}
    client = own(connect(start(config).address))
    client.sendall(request_bytes("/", "POST", CHUNKED) + chunk(LARGE[:100000]) + LAST_CHUNK)
    assert read_response(client).status == 200
    copy, = wait_until(lambda: mirror.requests)
    assert (copy["Content-Length"], copy.body) == ("100000", LARGE[:100000])


class Quitter(Server):
    """Closes after it has read a part of a request's body."""

    def serve(self, peer):
        read_message_head(peer)
        read_exactly(peer, MIB)


@pytest.mark.parametrize("method, status", [("PUT", 200), ("POST", 502)])
def test_a_large_request_is_retried_if_it_is_idempotent(start, apps, own, method, status):
    app, = apps("a")
    config = buffering([own(Quitter()), app])
    config["pools"]["app"]["balance"] = "first"
    daemon = start(config)
    assert fetch(daemon.address, "/", method, body=LARGE).status == status
    assert [digest(each.body) for each in app.requests] == [digest(LARGE)] * (status == 200)
    wait_until_nothing_is_buffered(daemon)


def test_a_large_upload_goes_from_http2_to_http2(start, own):
    backend = own(ManualServer())
    config = buffering([backend])
    config["pools"]["app"]["protocol"] = "http2"
    client = own(http2.Client(start(config).address))
    stream = client.begin("/", "POST", end=False)
    client.send_body(stream, LARGE[:2 * MIB])
    server = own(http2.Backend(backend.accept()))
    forwarded = server.next_request()
    request = server.whole(forwarded)
    assert (request["content-length"], digest(request.body)) == (
        str(2 * MIB), digest(LARGE[:2 * MIB]))
    server.answer(forwarded)
    assert client.whole(stream).status == 200


def test_a_backend_may_refuse_a_buffered_upload_unread(start, own):
    backend = own(ManualServer())
    daemon = start(buffering([backend]))
    client = own(connect(daemon.address))
    client.sendall(post_head(len(LARGE)) + LARGE)
    own(backend.accept()).sendall(http_answer(403))
    assert read_response(client).status == 403
    wait_until_nothing_is_buffered(daemon)


class Sink(Server):
    def serve(self, peer):
        left = int(read_message_head(peer)["Content-Length"])
        while left > 0 and (data := peer.recv(MIB)):
            left -= len(data)
        peer.sendall(http_answer(200 if left == 0 else 400))


@pytest.mark.large
def test_a_huge_upload_takes_little_memory(start, own, folder):
    daemon = start(buffering([own(Sink())]))
    before = daemon.peak_bytes()
    client = own(connect(daemon.address))
    client.sendall(post_head(10 * len(LARGE) + 1))
    for _ in range(10):
        client.sendall(LARGE)
    assert daemon.stats()["buffer_disk_bytes"] > 9 * len(LARGE)
    assert list((folder / "buffers").iterdir()) == []
    client.sendall(b"x")
    assert read_response(client).status == 200
    assert IS_SANITIZED or daemon.peak_bytes() - before < 8 * MIB


def test_without_memory_bodies_still_arrive_whole(start, apps, own):
    app, = apps("a")
    config = buffering([app], size=0)
    config["listeners"]["web"]["routes"] = [
        {"match": {"path": "/small"}, "buffer": {"request": "small"}}]
    daemon = start(config)
    for path, size in [("/all", 300000), ("/small", 60000)]:
        client = own(connect(daemon.address))
        client.sendall(request_bytes(path, "POST", CHUNKED) + chunk(LARGE[:size]) + LAST_CHUNK)
        assert read_response(client).status == 200
        request = app.requests[-1]
        assert (request["Content-Length"], request.body) == (str(size), LARGE[:size])
    wait_until_nothing_is_buffered(daemon)


@pytest.mark.parametrize("disk_size, advice", [
    ("4MiB", "the temporary files are full; raise buffers.disk_size"),
    ("1GiB", "No space left on device; repair that, or change buffers.dir"),
])
def test_a_full_disk_fails_only_the_request_that_needs_it(start, apps, own, folder, disk_size,
                                                          advice):
    app, = apps("a")
    daemon = start(buffering([app], disk_size=disk_size), **with_disk(folder / "buffers", "8M"))
    other = own(connect(daemon.address))
    other.sendall(post_head(2 * MIB + 1) + LARGE[:2 * MIB])
    wait_until_read(daemon, 2 * MIB)

    client = own(connect(daemon.address))
    client.sendall(request_bytes("/", "POST", CHUNKED) + chunk(LARGE) + LAST_CHUNK)
    response = read_response(client)
    assert (response.status, "no space" in response.text) == (507, True)
    daemon.wait_for_log(f"listener web: cannot buffer a request: .*{advice}")
    assert daemon.listener()["rejected_by_cause"]["no_buffer_space"] == 1

    other.sendall(LARGE[2 * MIB:][:1])
    assert read_response(other).status == 200
    assert [digest(each.body) for each in app.requests] == [digest(LARGE[:2 * MIB + 1])]
    wait_until_nothing_is_buffered(daemon)


def test_a_body_that_cannot_fit_is_refused_before_it_is_sent(start, apps):
    daemon = start(buffering(apps("a"), disk_size="4MiB"))
    fields = {"Content-Length": 5 * MIB, "Expect": "100-continue"}
    assert fetch(daemon.address, "/", "PUT", headers=fields).status == 507


def test_an_upload_goes_on_through_a_reload(start, apps, own):
    old, new = apps("ab")
    daemon = start(buffering([old]))
    client = own(connect(daemon.address))
    client.sendall(post_head(3 * MIB) + LARGE[:2 * MIB])
    wait_until_read(daemon, 2 * MIB)
    daemon.pool["backends"] = [new.entry()]
    daemon.config["buffers"]["dir"] = "elsewhere"
    daemon.reload()
    client.sendall(LARGE[2 * MIB:3 * MIB])
    assert read_response(client).text == "b"
    assert digest(new.requests[0].body) == digest(LARGE[:3 * MIB])


class Download(Server):
    """Answers every request with `answer`."""

    def __init__(self, answer):
        self.answer = answer
        super().__init__()

    def entry(self):
        return {"name": "a", "address": self.address}

    def serve(self, peer):
        while read_request(peer):
            peer.sendall(self.answer)
            if b"Connection: close" in self.answer[:100]:
                return


def sized(body, fields=""):
    return f"HTTP/1.1 200 OK\r\n{fields}Content-Length: {len(body)}\r\n\r\n".encode() + body


def ask_without_reading(daemon, own):
    client = own(connect(daemon.address))
    client.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 65536)
    client.sendall(request_bytes())
    wait_until(lambda: has_input(client))
    return client


def wait_until_backend_is_free(daemon):
    wait_until(lambda: daemon.backends()["a"]["active"] == 0)


@pytest.mark.parametrize("answer, trailers", [
    pytest.param(sized(LARGE), [], id="sized"),
    pytest.param(b"HTTP/1.1 200 OK\r\nConnection: close\r\n\r\n" + LARGE, [], id="until close"),
    pytest.param(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n" + chunk(LARGE)
                 + b"0\r\nSum: 1\r\n\r\n", [("Sum", "1")], id="chunked"),
])
def test_a_slow_client_occupies_no_backend(start, own, answer, trailers):
    daemon = start({**buffering([own(Download(answer))]), "access_log": "access.log"})
    client = ask_without_reading(daemon, own)
    wait_until_backend_is_free(daemon)
    assert daemon.stats()["buffer_disk_bytes"] > 8 * MIB
    assert daemon.stats()["buffer_memory_bytes"] < MIB

    response = read_response(client)
    assert (digest(response.body), response.trailers) == (digest(LARGE), trailers)
    wait_until_nothing_is_buffered(daemon)
    assert daemon.listener()["completed_by_cause"]["proxied"] == 1
    wait_until(lambda: '"backend":"a"' in (daemon.path.parent / "access.log").read_text())
    assert digest(ask(client).body) == digest(LARGE)


def test_a_response_that_a_cache_may_not_store_is_buffered(start, own):
    config = cached([own(Download(sized(LARGE, "Cache-Control: no-store\r\n")))])
    config["listeners"]["web"]["buffer"] = {"response": "all"}
    daemon = start(config)
    client = ask_without_reading(daemon, own)
    wait_until_backend_is_free(daemon)
    assert digest(read_response(client).body) == digest(LARGE)


def test_a_slow_http2_client_occupies_no_backend(start, own):
    daemon = start(buffering([own(Download(sized(LARGE[:3 * MIB])))]))
    client = own(http2.Client(daemon.address))
    stream = client.begin()
    wait_until(lambda: daemon.stats()["buffer_disk_bytes"] > 0)
    wait_until_backend_is_free(daemon)
    assert digest(client.whole(stream).body) == digest(LARGE[:3 * MIB])


@pytest.mark.parametrize("field", ["Content-Type: Text/Event-Stream; charset=utf-8",
                                   "X-Accel-Buffering: no"])
def test_a_live_stream_goes_at_its_clients_pace(start, own, field):
    backend = own(ManualServer())
    daemon = start(buffering([backend]))
    client = own(connect(daemon.address))
    client.sendall(request_bytes())
    server = own(backend.accept())
    server.sendall(f"HTTP/1.1 200 OK\r\n{field}\r\n\r\nevent".encode())
    read_message_head(client)
    assert read_chunk(client) == b"event"
    server.settimeout(0.3)
    with pytest.raises(TimeoutError):
        server.sendall(LARGE * 2)
    assert daemon.stats()["buffer_memory_bytes"] + daemon.stats()["buffer_disk_bytes"] == 0


def test_a_buffered_response_does_not_wait_for_its_end(start, own):
    backend = own(ManualServer())
    client = own(connect(start(buffering([backend])).address))
    client.sendall(request_bytes())
    server = own(backend.accept())
    server.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\nfirst")
    read_message_head(client)
    assert read_exactly(client, 5) == b"first"


def test_a_response_that_is_cut_reaches_a_slow_client_as_cut(start, own):
    head = b"HTTP/1.1 200 OK\r\nConnection: close\r\nTransfer-Encoding: chunked\r\n\r\n"
    daemon = start(buffering([own(Download(head + chunk(LARGE)))]))
    client = ask_without_reading(daemon, own)
    wait_until_backend_is_free(daemon)
    with pytest.raises(ConnectionError):
        read_body(client, read_message_head(client))
    wait_until(lambda: daemon.listener()["aborted_by_cause"]["backend_reset"] == 1)
    wait_until_nothing_is_buffered(daemon)


@pytest.mark.parametrize("disk_size", ["0", "4MiB", "1GiB"])
def test_a_response_is_whole_even_if_the_disk_is_full(start, own, folder, disk_size):
    daemon = start(buffering([own(Download(sized(LARGE)))], disk_size=disk_size),
                   **with_disk(folder / "buffers", "4M"))
    client = ask_without_reading(daemon, own)
    daemon.wait_for_log("listener web: cannot buffer a response")
    assert daemon.stats()["buffer_disk_bytes"] <= 3 * MIB
    assert digest(read_response(client).body) == digest(LARGE)
    wait_until_nothing_is_buffered(daemon)


def test_a_client_that_never_reads_is_timed_out(start, own):
    config = buffering([own(Download(sized(LARGE)))])
    config["listeners"]["web"]["timeouts"] = {"body": "300ms"}
    daemon = start(config)
    ask_without_reading(daemon, own)
    wait_until(lambda: daemon.listener()["aborted_by_cause"]["client_timeout"] == 1)
    wait_until_nothing_is_buffered(daemon)
