"""This module reads the options and runs the rows."""
import argparse
import fnmatch
import http.client
import os
import resource
import signal
import subprocess
import sys
import time
from dataclasses import replace

from .builds import ROOT, make, other_build
from .comparisons import CpuRow
from .counting import CountRow, can_count
from .load import Params
from .report import Report, print_markdown, print_summary
from .rows import ROWS, Row
from .testbed import InvalidRun, new_testbed


def rows_for(options: argparse.Namespace) -> dict[str, Row]:
    if not options.count:
        return ROWS
    return {name: CountRow(row) for name, row in ROWS.items()
            if isinstance(row, CpuRow) and can_count(row)}


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description="Measure evenkeel beside its peers, or against another build.",
        epilog="If BENCH_NGINX names another build of nginx, that is a further peer. If EVENKEEL "
               "names a binary, that is measured and the checkout is not built. To run one row on "
               "one binary alone: EVENKEEL=PATH scripts/bench --no-peers overload-surge")
    parser.add_argument("rows", nargs="*", default=["*"], metavar="ROW",
                        help=f"names or patterns among: {', '.join(ROWS)}")
    parser.add_argument("--rounds", type=int, default=100, help="turns for each contestant")
    parser.add_argument("--seconds", type=float, default=0.08, help="the length of a turn")
    parser.add_argument("--against", metavar="PATH_OR_REVISION",
                        help="compare with another build: a binary, a checkout or a git revision")
    parser.add_argument("--peers", action=argparse.BooleanOptionalAction,
                        help="whether the peers run; by default they do, except with --against")
    parser.add_argument("--count", action="store_true",
                        help="count evenkeel's instructions and system calls for each request in "
                             "the CPU rows, in place of timing; the machine may be busy")
    parser.add_argument("--shared-core", action="store_true",
                        help="run the load generator and the origin on the proxy's core, which is "
                             "steadier for comparing two builds")
    parser.add_argument("--markdown", action="store_true",
                        help="also print the figures as tables for docs/performance.md")
    parser.add_argument("--quick", action="store_true", help="only see that every row runs")
    options = parser.parse_args()
    for pattern in options.rows:
        if not fnmatch.filter(rows_for(options), pattern):
            parser.error(f"no row {'that can be counted ' * options.count}matches '{pattern}'")
    return options


def main() -> int:
    options = parse_options()
    params = (Params(rounds=1, seconds=0.03, warm_up=0.2, idle_clients=200, arrivals=100,
                     backends=200, max_clients=100, cache_share=0.02, is_quick=True)
              if options.quick else
              Params(options.rounds, options.seconds, warm_up=1, idle_clients=4000, arrivals=30000,
                     backends=5000, max_clients=5000, cache_share=1))
    subprocess.run([ROOT / "scripts/setup", "build", "bench"], check=True)
    make(ROOT, "build/bare-relay", *([] if "EVENKEEL" in os.environ else ["all"]))
    params = replace(params, is_core_shared=options.shared_core,
                     other=other_build(options.against) if options.against else None,
                     has_peers=not options.against if options.peers is None else options.peers)
    # An orderly exit on SIGTERM stops the servers.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    max_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (max_files, max_files))

    reports, failed = [], []
    for name, row in rows_for(options).items():
        if not any(fnmatch.fnmatch(name, pattern) for pattern in options.rows):
            continue
        began = time.monotonic()
        try:
            with new_testbed() as testbed:
                reports.append(Report(name, row.unit, row.run(testbed, params)))
            reports[-1].print_figures(time.monotonic() - began)
        except (InvalidRun, OSError, http.client.HTTPException) as reason:
            print(f"\n{name} is invalid: {reason}", file=sys.stderr)
            failed.append(name)
    print_summary(reports)
    if options.markdown:
        print_markdown(reports)
    if failed:
        print(f"\nThese rows had errors, and have no figures: {', '.join(failed)}")
    return 1 if failed else 0
