import io
import zipfile

from bot.testing import ANA, BO, GROUP, until
from tests.builtin.erasure.test_forget import files_with
from tests.features.tasks.shell import background


async def exported(person):
    before = len(person.sent)
    await person.say("/export")
    await person.scenario.settled()
    sent = [each.file for each in person.sent[before:] if each.file and each.file.name.endswith(".zip")]
    archives = [zipfile.ZipFile(io.BytesIO(file.data)) for file in sent]
    return {name: archive.read(name) for archive in archives for name in archive.namelist()}


async def test_a_running_jobs_output_is_exported_to_whoever_started_it(bot):
    ana, bo = bot.person(ANA, GROUP), bot.person(BO, GROUP)
    task = await background(ana, "echo out$((7000 + 11)); sleep 60")
    await until(lambda: files_with(bot, "out7011"))
    assert (await exported(ana))[f"tasks/{task['task_id']}-output.txt"].strip() == b"out7011"
    assert not await exported(bo)
