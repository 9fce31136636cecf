"""The recipes in conf/ that use TLS, run as they are published, between real peers."""
import collections
import concurrent.futures
import hashlib
import json
import queue
import shutil
import subprocess
import threading

import pytest
import websocket

from harness.calls import Caller, GrpcServer, Status, status_of
from harness.daemon import wait_for_only
from harness.http2 import Client
from harness.net import HOST, PATIENCE, free_address, parse_address, wait_until
from harness.programs import Chromium, Nginx, NodeSite, Tab, h2load, program
from harness.tls import Certificate, key_pin, openssl, secure, tls_of
from harness.web import ask, fetch, web

NOT_SERVING, SERVING = b"\2", b"\1"


@pytest.fixture
def certificate(authority):
    """A certificate in site.pem and site.key, where the recipes look by default."""
    return authority.for_localhost("site")


@pytest.fixture
def https_site(recipe, certificate):
    def run(one, two):
        plain, address = free_address(), free_address()
        daemon = recipe("https.yaml", HTTP=plain, HTTPS=address, SITE=address, APP1=one.address,
                        APP2=two.address)
        wait_for_only(daemon, "app", "one", "two")
        return daemon, plain, address
    return run


def curl(authority, *arguments):
    return subprocess.run([program("curl"), "-sS", "--noproxy", "*", "--cacert", authority.cert,
                           *arguments], check=True, text=True, stdout=subprocess.PIPE,
                          timeout=PATIENCE).stdout


def test_curl_is_redirected_to_https_and_s_client_verifies_it(https_site, own, folder, authority):
    echo = 'return 200 "$request_method $http_x_forwarded_proto $request_uri";'
    _, plain, address = https_site(own(Nginx(folder, echo)), own(Nginx(folder, echo)))
    for flag, version in [("--http2", "2"), ("--http1.1", "1.1")]:
        assert curl(authority, "-L", flag, "-d", "x", "-w", " %{http_version}",
                    f"http://{plain}/a?b=c") == f"POST https /a?b=c {version}"
    for version in ["-tls1_2", "-tls1_3"]:
        answer = openssl(
            "s_client", "-connect", address, version, "-quiet", "-CAfile", authority.cert,
            "-verify_return_error", "-verify_hostname", "site.test", timeout=PATIENCE,
            input="GET /by-hand HTTP/1.0\r\nHost: site.test\r\n\r\n")
        assert answer.endswith("GET https /by-hand")


def test_chromium_gets_a_page_and_events_by_http2_and_a_websocket(https_site, own, folder,
                                                                  certificate):
    sites = own(NodeSite()), own(NodeSite())
    _, plain, address = https_site(*sites)
    own(Chromium(folder, f"http://{plain}/page", "--remote-debugging-port=0",
                 f"--ignore-certificate-errors-spki-list={key_pin(certificate)}"))

    def posts():
        return sorted(post for site in sites
                      for post in json.loads(fetch(site.address, "/posts").text))
    wait_until(lambda: posts() == ["event first", "socket hello"], "the page to report")
    tab = own(Tab(folder))
    assert tab.evaluate("performance.getEntriesByType('navigation')[0].nextHopProtocol") == "h2"
    assert tab.evaluate("socket.url") == f"wss://{address}/socket"


@pytest.mark.parametrize("behind", ["http1", "http2"])
@pytest.mark.parametrize("scheme, spoken", [("https", "h2"), ("http", "h2c")])
def test_h2load_has_no_failure(start, own, folder, certificate, scheme, spoken, behind):
    (folder / "file").write_bytes(bytes(20000))
    wanted = {"http1": "HTTP/1.1", "http2": "HTTP/2.0"}[behind]
    nginx = own(Nginx(folder, f'root {folder}; if ($server_protocol != "{wanted}") {{return 400;}}',
                      listen="http2" if behind == "http2" else ""))
    listener = {"tls": tls_of(certificate)} if scheme == "https" else {}
    daemon = start(web([nginx], listener, workers=2, protocol=behind))
    assert h2load(f"{scheme}://{daemon.address}/file", 2000, "-m32") == spoken
    assert daemon.listener()["retries"] == 0


def test_h2load_has_no_failure_while_the_backend_keeps_going_away(start, own, folder):
    nginx = own(Nginx(folder, "keepalive_requests 100; return 200 ok;", listen="http2"))
    daemon = start(web([nginx], workers=2, protocol="http2"))
    h2load(f"http://{daemon.address}/", 2000, "-m8")
    assert daemon.backends()[nginx.address]["connections"] > 10


def test_certificates_are_swapped_50_times_under_load(https_site, own, authority, certificate):
    renewals = [authority.issue(kind, "site.test", HOST, key_type=kind)
                for kind in ["ecdsa", "rsa"]]
    daemon, _, address = https_site(own(NodeSite()), own(NodeSite()))
    context = authority.client_context()
    client = own(Client(secure(address, authority.client_context(alpn=["h2"]))))
    upload = client.begin("/digest", "POST", end=False)
    tunnel = websocket.create_connection(f"ws://{address}/socket", socket=secure(address, context))
    own(tunnel.sock)
    is_done = threading.Event()

    def keep_loading(option):
        while not is_done.is_set():
            h2load(f"https://{address}/", 200, option)

    with concurrent.futures.ThreadPoolExecutor() as threads:
        loads = [threads.submit(keep_loading, option) for option in ["-m8", "--h1"]]
        try:
            for renewal in renewals * 25:
                goal = daemon.listener("site")["requests"] + 20
                wait_until(lambda: daemon.listener("site")["requests"] >= goal
                           or any(load.done() for load in loads), "load")
                shutil.copy(renewal.cert, certificate.cert)
                shutil.copy(renewal.key, certificate.key)
                daemon.reload()
                with secure(address, context) as new_client:
                    assert new_client.getpeercert(True) == renewal.der
                client.send_body(upload, b"piece", end=False)
                tunnel.send("hello")
                assert tunnel.recv() == "hello"
        finally:
            is_done.set()
    assert [load.result() for load in loads] == [None, None]
    client.send_body(upload, b"")
    assert client.whole(upload).body.decode() == hashlib.md5(b"piece" * 50).hexdigest()
    listener = daemon.listener("site")
    assert (listener["rejected"], listener["aborted"], client.goaways) == (0, 0, [])


@pytest.mark.usefixtures("certificate")
def test_one_channel_spreads_and_follows_health_and_a_crash(recipe, own, authority):
    one, two, three = (own(GrpcServer(name)) for name in ["one", "two", "three"])
    address = free_address()
    daemon = recipe("grpc.yaml", GRPC=address, SERVER1=one.address, SERVER2=two.address,
                    SERVER3=three.address)
    wait_for_only(daemon, "service", "one", "two", "three")
    caller = own(Caller(address, authority))

    def spread():
        return collections.Counter(caller.call("Who").decode() for _ in range(30))
    assert spread() == {"one": 10, "two": 10, "three": 10}
    assert list(caller.call("Count", b"3", "unary_stream")) == [b"0", b"1", b"2"]
    assert caller.call("Join", iter([b"a", b"b"]), "stream_unary") == b"ab"
    outbox = queue.SimpleQueue()
    echoes = caller.call("Echo", iter(outbox.get, None), "stream_stream")
    for word in [b"ping", b"pong"]:
        outbox.put(word)
        assert next(echoes) == word
    outbox.put(None)
    assert list(echoes) == []

    direct = own(Caller(two.address))
    direct.call("SetHealth", NOT_SERVING)
    wait_for_only(daemon, "service", "one", "three")
    assert spread().keys() == {"one", "three"}
    direct.call("SetHealth", SERVING)
    wait_for_only(daemon, "service", "one", "two", "three")

    streams = {next(stream): stream
               for stream in (caller.call("Hang", shape="unary_stream") for _ in range(3))}
    one.stop()
    assert status_of(lambda: next(streams[b"one"])) == Status.UNAVAILABLE
    assert spread().keys() == {"two", "three"}
    assert streams[b"two"].is_active() and streams[b"three"].is_active()
    assert daemon.listener("grpc")["accepted"] == 1


def api_server(folder, name, authority, *names):
    """Starts a server that tells each client its identity, and is ready until a file says
    otherwise."""
    certificate = authority.issue(name, "kubernetes", *names)
    return Nginx(folder, f"""
        ssl_certificate {certificate.cert}; ssl_certificate_key {certificate.key};
        ssl_client_certificate {authority.cert}; ssl_verify_client optional;
        location = /readyz {{ if (-f {folder}/{name}.unready) {{ return 500; }} return 200; }}
        location / {{ return 200 "{name} $ssl_client_s_dn"; }}""", listen="ssl")


def test_api_servers_see_their_clients_and_are_checked_by_https(recipe, own, folder):
    production, staging = Certificate(folder, "production-ca"), Certificate(folder, "staging-ca")
    one, two = (own(api_server(folder, name, production, HOST)) for name in ["one", "two"])
    other = own(api_server(folder, "staging", staging, "staging.test"))
    address = free_address()
    daemon = recipe("passthrough.yaml", API=address, PRODUCTION1=one.address,
                    PRODUCTION2=two.address, STAGING=other.address, STAGING_NAME="staging.test")
    wait_for_only(daemon, "production", "one", "two")
    admin = production.issue("admin", "admin")

    def who_answers():
        return curl(production, "--cert", admin.cert, "--key", admin.key, f"https://{address}/")
    port = parse_address(address)[1][1]
    assert curl(staging, "--resolve", f"staging.test:{port}:{HOST}",
                f"https://staging.test:{port}/") == "staging "
    watch = own(secure(address, production.client_context(admin), "kubernetes"))
    first = ask(watch).text.split()[0]
    second = {"one": "two", "two": "one"}[first]

    (folder / f"{first}.unready").touch()
    wait_for_only(daemon, "production", second)
    assert {who_answers() for _ in range(3)} == {f"{second} CN=admin"}
    assert ask(watch).text == f"{first} CN=admin"

    shutil.copy(production.cert, staging.cert)
    daemon.reload()
    wait_for_only(daemon, "staging")
    assert "TLS: " in daemon.backends("staging")[other.address]["reason"]
