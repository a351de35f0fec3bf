"""Expires old versions, audit records, searches and feedback."""

import math
from collections.abc import Callable, Iterator
from itertools import takewhile

import sqlalchemy as sql

from plait_core import clock
from plait_core.catalog import audit, usage
from plait_core.catalog.collections import all_collections
from plait_core.catalog.database import Database
from plait_core.catalog.loading import OWN_VERSIONS, load_by_id, load_records
from plait_core.catalog.records import Record, Version
from plait_core.catalog.schema import documents, versions
from plait_core.catalog.writes import writing
from plait_core.errors import NotFound
from plait_core.metadata import DAY
from plait_core.requests import MAX_IDS, DeleteRequest, VersionName
from plait_core.store import Store

_DOCUMENTS_PER_WRITE = 200


def apply_retention(store: Store, stopping: Callable[[], bool]) -> bool:
    """Whether it queued work."""
    now, queued = clock.now(), False
    if days := store.settings.audit_retention_days:
        with store.database.writing() as connection:
            audit.expire(connection, _days_before(now, days))
    searches, marks = store.settings.usage_retention_days, store.settings.mark_retention_days or math.inf
    usage.expire(store.database, _days_before(now, searches), _days_before(now, marks))
    if days := store.settings.version_retention_days:
        for collection in all_collections(store.database):
            try:
                queued |= _expire_versions(store.database, collection.id, _days_before(now, days), now, stopping)
            except NotFound:
                continue  # It has just been deleted.
    return queued


def _days_before(now: int, days: float) -> int:
    return int(max(now - days * DAY, clock.ALWAYS))


def _expired(record: Record, cutoff: int, now: int) -> list[Version]:
    """Published versions go oldest first, since one that stayed would take over the period of the next."""
    if record.sync_root is not None:  # Its source decides, and the next sync would bring the version back.
        return []
    old = [version for version in record.history() if version.state == "published"]
    superseded = takewhile(lambda version: max(version.valid_to, version.updated_at) < cutoff, old)
    archived = (version for version in record.versions.values() if version.state == "archived")
    return [
        *superseded,
        *(version for version in archived if version.updated_at < cutoff and version.valid_from <= now),
    ]


def _candidates(database: Database, collection_id: int, cutoff: int, now: int) -> Iterator[dict[str, list[str]]]:
    """The ids of documents that have expired versions, by tenant, some at a time."""
    ended = sql.exists().where(
        OWN_VERSIONS, versions.c.updated_at < cutoff, (versions.c.valid_to < cutoff) | (versions.c.state == "archived")
    )
    query = sql.select(documents.c.key).where(documents.c.collection_id == collection_id, ended)
    query, after = query.where(documents.c.sync_root.is_(None)).order_by(documents.c.key), 0
    while True:
        with database.reading() as connection:
            keys = list(connection.scalars(query.where(documents.c.key > after).limit(_DOCUMENTS_PER_WRITE)))
            records = load_records(connection, collection_id, documents.c.key.in_(keys))
        if not keys:
            return
        names: dict[str, list[str]] = {}
        for record in (each for each in records if _expired(each, cutoff, now)):
            names.setdefault(record.tenant, []).append(record.id)
        yield names
        after = keys[-1]


def _expire_versions(
    database: Database, collection_id: int, cutoff: int, now: int, stopping: Callable[[], bool]
) -> bool:
    queued = False
    for names in _candidates(database, collection_id, cutoff, now):
        for tenant, ids in names.items():
            with writing(database, collection_id, None, tenant) as (write, _):
                # Judged again under the lock: deleting a version can bring an old one back into force.
                expired = [
                    VersionName(id=record.id, version=version.label or None)
                    for record in load_by_id(write.connection, collection_id, tenant, ids)
                    for version in _expired(record, cutoff, now)
                ]
                if expired:
                    write.delete(tenant, DeleteRequest(versions=tuple(expired[:MAX_IDS])))
                    queued = True
        if queued and stopping():
            break
    return queued
