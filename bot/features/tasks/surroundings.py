"""Says which programs and variables a job would find, without running one."""

import os
import shutil
from collections.abc import Iterable
from pathlib import Path

from bot import Config, Conversation, ToolError
from bot.features.tasks.config import TasksConfig
from bot.features.tasks.job_env import job_identity
from bot.features.tasks.sandbox import PATH, SYSTEM, Sandbox
from bot.features.workspace import Workspace, root

PYTHON_PROGRAMS = ".python/bin"


class Surroundings:
    """What every job has around it: in the sandbox if that works, and otherwise on the host. Its methods block."""

    def __init__(self, config: Config) -> None:
        self._config = config
        self._settings, self._sandbox = TasksConfig.of(config), Sandbox(config, job_identity(config), root(config))

    def has_variable(self, name: str) -> bool:
        return name in ("PATH", "HOME") or (name in self._settings.pass_env and bool(os.environ.get(name)))

    def has_program(self, name: str) -> bool:
        if self._sandbox.problem:
            return (
                self._settings.sandbox != "required"
                and shutil.which(name, path=os.environ.get("PATH", PATH)) is not None
            )
        if not (found := shutil.which(name, path=PATH)):
            return False
        real = Path(found).resolve()  # a link into /opt or a home folder leads nowhere in the sandbox
        is_shown = any(real.is_relative_to(Path("/", folder).resolve()) for folder in SYSTEM)
        return is_shown and not any(map(real.is_relative_to, self._sandbox.private_paths()))

    def installed_in(self, conversation: Conversation, names: Iterable[str]) -> frozenset[str]:
        """Those of the programs that the conversation has in its workspace's Python environment."""
        try:
            with Workspace(self._config, conversation).folder(PYTHON_PROGRAMS) as folder:
                return frozenset(n for n in names if "/" not in n and os.access(n, os.F_OK, dir_fd=folder))
        except (ToolError, OSError):
            return frozenset()
