import collections
import contextlib
import os
import pathlib
import shutil
import tempfile

import pytest

pytest.register_assert_rewrite("harness")

from harness.cache import Origin, cached  # noqa: E402
from harness.clock import Clock, build_clock_library  # noqa: E402
from harness.daemon import BINARY, NOBODY, ROOT, Daemon, evenkeel, recent_logs  # noqa: E402
from harness.disk_cache import has_disk_tier, settle, wait_until_loaded  # noqa: E402
from harness.faults import Faults  # noqa: E402
from harness.net import connect, free_address, read_line, wait_until  # noqa: E402
from harness.programs import Chromium, Redis, Tab  # noqa: E402
from harness.servers import Greeter  # noqa: E402
from harness.tls import Certificate  # noqa: E402
from harness.web import App  # noqa: E402


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport():
    """Adds the daemons' logs to the report of a test that fails."""
    report = (yield).get_result()
    if report.failed:
        report.sections += [(f"end of {path}", log) for path, log in recent_logs().items()]


@pytest.fixture
def folder():
    """A temporary folder. It is shorter than tmp_path, since a Unix socket's path has 107 bytes
    at most."""
    with tempfile.TemporaryDirectory(prefix="ek") as path:
        yield pathlib.Path(path)


@pytest.fixture
def own(folder):
    """`own(thing)` returns the thing, and stops or closes it when the test ends."""
    with contextlib.ExitStack() as stack:
        def keep(thing):
            stack.callback(getattr(thing, "stop", None) or thing.close)
            return thing
        yield keep


@pytest.fixture
def start(folder, own):
    """`start(config)` returns a Daemon that is ready, and stops it when the test ends.

    A daemon is ready before it has loaded a disk tier, so this waits for the load too."""
    def start_daemon(config, home=None, **options):
        home = folder / home if home else folder
        home.mkdir(exist_ok=True)
        daemon = own(Daemon(home, config, **options))
        if options.get("wait", True) and has_disk_tier(config):
            wait_until_loaded(daemon)
        return daemon
    return start_daemon


@pytest.fixture
def recipe(start, folder):
    """Starts a file of conf/ as it is published, with variables that move it to free ports.

    The file that includes it adds only the stats socket.
    """
    def run(name, home="", **variables):
        (folder / home).mkdir(exist_ok=True)
        path = shutil.copy(ROOT / "conf" / name, folder / home)
        settings = {key: value for key, value in os.environ.items() if key.endswith("SAN_OPTIONS")}
        environment = {**settings, "CHECK_INTERVAL": "50ms", **variables}
        result = evenkeel("check", "-c", path, env=environment)
        assert (result.returncode, result.stderr) == (0, "")
        return start({"include": name}, home, env=environment)
    return run


@pytest.fixture
def greeters(own):
    return lambda names: [own(Greeter(name)) for name in names]


@pytest.fixture
def apps(own):
    return lambda names: [own(App(name)) for name in names]


@pytest.fixture
def origin(own):
    return own(Origin())


@pytest.fixture
def edge(start, origin):
    """A daemon that caches the responses of `origin`."""
    return start(cached([origin]))


@pytest.fixture
def restart(start):
    """`restart(daemon)` returns a new daemon that has read the same cache folder."""
    def start_again(daemon, **options):
        daemon.stop()
        daemon = start(daemon.config, **options)
        settle(daemon)
        return daemon
    return start_again


@pytest.fixture
def check(folder):
    """Runs `evenkeel check` on a file with the given content."""
    def run_check(content, **options):
        (folder / "f.yaml").write_bytes(content if isinstance(content, bytes) else content.encode())
        return evenkeel("check", "-c", "f.yaml", cwd=folder, **options)
    return run_check


@pytest.fixture
def faults(folder):
    return Faults(folder)


@pytest.fixture
def redis(own, folder):
    return own(Redis(folder))


@pytest.fixture(scope="session")
def clock_library(tmp_path_factory):
    return build_clock_library(tmp_path_factory.mktemp("clock"))


@pytest.fixture
def clock(folder, clock_library):
    return Clock(folder, clock_library)


@pytest.fixture
def authority(folder):
    return Certificate(folder, "authority")


@pytest.fixture
def hold(own):
    """Opens a connection to a greeter, and returns it with the greeter's name."""
    def open_and_hold(address, source=None):
        client = own(connect(address, source))
        return client, read_line(client)
    return open_and_hold


@pytest.fixture
def spread(start, hold):
    """Holds `count` connections open, and counts how many each backend got.

    It repeats the run until no connect took over 5 ms, because pickers that go by load avoid a
    backend that seemed slow, as any may on a busy machine.
    """
    def run(config, count):
        daemon = start(config)
        held = [hold(daemon.address) for _ in range(count)]
        latencies = [each["latency_seconds"] for each in daemon.backends().values()]
        for client, _ in held:
            client.close()
        daemon.stop()
        is_undisturbed = all(each["buckets"]["0.005"] == each["count"] for each in latencies)
        return is_undisturbed and collections.Counter(name for _, name in held)
    return lambda config, count: wait_until(lambda: run(config, count), "an undisturbed run")


@pytest.fixture
def unprivileged(folder):
    """Options that run the program as someone other than root."""
    options = {"env": {**os.environ, "XDG_RUNTIME_DIR": str(folder)}}
    if os.geteuid() != 0:
        return options
    os.chown(folder, NOBODY, NOBODY)
    binary = shutil.copy(BINARY, folder / "program")
    return {**options, "binary": binary, "user": NOBODY, "group": NOBODY, "extra_groups": []}


@pytest.fixture(scope="module")
def tab(tmp_path_factory):
    home = tmp_path_factory.mktemp("browser")
    with contextlib.ExitStack() as stack:
        stack.callback(Chromium(home, "about:blank").stop)
        yield stack.enter_context(contextlib.closing(Tab(home)))


@pytest.fixture
def view(start, tab):
    """`view(config)` starts a daemon, and opens its status page in `tab`."""
    def start_and_open(config, **screen):
        daemon = start({**config, "admin": {"http": free_address()}})
        tab.open(f"http://{daemon.config['admin']['http']}/", **screen)
        tab.wait_for("#facts", f"process {daemon.process.pid} ")
        return daemon
    yield start_and_open
    tab.open("about:blank")
