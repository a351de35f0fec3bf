"""`plait tune` and `plait ranking`."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from plait.cli import output
from plait.cli.app import Tenant, command
from plait.cli.documents import Model
from plait.cli.evaluation import JudgedFolder, SkipUnknown, Split, has_documents, judged_collection
from plait.cli.options import parse_options
from plait.cli.target import Target
from plait_core.ranking import RankingOptions
from plait_core.safe_text import json_line

if TYPE_CHECKING:
    from plait.tuning.tuner import Tuning


@command("tune")
def tune(
    target: Target,
    folder: JudgedFolder,
    split: Split = "test",
    rerank: Annotated[bool, typer.Option("--rerank", help="Fit the reranker's weight too. It is slow.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Report, and save no ranking.")] = False,
    model: Model = None,
    skip_unknown: SkipUnknown = False,
    tenant: Tenant = None,
) -> None:
    """Fit the ranking to judged queries, and save it if it wins on held-out ones."""
    from plait.judged import load_judged
    from plait.tuning import tuner

    judged = load_judged(folder, target.settings, split).distinct()
    if has_documents(target, tenant):  # The folder's corpus only ever fills an empty collection.
        judged = replace(judged, corpus=folder)
    if judged.has_corpus and dry_run and target.uses_servers:
        output.note("the collection is empty, so this dry run measures the embedded engines.")
    needs: dict[str, Any] = {"fewest": tuner.FEWEST_QUERIES, "purpose": "tuning", "skip_unknown": skip_unknown}
    with judged_collection(target, judged, keep=not dry_run, model=model, tenant=tenant, **needs) as (docs, judged):
        with output.counting("Searching") as progress:
            tuning = tuner.tune(docs, judged, rerank=rerank, save=not dry_run, tenant=tenant, progress=progress)
        target.show(tuning, _print_tuning)


def _print_tuning(tuning: "Tuning") -> None:
    ndcg = tuning.ndcg
    output.say(f"nDCG@10 on {ndcg.queries} queries, each held out in one of {tuning.folds} folds:")
    output.say(f"  {ndcg.before:.4f} now, {ndcg.after:.4f} tuned")
    output.say(f"  gain {ndcg.gain:+.4f}, 95% interval {ndcg.low:+.4f} to {ndcg.high:+.4f}, p {ndcg.p_value:.4f}")
    _print_ranking(tuning.options)
    if tuning.saved:
        output.say("Saved. To undo it: plait ranking --reset")
    elif tuning.wins:
        output.say("It wins. Run again without --dry-run to save it.")
    else:
        output.say("Not saved: it is not clearly better. More judged queries narrow the interval.")


@command("ranking")
def ranking(
    target: Target,
    options: Annotated[
        list[str] | None, typer.Argument(help="Options to save, as fusion=minmax weights.dense=2. null removes one.")
    ] = None,
    synonyms: Annotated[Path | None, typer.Option(help="A file with a group of synonyms on each line.")] = None,
    reset: Annotated[bool, typer.Option("--reset", help="Remove all saved options first.")] = False,
) -> None:
    """Show or change the ranking options that are saved with the collection."""
    from plait.synonyms import read_synonyms

    changes = parse_options(" ".join(options or ()))
    RankingOptions.parse(changes)  # Or a name such as "reset" would be taken for an argument.
    if synonyms:
        changes["synonyms"] = read_synonyms(synonyms)
    with target.open() as docs:
        target.show(docs.set_ranking(reset=reset, **changes) if changes or reset else docs.ranking(), _print_ranking)


def _print_ranking(options: dict[str, Any]) -> None:
    for name, value in options.items():
        output.say(f"{name}: {f'{len(value):,} groups' if name == 'synonyms' else json_line(value)}")
    if not options:
        output.say("The ranking is the default.")
