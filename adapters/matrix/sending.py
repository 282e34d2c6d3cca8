"""Posts each part of a message exactly once, and says what each refusal means."""

from collections.abc import Callable, Collection
from contextlib import suppress

from adapters.matrix.api import MatrixError
from adapters.matrix.client import Audience, Client
from adapters.matrix.config import Place
from adapters.matrix.destinations import Destinations
from adapters.matrix.drafts import Draft, Drafts
from adapters.matrix.media import upload
from adapters.matrix.rendering import BUTTONS, Part, related, replacing, text_content
from bot import Blocked, Conversation, Json, RetryLater, SendId, StoreError, Undeliverable, Unreachable

TRUSTED_FOR_MS = 1_200_000
"""How long the homeserver is relied on to remember an id. Synapse does for 24 hours; the protocol promises nothing."""
MAX_REACTIONS_OFFERED = 3


class MessageSender:
    def __init__(
        self,
        client: Client,
        destinations: Destinations,
        drafts: Drafts,
        commands: Collection[str],
        on_rate_limit: Callable[[], None],
    ) -> None:
        self._client, self._destinations, self._drafts = client, destinations, drafts
        self._commands, self._on_rate_limit = commands, on_rate_limit
        self._unconfirmed: dict[int, str] = {}  # for each conversation, the send whose last attempt failed

    async def send(self, conversation: Conversation, place: Place, part: Part, send_id: SendId) -> None:
        try:
            await self._client.wait_until_connected()
            async with self._drafts.held(conversation.address) as draft:
                await self._send_once(conversation, place, part, send_id, draft)
            await self._client.state.commit()  # a draft's release that an earlier attempt failed to store
        except StoreError as error:
            raise RetryLater(str(error)) from None
        except MatrixError as error:
            if error.status == 429:
                self._on_rate_limit()
            raise self._meaning(place, error) from None

    async def _send_once(
        self, conversation: Conversation, place: Place, part: Part, send_id: SendId, draft: Draft | None
    ) -> None:
        is_answer = part.markdown and not (part.file or part.buttons or part.edits)
        takes_draft = bool(draft and draft.turn == part.turn and is_answer)
        if not await self._was_sent(conversation, place, send_id):
            to = await self._destinations.find_or_open(place, part.near)
            if draft and draft.turn == part.turn and not (takes_draft and draft.event and draft.room == to.room):
                await self._drafts.remove(conversation.address, draft)  # or the answer would end up above this message
                takes_draft = False
            content = await self._content(conversation, place, part, to)
            edits = draft.event if draft and takes_draft else part.edits
            self._unconfirmed[conversation.id] = send_id.id
            event = await self._post(to, place, part, send_id.id, content, edits)
            await self._offer_reactions(to, event, send_id.id, content.get(BUTTONS, ()))
        if takes_draft:
            await self._drafts.release(conversation.address)
        self._unconfirmed.pop(conversation.id, None)

    async def _was_sent(self, conversation: Conversation, place: Place, send_id: SendId) -> bool:
        """Look for an earlier attempt, where the homeserver might not recognise the repeat.

        It knows an id only for a while, in one room, and from one device.
        """
        client, rooms = self._client, self._destinations.rooms_tried(place)
        is_old = abs(client.gateway.clock.now_ms() - send_id.since) > TRUSTED_FOR_MS
        is_retry = self._unconfirmed.get(conversation.id) == send_id.id
        if send_id.since <= client.signed_in_at or is_old or is_retry:
            for room in rooms:
                if await client.find_sent(room, send_id):
                    return True
        return False

    async def _content(self, conversation: Conversation, place: Place, part: Part, to: Audience) -> Json:
        if not part.file:
            return text_content(part, conversation.settings.language, self._commands)
        content = await upload(self._client.api, part.file, to.encrypted)
        if await self._destinations.existing(place, part.near) != to:
            raise RetryLater("The room changed during an upload.")
        return content

    async def _post(
        self, to: Audience, place: Place, part: Part, send_id: str, content: Json, edits: str | None
    ) -> str:
        """Post the content as an edit, a reply or a part of a thread. If the other event is missing, post it alone."""
        reply_to = None if place.is_private else part.reply_to
        placed = replacing(edits, content) if edits else related(content, place.thread, reply_to)
        try:
            return await self._client.post(to, send_id, placed, answers=part.reply_to)
        except MatrixError as error:
            if error.status != 400 or placed is content:
                raise
            return await self._client.post(to, send_id, content, answers=part.reply_to)

    async def _offer_reactions(self, to: Audience, event: str, send_id: str, keys: Collection[str]) -> None:
        """React to the bot's own message, so that one tap presses a button. A reaction cannot be encrypted."""
        if not to.encrypted and len(keys) <= MAX_REACTIONS_OFFERED:
            with suppress(MatrixError, RetryLater):
                for number, key in enumerate(keys):
                    relation = {"rel_type": "m.annotation", "event_id": event, "key": key}
                    await self._client.post(to, f"{send_id}-{number}", {"m.relates_to": relation}, kind="m.reaction")

    def _meaning(self, place: Place, error: MatrixError) -> Exception:
        if not error.is_refusal:
            return RetryLater(error.explained(), error.after)
        if error.status != 403:
            return Undeliverable(f"The homeserver refused a message to {place.chat} ({error})")
        if not place.is_private and not self._client.rooms.get(place.chat).joined:
            return Blocked(f"The bot is not in {place.chat}. Its messages wait until it is invited there.")
        return Unreachable(
            f"The bot may not speak to {place.chat} ({error}). Its messages wait until an admin of the room raises "
            "its power level, or somebody writes to it there."
        )
