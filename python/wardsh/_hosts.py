"""The question about a host that a running command wants to reach, and its answers."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Literal

HostAnswer = Literal["deny", "once", "workspace", "always"]


@dataclass(frozen=True, kw_only=True)
class HostQuestion:
    """What a `host_approver` is shown. Secrets in it are redacted.

    Attributes:
        host: What a yes grants, as HOST or HOST:PORT. Without a port, that is ports 80 and 443.
        is_private: Whether `host` is an address in a private network.
        resolved_from: For such an address, the granted name that leads to it.
        choices: The answers that can be given.
        command: The command that is running.
    """

    host: str
    is_private: bool
    resolved_from: str | None
    choices: tuple[str, ...]
    command: str


HostApprover = Callable[[HostQuestion], HostAnswer | Awaitable[HostAnswer]]
