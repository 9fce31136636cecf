"""Names resolve as the system's resolver has them, whichever c-ares is linked."""
import pytest

from harness.dns import SERVFAIL
from harness.resolvers import resolve_with_both

ONE, TWO, THREE = "127.0.1.1", "127.0.1.2", "127.0.1.3"

HOSTS = f"""\
{ONE} several shared
{TWO}\tother  several # commented
fd00::1 several
# {THREE} several
{THREE} Mixed.Case shared\r
nonsense several
{ONE} shadowed"""

CASES = {
    "hosts file": ({"hosts": HOSTS, "zone": {"shadowed": [TWO]}}, {
        "several": [ONE, TWO, "fd00::1"], "shared": [ONE, THREE], "other": [TWO],
        "mixed.case": [THREE], "commented": [], "shadowed": [ONE]}),
    "search order": ({
        "resolv_conf": "search one two\n",
        "zone": {"a": [THREE], "a.one": [ONE], "a.two": [TWO], "b.one": [], "b.two": [TWO],
                 "c": [THREE], "d.x": [THREE], "d.x.one": [ONE], "e.x.two": [TWO]}}, {
        "a": [ONE], "a.": [THREE], "b": [TWO], "b.": [], "c": [THREE], "d.x": [THREE],
        "e.x": [TWO]}),
    "SERVFAIL": ({
        "resolv_conf": "search one two\n",
        "faults": {name: SERVFAIL for name in ["a.one", "b.one", "b.two", "c.x", "d.one"]},
        "zone": {"a.two": [TWO], "b": [THREE], "c.x.one": [ONE]}}, {
        "a": [TWO], "b": [THREE], "c.x": [ONE], "d": []}),
    "silence": ({
        "resolv_conf": "search one two\n", "faults": {"a.one": "silent"},
        "zone": {"a.two": [TWO], "a": [THREE]}}, {"a": [THREE]}),
    "options and a long list": ({
        "resolv_conf": "search old\nsearch 1 2 3 4 5 6 7 two.\noptions ndots:2 no-tld-query\n",
        "zone": {"a.x": [THREE], "a.x.two": [TWO], "b.old": [ONE], "b": [THREE]}}, {
        "a.x": [TWO], "b": []}),
    "environment": ({
        "resolv_conf": "domain one\n", "environment": ["LOCALDOMAIN=two", "RES_OPTIONS=ndots:2"],
        "zone": {"a.x": [THREE], "a.x.one": [ONE], "a.x.two": [TWO]}}, {"a.x": [TWO]}),
    "domain of the host name": ({"host_name": "machine.one", "zone": {"a.one": [ONE]}}, {
        "a": [ONE]}),
}


@pytest.mark.parametrize("case", CASES)
def test_the_daemon_and_glibc_find_the_same_addresses(folder, case):
    setting, expected = CASES[case]
    by_glibc, by_daemon = resolve_with_both(folder, list(expected), **setting)
    assert by_glibc == expected
    assert by_daemon == expected
