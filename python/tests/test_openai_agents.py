import asyncio

import pytest
from agents import Agent, OpenAIResponsesModel, Runner, function_tool
from openai import AsyncOpenAI
from support import DISCARD, DISCARD_RULE, edit_survives

import wardsh
from wardsh.openai_agents import shell_tool


def drive(tool):
    async def main():
        async with AsyncOpenAI() as client:
            await Runner.run(
                Agent("coder", model=OpenAIResponsesModel("gpt-5.1", client), tools=[tool]), "Go."
            )

    asyncio.run(main())


def test_each_command_gets_its_own_result(model):
    model.calls = [{"commands": ["echo hi", DISCARD, "echo bad >&2; exit 3"], "timeout_ms": 60_000}]
    drive(shell_tool())
    allowed, refused, failed = model.results[0]
    assert [each["outcome"]["exit_code"] for each in (allowed, refused, failed)] == [0, 126, 3]
    assert allowed["stdout"] == "hi\n" and failed["stderr"] == "bad\n"
    assert DISCARD_RULE in refused["stderr"] and edit_survives()


@pytest.mark.parametrize(("operators", "models"), [("10m", 300), ("300ms", 600_000)])
def test_the_shorter_time_limit_holds(model, profile, operators, models):
    model.calls = [{"commands": ["sleep 20"], "timeout_ms": models}]
    drive(shell_tool(wardsh.Ward(profile=profile(f'timeout = "{operators}"'))))
    assert model.results[0][0]["outcome"] == {"type": "timeout"}


def test_run_shell_is_a_function_tool(model):
    model.calls = [{"command": "echo hi"}]
    drive(function_tool(wardsh.arun_shell))
    assert list(model.tools[0]["parameters"]["properties"]) == ["command"] and model.results == ["hi\n"]
