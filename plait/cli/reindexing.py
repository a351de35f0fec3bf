"""`plait reindex` and `plait rollback`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from plait.cli import output
from plait.cli.app import FAILED, command
from plait.cli.documents import described
from plait.cli.operations import progress_lines
from plait.cli.target import Target
from plait_core.errors import InvalidInput, shown
from plait_core.operations.reindex import ReindexReport, RollbackReport


@command("reindex")
def reindex(
    target: Target,
    model: Annotated[str | None, typer.Option(help="A Hugging Face name or a folder.")] = None,
    chunk_tokens: Annotated[int | None, typer.Option(help="The most tokens in a passage, from 64 to 512.")] = None,
    chunk_overlap: Annotated[int | None, typer.Option(help="Tokens repeated from the passage before.")] = None,
    query_prompt: Annotated[str | None, typer.Option(help="Stands before each query.")] = None,
    document_prompt: Annotated[str | None, typer.Option(help="Stands before each passage.")] = None,
    index: Annotated[
        list[str] | None, typer.Option(help="An index setting, such as hnsw_m=32 or quantization=binary. Repeatable.")
    ] = None,
    judged: Annotated[
        Path | None, typer.Option(help="A BEIR folder, whose judged queries check this and later reindexes.")
    ] = None,
    split: Annotated[str, typer.Option(help="Which file of the folder's qrels/ to use.")] = "test",
    tenant: Annotated[str | None, typer.Option(help="The tenant whose documents are judged.")] = None,
    forget_judged: Annotated[bool, typer.Option("--forget-judged", help="Check with probes again.")] = False,
    force: Annotated[bool, typer.Option("--force", help="Switch even if quality falls or documents fail.")] = False,
) -> None:
    """Build a new generation beside the live one, check it, and switch. What is left out stays as it is."""
    if judged and forget_judged:
        raise InvalidInput("--judged and --forget-judged contradict each other.", hint="Give one of them.")
    if tenant and not judged:
        raise InvalidInput("A reindex covers every tenant.", value=tenant, hint="--tenant goes with --judged only.")
    with target.open() as docs:
        queries: list[dict[str, Any]] | None = [] if forget_judged else None
        if judged:
            from plait.evaluate import judged_queries

            queries = judged_queries(judged, split=split, tenant=tenant or docs.tenant)
        report = docs.reindex(
            model,
            chunk_tokens=chunk_tokens,
            chunk_overlap=chunk_overlap,
            query_prompt=query_prompt,
            document_prompt=document_prompt,
            index=dict(map(_name_and_value, index)) if index else None,
            judged=queries,
            force=force,
            progress=progress_lines(),
        )
    target.show(report, _print_reindex)
    if report.failures:
        raise typer.Exit(FAILED)


def _name_and_value(option: str) -> tuple[str, str]:
    name, equals, value = option.partition("=")
    if not equals:
        raise InvalidInput(f"{shown(option)} has no value.", value=option, hint="Write it as --index NAME=VALUE.")
    return name.strip().lower().removeprefix("plait_"), value


def _print_reindex(report: ReindexReport) -> None:
    quality = report.quality
    output.say(
        f"Indexed {report.documents:,} documents: {report.passages:,} passages, "
        f"{report.embedded:,} embedded ({report.tokens:,} tokens)."
    )
    rows = [
        [each.retriever, "no answer" if each.before is None else f"{each.before:.3f}", f"{each.after:.3f}"]
        for each in quality.retrievers
    ]
    if rows:
        output.print_table([[f"nDCG@10 on {quality.queries:,} {quality.basis}", "before", "after"], *rows])
    _print_switch(report)


def _print_switch(report: ReindexReport | RollbackReport) -> None:
    output.print_problems("failed", report.failures)
    output.say(f"Live: {described(report.generation)}")
    output.say(f"Previous: {described(report.previous) if report.previous else 'none'}")


@command("rollback")
def rollback(
    target: Target,
    force: Annotated[bool, typer.Option("--force", help="Switch even if some documents fail.")] = False,
    drop_previous: Annotated[
        bool, typer.Option("--drop-previous", help="Do not switch: drop every generation but the live one.")
    ] = False,
) -> None:
    """Return to the previous generation, with every write made since."""
    with target.open() as docs:
        report = docs.rollback(force=force, drop_previous=drop_previous, progress=progress_lines())
    target.show(report, _print_switch)
    if report.failures:
        raise typer.Exit(FAILED)
