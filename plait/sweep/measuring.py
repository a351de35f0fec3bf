"""Builds and searches a scratch index for each choice of settings."""

import os
import shlex
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import asdict, replace
from itertools import groupby, product
from pathlib import Path
from typing import Any

import numpy as np

from plait.sweep.report import Choice, Seen, SweepReport, Trial, best_of, changes
from plait.sweep.sample import NEIGHBOURS, Sample
from plait_core.catalog.rows import batched
from plait_core.cores import usable_cores
from plait_core.errors import EngineError
from plait_core.indexes.edge_index import EdgeIndex
from plait_core.indexes.qdrant_layout import layout_for
from plait_core.settings import Settings
from plait_core.store import index_settings

Progress = Callable[[str], object]
_UPDATES = 2048
_PASSAGES_PER_WRITE = 256


def _choice(sample: Sample, settings: Settings, **given: Any) -> Choice:
    """What the whole collection would have with these settings."""
    model, settings = sample.recipe.model, index_settings(sample.recipe, settings).model_copy(update=given)
    layout = layout_for(settings, model.dimension, model.similarity, sample.size)
    return Choice(layout.quantization, layout.m, layout.ef_construction, layout.ef_search, layout.oversampling)


def choices(sample: Sample, settings: Settings, grid: Mapping[str, Sequence[object]]) -> list[Choice]:
    """The current settings, and every combination of `grid`. With no grid, one change at a time."""
    now = _choice(sample, settings)
    if grid:
        tried = [_choice(sample, settings, **dict(zip(grid, each, strict=True))) for each in product(*grid.values())]
        return list(dict.fromkeys([now, *tried]))
    tried = [replace(now, hnsw_m=max(now.hnsw_m // 2, 4)), replace(now, hnsw_m=min(now.hnsw_m * 2, 128))]
    tried += [replace(now, hnsw_ef_construction=min(now.hnsw_ef_construction * 2, 10_000))]
    kinds = {"scalar", "none", "binary", "product"} - {now.quantization}
    tried += [_choice(sample, settings, quantization=kind, oversampling=None) for kind in sorted(kinds)]
    return list(dict.fromkeys(each for built in (now, *tried) for each in _efforts(built)))


def _efforts(choice: Choice) -> Iterator[Choice]:
    yield choice
    if choice.quantization in ("binary", "product"):
        yield from (replace(choice, oversampling=min(max(choice.oversampling * by, 1), 64)) for by in (0.5, 2))
    else:
        yield from (replace(choice, hnsw_ef_search=min(choice.hnsw_ef_search * by, 10_000)) for by in (2, 4))


def measure(sample: Sample, settings: Settings, tried: Sequence[Choice], progress: Progress) -> list[Trial]:
    def graph(choice: Choice) -> tuple[str, int, int]:
        return choice.quantization, choice.hnsw_m, choice.hnsw_ef_construction

    groups = [list(group) for _, group in groupby(sorted(tried, key=graph), graph)]
    trials = []
    for number, group in enumerate(groups, 1):
        progress(
            "Building {} of {}: quantization {}, M {}, efConstruction {}".format(number, len(groups), *graph(group[0]))
        )
        with tempfile.TemporaryDirectory(prefix="plait-sweep-") as scratch:
            trials += _on_one_graph(sample, index_settings(sample.recipe, settings), Path(scratch, "vector"), group)
    return trials


def _on_one_graph(sample: Sample, settings: Settings, folder: Path, group: Sequence[Choice]) -> list[Trial]:
    def opened(choice: Choice) -> "closing[EdgeIndex]":
        chosen = settings.model_copy(update=asdict(choice) | {"hnsw_threshold": 1})
        return closing(EdgeIndex(folder, sample.recipe.model.dimension, sample.recipe.model.similarity, chosen))

    with opened(group[0]) as index:
        index.prepare()
        index.upsert(sample.entries)
        started = time.perf_counter()
        index.optimize(lambda: None)
        built = time.perf_counter() - started
        with index.opened() as shard:
            if not shard.info().indexed_vectors_count:
                raise EngineError("A scratch index could not be built.", hint="Sample fewer with --passages.")
    memory = _megabytes(folder, quantized=group[0].quantization != "none")
    searched = []
    for choice in group:
        with opened(choice) as index:
            searched.append((choice, *_search(sample, index, max(settings.depth * 3 // 2 + 1, NEIGHBOURS))))
    with opened(group[0]) as index:
        index.count()
        started = time.perf_counter()
        for some in batched(updated := sample.entries[:_UPDATES], _PASSAGES_PER_WRITE):
            index.upsert(some)
        rate = len(updated) / (time.perf_counter() - started)
    return [
        Trial(choice, min(each.recall for each in seen), p50, p95, p99, memory, built, rate, seen)
        for choice, seen, (p50, p95, p99) in searched
    ]


def _search(sample: Sample, index: EdgeIndex, limit: int) -> tuple[list[Seen], list[float]]:
    """Each audience's figures, and the p50, p95 and p99 of all their searches."""
    seen, all_times = [], []
    for audience in sample.audiences:
        found, times = [], []
        index.search(sample.queries[-1], audience.where, limit)
        for query in sample.queries:
            started = time.perf_counter()
            matches = index.search(query, audience.where, limit)
            times.append((time.perf_counter() - started) * 1000)
            found.append([key for key, _ in matches])
        share = float(audience.admitted.mean())
        seen.append(Seen(audience.name, share, sample.recall(audience, found), float(np.median(times))))
        all_times += times
    return seen, np.percentile(all_times, [50, 95, 99]).tolist()


def _megabytes(folder: Path, *, quantized: bool) -> float:
    vectors = "quantized.data" if quantized else "matrix.dat"
    parts = (f"vector_storage/{vectors}", "vector_index/*.bin", "id_tracker.*", "payload_index/*/*.bin")
    return sum(file.stat().st_size for part in parts for file in folder.glob(f"*/segments/*/{part}")) / 1e6


def report_of(name: str, sample: Sample, settings: Settings, trials: list[Trial], target: float) -> SweepReport:
    current = _choice(sample, settings)
    best = best_of(trials, current, target)
    options = [part for pair in changes(best.choice, current).items() for part in ("--index", "{}={}".format(*pair))]
    place = ["--data", str(settings.data_dir), "--collection", name]
    command = shlex.join(["plait", "reindex", *place, *options]) if options else None
    if best.recall < target:
        advice = [f"Nothing that was tried reaches a recall of {target:g}. The closest is marked *."]
    elif command:
        advice = [f"The settings marked * are the best that reach a recall of {target:g} for every audience."]
    else:
        advice = [f"Keep the current settings: they reach a recall of {target:g}, and none is clearly quicker."]
    if sample.size < settings.hnsw_threshold and not settings.qdrant_url:
        command = None
        advice.append(f"Below {settings.hnsw_threshold:,} passages there is no graph, so no setting matters yet.")
    if len(sample.entries) < sample.size * 0.9:
        advice.append("On all the passages recall will be somewhat lower, and every cost higher: see --passages.")
    if hasattr(os, "getloadavg") and os.getloadavg()[0] > usable_cores() * 1.5:
        advice.append("The machine was busy, so the recalls can be trusted and the times cannot.")
    if settings.qdrant_url:
        advice.append("This was measured on the embedded form of Qdrant. The server's times will differ.")
    counts = (sample.size, len(sample.entries), len(sample.queries))
    return SweepReport(name, *counts, target, current, trials, best, command, advice)
