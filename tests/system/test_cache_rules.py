"""Rules of RFC 9111 on ages, and on what takes an object out of the cache."""
import pytest

from harness.cache import FRESH, cached
from harness.web import fetch


@pytest.fixture
def edge(start, origin):
    return start(cached([origin]))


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
