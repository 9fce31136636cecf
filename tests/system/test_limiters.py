"""The five algorithms, queues, work in flight, and the commands for limits."""
import concurrent.futures
import time

import pytest

from harness.daemon import lagging, one_pool
from harness.net import connect, greet, has_input, read_line, wait_until
from harness.programs import Nginx, Wrk
from harness.servers import ManualServer, http_answer
from harness.web import ask, fetch, limited, read_request, read_response, request_bytes, statuses

ALGORITHMS = ["token_bucket", "fixed_window", "sliding_window", "sliding_log"]
LONG = "8000h"  # so that no window ends during a test


def limit_stats(daemon, name="each"):
    return daemon.stats()["limits"][name]


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_what_a_key_has_used_survives_a_change_of_rate_and_algorithm(start, apps, algorithm):
    daemon = start(limited(apps("a"), algorithm=algorithm, rate=f"3/{LONG}"))
    assert statuses(daemon, 4) == [200] * 3 + [429]
    daemon.config["limits"]["each"]["rate"] = f"5/{LONG}"
    daemon.reload()
    assert statuses(daemon, 3) == [200] * 2 + [429]
    for number, other in enumerate(ALGORITHMS):
        daemon.config["limits"]["each"].update(algorithm=other, rate=f"{6 + number}/{LONG}")
        daemon.reload()
        assert statuses(daemon, 2) == [200, 429]


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_retry_after_is_true(start, apps, algorithm):
    daemon = start(limited(apps("a"), algorithm=algorithm, rate="2/2s"))
    refusal = wait_until(lambda: (answer := fetch(daemon.address)).status == 429 and answer)
    due = time.monotonic() + int(refusal["Retry-After"])
    assert refusal["Retry-After"] in ("1", "2")
    wait_until(lambda: time.monotonic() >= due)
    assert fetch(daemon.address).status == 200


def test_a_leaky_bucket_spaces_work_and_refuses_past_its_burst(start, apps):
    app, = apps("a")
    times = []
    app.answer = lambda request: times.append(time.monotonic()) or http_answer()
    daemon = start(limited([app], algorithm="leaky_bucket", rate="2/s", burst=3))
    began = time.monotonic()
    with concurrent.futures.ThreadPoolExecutor(6) as pool:
        found = sorted(pool.map(lambda _: fetch(daemon.address).status, range(6)))
    assert found == [200] * 4 + [429] * 2
    assert all(moment - began >= 0.5 * turn for turn, moment in enumerate(times))


def test_the_queue_keeps_order_and_a_client_that_leaves_gives_up_its_place(start, apps, own):
    app, = apps("a")
    daemon = start(limited([app], rate="1/h", on_excess="queue", max_wait="210m"))
    fetch(daemon.address, "/0")

    def join(number, waiting):
        client = own(connect(daemon.address))
        client.sendall(request_bytes(f"/{number}"))
        wait_until(lambda: limit_stats(daemon)["waiting"] == waiting)
        return client
    clients = [join(number, number) for number in (1, 2, 3)]
    assert fetch(daemon.address).status == 429
    clients.pop(1).close()
    wait_until(lambda: limit_stats(daemon)["waiting"] == 2)
    clients.append(join(4, 3))
    for client in clients:
        assert not has_input(client)
        assert daemon.command("limit", "each", "reset", "global").stdout == "reset\n"
        assert read_response(client).status == 200
    assert [each.target for each in app.requests] == ["/0", "/1", "/3", "/4"]


def test_connections_queue_too_and_a_faster_rate_lets_them_in(start, greeters, own):
    config = one_pool(greeters("a"), {"limits": "each"})
    config["limits"] = {"each": {"rate": "1/h", "key": "global", "on_excess": "queue",
                                 "max_wait": "24h", "max_queue": 2}}
    daemon = start(config)
    assert greet(daemon.address) == "a"
    stayer, leaver = own(connect(daemon.address)), connect(daemon.address)
    wait_until(lambda: limit_stats(daemon)["waiting"] == 2)
    assert greet(daemon.address) is None
    leaver.close()
    wait_until(lambda: limit_stats(daemon)["waiting"] == 1)
    daemon.config["limits"]["each"]["rate"] = "100/s"
    daemon.reload()
    assert read_line(stayer) == "a"


@pytest.mark.parametrize("on_excess", ["reject", "queue"])
def test_work_in_flight_is_capped_for_each_key_across_a_reload(start, own, on_excess):
    backend = own(ManualServer())
    daemon = start(limited([backend], max_in_flight=1, key="header:X-User", on_excess=on_excess))

    def send(user):
        client = own(connect(daemon.address))
        client.sendall(request_bytes(f"/{user}", headers={"X-User": user}))
        return client
    first = send("a")
    upstream = own(backend.accept())
    daemon.reload()
    second = send("a")
    if on_excess == "reject":
        assert read_response(second).status == 429
    send("b")
    assert read_request(own(backend.accept())).target == "/b"
    upstream.sendall(http_answer(headers={"Connection": "close"}))
    read_response(first)
    if on_excess == "reject":
        send("a")
    assert read_request(own(backend.accept())).target == "/a"


@pytest.mark.parametrize("size", [10, 1 << 20], ids=["copied", "spliced"])
def test_a_client_that_has_its_answer_is_no_longer_in_flight(start, own, apps, size):
    app, = apps("a")
    app.answer = lambda request: http_answer(body="x" * size)
    daemon = start(limited([app], max_in_flight=1), **lagging())
    clients = [own(connect(daemon.address)) for _ in range(4)]  # some on different workers
    assert [ask(client).status for client in clients * 2] == [200] * 8


def test_a_request_that_fails_gives_its_place_back(start, apps):
    app, = apps("a")
    app.answer = lambda request: None
    daemon = start(limited([app], max_in_flight=1))
    assert statuses(daemon, 2) == [502, 502]


def test_an_upload_that_outlasts_its_answer_is_still_in_flight(start, own):
    backend = own(ManualServer())
    daemon = start(limited([backend], max_in_flight=1))
    client = own(connect(daemon.address))
    client.sendall(b"PUT / HTTP/1.1\r\nHost: test\r\nContent-Length: 200000\r\n\r\na")
    own(backend.accept()).sendall(http_answer())
    assert read_response(client).status == 200
    assert fetch(daemon.address).status == 429


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_a_refusal_by_one_limit_does_not_use_up_another(start, apps, algorithm):
    config = limited(apps("a"), algorithm=algorithm, rate=f"3/{LONG}")
    config["limits"]["strict"] = {"rate": "1/h", "key": "global"}
    config["listeners"]["web"]["routes"] = [{"match": {"path": "/strict"}, "limits": "strict"}]
    daemon = start(config)
    assert statuses(daemon, 5, "/strict") == [200] + [429] * 4
    assert statuses(daemon, 3) == [200, 200, 429]


def test_ratelimit_headers_count_down(start, apps):
    daemon = start(limited(apps("a"), rate="2/h", headers=True))
    answers = [fetch(daemon.address) for _ in range(3)]
    assert [each["RateLimit-Remaining"] for each in answers] == ["1", "0", "0"]
    assert answers[0]["RateLimit-Policy"] == '"each";q=2;w=3600'
    assert answers[2]["RateLimit"] == f'"each";r=0;t={answers[2]["Retry-After"]}'


@pytest.mark.parametrize("rate, quota, window", [
    ("10/100ms", 100, 1), ("1/1ms", 1000, 1), ("2/300ms", 20, 3), ("1/1500ms", 2, 3)])
def test_ratelimit_headers_tell_the_true_rate_in_whole_seconds(start, apps, rate, quota, window):
    answer = fetch(start(limited(apps("a"), rate=rate, headers=True)).address)
    assert answer["RateLimit-Policy"] == f'"each";q={quota};w={window}'
    assert answer["RateLimit-Limit"] == str(quota)


def test_a_dry_run_counts_and_logs_and_an_exempt_network_is_not_counted(start, apps):
    daemon = start(limited(apps("a"), rate="1/h", dry_run=True, exempt="127.0.0.9"))
    assert statuses(daemon, 3) + statuses(daemon, 3, source="127.0.0.9") == [200] * 6
    assert (limit_stats(daemon)["dry_run_rejected"], limit_stats(daemon)["rejected"]) == (2, 0)
    daemon.wait_for_log("would have refused global")


def test_the_keys_refused_most_are_shown_and_can_be_reset(start, apps):
    daemon = start(limited(apps("a"), rate="1/h", key="header:X-API-Key"))
    statuses(daemon, 3, source="127.0.0.9")
    statuses(daemon, 5, headers={"X-API-Key": "secret"})
    rows = [line.split() for line in daemon.command("limit", "each", "top").stdout.splitlines()[1:]]
    assert rows[1] == ["2", "127.0.0.9"] and rows[0][0] == "4" and rows[0][1].startswith("#")
    for _, key in rows:
        assert daemon.command("limit", "each", "reset", key).returncode == 0
    assert statuses(daemon, 1, source="127.0.0.9") == [200]
    assert statuses(daemon, 1, headers={"X-API-Key": "secret"}) == [200]
    assert "did you mean 'each'" in daemon.command("limit", "eech", "top").stderr


@pytest.mark.parametrize("algorithm", [*ALGORITHMS, "leaky_bucket"])
def test_load_and_reloads_never_get_past_what_is_promised(start, own, folder, algorithm):
    """Checks only the upper bound. How near the rate comes depends on the machine, so
    scripts/bench measures that."""
    burst = {"burst": 50} if "bucket" in algorithm else {}
    config = limited([own(Nginx(folder))], algorithm=algorithm, rate="200/s", **burst)
    daemon = start({**config, "workers": 4})
    began = time.time()
    load = own(Wrk(daemon.address, connections=64))
    for turn in range(1, 4):
        wait_until(lambda: time.time() - began > turn)
        daemon.reload()
    # A leaky bucket never makes up for a stall of the machine, so it gets time to outweigh one.
    wait_until(lambda: limit_stats(daemon)["admitted"] > 400 / 3 * (time.time() - began))
    load.stop()
    found = limit_stats(daemon)
    seconds = time.time() - began
    allowed = {"token_bucket": 50 + 200 * seconds, "leaky_bucket": 1 + 200 * seconds,
               "fixed_window": 200 * (int(began + seconds) - int(began) + 1),
               "sliding_window": 200 * (seconds // 0.9 + 1),
               "sliding_log": 200 * (seconds // 1 + 1)}
    assert 400 < found["admitted"] <= allowed[algorithm] and found["rejected"] > 0


def test_retry_after_is_the_longest_wait_of_all_limits(start, apps):
    config = limited(apps("a"), rate="1/m")
    config["limits"]["hourly"] = {"rate": "1/h", "key": "global"}
    config["listeners"]["web"]["limits"] = ["each", "hourly"]
    daemon = start(config)
    assert int([fetch(daemon.address) for _ in range(2)][1]["Retry-After"]) > 3500


def test_a_dry_run_tells_queueing_from_refusing(start, apps):
    daemon = start(limited(apps("a"), algorithm="leaky_bucket", rate="1/h", burst=3, dry_run=True))
    statuses(daemon, 6)
    assert (limit_stats(daemon)["queued"], limit_stats(daemon)["dry_run_rejected"]) == (3, 2)
