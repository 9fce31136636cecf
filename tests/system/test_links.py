"""Short links."""
import concurrent.futures
import os
import random
import re
import resource
import socket
import subprocess
import sys

import pytest

from harness.daemon import evenkeel
from harness.links import URL, add, database, link, linked, make, many, target
from harness.net import connect, read_to_end, wait_until
from harness.web import ask, fetch, web

# Files like this one exist: every later version must open it. Never edit it.
VERSION_1 = """
PRAGMA application_id = 1162562635;
PRAGMA user_version = 1;
CREATE TABLE links (code TEXT PRIMARY KEY, url TEXT NOT NULL, hits INTEGER NOT NULL DEFAULT 0)
    WITHOUT ROWID;
INSERT INTO links VALUES ('old/a b.html', 'https://example.com/new', 41);
"""


def hits(daemon):
    rows = [line.split() for line in link(daemon, "list").stdout.splitlines()[1:]]
    return {code: int(count) for code, count, _ in rows}


def saved_hits(folder):
    with database(folder) as file:
        return file.execute("SELECT sum(hits) FROM links").fetchone()[0]


def test_a_url_gets_one_code_which_redirects_and_is_counted(start):
    daemon = start(linked())
    code = add(daemon)
    assert re.fullmatch("[0-9A-Za-z]{7}", code) and add(daemon) == code == "fEM11SI"
    answer = fetch(daemon.address, f"/{code}?utm=1")
    assert (answer.status, answer["Location"]) == (302, URL)
    assert fetch(daemon.address, "/nothing").status == 404
    assert hits(daemon) == {code: 1}
    assert daemon.stats()["links"]["go"] == dict(links=1, hits=1, misses=1, save_failures=0)
    assert 'evenkeel_links_hits_total{table="go"} 1\n' in daemon.ask("metrics")
    assert re.search(r"^go +1 +1 +1$", daemon.ask("stats"), re.M)
    assert link(daemon, "remove", code).returncode == 0
    assert link(daemon, "remove", code).returncode == 1
    assert fetch(daemon.address, f"/{code}").status == 404


def test_old_paths_redirect_below_a_prefix_and_the_rest_go_to_the_pool(start, apps):
    app, = apps(["site"])
    daemon = start(linked(app, pool="app", replace_prefix={"from": "/s", "to": "/"}))
    add(daemon, code="/blog/2019/café.html")
    assert target(daemon, "s/blog/2019/caf%c3%a9.html") == URL
    assert fetch(daemon.address, "/s/other").body == b"site"
    assert [request.target for request in app.requests] == ["/other"]


def test_access_rules_and_limits_come_first(start):
    config = linked(deny="127.0.0.2", limits="few")
    daemon = start({**config, "limits": {"few": {"key": "global", "rate": "1/h"}}})
    code = add(daemon)
    assert [fetch(daemon.address, f"/{code}", source=f"127.0.0.{last}").status
            for last in (2, 1, 1)] == [403, 302, 429]
    assert hits(daemon) == {code: 1}


def test_only_web_urls_are_taken(start):
    daemon = start(linked())
    for url in ["javascript:alert(1)", "//example.com", "https://", "http://a/\r\nX:1", "",
                "http://a/\n", "http://a@b/", "http://a\\b", "http://é/", "http://a/" + "a" * 2048]:
        result = link(daemon, "add", url)
        assert result.returncode == 1 and "the URL" in result.stderr, url
    assert hits(daemon) == {}
    assert "did you mean 'go'" in daemon.command("link", "list", "goo").stderr
    assert link(daemon, "add").returncode == link(daemon, "list", "--replace").returncode == 2


def test_a_code_in_use_changes_only_on_request_and_keeps_its_hits(start):
    daemon = start(linked())
    target(daemon, add(daemon, code="a"))
    assert "--replace" in link(daemon, "add", "http://b", "--code", "a").stderr
    assert link(daemon, "add", "http://b", "--code", "a", "--replace").stdout == "a\n"
    assert target(daemon, "a") == "http://b"
    assert "1 replaced" in link(daemon, "import", "-", "--replace", input="a,http://c").stdout
    assert target(daemon, "a") == "http://c" and hits(daemon) == {"a": 3}


def test_acknowledged_changes_and_saved_hits_survive_a_kill(start, folder):
    daemon = start(linked())
    target(daemon, add(daemon, code="a"))
    wait_until(lambda: saved_hits(folder) == 1)
    link(daemon, "remove", add(daemon, code="gone"))
    add(daemon, code="b")
    daemon.kill()
    assert hits(start(linked())) == {"a": 1, "b": 0}


def test_links_and_hits_survive_reloads_restarts_and_upgrades(start):
    daemon = start(linked())
    target(daemon, add(daemon, code="a"))
    daemon.config["links"]["go"] = {"file": "./links.db", "status": 308}
    daemon.reload()
    assert fetch(daemon.address, "/a").status == 308
    daemon.stop()
    daemon = start(linked())
    target(daemon, "a")
    assert daemon.upgrade().startswith("upgraded")
    add(daemon, code="b")
    assert hits(daemon) == {"a": 3, "b": 0}
    assert daemon.stats()["links"]["go"]["hits"] == 1


def test_a_route_without_a_table_is_told_where_to_define_one(folder):
    (folder / "file.yaml").write_text(
        "listeners: {web: {bind: '127.0.0.1:9', mode: http, routes: [{links: go}]}}")
    assert "define it under 'links'" in evenkeel("check", "-c", folder / "file.yaml").stderr


def test_a_failed_upgrade_leaves_the_table_writable(start):
    daemon = start(linked())
    daemon.config["typo"] = 1
    assert "refused" in daemon.upgrade()
    assert target(daemon, add(daemon)) == URL


def test_a_reload_can_change_the_file_and_come_back(start):
    daemon = start(linked())
    target(daemon, add(daemon, code="a"))
    for file, expected in [("other.db", {}), ("links.db", {"a": 1})]:
        daemon.config["links"]["go"]["file"] = file
        daemon.reload()
        assert hits(daemon) == expected


def test_a_second_daemon_is_kept_out_of_the_file(start, folder):
    start(linked())
    (folder / "second.yaml").write_text(
        "listeners: {a: {bind: 'unix:a.sock', mode: http, routes: [{links: go}]}}\n"
        "links: {go: {file: links.db}}\nadmin: {socket: second.sock}\n")
    result = evenkeel("run", "-c", folder / "second.yaml")
    assert result.returncode == 1 and "another daemon has the links" in result.stderr


def test_a_file_of_version_1_opens_and_a_bad_row_is_not_served(start, folder):
    make(folder, VERSION_1 + "INSERT INTO links VALUES ('bad', 'http://a/\r\nX: 1', 0)")
    daemon = start(linked())
    assert target(daemon, "old/a%20b.html") == "https://example.com/new"
    assert hits(daemon) == {"old/a%20b.html": 42} and "not served: 1" in daemon.log


def damage(folder):
    make(folder, VERSION_1)
    os.truncate(folder / "links.db", 5000)


@pytest.mark.parametrize("spoil, message", [
    (lambda folder: (folder / "links.db").write_text("code,url\n"), "link import"),
    (lambda folder: make(folder, "PRAGMA journal_mode = WAL; CREATE TABLE t (a)"), "not a file of"),
    (lambda folder: make(folder, VERSION_1 + "PRAGMA user_version = 3"), "has format 3"),
    (lambda folder: make(folder, VERSION_1 + "PRAGMA user_version = 2"), "is damaged"),
    (lambda folder: make(folder, VERSION_1 + "DROP TABLE links"), "is damaged"),
    (damage, "is damaged"),
])
def test_a_bad_file_is_refused_and_left_untouched(start, folder, spoil, message):
    daemon = start(web(["127.0.0.1:9"]))
    daemon.config["links"] = {"go": {"file": "links.db"}}
    daemon.write()
    assert evenkeel("check", "-c", daemon.path).returncode == 0
    assert not list(folder.glob("links*"))
    spoil(folder)
    before = {path: path.read_bytes() for path in folder.glob("links*")}
    assert re.search(rf"yaml:\d+:\d+: .*{message}", evenkeel("check", "-c", daemon.path).stderr)
    assert message in daemon.ask("reload")
    assert {path: path.read_bytes() for path in folder.glob("links*")} == before


def test_a_file_with_wrong_bytes_anywhere_is_read_or_refused(start, folder):
    make(folder, VERSION_1 + "".join(f"INSERT INTO links VALUES ('{number}', '{URL}', {number});"
                                     for number in range(150)))
    whole, draw, verdicts = (folder / "links.db").read_bytes(), random.Random(1), set()
    daemon = start(web(["127.0.0.1:9"], {"routes": [{"links": "go"}]}) | {
        "links": {"go": {"file": "links.db"}}})
    for number in range(60):
        spoilt = bytearray(whole)
        for _ in range(draw.choice([1, 10, 100])):
            spoilt[draw.randrange(len(whole))] = draw.randrange(256)
        (folder / f"{number}.db").write_bytes(spoilt)
        daemon.config["links"]["go"]["file"] = f"{number}.db"
        daemon.write()
        verdicts.add(daemon.ask("reload").startswith("reloaded"))
        assert fetch(daemon.address, f"/{number}").status in (301, 302, 404, 502, 503)
    assert verdicts == {True, False}


def test_mistakes_in_the_configuration_are_explained(folder):
    (folder / "a.yaml").write_text(
        "listeners: {a: {bind: 'unix:a.sock', mode: http, routes: [{links: og}, "
        "{links: go, respond: {status: 200}}]}}\n"
        "links: {go: {file: a.db, status: 304}, b: {file: ./a.db}, c: {file: no/c.db}}\n")
    errors = evenkeel("check", "-c", folder / "a.yaml").stderr
    for part in "link table 'og'", "or respond", "not a redirect", "file too", "cannot be written":
        assert part in errors


INTERRUPTED_WRITE = """
import os, sqlite3, sys
file = sqlite3.connect(sys.argv[1])
file.execute("PRAGMA cache_size = 1")
file.executemany("INSERT INTO links VALUES (?, 'http://a', 0)", [(i,) for i in range(20000)])
os._exit(0)
"""


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can change its user")
@pytest.mark.parametrize("has_crashed", [False, True])
def test_the_file_is_usable_after_a_change_of_user_in_a_folder_of_roots(start, folder, has_crashed):
    folder.chmod(0o755)
    if has_crashed:
        make(folder, VERSION_1)
        subprocess.run([sys.executable, "-c", INTERRUPTED_WRITE, folder / "links.db"], check=True)
    for code in "ab":
        daemon = start({**linked(), "user": "nobody"})
        add(daemon, code=code)
        assert len(hits(daemon)) == has_crashed + "ab".index(code) + 1
        daemon.stop()


def test_an_import_is_all_or_nothing_and_an_export_reads_back(start, folder):
    daemon = start(linked())
    result = link(daemon, "import", "-", input="a,http://a\nb,ftp://b\n\nc?d,http://c\n")
    assert result.returncode == 1 and re.findall(r"line (\d)", result.stderr) == ["2", "4"]
    assert hits(daemon) == {}
    sheet = folder / "links.csv"
    sheet.write_text('Code;URL\r\n=1+1;"http://a/;b"\r\n;http://made\r\n', "utf-8-sig")
    assert "2 added" in link(daemon, "import", sheet).stdout
    assert target(daemon, "=1+1") == "http://a/;b"
    exported = link(daemon, "export").stdout
    assert '\n/=1+1,"http://a/;b",1\n' in exported
    other = start(linked(), "other")
    link(other, "import", "-", input=exported)
    assert link(other, "export").stdout == exported


def test_a_body_that_is_cut_short_or_too_long_changes_nothing(start):
    daemon = start(linked())
    with connect(f"unix:{daemon.socket}") as client:
        client.sendall(b"link import go 100\na,http://a\n")
        client.shutdown(socket.SHUT_WR)
        assert b"fewer bytes" in read_to_end(client)
    assert "at most" in daemon.ask("link import go 999999999999")
    assert hits(daemon) == {}


def test_links_are_served_throughout_a_large_import(start):
    daemon = start(linked())
    add(daemon, code="a")
    with concurrent.futures.ThreadPoolExecutor() as pool, connect(daemon.address) as client:
        job = pool.submit(link, daemon, "import", "-", input=many(30000))
        while not job.done():
            assert ask(client, "/a")["Location"] == URL
    assert "30000 added" in job.result().stdout
    assert target(daemon, "page/29999") == "http://a/29999"


def test_an_import_that_the_disk_refuses_leaves_no_trace(start):
    daemon = start(linked())
    resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE, (65536, 65536))
    assert "has room" in link(daemon, "import", "-", input=many(10000)).stderr
    add(daemon, code="a")
    assert hits(daemon) == {"a": 0}
    daemon.kill()
    assert hits(start(linked())) == {"a": 0}


def test_a_locked_file_refuses_a_change_and_still_redirects(start, folder):
    daemon = start(linked())
    add(daemon, code="old")
    with database(folder) as file:
        file.execute("BEGIN IMMEDIATE")
        result = link(daemon, "add", URL, "--code", "new")
        assert result.returncode == 1 and "close the program that has it open" in result.stderr
        assert (target(daemon, "old"), target(daemon, "new")) == (URL, None)
    assert target(daemon, add(daemon, code="new")) == URL


@pytest.mark.parametrize("spoil, advice", [
    (lambda path: path.rename(path.with_suffix(".old")), "moved or replaced"),
    (lambda path: path.write_bytes(b"x" * 8192), "restore it from a backup")],
    ids=["moved", "overwritten"])
def test_a_file_spoilt_while_in_use_refuses_a_change_and_says_why(start, folder, spoil, advice):
    daemon = start(linked())
    add(daemon, code="old")
    spoil(folder / "links.db")
    result = link(daemon, "add", URL, "--code", "new")
    assert result.returncode == 1 and advice in result.stderr
    assert (target(daemon, "old"), target(daemon, "new")) == (URL, None)


def test_hits_are_saved_without_being_asked_for(start, folder):
    daemon = start(linked())
    assert target(daemon, add(daemon)) == URL
    wait_until(lambda: saved_hits(folder) == 1)
