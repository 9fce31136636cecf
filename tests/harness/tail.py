"""Runs `evenkeel tail` and reads what it prints."""
import json
import os
import re
import select
import subprocess

from .daemon import BINARY, assert_no_sanitizer_report
from .net import PATIENCE, wait_until


class Tail:
    """It is watching by the time that it is made. Its output is read only when a test asks."""

    def __init__(self, daemon, *flags):
        self.process = subprocess.Popen([BINARY, "tail", "-s", daemon.socket, *flags],
                                        stdout=subprocess.PIPE, stderr=subprocess.PIPE)
        self.output, self.notices = bytearray(), bytearray()
        self.wait_for_notice("watching")

    def read(self):
        for pipe, received in [(self.process.stdout, self.output),
                               (self.process.stderr, self.notices)]:
            if select.select([pipe], [], [], 0)[0]:
                received += os.read(pipe.fileno(), 1 << 20)

    def wait_for_notice(self, pattern):
        def found():
            self.read()
            return re.search(pattern, self.notices.decode())
        return wait_until(found, f"the notice '{pattern}'")

    def line(self):
        wait_until(lambda: b"\n" in self.output or self.read(), "a request")
        line, _, self.output = self.output.partition(b"\n")
        return line.decode()

    def entry(self):
        return json.loads(self.line())

    def wait(self):
        """Returns the exit status, once all that was printed has been read."""
        output, notices = self.process.communicate(timeout=PATIENCE)
        self.output += output
        self.notices += notices
        return self.process.returncode

    def stop(self):
        if self.process.returncode is None:
            self.process.kill()
            self.wait()
        assert_no_sanitizer_report(self.notices.decode())
