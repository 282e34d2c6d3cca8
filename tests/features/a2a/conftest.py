from tests.adapters.web.support import start_web

__all__ = ["start_web"]
