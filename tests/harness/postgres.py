"""Real PostgreSQL servers and psql, and a stand-in for Patroni's REST API."""
import contextlib
import os
import pathlib
import shutil
import signal
import subprocess
import tempfile

from .daemon import NOBODY
from .net import PATIENCE, free_address, parse_address, wait_until
from .servers import Server, http_answer, read_head

USER = "postgres"

# None of the caller's PG* variables, which could lead to another server.
ENVIRONMENT = {"LC_ALL": "C", "PGUSER": USER, "PGDATABASE": "postgres", "PGSSLMODE": "disable",
               "PGGSSENCMODE": "disable", "PGCONNECT_TIMEOUT": str(PATIENCE)}


def tool(name):
    """Finds a PostgreSQL program. Debian keeps them off the path, in a folder for each version."""
    found = list(pathlib.Path("/usr/lib/postgresql").glob("*/bin/postgres"))
    assert found, "PostgreSQL is not installed; scripts/test installs it"
    return max(found, key=lambda path: float(path.parts[-3])).with_name(name)


def reach(address):
    host, port = parse_address(address)[1]
    return ["-h", host, "-p", str(port), "--no-password"]


def psql_command(address):
    return [tool("psql"), *reach(address), "--no-psqlrc", "--quiet", "--no-align", "--tuples-only",
            "--set=ON_ERROR_STOP=1"]


def psql(address, statement):
    """Runs a query on a new connection. Returns its result, or None if psql cannot connect."""
    result = subprocess.run([*psql_command(address), "-c", statement], env=ENVIRONMENT, text=True,
                            capture_output=True, timeout=PATIENCE)
    assert result.returncode in (0, 2), result.stderr
    return result.stdout.strip() if result.returncode == 0 else None


class Psql:
    """One connection to PostgreSQL. psql reads from a pipe, so it exits instead of reconnecting."""

    def __init__(self, address):
        self.process = subprocess.Popen(psql_command(address), env=ENVIRONMENT, text=True,
                                        stdin=subprocess.PIPE, stdout=subprocess.PIPE)

    def ask(self, query):
        """Returns the query's one row, or None if the connection is lost."""
        print(f"{query};", file=self.process.stdin, flush=True)
        line = self.process.stdout.readline()
        return line.strip() if line else None

    def stop(self):
        self.process.kill()
        self.process.wait()
        self.process.stdin.close()
        self.process.stdout.close()


class Postgres:
    """A new database, or a streaming replica of `primary`. `SHOW cluster_name` gives its name.

    `hba` has lines for the top of pg_hba.conf. With a `certificate`, the server offers TLS.
    """

    def __init__(self, name="postgres", primary=None, hba=(), certificate=None, **settings):
        self.address = free_address()
        self.process = None
        # PostgreSQL refuses to run as root, and no other user can enter the test's folder.
        self._data = pathlib.Path(tempfile.mkdtemp(prefix="ek-pg"))
        self._options = {"env": ENVIRONMENT, "cwd": "/"}
        if os.geteuid() == 0:
            os.chown(self._data, NOBODY, NOBODY)
            self._options.update(user=NOBODY, group=NOBODY, extra_groups=[])
        with contextlib.ExitStack() as on_failure:
            on_failure.callback(self.stop)
            self._create(primary, hba)
            self._start({"cluster_name": name, **self._add_certificate(certificate), **settings})
            on_failure.pop_all()

    def _run(self, name, *arguments):
        subprocess.run([tool(name), "-D", self._data, "--no-sync", *arguments], check=True,
                       stdout=subprocess.DEVNULL, timeout=PATIENCE, **self._options)

    def _create(self, primary, hba):
        if primary:
            self._run("pg_basebackup", *reach(primary.address), "--write-recovery-conf",
                      "--checkpoint=fast")
            (self._data / "server.log").unlink()
            return
        self._run("initdb", "--auth=trust", f"--username={USER}", "--wal-segsize=1")
        (self._data / "pg_hba.conf").write_text(
            "\n".join([*hba, "host all,replication all 127.0.0.0/8 trust\n"]))

    def _add_certificate(self, certificate):
        if not certificate:
            return {}
        for source, name in (certificate.cert, "server.crt"), (certificate.key, "server.key"):
            os.chown(shutil.copy(source, self._data / name), self._data.stat().st_uid, -1)
        return {"ssl": "on"}

    def _start(self, settings):
        host, port = parse_address(self.address)[1]
        settings = {"listen_addresses": host, "port": port, "unix_socket_directories": "",
                    "fsync": "off", "shared_buffers": "8MB", "dynamic_shared_memory_type": "mmap",
                    "wal_keep_size": "16MB", **settings}
        with open(self._data / "server.log", "w") as log:
            self.process = subprocess.Popen(
                [tool("postgres"), "-D", self._data,
                 *(f"--{key}={value}" for key, value in settings.items())],
                stderr=log, **self._options)

        def answers():
            assert self.is_running, f"PostgreSQL exited:\n{self.log}"
            return psql(self.address, "SELECT 1")
        wait_until(answers, "PostgreSQL to answer")

    @property
    def log(self):
        return (self._data / "server.log").read_text()

    @property
    def is_running(self):
        return self.process is not None and self.process.poll() is None

    @property
    def is_replica(self):
        return (self._data / "standby.signal").exists()

    def promote(self):
        assert psql(self.address, "SELECT pg_promote()") == "t"

    def crash(self):
        """Ends the server with no checkpoint. SIGQUIT, unlike SIGKILL, leaves no child process
        or shared memory behind."""
        if self.is_running:
            self.process.send_signal(signal.SIGQUIT)
            self.process.wait(PATIENCE)

    def stop(self):
        self.crash()
        shutil.rmtree(self._data)


class Patroni(Server):
    """Answers health checks for one node as Patroni does. The test sets `is_leader`."""

    def __init__(self, node):
        self.node = node
        self.is_leader = not node.is_replica
        self.is_lagging = False
        super().__init__()

    def serve(self, peer):
        if not (head := read_head(peer)):
            return
        path, _, query = head.split()[1].partition("?")
        is_too_late = self.is_lagging and query.startswith("lag=")
        roles = {"/primary": self.is_leader and not self.node.is_replica,
                 "/replica": self.node.is_replica and not is_too_late}
        peer.sendall(http_answer(200 if self.node.is_running and roles[path] else 503))
