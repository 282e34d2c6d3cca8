"""Joins the commands, the tools and the service that fires reminders."""

from bot.core.details import InputDetails
from bot.core.feature import Erasure, Feature
from bot.core.host import Host
from bot.core.storage import Db
from bot.features.reminders import commands, tools, zones
from bot.features.reminders.alarm import Alarm
from bot.features.reminders.firing import SOURCE, Firing
from bot.store import reminders


class Reminders(Feature):
    def __init__(self) -> None:
        super().__init__(
            "reminders", tools=[tools.remind, tools.manage], commands=[commands.remind, commands.manage, zones.timezone]
        )
        self._alarm: Alarm
        self._serving = False

    async def start(self, host: Host) -> None:
        self._alarm = Alarm(host.clock)
        host.store.subscribe(reminders.CHANGED, lambda _: self._alarm.ring())

    async def serve(self, host: Host) -> None:
        self._serving = True
        firing = Firing(host)
        try:
            while True:
                await self._alarm.wait(await host.store.persist(firing.fire_due))
        finally:
            self._alarm.close()

    def erase_rows(self, db: Db, erasure: Erasure) -> None:
        """What is erased during start-up is a history kept under `memory.type: memory`, which cancels nothing."""
        if erasure.everything:
            reminders.remove_all(db, erasure.conversation.id)
        elif self._serving and not erasure.expired:
            turns = {event.turn for event in erasure.events if event.turn}
            fired = [event.details for event in erasure.events if event.source == SOURCE]
            delivered = [details.metadata.get("reminder") for details in fired if isinstance(details, InputDetails)]
            reminders.remove_traces(db, erasure.conversation.id, turns, [id for id in delivered if isinstance(id, int)])
