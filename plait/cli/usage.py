"""`plait usage`."""

from pathlib import Path
from typing import Annotated

import typer

from plait.cli import output
from plait.cli.app import Tenant, command
from plait.cli.target import Target
from plait_core.errors import InvalidInput
from plait_core.usage import Counts, UsageReport

_COLUMNS = ("searches", "empty", "weak", "reformulated", "abandoned", "clicks", "useful", "not_useful")


@command("usage")
def usage(
    target: Target,
    since: Annotated[str | None, typer.Option(help="From this day, in UTC. [default: the last 30]")] = None,
    until: Annotated[str | None, typer.Option(help="Before this day.")] = None,
    top: Annotated[int, typer.Option(help="How many of the commonest queries of each kind.")] = 5,
    export: Annotated[Path | None, typer.Option(help="Write the marks to this new folder, as judgments.")] = None,
    tenant: Tenant = None,
) -> None:
    """Show empty, weak, reformulated and abandoned searches, clicks and marks."""
    if export and (since or until):
        raise InvalidInput("An export holds all the marks.", hint="Leave out --since and --until.")
    with target.open() as docs:
        if export is None:
            target.show(docs.usage(since=since, until=until, top=top, tenant=tenant), _print_report)
        else:
            count = docs.export_judgments(export, tenant=tenant)
            said = f"{count:,} judged {'query' if count == 1 else 'queries'} in {export}."
            target.show({"folder": export, "queries": count}, lambda _: output.say(said))


def _cells(counts: Counts) -> list[str]:
    return ["-" if (count := getattr(counts, name)) is None else f"{count:,}" for name in _COLUMNS]


def _print_report(report: UsageReport) -> None:
    if not report.recording:
        output.note("searches are not recorded. Set PLAIT_USAGE=true to record them.")
    if not report.days:
        output.say(f"No searches since {report.since} and before {report.until}.")
        return
    header = ["day", *(name.replace("_", " ") for name in _COLUMNS)]
    days = ([str(each.day), *_cells(each)] for each in report.days)
    output.print_table([header, *days, ["total", *_cells(report.totals)]])
    for kind, queries in report.queries.items():
        if queries:
            output.say()
            output.say(f"Commonest, {'of all' if kind == 'searches' else kind.replace('_', ' ')}:")
            for each in queries:
                output.say(f"{each.count:>9,}  {each.query[:100]}")
    if report.totals.abandoned is None:
        output.note("no client reported a click, so abandoned searches cannot be told.")
    if report.kept_queries != "all":
        output.note("to see the queries of searches that nobody marked, set PLAIT_USAGE_QUERIES=all.")
