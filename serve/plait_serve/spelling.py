"""Mends typos with the words of documents that the reader may see.

A word may be a typo if no dictionary lists it and no readable passage holds it. The index is only asked which passages
hold a term, in the order of their keys, and the catalog confirms each. So hidden documents decide nothing.
"""

import re
from bisect import insort
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from functools import cached_property
from itertools import islice

from plait_core.analysis.dictionary import LONGEST_WORD, is_listed, slips_from
from plait_core.analysis.languages import ENGLISH, is_stop_word, stemming_language
from plait_core.analysis.marks import Highlighter
from plait_core.analysis.terms import fold, spaced_words, stems_of, term_of, tokens_of
from plait_core.catalog.checking import CheckedPassage
from plait_core.predicates import Predicate, all_of
from plait_core.scope import stemmed_as
from plait_serve.query import Query, literal_spans
from plait_serve.sight import Sight

_SHORTEST_WORD = 4
_LONGEST_ACRONYM = 6
# In a longer query one word matters too little to search twice.
_MOST_WORDS = 64
_MOST_MENDED = 4
_SAMPLES = (30, 240)
"""Passages that vote on a correction. The second is for when the first leaves a doubt."""
_DEEPEST = 6400
_DEEPENING = 8
_CHUNK = re.compile(r"\S+")
# Codes, paths, addresses, calls and command-line options.
_TECHNICAL = re.compile(r"[\d_@\\`=#$]|\w[.:(]+\w|^\W*[-/]\w|/.*/")

Span = tuple[int, int]


@dataclass
class _Search:
    """The first passages that the reader may see with one of some terms, and how they spell them."""

    terms: Mapping[str, set[str]]
    """By language. A passage is held to its own, since the collection's others may be those of hidden documents."""
    found: list[tuple[CheckedPassage, set[str]]] = field(default_factory=list)
    seen: set[int] = field(default_factory=set)

    @cached_property
    def any_term(self) -> list[str]:
        return list(set().union(*self.terms.values()))

    @cached_property
    def _highlighter(self) -> Highlighter:
        return Highlighter(self.any_term)

    def read(self, passage: CheckedPassage) -> None:
        language = stemming_language(passage.language)
        terms = self.terms.get(language, ())
        marked = " ".join(passage.text[start:end] for start, end in self._highlighter.spans(passage.marks))
        for text in (marked, f"{passage.title}\n{passage.section}"):
            if words := {text[start:end] for term, start, end in tokens_of(text, language) if term in terms}:
                insort(self.found, (passage, words), key=lambda each: each[0].key)
                return

    def count_among(self, keys: Sequence[int]) -> int:
        return len({passage.key for passage, _ in self.found}.intersection(keys))


def corrected(sight: Sight, query: Query, text: str) -> str | None:
    """The typed text with its typos mended, or None if it shows none."""
    languages = sight.traits.languages
    places = _doubted(query, text, languages)
    doubted = sorted(places, key=len, reverse=True)[:_MOST_WORDS]
    if doubted and query.language in languages:  # Only a shortcut, since these words are spared below too.
        doubted = [word for word in doubted if not is_listed(word, query.language)]
    if not doubted or not languages:
        return None
    as_typed = {word: _Search({each: {term_of(word, each)} for each in languages}) for word in doubted}
    _run(sight, list(as_typed.values()), 1)
    unknown = (word for word in doubted if _may_be_typo(word, as_typed[word]) and not is_listed(word, query.language))
    mended = {
        typo: _respelt(sight, query, typo, as_typed[typo]) if as_typed[typo].found else _mended(sight, query, typo)
        for typo in islice(unknown, _MOST_MENDED)
    }
    changes = sorted((span, meant) for word, meant in mended.items() if meant for span in places[word])
    for (start, end), meant in reversed(changes):
        text = text[:start] + _in_case_of(text[start:end], meant) + text[end:]
    return text if changes else None


def _doubted(query: Query, text: str, languages: Sequence[str]) -> dict[str, list[Span]]:
    """Where the plain words stand that are not English. Most queries have none, and so ask no index."""
    places: dict[str, list[Span]] = {}
    if len(text.split()) > _MOST_WORDS:
        return places
    chunks = (each for each in _CHUNK.finditer(text) if not is_listed(each[0], ENGLISH))
    spans = [span for each in chunks if not _TECHNICAL.search(each[0]) for span in spaced_words(text, *each.span())]
    literal = literal_spans(text, query)
    shouting = text.isupper() and " " in text.strip()
    for start, end in spans:
        word = text[start:end]
        if (
            _is_plain(word.lower() if shouting else word)
            and not is_listed(word, ENGLISH)
            and not any(is_stop_word(word, each) for each in (ENGLISH, stemming_language(query.language)))
            and not any(term_of(word, each) in query.synonyms for each in languages)
            and not any(first <= start < last for first, last in literal)
        ):
            places.setdefault(word.lower(), []).append((start, end))
    return places


def _is_plain(word: str) -> bool:
    """Not so: an acronym, or a name such as mRNA, CO₂e or Notepad++."""
    folded = fold(word)
    if not _SHORTEST_WORD <= len(folded) <= LONGEST_WORD or word.endswith("+") or _TECHNICAL.search(folded):
        return False
    return len(word) > _LONGEST_ACRONYM if word.isupper() else word[1:] == word[1:].lower()


def _run(sight: Sight, searches: Sequence[_Search], wanted: int) -> None:
    """Each ends with its first `wanted` passages, or all there are, however many are turned down on the way."""
    for search in _left_short(sight, sight.where, [(each, each.any_term) for each in searches], wanted, wanted):
        # One language's stem may be a common word of another, whose passages would crowd the answer.
        for language, terms in search.terms.items():
            where, limit = all_of([sight.where, stemmed_as(language, sight.traits)]), 2 * wanted
            while _left_short(sight, where, [(search, list(terms))], limit, wanted) and limit < _DEEPEST:
                limit = min(limit * _DEEPENING, _DEEPEST)


def _left_short(
    sight: Sight, where: Predicate, asks: Sequence[tuple[_Search, list[str]]], limit: int, wanted: int
) -> list[_Search]:
    """Has each search read the first `limit` holders of its terms. Gives those that must look further."""
    if isinstance(where, bool):
        return []
    answers = sight.generation.keyword.holders([terms for _, terms in asks], where, limit)
    answered = [(search, keys) for (search, _), keys in zip(asks, answers, strict=True)]
    fresh = {key for search, keys in answered for key in keys if key not in search.seen}
    confirmed = sight.passages(fresh) if fresh else {}
    for search, keys in answered:
        for key in (confirmed.keys() & keys) - search.seen:
            search.read(confirmed[key])
        search.seen.update(keys)
    return [search for search, keys in answered if len(keys) == limit and search.count_among(keys) < wanted]


def _may_be_typo(word: str, as_typed: _Search) -> bool:
    """Its stem is in no passage, or is that of a dictionary's word, whose other forms would be listed too."""
    if not as_typed.found:
        return True
    passage, forms = as_typed.found[0]
    language = stemming_language(passage.language)
    return fold(word) not in map(fold, forms) and any(is_listed(form, language) for form in forms)


def _respelt(sight: Sight, query: Query, typo: str, as_typed: _Search) -> str | None:
    """For a slip that leaves the stem whole, as in "reimbursment". Another last letter may be an inflection."""
    folded = fold(typo)
    slips = {each for each in slips_from(folded) if not each.startswith(folded[:-1])}
    for size in _SAMPLES:
        _run(sight, [as_typed], size)
        found = as_typed.found[:size]
        meant = _meant(typo, slips, found, query)
        if meant is None or fold(meant) not in slips or any(folded in map(fold, forms) for _, forms in found):
            return None
        if len(found) < size:
            break
    return meant


def _mended(sight: Sight, query: Query, typo: str) -> str | None:
    folded = fold(typo)
    # With another first letter, so short a word is more often a name than a typo.
    slips = {each for each in slips_from(folded) if len(folded) > _SHORTEST_WORD or each[0] == folded[0]}
    search = _Search({language: set(stems_of(slips, language)) for language in sight.traits.languages})
    for size in _SAMPLES:
        _run(sight, [search], size)
        meant = _meant(typo, slips, search.found[:size], query)
        if meant is None or fold(meant) in slips or len(search.found) < size:
            break
    return meant


def _meant(typo: str, slips: set[str], found: Sequence[tuple[CheckedPassage, set[str]]], query: Query) -> str | None:
    """The word that most of the passages have. Those that share more of the query's other words count for more."""
    languages = {stemming_language(passage.language) for passage, _ in found}
    if any(is_listed(typo, language) for language in languages):
        return None
    votes: Counter[str] = Counter()
    for language in sorted(languages):
        context = Highlighter(_context(query.text, language))
        real = set(stems_of((each for each in slips if is_listed(each, language)), language))
        for passage, words in found:
            if stemming_language(passage.language) == language:
                shared = {passage.text[start:end].lower() for start, end in context.spans(passage.marks)}
                # Failing the very word, another form of it finds the same passages.
                for word in {each.lower() for each in words if fold(each) in slips or term_of(each, language) in real}:
                    votes[word] += (1 + len(shared)) ** 2

    def merit(word: str) -> tuple[float, int]:
        return 1 if fold(word) in slips else SequenceMatcher(None, fold(typo), fold(word)).ratio(), votes[word]

    return max(sorted(votes), key=merit, default=None)


def _context(text: str, language: str) -> Iterator[str]:
    return (term for term, start, end in tokens_of(text, language) if not is_stop_word(text[start:end], language))


def _in_case_of(typed: str, word: str) -> str:
    return word.upper() if typed.isupper() else word.capitalize() if typed[0].isupper() else word
