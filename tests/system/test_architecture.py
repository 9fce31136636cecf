"""docs/architecture.md names only files and identifiers that exist."""
import re

import pytest

from harness.daemon import ROOT

pytestmark = pytest.mark.unsanitized

QUOTED = set(re.findall(r"`([^`]+)`", (ROOT / "docs/architecture.md").read_text()))


def test_every_path_exists():
    paths = {each for each in QUOTED if re.fullmatch(r"\w+/[\w/.*-]*", each) and "NAME" not in each}
    assert "proxy/http/stages.c" in paths
    assert {path for path in paths
            if not any((ROOT / "src").glob(path)) and not (ROOT / path).exists()} == set()


def test_every_identifier_is_in_the_source():
    words = {word for path in (ROOT / "src").rglob("*.[ch]")
             for word in re.findall(r"\w+", path.read_text())}
    names = {each.split()[-1] for each in QUOTED
             if re.fullmatch(r"(struct |enum )?\w+", each) and "NAME" not in each}
    assert "exchange_deliver" in names
    assert names - words == set()
