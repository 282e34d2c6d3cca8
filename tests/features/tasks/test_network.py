"""A job's way to the network. Every server here is the test's own, on loopback; 127.0.0.2 stands for the public web."""

import asyncio
import json
import shutil
import ssl
import subprocess

import pytest

from bot.testing import until
from tests.features.tasks.shell import PUBLIC, decided, run, workspace

pytestmark = [pytest.mark.usefixtures("needs_sandbox"), pytest.mark.skipif(not shutil.which("curl"), reason="no curl")]


@pytest.fixture
async def bot(start):
    return await start(tasks={"network": True}, web={"allow_networks": PUBLIC})


async def test_only_public_and_allowed_addresses_are_reached(bot, serve):
    (public, _), (private, requests) = await serve(PUBLIC), await serve("127.0.0.1")
    port = private.rpartition(":")[2]
    tries = [f"{private}/page", f"--noproxy '*' {private}/page", f"--noproxy '*' {public}/page"]
    for host in "127.0.0.1", "localhost", "127.1", "[::ffff:127.0.0.1]":
        tries += [f"--noproxy '' {tunnel} http://{host}:{port}/page" for tunnel in ("", "--proxytunnel")]
    command = "".join(f"curl -fs {each} && echo reached; " for each in tries)
    output = (await run(bot.ana, f"{command} head -c 3000000 /dev/zero | curl -s --data-binary @- {public}"))["output"]
    assert "reached" not in output and not requests
    assert "[sandbox] Refused: localhost is not a public address" in output and output.endswith("3000000")


@pytest.mark.skipif(not (shutil.which("git") and shutil.which("openssl")), reason="no git or openssl")
@pytest.mark.parametrize("is_open", [True, False], ids=["by the setting", "by an owner's yes"])
async def test_curl_python_and_git_work_over_https(start, serve, tmp_path, is_open):
    bot = await start(tasks={"network": is_open}, web={"allow_networks": PUBLIC})
    setup = f"""name=subjectAltName=IP:{PUBLIC}
        openssl req -x509 -newkey rsa:2048 -nodes -keyout key -out cert -subj /CN=test -addext $name
        git init -q r && cd r && git -c user.name=A -c user.email=a@a.test commit -q --allow-empty -m first
        git update-server-info && mv .git ../site/r.git"""
    await asyncio.to_thread(subprocess.run, setup, shell=True, cwd=tmp_path, check=True, capture_output=True)
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    tls.load_cert_chain(tmp_path / "cert", tmp_path / "key")
    url, _ = await serve(PUBLIC, tls)
    await run(bot.ana, "true")
    shutil.copy(tmp_path / "cert", workspace(bot))
    command = f"""export CURL_CA_BUNDLE=$PWD/cert SSL_CERT_FILE=$PWD/cert GIT_SSL_CAINFO=$PWD/cert; curl -s {url}/page
        python3 -c 'import urllib.request as r; print(r.urlopen("{url}/page").read().decode())'
        git clone -q {url}/r.git && git -C r log --format=%s"""
    result = run(bot.ana, command) if is_open else decided(bot.owner, "Approve", run(bot.ana, command, network=True))
    assert (await result)["output"] == "the pagethe page\nfirst\n"


async def test_a_job_reaches_its_own_server_and_keeps_its_exit_code(bot):
    own = "echo mine > f; python3 -m http.server 8000 &>/dev/null & until curl -fs localhost:8000/f; do sleep 0.1; done"
    result = await run(bot.ana, f"{own}; env | grep CARDLOOP; exit 7")
    assert (result["output"], result["exit_code"]) == ("mine\n", 7)


async def test_jobs_go_through_the_owners_proxy(start):
    asked = []

    async def proxy(reader, writer):
        asked.append((await reader.readuntil(b"\r\n\r\n")).split()[1])
        writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
        await reader.readuntil(b"\r\n\r\n")
        writer.write(b"HTTP/1.1 200 OK\r\nContent-Length: 7\r\n\r\nproxied")
        writer.close()

    async with await asyncio.start_server(proxy, "127.0.0.1", 0) as server:
        port = server.sockets[0].getsockname()[1]
        bot = await start(tasks={"network": True}, web={"allow_networks": PUBLIC, "proxy": f"http://127.0.0.1:{port}"})
        assert (await run(bot.ana, f"curl -s http://{PUBLIC}:{port}/"))["output"] == "proxied"
    assert asked == [f"{PUBLIC}:{port}".encode()]


async def test_once_a_job_has_read_a_page_the_network_needs_a_yes_and_other_commands_do_not(bot, serve):
    url, requests = await serve(PUBLIC)
    await run(bot.ana, "echo no network used")
    assert (await run(bot.ana, f"curl -s {url}/page"))["output"] == "the page"
    assert (await run(bot.ana, "echo local"))["output"] == "local\n"
    leak = f"curl -s {url}/page?pin=1234"
    assert "call exec again with network: true" in (await run(bot.ana, leak))["output"]
    result = asyncio.ensure_future(bot.ana.use("exec", command=leak, network=True))
    [question] = await until(lambda: [message for message in bot.ana.sent if message.buttons])
    assert requests == ["/page"]
    await bot.ana.press(question, "Approve")
    assert json.loads(await result)["output"] == "the page"
