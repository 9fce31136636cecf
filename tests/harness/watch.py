"""Runs `stats --watch` and reads what it draws."""
import fcntl
import os
import pty
import re
import select
import signal
import struct
import subprocess
import termios

from .daemon import BINARY, assert_no_sanitizer_report
from .net import wait_until


class Watch:
    """`stats --watch` on a terminal of the given rows and columns, or else into a pipe."""

    def __init__(self, daemon, *flags, size=None, interval="50ms"):
        self.fd, theirs = pty.openpty() if size else os.pipe()
        if size:
            fcntl.ioctl(self.fd, termios.TIOCSWINSZ, struct.pack("4H", *size, 0, 0))
        self.process = subprocess.Popen(
            [BINARY, "stats", "--watch", "--interval", interval, "-s", daemon.socket, *flags],
            stdout=theirs, stderr=theirs, env={**os.environ, "TERM": "xterm"})
        os.close(theirs)
        self.unread = b""

    def expect(self, pattern, meanwhile=lambda: None):
        """Reads up to the next match."""
        def found():
            meanwhile()
            if select.select([self.fd], [], [], 0)[0]:
                self.unread += os.read(self.fd, 1 << 20)
            return re.search(pattern.encode(), self.unread)
        match = wait_until(found, pattern)
        assert_no_sanitizer_report(self.unread.decode(errors="replace"))
        self.unread = self.unread[match.end():]
        return match[0].decode()

    def screen(self):
        frame = self.expect(r"(?s)\033\[H.*?(?=\033\[H)")
        return re.sub(r"\033\[[?\d]*\w|\r", "", frame).split("\n")

    def resize(self, *size):
        fcntl.ioctl(self.fd, termios.TIOCSWINSZ, struct.pack("4H", *size, 0, 0))
        self.process.send_signal(signal.SIGWINCH)

    def stop(self):
        self.process.kill()
        self.process.wait()
        os.close(self.fd)
