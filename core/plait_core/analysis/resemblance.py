"""Near-duplicates, by the share of word triples that two texts have in common (Broder, 1997)."""

from collections.abc import Hashable, Sequence
from typing import Generic, TypeVar

_RUN = 3
_NEAR = 0.8
Name = TypeVar("Name")


def shingles(terms: Sequence[Hashable]) -> frozenset[int]:
    """They can be compared only within one process."""
    runs = zip(*(terms[start:] for start in range(_RUN)), strict=False) if len(terms) >= _RUN else [tuple(terms)]
    return frozenset(map(hash, runs))


def near_duplicates(first: frozenset[int], second: frozenset[int]) -> bool:
    shared = len(first & second)
    return shared >= _NEAR * (len(first) + len(second) - shared)


class Originals(Generic[Name]):
    """The texts met so far, less those that repeat an earlier one."""

    def __init__(self) -> None:
        self._kept: list[tuple[Name, frozenset[int]]] = []
        self._met: set[int] = set()

    def original_of(self, name: Name, text: frozenset[int]) -> Name:
        """The first text that this one nearly repeats. If there is none it is kept, and is its own original."""
        # Most texts have too much that is new to repeat any other.
        if len(text) - len(new := text - self._met) >= _NEAR * len(text):
            for original, other in self._kept:
                if near_duplicates(text, other):
                    return original
        self._met |= new
        self._kept.append((name, text))
        return name
