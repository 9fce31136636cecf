"""What `check` says of the slips of someone who translates a file of nginx or HAProxy."""
import re

import pytest

from harness.daemon import ROOT

pytestmark = pytest.mark.one_thread

DIRECTIVES = re.findall(r'^    \{"(\w+)", "(\w+)"',
                        (ROOT / "src/config/yaml/foreign_keys.c").read_text(), re.M)
POOLS = "pools: {NAME: {backends: 127.0.0.1:9001}}\n"


def file_with(*routes):
    return ("listeners:\n  web:\n    bind: 127.0.0.1:8080\n    mode: http\n    pool: NAME\n"
            f"    routes: [{', '.join(routes)}]\n{POOLS}")


def test_the_form_that_is_offered_for_a_directive_loads(check):
    for_listener = [name for name, key in DIRECTIVES if key in ("bind", "max_connections")]
    for_route = [name for name, _ in DIRECTIVES if name not in for_listener]
    assert {"alias", "try_files", "limit_rate"} <= set(for_route)

    def forms(text):
        return re.findall(r"evenkeel's form of that directive is (\{.*\})", check(text).stderr)
    routes = forms(file_with(*(f"{{{name}: x}}" for name in for_route)))
    assert len(routes) == len(for_route)
    assert check(file_with(*routes)).returncode == 0
    assert forms("listeners: {web: {listen: 80, maxconn: 9}}") == [
        '{bind: ":80"}', "{max_connections: 100}"]


def test_no_form_is_offered_where_its_key_is_unknown_too(check):
    assert "unknown key 'limit_rate'; use one of" in check("limit_rate: 1\n").stderr


def test_the_host_of_nginxs_default_server_gets_a_warning(check):
    result = check(file_with("{match: {host: _}}"))
    assert result.returncode == 0 and "to match any host, remove the key" in result.stderr


@pytest.mark.parametrize("index, warns", [("[index.php, index.html]", True), ("index.php", False),
                                          ("[index.html, index.php]", False)])
def test_a_script_that_would_not_come_first_gets_a_warning(check, folder, index, warns):
    (folder / "site").mkdir()
    result = check(file_with(f"{{files: {{root: site, index: {index}}}, pool: NAME}}").replace(
        "backends:", "protocol: fastcgi, fastcgi: /srv, backends:"))
    assert (result.returncode, "write 'index: []'" in result.stderr) == (0, warns)


A, B, STATIC = "{match: {host: a.test}}", "{match: {host: b.test}}", "{match: {path: /static/**}}"
SITES = {
    "a forgotten host": ([], [STATIC, A], [B], True),
    "after the site's own routes": ([], [A, STATIC], [B], True),
    "in the last site": ([], [A], [B, STATIC], False),
    "in the main file": ([STATIC, "{match: {host: c.test}}"], [A], [B], False),
    "in a file for every site": ([], [STATIC], [B], False),
    "a default site": ([], [A, "{pool: NAME}"], [B], False),
}


@pytest.mark.parametrize("main, first, second, warns", SITES.values(), ids=SITES)
def test_a_route_that_takes_another_sites_requests_gets_a_warning(
        check, folder, main, first, second, warns):
    for name, routes in (("a", first), ("b", second)):
        (folder / f"{name}.yaml").write_text(
            f"listeners: {{web: {{routes: [{', '.join(routes)}]}}}}\n")
    result = check("include: [a.yaml, b.yaml]\n" + file_with(*main))
    assert result.returncode == 0
    if warns:
        assert re.match(r"a\.yaml:1:\d+: warning: this route has no host, so it also takes "
                        r"requests for the site on line 1 of b\.yaml", result.stderr)
    else:
        assert result.stderr == ""
