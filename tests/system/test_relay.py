"""Bytes, ends and resets pass through unchanged."""
import concurrent.futures
import contextlib
import os
import pathlib
import random
import resource
import select
import socket
import zlib

import pytest

from harness.daemon import one_pool
from harness.net import (connect, echoes, free_address, free_port, greet, parse_address,
                         read_exactly, read_line, read_to_end, reset, wait_until)
from harness.programs import Redis, redis_cli
from harness.servers import Greeter, ManualServer

BLOCK = random.Random(1).randbytes((1 << 20) + 7)


@pytest.fixture
def pair(start, own):
    """A daemon, and both ends of one connection through it."""
    def open_pair(listener=None, **options):
        server = own(ManualServer())
        daemon = start(one_pool([server], listener), **options)
        return daemon, own(connect(daemon.address)), own(server.accept())
    return open_pair


def send_blocks(peer, count):
    checksum = 0
    for number in range(count):
        block = memoryview(BLOCK)[number % 7:][:1 << 20]
        peer.sendall(block)
        checksum = zlib.crc32(block, checksum)
    peer.shutdown(socket.SHUT_WR)
    return count << 20, checksum


def receive_blocks(peer):
    buffer = memoryview(bytearray(1 << 20))
    total = checksum = 0
    while length := peer.recv_into(buffer):
        total += length
        checksum = zlib.crc32(buffer[:length], checksum)
    return total, checksum


def assert_transfers_both_ways(client, backend, mebibytes):
    with concurrent.futures.ThreadPoolExecutor(4) as threads:
        sent = [threads.submit(send_blocks, peer, mebibytes) for peer in (client, backend)]
        received = [threads.submit(receive_blocks, peer) for peer in (backend, client)]
        assert [each.result() for each in received] == [each.result() for each in sent]


def pipes_of(daemon):
    return sum(target.startswith("pipe:") for target in daemon.descriptors())


@pytest.mark.parametrize("back", ["ipv4", "ipv6", "unix"])
@pytest.mark.parametrize("front", ["ipv4", "ipv6", "unix"])
def test_every_pairing_of_socket_kinds_relays(start, own, folder, front, back):
    def address(kind, name):
        return {"ipv4": free_address(), "ipv6": f"[::1]:{free_port()}",
                "unix": f"unix:{folder}/{name}"}[kind]
    server = own(ManualServer(address(back, "back")))
    daemon = start(one_pool([server], {"bind": address(front, "front")}))
    assert_transfers_both_ways(own(connect(daemon.address)), own(server.accept()), 3)


def test_a_bare_port_takes_both_families(start, greeters):
    port = free_port()
    start(one_pool(greeters("a"), {"bind": f":{port}"}))
    assert greet(f"127.0.0.1:{port}") == greet(f"[::1]:{port}") == "a"


def test_host_names_are_resolved(start, own):
    server = own(Greeter("a", f"127.0.0.1:{free_port()}"))
    daemon = start(one_pool([f"localhost:{server.port}"]))
    assert greet(daemon.address) == "a"
    assert daemon.backends()[f"localhost:{server.port}"]["address"] == server.address


def test_messages_of_any_size_come_back_unchanged(start, greeters, hold):
    daemon = start(one_pool(greeters("a")))
    client, _ = hold(daemon.address)
    sizes = [1, 2, 16383, 16384, 16385, 1, 65535, 65536, 65537, 100, 200000, 1]
    for size in sizes:
        client.sendall(BLOCK[:size])
        assert read_exactly(client, size) == BLOCK[:size]
    wait_until(lambda: daemon.listener()["bytes_out"] == sum(sizes) + len("a\n"))
    assert daemon.listener()["bytes_in"] == daemon.backends()["a"]["bytes_out"] == sum(sizes)


@pytest.mark.parametrize("closer", ["client", "backend"])
def test_a_half_close_leaves_the_other_direction_open(pair, closer):
    daemon, *ends = pair()
    first, second = ends if closer == "client" else reversed(ends)
    first.sendall(b"question")
    first.shutdown(socket.SHUT_WR)
    assert read_to_end(second) == b"question"
    second.sendall(b"answer")
    second.close()
    assert read_to_end(first) == b"answer"
    wait_until(lambda: daemon.listener()["closed_by_cause"]["finished"] == 1)


def test_a_client_that_is_done_before_the_backend_connects_loses_nothing(start, own):
    server = own(ManualServer())
    daemon = start(one_pool([server]))
    for number in range(50):
        with connect(daemon.address) as client:
            client.sendall(b"%d" % number)
        with server.accept() as backend:
            assert read_to_end(backend) == b"%d" % number


@pytest.mark.parametrize("resetter", ["client", "backend"])
@pytest.mark.parametrize("size", [0, 10, 50000])
def test_a_reset_stays_a_reset(pair, resetter, size):
    daemon, *ends = pair()
    first, second = ends if resetter == "client" else reversed(ends)
    second.sendall(b"hello\n")
    read_line(first)
    first.sendall(BLOCK[:size])
    reset(first)
    with pytest.raises(ConnectionResetError):
        read_to_end(second)
    wait_until(lambda: daemon.listener()["closed_by_cause"][f"{resetter}_reset"] == 1)


def test_bytes_after_urgent_data_still_arrive(pair):
    _, client, backend = pair()
    client.sendall(b"before!", socket.MSG_OOB)
    client.sendall(b"after\n")
    assert read_line(backend) == "beforeafter"


def test_a_reader_that_stops_holds_the_writer_back(pair):
    daemon, client, backend = pair()
    before = daemon.resident_bytes()
    backend.setblocking(False)
    sent = 0
    while select.select([], [backend], [], 0.3)[1]:
        sent += backend.send(BLOCK)
        assert sent < 64 << 20
    daemon.assert_grew_less_than(1 << 20, before)
    backend.close()
    assert len(read_to_end(client)) == sent


def test_a_gigabyte_each_way_arrives_with_its_checksum(pair):
    daemon, client, backend = pair()
    before = daemon.resident_bytes()
    assert_transfers_both_ways(client, backend, 1024)
    daemon.assert_grew_less_than(1 << 20, before)


def test_bulk_is_spliced_without_privilege(pair, unprivileged):
    daemon, client, backend = pair(**unprivileged)
    before = pipes_of(daemon)
    assert_transfers_both_ways(client, backend, 8)
    assert pipes_of(daemon) > before


def test_bulk_is_copied_when_no_pipe_can_be_had(pair):
    daemon, client, backend = pair()
    before = pipes_of(daemon)
    limit = resource.prlimit(daemon.process.pid, resource.RLIMIT_NOFILE)
    resource.prlimit(daemon.process.pid, resource.RLIMIT_NOFILE, (8, limit[1]))
    assert_transfers_both_ways(client, backend, 8)
    resource.prlimit(daemon.process.pid, resource.RLIMIT_NOFILE, limit)
    assert pipes_of(daemon) == before


@pytest.mark.parametrize("idle", ["off", "1h"])
def test_both_sides_have_keepalive_running(start, greeters, hold, idle):
    config = one_pool(greeters("a"))
    config["listeners"]["web"]["timeouts"] = {"idle": idle}
    daemon = start(config)
    hold(daemon.address)

    def timers():
        ours = {target[len("socket:["):-1] for target in daemon.descriptors()}
        rows = [line.split() for line in pathlib.Path("/proc/net/tcp").read_text().splitlines()]
        return [row[5][:2] for row in rows if row[9] in ours and row[3] == "01"]
    wait_until(lambda: timers() == ["02", "02"], "two keepalive timers")


def test_only_a_listener_with_an_idle_timeout_closes_silent_connections(start, greeters, hold):
    config = one_pool(greeters("a"))
    strict = free_address()
    config["listeners"]["strict"] = {"bind": strict, "pool": "app", "timeouts": {"idle": "1s"}}
    daemon = start(config)
    patient, _ = hold(daemon.address)
    busy, _ = hold(strict)
    silent, _ = hold(strict)
    wait_until(lambda: echoes(busy) and daemon.listener("strict")["active"] == 1)
    with pytest.raises(ConnectionResetError):
        silent.recv(1)
    assert echoes(busy) and echoes(patient)
    assert daemon.listener("strict")["closed_by_cause"]["idle_timeout"] == 1


@pytest.mark.parametrize("kind", ["tcp", "unix"])
def test_workers_are_evenly_loaded(start, greeters, hold, folder, kind):
    bind = free_address() if kind == "tcp" else f"unix:{folder}/front"
    daemon = start(one_pool(greeters("a"), {"bind": bind}, workers=4))
    for _ in range(40):
        hold(bind)
    assert all(7 <= worker["active"] <= 13 for worker in daemon.stats()["workers"])


def test_redis_cli_reaches_two_redis_servers(start, own, folder):
    servers = [own(Redis(folder, "--protected-mode", "no")) for _ in range(2)]
    daemon = start(one_pool(servers))
    counts = [redis_cli(daemon.address, "incr", "visits") for _ in range(6)]
    assert {"first server": counts[0::2], "second server": counts[1::2]} == {
        "first server": ["1", "2", "3"], "second server": ["1", "2", "3"]}
    value = os.urandom(30000).hex()
    assert redis_cli(daemon.address, "echo", value) == value


def test_a_backend_that_ended_in_order_is_heard_out_though_writes_to_it_fail(start, own, folder):
    backend = own(ManualServer(f"unix:{folder}/b.sock"))
    daemon = start(one_pool([backend]))
    client = own(connect(daemon.address))
    sent = 0
    with backend.accept() as server, contextlib.suppress(TimeoutError):
        server.settimeout(0.3)
        while True:
            sent += server.send(bytes(1 << 14))
    client.sendall(b"!")
    wait_until(lambda: daemon.listener()["bytes_in"] == 1)
    assert read_exactly(client, sent) == bytes(sent)
    wait_until(lambda: daemon.listener()["closed_by_cause"]["backend_reset"] == 1)


def test_a_slow_reader_is_not_idle(start, own):
    backend = own(ManualServer())
    daemon = start(one_pool([backend], {"timeouts": {"idle": "1s"}}))
    client = own(socket.socket())
    client.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
    client.connect(parse_address(daemon.address)[1])
    server = own(backend.accept())
    server.setblocking(False)

    def sip_for_three_timeouts():
        with contextlib.suppress(BlockingIOError):
            server.send(bytes(1 << 22))
        assert client.recv(512)
        return daemon.stats()["uptime_seconds"] > 3
    wait_until(sip_for_three_timeouts)
