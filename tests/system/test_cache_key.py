"""Requests that the origin may answer differently never share a cached response."""
import hashlib
import shutil

import pytest

from harness.cache import FRESH, FROM_ORIGIN, Origin, assert_sources, cache_stats, cached
from harness.cases import assert_cases
from harness.daemon import ROOT
from harness.net import connect, read_line
from harness.tls import secure, tls_of
from harness.web import ask, fetch

TRUSTING = {"trusted_proxies": "127.0.0.0/8"}
PUBLIC = {"Cache-Control": "public, max-age=3600"}
STAFF = {"X-Staff": "1"}
NO_PREVIEW = {"request_headers": {"remove": ["X-Preview"]}}


def answer(daemon, headers):
    """Returns the body. The origin numbers its responses, so a number that repeats was cached."""
    return fetch(daemon.address, headers=headers).text


def asking(daemon):
    return lambda headers: answer(daemon, headers)


def two_routes(origin, staff, others, **options):
    config = cached([origin], **options)
    config["listeners"]["web"]["routes"] = [
        {"match": {"header": STAFF}, "cache": "edge", **staff}, {"cache": "edge", **others}]
    return config


def edits(**changes):
    return {"request_headers": changes}


DIFFERENT_ROUTES = {
    "one removes a header": ({}, NO_PREVIEW),
    "each removes another": (edits(remove=["X-Debug"]), NO_PREVIEW),
    "one sets and one adds": (edits(add={"X-Preview": "no"}), edits(set={"X-Preview": "no"})),
    "one stores cookies": ({"cache": {"name": "edge", "set_cookie": True}}, {}),
}


@pytest.mark.parametrize("staff, others", DIFFERENT_ROUTES.values(), ids=DIFFERENT_ROUTES)
def test_routes_that_treat_a_request_differently_share_nothing(start, origin, staff, others):
    daemon = start(two_routes(origin, staff, others))
    assert_sources(asking(daemon), {
        "staff, with a preview": ({**STAFF, "X-Preview": "yes"}, FROM_ORIGIN),
        "public": ({}, FROM_ORIGIN),
        "staff again": (STAFF, "staff, with a preview"),
        "public again": ({}, "public")})


def test_routes_with_the_same_edits_share(start, origin):
    assert_sources(asking(start(two_routes(origin, NO_PREVIEW, NO_PREVIEW))), {
        "staff": (STAFF, FROM_ORIGIN),
        "public": ({}, "staff")})


def test_a_reload_that_removes_a_header_leaves_its_answers_behind(start, origin):
    daemon = start(cached([origin]))
    assert answer(daemon, {"X-Preview": "yes"}) == "1"
    daemon.config["listeners"]["web"].update(NO_PREVIEW)
    daemon.reload()
    assert answer(daemon, {}) == "2"


STEERING = {
    "host": {"Forwarded": "for=192.0.2.1;host=other"},
    "proto": {"Forwarded": "proto=https"},
    "host within quotes": {"Forwarded": 'for="a;host=other"'},
    "port": {"X-Forwarded-Port": "1337"},
    "prefix": {"X-Forwarded-Prefix": "/other"},
    "certificate": {"X-Forwarded-Client-Cert": "Subject=admin"},
    "proto in capitals": {"X-Forwarded-Proto": "HTTP"},
    "the same host twice": {"X-Forwarded-Host": "test", "x-forwarded-host": "test"},
}


@pytest.mark.parametrize("headers", STEERING.values(), ids=STEERING)
def test_what_a_trusted_proxy_passes_on_shapes_only_its_own_answer(start, origin, headers):
    assert_sources(asking(start(cached([origin], listener=TRUSTING))), {
        "with the headers": (headers, FROM_ORIGIN),
        "without them": ({}, FROM_ORIGIN),
        "with them again": (headers, "with the headers")})


def test_clients_behind_a_trusted_proxy_share(start, origin):
    def client(number, **more):
        address = f"192.0.2.{number}"
        return {"X-Forwarded-For": address, "X-Real-IP": address, "X-Request-Id": number,
                "Forwarded": f"for={address};proto=http", "X-Forwarded-Port": 80, **more}
    daemon = start(cached([origin], listener=TRUSTING))
    prefix = {"X-Forwarded-Prefix": "/shop"}
    assert_sources(asking(daemon), {
        "direct": ({}, FROM_ORIGIN),
        "one client": (client(1), "direct"),
        "another client": (client(2), "direct"),
        "one client under a prefix": (client(1, **prefix), FROM_ORIGIN),
        "another client under the prefix": (client(2, **prefix), "one client under a prefix")})


@pytest.mark.parametrize("name", ["X-Forwarded-For", "X-Real-IP", "X-Request-Id"])
def test_the_address_and_the_id_count_where_vary_names_them(start, origin, name):
    origin.headers = {**FRESH, "Vary": name}
    assert_sources(asking(start(cached([origin], listener=TRUSTING))), {
        "one value": ({name: "192.0.2.1"}, FROM_ORIGIN),
        "another value": ({name: "192.0.2.2"}, FROM_ORIGIN),
        "the first value again": ({name: "192.0.2.1"}, "one value")})


def test_vary_covers_the_names_that_cgi_folds_into_one(start, origin):
    origin.headers = {**FRESH, "Vary": "X-Kind"}
    assert_sources(asking(start(cached([origin]))), {
        "a dot for the hyphen": ({"X.Kind": "other"}, FROM_ORIGIN),
        "no header": ({}, FROM_ORIGIN)})


def test_fields_that_are_dropped_keep_nobody_apart(start, origin):
    assert_cases(asking(start(cached([origin]))),
                 {name: (headers, "1") for name, headers in STEERING.items()})


@pytest.mark.parametrize("listener, source_for_b", [
    pytest.param({}, FROM_ORIGIN, id="named to the origin"),
    pytest.param(edits(remove=["X-Evenkeel-Application"]), "a", id="name removed")])
def test_an_application_gets_its_own_answers(start, origin, listener, source_for_b):
    origin.headers = PUBLIC
    config = cached([origin], listener={"auth": "api_key", **listener})
    config["applications"] = {name: {"key_sha256": hashlib.sha256(name.encode()).hexdigest()}
                              for name in "ab"}
    assert_sources(asking(start(config)), {
        "a": ({"X-API-Key": "a"}, FROM_ORIGIN),
        "b": ({"X-API-Key": "b"}, source_for_b),
        "a again": ({"X-API-Key": "a"}, "a")})


def test_a_client_certificate_gets_its_own_answers(start, origin, authority):
    origin.headers = PUBLIC
    tls = tls_of(authority.for_localhost(), client_ca=str(authority.cert), client_auth="optional")
    daemon = start(cached([origin], listener={"tls": tls}))
    ann, bob = (authority.issue(name, f"{name}.test") for name in ["ann", "bob"])

    def answer_to(certificate):
        with secure(daemon.address, authority.client_context(certificate)) as client:
            return ask(client).text
    assert_sources(answer_to, {
        "ann": (ann, FROM_ORIGIN),
        "bob": (bob, FROM_ORIGIN),
        "no certificate": (None, FROM_ORIGIN),
        "ann again": (ann, "ann")})


class ProxiedOrigin(Origin):
    def serve(self, peer):
        read_line(peer)
        super().serve(peer)


def test_the_destination_in_a_proxy_header_counts_and_the_source_does_not(start, own):
    daemon = start(cached([own(ProxiedOrigin())], listener={"accept_proxy_protocol": True},
                          send_proxy_protocol="v1"))

    def answer_to(peers):
        with connect(daemon.address) as client:
            client.sendall(f"PROXY TCP4 {peers}\r\n".encode())
            return ask(client).text
    assert_sources(answer_to, {
        "first": ("192.0.2.1 192.0.2.9 5001 80", FROM_ORIGIN),
        "another source": ("192.0.2.2 192.0.2.9 5002 80", "first"),
        "another destination port": ("192.0.2.1 192.0.2.9 5001 81", FROM_ORIGIN),
        "another destination address": ("192.0.2.1 192.0.2.8 5001 80", FROM_ORIGIN)})


def split(own, shares, **route):
    """Returns a configuration that splits a cached route. Each pool's bodies end with its name."""
    config = cached([])
    del config["listeners"]["web"]["pool"]
    config["listeners"]["web"]["routes"][0].update(split=shares, **route)
    config["pools"] = {}
    for name in shares:
        origin = own(Origin(name))
        origin.padding = name
        config["pools"][name] = {"backends": [origin.entry()]}
    return config


def test_a_split_key_gets_its_own_pools_answers(start, own):
    daemon = start(split(own, {"live": 1, "canary": 1}, split_key="header:X-User"))
    users = [{"X-User": number} for number in range(12)]
    pools = [fetch(daemon.address, "/which", "POST", headers=user).text.lstrip("0123456789")
             for user in users]
    assert set(pools) == {"live", "canary"}
    assert [answer(daemon, user) for user in users] == ["1" + pool for pool in pools]


def test_a_sticky_cookie_gets_its_own_pools_answers(start, own):
    config = split(own, {"live": 1, "canary": 1})
    for name, pool in config["pools"].items():
        pool["sticky"] = {"cookie": name}
    daemon = start(config)
    cookies = sorted(fetch(daemon.address, "/in", "POST")["Set-Cookie"].split(";")[0]
                     for _ in range(2))
    canary, live = ({"Cookie": each} for each in cookies)
    assert_cases(asking(daemon), {
        "canary": (canary, "1canary"),
        "live": (live, "1live"),
        "canary, from the cache": (canary, "1canary"),
        "live, from the cache": (live, "1live")})


def test_requests_that_a_rotation_splits_share(start, own):
    daemon = start(split(own, {"live": 1, "canary": 1}))
    assert answer(daemon, {}) == answer(daemon, {})


def test_a_pool_whose_share_falls_to_zero_is_no_longer_served(start, own):
    shares = {"live": 0, "canary": 1}
    daemon = start(split(own, shares))
    assert answer(daemon, {}) == "1canary"
    shares.update(live=1, canary=0)
    daemon.reload()
    assert answer(daemon, {}) == "1live"


# The folder was written by the first release, under SAFE["plain"]. It holds "stored" for
# http://test/, with a lifetime of 60 years. It does not show which route or request that was for.
EARLIER_FOLDER = ROOT / "tests/vectors/cache-folder"
SAFE = {
    "plain": ({}, {}, {}),
    "all routes remove the same": (NO_PREVIEW, NO_PREVIEW, {}),
}
DOUBTFUL = {
    "one route removes a header": ({}, NO_PREVIEW, {}),
    "a proxy is trusted": ({}, {}, TRUSTING),
}


@pytest.fixture
def start_on_earlier_folder(start, folder, origin):
    shutil.copytree(EARLIER_FOLDER, folder / "cache")
    return lambda staff, others, listener: start(
        two_routes(origin, staff, others, cache={"dir": "cache"}, listener=listener))


@pytest.mark.parametrize("settings", SAFE.values(), ids=SAFE)
def test_an_earlier_folder_is_served_where_its_key_was_enough(start_on_earlier_folder, settings):
    for _ in range(2):
        daemon = start_on_earlier_folder(*settings)
        assert answer(daemon, {}) == "stored"
        daemon.stop()


@pytest.mark.parametrize("settings", DOUBTFUL.values(), ids=DOUBTFUL)
def test_an_earlier_folder_opens_but_is_not_served_where_its_key_was_weak(start_on_earlier_folder,
                                                                          settings):
    daemon = start_on_earlier_folder(*settings)
    assert (cache_stats(daemon)["objects"], cache_stats(daemon)["damaged_files"]) == (1, 0)
    assert answer(daemon, {}) == "1"


def test_a_doubtful_object_does_not_come_back_under_a_later_file(start_on_earlier_folder):
    start_on_earlier_folder(*DOUBTFUL["a proxy is trusted"]).stop()
    assert answer(start_on_earlier_folder(*SAFE["plain"]), {}) == "1"
