"""The settings of tasks: when a job counts as quiet, its sandbox, and its limits."""

from typing import Annotated, Literal

from pydantic import Field, PositiveInt

from bot.kit.settings import Duration, Keyword, OneOrMany, Section, Variable


class TasksConfig(Section, at="tasks"):
    dense_duration: Duration = 10
    stable_duration: Duration = 60
    interactive_stable_duration: Duration = 90
    fake_dead_duration: Duration = 150
    sandbox: Annotated[Literal["auto", "required", "off"], Keyword] = "auto"
    network: bool = False
    on_exit: Annotated[Literal["stop", "keep"], Keyword] = "stop"
    pass_env: Annotated[tuple[Variable, ...], OneOrMany] = ()
    max_jobs: PositiveInt = 25
    max_total_jobs: PositiveInt = 100
    max_output_mb: PositiveInt = 6
    max_memory_mb: int = Field(default=2048, ge=32)
    max_processes: int = Field(default=512, ge=8)


class AgentTasksConfig(Section, at="agents.*"):
    task_terminal_ttl: Duration = 120
