"""Who may talk to the bot, and in what role."""

import secrets

from bot.core.chat import Role, Sender
from bot.core.config import AccessConfig
from bot.core.storage import Db
from bot.store import conversations, grants


class Access:
    def __init__(self, config: AccessConfig) -> None:
        self._config = config
        self._owners, self._allowed = frozenset(config.owners), frozenset(config.allow)
        self._claim_code: str | None = None

    def role(self, db: Db, sender: Sender, group: str | None) -> Role | None:
        """None for someone who may not use the bot here. Admins are members until a command asks the platform."""
        personal = self.personal_role(db, sender)
        if group is None:
            return personal
        if (through_group := self._role_of(db, conversations.aliases(db, group))) is None:
            return None
        if personal is not None:
            return personal if sender.vouched is not None else max(personal, through_group)
        return None if self.is_revoked(db, sender.address) else through_group

    def personal_role(self, db: Db, sender: Sender) -> Role | None:
        if sender.vouched is not None:
            return sender.vouched
        return Role.OWNER if sender.address in self._owners else self._role_of(db, {sender.address})

    def is_revoked(self, db: Db, address: str) -> bool:
        return "revoked" in grants.statuses(db, [address])

    def owners(self, db: Db) -> list[str]:
        return sorted(self._owners.union(grants.owners(db)))

    def offer_claim(self) -> str:
        """A code that makes its first sender the owner. It lasts until then, or until the process ends."""
        self._claim_code = secrets.token_hex(8)
        return self._claim_code

    def claim(self, db: Db, address: str, code: str) -> None:
        matches = self._claim_code and secrets.compare_digest(code.lower().encode(), self._claim_code.encode())
        if matches and not self.owners(db):
            grants.put(db, [address], "owner")

    def _role_of(self, db: Db, addresses: set[str]) -> Role | None:
        statuses = grants.statuses(db, addresses)
        if "owner" in statuses:
            return Role.OWNER
        if "revoked" in statuses:
            return None
        if statuses or addresses & self._allowed:
            return Role.MEMBER
        return Role.GUEST if self._config.policy == "open" else None
