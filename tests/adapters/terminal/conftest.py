"""A real `cardloop chat`, whose model is a loopback server that answers by the last word it was sent."""

import json
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

DEPLOY = {"index": 0, "id": "1", "function": {"name": "deploy", "arguments": '{"target": "prod"}'}}


class Model(BaseHTTPRequestHandler):
    def do_POST(self):
        last = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["messages"][-1]
        self.server.heard.append(last["content"])
        word = last["content"].split()[-1]
        is_down = any(heard.endswith("overloaded") for heard in self.server.heard)
        self.send_response(503 if is_down else 401 if word == "forbidden" else 200)
        self.send_header("Content-Type", "text/event-stream")
        self.send_header("Retry-After", "60")
        self.end_headers()
        if last["role"] == "tool":
            self.say({"content": "The tool has reported."}, "stop")
        elif word == "deploy":
            self.say({"tool_calls": [DEPLOY]}, "tool_calls")
        elif word == "slowly":
            self.say({"content": "First **part**\n\nSecond\npart"})
            self.server.go_on.wait()
            self.say({"content": " and the end"}, "stop")
        elif word == "escape":
            self.say({"content": "before \x1b]2;changed\x07 after"}, "stop")
        else:
            self.say({"content": f"You said **{word}**"}, "stop")

    def say(self, delta, finish=None):
        event = {"choices": [{"delta": delta, "finish_reason": finish}]}
        self.wfile.write(f"data: {json.dumps(event)}\n\n".encode())

    def log_message(self, *arguments):
        pass


@pytest.fixture
def model():
    with ThreadingHTTPServer(("127.0.0.1", 0), Model) as server:
        server.heard, server.go_on = [], threading.Event()
        threading.Thread(target=server.serve_forever, args=(0.02,)).start()
        yield server
        server.go_on.set()
        server.shutdown()


@pytest.fixture
def chat_command(model, tmp_path):
    config = tmp_path / "cardloop.yaml"
    endpoint = f"http://127.0.0.1:{model.server_port}/v1"
    config.write_text(f"model: m\nprovider: test\nproviders: {{test: {{api_endpoint: '{endpoint}'}}}}\n")
    return [sys.executable, str(Path(__file__).with_name("cardloop_with_feature.py")), "chat", "--config", str(config)]


@pytest.fixture
def run(chat_command):
    def run(*arguments, stdin=b""):
        done = subprocess.run([*chat_command, *arguments], input=stdin, capture_output=True, timeout=60)
        assert b"Traceback" not in done.stderr
        return done.returncode, done.stdout.decode(), done.stderr.decode()

    return run


@pytest.fixture
def running_bot(chat_command):
    """Another process, which runs the bot on the same data folder and has no adapter."""
    command = ["host" if word == "chat" else word for word in chat_command]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        try:
            assert process.stdout.readline() == b"running\n"
            yield process
        finally:
            process.kill()
