"""A request on a TLS connection that was made for another site never gets that site."""
import re

import pytest

from harness.net import HOST, free_address
from harness.programs import Chromium, Tab
from harness.servers import http_answer
from harness.tls import key_pin, secure, tls_of
from harness.web import ask, pool_each

BY_NAME = [{"match": {"sni": f"{name}.site.test"}, "pool": name} for name in "ab"]


@pytest.fixture
def wildcard(authority):
    return authority.issue("wildcard", "*.site.test", HOST)


@pytest.fixture
def visit(authority):
    """Returns the name of the site that answers, or else the status."""
    def ask_for(address, name, host, own=None):
        with secure(address, authority.client_context(own), name) as client:
            response = ask(client, headers={"Host": host})
        return response.text if response.status == 200 else response.status
    return ask_for


@pytest.mark.parametrize("name, host, expected", [
    pytest.param("a.site.test", "A.site.test.:443", "a", id="its own host"),
    pytest.param("a.site.test", "b.site.test", 421, id="another route's"),
    pytest.param("a.site.test", "other.site.test", 421, id="the default route's"),
    pytest.param("other.site.test", "a.site.test", 421, id="from the default route"),
    pytest.param(HOST, "a.site.test", 421, id="no server name"),
    pytest.param("one.site.test", "two.site.test", "c", id="two names of one route"),
    pytest.param("a.site.test", "public.example", "a", id="a proxy with a fixed name"),
    pytest.param("origin.site.test", "b.site.test", "b", id="a route for the pair"),
])
def test_a_host_gets_its_own_site_or_421(start, apps, wildcard, visit, name, host, expected):
    pair = {"match": {"sni": "origin.site.test", "host": "b.site.test"}, "pool": "b"}
    daemon = start(pool_each(apps("abc"), [*BY_NAME, pair, {"pool": "c"}], tls=tls_of(wildcard)))
    assert visit(daemon.address, name, host) == expected
    assert daemon.listener()["rejected_by_cause"].get("misdirected", 0) == (expected == 421)


def test_a_path_that_is_costly_to_route_is_not_taken_for_misdirected(start, apps, authority,
                                                                     wildcard):
    """Matching this path uses over half of the work that is allowed for routing one request."""
    costly = {"match": {"path_regex": "^/(?:b|c|a)*+$"}, "pool": "c"}
    daemon = start(pool_each(apps("abc"), [*BY_NAME, costly], tls=tls_of(wildcard)))
    with secure(daemon.address, authority.client_context(), "one.site.test") as client:
        for host in ("one.site.test", "two.site.test", "public.example"):
            assert ask(client, "/" + "a" * 10000, headers={"Host": host}).text == "c"


def test_a_pool_that_hashes_the_server_name_goes_by_the_host(start, apps, wildcard, visit):
    config = pool_each([], [{"pool": "app"}], tls=tls_of(wildcard))
    config["pools"]["app"] = {"backends": [app.entry() for app in apps("abc")],
                              "balance": "ketama", "hash_key": "sni"}
    address = start(config).address
    hosts = [f"{number}.site.test" for number in range(12)]
    assert ([visit(address, "a.site.test", host) for host in hosts]
            == [visit(address, host, host) for host in hosts])


def test_names_that_differ_in_client_certificates_do_not_share_a_connection(
        start, apps, authority, wildcard, visit):
    config = pool_each(apps("ab"), BY_NAME, mode="tcp")
    for name, demand in {"a": {}, "b": {"client_ca": str(authority.cert)}}.items():
        address = free_address()
        config["pools"][f"site_{name}"] = config["pools"][name]
        config["pools"][name] = {"backends": [address]}
        config["listeners"][name] = {"bind": address, "mode": "http", "pool": f"site_{name}",
                                     "tls": tls_of(wildcard, **demand)}
    address = start(config).address
    badge = authority.issue("badge", "client.test")
    assert visit(address, "a.site.test", "a.site.test") == "a"
    assert visit(address, "b.site.test", "b.site.test", badge) == "b"
    assert visit(address, "a.site.test", "b.site.test") == 421
    assert visit(address, "b.site.test", "a.site.test", badge) == 421


def test_chromium_gets_the_second_site(start, apps, own, folder, wildcard):
    a, b = apps("ab")
    daemon = start(pool_each([a, b], BY_NAME, tls=tls_of(wildcard)))
    port = daemon.address.split(":")[1]
    a.answer = lambda request: http_answer(body="site a", headers={"Content-Type": "text/html"})
    b.answer = lambda request: http_answer(body="site b", headers={"Content-Type": "text/html"})
    own(Chromium(folder, "about:blank", "--remote-debugging-port=0",
                 f"--ignore-certificate-errors-spki-list={key_pin(wildcard)}",
                 f"--host-resolver-rules=MAP *.site.test {HOST}, MAP * ~NOTFOUND"))
    tab = own(Tab(folder))
    for name in "ab":
        tab.open(f"https://{name}.site.test:{port}/")
        tab.wait_for("body", re.escape(f"site {name}"))
    assert daemon.listener()["rejected_by_cause"]["misdirected"] >= 1
