"""Work handed in by other programs: pings and training tasks. Each is stored before it is acknowledged."""

from typing import Annotated

from fastapi import APIRouter
from pydantic import AfterValidator, Field, HttpUrl

from adapters.web import history
from adapters.web.api import Body, SessionId, TheApi
from adapters.web.errors import ApiError
from bot.core.chat import parse_address
from bot.core.storage import Db
from bot.features.trajectories import episodes
from bot.runtime import pings
from bot.store import conversations, inbox

router = APIRouter(tags=["work"])

MOST_MESSAGES = 1000
ACCEPTED = {"status": "accepted"}


class Ping(Body, extra="ignore"):
    to: Annotated[str, Field(max_length=300, examples=["web:main"]), AfterValidator(parse_address)]
    text: str = Field(min_length=1, max_length=pings.MAX_CHARACTERS)


class Task(Body, extra="ignore"):
    messages: list[history.Given] | None = Field(default=None, max_length=MOST_MESSAGES)
    user_id: str = Field(default="trainer", max_length=200)
    session_id: Annotated[SessionId, Field(max_length=100)] = "default"
    llm_base_url: HttpUrl | None = None
    llm_api_key: Annotated[str, Field(pattern="^[!-~]+$", max_length=500)] | None = None


@router.post("/notify", status_code=202)
async def notify(api: TheApi, ping: Ping) -> dict[str, str]:
    """Send text to any chat and its history, without a turn."""
    if not (text := pings.plain(ping.text)):
        raise ApiError(400, "invalid_request", "text: it is blank. Give some text to send.")
    adapters = [*api.host.config.adapters, "terminal"]

    def store(db: Db) -> None:
        if ping.to.partition(":")[0] not in adapters and not conversations.find(db, ping.to):
            raise ApiError(404, "not_found", f"to: no adapter has that name. Use one of: {', '.join(adapters)}.")
        pings.queue(db, api.ensure(db, ping.to).id, text)

    await api.host.store.write(store)
    return ACCEPTED


@router.post("/task", status_code=202)
async def add_task(api: TheApi, task: Task) -> dict[str, str]:
    """Queue a turn on the last message, in the session `rl:<session_id>`. The others join its history first."""
    api.require_active()
    if not task.messages:
        raise ApiError(400, "no_messages", "There are no messages. Give at least one {role, content}.")
    *earlier, last = task.messages

    def store(db: Db) -> None:
        conversation = api.ensure(db, api.address(episodes.PREFIX + task.session_id))
        url = str(task.llm_base_url).rstrip("/") if task.llm_base_url else None
        episodes.swap(db, conversation.id, url, task.llm_api_key)
        for message in earlier:
            history.add(db, api.host.config, conversation, message)
        news = last.as_input(db, conversation).model_copy(update={"metadata": {"user_id": task.user_id}})
        inbox.add(db, conversation.id, news)

    await api.host.store.write(store)
    return ACCEPTED
