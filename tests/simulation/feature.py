"""An installed feature with write tools whose every run leaves a mark."""

import os

from bot import Context, Feature, tool


@tool
async def pay(invoice: str) -> str:
    """Pay an invoice."""
    _mark("payments", invoice)
    return "Paid."


@tool(level="always")
async def errand(ctx: Context, name: str) -> str:
    """Start an errand, which fails at once."""
    await ctx.wake(f"It failed, so retry {name}", source="errand")
    _mark("errands", name)
    return "Started."


def _mark(file, line):
    ledger = os.open(file, os.O_WRONLY | os.O_APPEND | os.O_CREAT)
    os.write(ledger, f"{line}\n".encode())
    os.close(ledger)


def create(config):
    return Feature("payments", tools=[pay, errand])
