"""`wardsh mcp` through the official client, in both generations of the protocol."""

import asyncio
import functools
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from mcp import Client, MCPError, StdioServerParameters
from mcp.types import ElicitResult
from mcp_client import BINARY, CHECKOUT, MODES, YES, Person, connect
from support import (
    DISCARD,
    DISCARD_RULE,
    HOLD_LOCK,
    cancel_once_started,
    edit_survives,
    lock_is_held,
    wait_for_start,
    wait_until,
)

pytestmark = pytest.mark.usefixtures("workspace")

PAGE = (CHECKOUT / "docs/mcp.md").read_text()
NEWEST = "2026-07-28"
in_both_protocols = pytest.mark.parametrize("protocol", MODES)
in_both_places = pytest.mark.parametrize("is_persistent", [False, True], ids=["one-off", "persistent"])


def synchronous(test):
    @functools.wraps(test)
    def run(**fixtures):
        asyncio.run(test(**fixtures))

    return run


async def lock_is_freed():
    await asyncio.to_thread(wait_until, lambda: not lock_is_held())


@in_both_protocols
@synchronous
async def test_runs_redacts_and_checks(protocol, secret):
    async with connect(protocol) as server:
        result = await server.run("cat log; echo oops >&2; exit 3")
        assert (result["exit_code"], result["stderr"]) == (3, "oops\n")
        assert result["stdout"].startswith("sent [REDACTED") and secret not in str(result)
        assert (await server.call("check_command", command="rm -rf ~"))["decision"] == "block"
        assert (await server.call("check_command", command="touch made"))["decision"] == "allow"
        assert not Path("made").exists()


@synchronous
async def test_the_operators_flags_reach_every_command(workspace, profile):
    inner = workspace / "inner"
    inner.mkdir()
    flags = ["--workspace", inner, "--profile", profile('[calls]\nmarkers = "block"'), "--tier=basic"]
    async with connect(NEWEST, *flags) as server:
        for place in [{}, await server.place(True)]:
            result = await server.run("pwd", **place)
            assert (result["stdout"], result["tier"]) == (f"{inner}\n", "basic")
            assert (await server.run("echo '[REDACTED:x]'", is_error=True, **place))["decision"] == "block"


@in_both_protocols
@synchronous
async def test_arguments_are_strict(protocol):
    unknown = [{"profile": "container"}, {"workspace": "."}, {"allow_host": "localhost"}, {"approve": True}]
    mistyped = [{"command": ["touch", "made"]}, {"shell": 1}, {"timeout_seconds": "5"}]
    async with connect(protocol) as server:
        for bad in [*unknown, *mistyped, {"timeout_seconds": 0}, {"timeout_seconds": -1}]:
            assert "nothing ran" in await server.run(**{"command": "touch made", **bad}, is_error=True)
        assert "command" in await server.call("run_shell", is_error=True)
        assert "profile" in await server.call("open_shell", profile="container", is_error=True)
        assert not Path("made").exists()
        await server.run("touch made", timeout_seconds=1e300, shell=None)
        assert Path("made").exists()


@in_both_places
@pytest.mark.parametrize(("flags", "asked"), [([], 0.2), (["--timeout", "200ms"], 600)])
@synchronous
async def test_the_shorter_timeout_holds(is_persistent, flags, asked):
    async with connect(NEWEST, *flags) as server:
        place = await server.place(is_persistent)
        assert (await server.run("sleep 30", timeout_seconds=asked, is_error=True, **place))["timed_out"]


@in_both_protocols
@synchronous
async def test_calls_run_side_by_side_and_report_progress(protocol):
    reports, reported_twice = [], asyncio.Event()

    async def report(progress, total, message):
        reports.append(progress)
        if len(reports) == 2:
            reported_twice.set()

    async with connect(protocol) as server:
        waiter = {"command": "until [ -e go ]; do sleep 0.05; done; echo went"}
        waiting = asyncio.create_task(server.client.call_tool("run_shell", waiter, progress_callback=report))
        await asyncio.wait_for(reported_twice.wait(), 60)
        await server.run("touch go")
        assert (await waiting).structured_content["stdout"] == "went\n"
        assert reports == sorted(set(reports))
        results = await asyncio.gather(*(server.run(f"echo {number}") for number in range(20)))
        assert [int(result["stdout"]) for result in results] == list(range(20))


@in_both_protocols
@in_both_places
@synchronous
async def test_cancelling_ends_the_command_alone(protocol, is_persistent):
    async with connect(protocol) as server:
        place = await server.place(is_persistent)
        await server.run("kept=yes", **place)
        await cancel_once_started(server.run(HOLD_LOCK, **place))
        await lock_is_freed()
        assert (await server.run("echo $kept", **place))["stdout"] == ("yes\n" if is_persistent else "\n")


@in_both_protocols
@synchronous
async def test_a_shell_keeps_its_own_state_and_is_judged_with_it(protocol):
    async with connect(protocol) as server:
        one, other = await server.open_shell(), await server.open_shell()
        await server.run("mkdir sub; cd sub; mode=--hard", shell=one)
        await server.run("mode=--soft", shell=other)
        assert (await server.run('echo "${PWD##*/} $mode"', shell=one))["stdout"] == "sub --hard\n"
        refused = await server.run("git reset $mode", shell=one, is_error=True)
        assert refused["findings"][0]["rule"] == DISCARD_RULE and edit_survives()
        assert (await server.run("git reset $mode", shell=other))["exit_code"] == 0
        assert (await server.run("exit 4", shell=one))["shell_ended"]
        assert (await server.run("echo $mode", shell=one))["stdout"] == "\n"


@synchronous
async def test_shells_are_bounded_and_closing_one_ends_all_in_it():
    async with connect(NEWEST) as server:
        first, *_ = [await server.open_shell() for _ in range(8)]
        assert first in await server.call("open_shell", is_error=True)
        await server.run(f"{HOLD_LOCK} &", shell=first)
        await asyncio.to_thread(wait_for_start)
        running = asyncio.create_task(server.run("touch busy; sleep 120", shell=first))
        await asyncio.to_thread(wait_until, Path("busy").exists)
        assert lock_is_held()
        await server.call("close_shell", shell=first)
        assert not lock_is_held()
        assert (await running)["exit_code"] != 0
        assert "no open shell" in await server.run("true", shell=first, is_error=True)
        assert (await server.run("true", shell=await server.open_shell()))["exit_code"] == 0


@in_both_protocols
@in_both_places
@synchronous
async def test_only_a_ticked_form_approves_and_only_once(protocol, is_persistent):
    noes = [
        ElicitResult(action="decline"),
        ElicitResult(action="cancel"),
        ElicitResult(action="accept", content={}),
        ElicitResult(action="accept", content={"approve": False}),
        ElicitResult(action="accept", content={"approve": "true"}),
    ]
    person = Person(YES, *noes)
    async with connect(protocol, person=person) as server:
        place = await server.place(is_persistent)
        assert (await server.run(DISCARD, **place))["approval"]["answer"] == "approved"
        assert not edit_survives()
        Path("notes").write_text("edited\n")
        for _ in noes:
            assert (await server.run(DISCARD, is_error=True, **place))["approval"]["answer"] == "denied"
        assert edit_survives() and not person.answers


@in_both_places
@synchronous
async def test_a_command_cannot_reach_the_approval_socket(is_persistent):
    async with connect(NEWEST, person=Person()) as server:
        listing = (await server.run("ls -l /proc/self/fd/", **await server.place(is_persistent)))["stdout"]
        assert "pipe:" in listing and "socket:" not in listing


@synchronous
async def test_the_form_shows_the_command_and_nothing_that_hides_it(workspace):
    person = Person(ElicitResult(action="decline"))
    async with connect(NEWEST, person=person) as server:
        await server.run(f"{DISCARD}\necho '\x1b[2K\u202e'", is_error=True)
    [message] = person.messages
    assert f"  | {DISCARD}\n  | echo" in message and DISCARD_RULE in message and str(workspace) in message
    assert "\x1b" not in message and "\u202e" not in message


@in_both_protocols
@in_both_places
@synchronous
async def test_with_nobody_to_ask_a_review_is_refused(protocol, is_persistent):
    for flags, person in [([], None), (["--no-elicitation"], Person(YES))]:
        async with connect(protocol, *flags, person=person) as server:
            place = await server.place(is_persistent)
            assert (await server.run(DISCARD, is_error=True, **place))["approval"]["answer"] == "no-approver"
            assert (await server.run("git status", **place))["exit_code"] == 0
    assert edit_survives()


@in_both_places
@synchronous
async def test_the_profiles_approver_outranks_the_client(is_persistent, workspace, profile):
    approver = workspace.parent / "approver"
    approver.write_text("#!/bin/sh\necho deny\n")
    approver.chmod(0o755)
    flags = ["--profile", profile(f'[approval]\nprogram = "{approver}"')]
    async with connect(NEWEST, *flags, person=Person(YES)) as server:
        result = await server.run(DISCARD, is_error=True, **await server.place(is_persistent))
    assert (result["approval"]["answer"], result["approval"]["by"]) == ("denied", "program")
    assert edit_survives()


@in_both_places
@synchronous
async def test_a_request_state_fits_one_call_once(is_persistent):
    async with connect(NEWEST, person=Person()) as server:
        place = await server.place(is_persistent)

        async def call(command, **more):
            arguments = {"command": command, **place}
            return await server.client.session.call_tool(
                "run_shell", arguments, allow_input_required=True, **more
            )

        async def say_yes(command, state):
            return await call(command, request_state=state, input_responses={"approve": YES})

        assert "unknown" in (await say_yes(DISCARD, "made-up")).content[0].text
        # A yes that comes unasked is no answer.
        state = (await say_yes(DISCARD, None)).request_state
        assert "another call" in (await say_yes(f"{DISCARD} HEAD", state)).content[0].text
        assert "used already" in (await say_yes(DISCARD, state)).content[0].text
        assert edit_survives()

        state = (await call(DISCARD)).request_state
        assert not (await say_yes(DISCARD, state)).is_error and not edit_survives()
        Path("notes").write_text("edited\n")
        assert "used already" in (await say_yes(DISCARD, state)).content[0].text
        assert edit_survives()


@synchronous
async def test_a_yes_after_the_question_lapsed_runs_nothing(profile):
    async def late(context, form):
        # The shell takes this only once it has given up on the question.
        await server.run("true", shell=shell)
        return YES

    async with connect(NEWEST, "--profile", profile('[approval]\ntimeout = "1s"'), person=late) as server:
        shell = await server.open_shell()
        assert (await server.run(DISCARD, shell=shell, is_error=True))["approval"]["answer"] == "timeout"
    assert edit_survives()


@in_both_protocols
@synchronous
async def test_undo_is_the_operators_choice_and_only_of_our_own_commands(protocol):
    async with connect(protocol) as server:
        foreign = (await server.run("touch theirs"))["undo_id"]
        assert "undo" not in [tool.name for tool in (await server.client.list_tools()).tools]
        with pytest.raises(MCPError, match="no tool"):
            await server.call("undo", undo_id=foreign)
    async with connect(protocol, "--allow-undo") as server:
        assert "no result" in await server.call("undo", undo_id=foreign, is_error=True)
        assert Path("theirs").exists()
        removal = (await server.run("rm notes"))["undo_id"]
        Path("notes").write_text("newer\n")
        assert "notes" in await server.call("undo", undo_id=removal, is_error=True)
        assert "force" in await server.call("undo", undo_id=removal, force=True, is_error=True)
        assert Path("notes").read_text() == "newer\n"
        Path("notes").unlink()
        assert (await server.call("undo", undo_id=removal))["restored"] == ["notes"]
        assert edit_survives()


def example(language):
    [text] = re.findall(rf"```{language}\n(.*?)```", PAGE, re.DOTALL)
    return text


@synchronous
async def test_the_page(workspace, monkeypatch):
    monkeypatch.setenv("PATH", str(BINARY.parent), prepend=os.pathsep)
    printed = subprocess.check_output([sys.executable, "-c", example("python")], text=True)
    assert printed.strip() == example("text").strip()

    entry = json.loads(example("json").replace("/srv/app", str(workspace)))["mcpServers"]["wardsh"]
    async with Client(StdioServerParameters(**entry, cwd="/")) as client:
        result = await client.call_tool("run_shell", {"command": "cat notes"})
        assert result.structured_content["stdout"] == "edited\n"

    async with connect(NEWEST, "--allow-undo") as server:
        for tool in (await server.client.list_tools()).tools:
            [row] = [line for line in PAGE.splitlines() if line.startswith(f"| `{tool.name}` |")]
            assert set(re.findall("`(.*?)`", row.split("|")[2])) == set(tool.input_schema["properties"])
