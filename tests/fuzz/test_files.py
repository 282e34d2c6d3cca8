"""A file that is damaged anywhere is read, or refused with an error of ours."""

import csv
import io
import json
from contextlib import suppress
from datetime import UTC
from pathlib import Path

import pytest
import yaml
from hypothesis import strategies as st

from bot.builtin.transfer.export import to_line
from bot.builtin.transfer.reading import HistoryFile
from bot.builtin.transfer.records import Said, Times
from bot.core.errors import CardloopError, ConfigError
from bot.features.data_query import declared
from bot.features.html_plugins.pages import parse_manifest
from bot.features.plugins import calling, discovery
from bot.features.profile import markdown
from bot.features.skills import skill
from bot.loading import load_config
from tests.fuzz.inputs import damaged, fuzz, scratched, soup

YAML = soup(
    "\nname: ¦\ndescription: ¦\nallowed-tools: ¦\nmode: ¦\nmodel: ¦\ntype: ¦\nagents: ¦\n  ¦\n- ¦"
    "? ¦: ¦[¦]¦{¦}¦a¦b c¦|¦>¦#¦~¦=¦\n%YAML 1.1¦2027-02-30¦1:30¦0x¦"
    '&a ¦*a¦<<: ¦!!int ¦!!float ¦!!set ¦!!binary ¦!!timestamp ¦!x ¦"\\ud83d"¦"\\0"¦"\\U99999999"',
    most=12,
)
CONFIG = {
    "data_dir": "data",
    "fallback": ["small", {"model": "big", "provider": "own"}],
    "providers": {"own": {"api_endpoint": "http://localhost:1/v1", "api_key_env": "OWN_KEY"}},
    "access": {"owners": ["telegram:1", {"telegram": 2}], "burst": 5},
    "adapters": {"telegram": {"type": "telegram"}},
    "gate": [{"tool": "exec", "level": "deny"}],
    "tasks": {"dense_duration": "2s"},
    "web": {"allow_networks": ["10.0.0.0/8"]},
    "entry": "main",
    "agents": {
        "main": {"preset": "research-full", "tools": ["exec", {"agent": "aide", "description": "Helps"}]},
        "aide": {"preset": "qa-basic", "tools": {"mode": "specific", "allowed": ["recall"]}, "temperature": 1},
    },
}
MANIFEST = {
    "name": "cook",
    "description": "Cooks",
    "timeout": "30s",
    "argMode": "args",
    "argSpec": {"style": "flag", "flags": {"dish": "-d"}, "order": ["dish"]},
    "schema": {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "type": "object",
        "properties": {"dish": {"type": "string", "pattern": "^t", "description": "What"}},
        "required": ["dish"],
    },
}
SAID = {"id": 1, "time": "2024-05-03T18:30:00", "speaker": "Zoë", "text": "Tea"}
DETAILS = {"source": "user", "attachments": [{"kind": "photo"}], "quote": "Coffee?", "sources": [25]}
EXPORTED = SAID | {
    "key": "1a",
    "type": "external_input",
    "turn": "1a",
    "sender": "",
    "namespace": "",
    "details": DETAILS,
}
SENT = {"id": 1, "date_unixtime": "1714761000", "from": "Zoë", "from_id": "channel5"}
CHAT = {
    "name": "Zoë",
    "id": 5,
    "messages": [
        SENT | {"text": ["See ", {"text": "this", "href": "https://example.com"}], "forwarded_from": "Bo"},
        SENT | {"file": "a.ogg", "file_name": "a.ogg", "media_type": "voice_message"},
        SENT | {"poll": {"question": "Tea?", "answers": [{"text": "Yes"}]}},
    ],
}


def as_json(sound):
    return damaged(sound).map(lambda document: json.dumps(document).encode()) | scratched(json.dumps(sound).encode())


def storable(value):
    """SQLite and HTTP take only what UTF-8 can carry."""
    return json.dumps(value, ensure_ascii=False, default=str).encode()


@pytest.mark.parametrize("texts", [YAML, damaged(CONFIG).map(yaml.safe_dump)], ids=["syntax", "values"])
@fuzz(data=st.data())
def test_a_configuration(tmp_path, texts, data):
    (file := tmp_path / "cardloop.yaml").write_text(data.draw(texts), encoding="utf-8")
    with suppress(ConfigError):
        config = load_config(file)
        assert config.entry_agent and storable(config.model_dump())
        assert "\0" not in str(config.data_dir)


@fuzz(header=YAML)
def test_a_skill(header):
    with suppress(skill.BrokenSkill):
        found = skill.parse(f"---\ndescription: Cooks{header}\n---\nCook.", Path("SKILL.md"), "cook")
        assert found.name and "/" not in found.name and "\n" not in found.line
        assert storable([found.line, found.allowed_tools, found.warnings])


@fuzz(header=YAML)
def test_a_memory(tmp_path, header):
    (file := tmp_path / "diet.md").write_text(f"---\ntitle: Diet{header}\n---\nNo nuts.", encoding="utf-8")
    with suppress(CardloopError):
        [memory] = markdown.read(file)
        assert memory.text.endswith("No nuts.") and storable(memory.model_dump())


@fuzz(content=as_json(MANIFEST))
def test_a_plugins_manifest(content):
    with suppress(CardloopError):
        found = discovery.parse_manifest(content)
        discovery.check_schema(found.parameters)
        assert storable([found.name, found.description])
        assert calling.validate_arguments(found, {"dish": "tea"}) == {"dish": "tea"}


@fuzz(content=as_json({"title": "Menu", "services": {"api": "http://localhost:9000/v1"}}))
def test_a_pages_manifest(content):
    with suppress(CardloopError):
        assert all(url.startswith("http://127.") for url in parse_manifest("menu", content).services.values())


@pytest.mark.parametrize(
    "sound", [EXPORTED, [SAID, SAID], CHAT, {"chats": {"list": [CHAT]}}], ids=["lines", "array", "chat", "account"]
)
@fuzz(data=st.data())
def test_a_history(sound, data):
    history = HistoryFile(io.BytesIO(data.draw(as_json(sound))), Times(UTC), "", "telegram")
    with suppress(CardloopError):
        for each in filter(None, history.events()):
            event = each.event if isinstance(each, Said) else each
            assert storable([event.content, event.speaker, event.sender, event.source_id, event.details.model_dump()])
            assert json.loads(to_line(event, UTC))["text"] == event.content


@fuzz(text=soup('dish¦price¦tea¦,¦,¦;¦\t¦|¦"¦""¦\n¦\n¦\r\n¦ ¦sep=', most=16))
def test_a_table(text):
    with suppress(ValueError, csv.Error):
        records = declared._records(text)
        assert len({tuple(record) for record in records}) <= 1


def test_yaml_that_was_copied_from_a_web_page_or_written_as_json(tmp_path):
    (file := tmp_path / "cardloop.yaml").write_text('budget:\n\xa0\xa0currency:\xa0"\\ud83d\\udcb6"', encoding="utf-8")
    assert load_config(file).budget.currency == "💶"


@pytest.mark.parametrize("path", [r'"a\0"', r'"D:\bot"'])
def test_an_escape_in_a_path_is_refused(tmp_path, path):
    (file := tmp_path / "cardloop.yaml").write_text(f"data_dir: {path}")
    with pytest.raises(ConfigError, match="single quotes"):
        load_config(file)


def test_an_impossible_offset_is_not_a_time():
    with pytest.raises(ValueError, match="is not a time"):
        Times(UTC).milliseconds("2024-05-31 18:30 +99:00")


def test_a_table_may_have_excels_hint_or_a_title():
    assert declared._records("sep=;\r\ndish;price\r\ntea;1,5\r\n") == [{"dish": "tea", "price": "1,5"}]
    assert declared._records("\nMenu\ndish,price\ntea,2\n") == [{"dish": "tea", "price": "2"}]
