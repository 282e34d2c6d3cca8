"""WeCom's intelligent bots, over their long connection."""

from adapters.wecom.adapter import WeComAdapter

__all__ = ["WeComAdapter"]
