"""A Redis that is found by name."""
import pytest

from harness.daemon import evenkeel
from harness.dns import SERVFAIL, Dns, asking
from harness.net import free_port, wait_until
from harness.programs import Redis, redis_cli
from harness.web import limited, statuses

OLD, NEW = "127.0.0.11", "127.0.0.12"


@pytest.fixture(autouse=True)
def no_system_resolver(monkeypatch):
    """If the program were to ask glibc for the name, no query would leave the machine."""
    monkeypatch.setenv("RES_OPTIONS", "attempts:0")


@pytest.fixture
def port():
    return free_port()


@pytest.fixture
def redis_at(own, folder, port):
    return lambda host: own(Redis(folder, "--protected-mode", "no", address=f"{host}:{port}"))


@pytest.fixture
def dns(own):
    return own(Dns({"redis.test": [OLD]}))


@pytest.fixture
def shared(start, apps, dns, port):
    """Without Redis every request is refused, so a 200 shows that Redis was asked."""
    return lambda: start({
        **limited(apps("a"), shared=True, on_redis_failure="reject", rate="100000/h"),
        "redis": {"address": f"redis.test:{port}", "timeout": "20s"},
        "dns": asking(dns, hold="0s")})


def test_counting_moves_with_the_name_and_loses_no_request(shared, dns, redis_at):
    _, new = redis_at(OLD), redis_at(NEW)
    daemon = shared()
    dns.zone["redis.test"] = [NEW]

    def has_moved():
        assert statuses(daemon, 3) == [200] * 3
        return redis_cli(new.address, "keys", "*each*")
    wait_until(has_moved)
    assert daemon.stats()["redis"] == {"up": True, "outages": 0}


def test_an_outage_ends_at_the_new_address(shared, dns, redis_at):
    old, _ = redis_at(OLD), redis_at(NEW)
    daemon = shared()
    old.stop()
    daemon.wait_for_log("is down")
    dns.zone["redis.test"] = [NEW]
    daemon.wait_for_log("is up")
    assert statuses(daemon, 2) == [200] * 2


def test_a_resolver_that_fails_leaves_redis_in_use_over_a_reload(shared, dns, redis_at):
    redis_at(OLD)
    daemon = shared()
    dns.fault = SERVFAIL
    daemon.reload()
    daemon.wait_for_log("keeping the last good answer")
    assert statuses(daemon, 2) == [200] * 2


def test_a_deleted_name_takes_redis_down_until_it_returns(shared, dns, redis_at):
    redis_at(OLD)
    daemon = shared()
    dns.zone.clear()
    daemon.wait_for_log("is down: cannot resolve its name")
    dns.zone["redis.test"] = [OLD]
    daemon.wait_for_log("is up")
    assert statuses(daemon, 2) == [200] * 2


def test_a_name_that_does_not_resolve_yet_is_a_warning(shared, dns):
    dns.zone.clear()
    daemon = shared()
    assert statuses(daemon, 1) == [429]
    result = evenkeel("check", "-c", daemon.path)
    assert result.returncode == 0 and "warning: redis: cannot resolve redis.test" in result.stderr


def test_an_srv_name_is_refused(folder):
    path = folder / "evenkeel.yaml"
    path.write_text("redis: srv:_redis._tcp.test\n")
    assert "cannot be found by an SRV name" in evenkeel("check", "-c", path).stderr
