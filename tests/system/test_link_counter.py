"""Short links with codes from a counter."""
import concurrent.futures
import resource
import shutil
import sys

import pytest

from harness.daemon import BINARY, ROOT, evenkeel
from harness.links import add, database, link, linked, make, many, target
from harness.net import wait_until

FIRST_RELEASE = ROOT / "tests/vectors/first-release/links.db"
ITS_ROWS = ["café,https://example.com/b,0", "docs,https://example.com/a,2"]

# Files like this one exist: every later version must open it. Never edit it.
VERSION_2 = """
PRAGMA application_id = 1162562635;
PRAGMA user_version = 2;
CREATE TABLE links (code TEXT PRIMARY KEY, url TEXT NOT NULL, hits INTEGER NOT NULL DEFAULT 0,
    is_given INTEGER NOT NULL DEFAULT 0) WITHOUT ROWID;
CREATE TABLE removed (code TEXT PRIMARY KEY) WITHOUT ROWID;
CREATE TABLE counter (reserved INTEGER NOT NULL);
INSERT INTO links VALUES ('1', 'http://site/a', 0, 0), ('7', 'http://site/a', 5, 1);
INSERT INTO removed VALUES ('A');
INSERT INTO counter VALUES (10);
"""


def table(**settings):
    return {"go": {"file": "links.db", "codes": "counter", **settings}}


def counted(**settings):
    return {**linked(), "links": table(**settings)}


def codes(daemon, names):
    """Adds a URL for each character of `names`."""
    return [add(daemon, f"http://site/{name}") for name in names]


def change(daemon, **settings):
    daemon.config["links"] = table(**settings)
    daemon.reload()


def remove(daemon, code):
    result = link(daemon, "remove", code)
    assert result.returncode == 0, result.stderr


def rows(daemon):
    return link(daemon, "export").stdout.splitlines()[1:]


def query(folder, sql):
    with database(folder) as file:
        return file.execute(sql).fetchone()[0]


def test_codes_come_in_sequence_and_a_url_keeps_its_own(start):
    daemon = start(counted())
    assert codes(daemon, "abab") == ["0", "1", "0", "1"]
    urls = "".join(f"http://site/{name}\n" for name in ["a", *range(59), 0, "z"])
    assert "60 added, 0 replaced, 2 unchanged" in link(daemon, "import", "-", input=urls).stdout
    assert codes(daemon, "8zc") == ["A", "z", "10"]
    assert [target(daemon, code) for code in ("0", "10", "00", "11")] == [
        "http://site/a", "http://site/c", None, None]


def test_a_url_keeps_its_code_when_the_kind_of_codes_changes(start):
    daemon = start(linked())
    hashed, = codes(daemon, "a")
    change(daemon)
    assert codes(daemon, "ab") == [hashed, "0"]
    daemon.stop()
    again, counted_code, new = codes(start(linked()), "abc")
    assert (again, counted_code, len(new)) == (hashed, "0", 7)


def test_a_url_keeps_its_code_beside_a_shorter_one_chosen_later(start):
    daemon = start(counted(first_code="100"))
    add(daemon, "http://site/b", code="docs")
    assert codes(daemon, "ab") == ["100", "docs"]
    add(daemon, "http://site/a", code="x")
    add(daemon, "http://site/b", code="y")
    daemon.kill()
    daemon = start(counted())
    assert codes(daemon, "ab") == ["100", "docs"]
    remove(daemon, "100")
    assert codes(daemon, "a") == ["x"]


def test_a_url_whose_code_was_moved_gets_a_new_one(start):
    daemon = start(counted())
    codes(daemon, "ab")
    link(daemon, "add", "http://site/b", "--code", "0", "--replace")
    assert codes(daemon, "ab") == ["2", "1"]


def test_chosen_and_removed_codes_are_skipped_even_from_before_the_counter(start):
    daemon = start(linked())
    remove(daemon, add(daemon, code="0"))
    change(daemon)
    add(daemon, code="2")
    remove(daemon, add(daemon, code="3"))
    remove(daemon, *codes(daemon, "a"))
    daemon.stop()
    daemon = start(counted())
    assert codes(daemon, "ab") == ["4", "5"]
    assert "was removed" in link(daemon, "add", "http://other", "--code", "1").stderr
    assert link(daemon, "add", "http://other", "--code", "1", "--replace").stdout == "1\n"


def test_a_removed_code_is_not_chosen_again_once_codes_are_hashed(start):
    daemon = start(counted())
    remove(daemon, *codes(daemon, "a"))
    change(daemon, codes="hash")
    assert "was removed" in link(daemon, "add", "http://other", "--code", "0").stderr
    assert "was removed" in link(daemon, "import", "-", input="0,http://other\n").stderr


def test_a_stop_skips_no_code_and_a_kill_skips_the_rest_of_a_batch(start, folder):
    daemon = start(counted())
    assert codes(daemon, "abc") == ["0", "1", "2"]
    assert query(folder, "SELECT reserved FROM counter") == 100
    daemon.stop()
    daemon = start(counted())
    assert codes(daemon, "d") == ["3"]
    daemon.kill()
    assert codes(start(counted()), "de") == ["3", "1f"]


def test_no_code_is_given_twice_by_daemons_that_are_killed_while_they_add(start):
    given = []

    def add_until_killed(daemon, name):
        for number in range(100000):
            try:
                reply = daemon.ask(f"link add go http://site/{name}/{number}")
            except OSError:
                return
            if not reply:
                return
            given.append((reply.strip(), f"http://site/{name}/{number}"))

    with concurrent.futures.ThreadPoolExecutor() as pool:
        for life in range(4):
            daemon, goal = start(counted()), len(given) + 5
            jobs = [pool.submit(add_until_killed, daemon, f"{life}/{each}") for each in "ab"]
            wait_until(lambda: len(given) >= goal)
            daemon.kill()
            for job in jobs:
                job.result()
    daemon = start(counted())
    assert [(code, target(daemon, code)) for code, _ in given] == given


def test_an_upgrade_goes_on_with_the_sequence_whether_or_not_it_works(start):
    daemon = start(counted())
    assert codes(daemon, "a") == ["0"]
    daemon.config["typo"] = 1
    assert "refused" in daemon.upgrade()
    assert codes(daemon, "b") == ["1"]
    del daemon.config["typo"]
    assert daemon.upgrade().startswith("upgraded")
    assert codes(daemon, "abc") == ["0", "1", "2"]


def test_what_a_new_process_gave_before_it_failed_is_not_given_again(start, folder):
    program = folder / "program"
    shutil.copy(BINARY, program)
    daemon = start(counted(), binary=program)
    codes(daemon, "a")
    program.unlink()
    program.write_text(f"""#!{sys.executable}
import sqlite3
sqlite3.connect({str(folder / "links.db")!r}).executescript('''
    INSERT INTO links VALUES ('1', 'http://site/b', 0, 1), ('2', 'http://chosen', 0, 0);
    INSERT INTO removed VALUES ('3');
    UPDATE counter SET reserved = 2''')
""")
    program.chmod(0o755)
    assert "refused" in daemon.upgrade()
    assert codes(daemon, "bc") == ["1", "4"]


def test_an_export_carries_the_sequence_to_a_new_table(start):
    daemon = start(counted())
    codes(daemon, "abc")
    for code in "0", "2", add(daemon, code="4"):
        remove(daemon, code)
    exported = link(daemon, "export").stdout
    other = start(counted(), "other")
    assert "1 added" in link(other, "import", "-", input=exported).stdout
    assert link(other, "export").stdout == exported
    other.stop()
    assert codes(start(counted(), "other"), "bde") == ["1", "3", "5"]


def test_daemons_take_their_own_residues_and_can_swap_links(start):
    first, second = (start(counted(modulus=4, residue=each), str(each)) for each in (0, 1))
    assert (codes(first, "abc"), codes(second, "xyza")) == (["0", "4", "8"], ["1", "5", "9", "D"])
    link(second, "import", "-", input=link(first, "export").stdout)
    assert codes(second, "abw") == ["D", "4", "H"]


def test_a_reload_changes_the_sequence_and_never_goes_back(start):
    daemon = start(counted(modulus=10, residue=5))
    assert codes(daemon, "a") == ["5"]
    change(daemon, modulus=2, residue=0)
    assert codes(daemon, "b") == ["6"]
    change(daemon, first_code="1000")
    assert codes(daemon, "c") == ["1000"]
    change(daemon)
    assert codes(daemon, "d") == ["1001"]
    change(daemon, first_code="zzzzzz")
    assert codes(daemon, "e") == ["zzzzzz"]
    assert "reached its end" in link(daemon, "add", "http://site/f").stderr


@pytest.mark.parametrize("settings, message", [
    ("codes: count", "counter"),
    ("modulus: 2, residue: 1", "modulus is for a counter"),
    ("first_code: a", "first_code is for a counter"),
    ("codes: counter, modulus: 3", "needs a residue; give each daemon its own, from 0 to 2"),
    ("codes: counter, modulus: 3, residue: 3", "less than modulus, which is 3"),
    ("codes: counter, residue: 1", "less than modulus, which is 1"),
    ("codes: counter, modulus: 0, residue: 0", "from 1 to 1000"),
    ("codes: counter, first_code: 0001", "no leading zero"),
    ("codes: counter, first_code: 1000000", "up to 6"),
])
def test_a_wrong_sequence_is_explained(folder, settings, message):
    (folder / "a.yaml").write_text(
        "listeners: {a: {bind: 'unix:a.sock', mode: http, routes: [{links: go}]}}\n"
        f"links: {{go: {{file: a.db, {settings}}}}}\n")
    result = evenkeel("check", "-c", folder / "a.yaml")
    assert result.returncode == 1 and message in result.stderr


def test_a_table_of_the_first_release_keeps_its_version_until_the_counter_is_used(start, folder):
    shutil.copy(FIRST_RELEASE, folder)
    daemon = start(linked())
    remove(daemon, add(daemon))
    remove(daemon, add(daemon, code="old/page"))
    change(daemon)
    assert daemon.upgrade().startswith("upgraded")
    assert query(folder, "PRAGMA user_version") == 1
    assert codes(daemon, "a") == ["0"]
    assert query(folder, "PRAGMA user_version") == 2
    daemon.stop()
    assert rows(start(counted())) == ["/0,http://site/a,0", *ITS_ROWS]


def test_a_write_that_the_disk_refuses_neither_migrates_nor_takes_a_number(start, folder):
    shutil.copy(FIRST_RELEASE, folder)
    daemon = start(counted())
    resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE, (65536, 65536))
    urls = "".join(f"http://many/{number}\n" for number in range(10000))
    assert "has room" in link(daemon, "import", "-", input=urls).stderr
    assert query(folder, "PRAGMA user_version") == 1 and rows(daemon) == ITS_ROWS
    assert query(folder, "SELECT count(*) FROM sqlite_schema") == 1
    assert codes(daemon, "a") == ["0"]
    assert "has room" in link(daemon, "import", "-", input=urls).stderr
    assert codes(daemon, "b") == ["1"]
    daemon.kill()
    assert codes(start(counted()), "abc") == ["0", "1", "1c"]


def test_a_file_of_version_2_opens(start, folder):
    make(folder, VERSION_2)
    daemon = start(counted())
    assert codes(daemon, "ab") == ["7", "B"]
    assert rows(daemon) == ["/1,http://site/a,0", "/7,http://site/a,5", "B,http://site/b,0",
                            "# removed: A"]


def test_the_export_of_a_table_that_never_had_a_counter_has_only_links(start):
    daemon = start(linked())
    link(daemon, "import", "-", input=many(1) + "may1,http://b\ngone,http://c")
    remove(daemon, "gone")
    assert rows(daemon) == ["may1,http://b,0", "page/0,http://a/0,0"]
