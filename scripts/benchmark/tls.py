"""The key, version, cipher and group that all contestants get, and a client that checks them."""
import http.client
import ssl
import subprocess

from .stage import HOST, PATIENCE, Server, Stage, VoidRun, program

VERSION = "TLSv1.3"
CIPHER = "TLS_AES_128_GCM_SHA256"
GROUP = "prime256v1"


def certificate(stage: Stage) -> str:
    """The path of a PEM file that holds the stage's ECDSA key as well."""
    path = stage.folder / "site.pem"
    if not path.exists():
        path.write_bytes(subprocess.run(
            [program("openssl"), "req", "-x509", "-newkey", "ec", "-pkeyopt",
             "ec_paramgen_curve:P-256", "-nodes", "-keyout", "-", "-subj", "/CN=bench",
             "-addext", f"subjectAltName=IP:{HOST}"], check=True, capture_output=True).stdout)
    return str(path)


def client_context(stage: Stage) -> ssl.SSLContext:
    context = ssl.create_default_context(cafile=certificate(stage))
    context.set_alpn_protocols(["http/1.1"])
    context.set_ecdh_curve(GROUP)
    return context


def connect(proxy: Server, context: ssl.SSLContext | None) -> http.client.HTTPConnection:
    """Without a context, the connection is plain."""
    if not context:
        return http.client.HTTPConnection(HOST, proxy.port, PATIENCE)
    client = http.client.HTTPSConnection(HOST, proxy.port, timeout=PATIENCE, context=context)
    try:
        client.connect()
    except OSError as error:
        raise VoidRun(f"the handshake with {proxy.name} failed: {error}") from error
    assert isinstance(client.sock, ssl.SSLSocket)
    agreed = client.sock.cipher()
    if not agreed or agreed[:2] != (CIPHER, VERSION):
        raise VoidRun(f"{proxy.name} agreed on {agreed}")
    if client.sock.session_reused:
        raise VoidRun(f"{proxy.name} resumed a session")
    return client
