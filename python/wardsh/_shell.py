"""`Shell`: a persistent shell, which keeps its state between commands."""

import contextlib
import threading
import weakref
from collections.abc import Iterator

from . import _answers
from ._answers import Failure
from ._caller import Caller, Cancelled, cancellable, in_thread
from ._process import Process, Request
from ._results import Outcome
from ._settings import checked_timeout, command_request
from ._ward import NOT_TEXT, Ward


class Shell:
    """A confined bash whose directory, variables, functions and jobs last between commands.

    It starts with its first command, and runs one at a time: other callers wait their turn.
    """

    def __init__(self, ward: Ward | None = None) -> None:
        self._settings = (ward or Ward())._settings
        self._lock = threading.Lock()
        self._process: Process | None = None
        self._is_closed = False

    def run_shell(self, command: str) -> str:
        """Run a bash command in a sandbox and return its output, or why it was refused.

        Args:
            command: The bash command. The directory, variables and background jobs last between calls.
        """
        return str(self.run(command))

    async def arun_shell(self, command: str) -> str:
        """Run a bash command in a sandbox and return its output, or why it was refused.

        Args:
            command: The bash command. The directory, variables and background jobs last between calls.
        """
        return str(await self.arun(command))

    def run(
        self,
        command: str,
        *,
        timeout: float | None = None,
        tool: str | None = None,
        prompt: str | None = None,
    ) -> Outcome:
        """As `Ward.run`. A timeout ends the command and keeps the shell."""
        return self._run(Caller(), command, timeout, tool, prompt)

    async def arun(
        self,
        command: str,
        *,
        timeout: float | None = None,
        tool: str | None = None,
        prompt: str | None = None,
    ) -> Outcome:
        """`run` for asyncio. Cancelling it ends the command and keeps the shell."""
        return await cancellable(lambda caller: self._run(caller, command, timeout, tool, prompt))

    def restart(self) -> Outcome:
        """End the shell and its jobs, and go on with a fresh one."""
        return self._request(Caller(), {"restart": True}, None)

    def close(self) -> None:
        """End the shell and all its processes, a running command too."""
        self._is_closed = True
        if self._lock.locked() and (process := self._process) and process.is_ours():
            process.terminate()
        with self._lock:
            self._end(gently=True)

    def __enter__(self) -> "Shell":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> "Shell":
        return self

    async def __aexit__(self, *_: object) -> None:
        await in_thread(self.close)

    def _run(
        self, caller: Caller, command: object, timeout: float | None, tool: str | None, prompt: str | None
    ) -> Outcome:
        if not isinstance(command, str):
            return Outcome(verdict=NOT_TEXT)
        timeout = checked_timeout(timeout)
        return self._request(caller, command_request("command", command, tool, prompt, timeout), timeout)

    def _request(self, caller: Caller, request: Request, timeout: float | None) -> Outcome:
        settings = self._settings
        with self._locked(caller):
            try:
                process = self._process or self._start()
                answer = settings.request(process, request, caller, lambda: settings.time_to_run(timeout))
                return _answers.outcome(answer)
            except Failure as failure:
                had_started = self._process is not None
                self._end()
                return Outcome(verdict=failure.verdict(), shell_ended=had_started)
            except BaseException:
                self._cancel_command()
                raise

    @contextlib.contextmanager
    def _locked(self, caller: Caller) -> Iterator[None]:
        """Holds the lock for one request. A caller can be cancelled while it waits."""
        while not self._lock.acquire(timeout=0.05):
            if caller.cancelled:
                raise Cancelled
        try:
            if caller.cancelled:
                raise Cancelled
            if self._is_closed:
                raise ValueError("the shell is closed")
            if self._process and not self._process.is_ours():
                self._end()
            yield
        finally:
            self._lock.release()

    def _start(self) -> Process:
        # Detached, so that Ctrl-C at the terminal ends a command and not the shell.
        self._process = self._settings.start(detached=True)
        self._finalizer = weakref.finalize(self, self._process.end)
        return self._process

    def _cancel_command(self) -> None:
        """Cancels the command, or else ends the shell, so that the next command does not get its answer."""
        is_reusable = False
        try:
            with contextlib.suppress(Failure):
                is_reusable = self._process is not None and self._process.cancel_request()
        finally:
            if not is_reusable:
                self._end()

    def _end(self, *, gently: bool = False) -> None:
        process, self._process = self._process, None
        if process:
            self._finalizer.detach()
            process.end(gently=gently)
