"""The daemon with all that it depends on, and the things that happen to them."""
import os
import pathlib
import signal
import sys
import time

from harness.cache import cache_stats
from harness.daemon import Daemon
from harness.dns import SERVFAIL, Dns
from harness.net import connect, free_address, free_port, wait_until
from harness.programs import Process, Redis
from harness.tls import Certificate, tls_of
from harness.web import ask
from soak.payload import version_of

BACKEND_HOSTS = [f"127.63.{os.getpid() % 256}.{number}" for number in (1, 2, 3)]
PICKERS = ["round_robin", "smooth_wrr", "random", "least_load", "p2c", "ketama", "rendezvous"]
METERS = ["token_bucket", "fixed_window", "sliding_window"]
DISKS = [{}, {"disk_size": "2MiB"}, {"disk_size": "64MiB"}]

# For this many seconds after a fault, a request may still fail on a connection that it broke.
AFTERMATH = 1.0


class World:
    def __init__(self, folder, own, random):
        self.folder, self.own, self.random = folder, own, random
        self.port = free_port() % 1000 * 3 + 5000
        self.binds = {name: free_address() for name in ("web", "https", "tcp")}
        self.faults = []
        self.purged_version = 0
        (folder / "version").touch()
        self.authority = Certificate(folder, "authority")
        self.sites = [self.authority.for_localhost(label) for label in "ab"]
        self.trust = self.authority.client_context()
        self.trust_for_h2 = self.authority.client_context(alpn=["h2"])
        self.backends = [self.start_backend(host) for host in BACKEND_HOSTS]
        self.redis = own(Redis(folder))
        self.dns = own(Dns({"app.test": list(BACKEND_HOSTS)}))
        self.first_config = self.random_config
        self.daemon = own(Daemon(folder, dict(self.first_config)))

    def start_backend(self, host):
        return self.own(Process(f"{host}:{self.port + 2}", [
            sys.executable, pathlib.Path(__file__).with_name("backend.py"), self.folder, host,
            str(self.port)]))

    def random_pool(self, offset, **settings):
        choice, port = self.random.choice, self.port + offset
        listed = [{"address": f"{host}:{port}", "weight": choice([1, 1, 5])}
                  for host in self.random.sample(BACKEND_HOSTS, choice([2, 3]))]
        pool = {"backends": choice([listed, [f"app.test:{port}"]]), "balance": choice(PICKERS),
                "max_idle": choice([0, 2, 100]), "timeouts": {"idle": "500ms", "connect": "10s"},
                "passive_health": {"backoff": "50ms", "max_backoff": "200ms"}, **settings}
        if choice([True, False]):
            pool["health"] = {"interval": "100ms", "timeout": "10s", "rise": 1}
        return pool

    @property
    def random_config(self):
        choice = self.random.choice
        http = {"mode": "http", "pool": "app", "limits": "each", "routes": [
            {"match": {"path": "/h2"}, "pool": "h2"},
            {"match": {"path": "/filler/**"}, "respond": {"body": "ok"}},
            {"match": {"path": "/cached/**"}, "cache": "edge",
             "compress": choice(["gzip", "off"])}]}
        return {
            "workers": 3, "state_file": "state", "access_log": {"path": "/dev/null"},
            "admin": {"socket": "admin.sock"}, "dns": {"servers": self.dns.address},
            "redis": self.redis.address,
            "caches": {"edge": {"size": choice(["1MiB", "8MiB"]), "dir": "cache",
                                **choice(DISKS)}},
            "limits": {"each": {"rate": "1000000/s", "key": choice(["global", "client_ip"]),
                                "algorithm": choice(METERS), "shared": choice([True, False])}},
            "listeners": {
                "web": {"bind": self.binds["web"], **http},
                "https": {"bind": self.binds["https"], **http, "tls": tls_of(choice(self.sites))},
                "tcp": {"bind": self.binds["tcp"], "pool": "echo"}},
            "pools": {"app": self.random_pool(0), "echo": self.random_pool(1),
                      "h2": self.random_pool(2, protocol="http2")}}

    def is_explained(self, began, ended):
        return any(start <= ended and began <= end + AFTERMATH for start, end in self.faults)

    def upset_backend(self, upset):
        """Kills or resets a backend, and notes when. No other event is allowed to fail a
        request."""
        span = [time.monotonic(), float("inf")]
        self.faults.append(span)
        upset(self.random.randrange(len(self.backends)))
        span[1] = time.monotonic()

    def linger(self):
        time.sleep(self.random.uniform(0.05, 0.6))

    def freeze(self, process):
        process.send_signal(signal.SIGSTOP)
        self.linger()
        process.send_signal(signal.SIGCONT)

    def reload(self):
        self.daemon.config = self.random_config
        self.daemon.reload()

    def reload_a_bad_file(self):
        self.daemon.path.write_text("listeners: [")
        assert "refused" in self.daemon.ask("reload")

    def upgrade(self):
        reply = self.daemon.upgrade()
        assert reply.startswith("upgraded"), reply

    def purge(self):
        with open(self.folder / "version", "a") as file:
            file.write(".")
        what = self.random.choice(["all", "tag all", "prefix http://test/cached/"])
        assert self.daemon.ask(f"cache purge edge {what}").startswith("purged")
        self.purged_version = version_of(self.folder)

    def kill_backend(self):
        def upset(index):
            self.backends[index].stop()
            self.linger()
            self.backends[index] = self.start_backend(BACKEND_HOSTS[index])
        self.upset_backend(upset)

    def reset_backend(self):
        self.upset_backend(lambda index: self.backends[index].process.send_signal(signal.SIGUSR1))

    def freeze_backend(self):
        self.freeze(self.random.choice(self.backends).process)

    def kill_redis(self):
        self.redis.stop()
        self.linger()
        self.redis = self.own(Redis(self.folder, address=self.redis.address))

    def freeze_redis(self):
        self.freeze(self.redis.process)

    def break_dns(self):
        self.dns.fault = self.random.choice([SERVFAIL, "silent"])
        self.linger()
        self.dns.fault = None

    def change_dns(self):
        self.dns.zone["app.test"] = self.random.sample(BACKEND_HOSTS, self.random.choice([2, 3]))
        self.dns.questions.clear()

    def fill_log_buffers(self):
        """Fills each worker's 2 MiB of log buffer, which would otherwise become resident slowly
        and look like a leak."""
        for _ in range(60):
            with connect(self.binds["web"]) as client:
                for _ in range(40):
                    assert ask(client, "/filler/" + "x" * 4000,
                               headers={"User-Agent": "x" * 4000}).text == "ok"

    def come_to_rest(self):
        """Restores the first configuration and waits until the daemon is idle.

        Returns its number of descriptors and its resident bytes.
        """
        self.dns.zone["app.test"] = list(BACKEND_HOSTS)
        self.daemon.config = dict(self.first_config)
        self.daemon.reload()
        self.fill_log_buffers()
        wait_until(lambda: not any(gauges(self.daemon.stats())), "every gauge to be zero")
        self.purge()
        self.daemon.reload()
        wait_until(lambda: self.daemon.stats()["generations_alive"] == 1)
        wait_until(lambda: not any(cache_stats(self.daemon)[gauge] for gauge in (
            "objects", "disk_objects", "disk_unwritten")), "an empty cache")
        process = pathlib.Path(f"/proc/{self.daemon.stats()['pid']}")
        time.sleep(1)  # idle connections to backends last half of that
        descriptors = min(count_descriptors(process) for _ in range(50))
        status = (process / "status").read_text()
        return descriptors, int(status.partition("RssAnon:")[2].split()[0]) * 1024


def gauges(stats):
    yield from (each["active"] for each in [*stats["listeners"].values(), *stats["workers"]])
    yield from (each["waiting"] for each in stats["limits"].values())
    for pool in stats["pools"].values():
        yield pool["queued"]
        yield from (each["active"] for each in pool["backends"].values())


def count_descriptors(process):
    """Counts descriptors other than the pipes that workers keep for splicing.

    Health checks open sockets briefly, so the caller takes the least of several counts.
    """
    time.sleep(0.003)
    return sum(not link.is_fifo() for link in (process / "fd").iterdir())
