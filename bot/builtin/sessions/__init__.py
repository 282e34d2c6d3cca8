"""An owner's view of conversations over HTTP: the web adapter's sessions, and the console's lists and histories."""

from typing import TYPE_CHECKING

from bot.builtin.operations import Operations
from bot.core.config import Config
from bot.core.feature import Feature

if TYPE_CHECKING:
    from fastapi import APIRouter


class Sessions(Feature):
    requires = (Operations,)

    def __init__(self, config: Config) -> None:
        super().__init__("sessions")

    def routes(self) -> "APIRouter":
        from bot.builtin.sessions.routes import router

        return router
