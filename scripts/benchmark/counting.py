"""These rows count instructions and system calls, which other work hardly affects.

Each count is the difference between a long batch of requests and a short one, so that starting the
daemon and opening the connection cancel out. Requests go one at a time, because the number that
share a turn of the event loop would otherwise depend on timing."""
import os
import re
import signal
import subprocess
from dataclasses import dataclass

from . import h2load
from .builds import THIS_BUILD, EvenkeelBuild
from .comparisons import CpuRow
from .load import Contestant, Params, Handshakes, Result, Results
from .origin import BODIES, Origin
from .scale import wait_until_ready
from .servers import evenkeel
from .testbed import TIMEOUT, Testbed, InvalidRun, program

SHORT_BATCH = 400
SHORT_BATCH_OF_HANDSHAKES = 32
LONG_BATCH = 6  # The long batch has this many times the requests of the short one.


def can_count(row: CpuRow) -> bool:
    return not row.work.per_gigabyte and not row.job.many_clients


def total_in(report: str, pattern: str) -> int:
    found = re.search(pattern, report, re.MULTILINE)
    if not found:
        raise InvalidRun(f"there is no total in:\n{report[:1000]}")
    return int(found[1])


@dataclass(frozen=True)
class CountRow:
    row: CpuRow
    unit: str = "for each request"

    def start(self, testbed: Testbed, tool: list[str]) -> Contestant:
        job = self.row.job
        origin = Origin(testbed, has_php=job.is_fastcgi, has_service=job.auth == "forward")
        testbed.tool = tool
        contestant = Contestant(testbed, job, evenkeel(testbed, job, origin), origin)
        wait_until_ready(testbed, contestant.proxy)
        contestant.verify(self.row.work)
        return contestant

    def send(self, contestant: Contestant, count: int) -> None:
        work = self.row.work
        report = subprocess.run(
            h2load.command(contestant, work, "-c1", "-m1", f"-n{count}", f"-N{TIMEOUT}"),
            capture_output=True, text=True).stdout
        if work.are_refused:
            statuses = re.search(r"(\d+) 2xx, 0 3xx, (\d+) 4xx", report)
            admitted, refused = map(int, statuses.groups()) if statuses else (0, 0)
            is_right = admitted + refused == count and refused >= 0.95 * count
        else:
            is_right = h2load.all_succeeded(report, count, BODIES[work.path])
        if not is_right:
            raise InvalidRun(f"{contestant.proxy.name} had errors:\n{report}")
        contestant.verify_hits()
        contestant.verify_service(work)

    def instructions(self, testbed: Testbed, short: int, long: int) -> int:
        output = testbed.folder / f"{testbed.build.name}.callgrind"
        contestant = self.start(testbed, [program("valgrind"), "--tool=callgrind", "--quiet",
                                          "--instr-atstart=no", f"--callgrind-out-file={output}",
                                          f"--vgdb-prefix={testbed.folder}/vgdb"])

        def tell_callgrind(*words: str) -> None:
            subprocess.run([program("vgdb"), f"--vgdb-prefix={testbed.folder}/vgdb",
                            f"--pid={contestant.proxy.process.pid}", *words],
                           check=True, capture_output=True, timeout=TIMEOUT)

        tell_callgrind("instrumentation", "on")
        for count in (short, short, long):  # The first batch fills the pools, and is not used.
            self.send(contestant, count)
            tell_callgrind("dump")
        contestant.proxy.stop()
        fewer, more = (total_in(output.with_name(f"{output.name}.{dump}").read_text(),
                                r"^totals: (\d+)") for dump in (2, 3))
        return more - fewer

    def system_calls(self, testbed: Testbed, count: int) -> int:
        output = testbed.folder / "strace"
        contestant = self.start(testbed, [program("strace"), "-f", "-c", "-U", "calls,name",
                                          "-o", str(output)])
        self.send(contestant, count)
        _, daemon, *_ = contestant.proxy.processes()
        os.kill(int(daemon.name), signal.SIGKILL)
        contestant.proxy.process.wait(TIMEOUT)
        return total_in(output.read_text(), r"^ *(\d+) total")

    def count(self, testbed: Testbed, build: EvenkeelBuild) -> Results:
        testbed.build = build
        short = SHORT_BATCH_OF_HANDSHAKES if self.row.load is Handshakes else SHORT_BATCH
        long = LONG_BATCH * short
        totals = {"instructions": self.instructions(testbed, short, long),
                  "system calls": (self.system_calls(testbed, long) -
                                   self.system_calls(testbed, short))}
        return {f"{build.name} {name}": Result([total / (long - short)])
                for name, total in totals.items()}

    def run(self, testbed: Testbed, params: Params) -> Results:
        return self.count(testbed, THIS_BUILD) | (
            self.count(testbed, params.other) if params.other else {})
