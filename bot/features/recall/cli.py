"""`cardloop recall`."""

from collections.abc import Iterable
from pathlib import Path

import click

from bot.kit.cli import config_option


@click.command()
@config_option
@click.option("--conversation", required=True, metavar="ADDRESS", help="Such as telegram:1 or terminal:main.")
@click.option("--limit", type=click.IntRange(1, 50), default=10, show_default=True, help="The most results a query.")
@click.option("--json", "as_json", is_flag=True, help="Print one line of JSON for each query.")
@click.argument("query", nargs=-1, required=True)
def recall(config_file: Path | None, conversation: str, limit: int, as_json: bool, query: tuple[str, ...]) -> None:
    """Search a conversation as the model does. A QUERY of - reads one query a line, and tabs separate phrasings."""
    import asyncio

    queries = click.open_file("-", encoding="utf-8-sig", errors="replace") if query == ("-",) else [" ".join(query)]
    asyncio.run(_search(config_file, conversation, queries, limit, as_json))


async def _search(config_file: Path | None, address: str, queries: Iterable[str], limit: int, as_json: bool) -> None:
    import json
    from datetime import datetime

    from bot import CardloopError
    from bot.builtin.search import Indexer, Scope
    from bot.features.recall import hit_line
    from bot.features.recall.searcher import Found, Searcher
    from bot.kit.cli import checked_address, open_data
    from bot.kit.history import original
    from bot.kit.text import format_key, well_formed

    async with open_data(config_file) as (config, store):
        if not (conversation := await store.read(lambda tx: tx.find_conversation(checked_address(address)))):
            raise CardloopError(
                f"{config.data_dir} has no conversation {address}. Send /whoami in a chat for its address."
            )
        scope, zone = Scope(conversation.id, config.entry_agent.readable_namespaces), config.zone
        searcher = Searcher(store, Indexer.without_bot(store, config), config, patience=None)
        for line in queries:
            query = well_formed(line.strip())
            found = (
                await searcher.search(scope, query.split("\t"), datetime.now(zone), limit) if query else Found([], [])
            )
            if as_json:
                entries = [
                    {
                        "key": format_key(event.key),
                        "source_id": event.source_id,
                        "time": datetime.fromtimestamp(event.time / 1000, zone).isoformat(timespec="seconds"),
                        "speaker": event.speaker,
                        "content": original(event),
                    }
                    for event in found.events
                ]
                click.echo(json.dumps({"entries": entries}, ensure_ascii=False))
            elif query:
                click.echo("\n".join(hit_line(event, found.terms, zone) for event in found.events) or "Nothing found.")


COMMANDS: list[click.Command] = [recall]
