"""Runs many health checks side by side in one daemon, each in a pool of its own."""
from .daemon import entry_for
from .net import free_address, wait_until


def pools_of(checks, **shared):
    """`checks` maps a pool's name to (backend, health). Returns a configuration that checks each
    once, unless an interval is given."""
    defaults = {"interval": "1h", "timeout": "10s", "rise": 1, "fall": 1, **shared}
    pools = {name: {"backends": [entry_for(backend)], "health": {**defaults, **health}}
             for name, (backend, health) in checks.items()}
    return {"workers": 1, "pools": pools,
            "listeners": {name: {"bind": free_address(), "pool": name} for name in pools}}


def only_backends(daemon):
    return {name: next(iter(pool["backends"].values()))
            for name, pool in daemon.stats()["pools"].items()}


def assert_verdicts(start, cases, settings=None, **shared):
    """`cases` maps a name to (backend, health, state, a part of the reason). Returns the daemon."""
    __tracebackhide__ = True
    daemon = start({**pools_of({name: case[:2] for name, case in cases.items()}, **shared),
                    **(settings or {})})
    wait_until(lambda: all(each["state"] != "checking" for each in only_backends(daemon).values()))
    found = only_backends(daemon)
    wrong = {name: (found[name]["state"], found[name]["reason"])
             for name, (_, _, state, reason) in cases.items()
             if found[name]["state"] != state or reason not in found[name]["reason"]}
    assert not wrong, wrong
    return daemon


def wait_for_more_checks(daemon, count):
    """Waits until every backend of every pool has been checked `count` more times."""
    def counts():
        return [each["checks_passed"] + each["checks_failed"]
                for pool in daemon.stats()["pools"].values() for each in pool["backends"].values()]
    before = counts()
    wait_until(lambda: all(now >= then + count for now, then in zip(counts(), before)),
               f"{count} more checks")


def wait_for_reason(daemon, state, reason, pool="app"):
    def verdict():
        backend = only_backends(daemon)[pool]
        return backend["state"], backend["reason"]
    wait_until(lambda: verdict()[0] == state and reason in verdict()[1])


def assert_never_shown(daemon, secret):
    assert secret not in daemon.log + daemon.ask("stats") + daemon.ask("stats json")
