"""`plait operations`, and the progress that every long command shows."""

from collections.abc import Sequence
from typing import Annotated

import typer

from plait.cli import output
from plait.cli.app import app, command
from plait.cli.target import Target
from plait.operating import Watcher
from plait_core.operations.base import Operation

group = typer.Typer(no_args_is_help=True, rich_markup_mode=None, help="List, cancel and resume long jobs.")
app.add_typer(group, name="operations")
OperationId = Annotated[str, typer.Argument(help="As `plait operations list` shows it.")]
_UNCLAIMED = "waiting for a worker"


def _stage(operation: Operation) -> str:
    counted = f" {operation.done:,} of {operation.total:,}" if operation.total else ""
    return f"{operation.stage or _UNCLAIMED}{counted}"


def progress_lines() -> Watcher:
    show = output.stage_lines()
    return lambda each: show(f"{each.kind} {each.id}: {each.stage or _UNCLAIMED}", each.done, each.total)


def _print_operations(operations: Sequence[Operation]) -> None:
    for each in operations:
        detail = each.error["message"] if each.error else _stage(each) if each.pending else ""
        started = f"{each.created_at:%Y-%m-%d %H:%M}"
        output.say(f"{each.id}  {started}  {each.kind:8}  {each.state:9}  {each.collection or '-'}  {detail}".rstrip())
    if not operations:
        output.say("There are none.")


@command("list", group, refuses=["--collection"], because="this lists the operations of every collection")
def list_operations(target: Target) -> None:
    """Show the unfinished operations, and the latest others."""
    with target.operations() as operations:
        target.show({"operations": operations.list()}, lambda found: _print_operations(found["operations"]))


@command("cancel", group, refuses=["--collection"], because="the id alone names the operation")
def cancel(target: Target, id: OperationId) -> None:
    """Stop an operation."""
    with target.operations() as operations:
        operations.cancel(id)
        target.show(operations.get(id, wait=target.settings.wait_seconds), lambda ended: _print_operations([ended]))


@command("resume", group, refuses=["--collection"], because="the id alone names the operation")
def resume(target: Target, id: OperationId) -> None:
    """Go on with an operation that was cancelled or has failed, and wait for it."""
    with target.operations() as operations:
        operations.result(operations.resume(id).id, progress_lines())
        target.show(operations.get(id), lambda ended: _print_operations([ended]))
