"""The JSON Schema agrees with the program, and the manual's keys agree with the schema."""
import json
import os
import re

import jsonschema
import pytest
import yaml

from harness.daemon import ROOT, evenkeel

pytestmark = pytest.mark.one_thread

MANUAL = ROOT / "man/evenkeel.yaml.5"
ITEM = "*"


@pytest.fixture(scope="module")
def schema():
    result = evenkeel("schema")
    assert (result.returncode, result.stderr) == (0, "")
    return json.loads(result.stdout)


def complaints(schema, text):
    document = json.loads(json.dumps(yaml.safe_load(text)))  # keys become text, as in an editor
    return [error.message for error in jsonschema.Draft7Validator(schema).iter_errors(document)]


def walk(node, path=()):
    """Each part of the schema with its keys, where ITEM stands for a name or a place in a list."""
    yield path, node
    for key, inner in node.get("properties", {}).items():
        yield from walk(inner, (*path, key))
    for inner in (node.get("items"), node.get("additionalProperties")):
        if inner:
            yield from walk(inner, (*path, ITEM))
    for form in node.get("anyOf", []):
        if form.get("type") != "array" and any("items" in each for each in node["anyOf"]):
            yield from walk(form, (*path, ITEM))
        else:
            yield from walk(form, path)


def settings(schema):
    return {(*path, key): inner for path, node in walk(schema)
            for key, inner in node.get("properties", {}).items()}


def file_with(top="", listener="", route="", pool="", backend="", limit=""):
    def more(text):
        return text and f", {text}"
    return f"""
listeners:
  web: {{bind: "127.0.0.1:8080", mode: http, routes: [{{pool: app{more(route)}}}],
        limits: each{more(listener)}}}
pools:
  app: {{backends: [{{address: "127.0.0.1:9001"{more(backend)}}}]{more(pool)}}}
limits:
  each: {{key: client_ip, {limit or "rate: 5/s"}}}
{top}
"""


def verdicts(schema, folder, text):
    """Whether the schema accepts the text, and whether the program does."""
    (folder / "file.yaml").write_text(text)
    result = evenkeel("check", "-c", folder / "file.yaml", env={**os.environ, "TEST_NUMBER": "2"})
    return not complaints(schema, text), result.returncode == 0


def test_it_is_a_valid_schema_that_describes_every_key(schema):
    jsonschema.Draft7Validator.check_schema(schema)
    found = settings(schema)
    assert [path for path, node in found.items() if not node.get("description")] == []
    assert found["pools", ITEM, "health", "fall"]["default"] == 3
    assert found["admin", "mode"]["default"] == "0600"


def test_every_default_is_valid(schema):
    validator = jsonschema.Draft7Validator(schema)
    assert [path for path, node in settings(schema).items()
            if "default" in node and not validator.evolve(schema=node).is_valid(node["default"])
            ] == []


@pytest.mark.parametrize("path", [*sorted(ROOT.glob("conf/*.yaml")),
                                  ROOT / "packaging/evenkeel.yaml"], ids=lambda path: path.name)
def test_a_published_file_is_valid(schema, path):
    assert complaints(schema, path.read_text()) == []


@pytest.mark.parametrize("place, text", [
    ("top", "workers: auto"),
    ("top", "workers: '4'"),
    ("top", "workers: ${TEST_NUMBER}"),
    ("top", "drain_timeout: ${TEST_NUMBER}s"),
    ("top", "drain_timeout: 1m 30.5s"),
    ("top", "drain_timeout: off"),
    ("top", "drain_timeout: 'No'"),
    ("top", "log: {level: '${TEST_UNSET:-debug}'}"),
    ("top", "include: none/*.yaml"),
    ("top", "include: [none/*.yaml, nor/*.yaml]"),
    ("top", "include:"),
    ("top", "access_log: '-'"),
    ("top", "access_log: {path: '-', sample: 2.5%}"),
    ("top", "admin: {mode: 0660}"),
    ("top", "admin:"),
    ("top", "x-anything: &anchor [1, {a: b}]"),
    ("listener", "max_body: 1.5 MiB"),
    ("listener", "max_body: 4096"),
    ("listener", "accept_proxy_protocol: 'Yes'"),
    ("listener", "request_headers: {set: {X-Number: 1}, remove: X-Debug}"),
    ("route", "match: {method: GET, query: {v: 2}}"),
    ("route", "mirror: app"),
    ("pool", "balance: ketama, hash_key: 'header:X-User', bounded_load: 1.25"),
    ("pool", "send_proxy_protocol: off"),
    ("pool", "health: "),
    ("pool", "health: {type: http, status: [200, 3xx]}"),
    ("pool", "health: {type: exchange, steps: {send: PING, expect: PONG}}"),
    ("backend", "name: 7, weight: 0"),
    ("limit", "rate: 5/10s, algorithm: sliding_log"),
])
def test_what_the_program_accepts_is_valid(schema, folder, place, text):
    assert verdicts(schema, folder, file_with(**{place: text})) == (True, True)


@pytest.mark.parametrize("place, text", [
    ("top", "worker: 2"),
    ("top", "workers: 0"),
    ("top", "workers: many"),
    ("top", "workers: [1]"),
    ("top", "workers:"),
    ("top", "workers: $${TEST_NUMBER}"),
    ("top", "drain_timeout: 30"),
    ("top", "drain_delay: off"),
    ("top", "log: debug"),
    ("top", "log: {level: loud}"),
    ("top", "access_log: {format: json}"),
    ("top", "access_log: {path: '-', sample: half}"),
    ("top", "applications: [billing]"),
    ("top", "applications: {billing: {key_sha256: []}}"),
    ("top", "include: {a: b}"),
    ("listener", "x-note: 1"),
    ("listener", "max_body: 10 apples"),
    ("listener", "accept_proxy_protocol: perhaps"),
    ("listener", "request_headers: {set: [X-Env]}"),
    ("route", "match: {hots: example.com}"),
    ("pool", "balance: fastest"),
    ("pool", "balance: ketama, hash_key: 'header:'"),
    ("pool", "balance: ketama, bounded_load: 0.5"),
    ("pool", "health: off"),
    ("backend", "weight: 1001"),
    ("backend", "weight: 1.5"),
    ("limit", "rate: 100"),
    ("limit", "rate: 5/s, algorithm: bucket"),
])
def test_a_mistake_is_invalid(schema, folder, place, text):
    assert verdicts(schema, folder, file_with(**{place: text})) == (False, False)


def manual_entries():
    """The keys that head each entry, such as ('health', 'fall')."""
    heads = re.findall(r"^\.It Cm ([\w.]+(?: , (?:Cm )?[\w.]+)*)", MANUAL.read_text(), re.M)
    return {tuple(name.split(".")) for head in heads for name in re.split(" , (?:Cm )?", head)}


def spellings(path, entries):
    """An entry may leave out the keys down to an item, or to a section with an entry of its own."""
    return {tuple(key for key in path[start:] if key != ITEM) for start in range(len(path))
            if start == 0 or path[start - 1] == ITEM or (path[start - 1],) in entries}


def test_the_manual_has_an_entry_for_every_key(schema):
    paths, entries = settings(schema), manual_entries()
    sections = {path[:length] for path in paths for length in range(len(path))}
    assert ("listeners", ITEM, "routes", ITEM, "match", "path_regex") in paths
    assert [".".join(path) for path in paths
            if path not in sections and not spellings(path, entries) & entries] == []


def test_every_entry_of_the_manual_is_a_key_or_a_choice(schema):
    entries = manual_entries()
    keys = {spelling for path in settings(schema) for spelling in spellings(path, entries)}
    choices = {tuple(str(word).split(":")[0].split(".")) for _, node in walk(schema)
               for word in node.get("enum", []) + node.get("examples", [])}
    assert ("health", "fall") in entries
    assert sorted(".".join(entry) for entry in entries - keys - choices) == []


def test_every_key_of_an_outer_route_is_known_to_be_inherited_or_refused(schema):
    """A new key that config/verify/nested.c overlooks would be ignored on the inner routes."""
    route = ("listeners", ITEM, "routes", ITEM)
    keys = {path[-1] for path in settings(schema) if path[:-1] == route}
    inherited = {"match", "pool", "split", "split_key", "limits", "timeouts", "priority", "auth",
                 "compress", "buffer", "allow", "allow_file", "deny", "deny_file", "max_body",
                 "error_pages", "request_headers", "response_headers", "cookies", "access_log"}
    refused = {"replace_prefix", "rewrite", "mirror", "cache", "bandwidth", "accel_redirect"}
    its_own = {"name", "routes", "redirect", "respond", "files", "links"}
    assert keys == inherited | refused | its_own
