"""Handing over to a new process."""
import os
import select
import shutil
import signal

import pytest
import websocket

from harness.daemon import BINARY, http_get, one_pool
from harness.net import PATIENCE, connect, echoes, free_address, greet, read_to_end, wait_until
from harness.postgres import Postgres, Psql, psql
from harness.programs import Nginx, NodeSite, Wrk
from harness.servers import HealthPage, ManualServer, http_answer
from harness.upgrade import install
from harness.web import (ask, limited, read_body, read_message_head, read_response, request_bytes,
                         statuses, web)


def wait_for_new_clients(daemon, *listeners):
    def accepted():
        found = daemon.stats()["listeners"]
        return [found[name]["accepted"] for name in listeners]
    before = accepted()
    wait_until(lambda: all(now >= then + 10 for now, then in zip(accepted(), before)))


def test_twenty_upgrades_under_load_fail_nothing(start, own, folder, greeters, hold):
    origin = own(Nginx(folder))
    config = web([origin], {"routes": [{"match": {"path": "/socket"}, "pool": "node"}]}, health={})
    config["pools"].update(node={"backends": [own(NodeSite()).address]},
                           echo={"backends": [greeters("a")[0].address]},
                           db={"backends": [own(Postgres()).address]})
    tcp, db, echo = free_address(), free_address(), f"unix:{folder}/echo.sock"
    config["listeners"].update(tcp={"bind": tcp, "pool": "app"}, db={"bind": db, "pool": "db"},
                               echo={"bind": echo, "pool": "echo"})
    binary, program = folder / "program", BINARY.read_bytes()
    install(binary, program)
    daemon = start(config, binary=binary)
    client, _ = hold(echo)
    socket = own(websocket.create_connection(f"ws://{daemon.address}/socket",
                                             socket=connect(daemon.address)))
    session = own(Psql(db))
    transaction = session.ask("BEGIN; SELECT txid_current()")
    assert transaction
    loads = [own(Wrk(address, keep_alive, connections=4))
             for address in (daemon.address, tcp) for keep_alive in (True, False)]

    def assert_all_is_served():
        wait_for_new_clients(daemon, "web", "tcp")
        socket.send("still here")
        assert socket.recv() == "still here" and echoes(client) and greet(echo) == "a"
        assert session.ask("SELECT txid_current()") == transaction

    assert_all_is_served()
    for turn in range(20):
        if turn % 10 == 5:
            serving = daemon.stats()["pid"]
            install(binary, b"#!/bin/sh\nexit 3\n")
            assert "exited with status 3" in daemon.upgrade() and daemon.stats()["pid"] == serving
            assert_all_is_served()
        install(binary, program)
        config["workers"] = [1, 4, 2][turn % 3]
        assert daemon.upgrade().startswith("upgraded")
        stats = daemon.stats()
        assert binary.samefile(f"/proc/{stats['pid']}/exe")
        assert len(stats["workers"]) == config["workers"]
        assert_all_is_served()
    for load in loads:
        load.finish()
    assert session.ask("COMMIT; SELECT 'committed'") == "committed"
    assert psql(db, f"SELECT txid_status({transaction})") == "committed"

    for let_go in client.close, socket.close, session.stop:
        assert daemon.process.poll() is None
        let_go()
    assert daemon.process.wait(PATIENCE) == 0
    for replaced in daemon.successors[:-1]:
        assert select.select([replaced], [], [], PATIENCE)[0], "an old process is still running"
    assert greet(echo) == "a"


def test_health_counters_buckets_and_overrides_are_handed_over(start, apps, own):
    page = own(HealthPage())
    config = limited(apps("ab"), rate="3/h")
    config["pools"]["app"]["health"] = {"type": "http", "port": page.port, "interval": "1h"}
    config["admin"] = {"http": free_address()}
    daemon = start(config)
    daemon.command("backend", "app", "b", "drain")
    daemon.reload()
    statuses(daemon, 2)
    daemon.wait_until_idle()
    page.is_answering.clear()
    daemon.upgrade()
    assert statuses(daemon, 2) == [200, 429]
    stats = daemon.stats()
    assert stats["pid"] != daemon.process.pid and stats["generation"] == 2
    assert stats["listeners"]["web"]["requests"] == 4 and stats["limits"]["each"]["admitted"] == 3
    assert [(each["state"], each["picks"]) for each in daemon.backends().values()] == [
        ("up", 3), ("draining", 0)]
    assert http_get(config["admin"]["http"], "/ready")[0] == 200


def test_an_idle_client_of_the_old_process_gets_one_more_answer(start, apps):
    daemon = start(web(apps("a")))
    with connect(daemon.address) as client:
        ask(client)
        daemon.upgrade()
        assert ask(client)["Connection"] == "close"


def test_a_client_in_the_middle_of_a_response_gets_one_more_answer(start, own):
    backend = own(ManualServer())
    daemon = start(web([backend]))
    client = own(connect(daemon.address))
    client.sendall(request_bytes())
    server = own(backend.accept())
    server.sendall(http_answer(body="ab")[:-1])
    head = read_message_head(client)
    daemon.upgrade()
    server.sendall(b"b")
    assert read_body(client, head).text == "ab" and head["Connection"] is None
    client.sendall(request_bytes())
    own(backend.accept()).sendall(http_answer())
    assert read_response(client)["Connection"] == "close"


def test_the_old_process_leaves_the_state_file_to_the_new(start, greeters, hold, folder):
    daemon = start({**limited(greeters("ab"), rate="100/h"), "state_file": "state"})
    daemon.config["listeners"]["web"]["mode"] = "tcp"
    daemon.reload()
    client, _ = hold(daemon.address)
    daemon.upgrade()
    daemon.ask("backend app a disable")
    wait_until(lambda: "disable" in (folder / "state").read_text())
    client.close()
    daemon.process.wait(PATIENCE)
    assert "disable" in (folder / "state").read_text()


def test_usr2_upgrades_and_the_timeout_ends_the_old_process(start, greeters, hold):
    daemon = start({**one_pool(greeters("a")), "upgrade_timeout": "50ms"})
    client, _ = hold(daemon.address)
    daemon.signal(signal.SIGUSR2)
    daemon.successors.append(os.pidfd_open(int(daemon.wait_for_log(r"upgraded: process (\d+)")[1])))
    with pytest.raises(ConnectionResetError):
        read_to_end(client)
    wait_until(lambda: daemon.process.poll() == 0)
    assert greet(daemon.address) == "a"


@pytest.mark.parametrize("program, reason", [
    (b"#!/bin/sh\nexit 3\n", "exited with status 3"), (b"#!/bin/sh\nkill -SEGV $$\n", "SIGSEGV"),
    (b"\0\0\0\0", "Exec format error"), (None, "unknown key 'wrokers'")])
def test_a_broken_upgrade_changes_nothing(start, greeters, hold, folder, program, reason):
    binary = shutil.copy(BINARY, folder / "program")
    daemon = start(one_pool(greeters("a")), binary=binary)
    client, _ = hold(daemon.address)
    if program:
        install(binary, program)
    else:
        daemon.config["wrokers"] = 1
        daemon.write()
    result = daemon.command("upgrade")
    assert result.returncode == 1 and reason in result.stderr
    assert echoes(client) and greet(daemon.address) == "a"
    assert daemon.stats()["pid"] == daemon.process.pid


def test_a_new_process_that_cannot_bind_leaves_the_old_ones_sockets(start, greeters, folder):
    a, = greeters("a")
    daemon = start(one_pool([a], {"bind": f"unix:{folder}/in.sock"}))
    daemon.config["listeners"]["taken"] = {"bind": a.address, "pool": "app"}
    assert "in use" in daemon.upgrade() and greet(daemon.address) == "a"


def test_term_calls_off_an_upgrade(start, greeters, folder):
    binary = shutil.copy(BINARY, folder / "program")
    daemon = start(one_pool(greeters("a")), binary=binary)
    binary.unlink()
    binary.write_text("#!/bin/sh\necho hanging >&2\nexec sleep 60\n")
    binary.chmod(0o755)
    daemon.signal(signal.SIGUSR2)
    daemon.wait_for_log("hanging")
    daemon.signal(signal.SIGTERM)
    assert daemon.process.wait(PATIENCE) == 0 and "told to stop" in daemon.log


def test_an_upgrade_removes_the_socket_of_a_dropped_listener(start, greeters, folder):
    config = one_pool(greeters("a"))
    config["listeners"]["old"] = {"bind": f"unix:{folder}/old.sock", "pool": "app"}
    daemon = start(config)
    del config["listeners"]["old"]
    assert daemon.upgrade().startswith("upgraded") and not (folder / "old.sock").exists()
