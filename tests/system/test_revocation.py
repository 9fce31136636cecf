"""client_crl, a renewed client_ca, and session tickets."""
import ssl
import subprocess
import types

import pytest
import yaml

from harness.cases import assert_cases
from harness.net import PATIENCE, free_address, wait_until
from harness.programs import program
from harness.tls import Certificate, openssl, secure, tls_of
from harness.web import ask

VERSIONS = [ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3]


@pytest.fixture(scope="module")
def issued(tmp_path_factory):
    home = tmp_path_factory.mktemp("issued")
    root, other = Certificate(home, "root"), Certificate(home, "other")
    branch = root.issue("branch")
    return types.SimpleNamespace(
        root=root, other=other, branch=branch, site=root.for_localhost(),
        alice=root.issue("alice", "alice.test"), bob=root.issue("bob", "bob.test"),
        carol=branch.issue("carol", "carol.test"), dave=branch.issue("dave", "dave.test"),
        erin=other.issue("erin", "erin.test"))


def listener(issued, **tls):
    return {"bind": free_address(), "mode": "http", "routes": {"respond": {"body": "hello"}},
            "tls": tls_of(issued.site, **tls)}


def joined(path, *files):
    path.write_bytes(b"".join(file.read_bytes() for file in files))
    return str(path)


def as_der(crl):
    openssl("crl", "-in", crl, "-outform", "der", "-out", crl.with_suffix(".der"))
    return crl.with_suffix(".der")


def is_admitted(address, context, session=None):
    try:
        with secure(address, context, session=session) as client:
            return ask(client).status == 200
    except (ssl.SSLError, ConnectionError):
        return False


def admitted(address, issued):
    return " ".join(name for name in ["alice", "bob", "carol", "dave", "erin"]
                    if is_admitted(address, issued.root.client_context(getattr(issued, name))))


def test_who_is_admitted(start, folder, issued):
    root, branch, other = issued.root, issued.branch, issued.other
    no_bob, no_dave = root.revoke(issued.bob, label="no-bob"), branch.revoke(issued.dave)
    no_branch = root.revoke(branch, label="no-branch")
    cases = {
        "nothing revoked": ([root], [root.revoke()], "alice bob"),
        "pem": ([root], [no_bob, no_dave], "alice carol"),
        "der": ([root], [as_der(no_bob), as_der(no_dave)], "alice carol"),
        "only the intermediate": ([branch], [no_dave], "carol"),
        "no list of the root": ([root, branch], [no_dave], "carol"),
        "a revoked intermediate": ([root], [no_branch, no_dave], "alice bob"),
        "that is in client_ca": ([root, branch], [no_branch, no_dave], "alice bob"),
        "two authorities": ([root, other], [no_bob, other.revoke()], "alice erin"),
        "one has no list": ([root, other], [no_bob], "alice"),
        "one has expired": ([root, other], [no_bob, other.revoke(seconds=-60, label="late")],
                            "alice"),
    }
    listeners = {
        name: listener(issued, client_crl=joined(folder / f"{name}.crl", *crls),
                       client_ca=joined(folder / f"{name}.pem", *(each.cert for each in cas)))
        for name, (cas, crls, _) in cases.items()}
    daemon = start({"workers": 1, "listeners": listeners})
    assert_cases(lambda bind: admitted(bind, issued),
                 {name: (listeners[name]["bind"], case[2]) for name, case in cases.items()})
    assert "no list.crl has no list from 'CN=other', so the clients" in daemon.log
    assert "has expired.crl expired on" in daemon.log


@pytest.mark.parametrize("version", VERSIONS)
def test_a_new_list_reaches_resumed_sessions_and_open_connections(start, own, folder, issued,
                                                                  version):
    root, branch = issued.root, issued.branch
    crl = joined(folder / "crl.pem", root.revoke(), branch.revoke())
    daemon = start({"workers": 2, "listeners": {
        "web": listener(issued, client_ca=str(root.cert), client_crl=crl)}})
    clients = []
    for person in issued.alice, issued.bob, issued.carol, issued.dave:
        context = root.client_context(person, version=version)
        first = own(secure(daemon.address, context))
        assert ask(first).status == 200
        resumed = own(secure(daemon.address, context, session=first.session))
        assert ask(resumed).status == 200 and resumed.session_reused
        clients.append((context, first, resumed))

    joined(folder / "crl.pem", root.revoke(issued.bob), branch.revoke(issued.dave))
    daemon.wait_for_log("took up .*crl.pem")
    assert [(is_admitted(daemon.address, context, resumed.session), ask(first).status,
             ask(resumed).status) for context, first, resumed in clients] == [
        (True, 200, 200), (False, 403, 403)] * 2


def test_a_list_that_expires_refuses_resumed_sessions_too(start, folder, issued):
    root = issued.root
    crl = joined(folder / "crl.pem", root.revoke(seconds=3))
    daemon = start({"workers": 1, "listeners": {
        "web": listener(issued, client_ca=str(root.cert), client_crl=crl)}})
    context = root.client_context(issued.alice)
    with secure(daemon.address, context) as client:
        assert ask(client).status == 200
        session = client.session
    wait_until(lambda: not is_admitted(daemon.address, context, session))
    daemon.wait_for_log("crl.pem (has )?expired")
    assert f"The revocation list in {crl} has expired" in daemon.ask("stats")


def test_a_broken_list_is_not_taken_up_and_a_new_authority_is(start, folder, issued):
    root, other = issued.root, issued.other
    no_bob = root.revoke(issued.bob).read_text()
    crl, ca = folder / "crl.pem", folder / "ca.pem"
    crl.write_text(no_bob)
    daemon = start({"workers": 1, "listeners": {
        "web": listener(issued, client_ca=joined(ca, root.cert), client_crl=str(crl))}})

    def error():
        return daemon.stats()["client_trust"][str(crl)]["error"] or ""

    crl.write_text(no_bob[:-99])
    wait_until(lambda: "damaged or cut short" in error())
    joined(crl, other.revoke())
    wait_until(lambda: "is from 'CN=other', which is not in client_ca" in error())
    assert admitted(daemon.address, issued) == "alice"
    joined(ca, other.cert)
    wait_until(lambda: not error())
    assert admitted(daemon.address, issued) == "erin"


def test_check_names_what_is_wrong_with_a_list(check, folder, issued):
    root = issued.root
    impostor = Certificate(folder, "root")
    sound = root.revoke().read_text()

    def verdict(content):
        (folder / "crl").write_bytes(content)
        return check(yaml.safe_dump({"listeners": {
            "web": listener(issued, client_ca=str(root.cert), client_crl="crl")}})).stderr

    assert verdict(("\ufeff" + sound.replace("\n", "\r\n")).strip().encode()) == ""
    assert "holds no revocation list" in verdict(b"")
    assert "holds no revocation list" in verdict(root.cert.read_bytes())
    assert "cut short" in verdict((sound + "-----BEGIN X5").encode())
    assert "cut short" in verdict(as_der(root.revoke()).read_bytes()[:-1])
    assert "not in client_ca" in verdict(issued.other.revoke().read_bytes())
    assert "did not sign" in verdict(impostor.revoke().read_bytes())
    assert "add client_ca" in check(yaml.safe_dump({"listeners": {
        "web": listener(issued, client_crl=str(root.revoke()))}})).stderr


@pytest.mark.parametrize("version", ["-tls1_2", "-tls1_3"])
def test_session_tickets_can_be_turned_off(start, issued, version):
    daemon = start({"workers": 1, "listeners": {"web": listener(issued)}})

    def gets_a_ticket():
        output = subprocess.run(
            [program("openssl"), "s_client", "-connect", daemon.address, version, "-ign_eof"],
            input="GET / HTTP/1.0\r\n\r\n", capture_output=True, text=True, timeout=PATIENCE).stdout
        assert "hello" in output
        return "TLS session ticket" in output or "New Session Ticket" in output

    assert gets_a_ticket()
    daemon.config["listeners"]["web"]["tls"]["session_tickets"] = False
    daemon.reload()
    assert not gets_a_ticket()
