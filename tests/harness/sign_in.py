"""A service for forward authentication, and a site that it guards."""
from .daemon import entry_for
from .servers import http_answer
from .web import App, web

ADA = {"Cookie": "user=ada"}
BOB = {"Cookie": "user=bob"}


class Service(App):
    """Takes the cookie `user` at its word. It refuses `banned`, and does not name `nameless`."""

    def __init__(self):
        super().__init__("service")
        self.answer = self.respond

    def respond(self, request):
        user = (request["Cookie"] or "").removeprefix("user=")
        if user in ("", "banned"):
            return http_answer(403 if user else 401)
        return http_answer(headers={} if user.startswith("nameless") else {
            "X-User": user, "X-Team": request["X-Wanted-Team"] or "blue"})


def guarded(app, service, listener=None, **auth):
    """Returns a configuration whose listener has the forward authentication 'sso'."""
    config = web([app], {"auth": "sso", **(listener or {})})
    config["pools"]["service"] = {"backends": [entry_for(service)]}
    return {**config, "auth": {"sso": {"type": "forward", "pool": "service", **auth}}}
