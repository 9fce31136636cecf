"""A real certificate authority on loopback, and a relay in front of it that a test can script."""
import json
import os
import socket
import ssl
import subprocess
import threading

from cryptography import x509

from .net import HOST, PATIENCE, free_address, is_listening, parse_address, wait_until
from .programs import Process, program
from .servers import http_answer
from .tls import Certificate, SecureApp, secure
from .web import ask, read_response

STEPS = {"dir": "directory", "nonce-plz": "nonce", "sign-me-up": "account",
         "my-account": "contact", "order-plz": "new_order", "my-order": "order",
         "authZ": "authorization", "chalZ": "challenge", "finalize-order": "finalize",
         "certZ": "download"}


class Pebble:
    """Its DNS server gives every name this process's loopback address. It checks challenges at
    `tls_address` and `http_address`. `context` is for a client that trusts what it issues."""

    def __init__(self, folder, lifetime=90 * 86400, bad_nonces=0, reused_authorizations=0):
        self.address, self.management, dns, dns_management = (free_address() for _ in range(4))
        self.tls_address, self.http_address = free_address(), free_address()
        self.home = folder / f"pebble-{port_of(self.address)}"
        self.home.mkdir()
        self.ca = Certificate(self.home, "ca", days=400)  # signs only the API's certificate
        self.certificate = self.ca.issue("api", HOST, days=400)
        self.api_context = self.ca.client_context()
        self.directory = f"https://{self.address}/dir"
        (self.home / "config.json").write_text(json.dumps({"pebble": {
            "listenAddress": self.address, "managementListenAddress": self.management,
            "certificate": str(self.certificate.cert), "privateKey": str(self.certificate.key),
            "httpPort": port_of(self.http_address), "tlsPort": port_of(self.tls_address),
            "certificateValidityPeriod": lifetime}}))
        self.dns = Process(dns, [
            program("pebble-challtestsrv"), "-dns01", dns, "-management", dns_management,
            "-http01=", "-https01=", "-tlsalpn01=", "-defaultIPv4", HOST, "-defaultIPv6="])
        with open(self.home / "log", "w") as log:
            self.process = subprocess.Popen(
                [program("pebble"), "-strict", "-dnsserver", dns, "-config",
                 self.home / "config.json"], stdout=log, stderr=log,
                env={**os.environ, "PEBBLE_VA_NOSLEEP": "1",
                     "PEBBLE_WFE_NONCEREJECT": str(bad_nonces),
                     "PEBBLE_AUTHZREUSE": str(reused_authorizations)})
        try:
            wait_until(lambda: is_listening(self.address) and is_listening(self.management))
            with secure(self.management, self.api_context, HOST) as client:
                self.context = ssl.create_default_context(cadata=ask(client, "/roots/0").text)
        except BaseException:
            self.stop()
            raise

    def served(self, name="site.test", address=None):
        """Returns the certificate that a client accepts for the name, or None."""
        try:
            with secure(address or self.tls_address, self.context, name) as client:
                return x509.load_der_x509_certificate(client.getpeercert(True))
        except (ssl.SSLError, ConnectionError):
            return None

    def stop(self):
        self.process.kill()
        self.process.wait()
        self.dns.stop()


def port_of(address):
    return parse_address(address)[1][1]


def step_of(request):
    return STEPS[request.target.split("/")[1]]


def problem(status, kind, detail="", **headers):
    return http_answer(
        status, json.dumps({"type": f"urn:ietf:params:acme:error:{kind}", "detail": detail}),
        {"Content-Type": "application/problem+json",
         **{name.replace("_", "-"): value for name, value in headers.items()}})


class Relay(SecureApp):
    """Stands for the authority, and passes each request on to Pebble.

    `script` maps a step to a function that takes the request and returns the answer in Pebble's
    place. The function may call `forward`.
    """

    def __init__(self, pebble):
        self.pebble = pebble
        self.script = {}
        super().__init__("relay", pebble.certificate.server_context())
        self.answer = lambda request: self.script.get(step_of(request), self.forward)(request)
        self.directory = f"https://{self.address}/dir"

    def forward(self, request, edit=lambda body: body):
        fields = "".join(f"{name}: {value}\r\n" for name, value in request.fields)
        with secure(self.pebble.address, self.pebble.api_context, HOST) as client:
            client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            client.sendall(f"{request.line}\r\n{fields}\r\n".encode() + request.body)
            response = read_response(client, request.method)
        return http_answer(response.status, edit(response.text), {
            name: value for name, value in response.fields
            if name not in ("Content-Length", "Transfer-Encoding")})

    def serve(self, peer):
        peer.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        super().serve(peer)

    def once(self, step, answer):
        def answer_once(request):
            del self.script[step]
            return answer(request) if callable(answer) else answer
        self.script[step] = answer_once

    def hold(self, step, is_forwarded=False):
        """Holds the step's next request back, or its response. Returns an event that is set when
        it is held, and another that lets it go on."""
        is_held, release = threading.Event(), threading.Event()

        def wait(request):
            answer = is_forwarded and self.forward(request)
            is_held.set()
            release.wait(PATIENCE)
            return answer or self.forward(request)
        self.once(step, wait)
        return is_held, release

    def count(self, step):
        return sum(step_of(request) == step for request in self.requests)
