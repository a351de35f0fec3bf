"""Checksums of what an entry says, by which an index is compared with the catalog."""

import zlib
from collections.abc import Iterable, Mapping

from plait_core.indexes.codes import ACCESS_FIELDS, Coded, coded
from plait_core.indexes.protocols import KeywordEntry, StoredEntry
from plait_core.predicates import KeywordField, Labels, TimeField

KEYWORD_DIGESTS = ("access_digest", "labels_digest", "terms_digest")
"""The columns in which the keyword engines keep them, in the order of `StoredEntry`."""


def _digest(parts: Iterable[str], separator: str = "\0") -> int:
    return zlib.crc32(separator.join(parts).encode(errors="surrogatepass"))


def _keywords(keywords: Coded, *fields: KeywordField) -> list[str]:
    parts: list[str] = []
    for field in fields:
        if values := keywords.get(field):
            parts += (f"\1{field}", *sorted(map(str, values)))
    return parts


def coded_digests(
    keywords: Coded, times: Mapping[TimeField, int], numbers: Iterable[tuple[str, float]]
) -> tuple[int, int]:
    """Of who may read the passage, and of its other labels."""
    others = _keywords(keywords, "document", "tags")
    others += (str(times["valid_from"]), str(times["valid_to"]))
    # A server's JSON parser may be off in the last digits.
    others += sorted([f"{key}={number + 0.0:.12g}" for key, number in numbers])
    return _digest(_keywords(keywords, "tenant", *ACCESS_FIELDS)), _digest(others)


def label_digests(labels: Labels) -> tuple[int, int]:
    return coded_digests(coded(labels), labels.times, labels.numbers)


def terms_digest(terms: Iterable[str]) -> int:
    return _digest(terms, " ")


def keyword_digests(entry: KeywordEntry) -> dict[str, int]:
    return dict(zip(KEYWORD_DIGESTS, (*label_digests(entry.labels), terms_digest(entry.terms)), strict=True))


def as_stored(entry: KeywordEntry) -> StoredEntry:
    return StoredEntry(entry.key, *keyword_digests(entry).values())
