"""A collection's documents as JSON Lines, in the order in which writing them gives the same history and access."""

from collections.abc import Callable, Iterator, Sequence
from itertools import groupby
from typing import Any, BinaryIO

import orjson
import sqlalchemy as sql
from pydantic_core import from_json

from plait_core import clock
from plait_core.access import load_access
from plait_core.catalog.database import Database
from plait_core.catalog.loading import OWN_VERSIONS
from plait_core.catalog.records import UNLABELLED
from plait_core.catalog.rows import streamed
from plait_core.catalog.schema import documents, source_revisions, versions
from plait_core.clock import ALWAYS
from plait_core.operations.backup import ExportReport

_OWN_REVISION = sql.and_(*(source_revisions.c[name] == documents.c[name] for name in ("collection_id", "tenant", "id")))
_OF_VERSION = ("label", "position", "state", "valid_from", "language", "source", "url", "metadata", "title", "text")
_LINES = (
    sql.select(*documents.c["tenant", "id", "access"], source_revisions.c.revision, *versions.c[_OF_VERSION])
    .join_from(documents, versions, OWN_VERSIONS)
    .outerjoin(source_revisions, _OWN_REVISION)
    .order_by(documents.c.tenant, documents.c.id)
)
_Row = sql.Row[*tuple[Any, ...]]


def _lines(history: Sequence[_Row]) -> Iterator[bytes]:
    """A write with no label would replace the version in force, and one with no date would take over from it."""
    published = [row for row in history if row.state == "published"]
    for unlabelled in (row for row in published if row.label == UNLABELLED):
        # Of two with one date the later arrival holds, so an earlier one keeps its place by coming first as a draft.
        earlier = published[: published.index(unlabelled)]
        yield from (_line(row, "draft") for row in earlier if row.valid_from == unlabelled.valid_from)
    for row in sorted(history, key=lambda row: (bool(row.label), (row.state, row.valid_from) != ("published", ALWAYS))):
        yield _line(row, row.state)


def _line(row: _Row, state: str) -> bytes:
    access = load_access(row.access)
    fields = {
        "id": row.id,
        "tenant": row.tenant,
        "version": row.label or None,
        "state": state,
        "valid_from": clock.to_bound(row.valid_from),
        # All three, even when empty, so that neither a default nor a stored list stands in for one.
        "allow": sorted(access.allow),
        "deny": sorted(access.deny),
        "require": access.required_lists,
        "title": row.title,
        "url": row.url,
        "language": row.language,
        "source": row.source,
        "source_revision": row.revision,
        "metadata": from_json(row.metadata),
        "text": row.text,
    }
    given = {name: value for name, value in fields.items() if value is not None}
    return orjson.dumps(given, option=orjson.OPT_UTC_Z | orjson.OPT_APPEND_NEWLINE)


def export(
    database: Database,
    collection_id: int,
    tenant: str | None,
    stream: BinaryIO,
    name: str,
    pulse: Callable[[int, int], None],
) -> ExportReport:
    """As they are at one moment. With no tenant, of all of them."""
    chosen = [documents.c.collection_id == collection_id, *([] if tenant is None else [documents.c.tenant == tenant])]
    report = ExportReport(name, clock.to_datetime(clock.now()), 0, 0, 0)
    with database.snapshot() as connection:
        total = connection.scalar(sql.select(sql.func.count()).where(*chosen)) or 0
        with streamed(connection, _LINES.where(*chosen)) as rows:
            for _, own in groupby(rows, key=lambda row: (row.tenant, row.id)):
                pulse(report.documents, total)
                report.documents += 1
                history = sorted(own, key=lambda row: row.position)
                report.versions += len(history)
                for line in _lines(history):
                    stream.write(line)
                    report.bytes += len(line)
    return report
