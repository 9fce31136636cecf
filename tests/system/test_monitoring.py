"""The alert rules and the dashboard."""
import json
import re
import subprocess

import pytest
import yaml

from harness.daemon import ROOT
from harness.net import free_address, greet, wait_until
from harness.programs import Prometheus, Redis, program
from harness.servers import http_answer
from harness.surge import QueueingApp, Surge
from harness.tls import tls_of
from harness.web import fetch, limited, web

MONITORING = ROOT / "monitoring"
RULES = yaml.safe_load((MONITORING / "alerts.yaml").read_text())["groups"][0]["rules"]


@pytest.mark.unsanitized
def test_every_alert_fires_when_it_should_and_not_otherwise():
    result = subprocess.run([program("promtool"), "test", "rules", "alerts_test.yaml"],
                            cwd=MONITORING, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    cases = yaml.safe_load((MONITORING / "alerts_test.yaml").read_text())["tests"]
    assert [case["name"] for case in cases] == [rule["alert"] for rule in RULES]


def dashboard_queries():
    dashboard = json.loads((MONITORING / "dashboard.json").read_text())
    queries = [target["expr"] for panel in dashboard["panels"]
               for target in panel.get("targets", [])]
    for variable in dashboard["templating"]["list"]:
        if variable["type"] == "query":
            series, label = re.fullmatch(r"label_values\((.*), (\w+)\)", variable["query"]).groups()
            queries.append(f'label_replace({series}, "found", "yes", "{label}", ".+")'
                           f' and on (found) label_replace(vector(1), "found", "yes", "", "")')
    return [re.sub(r"\$(instance|listener|route|pool)\b", ".+", query)
            .replace("$__rate_interval", "1m") for query in queries]


@pytest.mark.unsanitized
def test_every_query_finds_data_in_a_real_prometheus(start, own, apps, folder, authority):
    backends = apps("ab")
    for app in backends:
        app.answer = lambda request: http_answer(body="0.5")
    config = limited(backends, rate="5/s", shared=True)
    config["pools"]["app"]["health"] = {"type": "http", "interval": "200ms", "load": "body"}
    config["listeners"]["secure"] = {"bind": free_address(), "pool": "app",
                                     "tls": tls_of(authority.for_localhost(),
                                                   client_ca=str(authority.cert),
                                                   client_crl=str(authority.revoke()))}
    config["caches"] = {"edge": {}}
    config["listeners"]["web"]["routes"] = [{"cache": "edge"}]
    failing = free_address()
    config["listeners"]["failing"] = {"bind": failing, "mode": "http", "pool": "silent"}
    silent, = apps("s")
    silent.answer = lambda request: None
    config["pools"]["silent"] = {"backends": [silent.entry()]}
    config["listeners"]["closed"] = {"bind": free_address(), "pool": "app", "deny": "0.0.0.0/0"}
    crowded = free_address()
    config["listeners"]["crowded"] = {"bind": crowded, "mode": "http", "pool": "slow"}
    config["pools"]["slow"] = {"backends": [own(QueueingApp("c")).entry()]}
    admin = free_address()
    daemon = start({**config, "admin": {"http": admin},
                    "redis": {"address": own(Redis(folder)).address}})
    prometheus = own(Prometheus(folder, admin))
    own(Surge(crowded))  # A backend has a concurrency limit only while it is overloaded.

    def has_data(query):
        fetch(daemon.address)
        fetch(failing)
        greet(config["listeners"]["closed"]["bind"])
        return any(found["value"][1] != "NaN" for found in prometheus.query(query))

    alert_inputs = [series for rule in RULES
                    for series in re.findall(r"\b(?:evenkeel_\w+|up)\b(?!\")(?:\{[^}]*\})?",
                                             rule["expr"])]
    for query in dashboard_queries() + alert_inputs:
        wait_until(lambda: has_data(query), query)


def test_intended_shares_follow_weights_states_and_backups(start, apps):
    a, b, c = apps("abc")
    daemon = start(web([a.entry(weight=3), b, c.entry(backup=True)]))

    def shares():
        return [backend["intended_share"] for backend in daemon.backends().values()]

    assert shares() == [0.75, 0.25, 0]
    daemon.command("backend", "app", "a", "drain")
    assert shares() == [0, 1, 0]
    daemon.command("backend", "app", "b", "disable")
    assert shares() == [0, 0, 1]
    assert start(web([a], balance="first"), "other").backends()["a"]["intended_share"] is None
