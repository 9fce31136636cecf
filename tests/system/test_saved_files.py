"""A file as people save it gives the clean file's result, or a message that names the cause."""
import pytest

from harness.cache import cached
from harness.daemon import evenkeel
from harness.web import fetch, web

WAYS = {
    "CR": lambda text: text.replace("\n", "\r").encode(),
    "UTF-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "UTF-16BE": lambda text: ("\ufeff" + text).encode("utf-16-be"),
    "UTF-8 with a mark": lambda text: text.encode("utf-8-sig"),
    "pasted with spaces": lambda text: text.replace("\n", "\u00a0\n \n ").encode(),
    "joined files": lambda text: text.replace("\n", "\n\ufeff").encode(),
}
EACH_WAY = pytest.mark.parametrize("save", WAYS.values(), ids=WAYS)

LINKS = "code,url,hits\ncafé,https://example.com/b,0\ndocs,https://example.com/a,0\n"


@pytest.fixture
def import_links(start, folder):
    """Returns the result of the import, and the table afterwards."""
    def run(content):
        daemon = start({**web(["127.0.0.1:9"], {"routes": [{"links": "go"}]}),
                        "links": {"go": {"file": "links.db"}}})
        (folder / "links.csv").write_bytes(content)
        result = daemon.command("link", "import", "go", folder / "links.csv")
        return result, daemon.command("link", "export", "go").stdout
    return run


@pytest.fixture
def check(folder):
    def run(listener):
        (folder / "a.yaml").write_text(
            f"listeners: {{a: {{bind: 'unix:a.sock', mode: http, pool: app, {listener}}}}}\n"
            "pools: {app: {backends: ['127.0.0.1:9']}}\n")
        return evenkeel("check", "-c", folder / "a.yaml")
    return run


@EACH_WAY
def test_links_are_imported_however_they_are_saved(import_links, save):
    result, table = import_links(save("My links\n" + LINKS))
    assert (result.stderr, table) == ("", LINKS)


def test_links_with_the_url_first_are_imported_where_that_is_certain(import_links):
    _, table = import_links("https://example.com/a\tdocs\nhttps://example.com/b\tcafé\n".encode())
    assert table == LINKS


@pytest.mark.parametrize("separator", ",;|")
def test_a_row_that_may_be_one_url_or_a_url_and_a_code_is_refused(import_links, separator):
    result, table = import_links(f"https://example.com/a{separator}docs\n".encode())
    assert result.returncode == 1 and f"header url{separator}code" in result.stderr
    assert table == "code,url,hits\n"


@pytest.mark.parametrize("save", [*WAYS.values(), lambda text: b'"127.0.0.2",\n,\n127.0.0.3,\n'],
                         ids=[*WAYS, "spreadsheet"])
def test_a_deny_file_is_read_whole_however_it_is_saved(start, folder, save):
    (folder / "deny.txt").write_bytes(save("127.0.0.2\n# more\n127.0.0.3 ; spam\n;127.0.0.4\n"))
    daemon = start(web(["127.0.0.1:9"], {"routes": [{"respond": {}, "deny_file": "deny.txt"}]}))
    assert [fetch(daemon.address, source=f"127.0.0.{last}").status
            for last in (2, 3, 4)] == [403, 403, 200]


@pytest.mark.parametrize("content, cause", [
    pytest.param(b"10.0.0.0/8;192.0.2.0/24\n", "another network", id="semicolons"),
    pytest.param(b"# a\n# b\r10.0.0.0/88\r", "deny.txt:3: '10.0.0.0/88'", id="line after a CR"),
    pytest.param(b"# a " + "\n10.0.0.0/8".encode("utf-16-be"), "a mix of encodings", id="mixed"),
])
def test_a_deny_file_that_cannot_be_read_whole_is_refused(check, folder, content, cause):
    (folder / "deny.txt").write_bytes(content)
    result = check("deny_file: deny.txt")
    assert result.returncode == 1 and cause in result.stderr


@pytest.mark.parametrize(
    "save", [*WAYS.values(), lambda text: text.replace("-\n-", "--").encode()],
    ids=[*WAYS, "no line end between blocks"])
def test_a_certificate_and_its_key_are_read_however_they_are_saved(check, folder, authority, save):
    site = authority.issue("site", "site.test")
    (folder / "both.pem").write_bytes(save(site.cert.read_text() + site.key.read_text()))
    result = check("tls: {certificates: [both.pem]}")
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_an_error_page_is_sent_as_plain_utf8(start, folder, encoding):
    (folder / "page.json").write_text('{"error": "fermé"}', encoding)
    daemon = start(web(["127.0.0.1:9"], {"error_pages": {403: "page.json"},
                                         "routes": [{"respond": {}, "deny": "127.0.0.1"}]}))
    assert fetch(daemon.address).body == '{"error": "fermé"}'.encode()


def test_an_error_page_in_another_encoding_is_pointed_out(check, folder):
    (folder / "page.html").write_text("fermé", "cp1252")
    result = check("error_pages: {503: page.html}")
    assert result.returncode == 0 and "page.html is not UTF-8" in result.stderr


@pytest.fixture
def place_keys(folder):
    """Runs `where` or `plan` on a list of keys."""
    def run(command, content):
        old, new, keys = folder / "old.yaml", folder / "new.yaml", folder / "keys.txt"
        for path, count in (old, 2), (new, 3):
            backends = [f"127.0.0.1:{port + 1}" for port in range(count)]
            path.write_text(f"pools: {{app: {{balance: ketama, backends: {backends}}}}}")
        keys.write_bytes(content)
        if command == "plan":
            return evenkeel("plan", old, new, "--keys", keys)
        with open(keys) as file:
            return evenkeel("where", "-c", old, "app", stdin=file)
    return run


@EACH_WAY
@pytest.mark.parametrize("command", ["where", "plan"])
def test_keys_are_read_however_they_are_saved(place_keys, command, save):
    keys = "user:1\ntwo words\ncafé\n\u4e0a\n"  # in UTF-16 the last holds the byte of a line feed
    clean, saved = place_keys(command, keys.encode()), place_keys(command, save(keys))
    assert (saved.returncode, saved.stdout) == (0, clean.stdout)


@pytest.mark.parametrize("command", ["where", "plan"])
def test_a_workbook_is_not_taken_for_keys(place_keys, command):
    result = place_keys(command, b"PK\3\4\x14\0\6\0")
    assert result.returncode == 1 and "workbook" in result.stderr


URL_LIST = "# pages\nhttp://test/a\nhttp://test/café\n"
SITEMAP = ("<urlset>\n<url><loc>\nhttp://test/a\n</loc></url>\n"
           "<url><loc>http://test/café</loc></url>\n</urlset>\n")


@pytest.fixture
def warm(start, folder, origin):
    """Returns the result of `cache warm`, and what the origin was asked for."""
    def run(content, flag):
        daemon = start(cached([origin]))
        path = folder / "urls"
        path.write_bytes(content)
        with open(path) as file:
            result = evenkeel("cache", "warm", "edge", "-s", daemon.socket,
                              *([flag, path] if flag else []), stdin=file)
        return result, sorted(request.target for request in origin.requests)
    return run


@EACH_WAY
@pytest.mark.parametrize("text, flag", [(URL_LIST, None), (URL_LIST, "--sitemap"),
                                        (SITEMAP, "--sitemap")], ids=["stdin", "list", "XML"])
def test_urls_to_warm_are_read_however_they_are_saved(warm, text, flag, save):
    result, targets = warm(save(text), flag)
    assert (result.returncode, targets) == (0, ["/a", "/caf%C3%A9"])


@pytest.mark.parametrize("content, cause", [
    pytest.param("http://test/café".encode("cp1252"), "not UTF-8", id="Windows-1252"),
    pytest.param("http://test/a".encode("utf-16-be"), "no byte order mark", id="UTF-16, no mark"),
    pytest.param(b"http://test/a\t200", "column of URLs", id="two columns"),
])
def test_a_line_that_would_warm_another_page_is_refused(warm, content, cause):
    result, targets = warm(content, None)
    assert result.returncode == 1 and cause in result.stderr and targets == []


def test_a_no_break_space_after_a_key_is_reported_on_its_own_line(folder):
    (folder / "a.yaml").write_text("workers:\u00a02\n\ndrain_delay: 1s\n")
    errors = evenkeel("check", "-c", folder / "a.yaml").stderr
    assert "a.yaml:1:9:" in errors and "no-break space" in errors


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("text, position, excerpt", [
    pytest.param("{x-é: 1, workers: many}", "1:19", "{x-é: 1, workers: many}", id="value"),
    pytest.param("# é\r\nx-é: a\x01\r\n", "2:7", "x-é: a?", id="control character"),
])
def test_an_error_points_at_its_column_in_any_encoding(folder, encoding, text, position, excerpt):
    (folder / "a.yaml").write_bytes(text.encode(encoding))
    errors = evenkeel("check", "-c", folder / "a.yaml").stderr
    caret = "^".rjust(int(position.split(":")[1]))
    assert f"a.yaml:{position}:" in errors and f"\n{excerpt}\n{caret}\n" in errors


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be", "utf-32"])
def test_every_reader_names_an_encoding_that_it_does_not_read(
        folder, authority, check, import_links, place_keys, encoding):
    site = authority.issue("site", "site.test")
    for name, text in {"wide.yaml": "workers: 1\n", "deny.txt": "127.0.0.2\n", "page.html": "shut",
                       "cert.pem": site.cert.read_text(), "key.pem": site.key.read_text()}.items():
        (folder / name).write_text(text, encoding)
    results = {
        "configuration": evenkeel("check", "-c", folder / "wide.yaml"),
        "networks": check("deny_file: deny.txt"),
        "error page": check("error_pages: {503: page.html}"),
        "certificate": check("tls: {certificates: [cert.pem]}"),
        "key": check(f"tls: {{certificates: [{{cert: {site.cert}, key: key.pem}}]}}"),
        "links": import_links(LINKS.encode(encoding))[0],
        "keys": place_keys("where", "user:1\n".encode(encoding)),
    }
    for reader, result in results.items():
        assert result.returncode == 1, reader
        assert "UTF-32 or UTF-16 with no byte order mark" in result.stderr, reader
