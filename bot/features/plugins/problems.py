"""How /status tells of an extension that is not working."""

from collections.abc import Mapping

from bot.core.chat import Role
from bot.core.host import Context
from bot.core.secrets import redact_diagnostic
from bot.core.words import Words, clip


def status_lines(ctx: Context, headline: Words, problems: Mapping[str, str]) -> list[str]:
    """The reasons name paths and addresses, so only an owner sees them, in private."""
    if ctx.role is Role.OWNER and not ctx.conversation.group:
        reasons = {name: clip(" ".join(redact_diagnostic(why).split()), 500) for name, why in problems.items()}
        return [f"{ctx.say(headline, name=name)} {why}" for name, why in reasons.items()]
    return [ctx.say(headline, name=name) for name in problems if ctx.role >= Role.MEMBER]
