"""Reads the logs that a daemon writes."""
from .net import wait_until


def line_reader(folder):
    """Returns a function that waits until a log has `count` lines, and returns all that it has."""
    def wait_for_lines(count, name="access.log"):
        wait_until(lambda: (folder / name).read_bytes().count(b"\n") >= count)
        return (folder / name).read_text().splitlines()
    return wait_for_lines
