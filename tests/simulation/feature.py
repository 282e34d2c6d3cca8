"""An installed feature with a write tool whose every run leaves a mark."""

import os

from bot import Feature, tool


@tool
async def pay(invoice: str) -> str:
    """Pay an invoice."""
    ledger = os.open("payments", os.O_WRONLY | os.O_APPEND | os.O_CREAT)
    os.write(ledger, f"{invoice}\n".encode())
    os.close(ledger)
    return "Paid."


def create(config):
    return Feature("payments", tools=[pay])
