"""Photos and voice notes. Images exist only in requests: the history keeps the fact that they were sent."""

from dataclasses import dataclass, field, replace

from cachetools import LRUCache

from bot import Config, Context, Entry, Erasure, Feature, Host, Message, Meter, ModelCall, Request, Words
from bot.context.render import message_of
from bot.features.media import photos, transcribers, voice
from bot.features.media.config import MediaConfig
from bot.features.media.received import inputs_of
from bot.features.workspace import Workspaces

FOLLOW_UPS = 3
MAX_ALBUMS = 1000
UNSEEN = Words(
    "⚠️ The model {model} could not see what you sent as an image. Describe it in words, or choose another with /model.",
    "⚠️ 模型 {model} 看不到你发送的图片。请用文字描述，或用 /model 换一个模型。",
)


@dataclass(slots=True)
class _Album:
    """A conversation's latest photos. Their bytes stay on disk, and are read for each attempt."""

    turn: int
    photos: list[photos.Photo]
    follow_ups: int = FOLLOW_UPS
    messages: list[Message] = field(default_factory=list)
    told_unseen: bool = False
    was_refused: bool = False
    """Its own turn's last call was, so the turn has been set aside."""


class Media(Feature):
    config_sections = (MediaConfig,)
    requires = (Workspaces,)

    def __init__(self, config: Config) -> None:
        super().__init__("media")
        self._transcriber = transcribers.choose(config)
        self._transcripts: dict[int, list[Entry]] = {}
        self._albums: LRUCache[int, _Album] = LRUCache(MAX_ALBUMS)

    async def start(self, host: Host) -> None:
        host.models.text_only.update(name.strip().lower() for name in MediaConfig.of(host.config).text_only_models)

    async def note(self, ctx: Context) -> str:
        meters = (feature for feature in ctx.host.features if isinstance(feature, Meter))
        if MediaConfig.of(ctx.host.config).provider and any(meter.is_spent(ctx) for meter in meters):
            return ""  # or a capped guest could go on spending
        entries, note = await voice.listen(ctx, self._transcriber)
        if entries:
            self._transcripts[ctx.conversation.id] = entries
        return note

    async def before_model(self, ctx: Context, request: Request) -> Request | None:
        # Children and background calls have contexts of their own.
        if ctx.turn is None or ctx.host.controller.running(ctx.conversation.id) is not ctx:
            return None
        return await self._with_photos(ctx, ctx.turn, self._with_transcripts(ctx, ctx.turn, request))

    async def after_model(self, ctx: Context, call: ModelCall) -> None:
        album = self._albums.get(ctx.conversation.id)
        if album and album.turn != ctx.turn and call.error and call.error.reason == "failing_request":
            del self._albums[ctx.conversation.id]  # an earlier photo may be what the provider fails on
        if album and album.turn == ctx.turn:
            album.was_refused = bool(call.error and call.error.concerns_request)
        unseen = call.completion and call.completion.images == "unseen"
        if unseen and album and album.turn == ctx.turn and not album.told_unseen:
            album.told_unseen = True
            await ctx.send(ctx.say(UNSEEN, model=call.model.model))

    async def after_turn(self, ctx: Context) -> None:
        self._transcripts.pop(ctx.conversation.id, None)
        if album := self._albums.get(ctx.conversation.id):
            album.messages = []
            album.follow_ups -= album.turn != ctx.turn
            if not album.follow_ups:
                del self._albums[ctx.conversation.id]

    async def erase_files(self, host: Host, erasure: Erasure) -> None:
        album = self._albums.get(erasure.conversation.id)
        if album and (erasure.everything or any(event.turn == album.turn for event in erasure.events)):
            del self._albums[erasure.conversation.id]

    def _with_transcripts(self, ctx: Context, turn: int, request: Request) -> Request:
        """The turn read its history before they were stored, and reads it again only if it compacts."""
        for entry in self._transcripts.get(ctx.conversation.id, ()):
            messages = request.messages
            if not any(message.key == entry.key for message in messages):
                request = _inserted(request, inputs_of(turn, messages).stop or len(messages), [message_of(entry)])
        return request

    async def _with_photos(self, ctx: Context, turn: int, request: Request) -> Request:
        here = ctx.conversation.id
        album = self._albums.get(here)
        if (not album or album.turn != turn) and (sent := photos.photos_in(ctx)):
            album = self._albums[here] = _Album(turn, sent)
        if not album or ctx.inputs[0].source != "user":
            return request
        place = inputs_of(album.turn, request.messages)
        if album.turn != turn and (album.was_refused or not place):
            return request  # its message was compacted, cleared or set aside
        if not album.messages:
            album.messages, notice = await photos.load(ctx, album.photos)
            if notice and album.turn == turn:
                await ctx.send(notice)
        return _inserted(request, place.stop or len(request.messages), album.messages)


def _inserted(request: Request, at: int, messages: list[Message]) -> Request:
    return replace(request, messages=[*request.messages[:at], *messages, *request.messages[at:]])
