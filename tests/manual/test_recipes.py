"""Each recipe of docs/recipes.md, run from the page's own text. Only the model's steps and the web's pages are here."""

import re
import tomllib
from configparser import ConfigParser
from pathlib import Path

import pytest

from bot.testing import Reply, call
from tests.manual.reader import ROOT, save
from tests.support.documents import pdf

PAGE = "docs/recipes.md"


@pytest.fixture
async def reader(reader):
    await reader.skip_the_path()
    return reader


def test_every_recipe_has_a_test():
    headings = re.findall(r"^## (.*)", (ROOT / PAGE).read_text(), re.M)
    assert headings and [each for each in headings if f'"{each}"' not in Path(__file__).read_text()] == []


async def test_a_morning_briefing(reader, site):
    site.serve("/berlin", b"U2 closed until noon. Rain at four.")
    url = reader.localised("http://news.example/berlin")
    schedule = call("remind", text=f"Read {url} and brief me", when="every weekday 7:30", run_agent=True)
    fetch = call("web_fetch", url=url)

    def fetch_the_next_day(seen):
        site.serve("/berlin", b"U2 runs again.")
        return fetch

    steps = schedule, reader.answer(), fetch, reader.answer("U2 closed"), fetch_the_next_day, reader.answer("U2 runs")
    await reader.follow(PAGE, "A morning briefing", *steps)


async def test_a_page_watch(reader, site):
    def show(friday, saturday):
        site.serve("/tickets", f"<p>Friday: {friday}</p><p>Saturday: {saturday}</p>".encode(), Content_Type="text/html")

    show("on sale", "coming soon")
    reader.happenings["Friday's concert sells out"] = lambda: show("sold out", "coming soon")
    reader.happenings["Saturday's concert goes on sale"] = lambda: show("sold out", "28 euros")
    watch = call("watch", url=reader.localised("http://hall.example/tickets"), every="15m", prompt="Saturday on sale?")
    await reader.follow(PAGE, "A page watch", watch, reader.answer(), "NO_REPLY", reader.answer("28 euros"))
    assert not reader.bot.sql("SELECT 1 FROM watches")


async def test_a_deploy_that_pings(reader):
    save("deploy.sh", "#!/bin/sh\necho Deployed version 2.4.1\n", mode=0o755)
    await reader.follow(PAGE, "A deploy that pings you", reader.answer("Deployed version 2.4.1"))


async def test_a_stand_up(reader):
    """The model makes the calls that the skill spells out."""
    skill = " ".join((ROOT / "skills/standup/SKILL.md").read_text().split())
    (ask_at, ask), (sum_at, sum_up) = re.findall(r'`cron: "([^"]+)"`[^"]+"([^"]+)"', skill)
    calls = [("remind", {"cron": ask_at, "text": ask}), ("remind", {"cron": sum_at, "text": sum_up, "run_agent": True})]
    setting_up = call("run_skill", name="standup"), Reply(calls=calls), reader.answer()
    recall = call("recall", since="2027-03-02", event_types=["external_input"], limit=50)
    summing_up = call("run_skill", name="standup"), recall, reader.answer("Put **Blockers** first", "staging password")
    await reader.follow(PAGE, "A team's stand-up", *setting_up, "NO_REPLY", "NO_REPLY", *summing_up)


async def test_questions_about_a_handbook(reader):
    reader.files["handbook.pdf"] = pdf(
        "Welcome to the firm.", "Parental leave lasts nineteen weeks.", "Parking is free."
    )
    answer = reader.answer("send people to Mia", "nineteen weeks", "Page 2")
    await reader.follow(PAGE, "Questions about a handbook", answer)


async def test_a_local_model(reader):
    await reader.follow(PAGE, "A local model", "Hello from next door.")
    assert reader.printed == "Hello from next door.\n" and reader.model.last.body["model"] == "local"


def pretend_to_install(project, monkeypatch):
    groups = tomllib.loads((project / "pyproject.toml").read_text())["project"]["entry-points"]
    (info := project / f"{project.name}-1.0.dist-info").mkdir()
    (info / "METADATA").write_text(f"Name: {project.name}\nVersion: 1.0\n")
    with (info / "entry_points.txt").open("w") as file:
        (entries := ConfigParser()).read_dict(groups)
        entries.write(file)
    monkeypatch.syspath_prepend(project.absolute())


async def test_a_feature_of_ones_own(reader, monkeypatch):
    async def install():
        assert "1 passed" in reader.printed
        pretend_to_install(Path("expenses"), monkeypatch)
        await reader.restart()

    reader.happenings["uv tool install --reinstall . --with ./expenses"] = install
    await reader.follow(PAGE, "Your own feature, with its test", call("add_expense", euros=30), reader.answer())
