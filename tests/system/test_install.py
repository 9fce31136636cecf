"""The Debian package and `make install`, from the build to a service under a real systemd."""
import os
import re
import shlex
import subprocess
import time

import pytest

from harness.daemon import BINARY, ROOT, evenkeel, one_pool
from harness.net import PATIENCE, greet, wait_until
from harness.programs import program

# One group, so that parallel runs build the package once.
pytestmark = [pytest.mark.packaging, pytest.mark.xdist_group("packaging"), pytest.mark.timeout(900)]

CONFIG = "/etc/evenkeel/evenkeel.yaml"
PIECES = {
    "bin/evenkeel", "libexec/evenkeel/evenkeel-crawler",
    "share/man/man8/evenkeel.8", "share/man/man5/evenkeel.yaml.5",
    "lib/systemd/system/evenkeel.service", "lib/sysusers.d/evenkeel.conf",
    "etc/evenkeel/evenkeel.yaml", "etc/logrotate.d/evenkeel", "share/evenkeel/schema.json",
    "share/bash-completion/completions/evenkeel", "share/doc/evenkeel/examples/minimal.yaml",
}

# Runs as PID 1 of new namespaces. Every write lands in memory, the kernel's settings are read-only,
# and of the machine's own services and generators none is left to start.
BOOT = r"""
mount -t tmpfs tmpfs "$1" && cd "$1" && mkdir upper work root
mount -t overlay overlay -o lowerdir=/,upperdir=upper,workdir=work root && cd root
mount -t proc proc proc && mount --bind -o ro proc/sys proc/sys
mount -t sysfs -o ro sysfs sys && mount -t cgroup2 cgroup2 sys/fs/cgroup
for each in dev run tmp; do mount -t tmpfs -o mode=755 tmpfs $each; done
for each in null zero full random urandom tty; do cp -a /dev/$each dev; done
mknod -m 666 dev/ptmx c 5 2 && mkdir dev/pts dev/shm && chmod 1777 tmp
pivot_root . mnt && umount -l /mnt && cd /
rm -rf /etc/systemd/system/* /lib/systemd/system/*.wants /lib/systemd/system-generators \
    /etc/fstab /usr/sbin/policy-rc.d /etc/evenkeel /var/lib/man-db/auto-update
echo 'nameserver 127.0.0.1' >/tmp/resolv.conf && mv /tmp/resolv.conf /etc
printf '[Unit]\nWants=multi-user.target systemd-journald.service\n' >/etc/systemd/system/test.target
exec env -i container=test setpriv --bounding-set -sys_module,-sys_time,-sys_boot,-sys_rawio \
    /lib/systemd/systemd --unit=test.target
"""

# systemd gets a control group of its own, below ours. All of it ends when stdin does.
HOST = r"""
mount=$(findmnt -n -t cgroup2 -o TARGET | head -n 1)
group=$(mktemp -d "${mount:?no cgroup2}$(sed -n 's/^0:://p' /proc/self/cgroup)/evenkeel-XXXXXX")
sh -ec 'echo $$ >"$0/cgroup.procs"; exec "$@"' "$group" \
    unshare --mount --pid --net --ipc --uts --cgroup --kill-child sh -ec "$1" boot "$2" >&2 &
echo $!
read -r _ || true
kill -KILL $! || true
while grep -q 'populated 1' "$group/cgroup.events"; do sleep 0.05; done
find "$group" -depth -type d -delete
"""


def run(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def make(tree, *arguments):
    """Runs make without the settings of any make that started the tests."""
    return run("make", "-s", "-C", tree, f"-j{os.cpu_count()}", *arguments,
               env={"PATH": os.environ["PATH"]})


def files_under(folder):
    return {str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file()}


class Machine:
    """A throwaway copy of this system, with its own systemd and no network but loopback."""

    def __init__(self, folder):
        self.as_root = [] if os.geteuid() == 0 else ["sudo", "-n"]
        assert subprocess.run(["env", *self.as_root, "unshare", "-m", "true"]).returncode == 0, (
            "these tests need root, to boot systemd in namespaces of its own; run 'sudo -v' first, "
            "or leave them out with -m 'not packaging'")
        self.host = subprocess.Popen([*self.as_root, "sh", "-ec", HOST, "host", BOOT, folder],
                                     stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)

    def wait_for_boot(self):
        parent = self.host.stdout.readline().strip()
        assert parent, "cannot make a control group; see stderr"

        def systemd():
            with open(f"/proc/{parent}/task/{parent}/children") as children:
                pid = children.read().strip()
            return pid and run("cat", f"/proc/{pid}/comm") == "systemd\n" and pid
        self.enter = [*self.as_root, "nsenter", "--all", "--target", wait_until(systemd),
                      "env", "-i", "PATH=/usr/sbin:/usr/bin:/sbin:/bin", "sh", "-ec"]
        wait_until(lambda: self.attempt("systemctl is-active test.target").returncode == 0, "boot")

    def attempt(self, script):
        return subprocess.run([*self.enter, script], capture_output=True, text=True, timeout=120)

    def run(self, script):
        result = self.attempt(script)
        assert result.returncode == 0, (result.stdout + result.stderr +
                                        self.attempt("journalctl -n 40").stdout)
        return result.stdout.strip()

    def write(self, path, content):
        subprocess.run([*self.enter, f"cat >{path}"], input=content, check=True)

    def unit(self, name):
        return self.run(f"systemctl show --value -p {name} evenkeel")

    def upgrade(self, command="evenkeel upgrade"):
        """Returns the new process, once systemd knows it as the main one."""
        pid = re.search(r"process (\d+) has taken over", self.run(command))[1]
        wait_until(lambda: self.unit("MainPID") == pid, "systemd to follow the upgrade")
        return pid

    def get(self, port=8080):
        return self.run(f"curl -sSf -m {PATIENCE} http://127.0.0.1:{port}/")

    def stop(self):
        self.host.communicate(timeout=PATIENCE)


@pytest.fixture(scope="module")
def package(tmp_path_factory):
    output = tmp_path_factory.mktemp("package")
    path = run(ROOT / "scripts/package", output).strip()
    assert {each.suffix for each in output.iterdir()} == {".deb", ".log"}
    assert not (ROOT / "debian/files").exists() and not list(ROOT.parent.glob("evenkeel_*.changes"))
    return output / path


@pytest.fixture(scope="module")
def unpacked(package, tmp_path_factory):
    root = tmp_path_factory.mktemp("unpacked")
    run("dpkg-deb", "--extract", package, root)
    return root


@pytest.fixture
def machine(package, folder, own):
    """A booted Machine with the package freshly installed."""
    machine = own(Machine(folder))
    machine.wait_for_boot()
    machine.write("/tmp/evenkeel.deb", package.read_bytes())
    machine.run("dpkg -i /tmp/evenkeel.deb")
    return machine


def test_lintian_finds_no_error(package):
    run(program("lintian"), "--fail-on", "error", package)


def test_the_links_of_the_installed_manual_lead_somewhere(unpacked):
    links = [page.parent / target for page in (unpacked / "usr/share/doc/evenkeel").glob("**/*.md")
             for target in re.findall(r"\]\(([^):#]+)[)#]", page.read_text())]
    assert links and [link for link in links if not link.exists()] == []


def test_the_package_has_every_piece(package, unpacked):
    published = {f"share/doc/evenkeel/examples/{path.name}" for path in ROOT.glob("conf/*.yaml")}
    published |= {f"share/evenkeel/monitoring/{path.name}" for path in ROOT.glob("monitoring/*")
                  if path.suffix in (".yaml", ".json")}
    found = {name.removeprefix("usr/").removesuffix(".gz") for name in files_under(unpacked)}
    assert (PIECES | published) - found == set()
    assert run("dpkg-deb", "--info", package, "conffiles").split() == [
        CONFIG, "/etc/logrotate.d/evenkeel"]
    assert (unpacked / "usr/share/evenkeel/schema.json").read_text() == evenkeel("schema").stdout


def test_the_packaged_program_finds_its_crawler(unpacked, folder):
    result = evenkeel("search", folder / "none", "word", binary=unpacked / "usr/bin/evenkeel")
    assert result.returncode == 1 and str(folder / "none") in result.stderr


def test_the_release_and_the_package_are_hardened(unpacked):
    for binary in (BINARY, unpacked / "usr/bin/evenkeel",
                   unpacked / "usr/libexec/evenkeel/evenkeel-crawler"):
        elf = run("readelf", "--wide", "--segments", "--dynamic", "--dyn-syms", binary)
        for mark in (r"Flags:.* PIE", "GNU_RELRO", "BIND_NOW", r"GNU_STACK.* RW ",
                     "__stack_chk_fail", r"__\w+printf_chk"):
            assert re.search(mark, elf), f"{binary} lacks {mark}"
    assert b"-fstack-clash-protection" in BINARY.read_bytes()


@pytest.mark.parametrize("setting", ["SANITIZE=address", "SANITIZE=thread", "CFLAGS=-O0"])
def test_fortify_is_left_out_where_it_cannot_work(setting):
    commands = make(ROOT, "--dry-run", "--always-make", setting)
    assert "-fstack-protector-strong" in commands and "_FORTIFY_SOURCE" not in commands


def test_the_package_starts_a_confined_service_on_loopback(machine):
    assert machine.get() == "evenkeel is running"
    assert "welcome" in machine.run("evenkeel stats")
    assert machine.run("systemctl is-enabled evenkeel") == "enabled"
    status = machine.run(f"cat /proc/{machine.unit('MainPID')}/status")
    assert f"Uid:\t{machine.run('id -u evenkeel')}\t" in status and "Uid:\t0" not in status
    assert {"Seccomp:\t2", "NoNewPrivs:\t1", "CapEff:\t0000000000000400"} <= set(status.split("\n"))
    listening = machine.run("awk '$4 == \"0A\" {print $2}' /proc/net/tcp*")
    assert set(listening.split()) == {"0100007F:1F90"}

    verdict = machine.attempt("systemd-analyze verify --man=no evenkeel.service")
    assert (verdict.returncode, verdict.stdout, verdict.stderr) == (0, "", "")
    machine.run("systemd-analyze security --offline=yes --threshold=20 evenkeel.service")

    machine.run("dpkg --purge evenkeel")
    assert machine.unit("ActiveState") == "inactive"
    assert machine.attempt("ls -d /etc/evenkeel /var/*/evenkeel").stdout == ""


def test_systemctl_reload_applies_a_good_file_and_fails_on_a_bad_one(machine):
    more = "/etc/evenkeel/conf.d/more.yaml"
    pid = machine.unit("MainPID")
    machine.write(more, b"listeners: {low: {bind: 127.0.0.1:80, mode: http, pool: app}}\n"
                        b"pools: {app: {backends: localhost:8080}}\n")
    machine.run("systemctl reload evenkeel")
    assert machine.get(80) == "evenkeel is running"
    for mistake in (b"workers: many\n", b"workers: [\n"):
        machine.write(more, mistake)
        assert machine.attempt("systemctl reload evenkeel").returncode != 0
        assert (machine.unit("ActiveState"), machine.unit("MainPID")) == ("active", pid)
        assert machine.get(80) == "evenkeel is running"
    wait_until(lambda: "more.yaml:1:10" in machine.run("journalctl -u evenkeel"))


class EchoConnection:
    """A connection through the service to an echo server, opened inside the machine."""

    def __init__(self, machine):
        self.client = subprocess.Popen([*machine.enter, "exec socat - TCP:127.0.0.1:5000"],
                                       bufsize=0, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        assert self.echoes()

    def echoes(self):
        return self.client.stdin.write(b"ping\n") and self.client.stdout.readline() == b"ping\n"

    def close(self):
        self.client.stdin.close()
        self.client.wait(PATIENCE)


@pytest.fixture
def converse(machine, own):
    machine.run("systemd-run socat TCP-LISTEN:9001,bind=127.0.0.1,fork PIPE")
    wait_until(lambda: machine.attempt("nc -z 127.0.0.1 9001").returncode == 0)
    machine.write("/etc/evenkeel/conf.d/echo.yaml",
                  b"listeners: {echo: {bind: 127.0.0.1:5000, pool: echo}}\n"
                  b"pools: {echo: {backends: 127.0.0.1:9001}}\n")
    machine.run("systemctl reload evenkeel")
    return lambda: own(EchoConnection(machine))


def test_a_package_upgrade_drops_no_connection(machine, converse):
    held = converse()
    load = subprocess.Popen([*machine.enter, "until [ -e /tmp/enough ]; do "
                             "curl -sSf -o /dev/null http://127.0.0.1:8080/; done"])
    pids = [machine.unit("MainPID")]
    for upgrade in ("dpkg -i /tmp/evenkeel.deb", "evenkeel upgrade"):
        pids.append(machine.upgrade(upgrade))
        assert machine.run(f"readlink /proc/{pids[-1]}/exe") == "/usr/bin/evenkeel"
        assert held.echoes()
    machine.run("touch /tmp/enough")
    assert load.wait(PATIENCE) == 0

    held.close()
    wait_until(lambda: machine.attempt(f"ls -d /proc/{pids[0]} /proc/{pids[1]}").stdout == "")
    machine.run("systemctl reload evenkeel")
    assert (machine.unit("MainPID"), machine.unit("NRestarts")) == (pids[-1], "0")


def test_a_stop_after_an_upgrade_drains_both_processes(machine, converse):
    old = converse()
    pid = machine.upgrade()
    new = converse()
    machine.run("systemctl stop --no-block evenkeel")
    wait_until(lambda: "draining" in machine.run(f"journalctl _PID={pid}"))
    assert old.echoes() and new.echoes()
    old.close()
    wait_until(lambda: "exiting: 0" in machine.run("journalctl -u evenkeel"))
    assert new.echoes() and machine.unit("SubState") == "stop"
    new.close()
    wait_until(lambda: machine.unit("ActiveState") == "inactive")
    assert machine.unit("Result") == "success"


def test_a_crash_after_an_upgrade_is_followed_by_a_restart(machine, converse):
    old = converse()
    machine.run(f"kill -KILL {machine.upgrade()}")
    old.close()
    wait_until(lambda: machine.unit("NRestarts") == "1" and machine.unit("SubState") == "running")
    assert machine.get() == "evenkeel is running"


def test_a_package_upgrade_that_cannot_take_over_leaves_the_old_process_serving(machine):
    pid = machine.unit("MainPID")
    machine.write("/etc/evenkeel/conf.d/bad.yaml", b"workers: many\n")
    result = machine.attempt("dpkg -i /tmp/evenkeel.deb")
    assert result.returncode == 0 and "bad.yaml:1:10" in result.stderr
    assert "the old version is still serving" in result.stderr
    assert (machine.unit("MainPID"), machine.get()) == (pid, "evenkeel is running")


def test_the_watchdog_is_fed_after_an_upgrade_and_replaces_a_hung_process(machine):
    machine.run("mkdir /etc/systemd/system/evenkeel.service.d")
    machine.write("/etc/systemd/system/evenkeel.service.d/quick.conf",
                  b"[Service]\nWatchdogSec=3s\nWatchdogSignal=SIGKILL\nRestartSec=0\n")
    machine.run("systemctl daemon-reload; systemctl restart evenkeel")
    pid = machine.upgrade()
    upgraded_at = time.monotonic()
    wait_until(lambda: int(machine.unit("WatchdogTimestampMonotonic")) / 1e6 > upgraded_at)
    assert machine.unit("MainPID") == pid
    machine.run(f"kill -STOP {pid}")
    wait_until(lambda: machine.unit("NRestarts") == "1" and machine.unit("SubState") == "running")
    assert machine.get() == "evenkeel is running"


def test_logrotate_moves_the_access_log_and_the_daemon_starts_another(machine):
    log = "/var/log/evenkeel/access.log"
    machine.run(f"sed -i 's/^# access_log/access_log/' {CONFIG}; systemctl reload evenkeel")

    def logs_a_request():
        machine.get()
        return machine.attempt(f"test -s {log}").returncode == 0
    wait_until(logs_a_request)
    machine.run(f"logrotate --force /etc/logrotate.d/evenkeel; test -s {log}.1")
    wait_until(logs_a_request)
    assert machine.unit("NRestarts") == "0"


@pytest.mark.parametrize("line, offers", [
    ("evenkeel sc", ["schema"]),
    ("evenkeel --v", ["--version"]),
    ("evenkeel help upg", ["upgrade"]),
    ("evenkeel check ", ["--config", "--help"]),
    ("evenkeel stats --pr", ["--prometheus"]),
    ("evenkeel stats --json --so", ["--socket"]),
    ("evenkeel run -c ", ["one.yaml"]),
    ("evenkeel run --config = o", ["one.yaml"]),
    ("evenkeel plan o", ["one.yaml"]),
    ("evenkeel search o", ["one.yaml"]),
    ("evenkeel cache warm edge --index o", ["one.yaml"]),
    ("evenkeel backend app a d", ["drain", "disable"]),
    ("evenkeel simulate --seed ", []),
    ("evenkeel nonsense ", []),
])
def test_completion(unpacked, folder, line, offers):
    (folder / "one.yaml").touch()
    words = line.split(" ")
    script = f"""
        . /usr/share/bash-completion/bash_completion
        __load_completion evenkeel
        COMP_WORDS=({shlex.join(words)}) COMP_CWORD={len(words) - 1}
        $(complete -p evenkeel | cut -d ' ' -f 3) evenkeel
        echo "${{COMPREPLY[@]}}"
    """
    assert run("bash", "-c", script, cwd=folder, env={
        "PATH": f"{unpacked}/usr/bin:/usr/bin:/bin", "XDG_DATA_DIRS": f"{unpacked}/usr/share",
    }).split() == offers


@pytest.fixture(scope="module")
def clone(tmp_path_factory):
    """A clone of the last commit, so that a file that was never added to git fails the build."""
    tree = tmp_path_factory.mktemp("clone")
    run(program("git"), "clone", "--quiet", ROOT, tree)
    return tree


def test_make_install_from_a_fresh_clone_serves_without_it(clone, folder, start, greeters):
    prefix = folder / "prefix"
    make(clone, "install", f"PREFIX={prefix}", "CFLAGS=-O0")  # -O0 builds faster
    assert PIECES - files_under(prefix) == set()
    assert run("git", "-C", clone, "status", "--porcelain") == ""
    unit = prefix / "lib/systemd/system/evenkeel.service"
    assert f"ExecStart={prefix}/bin/evenkeel run -c {prefix}{CONFIG}\n" in unit.read_text()

    away = clone.rename(clone.with_name("away"))
    try:
        daemon = start(one_pool(greeters("a")), binary=prefix / "bin/evenkeel", cwd="/")
        assert greet(daemon.address) == "a"
        result = evenkeel("search", folder / "none", "word", binary=prefix / "bin/evenkeel")
        assert str(folder / "none") in result.stderr
    finally:
        away.rename(clone)


def test_install_and_uninstall_honour_destdir_and_keep_an_edited_file(clone, folder):
    def files_after(target):
        make(clone, target, f"DESTDIR={folder}")
        return files_under(folder)
    assert {"usr/local/bin/evenkeel", CONFIG[1:]} <= files_after("install")
    assert files_after("uninstall") == set()
    files_after("install")
    (folder / CONFIG[1:]).write_text("edited")
    files_after("install")
    assert files_after("uninstall") == {CONFIG[1:]}
    assert (folder / CONFIG[1:]).read_text() == "edited"
