"""What Plait asks of an index. `tests/contracts` holds every implementation to it.

An index serves one generation and is safe to use from several threads. It raises `Unavailable` when its
service cannot be reached or asks for patience, and `EngineError` for any other failure, whole or partial.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from plait_core.errors import EngineError
from plait_core.predicates import Condition, Labels

Vector = NDArray[np.float32]
STORED_VECTOR = "<f4"
"""The type of a vector's numbers in the catalog."""
Similarity = Literal["cosine", "dot", "euclidean", "manhattan"]
Operator = Literal["or", "and"]
Match = tuple[int, float]
"""A passage's key, which is below 2**63, and its score. Higher is better."""
Weights = Sequence[tuple[str, float]]
"""Distinct terms, each with the weight of its BM25 score."""
LAST_KEY = 2**63 - 1
Pulse = Callable[[], object]
"""Called often during long work. It may raise, to abandon that work."""


class Damaged(EngineError):
    """The index is lost or cannot be read, and only rebuilding it helps."""


class StoredEntry(NamedTuple):
    """A passage as an index holds it. `digests.py` works out the checksums."""

    key: int
    access: int
    labels: int
    content: int | Vector
    """The checksum of its terms, or its vector, which under cosine similarity has been normalised."""


@dataclass(frozen=True, slots=True)
class KeywordEntry:
    key: int
    terms: Sequence[str]
    """Already analysed, in order. A term holds no white space and at most 64 characters."""
    labels: Labels


@dataclass(frozen=True, slots=True)
class VectorEntry:
    key: int
    vector: Vector
    labels: Labels


@dataclass(frozen=True, slots=True)
class KeywordQuery:
    terms: Weights
    """With none, nothing matches."""
    operator: Operator = "or"
    phrases: Sequence[Sequence[str]] = ()
    """If any are given, a match also holds one of these runs of terms. They add nothing to the score."""
    choices: Sequence[Sequence[Sequence[str]]] = ()
    """More lists like `phrases`, none empty, with a few hundred runs in all. A match holds a run from each."""


class Index(Protocol):
    def prepare(self) -> bool:
        """Create the index if it is missing, and say whether it was. No other method creates it."""

    def relabel(self, labels: Mapping[int, Labels]) -> list[int]:
        """Replace passages' labels, durably and visibly. Gives the keys that need an `upsert` instead."""

    def remove(self, keys: Sequence[int]) -> None:
        """Remove passages, durably and visibly. Unknown keys are ignored."""

    def count(self) -> int:
        """The number of passages."""

    def check(self) -> None:
        """Raise `Damaged` if the index is missing, or its files show damage."""

    def scan(self, first: int, last: int, limit: int) -> list[StoredEntry]:
        """The first `limit` (1 to 10,000) passages from one key to another, both included. May raise `Damaged`."""

    def expunge(self, pulse: Pulse) -> str | None:
        """Erase from disk what was removed before this call, beside searches and writes. Says what may remain."""

    def drop(self) -> None:
        """Delete the index, if it exists."""

    def close(self) -> None: ...


class KeywordIndex(Index, Protocol):
    def upsert(self, entries: Sequence[KeywordEntry]) -> None:
        """Add or replace passages. On return they are durable and searchable."""

    def search(self, query: KeywordQuery, where: Condition, limit: int) -> list[Match]:
        """The best `limit` (at least 1) passages that meet `where`, best first."""

    def holders(self, groups: Sequence[Sequence[str]], where: Condition, limit: int) -> list[list[int]]:
        """For each group, the lowest `limit` (1 to 10,000) keys of passages that meet `where` and hold a term of it.

        Nothing is scored, so passages outside `where` have no say in the answer.
        """

    def scores(self, groups: Sequence[Weights], keys: Sequence[int]) -> list[dict[int, float]]:
        """For each group (1 to 1,000 terms), its BM25 score in those of the passages that hold a term of it."""


class VectorIndex(Index, Protocol):
    def upsert(self, entries: Sequence[VectorEntry]) -> None:
        """Add or replace passages. On return they are durable and searchable."""

    def search(self, vector: Vector, where: Condition, limit: int, *, exact: bool = False) -> list[Match]:
        """The nearest `limit` (at least 1) passages that meet `where`, best first. Distances are negated."""

    def optimize(self, pulse: Pulse | None = None) -> None:
        """Start upkeep that the engine does not do by itself. It goes on behind, unless there is a `pulse`."""
