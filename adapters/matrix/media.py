"""Files in both directions. In an encrypted room the homeserver gets neither their content nor their name."""

import asyncio
import io
import json
import mimetypes
import re
from contextlib import suppress

from nio.crypto import decrypt_attachment, encrypt_attachment  # type: ignore[import-untyped]
from nio.exceptions import EncryptionError  # type: ignore[import-untyped]

from adapters.matrix.api import Api, MatrixError, number_at, object_at, path, text_at
from bot import Attachment, CardloopError, Clock, File, FileRefused, Json, Words
from bot.kit.adapters import TRANSFER_SECONDS, DownloadError, retry_download
from bot.kit.http import read_capped

MAX_DOWNLOAD_BYTES = 50 << 20
MAX_RETRY_SECONDS = 60  # the turn is waiting
VOICE = "org.matrix.msc3245.voice"
TOO_BIG = "The bot downloads at most 50 MB from Matrix. Send a smaller file, or send it in parts."
DOWNLOAD_FAILED = "The homeserver did not hand the file over ({why}). Send it again."
NOT_TAKEN = Words(
    "The homeserver does not take it, most likely for its size. Ask for it in parts.",
    "Matrix 服务器不接受这个文件，多半是因为太大。请让我分成几份发送。",
)
_KINDS = {"m.image": "photo", "m.video": "video", "m.audio": "audio", "m.file": "file", "m.sticker": "sticker"}
_SHOWN_AS_IMAGES = ("image/jpeg", "image/png", "image/gif", "image/webp")
_MXC = re.compile(r"mxc://(\w[\w.:-]*|\[[0-9a-fA-F:.]+\](?::\d+)?)/([\w-]+)", re.ASCII)


def attachment_of(kind: str, content: Json) -> Attachment | None:
    """The file of a message of that type, if it has one."""
    sealed = object_at(content, "file")
    if kind not in _KINDS or not (url := text_at(sealed or content, "url")):
        return None
    keys = [text_at(sealed, "key", "k"), text_at(sealed, "hashes", "sha256"), text_at(sealed, "iv")] if sealed else []
    return Attachment(
        kind="voice" if kind == "m.audio" and VOICE in content else _KINDS[kind],
        name=text_at(content, "filename") or text_at(content, "body"),
        media_type=media_type if (media_type := text_at(content, "info", "mimetype")).isascii() else None,
        size=max(number_at(content, "info", "size") or 0, 0) or None,
        ref=json.dumps([url, *keys]),
    )


async def download(api: Api, clock: Clock, attachment: Attachment) -> bytes:
    if (attachment.size or 0) > MAX_DOWNLOAD_BYTES:
        raise CardloopError(TOO_BIG)
    url, *keys = json.loads(attachment.ref or '[""]')
    if not (found := _MXC.fullmatch(url)):
        raise CardloopError("That file is not on a Matrix server. Upload the file itself.")

    async def read(where: str) -> bytes:
        async with api.request("GET", where, TRANSFER_SECONDS) as response:
            data, is_cut = await read_capped(response.content.iter_any(), MAX_DOWNLOAD_BYTES)
        if is_cut:
            raise CardloopError(TOO_BIG)
        return data

    async def attempt() -> bytes:
        try:
            try:
                return await read(path("media", "download", *found.groups(), under="client/v1"))
            except MatrixError as error:
                if error.code != "M_UNRECOGNIZED":
                    raise
                return await read(path("download", *found.groups(), under="media/v3"))  # before Matrix 1.11
        except MatrixError as error:
            after = error.after or 0
            raise DownloadError(str(error), final=error.is_refusal or after > MAX_RETRY_SECONDS, after=after) from None

    data = await retry_download(clock, attempt, DOWNLOAD_FAILED)
    try:
        return await asyncio.to_thread(decrypt_attachment, data, *keys) if keys else data
    except (EncryptionError, ValueError):
        raise CardloopError("The file cannot be decrypted: it does not match its key. Send it again.") from None


async def upload(api: Api, file: File, encrypted: bool) -> Json:
    """Upload a file, and return the content of the message that shows it."""
    # Synapse hangs up on an upload that is too large, which would pass for a fault of the network.
    limit = number_at(await api.find(path("media", "config", under="client/v1")), "m.upload.size")
    if limit is not None and len(file.data) > limit:
        raise FileRefused(f"The homeserver takes files of at most {limit:,} bytes", NOT_TAKEN)
    content = await asyncio.to_thread(_describe, file)
    data, keys = await asyncio.to_thread(encrypt_attachment, file.data) if encrypted else (file.data, None)
    headers = {"Content-Type": "application/octet-stream" if encrypted else content["info"]["mimetype"]}
    options = {"data": io.BytesIO(data), "headers": headers, "params": {} if encrypted else {"filename": file.name}}
    try:
        async with api.request("POST", path("upload", under="media/v3"), TRANSFER_SECONDS, **options) as response:
            url = text_at(await api.answer(response, dict), "content_uri")
    except MatrixError as error:
        if error.is_refusal or error.status == 413:  # that may come from a reverse proxy
            raise FileRefused(f"The homeserver refused a file ({error})", NOT_TAKEN) from None
        raise
    return content | ({"file": keys | {"url": url}} if keys else {"url": url})


def _describe(file: File) -> Json:
    is_voice = file.name.lower().endswith((".ogg", ".oga", ".opus"))
    media_type, packing = ("audio/ogg", None) if is_voice else mimetypes.guess_type(f"/{file.name}")
    media_type = media_type if media_type and not packing else "application/octet-stream"
    info: Json = {"mimetype": media_type, "size": len(file.data)}
    kind = {"audio": "m.audio", "video": "m.video"}.get(media_type.partition("/")[0], "m.file")
    if media_type in _SHOWN_AS_IMAGES:
        from PIL import Image

        with suppress(OSError, ValueError, Image.DecompressionBombError), Image.open(io.BytesIO(file.data)) as image:
            kind, (info["w"], info["h"]) = "m.image", image.size
    content = {"msgtype": kind, "body": file.name, "filename": file.name, "info": info, "m.mentions": {}}
    return content | ({VOICE: {}} if is_voice else {})
