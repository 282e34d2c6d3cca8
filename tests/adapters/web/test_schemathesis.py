"""Requests generated from the OpenAPI description. To go deeper: SCHEMATHESIS_EXAMPLES=100 pytest --timeout 0 -s."""

import asyncio
import os
import re
import subprocess
import sys

from bot.features.trajectories import episodes
from bot.runtime.local import Chat
from tests.adapters.web.support import TOKEN

EXAMPLES = os.environ.get("SCHEMATHESIS_EXAMPLES")
DEPTH = ("--max-examples", EXAMPLES) if EXAMPLES else ("--max-examples", "4", "--phases", "fuzzing", "--seed", "1")
# Things that exist, or most of the console's routes would only ever answer 404.
KNOWN = """[parameters]
"path.conversation_id" = 1
"path.plugin_id" = "flashcards"
"""


async def no_events(chat):
    for event in ():
        yield event


async def test_no_route_gives_a_server_error(web, monkeypatch):
    swap = episodes.swap  # to the stand-in, so that no invented address is called
    monkeypatch.setattr(episodes, "swap", lambda db, here, url, key: swap(db, here, url and web.model.url, key))
    monkeypatch.setattr(Chat, "events", no_events)  # or a session's stream would never end
    await web.ana.say("Hello")
    (web.folder / "schemathesis.toml").write_text(KNOWN)
    process = await asyncio.create_subprocess_exec(
        *(sys.executable, "-m", "schemathesis.cli", "run", f"{web.url}/openapi.json", *DEPTH),
        *("--header", f"Authorization: Bearer {TOKEN}", "--checks", "not_a_server_error"),
        *("--generation-database", "none", "--no-color"),
        cwd=web.folder,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
    )
    output = (await process.communicate())[0].decode()
    print(output)
    operations = sum(map(len, (await web.get("/openapi.json"))["paths"].values()))
    assert process.returncode == 0 and re.search(rf"Tested: {operations}\b", output)
    assert len(web.model.requests) > 1
