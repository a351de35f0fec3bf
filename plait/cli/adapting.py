"""`plait adapt`."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from plait.cli import output
from plait.cli.app import Tenant, command
from plait.cli.documents import Model, described
from plait.cli.evaluation import SkipUnknown, Split, has_documents, judged_collection
from plait.cli.target import Target
from plait.collection import Collection

if TYPE_CHECKING:
    from plait.adapting.options import AdaptReport
    from plait.judged import JudgedSet


@command("adapt")
def adapt(
    target: Target,
    folder: Annotated[
        Path | None, typer.Argument(help="queries.jsonl and qrels/, as in BEIR. Without it, the documents give pairs.")
    ] = None,
    split: Split = "train",
    skip_unknown: SkipUnknown = False,
    hold_out: Annotated[
        float | None, typer.Option(help="The share of queries whose documents stay out of training. [default: 0.15]")
    ] = None,
    by_date: Annotated[bool, typer.Option("--by-date", help="Hold out the newest documents.")] = False,
    by_field: Annotated[
        str | None, typer.Option(help="Hold out whole values of this metadata field, or with --by-date its latest.")
    ] = None,
    distill: Annotated[bool, typer.Option("--distill", help="Learn from the reranker too.")] = False,
    epochs: Annotated[int | None, typer.Option(help="Passes over the training queries. [default: 4]")] = None,
    minutes: Annotated[float | None, typer.Option(help="The most time to train for. [default: 7]")] = None,
    layers: Annotated[int | None, typer.Option(help="How many top layers to train. [default: a third]")] = None,
    learning_rate: Annotated[float | None, typer.Option(help="Adam's highest rate. [default: 0.0005]")] = None,
    models: Annotated[
        Path | None, typer.Option("--output", help="Where the model's folder is made. [default: DATA/models]")
    ] = None,
    no_switch: Annotated[bool, typer.Option("--no-switch", help="Save a winner, but do not reindex.")] = False,
    tenant: Tenant = None,
    for_all_tenants: Annotated[
        bool, typer.Option("--for-all-tenants", help="Let a model trained on one tenant serve the others.")
    ] = False,
    model: Model = None,
) -> None:
    """Fine-tune the collection's model, and switch to it if it wins on held-out queries."""
    from plait.adapting import run
    from plait.adapting.examples import training_judgments
    from plait.adapting.options import AdaptOptions

    # Else torch's threads spin while they wait, and on a busy machine a step takes many times as long.
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    given = {"hold_out": hold_out, "epochs": epochs, "minutes": minutes, "learning_rate": learning_rate}
    options = AdaptOptions.parse(
        {name: value for name, value in given.items() if value is not None}
        | {"skip_unknown": skip_unknown, "by_date": by_date, "by_field": by_field, "distill": distill}
        | {"layers": layers, "output": models, "switch": not no_switch}
        | {"tenant": tenant, "for_all_tenants": for_all_tenants}
    )
    judged = training_judgments(folder, target.settings, split) if folder else None
    with _opened(target, judged, model, tenant, skip_unknown) as docs:
        with output.stages("checking") as progress:
            report = run.adapt(docs, judged, options, progress)
        target.show(report, _print_adaptation)


@contextmanager
def _opened(
    target: Target, judged: "JudgedSet | None", model: str | None, tenant: str | None, skip_unknown: bool
) -> Iterator[Collection]:
    """A folder's corpus goes only into a collection that is still empty, so that it can replace no document."""
    from plait.adapting.run import PURPOSE
    from plait.adapting.split import FEWEST_EXAMPLES

    if judged and judged.has_corpus and not has_documents(target):
        with judged_collection(
            target,
            judged,
            keep=True,
            model=model,
            tenant=tenant,
            skip_unknown=skip_unknown,
            fewest=FEWEST_EXAMPLES,
            purpose=PURPOSE,
        ) as (docs, _):
            yield docs
    else:
        with target.open(model=model) as docs:
            yield docs


def _print_adaptation(report: "AdaptReport") -> None:
    output.print_problems("note", report.notes)
    training, trial = report.training, report.trial
    source = "judged queries" if report.source == "judgments" else "queries drawn from the documents"
    output.say(
        f"Trained {training.layers} layers of {report.base} on {training.queries:,} {source}, against "
        f"{training.negatives:,} passages: {training.steps:,} steps in {training.seconds:.0f} s."
    )
    gains = {"overall": trial.overall, "seen documents": trial.seen, "unseen documents": trial.unseen}
    rows = [
        [
            name,
            f"{g.queries:,}",
            f"{g.before:.3f}",
            f"{g.after:.3f}",
            f"{g.gain:+.3f}",
            f"{g.low:+.3f} to {g.high:+.3f}",
        ]
        for name, g in gains.items()
        if g
    ]
    output.print_table([["dense nDCG@10, held out", "queries", "before", "after", "gain", "95% interval"], *rows])
    if report.refusal:
        output.say(f"The new model was thrown away, and the old one stays. {report.refusal}")
    elif report.reindex:
        output.say(f"Live: {described(report.reindex.generation)}")
        output.say(f"Keep {report.model}: backups do not hold it. To go back, run: plait rollback")
    else:
        output.say(f"The new model wins. To switch to it, run: plait reindex --model {report.model}")
