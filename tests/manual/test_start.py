"""docs/start.md, followed from its first command to its last, and the README's chat."""

import re
from pathlib import Path

from bot.store import backup
from bot.testing import call
from tests.manual.reader import ROOT
from tests.support.documents import pdf

PAGE = "docs/start.md"


async def test_the_path(reader, site):
    answer = reader.answer
    await reader.follow(PAGE, "2. Have a first chat", "Hi", answer(), answer("code is 4417"))

    remind = call("remind", text="take the bread out", when="in 10 minutes")
    await reader.follow(PAGE, "3. Set a reminder", remind, answer())

    site.serve("/kettle", b"Kettle: 49 euros")
    reader.happenings["The price drops"] = lambda: site.serve("/kettle", b"Kettle: 35 euros")
    watch = call("watch", url=reader.localised("http://shop.example/kettle"), every="1h", prompt="Is it below €40?")
    await reader.follow(PAGE, "4. Watch a page", watch, answer(), answer("35 euros"))

    reader.files["lease.pdf"] = pdf("The flat is let unfurnished.", "The notice period is three months.")
    await reader.follow(PAGE, "5. Ask about a document", answer("lease.pdf"), answer("three months", "Page 2"))

    await reader.follow(PAGE, "6. Add it to a group", answer("Thursday at seven", "Luigi's"))
    assert "4417" not in reader.model.last.prompt

    await reader.follow(PAGE, "7. Keep it running")
    assert not backup.damage(Path.home() / "cardloop-backup.db")


async def test_the_chat_in_the_readme(reader):
    await reader.skip_the_path()
    remind = call("remind", text="take the bread out", when="in 10 minutes")
    reader.model.script(remind, reader.answer(), reader.answer("code is 4417"))
    await reader.talk(re.search("```chat\n(.*?)```", (ROOT / "README.md").read_text(), re.S)[1])
    assert not reader.model.steps
