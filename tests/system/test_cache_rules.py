"""Rules of RFC 9111 on ages, and on what takes an object out of the cache."""
import pytest

from harness.cache import FRESH, STALE
from harness.web import fetch


def is_hit(daemon, target="/"):
    return "; hit" in fetch(daemon.address, target)["Cache-Status"]


AGES = {
    "a list": ({"Age": "0, 0"}, 0),
    "a list with a smaller first member": ({"Age": "100, 7200"}, 100),
    "two fields": ({"Age": 100, "age": 7200}, 100),
    "a word": ({"Age": "old"}, 0),
    "a word and then a number": ({"Age": "old, 7200"}, 0),
    "a negative number": ({"Age": -7200}, 0),
    "a fraction": ({"Age": "7200.0"}, 0),
}


@pytest.mark.parametrize("headers, age", AGES.values(), ids=AGES)
def test_the_first_age_counts_if_it_is_a_number(edge, origin, headers, age):
    origin.headers = {**FRESH, **headers}
    fetch(edge.address)
    hit = fetch(edge.address)
    assert hit.text == "1" and age <= int(hit["Age"]) < age + 100


@pytest.mark.parametrize("age", ["7200, 0", "9" * 30], ids=["first in a list", "too large"])
def test_an_age_past_the_lifetime_is_stale(edge, origin, age):
    origin.headers = {**FRESH, "Age": age}
    assert [is_hit(edge), is_hit(edge)] == [False, False]


def is_invalidated(edge, origin, headers, target):
    fetch(edge.address, target)
    origin.headers = headers
    fetch(edge.address, "/c/d/form?step=/1", "POST")
    return not is_hit(edge, target)


REFERENCES = {
    "a dot": ("./e", "/c/d/e"),
    "a query": ("?p=2", "/c/d/form?p=2"),
    "two dots": ("../e#top", "/c/e"),
    "dots in a whole path": ("/c/./d/../e", "/c/e"),
    "no scheme": ("//test/e", "/e"),
    "dots in a whole URL": ("HTTP://Test:80/c/../e", "/e"),
    "as it is written": ("e?name='x'", "/c/d/e?name='x'"),
    "as a browser spells it": ("e?name='x'", "/c/d/e?name=%27x%27"),
}


@pytest.mark.parametrize("reference, target", REFERENCES.values(), ids=REFERENCES)
def test_a_post_invalidates_the_url_that_location_resolves_to(edge, origin, reference, target):
    assert is_invalidated(edge, origin, {"Location": reference}, target)


def test_content_location_is_resolved_too(edge, origin):
    assert is_invalidated(edge, origin, {"Content-Location": "./e"}, "/c/d/e")


@pytest.mark.parametrize("reference", ["//other/e", "//test:81/e", "https://test/e"],
                         ids=["host", "port", "scheme"])
def test_a_reference_to_another_site_invalidates_nothing(edge, origin, reference):
    assert not is_invalidated(edge, origin, {"Location": reference}, "/e")


USERS = {"authorization": {"Authorization": "Bearer a"}, "cookie": {"Cookie": "user=a"}}
RELOAD = {"Cache-Control": "no-cache"}
PERSONAL_ANSWERS = {
    "private": (200, {"Cache-Control": "private"}),
    "a new cookie": (200, {**FRESH, "Set-Cookie": "user=b"}),
    "a refusal": (403, {}),
    "a redirect": (302, {"Location": "/login"}),
    "storable but never fresh": (200, {"Cache-Control": "max-age=0, must-revalidate",
                                       "ETag": '"mine"'}),
    "unmodified but private": (200, {"Cache-Control": "private", "ETag": '"v"'}),
}


@pytest.mark.parametrize("user", USERS.values(), ids=USERS)
@pytest.mark.parametrize("answer", PERSONAL_ANSWERS.values(), ids=PERSONAL_ANSWERS)
def test_one_users_reload_leaves_a_fresh_object_to_the_others(edge, origin, user, answer):
    origin.headers = {**FRESH, "ETag": '"v"'}
    fetch(edge.address)
    origin.status, origin.headers = answer
    assert fetch(edge.address, headers={**RELOAD, **user}).status == origin.status
    hit = fetch(edge.address)
    assert (hit.text, hit["Cache-Control"], len(origin.requests)) == ("1", "max-age=3600", 2)


def test_a_users_answer_that_varies_by_cookie_leaves_the_fresh_object(edge, origin):
    fetch(edge.address)
    origin.headers = {**FRESH, "Vary": "Cookie"}
    assert fetch(edge.address, headers={**RELOAD, **USERS["cookie"]}).text == "2"
    assert fetch(edge.address).text == "1"


def test_a_users_reload_still_brings_in_a_new_public_object(edge, origin):
    origin.headers = {"Cache-Control": "public, max-age=3600"}
    fetch(edge.address)
    fetch(edge.address, headers={**RELOAD, **USERS["authorization"]})
    assert fetch(edge.address).text == "2"


def test_an_anonymous_reload_that_finds_a_page_withdrawn_drops_it(edge, origin):
    fetch(edge.address)
    origin.status, origin.headers = 404, {}
    fetch(edge.address, headers=RELOAD)
    assert fetch(edge.address).status == 404


@pytest.mark.parametrize("answer, later", [
    pytest.param((200, FRESH), 200, id="not marked public"),
    pytest.param((401, {}), 200, id="bad credentials"),
    pytest.param((404, {}), 503, id="withdrawn")])
def test_credentials_alone_do_not_cost_the_stand_in_for_errors(edge, origin, answer, later):
    origin.headers = {**STALE, "Cache-Control": "max-age=10, stale-if-error=600"}
    fetch(edge.address)
    origin.status, origin.headers = answer
    fetch(edge.address, headers=USERS["authorization"])
    origin.status = 503
    assert fetch(edge.address).status == later
