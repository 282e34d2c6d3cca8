"""HTML plugins on disk: those that are installed, and the drafts in workspaces. All of it blocks."""

import hashlib
import ipaddress
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, ValidationError

from bot import CardloopError, Config, Conversation, Refused
from bot.features.plugins import BUNDLED
from bot.features.workspace import Missing, Workspace
from bot.features.workspace import root as workspaces_root
from bot.kit.settings import Section
from bot.kit.states import normalise, read_states

PAGE, MANIFEST = "index.html", "manifest.json"
MAX_FILE_BYTES = 2 * 2**20
MAX_DRAFTS = 100
DRAFT_ID = r"^[a-z0-9][a-z0-9_-]{0,63}$"


def _loopback_url(url: str) -> str:
    """Require a URL on this machine. No name is looked up, so none can lead elsewhere later."""
    try:
        parts = urlsplit(url.strip())
        host = ipaddress.ip_address("127.0.0.1" if parts.hostname == "localhost" else parts.hostname or "")
        if parts.scheme == "http" and host.is_loopback and parts.port and not (parts.username or parts.query):
            return f"http://{f'[{host}]' if host.version == 6 else host}:{parts.port}{parts.path.rstrip('/')}"
    except ValueError:
        pass
    raise ValueError("a service must be on this machine, with its port: http://127.0.0.1:9000")


class Manifest(Section):
    title: str = Field(default="", max_length=100)
    description: str = Field(default="", max_length=500)
    services: dict[str, Annotated[str, AfterValidator(_loopback_url)]] = {}


@dataclass(frozen=True, slots=True)
class Draft:
    page: bytes
    manifest: bytes

    @property
    def digest(self) -> str:
        return hashlib.sha256(hashlib.sha256(self.page).digest() + self.manifest).hexdigest()


def parse_manifest(plugin_id: str, content: bytes) -> Manifest:
    try:
        manifest = Manifest.model_validate_json(content.decode("utf-8-sig", "replace"))
    except ValidationError as error:
        faults = (": ".join([*map(str, fault["loc"]), fault["msg"]]) for fault in error.errors()[:3])
        raise Refused(f"Correct plugins/{plugin_id}/module/{MANIFEST}. {'; '.join(faults)}") from None
    return manifest.model_copy(update={"title": manifest.title or plugin_id})


def modules(config: Config) -> dict[str, Path]:
    """The `module` folder of each plugin that has a page and is switched on. Bundled ones win."""
    pages = [page for root in (config.data_dir / "plugins", BUNDLED) for page in root.glob(f"[!.]*/module/{PAGE}")]
    found, disabled = {normalise(page.parent.parent.name): page.parent for page in pages}, read_states(config)[0]
    return {plugin_id: found[plugin_id] for plugin_id in sorted(found) if plugin_id not in disabled}


def manifest_of(module: Path) -> Manifest:
    return parse_manifest(module.parent.name, _installed(module, MANIFEST) or b"{}")


def read_draft(config: Config, conversation: Conversation, plugin_id: str) -> Draft:
    """Read a draft from the conversation's workspace. A job may be changing that, so links are not followed."""

    def read(name: str) -> bytes:
        with Workspace(config, conversation).open(f"plugins/{plugin_id}/module/{name}") as file:
            if len(content := file.read(MAX_FILE_BYTES + 1)) > MAX_FILE_BYTES:
                raise Refused(f"A draft's {name} may have {MAX_FILE_BYTES >> 20} MiB. Make it smaller.")
            return content

    page = read(PAGE)
    try:
        return Draft(page, read(MANIFEST))
    except Missing:
        return Draft(page, b"{}")


def drafts(config: Config, conversations: Iterable[Conversation]) -> list[tuple[Conversation, str]]:
    """Every draft, as its conversation and id, except those that are installed as they are."""
    found, owners = [], {conversation.folder_name: conversation for conversation in conversations}
    for folder in sorted(workspaces_root(config).glob("*/plugins/*"))[:MAX_DRAFTS]:
        conversation, module = owners.get(folder.parent.parent.name), module_for(config, folder.name)
        if conversation and re.fullmatch(DRAFT_ID, folder.name):
            try:
                draft = read_draft(config, conversation, folder.name)
                if draft == Draft(_installed(module, PAGE), _installed(module, MANIFEST)):
                    continue
            except Missing:
                continue
            except CardloopError:
                pass  # its review says what is wrong
            found.append((conversation, folder.name))
    return found


def module_for(config: Config, plugin_id: str) -> Path:
    return config.data_dir / "plugins" / plugin_id / "module"


def install(config: Config, plugin_id: str, draft: Draft) -> None:
    """Install the page and its manifest, and no more: a draft can never bring a program or a skill with it."""
    if (BUNDLED / plugin_id).exists():
        raise Refused(f"A bundled plugin is named {plugin_id}. Give the draft another id.")
    parse_manifest(plugin_id, draft.manifest)
    module = module_for(config, plugin_id)
    try:
        module.mkdir(parents=True, exist_ok=True)
        (part := module / ".part").write_bytes(draft.page)
        (module / PAGE).unlink(missing_ok=True)  # so that after a crash no page has another's services
        (module / MANIFEST).write_bytes(draft.manifest)
        part.replace(module / PAGE)
    except OSError as error:
        raise Refused(f"{module} cannot be written: {error.strerror}. Put that right, and install again.") from None


def _installed(module: Path, name: str) -> bytes:
    try:
        return (module / name).read_bytes()
    except FileNotFoundError:
        return b""
    except OSError as error:
        raise Refused(f"{module / name} cannot be read: {error.strerror}. Check its permissions.") from None
