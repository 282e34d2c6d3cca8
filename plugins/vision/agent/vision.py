"""Reads, describes and generates pictures with an OpenAI-compatible model, which the bot names in API_* variables."""

import base64
import json
import os
import socket
import sys
import uuid
import zipfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from queue import SimpleQueue
from typing import Any, TextIO

import httpx

MAX_PICTURES = 50
MAX_PICTURE_BYTES = 20 << 20
MAX_UNPACKED_BYTES = 200 << 20
SIGNATURES = {b"\x89PNG": "png", b"\xff\xd8\xff": "jpeg", b"GIF8": "gif", b"WEBP": "webp"}
CHANNELS: SimpleQueue[TextIO] = SimpleQueue()
"""To the bot's meters, one for each call that may be under way."""

Part = tuple[str, bytes | str]
"""A label, and a picture or text that needs no reading."""


class Failure(Exception):
    """Its message is for the model."""


def format_of(picture: bytes) -> str:
    if len(picture) > MAX_PICTURE_BYTES:
        raise Failure(f"The picture is larger than {MAX_PICTURE_BYTES >> 20} MB.")
    for signature, name in SIGNATURES.items():
        if picture.startswith(signature, 8 if name == "webp" else 0):
            return name
    raise Failure("It is not a PNG, JPEG, GIF or WebP picture. Convert it to one.")


@contextmanager
def metered(prompt: str, pictures: int) -> Iterator[dict[str, Any]]:
    """Wait until the budget admits a call. What the block puts in the report is then counted."""
    channel, report = CHANNELS.get(), {"billed": False, "tokens": None, "text": ""}
    try:
        print(json.dumps({"prompt": prompt[:50_000], "pictures": pictures}), file=channel, flush=True)
        if (refusal := channel.readline()) != "\n":
            raise Failure(refusal.strip())
        try:
            yield report
        finally:
            print(json.dumps(report), file=channel, flush=True)
    finally:
        CHANNELS.put(channel)


def ask(client: httpx.Client, body: dict[str, Any], prompt: str, pictures: int) -> Any:
    key, model = os.environ["API_KEY"], os.environ["API_MODEL"]
    headers = {"Authorization": f"Bearer {key}"} if key else {}
    with metered(prompt, pictures) as report:
        try:
            response = client.post(os.environ["API_URL"], json={"model": model} | body, headers=headers)
        except (httpx.ReadTimeout, httpx.ReadError):
            report["billed"] = True  # the provider had the request
            raise
        if not response.is_success:
            remedy = f"If {model} cannot do this, the bot's owner can set {os.environ['API_SETTING']} to one that can."
            raise Failure(f"The provider answered HTTP {response.status_code}: {response.text[:300]} {remedy}")
        report["billed"] = True
        answer = response.json()
        with suppress(LookupError, TypeError):
            report["text"] = str(answer["choices"][0]["message"]["content"])[:50_000]
        for names in ("prompt_tokens", "completion_tokens"), ("input_tokens", "output_tokens"):
            with suppress(LookupError, TypeError, ValueError):
                report["tokens"] = [max(0, int(answer["usage"][name])) for name in names]
        return answer


def explain(error: Exception) -> str:
    if isinstance(error, httpx.HTTPError):
        return f"The request to the provider failed ({type(error).__name__})."
    return str(error) if isinstance(error, Failure) else f"The provider's answer is not in the usual form ({error!r})."


def look(client: httpx.Client, prompt: str, content: bytes | str) -> tuple[str, bool]:
    """What it says or shows, and whether that could be found out."""
    if isinstance(content, str):
        return content, True
    try:
        uri = f"data:image/{format_of(content)};base64,{base64.b64encode(content).decode()}"
        message = [{"type": "text", "text": prompt}, {"type": "image_url", "image_url": {"url": uri}}]
        choice = ask(client, {"messages": [{"role": "user", "content": message}]}, prompt, 1)["choices"][0]
        if not (answer := choice["message"]["content"]):
            raise Failure("The model gave no answer.")
        return answer + ("\n(Cut off at the model's limit.)" if choice.get("finish_reason") == "length" else ""), True
    except (Failure, httpx.HTTPError, LookupError, TypeError, ValueError) as error:
        return f"Not read. {explain(error)}", False


def slides(file: Path) -> Iterator[Part]:
    from pptx import Presentation

    try:
        with zipfile.ZipFile(file) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED_BYTES:
                raise Failure(f"It unpacks to more than {MAX_UNPACKED_BYTES >> 20} MB. Give a part of it.")
        deck = Presentation(str(file))
    except (zipfile.BadZipFile, KeyError, ValueError):
        raise Failure("It is damaged, locked with a password, or not a PPTX. Save it again as one.") from None
    for number, slide in enumerate(deck.slides, 1):
        # By XPath, which also reaches into groups, tables and placeholders.
        if text := "\n".join(paragraph.text for paragraph in slide.element.xpath(".//a:p") if paragraph.text):
            yield f"Slide {number}", text.replace("\v", "\n")
        for index, relation in enumerate(slide.element.xpath(".//a:blip/@r:embed"), 1):
            yield f"Slide {number}, picture {index}", slide.part.related_part(relation).blob


def parts_of(arguments: dict[str, str]) -> list[Part]:
    if not arguments.get("file_path"):
        raise Failure("Give file_path: an image, PDF or PPTX in the workspace.")
    if pages := arguments.get("pages_dir"):
        files = sorted((int(file.stem.removeprefix("page_")), file) for file in Path(pages).iterdir())
        return [(f"Page {n}", f.read_text("utf-8") if f.suffix == ".txt" else f.read_bytes()) for n, f in files]
    file = Path(arguments["file_path"])
    if file.suffix.lower() == ".pdf":
        raise Failure("There are no pages to read.")
    if file.suffix.lower() in (".docx", ".xlsx"):
        raise Failure(
            "Use read_file for a Word or Excel file. For a scan inside one, ask for it as a PDF or a picture."
        )
    return list(slides(file)) if file.suffix.lower() == ".pptx" else [(file.name, file.read_bytes())]


def read(client: httpx.Client, arguments: dict[str, str]) -> str:
    parts, prompt = parts_of(arguments), arguments.get("prompt") or os.environ["DEFAULT_PROMPT"]
    pictures = [index for index, (_, content) in enumerate(parts) if isinstance(content, bytes)]
    for index in pictures[MAX_PICTURES:]:
        parts[index] = parts[index][0], f"Not read: the limit is {MAX_PICTURES} pictures."
    with ThreadPoolExecutor(CHANNELS.qsize()) as pool:
        answers = list(pool.map(partial(look, client, prompt), [content for _, content in parts]))
    if not any(worked for _, worked in answers):
        raise Failure(answers[0][0] if answers else "It holds no text or pictures.")
    return "\n\n".join(f"[{label}]\n{text}" for (label, _), (text, _) in zip(parts, answers, strict=True))


def generate(client: httpx.Client, arguments: dict[str, str]) -> str:
    if not arguments.get("prompt"):
        raise Failure("Give prompt: what the picture should show.")
    made = ask(client, {"prompt": arguments["prompt"]}, arguments["prompt"], 0)["data"][0]
    picture = base64.b64decode(made["b64_json"]) if made.get("b64_json") else download(client, made["url"])
    file = Path(f"generated-{uuid.uuid4().hex[:8]}.{format_of(picture)}")
    with file.open("xb") as stream:  # "x" follows no link that a job may have put in the workspace
        stream.write(picture)
    return f"Saved as {file}. Use send_file to show it."


def download(client: httpx.Client, url: str) -> bytes:
    picture = bytearray()
    with client.stream("GET", url) as response:
        for chunk in response.raise_for_status().iter_bytes():
            picture += chunk
            if len(picture) > MAX_PICTURE_BYTES:
                break
    return bytes(picture)


def main() -> None:
    arguments = json.load(sys.stdin)
    for descriptor in os.environ["METER_FDS"].split():
        CHANNELS.put(socket.socket(fileno=int(descriptor)).makefile("rw", encoding="utf-8"))
    try:
        with httpx.Client(timeout=120, proxy=os.environ["API_PROXY"] or None) as client:
            print((generate if arguments["mode"] == "generate" else read)(client, arguments))
    except (Failure, httpx.HTTPError, LookupError, TypeError, ValueError) as error:
        sys.exit(explain(error))


if __name__ == "__main__":
    main()
