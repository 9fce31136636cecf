"""A site to crawl, and `cache warm`."""
from .daemon import evenkeel
from .web import App, web

SITE = "http://site.test"
BLOCK = 4096  # of a search index


def page(body="", status=200, **headers):
    body = body if isinstance(body, bytes) else body.encode()
    fields = {"Content-Type": "text/html; charset=utf-8", "Cache-Control": "max-age=600",
              **{name.replace("_", "-"): value for name, value in headers.items()}}
    if "Transfer-Encoding" in fields:
        pieces = [body[at:at + 1000] for at in range(0, len(body), 1000)] + [b""]
        body = b"".join(b"%x\r\n%s\r\n" % (len(piece), piece) for piece in pieces)
    else:
        fields.setdefault("Content-Length", len(body))
    lines = "".join(f"{name}: {value}\r\n" for name, value in fields.items())
    return f"HTTP/1.1 {status} Status\r\n{lines}\r\n".encode() + body


def linking(*targets, **headers):
    return page("".join(f'<a href="{target}">' for target in targets), **headers)


def moved(location):
    return page(status=301, Location=location)


def urlset(*urls):
    return "<urlset>" + "".join(f"<url><loc>{url}</loc></url>" for url in urls) + "</urlset>"


class Origin(App):
    """A backend that serves `pages`, and an empty page for any other target."""

    def __init__(self):
        super().__init__("origin")
        self.pages = {}
        self.answer = self.look_up

    def look_up(self, request):
        found = self.pages.get(request.target, page())
        return found(request) if callable(found) else found

    @property
    def targets(self):
        return [request.target for request in self.requests]


def caching(origin, cache=None, **listener):
    routes = [{"match": {"path": "/direct"}, "pool": "app"}, {"pool": "app", "cache": "edge"}]
    return {**web([origin], {"routes": routes, **listener}),
            "caches": {"edge": cache or {"size": "16MiB", "max_object": "256KiB"}}}


def warm_arguments(daemon, *arguments):
    return ["cache", "warm", "edge", "-s", daemon.socket, "--rate", "off", *arguments]


def warm(daemon, *arguments, **options):
    return evenkeel(*warm_arguments(daemon, *arguments), **options)


def summary(stored=0, cached=0, uncacheable=0, failed=0):
    return f"{stored} stored, {cached} already cached, {uncacheable} uncacheable, {failed} failed\n"


def assert_warmed(result, **counts):
    assert (result.returncode, result.stdout, result.stderr) == (0, summary(**counts), "")


def without_checksums(index):
    """A block with no checksum is taken as it is, so SQLite's own edits are then accepted."""
    return b"".join(index[at:at + BLOCK - 8] + bytes(8) for at in range(0, len(index), BLOCK))
