"""Compares the new model with the live one on the held-out queries, embedding only the passages that matter."""

from collections.abc import Sequence

import numpy as np

from plait.adapting.corpus import Corpus
from plait.adapting.examples import Example
from plait.adapting.mining import highest
from plait.adapting.options import Progress, Trial
from plait.adapting.split import Split
from plait.significance import compare
from plait_core.catalog.rows import batched
from plait_core.indexes.protocols import Vector
from plait_core.models.encoder import Encoder
from plait_core.models.spec import ModelInput
from plait_core.scoring import ndcg_by_query

TOLERATED_LOSS = 0.01
"""On unseen documents. Quantizing the same weights anew moves the figure by nearly as much."""
_CUTOFF = 10
_POOLED_DOCUMENTS = 15
_DEEPEST = 2000
_MOST_QUERIES = 300
_PASSAGES_AT_ONCE = 64


def trial_of(split: Split, corpus: Corpus, live: Encoder, new: Encoder, progress: Progress) -> Trial:
    """Training held the passages near their stored vectors, so those tell which can reach a query's first ten."""
    seen, unseen = split.seen[:_MOST_QUERIES], split.unseen[:_MOST_QUERIES]
    examples = seen + unseen
    rows = np.array([row for own in corpus.current.values() for row in own])
    stored = corpus.vectors(rows)
    place = {int(row): number for number, row in enumerate(rows)}
    old_queries, new_queries = ([model.embed_query(each.query) for each in examples] for model in (live, new))

    pooled: set[int] = set()
    for example, *queries in zip(examples, old_queries, new_queries, strict=True):
        for query in queries:
            scores = stored @ query
            pooled.update(_best_passages(corpus, rows, scores, _POOLED_DOCUMENTS).values())
            # Only the best one, as for its rivals, or a relevant document would get more chances than they do.
            pooled.update(max(corpus.current[name], key=lambda row: scores[place[row]]) for name in example.relevant)
    pool = np.array(sorted(pooled))
    parts: list[Vector] = []
    for some in batched(pool, _PASSAGES_AT_ONCE):
        progress("judging", len(parts) * _PASSAGES_AT_ONCE, len(pool))
        parts.append(new.embed_passages([_fitted(new, corpus.texts[row]) for row in some]))

    def ndcg(queries: Sequence[Vector], among: np.ndarray, vectors: Vector) -> list[float]:
        rankings = [list(_best_passages(corpus, among, vectors @ query, _CUTOFF)) for query in queries]
        return _ndcg(examples, rankings)

    before, after = ndcg(old_queries, rows, stored), ndcg(new_queries, pool, np.concatenate(parts))
    edge = len(seen)
    return Trial(
        overall=compare(before, after),
        seen=compare(before[:edge], after[:edge]) if seen else None,
        unseen=compare(before[edge:], after[edge:]),
    )


def _fitted(encoder: Encoder, text: str) -> ModelInput:
    """The chunker shortens a very long heading, and the stored one is whole. So it is the start that gives way."""
    while (excess := len((made := encoder.model_input(text, "document")).token_ids) - encoder.spec.max_tokens) > 0:
        text = text[max(encoder.token_starts(text)[excess], 1) :]
    return made


def _best_passages(corpus: Corpus, rows: np.ndarray, scores: Vector, count: int) -> dict[str, int]:
    """The first documents in order, each with the row of its best passage."""
    best: dict[str, int] = {}
    for place in highest(scores, _DEEPEST):
        best.setdefault(corpus.ids[rows[place]], int(rows[place]))
        if len(best) == count:
            break
    return best


def _ndcg(examples: Sequence[Example], rankings: Sequence[list[str]]) -> list[float]:
    grades = {str(number): each.relevant for number, each in enumerate(examples)}
    return list(ndcg_by_query(grades, dict(zip(grades, rankings, strict=True)), _CUTOFF).values())


def refusal_of(trial: Trial) -> str | None:
    """Why the new model must not go live, if so."""
    overall, unseen = trial.overall, trial.unseen
    if overall.gain <= 0:
        return f"It is no better on the held-out queries ({overall.gain:+.3f})."
    if unseen.gain < -TOLERATED_LOSS:
        return f"It loses {-unseen.gain:.3f} on documents that it never saw, and {TOLERATED_LOSS} is tolerated."
    if overall.low <= 0:
        return f"Chance could explain its gain of {overall.gain:.3f} on {overall.queries:,} held-out queries."
    return None
