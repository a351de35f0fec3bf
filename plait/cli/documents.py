"""Commands that write documents, and `status`."""

import functools
import inspect
import os
from typing import Annotated, Any

import typer

from plait.cli import output
from plait.cli.app import FAILED, Command, FilterOption, Tenant, command, parse_filter_option
from plait.cli.target import Target
from plait_core.access import OWNER
from plait_core.errors import InvalidInput, NotFound, shown
from plait_core.reports import GenerationInfo, Problem, Report, Status, StoredDocument
from plait_ingest.rows import Rows

Allow = Annotated[list[str] | None, typer.Option(help="A principal who may read. Repeat for more.")]
Deny = Annotated[list[str] | None, typer.Option(help="A principal who may not, whatever else they hold.")]
Model = Annotated[str | None, typer.Option(help="A new collection's model: a Hugging Face name or a folder.")]

# Each field of `Rows`, with its option and help.
_ROW_OPTIONS = {
    "id": ("--id-column", "Read tables as one document per row, with ids from this column. [default: id]"),
    "text": ("--text-column", "A column of text. Repeat for more. [default: text]"),
    "title": ("--title-column", "The column of titles."),
    "url": ("--url-column", "The column of links."),
    "allow": ("--allow-column", "The column of principals who may read. An empty cell allows nobody."),
    "deny": ("--deny-column", "The column of principals who may not."),
    "version": ("--version-column", "The column of version labels."),
    "valid_from": ("--valid-from-column", "The column of effective dates."),
    "metadata": ("--metadata-column", "A column to filter by. Repeat for more."),
    "date_order": ("--date-order", "dmy or mdy: how to read 01/02/2024 in a row."),
    "decimal": ("--decimal", "A point or a comma: the decimal mark of 1,234 in a row."),
}
_REPEATABLE = ("text", "metadata")


def with_row_options(function: Command) -> Command:
    """Puts the column options in place of a command's `rows` parameter."""

    @functools.wraps(function)
    def run(target: Target, **arguments: Any) -> None:
        given = {name: value for name in _ROW_OPTIONS if (value := arguments.pop(f"row_{name}")) is not None}
        if given and given.keys() <= {"date_order", "decimal"}:
            raise InvalidInput("--date-order and --decimal apply to rows.", hint="Give --id-column too.")
        function(target, rows=Rows.parse(given) if given else None, **arguments)

    options = [
        inspect.Parameter(
            f"row_{name}",
            inspect.Parameter.KEYWORD_ONLY,
            default=typer.Option(None, flag, help=about),
            annotation=list[str] | None if name in _REPEATABLE else str | None,
        )
        for name, (flag, about) in _ROW_OPTIONS.items()
    ]
    own = [each for each in inspect.signature(function).parameters.values() if each.name != "rows"]
    run.__signature__ = inspect.Signature([*own, *options])  # type: ignore[attr-defined]
    return run


def _comma_notes(*lists: list[str] | None) -> list[Problem]:
    """A name from LDAP has commas too, but always with an equals sign."""
    doubtful = [name for names in lists for name in names or () if "," in name and "=" not in name]
    return [
        Problem(name, "one_principal", "This is one principal. Repeat the option for several.") for name in doubtful
    ]


def finish(target: Target, report: Report) -> None:
    target.show(report, output.print_report)
    if report.failures:
        raise typer.Exit(FAILED)


@command("ingest")
@with_row_options
def ingest(
    target: Target,
    paths: Annotated[list[str], typer.Argument(help="Files and folders.")],
    allow: Allow = None,
    deny: Deny = None,
    tenant: Tenant = None,
    model: Model = None,
    rows: Rows | None = None,
) -> None:
    """Add files, and all those beneath folders. Run it again to resume, or to take in changes."""
    for path in paths:  # Before a collection is made. As a `Path`, an empty one would pass for ".".
        if not os.path.exists(path):  # noqa: PTH110
            raise InvalidInput(f"{shown(path, 300)} does not exist.", value=path, hint="Check the path.")
    with target.open(create=True, model=model) as docs, output.progress_display() as progress:
        report = docs.add_files(paths, allow=allow, deny=deny, rows=rows, tenant=tenant, progress=progress)
    if report.added and not allow and not (rows and rows.allow):
        message = "Without --allow, a new document is readable by the owner alone, unless it has its own allow."
        report.notes.append(Problem("access", "owner_only", message))
    report.notes += _comma_notes(allow, deny)
    finish(target, report)


@command("retry")
def retry(target: Target, tenant: Tenant = None) -> None:
    """Finish indexing whatever is pending, and try failed documents again."""
    with target.open() as docs, output.progress_display() as progress:
        report = docs.retry(tenant=tenant, progress=progress)
    finish(target, report)


@command("delete")
def delete(
    target: Target,
    ids: Annotated[list[str] | None, typer.Argument()] = None,
    filter: FilterOption = None,
    tenant: Tenant = None,
) -> None:
    """Delete documents by id, or all that match a filter."""
    with target.open() as docs:
        report = docs.delete(ids or None, filter=parse_filter_option(filter), tenant=tenant)
    # A mistyped id leaves the real document in place, which a script should notice.
    report.failures, report.notes = report.failures + report.notes, []
    finish(target, report)


@command("access")
def access(
    target: Target,
    ids: list[str],
    allow: Allow = None,
    deny: Deny = None,
    clear_allow: Annotated[bool, typer.Option("--clear-allow", help="Leave it to the owner alone.")] = False,
    clear_deny: Annotated[bool, typer.Option("--clear-deny", help="Empty the deny list.")] = False,
    tenant: Tenant = None,
) -> None:
    """Replace the lists that are given. With none, show a document's access."""
    allow, deny = allow or ([] if clear_allow else None), deny or ([] if clear_deny else None)
    with target.open() as docs:
        if allow is not None or deny is not None:
            report = docs.set_access(ids, allow=allow, deny=deny, tenant=tenant)
            report.notes += _comma_notes(allow, deny)
            finish(target, report)
            return
        if len(ids) > 1:
            raise InvalidInput(
                "Access is shown for one document at a time.", hint="To change it, give --allow or --deny."
            )
        document = docs.get(ids[0], caller=OWNER, tenant=tenant)
    if document is None:
        raise NotFound(f"There is no document {shown(ids[0])}.", value=ids[0], hint="Check the id and the tenant.")
    fields = {"id": document.id, "allow": document.allow, "deny": document.deny, "require": document.require}
    target.show(fields, lambda _: _print_access(document))


def _print_access(document: StoredDocument) -> None:
    output.say(f"allow: {', '.join(document.allow or ()) or '(the owner alone)'}")
    output.say(f"deny: {', '.join(document.deny or ()) or '(nobody)'}")
    for names in document.require or ():
        output.say(f"require one of: {', '.join(names)}")


@command("status")
def status(target: Target, tenant: Tenant = None) -> None:
    """Show the model, the counts, and what is pending or has failed."""
    with target.open() as docs:
        target.show(docs.status(tenant=tenant), _print_status)


def described(generation: GenerationInfo) -> str:
    overlap = f", {generation.chunk_overlap} overlapping" if generation.chunk_overlap else ""
    index = "".join(f", {name}={value}" for name, value in generation.index.items())
    return f"{generation.name} ({generation.model}, passages of {generation.chunk_tokens} tokens{overlap}{index})"


def _print_status(status: Status) -> None:
    lines = {
        "collection": status.collection,
        "model": f"{status.model} ({status.model_version:.12})" if status.model else "not chosen yet",
        "generation": status.generation and described(status.generation),
        "previous": status.previous
        and f"{described(status.previous)}, live until {status.retired_at:%Y-%m-%d %H:%M} UTC",
        "building" if status.switching else "set aside": status.candidate and described(status.candidate),
        "under way": status.switching,
        "documents": f"{status.documents:,}",
        "passages": f"{status.passages:,}",
        "languages": ", ".join(f"{language} {count:,}" for language, count in status.languages.items()),
        "pending": f"{status.pending:,}" + (" (`plait retry` waits for them)" if status.pending else ""),
        "failed": f"{status.failed:,}" + (" (`plait retry` tries them again)" if status.failed else ""),
        "waiting for": status.blocked,
    }
    for name, value in lines.items():
        if value:
            output.say(f"{name:<12}{value}")
    output.print_problems("note", status.notes)
    output.print_problems("failed", status.failures)
