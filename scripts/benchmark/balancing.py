"""These rows compare where requests are sent, and what choosing a backend costs."""
import concurrent.futures
import subprocess
from dataclasses import dataclass

from .backends import start_backends
from .builds import make
from .load import Params, Result, Results
from .setups import Evenkeel, HAProxy, Nginx, Setup, chosen
from .testbed import ALL_CORES, Testbed, pin_to_cores
from .uneven import Workload, measure

SETUPS: tuple[Setup, ...] = (
    *(Evenkeel(picker, pool={"balance": picker, "health": {"type": "http", "path": "/health"}},
               top={"workers": 1}) for picker in ["p2c", "least_load"]),
    *(HAProxy(picker, (f"balance {picker}", "option httpchk GET /health", "http-reuse always",
                       "timeout client 600s", "timeout server 600s"),
              server="check", top=("nbthread 1", "maxconn 2000"))
      for picker in ["roundrobin", "leastconn", "random(2)"]),
    *(Nginx(picker, balance=picker, keeps_alive=True) for picker in ["least_conn", "random two"]))


@dataclass(frozen=True)
class BalancingRow:
    workload: Workload
    figure: str = "p99 ms"
    at_once: int = 1  # This many contestants run together, each with its own backends.

    @property
    def unit(self) -> str:
        return self.figure

    def prepare(self, testbed: Testbed, setup: Setup) -> int:
        backends = start_backends(testbed, self.workload.models)
        return setup.start(testbed, [backend.port for backend in backends]).port

    def run(self, testbed: Testbed, params: Params) -> Results:
        pin_to_cores(len(ALL_CORES))
        ports = {setup.name: self.prepare(testbed, setup) for setup in chosen(SETUPS, params)}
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
