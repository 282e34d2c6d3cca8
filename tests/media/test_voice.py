import re

import pytest
from aiohttp import web

from bot.core.errors import ConfigError
from tests.support.model import Held, call

SAID = "The locker code is quince"


@pytest.fixture
async def endpoint():
    """Its transcript of a clip is the clip's bytes."""
    forms = []

    async def transcribe(request):
        form = await request.post()
        forms.append((request.path, request.headers["Authorization"], form["model"], form["file"].filename))
        with form["file"].file as file:
            text = file.read().decode()
        return web.json_response({"text": text}, status=500 if text == "broken" else 200)

    await (runner := web.ServerRunner(web.Server(transcribe))).setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    yield f"http://127.0.0.1:{runner.addresses[0][1]}/v1", forms
    await runner.cleanup()


@pytest.fixture
async def bot(start, endpoint, monkeypatch):
    monkeypatch.setenv("EARS_KEY", "sk-ears-123456")
    ears = {"api_endpoint": endpoint[0], "api_key_env": "EARS_KEY"}
    return await start(media={"transcription": "whisper-1", "provider": "ears"}, providers={"ears": ears})


async def test_the_transcript_reaches_the_model_in_that_turn_and_stays(bot, upload, endpoint):
    bot.model.script(call("recall", query="nothing"))
    await bot.ana.say("Listen", attachments=[upload("voice", SAID.encode(), media_type="audio/ogg")])
    await bot.ana.say("Thanks")
    first, second, third = bot.model.requests
    assert first.last.endswith(f"Ana: (voice note, transcribed) {SAID}")
    assert second.prompt.startswith(first.prompt) and third.prompt.startswith(second.prompt)
    assert endpoint[1] == [("/v1/audio/transcriptions", "Bearer sk-ears-123456", "whisper-1", "voice.ogg")]


async def test_recall_finds_it_and_forget_erases_it_with_the_audio(bot, upload):
    await bot.ana.say("Listen", attachments=[upload("voice", SAID.encode())])
    assert "Nothing found" in await bot.bo.say("/recall quince")
    key = re.search(rf"\[(\w+)\] Ana: {SAID}", await bot.ana.say("/recall quince"))[1]
    await bot.ana.say(f"/forget {key}")
    await bot.ana.say("What was it?")
    assert "quince" not in bot.model.last.prompt + str(bot.sql("SELECT * FROM events"))
    assert not list(bot.folder.glob("data/workspaces/*/received/*"))


@pytest.mark.parametrize("note_was_stored", [True, False])
async def test_a_crash_does_not_transcribe_it_again(bot, upload, endpoint, note_was_stored):
    bot.model.script(held := Held(), "Got it.")
    await bot.ana.send("Listen", attachments=[upload("voice", SAID.encode()), upload("voice", b"And pear")])
    await held.reached.wait()
    await bot.kill()
    if not note_was_stored:
        bot.sql("UPDATE projection SET note = ''")
    await bot.start()
    await bot.ana.expect("Got it.")
    assert len(endpoint[1]) == 2
    assert bot.model.last.prompt.count(SAID) == bot.model.last.prompt.count("And pear") == 1


@pytest.mark.parametrize(
    ("data", "size", "said"),
    [(b"broken", 6, "HTTP 500"), (b" ", 1, "no speech"), (None, 1, "has expired"), (b"", 10**8, "larger than 20 MB")],
)
async def test_a_failure_is_explained_to_both(bot, upload, data, size, said):
    await bot.ana.say("Listen", attachments=[upload("voice", data, size=size), upload("voice", SAID.encode())])
    assert said in bot.ana.replies[0] and said in bot.model.last.prompt and SAID in bot.model.last.last


async def test_without_a_transcriber_both_are_told(start, upload, monkeypatch):
    monkeypatch.setattr("bot.features.media.transcribers.find_spec", lambda name: None)
    with pytest.raises(ConfigError, match="`voice` extra"):
        await start(media={"transcription": "tiny"})
    bot = await start(media={"transcription": "auto"})
    await bot.ana.say("Listen", attachments=[upload("voice", b"audio")])
    assert "not set up" in bot.ana.replies[0] and "could not hear" in bot.model.last.last


FAKE_AV = """
from contextlib import nullcontext
from types import SimpleNamespace
time_base, FFmpegError = 1, ValueError
def open(file):
    return nullcontext(SimpleNamespace(duration=int(file.read())))
"""
FAKE_WHISPER = """
from types import SimpleNamespace
def decode_audio(file):
    return int(file.read())
class WhisperModel:
    def __init__(self, name, device, **options):
        self.name = name
    def transcribe(self, seconds, **options):
        return [SimpleNamespace(text=f" {self.name} 听到"), SimpleNamespace(text=f" {60 // seconds}")], None
"""


@pytest.mark.parametrize(
    ("audio", "said"),
    [
        (b"5", "transcribed) small 听到 12"),
        (b"901", "than 15 minutes"),
        (b"junk", "cannot be read"),
        (b"0", "(exit 1)"),
    ],
)
async def test_the_local_model_runs_in_its_own_process(start, upload, tmp_path_factory, monkeypatch, audio, said):
    folder = tmp_path_factory.mktemp("libraries")
    (folder / "av.py").write_text(FAKE_AV)
    (folder / "faster_whisper.py").write_text(FAKE_WHISPER, encoding="utf-8")
    monkeypatch.setenv("PYTHONPATH", str(folder))
    monkeypatch.setattr("bot.features.media.transcribers.find_spec", lambda name: True)
    bot = await start(media={"transcription": "auto"})
    await bot.ana.say("Listen", attachments=[upload("voice", audio)])
    assert said in bot.model.last.last
