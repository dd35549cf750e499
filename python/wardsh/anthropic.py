"""Anthropic's bash tool."""

from collections.abc import Mapping
from typing import Any

from anthropic.lib.tools import BetaBuiltinFunctionTool, ToolError

from ._shell import Shell

__all__ = ["BashTool"]


class BashTool(BetaBuiltinFunctionTool):  # type: ignore[misc]
    """The bash tool on a `Shell`, for `tool_runner` or for a loop of one's own."""

    def __init__(self, shell: Shell) -> None:
        self._shell = shell

    def to_dict(self) -> Any:
        """The declaration for `tools=[...]`."""
        return {"type": "bash_20250124", "name": "bash"}

    def call(self, input: object) -> str:
        """Answer a call for `tool_runner`. A refusal or a timeout is a `ToolError`."""
        text, is_error = self._answer(input)
        if is_error:
            raise ToolError(text)
        return text

    def tool_result(self, tool_use: Any) -> Any:
        """The `tool_result` block that answers a `tool_use` block, given as an object or a dict."""
        block = tool_use if isinstance(tool_use, Mapping) else vars(tool_use)
        text, is_error = self._answer(block["input"])
        return {"type": "tool_result", "tool_use_id": block["id"], "content": text, "is_error": is_error}

    def _answer(self, arguments: object) -> tuple[str, bool]:
        fields: Mapping[str, Any] = arguments if isinstance(arguments, Mapping) else {}
        if fields.get("restart") is True:
            outcome = self._shell.restart()
            return (str(outcome), True) if outcome.refused else ("The shell was restarted.", False)
        outcome = self._shell.run(fields.get("command", ""))
        return str(outcome), outcome.refused or outcome.timed_out
