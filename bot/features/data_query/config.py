"""This feature's settings."""

from typing import Self

from pydantic import model_validator

from bot.kit.settings import (
    Duration,
    LocalPath,
    LowestRole,
    Name,
    Section,
    Url,
    Variable,
)


class DataSourceConfig(Section):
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


class DataSources(Section):
    data_sources: dict[Name, DataSourceConfig] = {}
