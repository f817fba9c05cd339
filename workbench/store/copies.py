"""Finding every stored case that was made from a trace."""

from __future__ import annotations

import json
import re
import sqlite3
from collections.abc import Iterator
from datetime import datetime
from string import punctuation
from typing import Any

from workbench.records import text_of
from workbench.store.runs import DELETED

QUOTE_WORDS = 4
TRACE_ID = re.compile(r"(?<![\da-f])[\da-f]{24}(?![\da-f])")
"""As `wb.trace` makes them: random, so that a case can't hold one by chance."""
_ANY_TRACE_ID = re.compile(
    rf"{TRACE_ID.pattern}|(?<![\da-f])[\da-f]{{32}}(?:-[\da-f]{{16}})?(?![\da-f])"
)
"""Those, and OpenTelemetry's."""


def copies_of(db: sqlite3.Connection, ids: list[str]) -> tuple[set[int], set[str]]:
    """The numbers of the case records that hold these traces' text, and the ids that were met.

    Whatever we make from a case, such as a variation or a turn, names that case in its id or in a
    field, or else keeps its content under a new id. A user's copy may have lost the id, and is
    known by its question together with its recorded reply or its time.
    """
    wanted, met = {*ids}, set[str]()
    if not (wanted and db.execute("SELECT 1 FROM case_records").fetchone()):
        return set(), met
    deleted, kept, others = _exchanges(db, wanted)
    found, contents, unnamed = set(), set(), []
    for number, id, asked, fields, record in db.execute("SELECT * FROM case_records"):
        named = {id, *_ANY_TRACE_ID.findall(id), *_ANY_TRACE_ID.findall(fields)}
        content = hash((asked, fields))
        if named & wanted:
            met |= named & wanted
            if not _is_blank(record):
                found.add(number)
                contents.add(content)
        elif named.isdisjoint(others):
            unnamed.append((number, content))
            own = {*_exchanges_in(fields, record)} if deleted else set()
            if own & deleted and not own <= kept:
                found.add(number)
    return found | {number for number, content in unnamed if content in contents}, met


def phrases(text: str) -> set[tuple[str, ...]]:
    """Return each sequence of `QUOTE_WORDS` words. A text that shares one counts as quoting."""
    words = [word.strip(punctuation) for word in text.casefold().split()]
    return {tuple(words[n : n + QUOTE_WORDS]) for n in range(len(words) - QUOTE_WORDS + 1)}


def _exchanges(db: sqlite3.Connection, wanted: set[str]) -> tuple[set[int], set[int], set[str]]:
    """Hashes of what was said in these traces and in the others, and the others' ids."""
    deleted, kept, others = set[int](), set[int](), set[str]()
    query = """SELECT id, at, json_extract(record, '$.input'), json_extract(record, '$.output')
        FROM traces"""
    for id, at, asked, reply in db.execute(query):
        if id not in wanted:
            others.add(id)
        if isinstance(asked, str):
            (deleted if id in wanted else kept).update(_keys(asked, reply, at))
    return deleted, kept, others


def _exchanges_in(fields: str, record: str) -> Iterator[int]:
    case = json.loads(record)
    asked = [text_of(message) for message in case["messages"] if message["role"] == "user"]
    if asked:
        reply = case.get("output", {}).get("text")
        yield from _keys(asked[-1], reply, _seconds(json.loads(fields).get("at")))


def _keys(asked: str, reply: Any, at: float | None) -> Iterator[int]:
    if reply and isinstance(reply, str):
        yield hash((asked.strip(), reply.strip()))
    if at is not None:
        yield hash((asked.strip(), round(at)))


def _seconds(at: Any) -> float | None:
    try:
        return datetime.fromisoformat(at).timestamp()
    except (TypeError, ValueError):
        return None


def _is_blank(record: str) -> bool:
    return record.endswith(f'"messages":[{{"role":"user","content":"{DELETED}"}}]}}')
