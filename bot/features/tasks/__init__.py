"""Background tasks: shell jobs on tmux, and the manager that other kinds of task share."""

from bot.features.tasks.feature import Tasks
from bot.features.tasks.runner import InProcessRunner, Runner, Settle
from bot.features.tasks.store import Task
from bot.features.tasks.surroundings import Surroundings

__all__ = ["InProcessRunner", "Runner", "Settle", "Surroundings", "Task", "Tasks"]
