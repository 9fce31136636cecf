"""Options, and the table."""
import argparse
import fnmatch
import resource
import signal
import subprocess
import sys
from dataclasses import replace
from statistics import median

from .contests import CONTROL
from .load import Effort, Result, Results
from .rows import ROWS
from .servers import FLOOR
from .stage import ROOT, VoidRun, new_stage


def ratio(ours: Result, theirs: Result) -> str:
    """The median of the rounds' ratios, and the range that holds the true one 19 times in 20."""
    ratios = sorted(mine / other for mine, other in zip(ours.costs, theirs.costs) if other > 0)
    if len(ratios) < 10:
        return f"{median(ratios):.2f}" if ratios else "-"
    margin = int(len(ratios) / 2 - 0.98 * len(ratios) ** 0.5)
    return f"{median(ratios):.2f} ({ratios[margin]:.2f} to {ratios[-1 - margin]:.2f})"


def print_row(name: str, unit: str, results: Results) -> str:
    """Returns the row's line of the summary."""
    control = results.pop(CONTROL, None)
    print(f"\n{name}, {unit}")
    for contestant, result in results.items():
        notes = "".join(f"  {value:9.5g} {note}" for note, value in result.notes.items())
        print(f"  {contestant:26}{median(result.costs):10.5g}{notes}", flush=True)
    ours = next(iter(results.values()))
    peers = [contestant for contestant in results
             if not contestant.startswith(("evenkeel", FLOOR))]
    if not peers:
        return f"{name:26}see above"
    best = min(peers, key=lambda peer: median(results[peer].costs))
    return (f"{name:26}{ratio(ours, results[best]):22}{best:20}"
            f"{ratio(ours, results[FLOOR]) if FLOOR in results else '-':22}"
            f"{ratio(control, results[peers[0]]) if control else '-'}")


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description="Measure evenkeel beside its peers.",
        epilog="If BENCH_NGINX names another build of nginx, that is a further peer.")
    parser.add_argument("rows", nargs="*", default=["*"], metavar="ROW",
                        help=f"names or patterns among: {', '.join(ROWS)}")
    parser.add_argument("--rounds", type=int, default=100, help="turns for each contestant")
    parser.add_argument("--seconds", type=float, default=0.08, help="the length of a turn")
    parser.add_argument("--shared-core", action="store_true",
                        help="run the load generator and the origin on the proxy's core, which is "
                             "steadier for comparing two builds")
    parser.add_argument("--quick", action="store_true", help="only see that every row runs")
    options = parser.parse_args()
    for pattern in options.rows:
        if not fnmatch.filter(ROWS, pattern):
            parser.error(f"no row matches '{pattern}'")
    return options


def main() -> int:
    options = parse_options()
    effort = (Effort(rounds=1, seconds=0.03, warm_up=0.2, idle_clients=200, arrivals=100,
                     backends=200, crowd=100, cache_share=0.02)
              if options.quick else
              Effort(options.rounds, options.seconds, warm_up=1, idle_clients=4000, arrivals=30000,
                     backends=5000, crowd=5000, cache_share=1))
    effort = replace(effort, is_core_shared=options.shared_core)
    subprocess.run([ROOT / "scripts/setup", "build", "bench"], check=True)
    subprocess.run(["make", "-s", "-j2", "-C", ROOT, "all", "build/bare-relay"], check=True)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))  # so that the servers are stopped
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))

    summary = [f"\n{'row':26}{'evenkeel / peer':22}{'peer':20}{'evenkeel / floor':22}control"]
    is_void = False
    for name, row in ROWS.items():
        if not any(fnmatch.fnmatch(name, pattern) for pattern in options.rows):
            continue
        try:
            with new_stage() as stage:
                summary.append(print_row(name, row.unit, row.run(stage, effort)))
        except VoidRun as reason:
            print(f"{name} is void: {reason}", file=sys.stderr)
            summary.append(f"{name:26}void")
            is_void = True
    print("\n".join(summary))
    return 1 if is_void else 0
