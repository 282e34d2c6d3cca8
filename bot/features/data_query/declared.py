"""The sources that the configuration declares, and how they are read: JSON or CSV, in a file or at a URL."""

import asyncio
import csv
import io
import json
import re
from itertools import islice
from pathlib import Path
from typing import Self

from pydantic import model_validator

from bot import ToolError
from bot.kit import charsets
from bot.kit.http import proxy_for, read_capped
from bot.kit.secrets import require_secret
from bot.kit.settings import Duration, LocalPath, LowestRole, Name, Section, Url, Variable

MAX_BYTES = 5 << 20
MAX_CELLS = 1_000_000  # short rows are filled out, so a small file can stand for billions
MAX_TITLE_ROWS = 10
DELIMITERS = ",;\t|"
TOO_LARGE = f"It is larger than {MAX_BYTES >> 20} MB. The bot's owner can split it."


class DataSourceConfig(Section):
    """One declared source."""

    description: str = ""
    category: str = "general"
    file: LocalPath | None = None
    url: Url | None = None
    token_env: Variable | None = None
    ttl: Duration = 300
    role: LowestRole = "member"

    @model_validator(mode="after")
    def _one_place(self) -> Self:
        if bool(self.file) == bool(self.url):
            raise ValueError("give either a file or a url")
        return self


class DataQueryConfig(Section):
    data_sources: dict[Name, DataSourceConfig] = {}


async def load(source: DataSourceConfig) -> object:
    """Read and parse the source's data, or raise `ToolError`."""
    if source.file:
        content, kind = await asyncio.to_thread(_read, source.file), source.file.suffix
    else:
        content, kind = await _download(source.url or "", source.token_env)
    try:
        text = await asyncio.to_thread(charsets.decode, content)
        return await asyncio.to_thread(_records if kind.lower().endswith(("csv", "tsv")) else json.loads, text)
    except (ValueError, csv.Error, RecursionError) as error:
        raise ToolError(f"{error}. It must be JSON, or CSV with a line of column names.") from None


def _read(file: Path) -> bytes:
    try:
        with file.open("rb") as stream:
            content = stream.read(MAX_BYTES + 1)
    except OSError as error:
        raise ToolError(f"{file.name}: {error.strerror}. The bot's owner should check data_sources.") from None
    if len(content) > MAX_BYTES:
        raise ToolError(TOO_LARGE)
    return content


async def _download(url: str, token_env: str | None) -> tuple[bytes, str]:
    """Return the URL's content, and a name that ends in its format. Errors leave out the URL, which may hold a key."""
    import httpx

    headers = {"Authorization": f"Bearer {require_secret(token_env, 'its token')}"} if token_env else {}
    transport = httpx.AsyncHTTPTransport(proxy=proxy_for(url))  # not `open_client`, since a redirect may lead to HTTPS
    try:
        async with (
            httpx.AsyncClient(transport=transport, follow_redirects=True, timeout=None) as client,
            client.stream("GET", url, headers=headers) as response,
        ):
            if not response.is_success:
                raise ToolError(f"Its server answered HTTP {response.status_code}.")
            content, is_cut = await read_capped(response.aiter_bytes(), MAX_BYTES)
    except httpx.HTTPError as error:
        raise ToolError(f"Its server cannot be reached ({type(error).__name__}).") from None
    if is_cut:
        raise ToolError(TOO_LARGE)
    return content, "csv" if "csv" in response.headers.get("content-type", "") else response.url.path


def _records(text: str) -> list[dict[str, str]]:
    """Parse CSV as spreadsheets save it. Values stay text, so that no date or number is guessed at."""
    text = re.sub(r"\Asep=.(?=[\r\n])", "", text)  # a hint for Excel
    if "\0" in text or "\ufffd" in text:
        raise ValueError("It holds bytes that are not text in any encoding that is known")
    delimiter, titles = _layout(text)
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, strict=True, skipinitialspace=True)
    rows = ([cell.strip() for cell in row] for row in reader if "".join(row).strip())
    names = next(islice(rows, titles, None), [])
    while names and not names[-1]:  # spreadsheets pad every row to the widest that was ever used
        names.pop()
    if not names:
        raise ValueError("It is empty")
    if len(set(names)) < len(names):
        raise ValueError(f"Line {reader.line_num} gives two columns the same name")
    header_line = reader.line_num
    records: list[dict[str, str]] = []
    for row in rows:
        if any(row[len(names) :]):
            raise ValueError(
                f"Line {reader.line_num} has more cells than the {len(names)} that line {header_line} names. "
                "Quote the cell that holds a separator, or remove what stands above the names"
            )
        if (len(records) + 1) * len(names) > MAX_CELLS:
            raise ToolError(f"It has more than {MAX_CELLS:,} cells. The bot's owner can split it.")
        records.append(dict(zip(names, row + [""] * len(names), strict=False)))
    return records


def _layout(text: str) -> tuple[str, int]:
    """The separator, and how many rows of title come before the column names."""

    def tried(delimiter: str) -> tuple[tuple[int, int], str, int]:
        reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
        whole = list(islice((row for row in reader if "".join(row).strip()), 3 * MAX_TITLE_ROWS))
        rows = [[cell for cell in row if cell.strip()] for row in whole]
        widest, titles = max(map(len, rows), default=0), 0
        for place, row in enumerate(rows[:MAX_TITLE_ROWS]):
            if len(row) > 1 and 2 * len(row) > widest:
                # Names are words, with records under them. Otherwise this is a record with a stray separator.
                are_names = all(any(map(str.isalpha, cell)) for cell in row) and place + 1 < len(rows)
                titles = place if are_names else 0
                break
        width = len(whole[titles]) if whole else 0
        return (sum(1 < len(row) <= width for row in whole[titles:]), width), delimiter, titles

    present = [each for each in DELIMITERS if each in text] or [","]
    return max(map(tried, present), key=lambda layout: layout[0])[1:]
