"""The owner's switches, which plugins and skills share: `<data_dir>/plugins/.plugin_states.json`."""

import json
from functools import lru_cache
from pathlib import Path

from bot.core.config import Config


def normalise(name: str) -> str:
    """The form in which names are compared: lower case, with hyphens for spaces."""
    return "-".join(name.lower().split())


def states_file(config: Config) -> Path:
    return config.data_dir / "plugins" / ".plugin_states.json"


def disabled_ids(config: Config) -> frozenset[str]:
    """Normalised names of what is switched off. Costs one `stat` while the file is unchanged."""
    return read_states(config)[0]


def read_states(config: Config) -> tuple[frozenset[str], str | None]:
    """The disabled names, and what is wrong with the file. A missing or corrupt one disables nothing."""
    file = states_file(config)
    try:
        status = file.stat()
    except OSError:
        return frozenset(), None
    return _read(file, (status.st_ino, status.st_ctime_ns, status.st_size))


@lru_cache(maxsize=8)
def _read(file: Path, version: object) -> tuple[frozenset[str], str | None]:
    remedy = 'Write it as {"name": {"enabled": false}}.'
    try:
        states = json.loads(file.read_bytes())
    except (OSError, ValueError, RecursionError) as error:
        return frozenset(), f"it disables nothing, because it cannot be read as JSON ({error}). {remedy}"
    if not isinstance(states, dict):
        return frozenset(), f"it disables nothing, because it is not a JSON object. {remedy}"
    switches = {
        normalise(name): state.get("enabled", True) if isinstance(state, dict) else None
        for name, state in states.items()
        if name != "_config"
    }
    unclear = ", ".join(name for name, enabled in switches.items() if not isinstance(enabled, bool))
    disabled = frozenset(name for name, enabled in switches.items() if enabled is False)
    return disabled, f"the entry for {unclear} is ignored. {remedy}" if unclear else None
