"""This row measures how soon traffic follows DNS, and whether it stays put through an outage."""
import contextlib
import http.client
import importlib
import sys
import time
from typing import Any

from .builds import ROOT
from .load import Params, Result, Results
from .nginx import nginx_http, start_nginx
from .scale import wait_until_ready
from .servers import start_evenkeel
from .testbed import HOST, TIMEOUT, Testbed, InvalidRun, pin_to_cores

NAME = "app.test"
HOSTS = ["127.0.0.11", "127.0.0.12"]
PAUSE = 0.002


def start_dns(testbed: Testbed, ttl: int) -> Any:
    """The server is the system tests' own. It has no type hints, so it is imported by name."""
    if str(ROOT / "tests") not in sys.path:
        sys.path.append(str(ROOT / "tests"))
    dns = importlib.import_module("harness.dns").Dns({NAME: [HOSTS[0]]})
    testbed.stack.callback(dns.stop)
    dns.ttl = ttl
    return dns


def host_reached(client: http.client.HTTPConnection) -> str:
    time.sleep(PAUSE)
    client.request("GET", "/")
    response = client.getresponse()
    if response.status != 200:
        raise InvalidRun(f"a request got status {response.status}")
    return response.read().decode()


def seconds_to_move(dns: Any, client: http.client.HTTPConnection) -> float:
    target, = set(HOSTS) - set(dns.zone[NAME])
    dns.zone[NAME] = [target]
    began = time.monotonic()
    while host_reached(client) != target:
        if time.monotonic() > began + dns.ttl + TIMEOUT:
            raise InvalidRun("traffic did not follow the change")
    return time.monotonic() - began


def moved_in_outage(dns: Any, client: http.client.HTTPConnection, seconds: float) -> int:
    dns.fault = "silent"
    end, moved = time.monotonic() + seconds, 0
    while time.monotonic() < end:
        moved += host_reached(client) not in dns.zone[NAME]
    return moved


class DnsRow:
    """Each change comes just after a lookup, which is the worst moment for it."""
    unit = "s until traffic has moved"

    def measure(self, testbed: Testbed, origin_port: int, ttl: int, params: Params) -> Result:
        dns = start_dns(testbed, ttl)
        port = testbed.free_port()
        daemon = start_evenkeel(testbed, port, {
            "dns": {"servers": dns.address},
            "listeners": {"web": {"bind": f"{HOST}:{port}", "mode": "http", "pool": "app"}},
            "pools": {"app": {"backends": f"{NAME}:{origin_port}", "health": {"type": "http"}}}})
        wait_until_ready(testbed, daemon)
        with contextlib.closing(http.client.HTTPConnection(HOST, port, TIMEOUT)) as client:
            times = [seconds_to_move(dns, client) for _ in range(max(1, params.rounds // 20))]
            moved = moved_in_outage(dns, client, ttl + params.rounds / 10)
        daemon.stop()
        return Result(times, {"s past the TTL at worst": max(times) - ttl,
                              "requests moved by an outage": moved})

    def run(self, testbed: Testbed, params: Params) -> Results:
        pin_to_cores(2)
        port = testbed.free_port()
        listens = "".join(f"listen {host}:{port};" for host in [*HOSTS, HOST])
        start_nginx(testbed, "origin", port,
                    nginx_http(testbed, f"server {{ {listens} return 200 $server_addr; }}"))
        return {f"evenkeel, TTL {ttl} s": self.measure(testbed, port, ttl, params)
                for ttl in ([1, 5] if params.rounds > 1 else [1])}
