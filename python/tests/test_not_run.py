"""A skipped test prints NOT RUN, and fails where `.ci/run` has installed the tools."""

import os
import subprocess
import sys
from pathlib import Path

import pytest


def run_pytest(source, required):
    Path("test_sample.py").write_text(f"import pytest\n{source}\n")
    Path("test_other.py").write_text("def test(): pass\n")
    variables = {
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
        "PYTHONPATH": str(Path(__file__).parent),
        "WARDSH_TEST_REQUIRE": required,
    }
    command = [sys.executable, "-m", "pytest", "-p", "conftest"]
    return subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)


@pytest.mark.parametrize(
    "source",
    [
        "def test(): pytest.skip('no tool')",
        "@pytest.mark.skipif(True, reason='no tool')\ndef test(): pass",
        "pytest.importorskip('a_missing_framework')",
    ],
)
def test_a_skip_fails_only_where_the_tools_are_required(source):
    lenient, strict = run_pytest(source, ""), run_pytest(source, "tools,root")
    assert lenient.returncode == 0 and "NOT RUN: test_sample.py" in lenient.stdout
    assert strict.returncode != 0 and "WARDSH_TEST_REQUIRE has `tools`" in strict.stdout


def test_what_the_kernel_cannot_do_is_only_printed():
    strict = run_pytest("def test(): pytest.skip('this kernel lacks it')", "tools,root")
    assert strict.returncode == 0 and "NOT RUN: test_sample.py" in strict.stdout
