"""The cache command: warming through the daemon's listeners, purging and refreshing."""
import gzip
import os
import pty
import select
import signal
import subprocess
import threading
import time

import pytest

from harness.crawl import (SITE, Origin, assert_warmed, caching, linking, moved, page, summary,
                           urlset, warm, warm_arguments)
from harness.daemon import BINARY, evenkeel
from harness.net import PATIENCE, free_address, free_port, wait_until
from harness.tls import tls_of
from harness.web import fetch


@pytest.fixture
def origin(own):
    return own(Origin())


@pytest.fixture
def daemon(start, origin):
    return start(caching(origin))


def is_hit(daemon, target, **headers):
    response = fetch(daemon.address, target, headers={"Host": "site.test", **headers})
    return "; hit" in response["Cache-Status"]


def test_a_site_is_crawled_breadth_first_and_each_url_once(daemon, origin):
    origin.pages = {"/": linking("a/", "/b?x=1&amp;y=2", "/a/#top", "HTTP://SITE.test:80/"),
                    "/a/": page('<img srcset="1.png 1x, ../2.png 2x"><!-- <a href=/no> -->'),
                    "/b?x=1&y=2": linking("/text", "/a/"),
                    "/text": linking("/no", Content_Type="text/plain")}
    expected = ["/", "/a/", "/b?x=1&y=2", "/a/1.png", "/2.png", "/text"]
    assert_warmed(warm(daemon, "--url", SITE), stored=6)
    assert all(is_hit(daemon, target) for target in expected)
    assert_warmed(warm(daemon, "--url", SITE), cached=6)
    assert origin.targets == expected


def test_it_stays_on_the_host(daemon, origin, apps):
    other, = apps("o")
    origin.pages = {"/": linking(f"http://{other.address}/", "//other.test/", f"{SITE}:81/",
                                 "https://site.test/", "http://site.test@other.test/", "/away"),
                    "/away": moved(f"http://{other.address}/")}
    assert_warmed(warm(daemon, "--url", SITE), stored=2)
    assert "redirects off the site" in warm(daemon, "--url", f"{SITE}/away").stderr
    assert_warmed(warm(daemon, "--url", f"http://{other.address}/named"), stored=1)
    assert origin.targets == ["/", "/away", "/named"] and not other.requests


def test_depth_and_pages_are_bounded(daemon, origin):
    origin.answer = lambda request: linking("a/", "b/")
    assert_warmed(warm(daemon, "--url", SITE, "--depth", 0), stored=1)
    assert_warmed(warm(daemon, "--url", SITE, "--depth", 2), stored=6, cached=1)
    result = warm(daemon, "--url", SITE, "--depth", 99, "--max-pages", 9)
    assert (result.returncode, result.stdout) == (0, summary(stored=2, cached=7))
    assert "raise --max-pages" in result.stderr


def test_redirects_cost_no_depth_and_end(daemon, origin):
    origin.pages = {"/": moved("/new/"), "/new/": linking("a"), "/new/a": moved("../")}
    assert_warmed(warm(daemon, "--url", SITE, "--depth", 1), stored=3)
    origin.answer = lambda request: moved("on/")
    result = warm(daemon, "--url", f"{SITE}/on/")
    assert result.stdout == summary(stored=10, failed=1) and "redirects" in result.stderr


def test_requests_keep_to_the_rate(daemon, origin):
    origin.pages["/"] = linking(*"abcde")
    began = time.monotonic()
    assert_warmed(warm(daemon, "--url", SITE, "--rate", "10/s"), stored=6)
    assert time.monotonic() - began >= 0.5
    assert daemon.listener()["accepted"] == 1


def test_it_waits_when_a_limit_says_so(start, origin):
    daemon = start({**caching(origin, limits="each"),
                    "limits": {"each": {"key": "global", "rate": "1/s"}}})
    assert_warmed(warm(daemon, "--url", f"{SITE}/a", "--url", f"{SITE}/b"), stored=2)


def test_outcomes_are_told_apart(daemon, origin):
    origin.pages = {
        "/": linking("private", "direct", "large", "endless", "chunked", "gone", "cut"),
        "/private": linking("behind", Cache_Control="private"),
        "/large": page("x" * 3_000_000, Content_Type="video/mp4"),
        "/endless": page("x" * 500_000, Transfer_Encoding="chunked"),
        "/chunked": page("x" * 50_000 + "<a href=last>", Transfer_Encoding="chunked"),
        "/gone": page(status=404),
        "/cut": page("x", Transfer_Encoding="chunked")[:-5] + b"broken\r\n",
    }
    result = warm(daemon, "--url", SITE)
    assert (result.returncode, result.stdout) == (1, summary(stored=4, uncacheable=4, failed=2))
    assert f"{SITE}/gone (from {SITE}/): 404 Not Found" in result.stderr
    assert origin.targets.count("/private") == origin.targets.count("/direct") == 1


def test_caching_nothing_is_a_failure(daemon):
    result = warm(daemon, "--url", f"{SITE}/direct")
    assert result.returncode == 1 and "nothing could be cached" in result.stderr


def test_an_event_stream_is_not_waited_for(daemon, origin):
    origin.pages = {"/": linking("events", "after"),
                    "/events": page("x", Content_Type="text/event-stream", Content_Length=99)}
    assert_warmed(warm(daemon, "--url", SITE), stored=2, uncacheable=1)


def test_a_stalled_response_times_out_and_the_crawl_goes_on(daemon, origin):
    origin.pages = {"/slow": page("x", Content_Length=99)}
    result = warm(daemon, "--url", f"{SITE}/slow", "--url", SITE, "--timeout", "2s")
    assert result.stdout == summary(stored=1, failed=1) and "raise --timeout" in result.stderr


def test_a_full_cache_is_asked_twice(start, origin):
    daemon = start(caching(origin, {"size": "1MiB", "max_object": "16KiB"}))
    origin.answer = lambda request: page("x" * 8000)
    urls = "".join(f"{SITE}/{number}\n" for number in range(300))
    assert_warmed(warm(daemon, input=urls), stored=300)
    assert len(origin.requests) > 300 and is_hit(daemon, "/299")


def test_the_variants_that_clients_ask_for_are_stored(daemon, origin):
    origin.pages["/"] = page(Vary="Accept-Encoding")
    assert_warmed(warm(daemon, "--url", SITE), stored=1)
    assert is_hit(daemon, "/", **{"Accept-Encoding": "gzip, deflate, br, zstd"})
    assert_warmed(warm(daemon, "--url", SITE, "--encoding", "br"), stored=1)
    assert is_hit(daemon, "/") and is_hit(daemon, "/", **{"Accept-Encoding": "br"})


def test_links_are_read_from_a_page_that_is_always_gzipped(daemon, origin):
    origin.pages["/"] = page(gzip.compress(b"<a href=a>"), Content_Encoding="gzip")
    assert_warmed(warm(daemon, "--url", SITE), stored=2)


def test_urls_come_from_stdin(daemon, origin):
    result = warm(daemon, input=f"# list\n{SITE}/a\r\n\n/b\n {SITE}/a\n{SITE}/c d")
    assert (result.returncode, result.stdout) == (1, summary(stored=2, failed=1))
    assert "/b (from stdin)" in result.stderr and origin.targets == ["/a", "/c%20d"]
    assert "found no URL" in warm(daemon, input="").stderr


def test_a_sitemap_index_is_followed(daemon, origin):
    maps = "".join(f"<sitemap><loc>{SITE}/{name}</loc></sitemap>"
                   for name in ["1.xml.gz", "2.txt", "index.xml"])
    origin.pages = {
        "/sitemap.xml": moved("/index.xml"),
        "/index.xml": page(f"<sitemapindex>{maps}</sitemapindex>"),
        "/1.xml.gz": page(gzip.compress(
            urlset(f"{SITE}/a?x&amp;y", f"<![CDATA[{SITE}/b?x&y]]>").encode())),
        "/2.txt": page(f"{SITE}/c\n"),
    }
    assert_warmed(warm(daemon, "--sitemap", f"{SITE}/sitemap.xml"), stored=3)
    assert origin.targets[4:] == ["/a?x&y", "/b?x&y", "/c"]


def test_only_a_sitemap_in_a_file_may_name_other_hosts(daemon, origin, folder):
    sitemap = urlset(f"{SITE}/a", "http://other.test/b")
    origin.pages["/map"] = page(sitemap)
    result = warm(daemon, "--sitemap", f"{SITE}/map")
    assert result.stdout == summary(stored=1, failed=1) and "other hosts" in result.stderr
    (folder / "map").write_text(sitemap)
    assert_warmed(warm(daemon, "--sitemap", folder / "map"), stored=1, cached=1)


def test_a_bad_sitemap_is_reported(daemon, folder):
    (folder / "bomb").write_bytes(gzip.compress(b" " * (51 << 20), 1))
    for source, message in [(folder / "none", "no such file"), (folder / "bomb", "over 50 MiB"),
                            (SITE, "not a sitemap")]:
        result = warm(daemon, "--sitemap", source)
        assert result.returncode == 1 and message in result.stderr


@pytest.mark.parametrize("bind", ["[::1]:{port}", "unix:web.sock"])
@pytest.mark.parametrize("proxied", [False, True])
def test_any_kind_of_listener_is_reached(start, origin, bind, proxied):
    daemon = start(caching(origin, bind=bind.format(port=free_port()),
                           accept_proxy_protocol=proxied))
    assert_warmed(warm(daemon, "--url", SITE), stored=1)


@pytest.mark.parametrize("host", ["", "0.0.0.0", "[::]"])
def test_a_wildcard_is_reached_on_loopback(start, origin, host):
    daemon = start(caching(origin, bind=f"{host}:{free_port()}", allow=["127.0.0.0/8", "::1/128"]))
    assert_warmed(warm(daemon, "--url", SITE), stored=1)


def test_the_scheme_chooses_the_listener(start, origin, authority):
    config = caching(origin)
    config["listeners"]["safe"] = {**config["listeners"]["web"], "bind": free_address(),
                                   "accept_proxy_protocol": True,
                                   "tls": tls_of(authority.for_localhost())}
    daemon = start(config)
    origin.pages["/"] = moved("https://site.test/home")
    origin.pages["/home"] = page("x" * 100_000 + "<a href=a>")
    assert_warmed(warm(daemon, "--url", SITE), stored=3)
    assert [each["X-Forwarded-Proto"] for each in origin.requests] == ["http", "https", "https"]
    assert "use https://" in warm(daemon, "--url", SITE, "--listener", "safe").stderr
    assert "no listener 'x'" in warm(daemon, "--url", SITE, "--listener", "x").stderr


def test_the_port_or_a_flag_chooses_among_listeners(start, origin):
    config = caching(origin)
    second = config["listeners"]["second"] = {**config["listeners"]["web"], "bind": free_address()}
    daemon = start(config)
    assert_warmed(warm(daemon, "--url", f"http://{second['bind']}/"), stored=1)
    assert_warmed(warm(daemon, "--url", SITE, "--listener", "second"), stored=1)
    assert (daemon.listener()["accepted"], daemon.listener("second")["accepted"]) == (0, 2)


def test_it_stops_when_the_listener_cannot_be_reached(start, origin, folder):
    daemon = start(caching(origin, bind="unix:web.sock"))
    (folder / "web.sock").unlink()
    result = warm(daemon, "--url", f"{SITE}/a", "--url", f"{SITE}/b")
    assert (result.returncode, result.stdout) == (1, summary(failed=1))
    assert "cannot connect to the listener 'web'" in result.stderr


def test_a_terminal_shows_progress_and_an_interrupt_still_sums_up(daemon, origin):
    release = threading.Event()
    origin.pages = {"/": linking("held"), "/held": lambda request: release.wait(PATIENCE) and None}
    ours, theirs = pty.openpty()
    with subprocess.Popen([BINARY, *warm_arguments(daemon, "--url", SITE)], text=True,
                          stdout=subprocess.PIPE, stderr=theirs,
                          env={**os.environ, "TERM": "xterm"}) as process:
        try:
            wait_until(lambda: "/held" in origin.targets)
            assert select.select([ours], [], [], PATIENCE)[0], "no progress bar was drawn"
            assert b"] 0/1" in os.read(ours, 4096)
            process.send_signal(signal.SIGINT)
            assert process.communicate(timeout=PATIENCE)[0] == summary(stored=1)
            assert process.returncode == 1
        finally:
            release.set()
            process.kill()
            os.close(ours)
            os.close(theirs)


def test_purge_takes_several_selectors(daemon, origin):
    origin.pages = {"/": linking("a", "b/1", "b/2", "c"), "/c": page(Surrogate_Key="red")}
    assert_warmed(warm(daemon, "--url", SITE), stored=5)
    result = daemon.command("cache", "purge", "edge", "--url", f"{SITE}/a",
                            "--prefix", f"{SITE}/b/", "--tag", "red")
    assert result.returncode == 0 and f"prefix {SITE}/b/: purged 2 objects\n" in result.stdout
    assert_warmed(warm(daemon, "--url", SITE), stored=4, cached=1)
    assert daemon.command("cache", "purge", "edge", "--all").stdout == "purged 5 objects\n"


def test_warming_renews_what_was_refreshed(daemon, origin):
    origin.pages = {
        "/": lambda request: page(status=304 if request["If-None-Match"] else 200, ETag='"1"'),
        "/a": page(Cache_Control="max-age=600, stale-if-error=600")}
    both = ["--url", SITE, "--url", f"{SITE}/a"]
    assert_warmed(warm(daemon, *both), stored=2)
    assert daemon.command("cache", "refresh", "edge", "--all").stdout == "marked 2 objects stale\n"
    origin.pages["/a"] = page(status=503)
    result = warm(daemon, *both)
    assert result.stdout == summary(stored=1, failed=1) and "still stale" in result.stderr


@pytest.mark.parametrize("action", ["purge", "refresh", "warm"])
def test_an_unknown_cache_is_refused(daemon, action):
    result = daemon.command("cache", action, "egde", "--url", SITE)
    assert (result.returncode, result.stdout) == (1, "") and "'edge'" in result.stderr


@pytest.mark.parametrize("arguments, message", [
    ("", "purge, refresh or warm"),
    ("purge", "name the cache"),
    ("purge edge", "say which objects"),
    ("purge edge /a", "goes after --url"),
    ("purge edge --all --tag a", "give it alone"),
    ("purge edge --tag=", "needs a value"),
    ("purge edge --tag a --prefix /a", "whole URL"),
    ("refresh edge --all --depth 1", "does not go with refresh"),
    ("warm edge --all", "does not go with warm"),
    ("warm edge --url ftp://site.test/", "whole URL"),
    ("warm edge --depth -1", "takes a number"),
    ("warm edge --max-pages 0", "takes a number"),
    ("warm edge --rate 0/s", "takes a rate"),
    ("warm edge --timeout 5", "takes a time"),
    ("warm edge --encoding \x01", "takes a list"),
])
def test_wrong_usage_exits_two(folder, arguments, message):
    result = evenkeel("cache", *arguments.split(), "-s", folder / "none")
    assert (result.returncode, result.stdout) == (2, "") and message in result.stderr
