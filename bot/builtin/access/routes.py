"""The console's list of people and groups, and its buttons that let one in or shut one out."""

from collections.abc import Iterator
from typing import Annotated, Literal

from fastapi import APIRouter
from pydantic import AfterValidator, Field

from bot import NOBODY, Config, Conversation, Json, Tx
from bot.builtin.access import allow, revoke
from bot.kit.boards import Listing
from bot.kit.web import CONSOLE, INTERNAL, AsOwner, Body, TheApi, not_blank
from bot.runtime.local import LocalAdapter
from bot.store import conversations, grants, names
from bot.store.access import Access

router = APIRouter(prefix=f"{CONSOLE}/people", tags=INTERNAL)

RECENT_EVENTS = 300
"""How far back in each group its members are looked for."""
Standing = Literal["waiting", "owner", "allowed", "revoked", "guest", "outside", "member"]


class Whom(Body):
    address: Annotated[str, Field(max_length=300), AfterValidator(not_blank)]
    """It may be a pairing code too."""


@router.get("")
async def people(api: TheApi, wanted: Listing) -> Json:
    config = api.host.config
    platforms = {name for name in config.adapters if not isinstance(api.host.adapter(name), LocalAdapter)}
    found = await api.host.store.read(lambda tx: wanted.among(_Roll(tx, config, platforms).everyone()))
    return found | {"policy": config.access.policy}


@router.post("/allow")
async def let_in(ctx: AsOwner, whom: Whom) -> Json:
    return {"message": await allow.run(ctx, whom.address.strip())}


@router.post("/revoke")
async def shut_out(ctx: AsOwner, whom: Whom) -> Json:
    return {"message": await revoke.run(ctx, whom.address.strip())}


class _Roll:
    """Lists each person and group once, under the first standing that fits."""

    def __init__(self, tx: Tx, config: Config, platforms: set[str]) -> None:
        self._tx, self._config, self._platforms = tx, config, platforms
        self._access, self._listed = Access(config.access), set[str]()

    def everyone(self) -> Iterator[Json]:
        tx = self._tx
        for address, code, expires in grants.waiting(tx):
            yield from self._once(address, "waiting", code=code, expires=expires)
        for address in self._access.owners(tx):
            yield from self._once(address, "owner")
        for address in [*grants.allowed(tx), *self._config.access.allow]:
            if "revoked" not in grants.statuses(tx, tx.aliases(address)):
                yield from self._once(address, "allowed")
        for address in grants.revoked(tx):
            yield from self._once(address, "revoked")
        chats = [chat for chat in reversed(conversations.every(tx)) if chat.adapter in self._platforms]
        is_open = self._config.access.policy == "open"
        for chat in chats:
            if chat.group:
                yield from self._once(chat.group, "guest" if is_open else "outside")
        for chat in chats:
            if chat.group and self._access.role(tx, NOBODY, chat.group) is not None:
                for address in self._speakers(chat):
                    yield from self._once(address, "member", chat.id, by=names.of_chat(tx, chat))
        for chat in chats:
            if not chat.group:
                yield from self._once(chat.address, "guest" if is_open else "outside")

    def _once(self, address: str, standing: Standing, seen_in: int | None = None, **more: object) -> Iterator[Json]:
        tx = self._tx
        if address in self._listed:
            return
        self._listed |= tx.aliases(address)
        chat = conversations.find(tx, address)
        is_group = bool(chat and chat.group)
        yield {
            "address": chat.address if chat else address,
            "name": names.of_chat(tx, chat) if chat and is_group else names.of_person(tx, address, seen_in),
            "is_group": is_group,
            "conversation_id": chat and chat.id,
            "standing": standing,
            **more,
        }

    def _speakers(self, group: Conversation) -> list[str]:
        query = """SELECT DISTINCT sender FROM (SELECT sender FROM events WHERE conversation_id = ?
                                                ORDER BY time DESC LIMIT ?)"""
        found = self._tx.execute(query, (group.id, RECENT_EVENTS)).fetchall()
        return [sender for (sender,) in found if sender.partition(":")[0] in self._platforms]
