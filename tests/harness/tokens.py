"""Keys and tokens from PyJWT, and an identity provider that publishes a JWKS."""
import base64
import functools
import json
import time

import jwt
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed448, ed25519, rsa

from .servers import http_answer
from .tls import SecureApp
from .web import App, fetch, web

ISSUER, AUDIENCE = "https://id.test", "shop"
CURVES = {"ES256": ec.SECP256R1, "ES384": ec.SECP384R1, "ES512": ec.SECP521R1}


def base64url(data):
    return base64.urlsafe_b64encode(data).rstrip(b"=").decode()


@functools.cache
def rsa_key(bits=2048):
    return rsa.generate_private_key(65537, bits)


def claims_of(**changes):
    """Returns the claims of a good token. A change to None removes a claim."""
    claims = {"iss": ISSUER, "aud": AUDIENCE, "sub": "ann", "exp": int(time.time()) + 600,
              **changes}
    return {name: value for name, value in claims.items() if value is not None}


class Key:
    """A signing key. All RSA keys are the same one, since making one is slow."""

    def __init__(self, kind="ES256", kid=None, private=None):
        self.algorithm = "EdDSA" if kind == "Ed448" else kind
        self.kid = kid
        if private:
            self.private = private
        elif kind in CURVES:
            self.private = ec.generate_private_key(CURVES[kind]())
        elif self.algorithm == "EdDSA":
            kind = ed448.Ed448PrivateKey if kind == "Ed448" else ed25519.Ed25519PrivateKey
            self.private = kind.generate()
        else:
            self.private = b"0123456789abcdef" * 4 if kind.startswith("HS") else rsa_key()
        self.is_secret = isinstance(self.private, bytes)
        self.public = self.private if self.is_secret else self.private.public_key()

    def saved(self, encoding=serialization.Encoding.PEM,
              form=serialization.PublicFormat.SubjectPublicKeyInfo):
        return self.public + b"\n" if self.is_secret else self.public.public_bytes(encoding, form)

    def jwk(self, **more):
        algorithm = jwt.algorithms.get_default_algorithms()[self.algorithm]
        named = {"kid": self.kid} if self.kid else {}
        return {**json.loads(algorithm.to_jwk(self.public)), **named, **more}

    def sign(self, headers=None, **changes):
        named = {"kid": self.kid} if self.kid else {}
        return jwt.encode(claims_of(**changes), self.private, self.algorithm,
                          {**named, **(headers or {})})

    def sign_text(self, header, payload):
        """Signs JSON that PyJWT would refuse to write."""
        message = f"{base64url(header.encode())}.{base64url(payload.encode())}"
        algorithm = jwt.algorithms.get_default_algorithms()[self.algorithm]
        return f"{message}.{base64url(algorithm.sign(message.encode(), self.private))}"


def jwks_of(*keys):
    return json.dumps({"keys": [key.jwk() if isinstance(key, Key) else key for key in keys]})


class Publisher:
    def publish(self, *keys):
        self.answer = lambda request: http_answer(body=jwks_of(*keys))


class Provider(Publisher, App):
    def __init__(self, *keys, address=None):
        super().__init__("provider", address)
        self.url = f"http://{self.address}/keys"
        self.publish(*keys)


class SecureProvider(Publisher, SecureApp):
    def __init__(self, certificate, *keys):
        super().__init__("provider", certificate.server_context())
        self.publish(*keys)


def guarded(app, workers=2, **settings):
    """Returns a configuration in which the entry 'api', of type jwt, guards the app."""
    return {**web([app], {"auth": "api"}, workers),
            "auth": {"api": {"type": "jwt", "issuer": ISSUER, "audience": AUDIENCE, **settings}}}


def present(daemon, token, target="/", **headers):
    return fetch(daemon.address, target, headers={"Authorization": f"Bearer {token}", **headers})


def status_of(daemon, token):
    return present(daemon, token).status
