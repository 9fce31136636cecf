"""The status page, in Chromium."""
import contextlib
import copy
import json
import re
import subprocess

import pytest

from harness.cache import Origin, cached
from harness.daemon import ROOT, dead, one_pool
from harness.dns import SERVFAIL, Dns
from harness.net import HOST, connect, free_address, read_to_end, wait_until
from harness.servers import http_answer
from harness.status_page import StatusPage
from harness.surge import Surge
from harness.tls import tls_of
from harness.web import fetch, limited, pool_each, request_bytes, shares, statuses, web

pytestmark = pytest.mark.xdist_group("status_page")  # so that the tests share one browser

NAMES = "#pools td:first-child"
ROUTES = "#routes td:first-child"
MARKUP = "<img src=x onerror=document.title=1>"


@pytest.fixture
def page(tab):
    return StatusPage(tab)


def shop(apps):
    """Returns a configuration whose routes succeed, fail with 500 and 502, and hit a limit."""
    site, api = apps(["site", "api"])
    site.answer = lambda request: http_answer(404 if request.target == "/gone" else 200)
    api.always(500)
    config = pool_each([site, api], [
        {"name": "search", "match": {"path": "/search"}, "pool": "site", "limits": "searches"},
        {"name": "orders", "match": {"path": "/orders"}, "pool": "api"},
        {"name": "pay", "match": {"path": "/pay"}, "pool": "bank"},
        {"name": "home", "pool": "site"}])
    config["pools"]["bank"] = {"backends": [dead("teller")]}
    return {**config, "limits": {"searches": {"key": "global", "rate": "1/h", "burst": 1}}}


def send(daemon, **counts):
    """Requests each path so many times, and waits until the daemon has counted them."""
    for path, count in counts.items():
        statuses(daemon, count, f"/{path}")
    daemon.stats()


def wait_for(page, selector, pattern):
    wait_until(lambda: re.search(pattern, page.fresh(selector)), f"'{pattern}' in {selector}")


def given(page, *answers, read):
    """Shows these stats, one after the other, to a page that has seen no others. Returns the value
    of the expression `read`, before the page can ask the daemon again."""
    return page.evaluate(f"""stats = null; tracks.clear();
                             {json.dumps(answers)}.forEach(it => absorb(it)); render();
                             {read}""")


def set_history(stats, **series):
    """The daemon's minutes cannot be hurried, so this gives its stats a longer history."""
    history = stats["history"]["listeners"]["web"]
    history.update({name: [0] * 60 for name in history}, p99_seconds=[None] * 60,
                   requests=[100] * 60, current=dict.fromkeys(history["current"], 0))
    history.update(series)
    stats["history"]["age_seconds"] = 0


def many_pools(pools, backends):
    entries = [{"name": f"node-{i}", "address": f"{HOST}:{i + 1}"} for i in range(backends)]
    config = web(entries, {"routes": [{"match": {"path": f"/{i}"}, "pool": f"pool-{i}"}
                                      for i in range(1, pools)]})
    config["pools"].update({f"pool-{i}": {"backends": [dict(each) for each in entries]}
                            for i in range(1, pools)})
    return config


@pytest.mark.one_thread
def test_the_page_is_served_whole(start, apps):
    """This test needs no browser, so it also runs under ASan."""
    address = free_address()
    start({**web(apps("a")), "admin": {"http": address}})
    served = fetch(address, headers={"Host": "localhost"})
    assert served.status == 200
    assert served.text.startswith("<!doctype html>") and served.text.endswith("</script>")
    for source in (ROOT / "src/daemon/admin/status").iterdir():
        assert source.read_text() in served.text, source


@pytest.mark.unsanitized
def test_shares_rates_load_and_limits_are_live(view, tab, page, apps):
    a, b = apps("ab")
    a.answer = b.answer = lambda request: http_answer(body="0.25")
    config = limited([a.entry(weight=3), b], rate="100000/s")
    config["pools"]["app"]["health"] = {"type": "http", "load": "body"}
    daemon = view(config)
    assert tab.texts("#verdict") == ["healthy"]
    for selector, pattern in [("#pools td.share", r"^7\d\.\d% / 75\.0%"),
                              ("#pools td.trend", r"^[1-9].*\n[\d.]+ ms"),
                              ("#pools [data-heading=Load]", r"^0\.25"),
                              ("#limits td.trend", r"^[1-9]")]:
        wait_until(lambda: statuses(daemon, 4)
                   and re.search(pattern, page.fresh(selector)), pattern)
    wait_until(lambda: tab.evaluate("document.querySelector('#pools .line').getTotalLength()"))
    assert tab.evaluate("performance.getEntriesByType('resource')"
                        ".every(it => it.name === location.href + 'stats')")


@pytest.mark.unsanitized
def test_a_cache_shows_its_hit_ratio_and_objects(view, tab, page, own):
    daemon = view(cached([own(Origin())]))

    def cell(heading):
        return tab.texts(f"#caches [data-heading='{heading}']")[0]

    def three_hits_in_four():
        for method in ["GET", "GET", "GET", "OPTIONS"]:
            fetch(daemon.address, method=method)
        daemon.stats()
        page.refresh()
        return re.fullmatch(r"7\d\.\d%", cell("Hit ratio"))
    wait_until(three_hits_in_four)
    assert [cell(heading) for heading in ["Cache", "Objects", "Disk failures"]] == [
        "edge", "1", "0"]


@pytest.mark.unsanitized
def test_a_backend_that_is_up_shows_how_it_fails(view, page, apps):
    app, = apps("a")
    daemon = view(web([app]))
    app.always(503)
    send(daemon, any=1)
    assert re.search(r"(?s)failing.*1 try in a row failed: status 503", page.fresh("#pools td"))
    app.always(200)
    send(daemon, any=1)
    assert re.search(r"last failure .* ago: status 503", page.fresh("#pools td"))


@pytest.mark.unsanitized
def test_trouble_is_explained_and_outside_text_stays_text(view, tab, page, apps, own):
    a, b = apps("ab")
    dns = own(Dns({"app.test": [a.address.split(":")[0]]}))
    config = web([a, b.entry(name=MARKUP), f"app.test:{a.port}"],
                 health={"interval": "50ms", "fall": 1})
    daemon = view({**config, "dns": {"servers": dns.address, "min_ttl": "50ms", "max_ttl": "50ms"}})
    b.stop()
    dns.fault = SERVFAIL
    daemon.command("backend", "app", "a", "drain")
    daemon.config["listeners"]["web"]["deny_file"] = MARKUP  # the message names the missing file
    daemon.write()
    daemon.ask("reload")
    wait_for(page, "#pools td.state", r"(?s)^down.*refused.*override: drain")
    wait_for(page, "#notices", f"(?s)reload was refused.*{MARKUP}.*app.test.*last good answer")
    wait_for(page, "#events", f"{MARKUP}.*down")
    assert page.first_lines(NAMES)[:2] == [MARKUP, "a"]
    assert tab.evaluate("[document.images.length, document.title]") == [
        0, "1 backend down · evenkeel"]


@pytest.mark.unsanitized
def test_a_thousand_backends_show_trouble_first_and_can_be_filtered(view, tab, page):
    daemon = view(web([{"name": f"node-{i}", "address": f"{HOST}:{i + 1}"} for i in range(1000)]))
    assert len(page.first_lines(NAMES)) == 25
    daemon.command("backend", "app", "node-777", "disable")
    assert page.fresh(NAMES).startswith("node-777")
    tab.evaluate("document.querySelector('#pools .more').click()")
    assert len(page.first_lines(NAMES)) == 275
    page.filter("NODE-77")
    assert len(page.first_lines(NAMES)) == 11
    tab.evaluate("document.getElementById('only-trouble').click()")
    assert page.first_lines(NAMES) == ["node-777"]
    page.filter("nothing")
    assert tab.texts("#no-match") and not page.first_lines(NAMES)


@pytest.mark.unsanitized
def test_it_fits_a_phone_and_follows_dark_mode(view, tab, apps):
    view(web([apps("a")[0].entry(name="long" * 15)]), width=360, scheme="dark")
    assert tab.evaluate("document.documentElement.scrollWidth") == 360
    background = tab.evaluate("getComputedStyle(document.body).backgroundColor")
    assert max(map(int, re.findall(r"\d+", background))) < 64
    assert tab.screenshot().startswith(b"\x89PNG")


@pytest.mark.unsanitized
def test_lost_contact_is_shown_until_the_daemon_is_back(view, tab, page, apps, start):
    daemon = view(web(apps("a")))
    daemon.stop()
    tab.wait_for("#lost", "Lost contact")  # the page asks by itself
    assert page.first_lines(NAMES) == ["a"]
    assert f"process {start(daemon.config).process.pid} " in page.fresh("#facts")
    assert not tab.texts("#lost")


@pytest.mark.unsanitized
def test_the_headline_is_not_healthy_while_every_request_fails(view, page):
    daemon = view(web([], {"routes": [{"name": "closed", "respond": {"status": 503}}]})
                  | {"pools": {"app": {"backends": [dead("unused")]}}})
    assert page.text("#verdict") == "healthy"
    send(daemon, any=4)
    assert page.fresh("#verdict.bad") == "100% of requests fail"
    assert page.text("#summary h2") == "4 requests failed in the last minute, 100% of all"
    assert page.text("#summary p") == (
        "503 on route closed: The route itself answers with this status.")
    successor = re.match(r"upgraded: (process \d+)", daemon.upgrade())[1]
    wait_for(page, "#facts", f"{successor} ")
    assert page.text("#summary h2") == "4 requests failed in the last minute, 100% of all"


@pytest.mark.unsanitized
def test_the_headline_tells_clients_errors_from_limits_and_from_rare_failures(view, page, apps):
    daemon = view(shop(apps))
    shares(daemon, 195)
    send(daemon, gone=2)
    assert page.fresh("#verdict") == "healthy"
    assert "were 2 of clients' own" in page.text("#summary")
    assert not page.texts("#failures tr")
    page.click("#summary a")
    assert re.match(r"home\n.*404", page.text("#own tbody tr"), re.S)
    send(daemon, search=2)
    assert page.fresh("#verdict.warn") == "0.5% of requests hit a limit"
    send(daemon, orders=1)
    assert page.fresh("#verdict.warn") == "0.5% of requests fail"
    send(daemon, search=49)
    assert page.fresh("#verdict.warn").endswith("of requests hit a limit")
    assert "1 request failed in the last minute" in page.text("#summary li")


@pytest.mark.unsanitized
def test_the_headline_warns_when_many_clients_give_up(view, page, apps):
    app, = apps("a")
    daemon = view(web([app], overload="off"))
    shares(daemon, 30)
    app.answer = lambda request: b""
    for count in range(31, 41):
        with connect(daemon.address) as client:
            client.sendall(request_bytes())
            wait_until(lambda: len(app.requests) == count)
    wait_until(lambda: daemon.listener()["aborted"] == 10)
    assert "10 clients gave up waiting in the last minute, 25% of all" in page.fresh("#summary")


@pytest.mark.unsanitized
def test_the_headline_warns_when_no_route_matches_most_requests(view, page, apps):
    daemon = view(pool_each(apps("a"), [{"match": {"path": "/typo"}, "pool": "a"}]))
    send(daemon, any=3)
    assert page.fresh("#verdict.warn") == "100% of requests end in a client's error"
    assert "No route matches" in page.text("#failures td.cause")
    assert page.text("#failures code") == "evenkeel tail --listener web --status 404"


@pytest.mark.unsanitized
def test_the_headline_counts_the_connections_that_a_tcp_listener_fails(view, page):
    daemon = view(one_pool([dead("a")]))
    with contextlib.suppress(ConnectionResetError), connect(daemon.address) as client:
        read_to_end(client)
    daemon.stats()
    assert page.fresh("#verdict.bad") == "100% of connections fail"
    assert page.text("#failures code") == "evenkeel tail --listener web --reason connect_failed"


@pytest.mark.unsanitized
def test_failures_lead_to_the_route_the_cause_and_the_backend_or_limit(view, page, apps):
    daemon = view(shop(apps), height=500)
    send(daemon, home=2, orders=5, pay=1, search=3)
    assert page.fresh("#summary p") == ("Most often 500 on route orders: The backend answered "
                                        "with this status (backend api of pool api).")
    assert page.first_lines("#failures td:first-child") == ["orders", "pay", "search"]
    _, refused, limit = page.texts("#failures td.cause")
    assert re.match(r"502Connecting to the backend failed connect_failed\n"
                    r"backend teller of pool bank · .*refused", refused)
    assert limit.startswith("429A limit was reached limit\nlimit searches\n")
    assert page.texts("#failures [data-heading='5 minutes']") == ["5", "1", "2"]
    assert page.texts("#failures code") == [
        "evenkeel tail --route orders --status 5xx", "evenkeel tail --route pay --status 5xx",
        "evenkeel tail --route search --status 429"]

    for name, section in [("teller", "#pools"), ("searches", "#limits"), ("orders", "#routes")]:
        page.click("#failures a", name)
        assert page.first_lines(f"{section} :focus > td:first-child") == [name]
        assert page.is_in_view(f"{section} :focus")
    assert re.search(r"Statuses\s+500\s+5\s", page.text("#routes .details"))
    assert page.first_lines(ROUTES)[-2:] == ["search", "home"]
    assert page.texts("#routes [data-heading=Failed]") == ["5", "1", "0", "0"]
    assert page.texts("#routes [data-heading=Limited]") == ["0", "0", "2", "0"]


@pytest.mark.unsanitized
def test_the_command_that_is_copied_shows_the_failing_requests(view, tab, page, apps, own):
    daemon = view(shop(apps))
    send(daemon, orders=1)
    page.refresh()
    tab.call("Browser.grantPermissions",
             permissions=["clipboardReadWrite", "clipboardSanitizedWrite"])
    page.click("#failures button", "Copy")
    copied = wait_until(lambda: page.outcome("navigator.clipboard.readText()"))
    own(Surge(daemon.address, ["/pay", "/home", "/orders"], rate=50, patience=60))
    shown = daemon.command(*copied.split()[1:], "--count", 3).stdout
    assert shown.count("/orders") == 3, shown


@pytest.mark.unsanitized
def test_every_cause_of_a_failure_has_plain_words(view, page, apps):
    listener = view(web(apps("a"))).listener()
    causes = {cause for end in ["rejected", "aborted", "completed"]
              for cause in listener[f"{end}_by_cause"]}
    assert causes == set(page.evaluate("[...CAUSES.keys()]"))


@pytest.mark.unsanitized
def test_a_shell_reads_a_routes_name_in_the_command_as_one_word(view, page, apps):
    names = [MARKUP, "it's", "$(echo)`echo`!!", "#1;*", "~", "back\\", "r\u202el'\\n"]
    daemon = view(web(apps("a"), {"routes": [
        {"name": name, "match": {"path": f"/{i}"}, "respond": {"status": 500}}
        for i, name in enumerate(names)]}))
    send(daemon, **{str(i): len(names) - i for i in range(len(names))})
    page.refresh()
    page.click("#failures .more")
    commands = page.texts("#failures code")
    assert "".join(commands).isascii()
    script = "evenkeel() { printf '%s\\n' \"$@\"; }\n" + "\n".join(commands)
    words = subprocess.run(["bash"], input=script, capture_output=True, text=True).stdout
    assert words.splitlines() == [
        word for name in names for word in ["tail", "--route", name, "--status", "5xx"]]
    assert page.evaluate("document.images.length") == 0


@pytest.mark.unsanitized
def test_history_is_drawn_as_soon_as_the_page_opens(view, page, apps):
    daemon = view(shop(apps))
    daemon.reload()
    stats = daemon.stats()
    set_history(stats, responses_5xx=[10] * 60, responses_4xx=[5] * 60, limited=[5] * 60,
                p99_seconds=[0.1] * 60)

    def height(shape):
        return given(page, stats, read=f"{page.find('#history ' + shape)}.getBBox().height")
    for shape in ["[data-chart='5xx/s'] path.bad", "[data-chart='4xx/s'] path.warn",
                  "[data-chart='Traffic/s'] .area", "[data-chart='Latency p99'] .area", ".change"]:
        assert height(shape) > 10, shape
    assert height("path.plain") == 0


@pytest.mark.unsanitized
def test_the_headline_leads_from_a_rise_in_latency_to_the_backend(view, page, apps):
    config = web(apps("ab"), {"routes": [{"name": "home", "match": {"path": "/"}},
                                         {"name": "shop"}]})
    before = view(config).stats()
    after = copy.deepcopy(before)
    after["uptime_seconds"] += 1
    routes, backends = after["listeners"]["web"]["routes"], after["pools"]["app"]["backends"]
    for subject, seconds in [(routes["home"], 1), (routes["shop"], 2.5),
                             (backends["a"], 1), (backends["b"], 2.5)]:
        latency = subject["latency_seconds"]
        latency.update(count=1, buckets={bound: int(float(bound) >= seconds)
                                         for bound in latency["buckets"]})

    def summary(p99, **series):
        set_history(after, p99_seconds=p99, **series)
        return given(page, before, after, read=f"{page.find('#summary')}.innerText")
    assert re.match(r"The p99 latency of web is 2 s, up from 10 ms\s+"
                    r"Slowest: route shop, backend b of pool app\.", summary([0.01] * 58 + [2, 2]))
    for p99 in [[0.01] * 59 + [2], [0.01] * 58 + [0.4, 0.4], [1] * 58 + [2, 2],
                [None] * 58 + [2, 2]]:
        assert summary(p99).startswith("Healthy"), p99
    assert summary([0.01] * 58 + [2, 2], requests=[1] * 60).startswith("Healthy")


@pytest.mark.unsanitized
def test_the_headline_follows_an_outage_as_it_begins_and_ends(view, page, apps):
    daemon = view(shop(apps))
    send(daemon, orders=1)
    stats = daemon.stats()

    def shown(selector):
        return given(page, stats, read=f"{page.find(selector)}.innerText")

    def summary(errors, **failure):
        set_history(stats, responses_5xx=errors)
        stats["failures"][0].update(count=100, **failure)
        return shown("#summary")
    assert "100 requests failed in the last minute, 8.3% of all, and 100% now" in summary(
        [0] * 59 + [100], last_minute=100, last_seconds=0)
    assert "8.3% of all; the latest was 30s ago" in summary(
        [0] * 53 + [100] + [0] * 6, last_minute=100, last_seconds=30)
    assert "100 requests failed in the last 5 minutes; the latest was 4m ago" in summary(
        [0] * 9 + [100] + [0] * 50, last_minute=0, last_seconds=250)
    stats["history"] = None  # as on the stats socket of a daemon without admin.http
    assert "admin.http" in shown("#history")


@pytest.mark.unsanitized
def test_ten_thousand_routes_show_those_that_fail_first(view, page, apps):
    routes = [{"name": f"r{i}", "match": {"path": f"/{i}"}} for i in range(10000)]
    routes[7777]["respond"] = {"status": 500}
    daemon = view(web(apps("a"), {"routes": routes}))
    send(daemon, **{"7777": 1, "9999": 3})
    page.refresh()
    assert page.first_lines(ROUTES) == ["r7777", "r9999", "(other)"]
    assert "9,998 more are summed" in page.text("#routes")
    page.choose("#routes select", "traffic")
    assert page.first_lines(ROUTES)[:2] == ["r9999", "r7777"]
    page.filter("r999")
    assert page.first_lines(ROUTES) == ["r9999"]


@pytest.mark.unsanitized
def test_the_headline_counts_failures_that_are_too_many_to_list(view, page, apps):
    daemon = view(web(apps("a"), {"routes": [
        {"match": {"path": f"/{i}"}, "respond": {"status": 503}} for i in range(300)]}))
    shares(daemon, 300)
    assert daemon.stats()["failures"][-1]["other"]
    assert page.fresh("#summary h2") == "300 requests failed in the last minute, 100% of all"
    assert len(page.texts(ROUTES)) == 15


@pytest.mark.unsanitized
def test_a_backend_that_answers_500_does_not_show_its_last_success(view, page, apps):
    app, = apps("a")
    app.answer = lambda request: http_answer(500 if request.target == "/bug" else 200)
    daemon = view(web([app], health={"type": "http"}))
    assert "check passed" in page.text("#pools td.state")
    send(daemon, bug=1)
    state = page.fresh("#pools td.state")
    assert state.startswith("upfailing\nlast failure ") and "ago: status 500" in state
    assert "check passed" not in page.text("#pools td.state")


@pytest.mark.unsanitized
def test_a_backend_that_fails_its_checks_is_failing_before_it_is_down(view, page, apps):
    app, = apps("a")
    daemon = view(web([app], health={"type": "http", "interval": "50ms", "fall": 1000}))
    app.always(503)
    wait_until(lambda: daemon.backends()["a"]["failing"])
    assert page.fresh("#verdict") == "1 backend failing"
    assert re.match(r"upfailing\n\d+ checks? failed.*status 503$", page.text("#pools td.state"))


@pytest.mark.unsanitized
def test_reloads_list_their_changes_and_a_refused_upgrade_its_error(view, page, apps):
    daemon = view(web(apps("ab"), retries=2))
    daemon.pool["retries"] = 1
    daemon.reload()
    for verb in ["drain", "enable"] * 10:
        daemon.ask(f"backend app a {verb}")
    assert "pools.app.retries: 2 -> 1" in page.fresh("#events pre")

    daemon.pool["retrys"] = 3
    assert not daemon.upgrade().startswith("upgraded")
    assert re.search(r"(?s)upgrade was refused.*retrys", page.fresh("#notices"))
    assert page.text("#verdict") == "needs attention"

    del daemon.pool["retrys"]
    successor = re.match(r"upgraded: (process \d+)", daemon.upgrade())[1]
    wait_for(page, "#facts", f"{successor} ")
    assert not page.texts("#notices > *")
    page.choose("#changes select", "reload")
    assert "pools.app.retries: 2 -> 1" in page.text("#events")
    assert "backend app/a" not in page.text("#events")


@pytest.mark.unsanitized
def test_certificates_that_have_expired_or_soon_will_are_shown(view, page, apps, authority):
    old = authority.issue("old", "old.test")
    soon = authority.issue("soon", "soon.test").expire_in(5 * 86400, age=85 * 86400)
    daemon = view(web(apps("a"), {"tls": tls_of(
        old, soon, authority.issue("new", "new.test", days=6))}))
    assert page.text("#verdict") == "needs attention"
    assert re.fullmatch(r"A certificate expires soon.*\n\S*soon.pem expires in [45] days",
                        page.text("#notices .warn"))
    old.expire_in(-630)
    daemon.reload()
    assert page.fresh("#verdict.bad") == "1 certificate expired"
    assert re.search(r"old.pem expired 1\dm ago", page.text("#notices .bad"))
    assert re.fullmatch("expires in [56] days", page.text("#certificates .good"))


@pytest.mark.unsanitized
def test_a_failed_renewal_and_a_missing_certificate_are_shown(view, page, apps, authority):
    site = authority.issue("site", "<b>.test", "www.test")
    acme = {"agree_to_terms": True, "dir": "acme", "directory": f"https://{free_address()}/"}
    view({**web(apps("a"), {"tls": tls_of(site, acme="new.test", client_ca=str(authority.cert),
                                          client_crl=str(authority.revoke()))}), "acme": acme})
    site.key.write_text(authority.key.read_text())
    page.tab.wait_for("#notices", r"A renewal failed.*\n\S*site.pem: the key in .* does not match")
    assert "A certificate has not been issued yet\nnew.test: " in page.text("#notices")
    table = page.text("#certificates")
    assert re.search(r"<b>.test, www.test\s+\S+site.pem\s+expires in .*\s+the key in", table)
    assert re.search(r"new.test\s+ACME\s+not issued yet", table)
    assert re.search(r"CN=authority\s+client_crl: \S+\.crl\s+expires in [67] days", table)


@pytest.mark.unsanitized
def test_fifty_pools_of_twenty_backends_take_few_elements(view, page):
    """The time of a refresh follows from the elements, which were 26,000 with every pool open."""
    daemon = view(many_pools(50, 20))
    assert len(page.texts("#pools h3")) == 50 and not page.texts(NAMES)
    for pool in range(10, 20):
        send(daemon, **{str(pool): 1})  # nothing listens, so backends of these pools fail
    assert len(page.fresh("#pools h3 .bad").splitlines()) == 10
    assert len(page.texts(NAMES)) == 60
    assert page.evaluate("document.querySelectorAll('*').length") < 4000
    page.filter("pool-42 node-7")
    assert page.first_lines(NAMES) == ["node-7"]


@pytest.mark.unsanitized
def test_a_refresh_keeps_the_focus_and_what_is_open_as_rows_move(view, page):
    daemon = view(many_pools(5, 2))
    page.click("#pools button", "pool-3")
    daemon.ask("backend pool-3 node-1 drain")
    page.refresh()
    assert page.texts("#pools .disclosure")[0] == page.text(":focus") == "pool-3"
    assert page.first_lines(NAMES) == ["node-1", "node-0"]
    daemon.ask("backend pool-3 node-1 enable")
    page.refresh()
    assert page.texts("#pools .disclosure")[3] == page.text(":focus") == "pool-3"


@pytest.mark.unsanitized
def test_a_refresh_keeps_selected_text_until_it_is_let_go(view, page, apps):
    daemon = view(web(apps("abc")))
    page.evaluate(f"getSelection().selectAllChildren({page.find('#pools tr:nth-child(3)')})")
    selected = page.evaluate("String(getSelection()).trim()")
    assert selected.startswith("c\n")
    daemon.ask("backend app c drain")
    assert page.fresh("#held") and page.first_lines(NAMES) == ["c", "a", "b"]
    assert page.evaluate("String(getSelection()).trim()") == selected
    page.evaluate("getSelection().removeAllRanges()")
    assert not page.fresh("#held") and page.text("#pools td.state").startswith("draining")


@pytest.mark.unsanitized
def test_what_is_in_view_stays_there_and_so_does_the_warning_of_stale_data(view, page):
    daemon = view(many_pools(1, 25), height=400)
    page.evaluate(f"{page.find('#pools tr', 'node-12')}.scrollIntoView()")
    top = page.box("#pools tr", "node-14")["top"]
    daemon.ask("backend app node-12 disable")  # which moves it to the top of the table
    daemon.pool["retrys"] = 3
    daemon.write()
    daemon.ask("reload")
    assert page.fresh("#notices") and page.first_lines(NAMES)[0] == "node-12"
    assert page.box("#pools tr", "node-14")["top"] == pytest.approx(top, abs=1)
    daemon.stop()
    page.refresh()
    assert page.evaluate("scrollY") > 400
    assert page.is_in_view("#lost") and page.is_in_view("#verdict", "no contact")


@pytest.mark.unsanitized
@pytest.mark.parametrize("width", [1280, 360])
def test_all_text_has_enough_contrast_and_fits(view, page, apps, authority, width):
    config = shop(apps)
    config["listeners"]["safe"] = {
        "bind": free_address(), "mode": "http", "pool": "site",
        "tls": tls_of(authority.issue("soon", "soon.test", days=5))}
    daemon = view(config, width=width)
    assert page.low_contrast() == []
    send(daemon, home=2, orders=5, pay=4, search=3, gone=1)
    daemon.ask("backend site site drain")
    daemon.config["typo"] = True
    daemon.write()
    daemon.ask("reload")
    page.refresh()
    page.click("#own button")
    page.click("#failures a", "orders")
    assert page.low_contrast() == []
    daemon.stop()
    assert page.fresh("#lost") and page.low_contrast() == []
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    page.evaluate("document.querySelector('h1').style.opacity = 0.4")
    assert len(page.low_contrast()) == 2, "the check itself must be able to fail"
