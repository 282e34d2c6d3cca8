"""Personal WeChat, through iLink. Every `cardloop --help` imports this, so the rest is imported when it is used."""

from pathlib import Path

import click

from bot.kit.cli import config_option


@click.command()
@config_option
@click.argument("adapter", default="wechat")
def login(config_file: Path | None, adapter: str) -> None:
    """Connect a WeChat account by QR code: cardloop login wechat."""
    import asyncio

    from adapters.wechat.qr_login import log_in

    asyncio.run(log_in(config_file, adapter.lower()))
