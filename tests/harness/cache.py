"""An origin that a test can script, and a cache in front of it."""
import collections
import threading

from .cases import assert_cases
from .net import PATIENCE, connect, wait_until
from .servers import http_answer
from .web import App, request_bytes, web

FRESH = {"Cache-Control": "max-age=3600"}
STALE = {"Cache-Control": "max-age=10", "Age": 20}
FROM_ORIGIN = object()


class Origin(App):
    """A backend whose response body is the number of requests that it has had for that target.
    It answers only while `is_open` is set."""

    def __init__(self, name="origin"):
        super().__init__(name)
        self.status, self.headers, self.padding = 200, dict(FRESH), ""
        self.counts = collections.Counter()
        self.is_open = threading.Event()
        self.is_open.set()
        self.answer = self.respond

    def respond(self, request):
        self.counts[request.target] += 1
        count = self.counts[request.target]
        self.is_open.wait(PATIENCE)
        headers = self.headers(request) if callable(self.headers) else self.headers
        if request["If-None-Match"] and request["If-None-Match"] == headers.get("ETag"):
            return http_answer(304, headers=headers)
        answer = http_answer(self.status, f"{count}{self.padding}", headers)
        return answer[:answer.index(b"\r\n\r\n") + 4] if request.method == "HEAD" else answer


def cached(backends, cache=None, rules=None, listener=None, workers=2, **pool):
    """Returns a configuration whose one route uses the cache 'edge'."""
    route = {"cache": {"name": "edge", **(rules or {})}}
    return {**web(backends, {"routes": [route], **(listener or {})}, workers, **pool),
            "caches": {"edge": cache or {}}}


def cache_stats(daemon):
    return daemon.stats()["caches"]["edge"]


def assert_sources(send, cases):
    """Checks where each response came from. `send` makes a request to a new Origin's one target.

    `cases` maps a name to (request, source), and `send(request)` returns the body. The source is
    FROM_ORIGIN, or the name of the earlier case whose response the cache must give again.
    """
    __tracebackhide__ = True
    fetched = [name for name, (_, source) in cases.items() if source is FROM_ORIGIN]
    bodies = {name: str(number) for number, name in enumerate(fetched, 1)}
    assert_cases(send, {name: (request, bodies[name if source is FROM_ORIGIN else source])
                        for name, (request, source) in cases.items()})


def crowd(daemon, own, count, target="/", headers=lambda number: {}):
    """Opens `count` clients, and returns them once the daemon has begun the request of each."""
    goal = daemon.listener()["requests"] + count
    clients = [own(connect(daemon.address)) for _ in range(count)]
    for number, client in enumerate(clients):
        client.sendall(request_bytes(target, headers=headers(number)))
    wait_until(lambda: daemon.listener()["requests"] >= goal)
    daemon.ask("requests")  # This command returns once every worker has handled its input.
    return clients
