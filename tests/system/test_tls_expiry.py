"""Expired certificates in the stats."""
import pytest

from harness.tls import Certificate
from harness.web import web


def test_every_expired_certificate_is_shown(start, apps, folder, authority):
    (folder / "sites").mkdir()
    in_folder = Certificate(folder / "sites", "old", ["old.test"], authority, days=-1)
    for_backends = authority.issue("client", "client.test", days=-1)
    for_checks = authority.issue("checker", "checker.test", days=-1)
    valid, expired = authority.for_localhost(), authority.issue("second", "second.test", days=-1)
    both = folder / "both.pem"
    both.write_text(valid.cert.read_text() + expired.cert.read_text())
    certificates = [{"cert": str(both), "key": str(each.key)} for each in (valid, expired)]
    daemon = start(web(apps("a"), {"tls": {"certificates": [*certificates, {"cert": "sites"}]}},
                       tls={"verify": False, **for_backends.entry},
                       health={"timeout": "50ms", "tls": {"verify": False, **for_checks.entry}}))
    files = list(map(str, [both, in_folder.cert, for_backends.cert, for_checks.cert]))
    days = {name: each["days_left"] for name, each in daemon.stats()["certificates"].items()}
    assert days == pytest.approx(dict.fromkeys(files, -1), abs=0.01)
    metrics, table = daemon.ask("metrics"), daemon.command("stats").stdout
    for file in files:
        assert f'evenkeel_certificate_days_left{{file="{file}"}} -1' in metrics
        assert f"The certificate in {file} has expired" in table


def test_a_certificate_that_others_have_replaced_is_left_out(start, apps, folder, authority):
    sites = folder / "sites"
    sites.mkdir()
    for name, hosts, days in [("expired", ["a.test"], -1), ("expiring", ["a.test"], 2),
                              ("half", ["a.test", "b.test"], -1), ("renewed", ["a.test"], 30)]:
        Certificate(sites, name, hosts, authority, days=days)
    daemon = start(web(apps("a"), {"tls": {"certificates": [{"cert": "sites"}]}}))
    assert set(daemon.stats()["certificates"]) == {f"{sites}/half.pem", f"{sites}/renewed.pem"}
