"""Certificates from ACME, with Pebble as the authority."""
import base64
import concurrent.futures
import datetime
import fcntl
import json
import os
import re
import shutil
import ssl
import stat
import threading
import time

import pytest
import yaml
from cryptography import x509

from harness.acme import Pebble, Relay, problem
from harness.daemon import NOBODY, ROOT, evenkeel
from harness.net import HOST, PATIENCE, free_address, wait_until
from harness.servers import http_answer
from harness.tls import Certificate, secure
from harness.web import ask, fetch

DAY = 86400
SHORT_LIFETIME = 600
CHALLENGES = "/.well-known/acme-challenge/"


@pytest.fixture(scope="module")
def pebble(tmp_path_factory):
    shared = Pebble(tmp_path_factory.mktemp("acme"))
    yield shared
    shared.stop()


@pytest.fixture(scope="module")
def fickle(tmp_path_factory):
    """An authority that rejects many nonces, reuses authorizations and issues for ten minutes."""
    shared = Pebble(tmp_path_factory.mktemp("acme"), SHORT_LIFETIME, bad_nonces=40,
                    reused_authorizations=100)
    yield shared
    shared.stop()


@pytest.fixture
def relay(pebble, own):
    return own(Relay(pebble))


def site(relay, names=("site.test",), tls=True, http=None):
    """`tls` and `http` say whether each listener is where the authority looks for it. With None,
    there is no plain listener."""
    pebble = relay.pebble

    def listener(address, **more):
        return {"bind": address, "mode": "http", "routes": [{"respond": {"body": "hello"}}], **more}
    listeners = {"web": listener(pebble.tls_address if tls else free_address(),
                                 tls={"acme": list(names)})}
    if http is not None:
        listeners["plain"] = listener(pebble.http_address if http else free_address())
    return {"workers": 2, "listeners": listeners,
            "acme": {"agree_to_terms": True, "email": "ops@example.com", "dir": "acme",
                     "directory": relay.directory, "ca": str(pebble.ca.cert)}}


def issued(pebble, daemon, name="site.test", after=None):
    """Waits until a client is served a certificate other than `after`, and returns it."""
    def new_one():
        found = pebble.served(name, daemon.address)
        return found != after and found
    return wait_until(new_one, f"a new certificate for {name}")


def names_of(certificate):
    extension = certificate.extensions.get_extension_for_class(x509.SubjectAlternativeName)
    return sorted(extension.value.get_values_for_type(x509.DNSName))


def payload_of(request):
    return json.loads(base64.urlsafe_b64decode(json.loads(request.body)["payload"] + "=="))


def shown(daemon):
    return daemon.command("certificates").stdout


def settle(daemon, relay):
    """Returns once the daemon has looked at all of its sites and found none due. A site that is
    added takes its turn after the others, so its order comes after any of theirs."""
    name = f"probe{len(relay.requests)}.test"
    daemon.config["listeners"]["probe"] = {
        "bind": free_address(), "mode": "http", "routes": [{"respond": {"body": ""}}],
        "tls": {"acme": [name]}}
    answer = relay.answer
    relay.answer = lambda request: (
        problem(400, "rejectedIdentifier") if is_order_of(name, request) else answer(request))
    daemon.reload()
    daemon.wait_for_log(f"acme: cannot get the certificate for {name}")
    relay.answer = answer
    del daemon.config["listeners"]["probe"]


def is_order_of(name, request):
    return request.target == "/order-plz" and name in str(payload_of(request))


def orders(relay):
    return sum(is_order_of("site.test", request) for request in relay.requests)


def tries(daemon):
    return len(re.findall(r"acme: .* a certificate for site.test", daemon.log))


def stored(folder, suffix):
    path, = (folder / "acme").glob(f"site.test-*.{suffix}")
    return path


# Getting a certificate.

def test_the_readme_example_serves_https(pebble, start, folder, apps):
    example, = [block for block in re.findall(r"```yaml\n(.*?)```",
                                              (ROOT / "README.md").read_text(), re.S)
                if "acme" in block]
    assert len(example.splitlines()) < 10
    app, = apps("a")
    for old, new in {'":443"': pebble.tls_address, '":80"': pebble.http_address,
                     "127.0.0.1:9001": app.address}.items():
        assert old in example
        example = example.replace(old, f'"{new}"')
    config = yaml.safe_load(example)
    config["acme"].update(directory=pebble.directory, ca=str(pebble.ca.cert))
    start(config, env={**os.environ, "STATE_DIRECTORY": str(folder)})

    wait_until(lambda: pebble.served("example.com"))
    with secure(pebble.tls_address, pebble.context, "www.example.com") as client:
        assert ask(client, headers={"Host": "www.example.com"}).text == "a"
    redirect = fetch(pebble.http_address, "/x", headers={"Host": "example.com"})
    assert redirect["Location"] == "https://example.com/x"
    assert (folder / "acme/version").exists()


def test_tls_alpn_gets_a_certificate_and_its_files_are_private(pebble, relay, start, folder):
    names = ["site.test", "www.site.test"]
    daemon = start(site(relay, names), umask=0)
    assert names_of(issued(pebble, daemon)) == names
    daemon.wait_for_log("acme: got the certificate for site.test and 1 more, valid until 20")
    assert "cannot" not in daemon.log
    account, = [request for request in relay.requests if request.target == "/sign-me-up"]
    assert account["User-Agent"].startswith("evenkeel/")
    assert payload_of(account) == {"termsOfServiceAgreed": True,
                                   "contact": ["mailto:ops@example.com"]}

    files = {re.sub("[0-9a-f]{16}", "X", path.name): stat.S_IMODE(path.stat().st_mode)
             for path in [folder / "acme", *(folder / "acme").iterdir()]}
    assert files == {"acme": 0o700, "version": 0o600, "lock": 0o600, "account-X.key": 0o600,
                     "site.test-X.pem": 0o600}
    assert (folder / "acme/version").read_text() == "evenkeel-acme 1\n"
    ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(stored(folder, "pem"))


def test_http_is_tried_when_tls_alpn_fails_and_then_comes_first(pebble, relay, start, clock):
    daemon = start(site(relay, tls=False, http=True), env=clock.environment)
    first = issued(pebble, daemon)
    assert re.search("the tls-alpn-01 challenge for site.test failed: .*trying again in 0s",
                     daemon.log)
    assert orders(relay) == 2

    clock.step(61 * DAY)
    daemon.reload()
    issued(pebble, daemon, after=first)
    assert orders(relay) == 3


def test_tls_alpn_passes_a_tcp_listener_and_needs_no_client_certificate(pebble, relay, start):
    config = site(relay, tls=False)
    inner = config["listeners"]["web"]
    inner["tls"]["client_ca"] = str(pebble.ca.cert)
    config["listeners"]["front"] = {"bind": pebble.tls_address,
                                    "routes": [{"match": {"sni": "site.test"}, "pool": "inner"}]}
    config["pools"] = {"inner": {"backends": [inner["bind"]]}}
    daemon = start(config)
    daemon.wait_for_log("acme: got the certificate")
    assert orders(relay) == 1


def test_only_a_pending_token_gets_past_the_rules_of_a_plain_listener(pebble, relay, start, folder):
    (folder / "users").write_text("ann:{SHA}W6ph5Mm5Pz8GgiULbPgzG37mj9g=\n")
    config = site(relay, tls=False, http=True)
    config["limits"] = {"one": {"key": "global", "rate": "1/1h"}}
    config["auth"] = {"staff": {"type": "basic", "file": "users"}}
    config["listeners"]["plain"].update(
        allow=["192.0.2.0/24"], limits="one", auth="staff",
        routes=[{"match": {"path": "/**"}, "redirect": {"scheme": "https"}}])
    tokens = []

    def keep_only_http(body):
        authorization = json.loads(body)
        authorization["challenges"] = [each for each in authorization["challenges"]
                                       if each["type"] == "http-01"]
        tokens.extend(each["token"] for each in authorization["challenges"])
        return json.dumps(authorization)
    relay.script["authorization"] = lambda request: relay.forward(request, keep_only_http)
    is_held, release = relay.hold("challenge")
    daemon = start(config)
    assert is_held.wait(PATIENCE)

    path = CHALLENGES + tokens[0]
    for _ in range(3):
        assert re.fullmatch(rf"{tokens[0]}\.[\w-]{{43}}", fetch(pebble.http_address, path).text)
    for other in CHALLENGES, path[:-1], path + "x", path + "/":
        assert fetch(pebble.http_address, other).status == 403
    assert fetch(pebble.http_address, path, "POST").status == 403
    release.set()
    issued(pebble, daemon)
    assert fetch(pebble.http_address, path).status == 403
    assert orders(relay) == 1


def test_rejected_nonces_and_valid_authorizations_are_taken_in_stride(fickle, own, start, clock):
    pebble = fickle
    relay = own(Relay(pebble))
    relay.once("new_order", problem(400, "badNonce"))  # with no new nonce
    daemon = start(site(relay), env=clock.environment)
    first = issued(pebble, daemon)
    challenges = relay.count("challenge")

    clock.step(SHORT_LIFETIME * 2 // 3)
    daemon.reload()
    issued(pebble, daemon, after=first)
    assert relay.count("challenge") == challenges
    assert "cannot" not in daemon.log


def test_listeners_with_the_same_names_share_one_order(pebble, relay, start, greeters):
    config = site(relay, ["site.test", "b.test"])
    config["listeners"]["tcp"] = {"bind": free_address(), "pool": "app",
                                  "tls": {"acme": ["B.test", "site.test"]}}
    config["pools"] = {"app": {"backends": [greeters("a")[0].address]}}
    daemon = start(config)
    assert issued(pebble, daemon) == pebble.served(address=config["listeners"]["tcp"]["bind"])
    settle(daemon, relay)
    assert orders(relay) == 1


# Renewing.

def test_no_handshake_fails_while_a_short_certificate_is_renewed(fickle, own, start, clock):
    """Only the daemon's clock is moved on, so the clients can check the dates on a slow machine."""
    pebble = fickle
    daemon = start(site(own(Relay(pebble))), env=clock.environment)
    daemon.wait_for_log("acme: got")
    first = issued(pebble, daemon)
    entry, = daemon.stats()["certificates"].values()
    due = datetime.datetime.fromisoformat(entry["next_try"]).timestamp()
    is_over = threading.Event()

    def shake_hands():
        seen = set()
        while not is_over.is_set():
            with secure(daemon.address, pebble.context) as client:
                assert ask(client, headers={"Host": "site.test"}).text == "hello"
                seen.add(client.getpeercert()["serialNumber"])
        return seen
    with concurrent.futures.ThreadPoolExecutor() as threads:
        clients = [threads.submit(shake_hands) for _ in range(2)]
        try:
            wait_until(lambda: daemon.listener()["requests"] > 20)
            clock.step(int(due - time.time()) - 1)
            daemon.reload()  # sets the timer that begins the renewal
            second = issued(pebble, daemon, after=first)
            before = daemon.listener()["requests"]
            wait_until(lambda: daemon.listener()["requests"] > before + 20)
        finally:
            is_over.set()
    seen = set.union(*(client.result() for client in clients))
    assert {first.serial_number, second.serial_number} <= {int(serial, 16) for serial in seen}
    began = datetime.datetime.fromisoformat(re.findall(r"(\S+)Z info acme: order", daemon.log)[1])
    lifetime = first.not_valid_after - first.not_valid_before
    assert 0.6 <= (began - first.not_valid_before) / lifetime < 1
    assert second.public_key().public_numbers() != first.public_key().public_numbers()


def test_a_clock_that_is_far_ahead_renews_only_once(pebble, relay, start, clock):
    daemon = start(site(relay), env=clock.environment)
    first = issued(pebble, daemon)
    clock.step(53 * DAY)
    settle(daemon, relay)
    assert orders(relay) == 1

    clock.step(8 * DAY)
    daemon.reload()
    issued(pebble, daemon, after=first)
    daemon.stop()
    settle(start(daemon.config, env=clock.environment), relay)
    assert orders(relay) == 2


def test_a_clock_that_is_set_back_does_not_delay_a_renewal(pebble, relay, start, clock):
    daemon = start(site(relay), env=clock.environment)
    daemon.wait_for_log("acme: got")
    first = issued(pebble, daemon)
    clock.suspend(61 * DAY)
    clock.step(-61 * DAY)
    daemon.reload()
    issued(pebble, daemon, after=first)


# Failures.

def test_the_daemon_serves_while_the_authority_is_down(pebble, relay, start, clock):
    relay.stop()
    daemon = start(site(relay, http=False), env=clock.environment)
    daemon.wait_for_log("cannot get the certificate for site.test: cannot read the directory: .+; "
                        "trying again in [12]s")
    assert fetch(daemon.config["listeners"]["plain"]["bind"]).text == "hello"
    assert "cannot read the directory" in shown(daemon) and "is failing" not in daemon.log
    relay.start()
    first = issued(pebble, daemon)
    wait_until(lambda: "cannot" not in shown(daemon))

    relay.script["directory"] = lambda request: http_answer(503)
    clock.step(61 * DAY)
    daemon.reload()
    daemon.wait_for_log("cannot renew the certificate .*: the authority answered 503")
    assert pebble.served() == first
    daemon.stop()
    daemon = start(daemon.config, env=clock.environment)
    assert pebble.served() == first
    relay.script.clear()
    clock.step(60)
    daemon.reload()
    issued(pebble, daemon, after=first)


def test_a_failed_challenge_backs_off_across_restarts(pebble, relay, start, clock):
    daemon = start(site(relay, tls=False), env=clock.environment)
    for seconds in 10, 40, 160:
        daemon.wait_for_log(rf"tls-alpn-01 challenge for site.test failed: .*{HOST}.*; trying")
        waits = re.findall(r"trying again in (?:(\d+)m)?(?:(\d+)s)?", daemon.log)
        assert [seconds - 1 <= 60 * int(m or 0) + int(s or 0) <= seconds * 1.2 + 1
                for m, s in waits] == [True]
        daemon.kill()
        clock.step(seconds * 5 // 4 if seconds < 160 else 0)
        daemon = start(daemon.config, env=clock.environment)
    assert "tls-alpn-01 challenge for site.test failed" in shown(daemon)
    settle(daemon, relay)
    assert orders(relay) == 3

    daemon.config["listeners"].update(plain=site(relay, http=True)["listeners"]["plain"])
    daemon.reload()  # a new listener may be the cure, so the wait ends
    issued(pebble, daemon)
    assert orders(relay) == 4


def test_retry_after_outlasts_a_restart_and_a_change_of_settings(pebble, relay, start, clock):
    relay.once("new_order", problem(429, "rateLimited", "too many", Retry_After=7200))
    daemon = start(site(relay), env=clock.environment)
    daemon.wait_for_log(r"answered 429: too many \(rateLimited\); trying again in (2h|1h59m)")
    daemon.kill()
    clock.step(7000)
    daemon.config["acme"]["email"] = "other@example.com"
    daemon = start(daemon.config, env=clock.environment)
    settle(daemon, relay)
    assert tries(daemon) == 0
    assert payload_of(next(request for request in relay.requests if "my-account" in request.target)
                      ) == {"contact": ["mailto:other@example.com"]}

    clock.step(200)
    daemon.reload()
    issued(pebble, daemon)


def test_a_poll_waits_for_retry_after(pebble, relay, start):
    times = []

    def note(request):
        times.append(time.monotonic())
        return relay.forward(request)
    relay.once("finalize", lambda request: note(request).replace(
        b"\r\n", b"\r\nRetry-After: 1\r\n", 1).replace(b'"valid"', b'"ready"'))
    relay.script["download"] = note
    issued(pebble, start(site(relay)))
    assert times[1] - times[0] >= 1


def test_an_account_that_the_authority_forgot_is_registered_again(pebble, relay, start):
    relay.once("new_order", problem(400, "accountDoesNotExist"))
    daemon = start(site(relay))
    issued(pebble, daemon)
    assert relay.count("account") == 2 and "cannot" not in daemon.log


def test_the_authoritys_words_are_shown_as_safe_text(relay, start):
    relay.script["new_order"] = lambda request: problem(
        400, "rejectedIdentifier", "no\nerror: forged \x1b[2J" + "é" * 5000)
    daemon = start(site(relay))
    daemon.wait_for_log(r"answered 400: no error: forged \\x1b\[2Jé+\.\.\.; trying again")
    assert r"no error: forged \x1b[2J" in shown(daemon)
    assert "\x1b" not in daemon.log + shown(daemon)


@pytest.mark.parametrize("chain, error", [
    (lambda authority: authority.issue("other", "site.test").cert.read_text(), "not for its key"),
    (lambda authority: "x" * 300_000, "cannot download the certificate"),
], ids=["another key", "too large"])
def test_a_bad_chain_does_not_replace_a_good_one(pebble, relay, start, clock, authority, folder,
                                                 chain, error):
    daemon = start(site(relay), env=clock.environment)
    first = issued(pebble, daemon)
    before, body = stored(folder, "pem").read_text(), chain(authority)
    relay.script["download"] = lambda request: http_answer(body=body)
    clock.step(61 * DAY)
    daemon.reload()
    daemon.wait_for_log(f"cannot renew .*{error}")
    assert pebble.served() == first and stored(folder, "pem").read_text() == before


def test_an_authority_that_is_not_trusted_is_sent_nothing(relay, start):
    config = site(relay)
    del config["acme"]["ca"]
    start(config).wait_for_log("cannot read the directory: .*(certificate|TLS)")
    assert relay.requests == []


# Never ordering twice.

def test_a_restart_reload_or_upgrade_orders_nothing(pebble, relay, start):
    daemon = start(site(relay))
    first = issued(pebble, daemon)
    daemon.reload()
    assert pebble.served() == first
    daemon.kill()
    daemon = start(daemon.config)
    assert pebble.served() == first
    assert daemon.upgrade().startswith("upgraded")
    assert pebble.served() == first
    daemon.process.wait(PATIENCE)
    daemon.process.poll = lambda: None  # the log is now the new process's
    settle(daemon, relay)
    assert orders(relay) == 1


@pytest.mark.parametrize("step, is_forwarded", [
    ("directory", False), ("account", True), ("authorization", True), ("challenge", False),
    ("challenge", True), ("order", True), ("finalize", False), ("finalize", True),
    ("download", True)])
def test_an_order_goes_on_after_a_crash(pebble, relay, start, step, is_forwarded):
    is_held, _ = relay.hold(step, is_forwarded)
    daemon = start(site(relay))
    assert is_held.wait(PATIENCE)
    if (step, is_forwarded) == ("challenge", True):
        name = relay.requests[-2].target.removeprefix("/authZ/")
        wait_until(lambda: f"authz {name} set VALID" in (pebble.home / "log").read_text())
    daemon.kill()
    issued(pebble, start(daemon.config))
    assert orders(relay) == 1


@pytest.mark.parametrize("answer", [problem(404, "malformed"), http_answer(body="<html>")],
                         ids=["not found", "not a chain"])
def test_a_download_that_fails_once_is_not_ordered_again(pebble, relay, start, clock, answer):
    relay.once("download", answer)
    daemon = start(site(relay), env=clock.environment)
    daemon.wait_for_log("cannot get the certificate")
    clock.step(60)
    daemon.reload()
    issued(pebble, daemon)
    assert orders(relay) == 1


def test_a_crash_loop_backs_off_even_if_no_order_is_ever_answered(relay, start, clock):
    clock.step(30)
    config = site(relay)
    for wait in 0, 0, 1, 2, 4, 8, 16:
        is_held, _ = relay.hold("new_order")
        clock.step(wait)
        daemon = start(config, env=clock.environment)
        assert is_held.wait(PATIENCE)
        daemon.kill()
    daemon = start(config, env=clock.environment)
    settle(daemon, relay)
    assert tries(daemon) == 0


def test_a_crash_after_storing_a_certificate_leaves_no_stale_order(pebble, relay, start, folder,
                                                                   clock):
    is_held, release = relay.hold("download")
    daemon = start(site(relay))
    assert is_held.wait(PATIENCE)
    path = stored(folder, "order")
    order = path.read_bytes()
    release.set()
    first = issued(pebble, daemon)
    daemon.kill()
    path.write_bytes(order)
    clock.step(61 * DAY)
    issued(pebble, start(daemon.config, env=clock.environment), after=first)


@pytest.mark.parametrize("step", ["new_order", "challenge"])
def test_an_upgrade_hands_an_order_over(pebble, relay, start, step):
    is_held, release = relay.hold(step, is_forwarded=step == "new_order")
    daemon = start(site(relay))
    assert is_held.wait(PATIENCE)
    with concurrent.futures.ThreadPoolExecutor() as threads:
        upgrade = threads.submit(daemon.upgrade)
        if step == "new_order":
            daemon.wait_for_log("setting the order aside")
            release.set()
    assert upgrade.result().startswith("upgraded")
    issued(pebble, daemon)
    assert orders(relay) == 1 and "cannot" not in daemon.log


def test_an_order_goes_on_after_a_reload_and_a_refused_upgrade(pebble, relay, start):
    is_held, _ = relay.hold("challenge")
    daemon = start(site(relay))
    assert is_held.wait(PATIENCE)
    daemon.reload()
    daemon.config["no_such_key"] = 1
    assert daemon.upgrade().startswith("error: upgrade refused")
    issued(pebble, daemon)
    assert (orders(relay), tries(daemon)) == (1, 2)


def test_two_daemons_that_share_a_folder_order_once(pebble, relay, start, folder):
    is_held, release = relay.hold("new_order")
    first = start(site(relay))
    assert is_held.wait(PATIENCE)
    config = site(relay, tls=False)
    config["acme"]["dir"] = str(folder / "acme")
    second = start(config, "second")
    second.wait_for_log("waiting for another process")
    release.set()
    assert issued(pebble, second) == issued(pebble, first)
    assert (orders(relay), tries(second)) == (1, 0)


def test_two_daemons_with_different_settings_keep_each_others_back_off(relay, start, folder):
    relay.script["new_order"] = lambda request: problem(400, "rejectedIdentifier")
    first = start(site(relay))
    first.wait_for_log("cannot get")
    config = site(relay, tls=False)
    config["acme"].update(dir=str(folder / "acme"), email="other@example.com")
    start(config, "second").wait_for_log("cannot get")
    settle(first, relay)
    assert orders(relay) == 2


# Changing the settings.

def test_the_old_certificate_serves_until_a_new_authority_has_issued(pebble, relay, own, start,
                                                                     folder):
    daemon = start(site(relay))
    first = issued(pebble, daemon)
    other = own(Relay(pebble))
    is_held, _ = other.hold("new_order")
    daemon.config["acme"]["directory"] = other.directory
    daemon.reload()
    assert is_held.wait(PATIENCE)
    assert pebble.served() == first

    daemon.stop()
    is_held, release = other.hold("new_order")
    daemon = start(daemon.config)
    assert pebble.served() == first
    release.set()
    second = issued(pebble, daemon, after=first)
    assert len(list((folder / "acme").glob("account-*"))) == 2

    daemon.config["acme"]["directory"] = relay.directory
    daemon.reload()
    assert issued(pebble, daemon, after=second) == first
    assert orders(relay) == 1


def test_the_old_names_are_served_until_a_longer_list_is_issued(pebble, relay, start):
    daemon = start(site(relay))
    first = issued(pebble, daemon)
    is_held, _ = relay.hold("new_order")
    daemon.config["listeners"]["web"]["tls"]["acme"].append("new.test")
    daemon.reload()
    assert is_held.wait(PATIENCE)
    assert pebble.served() == first

    daemon.stop()
    is_held, release = relay.hold("new_order")
    daemon = start(daemon.config)
    assert pebble.served() == first
    release.set()
    assert names_of(issued(pebble, daemon, "new.test")) == ["new.test", "site.test"]


@pytest.mark.parametrize("earlier, later", [(["site.test"], ["site.test", "www.site.test"]),
                                            (["site.test", "www.site.test"], ["site.test"])],
                         ids=["shorter", "longer"])
def test_an_earlier_list_does_not_bring_back_its_expired_certificate(pebble, relay, start, folder,
                                                                     clock, earlier, later):
    daemon = start(site(relay, earlier), env=clock.environment)
    daemon.wait_for_log("acme: got")
    daemon.stop()
    brief = Certificate(folder, "brief", earlier, days=1)
    stored(folder, "pem").write_text(
        f"evenkeel-acme 1\nobtained_at {int(time.time())}000\nlife_left {DAY}000\n"
        + brief.key.read_text() + brief.cert.read_text())
    daemon = start(daemon.config, env=clock.environment)
    tls = daemon.config["listeners"]["web"]["tls"]
    tls["acme"] = later
    daemon.reload()
    daemon.wait_for_log("acme: got")
    valid = pebble.served()

    clock.step(2 * DAY)
    relay.script["directory"] = lambda request: http_answer(503)
    tls["acme"] = earlier
    daemon.reload()
    daemon.wait_for_log("cannot renew .* 503")
    assert pebble.served() == valid
    daemon.stop()
    daemon = start(daemon.config, env=clock.environment)
    assert pebble.served() == valid
    assert re.search("evenkeel_certificate_missing{.*} 0", daemon.ask("metrics"))


# The folder, and the file.

def test_a_damaged_certificate_is_replaced_and_one_saved_by_an_editor_is_kept(pebble, relay, start,
                                                                              folder):
    daemon = start(site(relay))
    first = issued(pebble, daemon)
    daemon.stop()
    for path in (folder / "acme").glob("*[!k]"):
        path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n").rstrip())
    daemon = start(daemon.config)
    assert pebble.served() == first

    os.truncate(stored(folder, "pem"), 700)
    daemon.reload()
    issued(pebble, daemon, after=first)
    assert "the stored certificate for site.test is not a whole PEM chain" in daemon.log
    assert len(list((folder / "acme").glob("account-*"))) == 1


def test_a_newer_folder_is_refused_and_left_alone(relay, start, folder, clock):
    relay.script["directory"] = lambda request: http_answer(503)
    daemon = start(site(relay), env=clock.environment)
    daemon.wait_for_log("answered 503")
    with daemon.frozen():
        shutil.rmtree(folder / "acme")
        (folder / "acme").mkdir()
        (folder / "acme/version").write_text("evenkeel-acme 2\n")
    daemon.wait_for_log("acme/version is from a newer version of evenkeel")
    daemon.stop()
    for command in "check", "run":
        result = evenkeel(command, "-c", daemon.path)
        assert result.returncode == 1 and "is from a newer version" in result.stderr
    assert {path.name: path.read_text() for path in (folder / "acme").iterdir()} == {
        "version": "evenkeel-acme 2\n"}


def test_nothing_is_ordered_that_could_not_be_stored(pebble, relay, start, folder):
    (folder / "acme/lock").mkdir(parents=True)
    daemon = start(site(relay))
    daemon.wait_for_log("cannot lock .*acme/lock: Is a directory")
    assert relay.connections == 0 and "cannot lock" in shown(daemon)
    (folder / "acme/lock").rmdir()
    daemon.reload()
    issued(pebble, daemon)


def test_a_lock_that_is_never_released_is_reported(pebble, relay, start, folder, clock):
    (folder / "acme").mkdir()
    with open(folder / "acme/lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        daemon = start(site(relay), env=clock.environment)
        daemon.wait_for_log("waiting for another process")
        assert "held the lock" not in shown(daemon)
        clock.suspend(601)
        wait_until(lambda: "held the lock" in shown(daemon))
    issued(pebble, daemon)
    wait_until(lambda: "held the lock" not in shown(daemon))
    assert daemon.log.count("warning acme: cannot order a certificate for site.test: another") == 1


def test_the_folder_belongs_to_the_user_that_the_daemon_becomes(pebble, relay, start, folder):
    user = "nobody" if os.geteuid() == 0 else folder.owner()
    folder.chmod(0o755)
    issued(pebble, start({**site(relay), "user": user}))
    assert {path.stat().st_uid for path in [folder / "acme", *(folder / "acme").iterdir()]} == {
        os.geteuid() or NOBODY}


def test_a_folder_that_root_has_used_goes_to_the_user_unless_it_holds_more(pebble, relay, start,
                                                                           folder):
    user = "nobody" if os.geteuid() == 0 else folder.owner()
    folder.chmod(0o755)
    daemon = start(site(relay))
    first = issued(pebble, daemon)
    daemon.stop()
    acme = folder / "acme"
    own_files = list(acme.iterdir())
    strangers = [acme / "notes", folder / "linked", folder / "hard"]
    for path, text in zip(strangers, ["mine", "evenkeel-acme 1\n", "evenkeel-acme 1\n"]):
        path.write_text(text)
    (acme / "link.pem").symlink_to(folder / "linked")
    os.link(folder / "hard", acme / "hard.pem")
    daemon = start({**daemon.config, "user": user})
    daemon.stop()
    assert (f"gave root's keys in {acme} to the user nobody" in daemon.log) == (os.geteuid() == 0)
    assert {path.stat().st_uid for path in [acme, *strangers]} == {os.geteuid()}

    for name in "notes", "link.pem", "hard.pem":
        (acme / name).unlink()
    daemon = start({**daemon.config, "user": user})
    assert {path.stat().st_uid for path in [acme, *own_files]} == {os.geteuid() or NOBODY}
    assert pebble.served() == first
    assert "gave root's keys" not in daemon.log


@pytest.mark.one_thread
def test_commands_that_read_the_file_send_and_write_nothing(relay, folder):
    path = folder / "f.yaml"
    path.write_text(yaml.dump(site(relay, http=True)))
    for arguments in (["check", "-c", path], ["plan", path, path],
                      ["explain", "-c", path, f"http://{relay.pebble.http_address}{CHALLENGES}x"]):
        result = evenkeel(*arguments)
        assert (result.returncode, result.stderr) == (0, "")
    assert relay.connections == 0 and os.listdir(folder) == ["f.yaml"]


@pytest.mark.one_thread
@pytest.mark.parametrize("keys, is_refused", [
    ("www", True), ("www/acme", True), ("www/.acme", False), ("www-acme", False)])
def test_the_folder_may_not_be_served_as_files(relay, folder, check, keys, is_refused):
    (folder / "www").mkdir()
    config = site(relay)
    config["acme"]["dir"] = keys
    config["listeners"]["web"]["routes"] = [{"files": "www"}]
    result = check(yaml.dump(config))
    assert (result.returncode, "would serve the private keys" in result.stderr) == (is_refused,) * 2


@pytest.mark.one_thread
@pytest.mark.parametrize("change, error", [
    ({"agree_to_terms": False}, "needs you to agree to its terms"),
    ({"agree_to_terms": None}, "needs you to agree to its terms"),
    ({"email": "a@example.com, b@example.com"}, "email is not one plain address"),
    ({"directory": "http://ca.test/dir"}, "use https"),
    ({"dir": "f.yaml"}, "is not a folder"),
], ids=["terms refused", "terms not mentioned", "two addresses", "plain http", "a file"])
def test_a_bad_section_is_refused_before_anything_is_sent(relay, folder, change, error):
    config = site(relay)
    config["acme"] = {key: value for key, value in {**config["acme"], **change}.items()
                      if value is not None}
    (folder / "f.yaml").write_text(yaml.dump(config))
    for command in "check", "run":
        result = evenkeel(command, "-c", folder / "f.yaml")
        assert result.returncode == 1 and error in result.stderr
    assert relay.connections == 0 and os.listdir(folder) == ["f.yaml"]
