"""End-to-end encryption. Every key is stored before anything that depends on it leaves the process."""

import asyncio
import json
import secrets
from collections import defaultdict
from collections.abc import Collection, Container, Sequence
from contextlib import suppress
from typing import Any

from cachetools import LRUCache, TTLCache
from nio import KeysClaimResponse, KeysQueryResponse, OlmEvent  # type: ignore[import-untyped]

from adapters.matrix.api import Api, MatrixError, list_at, number_at, object_at, path, text_at
from adapters.matrix.keystore import MEGOLM, ONE_TIME_KEY, Machine, RoomKeys
from adapters.matrix.login import DEVICE
from adapters.matrix.state import State
from bot import LASTING, TURNED_BACK, Json, RetryLater

SPOILT = f"{DEVICE}spoilt"
"""The ids of the Olm sessions that a restore has turned back. They may still decrypt, but must not encrypt again."""
CLAIM_AGAIN_SECONDS = 60
# What nio and vodozemac raise for malformed keys and ciphertext, which anybody can send.
_MALFORMED = (ValueError, LookupError, TypeError, AttributeError, AssertionError, StopIteration, RecursionError)


class Encryption:
    """The keys of the bot's device, and what it does with them."""

    def __init__(self, api: Api, state: State, device: str) -> None:
        self._api, self._state, self.device = api, state, device
        self._olm, self.room_keys = Machine(api.config.user, device, state), RoomKeys(state)
        self._current: set[str] = set()  # the people whose devices have not changed since they were asked for
        self._changes = 0
        self._shared_with: dict[str, set[tuple[str, str]]] = {}
        self._sharing: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._claimed: TTLCache[str, bool] = TTLCache(10_000, CLAIM_AGAIN_SECONDS)
        self._first_seen_in: LRUCache[tuple[str, int], str] = LRUCache(10_000)
        self._keys_on_server: int | None = None
        self._lacks_fallback_key = False

    @property
    def fingerprint(self) -> str:
        return str(self._olm.account.identity_keys["ed25519"])

    async def start(self) -> None:
        """Publish the device, so that people's apps can encrypt for it."""
        if self._state.get(marker := TURNED_BACK.removeprefix(LASTING)):
            await self._recover()
            self._state.put(marker, None)
        if not self._olm.account.shared:
            self._keys_on_server, self._lacks_fallback_key = 0, True
            await self._publish_keys()
        await self._state.commit()

    async def take_in(self, sync: Json, rooms: Container[str]) -> None:
        """Take a sync's keys for those rooms. Commit them before the next sync, which makes the server drop them."""
        if changed := [*list_at(sync, "device_lists", "changed"), *list_at(sync, "device_lists", "left")]:
            self._current.difference_update(changed)
            self._changes += 1
        if "device_one_time_keys_count" in sync:
            self._keys_on_server = number_at(sync, "device_one_time_keys_count", ONE_TIME_KEY) or 0
        self._lacks_fallback_key |= ONE_TIME_KEY not in sync.get("device_unused_fallback_key_types", [ONE_TIME_KEY])
        sealed = [each for each in list_at(sync, "to_device", "events") if each.get("type") == "m.room.encrypted"]
        for event in sealed:
            if not self._open_key(event, rooms):  # nio can mend the session only with a device that it knows
                with suppress(MatrixError):
                    await self._learn_devices([event["sender"]])
                    self._olm._mark_device_for_unwedging(event["sender"], text_at(event, "content", "sender_key"))

    async def tend(self) -> None:
        """Replace the one-time keys that people have used, and the Olm sessions that no longer work."""
        count = self._keys_on_server
        if count is not None and (count <= self._olm.account.max_one_time_keys // 2 or self._lacks_fallback_key):
            await self._publish_keys()
        if wedged := list(self._olm.wedged_devices):
            await self._claim(wedged)
            self._olm.wedged_devices.clear()
        while self._olm.outgoing_to_device_messages:
            message = self._olm.outgoing_to_device_messages.pop()
            await self._send_to_devices(message.type, message.as_dict())

    def decrypt(self, room: str, event: Json) -> Json | None:
        """The event with its own type and content. None if the bot has no key that opens it."""
        outer, session_id = object_at(event, "content"), text_at(event, "content", "session_id")
        if not (session := self.room_keys.get(room, event["sender"], session_id)):
            return None
        try:
            plaintext, index = session.decrypt(text_at(outer, "ciphertext"))
            inner = json.loads(plaintext)
        except _MALFORMED:
            return None
        is_replayed = self._first_seen_in.setdefault((session_id, index), event["event_id"]) != event["event_id"]
        if is_replayed or text_at(inner, "room_id") != room:
            return None
        relation = {"m.relates_to": outer["m.relates_to"]} if "m.relates_to" in outer else {}
        return event | {"type": text_at(inner, "type"), "content": object_at(inner, "content") | relation}

    async def ask_for_key(self, room: str, event: Json) -> None:
        """Ask the sender's devices for a message's key. Some apps send it again; others ignore this."""
        content = object_at(event, "content")
        wanted = {name: text_at(content, name) for name in ("sender_key", "session_id")}
        request = {
            "action": "request",
            "body": {"algorithm": MEGOLM, "room_id": room, **wanted},
            "request_id": secrets.token_hex(8),
            "requesting_device_id": self.device,
        }
        with suppress(MatrixError):
            await self._send_to_devices("m.room_key_request", {"messages": {event["sender"]: {"*": request}}})

    async def encrypt(self, room: str, people: Collection[str], kind: str, content: Json) -> Json:
        """Encrypt an event for the devices that these people have now, with a new key if those have changed."""
        async with self._sharing[room]:
            devices = await self._reachable_devices(people)
            if people and not devices:
                raise RetryLater(f"Nobody in the encrypted room {room} has a device with keys. One must sign in first.")
            if devices != self._shared_with.get(room) or self._olm.should_share_group_session(room):
                await self._share_new_key(room, people)
                self._shared_with[room] = devices
            return dict(self._olm.group_encrypt(room, {"type": kind, "content": content}))

    def _open_key(self, event: Json, rooms: Container[str]) -> bool:
        """Decrypt a message to this device, and file the room key in it. False if the session with its sender fails."""
        sender, content, payload = event["sender"], object_at(event, "content"), None
        with suppress(*_MALFORMED):
            payload = self._olm.decrypt_event(OlmEvent(event, sender, content["sender_key"], content["ciphertext"]))
            if text_at(payload, "content", "room_id") in rooms:
                self.room_keys.add_received(sender, payload)
        self._olm.save_account()  # nio saves it before a new session has used up its one-time key
        return payload is not None

    async def _share_new_key(self, room: str, people: Collection[str]) -> None:
        self._shared_with.pop(room, None)
        self._olm.create_outbound_group_session(room)
        for _, messages in list(self._olm.share_group_session_parallel(room, list(people))):
            await self._send_to_devices("m.room.encrypted", messages)
        await self._state.commit()
        self._olm.outbound_group_sessions[room].shared = True

    async def _reachable_devices(self, people: Collection[str]) -> set[tuple[str, str]]:
        """The owner and the key of each device with which there is an Olm session, or with which one can be begun."""
        await self._learn_devices(people)
        devices = [device for person in people for device in self._olm.device_store.active_user_devices(person)]
        spoilt = set(self._state.get(SPOILT) or ())

        def has_session(device: Any) -> bool:
            return bool(session := self._olm.session_store.get(device.curve25519)) and session.id not in spoilt

        is_urgent = not any(map(has_session, devices))
        if new := [each for each in devices if not has_session(each) and (is_urgent or each.id not in self._claimed)]:
            await self._claim(new)
        return {(device.user_id, device.curve25519) for device in devices if has_session(device)}

    async def _learn_devices(self, people: Collection[str]) -> None:
        if unknown := set(people) - self._current:
            changes, wanted = self._changes, {person: list[str]() for person in unknown}
            found = object_at(await self._api("POST", path("keys", "query"), {"device_keys": wanted}), "device_keys")
            for person in unknown & found.keys():
                well_formed = {name: keys for name, keys in object_at(found, person).items() if self._is_signed(keys)}
                self._olm.handle_response(KeysQueryResponse({person: well_formed}, {}))
                if well_formed and changes == self._changes:
                    self._current.add(person)

    def _is_signed(self, keys: Json) -> bool:
        """Whether a device has signed its own keys. nio would fail on a malformed one, and miss the person's others."""
        try:
            signing_key = keys["keys"][f"ed25519:{keys['device_id']}"]
            return bool(self._olm.verify_json(dict(keys), signing_key, keys["user_id"], keys["device_id"]))
        except _MALFORMED:
            return False

    async def _claim(self, devices: Sequence[Any]) -> None:
        """Begin an Olm session with each device that has a one-time key left."""
        wanted: defaultdict[str, dict[str, str]] = defaultdict(dict)
        for device in devices:
            wanted[device.user_id][device.id] = ONE_TIME_KEY
        claimed = await self._api("POST", path("keys", "claim"), {"one_time_keys": wanted})
        for device in devices:
            self._claimed[device.id] = True
            if key := object_at(claimed, "one_time_keys", device.user_id, device.id):
                with suppress(*_MALFORMED):
                    self._olm.handle_response(KeysClaimResponse({device.user_id: {device.id: key}}, {}))

    async def _send_to_devices(self, kind: str, messages: Json) -> None:
        await self._state.commit()
        await self._api("PUT", path("sendToDevice", kind, secrets.token_hex(16)), messages)

    async def _publish_keys(self) -> None:
        olm = self._olm
        olm.uploaded_key_count = min(self._keys_on_server or 0, olm.account.max_one_time_keys - 1)
        keys = olm.share_keys()
        if self._lacks_fallback_key:  # it serves once the one-time keys run out, as they may while the bot is off
            keys["fallback_keys"] = olm.new_fallback_key()
        olm.mark_keys_as_published()  # now, so that a key which somebody may have claimed is never offered again
        olm.save_account()
        await self._state.commit()
        await self._api("POST", path("keys", "upload"), keys)
        olm.account.shared, self._keys_on_server, self._lacks_fallback_key = True, None, False
        olm.save_account()

    async def _recover(self) -> None:
        """After a restore, retire the Olm sessions, and the one-time keys whose private halves may have been lost."""
        self._state.put(SPOILT, [session.id for session in self._olm.session_store])
        own = {"one_time_keys": {self._api.config.user: {self.device: ONE_TIME_KEY}}}
        counts = await self._api("POST", path("keys", "upload"), {})
        for _ in range(number_at(counts, "one_time_key_counts", ONE_TIME_KEY) or 0):
            await self._api("POST", path("keys", "claim"), own)
        self._keys_on_server, self._lacks_fallback_key = 0, True
        await self._publish_keys()
