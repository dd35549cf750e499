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

# `month` and `ms` come before `m`, which would match their start.
_UNITS = {"year": 31_557_600, "month": 2_630_016, "day": 86_400, "h": 3600, "ms": 0.001, "m": 60, "s": 1}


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
            return process.exchange(request, text, caller, time_limit, is_last=True), process.exit_status()
        finally:
            process.end()

    def time_limit(self) -> float:
        """The seconds that a command may take."""
        return self.timeout or self._timeouts()[0]

    def time_to_judge(self) -> float:
        """The seconds that wardsh may spend waiting for the profile's judge and approver."""
        return sum(self._timeouts()[1:])

    def time_to_run(self, timeout: float | None) -> float:
        limit, *waits = self._timeouts()
        return (timeout or limit) + sum(waits)

    def _timeouts(self) -> list[float]:
        """The command's, then those of the profile's sections."""
        profile, _ = self.call(self.argv("profile"), "", Caller())
        timeouts = re.findall(r'^timeout = "(.+)"$', profile.decode(errors="replace"), re.MULTILINE)
        if not timeouts:
            raise Failure("wardsh could not read the profile's timeout")
        return [_seconds(timeout) for timeout in timeouts]


def _seconds(text: str) -> float:
    parts = re.findall(rf"(\d+)({'|'.join(_UNITS)})", text)
    return math.inf if text == "none" else sum(int(count) * _UNITS[unit] for count, unit in parts)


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
