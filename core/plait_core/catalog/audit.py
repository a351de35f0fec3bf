"""Writing the audit log. A record holds ids and hashes, and never a document's text, title or metadata."""

import hashlib
import itertools
import os
import secrets
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import orjson
import sqlalchemy as sql
from pydantic_core import from_json
from sqlalchemy import Connection

from plait_core import clock
from plait_core.actors import SYSTEM, acting_as, current_actor
from plait_core.audit import Action
from plait_core.catalog.rows import batched, insert_as_json, upsert
from plait_core.catalog.schema import audit_callers, audit_documents, audit_records, operations
from plait_core.metadata import DAY

_TIME_DIGITS = 11
_CALLER_REFRESH_MILLIS = 3_600_000


class Entry(NamedTuple):
    """A row of `audit_records`, and then its day."""

    id: str
    action: Action
    actor: str
    request_id: str | None
    tenant: str | None
    collection: str | None
    caller: str | None
    model: str | None
    generation: str | None
    details: str
    query: str | None
    documents: Sequence[Mapping[str, Any]]
    """Each has its `id` first."""
    day: int


def _start_serials() -> None:
    global _serials
    _serials = itertools.count(secrets.randbits(51))


_serials: "itertools.count[int]"
_start_serials()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_start_serials)


def first_id_at(millis: int) -> str:
    """Sorts before every record of that time or later, and after the others."""
    return f"{min(max(millis, 0), 16**_TIME_DIGITS - 1):0{_TIME_DIGITS}x}"


def time_of(record_id: str) -> int:
    return int(record_id[:_TIME_DIGITS], 16)


def entry(
    action: Action,
    *,
    tenant: str | None = None,
    collection: str | None = None,
    documents: Sequence[Mapping[str, Any]] = (),
    details: Mapping[str, Any] | None = None,
    caller: str | None = None,
    model: str | None = None,
    generation: str | None = None,
    query: str | None = None,
) -> Entry:
    """Something that the current actor does now. With no tenant, only operators see it."""
    now, (actor, request_id) = clock.now(), current_actor()
    identity = (f"{now:011x}{next(_serials):013x}", action, actor, request_id, tenant, collection)
    stated = orjson.dumps(details or {}, option=orjson.OPT_UTC_Z).decode()
    return Entry(*identity, caller, model, generation, stated, query, documents, now // DAY)


def record(connection: Connection, action: Action, **fields: Any) -> None:
    """Inside the write that it tells of. `fields` are those of `entry`."""
    store(connection, [entry(action, **fields)])


def store(connection: Connection, entries: Sequence[Entry]) -> None:
    """Safe to repeat, as after a commit whose answer was lost."""
    insert_as_json(connection, audit_records, entries)
    named = [(each.day, document["id"], each.id) for each in entries for document in each.documents]
    insert_as_json(connection, audit_documents, named)


def listed(principals: Iterable[str]) -> str:
    return "\n".join(["", *sorted(principals), ""])


def digest_of(listing: str) -> str:
    return hashlib.sha256(listing.encode()).hexdigest()[:32]


def store_callers(connection: Connection, listings: Mapping[str, str]) -> None:
    """Sets of principals, `listed`, by their digests."""
    now, missing = clock.now(), set(listings)
    fresh = sql.select(audit_callers.c.digest).where(audit_callers.c.used_at > now - _CALLER_REFRESH_MILLIS)
    for some in batched(listings):
        missing.difference_update(connection.scalars(fresh.where(audit_callers.c.digest.in_(some))))
    # In order, or two processes could each wait for a row of the other's.
    upsert(
        connection, audit_callers, [{"digest": d, "used_at": now, "principals": listings[d]} for d in sorted(missing)]
    )


def record_operation(connection: Connection, action: Action, operation_id: str) -> None:
    """After its row has been changed. An error's message and a report may quote documents, and are left out."""
    row = connection.execute(operations.select().where(operations.c.id == operation_id)).one()
    request, details = from_json(row.request), {"operation": row.id, "kind": row.kind}
    if action == "operation_start":
        details["options"] = {name: each for name, each in request.items() if _is_plain_option(name, each)}
    elif action == "operation_end":
        details |= {"state": row.state, "error": from_json(row.error).get("code") if row.error else None}
    documents = [{"id": name} for name in request.get("ids") or ()]
    with acting_as(SYSTEM if action == "operation_end" else current_actor()):
        record(connection, action, tenant=row.tenant, collection=row.collection, documents=documents, details=details)


def _is_plain_option(name: str, value: object) -> bool:
    """Other text may be a judged query, and a URL may hold a credential."""
    if isinstance(value, str):
        return name in ("model", "file") and not ("://" in value and ("@" in value or "?" in value))
    return isinstance(value, int | float)


def days_between(connection: Connection, since: int = 0, until: int = clock.NEVER) -> list[int]:
    """The days on which there may be records. Naming them lets the index of documents be used."""
    first, last = (connection.scalar(sql.select(end(audit_documents.c.day))) for end in (sql.func.min, sql.func.max))
    return [] if first is None else list(range(max(first, since // DAY), min(last, until // DAY) + 1))


def forget_queries(connection: Connection, collection: str, tenant: str, ids: Collection[str]) -> None:
    """For a purge: a query that found a document is likely to hold its words."""
    kept = audit_records.c.query.is_not(None)
    mine = (audit_records.c.collection + "" == collection, audit_records.c.tenant + "" == tenant)
    naming = sql.select(audit_documents.c.record).where(audit_documents.c.day.in_(days_between(connection)))
    for some in batched(ids):
        showed = audit_records.c.id.in_(naming.where(audit_documents.c.document.in_(some)))
        connection.execute(audit_records.update().where(showed, kept, *mine).values(query=None))


def expire(connection: Connection, before_millis: int) -> int:
    """Inside a write. Removes the older records, and gives their number. If there were any, it records that."""
    bound = first_id_at(before_millis)
    removed = connection.execute(audit_records.delete().where(audit_records.c.id < bound)).rowcount
    if removed:
        older = (audit_documents.c.day <= before_millis // DAY, audit_documents.c.record < bound)
        connection.execute(audit_documents.delete().where(*older))
        with acting_as(SYSTEM):
            record(connection, "audit_expire", details={"before": clock.to_datetime(before_millis), "records": removed})
    unused = audit_callers.c.used_at < before_millis - _CALLER_REFRESH_MILLIS
    connection.execute(audit_callers.delete().where(unused))
    return removed
