"""Limits that are counted in Redis."""
import os
import re
import signal
import threading
import time

import pytest

from harness.cases import assert_cases
from harness.net import (PATIENCE, connect, free_address, is_listening, read_to_end, reset,
                         wait_until)
from harness.programs import Redis, Wrk, redis_cli
from harness.servers import Server
from harness.web import ask, fetch, limited, request_bytes, statuses

ALGORITHMS = ["token_bucket", "fixed_window", "sliding_window", "sliding_log"]


@pytest.fixture
def shared(start, apps):
    def start_sharing(address, home="one", redis=None, **limit):
        config = limited(apps("a"), shared=True, **limit)
        return start({**config, "redis": {"address": address, "timeout": "20s", **(redis or {})}},
                     home=home)
    return start_sharing


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_two_daemons_share_one_count_and_every_key_expires(shared, redis, algorithm):
    one, two = (shared(redis.address, home, algorithm=algorithm, rate="5/8000h", headers=True,
                       key="header:X-Key") for home in ("one", "two"))
    key = {"headers": {"X-Key": "secret"}}
    assert statuses(one, 2, **key) == [200] * 2
    assert fetch(two.address, **key)["RateLimit-Remaining"] == "2"
    assert statuses(two, 3, **key) + statuses(one, 1, **key) == [200] * 2 + [429] * 2
    names = redis_cli(redis.address, "keys", "*each*").split()
    assert len(names) == 1 and "secret" not in names[0]
    assert int(redis_cli(redis.address, "ttl", names[0])) > 0
    assert one.command("limit", "each", "reset", "secret").returncode == 0
    assert statuses(one, 1, **key) == [200]


def test_a_reset_is_answered_only_once_redis_has_deleted_the_key(shared, redis):
    daemon = shared(redis.address, rate="1/8000h", key="header:X-Key")
    assert statuses(daemon, 2, headers={"X-Key": "secret"}) == [200, 429]
    redis_cli(redis.address, "client", "pause", "300", "write")
    assert daemon.ask("limit each reset secret") == "reset\n"
    assert redis_cli(redis.address, "keys", "*each*").split() == []


@pytest.mark.parametrize("algorithm", [*ALGORITHMS, "leaky_bucket"])
def test_a_shared_queue_lets_work_through_at_the_rate(shared, redis, algorithm):
    daemons = [shared(redis.address, home, algorithm=algorithm, rate="1/100ms", on_excess="queue")
               for home in ("one", "two")]
    began = time.monotonic()
    assert [fetch(daemons[turn % 2].address).status for turn in range(8)] == [200] * 8
    assert time.monotonic() - began >= 0.59


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_a_refusal_by_a_later_limit_is_refunded_in_redis(shared, redis, algorithm):
    daemon = shared(redis.address, algorithm=algorithm, rate="3/8000h")
    daemon.config["limits"]["strict"] = {"rate": "1/h", "key": "global", "shared": True}
    daemon.config["listeners"]["web"]["routes"] = [{"match": {"path": "/s"}, "limits": "strict"}]
    daemon.reload()
    with connect(daemon.address) as client:
        assert_cases(lambda path: ask(client, path).status, {
            "within both limits": ("/s", 200),
            **{f"refusal {number} by the strict limit": ("/s", 429) for number in (1, 2, 3)},
            "the second of the listener's three": ("/", 200),
            "the third of the listener's three": ("/", 200),
            "over the listener's limit": ("/", 429)})


def test_a_user_a_password_a_database_and_a_unix_socket(shared, own, folder):
    server = own(Redis(folder, "--unixsocket", f"{folder}/redis.sock",
                       "--user", "keel", "on", ">pass word", "~*", "+@all"))
    wait_until(lambda: is_listening(f"unix:{folder}/redis.sock"))  # it opens its port first
    settings = {"user": "keel", "password": "wrong", "database": 3}
    daemon = shared(f"unix:{folder}/redis.sock", redis=settings, rate="1/h")
    daemon.wait_for_log("is down: WRONGPASS")
    daemon.config["redis"]["password"] = "pass word"
    assert "pass word" not in daemon.reload()
    assert statuses(daemon, 2) == [200, 429]
    assert redis_cli(server.address, "-n", "3", "keys", "*each*")


@pytest.mark.parametrize("policy, expected", [
    ("local", [200, 429, 429]), ("allow", [200] * 3), ("reject", [429] * 3)])
@pytest.mark.parametrize("fault", [signal.SIGKILL, signal.SIGSTOP])
def test_a_failed_redis_is_reported_once_and_returns_by_itself(shared, own, folder, redis, policy,
                                                               expected, fault):
    daemon = shared(redis.address, rate="2/h", on_redis_failure=policy)
    assert statuses(daemon, 1) == [200]
    daemon.config["redis"]["timeout"] = "300ms"
    daemon.reload()
    redis.process.send_signal(fault)
    assert statuses(daemon, 3) == expected
    wait_until(lambda: daemon.stats()["redis"] == {"up": False, "outages": 1})
    redis.stop()
    own(Redis(folder, address=redis.address))
    daemon.wait_for_log("Redis at .* is up")
    assert statuses(daemon, 1) == [200] and daemon.log.count("is down") == 1
    assert "evenkeel_redis_up 1" in daemon.ask("metrics")


def test_the_daemon_starts_without_redis(shared):
    assert statuses(shared(free_address(), rate="1/h"), 2) == [200, 429]


def test_a_flushed_script_is_no_failure(shared, redis):
    daemon = shared(redis.address, rate="100/h")
    statuses(daemon, 3)
    redis_cli(redis.address, "script", "flush")
    assert statuses(daemon, 3) == [200] * 3
    assert daemon.stats()["limits"]["each"]["redis_failures"] == 0


def test_a_flood_over_its_limit_does_not_reach_redis(shared, redis, own):
    daemon = shared(redis.address, rate="10/h")
    own(Wrk(daemon.address))
    wait_until(lambda: daemon.stats()["limits"]["each"]["rejected"] > 20000)
    calls = [line for line in redis_cli(redis.address, "info", "commandstats").split()
             if line.startswith("cmdstat_eval")]
    assert sum(int(line.split("=")[1].split(",")[0]) for line in calls) < 500


def test_a_reset_reaches_the_other_daemon(shared, redis):
    one, two = (shared(redis.address, home, rate="1/h") for home in ("one", "two"))
    assert statuses(two, 5) == [200] + [429] * 4
    one.command("limit", "each", "reset", "global")
    wait_until(lambda: statuses(two, 1) == [200])


GREETING_REPLIES = b"+OK\r\n*4\r\n" + b":0\r\n" * 4


def commands_from(peer):
    """Yields Redis commands one at a time, since a worker's first may arrive with its greeting."""
    with peer.makefile("rb") as stream:
        def next_size():
            return int(stream.readline()[1:].strip() or 0)
        while count := next_size():
            yield b"".join(stream.read(next_size() + 2) for _ in range(count))


def hear_greeting(peer):
    """Reads the daemon's greeting, and returns the commands that follow it."""
    commands = commands_from(peer)
    next((command for command in commands if b"probe" in command), None)
    return commands


class ExtraReplyRedis(Server):
    """Answers a daemon's greeting, and adds a reply of its own: at once, or when told."""

    def __init__(self, is_immediate):
        self.is_immediate = is_immediate
        self.may_add = threading.Event()
        super().__init__()

    def serve(self, peer):
        hear_greeting(peer)
        peer.sendall(GREETING_REPLIES + b"+OK\r\n" * self.is_immediate)
        self.may_add.wait(PATIENCE)
        peer.sendall(b"+OK\r\n")
        read_to_end(peer)


@pytest.mark.parametrize("is_immediate", [True, False])
def test_a_reply_that_nothing_asked_for_only_takes_redis_down(shared, own, is_immediate):
    server = own(ExtraReplyRedis(is_immediate))
    daemon = shared(server.address, rate="1/h")
    server.may_add.set()
    daemon.wait_for_log("is down: it sent a reply that was not asked for")
    assert statuses(daemon, 1) == [200]


@pytest.mark.parametrize("nonsense", [
    b"+OK\r\n", b"$-1\r\n", b":0\r\n", b"*3\r\n" + b":0\r\n" * 3, b"*4\r\n" + b"$-1\r\n" * 4,
    b"*4\r\n" + b":0\r\n" * 3 + b"$1\r\n0\r\n"], ids=repr)
def test_a_reply_of_another_shape_admits_nobody(shared, own, nonsense):
    class Impostor(Server):
        def serve(self, peer):
            calls = hear_greeting(peer)
            peer.sendall(GREETING_REPLIES)
            for _ in calls:
                peer.sendall(nonsense)

    daemon = shared(own(Impostor()).address, rate="1/h", on_redis_failure="reject")
    assert statuses(daemon, 1) == [429]
    daemon.wait_for_log("is down: its reply is not the script's")


def scripts_run(redis):
    found = re.search(r"cmdstat_evalsha:calls=(\d+)",
                      redis_cli(redis.address, "info", "commandstats"))
    return int(found[1]) if found else 0


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_a_client_that_leaves_before_redis_answers_is_refunded(shared, redis, own, algorithm):
    daemon = shared(redis.address, algorithm=algorithm, rate="2/8000h", max_in_flight=1)
    client = own(connect(daemon.address))
    assert ask(client).status == 200
    before = scripts_run(redis)
    redis.process.send_signal(signal.SIGSTOP)
    os.waitpid(redis.process.pid, os.WUNTRACED)
    client.sendall(request_bytes())
    wait_until(lambda: daemon.listener()["requests"] == 2)
    reset(client)
    daemon.wait_until_idle()
    redis.process.send_signal(signal.SIGCONT)
    wait_until(lambda: scripts_run(redis) == before + 2, "the charge and its refund")
    with connect(daemon.address) as client:
        assert [ask(client).status for _ in range(2)] == [200, 429]
    assert daemon.stats()["limits"]["each"]["redis_failures"] == 0


def test_a_local_limit_refuses_before_redis_is_asked(shared, redis):
    daemon = shared(redis.address, rate="100/h")
    daemon.config["limits"]["strict"] = {"rate": "1/h", "key": "global"}
    daemon.config["listeners"]["web"]["limits"] = ["each", "strict"]
    daemon.reload()
    with connect(daemon.address) as client:
        assert ask(client).status == 200
        before = scripts_run(redis)
        assert [ask(client).status for _ in range(3)] == [429] * 3
    assert scripts_run(redis) == before


def test_a_password_without_a_user(shared, own, folder):
    server = own(Redis(folder, "--requirepass", "pass word"))
    daemon = shared(server.address, redis={"password": "pass word"}, rate="1/h")
    assert statuses(daemon, 2) == [200, 429]
    assert daemon.stats()["limits"]["each"]["redis_failures"] == 0
    assert "each" in redis_cli(server.address, "-a", "pass word", "keys", "*")
