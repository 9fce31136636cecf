"""NTLM and Negotiate sign in a connection, so that connection serves nobody else."""
import base64
import struct
import subprocess

import pytest

from harness.http2 import Client, Http2App
from harness.net import PATIENCE, connect, wait_until
from harness.programs import program
from harness.servers import Server, http_answer
from harness.web import (ask, fetch, read_body, read_message_head, read_response, request_bytes,
                         web)

CACHEABLE = {"Cache-Control": "public, max-age=60"}


def ntlm(kind, rest=b""):
    return base64.b64encode(b"NTLMSSP\0" + struct.pack("<I", kind) + rest).decode()


# An empty target name, the flags for OEM text and NTLM, and a nonce.
CHALLENGE = ntlm(2, bytes(8) + struct.pack("<I", 0x202) + b"12345678" + bytes(16))


class Intranet(Server):
    """A backend that signs in as IIS does: both steps on one connection, which then stays signed
    in.

    It answers as soon as it has a request's head, and reads any body afterwards.
    """

    def __init__(self, name, scheme="NTLM", offer=None):
        self.name, self.scheme, self.offer = name, scheme, offer or scheme
        self.open = 0
        super().__init__()

    def serve(self, peer):
        self.open += 1
        try:
            self.answer_each(peer)
        finally:
            self.open -= 1

    def answer_each(self, peer):
        is_challenged, user = False, None
        while request := read_message_head(peer):
            message = base64.b64decode((request["Authorization"] or " ").split(" ")[1])
            step = message[8] if message else None
            if step == 3 and is_challenged:
                user = request["X-User"]
            is_challenged = step == 1
            demand = f"{self.scheme} {CHALLENGE}" if is_challenged else self.offer
            peer.sendall(http_answer(200, f"{user} on {self.name}", CACHEABLE) if user else
                         http_answer(401, "", {"WWW-Authenticate": demand, **CACHEABLE}))
            read_body(peer, request)


def sign_in(client, user, scheme="NTLM", method="GET"):
    assert ask(client, "/", method, headers={"Authorization": f"{scheme} {ntlm(1)}"}).status == 401
    response = ask(client, "/", method,
                   headers={"Authorization": f"{scheme} {ntlm(3)}", "X-User": user})
    assert response.text.startswith(f"{user} on ")
    return response.text


@pytest.mark.parametrize("scheme", ["NTLM", "Negotiate", "negotiate", "Kerberos"])
def test_nobody_else_is_served_as_the_user_who_signed_in(start, own, scheme):
    daemon = start(web([own(Intranet("a", scheme))]))
    with connect(daemon.address) as client:
        sign_in(client, "ann", scheme)
        assert {fetch(daemon.address).status for _ in range(20)} == {401}
        assert ask(client).text == "ann on a"
    assert {fetch(daemon.address).status for _ in range(20)} == {401}


@pytest.mark.parametrize("method", ["GET", "POST"])
@pytest.mark.parametrize("pool", [{}, {"max_idle": 0}, {"balance": "ketama", "hash_key": "path"}],
                         ids=["defaults", "no idle connections", "hashed by path"])
def test_each_client_keeps_its_own_backend_connection(start, own, pool, method):
    daemon = start(web([own(Intranet(name)) for name in "ab"], **pool))
    clients = {user: own(connect(daemon.address)) for user in ["ann", "bob", "cy"]}
    pages = {user: sign_in(client, user, method=method) for user, client in clients.items()}
    daemon.reload()
    for number in range(6):
        assert {user: ask(client, f"/{number}").text for user, client in clients.items()} == pages


def test_a_challenge_that_comes_before_the_end_of_an_upload_closes_nothing(start, own):
    with connect(start(web([own(Intranet(name)) for name in "ab"])).address) as client:
        client.sendall(request_bytes("/", "POST", {"Authorization": f"NTLM {ntlm(1)}",
                                                   "Content-Length": 300_000}))
        challenge = read_response(client)
        assert (challenge.status, challenge["Connection"]) == (401, None)
        client.sendall(bytes(300_000))
        response = ask(client, headers={"Authorization": f"NTLM {ntlm(3)}", "X-User": "ann"})
        assert response.text.startswith("ann on ")


def test_a_challenge_in_place_of_100_continue_closes_the_connection(start, own):
    response = fetch(start(web([own(Intranet("a"))])).address, "/", "POST",
                     headers={"Expect": "100-continue", "Content-Length": 300_000})
    assert (response.status, response["Connection"]) == (401, "close")


def test_a_challenged_upload_that_stalls_ends_both_connections(start, own):
    backend = own(Intranet("a"))
    with connect(start(web([backend], {"timeouts": {"body": "100ms"}})).address) as client:
        client.sendall(request_bytes("/", "POST", {"Content-Length": 300_000}))
        assert read_response(client).status == 401
        assert client.recv(1) == b""
        wait_until(lambda: backend.open == 0, "the backend's connection to close")


def test_a_client_keeps_its_pool_of_a_split(start, own):
    config = web([own(Intranet("a"))], {"routes": [{"split": {"app": 1, "canary": 1}}]})
    config["pools"]["canary"] = {"backends": [own(Intranet("b")).address]}
    with connect(start(config).address) as client:
        page = sign_in(client, "ann")
        assert {ask(client).text for _ in range(4)} == {page}


def test_a_client_signs_in_to_two_pools_on_one_connection(start, own):
    config = web([own(Intranet(name)) for name in "ab"],
                 {"routes": [{"match": {"method": "POST"}, "pool": "other"}]})
    config["pools"]["other"] = {"backends": [own(Intranet(name)).address for name in "cd"]}
    with connect(start(config).address) as client:
        pages = {method: sign_in(client, "ann", method=method) for method in ["GET", "POST"]}
        assert {method: ask(client, "/", method).text for method in pages} == pages


@pytest.mark.parametrize("offer", ["NTLM", 'Basic realm="a, b", Negotiate'])
def test_a_connection_that_was_challenged_closes_with_its_client(start, own, offer):
    backend = own(Intranet("a", offer=offer))
    assert fetch(start(web([backend])).address).status == 401
    wait_until(lambda: backend.open == 0, "the backend's connection to close")


def test_other_schemes_share_connections(start, own):
    backend = own(Intranet("a", offer='Basic realm="b, NTLM c"'))
    daemon = start(web([backend]))
    assert [fetch(daemon.address).status for _ in range(3)] == [401] * 3
    assert backend.connections == 1


def test_no_answer_on_such_a_connection_is_cached(start, own):
    daemon = start({**web([own(Intranet("a"))], {"routes": [{"pool": "app", "cache": "edge"}]}),
                    "caches": {"edge": {"size": "1MiB"}}})
    with connect(daemon.address) as client:
        assert ask(client).status == 401
        sign_in(client, "ann")
        assert ask(client, "/mail").text == "ann on a"
    assert [fetch(daemon.address, path).status for path in ["/", "/mail"]] == [401, 401]


def test_a_client_of_a_drained_backend_can_sign_in_to_another(start, own):
    daemon = start(web([{"name": name, "address": own(Intranet(name)).address} for name in "ab"]))
    with connect(daemon.address) as client:
        first = sign_in(client, "ann")[-1]
        assert daemon.command("backend", "app", first, "drain").returncode == 0
        assert sign_in(client, "ann")[-1] != first


def test_a_mirror_shares_no_connection_that_carried_a_credential(start, own, apps):
    shadow, = apps("m")
    config = web([own(Intranet("a"))], {"routes": [{"pool": "app", "mirror": "shadow"}]})
    config["pools"]["shadow"] = {"backends": [shadow.address]}
    daemon = start(config)
    for count in 1, 2:
        fetch(daemon.address, headers={"Authorization": f"NTLM {ntlm(1)}"})
        wait_until(lambda: daemon.listener()["mirrored"] == count)
    assert shadow.connections == 2


def test_a_credential_goes_to_an_http2_pool_on_a_connection_of_its_own(start, own):
    backend = own(Http2App("a"))
    daemon = start(web([backend], protocol="http2"))
    with connect(daemon.address) as client:
        fetch(daemon.address)
        ask(client, headers={"Authorization": "Negotiate YQ=="})
        ask(client)
        fetch(daemon.address)
    assert backend.connections == 2


def test_an_http2_client_signs_in(start, own):
    daemon = start(web([own(Intranet(name)) for name in "ab"]))
    client = own(Client(daemon.address))
    answers = [client.ask(fields=fields) for fields in [
        [("authorization", f"NTLM {ntlm(1)}")],
        [("authorization", f"NTLM {ntlm(3)}"), ("x-user", "ann")], [], []]]
    assert [answer.status for answer in answers] == [401, 200, 200, 200]
    assert {fetch(daemon.address).status for _ in range(4)} == {401}


def test_curl_signs_in_through_two_backends(start, own):
    daemon = start(web([own(Intranet(name)) for name in "ab"]))
    page = subprocess.run([program("curl"), "-fsS", "--noproxy", "*", "--anyauth", "-u", "ann:pw",
                           "-H", "X-User: ann", f"http://{daemon.address}/"],
                          capture_output=True, text=True, timeout=PATIENCE)
    assert page.stdout.startswith("ann on "), page.stderr
