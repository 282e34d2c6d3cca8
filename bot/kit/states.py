"""The owner's switches, which plugins and skills share: `<data_dir>/plugins/.plugin_states.json`."""

import json

from bot.core.config import Config

STATES_FILE = ".plugin_states.json"


def normalise(name: str) -> str:
    """The form in which names are compared: lower case, with hyphens for spaces."""
    return "-".join(name.lower().split())


def read_states(config: Config) -> tuple[frozenset[str], str | None]:
    """The disabled names, normalised, and what is wrong with the file. A missing or corrupt one disables nothing."""
    remedy = 'Write it as {"name": {"enabled": false}}.'
    try:
        states = json.loads((config.data_dir / "plugins" / STATES_FILE).read_bytes())
    except FileNotFoundError:
        return frozenset(), None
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
