"""Writing searches, and the clicks and marks on their hits."""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from functools import cache, lru_cache
from typing import Any, NamedTuple
from zlib import crc32

import sqlalchemy as sql
from sqlalchemy import Connection

from plait_core import clock, search_ids
from plait_core.catalog.audit import digest_of, first_id_at, time_of
from plait_core.catalog.database import Database
from plait_core.catalog.rows import batched, insert_as_json, upsert
from plait_core.catalog.schema import collections, feedback, searches
from plait_core.metadata import DAY
from plait_core.usage import Event, KeptQueries

_REFORMULATION_MILLIS = 60_000
_PAGING_MILLIS = 3_600_000
_LONGEST_QUERY = 2000
_WORD = re.compile(r"\w+")
_WORD_BITS = 53
_WRITERS_LOCK = int.from_bytes(b"usage")
_ROWS_PER_DELETE = 20_000


class Outcome:
    """The bits of `searches.outcome`. In one column, a small index answers a whole report."""

    EMPTY = 1
    WEAK = 2
    REWORDED = 4
    CLICKED = 8
    MARKED = 16
    USEFUL = 32
    LATER_PAGE = 64
    CONTEXT = 128
    HAS_QUERY = 256
    HAS_PREFIX = 512


class Search(NamedTuple):
    """As it waits in memory."""

    collection_id: int
    search_id: str
    tenant: str
    actor: str
    outcome: int
    prefix: str
    query: str
    shown: Sequence[str]


@lru_cache(maxsize=1024)
def searcher_of(actor: str, caller: str | None) -> str:
    """`caller` is the digest of the principals, or None for the owner."""
    return digest_of(f"{actor}\n{caller or ''}")[:20]


def _gist(query: str) -> int:
    """Enough to tell a repeat and a rewording, and too little to read.

    Each of the three longest words sets one of the low bits by its first letters, and the whole query sets the rest.
    """
    folded = query.casefold()
    gist = (crc32(folded.encode()) & 1023) << _WORD_BITS
    for word in sorted(_WORD.findall(folded), key=len)[-3:]:
        gist |= 1 << crc32(word[:4].encode()) % _WORD_BITS
    return gist


def _row(search: Search, caller: str | None, kept: KeptQueries) -> tuple[Any, ...]:
    """In the order of the table's columns."""
    collection_id, search_id, tenant, actor, outcome, prefix, query, shown = search
    at, query = time_of(search_id), " ".join(query.split())
    kept = kept if len(query) <= _LONGEST_QUERY else "none"
    return (
        collection_id,
        search_ids.row_id(search_id),
        tenant,
        at,
        at // DAY,
        searcher_of(actor, caller),
        "oidc" if actor.startswith("oidc:") else actor,  # Tokens name people, and not the program that they use.
        outcome | Outcome.HAS_QUERY * (kept == "all") | Outcome.HAS_PREFIX * bool(prefix),
        _gist(query[:_LONGEST_QUERY]),
        prefix,
        query if kept == "all" else None,
        search_ids.seal(search_id, query) if kept == "marked" else None,
        shown,
    )


def has(outcome: sql.ColumnElement[int], bits: int) -> sql.ColumnElement[bool]:
    """Any of them."""
    return outcome.bitwise_and(bits) != 0


@cache
def _noting_rewordings() -> sql.Update:
    """Looks both ways from each new search, since another process may have written the next one first."""
    new, other, near = (searches.alias(name) for name in ("fresh", "other", "near"))
    mine = sql.bindparam("collection", type_=sql.Integer)
    same = sql.select(near.c.id).where(
        near.c.collection_id == mine, near.c.searcher == new.c.searcher, ~has(near.c.outcome, Outcome.LATER_PAGE)
    )
    before = same.where(near.c.id < new.c.id, near.c.id > sql.bindparam("earliest")).order_by(near.c.id.desc())
    after = same.where(near.c.id > new.c.id).order_by(near.c.id)
    pairs = [
        sql.select(first.c.id)
        .join_from(new, other, other.c.id == neighbour.limit(1).correlate(new).scalar_subquery())
        .where(new.c.collection_id == mine, new.c.id.in_(sql.bindparam("ids", expanding=True)))
        .where(other.c.collection_id == mine, other.c.tenant == new.c.tenant)
        .where(second.c.at - first.c.at <= _REFORMULATION_MILLIS, first.c.gist != second.c.gist)
        .where(
            has(first.c.gist.bitwise_and(second.c.gist), 2**_WORD_BITS - 1)
            | has(first.c.outcome, Outcome.EMPTY | Outcome.WEAK)
        )
        for neighbour, first, second in ((before, other, new), (after, new, other))
    ]
    reworded = searches.update().where(searches.c.collection_id == mine, searches.c.id.in_(sql.union(*pairs)))
    return reworded.values(outcome=searches.c.outcome.bitwise_or(Outcome.REWORDED))


def store(database: Database, batch: Sequence[tuple[Search, str | None]], kept: KeptQueries) -> None:
    """Each comes with the digest of its principals. Safe to repeat, as after a commit whose answer was lost."""
    rows = [_row(search, caller, kept) for search, caller in batch]
    first_pages = defaultdict(list)
    for (search, _), row in zip(batch, rows, strict=True):
        if not search.outcome & Outcome.LATER_PAGE:
            first_pages[search.collection_id].append(row[1])
    with database.writing() as connection:
        if connection.dialect.name == "postgresql":  # Or two processes could miss each other's searches.
            connection.execute(sql.select(sql.func.pg_advisory_xact_lock(_WRITERS_LOCK)))
        named = collections.c.id.in_({search.collection_id for search, _ in batch})
        existing = set(connection.scalars(sql.select(collections.c.id).where(named)))
        insert_as_json(connection, searches, [row for row in rows if row[0] in existing])
        for collection_id, ids in first_pages.items():
            earliest = first_id_at(time_of(min(ids)) - _REFORMULATION_MILLIS)
            connection.execute(_noting_rewordings(), {"collection": collection_id, "ids": ids, "earliest": earliest})


def find(connection: Connection, collection_id: int, search_id: str) -> sql.Row[Any] | None:
    named = searches.c.id == search_ids.row_id(search_id)
    return connection.execute(searches.select().where(searches.c.collection_id == collection_id, named)).first()


def note(connection: Connection, search: sql.Row[Any], document: str, event: Event, query: str | None) -> None:
    """Inside `locked`. A hit has at most one click and one mark."""
    is_mark = event != "click"
    repeated = {name: getattr(search, name) for name in ("collection_id", "tenant", "day", "searcher", "prefix")}
    own = {"search_id": search.id, "document": document, "is_mark": is_mark, "at": clock.now(), "event": event}
    kept = {"query": query, "shown": search.shown} if is_mark and query else {"query": None, "shown": None}
    upsert(connection, feedback, [repeated | own | kept])
    mine = searches.c.collection_id == search.collection_id
    outcome = searches.c.outcome.bitwise_or(Outcome.MARKED if is_mark else Outcome.CLICKED)
    on_it = (feedback.c.collection_id == search.collection_id) & (feedback.c.search_id == search.id)
    if connection.scalar(sql.select(sql.exists().where(on_it, feedback.c.event == "useful"))):
        outcome = outcome.bitwise_or(Outcome.USEFUL)
    elif is_mark and not search.outcome & Outcome.LATER_PAGE:
        outcome = outcome.bitwise_and(~Outcome.USEFUL)
    connection.execute(
        searches.update().where(mine, searches.c.id == _first_page(connection, search)).values(outcome=outcome)
    )


def _first_page(connection: Connection, search: sql.Row[Any]) -> str:
    earlier = (searches.c.id > first_id_at(search.at - _PAGING_MILLIS)) & (searches.c.id <= search.id)
    same = (searches.c[name] == getattr(search, name) for name in ("collection_id", "searcher", "tenant", "gist"))
    query = sql.select(searches.c.id).where(*same, earlier, ~has(searches.c.outcome, Outcome.LATER_PAGE))
    return str(connection.scalar(query.order_by(searches.c.id.desc()).limit(1)) or search.id)


def _showed(connection: Connection, table: sql.Table, ids: Collection[str]) -> sql.ColumnElement[bool]:
    if connection.dialect.name == "sqlite":
        listed = sql.func.json_each(table.c.shown).table_valued("value")
    else:
        listed = sql.func.json_array_elements_text(sql.cast(table.c.shown, sql.JSON)).table_valued("value")
    return sql.exists().where(listed.c.value.in_(ids))


def forget(connection: Connection, collection_id: int, tenant: str, ids: Collection[str]) -> None:
    """For a purge, inside `locked`: a query that found a document is likely to hold its words."""

    def mine(table: sql.Table) -> sql.ColumnElement[bool]:
        return (table.c.collection_id == collection_id) & (table.c.tenant == tenant)

    wordless = {"query": None, "sealed_query": None, "gist": 0}
    outcome = searches.c.outcome.bitwise_and(~Outcome.HAS_QUERY)
    for some in batched(ids):
        showed = searches.update().where(mine(searches), _showed(connection, searches, some))
        connection.execute(showed.values(**wordless, outcome=outcome))
        connection.execute(feedback.delete().where(mine(feedback), feedback.c.document.in_(some)))
        beside = feedback.update().where(mine(feedback), _showed(connection, feedback, some))
        connection.execute(beside.values(query=None, shown=None))


def expire(database: Database, searches_before: int, marks_before: int) -> None:
    """In many transactions, so that no write waits long."""
    with database.writing() as connection:
        living = list(connection.scalars(sql.select(collections.c.id)))
        if connection.dialect.name == "postgresql":  # There a search may be written while its collection is deleted.
            connection.execute(searches.delete().where(searches.c.collection_id.not_in(sql.select(collections.c.id))))
        old_click = ~feedback.c.is_mark & (feedback.c.search_id < first_id_at(searches_before))
        connection.execute(feedback.delete().where(old_click | (feedback.c.is_mark & (feedback.c.at < marks_before))))
    for collection_id in living:
        mine = searches.c.collection_id == collection_id
        old = sql.select(searches.c.id).where(mine, searches.c.id < first_id_at(searches_before))
        removed = _ROWS_PER_DELETE
        while removed == _ROWS_PER_DELETE:
            with database.writing() as connection:
                some = searches.c.id.in_(old.limit(_ROWS_PER_DELETE))
                removed = connection.execute(searches.delete().where(mine, some)).rowcount
