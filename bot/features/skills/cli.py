"""`cardloop skills`. A running bot notices what these commands change."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from bot.kit.cli import config_option

if TYPE_CHECKING:
    from bot.features.skills.library import Library
    from bot.features.skills.skill import Skill


@click.group()
def skills() -> None:
    """Install, list and check skills."""


@skills.command()
@config_option
@click.argument("source", metavar="PATH|GIT_URL")
@click.option("--only", multiple=True, metavar="NAME", help="Install just this skill. May be repeated.")
@click.option("--replace", is_flag=True, help="Overwrite an installed skill of the same name.")
def add(config_file: Path | None, source: str, only: tuple[str, ...], replace: bool) -> None:
    """Install the skills in a file, folder or git repository. Nothing in them is run."""
    from bot.features.skills import installing

    library, refusals = _library(config_file), []
    for outcome in installing.add(library, source, only, replace):
        if isinstance(outcome, str):
            refusals.append(outcome)
            continue
        click.echo(f"Installed {_report(library, outcome.skill)}")
        if other := outcome.clashed_with:
            click.echo(f"  renamed from {other.name}, because the {other.scope} skill of that name stays as it is.")
    _fail_for(refusals)


@skills.command("list")
@config_option
def list_(config_file: Path | None) -> None:
    """List the skills, why any cannot run here, and the files that are broken or shadowed."""
    catalogue = _library(config_file).scan()
    for name, skill in catalogue.skills.items():
        click.echo(f"{name} ({skill.scope}{', off' if name in catalogue.disabled else ''}): {skill.description}")
        if needs := catalogue.unmet.get(name):
            click.echo(f"  cannot run here: it {needs.explain()}.")
    for problem in catalogue.problems:
        click.echo(f"Not loaded: {problem}")


@skills.command()
@config_option
@click.argument("path", required=False, type=click.Path(exists=True, path_type=Path))
def check(config_file: Path | None, path: Path | None) -> None:
    """Show how the installed skills, or those at PATH, are read. Fails if one is broken or shadowed."""
    from bot.features.skills import installing
    from bot.features.skills.skill import BrokenSkill

    library = _library(config_file)
    if path is None:
        catalogue = library.scan()
        loaded, problems = list(catalogue.skills.values()), list(catalogue.problems)
    else:
        found, loaded = installing.candidates(path.resolve()), []
        problems = [] if found else [f"There is no SKILL.md in {path}."]
        for each in found:
            try:
                loaded.append(each.load())
            except BrokenSkill as why:
                problems.append(f"{each.file}: {why}")
    for skill in loaded:
        click.echo(_report(library, skill))
    _fail_for(problems)


def _library(config_file: Path | None) -> "Library":
    from bot import load_config
    from bot.features.skills.library import Library

    return Library(load_config(config_file))


def _report(library: "Library", skill: "Skill") -> str:
    how = f"{'subagent' if skill.isolated else 'inline'}; tools: {', '.join(skill.allowed_tools) or 'all'}"
    unmet = [f"it cannot run here: it {needs.explain()}." for needs in library.unmet([skill]).values()]
    return "\n  warning: ".join([f"{skill.name} ({how}): {skill.description}", *unmet, *skill.warnings])


def _fail_for(problems: list[str]) -> None:
    if problems:
        raise click.ClickException("\n".join(problems))


COMMANDS: list[click.Command] = [skills]
