"""Keeps nio's encryption keys in the bot's database, so that they commit with the sync position and are backed up."""

import logging
from datetime import datetime
from typing import Any

from nio.crypto import (  # type: ignore[import-untyped]
    DeviceStore,
    GroupSessionStore,
    InboundGroupSession,
    Olm,
    OlmAccount,
    Session,
    SessionStore,
)

from adapters.matrix.login import DEVICE, LOGIN
from adapters.matrix.state import State
from bot import Json

logging.getLogger("nio").setLevel(logging.CRITICAL)  # its warnings quote decrypted events, keys included

MEGOLM, ONE_TIME_KEY = "m.megolm.v1.aes-sha2", "signed_curve25519"
ACCOUNT, CHANNELS, ROOM_KEYS = f"{DEVICE}account", f"{DEVICE}olm/", "keys/"
MAX_SESSIONS_PER_DEVICE = 5
MAX_DEVICES = 20_000
MAX_KEYS_PER_SENDER = 200


class RoomKeys:
    """The keys that decrypt messages. Each is filed under its sender, so nobody's ciphertext can pass for another's."""

    def __init__(self, state: State) -> None:
        self._state = state

    def has(self, room: str, sender: str, session_id: str) -> bool:
        return session_id in (self._state.get(f"{ROOM_KEYS}{room} {sender}") or {})

    def get(self, room: str, sender: str, session_id: str) -> Any:
        pickle = (self._state.get(f"{ROOM_KEYS}{room} {sender}") or {}).get(session_id)
        return pickle and InboundGroupSession.from_pickle(pickle.encode(), "", "", room)

    def add(self, room: str, sender: str, session: Any) -> None:
        known = self.get(room, sender, session.id)
        if not known or session.first_known_index < known.first_known_index:
            pickles = self._state.get(key := f"{ROOM_KEYS}{room} {sender}") or {}
            newest = [*pickles.items(), (session.id, session.pickle().decode())][-MAX_KEYS_PER_SENDER:]
            self._state.put(key, dict(newest))

    def add_received(self, sender: str, payload: Json) -> None:
        """File the key in a decrypted message to this device, if it has one."""
        content = payload["content"]
        read = {"m.room_key": InboundGroupSession, "m.forwarded_room_key": InboundGroupSession.import_session}
        if payload["type"] in read and content["algorithm"] == MEGOLM:
            self.add(room := content["room_id"], sender, read[payload["type"]](content["session_key"], "", "", room))

    def drop(self, room: str) -> None:
        self._state.clear(f"{ROOM_KEYS}{room} ")


class Machine(Olm):  # type: ignore[misc]
    """nio's Olm machine, which returns what it decrypts instead of acting on it."""

    def __init__(self, user: str, device: str, state: State) -> None:
        super().__init__(user, device, _Store(state, user, device))

    def new_fallback_key(self) -> Json:
        """Make and sign a fallback key, for which nio has no method."""
        account = self.account._account
        account.generate_fallback_key()
        [(name, key)] = account.fallback_key.items()
        published = {"key": key.to_base64(), "fallback": True}
        signatures = {self.user_id: {f"ed25519:{self.device_id}": self.sign_json(published)}}
        return {f"{ONE_TIME_KEY}:{name}": published | {"signatures": signatures}}

    def _handle_olm_event(self, sender: str, sender_key: str, payload: Json) -> Json:
        return payload


class _Store:
    """What `Olm` needs of a store. Other people's devices are not kept: each run asks the homeserver afresh."""

    def __init__(self, state: State, user: str, device: str) -> None:
        self._state, self._user, self._device = state, user, device

    def _put(self, key: str, value: object) -> None:
        if self._state.get(LOGIN)["device"] == self._device:  # a send may still be under way after a new login
            self._state.put(key, value)

    def load_account(self) -> Any:
        stored = self._state.get(ACCOUNT)
        return stored and OlmAccount.from_pickle(stored["pickle"].encode(), shared=stored["shared"])

    def save_account(self, account: Any) -> None:
        self._put(ACCOUNT, {"pickle": account.pickle().decode(), "shared": account.shared})

    def load_sessions(self) -> Any:
        sessions = SessionStore()
        for device_key, stored in self._state.under(CHANNELS).items():
            for pickle, created in stored.values():
                sessions.add(device_key, Session.from_pickle(pickle.encode(), datetime.fromisoformat(created)))
        return sessions

    def save_session(self, device_key: str, session: Any) -> None:
        known = self._state.get(CHANNELS + device_key) or {}
        if not known and len(devices := self._state.under(CHANNELS)) >= MAX_DEVICES:
            oldest = min(devices, key=lambda key: max(created for _, created in devices[key].values()))
            self._state.put(CHANNELS + oldest, None)
        others = [each for each in known.items() if each[0] != session.id][1 - MAX_SESSIONS_PER_DEVICE :]
        saved = [session.pickle().decode(), session.creation_time.isoformat()]
        self._put(CHANNELS + device_key, dict([*others, (session.id, saved)]))

    def save_inbound_group_session(self, session: Any) -> None:
        """Keep the key of the bot's own messages, which it reads again when somebody replies or reacts."""
        RoomKeys(self._state).add(session.room_id, self._user, session)

    def load_inbound_group_sessions(self) -> Any:
        return GroupSessionStore()

    def load_device_keys(self) -> Any:
        return DeviceStore()

    def load_outgoing_key_requests(self) -> Json:
        return {}

    def save_device_keys(self, changed: object) -> None:
        """Keep nothing."""

    def is_device_blacklisted(self, device: object) -> bool:
        return False

    def is_device_verified(self, device: object) -> bool:
        return False

    def is_device_ignored(self, device: object) -> bool:
        """Nobody verifies devices for the bot, so it encrypts for all that the homeserver lists."""
        return True
