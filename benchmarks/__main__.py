"""Reproduces Cardloop's figures against the test suite's stand-ins for Telegram and the model. Linux only."""

import asyncio
import time
from importlib import import_module

import click

NAMES = (
    "turns",
    "scale",
    "load",
    "fairness",
    "recall",
    "erasure",
    "reminders",
    "skills",
    "tasks",
    "console",
    "soak",
    "faults",
)


async def run(name, size):
    """A benchmark is a module whose `measure(sized)` yields named figures. `sized` scales a count."""
    module, began = import_module(f"benchmarks.{name}"), time.perf_counter()
    print(f"# {name}: {module.__doc__.splitlines()[0]}", flush=True)
    async for label, value in module.measure(lambda count: max(round(count * size), 2)):
        print(f"{label}: {value:.2f}" if isinstance(value, float) else f"{label}: {value}", flush=True)
    print(f"# {name} took {time.perf_counter() - began:.0f} s\n", flush=True)


@click.command(help=f"{__doc__} With no name, it runs them all.")
@click.argument("names", nargs=-1, type=click.Choice(NAMES))
@click.option("--size", type=click.FloatRange(0, 100, min_open=True), default=1, help="0.01 runs a hundredth of each.")
def main(names, size):
    for name in names or NAMES:
        asyncio.run(run(name, size))


if __name__ == "__main__":
    main()
