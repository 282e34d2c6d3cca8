"""Logging, with secrets masked wherever in a record they are, and without what people wrote."""

import copy
import logging
import traceback
from logging.handlers import RotatingFileHandler
from pathlib import Path

from bot.kit.secrets import redact_diagnostic


class _Redacting(logging.Formatter):
    def __init__(self, quotes_errors: bool) -> None:
        super().__init__("%(asctime)s %(levelname)-7s %(message)s", "%Y-%m-%d %H:%M:%S")
        self._quotes_errors = quotes_errors

    def format(self, record: logging.LogRecord) -> str:
        if record.exc_info and (error := record.exc_info[1]) and not self._quotes_errors:
            record = _without_words_of(error, record)
        return redact_diagnostic(super().format(record))


def _without_words_of(error: BaseException, record: logging.LogRecord) -> logging.LogRecord:
    """An unexpected error often quotes the value that it choked on, which may be a message."""
    record, kind = copy.copy(record), type(error).__name__
    if isinstance(record.args, tuple):
        record.args = tuple(kind if each is error else each for each in record.args)
    frames = "".join(traceback.format_tb(error.__traceback__))
    record.exc_text = f"Traceback (most recent call last):\n{frames}{kind} (`log_level: debug` adds its message)"
    return record


def configure_logging(level: str, file: Path | None = None) -> None:
    handler: logging.Handler = logging.StreamHandler()
    if file:
        handler = RotatingFileHandler(file, maxBytes=5 << 20, backupCount=1, encoding="utf-8", delay=True)
    handler.setFormatter(_Redacting(quotes_errors=level == "debug"))
    # Libraries stay at warnings: below that they log URLs and message text.
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.raiseExceptions = False  # a full disk must not turn every record into a traceback
    for package in ("bot", "adapters"):
        logging.getLogger(package).setLevel(level.upper())
