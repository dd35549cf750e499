"""A binary that is missing, crashes, hangs or talks nonsense gives a refusal on every path."""

import json
from pathlib import Path

import pytest
from support import rules

import wardsh._process
from wardsh import Shell, Ward

# Good enough for `run`, `check` and `redact` alike.
GOOD = {
    **dict.fromkeys(["findings", "redactions", "denials"], ()),
    **dict.fromkeys(["signal", "blocked_by"]),
    **dict.fromkeys(["stdout", "stderr", "text"], ""),
    **dict.fromkeys(["timed_out", "truncated"], False),
    **{"decision": "allow", "exit_code": 0, "tier": "full", "duration_ms": 1},
}


def says(**changes):
    return f"echo '{json.dumps(GOOD | changes)}'"


def fake(script):
    path = Path("fake")
    path.write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)
    return Ward(binary=path, timeout=0.05)


def answers(ward):
    with Shell(ward) as shell:
        in_shell = shell.run("true")
    return [ward.run("true"), ward.check("true"), ward.check_call("t", {}), ward.check_result("x"), in_shell]


def assert_all_failed(results):
    assert [(bool(result), rules(result)) for result in results] == [(False, ["wardsh-failed"])] * len(
        results
    )


def test_a_good_answer_with_unknown_fields_is_accepted():
    assert all(answers(fake(says(added_later={"a": 1}))))


@pytest.mark.parametrize(
    "script",
    [
        "exit 0",
        "kill -9 $$",
        "echo allow",
        "echo '[]'",
        "printf '\\377\\n'",
        """printf '{"decision": "allow"'""",
        """echo '{"decision": "allow"}'""",
        says(decision="fine", text=None),
        says(findings=[1], blocked_by=1),
    ],
)
def test_nonsense_refuses(script):
    assert_all_failed(answers(fake(script)))


def test_an_answer_counts_only_if_it_is_the_only_one_and_wardsh_survives():
    for ending in ("kill -9 $$", says()):
        assert_all_failed(answers(fake(f"{says()}; {ending}"))[:-1])
    assert_all_failed(answers(fake(f"{says()}; exit 1"))[1:-1])


def test_a_missing_binary_refuses():
    assert_all_failed(answers(Ward(binary="missing")))
    assert "No such file" in Ward(binary="missing").run_shell("true")


@pytest.mark.parametrize(
    "script",
    [
        "exec sleep 120",
        "trap '' TERM; exec sleep 120",
        "exec sleep 120 >&-",
        "while printf x; do sleep 0.01; done",
    ],
)
def test_a_slow_binary_refuses(script, monkeypatch):
    monkeypatch.setattr(wardsh._process, "PATIENCE", 0.1)
    monkeypatch.setattr(wardsh._process, "CLEAN_UP", 0.1)
    ward = fake(script)
    assert_all_failed([*answers(ward), ward.run("x" * 500_000), Ward(binary="fake").run("true")])


@pytest.mark.parametrize("timeout", ["10m", "1h 30m", "none"])
def test_a_long_command_is_given_the_profiles_time(timeout, profile, monkeypatch):
    monkeypatch.setattr(wardsh._process, "PATIENCE", 1)
    assert Ward(profile=profile(f'timeout = "{timeout}"')).run_shell("sleep 1.3; echo done") == "done\n"


def test_an_unknown_answer_to_a_review_reaches_the_model():
    ward = fake(says(decision="review", tier=None, approval={"answer": "deferred", "added_later": 1}))
    assert "not approved: deferred" in ward.run_shell("true")


def test_every_call_is_a_versioned_request_to_wardsh_shell():
    assert all(answers(fake(f'read -r line; echo "$1 $line" >> seen; {says()}')))
    seen = [line.split(" ", 1) for line in Path("seen").read_text().splitlines()]
    assert [(word, json.loads(request)["version"]) for word, request in seen] == [("shell", 1)] * 5
