"""`plait audit`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from plait.auditing import write_export
from plait.cli import output
from plait.cli.app import Tenant, command
from plait.cli.target import Target
from plait_core.audit import AuditPage, AuditRecord, AuditRequest
from plait_core.errors import InvalidInput
from plait_core.safe_text import json_line
from plait_serve.audit_export import Exporter, export_format

_NAMES_SHOWN = 5
_DETAIL_CHARACTERS = 300


@command("audit")
def audit(
    target: Target,
    since: Annotated[str | None, typer.Option(help="From this date or time, in UTC.")] = None,
    until: Annotated[str | None, typer.Option(help="Before this date or time.")] = None,
    actor: Annotated[str | None, typer.Option(help="key:ID, oidc:SUBJECT, local:USER or system.")] = None,
    principal: Annotated[str | None, typer.Option(help="Reads by callers who held this principal.")] = None,
    action: Annotated[str | None, typer.Option(help="Such as search, get, add, update, access or delete.")] = None,
    document: Annotated[str | None, typer.Option(help="Records that name this id.")] = None,
    tenant: Tenant = None,
    after: Annotated[str | None, typer.Option(help="Go on from the last page.")] = None,
    limit: Annotated[int | None, typer.Option(help="Records on a page. [default: 100]")] = None,
    export: Annotated[
        Path | None, typer.Option(help="Write all that match to this file, or with - to standard output.")
    ] = None,
    format: Annotated[str | None, typer.Option(help="jsonl or csv. [default: by the file's name]")] = None,
) -> None:
    """Show who read and changed what, newest first. Without --collection, in all collections."""
    if (limit if export else format) is not None:
        raise InvalidInput("An export has a --format and no --limit.", hint="Add --export FILE, or leave one out.")
    named = {"actor": actor, "principal": principal, "action": action, "document": document, "tenant": tenant}
    collection = target.collection if target.named_collections else None
    fields = {"since": since, "until": until, **named, "collection": collection, "after": after, "limit": limit}
    request = AuditRequest.of(fields)
    with target.audit_log() as log:  # The collection may have been deleted, so none is opened.
        if export is None:
            target.show(log.page(request), _print_page)
        elif str(export) == "-":
            sys.stdout.buffer.writelines(Exporter(log, request, export_format(format)))
        else:
            count = write_export(log, request, export, format)
            target.show({"file": export, "records": count}, lambda _: output.say(f"{count:,} records in {export}."))


def _some(names: list[str]) -> str:
    more = f" and {len(names) - _NAMES_SHOWN:,} more" if len(names) > _NAMES_SHOWN else ""
    return ", ".join(names[:_NAMES_SHOWN]) + more


def _print_record(record: AuditRecord) -> None:
    place = f"{record.collection or '-'}/{record.tenant or '-'}"
    reader = "" if record.principals is None else f"  as {_some(record.principals)}"
    output.say(f"{record.at:%Y-%m-%d %H:%M:%S}  {record.action}  {record.actor}  {place}{reader}")
    if record.documents:
        names = (
            f"{each['id']} ({each['version']})" if each.get("version") else each["id"] for each in record.documents
        )
        output.say(f"    {_some(list(dict.fromkeys(names)))}")
    if details := {name: each for name, each in record.details.items() if name != "job"} | (record.query or {}):
        text = json_line(details)
        output.say(f"    {text[:_DETAIL_CHARACTERS]}{'...' * (len(text) > _DETAIL_CHARACTERS)}")


def _print_page(page: AuditPage) -> None:
    for record in page.records:
        _print_record(record)
    if not page.records:
        output.say("No record matches.")
    if page.next:
        output.say(f"For older records, add: --after {page.next}", sys.stderr)
