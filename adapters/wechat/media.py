"""Downloads and uploads files, which cross WeChat's file server encrypted."""

import base64
import hashlib
import os
from urllib.parse import urlencode

import aiohttp
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from cryptography.hazmat.primitives.padding import PKCS7
from pydantic import BaseModel

from adapters.wechat.api import Api, ApiError, Login
from bot import Attachment, CardloopError, Clock, File, Json
from bot.kit.adapters import TRANSFER_ATTEMPTS, TRANSFER_SECONDS, open_download, retry_download
from bot.kit.http import read_capped

MAX_BYTES = 50 << 20
DOWNLOAD_FAILED = "WeChat did not hand the file over ({why}). Send it again."
TOO_BIG = f"Files on WeChat may have at most {MAX_BYTES >> 20} MB here. Send a smaller file, or send it in parts."
_IMAGE_SIGNATURES = (b"\xff\xd8\xff", b"\x89PNG", b"GIF8")


class Media(BaseModel):
    full_url: str = ""
    encrypt_query_param: str = ""
    aes_key: str = ""
    """Base64, of 16 bytes or of their 32 hex digits."""


async def download(api: Api, clock: Clock, attachment: Attachment) -> bytes:
    if not attachment.ref:
        raise CardloopError("WeChat did not say where the file is. Send it again.")
    if (attachment.size or 0) > MAX_BYTES:
        raise CardloopError(TOO_BIG)
    media = Media.model_validate_json(attachment.ref)
    query = urlencode({"encrypted_query_param": media.encrypt_query_param})
    url = media.full_url or f"{api.config.cdn_base}/download?{query}"
    data = await retry_download(clock, lambda: _read(api, url), DOWNLOAD_FAILED)
    return _decrypt(media.aes_key, data) if media.aes_key or attachment.kind != "photo" else data


async def _read(api: Api, url: str) -> bytes:
    async with open_download(api.session, url) as response:
        data, is_cut = await read_capped(response.content.iter_any(), MAX_BYTES + 16)  # padding adds up to a block
    if is_cut:
        raise CardloopError(TOO_BIG)
    return data


def _decrypt(encoded_key: str, data: bytes) -> bytes:
    try:
        key = base64.b64decode(encoded_key)
        cipher = Cipher(algorithms.AES128(bytes.fromhex(key.decode()) if len(key) == 32 else key), modes.ECB())
        decryptor, unpadder = cipher.decryptor(), PKCS7(128).unpadder()
        return unpadder.update(decryptor.update(data) + decryptor.finalize()) + unpadder.finalize()
    except ValueError:
        raise CardloopError("The file cannot be decrypted with the key that WeChat gave. Send it again.") from None


async def upload(api: Api, login: Login, user: str, file: File) -> Json:
    """Upload a file, and return the item that shows it in a message."""
    key, file_key, is_image = os.urandom(16), os.urandom(16).hex(), file.data.startswith(_IMAGE_SIGNATURES)
    padder = PKCS7(128).padder()
    data = Cipher(algorithms.AES128(key), modes.ECB()).encryptor().update(padder.update(file.data) + padder.finalize())
    description = {
        "filekey": file_key,
        "media_type": 1 if is_image else 3,
        "to_user_id": user,
        "rawsize": len(file.data),
        "rawfilemd5": hashlib.md5(file.data, usedforsecurity=False).hexdigest(),
        "filesize": len(data),
        "no_need_thumb": True,
        "aeskey": key.hex(),
    }
    place = await api.call(login.base, login.token, "getuploadurl", description)
    if not (place.get("upload_full_url") or place.get("upload_param")):
        raise ApiError("WeChat gave no place to upload the file to", 400)
    query = urlencode({"encrypted_query_param": place.get("upload_param"), "filekey": file_key})
    handle = await _write(api, place.get("upload_full_url") or f"{api.config.cdn_base}/upload?{query}", data)
    media = {"encrypt_query_param": handle, "aes_key": base64.b64encode(key.hex().encode()).decode(), "encrypt_type": 1}
    if is_image:
        return {"type": 2, "image_item": {"media": media, "mid_size": len(data)}}
    return {"type": 4, "file_item": {"media": media, "file_name": file.name, "len": str(len(file.data))}}


async def _write(api: Api, url: str, data: bytes) -> str:
    """Post the encrypted file, and return its handle.

    It gives up for good, because a file that is tried for ever would hold up the chat's text.
    """
    for _ in range(TRANSFER_ATTEMPTS):
        try:
            async with api.session.post(url, data=data, timeout=aiohttp.ClientTimeout(TRANSFER_SECONDS)) as response:
                if response.status == 200 and (handle := response.headers.get("x-encrypted-param")):
                    return handle
                why = response.headers.get("x-error-message", f"HTTP {response.status}")
                if 400 <= response.status < 500:
                    break
        except (aiohttp.ClientError, TimeoutError) as error:
            why = type(error).__name__
    raise ApiError(f"WeChat's file server did not take the file ({why})", 400)
