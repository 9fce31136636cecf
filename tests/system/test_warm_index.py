"""`cache warm --index`: what a crawl collects, how it resumes, and what it drops."""
import contextlib
import gzip
import signal
import sqlite3
import subprocess
import threading

import pytest

from harness.crawl import (SITE, Origin, caching, linking, moved, page, summary, urlset, warm,
                           warm_arguments, without_checksums)
from harness.daemon import BINARY, evenkeel
from harness.net import PATIENCE, wait_until
from harness.web import fetch

pytestmark = pytest.mark.one_thread

OTHER = "http://other.test"


def shop(*links, text="", **headers):
    """Returns a page that is never cached, so that each crawl sees the origin as it is then."""
    body = f"<p>shop {text}" + "".join(f'<a href="{link}"></a>' for link in links)
    return page(body, **{"Cache_Control": "no-store", **headers})


class Crawler:
    def __init__(self, daemon, origin, file):
        self.daemon, self.origin, self.file = daemon, origin, file

    def run(self, *arguments, **options):
        """Crawls from the home page, unless there is input. Forgets the earlier requests."""
        self.origin.requests.clear()
        start = [] if "input" in options or "--sitemap" in arguments else ["--url", SITE]
        return warm(self.daemon, "--index", self.file, *start, *arguments, **options)

    def find(self, word="shop"):
        result = evenkeel("search", self.file, word, "--urls")
        return {url.removeprefix(SITE) for url in result.stdout.split()}

    @contextlib.contextmanager
    def held_at(self, target):
        """Gives a crawl that is waiting for `target`."""
        release = threading.Event()
        usual = self.origin.pages[target]
        self.origin.pages[target] = lambda request: release.wait(PATIENCE) and usual
        self.origin.requests.clear()
        # At this rate, the first pages are each committed as they come.
        arguments = warm_arguments(self.daemon, "--index", self.file, "--url", SITE,
                                   "--rate", "20/s")
        with subprocess.Popen([BINARY, *map(str, arguments)], stdout=subprocess.DEVNULL) as process:
            try:
                wait_until(lambda: target in self.origin.targets)
                yield process
            finally:
                process.kill()
                self.origin.pages[target] = usual
                release.set()


EVERYTHING = {"/", "/a", "/b", "/a1", "/b1"}
LATER = page(status=302, Location="/later", Cache_Control="no-store")


@pytest.fixture
def origin(own):
    origin = own(Origin())
    origin.pages = {"/": shop("a", "b"), "/a": shop("a1"), "/b": shop("b1"), "/a1": shop(),
                    "/b1": shop()}
    return origin


@pytest.fixture
def crawler(start, origin, folder):
    return Crawler(start(caching(origin)), origin, folder / "site.index")


@pytest.fixture
def crawled(crawler):
    assert crawler.run().returncode == 0
    return crawler


def test_pages_are_indexed_with_one_request_each_even_if_uncacheable(crawler, origin):
    origin.pages["/b"] = shop("b1", "notes", "style")
    origin.pages["/notes"] = shop(Content_Type="text/plain")
    origin.pages["/style"] = shop(Content_Type="text/css")
    result = crawler.run()
    assert (result.returncode, result.stderr) == (0, "")
    assert result.stdout == "6 indexed, 0 dropped from the index\n" + summary(uncacheable=7)
    assert origin.targets == ["/", "/a", "/b", "/a1", "/b1", "/notes", "/style"]
    assert crawler.find() == EVERYTHING | {"/notes"}


def test_the_index_has_what_the_cache_serves(crawler, origin):
    origin.pages = {"/": page("old", Cache_Control="max-age=600, stale-if-error=600")}
    fetch(crawler.daemon.address, headers={"Host": "site.test"})
    origin.pages["/"] = page(status=503)
    crawler.daemon.command("cache", "refresh", "edge", "--all")
    assert "still stale" in crawler.run().stderr and crawler.find("old") == {"/"}
    origin.pages["/"] = page("new")
    crawler.run()
    origin.pages["/"] = page("newest")
    crawler.run()
    assert [crawler.find(word) for word in ["old", "new", "newest"]] == [set(), {"/"}, set()]


def test_of_several_variants_the_index_has_the_one_that_browsers_get(crawler, origin):
    origin.pages["/"] = page(gzip.compress(b"old"), Content_Encoding="gzip", Vary="Accept-Encoding")
    fetch(crawler.daemon.address,
          headers={"Host": "site.test", "Accept-Encoding": "gzip, deflate, br, zstd"})
    origin.pages["/"] = page("new", Vary="Accept-Encoding")
    assert crawler.run().returncode == 0 and crawler.find("old") == {"/"}


def test_a_page_is_decoded_for_its_links_and_its_text(crawler, origin):
    origin.pages["/"] = page('<meta charset=gbk>轮询<a href="轮询">'.encode("gbk"),
                             Content_Type="text/html")
    crawler.run()
    assert origin.targets == ["/", "/%E8%BD%AE%E8%AF%A2"] and crawler.find("轮询") == {"/"}


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM])
def test_a_crawl_that_is_killed_goes_on_where_it_stopped(crawler, origin, number):
    with crawler.held_at("/b") as process:
        process.send_signal(number)
        assert process.wait(PATIENCE) != 0
    assert crawler.find() == {"/", "/a"}
    result = crawler.run()
    assert result.returncode == 0 and "resuming" in result.stderr
    assert origin.targets == ["/b", "/a1", "/b1"] and crawler.find() == EVERYTHING
    assert crawler.run().stderr == "" and len(origin.targets) == 5


def test_a_crawl_that_began_while_the_origin_was_down_follows_links_when_it_goes_on(
        crawled, origin):
    home, origin.pages["/"] = origin.pages["/"], page(status=503, Cache_Control="no-store")
    with crawled.held_at("/b1"):
        pass
    origin.pages.update({"/": home, "/a": shop("a1", "new"), "/new": shop()})
    assert "resuming" in crawled.run().stderr
    assert origin.targets == ["/", "/a", "/b", "/a1", "/new", "/b1"]
    assert crawled.find() == EVERYTHING | {"/new"}


def test_other_options_start_a_new_crawl_and_keep_the_pages(crawled, origin):
    with crawled.held_at("/b"):
        pass
    assert "starting a new crawl" in crawled.run("--depth", 0).stderr
    assert origin.targets == ["/"] and crawled.find() == EVERYTHING


def test_a_second_crawl_is_refused_and_a_search_is_not(crawled):
    with crawled.held_at("/b"):
        result = crawled.run()
        assert (result.returncode, result.stdout) == (1, "") and "another crawl" in result.stderr
        assert crawled.find() == EVERYTHING


def test_after_max_pages_a_crawl_goes_on_only_if_that_is_raised(crawler, origin):
    for _ in range(2):
        assert "raise --max-pages" in crawler.run("--max-pages", 4).stderr
        assert origin.targets == ["/", "/a", "/b", "/a1"]
    assert "--max-pages" not in crawler.run("--max-pages", 5).stderr
    assert origin.targets == ["/b", "/b1"] and crawler.find() == EVERYTHING


@pytest.mark.parametrize("changes, gone", [
    pytest.param({"/a": page(status=404, Cache_Control="no-store")}, {"/a", "/a1"}, id="404"),
    pytest.param({"/a": moved("/b")}, {"/a", "/a1"}, id="moved"),
    pytest.param({"/a1": shop(Content_Type="image/png")}, {"/a1"}, id="now an image"),
    pytest.param({"/": shop("b")}, {"/a", "/a1"}, id="no link leads there"),
    pytest.param({"/a": page(status=503)}, set(), id="503"),
    pytest.param({"/a": page(status=403)}, set(), id="403"),
    pytest.param({"/a": page("x", Transfer_Encoding="chunked")[:-5] + b"broken\r\n"}, set(),
                 id="cut short"),
    pytest.param({"/": page(status=404)}, {"/"}, id="no home page"),
    pytest.param({"/a": page(status=302, Location="/b")}, {"/a"}, id="a temporary redirect"),
    pytest.param({"/a1": LATER, "/b1": LATER}, {"/a1", "/b1"}, id="a few temporary redirects"),
    pytest.param(dict.fromkeys(EVERYTHING, LATER), set(), id="down for maintenance"),
    pytest.param({"/a": page(status=500), "/b": shop(), "/b1": page(status=410)}, {"/b1"},
                 id="gone while another page fails"),
])
def test_a_page_is_dropped_only_if_it_is_gone(crawled, origin, changes, gone):
    origin.pages.update(changes)
    result = crawled.run()
    assert crawled.find() == EVERYTHING - gone
    assert f" {len(gone)} dropped" in result.stdout and "/b1" not in result.stderr


def test_cached_pages_do_not_hide_that_the_origin_is_down_for_maintenance(crawler, origin):
    origin.pages.update({"/": linking("a", "b"), "/a": linking("a1"), "/b": linking("b1")})
    crawler.run()
    origin.pages = dict.fromkeys(EVERYTHING, LATER)
    assert "2 pages redirect temporarily" in crawler.run().stderr
    assert crawler.find() == {"/a1", "/b1"}


def test_a_crawl_of_a_part_leaves_the_rest_alone(crawled, origin):
    crawled.run("--depth", 1)
    assert origin.targets == ["/", "/a", "/b"]
    crawled.run("--max-pages", 2)
    crawled.run(input=f"{SITE}/a1\n")
    assert origin.targets == ["/a1"]
    crawled.run(input=f"{OTHER}/b1\n")
    assert crawled.find() == EVERYTHING | {f"{OTHER}/b1"}


def test_a_page_that_another_crawl_reached_is_dropped_only_by_its_own_answer(crawled, origin):
    crawled.run(input=f"{SITE}/a1\n")
    origin.pages["/a"] = shop()
    assert crawled.run().returncode == 0 and crawled.find() == EVERYTHING
    origin.pages["/a1"] = page(status=404)
    assert crawled.run().returncode == 0 and crawled.find() == EVERYTHING - {"/a1"}


def test_a_page_is_dropped_with_its_line_in_the_sitemap_but_not_with_the_sitemap(crawler, origin):
    def crawl_with(sitemap):
        origin.pages["/map"] = sitemap
        crawler.run("--sitemap", f"{SITE}/map")
        return crawler.find()
    both = urlset(f"{SITE}/a1", f"{SITE}/b1")
    assert crawl_with(page(both, Cache_Control="no-store")) == {"/a1", "/b1"}
    assert crawl_with(page(both[:50], Cache_Control="no-store")) == {"/a1", "/b1"}
    assert crawl_with(page(urlset(f"{SITE}/a1"))) == {"/a1"}


def test_it_says_when_the_default_depth_leaves_pages_out(crawler, origin):
    origin.answer = lambda request: linking("on/")
    assert "raise --depth" in crawler.run().stderr
    assert crawler.run("--depth", 3).stderr == ""


def test_a_foreign_file_is_left_alone(crawler, origin):
    crawler.file.write_text("notes\n" * 1000)
    result = crawler.run()
    assert result.returncode == 1 and str(crawler.file) in result.stderr and not origin.requests
    assert crawler.file.read_text() == "notes\n" * 1000


def test_a_damaged_queue_sends_no_request(crawler, origin):
    crawler.run("--max-pages", 1)
    with contextlib.closing(sqlite3.connect(crawler.file)) as database, database:
        database.execute("UPDATE crawl_queue SET url = 'damaged'")
    crawler.file.write_bytes(without_checksums(crawler.file.read_bytes()))
    result = crawler.run()
    assert result.returncode == 1 and "damaged" in result.stderr and not origin.requests


def test_a_site_of_files_needs_no_cache(start, origin, folder):
    (folder / "site").mkdir()
    (folder / "site/index.html").write_text("shop <a href=a.html>")
    (folder / "site/a.html").write_text("shop")
    config = caching(origin)
    config["listeners"]["docs"] = {"bind": "unix:docs.sock", "mode": "http",
                                   "routes": [{"files": "site"}]}
    crawler = Crawler(start(config), origin, folder / "site.index")
    result = crawler.daemon.command("cache", "warm", "--index", crawler.file, "--url", SITE,
                                    "--listener", "docs")
    assert (result.returncode, result.stderr, crawler.find()) == (0, "", {"/", "/a.html"})
    assert crawler.run("--listener", "docs").stdout.endswith(summary(uncacheable=2))
    assert crawler.run().returncode == 0 and crawler.find() == EVERYTHING
    result = crawler.daemon.command("cache", "warm", "egde", "--index", crawler.file, "--url", SITE)
    assert result.returncode == 1 and "'edge'" in result.stderr
