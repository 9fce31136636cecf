"""tls.certificates as a folder or a glob, in the layouts that tools leave."""
import os
import shutil
import ssl
import types

import pytest

from harness.cases import assert_cases
from harness.net import free_address
from harness.tls import Certificate, chain, key, leaf, openssl, secure

pytestmark = pytest.mark.one_thread


@pytest.fixture(scope="module")
def issued(tmp_path_factory):
    root = Certificate(tmp_path_factory.mktemp("issued"), "root")
    issuer = root.issue("issuer")
    return types.SimpleNamespace(
        root=root, issuer=issuer, a=issuer.issue("a", "a.test"), b=issuer.issue("b", "b.test"),
        renewed=issuer.issue("renewed", "a.test", days=60),
        wildcard=issuer.issue("wildcard", "*.c.test"),
        expired=root.issue("expired", "gone.test", "a.test", "www.c.test",
                           key_type="rsa").expire_in(-60))


def lay_out(folder, files):
    """A content that starts with '->' is the target of a symbolic link."""
    for name, content in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if content.startswith("->"):
            path.symlink_to(content[2:])
        else:
            path.write_text(content)


def certbot(site, name):
    parts = {"cert": leaf(site), "chain": chain(site.issuer), "fullchain": chain(site),
             "privkey": key(site)}
    return {f"live/{name}/README": "text", "live/README": "text",
            **{f"archive/{name}/{part}1.pem": text for part, text in parts.items()},
            **{f"live/{name}/{part}.pem": f"->../../archive/{name}/{part}1.pem" for part in parts}}


def haproxy(site, name):
    return {f"certs/{name}.pem": key(site) + chain(site), f"certs/{name}.pem.ocsp": "bytes",
            f"certs/{name}.pem~": "", f"certs/{name}.pem.bak": "", f"certs/.{name}.pem": ""}


def pairs(site, name):
    return {f"certs/{name}.crt": chain(site), f"certs/{name}.key": key(site),
            "certs/issuer.crt": chain(site.issuer), "certs/0-issuer.key": key(site.issuer),
            "certs/request.pem": "-----BEGIN CERTIFICATE REQUEST-----\n"}


def kubernetes(site, name):
    parts = {"tls.crt": chain(site), "tls.key": key(site), "ca.crt": ""}
    return {f"certs/{name}/..data": "->..2026_01_01",
            **{f"certs/{name}/..2026_01_01/{part}": text for part, text in parts.items()},
            **{f"certs/{name}/{part}": f"->..data/{part}" for part in parts}}


def acme_sh(site, name):
    parts = {f"{name}.cer": leaf(site), "fullchain.cer": chain(site), f"{name}.key": key(site),
             "ca.cer": chain(site.issuer), f"{name}.conf": "text"}
    return {f"certs/{name}_ecc/{part}": text for part, text in parts.items()}


def lego(site, name):
    return {f"certs/{name}.crt": chain(site), f"certs/{name}.issuer.crt": chain(site.issuer),
            f"certs/{name}.key": key(site), f"certs/{name}.json": "{}"}


def mkcert(site, name):
    return {f"certs/{name}.pem": chain(site), f"certs/{name}-key.pem": key(site)}


def listener(certificates):
    return {"bind": free_address(), "mode": "http", "routes": {"respond": {"body": "hello"}},
            "tls": {"certificates": certificates}}


def serving(certificates):
    return {"workers": 1, "listeners": {"web": listener(certificates)}}


def presented(address, issued, name):
    """The label of the certificate. The handshake fails unless it is valid and has its chain."""
    context = issued.root.client_context()
    context.check_hostname = False
    with secure(address, context, name) as client:
        der = client.getpeercert(binary_form=True)
    return next(each.label for each in vars(issued).values() if each.der == der)


def test_each_layout_gives_every_site_its_whole_chain(start, folder, issued):
    places = [(certbot, "live"), (certbot, "live/"), (certbot, "live/*"), (certbot, "live/*/*.pem"),
              (certbot, "live/*/fullchain.pem"), (certbot, ["live/a.test", "live/b.test", "live"]),
              (haproxy, "certs"), (haproxy, "certs/*"), (pairs, "certs"), (pairs, "certs/*.crt"),
              (kubernetes, "certs"), (kubernetes, ["certs/a.test", "certs/b.test"]),
              (acme_sh, "certs"), (lego, "certs"), (mkcert, "certs")]
    for layout in {layout for layout, _ in places}:
        lay_out(folder / layout.__name__,
                {**layout(issued.b, "b.test"), **layout(issued.a, "a.test")})
    listeners = {
        f"{layout.__name__} {place}": listener(
            [f"{layout.__name__}/{each}" for each in ([place] if type(place) is str else place)])
        for layout, place in places}
    daemon = start({"workers": 1, "listeners": listeners})
    assert_cases(lambda bind: [presented(bind, issued, name) for name in ["b.test", "a.test", "x"]],
                 {name: (each["bind"], ["b", "a", "a"]) for name, each in listeners.items()})
    assert "warning" not in daemon.log and "certificates" not in daemon.reload()


def test_a_leftover_never_wins(start, folder, issued):
    for name, site in [("0", issued.expired), ("1", issued.b), ("a.test", issued.a),
                       ("a.test-0001", issued.renewed), ("c.test", issued.wildcard)]:
        lay_out(folder, haproxy(site, name))
    daemon = start(serving("certs"))
    assert_cases(lambda name: presented(daemon.address, issued, name), {
        "the one that lasts longer": ("a.test", "renewed"),
        "a valid wildcard before an expired exact name": ("www.c.test", "wildcard"),
        "the default is the first valid one": ("x", "b"),
    })
    with pytest.raises(ssl.SSLCertVerificationError, match="expired"):
        presented(daemon.address, issued, "gone.test")
    assert "certs/0.pem expired on" in daemon.log

    daemon.config = {**daemon.config, "listeners": {"web": {
        **daemon.config["listeners"]["web"],
        "tls": {"certificates": ["certs/0.pem", "certs/a.test.pem", "certs"]}}}}
    daemon.reload()
    assert presented(daemon.address, issued, "a.test") == "a"


def test_a_reload_sees_what_was_added_renewed_and_removed(start, folder, issued):
    lay_out(folder, certbot(issued.a, "a.test"))
    daemon = start(serving("live"))
    lay_out(folder, certbot(issued.b, "b.test"))
    lay_out(folder / "archive/a.test", {"fullchain1.pem": chain(issued.renewed),
                                        "privkey1.pem": key(issued.renewed)})
    changes = daemon.reload()
    assert "live/b.test/fullchain.pem: added" in changes
    assert "live/a.test/fullchain.pem.cert: " in changes
    assert [presented(daemon.address, issued, name) for name in ["a.test", "b.test"]] == [
        "renewed", "b"]
    assert sorted(daemon.stats()["certificates"]) == [
        f"{folder}/live/{name}/fullchain.pem" for name in ["a.test", "b.test"]]
    shutil.rmtree(folder / "live/b.test")
    assert "live/b.test/fullchain.pem: removed" in daemon.reload()


def file_with(certificates):
    return ("listeners:\n  web: {bind: '127.0.0.1:8443', mode: http, routes: {respond: {body: a}},"
            f"\n    tls: {{certificates: {certificates}}}}}")


def test_what_cannot_be_served_is_an_error(check, folder, issued):
    a, b = issued.a, issued.b
    locked = openssl("pkey", "-in", a.key, "-aes128", "-passout", "pass:secret")
    lay_out(folder, {
        "none/README": "text", "authority/root.crt": chain(issued.root),
        "keyless/a.crt": chain(a), "keyless/b.pem": chain(b) + key(b),
        "locked/a.crt": chain(a), "locked/a.key": locked, "mixed/a.pem": chain(a) + key(b),
        "cut/a.pem": chain(a)[:200], "empty/a.pem": "", "dangling/a.pem": "->nowhere"})
    errors = {
        "none": "no server's certificate is in none;",
        "authority": "no server's certificate is in authority;",
        "absent/*.pem": "no server's certificate is in absent/*.pem;",
        "keyless": "keyless/a.crt has no key",
        "locked": "locked/a.crt has no usable key: locked/a.key is encrypted",
        "mixed": "the key in mixed/a.pem does not match",
        "cut": "cut/a.pem has a certificate that is damaged",
        "empty": "empty/a.pem holds no PEM certificate",
        "dangling": "cannot read dangling/a.pem: No such file",
        "''": "is empty",
    }
    for place, error in errors.items():
        result = check(file_with(place))
        assert result.returncode == 1 and result.stderr.count("f.yaml:3:25: ") == 1, result.stderr
        assert error in result.stderr
    assert "key is for one certificate" in check(file_with("{cert: mixed, key: a}")).stderr


@pytest.mark.parametrize("shut, error", [
    ("certs", "cannot list the files of certs/*"),
    ("certs/a.crt", "cannot read certs/a.crt: Permission denied"),
    ("certs/a.key", "certs/a.key cannot be read"),
])
def test_what_the_user_may_not_read_is_an_error(check, folder, issued, unprivileged, shut, error):
    lay_out(folder, lego(issued.a, "a"))
    os.chmod(folder / shut, 0)
    result = check(file_with("certs"), **unprivileged)
    os.chmod(folder / shut, 0o700)
    assert result.returncode == 1 and error in result.stderr


def test_a_self_signed_certificate_is_no_authority_and_brackets_can_be_a_name(check, folder):
    openssl("req", "-x509", "-newkey", "ed25519", "-nodes", "-subj", "/CN=localhost",
            "-keyout", folder / "[a].key", "-out", folder / "[a].crt")
    result = check(file_with("[., {cert: '[a].crt', key: '[a].key'}]"))
    assert (result.returncode, result.stderr) == (0, "")
