"""Which of a turn's attachments a model is shown, as images."""

import re
from collections.abc import Iterable

from bot import Attachment, CardloopError, Context, Image, Input, Message, Words
from bot.features.media import received
from bot.features.media.scaling import Scaler

MAX_IMAGES = 10
MAX_RECEIVED_BYTES = 50 * received.MB
MAX_BYTES = 3_750_000  # 5 MB as base64
MAX_TOTAL_BYTES = 12 * received.MB
IMAGE_TOKENS = 1600
# By content, because providers refuse an image whose stated type is wrong, and not every platform states one.
_FORMATS = re.compile(rb"(?P<jpeg>\xff\xd8\xff)|(?P<png>\x89PNG)|(?P<gif>GIF8)|(?P<webp>RIFF....WEBP)", re.DOTALL)

LEFT_OUT = Words(
    "⚠️ I could not look at {count} of {total} images. {why}", "⚠️ {total} 张图片中有 {count} 张我没能查看。{why}"
)
TOO_MANY = Words(
    "That is more than I can take at once. Send the rest separately.", "一次发送的太多了，其余的请另行发送。"
)
WRONG_FORMAT = Words("Only JPEG, PNG, GIF and WebP can be shown.", "只支持 JPEG、PNG、GIF 和 WebP 格式。")

Photo = tuple[Input, Attachment]


def photos_in(inputs: Iterable[Input]) -> list[Photo]:
    return [(item, file) for item in inputs for file in item.attachments if _is_image(file)]


async def load(ctx: Context, photos: list[Photo], scaler: Scaler) -> tuple[list[Message], str]:
    """The messages that show them to the model, and what to tell the person about any that are left out."""
    limit = min(MAX_IMAGES, max(ctx.budget // 2 // IMAGE_TOKENS, 1))
    images: list[Image] = []
    faults, share = [], min(MAX_BYTES, MAX_TOTAL_BYTES // min(len(photos), limit))
    for item, file in photos:
        try:
            if len(images) == limit:
                raise CardloopError(ctx.say(TOO_MANY))
            images.append(await _image(ctx, item, file, share, scaler))
        except CardloopError as error:
            faults.append(str(error))
    prompts = ctx.host.prompts
    messages = [Message("user", prompts.get("media-images.md"), images=tuple(images))] if images else []
    if not faults:
        return messages, ""
    fields = {"count": len(faults), "total": len(photos), "why": " ".join(dict.fromkeys(faults))}
    return [*messages, Message("user", prompts.get("media-left-out.md", **fields))], ctx.say(LEFT_OUT, **fields)


async def _image(ctx: Context, item: Input, file: Attachment, max_bytes: int, scaler: Scaler) -> Image:
    data = await received.read(ctx, item, file, MAX_RECEIVED_BYTES)
    if not (found := _FORMATS.match(data)):
        raise CardloopError(ctx.say(WRONG_FORMAT))
    if len(data) <= max_bytes:
        return Image(f"image/{found.lastgroup}", read=await received.keep(ctx, item, file, data), size=len(data))
    data = await scaler.scaled(ctx, data, max_bytes)
    return Image("image/jpeg", read=await received.spool(ctx, data), size=len(data))


def _is_image(file: Attachment) -> bool:
    return file.kind == "photo" or (file.kind == "file" and (file.media_type or "").startswith("image/"))
