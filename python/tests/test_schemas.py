"""The files in schemas/ accept what wardsh really reads and prints, and reject what it rejects."""

import json
import subprocess
from pathlib import Path

import pytest
import tomllib
from jsonschema import Draft7Validator
from support import DISCARD

from wardsh._binary import installed_binary

ROOT = Path(__file__).absolute().parents[2]
BUILT_IN = sorted((ROOT / "profiles").glob("*.toml"))
JUDGE = '[judge]\nprotocol = "openai"\nurl = "http://localhost:1"\nmodel = "m"\n'


def validator(name):
    schema = json.loads((ROOT / "schemas" / f"{name}.json").read_text())
    Draft7Validator.check_schema(schema)
    return Draft7Validator(schema)


def wardsh(*arguments, stdin=""):
    return subprocess.run([installed_binary(), *arguments], input=stdin, capture_output=True, text=True)


def answers(*requests):
    lines = "".join(f"{json.dumps(request)}\n" for request in requests)
    return [json.loads(line) for line in wardsh("shell", stdin=lines).stdout.splitlines()]


def assert_is_result(name, result):
    schema = validator(name)
    schema.validate(result)
    assert set(result) <= set(schema.schema["properties"])
    schema.validate({**result, "from_a_later_release": 1})
    assert not schema.is_valid({key: [[]] for key in result})


def test_printed_results_are_valid(secret):
    Path.home().joinpath("outside").write_text("not granted")
    ran = json.loads(wardsh("run", "--json", "--", "cat log; touch made; cat ~/outside").stdout)
    assert ran["redactions"] and ran["changes"] and ran["denials"] and ran["guarantees"]
    assert_is_result("run", ran)
    assert_is_result("run", {**ran, "tier": "later", "guarantees": ["later"]})
    assert_is_result("undo", json.loads(wardsh("undo", "--json").stdout))
    assert_is_result("run", json.loads(wardsh("run", "--json", "--", DISCARD).stdout))
    assert_is_result("run", json.loads(wardsh("run", "--json", "--profile", "absent", "--", "true").stdout))
    assert_is_result("check", json.loads(wardsh("check", "--json", "--", DISCARD).stdout))
    assert_is_result("redact", json.loads(wardsh("redact", "--json", stdin=secret).stdout))


def test_requests_and_their_answers_are_valid():
    exchange = [
        ({"describe": True, "version": 1}, "describe"),
        ({"run": "touch made", "timeout_ms": 60_000, "tool": "sh", "prompt": "make it"}, "run"),
        ({"undo": "last", "force": True}, "undo"),
        ({"command": "true"}, "run"),
        ({"restart": True}, "run"),
        ({"check": DISCARD, "arguments": {"a": 1}, "directory": "."}, "check"),
        ({"redact": "text"}, "redact"),
    ]
    got = answers(*(request for request, _ in exchange))
    for (request, name), answer in zip(exchange, got, strict=True):
        validator("request").validate(request)
        assert "bad-request" not in str(answer)
        assert_is_result(name, answer)


def test_a_question_and_its_reply_are_valid():
    requests = [{"run": DISCARD, "ask": True}, {"id": 1, "approve": False}, {"cancel": True}]
    for request in requests:
        validator("request").validate(request)
    asked, outcome = answers(*requests[:2])
    assert_is_result("question", asked["question"])
    assert outcome["approval"]["answer"] == "denied"
    assert_is_result("run", outcome)


@pytest.mark.parametrize(
    "line",
    [
        {},
        {"run": 1},
        {"run": "true", "check": "true"},
        {"run": "true", "typo": 1},
        {"run": "true", "version": 2},
        {"run": "true", "directory": "."},
        {"describe": False},
        {"approve": True},
    ],
)
def test_a_bad_request_is_invalid(line):
    assert answers(line)[0]["findings"][0]["rule"] == "bad-request"
    assert not validator("request").is_valid(line)


@pytest.mark.parametrize("file", BUILT_IN, ids=lambda file: file.stem)
def test_a_built_in_profile_is_valid_as_written_and_as_printed(file):
    validator("profile").validate(tomllib.loads(file.read_text()))
    validator("profile").validate(tomllib.loads(wardsh("profile", "--profile", file.stem).stdout))


@pytest.mark.parametrize(
    ("text", "loads"),
    [
        ("version = 1\ntimeout = 30", True),
        ('version = 1\n[calls]\nrate_limits = { "*" = "1/hour" }', True),
        ('version = 1\n[[output.rules]]\nkind = "ticket"\nregex = "T-[0-9]+"', True),
        (f"version = 1\n{JUDGE}threshold = 0.8", True),
        (f"version = 1\n{JUDGE}", False),
        ("timeout = 30", False),
        ("version = 2", False),
        ('version = 1\n[files]\nraed = ["."]', False),
        ('version = 1\n[files]\nread = "."', False),
        ('version = 1\n[sandbox]\ntier = "later"', False),
    ],
)
def test_the_schema_and_wardsh_agree_on_a_profile(text, loads):
    Path("profile.toml").write_text(text)
    assert (wardsh("profile", "--profile", "profile.toml").returncode == 0) == loads
    assert validator("profile").is_valid(tomllib.loads(text)) == loads
