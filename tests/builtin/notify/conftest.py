from tests.adapters.web.support import start_web, web

__all__ = ["start_web", "web"]
