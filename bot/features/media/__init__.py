"""Photos and voice notes. Images exist only in requests: the history keeps the fact that they were sent."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import takewhile

from cachetools import LRUCache

from bot import Config, Context, Entry, Erasure, Feature, Host, Message, Meter, ModelCall, Note, Request, Words
from bot.features.media import photos, replies, voice
from bot.features.media.config import MediaConfig
from bot.features.media.scaling import Scaler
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
    sources: tuple[int, ...]
    """The keys of the earlier messages whose photos it holds, because they were replied to."""
    follow_ups: int = FOLLOW_UPS
    messages: list[Message] = field(default_factory=list)
    told_unseen: bool = False
    was_refused: bool = False
    """The provider refused the last call of its turn, so that turn has been set aside."""


class Media(Feature):
    """Adds a turn's photos and transcripts to its requests. Photos are also shown for `FOLLOW_UPS` later turns."""

    config_sections = (MediaConfig,)
    requires = (Workspaces,)

    def __init__(self, config: Config) -> None:
        super().__init__("media")
        self._transcriber = voice.choose_transcriber(config)
        self._transcripts: dict[int, list[Entry]] = {}
        self._albums: LRUCache[int, _Album] = LRUCache(MAX_ALBUMS)
        self._scaler = Scaler()

    async def start(self, host: Host) -> None:
        host.models.text_only.update(name.strip().lower() for name in MediaConfig.of(host.config).text_only_models)

    async def note(self, ctx: Context) -> Note:
        replied = await replies.note(ctx)
        return replace(replied, text="\n".join(filter(None, [replied.text, await self._transcribe(ctx)])))

    async def _transcribe(self, ctx: Context) -> str:
        meters = ctx.host.features.of_kind(Meter)
        if MediaConfig.of(ctx.host.config).provider and any(meter.is_spent(ctx) for meter in meters):
            return ""  # or a capped guest could go on spending
        entries, note = await voice.transcribe_all(ctx, self._transcriber)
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
        if album and (
            erasure.everything or any(each.turn == album.turn or each.key in album.sources for each in erasure.events)
        ):
            del self._albums[erasure.conversation.id]

    def _with_transcripts(self, ctx: Context, turn: int, request: Request) -> Request:
        """Add the new transcripts. The turn read its history before they were stored, and rereads it to compact."""
        for entry in self._transcripts.get(ctx.conversation.id, ()):
            messages = request.messages
            if not any(message.key == entry.key for message in messages):
                request = _inserted(request, _inputs_of(turn, messages).stop or len(messages), [entry.as_sent()])
        return request

    async def _with_photos(self, ctx: Context, turn: int, request: Request) -> Request:
        album = self._albums.get(ctx.conversation.id)
        replied = await replies.replied_to(ctx)
        sent = photos.photos_in([*replied.values(), *ctx.inputs])
        if sent and not (album and (album.turn, album.photos) == (turn, sent)):  # more may have joined the turn
            album = self._albums[ctx.conversation.id] = _Album(turn, sent, tuple(replied))
        if not album or ctx.inputs[0].source != "user":
            return request
        span = _inputs_of(album.turn, request.messages)
        if album.turn != turn and (album.was_refused or not span):
            return request  # its message was compacted, cleared or set aside
        if not album.messages:
            album.messages, notice = await photos.load(ctx, album.photos, self._scaler)
            if notice and album.turn == turn:
                await ctx.send(notice)
        return _inserted(request, span.stop or len(request.messages), album.messages)


def _inserted(request: Request, at: int, messages: list[Message]) -> Request:
    return replace(request, messages=[*request.messages[:at], *messages, *request.messages[at:]])


def _inputs_of(turn: int, messages: Sequence[Message]) -> range:
    """The positions from that turn's first input to the last that joined it. Empty once they have left the context."""
    for start, message in enumerate(messages):
        if message.key == turn:
            own = takewhile(lambda each: each.role != "assistant" or each.calls, messages[start:])
            return range(start, max(at for at, each in enumerate(own, start) if each.key) + 1)
    return range(0)
