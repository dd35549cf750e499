"""A shell for AI agents: each command is judged, run confined, and its output redacted.

`run_shell` is the tool to hand to a model. `Ward` holds an operator's settings, and `Shell` keeps
its state between commands.
"""

import os as _os
import sys as _sys

# `python -c` and `python -m` search the current directory first, and commands can write there.
# So everything is imported now, without it, and nothing is imported later.
_path = _sys.path
try:
    _here = _os.getcwd()
    _sys.path = [entry for entry in _path if _os.path.realpath(entry) != _here]
except FileNotFoundError:
    pass
try:
    from ._guard import guard
    from ._hosts import HostAnswer, HostQuestion
    from ._results import Denial, Finding, Outcome, Screening, Verdict
    from ._shell import Shell
    from ._shortcuts import acheck, arun, arun_shell, check, run, run_shell
    from ._ward import Ward
finally:
    _sys.path = _path

__all__ = [
    "Denial",
    "Finding",
    "HostAnswer",
    "HostQuestion",
    "Outcome",
    "Screening",
    "Shell",
    "Verdict",
    "Ward",
    "acheck",
    "arun",
    "arun_shell",
    "check",
    "guard",
    "run",
    "run_shell",
]
