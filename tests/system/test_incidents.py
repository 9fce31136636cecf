"""Stages the incidents of docs/incidents.md, and runs the page's commands."""
import os
import re
import subprocess
import threading

import yaml

from harness.daemon import BINARY, ROOT, assert_no_sanitizer_report
from harness.net import PATIENCE, free_address, wait_until
from harness.servers import http_answer
from harness.web import fetch

OFFICE = "127.0.0.7"
SLOW_ANSWER_SECONDS = 1.1
NUMBER = r"\d+(?:\.\d+)?(?:ms|s)?"
TIME_PART = rf" (?:upload|queue|connect|first_byte|transfer)={NUMBER}"


class Customers:
    """Asks for each target again and again, as traffic that does not stop for an operator."""

    def __init__(self, address, targets):
        self.is_over = threading.Event()
        self.threads = [threading.Thread(target=self.browse, args=[address, target])
                        for target in targets]
        for thread in self.threads:
            thread.start()

    def browse(self, address, target):
        while not self.is_over.wait(0.02):
            fetch(address, target, source=OFFICE, headers={"Host": "shop.example.com"})

    def stop(self):
        self.is_over.set()
        for thread in self.threads:
            thread.join()


def without_short_parts(text):
    """Which parts of a request's time are long enough to be shown varies, except for a slow one."""
    def shown(part):
        return part[0] if re.search(r"first_byte=\d{4}", part[0]) else ""
    return re.sub(TIME_PART, shown, text)


def pattern_for(shown):
    """Counts and times may differ from those shown, but statuses and addresses may not."""
    def word_pattern(word):
        if word in ("200", "404", "429") or OFFICE in word:
            return re.escape(word)
        return NUMBER.join(map(re.escape, re.split(NUMBER, word)))
    return "".join(r"(?:.*\n)*" if line == "..." else
                   " *" + " +".join(map(word_pattern, line.split())) + r"\n"
                   for line in without_short_parts(shown).splitlines())


def test_the_commands_of_each_incident_print_what_the_page_shows(start, own, apps, folder):
    site, orders, one, two = backends = apps(["www", "api", "one", "two"])
    site.answer = lambda request: http_answer(404 if request.target.startswith("/api") else 200)
    two.answer = lambda request: threading.Event().wait(SLOW_ANSWER_SECONDS) or http_answer()
    page = re.sub(r"192\.0\.2\.\d+", OFFICE, (ROOT / "docs/incidents.md").read_text())
    addresses = [free_address(), *(each.address for each in backends)]
    for port, address in zip([8080, 9001, 9002, 9003, 9004], addresses):
        page = page.replace(f"127.0.0.1:{port}", address)

    daemon = start(yaml.safe_load(re.search(r"```yaml\n(.*?)```", page, re.S)[1]))
    own(Customers(daemon.address, ["/api/orders/17", "/search?q=tea", "/login"]))
    log = folder / "access.log"
    wait_until(lambda: log.read_text().count('"status":429') >= 2
               and log.read_text().count('"route":"site"') >= 2)

    sessions = "".join(re.findall(r"```console\n(.*?)```", page, re.S))
    commands = re.findall(r"^\$ (.*)\n((?:[^$].*\n|\n)*?)(?=\$|\Z)", sessions, re.M)
    assert len(commands) == page.count("\n$ ") > 15
    for command, shown in commands:
        result = subprocess.run(["bash", "-c", command], cwd=folder, capture_output=True, text=True,
                                env={**os.environ, "PATH": f"{BINARY.parent}:{os.environ['PATH']}"},
                                timeout=PATIENCE)
        assert_no_sanitizer_report(result.stderr)
        assert result.returncode == 0, f"{command}\n{result.stderr}"
        assert re.fullmatch(pattern_for(shown), without_short_parts(result.stdout)), (
            f"{command}\n{result.stdout}")
