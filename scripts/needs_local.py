"""Succeeds if `cardloop`, given these arguments, could use the embedded model."""

import sys
from argparse import ArgumentParser

from bot.core.errors import CardloopError
from bot.core.model import EMBEDDED
from bot.llm.catalog import Catalog
from bot.loading import load_config


def needs_local(arguments: list[str]) -> bool:
    parser = ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("--config", nargs="?")
    if arguments[0] not in ("chat", "run", "doctor") or {"-h", "--help"} & set(arguments):
        return False
    try:
        config = load_config(parser.parse_known_args(arguments)[0].config)
        providers = [choice.provider for choice in Catalog(config).listed.values()]
    except CardloopError:
        return False  # `cardloop` is about to explain it
    return EMBEDDED in (*providers, *(agent.provider for agent in config.agents.values()))


if __name__ == "__main__":
    sys.exit(not needs_local(sys.argv[1:]))
