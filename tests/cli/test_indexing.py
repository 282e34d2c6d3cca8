import json
import re

import pytest

from bot.testing import Reply

HERE = "--conversation", "telegram:7"


def keys(seen):
    return "\n".join(f"{number}: zebrafish" for number in re.findall(r"^(\d+)\. ", seen.last, re.MULTILINE))


@pytest.fixture
async def history(cardloop, configure, model, tmp_path):
    configure(budget={"prices": {"m": {"input": 1, "output": 2}}})
    rows = [{"time": 1_700_000_000 + n, "speaker": "Ana", "text": f"We bought fish number {n}"} for n in range(70)]
    (tmp_path / "old.jsonl").write_text("\n".join(map(json.dumps, [*rows, rows[0] | {"text": "ok"}])))
    await cardloop("import", "old.jsonl", *HERE)
    model.default = keys


async def test_it_names_its_cost_asks_and_resumes(cardloop, model, history):
    status, output = await cardloop("index", *HERE)
    assert status == 1 and "--yes" in output and re.search(r"70\..*\n.*4 model calls.* tokens .* USD", output)
    assert (await cardloop("index", *HERE, typed=["n"]))[0] == 1 and not model.requests
    model.script(keys, Reply(status=400))
    status, output = await cardloop("index", *HERE, typed=["y"])
    assert status == 1 and "Stopped after 20 of 70" in output
    assert "search keys for 50" in (await cardloop("index", *HERE, "--yes"))[1]
    assert "Nothing to do" in (await cardloop("index", *HERE))[1] and len(model.requests) == 5
    assert "fish number" in (await cardloop("recall", *HERE, "zebrafish"))[1]


async def test_it_stops_at_rubbish_and_at_the_budget(cardloop, configure, model, history):
    model.script(*["I cannot."] * 3)
    status, output = await cardloop("index", *HERE, "--yes")
    assert (status, len(model.requests)) == (1, 3) and "hold no keys" in output
    configure(budget={"tokens_per_day": 100})
    status, output = await cardloop("index", *HERE, "--yes")
    assert (status, len(model.requests)) == (1, 3) and "Stopped after 0 of 70" in output
