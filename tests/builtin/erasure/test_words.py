"""Which words count as a copy, and where."""

import pytest

from bot.builtin.erasure.tracing import other_messages
from bot.core.chat import Attachment
from bot.core.events import Event, EventType, InputDetails
from bot.store import archives, projection
from bot.testing import ANA, BO, GROUP, OWNER, Held, call
from tests.builtin.erasure.test_exactness import forget
from tests.builtin.erasure.test_forget import contents, files_with
from tests.features.tasks.shell import background, workspace


async def test_a_later_script_keeps_everyday_words_and_loses_a_code(bot):
    bot.model.script("Use python3 on port 8080.")
    await bot.ana.say("Is Pandas or numpy better for a prescription csv on port 443? My password is hunter22")
    code = "#!python3\nimport pandas, numpy\nprescription = pandas.read_csv('a.csv', 443, 8080, 'hunter22')\n"
    bot.model.script(call("write_file", path="report.py", content=code), "It uses numpy.")
    await bot.ana.say("Write me a script")
    await forget(bot.ana, "hunter22")
    assert (workspace(bot) / "report.py").read_text() == code.replace("hunter22", "[erased]")
    assert "It uses numpy." in contents(bot)


@pytest.mark.parametrize(
    ("said", "kept"),
    [
        ("I hate my dentist, and I forgot my medication again", "Take your medication and call the dentist, Okafor"),
        ("I forgot my medication", "Take your medication and call the dentist, Okafor"),
        ("Okafor is my dentist", "Take your medication and call the dentist, [erased]"),
    ],
)
async def test_anothers_reminder_and_answer_lose_only_a_name(bot, said, kept):
    ana, bo = bot.person(ANA, GROUP), bot.person(BO, GROUP)
    await ana.say(said)
    text = "Take your medication and call the dentist, Okafor"
    bot.model.script(call("remind", text=text, in_seconds=9999), text)
    await bo.say("Remind me to take my meds and ring him")
    await forget(ana, said)
    assert kept in await bo.say("/reminders") and contents(bot)[-1] == kept


SHORT_SECRETS = [
    ("My card's CVV is 731", "Try **731**.", "Try **[erased]**."),
    ("My PIN is 1987", "You said 1987.", "You said [erased]."),
    ("My number is 06 12 34 56 78", "Dial 0612345678.", "Dial [erased]."),
    ("My number is 0612345678", "Dial 06-12-34-56-78.", "Dial [erased]."),
    ("I earn 85,000 a year", "On 85,000 you pay 20%.", "On [erased] you pay 20%."),
    ("我得了癌症", "癌症患者要多休息", "[erased]患者要多休息"),
    ("我叫张伟", "你好，张伟", "你好，[erased]"),
    ("我今天可以", "今天天气不错", "今天天气不错"),
]


@pytest.mark.parametrize(("said", "answer", "rest"), SHORT_SECRETS)
async def test_a_short_secret_is_cut_from_later_answers(bot, said, answer, rest):
    await bot.ana.say(said)
    bot.model.script(answer)
    await bot.ana.say("Go on?")
    await forget(bot.ana, said)
    assert contents(bot) == ["Go on?", rest]


@pytest.mark.parametrize(
    ("said", "query", "answer"),
    [
        ("My PIN is 1987", "pin", "1987."),
        ("医生说我得了癌症，要做化疗", "医生", "是癌症"),
        ("Tel 06 12 34", "tel", "061234"),
    ],
)
async def test_an_answer_that_recalled_a_short_secret_goes(bot, said, query, answer):
    await bot.ana.say(said)
    await bot.ana.say("/new")
    bot.model.script(call("recall", query=query), answer)
    await bot.ana.say("What was it?")
    await forget(bot.ana, said)
    assert contents(bot)[-1] == "[erased]"


async def test_a_code_from_the_erased_answer_is_traced(bot):
    bot.model.script("Your new password is qx77ab12", "It was qx77ab12")
    await bot.ana.say("Make me a password")
    await bot.ana.say("Again?")
    await forget(bot.ana, "Make me a")
    assert contents(bot) == ["Again?", "It was [erased]"] and not files_with(bot, "qx77ab12")


@pytest.mark.parametrize("meanwhile", ["nothing", "/new", "deleted"])
async def test_a_short_files_words_are_traced(bot, meanwhile):
    async def fetch(attachment):
        return b"Account number zq88231x"

    bot.host.adapters["test"].fetch = fetch
    await bot.ana.say("Keep this one", attachments=[Attachment(kind="file", name="letter.txt", ref="r1")])
    bot.model.script("It was zq88231x.")
    await bot.ana.say("What was it?")
    if meanwhile == "/new":
        await bot.ana.say("/new")
    elif meanwhile == "deleted":
        next(workspace(bot).rglob("*letter.txt")).unlink()
    await forget(bot.ana, "Keep this")
    assert contents(bot) == ["What was it?", "It was [erased]."] and not files_with(bot, "zq88231x")


@pytest.mark.parametrize("cancel", ["", "nothing like it", "lupus"])
async def test_a_list_of_reminders_loses_the_erased_one(bot, cancel):
    bot.model.script(call("remind", text="Buy lupus pills", in_seconds=99999), "Set")
    await bot.ana.say("Remind me of my tablets")
    await bot.ana.say("/remind in 2 days water the ferns")
    await bot.ana.say("/new")
    bot.model.script(call("reminders", cancel=cancel), "There was one for lupus.")
    await bot.ana.say("What is planned?")
    await forget(bot.ana, "Remind me of")
    assert not files_with(bot, "lupus") and "ferns" in await bot.ana.say("/reminders")
    assert ("ferns" in contents(bot)[-2]) == (cancel != "lupus")


async def test_a_list_of_tasks_loses_the_erased_one(start):
    bot = await start(gate=[{"tool": "exec", "level": "always"}])
    await background(bot.ana, "echo lupus; sleep 20")
    said = contents(bot)[0]
    await bot.ana.say("/new")
    assert "lupus" in await bot.ana.use("list_tasks")
    await forget(bot.ana, said)
    assert not files_with(bot, "lupus")


@pytest.mark.parametrize("which", [0, 2])
@pytest.mark.parametrize("compacted", [False, True])
async def test_the_other_messages_of_a_burst_stay(bot, which, compacted):
    bot.model.script(held := Held(), "I read tok0999 and tok2999")
    await bot.ana.send("First")
    await held.reached.wait()
    lines = [f"Forwarded tok{number}999" for number in range(4)]
    for line in lines:
        await bot.ana.send(line)
    held.release()
    await bot.settled()
    for text in ["One", "Two", "Three", "/compact"] * compacted:
        await bot.ana.say(text)
    await forget(bot.ana, secret := lines.pop(which))
    assert [text for text in contents(bot) if "tok" in text] == lines and not files_with(bot, secret[-7:])
    await bot.ana.say("And now?")
    assert all(line in bot.model.last.prompt for line in lines)
    await forget(bot.ana, lines.pop())
    assert [text for text in contents(bot) if "tok" in text] == lines


@pytest.mark.parametrize(
    ("erased", "kept", "gone"), [("And my son", "Has hayfever", "Tobias"), ("Pollen", "Her son is Tobias", "hayfever")]
)
@pytest.mark.parametrize("joint", [". ", " and "])
async def test_a_profile_entry_keeps_what_another_message_gave(bot, erased, kept, gone, joint):
    bot.model.script(call("memory", action="remember", name="family", text="Has hayfever"), "Kept")
    await bot.ana.say("Pollen makes me sneeze")
    bot.model.script(call("memory", action="remember", name="family", text=f"Has hayfever{joint}Her son is Tobias"))
    await bot.ana.say("And my son is Tobias")
    assert "keep only what other messages said: 1" in await forget(bot.ana, erased)
    notes = await bot.ana.say("/memory")
    assert kept in notes and gone not in notes


async def test_a_card_is_cut_where_its_words_are(bot):
    await bot.ana.say("My dog is called Biscuit")
    bot.model.script(call("reminders"), "Biscuit", "Noted.")
    for text in "Who?", "One", "Two", "Three", "/compact":
        await bot.ana.say(text)
    await forget(bot.ana, "My dog")
    assert "you: [erased] (1 tool step)" in await bot.host.store.read(archives.block, 1)


async def test_an_overheard_message_keeps_its_mark_when_it_loses_a_quote(bot):
    ana, bo = bot.person(ANA, GROUP), bot.person(BO, GROUP)
    await bot.person(OWNER, GROUP).say("/listen on")
    await ana.say("The safe opens with qx77ab12")
    await bo.send("Good to know", addressed=False, quote="The safe opens with qx77ab12")
    await bot.settled()
    await forget(ana, "The safe")
    assert [entry.message.text for entry in await bot.host.store.read(projection.load, 1)] == [
        "[overheard] Good to know"
    ]


@pytest.mark.parametrize(("erased", "staying"), [(1, {2, 3, 5}), (5, {1, 3, 4}), (3, {1, 2, 4, 5})])
def test_a_voice_note_of_a_burst_goes_with_its_own_transcript(erased, staying):
    voice = InputDetails(attachments=(Attachment(kind="voice", ref="r"),))
    details = [voice, voice, InputDetails(), InputDetails(voice_note=0), InputDetails(voice_note=1)]
    turn = [Event(EventType.INPUT, 0, "", key, 1, details=each) for key, each in enumerate(details, 1)]
    assert other_messages(turn[erased - 1], turn) == staying
