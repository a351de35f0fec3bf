"""`plait verify` and `plait purge`."""

import sys
from typing import Annotated

import typer

from plait.cli import output
from plait.cli.app import FAILED, Tenant, command
from plait.cli.operations import progress_lines
from plait.cli.target import Target
from plait_core.errors import shown
from plait_core.operations.purge import PurgeReport
from plait_core.operations.verify import FAULTS, IndexReport, VerifyReport


def _described(report: IndexReport) -> str:
    counts = [f"{getattr(report, fault):,} {fault.replace('_', ' ')}" for fault in FAULTS if getattr(report, fault)]
    verdict = report.damage or ", ".join(counts) or f"{report.compared:,} passages agree"
    examples = f", as in {', '.join(map(shown, report.examples[:3]))}" if report.examples else ""
    return f"{report.index} index of {report.generation}{' (live)' if report.live else ''}: {verdict}{examples}"


def _print_verdict(report: VerifyReport) -> None:
    for each in report.repaired:
        output.say(f"Before the repair, the {_described(each)}")
    for each in report.indexes:
        output.say(f"The {_described(each)}")
    if report.pending:
        output.say(f"Not compared, since they wait for indexing: {report.pending:,} documents.")
    if report.failed:
        output.say(f"Failed to be indexed: {report.failed:,} documents. See why with: plait status")
    advice = "" if report.repaired else " To mend it, run: plait verify --repair"
    output.say("Clean." if report.clean else f"Not clean.{advice}")


@command("verify")
def verify(
    target: Target,
    repair: Annotated[bool, typer.Option("--repair", help="Mend what differs, and compare again.")] = False,
) -> None:
    """Compare the indexes with the catalog. The exit status is 1 unless they agree."""
    with target.open() as docs:
        report = docs.verify(repair=repair, progress=progress_lines())
    target.show(report, _print_verdict)
    if not report.clean:
        raise typer.Exit(FAILED)


def _print_purge(report: PurgeReport) -> None:
    for name in report.absent:
        output.note(f"There was no document {shown(name)}. If it was deleted earlier, it is erased.")
    for name in report.returned:
        output.say(f"failed: {shown(name)} has been written or restored again since. Purge it again.", sys.stderr)
    for remainder in report.remains:
        output.note(remainder)
    output.say(f"{report.deleted:,} deleted and erased in {report.seconds:.1f} s. Backups and exports are not changed.")


@command("purge")
def purge(target: Target, ids: list[str], tenant: Tenant = None) -> None:
    """Delete documents, and erase their text and vectors from disk. It cannot be undone."""
    with target.open() as docs:
        report = docs.purge(ids, tenant=tenant, progress=progress_lines())
    target.show(report, _print_purge)
    if report.returned:
        raise typer.Exit(FAILED)
