import io
import subprocess
import sys

import pytest
import yaml

from adapters.wechat.qr_login import log_in
from bot.core.errors import CardloopError
from bot.testing import InstantClock, until
from tests.support.ilink import USER


def confirmed(phone, bot_id="first@im.bot"):
    return {"status": "confirmed", "bot_token": phone.token, "ilink_bot_id": bot_id, "ilink_user_id": phone.user}


@pytest.fixture
def scan(wechat, monkeypatch):
    async def scan(*statuses, typed=""):
        (file := wechat.folder / "cardloop.yaml").write_text(yaml.safe_dump(wechat.config))
        monkeypatch.setattr(sys, "stdin", io.StringIO(typed))
        wechat.ilink.statuses.extend({"status": it} if isinstance(it, str) else it for it in statuses)
        await log_in(file, "wechat", InstantClock())

    return scan


async def role_of(wechat, phone):
    before = len(phone.texts)
    phone.say("/whoami")
    return (await wechat.clock.run_until(lambda: phone.texts[before:]))[-1]


async def test_every_login_state_leads_to_a_private_file_and_a_second_account(wechat, scan, capsys):
    bo = wechat.ilink.add_phone("bo@im.wechat", "token-of-bo")
    redirect = {"status": "scaned_but_redirect", "redirect_host": wechat.ilink.url.removeprefix("http://")}
    wechat.ilink.faults["get_qrcode_status"].append(502)
    steps = ["wait", "expired", "verify_code_blocked", redirect, "need_verifycode", "need_verifycode", "scaned"]
    await scan(*steps, confirmed(bo), typed="111\n222\n")
    assert [call.get("verify_code") for call in wechat.ilink.login_calls[-4:]] == [None, "111", "222", None]
    [file] = wechat.folder.glob("data/logins/wechat/*")
    assert file.stat().st_mode & 0o777 == 0o600 and bo.token in file.read_text()
    printed = capsys.readouterr().out
    assert "█" in printed and "Those were wrong" in printed and bo.token not in printed
    assert "Role: member" in await role_of(wechat, bo)
    assert await wechat.ask("Still here?") == ["Noted."] and len(bo.sent) == 1

    await scan("binded_redirect")
    assert wechat.ilink.login_calls[-2]["local_token_list"] == [bo.token]
    assert "nothing has changed" in capsys.readouterr().out


@pytest.mark.parametrize(("typed", "role"), [("y\n", "owner"), ("n\n", "member"), ("", "member")])
async def test_the_operator_says_whether_the_scanner_owns_a_bot_without_an_owner(wechat, scan, typed, role):
    await wechat.restart(access={"owners": []})
    await scan(confirmed(bo := wechat.ilink.add_phone("bo@im.wechat", "token-of-bo")), typed=typed)
    assert f"Role: {role}" in await role_of(wechat, bo)


@pytest.mark.parametrize(
    ("statuses", "why"),
    [(["expired"] * 3, "None of 3"), ([], "not confirmed in time"), (["confirmed"], "left out its token")],
)
async def test_a_failed_login_says_why_and_saves_nothing(wechat, scan, statuses, why):
    with pytest.raises(CardloopError, match=why):
        await scan(*statuses)
    assert not list(wechat.folder.glob("data/logins/*/*"))


async def test_an_expired_login_is_reported_once_and_a_new_scan_takes_over(wechat, scan):
    await wechat.ask("Hello")
    wechat.ilink.expire(wechat.phone)
    await wechat.owner.expect(f"login of wechat:{USER} has expired")
    await wechat.post("tea")
    await wechat.restart()
    await wechat.clock.run_until(wechat.host.problems)
    assert "cardloop login wechat" in await wechat.owner.say("/status")
    assert sum(reply.startswith("The WeChat login") for reply in wechat.owner.replies) == 1

    wechat.phone.token = "the-second-token"
    await scan(confirmed(wechat.phone))
    await role_of(wechat, wechat.phone)
    await until(lambda: USER in wechat.phone.texts[-1])
    assert sum("tea" in text for text in wechat.phone.texts) == 1
    await wechat.clock.run_until(lambda: not wechat.host.problems())
    await wechat.restart()
    assert await wechat.ask("And now?") == ["Noted."]


async def test_a_damaged_login_shows_in_status_and_stops_nothing(wechat):
    (folder := wechat.folder / "data/logins/wechat").mkdir(parents=True)
    (folder / "broken.json").write_text("{")
    assert "broken.json is damaged" in (await wechat.clock.run_until(wechat.host.problems))[0]
    assert await wechat.ask("Hello") == ["Noted."]


def test_the_command_loads_nothing_heavy_until_it_runs():
    code = "import sys, adapters.wechat; print({'aiohttp', 'cryptography', 'pydantic', 'segno'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
