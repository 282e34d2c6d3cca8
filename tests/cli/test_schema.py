import json
from pathlib import Path

import pytest
import yaml
from jsonschema import Draft202012Validator

from bot.core.errors import ConfigError
from bot.kit.settings import validate
from bot.loading import config_model
from bot.runtime.gateway import load_adapter

ROOT = Path(__file__).parents[2]
SCHEMA = json.loads((ROOT / "resources/cardloop.schema.json").read_text("utf-8"))


def loads(document):
    try:
        config = validate(config_model(), document, ROOT, source="It")
        for name in config.adapters:
            load_adapter(config, name)
    except ConfigError:
        return False
    return True


async def test_the_file_is_current(cardloop):
    is_current = json.loads((await cardloop("schema"))[1]) == SCHEMA
    assert is_current, "Run: cardloop schema > resources/cardloop.schema.json"
    Draft202012Validator.check_schema(SCHEMA)


@pytest.mark.parametrize(
    ("text", "is_valid"),
    [
        pytest.param((ROOT / "examples/wechat-bot/cardloop.yaml").read_text("utf-8"), True, id="example"),
        ("{adapters: {telegram: }, access: {owners: 'telegram:1', policy: Open}}", True),
        ("adapters: {work: {type: wecom, bot_id: 12}}", True),
        ("tasks: {dense_duration: 1m30s, sandbox: off, network: 'yes'}", True),
        ("{fallback: other, agents: {main: {tools: [exec, {kind: tool, id: recall}]}}}", True),
        ("modle: m", False),
        ("access: {policy: everyone}", False),
        ("access: {owners: [7]}", False),
        ("adapters: {telegram: {token: abc}}", False),
        ("adapters: {work: {type: wecom}}", False),
        ("tasks: {dense_duration: soon}", False),
        ("agents: {main: {max_tokens: 5}}", False),
    ],
)
def test_an_editor_and_the_bot_agree(text, is_valid):
    document = yaml.safe_load(text)
    assert (Draft202012Validator(SCHEMA).is_valid(document), loads(document)) == (is_valid, is_valid)
