"""The mysql and postgres checks against scripted servers, and the settings of database checks."""
import socket
import ssl
import struct
import threading

import pytest

from harness.checks import assert_verdicts, pools_of, wait_for_more_checks, wait_for_reason
from harness.net import HOST, PATIENCE, read_exactly, read_to_end, wait_until
from harness.servers import Server

MYSQL_GREETING = (b"\x0a9.0\0" + bytes(4) + b"n" * 8 + b"\0\xff\xff" + bytes(16) + b"n" * 12
                  + b"\0caching_sha2_password\0")


def tls_context(authority):
    certificate = authority.issue("server", HOST)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate.cert, certificate.key)
    return context


def mysql_packet(sequence, payload):
    return struct.pack("<I", sequence << 24 | len(payload)) + payload


def read_mysql_packet(peer):
    return read_exactly(peer, int.from_bytes(read_exactly(peer, 4)[:3], "little"))


class MySql(Server):
    """Lets anyone in once `may_greet` is set, and notes what each client then sends."""

    def __init__(self, context=None):
        self.context = context
        self.may_greet, self.is_holding = threading.Event(), False
        self.passwords, self.last_words = [], []
        super().__init__()

    def serve(self, peer):
        self.is_holding = not self.may_greet.is_set()
        self.may_greet.wait(PATIENCE)
        peer.sendall(mysql_packet(0, MYSQL_GREETING))
        read_mysql_packet(peer)
        if not self.context:
            return self.accept(peer, 2)
        with self.context.wrap_socket(peer, server_side=True) as secured:
            read_mysql_packet(secured)
            secured.sendall(mysql_packet(3, b"\1\4"))
            self.passwords.append(read_mysql_packet(secured))
            self.accept(secured, 5)

    def accept(self, peer, sequence):
        peer.sendall(mysql_packet(sequence, bytes(7)))
        self.last_words.append(read_mysql_packet(peer))


class Postgres(Server):
    """Lets anyone in over TLS. With no `answer` to a request for TLS, it starts TLS at once."""
    WELCOME = b"R\0\0\0\x08\0\0\0\0Z\0\0\0\x05I"

    def __init__(self, context, answer):
        self.context, self.answer = context, answer
        super().__init__()

    def serve(self, peer):
        if self.answer:
            peer.recv(8, socket.MSG_WAITALL)
            peer.sendall(self.answer)
        with self.context.wrap_socket(peer, server_side=True) as secured:
            secured.recv(1000)
            secured.sendall(self.WELCOME)
            read_to_end(secured)


def test_mysql_gets_the_password_itself_only_through_tls(start, own, authority):
    server = own(MySql(tls_context(authority)))
    server.may_greet.set()
    health = {"type": "mysql", "user": "u", "password": "sesame"}
    assert_verdicts(start, {"app": (server, health, "up", "signed in")},
                    tls={"ca": str(authority.cert)})
    wait_until(lambda: server.last_words[:1] == [b"\1"])
    assert server.passwords[0] == b"sesame\0"


def test_postgres_is_believed_only_through_tls(start, own, authority):
    context = tls_context(authority)
    assert_verdicts(start, {
        "willing": (own(Postgres(context, b"S")), {}, "up", "signed in"),
        "unwilling": (own(Postgres(context, b"N")), {}, "down", "it offers no TLS"),
        "hasty": (own(Postgres(context, b"S" + Postgres.WELCOME)), {}, "down", "in the clear"),
    }, type="postgres", tls={"ca": str(authority.cert)})


def test_a_check_starts_with_tls_if_the_pools_traffic_does(start, own, authority):
    config = pools_of({"app": (own(Postgres(tls_context(authority), None)), {"type": "postgres"})})
    config["pools"]["app"]["tls"] = {"ca": str(authority.cert)}
    wait_for_reason(start(config), "up", "signed in")


def test_a_stalled_server_finds_one_login_waiting_and_it_ends_cleanly(start, own):
    server = own(MySql())
    daemon = start(pools_of({"app": (server, {"type": "mysql", "user": "u"})},
                            interval="20ms", timeout="200ms"))
    wait_for_reason(daemon, "down", "timed out waiting for the answer")
    wait_for_more_checks(daemon, 10)
    assert server.connections == 1
    server.may_greet.set()
    wait_for_reason(daemon, "up", "signed in")
    wait_until(lambda: len(server.last_words) >= 2)
    assert set(server.last_words) == {b"\1"}


def test_a_reload_lets_a_login_finish_and_shows_no_password(start, own):
    server = own(MySql())
    server.may_greet.set()
    daemon = start(pools_of({"app": (server, {"type": "mysql", "user": "u", "password": "first"})},
                            interval="20ms"))
    server.may_greet.clear()
    wait_until(lambda: server.is_holding)
    daemon.pool["health"].update(password="second", interval="1h")
    reply = daemon.reload()
    server.may_greet.set()
    wait_for_reason(daemon, "up", "signed in")
    wait_until(lambda: server.last_words == [b"\1"] * server.connections)
    assert "health.password: changed" in reply and "second" not in reply + daemon.log


SENTINEL = "type: sentinel, master_name: m"
MISTAKES = {
    "type: tcp, role: primary": "role belongs to mysql, postgres and redis checks",
    "type: http, password: x": "password belongs to mysql, postgres, redis and sentinel",
    "type: redis, database: 1": "database belongs to mysql and postgres checks",
    "type: redis, quorum: 1": "set 'type: sentinel'",
    "command: sh": "set 'type: command'",
    "type: mysql, role: primary": "add 'user'",
    "type: postgres, user: u, role: primry": "did you mean 'primary'?",
    "type: sentinel, sentinels: 127.0.0.1:1": "master_name: mymaster",
    SENTINEL: "asks 1 to 32 sentinels",
    SENTINEL + ", sentinels: 127.0.0.1:1, quorum: 2": "quorum is more than the 1 listed",
    SENTINEL + ", sentinels: [127.0.0.1:1, 127.0.0.1:1]": "listed twice",
    SENTINEL + ", sentinels: [nonsense, 'srv:_a._tcp.test']": "list each as host:port",
    "type: command": "needs a program",
    "type: command, command: [[a]]": "YAML reads this as a list",
    "type: command, command: ./missing": "No such file or directory",
    "type: command, command: ./f.yaml": "Permission denied",
    "type: command, command: sh -c true": "no shell splits the text",
    "type: command, command: sh, tls: true": "a command makes its own connections",
    "type: command, command: sh, env: {A=B: c}": "not a variable's name",
    "type: command, command: sh, env: {EVENKEEL_POOL: c}": "choose another name",
}


def file_with(health):
    return ("listeners: {db: {bind: 127.0.0.1:1, pool: db}}\n"
            f"pools: {{db: {{backends: 127.0.0.1:2, health: {{{health}}}}}}}\n")


@pytest.mark.one_thread
def test_a_mistake_in_a_check_is_named_with_its_cure(check):
    results = {health: check(file_with(health)) for health in MISTAKES}
    assert {health: result.stderr for health, result in results.items()
            if result.returncode != 1 or MISTAKES[health] not in result.stderr} == {}


@pytest.mark.one_thread
def test_a_mysql_check_with_no_user_draws_a_warning(check):
    result = check(file_with("type: mysql"))
    assert result.returncode == 0 and "each check as a refused login" in result.stderr
