"""Works out what a generation should hold of each document, embedding only text that has no vector yet."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import islice

import numpy as np

from plait_core import clock
from plait_core.analysis.indexing import index_terms
from plait_core.analysis.languages import stemming_language
from plait_core.analysis.marks import pack_marks
from plait_core.analysis.terms import searchable_text, tokens_of
from plait_core.catalog import publishing
from plait_core.catalog.database import Database
from plait_core.catalog.loading import load_records
from plait_core.catalog.publishing import SLOT_BITS, Passage, Publication
from plait_core.catalog.records import Record, Version
from plait_core.catalog.schema import documents
from plait_core.errors import InvalidInput, ModelError
from plait_core.indexes.protocols import STORED_VECTOR, KeywordEntry, Vector, VectorEntry
from plait_core.models.encoder import Encoder
from plait_core.models.spec import ModelInput
from plait_core.predicates import Labels
from plait_core.scope import labels_for
from plait_core.store import Generation
from plait_ingest.chunking import Chunker

_PASSAGES_PER_CALL = 64


def _digest(*parts: object) -> str:
    return hashlib.sha256("\0".join(map(str, parts)).encode()).hexdigest()


class Batch:
    """`pulse` is called often during long work. It may raise, to abandon the batch, or rest."""

    def __init__(
        self,
        database: Database,
        generation: Generation,
        keys: Sequence[int],
        pulse: Callable[[], None],
        at_once: Callable[[Encoder], int | None],
    ) -> None:
        self._database = database
        self._generation = generation
        self._pulse = pulse
        self._at_once = at_once
        self._unembedded: dict[str, tuple[ModelInput, list[Passage]]] = {}
        self.costs: dict[int, Counter[str]] = defaultdict(Counter)
        collection_id = generation.record.collection_id
        with database.reading() as connection:
            self._publications = publishing.load_publications(connection, generation.record.id, keys)
            known = documents.c.key.in_([key for key, each in self._publications.items() if each.contents])
            self._records = {
                record.key: record
                for record in load_records(connection, collection_id, known)
                if record.contents == self._publications[record.key].contents
            }
            outdated = documents.c.key.in_([key for key in keys if key not in self._records])
            self._records |= {each.key: each for each in load_records(connection, collection_id, outdated, text=True)}

    def publications(self) -> list[Publication]:
        built = [self._publication(record) for record in self._records.values()]
        self._embed()
        return built

    def _publication(self, record: Record) -> Publication:
        old = self._publications[record.key]
        current = {label for label, contents in record.contents.items() if old.contents.get(label) == contents}
        passages = [passage for passage in old.passages if passage.label in current]
        keys = {passage.id: passage.key for passage in old.passages}
        taken = old.keys
        for label in record.contents.keys() - current:
            for passage in self._passages(record, record.versions[label]):
                passage.key = keys.get(passage.id) or _free_key(record.key, passage.id, taken)
                passages.append(passage)
                self.costs[record.key]["passages"] += 1
        return Publication(record.key, record.access, record.contents, passages, record.contents != old.contents)

    def _passages(self, record: Record, version: Version) -> Iterator[Passage]:
        text, now = version.text or "", clock.now()
        language = stemming_language(version.language)
        repeats: Counter[str] = Counter()
        chunks = Chunker(self._generation.encoder, self._generation.record.recipe, version.title, text).chunks()
        for position, chunk in enumerate(chunks):
            self._pulse()
            # With the tenant in it, a report's count of embedded passages says nothing of another tenant's text.
            content_hash = _digest(record.tenant, chunk.model_input.text)
            repeats[content_hash] += 1
            shown = chunk.table_header + text[chunk.start : chunk.end]
            passage = Passage(
                key=0,
                document_key=record.key,
                label=version.label,
                position=position,
                id=_digest(record.id, version.label, content_hash, repeats[content_hash])[:32],
                content_hash=content_hash,
                created_at=now,
                start=chunk.start,
                end=chunk.end,
                page=chunk.page,
                section=chunk.section,
                table_header=chunk.table_header,
                title=version.title,
                text=shown,
                marks=pack_marks(tokens_of(shown, language)),
                vector=b"",
            )
            self._unembedded.setdefault(content_hash, (chunk.model_input, []))[1].append(passage)
            yield passage

    def _embed(self) -> None:
        with self._database.reading() as connection:
            vectors = publishing.known_vectors(connection, self._generation.record, self._unembedded)
        missing = (each for each in self._unembedded if each not in vectors)
        for first in missing:
            self._pulse()
            size = self._at_once(self._generation.encoder) or _PASSAGES_PER_CALL
            hashes = [first, *islice(missing, size - 1)]
            made = self._vectors_of([self._unembedded[each][0] for each in hashes])
            for content_hash, vector in zip(hashes, made, strict=True):
                vectors[content_hash] = vector.astype(STORED_VECTOR).tobytes()
                model_input, passages = self._unembedded[content_hash]
                self.costs[passages[0].document_key].update(embedded=1, tokens=len(model_input.token_ids))
        for content_hash, (_, passages) in self._unembedded.items():
            for passage in passages:
                passage.vector = vectors[content_hash]

    def _vectors_of(self, inputs: Sequence[ModelInput]) -> Vector:
        encoder = self._generation.encoder
        try:
            return encoder.embed_passages(inputs)
        except ModelError as error:
            # A broken model fails this too, and everything waits. Otherwise a document is at fault, and only it.
            encoder.embed_passages([encoder.model_input("A plain sentence.", "document")])
            raise InvalidInput(f"Its text cannot be embedded: {error.message}", hint=error.hint) from error

    def entries(self, publications: Sequence[Publication]) -> Iterator[tuple[KeywordEntry, VectorEntry]]:
        for publication in publications:
            for pair in entries_of(self._records[publication.document_key], publication):
                self._pulse()
                yield pair


def labels_by_version(record: Record) -> dict[str, Labels]:
    owner = (record.key, record.tenant, record.access)
    return {
        label: labels_for(*owner, version.period, version.filterable, record.id, stemming_language(version.language))
        for label, version in record.versions.items()
    }


def entries_of(record: Record, publication: Publication) -> Iterator[tuple[KeywordEntry, VectorEntry]]:
    labels = labels_by_version(record)
    for passage in publication.passages:
        text = searchable_text(passage.title, passage.section, passage.text)
        terms = index_terms(text, stemming_language(record.versions[passage.label].language))
        yield (
            KeywordEntry(passage.key, terms, labels[passage.label]),
            VectorEntry(passage.key, np.frombuffer(passage.vector, STORED_VECTOR), labels[passage.label]),
        )


def _free_key(document_key: int, passage_id: str, taken: set[int]) -> int:
    """A key that no live passage has, so that nothing live is overwritten before the new text is published."""
    slot = int(passage_id[:8], 16)
    while (key := document_key << SLOT_BITS | slot % (1 << SLOT_BITS)) in taken:
        slot += 1
    taken.add(key)
    return key
