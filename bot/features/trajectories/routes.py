"""The route by which a trainer hands in an episode's task."""

from typing import Annotated

from fastapi import APIRouter
from pydantic import Field, HttpUrl

from bot import Tx
from bot.features.trajectories import episodes
from bot.kit.web import ApiError, Body, Given, SessionId, TheApi

router = APIRouter(tags=["work"])

MAX_MESSAGES = 1000


class Task(Body, extra="ignore"):
    messages: list[Given] | None = Field(default=None, max_length=MAX_MESSAGES)
    user_id: str = Field(default="trainer", max_length=200)
    session_id: Annotated[SessionId, Field(max_length=100)] = "default"
    llm_base_url: HttpUrl | None = None
    llm_api_key: Annotated[str, Field(pattern="^[!-~]+$", max_length=500)] | None = None


@router.post("/task", status_code=202)
async def add_task(api: TheApi, task: Task) -> dict[str, str]:
    """Queue a turn on the last message, in the session `rl:<session_id>`. The others join its history first."""
    api.require_active()
    if not task.messages:
        raise ApiError(400, "no_messages", "There are no messages. Give at least one {role, content}.")
    *earlier, last = task.messages

    def store(tx: Tx) -> None:
        conversation = tx.open_conversation(api.address(episodes.PREFIX + task.session_id))
        url = str(task.llm_base_url).rstrip("/") if task.llm_base_url else None
        episodes.swap(tx, conversation.id, url, task.llm_api_key)
        for message in earlier:
            message.add_to(tx, api.host.config, conversation)
        item = last.as_input(tx, conversation).model_copy(update={"metadata": {"user_id": task.user_id}})
        tx.wake(conversation.id, item)

    await api.host.store.write(store)
    return {"status": "accepted"}
