"""Imported by the fork server alone. It does once what would be most of each start."""

import gc
import ssl
from functools import cache
from importlib import import_module
from importlib.metadata import EntryPoint

from bot.core.config import Config
from bot.features import built_in, installed
from bot.runtime import gateway

for name in "bot.cli.serve", "bot.llm.openai", "bot.llm.anthropic", "apscheduler.schedulers.asyncio":
    import_module(name)
import_module("httpx_aiohttp")
ssl.create_default_context = cache(ssl.create_default_context)
gateway.entry_points = cache(gateway.entry_points)
gateway.entry_points(group="cardloop.adapters")["telegram"].load()
installed.entry_points = lambda group: [EntryPoint("payments", "tests.simulation.feature:create", group)]
built_in(Config())
gc.freeze()
