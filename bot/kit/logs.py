"""Logging, with secrets masked wherever in a record they are, and without what people wrote."""

import copy
import logging
import traceback
from logging.handlers import RotatingFileHandler
from pathlib import Path

from bot.kit.secrets import redact_diagnostic


class _RedactingFormatter(logging.Formatter):
    def __init__(self, quotes_errors: bool) -> None:
        super().__init__("%(asctime)s %(levelname)-7s %(message)s", "%Y-%m-%d %H:%M:%S")
        self._quotes_errors = quotes_errors

    def format(self, record: logging.LogRecord) -> str:
        if record.exc_info and (error := record.exc_info[1]) and not self._quotes_errors:
            record = _without_message(error, record)
        return redact_diagnostic(super().format(record))


def _without_message(error: BaseException, record: logging.LogRecord) -> logging.LogRecord:
    """A copy of the record with only the error's type. Its message may quote what someone wrote."""
    record, kind = copy.copy(record), type(error).__name__
    if isinstance(record.args, tuple):
        record.args = tuple(kind if each is error else each for each in record.args)
    frames = "".join(traceback.format_tb(error.__traceback__))
    record.exc_text = f"Traceback (most recent call last):\n{frames}{kind} (`log_level: debug` adds its message)"
    return record


def configure_logging(level: str, file: Path | None = None) -> None:
    """Send the log to stderr, or to a rotating `file`."""
    handler: logging.Handler = logging.StreamHandler()
    if file:
        handler = RotatingFileHandler(file, maxBytes=5 << 20, backupCount=1, encoding="utf-8", delay=True)
    handler.setFormatter(_RedactingFormatter(quotes_errors=level == "debug"))
    # Libraries stay at warnings: below that they log URLs and message text.
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.raiseExceptions = False  # a full disk must not turn every record into a traceback
    for package in ("bot", "adapters"):
        logging.getLogger(package).setLevel(level.upper())


def silence_logging() -> None:
    """Drop the bot's log records, for a command that prints each fault itself."""
    logging.getLogger("bot").addHandler(logging.NullHandler())
