"""An offer to go on in TLS or another version of HTTP is declined, and changes nothing else."""
import pytest

from harness.programs import Nginx
from harness.servers import http_answer
from harness.web import fetch, web

each_offer = pytest.mark.parametrize("offer", ["TLS/1.2", "tls/1.0, HTTP/1.1", "HTTP/2.0", "h2"])


@each_offer
def test_a_request_with_an_offer_is_cached(start, apps, offer):
    app, = apps("a")
    app.answer = lambda request: http_answer(headers={"Cache-Control": "max-age=60"})
    daemon = start({**web([app], {"routes": [{"pool": "app", "cache": "edge"}]}),
                    "caches": {"edge": {"size": "1MiB"}}})
    for _ in range(2):
        fetch(daemon.address, headers={"Connection": "Upgrade", "Upgrade": offer})
    assert [request["Upgrade"] for request in app.requests] == [None]


@each_offer
def test_a_request_with_an_offer_reaches_an_http2_pool(start, own, folder, offer):
    daemon = start(web([own(Nginx(folder, listen="http2"))], protocol="http2"))
    assert fetch(daemon.address, headers={"Connection": "Upgrade", "Upgrade": offer}).text == "ok"
