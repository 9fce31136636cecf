"""Resolves names with both glibc and the daemon, in namespaces with their own /etc files.

The network there has only loopback, and its DNS server is on port 53.
"""
import json
import pathlib
import socket
import subprocess
import sys

from .daemon import BINARY, Daemon, one_pool
from .dns import Dns
from .net import PATIENCE
from .pressure import BRING_UP_LOOPBACK
from .programs import program


def resolve_with_both(folder, names, zone, faults=(), resolv_conf="", hosts="",
                      host_name="machine", environment=()):
    """Returns what glibc finds and what the daemon does: for each name, its sorted addresses."""
    files = {"resolv.conf": f"nameserver 127.0.0.1\noptions timeout:1 attempts:1\n{resolv_conf}",
             "hosts": hosts, "host.conf": "multi on\n", "nsswitch.conf": "hosts: files dns\n"}
    for name, text in files.items():
        (folder / name).write_text(text)
    mounts = "".join(f'mount --bind "{folder}/{name}" /etc/{name}; ' for name in files)
    result = subprocess.run(
        [program("unshare"), "--user", "--map-root-user", "--mount", "--net", "--uts", "sh", "-ec",
         f'{mounts} "$1" -c "$2"; shift 2; exec env -u LOCALDOMAIN -u RES_OPTIONS "$@"', "sh",
         sys.executable, BRING_UP_LOOPBACK, f"EVENKEEL={BINARY}", *environment, sys.executable,
         "-m", "harness.resolvers"],
        input=json.dumps([str(folder), names, zone, dict(faults), host_name]), text=True,
        stdout=subprocess.PIPE, check=True, timeout=2 * PATIENCE,
        cwd=pathlib.Path(__file__).parents[1])
    return json.loads(result.stdout)


def ask_glibc(name):
    try:
        return sorted({found[4][0] for found in socket.getaddrinfo(name, 1)})
    except socket.gaierror:
        return []


def ask_daemon(folder, names):
    daemon = Daemon(folder, one_pool([f"{name}:1" for name in names], workers=1))
    try:
        backends = daemon.backends()
    finally:
        daemon.stop()
    return {name: sorted(each["address"].rsplit(":", 1)[0].strip("[]")
                         for called, each in backends.items()
                         if called.split("@")[0] == f"{name}:1" and each["state"] == "up")
            for name in names}


def main():
    folder, names, zone, faults, host_name = json.load(sys.stdin)
    socket.sethostname(host_name)
    Dns(zone, "127.0.0.1:53").faults = faults
    json.dump([{name: ask_glibc(name) for name in names}, ask_daemon(pathlib.Path(folder), names)],
              sys.stdout)


if __name__ == "__main__":
    main()
