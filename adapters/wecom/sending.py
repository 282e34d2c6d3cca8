"""Sends one part: as a reply where WeCom still takes one, or else as a push."""

import base64
import hashlib
from contextlib import suppress
from typing import Any

from adapters.wecom.connection import Connection, Pacer, Refusal
from adapters.wecom.rendering import Part
from adapters.wecom.streams import Stream, Streams
from bot import Conversation, File, RetryLater, Undeliverable, Unreachable

CHUNK_BYTES = 512 << 10
CHUNK_ATTEMPTS = 3
MAX_FILE_BYTES, MAX_IMAGE_BYTES = 20 << 20, 10 << 20
GROUP_CHAT = 2


class MessageSender:
    def __init__(self, connection: Connection, streams: Streams, pacer: Pacer) -> None:
        self._connection, self._streams, self._pacer = connection, streams, pacer
        self._retried: dict[int, tuple[Part, Stream]] = {}
        """By conversation. A reply is tried again in the same stream, where it cannot appear twice."""

    async def send(self, conversation: Conversation, part: Part) -> None:
        if await self._reply(conversation, part):
            return
        self._pacer.take(conversation.chat)
        body = (
            await self._upload(part.file) if part.file else {"msgtype": "markdown", "markdown": {"content": part.text}}
        )
        # A chat that `notify` named first is not known to be a group, and WeCom can tell for itself.
        chat = {"chatid": conversation.chat} | ({"chat_type": GROUP_CHAT} if conversation.group else {})
        try:
            await self._connection.request("aibot_send_msg", chat | body)
        except Refusal as refusal:
            # No code is documented for a chat where nobody has written, so any refusal may be that one.
            if part.late:
                raise Undeliverable(str(refusal)) from None
            raise Unreachable(f"{refusal} Someone may have to write to the bot in that chat first.") from None

    async def _reply(self, conversation: Conversation, part: Part) -> bool:
        earlier, stream = self._retried.pop(conversation.id, (None, None))
        if not part.reply_to:
            return False
        if stream is None or earlier != part:
            stream = self._streams.awaiting_answer(part.answers_turn) or Stream(conversation, part.reply_to)
        try:
            return await self._streams.deliver(stream, part.text)
        except RetryLater:
            self._retried[conversation.id] = part, stream
            raise

    async def _upload(self, file: File) -> dict[str, Any]:
        size, request = len(file.data), self._connection.request
        if not 0 < size <= MAX_FILE_BYTES:
            raise Undeliverable("WeCom takes no empty file, and none over 20 MB. Send a large one in parts.")
        kind = "image" if size <= MAX_IMAGE_BYTES and file.data.startswith((b"\x89PNG", b"\xff\xd8")) else "file"
        starts, digest = range(0, size, CHUNK_BYTES), hashlib.md5(file.data, usedforsecurity=False).hexdigest()
        header = {"type": kind, "filename": file.name, "total_size": size, "total_chunks": len(starts), "md5": digest}
        try:
            upload = {"upload_id": (await request("aibot_upload_media_init", header))["upload_id"]}
            for index, start in enumerate(starts):
                chunk = base64.b64encode(file.data[start : start + CHUNK_BYTES]).decode()
                await self._upload_chunk(upload | {"chunk_index": index, "base64_data": chunk})
            media_id = (await request("aibot_upload_media_finish", upload))["media_id"]
        except Refusal as refusal:
            raise Undeliverable(f"The file could not be uploaded. {refusal}") from None
        except KeyError as missing:
            raise Undeliverable(f"The file could not be uploaded: WeCom's answer had no {missing}.") from None
        return {"msgtype": kind, kind: {"media_id": media_id}}

    async def _upload_chunk(self, chunk: dict[str, Any]) -> dict[str, Any]:
        for _ in range(CHUNK_ATTEMPTS - 1):
            with suppress(Refusal):
                return await self._connection.request("aibot_upload_media_chunk", chunk)
        return await self._connection.request("aibot_upload_media_chunk", chunk)
