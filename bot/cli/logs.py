"""Logging, with secrets masked wherever in a record they are."""

import logging
from logging.handlers import RotatingFileHandler
from pathlib import Path

from bot.core.secrets import redact_diagnostic


class _Redacting(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return redact_diagnostic(super().format(record))


def configure_logging(level: str, file: Path | None = None) -> None:
    handler: logging.Handler = logging.StreamHandler()
    if file:
        handler = RotatingFileHandler(file, maxBytes=5 << 20, backupCount=1, encoding="utf-8", delay=True)
    handler.setFormatter(_Redacting("%(asctime)s %(levelname)-7s %(message)s", "%Y-%m-%d %H:%M:%S"))
    # Libraries stay at warnings: below that they log URLs and message text.
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.raiseExceptions = False  # a full disk must not turn every record into a traceback
    for package in ("bot", "adapters"):
        logging.getLogger(package).setLevel(level.upper())
