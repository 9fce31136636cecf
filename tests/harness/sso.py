"""The real oauth2-proxy, and a small OpenID Connect provider for it to sign users in with."""
import json
import secrets
import urllib.parse

from .net import free_address
from .programs import Process, program
from .servers import http_answer
from .tokens import Key, jwks_of
from .web import App

CLIENT_ID = "shop"


def json_answer(content):
    return http_answer(200, json.dumps(content), {"Content-Type": "application/json"})


class OpenIdProvider(App):
    """Signs in whoever asks, as `user`."""

    def __init__(self):
        super().__init__("provider")
        self.url = f"http://{self.address}"
        self.key = Key("RS256")
        self.user = "ada"
        self.codes = []
        self.refreshes = 0
        self.answer = self.respond

    def respond(self, request):
        path, _, query = request.target.partition("?")
        asked = dict(urllib.parse.parse_qsl(query or request.text))
        if path == "/authorize":
            self.codes.append(secrets.token_hex(16))
            back = urllib.parse.urlencode({"code": self.codes[-1], "state": asked["state"]})
            return http_answer(302, headers={"Location": f"{asked['redirect_uri']}?{back}"})
        if path == "/token":
            self.refreshes += asked["grant_type"] == "refresh_token"
            return json_answer({"access_token": "a", "refresh_token": "r", "token_type": "Bearer",
                                "expires_in": 3600, "id_token": self.id_token()})
        if path == "/keys":
            return http_answer(body=jwks_of(self.key))
        if path == "/.well-known/openid-configuration":
            return json_answer({
                "issuer": self.url, "authorization_endpoint": f"{self.url}/authorize",
                "token_endpoint": f"{self.url}/token", "jwks_uri": f"{self.url}/keys",
                "id_token_signing_alg_values_supported": ["RS256"]})
        return http_answer(404)

    def id_token(self):
        return self.key.sign(iss=self.url, aud=CLIENT_ID, sub=self.user,
                             email=f"{self.user}@example.com", email_verified=True)


class OAuth2Proxy(Process):
    def __init__(self, provider, *options):
        address = free_address()
        super().__init__(address, [
            program("oauth2-proxy"), f"--http-address={address}", "--reverse-proxy",
            "--set-xauthrequest", "--provider=oidc", f"--oidc-issuer-url={provider.url}",
            f"--client-id={CLIENT_ID}", "--client-secret=s", "--email-domain=*",
            f"--cookie-secret={secrets.token_hex(16)}", "--cookie-secure=false", *options])
