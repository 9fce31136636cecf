"""The status page, in Chromium."""
import re

import pytest

from harness.cache import Origin, cached
from harness.dns import SERVFAIL, Dns
from harness.net import HOST, free_address, wait_until
from harness.servers import http_answer
from harness.web import fetch, limited, web

NAMES = "#pools td:first-child"
MARKUP = "<img src=x onerror=document.title=1>"


def names(tab):
    return [text.split("\n")[0] for text in tab.texts(NAMES)]


def type_filter(tab, text):
    tab.evaluate("document.getElementById('filter').select()")
    tab.evaluate("document.getElementById('filter').focus()")
    tab.call("Input.insertText", text=text)


def test_the_page_is_served_whole(start, apps):
    """This test needs no browser, so it also runs under the sanitizers."""
    address = free_address()
    start({**web(apps("a")), "admin": {"http": address}})
    page = fetch(address, headers={"Host": "localhost"})
    assert page.status == 200
    assert page.text.startswith("<!doctype html>") and page.text.endswith("</script>")


@pytest.mark.unsanitized
def test_shares_rates_load_and_limits_are_live(view, tab, apps):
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
        wait_until(lambda: fetch(daemon.address)
                   and re.search(pattern, "\n".join(tab.texts(selector))), pattern)
    wait_until(lambda: tab.evaluate("document.querySelector('#pools .line').getTotalLength()"))
    assert tab.evaluate("performance.getEntriesByType('resource')"
                        ".every(it => it.name === location.href + 'stats')")


@pytest.mark.unsanitized
def test_a_cache_shows_its_hit_ratio_and_objects(view, tab, own):
    daemon = view(cached([own(Origin())]))

    def cell(heading):
        return tab.texts(f"#caches [data-heading='{heading}']")[0]

    def three_hits_in_four():
        for method in ["GET", "GET", "GET", "OPTIONS"]:
            fetch(daemon.address, method=method)
        return re.fullmatch(r"7\d\.\d%", cell("Hit ratio"))
    wait_until(three_hits_in_four)
    assert [cell(heading) for heading in ["Cache", "Objects", "Disk failures"]] == [
        "edge", "1", "0"]


@pytest.mark.unsanitized
def test_a_backend_that_is_up_shows_how_it_fails(view, tab, apps):
    app, = apps("a")
    daemon = view(web([app]))
    app.always(503)
    fetch(daemon.address)
    tab.wait_for("#pools td", r"(?s)failing.*1 try in a row failed: status 503")
    app.always(200)
    fetch(daemon.address)
    tab.wait_for("#pools td", r"last failure .* ago: status 503")


@pytest.mark.unsanitized
def test_trouble_is_explained_and_outside_text_stays_text(view, tab, apps, own):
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
    tab.wait_for("#pools td.state", r"(?s)^down.*refused.*override: drain")
    tab.wait_for("#notices", f"(?s)reload was refused.*{MARKUP}.*app.test.*last good answer")
    tab.wait_for("#events", f"{MARKUP}.*down")
    assert names(tab)[:2] == [MARKUP, "a"]
    assert tab.evaluate("[document.images.length, document.title]") == [
        0, "1 backend down · evenkeel"]


@pytest.mark.unsanitized
def test_a_thousand_backends_show_trouble_first_and_can_be_filtered(view, tab):
    daemon = view(web([{"name": f"node-{i}", "address": f"{HOST}:{i + 1}"} for i in range(1000)]))
    assert len(names(tab)) == 25
    daemon.command("backend", "app", "node-777", "disable")
    tab.wait_for(NAMES, "^node-777")
    tab.evaluate("document.querySelector('#pools button').click()")
    assert len(names(tab)) == 275
    type_filter(tab, "NODE-77")
    assert len(names(tab)) == 11
    tab.evaluate("document.getElementById('only-trouble').click()")
    assert names(tab) == ["node-777"]
    type_filter(tab, "nothing")
    assert tab.texts("#no-match") and not names(tab)


@pytest.mark.unsanitized
def test_it_fits_a_phone_and_follows_dark_mode(view, tab, apps):
    view(web([apps("a")[0].entry(name="long" * 15)]), width=360, scheme="dark")
    assert tab.evaluate("document.documentElement.scrollWidth") == 360
    background = tab.evaluate("getComputedStyle(document.body).backgroundColor")
    assert max(map(int, re.findall(r"\d+", background))) < 64
    assert tab.screenshot().startswith(b"\x89PNG")


@pytest.mark.unsanitized
def test_lost_contact_is_shown_until_the_daemon_is_back(view, tab, apps, start):
    daemon = view(web(apps("a")))
    daemon.stop()
    tab.wait_for("#lost", "Lost contact")
    assert names(tab) == ["a"]
    tab.wait_for("#facts", f"process {start(daemon.config).process.pid} ")
    assert not tab.texts("#lost")
