"""The postgres check against real PostgreSQL servers, and the recipe that uses it."""
import pytest

from harness.checks import (assert_never_shown, assert_verdicts, pools_of, wait_for_more_checks,
                            wait_for_reason)
from harness.daemon import wait_for_only
from harness.net import HOST, free_address, wait_until
from harness.postgres import Postgres, Psql, psql
from harness.tls import Certificate

pytestmark = [pytest.mark.unsanitized, pytest.mark.xdist_group("postgres")]

NODE = "SHOW cluster_name"
HBA = ["host all evenkeel 127.0.0.0/8 scram-sha-256",
       "host all hashed 127.0.0.0/8 md5",
       "host all plain 127.0.0.0/8 password",
       "hostssl all encrypted 127.0.0.0/8 scram-sha-256",
       "host all encrypted 127.0.0.0/8 reject"]
LOGIN = {"type": "postgres", "user": "evenkeel", "password": "sesame"}
MAX_CONNECTIONS = 20


@pytest.fixture(scope="module")
def authority(tmp_path_factory):
    return Certificate(tmp_path_factory.mktemp("authority"), "authority")


@pytest.fixture(scope="module")
def server(authority):
    server = Postgres("pg1", hba=HBA, certificate=authority.issue("server", HOST), autovacuum="off",
                      max_connections=MAX_CONNECTIONS, superuser_reserved_connections=0)
    try:
        assert psql(server.address, """
            CREATE USER evenkeel PASSWORD 'sesame'; CREATE USER plain PASSWORD 'sesame';
            CREATE USER encrypted PASSWORD 'sesame';
            SET password_encryption = md5; CREATE USER hashed PASSWORD 'sesame'""") == ""
        yield server
    finally:
        server.stop()


def test_checks_leave_nothing_in_the_log_even_if_the_role_is_wrong(start, server, authority):
    tls = {"ca": str(authority.cert)}
    log = server.log
    daemon = assert_verdicts(start, {
        "scram": (server, LOGIN, "up", "signed in"),
        "md5": (server, {**LOGIN, "user": "hashed", "role": "primary"}, "up", "it is a primary"),
        "password": (server, {**LOGIN, "user": "plain", "database": "template1"}, "up", "signed"),
        "trust": (server, {"type": "postgres"}, "up", "signed in"),
        "replica": (server, {**LOGIN, "role": "replica"}, "down", "it is a primary"),
        "tls": (server, {**LOGIN, "user": "encrypted", "tls": tls}, "up", "signed in"),
        "tls-replica": (server, {**LOGIN, "role": "replica", "tls": tls}, "down", "a primary"),
        "no-login": (server, {**LOGIN, "password": ""}, "up", "it accepts connections"),
        "no-password": (server, {**LOGIN, "password": "", "role": "primary"}, "down",
                        "set health.password"),
    }, interval="200ms")
    wait_for_more_checks(daemon, 3)
    assert server.log == log
    assert psql(server.address, "SELECT sum(sessions_abandoned) FROM pg_stat_database") == "0"
    assert_never_shown(daemon, "sesame")


def test_a_refused_login_names_its_cause(start, server):
    wrong = {**LOGIN, "password": "not-sesame"}
    daemon = assert_verdicts(start, {
        "scram": (server, wrong, "down",
                  'failed for user "evenkeel"; check health.user and health.password'),
        "md5": (server, {**wrong, "user": "hashed"}, "down", "password authentication failed"),
        "database": (server, {**LOGIN, "database": "shop"}, "down", '"shop" does not exist'),
        "needs-tls": (server, {**LOGIN, "user": "encrypted"}, "down", "pg_hba.conf rejects"),
        "unknown-ca": (server, {**LOGIN, "tls": True}, "down", "TLS: "),
    })
    assert_never_shown(daemon, "sesame")


def test_a_full_server_says_so(start, server, own):
    clients = [own(Psql(server.address)) for _ in range(MAX_CONNECTIONS)]
    assert all(client.ask("SELECT 1") for client in clients)
    daemon = start(pools_of({"app": (server, LOGIN)}, interval="100ms"))
    wait_for_reason(daemon, "down", "too many clients")
    clients[0].stop()
    wait_for_reason(daemon, "up", "signed in")


def test_psql_follows_the_primary_after_a_crash(recipe, own):
    pg1 = own(Postgres("pg1", hba=HBA))
    assert psql(pg1.address, "CREATE USER evenkeel PASSWORD 'sesame'") == ""
    pg2 = own(Postgres("pg2", primary=pg1))
    writes, reads = free_address(), free_address()
    daemon = recipe("postgres.yaml", WRITES=writes, READS=reads, PG1=pg1.address, PG2=pg2.address,
                    DB_PASSWORD="sesame", CHECK_INTERVAL="150ms")
    reader = own(Psql(reads))
    assert (psql(writes, NODE), reader.ask(NODE)) == ("pg1", "pg2")
    assert psql(writes, "CREATE TABLE notes AS SELECT 'before' AS note") == ""
    wait_until(lambda: reader.ask("SELECT to_regclass('notes')"), "the table to be replicated")

    pg1.crash()
    wait_for_only(daemon, "primary")
    assert psql(writes, NODE) is None
    pg2.promote()
    wait_for_only(daemon, "primary", "pg2")
    wait_for_only(daemon, "replicas")
    assert psql(writes, NODE) == psql(reads, NODE) == "pg2"
    assert psql(writes, "INSERT INTO notes VALUES ('after')") == ""
    assert reader.ask("SELECT string_agg(note, ' ') FROM notes") == "before after"
