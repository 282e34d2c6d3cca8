"""One call of a plugin: its arguments, its private copy of a file, its environment and its process."""

import asyncio
import json
import os
import shutil
import sys
import tempfile
from contextlib import AbstractAsyncContextManager, nullcontext
from itertools import islice
from pathlib import Path

from bot import Catalog, Config, Context, Json, ModelChoice, Service, ToolError
from bot.features.plugins import metering
from bot.features.plugins.discovery import Manifest, Plugin
from bot.features.workspace import Workspace, WorkspaceConfig, in_thread
from bot.kit import processes
from bot.kit.processes import ProgramConfig
from bot.kit.secrets import protect
from bot.kit.text import clip

ONCE_SECONDS = 30
SPLIT_SECONDS = 60
MAX_FILE_BYTES = 50 << 20
MAX_ARGV_BYTES = 120_000  # Linux refuses an argument of 128 KiB
_VISION_PREFIXES = {"ocr": ("OCR", "VISION"), "describe": ("VISION",), "generate": ("IMAGE", "VISION")}


def scratch_folder(config: Config) -> Path:
    """The folder for the calls' copies of files. It is out of every job's reach, and emptied at each start."""
    return config.data_dir / "plugin-files"


async def call(ctx: Context, plugin: Plugin, arguments: Json, output: processes.Output) -> str:
    """Run the plugin's script and return what it printed. Raises `ToolError` if it fails."""
    manifest, config = plugin.manifest, ctx.host.config
    workspace, env = Workspace(config, ctx.conversation), processes.environment(plugin.settings)
    meter: AbstractAsyncContextManager[list[int]] = nullcontext([])
    choice: list[str] = []
    if plugin.bundled and plugin.id == "vision":
        if metering.is_spent(ctx):
            raise ToolError(metering.SPENT)
        model, variables = _vision_environment(ctx, plugin.settings, arguments["mode"])
        env, meter = env | variables, metering.metered(ctx, model)
        choice = [arguments["mode"], str(int(arguments.get("page", 1)))]
    seconds = plugin.settings.timeout or manifest.timeout or (ONCE_SECONDS if manifest.lifetime == "once" else None)
    await in_thread(Workspace.create, workspace)
    scratch_folder(config).mkdir(mode=0o700, exist_ok=True)
    scratch, note = Path(tempfile.mkdtemp(dir=scratch_folder(config))), ""
    try:
        if path := arguments.get("file_path"):
            if not isinstance(path, str) or not WorkspaceConfig.of(ctx.agent).enabled:
                raise ToolError("file_path must name one file in the workspace, and the workspace must be enabled.")
            copy = await in_thread(_copy, workspace, path, scratch / "file")
            arguments = arguments | {"file_path": str(copy)}
            if manifest.preprocess == "pdf_split" and copy.suffix.lower() == ".pdf":
                added, note = await _split(copy, scratch / "pages", choice)
                arguments |= added
        argv, stdin = encode(manifest, arguments)
        command = [*plugin.command, *argv]
        async with meter as channels:
            env |= {"METER_FDS": " ".join(map(str, channels))} if channels else {}
            done = await processes.run(
                command,
                seconds=seconds,
                stdin=stdin,
                cwd=workspace.path,
                env=env,
                output=output,
                pass_fds=channels,
                kill="tree",
            )
    finally:
        await asyncio.to_thread(shutil.rmtree, scratch, ignore_errors=True)
    text = f"{note}\n{output}" if note else str(output)
    if done.failure:
        raise ToolError(f"{manifest.name} {done.failure}.\n{text}".rstrip())
    return text or "It finished, and printed nothing."


def _copy(workspace: Workspace, path: str, folder: Path) -> Path:
    with workspace.open(path) as original:
        content = original.read(MAX_FILE_BYTES + 1)
    if len(content) > MAX_FILE_BYTES:
        raise ToolError(f"A plugin takes files of up to {MAX_FILE_BYTES >> 20} MB. Give it a part of this one.")
    folder.mkdir()
    (copy := folder / workspace.parts(path)[-1]).write_bytes(content)
    return copy


async def _split(pdf: Path, pages: Path, choice: list[str]) -> tuple[Json, str]:
    """Render a PDF's pages. Returns the argument to add, unless it failed, and what the model should be told."""
    await asyncio.to_thread(pages.mkdir)
    command = [sys.executable, "-P", str(Path(__file__).with_name("pdf_pages.py")), str(pdf), str(pages), *choice]
    env, output = processes.environment(ProgramConfig()), processes.Output()
    done = await processes.run(command, seconds=SPLIT_SECONDS, cwd=pages, env=env, output=output, kill="tree")
    if done.failure:
        return {}, f"Splitting the PDF into pages {done.failure}. {output}"
    return {"pages_dir": str(pages)}, str(output)


def _vision_environment(ctx: Context, settings: ProgramConfig, mode: str) -> tuple[ModelChoice, dict[str, str]]:
    """Tell the bundled vision plugin which model to ask. No other plugin is ever given the agent's key."""
    prefix, (url, key, model) = _vision_settings(settings, mode)
    if url:  # the agent's key goes only to the agent's own provider
        service = Service("vision", url, key)
    elif key:
        raise ToolError(f"{prefix}_API_KEY is set without {prefix}_API_BASE_URL. The bot's owner must set both.")
    elif ctx.model.is_embedded:
        raise ToolError(f"The embedded model cannot see or draw. The bot's owner can set {prefix}_API_BASE_URL.")
    else:
        service = Catalog(ctx.host.config).service(ctx.model.provider)
    protect(service.key or "")
    return ModelChoice("vision" if url else ctx.model.provider, model or ctx.model.model), {
        "API_URL": service.url("/images/generations" if mode == "generate" else "/chat/completions"),
        "API_KEY": service.key or "",
        "API_MODEL": model or ctx.model.model,
        "API_PROXY": service.route() or "",
        "API_SETTING": f"{prefix}_API_MODEL",
        "DEFAULT_PROMPT": "" if mode == "generate" else ctx.host.prompts.get(f"vision-{mode}.md"),
    }


def _vision_settings(settings: ProgramConfig, mode: str) -> tuple[str, list[str]]:
    for prefix in _VISION_PREFIXES[mode]:
        names = [f"{prefix}_API_{part}" for part in ("BASE_URL", "KEY", "MODEL")]
        if any(values := [(settings.env.get(name) or os.environ.get(name, "")).strip() for name in names]):
            return prefix, values
    return _VISION_PREFIXES[mode][0], values


def validate_arguments(manifest: Manifest, arguments: Json) -> Json:
    """Check a call against the plugin's schema, and return the arguments that the script is to get."""
    from jsonschema import Draft202012Validator, validators
    from referencing import Registry
    from referencing.exceptions import Unresolvable

    schema = manifest.parameters
    required = schema.get("required", ())
    # Only the bot may say where pages are: the script trusts that path.
    given = {k: v for k, v in arguments.items() if (v is not None or k in required) and k != "pages_dir"}
    # With a registry of its own, jsonschema fetches no $ref.
    validator = validators.validator_for(schema, Draft202012Validator)(schema, registry=Registry())
    try:
        faults = [f"{fault.json_path}: {clip(fault.message, 200)}" for fault in islice(validator.iter_errors(given), 8)]
    except Unresolvable as error:
        raise ToolError(f"Its schema refers to {error.ref}, which is not in it. Its owner must mend that.") from None
    if faults:
        raise ToolError(f"Invalid arguments. {'; '.join(faults)}. Correct the call.")
    encode(manifest, given)
    return given


def encode(manifest: Manifest, arguments: Json) -> tuple[list[str], bytes]:
    """The script's command-line arguments and its standard input."""
    spec = manifest.arg_spec
    if manifest.arg_mode == "stdin":
        return [], _text(arguments).encode()
    if spec.style == "json":
        argv = [f"--args={_text(arguments)}"]
    elif unknown := arguments.keys() - set(manifest.declared):
        raise ToolError(f"It has no argument named {clip(min(unknown), 80)!r}. Correct the call.")
    else:
        order = spec.order if spec.style == "positional" and spec.order else (*spec.order, *manifest.declared)
        names = [name for name in dict.fromkeys([*order, "pages_dir"]) if arguments.get(name) is not None]
        if spec.style == "positional":
            argv = [_value(name, arguments[name]) for name in names]
        else:
            flags = {name: spec.flags.get(name, spec.prefix + name) for name in names}
            argv = [word for name in names for word in _flag(flags[name], name, arguments[name])]
    if "\0" in (whole := "".join(argv)) or len(whole.encode()) > MAX_ARGV_BYTES:
        raise ToolError(f"Its arguments may have {MAX_ARGV_BYTES:,} bytes, and no NUL character. Correct the call.")
    return argv, b""


def _flag(flag: str, name: str, value: object) -> list[str]:
    if isinstance(value, bool):
        return [flag] if value else []
    if flag.startswith("--") and _looks_like_an_option(value):
        return [f"{flag}={value}"]
    return [flag, _value(name, value)]


def _value(name: str, value: object) -> str:
    if _looks_like_an_option(value):
        raise ToolError(f"{name} cannot start with '-', because the script would take it for an option. Reword it.")
    return _text(value)


def _looks_like_an_option(value: object) -> bool:
    return isinstance(value, str) and value.startswith("-")


def _text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
