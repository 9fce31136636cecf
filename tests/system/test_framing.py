"""Real servers agree with evenkeel on where each request begins and ends.

FRAMING_ROUNDS is the number of sequences for each protocol, and FRAMING_SEED that of the first.
A target starts with its sequence's seed, so FRAMING_SEED=N FRAMING_ROUNDS=1 repeats a failure.
"""
import collections
import json
import os

import pytest

from harness.net import free_address
from harness.odd_requests import Http1Sequence, Http2Sequence
from harness.recorders import NginxRecorder, NodeRecorder, PythonRecorder

ROUNDS = int(os.environ.get("FRAMING_ROUNDS", 100))
FIRST_SEED = int(os.environ.get("FRAMING_SEED", 0))

each_protocol = pytest.mark.parametrize("kind", [Http1Sequence, Http2Sequence],
                                        ids=["http1", "http2"])


@pytest.fixture
def send(start, folder):
    """Sends every sequence to every recorder, and returns the log's entries for each."""
    def send_through_evenkeel(sequences, recorders):
        listeners = {name: {"bind": free_address(), "mode": "http", "pool": name}
                     for name in recorders}
        daemon = start({
            "workers": 1, "access_log": {"path": "access.log"}, "listeners": listeners,
            "pools": {name: {"backends": [each.address]} for name, each in recorders.items()}})
        for sequence in sequences:
            for listener in listeners.values():
                sequence.send(listener["bind"])
        assert daemon.stats()["dropped_access_records"] == 0
        daemon.stop()
        entries = [json.loads(line) for line in (folder / "access.log").read_bytes().splitlines()]
        return {name: [entry for entry in entries if entry["listener"] == name]
                for name in recorders}
    return send_through_evenkeel


def disagreements(sequences, entries, seen):
    """Yields each difference between what evenkeel logged and what a server saw.

    A server that refuses a request, or gets only the start of one, does not record it.
    """
    def count(wanted):
        return collections.Counter((entry.get("method"), entry.get("target"))
                                   for entry in entries if wanted(entry))

    noted = collections.Counter((request.method, request.target) for request in seen)
    for request in noted - count(lambda entry: entry["tries"] > 0):
        yield f"seen, but not forwarded: {request}"
    for request in count(lambda entry: entry.get("status") == 200) - noted:
        yield f"answered, but not seen: {request}"

    sound = {request.target: request for sequence in sequences for request in sequence.requests
             if request.is_sound}
    for _, target, body in seen:
        if target in sound and body != sound[target].body.encode():
            yield f"seen with another body: {target}, {body}"
        if target.endswith("/decoy") and target.removesuffix("/decoy") in sound:
            yield f"a body was taken for a request: {target}"


@each_protocol
@pytest.mark.timeout(180 + ROUNDS)
def test_servers_see_exactly_the_requests_that_were_forwarded(send, own, folder, kind):
    recorders = {"nginx": own(NginxRecorder(folder)), "node": own(NodeRecorder(folder)),
                 "python": own(PythonRecorder())}
    sequences = [kind(seed) for seed in range(FIRST_SEED, FIRST_SEED + ROUNDS)]
    logged = send(sequences, recorders)
    bodies = collections.defaultdict(set)
    for name, recorder in recorders.items():
        seen = recorder.seen
        assert list(disagreements(sequences, logged[name], seen)) == [], name
        assert ROUNDS < 50 or len(seen) > ROUNDS / 2, f"{name} saw too few to prove anything"
        for request in seen:
            bodies[request.target].add(request.body)
    assert {target: each for target, each in bodies.items() if len(each) > 1} == {}


@each_protocol
def test_a_server_that_frames_otherwise_is_noticed(send, own, kind):
    recorder = own(PythonRecorder(ignores_length=True))
    sequences = [kind(seed) for seed in range(30)]
    logged = send(sequences, {"careless": recorder})
    found = {line.split(":")[0]
             for line in disagreements(sequences, logged["careless"], recorder.seen)}
    assert found >= {"seen, but not forwarded", "seen with another body"}
