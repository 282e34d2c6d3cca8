"""Cardloop's public interface: with `bot.kit`, all that a feature or an adapter may import.

Names are imported on first use, which keeps the command line quick. `docs/extending.md` says what each is for.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from bot.app import Bot
    from bot.core.adapter import (
        LASTING,
        TURNED_BACK,
        Adapter,
        Blocked,
        FileRefused,
        Gateway,
        RetryLater,
        SendId,
        Undeliverable,
        Unreachable,
    )
    from bot.core.chat import (
        NOBODY,
        Attachment,
        Button,
        Conversation,
        File,
        Incoming,
        Input,
        Membership,
        Outgoing,
        Role,
        Sender,
        Style,
    )
    from bot.core.clock import Clock
    from bot.core.command import Command, command
    from bot.core.config import AdapterConfig, AgentConfig, Config, GateRule, Level, ToolReference
    from bot.core.errors import CardloopError, ConfigError, Refused, StoreError, ToolError
    from bot.core.events import Entry, Event, EventType, InputDetails, OutputDetails, ResultDetails, Spent, StepDetails
    from bot.core.feature import (
        Erasure,
        ExportFile,
        Feature,
        Finding,
        Hook,
        Meter,
        ModelCall,
        Responder,
        Revocation,
        ToolUse,
    )
    from bot.core.host import Context, Host, Isolation
    from bot.core.model import (
        Attempt,
        Completion,
        Image,
        Json,
        Message,
        ModelChoice,
        ModelError,
        Request,
        ToolSpec,
        Usage,
    )
    from bot.core.provenance import Note, Origin
    from bot.core.storage import Job, Store, Topic, Tx
    from bot.core.tool import Permission, Result, StoredPrompt, Tool, tool
    from bot.core.words import Language, Words
    from bot.features.data_query import DataSource
    from bot.llm.catalog import Catalog, Service
    from bot.llm.models import Diverted
    from bot.loading import load_config
    from bot.runtime.gateway import load_adapter
    from bot.runtime.local import Chat, LocalAdapter

__all__ = [
    "LASTING",
    "NOBODY",
    "TURNED_BACK",
    "Adapter",
    "AdapterConfig",
    "AgentConfig",
    "Attachment",
    "Attempt",
    "Blocked",
    "Bot",
    "Button",
    "CardloopError",
    "Catalog",
    "Chat",
    "Clock",
    "Command",
    "Completion",
    "Config",
    "ConfigError",
    "Context",
    "Conversation",
    "DataSource",
    "Diverted",
    "Entry",
    "Erasure",
    "Event",
    "EventType",
    "ExportFile",
    "Feature",
    "File",
    "FileRefused",
    "Finding",
    "GateRule",
    "Gateway",
    "Hook",
    "Host",
    "Image",
    "Incoming",
    "Input",
    "InputDetails",
    "Isolation",
    "Job",
    "Json",
    "Language",
    "Level",
    "LocalAdapter",
    "Membership",
    "Message",
    "Meter",
    "ModelCall",
    "ModelChoice",
    "ModelError",
    "Note",
    "Origin",
    "Outgoing",
    "OutputDetails",
    "Permission",
    "Refused",
    "Request",
    "Responder",
    "Result",
    "ResultDetails",
    "RetryLater",
    "Revocation",
    "Role",
    "SendId",
    "Sender",
    "Service",
    "Spent",
    "StepDetails",
    "Store",
    "StoreError",
    "StoredPrompt",
    "Style",
    "Tool",
    "ToolError",
    "ToolReference",
    "ToolSpec",
    "ToolUse",
    "Topic",
    "Tx",
    "Undeliverable",
    "Unreachable",
    "Usage",
    "Words",
    "command",
    "load_adapter",
    "load_config",
    "tool",
]

# Where the names are defined, with the modules that are quickest to import first.
_MODULES = (
    "core.errors",
    "core.words",
    "core.clock",
    "core.provenance",
    "core.chat",
    "core.model",
    "core.events",
    "core.config",
    "core.storage",
    "core.host",
    "core.tool",
    "core.command",
    "core.feature",
    "core.adapter",
    "llm.catalog",
    "llm.models",
    "runtime.local",
    "runtime.gateway",
    "loading",
    "app",
    "features.data_query",
)

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        for module in _MODULES if name in __all__ else ():
            if found := getattr(import_module(f"bot.{module}"), name, None):
                return found
        raise AttributeError(f"module 'bot' has no attribute {name!r}")
