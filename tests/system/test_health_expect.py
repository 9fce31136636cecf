"""An HTTP check that expects text in the body."""
import json

from harness.checks import assert_verdicts, pools_of, wait_for_reason
from harness.net import free_address
from harness.servers import HealthPage, http_answer

LIMIT = 64 << 10


def test_the_body_must_contain_the_expected_text(start, own):
    def page(body, status=200):
        return own(HealthPage(http_answer(status, body)))
    chunked = own(HealthPage(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"
                             b"4\r\nHeal\r\n3\r\nthy\r\n0\r\n\r\n"))
    in_head = own(HealthPage(http_answer(headers={"X-State": "Healthy"})))
    assert_verdicts(start, {
        "within": (page("It is Healthy."), {}, "up", "status 200"),
        "across-chunks": (chunked, {}, "up", ""),
        "at-the-limit": (page("Healthy".rjust(LIMIT) + "more"), {}, "up", ""),
        "past-the-limit": (page("Healthy".rjust(LIMIT + 1)), {}, "down", "the first 64 KiB"),
        "other": (page("Unhealthy"), {}, "down", "lacks the text of health.expect; it is 'Unh"),
        "in-the-head": (in_head, {}, "down", "it is ''"),
        "bad-status": (page("Healthy", 503), {}, "down", "status 503"),
    }, type="http", expect="Healthy")


def test_a_reload_that_changes_the_text_checks_again(start, own):
    checks = {"app": (own(HealthPage(http_answer(body="Degraded"))), {"expect": "Degraded"})}
    daemon = start(pools_of(checks, type="http"))
    wait_for_reason(daemon, "up", "status 200")
    daemon.config["pools"]["app"]["health"]["expect"] = "Healthy"
    daemon.reload()
    wait_for_reason(daemon, "down", "it is 'Degraded'")


def test_check_refuses_an_expectation_that_would_have_no_effect(check):
    config = pools_of({"tcp": (free_address(), {"expect": "Healthy"}),
                       "empty": (free_address(), {"type": "http", "expect": ""})})
    result = check(json.dumps(config))
    assert "expect belongs to HTTP checks" in result.stderr
    assert "expect is empty" in result.stderr
