"""This module prints each row's figures, and the summary of ratios."""
import math
from dataclasses import dataclass
from statistics import median

from .builds import CONTROL, OTHER, THIS
from .load import Result, Results
from .servers import FLOOR, VARIANTS

Line = dict[str, str]  # A line of a table maps each column's heading to its cell.


def ratio(ours: Result, theirs: Result, digits: int = 2) -> str:
    """The text has the median of the rounds' ratios, and its 95% confidence interval."""
    ratios = sorted(mine / other for mine, other in zip(ours.costs, theirs.costs) if other > 0)
    if len(ratios) < 10:
        return f"{median(ratios):.{digits}f}" if ratios else "-"
    margin = int(len(ratios) / 2 - 0.98 * len(ratios) ** 0.5)
    low, high = ratios[margin], ratios[-1 - margin]
    return f"{median(ratios):.{digits}f} ({low:.{digits}f} to {high:.{digits}f})"


@dataclass(frozen=True)
class Report:
    row: str
    unit: str
    results: Results

    def print_figures(self, seconds: float) -> None:
        print(f"\n{self.row}, {self.unit} (took {seconds:.0f} s)")
        for name, result in self.results.items():
            if result.lacks:
                print(f"  {name:26}lacks {result.lacks}", flush=True)
                continue
            notes = "".join(f"  {value:9.6g} {note}" for note, value in result.notes.items())
            print(f"  {name:26}{median(result.costs):10.7g}{notes}", flush=True)

    def against_peers(self) -> Line:
        results = self.results
        peers = [name for name, result in results.items()
                 if result.costs and not name.startswith((THIS, OTHER, CONTROL, FLOOR))]
        if not peers:
            return {}
        ours = next(iter(results.values()))
        choose = max if results[peers[0]].more_is_better else min
        best = choose(peers, key=lambda peer: median(results[peer].costs))
        line = {"best peer": best, "evenkeel / best peer": ratio(ours, results[best])}
        if FLOOR in results:
            line["evenkeel / floor"] = ratio(ours, results[FLOOR])
        if CONTROL in results and OTHER not in results:
            line[CONTROL] = ratio(results[CONTROL], results[peers[0]])
        return line

    def against_other(self) -> list[Line]:
        """A row may have several figures for each build, such as one for each picker."""
        lines = []
        for name, ours in self.results.items():
            figure = name.removeprefix(THIS)
            if name.startswith(THIS) and (other := self.results.get(OTHER + figure)):
                lines.append({"row": self.row + figure, "this / other": ratio(ours, other, 3)})
                if control := self.results.get(CONTROL + figure):
                    lines[-1][CONTROL] = ratio(control, other, 3)
        return lines


def headings(lines: list[Line]) -> list[str]:
    """The order is that of the line with the most cells."""
    return list(dict.fromkeys(key for line in sorted(lines, key=len, reverse=True) for key in line))


def print_table(lines: list[Line]) -> None:
    if not lines:
        return
    widths = {key: max(len(key), *(len(line.get(key, "")) for line in lines))
              for key in headings(lines)}
    print()
    for line in [{key: key for key in widths}, *lines]:
        print("   ".join(line.get(key, "-").ljust(width) for key, width in widths.items()).rstrip())


def print_summary(reports: list[Report]) -> None:
    print_table([{"row": each.row, **line} for each in reports if (line := each.against_peers())])
    print_table([line for each in reports for line in each.against_other()])


def rounded(value: float) -> str:
    if not math.isfinite(value):
        return "-" if math.isnan(value) else "never"
    return f"{value:,.0f}" if value >= 99.95 or value == round(value) else f"{value:#.3g}"


def print_markdown(reports: list[Report]) -> None:
    """Rows that have one figure for each proxy share a table with the others of their unit."""
    tables: dict[str, list[Line]] = {}
    for each in reports:
        figures = {name: f"lacks {result.lacks}" if result.lacks else rounded(median(result.costs))
                   for name, result in each.results.items()}
        ratios = each.against_peers()
        if THIS in figures and ratios:
            figures.pop(CONTROL, None)
            peer = ratios.pop("best peer")
            if peer in VARIANTS:
                tables.setdefault("evenkeel against itself", []).append(
                    {"row": f"`{each.row}`", "against": peer,
                     "ratio": ratios["evenkeel / best peer"], CONTROL: ratios.get(CONTROL, "")})
            else:
                tables.setdefault(each.unit, []).append({"row": f"`{each.row}`"} | figures | ratios)
        else:
            tables[each.row] = [
                {"contestant": name, each.unit: figures[name],
                 **{note: rounded(value) for note, value in result.notes.items()}}
                for name, result in each.results.items()]
    for title, lines in tables.items():
        keys = sorted(headings(lines), key=lambda key: " / " in key or key == CONTROL)
        print(f"\n{title}:\n")
        for cells in [keys, ["---"] * len(keys), *([line.get(key, "") for key in keys]
                                                   for line in lines)]:
            print(f"| {' | '.join(cells)} |".replace("  ", " "))
