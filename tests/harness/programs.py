"""Real servers and clients. A missing one fails the test."""
import base64
import contextlib
import json
import os
import pathlib
import re
import shutil
import signal
import subprocess
import urllib.parse
import urllib.request

import websocket

from .daemon import ROOT
from .net import PATIENCE, connect, free_address, is_listening, parse_address, wait_until
from .web import fetch


def program(name):
    path = shutil.which(name) or shutil.which(name, path=f"/usr/sbin:{ROOT}/build/tools/bin")
    assert path, f"{name} is not installed; scripts/test installs it"
    return path


class Process:
    def __init__(self, address, command):
        self.address = address
        self.process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
        wait_until(lambda: is_listening(address), f"{command[0]} to listen")

    def stop(self):
        self.process.kill()
        self.process.wait()


class Nginx(Process):
    def __init__(self, folder, server="return 200 ok;", address=None, listen=""):
        address = address or free_address()
        home = folder / f"nginx-{parse_address(address)[1][1]}"
        home.mkdir(exist_ok=True)
        temporary = "".join(f"{kind}_temp_path {home};"
                            for kind in ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"])
        (home / "nginx.conf").write_text(f"""
            daemon off; master_process off; pid {home}/pid;
            events {{ worker_connections 4096; }}
            http {{
                access_log off; keepalive_requests 100000000; {temporary}
                server {{ listen {address} {listen} backlog=4096; {server} }}
            }}""")
        super().__init__(address, [program("nginx"), "-e", f"{home}/error.log", "-p", home,
                                   "-c", home / "nginx.conf"])


class NodeSite(Process):
    def __init__(self, idle_milliseconds=""):
        address = free_address()
        host, port = parse_address(address)[1]
        super().__init__(address, [program("node"), pathlib.Path(__file__).with_name("site.js"),
                                   host, str(port), str(idle_milliseconds)])


class Chromium:
    """A headless browser. It can resolve no name, so it reaches only the loopback address in
    the URL."""

    def __init__(self, folder, url, *options):
        self.process = subprocess.Popen(
            [program("chromium"), "--headless", "--no-sandbox", "--disable-gpu",
             "--no-proxy-server", "--disable-background-networking", "--disable-dev-shm-usage",
             "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.*",
             f"--user-data-dir={folder}/chromium", *(options or ["--remote-debugging-port=0"]),
             url],
            stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True, start_new_session=True,
            env={**os.environ, "HOME": str(folder)})

    def stop(self):
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.communicate()


def get_json(url):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with opener.open(url, timeout=PATIENCE) as response:
        return json.load(response)


class Tab:
    """The page of a Chromium, driven through its debugging port."""

    def __init__(self, folder):
        port_file = folder / "chromium/DevToolsActivePort"
        port = wait_until(lambda: port_file.exists() and port_file.read_text().split())[0]
        address = f"127.0.0.1:{port}"
        page = wait_until(lambda: [each for each in get_json(f"http://{address}/json")
                                   if each["type"] == "page"])[0]
        self.socket = websocket.create_connection(
            page["webSocketDebuggerUrl"], socket=connect(address), suppress_origin=True)

    def call(self, method, **parameters):
        self.socket.send(json.dumps({"id": 1, "method": method, "params": parameters}))
        while "id" not in (reply := json.loads(self.socket.recv())):
            pass
        assert "error" not in reply, reply
        return reply["result"]

    def open(self, url, width=1280, height=800, scheme="light"):
        self.call("Emulation.setDeviceMetricsOverride", width=width, height=height,
                  deviceScaleFactor=1, mobile=width < 600)
        self.call("Emulation.setEmulatedMedia",
                  features=[{"name": "prefers-color-scheme", "value": scheme}])
        self.call("Page.navigate", url=url)

    def evaluate(self, expression):
        result = self.call("Runtime.evaluate", expression=expression, returnByValue=True)
        assert "exceptionDetails" not in result, result
        return result["result"].get("value")

    def texts(self, selector):
        """Returns the text of each visible element that matches the selector."""
        return self.evaluate(f"""[...document.querySelectorAll({json.dumps(selector)})]
                                 .filter(it => it.checkVisibility()).map(it => it.innerText)""")

    def wait_for(self, selector, pattern):
        wait_until(lambda: re.search(pattern, "\n".join(self.texts(selector))),
                   f"'{pattern}' in {selector}")

    def screenshot(self):
        return base64.b64decode(self.call("Page.captureScreenshot")["data"])

    def close(self):
        self.socket.shutdown()


class Prometheus(Process):
    def __init__(self, folder, target):
        address = free_address()
        (folder / "prometheus.yaml").write_text(json.dumps({
            "global": {"scrape_interval": "500ms"},
            "scrape_configs": [{"job_name": "evenkeel", "static_configs": [{"targets": [target]}]}],
        }))
        super().__init__(address, [
            program("prometheus"), f"--config.file={folder}/prometheus.yaml", "--log.level=error",
            f"--storage.tsdb.path={folder}/prometheus", f"--web.listen-address={address}"])
        wait_until(lambda: fetch(address, "/-/ready").status == 200, "Prometheus to be ready")

    def query(self, expression):
        query = urllib.parse.urlencode({"query": expression})
        return get_json(f"http://{self.address}/api/v1/query?{query}")["data"]["result"]


class Redis(Process):
    def __init__(self, folder, *options, address=None):
        address = address or free_address()
        host, port = parse_address(address)[1]
        super().__init__(address, [program("redis-server"), "--bind", host, "--port", str(port),
                                   "--save", "", "--dir", folder, *options])


def redis_cli(address, *words):
    host, port = parse_address(address)[1]
    return subprocess.run([program("redis-cli"), "-h", host, "-p", str(port), *words], text=True,
                          check=True, capture_output=True, timeout=PATIENCE).stdout.strip()


def h2load(url, requests, *options):
    """Asserts that every request got a 2xx, and returns the protocol that was spoken."""
    report = subprocess.run([program("h2load"), f"-n{requests}", "-c4", *options, url], text=True,
                            check=True, capture_output=True, timeout=PATIENCE).stdout
    assert f" {requests} succeeded, 0 failed, 0 errored" in report, report
    assert f"status codes: {requests} 2xx" in report, report
    return re.search(r"Application protocol: (\S+)", report)[1]


class Wrk:
    """Sends load with wrk until `finish`, which asserts that no request failed."""

    def __init__(self, address, keep_alive=True, connections=8, path="/", script=None):
        close = [] if keep_alive else ["-H", "Connection: close"]
        self.process = subprocess.Popen(
            [program("wrk"), "-t1", f"-c{connections}", "-d170s", "--timeout", "30s", *close,
             *(["-s", script] if script else []), f"http://{address}{path}"],
            stdout=subprocess.PIPE, text=True)

    def finish(self):
        # The signal ends wrk only if its main thread is the one to get it.
        wait_until(lambda: self.process.send_signal(signal.SIGINT) or self.process.poll() == 0)
        report = self.process.communicate(timeout=PATIENCE)[0]
        assert "Socket errors" not in report and "Non-2xx" not in report, report
        requests = int(re.search(r"(\d+) requests in", report)[1])
        assert requests > 0
        return requests

    def stop(self):
        self.process.kill()
        self.process.wait()
