"""Each way that a command line can be wrong: the exit status, and what is said of it."""
import os
import shlex
import subprocess

import pytest

from harness.daemon import BINARY, evenkeel
from harness.net import PATIENCE

pytestmark = pytest.mark.one_thread

FILE = """listeners: {web: {bind: 127.0.0.1:8080, pool: app}}
pools: {app: {backends: [127.0.0.1:9001], balance: ketama}}
"""

MISUSES = [
    ("frobnicate", "'evenkeel --help' lists them"),
    ("help frobnicate", "unknown command 'frobnicate'"),
    ("backend -s none app a", "say drain, disable, enable or weight N"),
    ("backend -s none app a weight", "say drain, disable, enable or weight N"),
    ("backend -s none app a enable --wait", "--wait goes with drain or disable"),
    ("connections -s none close", "or close ID"),
    ("key", "name the application"),
    ("limit -s none x reset", "say top or reset KEY"),
    ("link -s none rename l", "say add, list, remove, import or export"),
    ("link -s none list l --code a", "--code goes with add"),
    ("link -s none add l /a --code ''", "is not empty"),
    ("plan f.yaml", "name two files"),
    ("simulate -c f.yaml", "name one pool"),
    ("simulate -c f.yaml app --utilisation high", "not 'high'"),
    ("simulate -c f.yaml app --service-time 2m", "to 1m, not '2m'"),
    ("simulate -c f.yaml app --slow nobody", "a backend's name or a count, not 'nobody'"),
    ("simulate -c f.yaml app --picker range", "'range' is no picker for this pool"),
]

FAILURES = [
    ("link -s none add l /a --code 'a\tb'", "has a control character"),
    ("link -s none import l missing", "cannot read missing: No such file"),
    ("link -s none import l huge", "import it in parts"),
    ("plan f.yaml f.yaml --keys missing", "cannot read the keys in missing: No such file"),
    ("plan f.yaml f.yaml --keys empty", "empty holds no keys"),
    ("plan f.yaml missing", "cannot read the file"),
    ("simulate -c f.yaml apq", "'apq'"),
]

ANSWERS = [
    ("help plan", "usage: evenkeel plan "),
    ("plan f.yaml f.yaml", "no setting would change"),
    ("plan f.yaml unkeyed.yaml", "warning: pool app stops placing by key"),
    ("where -c f.yaml app --explain a", "then nowhere"),
    ("simulate -c f.yaml app --picker ketama --requests 1000 --failing 1=100%", "100.00%"),
]


@pytest.fixture
def run(folder):
    (folder / "f.yaml").write_text(FILE)
    (folder / "unkeyed.yaml").write_text(FILE.replace("ketama", "p2c"))
    (folder / "empty").touch()
    with open(folder / "huge", "wb") as huge:
        huge.truncate(300 << 20)
    return lambda line, **options: evenkeel(*shlex.split(line), cwd=folder, **options)


@pytest.mark.parametrize("table, status", [(MISUSES, 2), (FAILURES, 1)], ids=["usage", "failure"])
def test_a_refusal_says_why(run, table, status):
    for line, words in table:
        result = run(line)
        assert (result.returncode, result.stdout) == (status, "") and words in result.stderr, line


def test_an_empty_or_unwelcome_answer_is_put_in_words(run):
    for line, words in ANSWERS:
        result = run(line)
        assert result.returncode == 0 and words in result.stdout, line


def test_keys_that_cannot_be_read_are_a_failure(run, folder):
    descriptor = os.open(folder, os.O_RDONLY)
    result = run("where -c f.yaml app", stdin=descriptor)
    os.close(descriptor)
    assert result.returncode == 1 and "cannot read the keys: Is a directory" in result.stderr


def test_output_that_cannot_be_written_is_a_failure():
    with open("/dev/full", "w") as full:
        result = subprocess.run([BINARY, "--version"], stdout=full, stderr=subprocess.PIPE,
                                text=True, timeout=PATIENCE)
    assert result.returncode == 1 and "cannot write the output: No space left" in result.stderr
