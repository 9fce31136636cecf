"""Folders of files, and configurations that serve them."""
import os
import time

from .web import pool_each

LONG_AGO = 1_700_000_000
LONG_AGO_TEXT = "Tue, 14 Nov 2023 22:13:20 GMT"


def write_tree(root, files):
    """`files` maps each name to its text or bytes. The files are all dated LONG_AGO."""
    for name, content in files.items():
        path = root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        os.utime(path, (LONG_AGO, LONG_AGO))
    return root


def is_settled(path):
    """Whether the file is old enough for the daemon to keep what it learns about it."""
    return time.time() - path.stat().st_ctime > 0.05


def drop_from_page_cache(path):
    with open(path, "rb") as file:
        os.fsync(file.fileno())
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def serving(root, apps=(), listener=None, **route):
    """Returns a configuration whose only route has `files: root`."""
    files = root if isinstance(root, dict) else str(root)
    return pool_each(apps, [{"files": files, **route}], **(listener or {}))
