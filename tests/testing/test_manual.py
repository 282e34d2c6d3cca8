"""The tests that docs/testing.md shows, run as their reader would run them."""

import subprocess
import sys

import pytest

from tests.test_doc_examples import first_block, save_files


@pytest.fixture
def run_pytest(tmp_path, monkeypatch):
    for page in "extending.md", "testing.md":
        save_files(page, tmp_path)
    (tmp_path / "pyproject.toml").write_text(first_block("testing.md", "toml"))
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")

    def run(*arguments):
        command = [sys.executable, "-m", "pytest", "-p", "pytest_asyncio.plugin", "-q", "--basetemp=runs", *arguments]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout

    return run


def test_the_first_test_and_the_contract_pass(run_pytest):
    report = run_pytest()
    assert report.splitlines()[-1].startswith("11 passed, 4 skipped in"), report


def test_the_contract_fails_an_adapter_that_acknowledges_too_early(run_pytest, tmp_path):
    accept = "await self.gateway.accept([message])"
    source = (adapter := tmp_path / "folder_chat.py").read_text()
    adapter.write_text(source.replace("file.unlink()", "").replace(accept, f"file.unlink(); {accept}"))
    report = run_pytest("-k", "while_the_store_fails")
    assert "1 failed" in report and "Acknowledge a message only after" in report, report
