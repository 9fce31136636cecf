"""TLS from clients."""
import socket
import ssl
import subprocess

import pytest
import yaml

from harness.daemon import evenkeel, one_pool
from harness.net import (HOST, PATIENCE, connect, echoes, free_address, read_exactly, read_line,
                         read_to_end, wait_until)
from harness.programs import program
from harness.servers import ManualServer, http_answer
from harness.tls import Certificate, openssl, secure, tls_of
from harness.web import ask, fetch, web

VERSIONS = [ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3]


def s_client(address, *options):
    return subprocess.run([program("openssl"), "s_client", "-connect", address, *options], input="",
                          capture_output=True, text=True, timeout=PATIENCE)


def presented(address, authority, name):
    context = authority.client_context()
    context.check_hostname = False
    with secure(address, context, name) as client:
        return client.getpeercert(binary_form=True)


def check(folder, tls):
    (folder / "check.yaml").write_text(yaml.safe_dump(web([free_address()], {"tls": tls})))
    return evenkeel("check", "-c", folder / "check.yaml")


@pytest.mark.parametrize("version", VERSIONS)
def test_https_reaches_a_plain_backend(start, apps, authority, version):
    app, = apps("a")
    app.answer = lambda request: http_answer(body=request.text * 2)
    daemon = start(web([app], {"tls": tls_of(authority.for_localhost())}))
    with secure(daemon.address, authority.client_context(version=version)) as client:
        for size in [1, 16384, 700_000]:
            assert ask(client, method="POST", body=b"x" * size).text == "x" * 2 * size
    assert app.requests[0]["X-Forwarded-Proto"] == "https"
    assert daemon.listener()["handshakes"] == 1


def test_curl_verifies_a_chain_and_gets_both_versions_of_http(start, apps, authority):
    site = authority.issue("intermediate").for_localhost()
    daemon = start(web(apps("a"), {"tls": tls_of(site)}))
    for option, version in [("--http1.1", "1.1"), ("--http2", "2")]:
        assert subprocess.check_output(
            [program("curl"), "-sS", "--noproxy", "*", option, "--cacert", authority.cert, "-w",
             " %{http_version}", f"https://{daemon.address}/"], text=True) == f"a {version}"


def test_old_versions_and_weak_ciphers_are_refused(start, apps, authority):
    daemon = start(web(apps("a"), {"tls": tls_of(authority.issue("r", HOST, key_type="rsa"))}))
    assert s_client(daemon.address, "-tls1_2").returncode == 0
    for weak in [["-tls1_1", "-cipher", "ALL:@SECLEVEL=0"],
                 ["-tls1_2", "-cipher", "AES128-GCM-SHA256"],
                 ["-tls1_2", "-cipher", "ECDHE-RSA-AES128-SHA"]]:
        assert "alert" in s_client(daemon.address, *weak).stderr
    daemon.config["listeners"]["web"]["tls"].update(min_version="1.3",
                                                    ciphers="TLS_CHACHA20_POLY1305_SHA256")
    daemon.reload()
    assert "alert protocol version" in s_client(daemon.address, "-tls1_2").stderr
    assert "Cipher is TLS_CHACHA20_POLY1305_SHA256" in s_client(daemon.address).stdout


def test_the_certificate_is_chosen_by_the_names_inside_it(start, apps, authority):
    first = authority.issue("first", "one.test")
    wild = authority.issue("wild", "*.example.test", "Other.Test", key_type="rsa")
    exact = authority.issue("exact", "www.example.test")
    daemon = start(web(apps("a"), {"tls": tls_of(first, wild, exact)}))
    for name, expected in [("one.test", first), ("WWW.example.test", exact), ("other.test", wild),
                           ("api.example.test", wild), ("a.b.example.test", first),
                           ("example.test", first), (None, first)]:
        assert presented(daemon.address, authority, name) == expected.der, name


def test_rsa_stands_beside_ecdsa(start, apps, authority):
    daemon = start(web(apps("a"), {"tls": tls_of(
        authority.issue("old", "site.test", key_type="rsa"), authority.issue("new", "site.test"))}))
    for offered, label in [("RSA-PSS+SHA256", "old"), ("ECDSA+SHA256", "new")]:
        assert f"subject=CN = {label}" in s_client(daemon.address, "-sigalgs", offered).stdout


@pytest.mark.parametrize("version", VERSIONS)
def test_a_session_resumes_on_any_worker_and_after_a_reload(start, apps, authority, version):
    daemon = start(web(apps("a"), {"tls": tls_of(authority.for_localhost())}, workers=4))
    context = authority.client_context(version=version)
    session = None
    for turn in range(12):
        with secure(daemon.address, context, session=session) as client:
            assert ask(client).text == "a"
            assert client.session_reused == (turn > 0)
            session = client.session
        daemon.reload()
    assert 'kind="resumed"} 11' in daemon.ask("metrics")


@pytest.mark.parametrize("version", VERSIONS)
def test_resuming_does_not_outlast_a_client_certificate(start, apps, authority, version):
    daemon = start(web(apps("a"), {"tls": tls_of(authority.for_localhost(),
                                                 client_ca=str(authority.cert))}))
    context = authority.client_context(authority.issue("alice", "alice.test").expire_in(3),
                                       version=version)
    sessions = [None]

    def is_refused():
        try:
            with secure(daemon.address, context, session=sessions[-1]) as client:
                assert ask(client).text == "a"
                sessions.append(client.session)
        except ssl.SSLError as error:
            return "expired" in str(error)
    wait_until(is_refused)
    assert 'kind="resumed"} 0' not in daemon.ask("metrics")


def test_a_client_certificate_gives_a_subject_that_cannot_be_forged(start, apps, authority):
    app, = apps("a")
    alice = authority.issue("alice", "alice.test", subject="/O=Café, Inc/CN=alice")
    daemon = start(web([app], {"tls": tls_of(authority.for_localhost(), client_auth="optional",
                                             client_ca=str(authority.cert))}))
    forged = {"X-Evenkeel-Client-Subject": "CN=root", "x_evenkeel_client_subject": "CN=root"}
    for own in [alice, None]:
        with secure(daemon.address, authority.client_context(own)) as client:
            ask(client, headers=forged)
    assert [[value for name, value in request.fields if "subject" in name.lower()]
            for request in app.requests] == [[r"CN=alice,O=Caf\C3\A9\, Inc"], []]


@pytest.mark.parametrize("name", ["site.test", "second.test"])
def test_a_required_certificate_is_required_under_every_name(start, apps, folder, authority, name):
    app, = apps("a")
    stranger = Certificate(folder, "elsewhere").issue("stranger", "stranger.test")
    daemon = start(web([app], {"tls": tls_of(
        authority.for_localhost(), authority.issue("second", "second.test"),
        client_ca=str(authority.cert))}))
    for own in [None, stranger]:
        with pytest.raises(ssl.SSLError, match="alert"):
            with secure(daemon.address, authority.client_context(own), name) as client:
                client.recv(1)
    assert app.requests == []


def test_a_new_demand_for_certificates_voids_tickets_and_ends_connections(start, apps, authority):
    daemon = start(web(apps("a"), {"tls": tls_of(authority.for_localhost())}))
    context = authority.client_context()
    with secure(daemon.address, context) as old:
        ask(old)
        daemon.config["listeners"]["web"]["tls"]["client_ca"] = str(authority.cert)
        daemon.reload()
        assert ask(old)["Connection"] == "close"
        with pytest.raises(ssl.SSLError, match="alert"):
            with secure(daemon.address, context, session=old.session) as client:
                client.recv(1)


def test_a_reload_picks_up_a_renewal_and_refuses_half_of_one(start, apps, authority):
    old = authority.for_localhost()
    daemon = start(web(apps("a"), {"tls": tls_of(old)}))
    new = authority.for_localhost("renewed")
    old.cert.write_text(new.cert.read_text())
    assert "does not match" in daemon.ask("reload")
    assert presented(daemon.address, authority, "site.test") == old.der
    old.key.write_text(new.key.read_text())
    assert "site.pem" in daemon.reload()
    assert presented(daemon.address, authority, "site.test") == new.der


FORMS = {
    "key first": lambda site: site.key.read_text() + site.cert.read_text(),
    "key last": lambda site: site.cert.read_text() + site.key.read_text(),
    "pkcs1": lambda site: site.cert.read_text() + openssl("pkey", "-traditional", "-in", site.key),
    "crlf": lambda site: (site.cert.read_text() + site.key.read_text()).replace("\n", "\r\n"),
    "bom and prose": lambda site: "\ufeff" + site.key.read_text() + openssl(
        "x509", "-text", "-in", site.cert) + site.issuer.cert.read_text(),
    "chain first": lambda site: site.issuer.cert.read_text() + openssl(
        "x509", "-in", site.cert) + site.key.read_text(),
}


@pytest.mark.parametrize("key_type", ["rsa", "ecdsa"])
def test_files_load_as_tools_write_them(start, apps, folder, authority, key_type):
    site = authority.issue("intermediate").issue("site", "site.test", key_type=key_type)
    daemon = start(web(apps("a"), {"tls": tls_of(site)}))
    daemon.config["listeners"]["web"]["tls"] = {"certificates": "both.pem"}
    for form, write in FORMS.items():
        (folder / "both.pem").write_bytes(write(site).encode())
        daemon.reload()
        assert presented(daemon.address, authority, "site.test") == site.der, form


def test_check_names_the_file_that_is_wrong(folder, authority):
    site, other = authority.for_localhost(), authority.for_localhost("other")
    weak = authority.issue("weak", "weak.test", key_type="weak")
    (folder / "locked.key").write_text(openssl("pkey", "-in", site.key, "-aes128", "-passout",
                                               "pass:secret"))
    (folder / "cut.pem").write_text(site.cert.read_text()[:-90])
    (folder / "site.der").write_bytes(site.der)
    for change, complaint in [
            ({"key": "other.key"}, f"the key in {other.key} does not match"),
            ({"key": "locked.key"}, "locked.key is encrypted"),
            ({"key": "site.pem"}, "site.pem holds no readable PEM private key"),
            ({"key": "absent.key"}, f"cannot read {folder}/absent.key"),
            ({"cert": "cut.pem"}, "cut.pem has a certificate that is damaged"),
            ({"cert": "site.der"}, "site.der holds no PEM certificate"),
            (weak.entry, "weak.pem cannot be used")]:
        result = check(folder, {"certificates": [{**site.entry, **change}]})
        assert result.returncode == 1 and complaint in result.stderr, result.stderr
    for setting, complaint in [({"ciphers": "NONSENSE"}, "'openssl ciphers' lists"),
                               ({"ciphers": "AESGCM:!RC4:!CHACA20"}, "'!CHACA20' has no effect"),
                               ({"ciphers": "AESGCM:!TLS_AES_128_GCM_SHA256"}, "suites to keep"),
                               ({"ciphers": "TLS_AES_128_GCM_SHA256:TLS_X"}, "'TLS_X' has no"),
                               ({"alpn": ["h3"]}, "cannot speak 'h3'"),
                               ({"client_auth": "optional"}, "add client_ca")]:
        assert complaint in check(folder, tls_of(site, **setting)).stderr
    assert "effect" not in check(folder, tls_of(site, ciphers="AESGCM:!CHACHA20:@STRENGTH")).stderr


def test_expiry_is_a_warning_and_a_metric(start, apps, folder, authority):
    expired = authority.issue("expired", "old.test", days=-1)
    result = check(folder, tls_of(expired))
    assert result.returncode == 0 and "expired.pem expired on" in result.stderr
    daemon = start(web(apps("a"), {"tls": tls_of(authority.for_localhost(), expired)}))
    days = {name: each["days_left"] for name, each in daemon.stats()["certificates"].items()}
    assert days == pytest.approx({f"{folder}/site.pem": 30, str(expired.cert): -1}, abs=0.01)
    assert f'evenkeel_certificate_days_left{{file="{expired.cert}"}} -1' in daemon.ask("metrics")


def test_plain_http_on_a_tls_port_is_told_so(start, apps, authority):
    daemon = start(web(apps("a"), {"tls": tls_of(authority.for_localhost())}))
    for method, body in [("GET", b""), ("DELETE", b""), ("POST", b"x" * 100_000)]:
        response = fetch(daemon.address, method=method, body=body)
        assert response.status == 400 and response.text.endswith("Use https://.\n")
    wait_until(lambda: 'cause="handshake"} 3' in daemon.ask("metrics"))


def test_a_handshake_has_a_timeout(start, apps, authority):
    daemon = start(web(apps("a"), {"tls": tls_of(authority.for_localhost()),
                                   "timeouts": {"handshake": "50ms"}}))
    with connect(daemon.address) as client, pytest.raises(ConnectionResetError):
        client.sendall(b"\x16\x03\x01\x02\x00\x01")
        client.recv(1)
    assert 'cause="handshake_timeout"} 1' in daemon.ask("metrics")


def test_tls_follows_a_proxy_header_and_routes_by_its_name(start, apps, authority):
    app, = apps("a")
    daemon = start(web([app], {
        "tls": tls_of(authority.issue("site", "site.test", "x.other.test")),
        "accept_proxy_protocol": True,
        "routes": [{"match": {"sni": "*.other.test"}, "respond": {"body": "other"}}]}))
    for name, answer in [("site.test", "a"), ("x.other.test", "other")]:
        with connect(daemon.address) as plain:
            plain.sendall(b"PROXY TCP4 192.0.2.7 192.0.2.1 1000 443\r\n")
            with authority.client_context().wrap_socket(plain, server_hostname=name) as client:
                assert ask(client).text == answer
    assert app.requests[0]["X-Forwarded-For"] == "192.0.2.7"


def test_a_tcp_listener_ends_tls_for_a_server_that_speaks_first(start, greeters, authority):
    daemon = start(one_pool(greeters("a"), {"tls": tls_of(authority.for_localhost(),
                                                          alpn=["imap"])}))
    with secure(daemon.address, authority.client_context(alpn=["h2", "imap"])) as client:
        assert client.selected_alpn_protocol() == "imap"
        assert read_line(client) == "a" and echoes(client)
        for size in [16385, 65536, 200_000]:
            client.sendall(b"z" * size)
            assert read_exactly(client, size) == b"z" * size


def test_a_relay_passes_on_an_orderly_end_and_a_cut_as_what_they_are(start, own, authority):
    backend = own(ManualServer())
    daemon = start(one_pool([backend], {"tls": tls_of(authority.for_localhost())}))
    with secure(daemon.address, authority.client_context()) as client, backend.accept() as server:
        server.sendall(b"all of it")
        server.shutdown(socket.SHUT_WR)
        assert read_to_end(client) == b"all of it"
        client.sendall(b"thanks")
        client.unwrap()
        assert read_to_end(server) == b"thanks"
    with secure(daemon.address, authority.client_context()) as client, backend.accept() as server:
        client.sendall(b"half of it")
        client.shutdown(socket.SHUT_WR)
        assert read_exactly(server, 10) == b"half of it"
        with pytest.raises(ConnectionResetError):
            server.recv(1)
