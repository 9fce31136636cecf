"""The origin is the server behind the proxies. It also counts the requests that reach it."""
import contextlib
import http.client
import os
import pathlib

from .nginx import nginx_http, start_nginx
from .sign_in import SESSION
from .testbed import HOST, TIMEOUT, Testbed, program

OBJECT_SIZES = [128, 400, 1024, 3000, 10240, 30000, 102400, 300000, 1000000]


def object_path(size: int, name: object = 0, tag: str = "all") -> str:
    """Any such path may be cached for an hour, and its answer names it in X-Object."""
    return f"/object/{size}/{tag}/{name}"


FILES = {"/small": 128, "/kilobyte": 1024, "/megabyte": 1 << 20, "/area-999/small": 128,
         "/bulk": 64 << 20, "/page.php": 128} | {object_path(size): size for size in OBJECT_SIZES}
REWRITTEN = "/u/123"  # The origin answers this only if the proxy has rewritten it.
BODIES = FILES | {REWRITTEN: FILES["/small"]}
PHP_CHILDREN = 32


def start_php(testbed: Testbed) -> int:
    """The result is the port of a php-fpm."""
    port = testbed.free_port()
    installed = sorted(pathlib.Path("/usr/sbin").glob("php-fpm*"))
    path = testbed.write(f"{port}.conf", "\n".join([
        "[global]", "daemonize = no", f"error_log = {testbed.folder}/{port}.errors",
        "[www]", f"listen = {HOST}:{port}", "pm = static", f"pm.max_children = {PHP_CHILDREN}",
        *(["user = nobody", "group = nogroup"] if os.geteuid() == 0 else []), ""]))
    testbed.start("php-fpm", port,
                  [program(installed[-1].name if installed else "php-fpm"), "-n", "-y", path])
    return port


class Origin:
    def __init__(self, testbed: Testbed, many_clients: bool = False, has_php: bool = False,
                 has_service: bool = False) -> None:
        # The service for forward authentication is a second origin, so that it has its own counts.
        self.service = Origin(testbed) if has_service else None
        self.port = testbed.free_port()
        self.php_port = start_php(testbed) if has_php else 0
        self._questions = 0
        for path, size in FILES.items():
            file = testbed.folder / path[1:]
            if not file.exists():
                file.parent.mkdir(parents=True, exist_ok=True)
                file.write_bytes(b"x" * size)
        start_nginx(testbed, "origin", self.port, nginx_http(testbed, f"""
            server {{
                listen {HOST}:{self.port} backlog=4096; root {testbed.folder}; sendfile on;
                location ~ /small$ {{ return 200 {"x" * BODIES["/small"]}; }}
                location ~ ^/object/(?<size>[0-9]+)/(?<tag>[^/]+)/ {{
                    open_file_cache max=100; tcp_nopush on;
                    add_header Cache-Control max-age=3600;
                    add_header Surrogate-Key $tag;
                    add_header X-Object $request_uri;
                    try_files /object/$size/all/0 =404;
                }}
                location = /auth {{
                    if ($cookie_session != {SESSION}) {{ return 401; }}
                    add_header X-User ann; return 200 "";
                }}
                location = /status {{ stub_status; }}
            }}"""), many_clients=many_clients)

    def requests(self) -> int:
        return self._count(2)

    def connections(self) -> int:
        return self._count(0)

    def _count(self, column: int) -> int:
        """The count leaves out the requests that ask for it."""
        self._questions += 1
        with contextlib.closing(http.client.HTTPConnection(HOST, self.port, TIMEOUT)) as client:
            client.request("GET", "/status")
            counts = client.getresponse().read().splitlines()[2].split()
            return int(counts[column]) - self._questions
