"""A Redis that closes connections, moves, or answers with errors."""
import contextlib
import itertools
import re
import socket
import threading

import pytest

from harness.net import HOST, connect, free_address, free_port, wait_until
from harness.programs import Redis, redis_cli
from harness.servers import Server
from harness.web import fetch, limited, statuses

NO_OUTAGE = {"up": True, "outages": 0}
ONE_OUTAGE = {"up": False, "outages": 1}
SLOTS = 16384


@pytest.fixture
def shared(start, apps):
    """Without Redis every request is refused, so a 200 shows that Redis was asked."""
    def start_sharing(address, extra=None, redis=None, workers=1, **limit):
        config = limited(apps("a"), **{"shared": True, "on_redis_failure": "reject",
                                       "rate": "1000/8000h", **limit})
        return start({**config, "workers": workers, **(extra or {}),
                      "redis": {"address": address, "timeout": "20s", **(redis or {})}})
    return start_sharing


def probes(redis):
    """Counts the daemon's connections to Redis, each of which loads the script once."""
    found = re.search(r"cmdstat_script(?:\|load)?:calls=(\d+)",
                      redis_cli(redis.address, "info", "commandstats"))
    return int(found[1]) if found else 0


def test_redis_closing_idle_connections_is_no_outage(shared, own, folder):
    redis = own(Redis(folder, "--timeout", "1"))
    daemon = shared(redis.address, workers=2)
    wait_until(lambda: probes(redis) >= 4)
    assert statuses(daemon, 4) == [200] * 4
    assert daemon.stats()["redis"] == NO_OUTAGE and "Redis" not in daemon.log


def test_requests_just_after_a_close_are_counted_in_redis(shared, redis):
    daemon = shared(redis.address, rate="5/8000h")
    for expected in [200] * 5 + [429]:
        assert fetch(daemon.address).status == expected
        redis_cli(redis.address, "client", "kill", "type", "normal")
    assert daemon.stats()["redis"] == NO_OUTAGE
    assert daemon.stats()["limits"]["each"]["redis_failures"] == 0


class ClosingRelay(Server):
    """Relays to Redis, but closes the connection at each of the next `cuts` charges."""

    def __init__(self, redis):
        self.redis = redis
        self.cuts = 0
        super().__init__()

    def serve(self, peer):
        with connect(self.redis.address) as redis:
            replies = threading.Thread(target=self.relay_replies, args=[redis, peer], daemon=True)
            replies.start()
            while data := peer.recv(1 << 16):
                if b":each:" in data and self.cuts > 0:
                    self.cuts -= 1
                    break
                redis.sendall(data)
            redis.shutdown(socket.SHUT_WR)
            replies.join()

    @staticmethod
    def relay_replies(redis, peer):
        with contextlib.suppress(OSError):
            while data := redis.recv(1 << 16):
                peer.sendall(data)


def test_a_call_that_crosses_a_close_is_sent_again(shared, redis, own):
    relay = own(ClosingRelay(redis))
    daemon = shared(relay.address, rate="2/8000h")
    assert statuses(daemon, 1) == [200]
    relay.cuts = 1
    assert statuses(daemon, 2) == [200, 429]
    assert daemon.stats()["redis"] == NO_OUTAGE


def test_a_close_at_every_call_is_one_outage(shared, redis, own):
    relay = own(ClosingRelay(redis))
    daemon = shared(relay.address)
    assert statuses(daemon, 1) == [200]
    relay.cuts = 1000
    wait_until(lambda: statuses(daemon, 1) == [429] and relay.cuts < 996)
    assert daemon.stats()["redis"] == ONE_OUTAGE


def assert_stays_down(daemon, redis):
    """Asserts that Redis stays marked down under traffic, over several new connections."""
    def connections():
        return int(re.search(r"total_connections_received:(\d+)",
                             redis_cli(redis.address, "info", "stats"))[1])
    first, looks = connections(), itertools.count(1)
    wait_until(lambda: statuses(daemon, 1) and connections() - next(looks) >= first + 2)
    assert daemon.stats()["redis"] == ONE_OUTAGE and "is up" not in daemon.log


def cluster_node(own, folder, name):
    bus = str(free_port())
    node = own(Redis(folder, "--cluster-enabled", "yes", "--cluster-port", bus,
                     "--cluster-config-file", f"{name}.conf", "--cluster-announce-ip", HOST))
    return node, bus


def wait_for_cluster(node):
    wait_until(lambda: "cluster_state:ok" in redis_cli(node.address, "cluster", "info"))


def test_a_cluster_node_that_lacks_some_keys_stays_down_until_it_has_them_all(shared, own, folder):
    (near, _), (far, bus) = (cluster_node(own, folder, name) for name in ["near", "far"])
    probe_slot = int(redis_cli(near.address, "cluster", "keyslot", "evenkeel:1:probe"))
    others = ["0", str(probe_slot - 1), str(probe_slot + 1), str(SLOTS - 1)]
    redis_cli(near.address, "cluster", "addslots", str(probe_slot))
    redis_cli(far.address, "cluster", "addslotsrange", *others)
    redis_cli(near.address, "cluster", "meet", *far.address.split(":"), bus)
    wait_for_cluster(near)
    daemon = shared(near.address)
    assert_stays_down(daemon, near)
    assert re.search("is down: MOVED .*Redis Cluster", daemon.log)

    far_id = redis_cli(far.address, "cluster", "myid")
    far.stop()
    redis_cli(near.address, "cluster", "forget", far_id)
    daemon.wait_for_log("is still down: CLUSTERDOWN .*Redis Cluster")
    redis_cli(near.address, "cluster", "addslotsrange", *others)
    wait_until(lambda: statuses(daemon, 1) == [200])
    assert daemon.stats()["redis"] == {"up": True, "outages": 1}


def key_of_the_limit(redis):
    return redis_cli(redis.address, "keys", "*each*")


@pytest.mark.parametrize("fault, cure, said", [
    pytest.param("replicaof 127.0.0.1 {port}", "replicaof no one", "READONLY .*a replica",
                 id="replica"),
    pytest.param("config set maxmemory 1", "config set maxmemory 0", "OOM .*reached its maxmemory",
                 id="full"),
    pytest.param("config set min-replicas-to-write 1", "config set min-replicas-to-write 0",
                 "NOREPLICAS .*until its replicas", id="too few replicas"),
    pytest.param("acl setuser default -evalsha", "acl setuser default +evalsha",
                 "NOPERM .*redis.user", id="command forbidden"),
    pytest.param("acl setuser default resetkeys ~*probe", "acl setuser default allkeys",
                 "NOPERM .*redis.prefix", id="keys forbidden"),
    pytest.param("rename other {key}", "rename saved {key}", "WRONGTYPE .*redis.prefix",
                 id="key overwritten")])
def test_an_error_is_explained_and_is_one_outage(shared, redis, fault, cure, said):
    daemon = shared(redis.address, rate="3/8000h")
    assert statuses(daemon, 1) == [200]
    values = {"key": key_of_the_limit(redis), "port": free_port()}
    redis_cli(redis.address, "copy", values["key"], "saved")
    redis_cli(redis.address, "set", "other", "text")
    redis_cli(redis.address, *fault.format(**values).split())
    assert_stays_down(daemon, redis)
    assert re.search(f"is down: {said}", daemon.log)
    redis_cli(redis.address, *cure.format(**values).split())
    daemon.wait_for_log("is up")
    assert statuses(daemon, 3) == [200, 200, 429]


def test_a_failed_call_is_forgotten_with_its_limit(shared, redis):
    daemon = shared(redis.address)
    statuses(daemon, 1)
    redis_cli(redis.address, "set", key_of_the_limit(redis), "text")
    assert_stays_down(daemon, redis)
    daemon.config["limits"]["each"]["algorithm"] = "fixed_window"
    daemon.reload()
    wait_until(lambda: statuses(daemon, 1) == [200])


def test_a_new_cause_within_an_outage_is_logged_once(shared, own, folder):
    address = free_address()
    daemon = shared(address, workers=2)
    daemon.wait_for_log("is down: Connection refused")
    own(Redis(folder, "--requirepass", "secret", address=address))
    daemon.wait_for_log("is still down: NOAUTH .*set redis.password")
    wait_until(lambda: re.search(r"errorstat_NOAUTH:count=\d\d", redis_cli(
        address, "-a", "secret", "info", "errorstats")))
    assert daemon.log.count("NOAUTH") == 1 and daemon.stats()["redis"] == ONE_OUTAGE


def test_a_redis_that_is_loading_is_named_and_then_used(shared, own, folder, redis):
    redis_cli(redis.address, "eval", "for i = 1, 5000 do redis.call('set', i, i) end", "0")
    redis_cli(redis.address, "save")
    redis.stop()
    own(Redis(folder, "--key-load-delay", "5000", "--loading-process-events-interval-bytes", "1024",
              address=redis.address))
    daemon = shared(redis.address)
    daemon.wait_for_log("is down: LOADING .*still starting")
    redis_cli(redis.address, "config", "set", "key-load-delay", "0")
    wait_until(lambda: statuses(daemon, 1) == [200])
    assert daemon.stats()["redis"] == {"up": True, "outages": 1}


def test_an_error_that_quotes_the_password_is_cut(shared, own, folder):
    redis = own(Redis(folder, "--rename-command", "AUTH", ""))
    daemon = shared(redis.address, redis={"password": "hunter2"})
    daemon.wait_for_log("is down: ERR unknown command")
    assert "hunter2" not in daemon.log
