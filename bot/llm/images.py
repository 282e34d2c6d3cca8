"""Reads a request's images for one attempt. A model that cannot take them is told so instead."""

import base64
import logging
import re
from collections.abc import Awaitable, Callable
from dataclasses import replace

from bot.core.config import Config
from bot.core.errors import CardloopError
from bot.core.model import EMBEDDED, Completion, Image, ModelChoice, Request
from bot.kit.stream import Emit, Retrying
from bot.llm.errors import Rejection

log = logging.getLogger(__name__)

Call = Callable[[Request, Emit], Awaitable[Completion]]
# Only what is said of the model. A complaint about one image's size or format must not blind it for everyone.
_TEXT_ONLY = re.compile(
    r"support (image input|images\b(?! (of|with|in|over|larger|smaller)))|image input is not supported"
    r"|only supported by certain models|unknown variant .image_url|not a multi-?modal|text-only"
)


class ImageSupport:
    """Sends images to the models that take them, and learns from refusals which do not."""

    def __init__(self, config: Config) -> None:
        self._prompts = config.prompts()
        self.text_only: set[str] = set()
        """The models that take no images, in lower case."""

    async def complete(self, choice: ModelChoice, request: Request, emit: Emit, call: Call) -> Completion:
        if not any(message.images for message in request.messages):
            return await call(request, emit)
        sees = choice.provider != EMBEDDED and self.text_only.isdisjoint([choice.model.lower(), str(choice).lower()])
        if sees and (with_images := await _with_images_read(request)):
            try:
                return replace(await call(with_images, emit), images="seen")
            except Rejection as error:
                if _TEXT_ONLY.search(error.detail):
                    log.info("%s takes no images, so requests go without them", choice)
                    self.text_only.add(str(choice).lower())
                elif not _may_concern_images(error):
                    raise
                emit(Retrying(error.reason, 1, 0))
        notice = self._prompts.get("images-unseen.md")
        messages = [replace(m, text=f"{m.text}\n{notice}", images=()) if m.images else m for m in request.messages]
        return replace(await call(replace(request, messages=messages), emit), images="unseen")


def image_bytes(request: Request) -> int:
    """How much an attempt at this request will read into memory."""
    return sum(image.size for message in request.messages for image in message.images)


async def _with_images_read(request: Request) -> Request | None:
    """The request with its images' bytes. None if an image is no longer to be had."""
    messages = []
    for message in request.messages:
        try:
            messages.append(replace(message, images=tuple([await _read(image) for image in message.images])))
        except CardloopError:
            return None
    return replace(request, messages=messages)


async def _read(image: Image) -> Image:
    return Image(image.media_type, base64.b64encode(await image.read()).decode()) if image.read else image


def _may_concern_images(error: Rejection) -> bool:
    if error.reason == "server_error":  # some servers answer 500 to a bad image, which is no outage to wait out
        return "image" in error.detail
    return not (error.recoverable or error.needs_operator)
