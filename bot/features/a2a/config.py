"""The `a2a` key of an agent, which has it served."""

from bot import Config
from bot.kit.settings import LowestRole, Section


class Served(Section):
    """How an agent is offered to others over A2A."""

    description: str = "An assistant that remembers each conversation."
    role: LowestRole = "guest"


class ServingConfig(Section, at="agents.*"):
    a2a: Served | None = None


def served_agents(config: Config) -> dict[str, Served]:
    return {name: served for name, agent in config.agents.items() if (served := ServingConfig.of(agent).a2a)}
