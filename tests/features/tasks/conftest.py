import os

import pytest

from bot.core.config import Config
from bot.features.tasks.sandbox import Sandbox
from bot.testing import merge


@pytest.fixture
def sandbox_problem(tmp_path):
    problem = Sandbox(Config(), None, tmp_path).problem
    assert not (problem and os.environ.get("CI")), problem
    return problem


@pytest.fixture
def needs_sandbox(sandbox_problem):
    if sandbox_problem:
        pytest.skip(sandbox_problem)


@pytest.fixture
def start(start, sandbox_problem):
    """Where there is no sandbox, commands run on the host without asking."""
    base = {"gate": [{"tool": "exec", "level": "always"}]} if sandbox_problem else {}
    return lambda *features, **config: start(*features, **merge(base, config))
