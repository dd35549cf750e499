import pytest
from langchain.agents import create_agent
from langchain_openai import ChatOpenAI
from support import DISCARD, DISCARD_RULE, edit_survives

import wardsh
from wardsh.langchain import shell_middleware


def drive(**options):
    create_agent(ChatOpenAI(model="gpt-4o-mini"), **options).invoke({"messages": ["Go."]})


def test_run_shell_is_a_tool(model):
    model.calls = [{"command": "echo hi"}, {"command": DISCARD}]
    drive(tools=[wardsh.run_shell])
    assert list(model.tools[0]["function"]["parameters"]["properties"]) == ["command"]
    assert model.results[0] == "hi\n" and DISCARD_RULE in model.results[1] and edit_survives()


def test_the_middleware_keeps_state_refuses_and_redacts(model, secret):
    show = {"command": "echo [$kept]"}
    model.calls = [
        {"command": "kept=yes"},
        {"command": DISCARD},
        {"command": "cat log"},
        show,
        {"restart": True},
        show,
    ]
    drive(middleware=[shell_middleware()])
    _, refused, read, before, _, after = model.results
    assert DISCARD_RULE in refused and "126" in refused and edit_survives()
    assert [text.strip() for text in (read, before, after)] == ["sent [REDACTED:known-secret]", "[yes]", "[]"]


def test_an_approver_is_not_quietly_ignored():
    with pytest.raises(ValueError, match="approver"):
        shell_middleware(wardsh.Ward(approver=lambda *_: True))
