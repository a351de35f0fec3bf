"""The passages and stored vectors that an adaptation works on. Reading them embeds nothing."""

import math
from base64 import b64decode
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator
from datetime import UTC, datetime
from heapq import nsmallest
from typing import TYPE_CHECKING, Any

import numpy as np

from plait.adapting.options import Progress
from plait_core.access import OWNER
from plait_core.analysis.languages import ENGLISH
from plait_core.analysis.resemblance import near_duplicates, shingles
from plait_core.analysis.terms import terms_of
from plait_core.catalog.rows import batched
from plait_core.errors import Conflict
from plait_core.indexes.protocols import STORED_VECTOR, Vector
from plait_core.reports import StoredDocument
from plait_serve.calls.passages import EmbeddedPassage, Passages

if TYPE_CHECKING:
    import plait

SAMPLED_PASSAGES = 30_000
"""A larger collection gives a sample of about this size, and the documents that its queries find."""
_MOST_PASSAGES = 200_000
_RIVALS = 30
_SKETCH = 16


def shingles_of(text: str) -> frozenset[int]:
    return shingles(terms_of(text, ENGLISH))


class Corpus:
    """A *row* is a passage's place in `ids`, `texts`, `bodies` and `vectors`."""

    def __init__(self, docs: "plait.Collection", tenant: str, generation: str, progress: Progress) -> None:
        self._docs = docs
        self._tenant = tenant
        self._generation = generation
        self._progress = progress
        self._now = datetime.now(UTC)
        self._vectors: list[Vector] = []
        self._by_version: dict[tuple[str, str | None], list[int]] = defaultdict(list)
        self.ids: list[str] = []
        self.texts: list[str] = []
        """As the model read them."""
        self.bodies: list[str] = []
        """Without their headings."""
        self.documents: dict[str, StoredDocument] = {}
        """Those that have passages in force."""
        self.current: dict[str, list[int]] = {}
        self.older: dict[str, list[int]] = {}
        """By document: the rows of the version in force, and those of the versions that have ended."""
        self._one_in = math.ceil(docs.status(tenant=tenant).passages / SAMPLED_PASSAGES) or 1
        self._read(one_in=self._one_in)

    def vectors(self, rows: Iterable[int]) -> Vector:
        return np.stack([self._vectors[row] for row in rows])

    def add(self, ids: Iterable[str]) -> None:
        for some in batched(sorted(set(ids) - self.current.keys() - self.older.keys())):
            self._read(ids=some)

    def add_rivals(self, queries: Iterable[str]) -> None:
        """A sample holds few of the documents that a query could mistake for its answer, so the index finds them."""
        for query in queries if self._one_in > 1 else ():
            if len(self.ids) < _MOST_PASSAGES:
                options: dict[str, Any] = {"k": _RIVALS, "mode": "dense", "rerank": False, "counted": False}
                text = query[: self._docs.settings.max_query_characters]
                self.add(hit.id for hit in self._docs.search(text, caller=OWNER, tenant=self._tenant, **options).hits)

    def _read(self, **selection: Any) -> None:
        versions: dict[tuple[str, str | None], StoredDocument] = {}
        passages: list[EmbeddedPassage] = []
        after: int | None = 0
        while after is not None:
            self._progress("reading passages", len(self.ids) + len(passages), 0)
            page = self._docs._call(Passages(after=after, **selection), tenant=self._tenant)
            if page.generation != self._generation:
                raise Conflict("The collection was reindexed meanwhile.", hint="Run it again.")
            versions.update(((each.id, each.version), each) for each in page.documents)
            passages += page.passages
            after = page.next
        for passage in sorted(passages, key=lambda each: (each.id, each.version or "", each.position)):
            self._keep(passage, versions[passage.id, passage.version])

    def _keep(self, passage: EmbeddedPassage, version: StoredDocument) -> None:
        if version.valid_from and version.valid_from > self._now:
            return
        ended = version.valid_to is not None and version.valid_to <= self._now
        if not ended:
            self.documents[passage.id] = version
        (self.older if ended else self.current).setdefault(passage.id, []).append(len(self.ids))
        self._by_version[passage.id, passage.version].append(len(self.ids))
        self.ids.append(passage.id)
        self.texts.append("\n".join(filter(None, (passage.heading, passage.text))))
        self.bodies.append(passage.text)
        self._vectors.append(np.frombuffer(b64decode(passage.vector), STORED_VECTOR))

    def near_copies(self, ids: Collection[str]) -> dict[str, set[str]]:
        """For each of these documents, the others of which some version nearly repeats one of its own."""
        originals = list(self._version_shingles(ids))
        # A text's lowest hashes are a random sample of it, and a near copy has most of them.
        holders: dict[int, list[int]] = defaultdict(list)
        for number, (_, text) in enumerate(originals):
            for shingle in nsmallest(_SKETCH, text):
                holders[shingle].append(number)
        sampled = frozenset(holders)
        copies: dict[str, set[str]] = {name: set() for name in ids}
        for name, text in self._version_shingles(set(self.ids)):
            for number, count in Counter(each for shingle in text & sampled for each in holders[shingle]).items():
                original, its_text = originals[number]
                if original != name and 4 * count >= min(_SKETCH, len(its_text)) and near_duplicates(text, its_text):
                    copies[original].add(name)
        return copies

    def _version_shingles(self, ids: Collection[str]) -> Iterator[tuple[str, frozenset[int]]]:
        for (name, _), rows in self._by_version.items():
            if name in ids:
                yield name, shingles_of(" ".join(self.bodies[row] for row in rows).strip() or self.texts[rows[0]])
