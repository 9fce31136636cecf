"""Every example that we publish loads, and the manual covers every counter."""
import re
import shutil

import pytest

from harness.daemon import ROOT, evenkeel
from harness.tls import Certificate

pytestmark = pytest.mark.one_thread

MANUAL = ROOT / "man/evenkeel.yaml.5"
ABSOLUTE_FOLDER = r"(?<=[ -])/((?:srv|etc/letsencrypt)/[\w./-]+)"


def examples():
    for path in sorted(ROOT.glob("conf/*.yaml")):
        yield pytest.param(path.read_text(), id=path.name)
    for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]:
        for number, block in enumerate(re.findall(r"```yaml\n(.*?)```", path.read_text(), re.S)):
            yield pytest.param(block, id=f"{path.name}-{number}")
    blocks = re.findall(r"^\.Bd -literal.*?\n(.*?)^\.Ed", MANUAL.read_text(), re.S | re.M)
    for number, block in enumerate(blocks):
        yield pytest.param(block.replace("\\e", "\\"), id=f"{MANUAL.name}-{number}")


@pytest.fixture(scope="module")
def certificate(tmp_path_factory):
    return Certificate(tmp_path_factory.mktemp("certificate"), "site", ["localhost"])


@pytest.mark.parametrize("example", examples())
def test_an_example_loads_without_a_warning(folder, certificate, example):
    for name, ending in re.findall(r"(\w[\w-]*)\.(pem|key)\b", example):
        shutil.copy(certificate.cert if ending == "pem" else certificate.key,
                    folder / f"{name}.{ending}")
    for path in re.findall(ABSOLUTE_FOLDER, example):
        (folder / path).mkdir(parents=True, exist_ok=True)
        if path.startswith("etc/letsencrypt"):
            shutil.copy(certificate.cert, folder / path / "fullchain.pem")
            shutil.copy(certificate.key, folder / path / "privkey.pem")
    example = re.sub(ABSOLUTE_FOLDER, rf"{folder}/\1", example)
    if "listeners:" in example and "bind:" not in example:  # one site's file, to be included
        (folder / "site.yaml").write_text(example)
        example = "{include: site.yaml, listeners: {web: {bind: 127.0.0.1:8443, mode: http}}}"
    (folder / "example.yaml").write_text(example)
    result = evenkeel("check", "-c", folder / "example.yaml")
    assert (result.returncode, result.stderr) == (0, "")


def test_the_manual_names_every_counter_and_cause():
    rows = re.findall(r'ROW\(\w+, "(\w+)", (?:"(\w+)"|NULL)',
                      (ROOT / "src/observe/counters.h").read_text())
    names = {word for row in rows for word in row if word and not word.startswith("checks_")}
    assert {"rejected", "ambiguous_path"} <= names
    assert names - set(re.findall(r"\w+", (ROOT / "man/evenkeel.8").read_text())) == set()
