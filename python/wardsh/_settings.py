"""An operator's settings, and the ways to call the binary with them."""

import math
import os
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from ._answers import Failure
from ._binary import installed_binary
from ._caller import Approver, Caller
from ._process import Process

_UNIT_SECONDS = {"year": 31_557_600, "month": 2_630_016, "day": 86_400, "h": 3600, "m": 60, "s": 1}


@dataclass(frozen=True, kw_only=True)
class Settings:
    directory: str
    options: tuple[str, ...]
    timeout: float | None
    approver: Approver | None
    binary: str | None

    def argv(self, *words: str, timeout: float | None = None) -> list[str]:
        timeout = timeout or self.timeout
        limit = [f"--timeout={milliseconds(timeout)}ms"] if timeout else []
        return [self.binary or installed_binary(), *words, *self.options, *limit]

    def call(
        self,
        argv: Sequence[str],
        text: str,
        caller: Caller,
        *,
        time_limit: Callable[[], float] = lambda: 0,
        approver: Approver | None = None,
    ) -> tuple[bytes, int]:
        """Runs the binary to its end with `text` as its input, and returns its output and status."""
        request = encoded(text)
        process = Process(argv, self.directory, approver)
        try:
            return process.exchange(request, caller, time_limit, is_last=True), process.exit_status()
        finally:
            process.end()

    def time_limit(self) -> float:
        """The seconds that a command may take."""
        if self.timeout:
            return self.timeout
        profile, _ = self.call(self.argv("profile"), "", Caller())
        limit = re.search(rb'^timeout = "(.+)"$', profile, re.MULTILINE)
        if not limit:
            raise Failure("wardsh could not read the profile's timeout")
        if limit[1] == b"none":
            return math.inf
        parts = re.findall(r"(\d+)(year|month|day|ms|us|ns|h|m|s)", limit[1].decode(errors="replace"))
        units = {**_UNIT_SECONDS, "ms": 1e-3, "us": 1e-6, "ns": 1e-9}
        return float(sum(int(count) * units[unit] for count, unit in parts))


def encoded(text: str) -> bytes:
    # A lone surrogate reaches wardsh as the invalid UTF-8 that it is.
    return text.encode("utf-8", "surrogatepass")


def milliseconds(seconds: float) -> int:
    return math.ceil(seconds * 1000)


def checked_timeout(seconds: float | None) -> float | None:
    if seconds is not None and (isinstance(seconds, bool) or not 0 < seconds < math.inf):
        raise ValueError(f"timeout must be a positive number of seconds, not {seconds!r}")
    return seconds


def profile_option(profile: str | os.PathLike[str]) -> str:
    """A file is named from the caller's directory, and never looked up in the workspace."""
    is_name = isinstance(profile, str) and "/" not in profile and not profile.endswith(".toml")
    return f"--profile={profile if is_name else os.path.abspath(profile)}"
