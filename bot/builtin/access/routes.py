"""The console's list of people and groups, and its buttons that let one in or shut one out."""

from collections.abc import Iterator
from functools import cached_property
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

RECENT_GROUPS, RECENT_EVENTS = 100, 300
"""In how many groups, and how far back in each, their members are looked for."""
Standing = Literal["waiting", "owner", "allowed", "revoked", "guest", "outside", "member"]


class Whom(Body):
    address: Annotated[str, Field(max_length=300), AfterValidator(not_blank)]
    """It may be a pairing code too."""


@router.get("")
async def people(api: TheApi, wanted: Listing) -> Json:
    config = api.host.config
    platforms = {name for name in config.adapters if not isinstance(api.host.adapter(name), LocalAdapter)}
    return await api.host.store.read(lambda tx: wanted.among(_Roll(tx, config, platforms).everyone()))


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
        unlisted: Standing = "guest" if self._config.access.policy == "open" else "outside"
        for (group,) in tx.execute("SELECT DISTINCT group_address FROM conversations ORDER BY id DESC").fetchall():
            if group and self._is_on_platform(group):
                yield from self._once(group, unlisted)
        for address, chat in self._members.items():
            if self._access.role(tx, NOBODY, chat.group) is not None:
                yield from self._once(address, "member", by=names.of_chat(tx, chat))
        query = "SELECT address FROM conversations WHERE group_address IS NULL ORDER BY id DESC"
        for (address,) in tx.execute(query).fetchall():
            if self._is_on_platform(address):
                yield from self._once(address, unlisted)

    def _once(self, address: str, standing: Standing, **more: object) -> Iterator[Json]:
        if address in self._listed:
            return
        chat = conversations.find(self._tx, address)
        if chat and chat.group:
            self._listed |= self._tx.aliases(address)
            address, name = chat.address, names.of_chat(self._tx, chat)
        elif (name := names.of_person(self._tx, address)) == address and address in self._members:
            name = names.of_person(self._tx, address, self._members[address].id)
        self._listed.add(address)
        yield {"address": address, "name": name, "is_group": bool(chat and chat.group), "standing": standing, **more}

    @cached_property
    def _members(self) -> dict[str, Conversation]:
        """Those who have written in a group lately, each with such a group."""
        groups = self._tx.execute(
            """SELECT id FROM conversations c WHERE group_address IS NOT NULL
               ORDER BY (SELECT max(time) FROM events WHERE conversation_id = c.id) DESC LIMIT ?""",
            (RECENT_GROUPS,),
        )
        query = """SELECT DISTINCT sender FROM (
                       SELECT sender FROM events WHERE conversation_id = ? ORDER BY time DESC LIMIT ?)"""
        found: dict[str, Conversation] = {}
        for (group_id,) in groups.fetchall():
            group = conversations.get(self._tx, group_id)
            for (sender,) in self._tx.execute(query, (group_id, RECENT_EVENTS)):
                if self._is_on_platform(sender):
                    found.setdefault(sender, group)
        return found

    def _is_on_platform(self, address: str) -> bool:
        return address.partition(":")[0] in self._platforms
