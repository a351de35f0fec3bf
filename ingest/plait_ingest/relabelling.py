"""A batch whose text has not changed, as after a change of access. The indexes are given only its labels."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from operator import attrgetter
from typing import Self

from plait_core.catalog import publishing
from plait_core.catalog.collections import GenerationRecord
from plait_core.catalog.database import Database
from plait_core.catalog.loading import load_records
from plait_core.catalog.publishing import Publication
from plait_core.catalog.records import Record
from plait_core.catalog.schema import documents
from plait_core.indexes.protocols import KeywordEntry, VectorEntry
from plait_core.predicates import Labels
from plait_ingest.building import entries_of, labels_by_version


@dataclass
class Relabelling:
    _database: Database
    _generation_id: int
    _records: dict[int, Record]
    publications: list[Publication]
    labels: dict[int, Labels]
    """By passage key."""

    @classmethod
    def of(cls, database: Database, generation: GenerationRecord, keys: Sequence[int]) -> Self | None:
        """None if some document's passages have to be made again."""
        with database.reading() as connection:
            loaded = load_records(connection, generation.collection_id, documents.c.key.in_(keys))
            records = {record.key: record for record in loaded}
            contents = publishing.published_contents(connection, generation.id, records)
            versions = publishing.versions_of_passages(connection, generation.id, records)
        publications, labels = [], {}
        for key, record in records.items():
            passages = versions.get(key, {})
            # The second test is for a worker that has lost its lease, and so may read two states.
            if record.contents != contents.get(key) or not record.versions.keys() >= set(passages.values()):
                return None
            publications.append(Publication(key, record.access, contents[key], kept=passages))
            by_version = labels_by_version(record)
            for passage, version in passages.items():
                labels[passage] = by_version[version]
        return cls(database, generation.id, records, publications, labels)

    def entries(self, keys: Collection[int]) -> Iterator[tuple[KeywordEntry, VectorEntry]]:
        """Whole, for the passages that an index cannot relabel."""
        with self._database.reading() as connection:
            passages = publishing.load_passages(connection, self._generation_id, keys)
        for key, own in groupby(passages, attrgetter("document_key")):
            yield from entries_of(self._records[key], Publication(key, passages=list(own)))
