"""This module starts any build of nginx, as an origin or as a peer."""
import functools
import os
import re
import subprocess
from dataclasses import dataclass

from .testbed import MAX_CONNECTIONS, Server, Testbed, InvalidRun, program

NEWER_NGINX = os.environ.get("BENCH_NGINX")


@dataclass(frozen=True)
class Build:
    program: str
    version: tuple[int, ...]
    stream_module: str | None  # The path is None if the module is not a file of its own.


@functools.cache
def find_build(name: str) -> Build:
    path = program(name)
    report = subprocess.run([path, "-V"], capture_output=True, text=True).stderr
    version = re.search(r"nginx/([\d.]+)", report)
    if not version:
        raise InvalidRun(f"{path} is not nginx")
    options = dict(re.findall(r"--([\w-]+)=(\S+)", report))
    module = os.path.join(options.get("prefix", "/usr/local/nginx"),
                          options.get("modules-path", "modules"), "ngx_stream_module.so")
    return Build(path, tuple(map(int, version[1].split("."))),
                 module if options.get("with-stream") == "dynamic" else None)


def start_nginx(testbed: Testbed, name: str, port: int, body: str, workers: int = 1,
                many_clients: bool = False, build: Build | None = None,
                connections: int = 2 * MAX_CONNECTIONS) -> Server:
    build = build or find_build("nginx")
    path = testbed.write(f"{port}.conf", f"""
        {f"load_module {build.stream_module};" if build.stream_module else ""}
        daemon off; pid {testbed.folder}/{port}.pid; error_log stderr;
        {"user nobody nogroup;" if os.geteuid() == 0 else ""}
        worker_processes {workers};
        worker_rlimit_nofile {testbed.max_files or 3 * MAX_CONNECTIONS};
        events {{
            worker_connections {connections};
            multi_accept {"on" if many_clients else "off"};
        }}
        {body}""")
    return testbed.start(name, port, [build.program, "-e", "stderr", "-c", path])


def nginx_http(testbed: Testbed, body: str) -> str:
    folders = " ".join(f"{kind}_temp_path {testbed.folder}/temp;"
                       for kind in ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"])
    return f"""http {{
        access_log off; keepalive_requests 1000000000; keepalive_timeout 600s; {folders}
        {body} }}"""
