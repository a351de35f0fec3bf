"""`plait sync`."""

import sys
from collections.abc import Sequence
from contextlib import AbstractContextManager, ExitStack
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Any

import typer

from plait.cli import output
from plait.cli.app import FAILED, Tenant, command
from plait.cli.documents import Allow, Deny, Model, with_row_options
from plait.cli.target import Target
from plait.collection import Collection
from plait_core.errors import InvalidInput, NotFound, PlaitError
from plait_ingest.rows import Rows

if TYPE_CHECKING:
    from plait_ingest.sync.options import SyncReport

_FILES_SHOWN, _FILES_IN_A_PROMPT = 200, 10


@command("sync")
@with_row_options
def sync(
    target: Target,
    source: Annotated[str, typer.Argument(help="A folder, or a URL such as s3://bucket/folder.")],
    allow: Allow = None,
    deny: Deny = None,
    watch: Annotated[bool, typer.Option("--watch", help="Keep syncing until interrupted.")] = False,
    interval: Annotated[float, typer.Option(min=0.1, help="Seconds between two looks, with --watch.")] = 2,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Tell what would change, and change nothing.")] = False,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Confirm a mass deletion.")] = False,
    prefix: Annotated[str | None, typer.Option(help="Put this before each id, in place of the folder's name.")] = None,
    base_url: Annotated[str | None, typer.Option(help="Link each hit to this URL and the file's path.")] = None,
    moved_from: Annotated[str | None, typer.Option(help="Where the source was first synced from.")] = None,
    tenant: Tenant = None,
    model: Model = None,
    rows: Rows | None = None,
) -> None:
    """Mirror a folder or a URL: its new, changed, moved and deleted files, and its access files."""
    from plait import syncing
    from plait_ingest.sync.source import Source

    if watch and (yes or dry_run):
        hint = "A standing --yes would empty the collection when a drive is unmounted." if yes else ""
        raise InvalidInput(f"--watch cannot go with {'--yes' if yes else '--dry-run'}.", hint=hint)
    options: dict[str, Any] = {"prefix": prefix, "base_url": base_url, "moved_from": moved_from, "tenant": tenant}

    def open_source() -> Source:
        return Source(source, {}, target.settings.data_dir)

    def once() -> "SyncReport":
        with _opened(target, model, dry_run) as docs, ExitStack() as display:
            progress = display.enter_context(output.progress_display())

            def confirm(paths: Sequence[str]) -> bool:
                display.close()
                return yes or (not (watch or dry_run) and sys.stdin.isatty() and _ask(paths))

            return docs.sync(
                source,
                allow=allow,
                deny=deny,
                dry_run=dry_run,
                confirm=confirm,
                progress=progress,
                rows=rows,
                **options,
            )

    open_source().check()  # A mistyped source must leave no empty collection behind.
    if not watch:
        target.show(report := once(), _print_report)
        raise typer.Exit(FAILED if report.failures else 0)
    # The collection is open only during a run, so that other commands can use its folder in between.
    for number, outcome in enumerate(syncing.watch(open_source, once, interval)):
        if isinstance(outcome, InvalidInput) and not number:
            raise outcome
        if isinstance(outcome, PlaitError):
            output.print_error(outcome, as_json=target.json)
        else:
            target.show(outcome, _print_report)
        sys.stdout.flush()


def _opened(target: Target, model: str | None, dry_run: bool) -> AbstractContextManager[Collection]:
    try:
        return target.open(create=not dry_run, model=None if dry_run else model)
    except NotFound:
        if not dry_run:
            raise
        return target.scratch()  # A dry run creates nothing, so it compares the source with an empty stand-in.


def _ask(paths: Sequence[str]) -> bool:
    for path in paths[:_FILES_IN_A_PROMPT]:
        output.say(f"  {path}", sys.stderr)
    return typer.confirm(f"Delete what is gone from {len(paths):,} files?", err=True)


def _print_report(report: "SyncReport") -> None:
    lines = [
        *(
            f"{each.kind:<8} {f'{each.moved_from} -> ' if each.moved_from else ''}{each.path}"
            for each in report.changes
        ),
        *(f"{'kept':<8} {path}" for path in report.unconfirmed),
    ]
    for line in lines[:_FILES_SHOWN]:
        output.say(line)
    if len(lines) > _FILES_SHOWN:
        output.say(f"... and {len(lines) - _FILES_SHOWN:,} more, which --json lists.")
    output.print_report(replace(report, updated=report.updated + report.moved))
    if report.dry_run:
        output.say("This was a dry run, and changed nothing.")
