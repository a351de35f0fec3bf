"""`plait eval`, and what the commands that take a judged folder share."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import astuple
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from plait.cli import output
from plait.cli.app import FAILED, Tenant, command
from plait.cli.documents import Model
from plait.cli.options import parse_options
from plait.cli.target import Target
from plait.collection import Collection
from plait_core.errors import InvalidInput, LimitExceeded, NotFound
from plait_core.safe_text import json_line

if TYPE_CHECKING:
    from plait.evaluate import Comparison, Evaluation
    from plait.judged import JudgedSet

JudgedFolder = Annotated[Path, typer.Argument(help="queries.jsonl, qrels/ and perhaps corpus.jsonl, as in BEIR.")]
Split = Annotated[str, typer.Option(help="Which file of qrels/ to use.")]
Keep = Annotated[bool, typer.Option("--keep", help="Put the corpus into the named collection, not a scratch one.")]
SkipUnknown = Annotated[bool, typer.Option("--skip-unknown", help="Leave out judgments of documents that are missing.")]
_TITLES = {"recall": "recall", "precision": "precision", "mrr": "MRR", "map": "MAP", "ndcg": "nDCG"}
_LOSSES_SHOWN = 20


@contextmanager
def judged_collection(
    target: Target,
    judged: "JudgedSet",
    *,
    keep: bool = False,
    model: str | None = None,
    tenant: str | None = None,
    skip_unknown: bool = False,
    fewest: int = 1,
    purpose: str = "an evaluation",
) -> Iterator[tuple[Collection, "JudgedSet"]]:
    """A collection that holds the judged documents, and the judgments that count.

    With no corpus it is the named collection as it is. A corpus goes into a scratch one, or with `keep` into the named
    one. Unknown ids and too few judgments are refused before anything is written. If part of the corpus could not be
    ingested, the command fails once the block is done.
    """
    from plait.judged import corpus_ids

    settings = target.settings
    judged.require(fewest, purpose)
    with ExitStack() as stack:
        unknown = judged.relevant
        if judged.has_corpus:
            unknown = unknown.difference(corpus_ids(judged, settings))
        else:
            docs = stack.enter_context(_existing(target, judged, model))
            unknown = docs.missing(unknown, tenant=tenant)
        place = str(judged.corpus) if judged.has_corpus else "The collection"
        judged = judged.known(unknown, output.note if skip_unknown else None, place)
        judged.require(fewest, purpose)
        failures = []
        if judged.has_corpus:
            docs = stack.enter_context(target.open(create=True, model=model) if keep else target.scratch(model))
            with output.progress_display() as progress:
                failures = docs.add_files(judged.corpus, tenant=tenant, progress=progress).failures
            output.print_problems("failed", failures)
        elif pending := docs.status(tenant=tenant).pending:
            output.note(f"{pending:,} documents are not indexed yet, so the figures may be low.")
        yield docs, judged
    if failures:
        raise typer.Exit(FAILED)


def has_documents(target: Target, tenant: str | None = None) -> bool:
    try:
        with target.open() as docs:
            return bool(docs.status(tenant=tenant).documents)
    except NotFound:
        return False


def _existing(target: Target, judged: "JudgedSet", model: str | None) -> Collection:
    try:
        return target.open(model=model)
    except NotFound as error:
        hint = "Add the corpus, or name the collection that holds the documents."
        raise InvalidInput(f"{judged.corpus} is missing. {error.message}", value=error.value, hint=hint) from None


@command("eval")
def evaluate_folder(
    target: Target,
    folder: JudgedFolder,
    k: Annotated[int, typer.Option("-k", "--k", min=1, help="The rank at which to cut off.")] = 10,
    split: Split = "test",
    compare: Annotated[
        list[str] | None,
        typer.Option(help="Search options, as 'fusion=minmax rerank=true'. Once: against the default. Twice: both."),
    ] = None,
    model: Model = None,
    keep: Keep = False,
    skip_unknown: SkipUnknown = False,
    tenant: Tenant = None,
) -> None:
    """Measure keyword, dense and hybrid search on judged queries, or compare two configurations."""
    from plait.evaluate import check_options, compare_options, evaluate, load_judged
    from plait.significance import FEWEST_QUERIES

    configurations = [parse_options(text) for text in compare or ()]
    if len(configurations) > 2:
        raise InvalidInput("A comparison has two configurations.", hint="Give --compare once or twice.")
    for options in configurations:
        check_options(options)
    LimitExceeded.check("k", k, target.settings.max_window, "max_window")  # Before the corpus is embedded.
    judged = load_judged(folder, target.settings, split)
    if configurations:
        judged.require(FEWEST_QUERIES, "a comparison")
    if judged.has_corpus and not keep:
        if target.uses_servers:
            output.note("this measures the embedded engines. To measure the servers, add --keep.")
        elif unused := sorted(target.typed & {"--data", "--collection"}):
            output.note(f"the corpus goes into a scratch collection. To use {' and '.join(unused)}, add --keep.")
    opened = judged_collection(target, judged, keep=keep, model=model, tenant=tenant, skip_unknown=skip_unknown)
    with opened as (docs, judged):
        if configurations:
            before, after = [{}, *configurations][-2:]
            target.show(compare_options(docs, judged, before, after, k, tenant=tenant), _print_comparison)
        else:
            target.show(evaluate(docs, judged, k, candidates=True, tenant=tenant), _print_evaluation)


def _print_evaluation(evaluation: "Evaluation") -> None:
    measures = [f"{title}@{evaluation.k}" for title in _TITLES.values()]
    depth = next(iter(evaluation.candidates.values())).depth
    rows = [
        [
            mode,
            *(f"{value:.4f}" for value in (*astuple(scores)[:5], evaluation.candidates[mode].recall)),
            *(f"{value:.2f}" for value in astuple(scores)[5:]),
        ]
        for mode, scores in evaluation.modes.items()
    ]
    header = [f"{evaluation.queries} queries", *measures, f"candidates@{depth}", "p50 ms", "p95 ms", "p99 ms"]
    output.print_table([header, *rows])


def _print_comparison(comparison: "Comparison") -> None:
    sides, k = (comparison.before, comparison.after), comparison.k
    for name, side in zip("AB", sides, strict=True):
        output.say(f"{name}: {json_line(side.options) if side.options else 'the default'}")
    rows = [[f"{comparison.queries} queries", "A", "B", "gain", "95% interval", "p"]]
    for name, each in comparison.gains.items():
        figures = (f"{each.before:.4f}", f"{each.after:.4f}", f"{each.gain:+.4f}")
        rows.append([f"{_TITLES[name]}@{k}", *figures, f"{each.low:+.4f} to {each.high:+.4f}", f"{each.p_value:.4f}"])
    rows.append(["candidate recall", *(f"{side.candidates.recall:.4f}" for side in sides), "", "", ""])
    rows.append(["depth", *(str(side.candidates.depth) for side in sides), "", "", ""])
    rows.append(["p50 ms", *(f"{side.scores.p50_ms:.2f}" for side in sides), "", "", ""])
    output.print_table(rows)
    ndcg, lost = comparison.gains["ndcg"], comparison.lost
    verdict = (
        "B is better" if ndcg.low > 0 else "B is worse" if ndcg.high < 0 else "Chance could explain the difference"
    )
    output.say(f"{verdict} in nDCG@{k}. B won {comparison.won:,} queries and lost {len(lost):,}.")
    for loss in lost[:_LOSSES_SHOWN]:
        output.say(f"  {loss.before:.2f} -> {loss.after:.2f}  {loss.id}: {loss.query[:90]}")
        for cause, ids in (("not retrieved", loss.unretrieved), ("outranked", loss.outranked)):
            if ids:
                output.say(f"      {cause}: {', '.join(ids)}")
    if len(lost) > _LOSSES_SHOWN:
        output.say(f"  ... and {len(lost) - _LOSSES_SHOWN:,} more, which --json lists.")
