"""The Nth allocation or system call fails: in a start, a reload, an upgrade and any request.

The first three try a spread of values of N, or every one if EVERY_FAULT is set.
"""
import contextlib
import copy
import gzip
import hashlib
import itertools
import json
import os
import re
import shutil
import signal
import socket
import subprocess

import pytest

from harness.cache import FRESH, Origin
from harness.daemon import Daemon, assert_no_sanitizer_report
from harness.disk_cache import (ON_DISK, SLICE, FileOrigin, assert_same, content, drop_pages,
                                fetch_checked, fill, missing, object_files, on_disk, settle)
from harness.http2 import Client, Http2App
from harness.net import (PATIENCE, connect, free_address, greet, is_listening, read_exactly,
                         read_line, read_to_end, wait_until)
from harness.otlp import Collector
from harness.programs import Redis, program
from harness.servers import http_answer
from harness.sign_in import ADA, BOB, Service, guarded
from harness.tls import SecureApp, secure, tls_of
from harness.web import App, ask, fetch, read_message_head, request_bytes, web

LARGE = os.urandom(150_000).hex()
NEVER = 1 << 40


@pytest.fixture
def config(own, greeters, folder, authority):
    """A configuration that uses every feature once."""
    site = authority.for_localhost()
    plain, safe, origin = own(App("a")), own(SecureApp("s", site.server_context())), own(Origin())
    plain.answer = safe.answer = lambda request: (
        b"HTTP/1.1 101 OK\r\nUpgrade: x\r\nConnection: upgrade\r\n\r\n" if request["Upgrade"]
        else http_answer(body="a" + request.text))
    origin.answer = lambda request: (
        http_answer(304) if request["If-None-Match"] else
        b"HTTP/1.1 200 OK\r\nCache-Control: max-age=60\r\nTransfer-Encoding: chunked\r\n\r\n"
        b"%x\r\n%s\r\n0\r\n\r\n" % (len(LARGE), LARGE.encode()) if "chunked" in request.target else
        http_answer(body=LARGE, headers={**FRESH, "Content-Type": "text/plain", "ETag": '"v"',
                                         "Vary": "X-Kind", "Cache-Tag": "t"}))
    quiet = {"passive_health": {"fall": "off"}, "max_idle": 0}
    http = {"mode": "http", "pool": "app", "limits": "each", "routes": [
        {"match": {"path": "/version"}, "respond": {"body": "old"}},
        {"match": {"path": "/h2"}, "pool": "h2"},
        {"match": {"path": "/tls"}, "pool": "tls"},
        {"match": {"path": "/shared"}, "limits": "shared"},
        {"match": {"path": "/keyed"}, "auth": "api_key", "respond": {"body": "ax"}},
        {"match": {"host": "go.test"}, "links": "go"},
        {"match": {"path_regex": "^/edited"}, "split": {"app": 1}, "mirror": "app",
         "request_headers": {"set": {"X-A": "b"}}, "response_headers": {"add": {"X-C": "d"}}},
        {"match": {"path": "/packed"}, "pool": "origin", "compress": ["zstd", "br"]},
        {"match": {"path": "/cached/**"}, "pool": "origin", "compress": "gzip",
         "cache": {"name": "edge", "purge_from": "127.0.0.0/8"}},
        {"match": {"path": "/on-disk/**"}, "pool": "origin", "compress": "gzip",
         "cache": {"name": "disk", "purge_from": "127.0.0.0/8"}}]}
    return {
        "workers": 2, "state_file": "state", "access_log": "access.log",
        "tracing": own(Collector()).url,
        "redis": {"address": own(Redis(folder)).address, "timeout": "5s"},
        "caches": {"edge": {"dir": "cache"}, "disk": {**ON_DISK, "size": "8MiB", "dir": "disk"}},
        "links": {"go": {"file": "links.db"}},
        "applications": {"one": {"key_sha256": hashlib.sha256(b"key").hexdigest()}},
        "limits": {"each": {"rate": "100000/m", "key": "uri"},
                   "shared": {"rate": "100000/m", "key": "global", "shared": True}},
        "listeners": {
            "web": {"bind": free_address(), **http},
            "https": {"bind": free_address(), **copy.deepcopy(http), "tls": tls_of(site)},
            "proxied": {"bind": free_address(), "pool": "echo", "accept_proxy_protocol": True},
            "tcp": {"bind": free_address(), "pool": "echo"}},
        "pools": {
            "app": {"backends": [plain.address], "balance": "ketama", "sticky": {"cookie": "r"},
                    **quiet},
            "h2": {"backends": [own(Http2App("a")).address], "protocol": "http2", **quiet},
            "tls": {"backends": [safe.address], "tls": {"ca": str(authority.cert)}, **quiet},
            "origin": {"backends": [origin.address], **quiet},
            "echo": {"backends": [each.entry() for each in greeters("g")], **quiet}}}


def bind_of(daemon, name):
    return daemon.config["listeners"][name]["bind"]


def is_right(response, text):
    """Asserts that the response is a 5xx or has the expected text. Returns whether it is a 200."""
    body = gzip.decompress(response.body) if response["Content-Encoding"] else response.body
    assert response.status >= 500 or (response.status, body.decode()) == (200, text)
    return response.status == 200


def relay(daemon, authority, number):
    with connect(bind_of(daemon, "tcp")) as client:
        client.sendall(LARGE[:60000].encode())
        client.shutdown(socket.SHUT_WR)
        assert read_to_end(client).decode() == "g\n" + LARGE[:60000]
    return True


def relay_after_a_proxy_header(daemon, authority, number):
    with connect(bind_of(daemon, "proxied")) as client:
        client.sendall(b"PROXY TCP4 127.0.0.2 127.0.0.3 1111 443\r\nx")
        client.shutdown(socket.SHUT_WR)
        assert read_to_end(client) == b"g\nx"
    return True


def follow_a_link(daemon, authority, number):
    code, url = f"c{number}", f"https://example.com/{number}"
    if daemon.ask(f"link add go {url} {code}").strip() != code:
        return False
    response = fetch(daemon.address, f"/{code}", headers={"Host": "go.test"})
    assert response.status >= 500 or response["Location"] == url
    return response.status < 500


def post(target, body="x", has_tls=False, headers=None):
    def request(daemon, authority, number):
        with (secure(bind_of(daemon, "https"), authority.client_context()) if has_tls
              else connect(daemon.address)) as client:
            return is_right(ask(client, f"{target}?{number}", "POST", headers=headers,
                                body=body.encode()), "a" + body)
    return request


def over_http2(daemon, authority, number):
    with contextlib.closing(Client(daemon.address)) as client:
        response = client.ask("/h2", "POST", [("cookie", "a=1"), ("cookie", "b=2")], b"x" * 20000)
    is_served = response.is_ended and response.status == 200
    assert not is_served or response.body == b"a" + b"x" * 20000
    return is_served


def upgrade(daemon, authority, number):
    with connect(daemon.address) as client:
        client.sendall(request_bytes(headers={"Upgrade": "x", "Connection": "upgrade"}))
        head = read_message_head(client)
        if not head or head.status != 101:
            return False
        client.sendall(request_bytes())
        return bool(read_message_head(client)) and read_exactly(client, 1) == b"a"


def through_cache(prefix):
    def request(daemon, authority, number):
        target, packed = f"{prefix}/{number}", {"Accept-Encoding": "gzip"}
        steps = [(target, packed), (target, packed), (target, {"Cache-Control": "no-cache"}),
                 (target + "chunked", {})]
        return all([is_right(fetch(daemon.address, path, headers=headers), LARGE) for path, headers
                    in steps]) and fetch(daemon.address, target, "PURGE").status == 200
    return request


def compressed_with(coding, decoder):
    def fetch_compressed(daemon, authority, number):
        response = fetch(daemon.address, "/packed", headers={"Accept-Encoding": coding})
        body = response.body
        if response["Content-Encoding"]:
            body = subprocess.check_output([program(decoder), "-dc"], input=body)
        assert response.status >= 500 or body.decode() == LARGE
        return response["Content-Encoding"] == coding
    return fetch_compressed


def read_stats(daemon, authority, number):
    return all(len(daemon.ask(line)) > 100 for line in ["stats", "stats json", "metrics"])


KINDS = {
    "tcp": relay, "http": post("/"), "large": post("/", LARGE), "edited": post("/edited"),
    "shared limit": post("/shared"), "tls": post("/tls", has_tls=True), "http2": over_http2,
    "upgrade": upgrade, "cache": through_cache("/cached"), "stats": read_stats,
    "cache on disk": through_cache("/on-disk"),
    "key": post("/keyed", headers={"X-API-Key": "key"}), "link": follow_a_link,
    "proxy header": relay_after_a_proxy_header,
    "zstd": compressed_with("zstd", "zstd"), "br": compressed_with("br", "brotli"),
}


def attempt(action):
    try:
        return action()
    except TimeoutError:
        raise
    except (OSError, EOFError):
        return False
    except AssertionError as failure:
        if "connection closed" not in str(failure):
            raise
        return False


def assert_at_rest(daemon):
    def is_at_rest():
        stats = daemon.stats()
        return not any(each["active"] for each in [*stats["listeners"].values(), *(
            backend for pool in stats["pools"].values() for backend in pool["backends"].values())])
    wait_until(is_at_rest)


def start_until_ready_or_failed(folder, config, faults):
    daemon = Daemon(folder, config, wait=False, **faults.options)
    wait_until(lambda: daemon.process.poll() is not None or re.search(r"\bready", daemon.log)
               or faults.failed_call and is_listening(f"unix:{daemon.socket}"))
    return daemon


def count_sockets(daemon):
    return sum(target.startswith("socket:") for target in daemon.descriptors())


@pytest.mark.parametrize("request_of_a_kind", KINDS.values(), ids=KINDS)
def test_a_request_fails_alone(start, faults, config, authority, request_of_a_kind):
    daemon = start(config, **faults.options)
    sockets = count_sockets(daemon)
    for number in itertools.count(1):
        with faults.failing(number):
            with faults.explaining(number, daemon):
                attempt(lambda: request_of_a_kind(daemon, authority, number))
        if not faults.failed_call:
            break
        assert request_of_a_kind(daemon, authority, -number), f"after {faults.failed_call} failed"
    assert number > 8
    assert_at_rest(daemon)
    wait_until(lambda: count_sockets(daemon) <= sockets, "every socket to be closed")


def test_a_sign_in_fails_closed(start, faults, own):
    app = own(App("a"))
    app.answer = lambda request: http_answer(body=" ".join(request.all("X-User")),
                                             headers={"Cache-Control": "public, max-age=60"})
    config = guarded(app, own(Service()), {"auth": "none", "limits": "user", "routes": [
        {"match": {"path": "/admin/**"}, "auth": "sso"}, {"cache": "edge"}]},
        copy_headers="X-User", sign_in="/login?rd=${request.uri}")
    for pool in config["pools"].values():
        pool.update(passive_health={"fall": "off"}, max_idle=0)
    daemon = start({**config, "caches": {"edge": {}}, "limits": {
        "user": {"key": "${auth.user}", "max_in_flight": 9}}}, **faults.options)

    def sign_in(number):
        def ask_as(user):
            return fetch(daemon.address, f"/ADMIN/{number}", headers={**user, "X-User": "root"})
        are_right = [is_right(ask_as(ADA), "ada"), is_right(ask_as(BOB), "bob")]
        stranger = ask_as({})
        assert stranger.status in (302, 503)
        return all(are_right) and stranger.status == 302
    for number in itertools.count(1):
        with faults.failing(number), faults.explaining(number, daemon):
            attempt(lambda: sign_in(number))
        if not faults.failed_call:
            break
        assert sign_in(-number), f"after {faults.failed_call} failed"
    assert number > 8
    assert_at_rest(daemon)


@pytest.mark.parametrize("form", ["", "json"])
def test_a_tail_fails_alone(start, faults, apps, form):
    daemon = start(web(apps("a"), max_idle=0, passive_health={"fall": "off"}), **faults.options)
    sockets = count_sockets(daemon)

    def watch():
        with connect(f"unix:{daemon.socket}") as watcher:
            watcher.sendall(f"tail {form} status=2xx\n".encode())
            if read_line(watcher) != "# watching" or not is_right(
                    fetch(daemon.address, "/?token=secret"), "a"):
                return False
            line = read_line(watcher)
        assert not line or " 200 " in line or json.loads(line)["status"] == 200
        assert "secret" not in line
        return "answered" in line
    for number in itertools.count(1):
        with faults.failing(number), faults.explaining(number, daemon):
            attempt(watch)
        if not faults.failed_call:
            break
        assert watch(), f"after {faults.failed_call} failed"
    assert number > 8
    wait_until(lambda: count_sockets(daemon) <= sockets, "every socket to be closed")


def test_spans_are_exported_whole_or_reported_as_dropped(start, faults, apps, own):
    collector = own(Collector())
    config = {**web(apps("a")), "tracing": collector.url}
    dropped = 0
    for number in itertools.count(1):
        collector.requests.clear()
        daemon = start(config, **faults.options)
        fetch(daemon.address, "/?token=secret")
        daemon.wait_until_idle()
        with faults.failing(number):
            daemon.stop()
        with faults.explaining(number, daemon):
            assert not any(b"secret" in each.body for each in collector.requests)
            assert len({each.id for each in collector.spans()}) == 2 or "dropping" in daemon.log
        dropped += "dropping" in daemon.log
        if not faults.failed_call:
            break
    assert dropped > 0


def is_right_part(daemon, target, start, end):
    response = fetch(daemon.address, target, headers={"Range": f"bytes={start}-{end - 1}"})
    if response.status < 500:
        assert_same(response.body, content(target, 1, start, end))
    return response.status == 206


# Each has the size of an object, the range of it that is on disk, and the range that is asked for.
FROM_DISK = {"small": (500, (0, 500), (0, 500)), "large": (100_000, (0, 100_000), (7, 100_000)),
             "slices": (4 * SLICE, (SLICE, 2 * SLICE), (7, 3 * SLICE))}


@pytest.mark.parametrize("size, stored, asked", FROM_DISK.values(), ids=FROM_DISK)
def test_a_hit_from_disk_fails_alone(start, restart, folder, own, faults, size, stored, asked):
    daemon = start(on_disk(own(FileOrigin())))
    targets = (f"/{size}/{number}" for number in itertools.count())
    unread = []
    for number in itertools.count(1):
        if not unread:
            unread = list(itertools.islice(targets, 40))
            for target in unread:
                assert is_right_part(daemon, target, *stored) and settle(daemon)
            daemon = restart(daemon, **faults.options)
            drop_pages(folder)
        target = unread.pop()
        with faults.failing(number), faults.explaining(number, daemon):
            attempt(lambda: is_right_part(daemon, target, *asked))
        if not faults.failed_call:
            break
        with faults.explaining(number, daemon):
            fetch_checked(daemon, target)
            settle(daemon)
    assert number > 8 and is_right_part(daemon, target, *stored) and settle(daemon)["disk_hits"] > 0
    assert_at_rest(daemon)


@pytest.mark.parametrize("words", ["purge edge url http://test/500/a", "purge edge tag t",
                                   "purge edge all", "refresh edge tag t"])
def test_a_purge_of_the_disk_holds_or_says_that_it_failed(start, restart, own, faults, words):
    origin = own(FileOrigin())
    origin.headers = {**FRESH, "Cache-Tag": "t"}
    daemon = start(on_disk(origin), **faults.options)
    for number in itertools.count(1):
        fill(daemon, ["/500/a"])
        daemon = restart(daemon, **faults.options)
        with faults.failing(number):
            reply = attempt(lambda: daemon.ask(f"cache {words}")) or ""
        if re.match("purged|marked", reply):
            daemon.kill()
            daemon = restart(daemon, **faults.options)
            assert missing(daemon, ["/500/a"]), f"after {faults.failed_call} failed: {reply}"
        if not faults.failed_call:
            break
    assert number > 3


def test_a_file_that_a_start_could_not_list_is_not_served_after_a_purge(start, folder, own, faults):
    config, targets = on_disk(own(FileOrigin())), ["/500/a", "/500/b", f"/{3 * SLICE}/c"]
    daemon = start(config)
    fill(daemon, targets)
    daemon.stop()
    shutil.copytree(folder / "cache", folder / "filled")

    def start_failing(number):
        shutil.copytree(folder / "filled", folder / "cache", dirs_exist_ok=True)
        with faults.failing(number):
            daemon = start_until_ready_or_failed(folder, config, faults)
        reply = attempt(lambda: daemon.ask("cache purge edge prefix http://test/")) or ""
        daemon.kill()
        with faults.explaining(number, daemon):
            assert_no_sanitizer_report(daemon.log)
            assert not reply.startswith("purged") or not object_files(folder)
        return reply == "purged 3 objects\n"
    assert start_failing(NEVER)
    assert not all([start_failing(number) for number in faults.spread()])


def test_a_reload_is_whole_or_refused(start, faults, config, own):
    daemon = start(config, **faults.options)
    old, new = copy.deepcopy(config), copy.deepcopy(config)
    new["listeners"]["web"]["routes"][0]["respond"]["body"] = "new"
    new["listeners"]["more"] = {"bind": free_address(), "pool": "echo"}
    new["pools"]["app"]["backends"].append(free_address())
    new["pools"]["echo"]["health"] = {"interval": "50ms"}
    new["caches"]["more"] = {}
    new["caches"]["edge"]["disk_size"] = "1GiB"
    new["limits"]["each"]["algorithm"] = "sliding_window"
    held = own(connect(bind_of(daemon, "tcp")))
    assert read_line(held) == "g"

    def reload_failing(number):
        generation = daemon.stats()["generation"]
        daemon.config = new
        daemon.write()
        with faults.failing(number):
            reply = attempt(lambda: daemon.ask("reload")) or ""
        is_applied = daemon.stats()["generation"] > generation
        assert not reply.startswith("reloaded") or is_applied
        assert "refused" not in reply or not is_applied
        assert (fetch(daemon.address, "/version").text, len(daemon.backends()),
                is_listening(new["listeners"]["more"]["bind"])) == (
                    ("new", 2, True) if is_applied else ("old", 1, False)), faults.failed_call
        daemon.config = old
        daemon.reload()
        return is_applied
    assert reload_failing(NEVER)
    assert not all([reload_failing(number) for number in faults.spread()])
    held.sendall(b"still here\n")
    assert read_line(held) == "still here"


def test_an_upgrade_is_whole_or_refused(start, faults, config, own):
    """The new process inherits the count, so the call that fails may be either's."""
    daemon = start(config, **faults.options)
    held = own(connect(bind_of(daemon, "tcp")))
    assert read_line(held) == "g"

    def upgrade_failing(number):
        before = daemon.stats()["pid"]
        with faults.failing(number):
            reply = attempt(lambda: daemon.ask("upgrade")) or ""
        after = daemon.stats()["pid"]
        if after != before:
            daemon.successors.append(os.pidfd_open(after))
        with faults.explaining(number, daemon):
            assert not reply.startswith("upgraded") or after != before
            assert "refused" not in reply or after == before
            assert greet(bind_of(daemon, "tcp")) == "g"
            assert fetch(daemon.address, "/version").text == "old"
        return after != before
    assert upgrade_failing(NEVER)
    assert not all([upgrade_failing(number) for number in faults.spread()])
    held.sendall(b"still here\n")
    assert read_line(held) == "still here"


def test_an_upgrade_that_cannot_take_over_a_socket_is_refused(start, faults, config):
    daemon = start(config, **faults.options)
    with faults.failing(1, "getsockname"):
        reply = daemon.upgrade()
    assert "refused" in reply and "No buffer space" in reply
    assert greet(bind_of(daemon, "tcp")) == "g"


def test_a_start_serves_or_says_why_not(folder, faults, config):
    def start_failing(number):
        with faults.failing(number):
            daemon = start_until_ready_or_failed(folder, config, faults)
        what = f"call {number} was {faults.failed_call}\n{daemon.log}"
        has_served = attempt(lambda: daemon.ask("help"))
        if has_served:
            assert greet(bind_of(daemon, "tcp")) == "g", what
            assert fetch(daemon.address, "/version").text == "old", what
            daemon.signal(signal.SIGTERM)
        assert daemon.process.wait(PATIENCE) == (0 if has_served else 1), what
        assert_no_sanitizer_report(daemon.log)
        assert has_served or daemon.log.strip(), what
        return has_served
    assert start_failing(NEVER) and start_failing(NEVER)
    assert not all([start_failing(number) for number in faults.spread()])
