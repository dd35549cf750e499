"""Runs each {"command": ...} line under nono-py, with grants like those of wardsh's default profile."""

import json
import os
import sys

from nono_py import AccessMode, CapabilitySet, sandboxed_exec

grants = CapabilitySet()
toolchain = [os.environ.get(name, "") for name in ("RUSTUP_HOME", "CARGO_HOME")]
for path in filter(os.path.isdir, ["/bin", "/etc", "/lib", "/lib64", "/proc", "/sys", "/usr", *toolchain]):
    grants.allow_path(path, AccessMode.READ)
for path in (os.getcwd(), "/tmp"):
    grants.allow_path(path, AccessMode.READ_WRITE)
grants.allow_file("/dev/null", AccessMode.READ_WRITE)
grants.block_network()

for line in sys.stdin:
    words = ["/bin/bash", "-c", json.loads(line)["command"]]
    result = sandboxed_exec(grants, words, env=list(os.environ.items()))
    printed = {"stdout": result.stdout.decode(), "stderr": result.stderr.decode()}
    print(json.dumps({"exit_code": result.exit_code, **printed}), flush=True)
