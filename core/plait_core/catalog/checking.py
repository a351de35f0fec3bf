"""The last check of a search. The indexes may lag, so only what the catalog confirms now is ever shown."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import sqlalchemy as sql
from pydantic_core import from_json
from sqlalchemy import Connection

from plait_core.access import Reader, load_access
from plait_core.catalog.collections import GenerationRecord
from plait_core.catalog.loading import OWN_VERSIONS
from plait_core.catalog.records import filterable
from plait_core.catalog.rows import Lookup, batched
from plait_core.catalog.schema import documents, passages, publications, versions
from plait_core.filters import metadata_matches
from plait_core.indexes.protocols import STORED_VECTOR, Vector
from plait_core.predicates import Predicate


class CheckedPassage(NamedTuple):
    key: int
    id: str
    label: str
    position: int
    start: int
    end: int
    page: int | None
    section: str
    table_header: str
    title: str
    text: str
    marks: bytes
    document_id: str
    valid_from: int
    url: str | None
    language: str | None
    metadata: Any


@dataclass(frozen=True)
class Viewpoint:
    """Who asks, about which moment, and with what filter."""

    reader: Reader
    moment: int
    filter: Predicate
    prefix: str


_CANDIDATES = (
    sql.select(
        documents.c.tenant,
        documents.c.access,
        publications.c.access,
        versions.c.state,
        versions.c.valid_to,
        *(passages.c[name] for name in CheckedPassage._fields[:12]),
        documents.c.id,
        *(versions.c[name] for name in CheckedPassage._fields[13:]),
    )
    .select_from(passages)
    .join(
        publications,
        (publications.c.generation_id == passages.c.generation_id)
        & (publications.c.document_key == passages.c.document_key),
    )
    .join(
        documents,
        (documents.c.collection_id == sql.bindparam("collection")) & (documents.c.key == passages.c.document_key),
    )
    .join(versions, OWN_VERSIONS & (versions.c.label == passages.c.label))
    .where(passages.c.generation_id == sql.bindparam("generation"))
)
_BY_KEY = Lookup(_CANDIDATES, passages.c.key)
_BY_POSITION = _CANDIDATES.where(
    passages.c.document_key == sql.bindparam("document"),
    passages.c.label == sql.bindparam("label"),
    passages.c.position.between(sql.bindparam("first"), sql.bindparam("last")),
).order_by(passages.c.position)
_BY_DOCUMENT = (
    _CANDIDATES.where(documents.c.tenant == sql.bindparam("tenant"), documents.c.id == sql.bindparam("id"))
    .where(passages.c.document_key == documents.c.key, passages.c.position < sql.bindparam("count"))
    .order_by(passages.c.position)
)
_VECTORS = sql.select(passages.c.key, passages.c.vector).where(
    passages.c.generation_id == sql.bindparam("generation"), passages.c.key.in_(sql.bindparam("keys", expanding=True))
)


def checked_passages(
    connection: Connection, generation: GenerationRecord, view: Viewpoint, keys: Collection[int]
) -> dict[int, CheckedPassage]:
    """Those of the passages that are live, readable, in force and inside the filter."""
    pages = (_BY_KEY.rows(connection, some, **_owners(generation)) for some in batched(keys))
    return {passage.key: passage for rows in pages for passage in _passing(rows, view)}


def vectors_of(connection: Connection, generation: GenerationRecord, keys: Collection[int]) -> dict[int, Vector]:
    """Checks nothing, so it is for passages that have passed."""
    return {
        key: np.frombuffer(vector, STORED_VECTOR)
        for some in batched(keys)
        for key, vector in connection.execute(_VECTORS, {"generation": generation.id, "keys": some})
    }


def checked_range(
    connection: Connection,
    generation: GenerationRecord,
    view: Viewpoint,
    document: int,
    label: str,
    positions: range,
) -> list[CheckedPassage]:
    """The same, for a run of one version's passages."""
    run = {"document": document, "label": label, "first": positions[0], "last": positions[-1]}
    return _passing(connection.execute(_BY_POSITION, run | _owners(generation)).all(), view)


def checked_opening(
    connection: Connection, generation: GenerationRecord, view: Viewpoint, document_id: str, count: int
) -> list[CheckedPassage]:
    """The same, for the first passages of a document."""
    opening = {"tenant": view.reader.tenant, "id": document_id, "count": count}
    return _passing(connection.execute(_BY_DOCUMENT, opening | _owners(generation)).all(), view)


def _owners(generation: GenerationRecord) -> dict[str, int]:
    return {"collection": generation.collection_id, "generation": generation.id}


def _passing(rows: Iterable[Sequence[Any]], view: Viewpoint) -> list[CheckedPassage]:
    reader, passed = view.reader, []
    for tenant, access, access_of_text, state, valid_to, *shown, metadata in rows:
        passage = CheckedPassage._make((*shown, from_json(metadata)))
        if (
            tenant == reader.tenant
            and load_access(access).admits(reader)
            # While an update is pending this is the old text, which the new access alone must not open.
            and load_access(access_of_text).admits(reader)
            and passage.document_id.startswith(view.prefix)
            and state == "published"
            and passage.valid_from <= view.moment < valid_to
            and metadata_matches(view.filter, filterable(passage.metadata, passage.language))
        ):
            passed.append(passage)
    return passed
