import asyncio
import gc
import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from support import (
    DISCARD,
    DISCARD_RULE,
    HOLD_LOCK,
    cancel_once_started,
    edit_survives,
    lock_is_held,
    rules,
    wait_for_start,
    wait_until,
)

from wardsh import Shell, Ward


@pytest.fixture(params=["auto", "basic"])
def shell(request):
    with Shell(Ward(tier=request.param)) as shell:
        assert shell.run("kept=yes").ok
        yield shell


def is_same_shell(shell):
    return shell.run_shell("echo $kept") == "yes\n"


def test_state_lasts(shell, workspace):
    assert shell.run("mkdir sub; cd sub; greet() { echo hello $1; }")
    assert shell.run_shell("greet $kept; pwd") == f"hello yes\n{workspace}/sub\n"


def test_analysis_knows_the_state(shell):
    assert shell.run("mode=--soft") and shell.run("git reset $mode")
    assert shell.run("mode=--hard") and rules(shell.run("git reset $mode")) == [DISCARD_RULE]
    assert edit_survives() and is_same_shell(shell)


def test_a_command_cannot_read_the_next_request(shell):
    assert shell.run_shell("cat") == "[no output]" and is_same_shell(shell)


def test_large_requests_and_answers(shell):
    assert shell.run(f"cat <<'E'\n{'é ' * 100_000}\nE").stdout == "é " * 100_000 + "\n"
    assert shell.run("echo " + "x" * 8_000_000).refused and is_same_shell(shell)


@pytest.mark.parametrize("command", ["", "echo 'unclosed", "echo \0", "echo \ud800", None, DISCARD])
def test_a_refusal_keeps_the_shell(shell, command):
    assert shell.run(command).refused and is_same_shell(shell)


def test_a_background_server_is_reached_polled_and_stopped(shell):
    serve = "import socket; s = socket.create_server(('127.0.0.1', 0)); print(s.getsockname()[1], flush=True)"
    printed = shell.run(f"python3 -c \"{serve}\nwhile True: s.accept()[0].sendall(b'served')\" &").stdout
    while not printed.endswith("\n"):
        printed += shell.run("sleep 0.05; kill -0 %1 || echo died").stdout
    connect = f"socket.create_connection(('127.0.0.1', {int(printed)}))"
    fetch = f'python3 -c "import socket; print({connect}.recv(9))"'
    assert shell.run_shell(fetch) == "b'served'\n"
    assert shell.run("kill %1; wait")
    assert "ConnectionRefusedError" in shell.run_shell(fetch)


def test_a_timeout_ends_the_command_and_not_the_shell(shell):
    assert shell.run(HOLD_LOCK, timeout=1).timed_out
    assert not lock_is_held() and is_same_shell(shell)


def test_cancelling_ends_the_command_and_not_the_shell(shell):
    asyncio.run(cancel_once_started(shell.arun(HOLD_LOCK)))
    assert not lock_is_held() and is_same_shell(shell)


def test_answers_stay_in_step_however_a_cancellation_falls(shell):
    async def main():
        for turn in range(40):
            task = asyncio.create_task(shell.arun("echo cancelled >/dev/null"))
            await asyncio.sleep(turn / 20_000)
            task.cancel()
            await asyncio.wait([task])
            assert await shell.arun_shell(f"echo {turn} $kept") == f"{turn} yes\n"

    asyncio.run(main())


def test_an_interrupt_ends_the_command_and_not_the_shell(shell):
    main = threading.get_ident()
    threading.Thread(target=lambda: (wait_for_start(), signal.pthread_kill(main, signal.SIGINT))).start()
    with pytest.raises(KeyboardInterrupt):
        shell.run(HOLD_LOCK)
    assert not lock_is_held() and is_same_shell(shell)


def test_exit_is_reported_and_followed_by_a_fresh_shell(shell):
    outcome = shell.run("exit 4")
    assert outcome.shell_ended and outcome.exit_code == 4 and "the shell ended" in str(outcome)
    assert shell.run_shell("echo [$kept]") == "[]\n"


def test_a_killed_wardsh_is_reported_and_replaced(shell):
    child = shell._process._child
    child.kill()
    child.wait()
    outcome = shell.run("true")
    assert rules(outcome) == ["wardsh-failed"] and outcome.shell_ended
    assert shell.run_shell("echo [$kept]") == "[]\n"


def test_restart_ends_state_and_jobs(shell):
    shell.run(f"{HOLD_LOCK} &")
    wait_for_start()
    assert lock_is_held() and shell.restart().ok
    assert not lock_is_held() and shell.run_shell("echo [$kept]") == "[]\n"


def test_closing_leaves_nothing(shell):
    shell.run(f"setsid {HOLD_LOCK} &")
    wait_for_start()
    assert lock_is_held()
    shell.close()
    assert not lock_is_held()
    with pytest.raises(ValueError, match="closed"):
        shell.run("true")


def test_closing_ends_another_threads_command(shell):
    with ThreadPoolExecutor() as pool:
        running = pool.submit(shell.run, HOLD_LOCK)
        wait_for_start()
        shell.close()
        assert not running.result().ok and not lock_is_held()


def test_a_forgotten_shell_is_closed():
    shell = Shell()
    shell.run(f"{HOLD_LOCK} &")
    wait_for_start()
    del shell
    gc.collect()
    assert not lock_is_held()


@pytest.mark.parametrize("ending", ["", " &"])
def test_a_command_or_job_ends_with_a_killed_program(ending):
    script = "import sys, wardsh; shell = wardsh.Shell(); shell.run(sys.argv[1]); input()"
    argv = [sys.executable, "-c", script, HOLD_LOCK + ending]
    with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as program:
        wait_for_start()
        assert lock_is_held()
        os.kill(program.pid, signal.SIGKILL)
    wait_until(lambda: not lock_is_held())


def test_a_forked_child_leaves_the_shell_alone():
    script = """
import os, wardsh
with wardsh.Shell() as shell:
    shell.run("kept=yes")
    if os.fork():
        os.wait()
    print(shell.run_shell("echo [$kept]"), end="", flush=True)
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[]\n[yes]\n"


def test_threads_take_turns(shell):
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(shell.run_shell, [f"echo {n}" for n in range(64)])) == [
            f"{n}\n" for n in range(64)
        ]


def test_a_failure_to_start_is_told_at_each_command():
    with Shell(Ward(profile="nope")) as shell:
        assert all("nope" in shell.run_shell("true") for _ in range(3))
