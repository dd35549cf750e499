"""The thread or asyncio task that waits for a call. It runs the approver, and may cancel the call."""

import asyncio
import concurrent.futures
import contextlib
import contextvars
import inspect
import logging
import os
import threading
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

from ._hosts import HostApprover, HostQuestion
from ._results import Verdict

Approver = Callable[[str, Verdict], bool | Awaitable[bool]]
T = TypeVar("T")


class Cancelled(BaseException):
    """Unwinds a blocking call whose task was cancelled."""


class Caller:
    """A caller in the same thread, which only an exception such as KeyboardInterrupt cancels."""

    cancelled = False
    # A descriptor that becomes readable when the call is cancelled.
    cancel_fd: int | None = None

    def approves(self, approver: Approver, command: str, verdict: Verdict) -> bool:
        return self._answer(lambda: approver(command, verdict), "command") is True

    def grants(self, approver: HostApprover, question: HostQuestion) -> str:
        """One of the question's choices. Anything else, `True` too, is `deny`."""
        answer = self._answer(lambda: approver(question), "host")
        return answer if isinstance(answer, str) and answer in question.choices else "deny"

    def _answer(self, approver: Callable[[], object], subject: str) -> object:
        try:
            return self._ask(approver)
        except Exception:
            if self.cancelled:
                raise Cancelled from None
            logging.getLogger("wardsh").exception("The approver failed, so the %s is refused", subject)
            return False

    def _ask(self, approver: Callable[[], object]) -> object:
        answer = approver()
        if inspect.iscoroutine(answer):
            answer.close()
            raise TypeError("an async approver needs an async call, such as arun")
        return answer


class _AsyncCaller(Caller):
    """An asyncio task, for which the call runs in another thread."""

    def __init__(self, cancel_fd: int) -> None:
        self.cancel_fd = cancel_fd
        self._loop = asyncio.get_running_loop()
        self._asking: concurrent.futures.Future[object] | None = None

    def cancel(self) -> None:
        self.cancelled = True
        if self._asking:
            self._asking.cancel()

    def _ask(self, approver: Callable[[], object]) -> object:
        async def ask() -> object:
            if self.cancelled:
                return False
            # A plain approver may wait for a person, which must not stall the loop.
            answer = await in_thread(approver)
            return await answer if inspect.isawaitable(answer) else answer

        self._asking = asyncio.run_coroutine_threadsafe(ask(), self._loop)
        if self.cancelled:
            self._asking.cancel()
        return self._asking.result()


def in_thread(call: Callable[[], T]) -> "asyncio.Future[T]":
    """Runs `call` in a new thread. Long commands would use up the event loop's small thread pool."""
    future: concurrent.futures.Future[T] = concurrent.futures.Future()
    future.set_running_or_notify_cancel()

    def work() -> None:
        try:
            future.set_result(call())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=contextvars.copy_context().run, args=(work,), name="wardsh", daemon=True).start()
    return asyncio.wrap_future(future)


async def cancellable(call: Callable[[Caller], T]) -> T:
    """Awaits a blocking call. A cancellation is passed on only once the call has cleaned up."""
    cancel_fd, write_fd = os.pipe()
    task = _AsyncCaller(cancel_fd)

    def release(done: "asyncio.Future[Any]") -> None:
        os.close(cancel_fd)
        if not done.cancelled():
            done.exception()

    with open(write_fd, "wb", buffering=0) as cancel_pipe:
        work = in_thread(lambda: call(task))
        work.add_done_callback(release)
        try:
            return await asyncio.shield(work)
        except asyncio.CancelledError:
            task.cancel()
            with contextlib.suppress(BrokenPipeError):
                cancel_pipe.write(b"!")
            await asyncio.wait([work])
            raise
