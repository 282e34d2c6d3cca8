from tests.adapters.web.console.conftest import add_plugin, browser, start_web, visit, web

__all__ = ["add_plugin", "browser", "start_web", "visit", "web"]
