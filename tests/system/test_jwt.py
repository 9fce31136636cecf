"""Signing in with a JWT from PyJWT, against a key file. test_jwks.py fetches the keys instead."""
import base64
import hmac
import json
import re
import time

import jwt
import pytest
from cryptography import x509
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

from harness.cases import assert_cases
from harness.net import wait_until
from harness.tokens import (AUDIENCE, ISSUER, Key, base64url, claims_of, guarded, jwks_of, present,
                            rsa_key, status_of)
from harness.web import App, fetch


@pytest.fixture
def app(own):
    return own(App("app"))


@pytest.fixture
def guard(start, folder, app):
    """`guard(content)` starts a daemon whose key file has that content."""
    def start_with(content, env=None, **settings):
        (folder / "keys").write_bytes(content if isinstance(content, bytes) else content.encode())
        return start(guarded(app, key="keys", **settings), **({"env": env} if env else {}))
    return start_with


def outcome(daemon, token):
    """Returns 200, or the status with the reason that the challenge gives."""
    response = present(daemon, token)
    reason = re.search('error_description="(.*)"', response["WWW-Authenticate"] or "")
    return f"{response.status} {reason[1]}" if reason else response.status


def with_payload(token, **changes):
    header, _, signature = token.split(".")
    return f"{header}.{base64url(json.dumps(claims_of(**changes)).encode())}.{signature}"


@pytest.mark.parametrize("algorithm", ["RS256", "ES256", "EdDSA", "HS256"])
def test_a_key_takes_only_what_it_signed(guard, app, algorithm):
    key = Key(algorithm)
    daemon = guard(key.saved())
    token = key.sign()
    assert [status_of(daemon, token) for _ in range(4)] == [200] * 4
    assert status_of(daemon, with_payload(token, sub="eve")) == 401
    assert status_of(daemon, token[:-2]) == 401
    assert [each["Authorization"] for each in app.requests] == [f"Bearer {token}"] * 4


def test_the_alg_of_a_jwk_chooses_among_the_algorithms(guard):
    kinds = ["RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "ES256", "ES384", "ES512",
             "EdDSA", "Ed448", "HS256", "HS384", "HS512"]
    keys = [Key(kind, kid=kind) for kind in kinds]
    daemon = guard(jwks_of(*(key.jwk(alg=key.algorithm) for key in keys)))
    assert_cases(lambda token: status_of(daemon, token), {
        **{key.kid: (key.sign(), 200) for key in keys},
        **{f"{key.kid}, altered": (with_payload(key.sign(), sub="eve"), 401) for key in keys},
        "another hash for the key": (Key("RS512", kid="RS256").sign(), 401),
        "another padding for the key": (Key("PS256", kid="RS256").sign(), 401),
        "no key id": (Key("PS384").sign(), 200)})


def test_a_token_cannot_choose_its_algorithm_or_key(guard, own):
    key, other, elsewhere = Key("RS256", kid="a"), Key(), own(App("elsewhere"))
    daemon = guard(jwks_of(key))
    payload = json.dumps(claims_of())
    message = f"{base64url(json.dumps({'alg': 'HS256', 'kid': 'a'}).encode())}." \
        f"{base64url(payload.encode())}"
    confused = f"{message}.{base64url(hmac.digest(key.saved(), message.encode(), 'sha256'))}"
    wrong = "401 The token is not signed with the algorithm of its key."
    unknown = "401 The token is not signed with a known key."
    malformed = "401 The token is not a well-formed JWT."
    url = f"http://{elsewhere.address}/"
    assert_cases(lambda token: outcome(daemon, token), {
        "good": (key.sign(), 200),
        "none": (jwt.encode(claims_of(), None, "none"), wrong),
        "none, with a signature": (key.sign_text('{"alg":"none"}', payload), wrong),
        "alg in lower case": (key.sign_text('{"alg":"rs256"}', payload), wrong),
        "the public key as a secret": (confused, wrong),
        "its own key": (other.sign({"jwk": other.jwk()}), unknown),
        "a URL of keys": (other.sign({"jku": url, "x5u": url}), unknown),
        "another key id": (key.sign({"kid": "b"}), unknown),
        "crit": (key.sign({"crit": ["x"], "x": 1}),
                 "401 The token needs an extension that is not supported."),
        "alg twice": (key.sign_text('{"alg":"none","alg":"RS256"}', payload), malformed),
        "sub twice": (key.sign_text('{"alg":"RS256"}', payload[:-1] + ',"sub":"x"}'), malformed),
        "a NUL in a claim": (key.sign(sub="ann\0admin"), malformed),
        "no alg": (key.sign_text("{}", payload), malformed),
        "a list for claims": (key.sign_text('{"alg":"RS256"}', "[]"), malformed),
        "a signature of zeros": (key.sign().rsplit(".", 1)[0] + "." + base64url(bytes(256)),
                                 "401 The signature of the token is wrong."),
        "a number beyond 64 bits": (key.sign(exp=2 ** 70), malformed),
        "padding": (key.sign() + "==", malformed),
        "four parts": (key.sign() + ".x", malformed),
        "two parts": (key.sign().rsplit(".", 1)[0], malformed),
        "no JWT": ("opaque", malformed)})
    assert elsewhere.requests == []


def test_issuer_audience_and_times_are_checked(guard):
    key = Key()
    daemon = guard(key.saved(), audience=[AUDIENCE, "till"], leeway="1m")
    now = int(time.time())
    issuer, audience = (f"401 The token is {text}." for text in
                        ("from another issuer", "for another audience"))
    assert_cases(lambda changes: outcome(daemon, key.sign(**changes)), {
        "another issuer": ({"iss": ISSUER + "/"}, issuer),
        "no issuer": ({"iss": None}, issuer),
        "the second audience": ({"aud": "till"}, 200),
        "among audiences": ({"aud": ["mail", AUDIENCE]}, 200),
        "other audiences": ({"aud": ["mail", 1]}, audience),
        "a longer audience": ({"aud": f"{AUDIENCE} mail"}, audience),
        "no audience": ({"aud": None}, audience),
        "expired within the leeway": ({"exp": now - 30}, 200),
        "expired": ({"exp": now - 90}, "401 The token has expired."),
        "a fraction of a second": ({"exp": now + 100.5}, 200),
        "no expiry": ({"exp": None}, "401 The token has no time of expiry."),
        "expiry as text": ({"exp": str(now + 100)}, "401 A time in the token is not a number."),
        "early within the leeway": ({"nbf": now + 30}, 200),
        "early": ({"nbf": now + 120}, "401 The token is not valid yet."),
        "issued by a clock that is ahead": ({"iat": now + 120}, 200)})


def test_without_an_audience_a_token_must_have_none(guard):
    key = Key()
    daemon = guard(key.saved(), workers=1)
    token = key.sign()
    assert status_of(daemon, token) == 200
    del daemon.config["auth"]["api"]["audience"]
    daemon.reload()
    advice = "401 The token has an aud claim, so the proxy's auth entry must set 'audience'."
    assert_cases(lambda token: outcome(daemon, token), {
        "a remembered token": (token, advice),
        "a list": (key.sign(aud=[AUDIENCE]), advice),
        "none": (key.sign(aud=None), 200)})


def test_an_odd_subject_cannot_pass_for_another_user(guard, app):
    key = Key()
    daemon = guard(key.saved())

    def user_of(subject):
        result = outcome(daemon, key.sign(sub=subject))
        return app.requests[-1]["X-Evenkeel-User"] if result == 200 else result
    blank = "401 The user's name starts or ends with a blank."
    odd = "401 The claim that names the user is not text or a whole number."
    assert_cases(user_of, {
        "a space inside": ("ann lee", "ann lee"),
        "a space before": (" admin", blank),
        "a space after": ("admin ", blank),
        "a line end": ("admin\r\nX-Role: root", "admin%0D%0AX-Role: root"),
        "a whole number": (2 ** 62, str(2 ** 62)),
        "a rounded number": (2.0 ** 70, odd),
        "a list": (["admin"], odd),
        "a map": ({"name": "admin"}, odd),
        "none": (None, None)})


def test_required_claims(guard):
    key = Key()
    daemon = guard(key.saved(), require={
        "scope": "orders stock", "role": ["admin"], "https://shop.test/a.b": 7, "verified": True})
    good = {"scope": "mail stock orders", "role": "admin", "https://shop.test/a": {"b": 7},
            "verified": True}
    assert_cases(lambda changes: status_of(daemon, key.sign(**{**good, **changes})), {
        "all": ({}, 200),
        "scopes as a list": ({"scope": ["orders", "stock"]}, 200),
        "one scope of two": ({"scope": "orders"}, 403),
        "a longer scope": ({"scope": "orders:read stock"}, 403),
        "no scope": ({"scope": None}, 403),
        "among roles": ({"role": ["user", "admin"]}, 200),
        "a word of a role": ({"role": "not admin"}, 403),
        "a part of a role": ({"role": ["user,admin"]}, 403),
        "dots in a name": ({"https://shop.test/a": None, "https://shop.test/a.b": 7}, 200),
        "another number": ({"https://shop.test/a": {"b": 70}}, 403),
        "false": ({"verified": False}, 403),
        "lacking and expired": ({"scope": None, "exp": 1}, 401)})


def test_a_refusal_has_a_challenge(guard, app):
    key = Key()
    daemon = guard(key.saved(), require={"scope": "orders"})

    def challenge(authorization):
        response = fetch(daemon.address, headers=authorization and {"Authorization": authorization})
        return response.status, (response["WWW-Authenticate"] or "").split(", error_desc")[0]
    realm = 'Bearer realm="api"'
    assert_cases(challenge, {
        "nothing": (None, (401, realm)),
        "no token": ("Bearer", (401, realm)),
        "another scheme": ("Basic YTpi", (401, realm)),
        "a bad token": ("Bearer x", (401, f'{realm}, error="invalid_token"')),
        "no scope": (f"Bearer {key.sign()}", (403, f'{realm}, error="insufficient_scope"')),
        "any case": (f"bEARER  {key.sign(scope='orders')}", (200, ""))})
    assert len(app.requests) == 1


def test_claims_serve_as_values_and_the_token_is_not_logged(start, folder, app):
    key = Key()
    (folder / "keys").write_bytes(key.saved())
    config = guarded(app, key="keys", user_claim="email", cookie="badge")
    config["listeners"]["web"]["request_headers"] = {"set": {
        "X-User": "${auth.user}",
        "X-Claims": "${auth.claim.groups} ${auth.claim.org.id} ${auth.claim.ok}"}}
    config["access_log"] = {"path": "access.log", "template": (
        "${auth.user} ${request.cookie.badge} ${request.header.authorization}")}
    daemon = start(config)
    token = key.sign(email="ann@shop.test", groups=["a", "b"], org={"id": 2 ** 60 + 1}, ok=True)
    cookie = {"Cookie": f"theme=dark; badge={token}"}
    assert present(daemon, token).status == fetch(daemon.address, headers=cookie).status == 200
    assert present(daemon, "bad", **cookie).status == 401
    assert [(each["X-User"], each["X-Claims"]) for each in app.requests] == [
        ("ann@shop.test", f"a,b {2 ** 60 + 1} true")] * 2
    wait_until(lambda: (folder / "access.log").read_text().count("\n") == 3)
    logs = (folder / "access.log").read_text() + daemon.log
    assert logs.count("ann@shop.test") == 2 and token.split(".")[2] not in logs


def test_a_remembered_token_still_expires(guard, clock):
    key = Key()
    daemon = guard(key.saved(), workers=1, env=clock.environment)
    token, later = key.sign(), key.sign(nbf=int(time.time()) + 700, exp=int(time.time()) + 2000)
    assert [status_of(daemon, each) for each in (token, token, later)] == [200, 200, 401]
    clock.step(800)
    assert [status_of(daemon, each) for each in (token, later)] == [401, 200]


def test_a_reload_applies_to_remembered_tokens(guard, folder):
    key, other = Key(), Key()
    daemon = guard(key.saved(), workers=1)
    token = key.sign()
    assert status_of(daemon, token) == 200
    daemon.config["auth"]["api"]["require"] = {"scope": "orders"}
    daemon.reload()
    assert status_of(daemon, token) == 403
    (folder / "keys").write_bytes(other.saved())
    daemon.reload()
    assert [status_of(daemon, each) for each in (token, other.sign(scope="orders"))] == [401, 200]


def test_a_renewed_file_is_taken_up_and_a_broken_one_is_not(guard, folder):
    old, new = Key(), Key("EdDSA")
    daemon = guard(old.saved(), workers=1)
    token = old.sign()
    error = b"The service is unavailable at the moment; try again later"
    (folder / "keys").write_bytes(error)
    daemon.wait_for_log("auth api: cannot use the key file: it had public keys.*keeping the last")
    assert status_of(daemon, token) == 200
    assert status_of(daemon, Key("HS256", private=error).sign()) == 401

    (folder / "renewed").write_bytes(new.saved())
    (folder / "link").symlink_to("renewed")
    (folder / "link").rename(folder / "keys")
    wait_until(lambda: status_of(daemon, token) == 401)
    assert status_of(daemon, new.sign()) == 200


def test_files_as_people_save_them(start, folder, app, authority):
    key, second, secret = Key("RS256"), Key(), Key("HS256")
    binary = Key("HS256", private=b"\n\xff\0" + bytes(range(40)) + b" \n")
    site = authority.for_localhost()
    leaf, issuer = (Key(private=serialization.load_pem_private_key(each.key.read_bytes(), None))
                    for each in (site, authority))
    pem = key.saved().decode()
    files = {
        "windows": (("\ufeff" + pem.replace("\n", "\r\n")).encode(), key, 200),
        "utf16": (pem.encode("utf-16"), key, 200),
        "pasted": (b"cl\xe9\n\n" + pem.replace("\n", " \n  ").strip().encode(), key, 200),
        "pkcs1": (key.saved(form=PublicFormat.PKCS1), key, 200),
        "two": (key.saved() + second.saved(), second, 200),
        "leaf": (site.cert.read_bytes() + site.key.read_bytes(), leaf, 200),
        "chain": (site.cert.read_bytes() + authority.cert.read_bytes(), issuer, 401),
        "jwk": (("\ufeff\n" + json.dumps(second.jwk(), indent=2)).encode(), second, 200),
        "secret": (b"\xef\xbb\xbf" + secret.private + b"\r\n\r\n", secret, 200),
        "binary": (binary.private, binary, 200)}
    config = guarded(app)
    config["auth"] = {name: {"type": "jwt", "key": name} for name in files}
    config["listeners"]["web"].update(auth="none", routes=[
        {"match": {"path": f"/{name}"}, "auth": name, "pool": "app"} for name in files])
    for name, (content, _, _) in files.items():
        (folder / name).write_bytes(content)
    daemon = start(config)
    assert_cases(lambda name: present(daemon, files[name][1].sign(aud=None),
                                      f"/{name}").status,
                 {name: (name, status) for name, (_, _, status) in files.items()})


def entry(settings):
    return ("listeners: {web: {bind: '127.0.0.1:8080', mode: http, auth: api,\n"
            "                  routes: [{respond: {status: 200}}]}}\n"
            f"auth: {{api: {{type: jwt, {settings}}}}}\n")


def test_check_refuses_an_unsafe_key_file(check, folder, authority):
    key, curve = Key("RS256"), Key()
    der = key.saved(Encoding.DER)
    certificate = x509.load_pem_x509_certificate(authority.cert.read_bytes())
    public = "it looks like a public key"

    def says(case):
        content, message = case
        (folder / "keys").write_bytes(content if isinstance(content, bytes) else content.encode())
        result = check(entry("key: keys"))
        return result.returncode == 1 and message in result.stderr or result.stderr
    assert_cases(says, {name: (case, True) for name, case in {
        "empty": ("\n", "it is empty"),
        "a short secret": ("x" * 31 + "\n", "at least 32 bytes"),
        "a secret in two lines": ("x" * 40 + "\n" + "y" * 40, "on one line"),
        "a short oct key": (jwks_of(Key("HS256", private=b"x" * 31)), "at least 32 bytes"),
        "a short RSA key": (Key("RS256", private=rsa_key(1024)).saved(), "2048 to 8192 bits"),
        "an exponent of 1": (jwks_of(key.jwk(e="AQ")), "exponent"),
        "another curve": (Key(private=ec.generate_private_key(ec.SECP256K1())).saved(), "P-256"),
        "a point off the curve": (jwks_of(curve.jwk(x=curve.jwk()["y"])), "invalid"),
        "an alg of another type": (jwks_of(key.jwk(alg="HS256")), "kty, crv or alg"),
        "for encryption": (jwks_of(key.jwk(use="enc")), "use or key_ops"),
        "for wrapping": (jwks_of(key.jwk(key_ops=["wrapKey"])), "use or key_ops"),
        "a private key": (authority.key.read_bytes(), "openssl pkey -pubout"),
        "half a key": (key.saved() + key.saved()[:200], "cut short"),
        "half a JWKS": (jwks_of(key)[:200], "not valid JSON"),
        "DER": (der, public),
        "a certificate in DER": (certificate.public_bytes(Encoding.DER), public),
        "bare base64": (base64.b64encode(der), public),
        "OpenSSH": (key.saved(Encoding.OpenSSH, PublicFormat.OpenSSH), public),
        "UTF-16 with no mark": (key.saved().decode().encode("utf-16-le"), public),
        "a list of JWKs": (json.dumps([key.jwk()]), public),
        "a web page": ("<html><body>There is no such page here.</body></html>", public)}.items()})


def test_check_warns_of_a_message_in_place_of_keys(check, folder):
    (folder / "keys").write_text("upstream connect error or disconnect before headers\n")
    result = check(entry("key: keys"))
    assert result.returncode == 0 and "holds words" in result.stderr
    assert "upstream" not in result.stderr
    (folder / "keys").write_bytes(Key("HS256").saved())
    assert check(entry("key: keys")).stderr == ""


def test_check_explains_wrong_settings(check, folder):
    (folder / "keys").write_bytes(Key().saved())
    url = "jwks: 'https://127.0.0.1/keys'"

    def says(case):
        result = check(entry(case[0]))
        return case[1] in result.stderr and result.returncode
    assert_cases(says, {
        "no keys": (("issuer: a", "add 'jwks' with a URL, or 'key'"), 1),
        "both": ((f"key: keys, {url}", "remove one of them"), 1),
        "no file": (("key: missing", "cannot read"), 1),
        "plain http": (("jwks: 'http://id.test/keys'", "use https"), 1),
        "a password": (("jwks: 'https://a:b@id.test/'", "holds a user name"), 1),
        "no URL": (("jwks: keys.json", "not an http or https URL"), 1),
        "refresh for a file": (("key: keys, refresh: 1m", "is for jwks"), 1),
        "an empty issuer": (("key: keys, issuer: ''", "issuer is empty"), 1),
        "no audiences": (("key: keys, audience: []", "audience is empty"), 1),
        "an empty claim": (("key: keys, require: {scope: ''}", "needs a value"), 1),
        "a map for a claim": (("key: keys, require: {a: {b: c}}", "with a dot"), 1)})
    result = check(entry(f"{url}, issuer: a"))
    assert result.returncode == 0 and "is refused here; add 'audience'" in result.stderr
