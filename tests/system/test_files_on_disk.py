"""Files that are large, change, cannot be read or are on a slow disk."""
import contextlib
import ctypes
import errno
import gzip
import os
import random
import resource
import socket
import struct

import pytest

from harness.files import drop_from_page_cache, is_settled, serving, write_tree
from harness.http2 import Client
from harness.net import connect, read_exactly, read_to_end, wait_until
from harness.tls import secure, tls_of
from harness.web import ask, fetch, read_message_head, read_response, request_bytes

MEDIUM = random.Random(1).randbytes((1 << 20) + 7)
HUGE_SIZE = 24 << 20  # more than the sockets between the daemon and a client hold


def settled_tree(root, files):
    write_tree(root, files)
    wait_until(lambda: all(is_settled(root / name) for name in files))
    return root


def open_under(daemon, root):
    return [each for each in daemon.descriptors() if each.startswith(str(root))]


def begin_download(own, daemon, target):
    client = own(connect(daemon.address))
    client.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 65536)
    client.sendall(request_bytes(target))
    return client, read_message_head(client)


@pytest.mark.parametrize("is_secure", [False, True], ids=["plain", "tls"])
def test_a_large_file_arrives_whole_from_disk_and_from_memory(start, folder, own, authority,
                                                              is_secure):
    root = settled_tree(folder / "site", {"a.bin": MEDIUM})
    drop_from_page_cache(root / "a.bin")
    listener = {"tls": tls_of(authority.for_localhost())} if is_secure else {}
    daemon = start(serving(root, listener=listener))

    def open_socket(protocol):
        return own(secure(daemon.address, authority.client_context(alpn=[protocol]))
                   if is_secure else connect(daemon.address))
    first, second = open_socket("http/1.1"), Client(open_socket("h2"))
    for _ in range(5):
        assert ask(first, "/a.bin").body == MEDIUM
        assert second.ask("/a.bin").body == MEDIUM
        assert ask(first, "/a.bin", headers={"Range": "bytes=70001-"}).body == MEDIUM[70001:]
    head = second.ask("/a.bin", "HEAD")
    assert (head["content-length"], head.body) == (str(len(MEDIUM)), b"")
    wait_until(lambda: not open_under(daemon, root))


def test_a_large_file_is_compressed_as_it_goes(start, folder):
    text = b"".join(b"line %d\n" % number for number in range(30000))
    daemon = start(serving(settled_tree(folder / "site", {"a.txt": text}), compress="gzip"))
    for _ in range(7):
        response = fetch(daemon.address, "/a.txt", headers={"Accept-Encoding": "gzip"})
        assert gzip.decompress(response.body) == text


def test_a_range_beyond_four_gibibytes(start, folder):
    root = write_tree(folder / "site", {"sparse.bin": ""})
    with open(root / "sparse.bin", "r+b") as file:
        file.seek(5 << 30)
        file.write(b"end")
    response = fetch(start(serving(root)).address, "/sparse.bin", headers={"Range": "bytes=-4"})
    assert (response.body, response["Content-Range"]) == (
        b"\0end", "bytes 5368709119-5368709122/5368709123")


def test_the_next_request_sees_each_change(start, folder, own):
    root = settled_tree(folder / "one", {"a.txt": "1", "b.txt": "b", "c.txt": "c", "d.txt": "d"})
    settled_tree(folder / "two", {"d.txt": "deployed"})
    (folder / "current").symlink_to("one")
    client = own(connect(start(serving(folder / "current")).address))

    def deploy():
        (folder / "next").symlink_to("two")
        (folder / "next").replace(folder / "current")

    def get(name):
        response = ask(client, f"/{name}", headers={"Accept-Encoding": "gzip"})
        return response.text if response.status == 200 else response.status
    for name, before, change, after in [
            ("a.txt", "1", lambda: write_tree(root, {"a.txt": "2"}), "2"),
            ("b.txt", "b", (root / "b.txt").unlink, 404),
            ("b.txt", 404, lambda: write_tree(root, {"b.txt": "back"}), "back"),
            ("c.txt", "c", lambda: write_tree(root, {"c.txt.gz": "twin"}), "twin"),
            ("d.txt", "d", deploy, "deployed")]:
        assert [get(name), get(name)] == [before, before]
        change()
        assert get(name) == after


def test_one_client_sees_a_change_at_once_however_fast_it_asks(start, folder, own):
    names = [f"{number}.txt" for number in range(5)]
    root = settled_tree(folder / "site", dict.fromkeys(names, "old"))
    client = own(connect(start(serving(root)).address))
    for name in names:
        assert {ask(client, f"/{name}").text for _ in range(120)} == {"old"}
        (root / name).unlink()
        assert ask(client, f"/{name}").status == 404


def test_files_of_reproducible_builds_get_tags_of_their_own(start, folder):
    root = write_tree(folder / "site", {"a.txt": ""})
    daemon = start(serving(root))
    tags = set()
    for text in "12":
        (root / "a.txt").write_text(text)
        os.utime(root / "a.txt", (1, 1))
        wait_until(lambda: is_settled(root / "a.txt"))
        tags.add(fetch(daemon.address, "/a.txt")["ETag"])
    assert len(tags) == 2


def overwrite(path):
    with open(path, "r+b") as file:
        file.write(b"n" * HUGE_SIZE)


@pytest.mark.parametrize("change", [overwrite, lambda path: os.truncate(path, 1000)],
                         ids=["overwritten", "truncated"])
def test_a_download_is_cut_short_when_its_file_is_written_to(start, folder, own, change):
    root = write_tree(folder / "site", {"a.bin": b"o" * HUGE_SIZE})
    daemon = start(serving(root))
    client, head = begin_download(own, daemon, "/a.bin")
    change(root / "a.bin")
    body = read_to_end(client)
    assert len(body) < int(head["Content-Length"]) and not body.strip(b"o")
    assert daemon.listener()["aborted_by_cause"]["file_changed"] == 1


def test_a_download_outlasts_a_reload_and_the_replacing_of_its_file(start, folder, own):
    root = write_tree(folder / "site", {"a.bin": b"o" * HUGE_SIZE, "next": "new"})
    daemon = start(serving(root))
    client, _ = begin_download(own, daemon, "/a.bin")
    (root / "next").replace(root / "a.bin")
    daemon.config["listeners"]["web"]["routes"][0]["files"] = {"root": str(root), "index": []}
    daemon.reload()
    assert fetch(daemon.address, "/a.bin").text == "new"
    assert not read_exactly(client, HUGE_SIZE).strip(b"o")


def test_a_file_that_the_daemon_may_not_read_gets_403(start, folder, unprivileged):
    root = write_tree(folder / "site", {"open.txt": "open", "shut.txt": "secret"})
    (root / "shut.txt").chmod(0)
    daemon = start(serving(root), **unprivileged)
    assert [fetch(daemon.address, path).status for path in ("/open.txt", "/shut.txt")] == [200, 403]
    daemon.wait_for_log("shut.txt: permission denied; let the daemon's user read it")


def test_the_streams_of_one_client_cannot_take_every_descriptor(start, folder, own):
    root = settled_tree(folder / "site", {f"{n}.bin": bytes(300_000) for n in range(100)})
    daemon = start(serving(root),
                   preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (160, 160)))
    greedy = own(Client(daemon.address))
    greedy.h2.acknowledge_received_data = lambda *arguments: None
    statuses = set()
    for n in range(100):
        stream = greedy.begin(f"/{n}.bin")
        greedy.until(lambda: greedy.streams[stream].fields)
        statuses.add(greedy.streams[stream].status)
    assert statuses == {200, 503}
    assert len(fetch(daemon.address, "/99.bin").body) == 300_000


def test_a_stalled_disk_holds_up_only_the_requests_for_its_files(start, folder, own, apps, faults):
    root = settled_tree(folder / "site", {"a.txt": "a"})
    daemon = start(serving(root, apps(["app"]), pool="app"), **faults.options)
    with faults.stalled("disk"):
        clients = [own(connect(daemon.address)) for _ in range(5)]
        for client in clients:
            client.sendall(request_bytes("/a.txt"))
        wait_until(faults.held_calls)
        assert fetch(daemon.address, "/", "POST").text == "app"
        clients.pop(0).close()
        wait_until(lambda: daemon.listener()["aborted_by_cause"]["client_left"] == 1)
        assert faults.held_calls() == 1
    assert [read_response(client).text for client in clients] == ["a"] * 4


def block_openat2():
    """Installs the seccomp filter that systemd's RestrictSUIDSGID has for that call."""
    load_number, jump_if_equal, answer, openat2 = 0x20, 0x15, 0x06, 437
    fail, allow, no_new_privileges, set_seccomp, filter_mode = 0x50000, 0x7fff0000, 38, 22, 2
    steps = [(load_number, 0, 0, 0), (jump_if_equal, 0, 1, openat2),
             (answer, 0, 0, fail | errno.ENOSYS), (answer, 0, 0, allow)]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
    program = struct.pack("HP", len(steps), ctypes.addressof(code))
    prctl = ctypes.CDLL(None).prctl
    assert prctl(no_new_privileges, *map(ctypes.c_ulong, (1, 0, 0, 0))) == 0
    assert prctl(set_seccomp, ctypes.c_ulong(filter_mode), program) == 0


@pytest.mark.parametrize("sandbox", [None, block_openat2], ids=["with openat2", "without"])
def test_a_busy_file_needs_no_disk_thread_for_most_requests(start, folder, own, sandbox):
    root = settled_tree(folder / "site", {"a.txt": "a"})
    daemon = start(serving(root), preexec_fn=sandbox)
    clients = [own(connect(daemon.address)) for _ in range(4)]
    for client in clients:
        client.sendall(request_bytes("/a.txt") * 250)
    assert {read_response(client).text for client in clients for _ in range(250)} == {"a"}
    disk_threads = [task for task in daemon.proc("task").iterdir()
                    if (task / "comm").read_text() == "disk\n"]
    reads = sum(int((task / "io").read_text().split("syscr:")[1].split()[0])
                for task in disk_threads)
    assert 1 <= reads < (500 if sandbox else 50)
    write_tree(root, {"a.txt": "b"})
    wait_until(lambda: ask(client, "/a.txt").text == "b")


def test_the_daemon_stops_while_its_disk_is_stalled(start, folder, own, faults):
    daemon = start(serving(write_tree(folder / "site", {"a.txt": "a"})), **faults.options)
    with faults.stalled("disk"):
        own(connect(daemon.address)).sendall(request_bytes("/a.txt"))
        wait_until(faults.held_calls)
        daemon.stop()
    assert daemon.process.returncode == 0


def test_any_call_may_fail_without_a_wrong_body(start, folder, faults):
    body = MEDIUM[:200_000]
    root = folder / "site"
    daemon = start(serving(write_tree(root, {"index.html": ""})), **faults.options)
    statuses = set()
    for number in range(1, 200):
        write_tree(root, {f"{number}/index.html": "plain", f"{number}/index.html.gz": body})
        with (faults.failing(number), contextlib.suppress(ConnectionError),
              connect(daemon.address) as client):
            client.sendall(request_bytes(f"/{number}/", headers={"Accept-Encoding": "gzip"}))
            if response := read_message_head(client):
                statuses.add(response.status)
                content = read_exactly(client, int(response["Content-Length"]))
                assert response.status != 200 or content in (body, b"plain")
        if not faults.failed_call:
            break
    assert statuses == {200, 503}
    wait_until(lambda: not open_under(daemon, root))
