"""Background tasks: shell jobs on tmux, and the manager that other kinds of task share."""

from bot.core.config import Config
from bot.features.tasks.feature import Tasks
from bot.features.tasks.runner import Runner, Settle

__all__ = ["Runner", "Settle", "Tasks", "create"]


def create(config: Config) -> Tasks:
    return Tasks(config)
