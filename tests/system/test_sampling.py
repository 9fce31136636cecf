"""Sampled logs, mirrors, and the samples of recent requests."""
import json
import threading
import time

import pytest

from harness.daemon import evenkeel
from harness.net import connect, free_address, wait_until
from harness.servers import ManualServer, http_answer
from harness.web import ask, fetch, read_request, request_bytes, web


def mirrored(backend, mirror, **settings):
    config = web([backend], {"routes": [{"mirror": {"pool": "copy", **settings}}]}, workers=2)
    config["pools"]["copy"] = {"backends": [mirror]}
    return config


def test_a_sampled_log_has_exactly_its_share_across_workers(start, apps, folder):
    daemon = start({**web(apps("a"), workers=4),
                    "access_log": {"path": "access.log", "sample": "3/10"}})
    for _ in range(200):
        fetch(daemon.address)
    daemon.stop()
    assert len((folder / "access.log").read_text().splitlines()) == 60


def test_a_mirror_gets_whole_copies_of_exactly_its_share(start, apps):
    real, copy = apps("ab")
    daemon = start(mirrored(real, copy.address, sample="1/4"))
    body = bytes(range(256)) * 1000
    assert {fetch(daemon.address, f"/{n}", "POST", body=body).text for n in range(20)} == {"a"}
    wait_until(lambda: daemon.listener()["mirrored_by_cause"]["answered"] == 5)
    assert len(copy.requests) == 5 and all(each in real.requests for each in copy.requests)
    assert daemon.listener()["requests"] == daemon.listener()["responses"] == 20


def test_a_body_too_large_to_copy_still_reaches_the_real_pool(start, apps):
    real, copy = apps("ab")
    daemon = start(mirrored(real, copy.address))
    assert fetch(daemon.address, "/", "POST", body=bytes(3 << 20)).text == "a"
    assert daemon.listener()["mirrored_by_cause"]["dropped"] == 1


@pytest.mark.parametrize("cause", ["failed", "dropped"])
def test_a_dead_or_hung_mirror_never_touches_the_real_request(start, apps, own, cause):
    mirror = free_address() if cause == "failed" else own(ManualServer()).address
    daemon = start(mirrored(apps("a")[0], mirror))
    with connect(daemon.address) as client:
        assert {ask(client).text for _ in range(300)} == {"a"}
    assert daemon.listener()["mirrored_by_cause"][cause] > 0


def test_requests_shows_a_sample_without_credentials(start, apps):
    app, = apps("a")
    app.answer = lambda request: time.sleep(0.3 * ("slow" in request.target)) or http_answer()
    daemon = start(web([app], workers=2))
    secrets = {"Authorization": "Bearer secret", "Cookie": "id=secret"}
    fetch(daemon.address, "/slow")
    for n in range(200):
        fetch(daemon.address, f"/{n};session=secret?key=secret", headers=secrets)
    daemon.wait_until_idle()
    sample = json.loads(daemon.command("requests", "--json").stdout)
    numbers = [int(each["path"][1:]) for each in sample["requests"] if each["path"] != "/slow"]
    assert (sample["out_of"], len(sample["requests"])) == (201, 40)
    assert len(set(numbers)) == len(numbers) and min(numbers) < 70 and max(numbers) > 130
    table = daemon.command("requests", "--slow").stdout
    assert "/slow" in table and "secret" not in table + str(sample)


def test_a_mirror_is_placed_by_the_key_that_the_client_sent(start, apps):
    real, *copies = apps("abcd")
    config = web([real], {"routes": [{"mirror": "copy", "request_headers": {"remove": "X-User"}}]})
    config["pools"]["copy"] = {"backends": [each.entry() for each in copies],
                               "balance": "rendezvous", "hash_key": "header:X-User"}
    daemon = start(config)
    users = [f"user{number}" for number in range(20)]
    for user in users:
        fetch(daemon.address, f"/{user}", headers={"X-User": user})
    wait_until(lambda: sum(len(each.requests) for each in copies) == len(users))
    foretold = evenkeel("where", "-c", daemon.path, "copy", *users).stdout.splitlines()
    assert {request.target[1:]: each.name for each in copies
            for request in each.requests} == dict(map(str.split, foretold))


def test_a_mirrored_request_is_retried_with_a_body_larger_than_the_retry_buffer(start, own):
    failing, working, copy = (own(ManualServer()) for _ in range(3))
    config = mirrored(failing, copy.address)
    config["pools"]["app"].update(backends=[failing.address, working.address], balance="first")
    client = own(connect(start(config).address))
    body = bytes(range(256)) * 800
    sender = threading.Thread(target=client.sendall, args=[request_bytes("/", "PUT", body=body)])
    sender.start()
    with failing.accept() as first:
        assert read_request(first).body == body
    sender.join()
    assert read_request(own(working.accept())).body == body
    assert read_request(own(copy.accept())).body == body
