"""Certificates made for one test, and TLS on both sides of a socket."""
import base64
import datetime
import hashlib
import ipaddress
import ssl
import subprocess

from .net import HOST, connect
from .programs import program
from .web import App

KEY_TYPES = {"ecdsa": ["ec", "-pkeyopt", "ec_paramgen_curve:P-256"], "rsa": ["rsa:2048"],
             "weak": ["rsa:1024"]}


def openssl(*arguments, **options):
    return subprocess.run([program("openssl"), *map(str, arguments)], check=True, text=True,
                          capture_output=True, **options).stdout


def alternative_name(name):
    try:
        return f"IP:{ipaddress.ip_address(name)}"
    except ValueError:
        return f"DNS:{name}"


class Certificate:
    """A certificate and its key, in files. One without names is a certificate authority.

    If an intermediate authority issued it, its file holds the chain.
    """

    def __init__(self, folder, label, names=(), issuer=None, key_type="ecdsa", days=30,
                 subject=None):
        self.folder, self.label, self.issuer = folder, label, issuer
        self.cert, self.key = folder / f"{label}.pem", folder / f"{label}.key"
        extension = ("subjectAltName=" + ",".join(map(alternative_name, names)) if names
                     else "basicConstraints=CA:TRUE")
        request = openssl("req", "-new", "-newkey", *KEY_TYPES[key_type], "-nodes", "-utf8",
                          "-keyout", self.key, "-subj", subject or f"/CN={label}",
                          "-addext", extension)
        signer = ["-CA", issuer.cert, "-CAkey", issuer.key] if issuer else ["-key", self.key]
        pem = openssl("x509", "-req", "-copy_extensions", "copy", "-days", days, *signer,
                      input=request)
        self.der = ssl.PEM_cert_to_DER_cert(pem)
        self.cert.write_text(pem + (issuer.cert.read_text() if issuer and issuer.issuer else ""))

    def issue(self, label, *names, **options):
        return Certificate(self.folder, label, names, self, **options)

    def expire_in(self, seconds, age=0):
        """Signs the certificate again. Only `openssl ca` can set a lifetime of less than a day."""
        now = datetime.datetime.now(datetime.UTC)
        starts, ends = (now + datetime.timedelta(seconds=each) for each in (-age, seconds))
        settings, index = self.cert.with_suffix(".cnf"), self.cert.with_suffix(".index")
        index.write_text("")
        settings.write_text(f"[ca]\ndefault_ca=ca\ndatabase={index}\npolicy=any\n"
                            "rand_serial=yes\ncopy_extensions=copy\n[any]\ncommonName=supplied\n")
        request = self.cert.with_suffix(".csr")
        openssl("x509", "-x509toreq", "-copy_extensions", "copy", "-in", self.cert,
                "-key", self.key, "-out", request)
        openssl("ca", "-batch", "-notext", "-config", settings, "-md", "sha256",
                "-cert", self.issuer.cert, "-keyfile", self.issuer.key, "-outdir", self.folder,
                "-startdate", f"{starts:%Y%m%d%H%M%SZ}", "-enddate", f"{ends:%Y%m%d%H%M%SZ}",
                "-in", request, "-out", self.cert)
        return self

    def revoke(self, *certificates, seconds=7 * 86400, label=None):
        """Writes this authority's revocation list, which expires after `seconds`."""
        path = self.folder / f"{label or self.label}.crl"
        settings, index = path.with_suffix(".crl-cnf"), path.with_suffix(".crl-index")
        serials = [openssl("x509", "-in", each.cert, "-noout", "-serial").strip().split("=")[1]
                   for each in certificates]
        index.write_text("".join(f"R\t491231000000Z\t200101000000Z\t{serial}\tunknown\t/CN=a\n"
                                 for serial in serials))
        settings.write_text(f"[ca]\ndefault_ca=ca\ndatabase={index}\n")
        now = datetime.datetime.now(datetime.UTC)
        ends = now + datetime.timedelta(seconds=seconds)
        starts = min(now, ends) - datetime.timedelta(seconds=1)
        path.write_text(openssl("ca", "-gencrl", "-config", settings, "-md", "sha256",
                                "-cert", self.cert, "-keyfile", self.key,
                                "-crl_lastupdate", f"{starts:%Y%m%d%H%M%SZ}",
                                "-crl_nextupdate", f"{ends:%Y%m%d%H%M%SZ}"))
        return path

    def for_localhost(self, label="site"):
        return self.issue(label, "site.test", HOST)

    @property
    def entry(self):
        return {"cert": str(self.cert), "key": str(self.key)}

    def client_context(self, own=None, alpn=None, version=None):
        context = ssl.create_default_context(cafile=self.cert)
        context.options &= ~ssl.OP_IGNORE_UNEXPECTED_EOF
        if own:
            context.load_cert_chain(own.cert, own.key)
        if alpn:
            context.set_alpn_protocols(alpn)
        if version:
            context.minimum_version = context.maximum_version = version
        return context

    def server_context(self, clients=None, alpn=None):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(self.cert, self.key)
        if clients:
            context.load_verify_locations(clients.cert)
            context.verify_mode = ssl.CERT_REQUIRED
        if alpn:
            context.set_alpn_protocols(alpn)
        return context


def chain(site):
    return site.cert.read_text()


def leaf(site):
    return ssl.DER_cert_to_PEM_cert(site.der)


def key(site):
    return site.key.read_text()


def key_pin(certificate):
    pem = openssl("pkey", "-in", certificate.key, "-pubout")
    der = base64.b64decode("".join(pem.splitlines()[1:-1]))
    return base64.b64encode(hashlib.sha256(der).digest()).decode()


def tls_of(*certificates, **settings):
    return {"certificates": [each.entry for each in certificates], **settings}


def secure(address, context, name="site.test", **options):
    with connect(address) as plain:
        return context.wrap_socket(plain, server_hostname=name, suppress_ragged_eofs=False,
                                   **options)


class SecureApp(App):
    """An App behind TLS. It records each connection's server name, and whether it was resumed."""

    def __init__(self, name, context):
        self.context = context
        self.names = []
        self.resumed = []
        context.sni_callback = lambda peer, asked, context: self.names.append(asked)
        super().__init__(name)

    def serve(self, peer):
        with self.context.wrap_socket(peer, server_side=True) as secured:
            self.resumed.append(secured.session_reused)
            self.serve_secured(secured)

    def serve_secured(self, peer):
        super().serve(peer)
