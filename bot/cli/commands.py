"""The subcommands that belong to no one feature, such as `run`, `init`, `doctor` and `backup`."""

from pathlib import Path
from typing import Any

import click

from bot.core.errors import CardloopError
from bot.kit.cli import config_option, conversation_option


@click.command()
@config_option
def run(config_file: Path | None) -> None:
    """Serve every configured platform until SIGTERM or Ctrl-C."""
    import asyncio

    from bot.cli.serve import serve

    asyncio.run(serve(config_file))


@click.command()
@click.option(
    "--config",
    "config_file",
    type=click.Path(dir_okay=False, path_type=Path),
    default="cardloop.yaml",
    metavar="FILE",
    help="The file to write. By default ./cardloop.yaml.",
)
@click.option("--platform", metavar="NAME", help="telegram, matrix, wechat, wecom, web, or terminal for none.")
@click.option("--set", "settings", multiple=True, metavar="KEY=VALUE", help="A key of the platform, such as bot_id.")
@click.option("--provider", metavar="NAME", help="Who serves the model, such as deepseek, ollama or embedded.")
@click.option("--model", metavar="NAME", help="By default the provider's usual one.")
@click.option("--api-endpoint", metavar="URL", help="The provider's address, if it is not a well-known one.")
@click.option("--owner", metavar="ADDRESS", help="Such as telegram:12345. Without one, `run` prints a code to send.")
@click.option("--no-input", is_flag=True, help="Ask nothing. Secrets then come from the environment or .env.")
@click.option("--no-check", is_flag=True, help="Do not try the platform and the model.")
@click.option("--force", is_flag=True, help="Replace an existing configuration, and secrets in .env that differ.")
def init(**options: Any) -> None:
    """Choose a platform and a model, try both, and write the configuration."""
    from bot.cli.setup import Setup

    Setup(**options).run()


@click.command()
@config_option
def doctor(config_file: Path | None) -> None:
    """Check the whole set-up, and say how to mend what is wrong."""
    import asyncio

    from bot.cli.doctor import run_checks

    if failures := asyncio.run(run_checks(config_file)):
        raise CardloopError(f"{failures} of the checks failed. Mend what is marked FAIL, and run this again.")


@click.command()
@config_option
def health(config_file: Path | None) -> None:
    """Exit with 0 if the bot is running and can store messages."""
    from bot.loading import load_config
    from bot.runtime import liveness

    if not liveness.is_running(data_dir := load_config(config_file).data_dir):
        raise CardloopError(f"No bot is running on {data_dir}. Start it with `cardloop run`, or check --config.")
    if not liveness.is_recent(data_dir):
        raise CardloopError(f"The bot on {data_dir} is starting, stuck or cannot write to its database. Read its log.")
    click.echo("The bot is running.")


@click.command()
@config_option
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
def backup(config_file: Path | None, file: Path) -> None:
    """Copy the database to a new FILE. The bot may be running."""
    from bot.loading import load_config
    from bot.store.backup import copy

    if not (database := load_config(config_file).database).exists():
        raise CardloopError(f"There is no {database} to back up. Give the bot's configuration with --config.")
    if file.exists():
        raise CardloopError(f"{file} exists already. Choose another name, or remove it first.")
    copy(database, file)
    rest = "workspaces, skills, plugins, logins and removals.db"
    click.echo(f"Saved the database as {file}. For a whole backup, also copy {rest} from {database.parent}.")


@click.command()
@config_option
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
def restore(config_file: Path | None, file: Path) -> None:
    """Put the backup FILE in the database's place. Stop the bot first."""
    from bot.cli.restoring import restore
    from bot.loading import load_config

    restore(load_config(config_file), file)


@click.command()
@config_option
@conversation_option("Whose history, such as telegram:12345.")
@click.option("--yes", is_flag=True, help="Do not ask before spending.")
def index(config_file: Path | None, address: str, yes: bool) -> None:
    """Have the model write search keys for old history. It says first what that will cost."""
    from bot.cli.indexing import index_history

    index_history(config_file, address, yes)


@click.command()
def schema() -> None:
    """Print the configuration's JSON Schema, for editors."""
    import json

    from bot.cli.config_schema import config_schema

    click.echo(json.dumps(config_schema(), indent=1, ensure_ascii=False))


COMMANDS: list[click.Command] = [run, init, doctor, health, backup, restore, index, schema]
