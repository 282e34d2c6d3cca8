import io
import re
from importlib.util import find_spec

import pytest
from aiohttp import web

from bot.core.errors import ConfigError
from bot.testing import Held, call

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
    assert first.last.endswith(f"from Ana]\n(voice note, transcribed) {SAID}")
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
    monkeypatch.setattr("bot.features.media.voice.find_spec", lambda name: None)
    with pytest.raises(ConfigError, match="`voice` extra"):
        await start(media={"transcription": "tiny"})
    bot = await start(media={"transcription": "auto"})
    await bot.ana.say("Listen", attachments=[upload("voice", b"audio")])
    assert "not set up" in bot.ana.replies[0] and "could not hear" in bot.model.last.last


# Run before the program: PyAV is real, but refuses on every version the option that version 19 dropped, and of
# faster-whisper only the model is replaced, by one that describes the samples it is given.
STAND_INS = """
import av, faster_whisper
from types import SimpleNamespace

def open_as_in_19(*arguments, real=av.open, **options):
    if "metadata_errors" in options:
        raise TypeError("open() got an unexpected keyword argument 'metadata_errors'")
    return real(*arguments, **options)

class Model:
    def __init__(self, name, device, **options):
        self.name = name
    def transcribe(self, samples, **options):
        assert samples.dtype == "float32" and samples.ndim == 1 and samples.any()
        heard = f" {len(samples) / 16000:.1f} s at {samples.std() * 2**0.5:.1f}"
        return [SimpleNamespace(text=f" {self.name} 听到"), SimpleNamespace(text=heard)], None

av.open, faster_whisper.WhisperModel = open_as_in_19, Model
"""


def recording(container, codec, rate, seconds, volume=0.5):
    """A real file that holds a tone."""
    av, numpy = pytest.importorskip("av"), pytest.importorskip("numpy")
    tone = volume * 32767 * numpy.sin(numpy.arange(rate * seconds) * 2 * numpy.pi * 220 / rate)
    frame = av.AudioFrame.from_ndarray(tone.astype("int16")[None], format="s16", layout="mono")
    frame.sample_rate = rate
    with av.open(file := io.BytesIO(), "w", container) as output:
        stream = output.add_stream(codec, rate, layout="mono")
        output.mux([*stream.encode(frame), *stream.encode(None)])
    return file.getvalue()


@pytest.mark.parametrize(
    ("audio", "said"),
    [
        (("ogg", "libopus", 48_000, 2), "transcribed) small 听到 2.0 s at 0.5"),
        (("wav", "pcm_s16le", 8000, 3), "transcribed) small 听到 3.0 s at 0.5"),
        (("wav", "pcm_s16le", 1000, 901), "than 15 minutes"),
        (b"junk", "cannot be read"),
        (b"P1 1 1 0 ", "cannot be read"),
        (("wav", "pcm_s16le", 8000, 1, 0), "(exit 1)"),
    ],
    ids=["opus", "wav", "long", "junk", "picture", "the model fails"],
)
async def test_real_audio_is_decoded_for_the_local_model(start, upload, tmp_path_factory, monkeypatch, audio, said):
    if not find_spec("faster_whisper"):
        pytest.skip("needs the `voice` extra")
    folder = tmp_path_factory.mktemp("stand-ins")
    (folder / "sitecustomize.py").write_text(STAND_INS, encoding="utf-8")
    monkeypatch.setenv("PYTHONPATH", str(folder))
    bot = await start(media={"transcription": "auto"})
    await bot.ana.say("Listen", attachments=[upload("voice", audio if isinstance(audio, bytes) else recording(*audio))])
    assert said in bot.model.last.last


async def test_past_a_cap_no_provider_is_paid_to_listen(bot, upload, endpoint):
    await bot.restart(budget={"tokens_per_day": 1})
    await bot.ana.say("Hello")
    assert "all my tokens" in await bot.ana.say("Listen", attachments=[upload("voice", SAID.encode())])
    assert not endpoint[1] and list(bot.folder.glob("data/workspaces/*/received/*"))


async def test_a_voice_note_that_joins_a_turn_is_heard(bot, upload):
    bot.model.script(held := Held(call("recall", query="locker")))
    await bot.ana.send("Find my code")
    await held.reached.wait()
    await bot.ana.send("Listen", attachments=[upload("voice", SAID.encode())])
    held.release()
    await bot.settled()
    assert SAID in bot.model.last.messages[-1]["content"] and bot.ana.replies == ["Noted."]
