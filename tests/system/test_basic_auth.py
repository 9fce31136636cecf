"""Signing in with a password from an htpasswd file."""
import contextlib
import os
import statistics
import threading
import time

import pytest

from harness import http2
from harness.net import connect, has_input, reset, wait_until
from harness.passwords import basic, htpasswd, line_for
from harness.servers import http_answer
from harness.web import ask, fetch, read_response, request_bytes, web

SLOW = "-B -C 10"  # A hash takes some tens of milliseconds.
OPTIONS = ["-m", "-B", "-2", "-5", "-2 -r 1000", "-5 -r 2000", "-s", "-d"]
ENTRY = "auth: {staff: {type: basic, file: users}}\n"
SITE = """listeners: {web: {bind: 127.0.0.1:8080, mode: http, pool: app, auth: staff}}
pools: {app: {backends: [127.0.0.1:9000]}}
"""


class Site:
    def __init__(self, daemon, app, file):
        self.daemon, self.app, self.file = daemon, app, file

    def status(self, user, password):
        return fetch(self.daemon.address, headers=basic(user, password)).status

    def hashing_threads(self):
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            return [task for task in self.daemon.proc("task").iterdir()
                    if (task / "comm").read_text() == "passwords\n"]
        return self.hashing_threads()

    def hashing_seconds(self):
        return sum(int((task / "schedstat").read_text().split()[0])
                   for task in self.hashing_threads()) / 1e9

    def cost_of(self, action):
        before = self.hashing_seconds()
        action()
        return self.hashing_seconds() - before

    def wait_for_requests(self, count):
        wait_until(lambda: self.daemon.listener()["requests"] >= count)


@pytest.fixture
def site(start, apps, folder):
    """`site(content)` starts a daemon whose listener asks for a password from such a file."""
    def start_site(content, settings=None, **entry):
        app, = apps("a")
        (folder / "users").write_bytes(content if isinstance(content, bytes) else content.encode())
        config = web([app], {"auth": "staff", "trusted_proxies": ["127.0.0.1"],
                             "request_headers": {"set": {"X-Who": "${auth.user}"}}}, workers=2)
        config["auth"] = {"staff": {"type": "basic", "file": "users", **entry}}
        return Site(start({**config, **(settings or {})}), app, folder / "users")
    return start_site


@pytest.fixture
def send(own):
    """Sends a request for a client at that address, and returns the connection."""
    def send_request(site, user, password, client="192.0.2.1"):
        connection = own(connect(site.daemon.address))
        connection.sendall(
            request_bytes(headers={**basic(user, password), "X-Forwarded-For": client}))
        return connection
    return send_request


def test_every_hash_that_htpasswd_writes_is_checked(site):
    passwords = ["pä:ß w", "", "x" * 255]
    users = [(f"zoë {n}-{len(password)}", password, options)
             for n, options in enumerate(OPTIONS) for password in passwords]
    guarded = site("".join(line_for(*user) for user in users))
    for user, password, options in users:
        found = [guarded.status(user, each) for each in ["!" + password, password] * 2]
        assert found == [401, 200] * 2, (options, password)
    assert guarded.app.requests[-1]["Authorization"] is None


def test_a_refusal_asks_for_a_password_and_tells_nothing_else(site):
    guarded = site(line_for("ann", "secret"), realm="Staff only")
    right = basic("ann", "secret")["Authorization"]
    refusals = [fetch(guarded.daemon.address, headers=headers) for headers in [
        basic("ann", "wrong"), basic("bob", "secret"), {}, basic("Ann", "secret"),
        basic("ann", "secret\0"), basic("ann", "secret "), basic("ann", "x" * 4000),
        *({"Authorization": value} for value in [
            "Basic", "Basic !!!!", "Basic YW5u", right.replace("Basic", "Bearer")])]]
    assert {(each.status, each["WWW-Authenticate"]) for each in refusals} == {
        (401, 'Basic realm="Staff only", charset="UTF-8"')}
    assert refusals[0].body.replace(refusals[0]["X-Request-Id"].encode(), b"") == (
        refusals[1].body.replace(refusals[1]["X-Request-Id"].encode(), b""))
    assert not guarded.app.requests
    for value in [right, right.replace("Basic ", "bASIC   ").rstrip("=")]:
        assert fetch(guarded.daemon.address, headers={"Authorization": value}).status == 200
        assert guarded.app.requests[-1]["X-Who"] == "ann"
    assert "secret" not in guarded.daemon.log and right.split()[1] not in guarded.daemon.log


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_is_read_as_people_save_it(site, encoding):
    ann, bob, cat, dan, again = (line_for(user, password).strip() for user, password in [
        ("änn", "a"), ("bob", "b"), ("cat", "c"), ("dan", "d"), ("änn", "again")])
    guarded = site("\r\n".join([ann, "", "# staff", f"  {bob}:Bob: of sales ", f"#{dan}", again,
                                dan.replace(":", ":!"), f"{cat} # until May"]).encode(encoding))
    assert [guarded.status(*each)
            for each in [("änn", "a"), ("bob", "b"), ("cat", "c")]] == [200] * 3
    assert [guarded.status(*each)
            for each in [("änn", "again"), ("dan", "d"), ("#dan", "d")]] == [401] * 3
    assert "users, line 6: an earlier line has this user" in guarded.daemon.log


def test_check_names_each_bad_line_and_quotes_none(check, folder):
    cut = line_for("cat", "c")[:-9]
    (folder / "users").write_text(
        line_for("ann", "a") + line_for("bob", "hunter2", "-p") + f"{cut}\nhunter2\n"
        + "dan:$argon2id$v=19$hunter2\n" + line_for("eve", "e", "-d"))
    result = check(ENTRY + SITE)
    assert result.returncode == 1
    for message in ["line 2: the password is not hashed", "line 3: the hash is cut short",
                    "line 4: the line has no colon", "line 5: the hash is of an unknown kind",
                    "line 6: this is read as DES crypt"]:
        assert f"users, {message}" in result.stderr
    assert "hunter2" not in result.stderr and cut[-10:] not in result.stderr


@pytest.mark.parametrize("settings, status, message", [
    ("file: users", 0, "users has no users, so nobody can sign in"),
    ("file: missing", 1, "No such file or directory; create it with htpasswd"),
    ("file: .", 1, "it is not a regular file"),
    ("realm: shop", 1, "has no 'file'"),
    ("file: users, realm: 'a\"b'", 1, "a realm is one line"),
])
def test_check_explains_a_bad_entry(check, folder, settings, status, message):
    (folder / "users").touch()
    result = check(ENTRY.replace("file: users", settings) + SITE)
    assert result.returncode == status and message in result.stderr


def test_changes_to_the_file_need_no_reload(site, folder):
    guarded = site(line_for("ann", "a") + line_for("bob", "b"))
    assert [guarded.status("ann", "a"), guarded.status("bob", "b")] == [200, 200]
    htpasswd("-b", guarded.file, "cat", "c")
    wait_until(lambda: guarded.status("cat", "c") == 200)
    htpasswd("-b", guarded.file, "ann", "new")
    wait_until(lambda: guarded.status("ann", "a") == 401)
    assert guarded.status("ann", "new") == 200

    # A bad line must not keep a removed user in.
    htpasswd("-bp", guarded.file, "ann", "plain")
    htpasswd("-D", guarded.file, "bob")
    wait_until(lambda: guarded.status("bob", "b") == 401)
    guarded.daemon.wait_for_log("users, line 1: the password is not hashed")
    assert [guarded.status("ann", "new"), guarded.status("ann", "plain"),
            guarded.status("cat", "c")] == [401, 401, 200]

    (folder / "other").write_text(line_for("dan", "d") + line_for("cat", "c"))
    (folder / "link").symlink_to("other")
    (folder / "link").replace(guarded.file)
    wait_until(lambda: guarded.status("dan", "d") == 200)


def test_removing_the_only_user_takes_effect(site):
    guarded = site(line_for("ann", "a"))
    assert guarded.status("ann", "a") == 200
    htpasswd("-D", guarded.file, "ann")
    wait_until(lambda: guarded.status("ann", "a") == 401)


def test_an_edit_with_no_final_newline_takes_effect(site):
    ann, bob, cat = (line_for(user, "x") for user in ["ann", "bob", "cat"])
    guarded = site(ann + bob + cat)
    guarded.file.write_text(bob + "cat:disabled")
    wait_until(lambda: [guarded.status(user, "x") for user in ["ann", "bob", "cat"]] == [
        401, 200, 401])


def test_a_file_with_no_valid_line_gives_503(site):
    ann = line_for("ann", "a")
    guarded = site(ann)
    guarded.file.write_text("closed\n")
    wait_until(lambda: guarded.status("ann", "a") == 503)
    guarded.daemon.wait_for_log("users has no valid line; sign-ins get 503")
    guarded.file.write_text(ann)
    wait_until(lambda: guarded.status("ann", "a") == 200)


def test_a_half_written_file_locks_nobody_out(site):
    ann, bob = line_for("ann", "a"), line_for("bob", "b")
    guarded = site(ann + bob)

    def both_get_in_until(condition):
        def step():
            assert [guarded.status("ann", "a"), guarded.status("bob", "b")] == [200, 200]
            return condition()
        wait_until(step)

    with open(guarded.file, "w", buffering=1) as file:
        for part in ["", ann]:
            file.write(part)
            after_two_looks = time.monotonic() + 0.6
            both_get_in_until(lambda: time.monotonic() > after_two_looks)
        print(bob[:20], end="", file=file, flush=True)
        both_get_in_until(lambda: "its earlier users stay in use" in guarded.daemon.log)
        file.write(bob[20:] + line_for("cat", "c"))
    both_get_in_until(lambda: guarded.status("cat", "c") == 200)


def test_without_its_file_the_answer_is_503(site, folder):
    guarded = site(line_for("ann", "a"))
    assert guarded.status("ann", "a") == 200
    guarded.file.rename(folder / "away")
    wait_until(lambda: guarded.status("ann", "a") == 503)
    assert "sign-ins get 503" in guarded.daemon.wait_for_log("cannot read .*users.*")[0]
    (folder / "away").rename(guarded.file)
    wait_until(lambda: guarded.status("ann", "a") == 200)


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can change its user")
def test_a_file_that_only_root_can_read_serves_until_it_changes(site, folder):
    folder.chmod(0o755)
    (folder / "users").touch(0o600)
    guarded = site(line_for("ann", "a"), {"user": "nobody"})
    guarded.daemon.wait_for_log("sign-ins will get 503 once it changes")
    assert [guarded.status("ann", "a"), guarded.status("ann", "b")] == [200, 401]
    htpasswd("-b", guarded.file, "ann", "b")
    wait_until(lambda: guarded.status("ann", "a") == 503)
    guarded.file.chmod(0o644)
    wait_until(lambda: guarded.status("ann", "b") == 200)


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can change its user")
def test_a_file_in_a_folder_that_the_user_cannot_enter_gives_503(site, folder):
    folder.chmod(0o755)
    guarded = site(line_for("ann", "a"), {"user": "nobody"})
    assert guarded.status("ann", "a") == 200
    folder.chmod(0o700)
    wait_until(lambda: guarded.status("ann", "a") == 503)
    guarded.daemon.wait_for_log("Permission denied; sign-ins get 503")
    folder.chmod(0o755)
    wait_until(lambda: guarded.status("ann", "a") == 200)


def test_a_reload_takes_up_the_file_at_once(site, folder):
    guarded = site(line_for("ann", "a") + line_for("bob", "b"))
    assert guarded.status("bob", "b") == 200
    htpasswd("-D", guarded.file, "bob")
    guarded.daemon.reload()
    assert [guarded.status("ann", "a"), guarded.status("bob", "b")] == [200, 401]
    (folder / "other").write_text(line_for("ann", "other"))
    guarded.daemon.config["auth"]["staff"]["file"] = "other"
    guarded.daemon.reload()
    assert [guarded.status("ann", "a"), guarded.status("ann", "other")] == [401, 200]


def test_a_request_from_before_a_reload_never_meets_the_users_of_another_file(site, send, folder):
    guarded = site(line_for("ann", "a"))
    config = guarded.daemon.config
    config["limits"] = {"one": {"key": "global", "max_in_flight": 1, "on_excess": "queue",
                                "max_wait": "30s"}}
    config["listeners"]["web"]["limits"] = "one"
    guarded.daemon.reload()
    released = threading.Event()
    guarded.app.answer = lambda request: released.wait(30) and http_answer()
    first = send(guarded, "ann", "a")
    wait_until(lambda: guarded.app.requests)
    waiting = [send(guarded, "guest", "g"), send(guarded, "ann", "a")]
    guarded.wait_for_requests(3)

    # Neither configuration lets the guest in here.
    (folder / "guests").write_text(line_for("guest", "g"))
    config["auth"] = {"staff": {"type": "basic", "file": "guests"},
                      "admins": {"type": "basic", "file": "users"}}
    config["listeners"]["web"]["auth"] = "admins"
    guarded.daemon.reload()
    released.set()
    assert [read_response(each).status for each in [first, *waiting]] == [200, 401, 200]


def test_a_password_is_hashed_once_on_a_thread_of_low_priority(site, send):
    guarded = site(line_for("ann", "a", SLOW) + line_for("bob", "b", SLOW))
    one_hash = guarded.cost_of(lambda: guarded.status("bob", "b"))
    thread, = guarded.hashing_threads()
    assert os.getpriority(os.PRIO_PROCESS, int(thread.name)) > os.getpriority(os.PRIO_PROCESS, 0)

    def crowd(password, status):
        with guarded.daemon.frozen():
            clients = [send(guarded, "ann", password, f"192.0.2.{n}") for n in range(30)]
        assert {read_response(client).status for client in clients} == {status}
    assert guarded.cost_of(lambda: crowd("wrong", 401)) < 8 * one_hash
    assert guarded.cost_of(lambda: crowd("a", 200)) < 8 * one_hash

    def change_and_reload():
        htpasswd("-bB", guarded.file, "cat", "c")
        guarded.daemon.wait_for_log("it has 3 users")
        assert guarded.status("ann", "a") == 200
        guarded.daemon.reload()
        assert guarded.status("bob", "b") == 200
    assert guarded.cost_of(change_and_reload) < one_hash / 4


def test_a_refusal_costs_the_same_whoever_is_named(site):
    users = {"fast": "-s", "md5": "-m", "cheap": "-B -C 4", "dear": "-B -C 8", "sha": "-5 -r 20000"}
    guarded = site("".join(line_for(user, "right", options) for user, options in users.items())
                   + "locked:!\n")
    costs = {user: [] for user in [*users, "locked", "nobody", "stranger"]}
    for _ in range(5):
        for user, found in costs.items():
            found.append(guarded.cost_of(lambda: guarded.status(user, "wrong")))
    medians = [statistics.median(found) for found in costs.values()]
    assert max(medians) < 1.5 * min(medians), costs


@pytest.mark.parametrize("flood, newcomer", [
    pytest.param(lambda n: ("bob", "192.0.2.1"), "192.0.2.2", id="the same name elsewhere"),
    pytest.param(lambda n: ("ann", "192.0.2.1"), "192.0.2.1", id="another name at the address"),
    pytest.param(lambda n: (f"u{n}", f"2001:db8::{n}"), "2001:db8:0:1::1", id="another /64"),
])
def test_a_flood_of_wrong_passwords_starves_nobody(site, send, flood, newcomer):
    guarded = site(line_for("ann", "a", SLOW) + line_for("bob", "b", SLOW))
    assert guarded.status("ann", "a") == 200
    guesses = [send(guarded, flood(n)[0], f"guess {n}", flood(n)[1]) for n in range(150)]
    guarded.wait_for_requests(151)
    assert read_response(send(guarded, "ann", "a")).status == 200
    assert read_response(send(guarded, "bob", "b", newcomer)).status == 200
    assert sum(map(has_input, guesses)) < 75


def test_a_full_queue_turns_away_only_the_flood(site, send, own):
    guarded = site(line_for("ann", "a", "-B -C 11") + line_for("bob", "b"))
    floods = [own(http2.Client(guarded.daemon.address)) for _ in range(12)]
    for n, client in enumerate(floods):
        for guess in range(100):
            client.begin(fields=[("authorization", basic("ann", f"{n} {guess}")["Authorization"])])
    guarded.wait_for_requests(1200)
    assert read_response(send(guarded, "bob", "b", "127.0.0.1")).status == 200
    refused = guarded.daemon.listener()["rejected_by_cause"]["auth_unavailable"]
    assert 0 < refused <= 1201 - 1024


@pytest.mark.parametrize("leave", [reset, lambda client: client.close()], ids=["reset", "close"])
def test_work_for_a_client_that_left_is_dropped(site, send, leave):
    guarded = site(line_for("ann", "a", SLOW))
    one_hash = guarded.cost_of(lambda: guarded.status("ann", "wrong"))
    guesses = [send(guarded, "ann", f"guess {n}") for n in range(150)]
    guarded.wait_for_requests(151)
    for client in guesses:
        leave(client)
    assert read_response(send(guarded, "ann", "a")).status == 200
    assert guarded.hashing_seconds() < 50 * one_hash


def test_passwords_that_wait_are_answered_across_an_upgrade(site, send):
    guarded = site(line_for("ann", "a", SLOW))
    waiting = [send(guarded, "ann", password) for password in [*"0123456789", "a"]]
    guarded.wait_for_requests(11)
    guarded.daemon.upgrade()
    assert [read_response(each).status for each in waiting] == [401] * 10 + [200]
    assert [guarded.status("ann", "b"), guarded.status("ann", "a")] == [401, 200]


def test_a_body_that_waited_for_the_hash_arrives_whole(site):
    guarded = site(line_for("ann", "a", SLOW))
    body = os.urandom(300_000)
    with connect(guarded.daemon.address) as client:
        assert ask(client, method="POST", headers=basic("ann", "a"), body=body).status == 200
    assert guarded.app.requests[0].body == body
