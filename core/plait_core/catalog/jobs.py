"""Jobs: the progress of a write, from its acknowledgement until it is searchable."""

import re
import secrets
from collections import Counter, defaultdict
from collections.abc import Mapping

import sqlalchemy as sql
from sqlalchemy import Connection

from plait_core import clock
from plait_core.catalog.queue import unparked
from plait_core.catalog.rows import batched, fetch, upsert
from plait_core.catalog.schema import job_items, jobs, work
from plait_core.errors import NotFound, shown
from plait_core.metadata import DAY
from plait_core.reports import Problem, Report

KEPT_DAYS = 7
MAX_LISTED_FAILURES = 1000
_JOB_ID = re.compile("[0-9a-f]{32}")
_OUTCOMES = ("added", "updated", "unchanged", "deleted")
_REPORTED = (*_OUTCOMES, "indexed", "passages", "embedded", "tokens")


def _find(connection: Connection, collection_id: int, job_id: str, tenant: str | None) -> sql.Row[*tuple[int, ...]]:
    """With a tenant, another tenant's job looks like a missing one."""
    query = jobs.select().where(jobs.c.id == job_id, jobs.c.collection_id == collection_id)
    row = connection.execute(query).first() if isinstance(job_id, str) and _JOB_ID.fullmatch(job_id) else None
    if row is None or tenant not in (None, row.tenant):
        hint = f"A finished job is kept for {KEPT_DAYS} days."
        raise NotFound(f"There is no job {shown(job_id)}.", value=job_id, hint=hint)
    return row


def open_job(connection: Connection, collection_id: int, job_id: str | None, tenant: str | None) -> str:
    if job_id is not None:
        _find(connection, collection_id, job_id, tenant)
        return job_id
    now = clock.now()
    expired = (jobs.c.updated_at < now - KEPT_DAYS * DAY) & (jobs.c.queued == jobs.c.indexed)
    connection.execute(jobs.delete().where(expired, jobs.c.collection_id == collection_id))
    job_id = secrets.token_hex(16)
    identity = {
        "id": job_id,
        "collection_id": collection_id,
        "tenant": tenant,
        "created_at": now,
        "updated_at": now,
    }
    connection.execute(jobs.insert(), {**identity, **dict.fromkeys((*_REPORTED, "queued"), 0)})
    return job_id


def count(connection: Connection, job_id: str, counts: Mapping[str, int]) -> int:
    """Add to a job's counters. Gives the number of documents that it has written so far."""
    sums = {name: jobs.c[name] + amount for name, amount in counts.items()}
    statement = jobs.update().where(jobs.c.id == job_id).values(updated_at=clock.now(), **sums)
    return int(connection.scalar(statement.returning(jobs.c.added + jobs.c.updated)) or 0)


def wait_for(connection: Connection, job_id: str, generation_id: int | None, revisions: Mapping[int, int]) -> None:
    if generation_id is None or not revisions:
        return
    mine = sql.select(sql.func.count()).where(job_items.c.generation_id == generation_id, job_items.c.job_id == job_id)
    known = sum(connection.scalar(mine.where(job_items.c.document_key.in_(some))) or 0 for some in batched(revisions))
    owner = {"generation_id": generation_id, "job_id": job_id, "queued_at": clock.now()}
    upsert(connection, job_items, [{**owner, "document_key": k, "revision": r} for k, r in revisions.items()])
    count(connection, job_id, {"queued": len(revisions) - known})


def complete(
    connection: Connection,
    generation_id: int,
    revisions: Mapping[int, int],
    costs: Mapping[int, Mapping[str, int]],
) -> None:
    """Tell each job that waited for these documents, at these revisions or earlier ones."""
    mine = job_items.c.generation_id == generation_id
    done: dict[str, list[int]] = defaultdict(list)
    spent: dict[str, Counter[str]] = defaultdict(Counter)
    items = sql.select(job_items.c.job_id, job_items.c.document_key, job_items.c.revision)
    for job_id, key, revision in fetch(connection, items.where(mine, job_items.c.document_key.in_(revisions))):
        totals = spent[job_id]
        for name, amount in costs.get(key, {}).items():
            totals[name] += amount
        if revision <= revisions[key]:
            done[job_id].append(key)
    for job_id, amounts in spent.items():
        keys = done[job_id]
        connection.execute(
            job_items.delete().where(mine, job_items.c.job_id == job_id, job_items.c.document_key.in_(keys))
        )
        count(connection, job_id, {**amounts, "indexed": len(keys)})


def hand_over(connection: Connection, from_id: int, to_id: int) -> None:
    """Have open jobs wait for another generation. What that one has indexed already is done."""
    theirs = job_items.c.generation_id == from_id
    waiting = (work.c.generation_id == to_id) & (work.c.document_key == job_items.c.document_key)
    indexed = theirs & ~sql.exists().where(waiting)
    per_job = sql.select(job_items.c.job_id, sql.func.count()).where(indexed).group_by(job_items.c.job_id)
    for job_id, documents in connection.execute(per_job).all():
        count(connection, job_id, {"indexed": documents})
    connection.execute(job_items.delete().where(indexed))
    # A generation that queued a document again by itself gave it a revision which the other will never reach.
    revision = sql.select(work.c.revision).where(waiting).scalar_subquery()
    connection.execute(job_items.update().where(theirs, job_items.c.revision > revision).values(revision=revision))
    connection.execute(job_items.update().where(theirs).values(generation_id=to_id))


def abandon(connection: Connection, generation_id: int) -> None:
    """Remove the jobs that wait for a generation which is being dropped."""
    mine = job_items.c.generation_id == generation_id
    connection.execute(jobs.delete().where(jobs.c.id.in_(sql.select(job_items.c.job_id).where(mine))))
    connection.execute(job_items.delete().where(mine))


def parked_documents(
    connection: Connection, generation_id: int, *where: sql.ColumnElement[bool]
) -> tuple[int, list[Problem]]:
    """How many documents have failed for good, and the first of them with their reasons."""
    query = (
        sql.select(work.c.document_id, work.c.error, sql.func.count().over())
        .where(work.c.generation_id == generation_id, work.c.parked == sql.true(), *where)
        .order_by(work.c.document_id)
    )
    rows = connection.execute(query.limit(MAX_LISTED_FAILURES)).all()
    return rows[0][2] if rows else 0, [Problem(name, "indexing_failed", error) for name, error, _ in rows]


def outage(connection: Connection, generation_id: int) -> str | None:
    """Why the queue does not move. Workers note it on the documents at the head of their lane."""
    query = sql.select(work.c.error).where(unparked(generation_id)).order_by(work.c.lane, work.c.revision)
    error = query.limit(512).subquery().c.error
    first: str | None = connection.scalar(sql.select(error).where(error.is_not(None)).limit(1))
    return first


def report(
    connection: Connection, collection_id: int, generation_id: int | None, job_id: str, tenant: str | None
) -> Report:
    row = _find(connection, collection_id, job_id, tenant)
    progress = Report(job=job_id, **{name: row._mapping[name] for name in _REPORTED})
    progress.pending = row.queued - row.indexed
    if progress.pending and generation_id is not None:
        item = (job_items.c.generation_id == generation_id) & (job_items.c.document_key == work.c.document_key)
        failed, progress.failures = parked_documents(
            connection, generation_id, sql.exists().where(item, job_items.c.job_id == job_id)
        )
        progress.pending = max(progress.pending - failed, 0)
        progress.blocked = outage(connection, generation_id) if progress.pending else None
    progress.seconds = ((clock.now() if progress.pending else row.updated_at) - row.created_at) / 1000
    return progress
