"""A daemon with the link table 'go', and that table's file."""
import contextlib
import sqlite3

from .daemon import evenkeel
from .web import fetch, web

URL = "https://example.com/a?b=1#c"


def linked(backend="127.0.0.1:9", **route):
    config = web([backend], {"routes": [{"links": "go", **route}]}, workers=2)
    return {**config, "links": {"go": {"file": "links.db"}}}


def link(daemon, verb, *arguments, **options):
    return evenkeel("link", verb, "go", *arguments, "-s", daemon.socket, **options)


def add(daemon, url=URL, code=None):
    result = link(daemon, "add", url, *(["--code", code] if code else []))
    assert result.returncode == 0, result.stderr
    return result.stdout.strip()


def target(daemon, code):
    return fetch(daemon.address, f"/{code}")["Location"]


def database(folder):
    return contextlib.closing(sqlite3.connect(folder / "links.db", isolation_level=None))


def make(folder, script):
    with database(folder) as file:
        file.executescript(script)


def many(count):
    return "".join(f"page/{number},http://a/{number}\n" for number in range(count))
