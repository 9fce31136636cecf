"""All contestants get one key, version, cipher and group, and the client here checks them."""
import http.client
import ssl
import subprocess

from .testbed import HOST, TIMEOUT, Server, Testbed, InvalidRun, program

VERSION = "TLSv1.3"
CIPHER = "TLS_AES_128_GCM_SHA256"
GROUP = "prime256v1"
ECDSA, RSA = ("ec", "-pkeyopt", "ec_paramgen_curve:P-256"), ("rsa:2048",)


def certificate(testbed: Testbed, key: tuple[str, ...] = ECDSA) -> str:
    """The result is the path of a PEM file that holds the testbed's key as well. The first call
    makes the file, and so chooses the kind of key."""
    path = testbed.folder / "site.pem"
    if not path.exists():
        path.write_bytes(subprocess.run(
            [program("openssl"), "req", "-x509", "-newkey", *key, "-nodes", "-keyout", "-",
             "-subj", "/CN=bench", "-addext", f"subjectAltName=IP:{HOST}"],
            check=True, capture_output=True).stdout)
    return str(path)


def client_context(testbed: Testbed) -> ssl.SSLContext:
    context = ssl.create_default_context(cafile=certificate(testbed))
    context.set_alpn_protocols(["http/1.1"])
    context.set_ecdh_curve(GROUP)
    return context


def connect(proxy: Server, context: ssl.SSLContext | None) -> http.client.HTTPConnection:
    """Without a context, the connection is plain."""
    if not context:
        return http.client.HTTPConnection(HOST, proxy.port, TIMEOUT)
    client = http.client.HTTPSConnection(HOST, proxy.port, timeout=TIMEOUT, context=context)
    try:
        client.connect()
    except OSError as error:
        raise InvalidRun(f"the handshake with {proxy.name} failed: {error}") from error
    assert isinstance(client.sock, ssl.SSLSocket)
    agreed = client.sock.cipher()
    if not agreed or agreed[:2] != (CIPHER, VERSION):
        raise InvalidRun(f"{proxy.name} agreed on {agreed}")
    if client.sock.session_reused:
        raise InvalidRun(f"{proxy.name} resumed a session")
    return client
