"""This module finds and makes the builds of evenkeel that are measured."""
import os
import pathlib
import subprocess
import tempfile
from dataclasses import dataclass

ROOT = pathlib.Path(__file__).resolve().parents[2]
THIS, OTHER, CONTROL = "evenkeel", "other", "control"


@dataclass(frozen=True)
class EvenkeelBuild:
    name: str
    binary: pathlib.Path
    source: pathlib.Path | None  # A build that was given as a binary has no source.


THIS_BUILD = EvenkeelBuild(
    THIS, pathlib.Path(os.environ.get("EVENKEEL", ROOT / "build/evenkeel")), ROOT)


def make(source: pathlib.Path, *targets: str) -> None:
    subprocess.run(["make", "-s", f"-j{os.cpu_count()}", "-C", source, *targets], check=True)


def export(revision: str) -> pathlib.Path:
    """Each commit is exported once, to a folder under build/ that later runs use again."""
    found = subprocess.run(["git", "-C", ROOT, "rev-parse", "--verify", "--quiet",
                            f"{revision}^{{commit}}"], stdout=subprocess.PIPE, text=True)
    if found.returncode != 0:
        raise SystemExit(f"'{revision}' is neither a path nor a git revision")
    folder = ROOT / "build/revisions" / found.stdout.strip()
    if not folder.exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        archive = subprocess.check_output(["git", "-C", ROOT, "archive", folder.name])
        partial = tempfile.mkdtemp(dir=folder.parent)
        subprocess.run(["tar", "-x", "-C", partial], input=archive, check=True)
        os.rename(partial, folder)
    return folder


def other_build(path_or_revision: str) -> EvenkeelBuild:
    """A path names a binary or a checkout."""
    path = pathlib.Path(path_or_revision).resolve()
    if path.is_file():
        return EvenkeelBuild(OTHER, path, None)
    source = path if (path / "Makefile").exists() else export(path_or_revision)
    make(source)
    return EvenkeelBuild(OTHER, source / "build/evenkeel", source)
