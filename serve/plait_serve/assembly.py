"""Turns confirmed passages into hits, facets and cited context."""

from collections import Counter
from collections.abc import Callable, Sequence

from plait_core import clock
from plait_core.analysis.marks import Highlighter
from plait_core.catalog.checking import CheckedPassage
from plait_core.catalog.records import filterable
from plait_core.metadata import values_under
from plait_serve.results import Context, FacetValue, Hit, Neighbour, SearchResult
from plait_serve.selection import Selected

ANY_KEY = "*"
_MOST_FACETS = 20
_MOST_FACET_VALUES = 50


def hit_of(selected: Selected, highlighter: Highlighter) -> Hit:
    passage = selected.passage
    valid_from = clock.to_bound(passage.valid_from)
    citation = (
        passage.title or passage.document_id,
        passage.label and f"version {passage.label}",
        valid_from and f"effective {valid_from.date()}",
        passage.section,
        passage.page and f"page {passage.page}",
        passage.url,
    )
    return Hit(
        id=passage.document_id,
        title=passage.title,
        text=passage.text,
        score=selected.score,
        version=passage.label or None,
        section=passage.section or None,
        page=passage.page,
        url=passage.url,
        metadata=passage.metadata,
        highlights=highlighter.spans(passage.marks),
        valid_from=valid_from,
        language=passage.language,
        citation=", ".join([part for part in citation if part]),
        passage_id=passage.id,
        start=passage.start,
        end=passage.end,
        table_header=passage.table_header,
    )


def neighbour_of(passage: CheckedPassage) -> Neighbour:
    return Neighbour(passage.text, passage.section or None, passage.page, passage.start, passage.end)


def facets_of(selected: Sequence[Selected], keys: Sequence[str]) -> dict[str, list[FacetValue]]:
    """How many of these documents have each value. They have all passed the catalog's check."""
    documents = {each.document: filterable(each.passage.metadata, each.passage.language) for each in selected}
    if ANY_KEY in keys:
        entries = (entry for metadata in documents.values() for entry in metadata.items())
        held = Counter(key for key, value in entries if values_under({key: value}, key))
        commonest = sorted(held, key=lambda key: (-held[key], key))[:_MOST_FACETS]
        keys = [*(key for key in keys if key != ANY_KEY), *commonest]
    facets = {}
    for key in keys:
        # Python takes True for 1, and filters do not.
        counts = Counter(
            tagged
            for metadata in documents.values()
            for tagged in {(isinstance(value, bool), value) for value in values_under(metadata, key)}
        )
        ordered = sorted(counts.items(), key=lambda item: (-item[1], str(item[0][1])))
        facets[key] = [FacetValue(value, count) for (_, value), count in ordered[:_MOST_FACET_VALUES]]
    return facets


def context_of(result: SearchResult, max_tokens: int, count_tokens: Callable[[str], int]) -> Context:
    """The best passages that fit, each whole. One that is too long gives way to shorter ones after it."""
    blocks: list[str] = []
    hits: list[Hit] = []
    room = max_tokens
    for hit in result.hits:
        around = [
            *(each.text for each in hit.before or ()),
            hit.text,
            *(each.text for each in hit.after or ()),
        ]
        block = "\n\n" * bool(hits) + "\n".join([f"[{len(hits) + 1}] {' '.join(hit.citation.split())}", *around])
        if (size := count_tokens(block)) <= room:
            blocks.append(block)
            hits.append(hit)
            room -= size
    # Tokens may part where two blocks meet.
    while (tokens := count_tokens(text := "".join(blocks))) > max_tokens and hits:
        del blocks[-1], hits[-1]
    return Context(text, tokens, hits, result.weak, result.degraded, result.search_id)
