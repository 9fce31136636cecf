"""Runs `evenkeel explain`."""
import json

from .daemon import evenkeel


def explained(path, *arguments, **options):
    """Returns the JSON that `explain` prints."""
    result = evenkeel("explain", "-c", path, "--json", *arguments, **options)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def told(report, step):
    """Returns what the steps of that name say."""
    return "\n".join(each["text"] for each in report["steps"] if each["name"] == step)
