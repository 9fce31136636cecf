"""An empty value, as a template can leave it, never lets in more than a full one."""
import hashlib
import json

import jsonschema
import pytest
import yaml

from harness.daemon import evenkeel
from harness.web import fetch, web


@pytest.fixture(scope="module")
def validator():
    return jsonschema.Draft7Validator(json.loads(evenkeel("schema").stdout))


def checked(folder, match):
    config = web(["127.0.0.1:9"], {"routes": [{"match": match}]})
    (folder / "file.yaml").write_text(yaml.safe_dump(config))
    return config, evenkeel("check", "-c", folder / "file.yaml")


@pytest.mark.parametrize("key, value", [
    *((key, value) for key in ("host", "path", "method", "sni", "client") for value in ([], None)),
    *((key, value) for key in ("header", "query") for value in ({}, None)),
    ("path_regex", ""),
], ids=str)
def test_an_empty_value_under_match_is_an_error(validator, folder, key, value):
    config, result = checked(folder, {key: value})
    assert result.returncode == 1 and f"{key} is empty" in result.stderr
    assert not validator.is_valid(config)


@pytest.mark.parametrize("match, is_valid", [(None, False), ({}, True)], ids=["nothing", "braces"])
def test_a_match_without_keys_must_be_written_as_such(validator, folder, match, is_valid):
    config, result = checked(folder, match)
    assert (result.returncode == 0, validator.is_valid(config)) == (is_valid, is_valid)


@pytest.mark.parametrize("empty", [[], None], ids=str)
def test_an_empty_list_of_what_is_allowed_allows_nothing(start, apps, empty):
    config = web(apps("a"), {"routes": [{"match": {"path": "/networks"}, "allow": empty},
                                        {"match": {"path": "/files"}, "allow_file": empty},
                                        {"auth": "api_key"}]})
    config["applications"] = {
        "shop": {"key_sha256": hashlib.sha256(b"key").hexdigest(), "paths": empty}}
    daemon = start(config)
    assert [fetch(daemon.address, path, headers={"X-API-Key": "key"}).status
            for path in ("/networks", "/files", "/paths")] == [403] * 3
