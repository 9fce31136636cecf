"""The recipes in conf/, run as they are published, in front of the real servers."""
import subprocess
import threading

import pytest

from harness.daemon import BINARY, ROOT, wait_for_only
from harness.net import HOST, PATIENCE, connect, free_address, parse_address, read_line, wait_until
from harness.postgres import Patroni, Postgres, Psql, psql
from harness.programs import Nginx, Redis, Wrk, redis_cli
from harness.servers import http_answer
from harness.web import fetch, read_response, request_bytes

NODE = "SHOW cluster_name"
SERVERS = ["one", "two", "three"]


@pytest.mark.parametrize("old_primary", ["keeps running", "crashes"])
@pytest.mark.unsanitized
def test_psql_follows_the_primary(recipe, own, old_primary):
    pg1 = own(Postgres("pg1"))
    pg2 = own(Postgres("pg2", primary=pg1))
    api1, api2 = own(Patroni(pg1)), own(Patroni(pg2))
    writes, reads = free_address(), free_address()
    daemon = recipe("patroni.yaml", WRITES=writes, READS=reads, PG1=pg1.address, PG2=pg2.address,
                    PG1_API_PORT=str(api1.port), PG2_API_PORT=str(api2.port))
    writer, reader = own(Psql(writes)), own(Psql(reads))
    assert (writer.ask(NODE), reader.ask(NODE)) == ("pg1", "pg2")
    assert psql(writes, "CREATE TABLE notes AS SELECT 'before' AS note") == ""
    wait_until(lambda: reader.ask("SELECT to_regclass('notes')"), "the table to be replicated")

    api2.is_lagging = True
    wait_for_only(daemon, "replicas")
    assert (psql(reads, NODE), reader.ask(NODE)) == ("pg1", "pg2")
    api2.is_lagging = False
    wait_for_only(daemon, "replicas", "pg2")

    if old_primary == "crashes":
        pg1.crash()
    api1.is_leader = False
    wait_for_only(daemon, "primary")
    wait_until(lambda: daemon.listener("writes")["active"] == 0, "the writer to be cut off")
    assert writer.ask(NODE) is None and psql(writes, NODE) is None
    assert psql(pg1.address, NODE) == (None if old_primary == "crashes" else "pg1")

    pg2.promote()
    api2.is_leader = True
    wait_for_only(daemon, "primary", "pg2")
    wait_for_only(daemon, "replicas")
    assert psql(writes, NODE) == psql(reads, NODE) == "pg2"
    assert psql(writes, "INSERT INTO notes VALUES ('after')") == ""
    assert reader.ask("SELECT string_agg(note, ' ') FROM notes") == "before after"


@pytest.mark.parametrize("password", ["", "sesame"])
def test_redis_clients_follow_the_master(recipe, own, folder, password):
    def start_redis(name, *options):
        return own(Redis(folder, "--dbfilename", name, "--repl-diskless-sync-delay", "0",
                         "--requirepass", password, "--masterauth", password,
                         "--replica-announce-ip", HOST, *options))

    def say(address, *words):
        return redis_cli(address, *(["-a", password] if password else []), *words)

    def wait_for_replica(replica, value):
        wait_until(lambda: "master_link_status:up" in say(replica.address, "INFO", "replication")
                   and say(replica.address, "GET", "key") == value, "the replica to catch up")
    redis1 = start_redis("redis1")
    redis2 = start_redis("redis2", "--replicaof", *map(str, parse_address(redis1.address)[1]))
    address = free_address()
    daemon = recipe("redis.yaml", LISTEN=address, REDIS1=redis1.address, REDIS2=redis2.address,
                    REDIS_PASSWORD=password)
    wait_for_only(daemon, "master", "redis1")
    client = own(connect(address))
    client.sendall(f"AUTH default {password or 'none'}\r\nSET key first\r\n".encode())
    assert [read_line(client), read_line(client)] == ["+OK", "+OK"]
    wait_for_replica(redis2, "first")

    # A planned switch: the old master lives on, so it is not what hangs up.
    assert say(redis1.address, "FAILOVER") == "OK"
    with pytest.raises(ConnectionResetError):
        client.recv(1)
    wait_for_only(daemon, "master", "redis2")
    assert say(address, "SET", "key", "second", "GET") == "first"
    wait_for_replica(redis1, "second")

    redis2.stop()
    wait_for_only(daemon, "master")
    assert say(redis1.address, "REPLICAOF", "NO", "ONE") == "OK"
    wait_for_only(daemon, "master", "redis1")
    assert say(address, "SET", "key", "third", "GET") == "second"


def deploy_variables(servers):
    return dict(zip(["APP1", "APP2", "APP3", "CANARY"], (each.address for each in servers)))


class Site:
    """Four nginx servers behind deploy.yaml, under a load that includes what cannot be retried."""

    def __init__(self, recipe, own, folder):
        self.own, self.folder = own, folder
        self.address = free_address()
        self.servers = {name: self.release("old") for name in [*SERVERS, "canary"]}
        self.daemon = recipe("deploy.yaml", LISTEN=self.address,
                             **deploy_variables(self.servers.values()))
        post = folder / "post.lua"
        post.write_text('wrk.method = "POST"; wrk.body = "order"')
        self.loads = [own(Wrk(self.address, connections=4, script=post)),
                      own(Wrk(self.address, connections=2, keep_alive=False))]

    def release(self, version, address=None):
        return self.own(Nginx(self.folder, f"return 200 {version};", address))

    def backend(self, *words):
        result = self.daemon.command("backend", *words)
        assert result.returncode == 0, result.stderr

    def wait_for_traffic(self, pool, name):
        def picks():
            return self.daemon.backends(pool)[name]["picks"]
        goal = picks() + 20
        wait_until(lambda: picks() >= goal, f"requests to reach {name}")

    def replace(self, pool, name):
        self.backend(pool, name, "drain", "--wait")
        self.servers[name].stop()
        self.servers[name] = self.release("new", self.servers[name].address)
        self.backend(pool, name, "enable")
        self.daemon.wait_for_state(name, "up", pool)

    def give_canary(self, percent):
        published = (ROOT / "conf/deploy.yaml").read_text()
        (self.folder / "deploy.yaml").write_text(published.replace(
            "{app: 100, canary: 0}", f"{{app: {100 - percent}, canary: {percent}}}"))
        self.daemon.reload()

    def users_on_new(self):
        return {user for user in range(100)
                if fetch(self.address, headers={"Cookie": f"session={user}"}).text == "new"}

    def assert_nothing_failed(self):
        for load in self.loads:
            load.finish()
        for pool in "app", "canary":
            assert not any(each["failures"] for each in self.daemon.backends(pool).values())


@pytest.fixture
def site(recipe, own, folder):
    return Site(recipe, own, folder)


def test_a_rolling_deploy_fails_no_request(site):
    assert not site.users_on_new()
    for name in SERVERS:
        site.wait_for_traffic("app", name)
        site.replace("app", name)
        site.wait_for_traffic("app", name)
    assert len(site.users_on_new()) == 100
    site.assert_nothing_failed()


def test_a_canary_is_previewed_widened_and_withdrawn_with_no_failed_request(site):
    site.replace("canary", "canary")
    assert fetch(site.address, headers={"X-Canary": "always"}).text == "new"
    assert not site.users_on_new()

    site.give_canary(10)
    site.wait_for_traffic("canary", "canary")
    few = site.users_on_new()
    assert 3 <= len(few) <= 20 and site.users_on_new() == few
    site.give_canary(50)
    many = site.users_on_new()
    assert 35 <= len(many) <= 65 and few < many

    site.backend("canary", "canary", "drain", "--wait")
    site.servers["canary"].stop()
    assert not site.users_on_new()
    site.assert_nothing_failed()


def test_a_drain_waits_for_a_slow_post_and_outlasts_a_restart(recipe, apps, own):
    servers = apps([*SERVERS, "canary"])
    address, may_answer = free_address(), threading.Event()

    def answer(request):
        if request.method == "POST":
            may_answer.wait(PATIENCE)
        return http_answer()
    for server in servers:
        server.answer = answer
    daemon = recipe("deploy.yaml", LISTEN=address, **deploy_variables(servers))
    client = own(connect(address))
    client.sendall(request_bytes(method="POST", body=b"order"))
    busy, = wait_until(lambda: [server.name for server in servers
                                if any(each.method == "POST" for each in server.requests)])
    with subprocess.Popen([BINARY, "backend", "-s", daemon.socket, "app", busy, "drain", "--wait"],
                          stdout=subprocess.DEVNULL) as waiting:
        daemon.wait_for_state(busy, "draining")
        daemon.wait_for_checks(busy, 2)
        assert waiting.poll() is None
        may_answer.set()
        assert read_response(client).status == 200 and waiting.wait(PATIENCE) == 0
    daemon.stop()
    daemon = recipe("deploy.yaml", LISTEN=address, **deploy_variables(servers))
    assert daemon.backends()[busy]["state"] == "draining"
