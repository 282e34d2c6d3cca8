"""Who may talk to the bot, and in what role."""

import secrets

from bot.core.chat import Role, Sender
from bot.core.config import AccessConfig
from bot.core.storage import Tx
from bot.store import conversations, grants


class Access:
    def __init__(self, config: AccessConfig) -> None:
        self._config = config
        self._owners, self._allowed = frozenset(config.owners), frozenset(config.allow)
        self._claim_code: str | None = None

    def role(self, tx: Tx, sender: Sender, group: str | None) -> Role | None:
        """The sender's role in a private chat or a group.

        None for someone who may not use the bot here. Admins are members until a command asks the platform.
        """
        personal = self.personal_role(tx, sender)
        if group is None:
            return personal
        if (through_group := self._role_of(tx, conversations.aliases(tx, group))) is None:
            return None
        if personal is not None:
            return personal if sender.vouched is not None else max(personal, through_group)
        return None if self.is_revoked(tx, sender.address) else through_group

    def personal_role(self, tx: Tx, sender: Sender) -> Role | None:
        if sender.vouched is not None:
            return sender.vouched
        return Role.OWNER if sender.address in self._owners else self._role_of(tx, {sender.address})

    def is_revoked(self, tx: Tx, address: str) -> bool:
        return "revoked" in grants.statuses(tx, [address])

    def owners(self, tx: Tx) -> list[str]:
        return sorted(self._owners.union(grants.owners(tx)))

    def offer_claim(self) -> str:
        """A code that makes its first sender the owner. It lasts until then, or until the process ends."""
        self._claim_code = secrets.token_hex(8)
        return self._claim_code

    def claim(self, tx: Tx, address: str, code: str) -> None:
        matches = self._claim_code and secrets.compare_digest(code.lower().encode(), self._claim_code.encode())
        if matches and not self.owners(tx):
            grants.put(tx, [address], "owner")

    def _role_of(self, tx: Tx, addresses: set[str]) -> Role | None:
        statuses = grants.statuses(tx, addresses)
        if "owner" in statuses:
            return Role.OWNER
        if "revoked" in statuses:
            return None
        if statuses or addresses & self._allowed:
            return Role.MEMBER
        return Role.GUEST if self._config.policy == "open" else None
