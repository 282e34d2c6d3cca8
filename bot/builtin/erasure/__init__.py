"""Real erasure: when a person asks for it, and when the configuration lets events expire."""

import asyncio
import logging

from bot.builtin.erasure import expiry, fragments
from bot.builtin.erasure.forget import NAME
from bot.builtin.erasure.forget import forget as forget_command
from bot.builtin.erasure.policy import Policy
from bot.core.config import Config, MemoryConfig
from bot.core.feature import Erasure, Feature
from bot.core.host import Host

log = logging.getLogger(__name__)


class Forgetting(Feature):
    def __init__(self, config: Config) -> None:
        super().__init__(NAME, commands=[forget_command])
        memories = _by_namespace(config)
        self._volatile = [memory.path for memory in memories if memory.type == "memory"]
        self._sweeps = [
            (memory.path, policy, memory.lifecycle.check_interval)
            for memory in memories
            if (policy := Policy.of(memory.lifecycle))
        ]

    async def start(self, host: Host) -> None:
        await expiry.drop_volatile(host, self._volatile)
        await fragments.remove_if_due(host)

    async def serve(self, host: Host) -> None:
        async with asyncio.TaskGroup() as sweeps:
            for sweep in self._sweeps:
                sweeps.create_task(expiry.keep_sweeping(host, *sweep))

    async def erase_files(self, host: Host, erasure: Erasure) -> None:
        if erasure.conversation.adapter == "terminal" and not erasure.expired:
            (host.config.data_dir / "terminal-history").unlink(missing_ok=True)


def _by_namespace(config: Config) -> list[MemoryConfig]:
    """Of agents that share a namespace the entry agent decides, or else the first: a helper must not wipe it."""
    memories = {config.entry_agent.memory.path: config.entry_agent.memory}
    for name, agent in config.agents.items():
        own, ruling = agent.memory, memories.setdefault(agent.memory.path, agent.memory)
        forgets = Policy.of(own.lifecycle) or own.type == "memory"
        if forgets and (own.type, own.lifecycle) != (ruling.type, ruling.lifecycle):
            log.warning("agents.%s shares another agent's memory, and keeps it as long. Give it a memory.path.", name)
    return list(memories.values())
