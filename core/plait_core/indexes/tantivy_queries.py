"""Terms, phrases and conditions as Tantivy's queries."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import lru_cache

import tantivy
from tantivy import Occur, Query

from plait_core.indexes.codes import ACCESS_FIELDS
from plait_core.indexes.protocols import KeywordQuery, Operator, Weights
from plait_core.indexes.sortable import sortable
from plait_core.indexes.tantivy_documents import SCHEMA
from plait_core.predicates import Between, Condition, Has, Or, Reached, split_negations


def filter_of(index: tantivy.Index, condition: Condition) -> Query:
    match condition:
        case Has(field, values):
            if len(values) == 1:
                return Query.term_query(SCHEMA, field, next(iter(values)), "basic")
            return (_any_principal if field in ACCESS_FIELDS else _any_value)(field, values)
        case Reached(field, moment):
            return Query.range_query(SCHEMA, field, tantivy.FieldType.Integer, -(2**63), moment)
        case Between(key, low, high):
            # Only the parser makes a range of text. Both bounds are hexadecimal digits.
            return index.parse_query(f"numbers:[{sortable(key, low)} TO {sortable(key, high)}]")
        case Or(parts):
            return Query.boolean_query([(Occur.Should, filter_of(index, part)) for part in parts])
    must, must_not = ([filter_of(index, part) for part in parts] for parts in split_negations(condition))
    # MustNot clauses alone would match nothing.
    clauses = [(Occur.Must, part) for part in must or [Query.all_query()]]
    return Query.boolean_query(clauses + [(Occur.MustNot, part) for part in must_not])


def without_idle_phrases(query: KeywordQuery, searcher: tantivy.Searcher) -> KeywordQuery:
    """Phrases keep out nothing if each term that some passage holds is one of them, yet would slow the search.

    That is usual where a few passages are in a language whose words are also indexed in pieces.
    """
    words = {run[0] for run in query.phrases if len(run) == 1}
    if not words or query.operator == "and":
        return query
    if any(term not in words and searcher.doc_freq("terms", term) for term, _ in query.terms):
        return query
    return replace(query, terms=[each for each in query.terms if each[0] in words] or query.terms, phrases=())


def scored(terms: Weights, operator: Operator = "or") -> Query:
    """A query of their own: beside a Must clause, Should clauses would be optional."""
    occur = Occur.Must if operator == "and" else Occur.Should
    return Query.boolean_query([(occur, _weighted(term, weight)) for term, weight in terms])


def filtered(query: Query, filters: Sequence[Query]) -> Query:
    """Only bare terms let Tantivy skip the passages that cannot reach the top."""
    if not filters:
        return query
    parts = [query, *(Query.const_score_query(part, 0.0) for part in filters)]
    return Query.boolean_query([(Occur.Must, part) for part in parts])


def any_key(keys: Iterable[int]) -> Query:
    return Query.term_set_query(SCHEMA, "key", list(keys))


def keys_between(first: int, last: int) -> Query:
    return Query.range_query(SCHEMA, "key", tantivy.FieldType.Integer, first, last)


def any_term(terms: Sequence[str]) -> Query:
    # A set is resolved whole before any filter applies, where a lone term can skip ahead.
    return _weighted(terms[0], 1) if len(terms) == 1 else Query.term_set_query(SCHEMA, "terms", list(terms))


def any_phrase(runs: Sequence[Sequence[str]]) -> Query:
    return Query.boolean_query([(Occur.Should, _phrase(run)) for run in runs])


def _phrase(run: Sequence[str]) -> Query:
    return Query.phrase_query(SCHEMA, "terms", list(run)) if len(run) > 1 else _weighted(run[0], 1)


def _weighted(term: str, weight: float) -> Query:
    query = Query.term_query(SCHEMA, "terms", term, "freq")
    return query if weight == 1 else Query.boost_query(query, weight)


def _any_value(field: str, values: frozenset[str]) -> Query:
    return Query.term_set_query(SCHEMA, field, list(values))


# A caller's groups, of which there may be thousands, come again with each search.
_any_principal = lru_cache(maxsize=64)(_any_value)
