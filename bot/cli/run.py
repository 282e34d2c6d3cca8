"""`cardloop run`."""

from pathlib import Path

import click

from bot.kit.cli import config_option


@click.command()
@config_option
def run(config_file: Path | None) -> None:
    """Serve every configured platform until SIGTERM or Ctrl-C."""
    import asyncio

    from bot.cli.serve import serve

    asyncio.run(serve(config_file))
