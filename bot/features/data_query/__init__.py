"""`data_query`: the data that the owner has registered, from Python or in the configuration."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Sequence
from functools import partial
from typing import Annotated, Literal

from pydantic import NonNegativeInt
from pydantic_core import to_json

from bot import (
    CardloopError,
    Clock,
    Config,
    ConfigError,
    Context,
    Feature,
    Finding,
    Host,
    Result,
    Role,
    Tool,
    ToolError,
    tool,
)
from bot.features.data_query.declared import DataQueryConfig, load
from bot.kit.links import MAX_SEARCHED, found_in
from bot.kit.secrets import redact_diagnostic, unset_secret

FETCH_SECONDS = 30
PAGE_SIZE = 50
Action = Literal["list_types", "get", "refresh", "status", "categories", "count"]


class DataSource(Feature):
    """A named source of data, with its cache. Pass it to the bot as a feature.

    `fetch` gets no context, because every conversation shares what it returns. `outside` says that its data is outside
    content, as a feed's is.
    """

    def __init__(
        self,
        name: str,
        fetch: Callable[[], Awaitable[object]],
        *,
        description: str = "",
        category: str = "general",
        ttl: float = 300,
        role: Role = Role.MEMBER,
        outside: bool = False,
    ) -> None:
        super().__init__(name.lower())
        self.description, self.category, self.role, self.outside = description, category, role, outside
        self._fetch, self._ttl_ms, self._lock = fetch, ttl * 1000, asyncio.Lock()
        self._value: object = None
        self._fetched: int | None = None
        self._error: str | None = None

    async def get(self, clock: Clock, refresh: bool) -> object:
        try:
            async with asyncio.timeout(FETCH_SECONDS), self._lock:
                if refresh or self._fetched is None or not 0 <= clock.now_ms() - self._fetched < self._ttl_ms:
                    self._value = await self._fetch()
                    self._fetched, self._error = clock.now_ms(), None
                return self._value
        except TimeoutError:
            self._error = f"It did not answer within {FETCH_SECONDS} s."
        except Exception as error:
            self._error = redact_diagnostic(str(error) if isinstance(error, CardloopError) else repr(error))
        raise ToolError(f"{self.name} cannot be read. {self._error}")

    def cache_status(self, clock: Clock) -> dict[str, object]:
        age = None if self._fetched is None else (clock.now_ms() - self._fetched) // 1000
        return {"cached_seconds_ago": age, "last_error": self._error}


class DataQuery(Feature):
    """Offers `data_query` to those who may read at least one source."""

    config_sections = (DataQueryConfig,)

    def __init__(self, config: Config) -> None:
        super().__init__("data_query")
        self._sources: dict[str, DataSource] = {}

    async def start(self, host: Host) -> None:
        sources = list(host.features.of_kind(DataSource))
        for name, each in DataQueryConfig.of(host.config).data_sources.items():
            fetch, role = partial(load, each), Role[each.role.upper()]
            about = each.model_dump(include={"description", "category", "ttl"})
            sources.append(DataSource(name, fetch, **about, role=role, outside=bool(each.url)))
        for source in sources:
            if self._sources.setdefault(source.name, source) is not source:
                raise ConfigError(f"Two data sources are named {source.name!r}. Rename one of them.")
        if sources:
            self.tools = [tool(self.data_query, read_only=True)]

    def offer(self, ctx: Context) -> Sequence[Tool]:
        return self.tools if self._visible(ctx) else ()

    async def data_query(
        self,
        ctx: Context,
        action: Annotated[Action, "list_types names the sources; get reads one; refresh reads it past the cache"],
        type_name: Annotated[str, "The source's name"] = "",
        contains: Annotated[str, "Only the records that hold this text"] = "",
        offset: Annotated[NonNegativeInt, "How many records to skip"] = 0,
    ) -> object:
        """Read the owner's data sources."""
        sources, clock = self._visible(ctx), ctx.host.clock
        if action == "list_types":
            return {name: {"description": s.description, "category": s.category} for name, s in sources.items()}
        if action == "categories":
            categories = sorted({source.category for source in sources.values()})
            return {each: [name for name, s in sources.items() if s.category == each] for each in categories}
        if action == "status" and not type_name:
            return {name: source.cache_status(clock) for name, source in sources.items()}
        if action == "count" and not type_name:
            return {"sources": len(sources)}
        if not (source := sources.get(type_name.strip().lower())):
            raise ToolError(f"Set type_name to one of: {', '.join(sources)}.")
        if action == "status":
            return source.cache_status(clock)
        value = await source.get(clock, refresh=action == "refresh")
        if isinstance(value, dict) and (action == "count" or contains or offset):
            value = list(value.items())
        if not isinstance(value, list | tuple):
            return _shown(source, value)
        records = await asyncio.to_thread(_matching, value, contains.casefold()) if contains else value
        page = {} if action == "count" else {"offset": offset, "records": records[offset : offset + PAGE_SIZE]}
        return _shown(source, {"count": len(records)} | page)

    def check(self, config: Config) -> Iterable[Finding]:
        for source in DataQueryConfig.of(config).data_sources.values():
            if why := unset_secret(source.token_env, config.folder):
                yield Finding("keys", "FAIL", why)

    def _visible(self, ctx: Context) -> dict[str, DataSource]:
        return {name: source for name, source in self._sources.items() if ctx.role >= source.role}


def _shown(source: DataSource, value: object) -> Result:
    text = value if isinstance(value, str) else to_json(value, fallback=str).decode()
    return Result(text, outside=source.outside, addresses=found_in(text[:MAX_SEARCHED]))


def _matching(records: Sequence[object], wanted: str) -> list[object]:
    def text(record: object) -> str:
        return to_json(list(record.values()) if isinstance(record, dict) else record, fallback=str).decode()

    return [record for record in records if wanted in text(record).casefold()]
