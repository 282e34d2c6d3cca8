"""A person on Matrix: a second client, nio's own, with its own device and keys."""

import io
import json
import secrets
from dataclasses import dataclass, field
from urllib.parse import quote

import nio
from nio.crypto import decrypt_attachment
from nio.store import SqliteMemoryStore

from tests.support.synapse import PASSWORD

ENCRYPTION = {"type": "m.room.encryption", "state_key": "", "content": {"algorithm": "m.megolm.v1.aes-sha2"}}


@dataclass
class Shown:
    """A message as an app shows it, with its edits applied."""

    id: str
    room: str
    sender: str
    content: dict
    relation: dict
    earlier: list = field(default_factory=list)
    """Its texts before each edit."""
    file: bytes | None = None

    @property
    def text(self):
        return self.content["body"]


def sound(response):
    assert not isinstance(response, nio.ErrorResponse), response
    return response


class Person:
    """They see what has happened only when they `look`."""

    def __init__(self, synapse, user):
        config = nio.AsyncClientConfig(encryption_enabled=True, store=SqliteMemoryStore)
        self.id, self.address, self.client = user, f"matrix:{user}", nio.AsyncClient(synapse.url, user, config=config)
        self.messages, self.reactions = {}, []

    async def __aenter__(self):
        sound(await self.client.login(PASSWORD))
        await self.look()
        return self

    async def __aexit__(self, *_):
        await self.client.close()

    async def look(self, wait_ms=0):
        client = self.client
        sync = sound(await client.sync(wait_ms, {"room": {"timeline": {"limit": 100}}}))
        if client.should_upload_keys:
            sound(await client.keys_upload())
        if client.should_query_keys:
            sound(await client.keys_query())
        for room, update in sync.rooms.join.items():
            for event in update.timeline.events:
                await self._see(room, event.source)

    async def _see(self, room, event):
        content = event["content"]
        relation = content.get("m.relates_to") or {}
        if event["type"] == "m.room.redaction":
            self.messages.pop(event.get("redacts") or content["redacts"], None)
        elif event["type"] == "m.reaction":
            self.reactions.append((event["sender"], relation.get("key")))
        elif relation.get("rel_type") == "m.replace" and (shown := self.messages.get(relation["event_id"])):
            shown.earlier.append(shown.text)
            shown.content = content.get("m.new_content", shown.content)
        elif "body" in content and event["sender"] != self.id:
            shown = self.messages[event["event_id"]] = Shown(
                event["event_id"], room, event["sender"], content, relation
            )
            if sealed := content.get("file"):
                data = sound(await self.client.download(sealed["url"])).body
                shown.file = decrypt_attachment(data, sealed["key"]["k"], sealed["hashes"]["sha256"], sealed["iv"])
            elif isinstance(content.get("url"), str):
                shown.file = sound(await self.client.download(content["url"])).body

    def shown(self, room, sender):
        return [each for each in self.messages.values() if (each.room, each.sender) == (room, sender)]

    async def create_room(self, *invited, encrypted, **options):
        state = [ENCRYPTION] if encrypted else []
        room = sound(await self.client.room_create(invite=invited, initial_state=state, **options)).room_id
        await self.look()
        return room

    async def join(self, room):
        sound(await self.client.join(room))
        await self.look()

    async def send(self, room, content, kind="m.room.message"):
        return sound(await self.client.room_send(room, kind, content, ignore_unverified_devices=True)).event_id

    async def say(self, room, text, *, to=None, reply_to=None, thread=None):
        content = {"msgtype": "m.text", "body": text, "m.mentions": {"user_ids": [to] if to else []}}
        if reply_to:
            content["m.relates_to"] = {"m.in_reply_to": {"event_id": reply_to}}
        if thread:
            relation = {"rel_type": "m.thread", "event_id": thread, "m.in_reply_to": {"event_id": thread}}
            content["m.relates_to"] = relation | {"is_falling_back": True}
        return await self.send(room, content)

    async def edit(self, room, event, text):
        new = {"msgtype": "m.text", "body": text}
        relation = {"rel_type": "m.replace", "event_id": event}
        return await self.send(room, new | {"body": f"* {text}", "m.new_content": new, "m.relates_to": relation})

    async def react(self, room, event, key):
        relation = {"rel_type": "m.annotation", "event_id": event, "key": key}
        return await self.send(room, {"m.relates_to": relation}, "m.reaction")

    async def upload(self, room, name, data, kind="m.file", **more):
        encrypt = self.client.rooms[room].encrypted
        stored, keys = await self.client.upload(io.BytesIO(data), encrypt=encrypt, filesize=len(data))
        url = sound(stored).content_uri
        where = {"file": keys | {"url": url}} if encrypt else {"url": url}
        return await self.send(room, {"msgtype": kind, "body": name, **where, **more})

    async def send_raw(self, room, kind, content):
        """Post an event as it is, without encrypting it."""
        return (await self.request("PUT", f"rooms/{quote(room)}/send/{kind}/{secrets.token_hex(8)}", content))[
            "event_id"
        ]

    async def on_the_server(self, room, sender):
        """That sender's events, as the homeserver holds them, oldest first."""
        events, start = [], ""
        while True:
            page = await self.request("GET", f"rooms/{quote(room)}/messages?dir=f&limit=500{start}")
            events += [each for each in page["chunk"] if each["sender"] == sender and "state_key" not in each]
            if "end" not in page:
                return events
            start = f"&from={page['end']}"

    async def request(self, method, path, body=None):
        headers = {"Authorization": f"Bearer {self.client.access_token}"}
        data = None if body is None else json.dumps(body)
        response = await self.client.send(method, f"/_matrix/client/v3/{path}", data, headers)
        assert response.ok, await response.text()
        return await response.json()
