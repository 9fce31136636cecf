"""tls.acme before any certificate exists. The authority's address is a closed port."""
import ssl

import pytest
import yaml

from harness.cases import assert_cases
from harness.daemon import evenkeel
from harness.net import free_address
from harness.tls import secure, tls_of
from harness.web import ask


def config_with(tls, **listener):
    return {"workers": 1,
            "acme": {"agree_to_terms": True, "dir": "acme",
                     "directory": f"https://{free_address()}/dir"},
            "listeners": {"web": {"bind": free_address(), "mode": "http", "tls": tls,
                                  "routes": {"respond": {"body": "hello"}}, **listener}}}


def test_a_name_that_cannot_be_ordered_is_refused_with_its_cause(check):
    causes = {"*.a.test": "is a wildcard", "192.0.2.1": "is an IP address",
              "2001:db8::1": "is an IP address", "https://a.test": "has a scheme",
              "a.test:443": "a port", "a.test b.test": "is not one name",
              "a..test": "not a DNS name", "-a.test": "not a DNS name",
              "a_b.test": "not a DNS name", "caf\xe9.test": "xn--", "1.2.3": "not a DNS name",
              "a" * 64 + ".test": "not a DNS name", "true": "list the site's names"}

    def errors(tls):
        return check(yaml.safe_dump(config_with(tls))).stderr

    assert_cases(lambda name: causes[name] in errors({"acme": [name]}),
                 {name: (name, True) for name in causes})
    assert "acme is empty" in errors({"acme": []})
    assert "or get one with acme" in errors({"min_version": "1.3"})
    assert "at most 100" in errors({"acme": [f"n{i}.test" for i in range(101)]})


def test_other_sites_are_served_while_a_name_waits_for_its_certificate(start, authority):
    routes = [{"match": {"sni": "a.test"}, "respond": {"body": "a"}},
              {"respond": {"body": "hello"}}]
    daemon = start(config_with(
        tls_of(authority.for_localhost(), acme=["WWW.a.test.", "a.test", "A.test"]), routes=routes))
    with secure(daemon.address, authority.client_context()) as client:
        assert ask(client).text == "hello"
        assert ask(client, headers={"Host": "a.test"}).status == 421
    with pytest.raises(ssl.SSLError, match="alert"):
        secure(daemon.address, authority.client_context(), "a.test")
    daemon.wait_for_log("refused a handshake for a.test, since ACME has not obtained")

    entry = daemon.stats()["certificates"]["acme:a.test,www.a.test"]
    assert (entry["names"], entry["source"], entry["expires"], entry["days_left"]) == (
        ["a.test", "www.a.test"], "acme", None, None)
    assert 'evenkeel_certificate_missing{file="acme:a.test,www.a.test"} 1' in daemon.ask("metrics")
    assert "not issued" in daemon.command("certificates").stdout
    daemon.config["listeners"]["web"]["tls"]["acme"] = ["a.test", "www.a.test"]
    assert "no setting changed" in daemon.reload()


def test_included_files_add_names_that_plan_and_explain_know(folder):
    config = config_with({"acme": "a.test"})
    config["listeners"]["other"] = config_with({"acme": "other.test"})["listeners"]["web"]
    (folder / "old.yaml").write_text(yaml.safe_dump(config))
    (folder / "new.yaml").write_text(yaml.safe_dump({**config, "include": "site.yaml"}))
    (folder / "site.yaml").write_text("listeners: {web: {tls: {acme: b.test}}}")
    assert "tls.acme: a.test -> a.test, b.test" in evenkeel(
        "plan", folder / "old.yaml", folder / "new.yaml").stdout
    assert "the one that names this host" in evenkeel(
        "explain", "-c", folder / "new.yaml", "https://b.test/").stdout
