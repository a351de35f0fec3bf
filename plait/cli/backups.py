"""`plait backup`, `restore` and `export`."""

import shutil
import sys
import tempfile
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path
from typing import Annotated

import typer
from pydantic_core import from_json

from plait.cli import output
from plait.cli.app import FAILED, command
from plait.cli.operations import progress_lines
from plait.cli.target import Target
from plait_core import clock
from plait_core.errors import InvalidInput
from plait_core.operations.backup import BackedUpCollection, BackupReport, ExportReport, RestoreReport

File = Annotated[str, typer.Argument(help="A file on this machine, also with --url.")]
OnServer = Annotated[bool, typer.Option("--on-server", help="FILE is a name in the place that PLAIT_BACKUP_URL gives.")]
Replace = Annotated[bool, typer.Option("--overwrite", help="Replace the file if it exists.")]


def _date(moment: datetime) -> str:
    return f"{moment:%Y-%m-%d %H:%M:%S} UTC"


def _print_collections(collections: Sequence[BackedUpCollection]) -> None:
    rows = [(each.name, f"{each.documents:,}", f"{each.passages:,}") for each in collections]
    output.print_table([("collection", "documents", "passages"), *rows])


def _print_backup(report: BackupReport) -> None:
    from rich.filesize import decimal

    _print_collections(report.collections)
    output.say(f"Wrote {report.file} ({decimal(report.bytes)}), as of {_date(report.taken_at)}.")


@command("backup", refuses=["--collection"], because="a backup holds every collection, and `plait export` writes one")
def backup(target: Target, file: File, overwrite: Replace = False, on_server: OnServer = False) -> None:
    """Write one consistent file of all collections, keys and audit records, while searches and writes go on."""
    from plait.backups import Backups

    with target.operations() as operations:
        report = Backups(operations, target.settings, progress_lines(), on_server).backup(file, overwrite=overwrite)
    target.show(report, _print_backup)


def _print_restore(report: RestoreReport) -> None:
    _print_collections(report.collections)
    output.say(f"Restored the backup of {_date(report.taken_at)}.")
    output.say("Revokes, deletes and purges made since then are not in it. Make them again.")
    lists = {
        "Replaced": report.replaced,
        "Left as they were": report.kept,
        "Keys that now work here": report.keys_added,
        "Keys revoked": report.keys_revoked,
    }
    for heading, names in lists.items():
        if names:
            output.say(f"{heading}: {', '.join(names)}")
    for note in report.notes:
        output.note(note)
    if report.pending or report.failed:
        counts = f"{report.pending:,} documents wait to be indexed, and {report.failed:,} have failed"
        output.say(f"{counts}. See: plait status", sys.stderr)


@command("restore", refuses=["--collection"], because="a restore brings back every collection of the backup")
def restore(
    target: Target,
    file: File,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace the collections that the backup has.")
    ] = False,
    keys: Annotated[bool, typer.Option(help="Add the backup's API keys.")] = True,
    check: Annotated[bool, typer.Option("--check", help="Only check the file, and show what it holds.")] = False,
    on_server: OnServer = False,
) -> None:
    """Bring back all of a backup's collections, on any engines, embedding nothing."""
    from plait.backups import Backups, checked, local_file

    if check and on_server:
        raise InvalidInput("--check reads a file on this machine.", hint="Leave out --on-server.")
    if check:
        target.refuse(["--data", "--url", "--key"], "--check reads nothing but the file")
    if not on_server:
        manifest = checked(local_file(file))  # Before a data folder or a table is made.
        if check:
            taken_at = clock.to_datetime(manifest.taken_at)
            found = {"taken_at": taken_at, "format": manifest.format, "collections": manifest.collections}
            target.show(found, lambda _: _print_check(taken_at, manifest.collections))
            return
    with target.operations(create=True) as operations:
        backups = Backups(operations, target.settings, progress_lines(), on_server)
        report = backups.restore(file, overwrite=overwrite, keys=keys)
    target.show(report, _print_restore)
    if report.pending or report.failed:
        raise typer.Exit(FAILED)


def _print_check(taken_at: datetime, collections: Sequence[BackedUpCollection]) -> None:
    _print_collections(collections)
    output.say(f"The backup of {_date(taken_at)} is whole.")


def _print_export(report: ExportReport) -> None:
    output.say(f"Wrote {report.documents:,} documents in {report.versions:,} versions to {report.file}.")


@command("export")
def export(
    target: Target,
    file: Annotated[str, typer.Argument(help="A file on this machine, or - for standard output.")] = "-",
    tenant: Annotated[str | None, typer.Option(help="Only this tenant. [default: all]")] = None,
    overwrite: Replace = False,
    on_server: OnServer = False,
) -> None:
    """Write a collection as JSON Lines, with all versions and their access, for `plait ingest` to read back."""
    if file != "-" or on_server:
        with target.open() as docs:
            report = docs.export(
                file, tenant=tenant, overwrite=overwrite, on_server=on_server, progress=progress_lines()
            )
        target.show(report, _print_export)
        return
    with tempfile.TemporaryDirectory(prefix="plait-") as private, target.open() as docs:
        report = docs.export(Path(private, "export.jsonl"), tenant=tenant, progress=progress_lines())
        lines = Path(report.file).open("rb")  # noqa: SIM115 - It outlives its name, so a reader's exit leaves nothing.
    with lines:
        if not sys.stdout.isatty():
            shutil.copyfileobj(lines, sys.stdout.buffer)
            return
        for line in lines:
            output.print_json(from_json(line))
