"""The search command, on indexes that `cache warm --index` wrote."""
import contextlib
import fcntl
import json
import os
import pty
import re
import shutil
import sqlite3
import subprocess
import threading

import pytest

from harness.cache import cached
from harness.cases import assert_cases
from harness.crawl import BLOCK, without_checksums
from harness.daemon import BINARY, evenkeel
from harness.net import PATIENCE, wait_until
from harness.web import App, fetch

SITE = "http://site.test"

pytestmark = pytest.mark.one_thread


class Site(App):
    """`pages` maps a target to a page, to (Content-Type, bytes), or to a function that gives one.
    `publish` crawls them."""

    def __init__(self, start, index):
        super().__init__("site")
        self.pages = {}
        self.index = index
        self.answer = self.respond
        self.daemon = start(cached([self]))

    def respond(self, request):
        page = self.pages[request.target]
        page = page() if callable(page) else page
        kind, body = page if isinstance(page, tuple) else ("text/html", page.encode())
        return (f"HTTP/1.1 200 OK\r\nContent-Type: {kind}\r\nCache-Control: max-age=600\r\n"
                f"Content-Length: {len(body)}\r\n\r\n").encode() + body

    def crawl_arguments(self, index=None):
        return ["cache", "warm", "edge", "-s", self.daemon.socket, "--rate", "off", "--depth", "0",
                "--index", index or self.index, *(f"--url={SITE}{each}" for each in self.pages)]

    def publish(self, pages):
        self.pages = pages
        result = evenkeel(*self.crawl_arguments())
        assert result.returncode == 0, result.stderr

    def search(self, *arguments, **options):
        result = evenkeel("search", self.index, *arguments, **options)
        assert result.returncode == 0, result.stderr
        return result

    def find(self, *arguments, **options):
        lines = self.search(*arguments, **options).stdout.splitlines()
        return [line.split("\t")[0].removeprefix(SITE) for line in lines]


@pytest.fixture
def site(own, start, folder):
    (folder / "indexes").mkdir()
    return own(Site(start, folder / "indexes/site #1?.db"))


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@contextlib.contextmanager
def crawl_that_is_killed(site):
    """The crawl waits for the page /slow until the block ends."""
    is_asked, is_released = threading.Event(), threading.Event()
    site.pages["/slow"] = lambda: (is_asked.set(), is_released.wait(PATIENCE), "coffee")[-1]
    with subprocess.Popen([BINARY, *site.crawl_arguments()]) as crawl:
        try:
            wait_until(lambda: is_asked.is_set())
            yield
        finally:
            crawl.kill()
            is_released.set()


def test_words_are_found_as_a_reader_sees_them(site):
    site.publish({
        "/zh": ("text/html; charset=gb2312", "<p>平滑权重轮\n询与负载均衡，用Nginx".encode("gbk")),
        "/zh-apart": "<li>车轮<li>询问。齿轮，询价",
        "/ja": ("text/html", "<meta charset=shift_jis>ﾛｰﾄﾞバランサの設定".encode("shift_jis")),
        "/ko": "서울대학교에서 아버지가 방에",
        "/th": "กรุงเทพมหานคร",
        "/de": ("text/html", "<title>Straße</title>CAFÉ für 19,99 €".encode("cp1252")),
        "/shop": "<b>Wid</b>get <s>$19.99</s><script>secret</script><select><option>secret",
        "/other": "1,019.99 or 19 99 in C, and not near",
        "/xhtml": ("application/xhtml+xml",
                   b'<title/><script src="a/b.js" /><p>rest<br/>of it<video/>too</p>'),
        "/notes": ("text/plain", b"<script> in C++"),
    })
    assert_cases(lambda words: sorted(site.find("--urls", "--", *words)), {
        "two characters, over a line break": (["轮询"], ["/zh"]),
        "one character": (["轮"], ["/zh", "/zh-apart"]),
        "many characters": (["权重轮询与负载"], ["/zh"]),
        "the characters in another order": (["询轮"], []),
        "Chinese with Latin": (["用NGINX"], ["/zh"]),
        "half-width kana": (["ロードバランサ", "設定"], ["/ja"]),
        "Korean without its ending": (["대학교"], ["/ko"]),
        "Korean across a space": (["가방"], []),
        "Thai": (["เทพ"], ["/th"]),
        "case, width and composition": (["STRASSE", "ｃafe\u0301"], ["/de"]),
        "a price": (["$19.99"], ["/shop"]),
        "a price without its sign": (["19.99"], ["/shop"]),
        "a price in another currency": (["€19.99"], []),
        "a price with a comma": (["19,99 €"], ["/de"]),
        "a word across tags": (["widget"], ["/shop"]),
        "a script and an option": (["secret"], []),
        "after XHTML's empty elements": (["rest of it too"], ["/xhtml"]),
        "plain text": (["script", "c++"], ["/notes"]),
        "operators are words": (["AND", "NOT", "NEAR("], ["/other"]),
        "no prefix search": (["wid*"], []),
        "no column filter": (["body:widget"], []),
        "no negation": (["-widget", '^"widget'], ["/shop"]),
        "no SQL": (["'); DROP TABLE pages; --"], []),
        "punctuation alone": (["*", '"'], []),
    })


def test_pages_with_more_of_the_words_come_first(site):
    filler = " filler" * 50
    site.publish({"/one": "<title>old</title>" + "old " * 30,
                  "/long": "price, old" + filler * 9,
                  "/short": "The old price" + filler,
                  "/title": "<title>Old price</title>" + filler,
                  "/none": filler})
    assert site.find("old", "price") == ["/title", "/short", "/long", "/one"]
    assert site.find("old price") == site.find('"old', 'price"') == ["/title", "/short"]

    result = site.search("old", "price")
    lines = [line.split("\t") for line in result.stdout.splitlines()]
    assert [line[1] for line in lines] == ["Old price", "", "", "old"]
    assert re.fullmatch("The old price( filler)+…", lines[1][2])
    assert [line[3:] for line in lines] == [[], [], [], ["missing: price"]]
    assert result.stderr == "3 of 5 pages match 'old' 'price'; 1 more has only some of the words\n"
    assert "0 of 5 pages match, since punctuation" in site.search("*").stderr

    document = json.loads(site.search("old", "price", "--json").stdout)
    results = document.pop("results")
    assert document == {"indexed": 5, "total": 4, "with_all_words": 3, "page": 1, "last_page": 1}
    assert [[each["url"], each["title"], each["snippet"]] for each in results] == [
        line[:3] for line in lines]
    assert [each["missing"] for each in results] == [[], [], [], ["price"]]
    assert results[0]["score"] > results[1]["score"] > results[2]["score"] > 0


def test_results_come_ten_to_a_page(site):
    site.publish({f"/{count}": "tea " * count + "x " * (30 - count) for count in range(1, 24)})
    best_first = [f"/{count}" for count in range(23, 0, -1)]
    assert [site.find("tea", "--page", page) for page in (1, 2, 3, 4)] == [
        best_first[:10], best_first[10:20], best_first[20:], []]
    assert "--page 2 shows the next" in site.search("tea").stderr
    assert "end at --page 3" in site.search("tea", "--page", 4).stderr
    assert site.find("tea", "--urls") == best_first
    assert site.find("tea", "--urls", "--page", 3) == best_first[20:]


def test_urls_purge_just_the_pages_with_every_word(site):
    old = [f"/{number}" for number in range(12)] + ["/caf%C3%A9?a=%2f&b=[1]"]
    site.publish({**dict.fromkeys(old, "Widget: $19.99"), "/new": "Widget: $24.99"})

    def purge(urls):
        result = evenkeel("cache", "purge", "edge", "-s", site.daemon.socket, input=urls)
        return result.returncode, result.stdout.count("purged 1 object\n")

    assert purge(site.search("absent", "--urls").stdout) == (0, 0)
    assert purge(site.search("widget", "$19.99").stdout) == (1, 0)
    urls = site.search("widget", "$19.99", "--urls").stdout
    assert purge(urls + "/relative\n") == (1, 0)
    assert purge(urls) == (0, len(old))
    assert [target for target in site.pages if "; hit" in fetch(
        site.daemon.address, target, headers={"Host": "site.test"})["Cache-Status"]] == ["/new"]


def test_a_page_cannot_drive_the_terminal(site):
    controls = "\x1b]0;x\x07\x9b2J\u202e\u2066\r\x08&#27;&#x202e;"
    site.publish({"/": f"<title>a{controls}</title>tea {controls}"})
    result = site.search("tea", f"z{controls}")
    outputs = [result.stdout, result.stderr]
    # An index from elsewhere may hold what no crawl would store.
    site.index.write_bytes(without_checksums(site.index.read_bytes()))
    with contextlib.closing(sqlite3.connect(site.index, isolation_level=None)) as database:
        database.execute("UPDATE pages SET url = url || ?", [controls + "\n"])
        database.execute("UPDATE texts SET title = ?", [controls + "\n\t"])
    outputs += [site.search("tea", *flags).stdout for flags in ([], ["--urls"], ["--json"])]
    assert [output.count("\n") for output in outputs] == [1] * 5
    assert re.sub("[\t\n]", "", "".join(outputs)).isprintable()


def test_a_terminal_gets_a_line_for_each_field(site):
    site.publish({"/": "<title>Shop</title>Green tea"})
    screen, terminal = pty.openpty()
    with open(screen, "rb", buffering=0) as output, open(terminal, "wb") as stdout:
        subprocess.run([BINARY, "search", site.index, "tea", "cup"], stdout=stdout, check=True)
        lines = [output.readline().decode().rstrip() for _ in range(4)]
    assert lines == [f"{SITE}/", "    Shop", "    Green tea", "    missing: cup"]


@pytest.mark.parametrize("arguments, message", [
    ([], "and then the words"),
    (["a", "--page", "0"], "--page takes a number"),
    (["a", "--page", "9" * 30], "--page takes a number"),
    (["-20%"], "[--] WORD"),
    (["a", "--urls", "--json"], "not both"),
    ([f"w{number}" for number in range(33)], "at most 32 words"),
    (["轮" * 129], "at most 128 words"),
    (["caf\udce9"], "not UTF-8"),
])
def test_a_wrong_command_is_explained(arguments, message):
    result = evenkeel("search", "site.db", *arguments)
    assert (result.returncode, result.stdout) == (2, "")
    assert message in result.stderr


def test_a_file_that_is_no_sound_index_is_left_alone(site, folder):
    site.publish({f"/{number}": f"tea {number}" for number in range(3)})
    sound = site.index.read_bytes()

    def edited(script, start=without_checksums(sound)):
        path = folder / "edited.db"
        path.write_bytes(start)
        with contextlib.closing(sqlite3.connect(path)) as database:
            database.executescript(script)
        return path.read_bytes()

    def use(content):
        site.index.write_bytes(content)
        results = [evenkeel("search", site.index, "tea"), evenkeel(*site.crawl_arguments())]
        assert contents(site.index.parent) == {site.index.name: content}
        assert [(result.returncode, result.stdout) for result in results] == [(1, "")] * 2
        causes = ["not a search index", "damaged", "version 2"]
        return {next((cause for cause in causes if cause in result.stderr), result.stderr)
                for result in results}

    assert_cases(use, {
        "text": (b"tea\n", {"not a search index"}),
        "another database": (edited("PRAGMA journal_mode = WAL; CREATE TABLE pages (url)", b""),
                             {"not a search index"}),
        "a newer format": (edited("PRAGMA user_version = 2"), {"version 2"}),
        "cut short": (sound[:len(sound) // 2], {"damaged"}),
        "only a header": (sound[:100], {"damaged"}),
        "overwritten": (sound[:4096] + b"\xff" * (len(sound) - 4096), {"damaged"}),
        "a URL is changed": (sound.replace(b"site.test/1", b"site.test/7"), {"damaged"}),
        "a table is missing": (edited("DROP TABLE lengths"), {"damaged"}),
        "terms are missing": (edited("DELETE FROM terms_data WHERE id > 10"), {"damaged"}),
        "a text is changed": (edited("UPDATE texts SET body = replace(body, 'tea', 'sea')"),
                              {"damaged"}),
    })


def test_a_changed_bit_gives_no_wrong_result(site):
    site.publish({f"/{number}": f"<title>Shop</title>tea {number}" for number in range(3)})
    sound = site.index.read_bytes()
    expected = site.search("tea", "1", "--json").stdout
    outcomes = set()
    # SQLite fills a block from its end.
    for at in range(BLOCK - 12, len(sound), BLOCK):
        site.index.write_bytes(sound[:at] + bytes([sound[at] ^ 1]) + sound[at + 1:])
        result = evenkeel("search", site.index, "tea", "1", "--json")
        outcomes.add((result.stdout, "is damaged" in result.stderr))
    assert outcomes == {(expected, False), ("", True)}


def test_sqlite_may_open_the_index_of_a_killed_crawl(site):
    site.pages = {"/": "tea"}
    with crawl_that_is_killed(site):
        pass
    with contextlib.closing(sqlite3.connect(site.index)) as database:
        assert database.execute("PRAGMA quick_check").fetchall() == [("ok",)]
    assert os.listdir(site.index.parent) == [site.index.name]
    site.publish(site.pages)
    assert sorted(site.find("tea", "coffee")) == ["/", "/slow"]


def test_search_creates_no_file(folder):
    (folder / "empty").touch()
    os.mkfifo(folder / "fifo")
    for name, cause in [("missing", "No such file"), ("empty", "is empty"),
                        ("fifo", "regular file"), (".", "regular file")]:
        result = evenkeel("search", folder / name, "tea")
        assert result.returncode == 1 and cause in result.stderr
    assert sorted(os.listdir(folder)) == ["empty", "fifo"]


def test_a_second_crawl_is_refused(site):
    site.publish({"/": "tea"})
    with open(site.index) as held:
        fcntl.flock(held, fcntl.LOCK_EX)
        result = evenkeel(*site.crawl_arguments())
    assert result.returncode == 1 and "another crawl is writing" in result.stderr


def test_an_index_is_read_during_and_after_a_crawl_with_no_right_to_write(site, unprivileged):
    if "binary" in unprivileged:
        shutil.copy(BINARY.with_name("evenkeel-crawler"), site.index.parent.parent)

    def find_read_only():
        paths = [*site.index.parent.iterdir(), site.index.parent]
        for path in paths:
            path.chmod(0o555)
        try:
            return site.find("tea", **unprivileged)
        finally:
            for path in paths:
                path.chmod(0o755)

    site.publish({"/": "tea"})
    assert os.listdir(site.index.parent) == [site.index.name]
    assert find_read_only() == ["/"]

    with crawl_that_is_killed(site):
        assert site.find("tea") == find_read_only() == ["/"]
    assert find_read_only() == site.find("tea") == ["/"]

    copy = site.index.parent.parent / "copy"
    copy.mkdir()
    assert evenkeel("search", shutil.copy(site.index, copy), "tea").stdout.startswith(SITE)
    assert os.listdir(copy) == [site.index.name]

    site.publish(site.pages)
    assert os.listdir(site.index.parent) == [site.index.name]
    assert site.find("coffee") == ["/slow"]
