"""`Ward`'s methods with no settings: the user's profile, and the current directory as workspace."""

from ._results import Outcome, Verdict
from ._ward import Ward


def run_shell(command: str) -> str:
    """Run a bash command in a sandbox and return its output, or why it was refused.

    Args:
        command: The bash command. Each call starts a new shell in the workspace.
    """
    return Ward().run_shell(command)


async def arun_shell(command: str) -> str:
    """Run a bash command in a sandbox and return its output, or why it was refused.

    Args:
        command: The bash command. Each call starts a new shell in the workspace.
    """
    return await Ward().arun_shell(command)


def run(command: str) -> Outcome:
    """Judge a command and, if it is allowed, run it confined with an empty stdin."""
    return Ward().run(command)


async def arun(command: str) -> Outcome:
    """`run` for asyncio. Cancelling it ends the command and all its processes."""
    return await Ward().arun(command)


def check(command: str) -> Verdict:
    """Judge a command, and run nothing."""
    return Ward().check(command)


async def acheck(command: str) -> Verdict:
    """`check` for asyncio."""
    return await Ward().acheck(command)
