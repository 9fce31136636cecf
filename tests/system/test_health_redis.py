"""The redis and sentinel checks, and the recipe for Sentinel."""
import pytest

from harness.checks import (assert_never_shown, assert_verdicts, pools_of, wait_for_more_checks,
                            wait_for_reason)
from harness.daemon import wait_for_only
from harness.dns import Dns, asking
from harness.net import HOST, free_address, parse_address, read_to_end, wait_until
from harness.programs import Redis, redis_cli
from harness.sentinel import Sentinel
from harness.servers import Server

PASSWORD = "open sesame"


def port_of(server):
    return parse_address(server.address)[1][1]


def replica_of(address):
    return ["--replicaof", *map(str, parse_address(address)[1]), "--replica-announce-ip", HOST]


class Silent(Server):
    def serve(self, peer):
        read_to_end(peer)


class Naming(Server):
    """Answers as a sentinel does, with any host as the master's."""

    def __init__(self, host, port):
        self.master = [host, str(port)]
        super().__init__()

    def serve(self, peer):
        peer.recv(1000)
        peer.sendall(("*2\r\n" + "".join(f"${len(word)}\r\n{word}\r\n"
                                         for word in self.master)).encode())


def test_redis_is_judged_by_its_login_and_its_role(start, own, folder):
    master = own(Redis(folder, "--requirepass", PASSWORD, "--repl-diskless-sync-delay", "0",
                       "--user", "watcher", "on", ">peek", "+ping", "+info",
                       "--user", "pinger", "on", "nopass", "+ping"))
    replica = own(Redis(folder, *replica_of(master.address), "--masterauth", PASSWORD,
                        "--dbfilename", "replica"))
    cut_off = own(Redis(folder, *replica_of(free_address())))
    without_auth = own(Redis(folder, "--rename-command", "AUTH", ""))
    wait_until(lambda: "master_link_status:up" in redis_cli(replica.address, "INFO"))
    login = {"password": PASSWORD}
    daemon = assert_verdicts(start, {
        "any": (master, login, "up", "it answered PING"),
        "master": (master, {**login, "role": "master"}, "up", "it is a master"),
        "not-a-replica": (master, {**login, "role": "replica"}, "down", "it is a master"),
        "user": (master, {"user": "watcher", "password": "peek", "role": "primary"}, "up", ""),
        "no-rights": (master, {"user": "pinger", "role": "primary"}, "down", "NOPERM"),
        "wrong": (master, {"password": "sesame"}, "down", "is wrong; check health.password"),
        "missing": (master, {}, "down", "it asks for a password; set health.password"),
        "needless": (replica, login, "down", "it has no password; remove health.password"),
        "quoted": (without_auth, login, "down", "it refused AUTH"),
        "replica": (replica, {"role": "replica"}, "up", "it is a replica"),
        "not-a-master": (replica, {"role": "primary"}, "down", "it is a replica"),
        "cut-off": (cut_off, {"role": "replica"}, "down", "its link to the master is down"),
    }, type="redis")
    assert_never_shown(daemon, "sesame")


@pytest.mark.unsanitized
def test_redis_is_down_while_it_loads_its_data(start, own, folder):
    first = own(Redis(folder, "--enable-debug-command", "yes", "--rdbcompression", "no"))
    redis_cli(first.address, "DEBUG", "POPULATE", "1000", "key", "1024")
    redis_cli(first.address, "SAVE")
    loading = own(Redis(folder, "--key-load-delay", "50000",
                        "--loading-process-events-interval-bytes", "1024"))
    daemon = start(pools_of({"app": (loading, {"type": "redis", "role": "primary"})},
                            interval="50ms"))
    wait_for_reason(daemon, "down", "LOADING")
    redis_cli(loading.address, "CONFIG", "SET", "key-load-delay", "0")
    wait_for_reason(daemon, "up", "it is a master")


def test_the_reason_of_a_backend_that_stays_down_is_the_latest(start, redis):
    daemon = start(pools_of({"app": (redis, {"type": "redis", "role": "replica"})},
                            interval="20ms"))
    wait_for_reason(daemon, "down", "it is a master")
    redis_cli(redis.address, "CONFIG", "SET", "requirepass", PASSWORD)
    wait_for_reason(daemon, "down", "it asks for a password")


def test_a_backend_passes_only_if_a_quorum_of_sentinels_names_it(start, own, folder, redis):
    locked = own(Redis(folder, "--requirepass", PASSWORD))
    replica = own(Redis(folder, *replica_of(free_address())))
    real = own(Sentinel(folder, redis.address, password=PASSWORD))
    yes, also, no, by_name, for_locked, for_replica = (own(Naming(*master)).address for master in [
        (HOST, port_of(redis)), (HOST, port_of(redis)), (HOST, 1), ("DB.test.", port_of(redis)),
        (HOST, port_of(locked)), (HOST, port_of(replica))])
    silent, dead = own(Silent()).address, free_address()
    dns = own(Dns({name: [HOST] for name in ["db.test", "one.test", "alias.test"]}))
    one, alias = (yes.replace(HOST, name) for name in ["one.test", "alias.test"])
    login = {"sentinels": real.address, "sentinel_password": PASSWORD}
    daemon = assert_verdicts(start, {
        "real": (redis, login, "up", "a quorum of sentinels names it"),
        "wrong-password": (redis, {**login, "sentinel_password": "sesame"}, "down",
                           "check health.sentinel_password"),
        "wrong-name": (redis, {**login, "master_name": "other"}, "down", "health.master_name"),
        "majority": (redis, {"sentinels": [yes, no, also]}, "up", ""),
        "half": (redis, {"sentinels": [yes, no]}, "down", f"sentinel 2: it names {HOST} port 1"),
        "minority": (redis, {"sentinels": [yes, no, dead]}, "down", "and 2 must"),
        "low-quorum": (redis, {"sentinels": [yes, no, dead], "quorum": 1}, "up", ""),
        "silent": (redis, {"sentinels": [silent, yes, also]}, "up", ""),
        "silent-and-lost": (redis, {"sentinels": [silent, no, dead]}, "down", "0 of 3"),
        "silent-decides": (redis, {"sentinels": [silent, yes], "timeout": "1s"}, "down",
                           "sentinel 1: timed out"),
        "names": (f"db.test:{port_of(redis)}", {"sentinels": [one, by_name]}, "up", ""),
        "one-vote": (redis, {"sentinels": [one, alias]}, "down", "the address of an earlier one"),
        "unresolved": (redis, {"sentinels": "none.test:1"}, "down", "cannot resolve its name"),
        "no-backend-login": (locked, {"sentinels": for_locked}, "up", ""),
        "demoted": (replica, {"sentinels": for_replica}, "down", "it is a replica"),
    }, {"dns": asking(dns)}, type="sentinel", master_name="mymaster", timeout="1h")
    assert_never_shown(daemon, "sesame")


def test_only_a_change_of_master_takes_a_backend_down_before_fall_checks(start, own, redis):
    changing, steady, failing = (own(Naming(HOST, port_of(redis))) for _ in range(3))
    asking_of = {name: {"type": "sentinel", "master_name": "m", "sentinels": sentinel.address}
                 for name, sentinel in [("changing", changing), ("steady", steady),
                                        ("failing", failing)]}
    checks = {**asking_of, "role": {"type": "redis", "role": "primary"}}
    daemon = start(pools_of({name: (redis, health) for name, health in checks.items()},
                            interval="50ms", fall=1000))
    for pool in checks:
        wait_for_reason(daemon, "up", "", pool)

    failing.stop()
    changing.master = [HOST, "1"]
    wait_for_reason(daemon, "down", "port 1", "changing")
    wait_for_more_checks(daemon, 2)
    wait_for_reason(daemon, "up", "", "failing")

    redis_cli(redis.address, "REPLICAOF", *map(str, parse_address(free_address())[1]))
    for pool in "role", "steady":
        wait_for_reason(daemon, "down", "it is a replica", pool)


def test_a_sentinel_is_asked_once_its_name_resolves(start, own, redis):
    sentinel, dns = own(Naming(HOST, port_of(redis))), own(Dns({}))
    health = {"type": "sentinel", "master_name": "m", "sentinels": f"one.test:{sentinel.port}"}
    daemon = start({**pools_of({"app": (redis, health)}, interval="20ms"), "dns": asking(dns)})
    wait_for_reason(daemon, "down", "cannot resolve its name")
    dns.zone["one.test"] = [HOST]
    wait_for_reason(daemon, "up", "")


def test_a_sentinel_check_speaks_tls_to_the_sentinels_and_the_backend(start, own, folder,
                                                                      authority):
    certificate = authority.issue("redis", HOST)

    def tls_on(address):
        return {"tls-port": address.split(":")[1], "tls-auth-clients": "no",
                "tls-cert-file": certificate.cert, "tls-key-file": certificate.key}.items()
    backend, sentinel = free_address(), free_address()
    own(Redis(folder, *(word for key, value in tls_on(backend) for word in (f"--{key}", value))))
    own(Sentinel(folder, backend, *(f"{key} {value}" for key, value in tls_on(sentinel))))
    assert_verdicts(start, {
        "known": (backend, {"tls": {"ca": str(authority.cert)}}, "up", ""),
        "unknown": (backend, {"tls": True}, "down", "TLS: "),
    }, type="sentinel", master_name="mymaster", sentinels=sentinel)


@pytest.mark.unsanitized
def test_clients_follow_a_failover_and_never_reach_the_old_master(recipe, own, folder):
    def start_redis(name, *options, address=None):
        return own(Redis(folder, "--dbfilename", name, "--repl-diskless-sync-delay", "0",
                         "--requirepass", PASSWORD, "--masterauth", PASSWORD, *options,
                         address=address))

    def say(address, *words):
        return redis_cli(address, "-a", PASSWORD, *words)
    redis1 = start_redis("redis1")
    redis2 = start_redis("redis2", *replica_of(redis1.address))
    wait_until(lambda: "master_link_status:up" in say(redis2.address, "INFO"))
    sentinels = [own(Sentinel(folder, redis1.address, f'sentinel auth-pass mymaster "{PASSWORD}"',
                              "sentinel down-after-milliseconds mymaster 1000",
                              "sentinel failover-timeout mymaster 2000", password="watchword"))
                 for _ in range(3)]
    for sentinel in sentinels:
        wait_until(lambda: sentinel.master()["num-other-sentinels"] == "2")
    address = free_address()
    daemon = recipe("sentinel.yaml", LISTEN=address, REDIS1=redis1.address, REDIS2=redis2.address,
                    REDIS_PASSWORD=PASSWORD, SENTINEL_PASSWORD="watchword",
                    **{f"SENTINEL{n}": each.address for n, each in enumerate(sentinels, 1)})
    wait_for_only(daemon, "master", "redis1")
    assert say(address, "SET", "key", "first") == "OK"
    wait_until(lambda: say(redis2.address, "GET", "key") == "first")

    redis1.stop()
    wait_for_only(daemon, "master", "redis2")
    assert say(address, "SET", "key", "second", "GET") == "first"

    # The old master comes back empty, and is a master until the sentinels notice it.
    for sentinel in sentinels:
        wait_until(lambda: sentinel.master()["port"] == str(port_of(redis2)))
    sentinels[0].stop()
    passed = daemon.backends("master")["redis1"]["checks_passed"]
    redis1 = start_redis("redis1", address=redis1.address)
    wait_for_more_checks(daemon, 5)
    assert say(redis1.address, "ROLE").startswith("master")
    assert daemon.backends("master")["redis1"]["checks_passed"] == passed
    assert say(address, "GET", "key") == "second"
