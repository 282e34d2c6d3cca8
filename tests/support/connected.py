"""A whole bot whose configured adapters are the real ones, beside the adapter named `test`."""

from contextlib import contextmanager
from unittest.mock import patch

from bot import Bot
from bot.core.config import AdapterConfig
from bot.core.errors import StoreError
from bot.kit.settings import validate
from bot.loading import config_model
from bot.runtime.gateway import load_adapter
from bot.testing import Scenario


class ConnectedScenario(Scenario):
    async def start(self):
        def load(config, name, _):
            fake = self.platform.adapter_class(), AdapterConfig(rate_limit=False)
            return fake if name == "test" else load_adapter(config, name)

        config = validate(config_model(), self.config, self.folder, source="The scenario")
        with patch("bot.runtime.host.load_adapter", load):
            self.bot = await Bot(config, features=self.features, clock=self.clock).__aenter__()
        return self


@contextmanager
def full_disk():
    """Every commit fails. Yields a mock that counts them."""
    with patch("bot.store.database._commit", side_effect=StoreError("The disk is full.")) as commit:
        yield commit
