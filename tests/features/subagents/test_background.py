import json

import pytest

from bot import Context, Feature, Role, tool
from bot.features.tasks import Tasks
from bot.testing import ANA, GROUP, OWNER, Held, Reply, call, until

WORKER = {"agent": "worker", "description": "Works", "extra_params": [{"name": "name"}]}


@pytest.fixture
async def bot(start):
    worker = {"model": "small", "tools": ["exec", "recall"], "resume_context_rounds": 2}
    gate = [{"tool": "exec", "level": "always"}]
    bot = await start(agents={"main": {"tools": ["*", WORKER]}, "worker": worker}, gate=gate, tasks={"sandbox": "off"})
    bot.child_steps, script = [], bot.model.next_step

    async def next_step(seen):
        return bot.child_steps.pop(0) if seen.body["model"] == "small" else await script(seen)

    bot.model.next_step = next_step
    return bot


def news(bot):
    return bot.sql(
        """SELECT address, content FROM events JOIN conversations c ON c.id = conversation_id
           WHERE type = 'external_input' AND content LIKE 'task_settled%'"""
    )


def statuses(bot, kind):
    tasks = [json.loads(task) for (task,) in bot.sql("SELECT task FROM tasks")]
    return [task.get("status", "running") for task in tasks if task["kind"] == kind]


async def leave_running(bot, person, *steps, **arguments):
    bot.child_steps += steps
    bot.model.script(call("worker", **{"request": "Dig"} | arguments), "On it.")
    await person.send("Go")
    await bot.clock.run_until(lambda: "On it." in person.replies)
    await bot.settled()


async def test_a_slow_call_is_acknowledged_shown_on_the_board_and_reported_once(bot):
    await leave_running(bot, bot.ana, held := Held("Gold."), name="mine")
    assert "worker: mine" in await bot.ana.say("/tasks")
    assert "Already started" in await bot.ana.use("worker", request="Dig there", name="mine")
    bot.model.script("🔔 It struck it rich.")
    held.release()
    await bot.ana.expect("struck it rich")
    [(address, text)] = news(bot)
    assert address == bot.ana.address and "Gold." in text and not any("Gold." in reply for reply in bot.ana.replies)


async def test_a_crash_gives_one_interrupted_report_in_the_right_topic(bot):
    topic = bot.person(ANA, f"{GROUP}/7")
    await leave_running(bot, topic, Held())
    bot.model.script("🔔 It was interrupted.")
    await bot.crash()
    await topic.expect("interrupted")
    await bot.settled()
    await bot.crash()
    await bot.settled()
    [(address, text)] = news(bot)
    assert address == topic.address and "Interrupted" in text


async def test_a_crash_during_the_call_gives_its_turn_the_report(bot):
    bot.child_steps.append(held := Held())
    bot.model.script(call("worker", request="Dig"), "Sorry.")
    await bot.ana.send("Go")
    await held.reached.wait()
    await bot.crash()
    await bot.ana.expect("Sorry.")
    await bot.clock.run_until(lambda: bot.sql("SELECT 1 FROM tasks WHERE closed"))
    assert "Interrupted" in bot.model.last.results[0] and not news(bot)


async def test_resuming_restores_the_last_rounds(bot):
    bot.child_steps += ["Answer 1", "Answer 2", "Answer 3", "Answer 4"]
    task_id = json.loads(await bot.ana.use("worker", request="Ask 1"))["task_id"]
    for number in (2, 3, 4):
        result = json.loads(await bot.ana.use("resume_task", task_id=task_id, input=f"Ask {number}"))
        assert (result["task_id"], result["output"]) == (task_id, f"Answer {number}")
        await bot.restart()
    texts = [message["content"] for message in bot.model.requests[-2].messages[1:]]
    assert texts[:-1] == ["Ask 2", "Answer 2", "Ask 3", "Answer 3"] and texts[-1].endswith("Ask 4")


async def test_a_model_error_fails_the_task_and_resuming_keeps_the_request(bot):
    bot.child_steps += [Reply("No such thing.", status=422), lambda seen: seen.last]
    failed = json.loads(await bot.ana.use("worker", request="Dig a well"))
    assert failed["status"] == "failed" and "No such thing" in failed["error"]
    assert "Dig a well" in await bot.ana.use("resume_task", task_id=failed["task_id"], input="Try again")


async def test_an_owners_follow_up_runs_at_the_creators_role(start):
    @tool(read_only=True, role=Role.OWNER)
    async def vault(ctx: Context) -> str:
        """Open the vault."""
        return "Open."

    agents = {"main": {"tools": ["*", WORKER]}, "worker": {"tools": ["vault", "recall"]}}
    bot = await start(Feature("vault", tools=[vault]), agents=agents)
    bot.model.script(call("worker", request="Dig"), "Dug.", "Done.")
    await bot.person(ANA, GROUP).say("Go")
    task_id = json.loads(bot.model.last.results[0])["task_id"]
    bot.model.script(call("resume_task", task_id=task_id, input="Deeper"), "Dug.", "Done.")
    await bot.person(OWNER, GROUP).say("Go")
    assert bot.model.requests[-2].tools == ["recall"]


async def test_a_child_stops_once_its_creator_is_revoked(bot):
    await leave_running(bot, bot.ana, held := Held(call("exec", command="true")))
    await bot.owner.say(f"/revoke {bot.ana.address}")
    held.release()
    assert statuses(bot, "agent") == ["cancelled"] and len(bot.sql("SELECT 1 FROM tasks")) == 1


async def test_a_childs_slow_job_reports_to_the_child_alone(bot, tmp_path):
    command = f"until [ -e {tmp_path}/go ]; do sleep 0.05; done; echo finished-late"
    await leave_running(bot, bot.ana, call("exec", command=command), lambda seen: f"Saw {seen.results[0]}")
    await until(lambda: len(bot.sql("SELECT 1 FROM tasks")) == 2)
    begun = bot.clock.now_ms()
    await bot.clock.run_until(lambda: bot.clock.now_ms() > begun + 30_000)
    (tmp_path / "go").touch()
    [(_, text)] = await until(lambda: news(bot))
    await bot.settled()
    assert "Saw" in text and "finished-late" in text and bot.ana.replies == ["On it.", "Noted."]


@pytest.mark.parametrize("ending", ["cancel", "crash"])
async def test_a_childs_job_does_not_outlive_it(bot, ending):
    await leave_running(bot, bot.ana, call("exec", command="sleep 100"))
    await until(lambda: len(bot.sql("SELECT 1 FROM tasks")) == 2)
    job, agent = (each.task for each in Tasks.of(bot.host).manager.current(1))
    await (bot.crash() if ending == "crash" else bot.ana.say(f"/tasks cancel {agent.id}"))
    await until(lambda: statuses(bot, job.kind) == ["cancelled"])
    await bot.settled()
    assert [agent.id in text for _, text in news(bot)] == [True]
    assert not any(job.id in reply for reply in bot.ana.replies)


async def test_a_clean_stop_ends_the_agent_and_tells_its_chat_once(bot):
    await leave_running(bot, bot.ana, Held())
    await bot.restart()
    await bot.settled()
    assert sum("The bot was stopped." in reply for reply in bot.ana.replies) == 1
    assert statuses(bot, "agent") == ["cancelled"]


@pytest.mark.parametrize("finished", [False, True])
@pytest.mark.parametrize("what", ["all confirm", "{key:x}"])
async def test_forget_reaches_an_agents_request_and_rounds(bot, what, finished):
    await leave_running(bot, bot.ana, held := Held("Found zanzibar."), request="Dig for zanzibar")
    if finished:
        held.release()
        await bot.ana.expect("Noted.")
    [(key,)] = bot.sql("SELECT min(key) FROM events")
    assert "Erased" in await bot.ana.say("/forget " + what.format(key=key))
    held.release()
    await bot.stop()
    assert not [file for file in bot.folder.rglob("*") if file.is_file() and b"zanzibar" in file.read_bytes()]


async def test_children_that_run_the_same_command_each_get_its_result(bot):
    command = "echo >> arrived; until [ $(wc -l < arrived) = 2 ]; do sleep 0.02; done; echo met"
    results, script = [], bot.model.next_step

    async def next_step(seen):
        if seen.body["model"] != "small":
            return await script(seen)
        results.extend(seen.results)
        return "Done." if seen.results else call("exec", command=command)

    bot.model.next_step = next_step
    bot.model.script(Reply(calls=[("worker", {"request": request}) for request in ("North", "South")]))
    await bot.ana.send("Go")
    await until(lambda: results)
    assert "Already started" not in results[0]
    await bot.settled()
    assert [json.loads(result)["output"] for result in results] == ["met\n", "met\n"]
