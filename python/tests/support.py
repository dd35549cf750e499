import asyncio
import fcntl
import subprocess
import time
from pathlib import Path

# Refused, and harmless in the scratch repository if it were not.
DISCARD = "git reset --hard"
DISCARD_RULE = "git-discard-changes"
# A process whose life shows from outside the sandbox, whatever its pid is in there.
HOLD_LOCK = "flock lock sh -c 'touch started; sleep 120'"


def edit_survives():
    return Path("notes").read_text() == "edited\n"


def lock_is_held():
    with open("lock") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.01)


def wait_for_start():
    wait_until(Path("started").exists)


async def cancel_once_started(coroutine):
    task = asyncio.create_task(coroutine)
    await asyncio.to_thread(wait_for_start)
    assert lock_is_held()
    task.cancel()
    await asyncio.wait([task])
    assert task.cancelled()


def rules(result):
    return [finding.rule for finding in getattr(result, "verdict", result).findings]


def unconfined(command):
    return subprocess.run(["bash", "-c", command], capture_output=True, text=True).stdout
