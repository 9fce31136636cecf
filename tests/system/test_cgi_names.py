"""CGI-style servers read X_User as X-User, so no spelling may pass for a header that they trust."""
import pytest

from harness.net import connect
from harness.web import fetch, read_response, request_bytes, web

FORGED = ["X.Evenkeel.Client.Subject", "x~evenkeel-application", "X.Forwarded.For", "X-Real.IP",
          "X+Request+Id", "X.Forwarded-Port", "Script_Name", "SCRIPT.NAME", "Path_Info",
          "Remote_User", "Remote_Addr", "Content_Length", "Content_Type", "Transfer_Encoding",
          "Proxy_Authorization", "Proxy", "pROXY"]
HARMLESS = ["api_key", "X_Trace.Id", "Content-Type", "Script-Name", "Proxy-Status"]


def names(fields):
    return [name for name, value in fields if value == "sent"]


@pytest.mark.parametrize("trusted", [{}, {"trusted_proxies": ["127.0.0.0/8"]}],
                         ids=["stranger", "trusted proxy"])
def test_only_the_names_that_could_be_trusted_are_dropped(start, apps, trusted):
    app, = apps("a")
    daemon = start(web([app], trusted))
    fetch(daemon.address, headers=dict.fromkeys(FORGED + HARMLESS, "sent"))
    assert names(app.requests[0].fields) == HARMLESS


def test_they_are_dropped_from_trailers_too(start, apps):
    app, = apps("a")
    trailers = "".join(f"{name}: sent\r\n" for name in FORGED + HARMLESS)
    with connect(start(web([app])).address) as client:
        client.sendall(request_bytes("/", "POST", {"Transfer-Encoding": "chunked"})
                       + f"0\r\n{trailers}\r\n".encode())
        assert read_response(client).status == 200
    assert names(app.requests[0].trailers) == HARMLESS


def test_an_edit_drops_every_spelling_and_can_set_a_variable(start, apps):
    app, = apps("a")
    edits = {"remove": ["X-Preview"], "set": {"X-User": "nobody", "SCRIPT_NAME": "/shop"}}
    daemon = start(web([app], {"request_headers": edits}))
    fetch(daemon.address,
          headers=dict.fromkeys(["X.Preview", "X_Preview", "x.user", "Script_Name"], "sent"))
    assert names(app.requests[0].fields) == []
    assert app.requests[0]["SCRIPT_NAME"] == "/shop"
