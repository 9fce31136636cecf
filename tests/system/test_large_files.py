"""The time to load a file grows in proportion to its routes, pools and listeners."""
import json
import resource

import pytest

from harness.daemon import evenkeel

SMALL, LARGE = 800, 16000
POOLS = {"app": {"backends": ["127.0.0.1:9"]}}


def ip(number):
    return f"127.1.{number >> 8}.{number & 255}"


def with_routes(routes, mode="http", pools=None):
    listener = {"bind": "127.0.0.1:8080", "mode": mode, "pool": "app", "routes": routes}
    return {"listeners": {"web": listener}, "pools": {**POOLS, **(pools or {})}}


def matching(match, mode="http"):
    return lambda count: with_routes([{"match": match(i)} for i in range(count)], mode)


def fallback_chain(count):
    pools = {f"p{i}": {"backends": [f"{ip(i)}:9"], "fallback_pool": f"p{i - 1}" if i else "app"}
             for i in range(count)}
    routes = [{"match": {"client": ip(i)}, "pool": f"p{i}"} for i in range(count)]
    return with_routes(routes, "tcp", pools)


def listeners_of_one_pool(count):
    listeners = {f"l{i}": {"bind": f"{ip(i)}:8080", "pool": "app"} for i in range(count // 8)}
    backends = [f"{ip(i)}:9" for i in range(count // 8)]
    return {"listeners": listeners, "pools": {"app": {"backends": backends}}}


FILES = {
    "fallback chain": fallback_chain,
    "listeners": listeners_of_one_pool,
    "header": matching(lambda i: {"header": {"X-Shared": "1", "X-Tenant": f"{i}"}}),
    "regex": matching(lambda i: {"path_regex": f"^/{i}/"}),
    "pattern": matching(lambda i: {"path": f"/**/{i}"}),
    "shared and own method": matching(lambda i: {"method": ["GET", f"M{i}"]}),
    "tcp client": matching(lambda i: {"client": ip(i)}, "tcp"),
    "mix, each twice": matching(lambda i: {"query": {"a": f"{i // 2 % 20}"},
                                           "method": f"M{i // 40 % 20}", "client": ip(i // 800)}),
}


def cpu_seconds_of_check(path):
    def used():
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime
    before = used()
    result = evenkeel("check", "-c", path)
    assert result.returncode == 0, result.stderr
    return used() - before


@pytest.mark.parametrize("kind", FILES)
def test_loading_takes_time_in_proportion_to_the_file(folder, kind):
    """Twenty times the size may take 60 times the CPU; comparing every pair takes up to 400.

    A busy machine only adds time, so the large file gets three tries.
    """
    small, large = folder / "small.yaml", folder / "large.yaml"
    small.write_text(json.dumps(FILES[kind](SMALL), indent=0))
    large.write_text(json.dumps(FILES[kind](LARGE), indent=0))
    ratios = []
    while len(ratios) < 3 and min(ratios, default=60) >= 60:
        ratios.append(cpu_seconds_of_check(large) / cpu_seconds_of_check(small))
    assert min(ratios) < 60
