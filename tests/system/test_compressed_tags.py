"""The ETag of a compressed response, sent back in each kind of condition."""
import pytest

from harness.cache import FRESH, cached
from harness.servers import http_answer
from harness.web import App, fetch, web

GZIP = {"Accept-Encoding": "gzip"}
TEXT = "x" * 1000


class Document(App):
    """A backend that evaluates conditional requests as RFC 9110 says. A PUT changes its ETag."""

    def __init__(self):
        super().__init__("document")
        self.tag = '"1"'
        self.answer = self.respond

    def is_listed_strongly(self, tags):
        return not self.tag.startswith("W/") and self.tag in tags.split(", ")

    def respond(self, request):
        headers = {**FRESH, "Content-Type": "text/plain", "ETag": self.tag}
        if request["If-Match"] and not self.is_listed_strongly(request["If-Match"]):
            return http_answer(412)
        if request.method == "PUT":
            self.tag = '"2"'
            return http_answer(204)
        if self.tag in (request["If-None-Match"] or "").replace("W/", "").split(", "):
            return http_answer(304, headers=headers)
        if request["Range"] and self.is_listed_strongly(request["If-Range"] or self.tag):
            return http_answer(206, "x", {**headers, "Content-Range": "bytes 0-0/1000"})
        return http_answer(body=TEXT, headers=headers)


@pytest.fixture
def document(own):
    return own(Document())


@pytest.fixture(params=[web, cached], ids=["uncached", "cached"])
def address(request, start, document):
    return start(request.param([document], listener={"compress": "gzip"})).address


def compressed_tag(address):
    response = fetch(address, headers=GZIP)
    assert response["Content-Encoding"] == "gzip"
    return response["ETag"]


def put(address, tags):
    return fetch(address, method="PUT", headers={"If-Match": tags}, body=b"new").status


@pytest.mark.parametrize("form", ["{}", '"a,b", W/"0", {}'], ids=["alone", "in a list"])
def test_the_tag_lets_one_put_through_and_no_second(address, form):
    tags = form.format(compressed_tag(address))
    assert [put(address, tags), put(address, tags)] == [204, 412]


def test_the_tag_works_on_a_route_that_does_not_compress(start, document):
    address = start(web([document], {"routes": [{"match": {"method": "GET"},
                                                 "compress": "gzip"}]})).address
    assert put(address, compressed_tag(address)) == 204


def test_a_tag_that_was_weak_at_the_origin_stays_weak(address, document):
    document.tag = 'W/"1"'
    tag = compressed_tag(address)
    document.tag = '"1"'
    assert (tag, put(address, tag), document.requests[-1]["If-Match"]) == ('W/"1"', 412, 'W/"1"')


def test_a_304_names_the_tag_that_the_client_holds(address):
    for tag in [compressed_tag(address), 'W/"1"', '"1"']:
        response = fetch(address, headers={**GZIP, "If-None-Match": f'"0", {tag}'})
        assert (response.status, response["ETag"]) == (304, tag)


@pytest.mark.parametrize("condition, status", [("If-Range", 200), ("If-Match", 412)])
def test_plain_bytes_never_continue_a_compressed_download(address, condition, status):
    headers = {**GZIP, "Range": "bytes=0-0", condition: compressed_tag(address)}
    assert fetch(address, headers=headers).status == status


def test_the_tag_works_through_two_tiers_that_compress(start, document):
    inner = start(cached([document], listener={"compress": "gzip"}), home="inner")
    address = start(cached([inner.address], listener={"compress": "gzip"})).address
    tag = compressed_tag(address)
    response = fetch(address, headers={**GZIP, "If-None-Match": tag})
    assert (response.status, response["ETag"], put(address, tag)) == (304, tag, 204)
