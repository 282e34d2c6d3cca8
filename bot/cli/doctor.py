"""What `cardloop doctor` checks. It repairs and migrates nothing, so it may run beside the bot."""

import os
import shlex
import shutil
import sqlite3
from collections import defaultdict
from collections.abc import Awaitable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

import click

from bot.agent.registry import description_files
from bot.cli.probes import probe_model, probe_platform, small_window
from bot.core.config import Config
from bot.core.config_file import find_config
from bot.core.errors import CardloopError
from bot.core.feature import Finding
from bot.kit.extras import extras, install_command
from bot.kit.logs import silence_logging
from bot.kit.secrets import redact_diagnostic
from bot.kit.text import nearest
from bot.llm.catalog import Catalog
from bot.loading import REMEDY, bundled_features, installed_features, load_config
from bot.store import backup, schema
from bot.store.database import check_sqlite

MIN_FREE_BYTES = 100_000_000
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
        """Put the findings inside under `subject`. A check that raises has failed, and the others go on."""
        self._subject = subject
        try:
            yield
        except CardloopError as error:
            self.say("FAIL", str(error))
        except OSError as error:
            self.say("FAIL", f"{error}. Run this as the bot's user, and check that path.")

    async def probe(self, call: Awaitable[str | None]) -> None:
        if found := await call:
            self.say("ok", found)
        else:
            self.say("note", "Its settings are valid. No call was made: it has no trial, or the running bot uses it.")


async def run_checks(config_file: Path | None) -> int:
    """Run every check, and return the number of failures."""
    silence_logging()
    config, report = load_config(config_file), Report()
    with report.on("configuration"):
        source = f"{file.absolute()} is valid" if (file := find_config(config_file)) else "There is no file"
        report.say("ok" if file else "note", f"{source}. The data is in {config.data_dir}.")
    for name in _prompt_files(config):
        with report.on("prompts"):
            config.prompts().read(name)
    checks = {
        "access": _access,
        "SQLite": _sqlite,
        "database": _database,
        "disk": _disk,
        "file modes": _modes,
        "features": _features,
        "extras": _extras,
    }
    for subject, check in checks.items():
        with report.on(subject):
            check(config, report)
    for name in config.adapters:
        with report.on(name):
            await report.probe(probe_platform(config, name))
    with report.on("model"):
        catalog = Catalog(config)
        own = [catalog.resolve(agent.model, agent.provider) for agent in config.agents.values()]
        for choice in dict.fromkeys([*catalog.listed.values(), *own]):
            with report.on("model"):
                await report.probe(probe_model(config, choice))
                if warning := await small_window(config, choice):
                    report.say("warn", warning)
    return report.failures


def _prompt_files(config: Config) -> list[str]:
    """The prompts that the configuration names, and those that replace a packaged one."""
    names = [name for agent in config.agents.values() for name in agent.system_prompt.files]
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


def _sqlite(config: Config, report: Report) -> None:
    check_sqlite()
    report.say("ok", f"Version {sqlite3.sqlite_version} has all that the bot needs.")


def _database(config: Config, report: Report) -> None:
    if not (file := config.database).exists():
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
    free, file = shutil.disk_usage(folder).free, config.database
    room = f"{free / 1e6:,.0f} MB are free in {folder}."
    if not (folder.is_dir() and os.access(folder, os.W_OK)):
        report.say("FAIL", f"{folder} is not a folder that this user can write in. Change its owner, or data_dir.")
    elif free < MIN_FREE_BYTES:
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


def _features(config: Config, report: Report) -> None:
    """Print what the features find, each finding once and each subject's together. Then check their tools."""
    findings: list[Finding] = []
    offered_by: defaultdict[str, list[str]] = defaultdict(list)
    for feature in (*bundled_features(config), *installed_features(config)):
        with report.on(feature.name):
            try:
                for name in feature.tool_names(config):
                    offered_by[name].append(feature.name)
                findings.extend(feature.check(config))
            except (CardloopError, OSError):
                raise
            except Exception as error:  # a fault in an installed package must not end the other checks
                report.say("FAIL", f"Its check failed ({type(error).__name__}: {error}). {REMEDY}")
    for finding in sorted(dict.fromkeys(findings), key=lambda finding: finding.subject):
        with report.on(finding.subject):
            report.say(finding.verdict, finding.text)
    with report.on("tools"):
        _tools(config, offered_by, report)


def _tools(config: Config, offered_by: Mapping[str, Sequence[str]], report: Report) -> None:
    """Check that no two tools share a name, and that every name in the configuration matches a tool.

    `offered_by` has, for each tool's name, the features that offer it.
    """
    names, patterns = {name for name in offered_by if "*" not in name}, [name for name in offered_by if "*" in name]
    for name in sorted(name for name in names if len(offered_by[name]) > 1):
        owners = " and ".join(offered_by[name])
        report.say("FAIL", f"The features {owners} each have a tool named {name!r}. Rename the one that you added.")
    report.say("ok", f"{len(names)} are available.")
    unmatched = [("A gate rule", rule.tool) for rule in config.gate if not any(map(rule.matches, names))]
    listed = (each.name for agent in config.agents.values() for each in agent.tools or () if "*" not in each.name)
    unmatched += [("An agent's tools list", name) for name in listed if name not in names]
    for where, pattern in unmatched:
        # Some tools are known only once their server is connected.
        if not any(pattern.lower().startswith((each.removesuffix("*"), "*")) for each in patterns):
            guess = nearest(pattern, sorted(names))
            remedy = f"Did you mean {guess!r}?" if guess else f"The tools are {', '.join(sorted(names))}."
            report.say("FAIL", f"{where} names {pattern!r}, which matches no tool. {remedy}")


def _extras(config: Config, report: Report) -> None:
    if not (missing := [name for name, installed in extras().items() if not installed]):
        report.say("ok", "All are installed.")
    else:
        for name in missing:
            report.say("note", f"`{name}` is not installed. If you want it, run: {install_command(name)}")
