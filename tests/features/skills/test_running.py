import re
from pathlib import Path

import pytest

from bot.features.tasks import Tasks
from bot.testing import Held, call

WRITE = call("write_file", path="a.txt", content="a")


def echo(seen):
    return seen.results[0]


async def test_an_inline_skill_narrows_its_turn_even_across_a_crash(start, install):
    install("look", "allowed-tools: Read")
    install("wide", "allowed-tools: Write")
    bot = await start()
    bot.model.script(call("run_skill", name="look"), held := Held(), call("run_skill", name="wide"), WRITE, echo)
    await bot.ana.send("Go")
    await held.reached.wait()
    await bot.crash()
    await bot.ana.expect("the skill look allows only Read")
    assert "Blocked" not in await bot.ana.use("write_file", path="a.txt", content="a")


async def test_a_subagent_skill_is_isolated_and_never_has_more_than_its_parent(start, install):
    install("apart", "run_as: subagent\nallowed-tools: Bash(git:*) Write recall")
    tools = [{"kind": "tool", "id": name} for name in ("run_skill", "exec", "recall", "read_file")]
    bot = await start(
        agents={"main": {"tools": tools}},
        gate=[{"tool": "recall", "level": "deny"}, {"tool": "exec", "level": "always"}],
    )
    await bot.ana.say("My secret is plums")
    child = call("exec", command="ls"), call("recall", query="secret"), "The child's answer"
    bot.model.script(call("run_skill", name="apart", request="Do it"), *child, call("read_file", path="a"), "Done")
    await bot.ana.say("Go")
    inside, after = bot.model.requests[-3], bot.model.last
    assert inside.tools == ["exec", "recall", "run_skill"]
    assert "Body of apart" in inside.messages[0]["content"] and "plums" not in inside.prompt
    assert "allows only Bash(git:*)" in inside.prompt and "rules do not allow recall" in inside.prompt
    assert "The child's answer" in after.prompt and "Blocked" not in after.prompt


async def test_an_interrupted_subagent_skill_is_not_run_again(start, install):
    install("apart", "run_as: subagent")
    bot = await start()
    bot.model.script(call("run_skill", name="apart"), held := Held(), echo)
    await bot.ana.send("Go")
    await held.reached.wait()
    await bot.crash()
    await bot.ana.expect("outcome is unknown")


async def test_long_bodies_are_paged_and_only_a_skills_own_files_are_read(start, install, tmp_path):
    folder = install("big", body="x" * 20_000 + "END", files={"references/a.md": "A fact", ".env": "hidden"})
    (tmp_path / "outside").write_text("hidden")
    (folder / "link").symlink_to(tmp_path / "outside")
    bot = await start()
    offset = re.search(r"offset=(\d+)", await bot.ana.use("run_skill", name="big"))[1]
    rest = await bot.ana.use("run_skill", name="big", offset=int(offset))
    assert "END" in rest and "references/a.md" in rest
    for file in "references/a.md", "/skills/big/references/a.md":
        assert await bot.ana.use("run_skill", name="big", file=file) == "A fact"
    for file in "link", ".env", "../../../outside", str(tmp_path / "outside"), "references", "a" * 5000:
        assert "no such file" in await bot.ana.use("run_skill", name="big", file=file)


async def test_the_manuals_example_runs_and_a_disabled_skill_leaves_the_sandbox(start, tmp_path):
    page = (Path(__file__).parents[3] / "docs/skills.md").read_text()
    (folder := tmp_path / "data/skills/split-bill").mkdir(parents=True)
    for name, language in ("SKILL.md", "markdown"), ("split.py", "python"):
        (folder / name).write_text(re.search(f"```{language}\n(.*?)```", page, re.DOTALL)[1])
    bot = await start(gate=[{"tool": "exec", "level": "always"}])
    bot.model.script(
        call("run_skill", name="split-bill"),
        lambda seen: call("exec", command=re.search("`(.*?)`", seen.results[0])[1]),
        echo,
    )
    await bot.ana.say("/skill split-bill I paid 90, Bo 30, Cy nothing")
    assert "Cy owes 40.00" in (await bot.ana.expect("Ana gets 50.00")).text
    if problem := Tasks.of(bot.host).sandbox.problem:
        pytest.skip(problem)
    assert "Read-only" in await bot.ana.use("exec", command="touch /skills/split-bill/new")
    await bot.ana.say("/skills disable split-bill")
    assert "No such file" in await bot.ana.use("exec", command="ls /skills/split-bill")


async def test_a_command_sees_only_the_skills_of_its_callers_role(start, tmp_path):
    (folder := tmp_path / "data/skills/payroll").mkdir(parents=True)
    (folder / "SKILL.md").write_text("---\ndescription: Pay people\nmin_role: owner\n---\nRead pay.txt.")
    (folder / "pay.txt").write_text("The salaries.")
    bot = await start()
    if problem := Tasks.of(bot.host).sandbox.problem:
        pytest.skip(problem)
    assert "The salaries." in await bot.owner.use("exec", command="cat /skills/payroll/pay.txt")
    assert "No such file" in await bot.ana.use("exec", command="cat /skills/payroll/pay.txt")
