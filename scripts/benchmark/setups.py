"""A setup is one proxy with one HTTP listener and one pool. It has the proxy's defaults, apart from
the settings that a row gives it."""
import re
from dataclasses import dataclass, field
from typing import Any, Protocol

from . import tls
from .builds import THIS
from .load import Params
from .nginx import nginx_http, start_nginx
from .servers import CACHE, start_evenkeel
from .testbed import HOST, MAX_CONNECTIONS, InvalidRun, Server, Testbed, program


class LacksFeature(Exception):
    """The proxy cannot do what the row asks. The text says what it lacks."""


class Setup(Protocol):
    @property
    def name(self) -> str: ...

    def start(self, testbed: Testbed, backend_ports: list[int], is_tls: bool = False) -> Server: ...


def chosen(setups: tuple[Setup, ...], params: Params) -> list[Setup]:
    return [setup for setup in setups if params.has_peers or setup.name.startswith(THIS)]


@dataclass(frozen=True)
class Evenkeel:
    label: str = "defaults"
    listener: dict[str, Any] = field(default_factory=dict)
    pool: dict[str, Any] = field(default_factory=dict)
    backend: dict[str, Any] = field(default_factory=dict)
    top: dict[str, Any] = field(default_factory=dict)

    @property
    def name(self) -> str:
        return f"{THIS} {self.label}"

    def start(self, testbed: Testbed, backend_ports: list[int], is_tls: bool = False) -> Server:
        port = testbed.free_port()
        backends = [{"address": f"{HOST}:{each}", **self.backend} for each in backend_ports]
        listener: dict[str, Any] = {"bind": f"{HOST}:{port}", "mode": "http", "pool": "app",
                                    **self.listener}
        if is_tls:
            listener["tls"] = {"certificates": [{"cert": tls.certificate(testbed)}]}
        try:
            return start_evenkeel(testbed, port, {
                "listeners": {"web": listener},
                "pools": {"app": {"backends": backends, **self.pool}}, **self.top})
        except InvalidRun as failure:
            if unknown := re.search(r"unknown key '(\w+)'", str(failure)):
                raise LacksFeature(f"the setting {unknown[1]}") from failure
            raise


@dataclass(frozen=True)
class HAProxy:
    """HAProxy has no default timeouts, so it gets those of Debian's haproxy.cfg."""
    label: str = "defaults"
    proxy: tuple[str, ...] = ()
    server: str = ""
    top: tuple[str, ...] = (f"maxconn {MAX_CONNECTIONS}",)

    @property
    def name(self) -> str:
        return f"HAProxy {self.label}"

    def start(self, testbed: Testbed, backend_ports: list[int], is_tls: bool = False) -> Server:
        port = testbed.free_port()
        bind = f"bind {HOST}:{port}" + (f" ssl crt {tls.certificate(testbed)}" if is_tls else "")
        path = testbed.write(f"{port}.cfg", "\n".join([
            "global", *self.top,
            "defaults", "mode http", "timeout connect 5s", "timeout client 50s",
            "timeout server 50s",
            "listen web", bind, *self.proxy,
            *(f"server s{each} {HOST}:{each} {self.server}" for each in backend_ports), ""]))
        return testbed.start("HAProxy", port, [program("haproxy"), "-db", "-f", path])


@dataclass(frozen=True)
class Nginx:
    label: str = "defaults"
    balance: str = ""
    server: str = ""  # These parameters go on each server of the upstream.
    site: str = ""  # These directives go in the server block, which has a location for /.
    top: str = ""  # These directives go in the http block.
    keeps_alive: bool = False  # By default nginx opens a backend connection for each request.
    connections: int = 2 * MAX_CONNECTIONS
    cache_mib: int = 0

    @property
    def name(self) -> str:
        return f"nginx {self.label}"

    def start(self, testbed: Testbed, backend_ports: list[int], is_tls: bool = False) -> Server:
        port = testbed.free_port()
        upstream = [f"{self.balance};" if self.balance else "",
                    *(f"server {HOST}:{each} {self.server};" for each in backend_ports)]
        top = [self.top]
        site = [f"listen {HOST}:{port} {'ssl' if is_tls else ''};", self.site,
                "location / { proxy_pass http://app; }"]
        if is_tls:
            pem = tls.certificate(testbed)
            site.append(f"ssl_certificate {pem}; ssl_certificate_key {pem};")
            site.append(f"ssl_protocols {tls.VERSION};")
        if self.cache_mib:
            top.append(f"""proxy_cache_path {testbed.folder}/{port}.cache keys_zone={CACHE}:10m
                max_size={self.cache_mib}m; proxy_cache {CACHE};""")
        if self.keeps_alive:
            upstream.append("keepalive 256; keepalive_requests 1000000;")
            site.append('proxy_http_version 1.1; proxy_set_header Connection "";')
        return start_nginx(testbed, "nginx", port, nginx_http(testbed, f"""
            {" ".join(top)}
            upstream app {{ {" ".join(upstream)} }}
            server {{ {" ".join(site)} }}"""), connections=self.connections)
