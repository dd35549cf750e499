"""Times the installed package beside `subprocess.run(["bash", "-c", "true"])`.

Use a release build. Exits with 1 if a command in a warm Shell takes longer than starting bash.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable

from wardsh import Shell, Ward

BASELINE = "subprocess.run, bash -c true"
WARM = "Shell.run, true"
MOST_FOR_WARM = 1.0


def medians(cases: dict[str, Callable[[], object]], rounds: int) -> dict[str, float]:
    """The cases take turns, so that a busy moment slows them all."""
    times: dict[str, list[float]] = {name: [] for name in cases}
    for _ in range(rounds):
        for name, case in cases.items():
            start = time.perf_counter()
            result = case()
            times[name].append(time.perf_counter() - start)
            if not result:
                sys.exit(f"{name} failed: {result}")
    return {name: statistics.median(taken) for name, taken in times.items()}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--binary", help="time this wardsh in place of the installed one")
    parser.add_argument("--tier", choices=["full", "basic"])
    parser.add_argument("--rounds", type=int, default=300)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as home, tempfile.TemporaryDirectory() as workspace:
        os.environ["HOME"] = home
        ward = Ward(workspace, profile="agent", tier=options.tier, binary=options.binary)
        with Shell(ward) as shell:
            print(f"tier: {shell.run('true').tier}")
            cases = {
                BASELINE: lambda: subprocess.run(["bash", "-c", "true"], check=True),
                WARM: lambda: shell.run("true"),
                "Shell.run, /bin/echo hi": lambda: shell.run("/bin/echo hi"),
                "Ward.check, true": lambda: ward.check("true"),
                "Ward.run, true": lambda: ward.run("true"),
            }
            seconds = medians(cases, options.rounds)
    for name, median in seconds.items():
        print(f"{name:<30} {median * 1000:7.2f} ms {median / seconds[BASELINE]:6.2f}x")
    return int(seconds[WARM] > MOST_FOR_WARM * seconds[BASELINE])


if __name__ == "__main__":
    sys.exit(main())
