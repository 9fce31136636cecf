"""Sticky cookies across splits and pools, as Chromium and curl keep and send them."""
import collections
import contextlib
import hashlib
import hmac
import json
import subprocess

import pytest

from harness.cases import assert_cases
from harness.http2 import Client
from harness.net import PATIENCE, free_address, wait_until
from harness.programs import Chromium, Tab, program
from harness.servers import http_answer
from harness.tls import tls_of
from harness.web import fetch, web

SPLIT = [{"split": {"live": 4, "canary": 1}}]
ROUTES = [{"match": {"path": "/canary/**"}, "pool": "canary"}, {"pool": "live"}]


def token(backend):
    """Returns the cookie's value as the manual defines it, and as every release has issued it."""
    return hmac.new(b"", backend.encode(), hashlib.sha256).hexdigest()[:16]


def with_cookie(daemon, cookie, target="/"):
    return fetch(daemon.address, target, headers={"Cookie": cookie})


def two_pools(live, canary, routes, names=("route", "route")):
    config = web([], {"routes": routes})
    del config["listeners"]["web"]["pool"]
    config["pools"] = {
        pool: {"backends": [app.entry() for app in servers],
               **({"sticky": {"cookie": name}} if name else {})}
        for pool, servers, name in zip(["live", "canary"], [live, canary], names)}
    return config


def set_shares(daemon, live, canary):
    daemon.config["listeners"]["web"]["routes"] = [{"split": {"live": live, "canary": canary}}]
    daemon.reload()


def curl(jar, address, *targets):
    """Fetches the paths with a cookie jar, and returns the names of the backends that answered,
    joined."""
    return subprocess.run(
        [program("curl"), "-sS", "--noproxy", "*", "-b", jar, "-c", jar,
         *(f"http://{address}{target}" for target in targets)],
        check=True, text=True, capture_output=True, timeout=PATIENCE).stdout


@pytest.mark.parametrize("names", [
    pytest.param(("route", "route"), id="one name"),
    pytest.param(("live", "canary"), id="two names"),
    pytest.param((None, "route"), id="only one pool is sticky"),
])
def test_a_split_keeps_each_user_and_still_splits_new_users(start, apps, folder, names):
    daemon = start(two_pools(apps("a"), apps("xy"), SPLIT, names))
    visits = [curl(folder / f"jar{user}", daemon.address, *["/"] * 6) for user in range(10)]
    assert collections.Counter(visits) == {"aaaaaa": 8, "xxxxxx": 1, "yyyyyy": 1}


def test_a_split_keeps_a_user_whose_backend_is_in_both_pools(start, apps, folder):
    servers = apps("ab")
    daemon = start(two_pools(servers, servers, [{"split": {"live": 1, "canary": 1}}]))
    picks = {}
    for user in ["first", "second"]:
        curl(folder / f"jar{user}", daemon.address, *["/"] * 6)
        picks[f"after the {user} user"] = sorted(
            sum(each["picks"] for each in daemon.backends(pool).values())
            for pool in ["live", "canary"])
    assert picks == {"after the first user": [0, 6], "after the second user": [6, 6]}


@pytest.mark.parametrize("names", [("route", "route"), ("live", "canary")], ids="-".join)
@pytest.mark.parametrize("first, then", [((0, 1), (1, 0)), ((1, 0), (0, 1))],
                         ids=["to live", "to canary"])
def test_a_share_of_zero_moves_a_user_for_good(start, apps, folder, names, first, then):
    daemon = start(two_pools(apps("a"), apps("x"), SPLIT, names))
    old, new = ("x", "a") if first == (0, 1) else ("a", "x")

    def visit_twice(shares):
        set_shares(daemon, *shares)
        return curl(folder / "jar", daemon.address, "/", "/")
    assert_cases(visit_twice, {
        "only the first pool has a share": (first, old * 2),
        "its share falls to zero": (then, new * 2),
        "both pools have a share": ((1, 1), new * 2)})


@pytest.mark.parametrize("order, answers", [("drain", {"x"}), ("disable", {"y"})])
def test_an_order_to_its_backend_leaves_a_user_in_the_pool(start, apps, order, answers):
    daemon = start(two_pools(apps("a"), apps("xy"), SPLIT))
    daemon.command("backend", "canary", "y" if order == "drain" else "x", order)
    daemon.command("backend", "canary", "x", order)
    assert {with_cookie(daemon, f"route={token('x')}").text for _ in range(5)} == answers


@pytest.mark.parametrize("stand_in", ["backup", "fallback pool"])
def test_a_user_whom_a_stand_in_serves_is_not_split_again(start, apps, folder, stand_in):
    x, y = apps("xy")
    config = two_pools(apps("a"), [x], SPLIT)
    if stand_in == "backup":
        config["pools"]["canary"]["backends"].append(y.entry(backup=True))
    else:
        config["pools"]["canary"]["fallback_pool"] = "spare"
        config["pools"]["spare"] = {"backends": [y.entry()], "sticky": {"cookie": "route"}}
    daemon = start(config)
    daemon.command("backend", "canary", "x", "disable")
    visits = [curl(folder / f"jar{user}", daemon.address, *["/"] * 4) for user in range(5)]
    assert collections.Counter(visits) == {"aaaa": 4, "yyyy": 1}


def test_two_pools_with_one_cookie_name_each_keep_their_backend(start, apps, folder):
    daemon = start(two_pools(apps("abc"), apps("xyz"), ROUTES))
    assert curl(folder / "jar", daemon.address, *["/", "/canary/"] * 4) == "ax" * 4
    daemon.config["pools"] = dict(reversed(daemon.config["pools"].items()))
    daemon.reload()
    assert curl(folder / "jar", daemon.address, *["/", "/canary/"] * 4) == "ax" * 4


def test_two_pools_of_the_same_backends_keep_a_user_on_one(start, apps, folder):
    servers = apps("abc")
    daemon = start(two_pools(servers, servers, ROUTES))
    fetch(daemon.address, "/canary/")
    assert curl(folder / "jar", daemon.address, *["/canary/", "/"] * 3) == "b" * 6


@pytest.mark.parametrize("routes, target", [(SPLIT, "/"), (ROUTES, "/canary/")],
                         ids=["split", "routes"])
def test_a_cookie_from_before_pools_had_names_of_their_own_is_valid(start, apps, routes, target):
    daemon = start(two_pools(apps("ab"), apps("xy"), routes))
    assert {with_cookie(daemon, f"route={token('y')}", target).text for _ in range(5)} == {"y"}


@pytest.mark.parametrize("cookie", [
    pytest.param("route=stale; route={b}", id="after a stale one"),
    pytest.param("route={b}; route=stale", id="before a stale one"),
    pytest.param("route=; route={b}", id="after an empty one"),
    pytest.param("route={c}; route={b}", id="after one whose backend is disabled"),
    pytest.param('nameless; xroute={a}; route="{b}"; routes={a}', id="among others"),
])
def test_the_cookie_is_found_among_others_in_one_field_or_several(start, own, apps, cookie):
    daemon = start(web(apps("abc"), sticky={"cookie": "route"}))
    daemon.command("backend", "app", "c", "disable")
    cookie = cookie.format(**{name: token(name) for name in "abc"})
    answer = with_cookie(daemon, cookie)
    assert (answer.text, answer["Set-Cookie"]) == ("b", None)
    answer = own(Client(daemon.address)).ask(
        fields=[("cookie", crumb) for crumb in cookie.split("; ")])
    assert (answer.body, answer["set-cookie"]) == (b"b", None)


DATE = "Fri, 01 Jan 2100 00:00:00 GMT"


@pytest.mark.parametrize("fields, order, is_renewed", [
    pytest.param({}, "enable", True, id="an ordinary response"),
    pytest.param({"Cache-Control": "no-store"}, "enable", True, id="one that is not stored"),
    pytest.param({"Cache-Control": "private, max-age=60"}, "enable", True, id="a private one"),
    pytest.param({"Cache-Control": "no-cache", "Expires": DATE}, "enable", True,
                 id="one that is always checked"),
    pytest.param({"Cache-Control": "max-age=60"}, "enable", False, id="one that a cache may share"),
    pytest.param({"Expires": DATE}, "enable", False, id="one that it may share until a date"),
    pytest.param({"Last-Modified": DATE}, "enable", False, id="a static file"),
    pytest.param({"Cache-Control": "no-store"}, "drain", False, id="from a draining backend"),
])
def test_a_cookie_with_a_max_age_is_renewed(start, apps, fields, order, is_renewed):
    app, = apps("a")
    app.answer = lambda request: http_answer(headers=fields)
    daemon = start(web([app], sticky={"cookie": "route", "max_age": "1h"}))
    first = fetch(daemon.address)["Set-Cookie"]
    assert first == f"route={token('a')}; Path=/; HttpOnly; SameSite=Lax; Max-Age=3600"
    daemon.command("backend", "app", "a", order)
    assert with_cookie(daemon, first.split(";")[0])["Set-Cookie"] == (first if is_renewed else None)


@pytest.mark.parametrize("status, request_fields, response_fields", [
    pytest.param(302, {}, {"Location": "/"}, id="redirect"),
    pytest.param(304, {}, {}, id="not modified"),
    pytest.param(101, *[{"Connection": "upgrade", "Upgrade": "websocket"}] * 2, id="WebSocket"),
])
def test_a_response_without_a_page_sets_the_cookie(start, apps, status, request_fields,
                                                   response_fields):
    app, = apps("a")
    app.answer = lambda request: http_answer(status, headers=response_fields)
    daemon = start(web([app], sticky={"cookie": "route"}))
    answer = fetch(daemon.address, headers=request_fields)
    assert (answer.status, answer["Set-Cookie"].split(";")[0]) == (status, f"route={token('a')}")


class Browser(Tab):
    """Chromium, for which every name under .test is the daemon's loopback address."""

    def text(self):
        return self.evaluate("!window.isOld && document.readyState === 'complete'"
                             " && document.body.innerText.trim()")

    def run(self, script):
        """Returns the page that the script leads to."""
        self.evaluate(f"window.isOld = true; {script}")

        def new_page():
            with contextlib.suppress(AssertionError):  # the old page went away during the call
                return self.text()
        return wait_until(new_page, "the next page")

    def visit(self, url):
        return self.run(f"location = {json.dumps(url)}")

    def post(self, url):
        return self.run(f"""var form = document.body.appendChild(document.createElement("form"));
                            form.method = "POST"; form.action = {json.dumps(url)}; form.submit()""")

    def fetch_at_once(self, *paths):
        script = (f"Promise.all({json.dumps(paths)}.map(async it => (await fetch(it)).text()))")
        found = self.call("Runtime.evaluate", expression=script, awaitPromise=True,
                          returnByValue=True)
        return "".join(found["result"]["value"])


@pytest.fixture(scope="module")
def chromium(tmp_path_factory):
    home = tmp_path_factory.mktemp("browser")
    host = free_address().split(":")[0]
    with contextlib.ExitStack() as stack:
        stack.callback(Chromium(
            home, "about:blank", "--remote-debugging-port=0", "--ignore-certificate-errors",
            "--disable-features=HttpsUpgrades",
            f"--host-resolver-rules=MAP *.test {host}, MAP * ~NOTFOUND, EXCLUDE 127.*").stop)
        yield stack.enter_context(contextlib.closing(Browser(home)))


@pytest.fixture
def browser(chromium):
    chromium.call("Network.clearBrowserCookies")
    return chromium


@pytest.fixture
def site(start, authority):
    """Serves a file over both schemes, and returns the site's URL for each."""
    def start_site(config):
        plain = config["listeners"]["web"]
        plain["routes"] = [
            {"match": {"host": "other.test"}, "respond": {"body": "elsewhere"}},
            {"match": {"path": "/favicon.ico"}, "respond": {}}, *plain.get("routes", [])]
        config["listeners"]["secure"] = {**json.loads(json.dumps(plain)), "bind": free_address(),
                                         "tls": tls_of(authority.for_localhost())}
        start(config)
        return {scheme: f"{scheme}://site.test:{config['listeners'][name]['bind'].split(':')[1]}/"
                for scheme, name in [("http", "web"), ("https", "secure")]}
    return start_site


@pytest.mark.unsanitized
def test_first_requests_to_two_pools_at_once_both_stick(site, apps, browser):
    urls = site(two_pools(apps("abc"), apps("xyz"),
                          [{"match": {"path": "/start"}, "respond": {"body": "start"}}, *ROUTES]))
    browser.visit(urls["https"] + "start")
    assert [browser.fetch_at_once("/", "/canary/") for _ in range(3)] == ["ax"] * 3


@pytest.mark.parametrize("scheme, reaches_home", [("https", True), ("http", False)])
@pytest.mark.unsanitized
def test_a_form_posted_from_another_site_moves_nobody(site, apps, browser, scheme, reaches_home):
    url = site(web(apps("abc"), sticky={"cookie": "route"}))[scheme]
    assert browser.visit(url) == "a"
    assert browser.visit(url.replace("site.test", "other.test")) == "elsewhere"
    assert (browser.post(url) == "a") == reaches_home
    assert browser.visit(url + "again") == "a"


@pytest.mark.unsanitized
def test_plain_http_sticks_beside_a_secure_cookie(site, apps, browser):
    urls = site(web(apps("abc"), sticky={"cookie": "route"}))
    assert_cases(browser.visit, {
        "first over https": (urls["https"] + "0", "a"),
        "first over http, which is not sent the secure cookie": (urls["http"] + "1", "b"),
        "http again": (urls["http"] + "2", "b"),
        "https again": (urls["https"] + "3", "a")})


@pytest.mark.parametrize("name", ["__Host-route", "__Secure-route"])
@pytest.mark.unsanitized
def test_a_name_that_demands_secure_gets_it_without_tls(start, apps, browser, name):
    """Chromium trusts a loopback address, as it would a TLS proxy that stood in front."""
    daemon = start(web(apps("abc"), sticky={"cookie": name}))
    assert [browser.visit(f"http://{daemon.address}/{number}") for number in range(2)] == ["a"] * 2
