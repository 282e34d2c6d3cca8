"""A daily stand-up for Cardloop."""

from cardloop_standup.feature import Standup

__all__ = ["Standup"]
