"""Traces are continued or begun, and their spans are exported as OTLP over HTTP."""
import json
import re
import threading
import time

import pytest

from harness.cache import cached
from harness.daemon import dead
from harness.http2 import Client
from harness.net import PATIENCE, connect, free_address, free_port, wait_until
from harness.otlp import CLIENT, ERROR, SERVER, Collector
from harness.players import Http1Player, Http2Player, send, text_of
from harness.servers import http_answer
from harness.web import ask, fetch, limited, request_bytes, read_response, web

TRACE, PARENT = "4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7"
SAMPLED, UNSAMPLED = f"00-{TRACE}-{PARENT}-01", f"00-{TRACE}-{PARENT}-00"
RARELY = "1/1000000"


@pytest.fixture
def collector(own):
    return own(Collector())


@pytest.fixture
def traced(start, collector):
    return lambda config, **more: start({**config, "tracing": {"otlp": collector.url, **more}})


def exported(daemon, collector):
    """A daemon that stops sends all its spans at once."""
    daemon.stop()
    return collector.spans()


def parts(header):
    return re.fullmatch(r"00-([0-9a-f]{32})-([0-9a-f]{16})-(0[0-3])", header).groups()


def test_a_request_and_each_of_its_tries_have_a_span(traced, collector, apps):
    busy, good = apps(["busy", "good"])
    busy.always(503)
    config = web([dead("gone"), busy, good], {"routes": [{"name": "shop"}]}, retry_on=[503])
    daemon = traced({**config, "access_log": "access.log"}, service_name="edge")
    before = time.time()
    fetch(daemon.address, "/cart?item=1&token=abc", source="127.0.0.5",
          headers={"traceparent": SAMPLED, "tracestate": "a=1"})
    request, *tries = collector.wait_for_spans(4)

    assert (request.name, request.kind, request.parent) == ("GET shop", SERVER, PARENT)
    assert request.status == {} and request.resource["service.name"] == "edge"
    assert request.attributes.items() >= {
        "http.request.method": "GET", "url.scheme": "http", "url.path": "/cart",
        "url.query": "item=1&token=***", "server.address": "test", "client.address": "127.0.0.5",
        "network.protocol.version": "1.1", "http.response.status_code": 200,
        "evenkeel.route": "shop", "evenkeel.reason": "proxied"}.items()
    assert before - 1 < request.start <= request.end < time.time() + 1
    for each in tries:
        assert (each.name, each.kind, each.parent) == ("GET app", CLIENT, request.id)
        assert request.start <= each.start <= each.end <= request.end
    assert [(each.attributes["evenkeel.backend"], each.attributes.get("error.type"), each.status)
            for each in tries] == [
        ("gone", "connect_failed", {"code": ERROR, "message": "connection refused"}),
        ("busy", "503", {"code": ERROR}), ("good", None, {})]
    assert {each.trace for each in [request, *tries]} == {TRACE}
    assert len({each.id for each in [request, *tries]}) == 4

    for app, span in [(busy, tries[1]), (good, tries[2])]:
        assert app.requests[0]["traceparent"] == f"00-{TRACE}-{span.id}-01"
        assert app.requests[0]["tracestate"] == "a=1"
    posted, = collector.requests
    assert posted.line == "POST /v1/traces HTTP/1.1"
    assert posted["Content-Type"] == "application/x-protobuf"
    wait_until(lambda: daemon.stats()["exported_spans"] == 4)
    daemon.stop()
    assert json.loads(daemon.path.with_name("access.log").read_text())["trace_id"] == TRACE


def test_the_clients_choice_to_sample_is_kept(traced, collector, apps):
    app, = apps("a")
    daemon = traced(web([app]), sample=RARELY)
    later_version = f"cc-{TRACE}-{PARENT}-f9-what-comes-next"
    for header in [UNSAMPLED, later_version]:
        fetch(daemon.address, headers={"TraceParent": header})
    request, attempt = exported(daemon, collector)
    assert (request.trace, request.parent) == (TRACE, PARENT)
    assert [each["traceparent"] for each in app.requests] == [
        UNSAMPLED, f"00-{TRACE}-{attempt.id}-01"]


def test_a_trace_is_begun_where_the_header_is_missing_or_invalid(traced, collector, apps):
    app, = apps("a")
    daemon = traced(web([app]))
    invalid = ["", "x", SAMPLED.upper(), SAMPLED + "-more", SAMPLED[:-1], "ff" + SAMPLED[2:],
               f"00-{'0' * 32}-{PARENT}-01", f"00-{TRACE}-{'0' * 16}-01", SAMPLED.replace("-", "_"),
               f"{SAMPLED}\r\ntraceparent: {SAMPLED}"]
    for headers in [{}, *({"traceparent": each} for each in invalid)]:
        fetch(daemon.address, headers={**headers, "tracestate": "a=1"})
    spans = exported(daemon, collector)
    assert [(each.trace, each.id, "01") for each in spans if each.kind == CLIENT] == [
        parts(each["traceparent"]) for each in app.requests]
    assert [each.parent for each in spans if each.kind == SERVER] == [""] * 11
    assert len({each.trace for each in spans} - {TRACE}) == 11
    assert not any(each["tracestate"] for each in app.requests)


def test_only_trusted_proxies_may_be_continued(traced, collector, apps):
    daemon = traced(web(apps("a"), {"trusted_proxies": ["127.0.0.2"]}), sample=RARELY,
                    continue_from="trusted_proxies")
    for source in ["127.0.0.2", "127.0.0.3"]:
        fetch(daemon.address, f"/{source}", source=source, headers={"traceparent": SAMPLED})
    request, _ = exported(daemon, collector)
    assert request.attributes["url.path"] == "/127.0.0.2"


def test_a_fraction_is_sampled_in_batches_and_backends_are_told_which(traced, collector, apps):
    app, = apps("a")
    daemon = traced(web([app]), sample="1/4")
    with connect(daemon.address) as client:
        for _ in range(400):
            ask(client)
    traces = {each.trace for each in exported(daemon, collector)}
    sent = [parts(each["traceparent"]) for each in app.requests]
    assert traces == {trace for trace, _, flags in sent if flags == "01"}
    assert 45 < len(traces) < 155 and len(collector.requests) < 30


def test_without_tracing_the_headers_pass_untouched(start, apps):
    app, = apps("a")
    daemon = start(web([app]))
    fetch(daemon.address, headers={"traceparent": "odd"})
    fetch(daemon.address)
    assert [each["traceparent"] for each in app.requests] == ["odd", None]


@pytest.mark.parametrize("kind", [Http1Player, Http2Player])
def test_a_hedge_has_a_span_of_its_own(traced, collector, own, kind):
    backends = own(kind("a")), own(kind("b"))
    daemon = traced(web(backends, hedge={"after": "1ms", "budget": "100%"}, **kind.pool_settings))
    client = send(own, daemon)
    calls = [backend.next_call() for backend in backends]
    calls[1].answer("b")
    assert text_of(client) == "b"
    _, *tries = exported(daemon, collector)
    assert [each.id for each in tries] == [parts(each.request["traceparent"])[1] for each in calls]
    assert [each.status for each in tries] == [{}, {}] and tries[1].attributes["evenkeel.hedge"]


def test_a_cache_miss_has_a_try_and_a_hit_has_none(traced, collector, origin):
    daemon = traced(cached([origin], workers=1))
    fetch(daemon.address)
    fetch(daemon.address)
    miss, attempt, hit = exported(daemon, collector)
    assert [each.attributes["evenkeel.cache"] for each in (miss, hit)] == ["miss", "hit"]
    assert parts(origin.requests[0]["traceparent"])[1] == attempt.id


@pytest.mark.parametrize("kind", ["IPv4", "IPv6", "Unix"])
def test_a_try_names_its_server(traced, collector, folder, kind):
    port = free_port()
    address, *server = {"IPv4": (f"127.0.0.1:{port}", "127.0.0.1", port),
                        "IPv6": (f"[::1]:{port}", "::1", port),
                        "Unix": (f"unix:{folder}/a:1", f"{folder}/a:1", None)}[kind]
    daemon = traced(web([{"name": "a", "address": address}]))
    fetch(daemon.address)
    _, attempt = exported(daemon, collector)
    assert [attempt.attributes.get(f"server.{key}") for key in ("address", "port")] == server


def test_only_the_servers_own_failures_are_errors(traced, collector):
    daemon = traced({**limited([dead("a")], rate="1/h"), "workers": 1})
    assert [fetch(daemon.address).status for _ in range(2)] == [502, 429]
    failed, _, refused = exported(daemon, collector)
    assert (failed.status, failed.attributes["error.type"]) == ({"code": ERROR}, "connect_failed")
    assert (refused.status, refused.attributes["evenkeel.limit"]) == ({}, "each")


def test_a_grpc_call_that_its_server_fails_is_an_error_of_the_try(traced, collector, own):
    backend = own(Http2Player("a"))
    daemon = traced(web([backend], protocol="http2"))
    client = own(Client(daemon.address))
    stream = client.begin("/Test/Who", "POST", [("content-type", "application/grpc")])
    backend.next_call().answer(headers={"grpc-status": 14})
    client.whole(stream)
    request, attempt = exported(daemon, collector)
    assert [each.attributes["error.type"] for each in (request, attempt)] == ["unavailable"] * 2
    assert attempt.status == {"code": ERROR, "message": "grpc-status 14 (unavailable)"}


def test_what_a_client_sends_cannot_spoil_a_batch(traced, collector, apps):
    daemon = traced(web(apps("a")))
    with connect(daemon.address) as client:
        sent = request_bytes("/" + "x" * 3000, "MADEUP", {"User-Agent": "a?b"})
        client.sendall(sent.replace(b"?", b"\xff"))
        read_response(client)
    request, _ = exported(daemon, collector)
    assert request.name == "HTTP" and request.attributes["user_agent.original"] == r"a\xffb"
    assert request.attributes["url.path"] == "/" + "x" * 3000


def test_a_dead_collector_costs_only_counted_drops(traced, collector, apps):
    collector.stop()
    daemon = traced(web(apps("a")))
    assert fetch(daemon.address).status == 200
    wait_until(lambda: daemon.stats()["dropped_spans"] == 2)
    assert "evenkeel_dropped_spans_total 2\n" in daemon.ask("metrics")
    daemon.wait_for_log("dropping spans for the collector at .*: connection refused")
    collector.start()
    fetch(daemon.address)
    daemon.wait_for_log("takes spans again")


def test_a_slow_collector_holds_up_neither_requests_nor_memory(traced, collector):
    may_answer = threading.Event()
    collector.answer = lambda request: may_answer.wait(PATIENCE) and http_answer()
    daemon = traced(web([dead("a")], {"routes": [{"respond": {"body": "ok"}}]}))
    with connect(daemon.address) as client:
        wait_until(lambda: all(ask(client, "/" + "x" * 4000).text == "ok" for _ in range(200))
                   and daemon.stats()["dropped_spans"] > 0)
    may_answer.set()
    daemon.wait_for_log("dropping spans .*: (they come faster|it did not answer in time)")


def test_a_busy_collector_is_tried_again_and_rejected_spans_are_counted(traced, collector, apps):
    partial = "\x0a\x09" + "\x08\x01" + "\x12\x05stale"
    answers = [http_answer(503), http_answer(200, partial)]
    collector.answer = lambda request: answers.pop(0)
    daemon = traced(web(apps("a")))
    fetch(daemon.address)
    wait_until(lambda: daemon.stats()["exported_spans"] == 1)
    first, second = collector.requests
    assert first.body == second.body and daemon.stats()["dropped_spans"] == 1
    daemon.wait_for_log("it rejected some: stale")


def test_a_collector_that_closes_without_an_answer_is_tried_again(traced, collector, apps):
    answers = [None, http_answer()]
    collector.answer = lambda request: answers.pop(0)
    daemon = traced(web(apps("a")))
    fetch(daemon.address)
    daemon.stop()
    first, second = collector.requests
    assert first.body == second.body and "dropping" not in daemon.log


def test_a_collector_may_have_tls_a_name_a_path_and_headers(start, own, apps, authority):
    collector = own(Collector(f"127.0.0.1:{free_port()}",
                              authority.issue("collector", "localhost").server_context()))
    daemon = start({**web(apps("a")), "tracing": {
        "otlp": f"https://localhost:{collector.port}/otlp/", "tls": {"ca": str(authority.cert)},
        "headers": {"Authorization": "Bearer abc"}}})
    fetch(daemon.address)
    assert len(exported(daemon, collector)) == 2
    posted, = collector.requests
    assert (posted.target, posted["Authorization"]) == ("/otlp/v1/traces", "Bearer abc")

    daemon = start({**web(apps("a")), "tracing": f"https://localhost:{collector.port}"})
    fetch(daemon.address)
    assert len(exported(daemon, collector)) == 2 and "certificate" in daemon.log


def test_reloads_and_an_upgrade_lose_no_span(start, own, collector, apps):
    daemon = start(web(apps("a")))
    second = own(Collector())
    for target, change in [("/on", {"otlp": collector.url + "/v1/traces"}),
                           ("/moved", {"otlp": second.url}), ("/off", None),
                           ("/again", {"otlp": second.url})]:
        daemon.config.pop("tracing", None)
        daemon.config.update({"tracing": change} if change else {})
        daemon.reload()
        fetch(daemon.address, target)
    assert daemon.upgrade().startswith("upgraded")
    daemon.process.wait()
    assert sorted(each.attributes["url.path"] for each in collector.spans() + second.spans()
                  if each.kind == SERVER) == ["/again", "/moved", "/on"]


def test_turning_tracing_off_frees_its_generation(traced, apps):
    daemon = traced(web(apps("a")))
    fetch(daemon.address)
    del daemon.config["tracing"]
    daemon.reload()
    wait_until(lambda: daemon.stats()["generations_alive"] == 1)


@pytest.mark.parametrize("tracing, message", [
    ("127.0.0.1:4318", "is not an http or https URL; write one such as http://127.0.0.1:4318"),
    ("http://me:pass@127.0.0.1:4318", "holds a user name"),
    ("http://127.0.0.1:4317", "usually takes OTLP over gRPC"),
    ("{otlp: 'http://127.0.0.1:4318', tls: true}", "disagrees with the scheme"),
    ("{sample: 1/100}", "otlp"),
])
def test_a_mistake_in_the_settings_is_explained(check, tracing, message):
    result = check(f"listeners: {{web: {{bind: '{free_address()}', pool: app}}}}\n"
                   f"pools: {{app: {{backends: ['127.0.0.1:1']}}}}\ntracing: {tracing}\n")
    assert message in result.stderr
