"""The wheel, installed as a user would."""

import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from support import DISCARD, DISCARD_RULE, edit_survives

TRY_IT = f"from wardsh import run_shell; print(run_shell('echo hi'), run_shell('{DISCARD}'))"


@pytest.fixture
def wheel():
    assert "WARDSH_WHEEL" in os.environ, "set WARDSH_WHEEL to the built wheel, as .ci/python does"
    return os.environ["WARDSH_WHEEL"]


@pytest.fixture
def decoy(workspace, monkeypatch):
    """Another `wardsh`, first on PATH."""
    path = workspace.parent / "decoy/wardsh"
    path.parent.mkdir()
    path.write_text("#!/bin/sh\necho decoy\n")
    path.chmod(0o755)
    monkeypatch.setenv("PATH", f"{path.parent}:{os.environ['PATH']}")


def python(*arguments, executable=sys.executable):
    return subprocess.check_output([executable, *arguments], text=True)


def test_a_fresh_venv_runs_and_refuses_with_its_own_binary(wheel, workspace, decoy):
    venv = workspace.parent / "venv"
    python("-m", "venv", "--without-pip", venv)
    python("-m", "pip", "--python", venv, "install", "--quiet", "--no-index", wheel)
    printed = python("-c", TRY_IT, executable=venv / "bin/python")
    assert printed.startswith("hi\n") and DISCARD_RULE in printed and edit_survives()

    (venv / "bin/wardsh").unlink()
    assert python("-c", TRY_IT, executable=venv / "bin/python").count("no wardsh binary") == 2


def test_an_install_into_a_folder_finds_its_binary(wheel, workspace, decoy, monkeypatch):
    target = workspace.parent / "vendor"
    python("-m", "pip", "install", "--quiet", "--no-index", "--target", target, wheel)
    monkeypatch.setenv("PYTHONPATH", str(target))
    assert python("-S", "-c", TRY_IT).startswith("hi\n")


def test_the_wheel_is_typed_and_needs_nothing(wheel):
    with zipfile.ZipFile(wheel) as archive:
        names = archive.namelist()
        metadata = archive.read(next(name for name in names if name.endswith("/METADATA")))
    assert "wardsh/py.typed" in names and b"Requires-Dist" not in metadata
    assert not [name for name in names if "test" in name or "bench" in name]


def test_nothing_is_imported_from_the_current_directory():
    for name in sys.stdlib_module_names:
        Path(f"{name}.py").write_text(f"print('planted {name}')")
    script = """
import sys
before = list(sys.path)
import wardsh
assert sys.path == before
asyncio = sys.modules["asyncio"]
ward = wardsh.Ward(approver=lambda *_: False)
@wardsh.guard
def tool(n: "int"): return {"n": n}
with wardsh.Shell(ward) as shell:
    print(ward.run_shell("echo a") + asyncio.run(shell.arun_shell("echo b")) + str(tool(1)))
"""
    assert python("-c", script) == "a\nb\n{'n': 1}\n"
    assert python("-c", "import json") == "planted json\n"
