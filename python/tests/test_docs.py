"""Runs each example in docs/python.md. A `text` block after one is what it must print."""

import re
import subprocess
import sys
from pathlib import Path

import pytest
from support import edit_survives

import wardsh

PAGE = (Path(__file__).parents[2] / "docs/python.md").read_text()
EXAMPLES = re.findall(r"```python\n(.*?)```\n(?:\n```text\n(.*?)```)?", PAGE, re.DOTALL)


@pytest.mark.parametrize(("code", "printed"), EXAMPLES, ids=range(len(EXAMPLES)))
def test_example(code, printed, model):
    model.calls = [{"command": "echo $((6 * 7))"}]
    done = subprocess.run([sys.executable, "-c", code], input="n\n", capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    if printed:
        assert done.stdout.strip() == printed.strip()
    else:
        assert "42" in str(model.results)
    assert edit_survives()


def test_the_page_names_all_that_is_public():
    assert len(EXAMPLES) == PAGE.count("```python") > 0
    assert [name for name in wardsh.__all__ if not re.search(rf"\b{name}\b", PAGE)] == []
