"""What `cardloop doctor` checks. It repairs and migrates nothing, so it may run beside the bot."""

import logging
import os
import shlex
import shutil
import sqlite3
from collections.abc import Awaitable, Iterator
from contextlib import contextmanager
from pathlib import Path

import click

from bot.agent.descriptions import description_files
from bot.agent.gate import matches
from bot.cli.trials import try_model, try_platform
from bot.core.config import Config
from bot.core.config_file import find_config, load_config
from bot.core.config_types import nearest
from bot.core.errors import CardloopError
from bot.core.extras import extras, install_command
from bot.core.prompts import Prompts
from bot.core.secrets import read_secret, redact_diagnostic
from bot.features import built_in
from bot.features.installed import Broken
from bot.features.plugins.discovery import scan
from bot.features.skills.library import Library
from bot.features.tasks import Tasks
from bot.features.tasks.tmux import Tmux
from bot.llm.catalog import Catalog
from bot.store import backup, schema
from bot.store.database import FILE_NAME, check_sqlite

LEAST_FREE_BYTES = 100_000_000
_COLOURS = {"ok": "green", "note": "cyan", "warn": "yellow", "FAIL": "red"}


class Report:
    """Prints each finding as it comes."""

    def __init__(self) -> None:
        self.failures, self._subject = 0, ""

    def say(self, verdict: str, text: str) -> None:
        self.failures += verdict == "FAIL"
        click.echo(f"{click.style(verdict.ljust(4), _COLOURS[verdict])}  {self._subject}: {redact_diagnostic(text)}")

    @contextmanager
    def on(self, subject: str) -> Iterator[None]:
        """A check that raises has failed, and the others go on."""
        self._subject = subject
        try:
            yield
        except CardloopError as error:
            self.say("FAIL", str(error))
        except OSError as error:
            self.say("FAIL", f"{error}. Run this as the bot's user, and check that path.")

    async def trial(self, call: Awaitable[str | None]) -> None:
        if found := await call:
            self.say("ok", found)
        else:
            self.say("note", "Its settings are valid. No call was made: it has no trial, or the running bot uses it.")


async def check_up(config_file: Path | None) -> int:
    """Returns the number of failures."""
    logging.getLogger("bot").addHandler(logging.NullHandler())  # or each fault would be printed twice
    config, report = load_config(config_file), Report()
    with report.on("configuration"):
        source = f"{file.absolute()} is valid" if (file := find_config(config_file)) else "There is no file"
        report.say("ok" if file else "note", f"{source}. The data is in {config.data_dir}.")
    for name in _prompt_files(config):
        with report.on("prompts"):
            Prompts(config.folder, config.prompt_dir).read(name)
    checks = {
        "access": _access,
        "keys": _keys,
        "SQLite": _sqlite,
        "database": _database,
        "disk": _disk,
        "file modes": _modes,
        "shell": _shell,
        "skills": _skills,
        "tools": _tools,
        "extras": _extras,
    }
    for subject, check in checks.items():
        with report.on(subject):
            check(config, report)
    for name in config.adapters:
        with report.on(name):
            await report.trial(try_platform(config, name))
    with report.on("model"):
        catalog = Catalog(config)
        own = [catalog.resolve(agent.model, agent.provider) for agent in config.agents.values()]
        for choice in dict.fromkeys([*catalog.listed.values(), *own]):
            with report.on("model"):
                await report.trial(try_model(config, choice))
    return report.failures


def _prompt_files(config: Config) -> list[str]:
    """Those that the configuration names, and those that replace a packaged prompt."""
    names = [name for agent in config.agents.values() for name in agent.system_prompt.files]
    if (meditation := config.entry_agent.meditation).enabled:
        names.append(meditation.prompt_file)
    replacements = sorted(file.name for file in config.prompt_dir.glob("[!.]*.md") if file.is_file())
    return list(dict.fromkeys([*names, *description_files(config), *replacements]))


def _access(config: Config, report: Report) -> None:
    if not config.adapters:
        report.say("warn", "There is no platform, so only `cardloop chat` works. `cardloop init` sets one up.")
    known = [*config.adapters, "terminal"]
    for key, addresses in ("owners", config.access.owners), ("allow", config.access.allow):
        for address in addresses:
            if (prefix := address.partition(":")[0]) not in known:
                remedy = f"Begin it with one of {', '.join(known)}, or add that adapter."
                # A program that uses the Python API chooses its own prefix, so only a near miss is surely wrong.
                verdict = "FAIL" if nearest(prefix, known) else "warn"
                report.say(verdict, f"access.{key} has {address}, but no adapter is named {prefix!r}. {remedy}")


def _keys(config: Config, report: Report) -> None:
    """Those of platforms and models are checked by using them."""
    remotes = [tool.remote for agent in config.agents.values() for tool in agent.tools or () if tool.remote]
    tokens = [
        each.token_env for group in (config.mcp.values(), config.data_sources.values(), remotes) for each in group
    ]
    for variable in dict.fromkeys(filter(None, tokens)):
        if not read_secret(variable):
            report.say("FAIL", f"{variable} is not set. Put it in the environment, or in {config.folder / '.env'}.")
    for name, server in config.mcp.items():
        if (command := server.command) and not shutil.which(config.folder / command if "/" in command else command):
            report.say("FAIL", f"mcp.{name}.command: there is no program {command!r}. Install it, or give its path.")


def _sqlite(config: Config, report: Report) -> None:
    check_sqlite()
    report.say("ok", f"Version {sqlite3.sqlite_version} has all that the bot needs.")


def _database(config: Config, report: Report) -> None:
    if not (file := config.data_dir / FILE_NAME).exists():
        report.say("note", "There is none yet. The first start creates it.")
    elif not os.access(file, os.R_OK | os.W_OK):
        report.say("FAIL", f"This user may not read and write {file}. Run as its owner, or chown it.")
    elif fault := backup.damage(file):
        report.say("FAIL", f"{file} is damaged ({fault}). Stop the bot, and run: cardloop restore BACKUP")
    else:
        schema.refuse_unknown(file)
        report.say("ok", "It is intact.")


def _disk(config: Config, report: Report) -> None:
    folder = next(path for path in (config.data_dir, *config.data_dir.parents) if path.exists())
    free, file = shutil.disk_usage(folder).free, config.data_dir / FILE_NAME
    room = f"{free / 1e6:,.0f} MB are free in {folder}."
    if not (folder.is_dir() and os.access(folder, os.W_OK)):
        report.say("FAIL", f"{folder} is not a folder that this user can write in. Change its owner, or data_dir.")
    elif free < LEAST_FREE_BYTES:
        report.say("FAIL", f"Only {room} Free some space: with none, no message can be stored.")
    elif file.exists() and free < 2 * file.stat().st_size:
        report.say("warn", f"{room} Free more: an upgrade or a /forget needs twice the database's size.")
    else:
        report.say("ok", room)


def _modes(config: Config, report: Report) -> None:
    private = [path for path in (config.folder / ".env", config.data_dir) if path.exists()]
    exposed = [path for path in private if path.stat().st_mode & 0o077]
    for path in exposed:
        report.say("warn", f"Other users have access to {path}. Run: chmod go= {shlex.quote(str(path))}")
    if private and not exposed:
        report.say("ok", f"Only the owner has access to {' and '.join(map(str, private))}.")


def _shell(config: Config, report: Report) -> None:
    if not config.entry_agent.lists("exec"):
        return
    if not Tmux.installed():
        report.say("warn", "tmux is missing, so the bot cannot run commands. Install it: apt install tmux")
    elif not (problem := Tasks(config).sandbox.problem):
        report.say("ok", "tmux is installed, and the sandbox works.")
    elif config.tasks.sandbox == "required":
        report.say("FAIL", f"No command can run: {problem}. Or set tasks.sandbox to auto.")
    else:
        verdict = "note" if config.tasks.sandbox == "off" else "warn"
        report.say(verdict, f"There is no sandbox, so each command needs an owner's approval: {problem}.")


def _skills(config: Config, report: Report) -> None:
    catalogue = Library(config).scan()
    for problem in catalogue.problems:
        report.say("FAIL", problem)
    report.say("ok", f"{len(catalogue.skills)} are ready.")


def _tools(config: Config, report: Report) -> None:
    features = built_in(config)
    names = {tool.name for feature in features for tool in feature.tools}
    plugins, problems = scan(config, names)
    for name, why in problems.items():
        report.say("FAIL", f"The plugin {name} does not load. {why}")
    for feature in features:
        if isinstance(feature, Broken):
            report.say("FAIL", f"The installed feature {feature.name} does not load. {feature.why}")
    references = [reference for agent in config.agents.values() for reference in agent.tools or ()]
    names |= {*plugins, *(reference.name for reference in references if reference.kind == "agent")}
    report.say("ok", f"There are {len(names)}, {len(plugins)} of them from plugins.")
    unmatched = [("A gate rule", rule.tool) for rule in config.gate if not any(matches(rule, name) for name in names)]
    listed = (each.name for each in references if "*" not in each.name)
    unmatched += [("An agent's tools list", name) for name in listed if name not in names]
    for where, pattern in unmatched:
        may_be_remote = config.mcp and pattern.lower().startswith(("mcp", "*"))  # known only once it is connected
        if not may_be_remote:
            guess = nearest(pattern, sorted(names))
            remedy = f"Did you mean {guess!r}?" if guess else f"The tools are {', '.join(sorted(names))}."
            report.say("FAIL", f"{where} names {pattern!r}, which matches no tool. {remedy}")


def _extras(config: Config, report: Report) -> None:
    if not (missing := [name for name, installed in extras().items() if not installed]):
        report.say("ok", "All are installed.")
    elif "a2a" in missing and any(agent.a2a for agent in config.agents.values()):
        report.say("FAIL", f"Serving an agent needs the `a2a` extra. Run: {install_command('a2a')}")
    else:
        for name in missing:
            report.say("note", f"`{name}` is not installed. If you want it, run: {install_command(name)}")
