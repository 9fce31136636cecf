"""Both logs, sent to syslog."""
import contextlib
import json
import os
import re
import signal
import socket
import subprocess

import pytest

from harness.daemon import NOBODY
from harness.net import PATIENCE, connect, free_address, free_port, wait_until
from harness.programs import program
from harness.web import ask, fetch, web

STAMP = r"[A-Z][a-z]{2} [ \d]\d \d\d:\d\d:\d\d"
TEMPLATE = "${request.uri}"


class Collector:
    """A syslog server's socket: a Unix one at `path`, or else UDP on `host`."""

    def __init__(self, path=None, host="127.0.0.1", port=0):
        family = socket.AF_UNIX if path else socket.AF_INET6 if ":" in host else socket.AF_INET
        self.path = path
        self.socket = socket.socket(family, socket.SOCK_DGRAM)
        self.socket.bind(str(path) if path else (host, port))
        self.socket.settimeout(PATIENCE)
        self.port = None if path else self.socket.getsockname()[1]
        self.address = f"unix:{path}" if path else f"udp:{host}:{self.port}"

    def read(self):
        return self.socket.recv(1 << 16).decode()

    def read_line(self):
        return self.read().partition("]: ")[2]

    def read_until(self, text):
        while text not in (message := self.read()):
            continue
        return message

    def close(self):
        self.socket.close()
        if self.path:
            self.path.unlink(missing_ok=True)


@pytest.fixture
def local(own, folder):
    return own(Collector(folder / "log"))


def site(**sections):
    return {**web([free_address()], {"routes": [{"respond": {"body": "ok"}}]}), **sections}


def access_to(syslog, **settings):
    return site(access_log={"syslog": syslog, "template": TEMPLATE, **settings})


def dropped(daemon):
    return daemon.stats()["dropped_access_records"]


def test_the_log_goes_to_syslog_with_its_severity_and_still_to_stderr(start, local):
    daemon = start(site(log={"syslog": local.address}))
    assert re.fullmatch(rf"<30>{STAMP} evenkeel\[{daemon.process.pid}\]: ready: .*",
                        local.read_until("ready"))
    daemon.path.write_text("workers: many\n")
    daemon.ask("reload")
    assert local.read_until("reload refused").startswith("<27>")
    assert "workers" in local.read()
    daemon.wait_for_log("error reload refused")


def test_stderr_can_be_turned_off_but_still_says_that_syslog_fails(start, local):
    daemon = start(site(log={"syslog": local.address, "stderr": False, "format": "json"}),
                   wait=False)
    assert json.loads(local.read_until("ready").partition("]: ")[2])["level"] == "info"
    local.close()
    daemon.reload()
    daemon.wait_for_log("cannot send the log to syslog: No such file")
    assert daemon.stats()["dropped_log_lines"] > 0
    assert "ready" not in daemon.log and "reloaded" not in daemon.log


def test_syslog_hears_why_a_start_fails(start, local, own):
    config = site(log={"syslog": local.address, "stderr": False})
    host, port = config["listeners"]["web"]["bind"].split(":")
    own(socket.create_server((host, int(port))))
    daemon = start(config, wait=False)
    assert "in use" in local.read_until("<27>")
    assert daemon.process.wait(PATIENCE) == 1 and "in use" in daemon.log
    daemon.process.returncode = -signal.SIGKILL  # so that the fixture expects no clean exit


def test_the_access_log_goes_to_a_file_and_to_syslog(start, own, folder):
    server = own(Collector())
    syslog = {"address": server.address, "facility": "local7", "tag": "shop"}
    daemon = start(site(access_log={"path": "access.log", "syslog": syslog}))
    fetch(daemon.address, "/a?token=sesame")
    host = re.escape(socket.gethostname().split(".")[0])
    line = re.fullmatch(rf"<190>{STAMP} {host} shop\[\d+\]: (.*)", server.read())[1]
    assert json.loads(line)["target"] == "/a?token=***"
    wait_until(lambda: (folder / "access.log").read_text() == line + "\n")


@pytest.mark.parametrize("host, written", [("127.0.0.1", "localhost"), ("::1", "udp:[::1]")])
def test_a_server_is_reached_by_name_or_over_ipv6(start, own, host, written):
    server = own(Collector(host=host))
    fetch(start(access_to(f"{written}:{server.port}")).address, "/a")
    assert server.read_line() == "/a"


def test_a_long_line_is_cut_between_characters_and_marked(start, local):
    daemon = start(access_to({"address": local.address, "max_length": 500},
                             template='{"a": "${request.header.A}"}'))
    for padding in ("", "x"):
        fetch(daemon.address, headers={"A": padding + "é" * 400})
        message = local.read()
        assert message.endswith("é...") and len(message.encode()) in (499, 500)


def test_a_burst_waits_for_a_server_that_is_behind(start, local):
    daemon = start(access_to(local.address))
    with connect(daemon.address) as client:
        for number in range(700):
            ask(client, f"/{number}")
    daemon.signal(signal.SIGTERM)
    assert [local.read_line() for _ in range(700)] == [f"/{number}" for number in range(700)]


def test_an_absent_server_fails_nothing_and_is_reported_once(start, own, folder):
    daemon = start(access_to("unix:log"))
    for count in (1, 2, 3):
        assert fetch(daemon.address).status == 200
        wait_until(lambda: dropped(daemon) == count)
        daemon.reload()
    for target in ("/first", "/restarted"):
        with contextlib.closing(Collector(folder / "log")) as server:
            fetch(daemon.address, target)
            assert server.read_line() == target
    assert dropped(daemon) == 3
    daemon.stop()
    assert daemon.log.count("cannot send the access log to syslog") == 1
    assert "exiting; 3 lines of the access log did not reach syslog" in daemon.log


def test_stderr_is_told_what_a_replaced_server_has_missed(start, local):
    daemon = start(access_to("unix:absent"))
    fetch(daemon.address)
    wait_until(lambda: dropped(daemon) == 1)
    daemon.config["log"] = {"syslog": local.address, "stderr": False}
    daemon.config["access_log"]["syslog"] = local.address
    daemon.reload()
    fetch(daemon.address)
    daemon.wait_for_log("has changed; 1 line of the access log did not reach syslog")


def test_a_closed_udp_port_counts_as_a_loss(start, own):
    port = free_port()
    daemon = start(access_to(f"udp:127.0.0.1:{port}"))
    with connect(daemon.address) as client:
        for _ in range(50):
            ask(client)
    wait_until(lambda: dropped(daemon) == 50)
    daemon.wait_for_log("syslog: Connection refused")
    server = own(Collector(port=port))
    fetch(daemon.address, "/heard")
    assert server.read_line() == "/heard"


def test_a_stuck_server_holds_up_neither_traffic_nor_the_file(start, local, folder):
    daemon = start(access_to(local.address, path="access.log", template=TEMPLATE * 16))
    target = "/" + "x" * 3999
    with connect(daemon.address) as client:
        for count in range(1, 201):
            assert ask(client, target).status == 200
            if count % 20 == 0:
                wait_until(lambda: (folder / "access.log").stat().st_size == count * 64001)
    assert dropped(daemon) > 0
    daemon.wait_for_log("syslog: the server is too slow")
    local.close()


def test_a_reload_takes_the_waiting_lines_to_the_new_server(start, own, local, folder):
    daemon = start(access_to(local.address))
    targets = [f"/{number}" for number in range(600)]
    with connect(daemon.address) as client:
        for target in targets:
            ask(client, target)
    new = own(Collector(folder / "new"))
    daemon.config["access_log"]["syslog"] = new.address
    assert "access_log.syslog.address" in daemon.reload()
    fetch(daemon.address, "/last")
    later = list(iter(new.read_line, "/last"))
    assert [local.read_line() for _ in targets[len(later):]] + later == targets
    assert later and dropped(daemon) == 0


def test_a_reload_turns_syslog_on_and_off(start, local):
    daemon = start(site())
    for target, is_on in (("/1", True), ("/2", False), ("/3", True)):
        daemon.config.pop("access_log", None)
        if is_on:
            daemon.config["access_log"] = {"syslog": local.address, "template": TEMPLATE}
        daemon.reload()
        fetch(daemon.address, target)
    assert [local.read_line(), local.read_line()] == ["/1", "/3"]


def test_a_daemon_that_has_changed_its_user_reaches_a_new_socket(start, own, folder):
    config = access_to("unix:log")
    if os.geteuid() == 0:
        os.chown(folder, NOBODY, NOBODY)
        config["user"] = "nobody"
    daemon = start(config)
    server = own(Collector(folder / "log"))
    server.path.chmod(0o666)
    fetch(daemon.address, "/a")
    assert server.read_line() == "/a"


class Rsyslog:
    """Listens only on sockets of its own, and writes how it has parsed each message."""

    def __init__(self, folder):
        self.port = free_port()
        self.output = folder / "rsyslog.out"
        (folder / "rsyslog.conf").write_text(f"""
            global(workDirectory="{folder}" processInternalMessages="on")
            module(load="imudp")
            input(type="imudp" address="127.0.0.1" port="{self.port}")
            module(load="imuxsock" SysSock.Use="off")
            input(type="imuxsock" Socket="{folder}/log")
            template(name="parsed" type="string" string="%syslogfacility-text%.\
%syslogseverity-text%|%programname%|%procid%|%msg%\\n")
            action(type="omfile" file="{self.output}" template="parsed")""")
        self.process = subprocess.Popen([program("rsyslogd"), "-n", "-i", "NONE",
                                         "-f", folder / "rsyslog.conf"])
        wait_until(lambda: self.output.exists() and "] start" in self.output.read_text())

    def lines(self):
        return self.output.read_text().replace("| ", "|").splitlines()

    def stop(self):
        self.process.kill()
        self.process.wait()


@pytest.mark.unsanitized
def test_rsyslog_parses_each_header(start, own, folder):
    rsyslog = own(Rsyslog(folder))
    daemon = start(site(log={"syslog": "unix:log"}))
    pid = daemon.process.pid
    wait_until(lambda: any(line.startswith(f"daemon.info|evenkeel|{pid}|ready: ")
                           for line in rsyslog.lines()))
    for form in ("rfc3164", "rfc5424"):
        daemon.config["access_log"] = {"template": TEMPLATE, "syslog": {
            "address": f"udp:127.0.0.1:{rsyslog.port}", "format": form, "facility": "local3",
            "tag": "web-1"}}
        daemon.reload()
        fetch(daemon.address, f"/{form}")
        wait_until(lambda: f"local3.info|web-1|{pid}|/{form}" in rsyslog.lines())


MISTAKES = {
    "log: {syslog: 'tcp:logs:514'}": "syslog is sent in datagrams",
    "log: {syslog: 514}": "has no host",
    "log: {syslog: 'udp:logs:0'}": "port out of range",
    "log: {syslog: true}": "is not an address",
    "log: {syslog: off}": "remove 'syslog'",
    "log: {syslog: ./log local0}": "facility as",
    "log: {syslog: 'syslog:server=logs,tag=web'}": "is nginx's form",
    "log: {syslog: {address: ./log, facility: locl0}}": "local0",
    "log: {syslog: {address: ./log, tag: 'a b'}}": "is not a syslog tag",
    "log: {stderr: false}": "would go nowhere",
    "log: 127.0.0.1:514 local0": "HAProxy's log directive is 'access_log: {syslog: ADDRESS}'",
    "access_log: {sample: 1/2}": "has no 'path'",
    "access_log: 'syslog:server=logs'": "is taken as a file's name",
    "error_log: x": "{log: {level: warning, syslog: unix:/dev/log}}",
}


@pytest.mark.one_thread
@pytest.mark.parametrize("setting, advice", MISTAKES.items(), ids=list(MISTAKES))
def test_check_explains_a_mistake(check, setting, advice):
    assert advice in check(setting + "\n").stderr
