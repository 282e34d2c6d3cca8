"""A real Matrix homeserver on loopback, which talks to no other, and a relay in front of it that can misbehave."""

import base64
import hmac
import json
import os
import re
import secrets
import subprocess
import time
from contextlib import suppress
from pathlib import Path

import aiohttp
import httpx
import pytest
from aiohttp import web
from aiohttp.test_utils import unused_port
from yarl import URL

PYTHON = Path(__file__).parents[2] / ".tools" / "synapse" / "bin" / "python"
NAME, PASSWORD = "example.test", "Stand-in-password-1"
MAX_UPLOAD = 1 << 20
_SHARED_SECRET = "for-registering"
_UNLIMITED = {"per_second": 10_000, "burst_count": 10_000}


class Synapse:
    def __init__(self, folder):
        self.folder, self.port = folder, unused_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.http = httpx.Client(base_url=self.url, trust_env=False, timeout=90)
        (folder / "key").write_text(f"ed25519 a_test {base64.b64encode(os.urandom(32)).decode().rstrip('=')}")
        (folder / "homeserver.yaml").write_text(json.dumps(self._config()))

    def _config(self):
        limits = ("message", "room_creation", "joins_per_room", "key_requests", "media_create")
        return {
            "server_name": NAME,
            "listeners": [
                {
                    "port": self.port,
                    "bind_addresses": ["127.0.0.1"],
                    "type": "http",
                    "resources": [{"names": ["client"]}],
                }
            ],
            "database": {"name": "sqlite3", "args": {"database": str(self.folder / "homeserver.db")}},
            "media_store_path": str(self.folder / "media"),
            "signing_key_path": str(self.folder / "key"),
            "federation_domain_whitelist": [],
            "trusted_key_servers": [],
            "send_federation": False,
            "report_stats": False,
            "registration_shared_secret": _SHARED_SECRET,
            "bcrypt_rounds": 4,
            "max_upload_size": MAX_UPLOAD,
            "presence": {"enabled": False},
            "push": {"enabled": False},
            **{f"rc_{name}": _UNLIMITED for name in limits},
            "rc_login": dict.fromkeys(("address", "account", "failed_attempts"), _UNLIMITED),
            "rc_joins": {"local": _UNLIMITED},
            "rc_invites": dict.fromkeys(("per_room", "per_user", "per_issuer"), _UNLIMITED),
        }

    def __enter__(self):
        if not (PYTHON.parent / "synapse_homeserver").exists():
            (pytest.fail if os.environ.get("CI") else pytest.skip)("Synapse is missing. ./scripts/test installs it.")
        self.start()
        self._admin = {"Authorization": f"Bearer {self._register('admin', admin=True)['access_token']}"}
        return self

    def __exit__(self, *_):
        self.stop()
        self.http.close()

    def start(self):
        with (log := self.folder / "log").open("a") as output:
            command = [PYTHON, "-m", "synapse.app.homeserver", "-c", "homeserver.yaml"]
            self._process = subprocess.Popen(command, cwd=self.folder, stdout=output, stderr=output, env={})
        try:
            while self._process.poll() is None:
                with suppress(httpx.TransportError):
                    return self.http.get("/health").raise_for_status()
                time.sleep(0.1)
            pytest.fail(f"Synapse did not start:\n{log.read_text()[-3000:]}")
        except BaseException:
            self.stop()
            raise

    def stop(self):
        self._process.kill()
        self._process.wait()

    def register(self, name):
        """Make an account that no other test has, and return its Matrix ID."""
        session = self._register(f"{name}-{secrets.token_hex(3)}", displayname=name.title())
        self.http.post("/_matrix/client/v3/logout", headers={"Authorization": f"Bearer {session['access_token']}"})
        return session["user_id"]

    def log_in(self, user):
        """A new device's access token."""
        login = {"type": "m.login.password", "identifier": {"type": "m.id.user", "user": user}, "password": PASSWORD}
        return self.http.post("/_matrix/client/v3/login", json=login).json()["access_token"]

    def admin(self, method, path, body=None):
        return (
            self.http.request(method, f"/_synapse/admin/{path}", json=body, headers=self._admin)
            .raise_for_status()
            .json()
        )

    def devices(self, user):
        return [device["device_id"] for device in self.admin("GET", f"v2/users/{user}/devices")["devices"]]

    def sign_out(self, user):
        self.admin("POST", f"v2/users/{user}/delete_devices", {"devices": self.devices(user)})

    def _register(self, name, admin=False, **more):
        nonce = self.http.get(where := "/_synapse/admin/v1/register").json()["nonce"]
        signed = "\0".join([nonce, name, PASSWORD, "admin" if admin else "notadmin"])
        mac = hmac.new(_SHARED_SECRET.encode(), signed.encode(), "sha1").hexdigest()
        account = {"nonce": nonce, "username": name, "password": PASSWORD, "admin": admin, "mac": mac, **more}
        return self.http.post(where, json=account).raise_for_status().json()


class Relay:
    """Passes the bot's requests to Synapse. Unless a test sets one of its attributes, it changes nothing."""

    def __init__(self, synapse):
        self._synapse = synapse
        self.is_down = False
        self.fails_syncs = False
        """Keeps the bot from learning what happens in its rooms, while it can still send."""
        self.failing_sends = 0
        """How many of the next messages get a 502 and never reach Synapse."""
        self.after_send = None
        """Awaited once Synapse has taken a message. If it returns true, the bot gets a 502 all the same."""
        self.forgets_ids = False
        """Gives each send a new transaction id, which is how a server behaves that has forgotten the old one."""
        self.hides_history = False
        """Shows the bot no earlier events, so that only the transaction id can prevent a repeat."""
        self.rewind_to = None
        """The position from which the next sync is read instead."""
        self.position, self.confirmed, self._delivered = None, set(), {}
        self.requests = []
        """The method, path and body of each, with Synapse's status."""

    async def __aenter__(self):
        self._session = aiohttp.ClientSession()
        app = web.Application(client_max_size=10 * MAX_UPLOAD)
        app.router.add_route("*", "/{path:.*}", self._pass_on)
        self._runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.1)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}"
        return self

    async def __aexit__(self, *_):
        await self._runner.cleanup()
        await self._session.close()

    async def _pass_on(self, request):
        url, body = URL(self._synapse.url + request.raw_path, encoded=True), await request.read()
        is_send, is_sync = bool(re.search("/send/m.room", request.path)), request.path.endswith("/sync")
        if self.is_down or (is_send and self.failing_sends):
            self.failing_sends -= is_send and not self.is_down
            return web.Response(status=502)
        if self.hides_history and request.path.endswith("/messages"):
            return web.json_response({"chunk": []})
        if is_send and self.forgets_ids:
            url = URL(f"{url}{secrets.token_hex(4)}", encoded=True)
        if is_sync:
            self.position = request.query.get("since")
            self.confirmed |= self._delivered.get(self.position, set())
            url = url.update_query(timeout=min(int(request.query["timeout"]), 1000))
            if self.rewind_to:
                url, self.rewind_to = url.update_query(since=self.rewind_to), None
        headers = {name: request.headers[name] for name in ("Authorization", "Content-Type") if name in request.headers}
        try:
            async with self._session.request(request.method, url, data=body or None, headers=headers) as response:
                answer = await response.read()
        except (aiohttp.ClientError, RuntimeError):
            return web.Response(status=502)
        self.requests.append((request.method, request.path, body, response.status))
        if is_sync and response.ok:
            self._delivered[json.loads(answer)["next_batch"]] = set(re.findall(r"\$[\w-]{43}", answer.decode()))
        if self.is_down or (is_sync and self.fails_syncs):
            return web.Response(status=502)
        if is_send and response.ok and self.after_send and await self.after_send():
            return web.Response(status=502)
        return web.Response(status=response.status, body=answer, content_type=response.content_type)
