"""Tells the bundled vision plugin which model to ask. No other plugin is ever given the agent's key."""

import os

from bot import Catalog, Context, Service, ToolError
from bot.kit.processes import ProgramConfig
from bot.kit.secrets import protect

_PREFIXES = {"ocr": ("OCR", "VISION"), "describe": ("VISION",), "generate": ("IMAGE", "VISION")}


def environment(ctx: Context, settings: ProgramConfig, mode: str) -> dict[str, str]:
    prefix, (url, key, model) = _chosen(settings, mode)
    if url:  # the agent's key goes only to the agent's own provider
        service = Service("vision", url, key)
    elif key:
        raise ToolError(f"{prefix}_API_KEY is set without {prefix}_API_BASE_URL. The bot's owner must set both.")
    elif ctx.model.is_embedded:
        raise ToolError(f"The embedded model cannot see or draw. The bot's owner can set {prefix}_API_BASE_URL.")
    else:
        service = Catalog(ctx.host.config).service(ctx.model.provider)
    protect(service.key or "")
    return {
        "API_URL": service.url("/images/generations" if mode == "generate" else "/chat/completions"),
        "API_KEY": service.key or "",
        "API_MODEL": model or ctx.model.model,
        "API_PROXY": service.route() or "",
        "API_SETTING": f"{prefix}_API_MODEL",
        "DEFAULT_PROMPT": "" if mode == "generate" else ctx.host.prompts.get(f"vision-{mode}.md"),
    }


def _chosen(settings: ProgramConfig, mode: str) -> tuple[str, list[str]]:
    for prefix in _PREFIXES[mode]:
        names = [f"{prefix}_API_{part}" for part in ("BASE_URL", "KEY", "MODEL")]
        if any(values := [(settings.env.get(name) or os.environ.get(name, "")).strip() for name in names]):
            return prefix, values
    return _PREFIXES[mode][0], values
