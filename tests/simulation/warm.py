"""Imported by the fork server alone. It does once what would be most of each start."""

import gc
import ssl
from functools import cache
from importlib import import_module
from importlib.metadata import EntryPoint

import certifi
from pydantic import create_model

from bot import loading
from bot.core.config import Config
from bot.loading import bundled_features
from bot.runtime import gateway

_models = {}


def _create_model_once(name, **fields):
    if (key := repr((name, fields))) not in _models:
        model = _models[key] = create_model(name, **fields)
        model.model_json_schema = cache(model.model_json_schema)
    return _models[key]


for name in "bot.cli.serve", "bot.llm.openai", "apscheduler.schedulers.asyncio", "httpx_aiohttp":
    import_module(name)
import_module("bot.core.tool").create_model = _create_model_once
ssl.create_default_context = cache(ssl.create_default_context)
ssl.create_default_context(cafile=certifi.where())
gateway.entry_points = cache(gateway.entry_points)
gateway.entry_points(group="cardloop.adapters")["telegram"].load()
loading.entry_points = lambda group: [EntryPoint("payments", "tests.simulation.feature:create", group)]
bundled_features(Config())
gc.freeze()
