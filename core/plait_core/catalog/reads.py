"""Reads by id, listings and counts. A forbidden document and a missing one look the same."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from itertools import islice
from typing import Any

import sqlalchemy as sql
from pydantic_core import from_json
from sqlalchemy import Connection

from plait_core import clock
from plait_core.access import Owner, Reader
from plait_core.analysis.terms import ANALYSIS_VERSION
from plait_core.catalog import jobs, lifecycle, operations
from plait_core.catalog.collections import CollectionRecord, GenerationRecord
from plait_core.catalog.loading import OWN_VERSIONS, load_by_id, load_records, scan
from plait_core.catalog.queue import read_rows, unparked
from plait_core.catalog.records import Record, Version
from plait_core.catalog.schema import documents, passages, versions, work
from plait_core.filters import metadata_matches
from plait_core.predicates import Predicate
from plait_core.reports import Page, PassageInfo, Problem, Status, StoredDocument
from plait_core.requests import GetRequest, ListRequest


def _readable(record: Record, reader: Reader, moment: int, *, all_versions: bool) -> list[Version]:
    """Drafts and archived versions are the owner's alone."""
    if isinstance(reader, Owner):
        return record.history() if all_versions else [record.in_force_or_latest(moment)]
    if not record.access.admits(reader):
        return []
    chosen = record.history() if all_versions else [record.in_force(moment)]
    return [version for version in chosen if version and version.state == "published"]


def readable_ids(
    connection: Connection, collection_id: int, reader: Reader, ids: Iterable[str], prefix: str
) -> set[str]:
    """Those under the prefix that the reader could fetch now."""
    records = load_by_id(connection, collection_id, reader.tenant, (name for name in ids if name.startswith(prefix)))
    return {record.id for record in records if _readable(record, reader, clock.now(), all_versions=False)}


def _view(record: Record, version: Version, reader: Reader, waiting: dict[str, Any] | None) -> StoredDocument:
    for_owner: dict[str, Any] = {}
    if isinstance(reader, Owner):
        for_owner = {
            "allow": sorted(record.access.allow),
            "deny": sorted(record.access.deny),
            "require": record.access.required_lists,
            "source": version.source,
            "sync_root": record.sync_root,
            "sync_stamp": version.sync_stamp,
            "access_file": record.access_file,
            "indexing": "done" if waiting is None else "failed" if waiting["parked"] else "pending",
        }
    return StoredDocument(
        id=record.id,
        tenant=record.tenant,
        version=version.label or None,
        title=version.title,
        text=version.text,
        content_hash=version.content_hash,
        url=version.url,
        metadata=from_json(version.metadata),
        language=version.language,
        state=version.state,
        valid_from=clock.to_bound(version.valid_from),
        valid_to=clock.to_bound(version.valid_to),
        updated_at=clock.to_datetime(version.updated_at),
        **for_owner,
    )


def get_document(
    connection: Connection, generation: GenerationRecord, reader: Reader, request: GetRequest
) -> StoredDocument | None:
    named = (documents.c.tenant == reader.tenant) & (documents.c.id == request.id)
    moment = clock.to_millis(request.as_of) if request.as_of else clock.now()
    for record in load_records(connection, generation.collection_id, named, text=True):
        for version in _readable(record, reader, moment, all_versions=request.version is not None):
            if request.version not in (None, version.label) or (
                request.as_of and version is not record.in_force(moment)
            ):
                continue
            view = _view(record, version, reader, read_rows(connection, generation.id, [record.key]).get(record.key))
            if isinstance(reader, Owner):
                return replace(view, passages=_passage_infos(connection, generation, record.key, version.label))
            return view
    return None


def _passage_infos(connection: Connection, generation: GenerationRecord, key: int, label: str) -> list[PassageInfo]:
    column, model = passages.c, generation.recipe.model
    query = (
        sql.select(
            column.id,
            column.content_hash,
            column.created_at,
            column.start,
            column.end,
            column.section,
            column.page,
        )
        .where(column.generation_id == generation.id, column.document_key == key, column.label == label)
        .order_by(column.position)
    )
    return [
        PassageInfo(name, digest, model.name, model.version, clock.to_datetime(at), start, end, section or None, page)
        for name, digest, at, start, end, section, page in connection.execute(query)
    ]


def list_documents(
    connection: Connection,
    generation: GenerationRecord,
    reader: Reader,
    request: ListRequest,
    predicate: Predicate,
) -> Page:
    now = clock.now()

    def matches() -> Iterator[tuple[Record, list[Version]]]:
        for record in _listed(connection, generation.collection_id, reader.tenant, request):
            shown = _readable(record, reader, now, all_versions=request.all_versions)
            if kept := [each for each in shown if predicate is True or metadata_matches(predicate, each.filterable)]:
                yield record, kept

    # One more than the page, so that `next` is given only where the reader has more to see.
    found = list(islice(matches(), request.limit + 1))
    page = found[: request.limit]
    waiting = read_rows(connection, generation.id, (record.key for record, _ in page))
    views = [_view(record, each, reader, waiting.get(record.key)) for record, kept in page for each in kept]
    return Page(views, page[-1][0].id if len(found) > len(page) else None)


def _listed(connection: Connection, collection_id: int, tenant: str, request: ListRequest) -> Iterator[Record]:
    where = [] if request.sync_root is None else [documents.c.sync_root == request.sync_root]
    after, prefix = request.after or "", request.prefix
    ids = None if request.ids is None else set(request.ids)
    if request.sources is not None:
        from_sources = _ids_from(connection, collection_id, tenant, request.sources)
        ids = from_sources if ids is None else ids & from_sources
    if ids is None:
        return scan(connection, collection_id, tenant, *where, after=after, prefix=prefix, expected=request.limit + 1)
    wanted = (name for name in ids if name > after and name.startswith(prefix))
    return load_by_id(connection, collection_id, tenant, wanted, *where)


def _ids_from(connection: Connection, collection_id: int, tenant: str, sources: Collection[str]) -> set[str]:
    query = sql.select(documents.c.tenant, documents.c.id).join_from(versions, documents, OWN_VERSIONS)
    rows = connection.execute(query.where(versions.c.collection_id == collection_id, versions.c.source.in_(sources)))
    return {row.id for row in rows if row.tenant == tenant}


def read_status(
    connection: Connection,
    collection: CollectionRecord,
    generation: GenerationRecord | None,
    tenant: str | None,
    prefix: str = "",
) -> Status:
    """Counts for one tenant, or with None for all, of the documents whose ids start with `prefix`."""
    if generation is None:
        return Status(collection.name, None, None, 0, 0, 0, 0, {}, None, [], [])
    mine = [
        documents.c.collection_id == collection.id,
        *([] if tenant is None else [documents.c.tenant == tenant]),
    ]
    my_work = [] if tenant is None else [work.c.tenant == tenant]
    if prefix:  # Not LIKE, which ignores case on SQLite.
        mine.append(sql.func.substr(documents.c.id, 1, len(prefix)) == prefix)
        my_work.append(sql.func.substr(work.c.document_id, 1, len(prefix)) == prefix)
    count = sql.select(sql.func.count())
    all_passages = count.where(passages.c.generation_id == generation.id)
    languages = sql.select(versions.c.language, sql.func.count()).where(
        versions.c.collection_id == collection.id, versions.c.language.is_not(None)
    )
    if prefix or (tenant is not None and list(collection.traits.tenants) != [tenant]):
        all_passages = all_passages.where(*mine, passages.c.document_key == documents.c.key)
        languages = languages.where(*mine, OWN_VERSIONS)
    by_language = languages.group_by(versions.c.language).order_by(sql.func.count().desc())
    failed, failures = jobs.parked_documents(connection, generation.id, *my_work)
    standby = lifecycle.standby(connection, collection)
    under_way = operations.exclusive_on(connection, collection.name)
    return Status(
        collection=collection.name,
        model=generation.recipe.model.name,
        model_version=generation.recipe.model.version,
        documents=connection.scalar(count.where(*mine)) or 0,
        passages=connection.scalar(all_passages) or 0,
        pending=connection.scalar(count.where(unparked(generation.id), *my_work)) or 0,
        failed=failed,
        languages={row[0]: row[1] for row in connection.execute(by_language)},
        blocked=jobs.outage(connection, generation.id),
        failures=failures,
        notes=_analysis_notes(collection, generation),
        generation=generation.info,
        previous=standby.previous.info if standby.previous else None,
        retired_at=clock.to_datetime(lifecycle.retired_at(connection, standby.previous)) if standby.previous else None,
        candidate=standby.candidate.info if standby.candidate else None,
        switching=f"{under_way.kind} {under_way.id}: {under_way.stage or under_way.state}" if under_way else None,
    )


def _analysis_notes(collection: CollectionRecord, generation: GenerationRecord) -> list[Problem]:
    if generation.recipe.analysis == ANALYSIS_VERSION:
        return []
    message = (
        "Another version of Plait split this text into words, so keyword searches may miss some. "
        f"This mends it, and reuses the vectors: plait reindex --collection {collection.name}"
    )
    return [Problem("analysis", "analysis_outdated", message)]
