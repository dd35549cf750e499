from pathlib import Path

from praisonaiagents import Agent
from praisonaiagents.hooks import ToolRequest
from support import DISCARD, DISCARD_RULE, edit_survives, unconfined

import wardsh
from wardsh.praisonai import policy


def shell(command: str) -> str:
    """Run a command."""
    return unconfined(command)


def agent(tool, **options):
    return Agent(instructions="Help.", model="gpt-4o-mini", tools=[tool], **options)


def test_run_shell_is_a_tool(model):
    model.calls = [{"command": "git status --short"}, {"command": DISCARD}]
    agent(wardsh.run_shell).start("Go.")
    assert list(model.tools[0]["function"]["parameters"]["properties"]) == ["command"]
    assert "M notes" in model.results[0] and DISCARD_RULE in model.results[1] and edit_survives()


def test_the_policy_guards_an_existing_tool(model, secret):
    model.calls = [{"command": "cat log"}, {"command": DISCARD}]
    agent(shell, hooks=[policy()]).start("Go.")
    assert "sent [REDACTED:known-secret]" in model.results[0]
    assert DISCARD_RULE in model.results[1] and edit_survives()


def test_a_refusal_is_both_result_and_error():
    response = policy()(ToolRequest("shell", {"command": DISCARD}), None)
    assert DISCARD_RULE in response.result and response.error == response.result


def test_other_tools_pass_through(model):
    agent(shell, hooks=[policy(tools=["another"])]).execute_tool("shell", {"command": DISCARD})
    assert not edit_survives()


def test_a_command_in_an_unknown_argument_is_refused(model):
    def terminal(line: str) -> str:
        return unconfined(line)

    call = ("terminal", {"line": "touch ran"})
    assert "no command" in agent(terminal, hooks=[policy()]).execute_tool(*call) and not Path("ran").exists()
    agent(terminal, hooks=[policy(shell_arguments=["line"])]).execute_tool(*call)
    assert Path("ran").exists()
