"""These rows compare where requests are sent, and what choosing a backend costs."""
import concurrent.futures
import subprocess
import time
from dataclasses import dataclass

from .builds import THIS, make
from .load import Params, Result, Results
from .nginx import nginx_http, start_nginx
from .servers import start_evenkeel
from .testbed import ALL_CORES, HOST, Server, Testbed, is_listening, pin_to_cores, program
from .uneven import BACKENDS, Workload, measure, start_backends

CONTESTANTS = ["evenkeel p2c", "evenkeel least_load", "HAProxy roundrobin", "HAProxy leastconn",
               "HAProxy random(2)", "nginx least_conn", "nginx random two"]


def start_proxy(testbed: Testbed, contestant: str, ports: list[int]) -> Server:
    name, picker = contestant.split(" ", 1)
    port = testbed.free_port()
    addresses = [f"{HOST}:{each}" for each in ports]
    if name == "evenkeel":
        return start_evenkeel(testbed, port, {
            "workers": 1,
            "listeners": {"web": {"bind": f"{HOST}:{port}", "mode": "http", "pool": "app"}},
            "pools": {"app": {"balance": picker, "backends": addresses,
                              "health": {"type": "http", "path": "/health"}}}})
    if name == "nginx":
        servers = "".join(f"server {address};" for address in addresses)
        return start_nginx(testbed, name, port, nginx_http(testbed, f"""
            upstream app {{ {picker}; {servers} keepalive 256; keepalive_requests 1000000; }}
            server {{
                listen {HOST}:{port}; proxy_http_version 1.1; proxy_set_header Connection "";
                location / {{ proxy_pass http://app; }}
            }}"""))
    path = testbed.write(f"{port}.cfg", "\n".join([
        "global", "nbthread 1", "maxconn 2000", "listen web", f"bind {HOST}:{port}", "mode http",
        "timeout connect 5s", "timeout client 600s", "timeout server 600s", "http-reuse always",
        f"balance {picker}", "option httpchk GET /health",
        *(f"server s{n} {address} check" for n, address in enumerate(addresses)), ""]))
    return testbed.start(name, port, [program("haproxy"), "-db", "-f", path])


@dataclass(frozen=True)
class BalancingRow:
    workload: Workload
    figure: str = "p99 ms"
    at_once: int = 1  # This many contestants run together, each with its own backends.

    @property
    def unit(self) -> str:
        return self.figure

    def prepare(self, testbed: Testbed, contestant: str) -> int:
        ports = [testbed.free_port() for _ in range(BACKENDS)]
        testbed.stack.callback(start_backends(ports, self.workload).kill)
        while not is_listening(ports[-1]):
            time.sleep(0.01)
        return start_proxy(testbed, contestant, ports).port

    def run(self, testbed: Testbed, params: Params) -> Results:
        pin_to_cores(len(ALL_CORES))
        ports = {contestant: self.prepare(testbed, contestant) for contestant in CONTESTANTS
                 if params.has_peers or contestant.startswith(THIS)}
        at_once = len(ports) if params.is_quick else self.at_once
        with concurrent.futures.ProcessPoolExecutor(at_once) as clients:
            runs = {contestant: clients.submit(measure, port, self.workload, params.arrivals)
                    for contestant, port in ports.items()}
        notes = {contestant: run.result() for contestant, run in runs.items()}
        return {contestant: Result([each.pop(self.figure)], each) for contestant,
                each in notes.items()}


class PickCostRow:
    """This row uses no sockets. It needs a build's source, for that build's own pick_cost.c."""
    unit = "ns/pick with 1,000 backends"

    def run(self, testbed: Testbed, params: Params) -> Results:
        source = testbed.build.source
        if not source:
            return {}
        make(source, "build/pick-cost")
        pin_to_cores(1)
        report = subprocess.run([source / "build/pick-cost", testbed.folder / "pool.yaml",
                                 str(params.seconds * 3)], check=True, capture_output=True,
                                text=True)
        return {f"evenkeel {name}": Result([float(middle)], {"with 10": float(few),
                                                             "with 10,000": float(many)})
                for name, few, middle, many in map(str.split, report.stdout.splitlines())}
