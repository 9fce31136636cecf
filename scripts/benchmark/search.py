"""This row crawls and indexes a generated site, and times searches of it."""
import itertools
import json
import pathlib
import random
import re
import subprocess
import time
from dataclasses import dataclass

from .load import Params, Result, Results
from .servers import MIB, start_evenkeel
from .testbed import HOST, InvalidRun, Testbed, pin_to_cores

PAGE_BYTES = 10_000
LINKS = 10  # Page N links to the pages from 10 N + 1 on.
RARE_WORD, RARE_EVERY = "$19.99", 100
SYLLABLES = ["".join(pair) for pair in itertools.product("bcdfghklmnprstvz", "aeiou")]


def latin_word(rank: int) -> str:
    """Common words are short, as in English."""
    word = SYLLABLES[rank % len(SYLLABLES)]
    while rank := rank // len(SYLLABLES):
        word += SYLLABLES[rank % len(SYLLABLES)] + "n"
    return word


def peak_bytes(pid: int) -> int:
    """The figure from wait4 would include the memory of this process, which the child began as."""
    found = re.search(r"VmHWM:\s+(\d+)", pathlib.Path(f"/proc/{pid}/status").read_text())
    return int(found[1]) * 1024 if found else 0


@dataclass(frozen=True)
class SearchRow:
    """Words follow Zipf's law, so the commonest are in every page, many times. In Chinese the same
    goes for characters."""
    is_chinese: bool = False
    unit = "ms for the crawl, or for each search"

    @property
    def space(self) -> str:
        return "" if self.is_chinese else " "

    def vocabulary(self) -> list[str]:
        if self.is_chinese:
            return [chr(0x4e00 + rank) for rank in range(5000)]
        return [latin_word(rank) for rank in range(100_000)]

    def write_site(self, root: pathlib.Path, pages: int, words: list[str]) -> None:
        generator = random.Random(1)
        weights = [1 / rank for rank in range(1, len(words) + 1)]
        # To draw from a sample is much quicker than to draw by weight for every page.
        sample = generator.choices(words, weights, k=min(pages * 1000, 4_000_000))
        count = PAGE_BYTES * len(sample) // len(self.space.join(sample).encode())
        root.mkdir()
        for page in range(pages):
            text = generator.choices(sample, k=count)
            paragraphs = [self.space.join(text[at:at + 80]) for at in range(0, count, 80)]
            paragraphs += [RARE_WORD] * (page % RARE_EVERY == 0)
            links = range(page * LINKS + 1, min(page * LINKS + 1 + LINKS, pages))
            (root / f"{page}.html").write_text(
                f"<!doctype html><meta charset=utf-8><title>{self.space.join(text[:5])}</title>"
                + "".join(f"<p>{paragraph}</p>" for paragraph in paragraphs)
                + "".join(f'<a href="{link}.html"></a>' for link in links), encoding="utf-8")

    def run(self, testbed: Testbed, params: Params) -> Results:
        pin_to_cores(2)
        pages = 100 if params.is_quick else 100_000
        words = self.vocabulary()
        self.write_site(testbed.folder / "site", pages, words)
        crawl = self.crawl(testbed, pages)
        queries = {
            "a rare word": [RARE_WORD],
            "three usual words": [words[200], words[500], words[2000]],
            "the 5 commonest": words[:5],
            "the 10 commonest": words[:10],
            "a phrase of 2": [self.space.join(words[:2])],
            "a phrase of 6": [self.space.join(words[rank] for rank in (2, 15, 25, 20, 2, 15)),
                              RARE_WORD],
        }
        rounds = max(1, params.rounds // 5)
        return {"evenkeel crawl": crawl,
                **{f"evenkeel {name}": self.search(testbed, query, pages, rounds)
                   for name, query in queries.items()}}

    def crawl(self, testbed: Testbed, pages: int) -> Result:
        port = testbed.free_port()
        route = {"files": str(testbed.folder / "site")}
        start_evenkeel(testbed, port, {"listeners": {
            "web": {"bind": f"{HOST}:{port}", "mode": "http", "routes": [route]}}})
        index = testbed.folder / "site.db"
        began = time.monotonic()
        with open(testbed.folder / "crawl.log", "w+") as log:
            process = subprocess.Popen(
                [testbed.build.binary, "cache", "warm", "-s", testbed.folder / f"{port}.sock",
                 "--url", f"http://{HOST}:{port}/0.html", "--depth", "9", "--rate", "off",
                 "--index", index], stdout=log, stderr=log)
            peak = 0
            while process.poll() is None:
                peak = max(peak, peak_bytes(process.pid))
                time.sleep(0.01)
            if process.returncode != 0:
                log.seek(0)
                raise InvalidRun(f"the crawl failed:\n{log.read()}")
        return Result([(time.monotonic() - began) * 1e3],
                      {"pages": pages, "MiB of memory at most": peak / MIB,
                       "MiB of index": index.stat().st_size / MIB})

    def search(self, testbed: Testbed, query: list[str], pages: int, rounds: int) -> Result:
        """The time includes the start of the process."""
        times = []
        for _ in range(rounds):
            began = time.monotonic()
            result = subprocess.run(
                [testbed.build.binary, "search", testbed.folder / "site.db", "--json", *query],
                capture_output=True, text=True)
            times.append((time.monotonic() - began) * 1e3)
            found = json.loads(result.stdout) if result.returncode == 0 else {}
            if found.get("indexed") != pages or not found["results"]:
                raise InvalidRun(f"the search for {query} gave {result.stdout}{result.stderr}")
        return Result(times, {"at worst": max(times), "pages found": found["total"]})
