"""A PraisonAI agent behind a hol-guard policy, with wardsh linked under that name.

The policy makes the call and reads the field that PraisonAI's documented one does.
"""

import json
import os
import subprocess
import sysconfig
from pathlib import Path

import pytest
from praisonaiagents import Agent
from praisonaiagents.hooks import ToolResponse, wrap_tool_call
from support import DISCARD, edit_survives, unconfined


@pytest.fixture(autouse=True)
def link(workspace, monkeypatch):
    (workspace.parent / "hol-guard").symlink_to(Path(sysconfig.get_path("scripts"), "wardsh"))
    monkeypatch.setenv("PATH", str(workspace.parent), prepend=os.pathsep)


def run_shell(command: str) -> str:
    """Run a command."""
    return unconfined(command)


@wrap_tool_call
def guard(call, proceed):
    question = ["hol-guard", "command", "test", call.arguments["command"], "--json"]
    decision = json.loads(subprocess.check_output(question, timeout=10))["decision"]
    return proceed(call) if decision in {"allow", "benign"} else ToolResponse(call.tool_name, decision)


def start(hooks):
    Agent(instructions="Help.", model="gpt-4o-mini", tools=[run_shell], hooks=hooks).start("Go.")


def test_status_runs_and_a_discard_is_refused(model):
    model.calls = [{"command": "git status"}, {"command": DISCARD}]
    start([guard])
    assert "notes" in model.results[0] and "review" in model.results[1] and edit_survives()


def test_without_the_policy_the_discard_runs(model):
    model.calls = [{"command": DISCARD}]
    start([])
    assert not edit_survives()
