"""Cardloop's public API. Names are imported on first use, which keeps the command line quick."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from bot.app import Bot as Bot
    from bot.core.adapter import Adapter as Adapter
    from bot.core.chat import Button as Button
    from bot.core.chat import Incoming as Incoming
    from bot.core.chat import Outgoing as Outgoing
    from bot.core.chat import Role as Role
    from bot.core.chat import Sender as Sender
    from bot.core.command import command as command
    from bot.core.config import AdapterConfig as AdapterConfig
    from bot.core.errors import CardloopError as CardloopError
    from bot.core.errors import Refused as Refused
    from bot.core.errors import ToolError as ToolError
    from bot.core.feature import ExportFile as ExportFile
    from bot.core.feature import Feature as Feature
    from bot.core.feature import Hook as Hook
    from bot.core.feature import Revocation as Revocation
    from bot.core.host import Context as Context
    from bot.core.host import Host as Host
    from bot.core.provenance import Note as Note
    from bot.core.provenance import Origin as Origin
    from bot.core.tool import Result as Result
    from bot.core.tool import tool as tool
    from bot.core.words import Words as Words
    from bot.features.data_query.source import DataSource as DataSource
    from bot.runtime.chat import Chat as Chat

_HOMES = {
    "Adapter": "bot.core.adapter",
    "AdapterConfig": "bot.core.config",
    "Bot": "bot.app",
    "Button": "bot.core.chat",
    "CardloopError": "bot.core.errors",
    "Chat": "bot.runtime.chat",
    "Context": "bot.core.host",
    "DataSource": "bot.features.data_query.source",
    "ExportFile": "bot.core.feature",
    "Feature": "bot.core.feature",
    "Hook": "bot.core.feature",
    "Host": "bot.core.host",
    "Incoming": "bot.core.chat",
    "Note": "bot.core.provenance",
    "Origin": "bot.core.provenance",
    "Outgoing": "bot.core.chat",
    "Refused": "bot.core.errors",
    "Result": "bot.core.tool",
    "Revocation": "bot.core.feature",
    "Role": "bot.core.chat",
    "Sender": "bot.core.chat",
    "ToolError": "bot.core.errors",
    "Words": "bot.core.words",
    "command": "bot.core.command",
    "tool": "bot.core.tool",
}
__all__ = list(_HOMES)

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'bot' has no attribute {name!r}")
        return getattr(import_module(_HOMES[name]), name)
