"""Pings: text that another program hands in for a chat, by the command line or over HTTP."""

from typing import TYPE_CHECKING

from bot.core.config import Config
from bot.core.feature import Feature

if TYPE_CHECKING:
    from fastapi import APIRouter


class Notify(Feature):
    def __init__(self, config: Config) -> None:
        super().__init__("notify")

    def routes(self) -> "APIRouter":
        from bot.builtin.notify.routes import router

        return router
