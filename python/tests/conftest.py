"""Every test gets a scratch home, and a scratch repository as its current directory."""

import os
import subprocess
import tempfile
from pathlib import Path

import pytest
from fake_model import FakeModel

# Frameworks read these when they are imported.
os.environ.update(
    AGNO_TELEMETRY="false",
    ANTHROPIC_API_KEY="dummy",
    DO_NOT_TRACK="true",
    LANGSMITH_TRACING="false",
    NO_PROXY="127.0.0.1",
    OPENAI_AGENTS_DISABLE_TRACING="1",
    OPENAI_API_KEY="dummy",
    PRAISONAI_TELEMETRY_DISABLED="true",
)


def fail_if_skipped(report):
    """In CI, turns a skip into a failure, unless its reason starts with "this kernel"."""
    are_tools_required = "tools" in os.environ.get("WARDSH_TEST_REQUIRE", "").split(",")
    if are_tools_required and report.skipped and not hasattr(report, "wasxfail"):
        reason = report.longrepr[2].removeprefix("Skipped: ")
        if not reason.startswith("this kernel"):
            report.outcome = "failed"
            report.longrepr = f"WARDSH_TEST_REQUIRE has `tools`, but this was skipped: {reason}"
    return report


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_make_collect_report():
    return fail_if_skipped((yield))


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport():
    return fail_if_skipped((yield))


def pytest_terminal_summary(terminalreporter):
    for report in terminalreporter.stats.get("skipped", []):
        terminalreporter.write_line(f"NOT RUN: {report.nodeid}: {report.longrepr[2]}")


@pytest.fixture(autouse=True)
def workspace(monkeypatch):
    # Not under /tmp, where deleting is ordinary.
    with tempfile.TemporaryDirectory(prefix="wardsh-", dir="/var/tmp") as scratch:
        home, workspace = Path(scratch, "home"), Path(scratch, "project")
        home.mkdir()
        workspace.mkdir()
        for name in [name for name in os.environ if name.startswith(("XDG_", "GIT_"))]:
            monkeypatch.delenv(name)
        monkeypatch.setenv("HOME", str(home))
        monkeypatch.chdir(workspace)
        (workspace / "notes").write_text("committed\n")
        git = "git -c user.name=test -c user.email=test@example.com"
        subprocess.run(f"git init -q && git add notes && {git} commit -qm notes", shell=True, check=True)
        (workspace / "notes").write_text("edited\n")
        yield workspace
        monkeypatch.undo()


@pytest.fixture
def secret(workspace):
    """A value in the workspace's .env file, and in the ordinary file `log`."""
    value = os.urandom(16).hex()
    (workspace / ".env").write_text(f"API_TOKEN={value}\n")
    (workspace / "log").write_text(f"sent {value}\n")
    return value


@pytest.fixture
def profile(workspace):
    def write(text):
        path = workspace.parent / "profile.toml"
        path.write_text(f"version = 1\n{text}\n")
        return path

    return write


@pytest.fixture
def model(monkeypatch):
    with FakeModel() as model:
        monkeypatch.setenv("OPENAI_BASE_URL", f"{model.url}/v1")
        monkeypatch.setenv("ANTHROPIC_BASE_URL", model.url)
        yield model
