"""A passage as Tantivy holds it. Every field is stored, so that it can be written again without the catalog."""

from collections.abc import Sequence
from typing import cast, get_args

import tantivy

from plait_core.indexes.codes import ACCESS_FIELDS, code_of
from plait_core.indexes.digests import KEYWORD_DIGESTS, label_digests, terms_digest
from plait_core.indexes.protocols import KeywordEntry
from plait_core.indexes.sortable import sortable
from plait_core.predicates import KeywordField, Labels, TimeField

CODED_FIELDS: tuple[KeywordField, ...] = ("tenant", *ACCESS_FIELDS)
CODE_COLUMNS = [f"code_{place}" for place in range(16)]
"""The codes of `CODED_FIELDS`, one in each, since the binding reads only a column's first value.

Where they do not fit, the first column has a negative number that stands for them all, and the others are empty.
"""
_KEYWORDS, _TIMES = get_args(KeywordField), get_args(TimeField)


def _build_schema() -> tantivy.Schema:
    builder = tantivy.SchemaBuilder()
    # Signed, because deleting by a term of an unsigned field silently deletes nothing.
    builder.add_integer_field("key", stored=True, indexed=True, fast=True)
    builder.add_text_field("terms", stored=True, tokenizer_name="whitespace")
    for field in (*_KEYWORDS, "numbers"):
        builder.add_text_field(field, stored=True, tokenizer_name="raw", index_option="basic")
    for field in (*_TIMES, *KEYWORD_DIGESTS, *CODE_COLUMNS):
        builder.add_integer_field(field, stored=True, fast=True)
    return builder.build()


SCHEMA = _build_schema()


def document_of(entry: KeywordEntry) -> tantivy.Document:
    return _document(entry.key, " ".join(entry.terms), terms_digest(entry.terms), entry.labels)


def relabelled(key: int, stored: tantivy.Document, labels: Labels) -> tantivy.Document:
    return _document(key, stored["terms"][0], stored[KEYWORD_DIGESTS[-1]][0], labels)


def _document(key: int, terms: str, digest: int, labels: Labels) -> tantivy.Document:
    document = tantivy.Document()
    add_text, add_integer = document.add_text, document.add_integer
    add_integer("key", key)
    add_text("terms", terms)
    for field, values in labels.keywords.items():
        for value in values:
            add_text(field, value)
    for name, number in labels.numbers:
        add_text("numbers", sortable(name, number))
    codes = [code_of(field, value) for field in CODED_FIELDS for value in labels.keywords.get(field, ())]
    if len(codes) > len(CODE_COLUMNS):
        codes = [-1 - sum(set(codes)) % 2**63]
    for name, whole in (
        *labels.times.items(),
        *zip(KEYWORD_DIGESTS, (*label_digests(labels), digest), strict=True),
        *zip(CODE_COLUMNS, codes, strict=False),
    ):
        add_integer(name, whole)
    return document


def stored_codes(stored: tantivy.Document) -> frozenset[int]:
    return frozenset([code_of(field, value) for field in CODED_FIELDS for value in stored[field]])


def column(searcher: tantivy.Searcher, name: str, addresses: Sequence[tantivy.DocAddress]) -> list[int]:
    return cast(list[int], searcher.fast_field_values(name, cast(list[tantivy.DocAddress], addresses)))
