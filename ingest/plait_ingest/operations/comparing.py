"""Compares a generation's indexes with the catalog, a range of documents at a time."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import sqlalchemy as sql
from sqlalchemy import Connection

from plait_core.catalog.collections import read_collection
from plait_core.catalog.database import Database
from plait_core.catalog.loading import load_records
from plait_core.catalog.publishing import SLOT_BITS, load_publications
from plait_core.catalog.records import Record
from plait_core.catalog.rows import batched
from plait_core.catalog.schema import documents, passages, work
from plait_core.indexes.digests import as_stored, label_digests
from plait_core.indexes.protocols import LAST_KEY, Index, StoredEntry, Vector
from plait_core.operations.verify import Fault, IndexName
from plait_core.store import Generation
from plait_ingest.building import entries_of

LAST_DOCUMENT = LAST_KEY >> SLOT_BITS
_PASSAGES_PER_PAGE = 1024
_ROUNDING = 2e-3  # An index may hold half precision.


class Finding(NamedTuple):
    fault: Fault
    key: int

    @property
    def document_key(self) -> int:
        return self.key >> SLOT_BITS


class Page:
    """The documents from `first` to `last`, as the catalog had them at one moment.

    An index is read later, and may be behind or ahead. So a document is judged only if it had no work waiting at
    that moment, and has not been written since.
    """

    def __init__(self, database: Database, generation: Generation, first: int, pulse: Callable[[], None]) -> None:
        self._database = database
        self._generation = generation
        self._pulse = pulse
        self._first = first
        record = generation.record
        with database.snapshot() as connection:
            self.last = self._last_document(connection)
            self._revision = read_collection(connection, record.collection_id).revision
            self._waiting = self._waiting_now(connection)
            found = load_records(connection, record.collection_id, documents.c.key.between(first, self.last))
            self.records: dict[int, Record] = {each.key: each for each in found}
            publications = load_publications(connection, record.id, self.records.keys() - self._waiting)
        self._unpublished = {key for key, each in publications.items() if each.contents != self.records[key].contents}
        self.expected: dict[IndexName, dict[int, StoredEntry]] = {"keyword": {}, "vector": {}}
        for key in publications.keys() - self._unpublished:
            for words, point in entries_of(self.records[key], publications[key]):
                pulse()
                self.expected["keyword"][words.key] = as_stored(words)
                vector = self._as_indexed(point.vector)
                self.expected["vector"][point.key] = StoredEntry(point.key, *label_digests(point.labels), vector)

    def _last_document(self, connection: Connection) -> int:
        record = self._generation.record
        by_passages = sql.select(passages.c.key).where(
            passages.c.generation_id == record.id, passages.c.key >= self._first << SLOT_BITS
        )
        by_documents = sql.select(documents.c.key).where(
            documents.c.collection_id == record.collection_id, documents.c.key >= self._first
        )
        passage, document = (
            connection.scalar(query.order_by("key").offset(_PASSAGES_PER_PAGE).limit(1))
            for query in (by_passages, by_documents)
        )
        return int(min((passage or LAST_KEY) >> SLOT_BITS, document or LAST_DOCUMENT))

    def _waiting_now(self, connection: Connection) -> set[int]:
        mine = work.c.generation_id == self._generation.record.id, work.c.document_key.between(self._first, self.last)
        return set(connection.scalars(sql.select(work.c.document_key).where(*mine)))

    def _as_indexed(self, vector: Vector) -> Vector:
        length = float(np.linalg.norm(vector)) if self._generation.record.recipe.model.similarity == "cosine" else 0
        return vector / np.float32(length) if length else vector

    def findings(self, name: IndexName) -> Iterator[list[Finding]]:
        """In batches, since there is no limit to what an index may hold that it should not."""
        for suspects in batched(self._differences(getattr(self._generation, name), self.expected[name])):
            if confirmed := self._of_unchanged_documents(suspects):
                yield confirmed

    def _differences(self, index: Index, expected: dict[int, StoredEntry]) -> Iterator[Finding]:
        unseen = set(expected)
        for held in self._scan(index):
            if held.key in expected:
                unseen.discard(held.key)
                if fault := _difference(expected[held.key], held):
                    yield Finding(fault, held.key)
            elif held.key >> SLOT_BITS not in self._waiting and held.key >> SLOT_BITS not in self._unpublished:
                yield Finding("orphaned", held.key)
        yield from (Finding("missing", key) for key in sorted(unseen))
        # The catalog's own passages are behind, and nothing is queued. Each such document counts as one.
        yield from (Finding("stale", key << SLOT_BITS) for key in sorted(self._unpublished))

    def _scan(self, index: Index) -> Iterator[StoredEntry]:
        first, last = self._first << SLOT_BITS, ((self.last + 1) << SLOT_BITS) - 1
        while first <= last:
            self._pulse()
            entries = index.scan(first, last, _PASSAGES_PER_PAGE // 2)
            yield from entries
            if len(entries) < _PASSAGES_PER_PAGE // 2:
                return
            first = entries[-1].key + 1

    def _of_unchanged_documents(self, suspects: Sequence[Finding]) -> list[Finding]:
        collection_id = self._generation.record.collection_id
        named = documents.c.collection_id == collection_id, documents.c.key.in_({s.document_key for s in suspects})
        with self._database.snapshot() as connection:
            # A document's key is the revision that made it, so this covers those that have come and gone.
            made_since = range(self._revision + 1, read_collection(connection, collection_id).revision + 1)
            waiting = self._waiting_now(connection)
            rows = connection.execute(sql.select(documents.c.key, documents.c.revision).where(*named))
            revisions = {row.key: row.revision for row in rows}

        def unchanged(key: int) -> bool:
            before = self.records[key].revision if key in self.records else None
            return key not in waiting and key not in made_since and revisions.get(key) == before

        return [suspect for suspect in suspects if unchanged(suspect.document_key)]


def _difference(expected: StoredEntry, held: StoredEntry) -> Fault | None:
    if held.access != expected.access:
        return "wrong_access"
    if isinstance(expected.content, int):
        return None if held == expected else "stale"
    wanted, found = expected.content, np.asarray(held.content)
    with np.errstate(all="ignore"):  # Damage can give any number.
        if found.shape != wanted.shape or not np.abs(found - wanted).max() <= _ROUNDING * np.abs(wanted).max():
            return "wrong_model"
    return None if held.labels == expected.labels else "stale"
