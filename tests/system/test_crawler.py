"""evenkeel-crawler: how it is found, what it may contact, and its bounds on odd pages."""
import gzip
import os
import re
import shutil
import subprocess

import pytest

from harness.crawl import (SITE, Origin, assert_warmed, caching, linking, page, summary, urlset,
                           warm, warm_arguments)
from harness.daemon import BINARY, evenkeel
from harness.programs import program

pytestmark = pytest.mark.one_thread

CRAWLER = BINARY.with_name("evenkeel-crawler")


@pytest.fixture
def origin(own):
    return own(Origin())


@pytest.fixture
def daemon(start, origin):
    return start(caching(origin))


def test_only_the_crawler_loads_the_libraries_for_crawling():
    def loaded(binary):
        listing = subprocess.check_output([program("ldd"), binary], text=True)
        return set(re.findall(r"\blib(curl|gumbo|xml2|icuuc)\b", listing))
    assert (loaded(BINARY), loaded(CRAWLER)) == (set(), {"curl", "gumbo", "xml2", "icuuc"})


def test_the_crawler_is_found_from_the_real_place_of_evenkeel(daemon, folder):
    for name in ["prefix/bin", "prefix/libexec/evenkeel"]:
        (folder / name).mkdir(parents=True)
    (folder / "link").symlink_to(shutil.copy(BINARY, folder / "prefix/bin"))
    result = warm(daemon, "--url", SITE, binary=folder / "link")
    assert result.returncode == 1 and "libexec/evenkeel/evenkeel-crawler: No such" in result.stderr
    (folder / "prefix/libexec/evenkeel/evenkeel-crawler").symlink_to(CRAWLER)
    assert_warmed(warm(daemon, "--url", SITE, binary=folder / "link"), stored=1)


def test_the_crawler_runs_only_for_its_own_version():
    result = evenkeel("0.0.1", "search", "file", "word", binary=CRAWLER)
    assert result.returncode == 1 and "evenkeel is version 0.0.1" in result.stderr
    for arguments in [[], ["--help"], ["cache", "warm", "edge"]]:
        result = evenkeel(*arguments, binary=CRAWLER)
        assert result.returncode == 2 and "not run by hand" in result.stderr


def test_the_environment_adds_no_proxy_and_no_password(daemon, origin, apps, folder):
    proxy, = apps("p")
    (folder / ".netrc").write_text("default login me password secret\n")
    settings = {name: f"http://{proxy.address}" for name in ["http_proxy", "ALL_PROXY"]}
    environment = {**os.environ, **settings, "no_proxy": "", "NO_PROXY": "", "HOME": str(folder)}
    assert_warmed(warm(daemon, "--url", SITE, env=environment), stored=1)
    request, = origin.requests
    assert not proxy.requests and not request["Authorization"] and not request["Accept-Encoding"]


def test_a_url_is_sent_as_it_is_spelt(daemon, origin):
    assert_warmed(warm(daemon, "--url", "http://0x7f.1/a%2f%7e//{b}?"), stored=1)
    assert (origin.requests[0]["Host"], origin.targets) == ("0x7f.1", ["/a%2f%7e//%7Bb%7D?"])


def test_a_sitemap_loads_no_dtd_and_no_entity(daemon, origin, apps, folder):
    other, = apps("o")
    (folder / "secret").write_text("secret")
    (folder / "map").write_text(
        f'<!DOCTYPE urlset SYSTEM "http://{other.address}/dtd" ['
        f'<!ENTITY local SYSTEM "file://{folder}/secret">]>'
        f"<urlset><url><loc>{SITE}/a</loc></url><url><loc>{SITE}/&local;</loc></url></urlset>")
    result = warm(daemon, "--sitemap", folder / "map")
    assert result.returncode == 1 and "line 1 is not valid XML" in result.stderr
    assert origin.targets == ["/a"] and not other.requests


def test_a_sitemap_need_not_be_well_formed(daemon, origin, folder):
    sitemap = urlset(f"{SITE}/a?x&y=1", f"{SITE}/caf\xe9", f"{SITE}/caf&eacute;")
    (folder / "map").write_text(f"\n<!-- cached --><?xml version='1.0'?>{sitemap}", "latin-1")
    result = warm(daemon, "--sitemap", folder / "map")
    assert result.stdout == summary(stored=2, failed=1) and "not UTF-8" in result.stderr
    assert origin.targets == ["/a?x&y=1", "/caf%C3%A9"]


def test_codings_that_nobody_asked_for(daemon, origin):
    def packed(name, body):
        return subprocess.check_output([program(name), "-c"], input=body)
    origin.pages = {
        "/": linking("br", "zstd", "unknown", "style", "damaged", "twice"),
        "/br": page(packed("brotli", b"<a href=1>"), Content_Encoding="br"),
        "/zstd": page(packed("zstd", b"<a href=2>"), Content_Encoding="zstd"),
        "/unknown": linking("3", Content_Encoding="utf-8"),
        "/style": page("not gzip", Content_Encoding="gzip", Content_Type="text/css"),
        "/damaged": page("not gzip", Content_Encoding="gzip"),
        "/twice": page(gzip.compress(gzip.compress(b"x")), Content_Encoding="gzip, gzip"),
    }
    result = warm(daemon, "--url", SITE)
    assert result.stdout == summary(stored=8, failed=2)
    assert origin.targets[-3:] == ["/1", "/2", "/3"]
    assert "is damaged" in result.stderr and "more than one Content-Encoding" in result.stderr


def test_markup_that_fails_an_assertion_of_gumbo_costs_only_a_part_of_its_page(daemon, origin):
    filler = "<p>text</p>" * 100
    origin.pages["/"] = page(f"<a href=a></a>{filler}<table><math><th><mo><select></table>"
                             f"{filler}<a href=b></a>")
    result = warm(daemon, "--url", SITE)
    assert result.stdout == summary(stored=3)
    warning, = result.stderr.splitlines()
    assert "only a part of it was read" in warning


ODD_PAGES = {
    "deep": lambda: b"<div>" * 25_000,
    "deep, then removed": lambda: b"<q>" * 200_000 + b"<frameset>",
    "reopened formatting": lambda: (b"<p>" + b"".join(b"<b id=%d>" % n for n in range(2000)) +
                                    b"<p>x" * 5000),
    "many attributes": lambda: b"<p " + b" ".join(b"a%d" % n for n in range(30_000)) + b">",
}


def crawl_in_bounded_memory(daemon, folder):
    arguments = warm_arguments(daemon, "--url", SITE, "--index", folder / "index")
    result = evenkeel("-f", "%M", BINARY, *arguments, binary=program("time"))
    assert result.returncode == 0 and int(result.stderr.split()[-1]) < 200 << 10
    return result


@pytest.mark.large
def test_a_page_that_unpacks_without_end_is_cut(daemon, origin, folder):
    bomb = subprocess.check_output(f"head -c 300M /dev/zero | {program('zstd')} -1", shell=True)
    origin.pages["/"] = page(bomb, Content_Encoding="zstd", Content_Type="text/plain")
    assert "over 16 MiB" in crawl_in_bounded_memory(daemon, folder).stderr


@pytest.mark.large
@pytest.mark.parametrize("markup", ODD_PAGES.values(), ids=ODD_PAGES)
def test_an_odd_page_is_read_in_bounded_memory(daemon, origin, folder, markup):
    origin.pages["/"] = page(b"<link href=a>" + markup())
    crawl_in_bounded_memory(daemon, folder)
    assert "/a" in origin.targets
