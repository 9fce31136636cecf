"""Certificate files that another tool renews, and what the stats say of them."""
import concurrent.futures
import json
import os
import re
import shutil
import threading
import types

import pytest

from harness.faults import Faults
from harness.net import free_address, wait_until
from harness.tls import Certificate, SecureApp, chain, key, leaf, secure
from harness.web import ask, fetch, web

DAY = 86400


@pytest.fixture(scope="module")
def issued(tmp_path_factory):
    root = Certificate(tmp_path_factory.mktemp("issued"), "root")
    issuer = root.issue("issuer")
    return types.SimpleNamespace(
        root=root, issuer=issuer, old=issuer.issue("old", "a.test", "www.a.test"),
        new=issuer.issue("new", "a.test", days=60), b=issuer.issue("b", "b.test"),
        weak=issuer.issue("weak", "a.test", key_type="weak"),
        expired=root.issue("expired", "a.test").expire_in(-60))


def in_place(home, site):
    (home / "tls.crt").write_text(chain(site))
    (home / "tls.key").write_text(key(site))


def by_rename(home, site):
    for name, text in ("tls.crt", chain(site)), ("tls.key", key(site)):
        (home / "draft").write_text(text)
        os.utime(home / "draft", (1, 1))  # as `cp -p` and rsync may leave it
        (home / "draft").replace(home / name)


def point(link, target):
    link.with_name("..link").symlink_to(target)
    link.with_name("..link").replace(link)


def like_certbot(home, site):
    point(home / "tls.crt", site.cert)
    point(home / "tls.key", site.key)


def like_kubernetes(home, site):
    (home / f"..{site.label}").mkdir()
    in_place(home / f"..{site.label}", site)
    point(home / "..data", f"..{site.label}")
    for name in "tls.crt", "tls.key":
        if not (home / name).is_symlink():
            (home / name).symlink_to(f"..data/{name}")


def pair_in(home):
    return {"cert": f"{home}/tls.crt", "key": f"{home}/tls.key"}


def listener(certificates):
    return {"bind": free_address(), "mode": "http", "routes": {"respond": {"body": "hello"}},
            "tls": {"certificates": certificates}}


def presented(address, issued, name="a.test"):
    """The label of the certificate. The handshake fails unless it is valid and has its chain."""
    context = issued.root.client_context()
    context.check_hostname = False
    with secure(address, context, name) as client:
        assert ask(client).text == "hello"
        der = client.getpeercert(binary_form=True)
    return next(each.label for each in vars(issued).values() if each.der == der)


def errors(daemon):
    return {file: each["error"] for file, each in daemon.stats()["certificates"].items()
            if each["error"]}


def test_each_way_of_renewing_is_taken_up_and_no_handshake_fails(start, folder, issued):
    writers = [in_place, by_rename, like_certbot, like_kubernetes]
    listeners = {}
    for write in writers:
        home = folder / write.__name__
        home.mkdir()
        write(home, issued.old)
        for form, place in enumerate([pair_in(home), str(home), f"{home}/*.crt"]):
            listeners[f"{write.__name__}-{form}"] = listener(place)
    daemon = start({"workers": 2, "listeners": listeners})
    binds = [each["bind"] for each in listeners.values()]
    for each in listeners.values():
        each["routes"] = {"respond": {"body": "an edit that has not been reloaded"}}
    daemon.write()
    is_done = threading.Event()

    def keep_shaking_hands():
        seen = set()
        while not is_done.is_set():
            seen |= {presented(bind, issued) for bind in binds}
        return seen

    with concurrent.futures.ThreadPoolExecutor() as threads:
        load = threads.submit(keep_shaking_hands)
        try:
            for write in writers:
                write(folder / write.__name__, issued.new)
            wait_until(lambda: all(presented(bind, issued) == "new" for bind in binds))
        finally:
            is_done.set()
        assert "old" in load.result()
    wait_until(lambda: daemon.log.count("took up") == len(binds))
    stats = daemon.stats()
    assert stats["generation"] == 1
    assert {(*each["names"], round(each["days_left"]), each["error"])
            for each in stats["certificates"].values()} == {("a.test", 60, None)}


def test_a_broken_renewal_is_reported_once_and_the_old_pair_stays(start, folder, issued):
    new = issued.new
    cases = {
        "mismatched": (chain(new), key(issued.old), "does not match the certificate"),
        "empty": ("", key(new), "holds no PEM certificate"),
        "half-key": (chain(new), key(new)[:99], "holds no readable PEM private key"),
        "half-chain": (chain(new)[:-99], key(new), "damaged or cut short"),
        "half-line": (leaf(new) + "-----BEG", key(new), "is cut short"),
        "no-chain": (leaf(new), key(new), "lacks the chain that it had"),
        "expired": (chain(issued.expired), key(issued.expired), "has expired"),
        "weak": (chain(issued.weak), key(issued.weak), "cannot be used"),
        "gone": (None, key(new), "No such file"),
    }
    for name in cases:
        (folder / name).mkdir()
        in_place(folder / name, issued.old)
    listeners = {name: listener(pair_in(folder / name)) for name in cases}
    daemon = start({"workers": 1, "listeners": listeners})
    for name, (cert_text, key_text, _) in cases.items():
        (folder / name / "tls.key").write_text(key_text)
        (folder / name / "tls.crt").unlink()
        if cert_text is not None:
            (folder / name / "tls.crt").write_text(cert_text)

    wait_until(lambda: len(errors(daemon)) == len(cases))
    table, metrics = daemon.command("certificates").stdout, daemon.ask("metrics")
    for name, (_, _, cause) in cases.items():
        file = f"{folder}/{name}/tls.crt"
        assert cause in errors(daemon)[file]
        assert re.search(rf"a.test www.a.test +{file} +20\S+Z +29d +- +.*{cause}", table)
        assert f'evenkeel_certificate_failing{{file="{file}"}} 1' in metrics
        assert re.search(f'info{{file="{file}",source="file",names="a.test www.a.test",'
                         f'error=".*{cause}', metrics)
        assert presented(listeners[name]["bind"], issued) == "old"
    assert sum(each["kind"] == "certificate" for each in daemon.stats()["events"]) == len(cases)

    for name in cases:
        in_place(folder / name, new)
    wait_until(lambda: not errors(daemon))
    assert {presented(each["bind"], issued) for each in listeners.values()} == {"new"}
    assert daemon.log.count("goes on as before") == len(cases)


def test_a_folder_gains_and_loses_sites_and_one_fault_holds_up_no_other(start, folder, issued):
    sites = folder / "sites"
    sites.mkdir()
    (sites / "a.pem").write_text(key(issued.old) + chain(issued.old))
    daemon = start({"workers": 1, "listeners": {"web": listener("sites")}})
    (sites / "a.pem").write_text(key(issued.new))
    (sites / "b").mkdir()
    in_place(sites / "b", issued.b)
    wait_until(lambda: presented(daemon.address, issued, "b.test") == "b")
    wait_until(lambda: "no longer holds" in errors(daemon).get(f"{sites}/a.pem", ""))
    assert presented(daemon.address, issued) == "old"

    (sites / "a.pem").unlink()
    wait_until(lambda: list(daemon.stats()["certificates"]) == [f"{sites}/b/tls.crt"])
    assert presented(daemon.address, issued) == "b"

    shutil.rmtree(sites)
    wait_until(lambda: "no server's certificate is in" in errors(daemon).get(str(sites), ""))
    assert presented(daemon.address, issued, "b.test") == "b"


def test_a_key_that_the_user_cannot_read_is_reported(start, folder, issued, unprivileged):
    folder.chmod(0o755)
    in_place(folder, issued.old)
    daemon = start({"workers": 1, "listeners": {"web": listener(pair_in(folder))}}, **unprivileged)
    in_place(folder, issued.new)
    (folder / "tls.key").chmod(0)
    daemon.wait_for_log("tls.key: Permission denied; let the daemon's user read it")
    assert presented(daemon.address, issued) == "old"
    (folder / "tls.key").chmod(0o644)
    wait_until(lambda: presented(daemon.address, issued) == "new")


def test_a_pools_own_certificate_is_renewed(start, own, folder, authority):
    class Recorder(SecureApp):
        def serve_secured(self, peer):
            clients.append(peer.getpeercert()["subject"][0][0][1])
            super().serve_secured(peer)

    clients = []
    app = own(Recorder("a", authority.for_localhost().server_context(clients=authority)))
    app.answer = lambda request: b"HTTP/1.1 204 No Content\r\nConnection: close\r\n\r\n"
    in_place(folder, authority.issue("first", "proxy.test"))
    daemon = start(web([app], tls={"ca": str(authority.cert), **pair_in(folder)}))
    assert fetch(daemon.address).status == 204
    in_place(folder, authority.issue("second", "proxy.test", key_type="rsa"))
    daemon.wait_for_log("pool app: took up")
    assert fetch(daemon.address).status == 204
    assert clients == ["first", "second"]


def test_the_command_prints_json_and_says_if_there_is_nothing(start, apps, folder, issued):
    daemon = start(web(apps("a")))
    assert daemon.command("certificates").stdout == "no certificate is in use\n"
    daemon.config["listeners"]["web"]["tls"] = {"certificates": issued.old.entry}
    daemon.reload()
    found = json.loads(daemon.command("certificates", "--json").stdout)["certificates"]
    entry = found[str(issued.old.cert)]
    assert (entry["names"], entry["source"], entry["error"], entry["expires_soon"]) == (
        ["a.test", "www.a.test"], "file", None, False)
    assert re.fullmatch(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ", entry["expires"])


def test_a_hung_file_system_holds_up_neither_a_reload_nor_the_exit(start, folder, issued):
    faults = Faults(folder)
    in_place(folder, issued.old)
    daemon = start({"workers": 1, "listeners": {"web": listener(pair_in(folder))}},
                   **faults.options)
    with faults.stalled("disk"):
        in_place(folder, issued.new)
        wait_until(faults.held_calls, "the read to hang")
        daemon.config["listeners"]["web"]["tls"]["certificates"] = issued.b.entry
        daemon.reload()
    daemon.wait_for_log("took up")  # by the look that hung, for the listener as it was
    assert presented(daemon.address, issued) == "b"
    assert list(daemon.stats()["certificates"]) == [str(issued.b.cert)]

    daemon.config["listeners"]["web"]["tls"]["certificates"] = pair_in(folder)
    daemon.reload()
    with faults.stalled("disk"):
        in_place(folder, issued.old)
        wait_until(faults.held_calls, "the read to hang")
        daemon.stop()


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can change user")
def test_files_that_only_root_can_read_raise_no_alarm_until_they_change(start, folder, issued):
    root = issued.root
    folder.chmod(0o755)
    for name in "closed", "open", "sites/a", "sites/b":
        (folder / name).mkdir(parents=True)
        in_place(folder / name, issued.b if name == "sites/b" else issued.old)
    (folder / "open/copy.crt").write_text(chain(issued.old))
    for name in "closed", "open":
        shutil.copy(root.cert, folder / name / "ca.pem")
        shutil.copy(root.revoke(), folder / name / "crl")
    for name in "open/tls.key", "open/crl", "closed", "sites/b":
        (folder / name).chmod(0o700)
    listeners = {name: listener(place) for name, place in {
        "pair": pair_in(folder / "closed"), "folder": "closed", "copy": "open",
        "subfolder": "sites", "glob": "sites/*/tls.crt", "witness": "sites/a"}.items()}
    for name, home in ("pair", "closed"), ("copy", "open"):
        listeners[name]["tls"].update(client_ca=f"{home}/ca.pem", client_crl=f"{home}/crl",
                                      client_auth="optional")
    daemon = start({"workers": 1, "user": "nobody", "listeners": listeners})
    for site in issued.new, issued.old:  # four looks or more
        in_place(folder / "sites/a", site)
        wait_until(lambda: presented(listeners["witness"]["bind"], issued) == site.label)
    for name in "subfolder", "glob":
        assert presented(listeners[name]["bind"], issued, "b.test") == "b"
        assert presented(listeners[name]["bind"], issued, "unknown.test") == "old"
    # Only the list that cannot be seen is a fault, since it could revoke a client unnoticed.
    assert re.findall('_failing{file="(.*)"} 1', daemon.ask("metrics")) == [f"{folder}/closed/crl"]
    assert re.findall(r"cannot take up .*: cannot read (\S+):", daemon.log) == [
        f"{folder}/closed/crl"]
    assert f"listener glob: the daemon's user cannot read {folder}/sites/b/tls.crt" in daemon.log

    in_place(folder / "open", issued.new)
    (folder / "sites/a").chmod(0o700)
    wait_until(lambda: {f"{folder}/open/tls.crt", f"{folder}/sites/a/tls.crt"} <= {*errors(daemon)})
    assert presented(listeners["glob"]["bind"], issued) == "old"
    in_place(folder / "closed", issued.new)
    (folder / "closed").chmod(0o755)
    wait_until(lambda: presented(listeners["folder"]["bind"], issued) == "new")


def test_a_renewal_is_judged_by_the_listeners_security_level(start, folder, issued):
    in_place(folder, issued.old)
    strict = listener(pair_in(folder))
    strict["tls"]["ciphers"] = "ECDHE+AESGCM:@SECLEVEL=3"
    daemon = start({"workers": 1, "listeners": {"web": strict}})
    in_place(folder, issued.issuer.issue("rsa", "a.test", key_type="rsa"))
    wait_until(lambda: "cannot be used" in errors(daemon).get(f"{folder}/tls.crt", ""))
    assert presented(daemon.address, issued) == "old"


def test_the_name_of_a_file_stays_text(start, folder, issued):
    in_place(folder, issued.old)
    daemon = start({"workers": 1, "listeners": {"web": listener(f"{folder}/*.crt")}})
    (folder / os.fsdecode(b'\xff\x1b"\n.crt')).write_text(key(issued.b) + chain(issued.b))
    wait_until(lambda: len(daemon.stats()["certificates"]) == 2)
    shown = rf'{folder}/\xff\x1b"\x0a.crt'
    assert shown in daemon.stats()["certificates"] and shown in daemon.ask("certificates")
    assert f"days_left{{file={json.dumps(shown)}}} 29." in daemon.ask("metrics")
    daemon.wait_for_log("took up")
    assert "\x1b" not in daemon.log and "\n.crt" not in daemon.log


def test_a_certificate_expires_soon_only_in_the_last_quarter_of_its_life(start, issued):
    days_gone_and_left = {"new": (1, 5), "late": (5, 1), "usual": (77, 13), "long": (350, 15)}
    sites = [issued.root.issue(f"aged-{name}", f"{name}.test").expire_in(left * DAY, gone * DAY)
             for name, (gone, left) in days_gone_and_left.items()]
    daemon = start({"workers": 1, "listeners": {"web": listener([each.entry for each in sites])}})
    assert [each["names"] for each in daemon.stats()["certificates"].values()
            if each["expires_soon"]] == [["late.test"], ["usual.test"]]
