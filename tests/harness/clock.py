"""Clocks that a test can move, for the daemons that are started with `environment`."""
import os
import pathlib
import struct
import subprocess

from .programs import program


def build_clock_library(folder):
    library = folder / "clock.so"
    subprocess.run([program("cc"), "-shared", "-fPIC", "-o", library,
                    pathlib.Path(__file__).with_suffix(".c")], check=True)
    return library


class Clock:
    def __init__(self, folder, library):
        self.wall = self.boot = 0
        self.path = folder / "clock-offsets"
        self.path.write_bytes(bytes(16))
        self.environment = {
            **os.environ, "LD_PRELOAD": str(library), "CLOCK_OFFSETS": str(self.path),
            "ASAN_OPTIONS": os.environ.get("ASAN_OPTIONS", "") + ":verify_asan_link_order=0"}

    def step(self, seconds):
        """Sets the wall clock, while no time passes."""
        self.wall += seconds
        with open(self.path, "r+b") as offsets:
            offsets.write(struct.pack("qq", self.wall, self.boot))

    def suspend(self, seconds):
        """Acts out a suspend: the wall and boot clocks advance, and the monotonic clock does
        not."""
        self.boot += seconds
        self.step(seconds)
