"""Which route takes a request, and what it does with it."""
import collections

import pytest

from harness.cases import assert_cases
from harness.daemon import evenkeel
from harness.net import connect
from harness.servers import ManualServer
from harness.web import ask, fetch, pool_each, read_response, request_bytes, web

MATCHES = {
    "host": {"host": "a.example.com"},
    "wildcard": {"host": "*.example.com"},
    "exact": {"path": "/exact"},
    "star": {"path": "/users/*/posts"},
    "below": {"path": "/v1/**", "method": ["GET", "PUT"]},
    "header": {"header": {"X-Beta": "1"}},
    "query": {"query": {"v": "a b"}},
    "regex": {"path_regex": r"\.png$"},
    "client": {"client": "127.0.0.9/32"},
}


def test_the_first_match_wins_on_the_normalised_request(start):
    routes = [{"match": match, "respond": {"body": name}} for name, match in MATCHES.items()]
    daemon = start(pool_each([], routes))
    for target, options, expected in [
        ("/exact", {"headers": {"Host": "A.Example.com.:8080"}}, "host"),
        ("/", {"headers": {"Host": "b.c.example.com"}}, "wildcard"),
        ("/", {"headers": {"Host": "example.com"}}, None),
        ("/x/..//%65xact?q", {}, "exact"),
        ("/exact/more", {}, None),
        ("/users/7/posts", {}, "star"),
        ("/users/7/8/posts", {}, None),
        ("/v1", {}, "below"),
        ("/v1/a/b.png", {"method": "PUT"}, "below"),
        ("/v1/a/b.png", {"method": "POST"}, "regex"),
        ("/v10", {}, None),
        ("/", {"headers": {"x-beta": "1"}}, "header"),
        ("/?x=1&v=a%20b", {}, "query"),
        ("/", {"source": "127.0.0.9"}, "client"),
    ]:
        response = fetch(daemon.address, target, **options)
        assert (response.text if response.status != 404 else None) == expected, (target, options)


def test_check_warns_of_a_route_that_can_never_match(start):
    daemon = start(pool_each([], [{"match": {"path": path}, "respond": {}}
                                  for path in ["/a/**", "/a/b"]]))
    assert "can never match" in evenkeel("check", "-c", daemon.path).stderr


def test_a_split_follows_its_weights_and_passes_over_a_pool_that_is_down(start, apps):
    a, b = apps("ab")
    config = pool_each([a, b], [{"split": {"a": 3, "b": 1}}])
    config["pools"]["a"]["max_idle"] = 0
    daemon = start(config)
    assert collections.Counter(fetch(daemon.address).text for _ in range(40)) == {"a": 30, "b": 10}
    a.stop()
    assert {fetch(daemon.address).text for _ in range(8)} == {"b"}


def test_a_split_key_keeps_users_on_their_side_as_the_canary_grows(start, apps):
    route = {"split": {"a": 9, "b": 1}, "split_key": "cookie:id"}
    daemon = start(pool_each(apps("ab"), [route]))

    def on_canary():
        with connect(daemon.address) as client:
            return {n for n in range(300)
                    if ask(client, headers={"Cookie": f"x=1; id={n}"}).text == "b"}
    few = on_canary()
    assert 10 < len(few) < 55 and on_canary() == few
    route["split"]["b"] = 9
    daemon.reload()
    assert few < on_canary()


@pytest.mark.parametrize("route, status, location", [
    ({"redirect": {"scheme": "https", "status": 308}}, 308, "https://old/v1/a?b"),
    ({"redirect": {"host": "new:81"}}, 302, "http://new:81/v1/a?b"),
    ({"redirect": "https://example.com/x"}, 302, "https://example.com/x"),
    ({"redirect": {}, "replace_prefix": {"from": "/v1", "to": "/v2"}}, 302, "http://old:80/v2/a?b"),
])
def test_a_redirect_keeps_what_it_does_not_change(start, route, status, location):
    response = fetch(start(pool_each([], [route])).address, "/v1/a?b", headers={"Host": "old:80"})
    assert (response.status, response["Location"]) == (status, location)


def test_replace_prefix_keeps_the_bytes_of_the_rest(start, apps):
    app, = apps("a")
    daemon = start(web([app], {"routes": [{"replace_prefix": {"from": "/v1", "to": "/"}}]}))
    for target in ["/v1", "/v1/a%2Fb?c=%20", "/%761/a", "/v10"]:
        fetch(daemon.address, target)
    assert [each.target for each in app.requests] == ["/", "/a%2Fb?c=%20", "/a", "/v10"]


def test_the_header_edits_of_listener_and_route_add_up(start, apps):
    app, = apps("a")
    daemon = start(web([app], {
        "request_headers": {"set": {"X-Env": "prod", "X-Tier": "outer"}, "remove": "X-Debug"},
        "response_headers": {"add": {"Vary": "a"}},
        "routes": [{"request_headers": {"set": {"X-Tier": "inner"}},
                    "response_headers": {"add": {"Vary": "b"}}}]}))
    response = fetch(daemon.address, headers={"x-env": "forged", "X-DEBUG": "1"})
    request, = app.requests
    assert (request["X-Env"], request["X-Tier"], request["X-Debug"]) == ("prod", "inner", None)
    assert response.all("Vary") == ["a", "b"]


def test_max_body_holds_for_sized_and_chunked_bodies(start, apps):
    app, = apps("a")
    daemon = start(web([app], {"max_body": 10, "routes": [
        {"match": {"path": "/big"}, "max_body": "off"}]}))
    assert [fetch(daemon.address, path, "POST", body=bytes(size)).status
            for path, size in [("/", 10), ("/", 11), ("/big", 11)]] == [200, 413, 200]
    with connect(daemon.address) as client:
        client.sendall(request_bytes("/", "POST", {"Transfer-Encoding": "chunked"}))
        client.sendall(b"6\r\nabcdef\r\n" * 2 + b"0\r\n\r\n")
        assert read_response(client).status == 413
    assert len(app.requests) == 2


def test_a_route_has_its_own_timeout_and_error_page(start, own, folder):
    (folder / "late.html").write_text("<p>late")
    daemon = start(web([own(ManualServer())], {"routes": [
        {"timeouts": {"response": "20ms"}, "error_pages": {504: "late.html"}}]}))
    response = fetch(daemon.address)
    assert (response.status, response.text) == (504, "<p>late")
    assert response["Content-Type"].startswith("text/html")


@pytest.mark.parametrize("hash_key, request_for", [
    ("host", lambda key: {"headers": {"Host": key}}),
    ("path", lambda key: {"target": key}),
    ("uri", lambda key: {"target": key}),
    ("header:X-User", lambda key: {"headers": {"x-user": key}}),
    ("cookie:id", lambda key: {"headers": {"Cookie": f"a=b; id={key}"}}),
    ("query:id", lambda key: {"target": f"/?id={key}"}),
])
def test_requests_go_where_where_says(start, apps, hash_key, request_for):
    daemon = start(web(apps("abc"), balance="ketama", hash_key=hash_key))
    keys = [f"{'/' if hash_key in ('path', 'uri') else ''}Key{n}" for n in range(20)]
    said = evenkeel("where", "-c", daemon.path, "app", *keys).stdout.splitlines()
    assert said == [f"{key}\t{fetch(daemon.address, **request_for(key)).text}" for key in keys]


def test_requests_without_the_key_are_spread(start, apps):
    daemon = start(web(apps("abc"), balance="jump", hash_key="header:X-User"))
    assert {fetch(daemon.address).text for _ in range(90)} == set("abc")


def test_a_limit_counts_requests_by_key_or_else_by_address(start, apps):
    config = web(apps("a"), {"limits": "each"})
    config["limits"] = {"each": {"rate": "1/h", "key": "header:X-Key"}}
    daemon = start(config)
    with connect(daemon.address) as client:
        answers = []

        def status_for(headers):
            answers.append(ask(client, headers=headers))
            return answers[-1].status
        assert_cases(status_for, {
            "one key": ({"X-Key": 1}, 200),
            "another key": ({"X-Key": 2}, 200),
            "no key": ({}, 200),
            "the first key again": ({"X-Key": 1}, 429),
            "no key again": ({}, 429)})
    assert 3500 < int(answers[-1]["Retry-After"]) <= 3600
    assert fetch(daemon.address, source="127.0.0.9").status == 200


def test_a_sticky_cookie_holds_until_its_backend_is_gone(start, apps):
    a, b = apps("ab")
    daemon = start(web([a, b], sticky={"cookie": "route"}))
    cookie = fetch(daemon.address)["Set-Cookie"].split(";")[0]
    assert cookie.startswith("route=") and str(a.port) not in cookie
    again = [fetch(daemon.address, headers={"Cookie": cookie}) for _ in range(4)]
    assert {(each.text, each["Set-Cookie"]) for each in again} == {("a", None)}
    daemon.pool["backends"] = [b.entry()]
    daemon.reload()
    moved = fetch(daemon.address, headers={"Cookie": cookie})
    assert moved.text == "b" and cookie not in moved["Set-Cookie"]


def test_a_split_stops_trying_a_pool_that_real_traffic_finds_dead(start, apps):
    a, b = apps("ab")
    a.stop()
    daemon = start(pool_each([a, b], [{"split": {"a": 1, "b": 1}}]))
    assert {fetch(daemon.address).text for _ in range(60)} == {"b"}
    assert daemon.backends("a")["a"]["picks"] < 10


def test_no_spelling_and_no_trailer_gets_round_a_header_edit(start, apps):
    app, = apps("a")
    daemon = start(web([app],
                       {"request_headers": {"set": {"X-User": "guest"}, "remove": "X-Admin"}}))
    with connect(daemon.address) as client:
        client.sendall(request_bytes("/", "POST",
                                     {"X_User": "root", "Transfer-Encoding": "chunked"})
                       + b"0\r\nX-Admin: 1\r\nX-User: root\r\nSum: 1\r\n\r\n")
        read_response(client)
    request, = app.requests
    assert (request["X_User"], request["X-User"], request.trailers) == (None, "guest",
                                                                        [("Sum", "1")])


def test_a_lifetime_for_a_route_is_not_given_to_its_errors(start, apps):
    app, = apps("a")
    lifetime = {"set": {"Cache-Control": "max-age=600"}}
    daemon = start(web([app], {"response_headers": {"set": {"X-Site": "shop"}}, "routes": [
        {"match": {"path": "/listed"}, "response_headers": {**lifetime, "status": ["2xx", 304]}},
        {"response_headers": lifetime}]}))

    def edits_of(path):
        response = fetch(daemon.address, path)
        return response.status, response["Cache-Control"], response["X-Site"]
    assert edits_of("/listed") == edits_of("/any") == (200, "max-age=600", "shop")
    app.always(404)
    assert edits_of("/listed") == (404, None, "shop")
    assert edits_of("/any") == (404, "max-age=600", "shop")
    app.answer = lambda request: None
    assert edits_of("/any") == (502, "no-store", "shop")
