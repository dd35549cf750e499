"""Call and result checks, and `guard`."""

import asyncio
import dataclasses
import inspect
import json
from pathlib import Path
from typing import Annotated, Any, Literal

import pytest
from support import DISCARD, DISCARD_RULE, rules

from wardsh import Ward, guard

CANARY = "it's-a-canary-9f3k"


@pytest.fixture
def canary_ward(profile):
    return Ward(profile=profile(f'[output]\ncanaries = ["{CANARY}"]'))


def test_arguments_are_written_one_way():
    @dataclasses.dataclass
    class Point:
        y: int
        x: int

    given = [
        {"b": {2, 1}, "a": Point(2, 1), "é": Path("p")},
        '{"\\u00e9": "p", "b": [1, 2], "a": {"y": 2, "x": 1}}',
    ]
    assert {Ward().check_call("plot", each).onward for each in given} == {
        '{"a":{"x":1,"y":2},"b":[1,2],"é":"p"}'
    }


@pytest.mark.parametrize(
    "arguments",
    [
        {"command": DISCARD},
        {"command": ["git", "reset", "--hard"]},
        {"commands": ["ls", DISCARD]},
        {"cmd": DISCARD, "command": "ls", "note": "\nARGUMENTS\n: '"},
    ],
)
def test_commands_are_judged(arguments):
    screening = Ward().check_call("shell", arguments)
    assert not screening and screening.onward.startswith("Tool call blocked.")
    assert [(each.rule, each.span) for each in screening.findings] == [(DISCARD_RULE, (0, len(DISCARD)))]


def test_other_arguments_are_data():
    assert Ward().check_call("shell", {"command": " ", "restart": True})
    assert Ward().check_call("search", {"query": f"$({DISCARD})\nARGUMENTS\n{DISCARD}"})
    assert not Ward().check_call("search", {"query": DISCARD}, shell_arguments=["query"])


def test_a_command_is_judged_in_its_directory():
    assert Ward().check_call("shell", {"command": "rm -rf Documents", "cwd": "build"})
    assert not Ward().check_call("shell", {"command": "rm -rf Documents", "cwd": "~"})


@pytest.mark.parametrize("arguments", ["{", "[]", {"command": 1}, {"command": [1]}, {1: "a", "1": "b"}])
def test_unreadable_arguments_are_refused(arguments):
    assert rules(Ward().check_call("shell", arguments)) == ["bad-request"]


def test_call_policies_see_every_argument(canary_ward):
    assert canary_ward.check_call("send", {"body": ["hello"]})
    assert not canary_ward.check_call("send", {"body": [CANARY]})
    assert not canary_ward.check_call("shell", {"command": "ls", "env": {"A": CANARY}})


def test_the_tools_name_reaches_the_profile(profile):
    ward = Ward(profile=profile('[calls]\ndeny_tools = ["delete_*"]'))
    assert ward.check_call("list_users", {}) and not ward.check_call("delete_user", {})
    assert ward.run("true", tool="list_users") and ward.run("true", tool="delete_user").refused


def test_a_review_goes_to_the_approver_and_a_block_does_not():
    asked = []
    ward = Ward(approver=lambda call, _: asked.append(call) is None)
    assert ward.check_call("shell", {"command": DISCARD}) and not ward.check_call(
        "shell", {"command": "rm -rf ~"}
    )
    assert asked == ['shell {"command":"git reset --hard"}']


def test_results_are_cleaned(secret):
    assert Ward().check_result(f"a\u200b {secret}").onward == "a [REDACTED:known-secret]"
    assert Ward().check_result({"z": 1, "a": secret}).onward == '{"a":"[REDACTED:known-secret]","z":1}'
    assert Ward().check_result("").ok


def test_a_result_can_be_blocked(canary_ward):
    screening = asyncio.run(canary_ward.acheck_result(f"found {CANARY}"))
    assert (
        not screening
        and screening.onward.startswith("Tool result blocked.")
        and CANARY not in repr(screening)
    )
    assert canary_ward.check_result("found nothing")


def echo(command: str, retries: int = 0) -> dict:
    """Say the arguments."""
    return {"command": command, "retries": retries}


def test_guard_keeps_the_function_as_it_is():
    guarded = guard(echo)
    assert inspect.signature(guarded) == inspect.signature(echo) and guarded.__doc__ == echo.__doc__
    assert guarded("ls", retries=2) == {"command": "ls", "retries": 2}


def test_guard_refuses_before_the_function_runs():
    ran = []

    @guard(shell_arguments=["script"])
    def shell(script):
        ran.append(script)

    refusal = shell(DISCARD)
    assert (refusal["success"], refusal["block_reason"]) == (False, "policy_violation")
    assert "git stash" in refusal["fix_hints"][0] and shell("ls") is None and ran == ["ls"]


def test_guard_drops_or_refuses_unknown_arguments():
    assert guard(echo)("ls", force=True) == echo("ls")
    assert guard(unknown_arguments="refuse")(echo)("ls", force=True)["block_reason"] == "ghost_arguments"
    assert guard(echo)(retries=1)["block_reason"] == "validation_error"


@pytest.mark.parametrize(
    ("annotation", "good", "bad"),
    [
        (int, 1, "1"),
        (int, 1, True),
        (float, 1, "1.0"),
        ("str | None", None, 1),
        (list[int], [1], [1, "2"]),
        (tuple[int, str], (1, "a"), (1, 2)),
        (dict[str, list[Any]], {"a": [1]}, {"a": 1}),
        (Literal[1, "a"], "a", True),
        (Annotated[bool, "flag"], False, 0),
    ],
)
def test_guard_checks_types_strictly(annotation, good, bad):
    @guard
    def tool(value: annotation):
        return "ran"

    assert tool(good) == "ran"
    assert tool(bad)["block_reason"] == "validation_error" and "`value` must be" in tool(bad)["fix_hints"][0]


def test_guard_checks_the_annotations_that_it_can_resolve():
    @guard
    def tool(count: "int", client: "OnlyForTypeCheckers" = None):  # noqa: F821
        return count

    assert tool(1, "any") == 1 and tool("1")["block_reason"] == "validation_error"


def test_guard_reports_a_rate_limit(profile):
    limited = guard(ward=Ward(profile=profile('[calls]\nrate_limits = { "echo" = "2/hour" }')))(echo)
    assert [limited("ls", 1).get("block_reason") for _ in range(3)] == [None, None, "rate_limit"]


def test_guard_sees_keyword_arguments_and_methods():
    class Tools:
        @guard
        def run(self, **options: str):
            return "ran"

    assert Tools().run(command="ls") == "ran"
    assert Tools().run(command=DISCARD)["block_reason"] == "policy_violation"


def test_guard_masks_or_withholds_the_result(secret, canary_ward):
    @guard(ward=canary_ward)
    async def read(name: str):
        return {"rows": [{"secret": secret, "canary": CANARY}[name], 1]}

    assert asyncio.run(read("secret")) == {"rows": ["[REDACTED:known-secret]", 1]}
    assert asyncio.run(read("canary"))["block_reason"] == "output_sanitized"


def test_guard_refuses_without_the_binary():
    assert guard(ward=Ward(binary="missing"))(echo)("ls")["block_reason"] == "sandbox_error"


def test_guard_rejects_what_it_cannot_protect():
    with pytest.raises(TypeError, match="generator"):
        guard(lambda: (yield))
    with pytest.raises(TypeError, match="scirpt"):
        guard(shell_arguments=["scirpt"])(echo)


def test_a_program_and_its_arguments_are_judged_together():
    ward = Ward()
    assert ward.check_call("shell", {"command": "git", "args": ["status"]}).ok
    assert not ward.check_call("shell", {"command": "git", "args": ["reset", "--hard"]}).ok


@pytest.mark.parametrize("value", [float("nan"), 10**30, json.loads("[" * 200 + "]" * 200)])
def test_arguments_need_not_fit_a_json_parsers_limits(value, canary_ward):
    assert canary_ward.check_call("plot", {"value": value})
    assert not canary_ward.check_call("plot", {"value": value, "title": CANARY})


@pytest.mark.parametrize("directories", [{"cwd": "..", "workdir": "home"}, {"cwd": "build", "workdir": "~"}])
def test_each_way_to_name_a_directory_counts(directories):
    assert not Ward().check_call("shell", {"command": "rm -rf Documents", **directories})
