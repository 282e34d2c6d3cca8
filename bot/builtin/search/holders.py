"""Erasure's reads of the search index: which events hold some words. A search key is no word of its event's."""

import json
from collections.abc import Sequence
from itertools import pairwise

from bot import Tx
from bot.builtin.search.index import FROM_KEYS, UNSEARCHED, scoped


def holding_all(tx: Tx, conversation_id: int, terms: Sequence[str], limit: int, after: int = 0) -> list[int]:
    """The first keys beyond `after` of the events that hold every term, even where no search would find it."""
    forms = ([_phrase(conversation_id, mark + term) for mark in ("", FROM_KEYS, UNSEARCHED)] for term in terms)
    match = " AND ".join(f"(({searched} NOT {key}) OR {unsearched})" for searched, key, unsearched in forms)
    return _first_matches(tx, match, limit, after) if terms else []


def quoting(tx: Tx, conversation_id: int, terms: Sequence[str], limit: int, after: int) -> set[int]:
    """The events whose quote may be a passage of a text with these terms: it has two in a row, or the only one."""
    phrases = [_phrase(conversation_id, UNSEARCHED + term) for term in terms]
    queries = [" AND ".join(pair) for pair in pairwise(phrases)] or phrases
    return {key for query in queries for key in _first_matches(tx, query, limit, after)}


def keyed_with(tx: Tx, conversation_id: int, term: str) -> list[int]:
    """The events that have the term only in their search keys."""
    return _first_matches(tx, _phrase(conversation_id, FROM_KEYS + term), limit=-1, after=0)


def _first_matches(tx: Tx, match: str, limit: int, after: int) -> list[int]:
    query = """SELECT json_group_array(rowid)
               FROM (SELECT rowid FROM search_terms WHERE search_terms MATCH ? AND rowid > ? ORDER BY rowid LIMIT ?)"""
    return list(json.loads(tx.execute(query, (match, after, limit)).fetchone()[0]))


def _phrase(conversation_id: int, term: str) -> str:
    return f'"{scoped(conversation_id, term)}"'
