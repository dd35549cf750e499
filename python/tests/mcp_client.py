"""The official MCP client, connected to a real `wardsh mcp`."""

import contextlib
import json
import sys
from pathlib import Path

from mcp import Client, StdioServerParameters
from mcp.types import ElicitResult

CHECKOUT = Path(__file__).parents[2]
INSTALLED = Path(sys.executable).with_name("wardsh")
BINARY = INSTALLED if INSTALLED.exists() else CHECKOUT / "target/debug/wardsh"
MODES = {"2025-11-25": "legacy", "2026-07-28": "auto"}
YES = ElicitResult(action="accept", content={"approve": True})


class Person:
    """Gives each form the next of its answers."""

    def __init__(self, *answers):
        self.answers, self.messages = list(answers), []

    async def __call__(self, context, form):
        self.messages.append(form.message)
        return self.answers.pop(0)


class Connection:
    def __init__(self, client):
        self.client = client

    async def call(self, tool, *, is_error=False, **arguments):
        """The client itself checks a result against the tool's output schema."""
        result = await self.client.call_tool(tool, arguments)
        assert result.is_error == is_error, result
        if result.structured_content is None:
            return result.content[0].text
        assert json.loads(result.content[0].text) == result.structured_content
        return result.structured_content

    async def run(self, command, **arguments):
        return await self.call("run_shell", command=command, **arguments)

    async def open_shell(self):
        return (await self.call("open_shell"))["shell"]

    async def place(self, is_persistent):
        """The arguments that choose where a command runs."""
        return {"shell": await self.open_shell()} if is_persistent else {}


@contextlib.asynccontextmanager
async def connect(protocol, *flags, person=None):
    server = StdioServerParameters(command=str(BINARY), args=["mcp", *map(str, flags)])
    client = Client(server, mode=MODES[protocol], elicitation_callback=person, read_timeout_seconds=90)
    async with client:
        assert client.protocol_version == protocol
        yield Connection(client)
