"""When the stand-up is."""

from datetime import datetime, timedelta
from typing import Annotated, Literal, get_args

from pydantic import Field

from bot.kit.settings import Keyword, OneOrMany, Section

Day = Literal["mon", "tue", "wed", "thu", "fri", "sat", "sun"]


class StandupConfig(Section, at="features.standup"):
    hour: int = Field(default=9, ge=0, le=23)
    days: Annotated[tuple[Annotated[Day, Keyword], ...], OneOrMany, Field(min_length=1)] = get_args(Day)[:5]

    def next_after(self, now: datetime) -> datetime:
        """The time of the next stand-up, in the zone of `now`."""
        time = now.replace(hour=self.hour, minute=0, second=0, microsecond=0)
        while time <= now or get_args(Day)[time.weekday()] not in self.days:
            time += timedelta(days=1)
        return time
