"""`evenkeel where`, which tells the backend of a key. These placements must never change."""
import math
import struct

import pytest
import xxhash
import yaml

from harness.daemon import ROOT, evenkeel

pytestmark = pytest.mark.one_thread

KEYS = [f"key-{number}" for number in range(3000)]


def named(names, port=9000):
    return [{"name": name, "address": f"127.0.0.1:{port + n}"} for n, name in enumerate(names)]


@pytest.fixture
def ask(folder):
    def run_where(backends, *arguments, keys="", **pool):
        path = folder / "pools.yaml"
        path.write_text(yaml.safe_dump({"pools": {"app": {"backends": backends, **pool}}}))
        return evenkeel("where", "-c", path, *arguments, input=keys)
    return run_where


@pytest.fixture
def where(ask):
    def place(backends, *options, keys=KEYS, **pool):
        result = ask(backends, "app", *options, keys="\n".join(keys), **pool)
        assert result.returncode == 0, result.stderr
        return dict(line.split("\t") for line in result.stdout.splitlines())
    return place


def test_ketama_reproduces_libmemcached_for_equal_weights(where):
    lines = (ROOT / "tests/vectors/ketama-libmemcached-equal.tsv").read_text().splitlines()
    header = next(line for line in lines if line.startswith("# backends:"))
    names = [word.split("=")[0] for word in header.split()[2:]]
    expected = dict(line.split("\t") for line in lines if not line.startswith("#"))
    assert where(names, keys=expected, balance="ketama") == expected


def test_jump_is_lamping_and_veach_over_xxh3(where):
    def jump(key, buckets):
        bucket = ahead = 0
        while ahead < buckets:
            bucket = ahead
            key = (key * 2862933555777941757 + 1) % 2**64
            ahead = int((bucket + 1) * (2**31 / ((key >> 33) + 1)))
        return bucket
    assert where(named("abcde"), balance="jump") == \
        {key: "abcde"[jump(xxhash.xxh3_64_intdigest(key), 5)] for key in KEYS}


def test_rendezvous_is_the_highest_weighted_xxh3_score(where):
    weights = {"a": 1, "b": 2, "c": 5}

    def score(key, name):
        pair = struct.pack("<QQ", *map(xxhash.xxh3_64_intdigest, (key, name)))
        return -weights[name] / math.log((xxhash.xxh3_64_intdigest(pair) + 0.5) / 2**64)
    backends = [{**each, "weight": weights[each["name"]]} for each in named(weights)]
    assert where(backends, balance="rendezvous") == \
        {key: max(weights, key=lambda name: score(key, name)) for key in KEYS}


@pytest.mark.parametrize("balance", ["ketama", "rendezvous"])
def test_neither_order_nor_address_matters_to_a_named_backend(where, balance):
    assert where(named("abcd"), balance=balance) == where(named("dbca", 7000), balance=balance)


def test_an_address_is_placed_the_same_however_it_is_spelt(where):
    keys = [spelling.format(n) for n in range(1, 30)
            for spelling in ("2001:db8::a:{}", "2001:DB8:0:0:0:0:A:{}", "192.0.2.{}",
                             "::ffff:192.0.2.{}")]
    placed = list(where(named("abcd"), keys=keys, balance="ketama").values())
    assert placed[0::2] == placed[1::2]


def test_keys_may_come_from_a_windows_file(ask):
    plain = ask(named("abcd"), "app", "one", "two words", balance="jump")
    saved = ask(named("abcd"), "app", keys="\ufeffone\r\n\r\ntwo words\r\n", balance="jump")
    assert saved.stdout == plain.stdout and plain.stdout.count("\t") == 2


@pytest.mark.parametrize("arguments, balance, message", [
    (["ap", "k"], "jump", "unknown pool 'ap'; did you mean 'app'?"),
    (["app", "--down", "nobody", "k"], "jump", "unknown backend 'nobody'"),
    (["app", "k"], "p2c", "does not place by key"),
])
def test_a_question_with_no_answer_is_refused(ask, arguments, balance, message):
    result = ask(named("ab"), *arguments, balance=balance)
    assert (result.returncode, result.stdout) == (1, "")
    assert message in result.stderr
