"""Makes the calls of evenkeel-faulty fail or wait; see tests/faults/faults.c."""
import contextlib
import mmap
import os
import struct

from .daemon import FAULTY

TRIES_IN_A_SPREAD = 40


class Faults:
    def __init__(self, folder):
        path = folder / "faults"
        path.write_bytes(bytes(144))
        with open(path, "r+b") as file:
            self.page = mmap.mmap(file.fileno(), 0)
        self.options = {"binary": FAULTY, "env": {**os.environ, "EVENKEEL_FAULTS": str(path)}}

    @property
    def failed_call(self):
        return self.page[8:64].split(b"\0")[0].decode()

    @contextlib.contextmanager
    def failing(self, number, only=""):
        self.page[8:96] = bytes(56) + only.encode().ljust(32, b"\0")
        self.page[:8] = struct.pack("q", number)
        try:
            yield
        finally:
            self.calls = number - struct.unpack("q", self.page[:8])[0]
            self.page[:8] = bytes(8)

    @contextlib.contextmanager
    def stalled(self, name):
        """Holds back the call with that name, or every call of the threads with that name."""
        self.page[104:] = bytes(8) + name.encode().ljust(32, b"\0")
        self.page[96] = 1
        try:
            yield
        finally:
            self.page[96] = 0

    def held_calls(self):
        return struct.unpack("q", self.page[104:112])[0]

    @contextlib.contextmanager
    def explaining(self, number, daemon):
        try:
            yield
        except BaseException as failure:
            failure.add_note(f"call {number} was {self.failed_call}\n{daemon.log[-3000:]}")
            raise

    def spread(self):
        """Returns call numbers that are spread evenly over the calls made in the last run."""
        stride = 1 if os.environ.get("EVERY_FAULT") else self.calls // TRIES_IN_A_SPREAD + 1
        return range(1, self.calls + 1, stride)
