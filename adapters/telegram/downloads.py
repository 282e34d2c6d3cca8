"""Fetches the files that people send."""

from contextlib import aclosing

from aiogram.exceptions import TelegramAPIError, TelegramBadRequest, TelegramRetryAfter
from aiogram.methods import GetFile
from aiohttp import ClientResponseError

from adapters.telegram.api import Api
from bot import Attachment, CardloopError, Clock
from bot.kit.background import backoff

MAX_BYTES = 20 << 20
ATTEMPTS = 3
LONGEST_PAUSE = 60  # the turn is waiting
TOO_BIG = "Telegram lets a bot download at most 20 MB. Send a smaller file, or send it in parts."


async def download(api: Api, clock: Clock, attachment: Attachment) -> bytes:
    if (attachment.size or 0) > MAX_BYTES:
        raise CardloopError(TOO_BIG)
    asked = 0
    for attempt in range(ATTEMPTS):
        if attempt:
            await clock.sleep(asked or backoff(attempt, longest=10))
        try:
            return await _read(api, attachment.ref or "")
        except CardloopError:
            raise
        except TelegramBadRequest as error:
            if "too big" in error.message:
                raise CardloopError(TOO_BIG) from None
            why = error.message
            break
        except TelegramAPIError as error:
            why = error.message
            asked = min(error.retry_after, LONGEST_PAUSE) if isinstance(error, TelegramRetryAfter) else 0
        except Exception as error:  # never its text, which may quote the URL and so the token
            why = f"HTTP {error.status}" if isinstance(error, ClientResponseError) else type(error).__name__
    raise CardloopError(f"Telegram did not hand the file over ({why}). Send it again.")


async def _read(api: Api, file_id: str) -> bytes:
    file, data = await api(GetFile(file_id=file_id)), bytearray()
    async with aclosing(api.download(file.file_path or "")) as chunks:
        async for chunk in chunks:
            data += chunk
            if len(data) > MAX_BYTES:
                raise CardloopError(TOO_BIG)
    return bytes(data)
