"""These rows measure how near limits come to their rate, under a flood and frequent reloads."""
import json
import signal
import subprocess
import time
from dataclasses import dataclass
from typing import Any

from .load import Params, Result, Results
from .servers import start_evenkeel
from .testbed import ALL_CORES, HOST, Server, Testbed, pin_to_cores, program

RATE = 1000
ALGORITHMS = ["token_bucket", "leaky_bucket", "fixed_window", "sliding_window", "sliding_log"]


def start_limited(testbed: Testbed, limit: dict[str, Any], extra: dict[str, Any]) -> Server:
    port = testbed.free_port()
    return start_evenkeel(testbed, port, {
        "listeners": {"web": {"bind": f"{HOST}:{port}", "mode": "http", "limits": "all",
                              "routes": [{"respond": {}}]}},
        "limits": {"all": {"rate": f"{RATE}/s", "key": "global", **limit}}, **extra})


def count(testbed: Testbed, daemon: Server) -> tuple[int, float]:
    """The result is the number of requests admitted, and the time of the reading."""
    report = subprocess.run([testbed.folder / f"evenkeel-{daemon.port}", "stats", "--json", "-s",
                             testbed.folder / f"{daemon.port}.sock"],
                            check=True, capture_output=True)
    return json.loads(report.stdout)["limits"]["all"]["admitted"], time.time()


def sleep_until(moment: float) -> None:
    time.sleep(max(0, moment - time.time()))


@dataclass(frozen=True)
class AccuracyRow:
    is_shared: bool = False
    unit: str = "% of the rate, after the first burst"

    def measure(self, testbed: Testbed, algorithm: str, settings: dict[str, Any],
                seconds: int) -> Result:
        daemons = [start_limited(testbed, {"algorithm": algorithm, "shared": self.is_shared},
                                 settings)
                   for _ in range(1 + self.is_shared)]
        # Windows open early in each second, so the readings are taken late in it.
        began = int(time.time()) + 1
        sleep_until(began)
        loads = [subprocess.Popen([program("wrk"), "-t1", "-c64", f"-d{seconds + 2}s",
                                   f"http://{HOST}:{each.port}/"], stdout=subprocess.DEVNULL)
                 for each in daemons]
        sleep_until(began + 0.8)
        first = [count(testbed, each) for each in daemons]
        for second in range(1, seconds + 1):
            for daemon in daemons:
                daemon.process.send_signal(signal.SIGHUP)
            sleep_until(began + 0.8 + second)
        last = [count(testbed, each) for each in daemons]
        for load, daemon in zip(loads, daemons):
            load.kill()
            load.wait()
            daemon.stop()
        return Result([100 / RATE * sum((after[0] - before[0]) / (after[1] - before[1])
                                        for before, after in zip(first, last))])

    def run(self, testbed: Testbed, params: Params) -> Results:
        pin_to_cores(len(ALL_CORES))
        settings: dict[str, Any] = {"workers": 4}
        if self.is_shared:
            port = testbed.free_port()
            testbed.start("Redis", port, [program("redis-server"), "--bind", HOST, "--save", "",
                                          "--port", str(port), "--dir", str(testbed.folder)])
            settings = {"workers": 1, "redis": {"address": f"{HOST}:{port}", "timeout": "1s"}}
        return {f"evenkeel {algorithm}":
                self.measure(testbed, algorithm, settings, max(1, params.rounds // 10))
                for algorithm in (ALGORITHMS if params.rounds > 1 else ALGORITHMS[:1])}
