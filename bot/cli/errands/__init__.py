"""`cardloop errands`: puts everyday requests to the owner's model, and judges what comes of them."""

from pathlib import Path

import click

from bot.kit.cli import config_option


@click.command()
@config_option
@click.argument("names", nargs=-1, metavar="[NAME]...")
@click.option("--model", metavar="NAME", help="One of the models that the configuration lists. By default the first.")
@click.option("--yes", is_flag=True, help="Do not ask before spending.")
@click.option("--list", "only_list", is_flag=True, help="Name the errands, and run none.")
def errands(config_file: Path | None, names: tuple[str, ...], model: str | None, yes: bool, only_list: bool) -> None:
    """Find out which everyday errands your model gets done. Your own data is not touched."""
    from bot.cli.errands import running

    if only_list:
        running.list_errands(names)
    else:
        running.run_errands(config_file, names, model, yes)
