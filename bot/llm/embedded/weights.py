"""Turns a model's name into a GGUF file on this machine."""

import asyncio
import sys
from importlib.util import find_spec
from pathlib import Path

from platformdirs import user_cache_path

from bot.core.errors import ConfigError
from bot.kit.extras import install_command
from bot.kit.secrets import redact_diagnostic
from bot.kit.text import clip

DEFAULT_MODEL = "SmolLM2-360M-Instruct"
SOURCE = "HuggingFaceTB/SmolLM2-360M-Instruct@a10cc1512eabd3dde888204e902eca88bddb4951"


def program(name: str) -> list[str]:
    """The command for one of this folder's programs. With -P, no file beside it can pose as a library."""
    return [sys.executable, "-P", str(Path(__file__).with_name(name))]


def is_default(model: str) -> bool:
    return model.lower() == DEFAULT_MODEL.lower()


async def model_file(model: str, folder: Path = Path()) -> Path:
    """A relative path starts at `folder`."""
    _require_extra()
    if not is_default(model):
        return _own_file(model, folder)
    if not (file := _default_file()).exists():
        await _install(file)
    return file


def needs_download(model: str) -> bool:
    _require_extra()
    return is_default(model) and not _default_file().exists()


def _default_file() -> Path:
    return user_cache_path("cardloop") / "models" / f"{DEFAULT_MODEL}-Q8_0.gguf"


def _require_extra() -> None:
    if not all(find_spec(module) for module in ("xllamacpp", "gguf", "huggingface_hub")):
        raise ConfigError(
            "The embedded model needs the `local` extra, which is not installed. Set an API key such as "
            f"DEEPSEEK_API_KEY to use a hosted model, or run: {install_command('local')}"
        )


def _own_file(model: str, folder: Path) -> Path:
    file = (folder / Path(model).expanduser()).absolute()
    remedy = f"With `provider: embedded`, set `model` to the path of a GGUF file, or to {DEFAULT_MODEL}."
    try:
        with file.open("rb") as stream:
            magic = stream.read(4)
    except OSError as error:
        raise ConfigError(f"Cannot read the model {file}: {error.strerror}. {remedy}") from None
    if magic != b"GGUF":
        raise ConfigError(f"{file} is not a GGUF file. {remedy}")
    return file


async def _install(file: Path) -> None:
    process = await asyncio.create_subprocess_exec(
        *program("convert.py"), SOURCE, file, stdin=asyncio.subprocess.DEVNULL, stdout=asyncio.subprocess.PIPE
    )
    try:
        output, _ = await process.communicate()
    finally:
        if process.returncode is None:
            process.kill()
            await process.wait()
    if process.returncode:
        cause = " ".join(output.decode(errors="replace").split()) or f"exit status {process.returncode}"
        raise ConfigError(
            f"Could not fetch the embedded model ({clip(redact_diagnostic(cause), 300)}). It needs a connection to "
            f"huggingface.co, or to a mirror named in HF_ENDPOINT, and 1.2 GB free in {file.parent}. "
            "Check those and try again, or set an API key such as DEEPSEEK_API_KEY to use a hosted model."
        )
