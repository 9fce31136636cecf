"""The files that the first release stored open whole. It wrote them with `settings` below."""
import shutil
import time

import pytest

from harness.cache import cache_stats, cached
from harness.daemon import ROOT
from harness.dns import SERVFAIL, Dns, asking
from harness.web import fetch, statuses

FILES = ROOT / "tests/vectors/first-release"
WRITTEN_AT = 1798703971
HOUR = 3600

# Each route stored one object for a day, at /NAME/a. Its body is the route's name.
ROUTES = {
    "plain": {},
    "edits": {"request_headers": {"set": {"X-One": "1"}, "add": {"X-Two": "2"}}},
    "prefix": {"replace_prefix": {"from": "/prefix", "to": "/"}},
    "split": {"split": {"app": 3, "other": 1}},
    "scheme": {"request_headers": {"set": {"X-Forwarded-Proto": "https"}}},
    "other-host": {"request_headers": {"set": {"X-Forwarded-Host": "www.test",
                                               "X-Forwarded-Proto": "https"}}},
    "same-host": {"request_headers": {"set": {"X-Forwarded-Host": "test",
                                              "X-Forwarded-Proto": "https"}}},
}
EITHER_CACHE = pytest.mark.parametrize("cache", [{}, {"disk_size": "1GiB"}],
                                       ids=["as written", "with disk_size"])


def settings(origin, dns, cache):
    config = cached([origin], {"dir": "cache", **cache})
    config["listeners"]["web"]["routes"] = [
        *({"match": {"path": f"/{name}/**"}, "cache": "edge", **route}
          for name, route in ROUTES.items()),
        {"match": {"path": "/limited"}, "limits": "daily", "respond": {}},
        {"links": "go"}]
    config["pools"].update(
        other={"backends": [origin.entry()]}, named={"backends": ["app.test:9"]},
        spare={"backends": [{"name": name, "address": f"127.0.0.1:{port}"}
                            for port, name in enumerate("abc", 1)]})
    return {**config, "state_file": "state", "dns": asking(dns),
            "links": {"go": {"file": "links.db"}},
            "limits": {"daily": {"key": "client_ip", "algorithm": "sliding_log", "rate": "3/24h"}}}


@pytest.fixture
def cache():
    return {}


@pytest.fixture(params=[0, 1], ids=["first start", "second start"])
def daemon(request, start, folder, own, origin, clock, cache):
    """A daemon that starts an hour after the files were written, while DNS is down."""
    shutil.copytree(FILES, folder, dirs_exist_ok=True)
    clock.step(WRITTEN_AT + HOUR - int(time.time()))
    dns = own(Dns({}))
    dns.fault = SERVFAIL
    for _ in range(request.param):
        start(settings(origin, dns, cache), env=clock.environment).stop()
    return start(settings(origin, dns, cache), env=clock.environment)


@EITHER_CACHE
def test_every_cached_object_is_served_with_its_age(daemon, origin):
    responses = {name: fetch(daemon.address, f"/{name}/a") for name in ROUTES}
    assert [response.text for response in responses.values()] == list(ROUTES)
    assert all(HOUR - 100 < int(each["Age"]) < HOUR + 100 for each in responses.values())
    assert origin.requests == [] and cache_stats(daemon)["damaged_files"] == 0


@EITHER_CACHE
def test_cached_objects_keep_their_variants_and_tags(daemon):
    def greetings():
        return [fetch(daemon.address, "/plain/greeting", headers={"Accept-Language": each}).text
                for each in ("en", "fr")]
    assert greetings() == ["en", "fr"]
    daemon.command("cache", "purge", "edge", "--tag", "greetings")
    assert greetings() == ["1", "1"]


def test_the_state_file_keeps_overrides_addresses_and_limits(daemon):
    assert [each["override"] for each in daemon.backends("spare").values()] == [
        "drain", "disable", "weight"]
    assert daemon.backends("named")["app.test:9"]["address"] == "127.0.0.11:9"
    assert statuses(daemon, 2, "/limited") == [200, 429]


def test_the_link_table_keeps_its_links_and_hits_and_takes_more(daemon):
    assert fetch(daemon.address, "/docs")["Location"] == "https://example.com/a"
    daemon.command("link", "add", "go", "https://example.com/c", "--code", "new")
    assert daemon.command("link", "export", "go").stdout.splitlines() == [
        "code,url,hits", "café,https://example.com/b,0", "docs,https://example.com/a,3",
        "new,https://example.com/c,0"]
