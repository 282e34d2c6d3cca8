"""A missing extra names the command that adds it to this very installation."""

import shlex
import sys

import pytest

from bot.core.errors import ConfigError
from bot.features.media import voice
from bot.features.recall import embedders
from bot.kit import extras
from bot.loading import config_model

GIT = {"url": "https://example.org/cardloop", "vcs_info": {"vcs": "git", "commit_id": "abc123"}}
WHEEL = {"url": "file:///my%20files/cardloop.whl"}
RECEIPT = '[tool]\nrequirements = [{name = "cardloop"}, {name = "weather"}]'
PYTHON = f"{sys.version_info.major}.{sys.version_info.minor}"
FROM_GIT = "cardloop[mcp,web] @ git+https://example.org/cardloop@abc123"


@pytest.mark.parametrize(
    ("marker", "origin", "expected"),
    [
        ("uv-receipt.toml", GIT, ["uv", "tool", "install", "--python", PYTHON, "--with", "weather", FROM_GIT]),
        ("pipx_metadata.json", WHEEL, ["pipx", "install", "--force", "/my files/cardloop.whl[mcp,web]"]),
    ],
)
def test_the_command_keeps_the_source_and_what_is_installed(tmp_path, monkeypatch, marker, origin, expected):
    (tmp_path / marker).write_text(RECEIPT)
    monkeypatch.setattr(sys, "prefix", str(tmp_path))
    monkeypatch.setattr(extras, "_origin", lambda package: origin if package == "cardloop" else {})
    monkeypatch.setattr(extras, "extras", lambda: {"mcp": True, "pdf": False, "web": False})
    assert shlex.split(extras.install_command("web")) == expected


@pytest.mark.parametrize(
    ("module", "choose", "config", "extra"),
    [
        (embedders, embedders.choose, {"recall": {"embeddings": "e5"}}, "embeddings"),
        (voice, voice.choose_transcriber, {"media": {"transcription": "tiny"}}, "voice"),
    ],
)
def test_a_key_that_needs_one(monkeypatch, module, choose, config, extra):
    monkeypatch.setattr(module, "find_spec", lambda name: None)
    with pytest.raises(ConfigError, match=rf"install .*\[{extra}\]"):
        choose(config_model().model_validate(config))


async def test_doctor_lists_them(configure, cardloop, monkeypatch):
    configure()
    monkeypatch.setattr(extras, "distributions", lambda name: [] if name == "faster-whisper" else [name])
    [line] = [line for line in (await cardloop("doctor"))[1].splitlines() if " extras: " in line]
    assert line.startswith("note") and extras.install_command("voice") in line
