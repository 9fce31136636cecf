"""Real MariaDB servers, and their command-line client."""
import contextlib
import getpass
import pathlib
import shutil
import subprocess
import tempfile

from .net import PATIENCE, free_address, parse_address, wait_until
from .programs import program

SMALL = ["--innodb-buffer-pool-size=8M", "--innodb-log-file-size=4M", "--key-buffer-size=64K",
         "--aria-pagecache-buffer-size=1M", "--innodb-flush-method=nosync", "--debug-no-sync",
         "--innodb-use-native-aio=0", "--skip-name-resolve", f"--user={getpass.getuser()}"]


def install(data):
    """Makes the files of a new server, for any number of MariaDb to copy."""
    subprocess.run([program("mariadb-install-db"), "--no-defaults", f"--datadir={data}",
                    "--skip-test-db", "--auth-root-authentication-method=normal", *SMALL],
                   check=True, capture_output=True, timeout=3 * PATIENCE)
    return data


def client_command(address, user):
    target = parse_address(address)[1]
    where = (["--socket", target] if address.startswith("unix:")
             else ["--host", target[0], "--port", str(target[1])])
    return [program("mariadb"), "--no-defaults", *where, "--user", user, "--batch",
            "--skip-column-names", "--unbuffered", "--skip-reconnect"]


def sql(address, statements, user="app"):
    """Runs statements on a new connection. Returns their result, or None if they fail."""
    result = subprocess.run([*client_command(address, user), "-e", statements], text=True,
                            capture_output=True, timeout=PATIENCE)
    return result.stdout.strip() if result.returncode == 0 else None


class Client:
    """One connection. The client reads from a pipe, and exits if the connection is lost."""

    def __init__(self, address, user="app"):
        self.process = subprocess.Popen(client_command(address, user), text=True,
                                        stdin=subprocess.PIPE, stdout=subprocess.PIPE)

    def ask(self, query):
        """Returns the query's one row, or None if the connection is lost."""
        print(f"{query};", file=self.process.stdin, flush=True)
        line = self.process.stdout.readline()
        return line.strip() if line else None

    def stop(self):
        self.process.stdin.close()
        self.process.wait(PATIENCE)
        self.process.stdout.close()


class MariaDb:
    """A server with the user `app`, who owns the database `shop`, and the user `evenkeel`, who has
    the password `sesame` and no privileges. `SELECT @@server_id` gives its number."""

    def __init__(self, installed, number, *options):
        self.address = free_address()
        self.process = None
        self._home = pathlib.Path(tempfile.mkdtemp(prefix="ek-db"))
        self.socket = f"unix:{self._home}/socket"
        with contextlib.ExitStack() as on_failure:
            on_failure.callback(self.stop)
            shutil.copytree(installed, self._home / "data")
            self._start(number, options)
            self.run("""SET sql_log_bin = 0; CREATE DATABASE shop;
                        CREATE USER app, replica, evenkeel IDENTIFIED BY 'sesame';
                        GRANT ALL ON shop.* TO app; GRANT REPLICATION SLAVE ON *.* TO replica""")
            on_failure.pop_all()

    def _start(self, number, options):
        host, port = parse_address(self.address)[1]
        self.process = subprocess.Popen(
            [program("mariadbd"), "--no-defaults", f"--datadir={self._home}/data", *SMALL,
             f"--bind-address={host}", f"--port={port}", f"--socket={self._home}/socket",
             f"--log-error={self._home}/error.log", f"--server-id={number}", "--log-bin=binlog",
             "--relay-log=relay", *options], stderr=subprocess.DEVNULL)

        def is_ready():
            assert self.process.poll() is None, f"MariaDB exited:\n{self.log}"
            return "ready for connections" in self.log
        wait_until(is_ready, "MariaDB to start")

    @property
    def log(self):
        path = self._home / "error.log"
        return path.read_text() if path.exists() else ""

    def run(self, statements):
        """Runs statements as the administrator, and returns their result."""
        result = sql(self.socket, statements, "root")
        assert result is not None, statements
        return result

    def count_aborted(self):
        rows = self.run("SHOW GLOBAL STATUS LIKE 'Aborted%'").splitlines()
        counts = dict(row.split("\t") for row in rows)
        return int(counts["Aborted_connects"]), int(counts["Aborted_clients"])

    def follow(self, primary):
        host, port = parse_address(primary.address)[1]
        self.run(f"""SET GLOBAL read_only = ON;
                     CHANGE MASTER TO MASTER_HOST = '{host}', MASTER_PORT = {port},
                         MASTER_USER = 'replica', MASTER_USE_GTID = current_pos;
                     START SLAVE""")

    def promote(self):
        self.run("STOP SLAVE; RESET SLAVE ALL; SET GLOBAL read_only = OFF")

    def crash(self):
        if self.process:
            self.process.kill()
            self.process.wait()

    def stop(self):
        self.crash()
        shutil.rmtree(self._home)
