import asyncio

import pytest
from agno.agent import Agent
from agno.models.openai import OpenAIChat
from agno.tools.shell import ShellTools
from support import DISCARD, DISCARD_RULE, edit_survives, unconfined

import wardsh
from wardsh.agno import tool_hook


def shell(command: str, retries: int = 0) -> str:
    """Run a command."""
    return unconfined(command)


async def bash(command: str) -> str:
    """Run a command."""
    return unconfined(command)


def terminal(command: str):
    """Run a command, and stream its output."""
    yield from unconfined(command)


def drive(tool, is_async=False, **options):
    agent = Agent(model=OpenAIChat(id="gpt-4o-mini"), tools=[tool], telemetry=False, **options)
    return asyncio.run(agent.arun("Go.")) if is_async else agent.run("Go.")


@pytest.fixture
def reads_then_discards(model, secret):
    model.calls = [{"command": "cat log"}, {"command": DISCARD}]

    def went_well():
        read, discard = model.results
        return read == "sent [REDACTED:known-secret]\n" and DISCARD_RULE in discard and edit_survives()

    return went_well


@pytest.mark.parametrize("is_async", [False, True])
def test_run_shell_is_a_tool(model, reads_then_discards, is_async):
    drive(wardsh.Ward().arun_shell if is_async else wardsh.run_shell, is_async)
    assert reads_then_discards()
    (name, schema), *others = model.tools[0]["function"]["parameters"]["properties"].items()
    assert name == "command" and "bash" in schema["description"] and not others


@pytest.mark.parametrize(
    ("tool", "is_async"), [(shell, False), (shell, True), (bash, True), (terminal, False), (terminal, True)]
)
def test_the_hook_guards_an_existing_tool(reads_then_discards, tool, is_async):
    drive(tool, is_async, tool_hooks=[tool_hook()])
    assert reads_then_discards()


def test_the_hook_guards_agnos_own_shell_tool(model):
    model.calls = [{"args": ["echo", DISCARD]}, {"args": DISCARD.split()}]
    drive(ShellTools(), tool_hooks=[tool_hook()])
    assert model.results[0].strip() == DISCARD and DISCARD_RULE in model.results[1] and edit_survives()


def test_other_tools_pass_through(model):
    model.calls = [{"command": DISCARD}]
    drive(shell, tool_hooks=[tool_hook(tools=["another"])])
    assert not edit_survives()


@pytest.mark.parametrize(("tool", "is_async"), [(shell, False), (bash, True)])
def test_guard_makes_a_tool(reads_then_discards, tool, is_async):
    drive(wardsh.guard(tool), is_async)
    assert reads_then_discards()


def test_guard_answers_for_unknown_and_mistyped_arguments(model):
    model.calls = [{"command": "echo hi", "force": True}, {"command": "echo hi", "retries": "1"}]
    drive(wardsh.guard(shell))
    assert list(model.tools[0]["function"]["parameters"]["properties"]) == ["command", "retries"]
    assert model.results[0] == "hi\n" and "validation_error" in model.results[1]
