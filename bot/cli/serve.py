"""`cardloop run`: tunes the process, and serves until a signal stops it."""

import asyncio
import ctypes
import gc
import logging
import platform
import resource
import signal
import sys
from contextlib import suppress
from pathlib import Path

import click

from bot.app import Bot
from bot.core.config import DATABASE_NAME, Config
from bot.core.config_file import default_data_dir
from bot.core.errors import ConfigError
from bot.kit.logs import configure_logging

log = logging.getLogger(__name__)

MAX_DESCRIPTORS = 65_536

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD, M_ARENA_MAX = -1, -3, -8


async def serve(config_file: Path | None) -> None:
    _leave_out_httpx_command()
    bot = Bot.from_config(config_file)
    configure_logging(bot.config.log_level)
    if not bot.config.adapters:
        raise ConfigError(
            "There is no platform to serve. Run `cardloop init`, or set TELEGRAM_BOT_TOKEN to a token from @BotFather "
            "and, if you have a configuration file, add `adapters: {telegram: {}}` to it. `cardloop chat` needs none."
        )
    _mention_earlier_data(bot.config)
    _allow_many_connections()
    _return_large_buffers()
    if this_task := asyncio.current_task():
        for stop in signal.SIGTERM, signal.SIGINT:
            asyncio.get_running_loop().add_signal_handler(stop, this_task.cancel)
    # Start-up builds millions of objects that live for ever. Collecting among them costs seconds now and pauses later.
    gc.disable()
    with suppress(asyncio.CancelledError):
        async with bot:
            gc.freeze()
            gc.set_threshold(5000)  # most of a turn's objects are gone by then, and need never be looked at
            gc.enable()
            log.info("Serving %s with %s. Data: %s", ", ".join(bot.config.adapters), bot.model, bot.config.data_dir)
            if code := await bot.owner_claim_code():
                click.echo(f"This bot has no owner yet. To become it, send it this in a private chat: /start {code}")
            await bot.serve_forever()
    log.info("Stopped.")


def _leave_out_httpx_command() -> None:
    """Keep httpx from loading its optional command line, which costs megabytes because rich is installed."""
    sys.modules.setdefault("httpx._main", None)  # type: ignore[arg-type]


def _return_large_buffers() -> None:
    """Have glibc give a photo's memory back once it is freed. By default it keeps buffers of up to 32 MB for reuse."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(M_MMAP_THRESHOLD, 1 << 20)
        libc.mallopt(M_TRIM_THRESHOLD, 4 << 20)
        libc.mallopt(M_ARENA_MAX, 1)  # or each thread keeps a heap of its own


def _allow_many_connections() -> None:
    """Raise the limit on open files. Each chat that waits for a model holds one, and the usual limit is 1,024."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = MAX_DESCRIPTORS if hard == resource.RLIM_INFINITY else min(hard, MAX_DESCRIPTORS)
    if 0 <= soft < wanted:
        with suppress(ValueError, OSError):  # macOS allows fewer than its hard limit says
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))


def _mention_earlier_data(config: Config) -> None:
    """Warn if a first configuration file has moved the data folder, which would otherwise look like amnesia."""
    earlier = default_data_dir()
    is_new = "data_dir" not in config.model_fields_set and not config.database.exists()
    if is_new and (earlier / DATABASE_NAME).exists():
        log.warning("Starting empty. To go on with what was stored before, set `data_dir: %s`.", earlier)
