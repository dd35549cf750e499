import pytest
from anthropic import Anthropic
from anthropic.types import ToolUseBlock
from support import DISCARD, DISCARD_RULE, edit_survives

from wardsh import Shell
from wardsh.anthropic import BashTool


@pytest.fixture
def bash():
    with Shell() as shell:
        yield BashTool(shell)


def test_the_tool_runner_drives_a_lasting_shell(model, bash):
    show = {"command": "echo [$kept]"}
    model.calls = [{"command": "kept=yes"}, show, {"command": DISCARD}, {"restart": True}, show]
    messages = [{"role": "user", "content": "Go."}]
    Anthropic().beta.messages.tool_runner(
        model="any", max_tokens=9, max_iterations=9, tools=[bash], messages=messages
    ).until_done()
    assert model.tools == [{"type": "bash_20250124", "name": "bash"}]
    _, before, refused, _, after = (result["content"] for result in model.results)
    assert (before, after) == ("[yes]\n", "[]\n") and DISCARD_RULE in refused and edit_survives()
    assert [bool(result.get("is_error")) for result in model.results] == [False, False, True, False, False]


def test_a_block_is_answered_by_hand(bash):
    block = ToolUseBlock(type="tool_use", id="use_1", name="bash", input={"command": "echo hi"})
    expected = {"type": "tool_result", "tool_use_id": "use_1", "content": "hi\n", "is_error": False}
    assert bash.tool_result(block) == bash.tool_result(block.model_dump()) == expected


@pytest.mark.parametrize("arguments", [{}, {"command": 1}, {"restart": "yes"}, "echo hi"])
def test_a_malformed_call_is_an_error(bash, arguments):
    assert bash.tool_result({"id": "use_1", "input": arguments})["is_error"]
