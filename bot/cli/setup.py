"""`cardloop init`. Nothing is written until every answer is in and has been tried."""

import asyncio
import os
import shlex
import shutil
import sys
from collections.abc import Callable, Coroutine
from dataclasses import dataclass, field
from importlib.metadata import entry_points
from importlib.resources import files
from pathlib import Path
from typing import Any

import click
import yaml
from dotenv import dotenv_values, set_key

from bot.cli.probes import probe_model, probe_platform, small_window
from bot.core.config import DATABASE_NAME, Config
from bot.core.config_file import default_data_dir, find_config, load_environment
from bot.core.errors import CardloopError
from bot.core.model import EMBEDDED
from bot.kit.logs import silence_logging
from bot.kit.secrets import read_secret, redact_diagnostic
from bot.kit.settings import validate
from bot.kit.text import nearest
from bot.llm.catalog import Catalog
from bot.llm.presets import PLAIN, PRESETS
from bot.loading import config_model, load_config
from bot.runtime.gateway import load_adapter

TERMINAL = "terminal"
LAUNCHER = "CARDLOOP_LAUNCHER"  # `scripts/start` puts its own path in this variable
# For each platform, the key that names its secret, and what that is. A second one is used if --set gives it.
SECRETS = {
    "matrix": [("password_env", "the password of the bot's account"), ("token_env", "the account's access token")],
    "telegram": [("token_env", "the bot's token from @BotFather")],
    "wecom": [("secret_env", "the Secret from the bot's page in the admin console")],
}
PROVIDERS = [*PRESETS, EMBEDDED]
QR_LOGIN_PLATFORMS = ("wechat",)  # their first real call is the QR login, which needs the configuration
COMMENTS = {
    "data_dir": "The database, workspaces, skills and plugins. `cardloop backup FILE` copies the database.",
    "provider": "Who serves the model. Keys and tokens are in .env, beside this file.",
    "adapters": "The platforms that `cardloop run` serves.",
    "access": "With pairing, a stranger gets a code for an owner to /allow. The others are allowlist and open.",
}


def _program() -> str:
    """What to type to run this command again."""
    if launcher := os.environ.get(LAUNCHER):
        return shlex.quote(launcher)
    is_off_path = Path(sys.argv[0]).name == "cardloop" and not shutil.which("cardloop")
    return shlex.quote(sys.argv[0]) if is_off_path else "cardloop"


@dataclass
class Setup:
    config_file: Path
    platform: str | None
    settings: tuple[str, ...]
    provider: str | None
    model: str | None
    api_endpoint: str | None
    owner: str | None
    no_input: bool
    no_check: bool
    force: bool
    _document: dict[str, Any] = field(default_factory=dict)
    _answers: dict[str, str] = field(default_factory=dict)
    _secrets: dict[str, str] = field(default_factory=dict, repr=False)
    _relay: dict[str, str] = field(default_factory=dict, repr=False)

    def run(self) -> None:
        silence_logging()
        self.no_input |= not sys.stdin.isatty()
        self.config_file = self.config_file.expanduser().absolute()
        self._env_file = self.config_file.with_name(".env")
        if self.config_file.exists():
            self._confirm_replacing(str(self.config_file))
        self._exported = dict(os.environ)
        load_environment(self._env_file)
        access = {"policy": "pairing"} | ({"owners": [self.owner]} if self.owner else {})
        validate(config_model(), {"access": access}, self.config_file.parent, source="--owner")  # before any question
        self._document = {"data_dir": self._data_dir()}
        self._until_it_works(self._choose_platform)
        self._until_it_works(self._choose_model)
        self._document["access"] = access
        self._write()
        is_found = (found := find_config(None)) is not None and found.samefile(self.config_file)
        option = "" if is_found else f" --config {shlex.quote(str(self.config_file))}"
        steps = [f"login {name}" for name in self._document.get("adapters", ()) if name in QR_LOGIN_PLATFORMS]
        steps.append("run" if "adapters" in self._document else "chat")
        click.echo("Next: " + ", then ".join(f"{_program()} {step}{option}" for step in steps))

    def _data_dir(self) -> str:
        """Where the bot has kept its data until now, so that setting it up again does not look like amnesia."""
        try:
            earlier = load_config(self.config_file).data_dir if self.config_file.exists() else default_data_dir()
        except CardloopError:
            return "data"
        is_usual = earlier == self.config_file.parent / "data"
        return str(earlier) if not is_usual and (earlier / DATABASE_NAME).exists() else "data"

    def _until_it_works(self, choose: Callable[[bool], None]) -> None:
        again, accepted = False, dict(self._secrets)
        while True:
            try:
                return choose(again)
            except CardloopError as error:
                if self.no_input:
                    raise CardloopError(f"{error}\nNothing was written.") from None
                self._secrets = dict(accepted)  # the next answer may not need the secret that has just failed
                click.secho(redact_diagnostic(str(error)), fg="red")
                again = click.confirm("Answer again?", default=True, abort=True)

    def _choose_platform(self, again: bool) -> None:
        adapters = entry_points(group="cardloop.adapters")
        names = [*sorted(adapters.names), TERMINAL]
        name = self._ask(f"Platform ({', '.join(names)})", "--platform", self.platform, "telegram", again).lower()
        self._document.pop("adapters", None)
        if name == TERMINAL and self.settings:
            raise click.UsageError("The terminal has no keys. Leave out --set, or choose another --platform.")
        if name == TERMINAL:
            return
        if name not in names:
            raise CardloopError(f"There is no platform {name!r}. Choose one of {', '.join(names)}.")
        if not all("=" in setting for setting in self.settings):
            raise click.UsageError("--set takes KEY=VALUE, such as bot_id=B.")
        section = dict(setting.split("=", 1) for setting in self.settings)
        for key, described in adapters[name].load().Config.model_fields.items():
            if described.is_required():
                question = f"{key} ({described.description})" if described.description else key
                section[key] = self._ask(question, f"--set {key}=VALUE", section.get(key), None, again)
        self._document["adapters"] = {name: section}
        _, read = load_adapter(config := self._config(), name)
        if name in SECRETS:
            key, what = next((each for each in SECRETS[name] if each[0] in section), SECRETS[name][0])
            self._ask_secret(getattr(read, key), what, again)
        if name not in QR_LOGIN_PLATFORMS:
            self._try(name, lambda: probe_platform(config, name))

    def _choose_model(self, again: bool) -> None:
        name, endpoint = self._ask_provider(again)
        preset, section = PRESETS.get(name, PLAIN), {"api_endpoint": endpoint} if endpoint else {}
        is_other = name not in PROVIDERS
        self._relay = {}
        if not section and (relay := preset.endpoint_in_environment()):
            # Kept beside the key, or a start from another shell would send the relay's key to the vendor.
            self._relay = {relay[0]: os.environ[relay[0]].strip()}
            click.echo(f"Using {relay[0]}, which is set already, as the address of {name}.")
        if preset.key_variable:
            self._ask_secret(preset.key_variable, f"the key for {name}", again)
        elif is_other and self._ask_secret("MODEL_API_KEY", "its key, if it needs one", again, required=False):
            section["api_key_env"] = "MODEL_API_KEY"
        model = self.model
        if name != EMBEDDED:
            model = self._ask(f"Model at {name}", "--model", model, preset.default_model, again)
        self._document |= {"provider": name, "model": model, "providers": {name: section} if section else None}
        choice = Catalog(config := self._config()).default
        if name == EMBEDDED and LAUNCHER in os.environ:  # it installs the engine once the configuration needs it
            click.echo("The embedded model, which is good only for a demo, will be set up at the first start.")
            return
        self._try(str(choice), lambda: probe_model(config, choice))
        if not self.no_check and (warning := asyncio.run(small_window(config, choice))):
            click.secho(warning, fg="yellow")

    def _ask_provider(self, again: bool) -> tuple[str, str | None]:
        """Ask for the provider's name, and for its address unless it is a well-known one."""
        with_key = (
            name for name, preset in PRESETS.items() if preset.key_variable and read_secret(preset.key_variable)
        )
        which = f"Provider ({', '.join(PROVIDERS)}, or any name for another server)"
        name = self._ask(which, "--provider", self.provider, next(with_key, None), again).lower()
        if name in PROVIDERS and not self.api_endpoint:
            return name, None
        where = f"Base URL of {name}"
        if self.api_endpoint or where in self._answers:
            return name, self._ask(where, "--api-endpoint", self.api_endpoint, None, again)
        guess = nearest(name, PROVIDERS)
        click.echo(f"{name} is not a well-known provider." + (f" Did you mean {guess}?" if guess else ""))
        if self.no_input:
            raise CardloopError("Correct --provider, or give its address with --api-endpoint.")
        question = f"{where}, such as https://llm.example.com/v1 (Enter to choose another provider)"
        if endpoint := click.prompt(question, "", show_default=False).strip():
            self._answers[where] = endpoint
            return name, endpoint
        self._answers[which] = guess or name
        return self._ask_provider(again=True)

    def _ask(self, question: str, flag: str, given: str | None, default: str | None, again: bool) -> str:
        if not self.no_input and (again or not given):
            self._answers[question] = click.prompt(question, self._answers.get(question, given or default)).strip()
            return self._answers[question]
        if answer := given or default:
            return answer.strip()
        raise CardloopError(f"Give {flag}, or run this in a terminal to be asked.")

    def _ask_secret(self, variable: str, what: str, again: bool, required: bool = True) -> bool:
        known = read_secret(variable)
        if not self.no_input and (again or not known):
            question = f"Paste {what} (hidden{'; Enter keeps the last one' if known else ''})"
            typed = click.prompt(question, default=known or "", hide_input=True, show_default=False)
            os.environ[variable] = typed
        elif known:
            click.echo(f"Using {variable}, which is set already.")
        if secret := read_secret(variable):
            self._secrets[variable] = secret
        elif required:
            raise CardloopError(f"{variable} is not set. Put {what} in that environment variable.")
        return secret is not None

    def _try(self, what: str, trial: Callable[[], Coroutine[Any, Any, str | None]]) -> None:
        if self.no_check:
            return
        click.echo(f"Trying {what}…")
        try:
            click.secho(asyncio.run(trial()) or "It cannot be tried now.", fg="green")
        except CardloopError as error:
            hint = "To write the configuration anyway and mend it there, add --no-check."
            raise CardloopError(f"{error}\n{hint}") from None

    def _config(self) -> Config:
        return validate(config_model(), self._document, self.config_file.parent, source="The set-up")

    def _confirm_replacing(self, what: str) -> None:
        if self.force:
            return
        if self.no_input:
            raise CardloopError(f"{what} exists already, and nothing was written. Add --force to replace it.")
        click.confirm(f"{what} exists already. Replace it?", abort=True)

    def _write(self) -> None:
        stored = dotenv_values(self._env_file, encoding="utf-8-sig", interpolate=False)
        wanted = self._relay | self._secrets
        changed = {variable: value for variable, value in wanted.items() if stored.get(variable) != value}
        for variable in filter(stored.get, changed):
            self._confirm_replacing(f"Another {variable} in {self._env_file}")
        try:
            self.config_file.parent.mkdir(parents=True, exist_ok=True)
            self._env_file.touch(0o600)
            self._env_file.chmod(0o600)
            for variable, secret in changed.items():
                set_key(self._env_file.resolve(), variable, secret)
            self.config_file.write_text(self._as_yaml(), "utf-8")
        except OSError as error:
            raise CardloopError(f"Cannot write {error.filename}: {error.strerror}. Give another --config.") from None
        click.echo(f"Wrote {self.config_file} and {self._env_file}.")
        for variable, secret in self._secrets.items():
            if self._exported.get(variable, secret).strip() != secret:
                click.echo(f"This shell has another {variable}, which wins over .env. Run: unset {variable}")

    def _as_yaml(self) -> str:
        text = f"# yaml-language-server: $schema={files('bot') / 'resources' / 'cardloop.schema.json'}\n"
        text += "# After a change, `cardloop doctor` checks this file, and a restart applies it.\n"
        for key, value in self._document.items():
            if value is not None:
                text += f"\n# {COMMENTS[key]}\n" if key in COMMENTS else ""
                text += yaml.safe_dump({key: value}, allow_unicode=True, sort_keys=False)
        return text
