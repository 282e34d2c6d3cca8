"""What a feature can tell the backups about its data."""

from collections.abc import Mapping, Sequence
from typing import ClassVar

from bot import Config, Feature, Tx


class Restorable(Feature):
    """A feature that tells backups how its tables hold words, or that takes part in a restore.

    Without it, an erasure takes from a backup each row of the conversation whose text the live database lacks.
    """

    tables_without_words: ClassVar[Sequence[str]] = ()
    """Its tables that hold nobody's words, and that an erasure therefore leaves alone."""
    state_without_words: ClassVar[bool] = False
    """The same for its values that belong to the whole bot."""
    expiring_tables: ClassVar[Sequence[str]] = ()
    """Its tables whose rows go when the events that they came from expire."""
    rows_of_conversation: ClassVar[Mapping[str, str]] = {}
    """For a table without `conversation_id`, an SQL condition for a conversation's rows. It may use :id and :person."""

    def before_restore(self, config: Config) -> None:
        """Runs while the data folder still has the database that is to be replaced."""

    def after_restore(self, tx: Tx, replaced: Tx, features: Sequence[Feature]) -> None:
        """Remove from the restored database what people have since removed on their own. `replaced` is the old one."""
