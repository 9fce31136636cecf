"""Who may send a PROXY header."""
import pytest
import yaml

from harness.daemon import evenkeel, one_pool
from harness.net import connect, read_to_end
from harness.web import read_response, request_bytes, web

HEADER = b"PROXY TCP4 192.0.2.7 192.0.2.1 4000 80\r\n"


def check(folder, listener):
    path = folder / "evenkeel.yaml"
    path.write_text(yaml.safe_dump(one_pool(["127.0.0.1:1"], listener)))
    return evenkeel("check", "-c", path)


@pytest.mark.parametrize("listener", [
    pytest.param({"bind": ":8080"}, id="wildcard"),
    pytest.param({"bind": ["127.0.0.1:8080", "192.0.2.1:8080"]}, id="one public address"),
    pytest.param({"bind": ":8080", "trusted_proxies": []}, id="no trusted proxies"),
    pytest.param({"bind": ":8080", "accept_proxy_protocol": []}, id="no networks"),
])
def test_trusting_every_sender_is_an_error(folder, listener):
    result = check(folder, {"accept_proxy_protocol": True, **listener})
    assert result.returncode == 1 and "would let anyone claim any address" in result.stderr


@pytest.mark.parametrize("listener", [
    pytest.param({"bind": ["127.0.0.2:8080", "[::1]:8080", "unix:web.sock"]}, id="local"),
    pytest.param({"bind": ":8080", "trusted_proxies": "10.0.0.0/8"}, id="trusted proxies"),
    pytest.param({"bind": ":8080", "accept_proxy_protocol": "10.0.0.0/8"}, id="one network"),
    pytest.param({"bind": ":8080", "accept_proxy_protocol": False}, id="off"),
])
def test_known_senders_are_accepted(folder, listener):
    result = check(folder, {"accept_proxy_protocol": True, **listener})
    assert (result.returncode, result.stderr) == (0, "")


def test_only_the_listed_networks_are_trusted(start, apps):
    app, = apps("a")
    daemon = start(web([app], {"accept_proxy_protocol": ["127.0.0.8/30", "::1"],
                               "trusted_proxies": "127.0.0.5"}))
    for _ in range(3):
        with pytest.raises(ConnectionError), connect(daemon.address, "127.0.0.5") as stranger:
            stranger.sendall(HEADER + request_bytes())
            read_to_end(stranger)
    with connect(daemon.address, "127.0.0.9") as proxy:
        proxy.sendall(HEADER + request_bytes())
        assert read_response(proxy).status == 200
    assert [request["X-Forwarded-For"] for request in app.requests] == ["192.0.2.7"]
    assert daemon.listener()["rejected_by_cause"]["proxy_header"] == 3
    daemon.stop()
    assert daemon.log.count("refused 127.0.0.5, which may not send a PROXY header since it is not "
                            "in accept_proxy_protocol") == 1
