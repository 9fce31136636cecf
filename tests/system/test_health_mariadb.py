"""The mysql check against real MariaDB servers, and the recipe that uses it."""
import pytest

from harness.checks import (assert_never_shown, assert_verdicts, pools_of, wait_for_more_checks,
                            wait_for_reason)
from harness.daemon import wait_for_only
from harness.mariadb import Client, MariaDb, install, sql
from harness.net import HOST, free_address, wait_until
from harness.tls import Certificate

pytestmark = [pytest.mark.unsanitized, pytest.mark.xdist_group("mariadb")]

NODE = "SELECT @@server_id"
LOGIN = {"type": "mysql", "user": "evenkeel", "password": "sesame"}


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    return install(tmp_path_factory.mktemp("mariadb") / "data")


@pytest.fixture(scope="module")
def authority(tmp_path_factory):
    return Certificate(tmp_path_factory.mktemp("authority"), "authority")


@pytest.fixture(scope="module")
def server(installed, authority):
    certificate = authority.issue("server", HOST)
    server = MariaDb(installed, 1, f"--ssl-cert={certificate.cert}", f"--ssl-key={certificate.key}",
                     "--plugin-load-add=auth_ed25519", "--max-connections=30")
    try:
        server.run("""CREATE USER encrypted IDENTIFIED BY 'sesame' REQUIRE SSL;
                      CREATE USER edwards IDENTIFIED VIA ed25519 USING PASSWORD('sesame');
                      CREATE USER switching IDENTIFIED VIA unix_socket
                          OR mysql_native_password USING PASSWORD('sesame')""")
        yield server
    finally:
        server.stop()


def test_checks_leave_no_trace_on_the_server_even_if_the_role_is_wrong(start, server, authority):
    tls = {"ca": str(authority.cert)}
    aborted, log = server.count_aborted(), server.log
    daemon = assert_verdicts(start, {
        "any": (server, LOGIN, "up", "signed in"),
        "primary": (server, {**LOGIN, "role": "primary"}, "up", "it is a primary"),
        "replica": (server, {**LOGIN, "role": "replica"}, "down", "read_only is off"),
        "database": (server, {"type": "mysql", "user": "app", "database": "shop"}, "up", ""),
        "switch": (server, {**LOGIN, "user": "switching"}, "up", ""),
        "socket": (server.socket, LOGIN, "up", ""),
        "tls": (server, {**LOGIN, "user": "encrypted", "tls": tls}, "up", ""),
        "tls-replica": (server, {**LOGIN, "role": "replica", "tls": tls}, "down", "a primary"),
    }, interval="50ms")
    wait_for_more_checks(daemon, 5)
    for name in "primary", "replica", "primary", "replica":
        for pool in daemon.config["pools"].values():
            pool["health"]["role"] = name
        daemon.reload()
    wait_for_more_checks(daemon, 2)
    assert (server.count_aborted(), server.log) == (aborted, log)
    assert_never_shown(daemon, "sesame")


def test_a_refused_login_names_its_cause(start, server):
    daemon = assert_verdicts(start, {
        "password": (server, {**LOGIN, "password": "not-sesame"}, "down",
                     "(using password: YES); check health.user and health.password"),
        "database": (server, {**LOGIN, "database": "shop"}, "down", "to database 'shop'"),
        "plugin": (server, {**LOGIN, "user": "edwards"}, "down", "the plugin 'client_ed25519'"),
        "needs-tls": (server, {**LOGIN, "user": "encrypted"}, "down", "error 1045"),
        "unknown-ca": (server, {**LOGIN, "tls": True}, "down", "TLS: "),
        "no-user": (server, {"type": "mysql"}, "up", ""),
    })
    assert_never_shown(daemon, "sesame")


def test_a_full_server_says_so(start, server, own):
    administrator = own(Client(server.socket, "root"))
    assert administrator.ask("SET GLOBAL max_connections = 10; SELECT 1") == "1"
    for _ in range(10):
        assert own(Client(server.socket, "root")).ask("SELECT 1") == "1"
    daemon = start(pools_of({"app": (server, LOGIN)}, interval="50ms"))
    wait_for_reason(daemon, "down", "error 1040: Too many connections")
    assert administrator.ask("SET GLOBAL max_connections = 30; SELECT 1") == "1"
    wait_for_reason(daemon, "up", "signed in")


def test_clients_follow_the_primary_through_a_switch_and_a_crash(recipe, own, installed):
    db1, db2 = own(MariaDb(installed, 1)), own(MariaDb(installed, 2))
    db2.follow(db1)
    writes, reads = free_address(), free_address()
    daemon = recipe("mariadb.yaml", WRITES=writes, READS=reads, DB1=db1.address, DB2=db2.address,
                    DB_PASSWORD="sesame")
    assert (sql(writes, NODE), sql(reads, NODE)) == ("1", "2")
    assert sql(writes, "CREATE TABLE shop.notes AS SELECT 1 AS note") == ""
    wait_until(lambda: sql(reads, "SELECT * FROM shop.notes") == "1")
    wait_for_more_checks(daemon, 3)
    assert db1.count_aborted() == db2.count_aborted() == (0, 0)

    writer = own(Client(writes))
    assert writer.ask(NODE) == "1"
    db1.run("SET GLOBAL read_only = ON")
    wait_for_only(daemon, "primary")
    wait_until(lambda: daemon.listener("writes")["active"] == 0, "the writer to be cut off")
    assert writer.ask(NODE) is None and sql(writes, NODE) is None
    db2.promote()
    db1.follow(db2)
    wait_for_only(daemon, "primary", "db2")
    wait_for_only(daemon, "replicas", "db1")
    assert sql(writes, f"INSERT INTO shop.notes VALUES (2); {NODE}") == "2"
    wait_until(lambda: sql(reads, "SELECT SUM(note), @@server_id FROM shop.notes") == "3\t1")

    db2.crash()
    wait_for_only(daemon, "primary")
    db1.promote()
    wait_for_only(daemon, "primary", "db1")
    wait_for_only(daemon, "replicas")
    assert sql(writes, "INSERT INTO shop.notes VALUES (3)") == ""
    assert sql(reads, "SELECT SUM(note) FROM shop.notes") == "6"
