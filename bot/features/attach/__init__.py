"""Lets `cardloop chat` attach to the running bot, through a socket that only the bot's user can open."""

from bot.features.attach.feature import Attach

__all__ = ["Attach"]
