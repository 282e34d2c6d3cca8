"""Downloads files on arrival and holds them, encrypted: a URL lasts five minutes, and its turn may start later."""

import asyncio
import base64
import mimetypes
from collections.abc import Sequence
from tempfile import TemporaryFile
from typing import IO
from urllib.parse import unquote

from aiohttp import ClientResponse, ClientSession

from bot import Attachment, CardloopError, Clock
from bot.kit.adapters import cancel_all, open_download, retry_download

MAX_BYTES = 20 << 20
PADDING_BYTES = 32
MAX_HELD = 32
HOLD_SECONDS = 6 * 3600
NAME_SECONDS = 3
DOWNLOAD_FAILED = "WeCom did not hand the file over ({why}); its links last five minutes. Send it again."
TOO_BIG = "The bot takes files of at most 20 MB from WeCom. Send a smaller file, or send it in parts."


class Download:
    """One file, held in a temporary file for some hours."""

    def __init__(self, session: ClientSession, clock: Clock, attachment: Attachment) -> None:
        self._session, self._clock, self._attachment = session, clock, attachment
        self._key, _, self._url = (attachment.ref or "").partition(" ")
        self._name_by = clock.now_ms() + NAME_SECONDS * 1000
        self._named: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._ended = asyncio.Event()
        self._file: IO[bytes] | None = None
        self._problem = "The file waited too long to be read. Send it again."
        self.task = asyncio.create_task(self._hold())
        self.task.add_done_callback(lambda _: self._end())

    async def attachment(self) -> Attachment:
        """The attachment with its name. Only the download tells that, so this waits a little for it to begin."""
        await self._clock.wait(self._named, min((self._name_by - self._clock.now_ms()) / 1000, NAME_SECONDS))
        return self._attachment

    async def read(self) -> bytes:
        await self._ended.wait()
        if self._file is None or self._file.closed:
            raise CardloopError(self._problem)
        self._file.seek(0)
        return await asyncio.to_thread(decrypt, self._file.read(), self._key)

    async def _hold(self) -> None:
        try:
            with TemporaryFile() as file:
                await retry_download(self._clock, lambda: self._save(file), DOWNLOAD_FAILED)
                self._file = file
                self._end()
                await self._clock.sleep(HOLD_SECONDS)
        except CardloopError as error:
            self._problem = str(error)
        except OSError as error:
            self._problem = f"There is no room for the file in the temporary folder ({error.strerror})."

    async def _save(self, file: IO[bytes]) -> None:
        """Write the body to the file as it arrives, since many downloads at once would not fit in memory."""
        file.seek(0)
        file.truncate()
        async with open_download(self._session, self._url) as response:
            self._take_name(response)
            async for chunk in response.content.iter_any():
                if max(file.tell() + len(chunk), response.content_length or 0) > MAX_BYTES + PADDING_BYTES:
                    raise CardloopError(TOO_BIG)
                file.write(chunk)

    def _take_name(self, response: ClientResponse) -> None:
        if self._named.done():
            return
        if response.content_disposition and (name := unquote(response.content_disposition.filename or "")):
            kind, ref = self._attachment.kind, self._attachment.ref
            self._attachment = Attachment(kind=kind, ref=ref, name=name, media_type=mimetypes.guess_type(name)[0])
        self._named.set_result(None)

    def _end(self) -> None:
        self._ended.set()
        if not self._named.done():
            self._named.set_result(None)


class Downloads:
    def __init__(self, session: ClientSession, clock: Clock) -> None:
        self._session, self._clock = session, clock
        self._held: dict[str | None, Download] = {}

    async def begin(self, attachments: Sequence[Attachment]) -> tuple[Attachment, ...]:
        """Start downloading the attachments, and return them with their names."""
        downloads = [self._download(attachment) for attachment in attachments]
        return tuple([await download.attachment() for download in downloads])

    async def fetch(self, attachment: Attachment) -> bytes:
        return await self._download(attachment).read()

    async def close(self) -> None:
        await cancel_all(download.task for download in self._held.values())

    def _download(self, attachment: Attachment) -> Download:
        """The attachment's download if it is held, or else a new one: after a restart the URL may still work."""
        self._held = {ref: download for ref, download in self._held.items() if not download.task.done()}
        if attachment.ref not in self._held:
            if len(self._held) >= MAX_HELD:
                self._held.pop(next(iter(self._held))).task.cancel()
            self._held[attachment.ref] = Download(self._session, self._clock, attachment)
        return self._held[attachment.ref]


def decrypt(data: bytes, aeskey: str) -> bytes:
    from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
    from cryptography.hazmat.primitives.padding import PKCS7

    try:
        key = base64.b64decode(aeskey + "==")
        decryptor = Cipher(algorithms.AES256(key), modes.CBC(key[:16])).decryptor()
        unpadder = PKCS7(PADDING_BYTES * 8).unpadder()
        return unpadder.update(decryptor.update(data) + decryptor.finalize()) + unpadder.finalize()
    except ValueError:
        raise CardloopError("The file cannot be decrypted with the key that WeCom gave. Send it again.") from None
