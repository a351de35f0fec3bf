"""The embedded keyword index."""

import threading
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

import tantivy
from tantivy import Query

from plait_core.errors import EngineError
from plait_core.indexes import tantivy_files
from plait_core.indexes import tantivy_queries as queries
from plait_core.indexes.digests import KEYWORD_DIGESTS
from plait_core.indexes.embedded import create_once, damage_errors, engine_errors, remove_folder
from plait_core.indexes.protocols import LAST_KEY, KeywordEntry, KeywordQuery, Match, Pulse, StoredEntry, Weights
from plait_core.indexes.tantivy_documents import SCHEMA, column, document_of, relabelled
from plait_core.indexes.tantivy_sifting import Hit, Sifter
from plait_core.predicates import Condition, Labels, Predicate

_WRITER_HEAP_BYTES = 32_000_000
_PASSAGES_PER_REWRITE = 4096
_ROUNDING = 1e-6


class TantivyIndex:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._write_lock = threading.RLock()
        self._writer: tantivy.IndexWriter | None = None
        self._open_lock = threading.Lock()  # Apart, so that a search never waits for a commit.
        self._opened: tantivy.Index | None = None
        self._sifter = Sifter()

    def prepare(self) -> bool:
        with self._write_lock, self._open_lock, engine_errors("keyword"):
            return create_once("keyword", self._folder, self._create)

    def _create(self, folder: Path) -> None:
        self._writer = self._opened = None  # They belong to a folder that was deleted.
        tantivy.Index(SCHEMA, str(folder))

    @property
    def _index(self) -> tantivy.Index:
        with self._open_lock:
            if self._opened is None:
                index = tantivy.Index.open(str(self._folder))
                index.config_reader(reload_policy="manual")
                self._opened = index
            return self._opened

    def upsert(self, entries: Sequence[KeywordEntry]) -> None:
        latest = {entry.key: entry for entry in entries}
        self._write(list(latest), map(document_of, latest.values()))

    def relabel(self, labels: Mapping[int, Labels]) -> list[int]:
        with self._write_lock, engine_errors("keyword"):
            stored = self._stored(labels)
            self._write(list(stored), (relabelled(key, each, labels[key]) for key, each in stored.items()))
        return [key for key in labels if key not in stored]

    def _stored(self, keys: Collection[int]) -> dict[int, tantivy.Document]:
        """Equal scores come in the order of storage, so each block of it is unpacked once."""
        searcher = self._index.searcher()
        hits = searcher.search(Query.const_score_query(queries.any_key(keys), 0), len(keys) or 1, count=False).hits
        return dict(zip(_keys(searcher, hits), (searcher.doc(address) for _, address in hits), strict=True))

    def remove(self, keys: Sequence[int]) -> None:
        self._write(keys, ())

    def _new_writer(self) -> tantivy.IndexWriter:
        writer = self._index.writer(_WRITER_HEAP_BYTES, 1)
        tantivy_files.remove_uncommitted_deletes(self._folder)
        return writer

    def _write(self, keys: Sequence[int], documents: Iterable[tantivy.Document]) -> None:
        with self._write_lock, engine_errors("keyword"):
            # A failed writer accepts later commits and indexes nothing, so it is kept only on success.
            writer, self._writer = self._writer or self._new_writer(), None
            try:
                writer.delete_documents_by_query(queries.any_key(keys))
                for document in documents:
                    writer.add_document(document)
                writer.commit()
                self._writer = writer
            finally:
                del writer  # A traceback would otherwise keep it, and its lock on the folder.
            self._index.reload()

    def search(self, query: KeywordQuery, where: Condition, limit: int) -> list[Match]:
        if not query.terms:
            return []
        with engine_errors("keyword"):
            searcher = self._index.searcher()
            query = queries.without_idle_phrases(query, searcher)
            scored = queries.scored(query.terms, query.operator)
            phrases = [queries.any_phrase(runs) for runs in (query.phrases, *query.choices) if runs]

            def best(where: Predicate, limit: int) -> list[Hit]:
                return _best(searcher, queries.filtered(scored, self._filters(where) + phrases), limit)

            return _matches(searcher, self._sifter.hits(searcher, where, limit, best))

    def holders(self, groups: Sequence[Sequence[str]], where: Condition, limit: int) -> list[list[int]]:
        with engine_errors("keyword"):
            searcher = self._index.searcher()

            def lowest(holding: Query, where: Predicate, limit: int) -> list[Hit]:
                return _lowest_keys(searcher, queries.filtered(holding, self._filters(where)), limit)

            asks = (partial(lowest, queries.any_term(terms)) for terms in groups)
            return [_keys(searcher, self._sifter.hits(searcher, where, limit, ask)) for ask in asks]

    def scores(self, groups: Sequence[Weights], keys: Sequence[int]) -> list[dict[int, float]]:
        with engine_errors("keyword"):
            searcher, among = self._index.searcher(), [queries.any_key(keys)]
            scored = (queries.filtered(queries.scored(terms), among) for terms in groups)
            return [dict(_matches(searcher, _best(searcher, query, len(keys) or 1))) for query in scored]

    def _filters(self, where: Predicate) -> list[Query]:
        """`where` is never False."""
        return [] if isinstance(where, bool) else [queries.filter_of(self._index, where)]

    def count(self) -> int:
        with engine_errors("keyword"):
            return self._index.searcher().num_docs

    def check(self) -> None:
        with damage_errors("keyword"):
            tantivy_files.check_files(self._folder)
            if tantivy.Index.open(str(self._folder)).schema != SCHEMA:
                raise ValueError("it has other fields than Plait's")

    def scan(self, first: int, last: int, limit: int) -> list[StoredEntry]:
        with damage_errors("keyword"):
            searcher = self._index.searcher()
            addresses = _in_order(searcher, first, last, limit)
            columns = [column(searcher, name, addresses) for name in ("key", *KEYWORD_DIGESTS)]
        return [StoredEntry(*row) for row in zip(*columns, strict=True)]

    def expunge(self, pulse: Pulse) -> None:
        """The binding cannot force a merge. But a segment is deleted once its last passage has moved out."""
        with self._write_lock, engine_errors("keyword"):
            self.close()  # A merge that began before a removal would carry the passage into a new segment.
            self._index.reload()
            before = self._index.searcher()
            marked = {place for place, each in enumerate(tantivy_files.segments(self._folder)) if each["deletes"]}
        first = 0
        while marked and first <= LAST_KEY:
            pulse()
            with engine_errors("keyword"):
                addresses = _in_order(before, first, LAST_KEY, _PASSAGES_PER_REWRITE)
                if not addresses:
                    break
                first = column(before, "key", addresses[-1:])[0] + 1
                self._rewrite(column(before, "key", [each for each in addresses if each.segment_ord in marked]))
        with self._write_lock, engine_errors("keyword"):
            self.close()
            self._index.reload()
            tantivy_files.remove_unused(self._folder)

    def _rewrite(self, keys: Sequence[int]) -> None:
        """As they are now, which may not be as they were when they were chosen."""
        if keys:
            with self._write_lock:
                self._write(keys, self._stored(keys).values())

    def drop(self) -> None:
        with self._write_lock:
            with suppress(EngineError):  # A damaged index must go too.
                self.close()
            with self._open_lock, engine_errors("keyword"):
                self._opened = None
                remove_folder(self._folder)

    def close(self) -> None:
        with self._write_lock, engine_errors("keyword"):
            if self._writer is not None:
                writer, self._writer = self._writer, None
                writer.wait_merging_threads()


def _keys(searcher: tantivy.Searcher, hits: Sequence[Hit]) -> list[int]:
    return column(searcher, "key", [address for _, address in hits])


def _in_order(searcher: tantivy.Searcher, first: int, last: int, limit: int) -> list[tantivy.DocAddress]:
    return [address for _, address in _lowest_keys(searcher, queries.keys_between(first, last), limit)]


def _lowest_keys(searcher: tantivy.Searcher, query: Query, limit: int) -> list[Hit]:
    return searcher.search(query, limit, count=False, order_by_field="key", order=tantivy.Order.Asc).hits


def _best(searcher: tantivy.Searcher, query: Query, limit: int) -> list[Hit]:
    return searcher.search(query, limit, count=False).hits


def _matches(searcher: tantivy.Searcher, hits: Sequence[Hit]) -> list[Match]:
    """Tantivy adds up a passage's terms in no fixed order, so equal passages may score a rounding error apart."""
    scores = [score for score, _ in hits]
    for place in range(1, len(scores)):
        if scores[place] > scores[place - 1] * (1 - _ROUNDING):
            scores[place] = scores[place - 1]
    return list(zip(_keys(searcher, hits), scores, strict=True))
