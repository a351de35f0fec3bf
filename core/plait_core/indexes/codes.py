"""Principals as numbers. A caller may bring thousands, and engines copy and compare numbers much faster than names.

Two names share a code by a chance of one in 2**63. Even then nothing leaks, since the catalog compares the names.
"""

import hashlib
from collections.abc import Sequence
from functools import lru_cache

from plait_core.predicates import KeywordField, Labels

ACCESS_FIELDS: tuple[KeywordField, ...] = ("allow", "deny", "require")
Coded = dict[KeywordField, Sequence[str | int]]


@lru_cache(maxsize=50_000)
def code_of(field: KeywordField, value: str) -> int:
    """Never negative, and another for the same name in another field."""
    named = f"{field}:{value}".encode(errors="surrogatepass")
    return int.from_bytes(hashlib.blake2b(named, digest_size=8).digest()) >> 1


@lru_cache(maxsize=64)
def codes_of(field: KeywordField, values: frozenset[str]) -> frozenset[int]:
    """A caller's groups come again with each search."""
    return frozenset([code_of(field, value) for value in values])


def coded(labels: Labels) -> Coded:
    """The keywords that have a value, with codes for the principals."""
    return {
        field: [code_of(field, value) for value in values] if field in ACCESS_FIELDS else list(values)
        for field, values in labels.keywords.items()
        if values
    }
