"""One wardsh process: bytes in, lines out, never past a deadline."""

import contextlib
import json
import os
import select
import socket
import subprocess
import time
from collections.abc import Callable, Sequence

from . import _answers
from ._answers import Failure
from ._caller import Approver, Caller, Cancelled
from ._results import Verdict

# Seconds that wardsh may take for its own work, on top of the command's time limit.
PATIENCE = 60.0
# Seconds that wardsh has to end its processes and clean up before it is killed.
CLEAN_UP = 10.0
_READ_BYTES = 1 << 16
_LONGEST_POLL = 3600.0


class _Refuser(Caller):
    def approves(self, approver: Approver, command: str, verdict: Verdict) -> bool:
        return False


class Process:
    def __init__(
        self, argv: Sequence[str], directory: str, approver: Approver | None = None, *, detached: bool = False
    ) -> None:
        self._approver = approver
        self._owner = os.getpid()
        self._unread = bytearray()
        self._question = b""
        self._questions: socket.socket | None = None
        with contextlib.ExitStack() as undone_on_error, contextlib.ExitStack() as theirs:
            try:
                passed = []
                if approver:
                    ours, other = socket.socketpair()
                    self._questions = undone_on_error.enter_context(ours)
                    passed = [theirs.enter_context(other).fileno()]
                    argv = [*argv, f"--approver-fd={passed[0]}"]
                self._child = subprocess.Popen(
                    argv,
                    cwd=directory,
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    bufsize=0,
                    pass_fds=passed,
                    start_new_session=detached,
                )
            except (OSError, ValueError) as error:
                raise Failure(f"wardsh could not be started: {error}") from error
            undone_on_error.pop_all()
        assert self._child.stdin and self._child.stdout
        self._stdin, self._stdout = self._child.stdin, self._child.stdout
        os.set_blocking(self._stdin.fileno(), False)
        self._awaits_answer = False
        self._unanswered_id: object = None

    def exchange(
        self,
        request: bytes,
        command: str,
        caller: Caller,
        time_limit: Callable[[], float],
        *,
        is_last: bool = False,
    ) -> bytes:
        """Sends a request, and returns one line or, for the last request, all the output.

        An approver is shown `command`, the very text that would run, and not wardsh's redacted copy.
        `time_limit` is asked only once PATIENCE has run out, since it may have to read the profile.
        """
        events = select.poll()
        for source in (self._stdout, self._questions, caller.alarm):
            if source is not None:
                events.register(source, select.POLLIN)
        unsent = self._send(memoryview(request), is_last)
        if unsent:
            events.register(stdin := self._stdin.fileno(), select.POLLOUT)
        deadline, is_extended = time.monotonic() + PATIENCE, False
        while True:
            left = deadline - time.monotonic()
            ready = dict(events.poll(1000 * min(max(left, 0), _LONGEST_POLL)))
            if caller.cancelled:
                raise Cancelled
            if self._stdout.fileno() in ready:
                if (answer := self._receive(is_last)) is not None:
                    return answer
            elif self._questions and self._questions.fileno() in ready:
                if not self._answer_question(self._questions, command, caller):
                    events.unregister(self._questions)
                # The time that a person takes is not wardsh's.
                deadline, is_extended = time.monotonic() + PATIENCE, False
                continue
            if unsent and stdin in ready and not (unsent := self._send(unsent, is_last)):
                events.unregister(stdin)
            if left <= 0:
                if is_extended:
                    raise Failure("wardsh did not answer in time, and was ended")
                deadline, is_extended = deadline + time_limit(), True

    def cancel_request(self) -> bool:
        """Ends a shell's command and drops its answer. False if no whole request was under way."""
        if not self._awaits_answer:
            return False
        if self._unanswered_id is not None:
            self._reply(False)
        self.exchange(b'{"cancel": true}\n', "", _Refuser(), lambda: 0)
        return True

    def exit_status(self) -> int:
        """For a process that has closed its output."""
        self._wait(CLEAN_UP)
        status = self._child.returncode
        if status is None:
            raise Failure("wardsh did not exit in time, and was ended")
        if status < 0:
            raise Failure(f"wardsh was ended by signal {-status}")
        return int(status)

    def is_ours(self) -> bool:
        """False in a forked child."""
        return os.getpid() == self._owner

    def terminate(self) -> None:
        self._child.terminate()

    def end(self, *, gently: bool = False) -> None:
        """Returns once wardsh has exited. `gently` first lets it act on the end of its input."""
        self._stdin.close()
        if self._questions:
            self._questions.close()
        # A forked child drops its copies of the pipes, and leaves its parent's process alone.
        if self.is_ours():
            if not (gently and self._wait(1.0)):
                self._child.terminate()
            if not self._wait(CLEAN_UP):
                self._child.kill()
                self._child.wait()
        self._stdout.close()

    def _send(self, unsent: memoryview, is_last: bool) -> memoryview:
        self._awaits_answer = False
        try:
            unsent = unsent[os.write(self._stdin.fileno(), unsent) :]
        except BlockingIOError:
            pass
        except BrokenPipeError:
            # Its answer says why it stopped reading.
            unsent = unsent[:0]
        self._awaits_answer = not unsent
        if is_last and not unsent:
            self._stdin.close()
        return unsent

    def _receive(self, is_last: bool) -> bytes | None:
        chunk = os.read(self._stdout.fileno(), _READ_BYTES)
        self._unread += chunk
        if not chunk and not (is_last and self._unread):
            raise Failure(f"wardsh exited with {self.exit_status()} and no answer")
        if not chunk or (not is_last and chunk.endswith(b"\n")):
            self._awaits_answer = False
            answer, self._unread = bytes(self._unread), bytearray()
            return answer
        return None

    def _answer_question(self, questions: socket.socket, command: str, caller: Caller) -> bool:
        """Returns false once wardsh has closed the socket."""
        try:
            chunk = questions.recv(_READ_BYTES)
            self._question += chunk
            if self._approver and chunk.endswith(b"\n"):
                line, self._question = self._question, b""
                question = _answers.parse(line)
                self._unanswered_id = question.get("id")
                self._reply(caller.approves(self._approver, command, _answers.question(question)))
        except ConnectionError:
            return False
        return bool(chunk)

    def _reply(self, is_approved: bool) -> None:
        reply = json.dumps({"id": self._unanswered_id, "approve": bool(is_approved)})
        self._unanswered_id = None
        if self._questions:
            with contextlib.suppress(ConnectionError):
                self._questions.sendall(f"{reply}\n".encode())

    def _has_output(self) -> bool:
        events = select.poll()
        events.register(self._stdout, select.POLLIN)
        return bool(events.poll(0))

    def _wait(self, seconds: float) -> bool:
        """Discards output meanwhile, so that a long answer cannot keep wardsh from exiting."""
        deadline, pause = time.monotonic() + seconds, 0.00005
        while self._child.poll() is None:
            if time.monotonic() > deadline:
                return False
            if not (self._has_output() and os.read(self._stdout.fileno(), _READ_BYTES)):
                time.sleep(pause)
                pause = min(2 * pause, 0.02)
        return True
