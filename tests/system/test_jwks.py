"""Keys for JWTs from a provider's JWKS, the fetch that gets them, and conf/jwt-api.yaml."""
import concurrent.futures
import threading
import time

import pytest

from harness.daemon import evenkeel, http_get
from harness.dns import Dns, asking
from harness.net import HOST, PATIENCE, connect, free_address, wait_until
from harness.servers import http_answer
from harness.tokens import (AUDIENCE, ISSUER, Key, Provider, SecureProvider, guarded, jwks_of,
                            status_of)
from harness.web import App, ask, fetch, request_bytes


@pytest.fixture
def app(own):
    return own(App("app"))


@pytest.fixture
def key():
    return Key(kid="first")


@pytest.fixture
def provider(own, key):
    return own(Provider(key))


def hold_answers(provider):
    """The provider answers only once the returned event is set."""
    release, answer = threading.Event(), provider.answer
    provider.answer = lambda request: answer(request) if release.wait(PATIENCE) else None
    return release


def statuses_after(release, daemon, tokens):
    """Sets the event once all the requests are waiting, and returns their statuses."""
    with concurrent.futures.ThreadPoolExecutor(len(tokens)) as pool:
        answers = [pool.submit(status_of, daemon, token) for token in tokens]
        wait_until(lambda: daemon.listener()["active"] >= len(tokens))
        release.set()
        return [answer.result() for answer in answers]


def status_on(client, key):
    return ask(client, headers={"Authorization": f"Bearer {key.sign()}"}).status


def port_of(server):
    return server.address.rsplit(":", 1)[1]


def test_only_public_signing_keys_are_taken(start, app, own):
    good = [Key(kind, kid=kind) for kind in ("RS256", "ES256", "EdDSA")]
    secret, for_encryption, leaked = Key("HS256", kid="s"), Key(kid="e"), Key(kid="l")
    provider = own(Provider({"kty": "new"}, 7, secret, for_encryption.jwk(use="enc"),
                            leaked.jwk(d="AA"), *good))
    daemon = start(guarded(app, jwks=provider.url + "?tenant=a"))
    assert [status_of(daemon, key.sign()) for key in good] == [200] * 3
    assert [status_of(daemon, key.sign()) for key in (secret, for_encryption, leaked)] == [401] * 3
    request = provider.requests[0]
    assert (request.line, request["Host"]) == ("GET /keys?tenant=a HTTP/1.1", provider.address)


def test_requests_wait_for_the_first_fetch(start, app, key, provider):
    release = hold_answers(provider)
    daemon = start(guarded(app, jwks=provider.url))
    assert fetch(daemon.address).status == 401
    with connect(daemon.address) as leaver:
        leaver.sendall(request_bytes(headers={"Authorization": f"Bearer {key.sign()}"}))
    assert statuses_after(release, daemon, [key.sign()] * 6) == [200] * 6
    assert len(provider.requests) == 1


def test_an_upgrade_hands_over_the_keys_of_the_same_url(start, app, key, provider, folder):
    provider.answer = lambda request: http_answer(body=jwks_of(key) + "\r\n" * 200000)
    daemon = start({**guarded(app, jwks=provider.url), "state_file": "state"})
    assert status_of(daemon, key.sign()) == 200
    provider.answer = lambda request: http_answer(500)
    for _ in range(2):
        assert daemon.upgrade().startswith("upgraded")
        assert status_of(daemon, key.sign()) == 200
    daemon.wait_for_log("answered 500; keeping the last good keys")
    assert "jwks" not in (folder / "state").read_text()

    new = Key(kid="second")
    provider.publish(new)
    daemon.upgrade()
    wait_until(lambda: status_of(daemon, key.sign()) == 401)
    assert status_of(daemon, new.sign()) == 200

    provider.answer = lambda request: http_answer(500)
    daemon.config["auth"]["api"]["jwks"] += "?tenant=b"
    daemon.upgrade()
    assert status_of(daemon, new.sign()) == 503


def test_the_old_process_still_fetches_a_new_key_for_its_clients(start, app, key, provider):
    daemon = start(guarded(app, jwks=provider.url))
    with connect(daemon.address) as client:
        assert status_on(client, key) == 200
        daemon.upgrade()
        new = Key(kid="second")
        provider.publish(new)
        assert status_on(client, new) == 200


def test_the_old_process_logs_no_failed_fetch(start, app, key, provider):
    daemon = start(guarded(app, jwks=provider.url))
    with connect(daemon.address) as first, connect(daemon.address) as second:
        assert [status_on(client, key) for client in (first, second)] == [200, 200]
        del daemon.config["auth"], daemon.config["listeners"]["web"]["auth"]
        daemon.upgrade()
        provider.answer = lambda request: http_answer(500)
        assert [status_on(first, Key(kid="second")), status_on(second, key)] == [503, 200]
    assert daemon.process.wait(PATIENCE) == 0 and "cannot use" not in daemon.log


@pytest.mark.parametrize("kid", ["second", None])
def test_a_rotation_fails_no_token_and_takes_one_fetch(start, app, key, provider, kid):
    daemon = start(guarded(app, jwks=provider.url))
    token, new = key.sign(), Key(kid=kid)
    assert [status_of(daemon, token) for _ in range(4)] == [200] * 4
    provider.publish(new)
    assert statuses_after(hold_answers(provider), daemon, [new.sign()] * 8) == [200] * 8
    assert [status_of(daemon, token) for _ in range(4)] == [401] * 4
    assert len(provider.requests) == 2


def test_unknown_key_ids_cause_fetches_at_a_bounded_rate(start, app, key, provider):
    daemon = start(guarded(app, jwks=provider.url))
    assert status_of(daemon, key.sign()) == 200
    assert status_of(daemon, Key(kid=key.kid).sign()) == 401 and len(provider.requests) == 1
    began = time.monotonic()
    assert {status_of(daemon, key.sign({"kid": str(n)})) for n in range(100)} == {401}
    assert 2 <= len(provider.requests) <= 2 + (time.monotonic() - began) // 5


def test_a_withdrawn_key_ends_its_remembered_tokens(start, app, key, provider):
    daemon = start(guarded(app, workers=1, jwks=provider.url, refresh="1s"))
    token = key.sign()
    assert status_of(daemon, token) == 200
    provider.publish(Key(kid="second"))
    wait_until(lambda: status_of(daemon, token) == 401)


def test_the_last_good_keys_outlast_nonsense_and_reloads(start, app, key, provider):
    daemon = start(guarded(app, jwks=provider.url))
    assert status_of(daemon, key.sign()) == 200
    for answer, complaint in [
            (http_answer(500), "the server answered 500"),
            (http_answer(302), "a redirect is not followed"),
            (http_answer(body="<html>"), "not valid JSON"),
            (http_answer(body=jwks_of()), "it has 0 keys"),
            (http_answer(body=jwks_of(Key("HS256"))), "a secret or private key"),
            (http_answer(body='{"jwks_uri": "x"}'), "use the URL in its jwks_uri"),
            (http_answer(body=" " * 2 ** 20 + jwks_of(Key())), "longer than 1048576 bytes"),
            (b"SSH-2.0\r\n\r\n", "not valid HTTP/1"),
            (None, "closed the connection")]:
        provider.answer = lambda request, answer=answer: answer
        daemon.reload()
        daemon.wait_for_log(f"auth api: cannot use the JWKS: .*{complaint}.*keeping the last good")
        assert status_of(daemon, key.sign()) == 200
    assert status_of(daemon, Key(kid="second").sign()) == 503


def test_another_url_does_not_inherit_the_keys(start, app, key, provider):
    daemon = start(guarded(app, workers=1, jwks=provider.url))
    token = key.sign()
    assert status_of(daemon, token) == 200
    daemon.config["auth"]["api"]["jwks"] = f"http://{free_address()}/keys"
    daemon.reload()
    assert status_of(daemon, token) == 503


def test_a_provider_that_is_down_at_the_start_gives_503_until_it_is_up(start, app, key, own):
    address = free_address()
    daemon = start(guarded(app, jwks=f"http://{address}/keys"))
    assert status_of(daemon, key.sign()) == 503
    assert (fetch(daemon.address).status, status_of(daemon, "bad")) == (401, 401)
    daemon.wait_for_log("could not be reached: connection refused; tokens get 503")
    own(Provider(key, address=address))
    daemon.wait_for_log("auth api: read 1 key from the JWKS")
    assert status_of(daemon, key.sign()) == 200 and len(app.requests) == 1
    assert "backend" not in daemon.log


def test_retry_after_holds_back_the_next_fetch(start, app, key, provider):
    times = []

    def refuse(request):
        times.append(time.monotonic())
        return b"HTTP/1.1 429 No\r\nRetry-After: 2\r\nContent-Length: 0\r\n\r\n"
    provider.answer = refuse
    daemon = start(guarded(app, jwks=provider.url))
    wait_until(lambda: status_of(daemon, key.sign()) == 503 and len(times) > 1)
    assert times[1] - times[0] >= 2


def test_a_silent_provider_holds_a_request_for_a_bounded_time(start, app, key, provider):
    release = hold_answers(provider)
    daemon = start(guarded(app, jwks=provider.url))
    assert status_of(daemon, key.sign()) == 503
    daemon.stop()
    release.set()


def test_a_reload_may_remove_the_entry_that_a_request_waits_on(start, app, key, provider):
    release = hold_answers(provider)
    daemon = start(guarded(app, jwks=provider.url))
    with concurrent.futures.ThreadPoolExecutor() as pool:
        answer = pool.submit(status_of, daemon, key.sign())
        wait_until(lambda: daemon.listener()["requests"] + daemon.listener()["active"] > 1)
        del daemon.config["auth"], daemon.config["listeners"]["web"]["auth"]
        daemon.reload()
        assert answer.result() == 503
    release.set()


def test_an_https_provider_is_verified_by_its_name(start, app, key, own, authority):
    provider = own(SecureProvider(authority.issue("id", "id.test"), key))
    dns = own(Dns({"id.test": [HOST], "other.test": [HOST]}))
    config = guarded(app, jwks=f"https://id.test:{port_of(provider)}/keys")
    daemon = start({**config, "dns": asking(dns)})
    assert status_of(daemon, key.sign()) == 503
    daemon.wait_for_log("cannot use the JWKS: .*TLS: ")
    assert "backend" not in daemon.log
    settings = daemon.config["auth"]["api"]
    settings["ca"] = str(authority.cert)
    daemon.reload()
    assert status_of(daemon, key.sign()) == 200
    settings["jwks"] = settings["jwks"].replace("id.test", "other.test")
    daemon.reload()
    assert status_of(daemon, key.sign()) == 503


def test_every_address_of_the_provider_is_tried(start, app, key, own, authority):
    provider = own(SecureProvider(authority.issue("id", "id.test"), key))
    dns = own(Dns({"id.test": ["::1", HOST]}))
    config = guarded(app, jwks=f"https://id.test:{port_of(provider)}/", ca=str(authority.cert))
    daemon = start({**config, "dns": asking(dns)})
    for count in 1, 2, 3:
        wait_until(lambda: len(provider.requests) == count)
        assert status_of(daemon, key.sign()) == 200
        daemon.reload()
    assert "cannot use" not in daemon.log


def test_a_name_with_no_answer_holds_nothing_up(start, app, key, own, authority, folder):
    provider = own(SecureProvider(authority.issue("id", "id.test"), key))
    dns = own(Dns({"id.test": [HOST]}))
    dns.fault = "silent"
    admin = free_address()
    config = guarded(app, jwks=f"https://id.test:{port_of(provider)}/", ca=str(authority.cert))
    daemon = start({**config, "dns": asking(dns), "admin": {"http": admin}, "state_file": "state"})
    daemon.reload()
    assert "cannot resolve" not in daemon.log, "the start or the reload waited for the lookup"
    assert http_get(admin, "/ready")[0] == 200
    dns.fault = None
    wait_until(lambda: status_of(daemon, key.sign()) == 200)
    assert list(daemon.stats()["pools"]) == ["app"]
    assert "jwks" not in str(http_get(admin, "/metrics")[2])
    daemon.stop()
    assert "jwks" not in (folder / "state").read_text()

    questions = len(dns.questions)
    plan = evenkeel("plan", "--json", daemon.path, daemon.path)
    assert plan.returncode == 0 and "jwks" not in plan.stdout
    assert evenkeel("check", "-c", daemon.path).stderr == "" and len(dns.questions) == questions


def test_the_recipe_for_a_jwt_api(recipe, app, own):
    key = Key("RS256", kid="first")
    provider, address = own(Provider(key)), free_address()
    recipe("jwt-api.yaml", BIND=address, API=app.address, JWKS=provider.url, ISSUER=ISSUER,
           AUDIENCE=AUDIENCE, USER_RATE="5/h")

    def call(method, target="/orders", **claims):
        headers = {"Authorization": f"Bearer {key.sign(**claims)}"} if claims else {}
        return fetch(address, target, method, headers={**headers, "X-Email": "root"}).status
    assert [call("GET", "/health"), call("GET"), call("GET", scope="mail")] == [200, 401, 403]
    assert [call(method, scope="orders:read") for method in ("GET", "POST")] == [200, 403]
    assert call("POST", scope="orders:read orders:write", email="a@b") == 200
    assert [(each["X-Evenkeel-User"], each["X-Email"] or None) for each in app.requests] == [
        (None, None), ("ann", None), ("ann", "a@b")]
    assert [call("GET", scope="orders:read") for _ in range(4)] == [200, 200, 200, 429]
    assert call("GET", scope="orders:read", sub="bob") == 200
