"""The cost of indexing as a collection grows, of the pipeline around the encoder, and of changing access."""

import os
import secrets
import time
from pathlib import Path

import numpy as np

import plait
from bench.corpus import GROUPS, entries, groups_of
from bench.derived import Derived
from bench.scale_place import Place, finish_graph, insides, say
from plait_core.models.encoder import Encoder
from plait_core.reports import Report

_PROGRESS_SECONDS = 20
_BARE_SHARE = 10
_CHANGED = 10_000


def _clocks() -> np.ndarray[tuple[int], np.dtype[np.float64]]:
    """The time, and the CPU time of this process and its builders. The second suffers less from a busy machine."""
    times = os.times()
    return np.array([times.elapsed, sum(times[:4])])


def load(place: Place, real: Path, count: int) -> None:
    """First a tenth and then the rest, each with its graph. A run that is resumed adds to the last one's cost."""
    derived = Derived(real)
    printed_at = time.monotonic()

    def progress(report: Report) -> None:
        nonlocal printed_at
        if time.monotonic() - printed_at > _PROGRESS_SECONDS:
            printed_at = time.monotonic()
            say(f"  {report.indexed:,} indexed and {report.pending:,} waiting after {report.seconds:.0f} s")

    with derived.as_encoder(), place.open() as docs:
        for size in (count // 10, count):
            costs = place.notes.get("load", {})
            if str(size) not in costs:
                before, spent = _clocks(), np.array(place.notes.get("spent", [[0.0, 0.0]] * 2))
                try:
                    report = docs.add(derived.documents(docs.status().documents, size), progress=progress)
                    assert not report.failures and not docs.retry().failures
                finally:
                    spent[0] += (loaded := _clocks()) - before
                    place.note(spent=spent.tolist())
                say("  building the graph")
                finish_graph(docs)
                spent[1] += _clocks() - loaded
                place.note(spent=spent.tolist(), load=(costs := costs | {str(size): spent.tolist()}))
            (pipeline, pipeline_cpu), (graph, graph_cpu) = np.array(costs[str(size)]) / size * 1e6
            say(
                f"{size:,} passages with DERIVED vectors and no encoder, microseconds for each: pipeline {pipeline:.0f}"
                f" and graph {graph:.0f}; of CPU time, {pipeline_cpu:.0f} and {graph_cpu:.0f}"
            )
    small, large = (np.sum(place.notes["load"][str(size)], axis=0) / size for size in (count // 10, count))
    say("The cost for each passage grew {:.2f}x, and in CPU time {:.2f}x.".format(*large / small))


def _bare(encoder: Encoder, texts: list[str]) -> tuple[int, float]:
    inputs = [encoder.model_input(text, "document") for text in texts]
    inputs = [each for each in inputs if len(each.token_ids) <= encoder.spec.max_tokens]
    started = time.perf_counter()
    encoder.embed_passages(inputs)
    return sum(len(each.token_ids) for each in inputs), time.perf_counter() - started


def ingest(place: Place, count: int, joined: int) -> None:
    """The bare encoder gets ready-made tokens, of a tenth of the texts before the ingest and a tenth after."""
    found = entries()
    texts = [" ".join(found[number * joined : (number + 1) * joined]) for number in range(count)]
    with place.open() as docs, insides(docs) as (_, generation):
        assert not docs.status().documents, "Give it a new folder."
        _bare(generation.encoder, texts[:20])
        before = _bare(generation.encoder, texts[::_BARE_SHARE])
        report = docs.add({"id": f"e{n}", "text": text, "allow": groups_of(n)} for n, text in enumerate(texts))
        after = _bare(generation.encoder, texts[1::_BARE_SHARE])
    place.note(ingest=[count, report.seconds])
    whole, bare = report.tokens / report.seconds, (before[0] + after[0]) / (before[1] + after[1])
    say(f"{count:,} documents, {report.passages:,} passages and {report.tokens:,} tokens in {report.seconds:.1f} s")
    say(f"{whole:,.0f} tokens a second, which is {whole / bare:.0%} of the bare encoder's {bare:,.0f}")


def access(place: Place) -> None:
    """The first run on a folder is the hardest: no two documents had the same access, and all were in any graph."""
    count, ingesting = place.notes.get("ingest", (_CHANGED, None))
    ids, group = {f"e{number}" for number in range(count)}, f"group:{secrets.token_hex(4)}"
    before, after = plait.Caller(f"group:{number}" for number in range(GROUPS)), plait.Caller([group])
    with place.open() as docs:

        def finds_them(caller: plait.Caller) -> list[bool]:
            results = (docs.search("small tree", caller=caller, mode=mode, k=100) for mode in ("keyword", "dense"))
            return [not ids.isdisjoint(hit.id for hit in result.hits) for result in results]

        assert all(finds_them(before)) and not any(finds_them(after))
        started = time.perf_counter()
        job = docs.set_access(list(ids), allow=[group], wait=False).job
        committed = time.perf_counter() - started
        assert job and docs.job(job, wait=3600).indexed == count
        seconds = time.perf_counter() - started
        assert all(finds_them(after)) and not any(finds_them(before)) and docs.verify().clean
        # Apart, since searching would slow the change that is timed.
        job = docs.set_access(list(ids), allow=["group:0"], wait=False).job
        assert job and not any(finds_them(after)), "A revoke did not hold at once."
        docs.job(job, wait=3600)
    say(f"Access to {count:,} documents: held after {committed:.2f} s, and in both indexes after {seconds:.2f} s")
    if ingesting:
        say(f"That is {ingesting / seconds:.0f}x faster than ingesting them, which took {ingesting:.1f} s")
