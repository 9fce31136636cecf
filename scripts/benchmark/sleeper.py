"""This is the WSGI application that gunicorn runs. Each request takes its worker 50 ms."""
import time
from typing import Callable

SECONDS = 0.050


def application(environ: object,
                start_response: Callable[[str, list[tuple[str, str]]], object]) -> list[bytes]:
    time.sleep(SECONDS)
    start_response("200 OK", [("Content-Length", "1")])
    return [b"0"]
