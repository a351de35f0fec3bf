"""Chooses ranking options on some judged queries, tries them on the others, and saves them only if they win there."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, get_args

import numpy as np

from plait.evaluate import ndcg_by_query, owners_hits
from plait.judged import JudgedSet
from plait.significance import Gain, compare
from plait.tuning.candidates import examples_of, explained
from plait.tuning.fitting import Examples, Numbers, discounted, fit
from plait_core.ranking import Boost, Grader, Rerank, Retriever, SignalName
from plait_serve.results import Hit

if TYPE_CHECKING:
    from plait.collection import Collection

FEWEST_QUERIES = 30
FOLDS = 5
_K = 10
_OTHER_DEPTHS = (50, 200)
_RRF_KS = (None, 5.0, 20.0, 60.0)
# Each signal costs time in every search, so one with less of the total weight is left out.
_NEGLIGIBLE = 0.02
# On easy queries the retrievers' weights grow without end, which must not make one that breaks their ties negligible.
_HIGHEST_TOTAL = 20
Progress = Callable[[int, int], object]
"""Is told the searches done, and their total."""


@dataclass(frozen=True)
class Tuning:
    ndcg: Gain
    """Of nDCG@10 over the collection's ranking so far. Each query was searched with options fitted without it."""
    folds: int
    options: dict[str, Any]
    """Fitted on all the queries."""
    wins: bool
    """Whether the whole 95% interval is above zero."""
    saved: bool


class _Fitter:
    def __init__(self, signals: Sequence[str], ideal: Numbers, rerank: Rerank) -> None:
        self._signals = signals
        self._ideal = ideal
        self._rerank = rerank
        self.examples: dict[int, dict[float | None, Examples]] = {}
        """By depth, and by RRF's k, where None is min-max fusion."""

    def options(self, queries: Sequence[int]) -> dict[str, Any]:
        """Losses tell fusions apart more steadily than nDCG does, but cannot compare other candidates."""
        default = np.array([float(name in ("keyword", "dense")) for name in self._signals])
        signed = [name in get_args(Grader) for name in self._signals]
        choices = []
        for depth, fusions in self.examples.items():
            fitted = {rrf_k: fit(examples.of(queries), default, signed) for rrf_k, examples in fusions.items()}
            rrf_k = min(fitted, key=lambda each: fitted[each][1])
            weights = _tidy(fitted[rrf_k][0] if fitted[rrf_k][0].any() else default)
            ndcg = (fusions[rrf_k].of(queries).gain(weights) / self._ideal[list(queries)]).mean()
            choices.append((ndcg, depth, rrf_k, weights))
        _, depth, rrf_k, weights = max(choices, key=lambda choice: choice[0])
        named = dict.fromkeys(get_args(SignalName), 0.0) | dict(zip(self._signals, weights.tolist(), strict=True))
        fusion = {"fusion": "minmax"} if rrf_k is None else {"fusion": "rrf", "rrf_k": rrf_k}
        return {**fusion, "depth": depth, "weights": named, "rerank": named["rerank"] > 0 and self._rerank}


def _tidy(weights: Numbers) -> Numbers:
    """On the default's scale, so that a boost which is added by hand counts as much as it did."""
    total = np.abs(weights).sum()
    kept = np.abs(weights) >= _NEGLIGIBLE * min(total, _HIGHEST_TOTAL)
    return np.asarray(np.where(kept, 2 * weights / total, 0).round(4))


def _folds(count: int) -> Iterator[tuple[list[int], list[int]]]:
    fold_of = np.random.default_rng(0).permutation(count) % FOLDS
    for fold in range(FOLDS):
        yield np.flatnonzero(fold_of != fold).tolist(), np.flatnonzero(fold_of == fold).tolist()


def _to_save(options: dict[str, Any]) -> dict[str, Any]:
    """A reranker that was not fitted keeps its usual weight, for the searches that ask for it."""
    weights = {name: weight for name, weight in options["weights"].items() if weight or name in ("keyword", "dense")}
    return options | {"weights": weights}


def tune(
    collection: "Collection",
    judged: JudgedSet,
    *,
    rerank: bool = False,
    save: bool = True,
    tenant: str | None = None,
    progress: Progress | None = None,
) -> Tuning:
    judged = judged.distinct()
    judged.require(FEWEST_QUERIES, "tuning")
    judged = judged.known(collection.missing(judged.relevant, tenant=tenant))
    saved = collection.set_ranking() if save else collection.ranking()  # A key that cannot save is refused now.
    rerank = rerank or bool(saved.get("rerank"))
    signals = [*get_args(Retriever), *get_args(Grader), *get_args(Boost), *["rerank"] * rerank]
    # The reranker is too slow to be asked at each depth.
    depths = dict.fromkeys([saved.get("depth", collection.settings.depth), *(() if rerank else _OTHER_DEPTHS)])
    names = [name for name, grades in judged.grades.items() if max(grades.values()) > 0]
    texts, grades = [judged.queries[name] for name in names], [judged.grades[name] for name in names]
    searches = 0

    def search(text: str, k: int, options: Mapping[str, Any]) -> list[Hit]:
        nonlocal searches
        hits = owners_hits(collection, text, k, options, tenant)
        searches += 1
        if progress:
            progress(searches, len(names) * (len(depths) + 2))
        return hits

    ideal = [discounted(np.array(sorted(each.values(), reverse=True), float).clip(0)) for each in grades]
    fitter = _Fitter(signals, np.array(ideal), saved.get("rerank") or True)
    for depth in depths:
        candidates = [explained(search, text, signals, {"depth": depth, "rerank": rerank}) for text in texts]
        fitter.examples[depth] = {rrf_k: examples_of(candidates, grades, signals, rrf_k) for rrf_k in _RRF_KS}
    before = {name: [hit.id for hit in search(text, _K, {})] for name, text in zip(names, texts, strict=True)}
    after: dict[str, list[str]] = {}
    for training, held_out in _folds(len(names)):
        options = fitter.options(training)
        after |= {names[each]: [hit.id for hit in search(texts[each], _K, options)] for each in held_out}
    answered = dict(zip(names, grades, strict=True))
    gain = compare(*(list(ndcg_by_query(answered, rankings, _K).values()) for rankings in (before, after)))
    options, wins = _to_save(fitter.options(range(len(names)))), gain.low > 0
    if save and wins:
        collection.set_ranking(reset=True, **collection.ranking() | options)  # No earlier weight may stay.
    return Tuning(gain, FOLDS, options, wins, save and wins)
