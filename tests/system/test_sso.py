"""The recipe for single sign-on, run as it is published, with the real oauth2-proxy."""
import subprocess

import pytest

from harness.net import PATIENCE, free_address, wait_until
from harness.programs import program
from harness.sso import OAuth2Proxy, OpenIdProvider
from harness.web import fetch


@pytest.fixture
def site(recipe, own, apps):
    provider = own(OpenIdProvider())
    service = own(OAuth2Proxy(provider, "--cookie-refresh=1s"))
    app, = apps("a")
    address = free_address()
    daemon = recipe("sso.yaml", BIND=address, APP=app.address, OAUTH2_PROXY=service.address)
    return address, daemon, app, provider, service


def browse(folder, url):
    """Follows redirects and keeps cookies. Returns the last body and URL."""
    return subprocess.run(
        [program("curl"), "--silent", "--location", "--noproxy", "*", "-H", "Accept: text/html",
         "-H", "X_Auth_Request_User: root", "-b", folder / "jar", "-c", folder / "jar",
         "-w", " %{url_effective}", url],
        text=True, capture_output=True, check=True, timeout=PATIENCE).stdout


def session_cookie(folder):
    return next(line.split()[-1] for line in (folder / "jar").read_text().splitlines()
                if "\t_oauth2_proxy\t" in line)


def test_a_browser_signs_in_and_comes_back_to_its_page(site, folder):
    address, daemon, app, provider, service = site
    daemon.config["access_log"] = "access.log"
    daemon.reload()
    page = f"http://{address}/orders?a=1&b=x%20y"
    assert fetch(address, "/orders", headers={"Accept": "application/json"}).status == 401
    assert browse(folder, page) == f"a {page}"
    seen, = app.requests
    assert [(name, value) for name, value in seen.fields if name.endswith(("User", "Email"))] == [
        ("X-Auth-Request-Email", "ada@example.com"), ("X-Auth-Request-User", "ada"),
        ("X-Evenkeel-User", "ada")]

    first = session_cookie(folder)
    wait_until(lambda: browse(folder, page) == f"a {page}" and session_cookie(folder) != first)
    assert provider.refreshes > 0 and len(provider.codes) == 1

    cookie = {"Cookie": f"_oauth2_proxy={session_cookie(folder)}"}
    assert fetch(address, "/", headers=cookie).status == 200
    service.stop()
    assert fetch(address, "/", headers=cookie).status == 503
    daemon.stop()
    log = (folder / "access.log").read_text()
    assert '"user":"ada"' in log and provider.codes[0] not in log and first not in log


@pytest.mark.unsanitized
def test_chromium_signs_in(site, tab):
    address, _, app, _, _ = site
    tab.open(f"http://{address}/orders")
    tab.wait_for("body", "^a$")
    tab.open("about:blank")
    assert (app.requests[0].target, app.requests[0]["X-Auth-Request-User"]) == ("/orders", "ada")
