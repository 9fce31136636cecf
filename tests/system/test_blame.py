"""Passive health checks count a failure against a backend only if its peers do better."""
import concurrent.futures
import contextlib
import itertools
import random
import threading

import pytest

from harness.calls import Caller, GrpcServer, Status
from harness.net import wait_until
from harness.servers import http_answer
from harness.web import fetch, pool_each, shares, statuses, web

FOR_GOOD = {"backoff": "1h", "max_backoff": "1h", "outlier_time": "1h"}
STICKY = {"sticky": {"cookie": "route"}}
PLACEMENTS = {
    "in turn": {},
    "sticky": STICKY,
    "hashed by path": {"balance": "ketama", "hash_key": "path"},
    "hashed by client": {"balance": "rendezvous"},
}
FAULTS = {
    "503": lambda: http_answer(503),
    "500": lambda: http_answer(500),
    "close": lambda: None,
    "malformed": lambda: b"nonsense\r\n\r\n",
}


class User:
    """A client that keeps its cookies, and counts how many were set."""

    def __init__(self, daemon):
        self.address = daemon.address
        self.cookies = {}
        self.cookies_set = 0

    def ask(self, target="/", method="GET"):
        sent = "; ".join(f"{name}={value}" for name, value in self.cookies.items() if value)
        response = fetch(self.address, target, method, headers={"Cookie": sent} if sent else {})
        for field in response.all("Set-Cookie"):
            name, value = field.split(";")[0].split("=")
            self.cookies[name] = value
            self.cookies_set += 1
        return response


def fail_under_bad(servers, fault):
    for app in servers:
        app.answer = lambda request, name=app.name: (
            fault() if request.target.startswith("/bad") else http_answer(body=name))


def named(servers, name):
    return next(app for app in servers if app.name == name)


def taken_out(daemon):
    """Names the backends that have been down at any time, and not only those that are now."""
    return {event["message"].split()[1].split("/")[1] for event in daemon.stats()["events"]
            if " is down" in event["message"]}


@pytest.fixture
def site(start, apps):
    def start_site(names="abc", **pool):
        servers = apps(names)
        daemon = start(web(servers, passive_health=FOR_GOOD, **pool))
        return daemon, servers, User(daemon)
    return start_site


@pytest.mark.parametrize("placement, fault", [
    ("in turn", "503"), ("in turn", "close"), ("sticky", "503"), ("sticky", "500"),
    ("sticky", "close"), ("sticky", "malformed"), ("hashed by path", "503"),
    ("hashed by path", "500"), ("hashed by client", "503")])
def test_a_url_that_fails_everywhere_takes_no_backend_out(site, placement, fault):
    daemon, servers, user = site(**PLACEMENTS[placement])
    fail_under_bad(servers, FAULTS[fault])
    user.ask()
    user.ask("/bad")
    shares(daemon, 45)  # Outlier detection needs this many results from the peers.
    assert all(user.ask("/bad").status >= 500 for _ in range(14))
    assert taken_out(daemon) == set() and user.cookies_set <= 1


@pytest.mark.parametrize("method, target, pool", [
    pytest.param("POST", "/bad", {}, id="a POST, which is not retried"),
    pytest.param("GET", "/bad", {"retry_on": 503}, id="a GET that is retried"),
    pytest.param("GET", "/bad?time={}", {}, id="a new query each time"),
    pytest.param("GET", "/bad/{}/report", {}, id="a new id each time"),
])
def test_a_sticky_user_who_repeats_a_bad_request_is_not_moved(site, method, target, pool):
    daemon, servers, user = site(**STICKY, **pool)
    fail_under_bad(servers, FAULTS["503"])
    home = user.ask().text
    for number in range(12):
        assert user.ask(target.format(number), method).status == 503
    assert (user.ask().text, user.cookies_set, taken_out(daemon)) == (home, 1, set())


def test_one_bad_id_among_good_ones_takes_no_backend_out(site):
    daemon, servers, user = site(**STICKY)
    for app in servers:
        app.answer = lambda request: http_answer(503 if request.target == "/item/13" else 200)
    user.ask()
    for number in range(20, 26):
        user.ask("/item/13")
        user.ask("/item/13")
        user.ask("/item/13")
        assert fetch(daemon.address, f"/item/{number}").status == 200
    assert (user.cookies_set, taken_out(daemon)) == (1, set())


@pytest.mark.parametrize("placement", ["in turn", "sticky"])
def test_a_url_that_times_out_everywhere_takes_no_backend_out(site, placement):
    daemon, servers, user = site("ab", **PLACEMENTS[placement])
    is_over = threading.Event()
    fail_under_bad(servers, lambda: is_over.wait() and None)
    daemon.config["listeners"]["web"]["routes"] = [
        {"match": {"path": "/bad"}, "pool": "app", "timeouts": {"response": "30ms"}}]
    daemon.reload()
    with contextlib.ExitStack() as stack:
        stack.callback(is_over.set)
        user.ask()
        assert [user.ask("/bad").status for _ in range(8)] == [504] * 8
    assert taken_out(daemon) == set()


def test_a_url_that_often_fails_everywhere_takes_no_backend_out(site):
    daemon, servers, _ = site()
    draws = random.Random(1)
    turns = itertools.chain([503, 200] * 9, iter(lambda: draws.choice([200, 503]), None))
    for app in servers:
        app.answer = lambda request: http_answer(next(turns))
    shares(daemon, 300)
    assert taken_out(daemon) == set()


def test_an_outage_of_every_url_and_backend_takes_none_out(site):
    daemon, servers, user = site()
    for app in servers:
        app.always(503)
    for word in itertools.product("abcde", repeat=2):
        user.ask("/" + "".join(word))
    assert taken_out(daemon) == set()


def test_a_call_that_is_unavailable_everywhere_takes_no_server_out(start, own):
    daemon = start(web([own(GrpcServer(name)) for name in "ab"], protocol="http2",
                       passive_health=FOR_GOOD))
    caller = own(Caller(daemon.address))
    assert {caller.status_of("Fail", b"UNAVAILABLE") for _ in range(20)} == {Status.UNAVAILABLE}
    assert taken_out(daemon) == set()


TARGETS = {
    "one URL": lambda number: "/",
    "new ids": lambda number: f"/item/{number}",
    "new pages": lambda number: "/" + "x" * (number + 1),
}


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("placement", ["in turn", "sticky", "hashed by client"])
def test_a_broken_backend_leaves_after_three_failures(site, placement, target):
    daemon, servers, user = site(**PLACEMENTS[placement])
    broken = named(servers, user.ask().text)
    broken.always(503)
    assert [user.ask(TARGETS[target](number)).status for number in range(15)].count(503) == 3
    assert taken_out(daemon) == {broken.name}


@pytest.mark.parametrize("target", TARGETS)
def test_an_outlier_with_one_sticky_user_leaves_after_eight_failures(site, target):
    daemon, servers, user = site(**STICKY)
    broken = named(servers, user.ask().text)
    broken.answer = lambda request: http_answer(500 if request["Cookie"] else 200)
    statuses = [user.ask(TARGETS[target](0)).status]
    shares(daemon, 45)
    statuses += [user.ask(TARGETS[target](number)).status for number in range(1, 12)]
    assert statuses == [500] * 8 + [200] * 4 and taken_out(daemon) == {broken.name}


def test_a_sticky_user_leaves_a_broken_backend_with_the_first_answer_of_another(site):
    _, servers, user = site(**STICKY)
    named(servers, user.ask().text).always(503)
    assert [user.ask().status for _ in range(3)] == [503] * 3
    new_home = user.ask().text
    assert user.cookies_set == 2 and {user.ask().text for _ in range(4)} == {new_home}


def test_broken_backends_do_not_excuse_each_other(site):
    daemon, (a, b, _), user = site()
    a.always(503)
    b.always(503)
    assert [user.ask().status for _ in range(20)].count(503) == 6
    assert taken_out(daemon) == {"a", "b"}


def test_a_bad_url_does_not_hide_a_broken_backend(site):
    daemon, servers, user = site()
    fail_under_bad(servers, FAULTS["503"])
    for _ in range(12):
        user.ask("/bad")
    servers[0].always(503)
    assert [user.ask().status for _ in range(20)].count(503) == 3
    assert taken_out(daemon) == {"a"}


def test_the_only_backend_gives_way_to_its_fallback_only_when_that_does_better(start, apps):
    a, b = apps("ab")
    fail_under_bad([a, b], FAULTS["503"])
    config = pool_each([a, b], [{"pool": "a"}])
    config["pools"]["a"].update(fallback_pool="b", passive_health=FOR_GOOD)
    user = User(start(config))
    assert [user.ask("/bad").status for _ in range(10)] + [user.ask().text] == [503] * 10 + ["a"]
    a.always(503)
    assert [user.ask().text for _ in range(6)] == ["a"] * 3 + ["b"] * 3


def test_a_split_passes_over_a_pool_only_when_another_does_better(start, apps):
    servers = apps("ab")
    fail_under_bad(servers, FAULTS["503"])
    config = pool_each(servers, [{"split": {"a": 1, "b": 1}}])
    for pool in config["pools"].values():
        pool.update(STICKY, passive_health=FOR_GOOD)
    user = User(start(config))
    home = user.ask().text
    assert [user.ask("/bad").status for _ in range(10)] == [503] * 10
    assert (user.ask().text, user.cookies_set) == (home, 1)
    named(servers, home).always(503)
    assert [user.ask().status for _ in range(8)] == [503] * 3 + [200] * 5


def with_standby(kind, main, spare, **pool):
    config = web(main, passive_health=FOR_GOOD, **pool)
    if kind == "backup":
        config["pools"]["app"]["backends"].append(spare.entry(backup=True))
    else:
        config["pools"]["app"]["fallback_pool"] = "spare"
        config["pools"]["spare"] = {"backends": [spare.entry()]}
    return config


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("placement", ["in turn", "sticky", "hashed by path"])
@pytest.mark.parametrize("kind", ["backup", "fallback pool"])
def test_a_standby_takes_over_when_all_the_others_fail_alike(start, apps, kind, placement, target):
    *main, spare = apps("abcz")
    user = User(start(with_standby(kind, main, spare, **PLACEMENTS[placement])))
    for app in main:
        app.always(503)
    answers = [user.ask(TARGETS[target](number)).text for number in range(30)]
    assert answers[-10:] == ["z"] * 10


@pytest.mark.parametrize("kind", ["backup", "fallback pool"])
def test_a_url_that_a_standby_fails_too_takes_no_backend_out(start, apps, kind):
    *main, spare = servers = apps("abz")
    fail_under_bad(servers, FAULTS["503"])
    daemon = start(with_standby(kind, main, spare))
    assert statuses(daemon, 30, "/bad") == [503] * 30
    assert taken_out(daemon) == set() and len(spare.requests) <= 3


@pytest.mark.parametrize("names", ["az", "abz"])
def test_backends_that_hang_give_way_to_a_maintenance_page(start, apps, names):
    *main, spare = apps(names)
    spare.always(503)
    is_over = threading.Event()
    for app in main:
        app.answer = lambda request: is_over.wait() and None
    daemon = start(with_standby("fallback pool", main, spare, timeouts={"response": "30ms"}))
    with contextlib.ExitStack() as stack:
        stack.callback(is_over.set)
        assert statuses(daemon, 16)[-6:] == [503] * 6


@pytest.mark.parametrize("names", ["az", "abz"])
def test_a_standby_takes_over_from_backends_that_hang_with_a_queue(start, apps, names):
    *main, spare = apps(names)
    is_over = threading.Event()
    for app in main:
        app.answer = lambda request: is_over.wait() and None
    config = with_standby("backup", main, spare, timeouts={"response": "50ms"})
    for entry in config["pools"]["app"]["backends"][:-1]:
        entry["max_connections"] = 1
    daemon = start(config)

    def keep_asking():
        while not is_over.is_set():
            fetch(daemon.address)
    with concurrent.futures.ThreadPoolExecutor(6) as clients, contextlib.ExitStack() as stack:
        stack.callback(is_over.set)
        for _ in range(6):
            clients.submit(keep_asking)
        wait_until(lambda: taken_out(daemon) == {app.name for app in main})


def sticky_split(pools):
    config = web([], {"routes": [{"split": {name: 1 for name in pools}}]})
    del config["listeners"]["web"]["pool"]
    config["pools"] = {name: {"backends": [app.entry() for app in servers], **STICKY,
                              "passive_health": FOR_GOOD} for name, servers in pools.items()}
    return config


@pytest.mark.parametrize("target", TARGETS)
def test_a_sticky_user_leaves_a_pool_of_a_split_whose_backends_all_fail(start, apps, target):
    *broken, spare = apps("abcz")
    daemon = start(sticky_split({"first": broken, "second": [spare]}))
    user, = (user for user in [User(daemon), User(daemon)] if user.ask().text != "z")
    for app in broken:
        app.always(503)
    answers = [user.ask(TARGETS[target](number)).text for number in range(30)]
    assert answers[-10:] == ["z"] * 10


def test_a_bad_url_moves_nobody_between_the_pools_of_a_split(start, apps):
    a, b, z = servers = apps("abz")
    fail_under_bad(servers, FAULTS["503"])
    daemon = start(sticky_split({"first": [a, b], "second": [z]}))
    users = {user.ask().text: user for user in [User(daemon) for _ in range(4)]}
    for home in "aaa" + "ba" * 6:
        assert users[home].ask("/bad").status == 503
    assert [users[home].ask().text for home in "ab"] == ["a", "b"] and taken_out(daemon) == set()


def test_trials_of_a_url_that_fails_everywhere_still_back_off(start, apps):
    a, spare = apps("az")
    config = with_standby("fallback pool", [a], spare)
    config["pools"]["app"]["passive_health"] = {"backoff": "100ms", "max_backoff": "1h"}
    daemon = start(config)
    a.always(502)
    wait_until(lambda: statuses(daemon, 1) == [200])
    spare.always(503)
    wait_until(lambda: statuses(daemon, 1) == [503])
    wait_until(lambda: statuses(daemon, 1) == [502])
    assert 503 in statuses(daemon, 10)
