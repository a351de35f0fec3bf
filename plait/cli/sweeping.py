"""`plait sweep`."""

import sys
from dataclasses import fields
from pathlib import Path
from typing import Annotated

import typer

from plait.cli import output
from plait.cli.app import FAILED, command
from plait.cli.target import Target
from plait.opening import resolved
from plait.sweep.report import Choice, SweepReport, audience_table, table
from plait_core.errors import InvalidInput, shown
from plait_core.operations.reindex import IndexSettings

_MOST_QUERIES = 1000
_SWEPT = [field.name for field in fields(Choice)]


@command("sweep")
def sweep(
    target: Target,
    recall: Annotated[float, typer.Option(help="The recall@10 that every caller is to get.")] = 0.97,
    index: Annotated[
        list[str] | None, typer.Option(help="Values to try in every combination, such as hnsw_m=16,32. Repeatable.")
    ] = None,
    passages: Annotated[int, typer.Option(min=10, help="The most passages to sample.")] = 100_000,
    queries: Annotated[Path | None, typer.Option(help="A file with a query on each line.")] = None,
    principals: Annotated[list[str] | None, typer.Option("--as", help="Measure this caller too. Repeatable.")] = None,
    tenant: Annotated[str | None, typer.Option(help="Whose callers to measure. [default: the largest]")] = None,
    plot: Annotated[Path | None, typer.Option(help="Write the plots and tables to this HTML file.")] = None,
) -> None:
    """Try settings of the vector index on a scratch copy, and recommend some for a recall."""
    from plait.sweep import measuring, page, sample

    if target.server:
        raise InvalidInput("A sweep reads the catalog itself.", hint="Run it where the server runs, without --url.")
    if not 0 < recall <= 1:
        raise InvalidInput(f"A recall of {recall} cannot be.", hint="Give one above 0 and up to 1, such as 0.97.")
    grid, settings = dict(map(_values, index or ())), resolved(target.settings)
    if plot and (plot.is_dir() or not plot.parent.is_dir()):
        raise InvalidInput(f"{shown(str(plot))} cannot be written.", hint="Name a file in a folder that exists.")
    asked = _lines(queries) if queries else []
    taken = sample.read_sample(settings, target.collection, passages, asked, principals or (), tenant)
    tried = measuring.choices(taken, settings, grid)
    trials = measuring.measure(taken, settings, tried, lambda line: output.say(line, sys.stderr))
    report = measuring.report_of(target.collection, taken, settings, trials, recall)
    target.show(report, _print_report)
    try:
        if plot:
            plot.write_text(page.page_of(report), encoding="utf-8", errors="replace")
    except OSError as error:
        raise InvalidInput(f"{shown(str(plot))} cannot be written: {error.strerror}.") from None
    if report.recommended.recall < recall:
        raise typer.Exit(FAILED)


def _values(option: str) -> tuple[str, list[object]]:
    name, _, values = option.partition("=")
    if name not in _SWEPT or not values or "auto" in values.split(","):
        hint = f"Write it as --index NAME=VALUE,VALUE with one of {', '.join(_SWEPT)}."
        raise InvalidInput(f"{shown(option)} cannot be swept.", value=option, hint=hint)
    return name, [getattr(IndexSettings.parse({name: value}), name) for value in values.split(",")]


def _lines(file: Path) -> list[str]:
    from plait_ingest.formats.decoding import decode

    try:
        lines = [line.strip() for line in decode(file.read_bytes()).splitlines() if line.strip()]
    except OSError as error:
        raise InvalidInput(f"{shown(str(file))} cannot be read: {error.strerror}.") from None
    if not 0 < len(lines) <= _MOST_QUERIES:
        hint = f"Give from 1 to {_MOST_QUERIES:,}, one on each line."
        raise InvalidInput(f"{shown(str(file))} holds {len(lines):,} queries.", hint=hint)
    return lines


def _print_report(report: SweepReport) -> None:
    output.say(f"{report.queries:,} queries on {report.sampled:,} of {report.passages:,} passages.")
    for rows in (table(report), audience_table(report.recommended)):
        output.say()
        output.print_table(rows)
    output.say()
    for line in filter(None, (*report.advice, report.command)):
        output.say(line)
