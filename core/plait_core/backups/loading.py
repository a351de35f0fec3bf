"""From a backup into the catalog, inside one transaction.

A collection keeps the id that its name has here, so handles on it stay good. Its generation gets a new id and a new
name, so no process takes an old index for it, and a copy can share index servers with its original.
"""

from collections.abc import Callable
from dataclasses import dataclass, field

import sqlalchemy as sql
from sqlalchemy import Connection

from plait_core import clock
from plait_core.backups.dumping import backed_up_tables
from plait_core.backups.format import Reader, Row, damaged
from plait_core.backups.upgrading import current_frames
from plait_core.catalog import lifecycle, queue
from plait_core.catalog.collections import delete_contents, new_generation_name, read_collection, read_generations
from plait_core.catalog.rows import insert, insert_missing
from plait_core.catalog.schema import api_keys, audit_callers, collections, documents, generations, work
from plait_core.errors import Conflict, shown
from plait_core.operations.backup import RestoreReport, RestoreRequest

# Whatever held or stopped a document there need not do so here.
_UNTRIED = {"lease": None, "available_at": 0, "attempts": 0, "parked": False, "error": None}


@dataclass
class Loaded:
    report: RestoreReport
    awaited: dict[int, int] = field(default_factory=dict)
    """For each new generation, the revision up to which its queue holds the restore's own work."""


def names_in_use(connection: Connection, overwrite: bool) -> list[str]:
    """The collections that hold documents. Any of them is a reason to ask, since the backup's keys would open it."""
    holds = sql.exists().where(documents.c.collection_id == collections.c.id)
    names = list(connection.scalars(sql.select(collections.c.name).where(holds).order_by(collections.c.name)))
    if names and not overwrite:
        hint = "Restore into an empty place, or give --overwrite to replace the collections that the backup has."
        raise Conflict(f"There are documents here already, in {shown(names)}.", value=names, hint=hint)
    return names


def load(connection: Connection, reader: Reader, request: RestoreRequest, pulse: Callable[[int, int], None]) -> Loaded:
    """`pulse` gets the rows loaded, and their total."""
    manifest = reader.manifest
    connection.execute(collections.select().order_by(collections.c.id).with_for_update()).all()
    in_use, arriving = names_in_use(connection, request.overwrite), {each.name for each in manifest.collections}
    replaced, kept = [name for name in in_use if name in arriving], [name for name in in_use if name not in arriving]
    report = RestoreReport(
        request.file, clock.to_datetime(manifest.taken_at), manifest.collections, replaced, kept, [], []
    )
    loader, tables = _Loader(connection, request, Loaded(report)), {each.name: each for each in backed_up_tables()}
    done, total = 0, sum(each.rows for each in manifest.tables.values())
    for name, rows in current_frames(reader):
        if name not in tables or rows[0].keys() != set(tables[name].c.keys()):
            raise damaged(reader.name, f"its table {shown(name)} is not one of format {manifest.format}")
        pulse(min(done, total), total)
        loader.add(tables[name], rows)
        done += len(rows)
    return loader.finish()


class _Loader:
    def __init__(self, connection: Connection, request: RestoreRequest, loaded: Loaded) -> None:
        self._connection = connection
        self._request = request
        self._loaded = loaded
        self._new_ids: dict[str, dict[int, int]] = {"collection_id": {}, "generation_id": {}}

    def add(self, table: sql.Table, rows: list[Row]) -> None:
        singly = {collections: self._collection, generations: self._generation, api_keys: self._key}
        owners = [name for name in self._new_ids if name in table.c]
        if table in singly:
            for row in rows:
                singly[table](row)
        elif owners:
            for row in rows:
                for name in owners:
                    row[name] = self._new_ids[name][row[name]]
            insert(self._connection, table, [row | _UNTRIED for row in rows] if table is work else rows)
        else:  # Such as the audit, which a restore adds to and never shortens.
            insert_missing(self._connection, table, rows)
            if table is audit_callers:  # Retention must keep each for as long as the backup's records name it.
                same, used_at = table.c.digest == sql.bindparam("same"), sql.bindparam("moment", type_=sql.BigInteger)
                later = table.update().where(same, table.c.used_at < used_at).values(used_at=used_at)
                self._connection.execute(later, [{"same": row["digest"], "moment": row["used_at"]} for row in rows])

    def _collection(self, row: Row) -> None:
        connection, old_id = self._connection, row.pop("id")
        row["generation_id"] = None
        if here := connection.execute(collections.select().where(collections.c.name == row["name"])).first():
            self._empty(here.id)
            row["revision"] = max(row["revision"], here.revision)
            statement: sql.Insert | sql.Update = collections.update().where(collections.c.id == here.id)
        else:
            statement = collections.insert()
        self._new_ids["collection_id"][old_id] = connection.execute(
            statement.returning(collections.c.id), row
        ).scalar_one()

    def _empty(self, collection_id: int) -> None:
        replaced = read_generations(self._connection, generations.c.collection_id == collection_id)
        for generation in replaced:
            lifecycle.detach(self._connection, read_collection(self._connection, collection_id), generation)
        # Passages go now too, since the backup may use their documents' keys for other documents.
        delete_contents(self._connection, collection_id, replaced)

    def _generation(self, row: Row) -> None:
        old_id, collection_id = row.pop("id"), self._new_ids["collection_id"][row["collection_id"]]
        row |= {"collection_id": collection_id, "name": new_generation_name(collection_id), "homes": None}
        new_id = self._connection.execute(generations.insert().returning(generations.c.id), row).scalar_one()
        self._new_ids["generation_id"][old_id] = new_id
        self._connection.execute(
            collections.update().where(collections.c.id == collection_id), {"generation_id": new_id}
        )

    def _key(self, row: Row) -> None:
        """A key that is revoked on either side is revoked, and none of this installation's is removed."""
        if not self._request.keys:
            return
        report, same = self._loaded.report, api_keys.c.id == row["id"]
        here = self._connection.execute(api_keys.select().where(same)).first()
        if here is None:
            insert(self._connection, api_keys, [row])
            report.keys_added += [] if row["revoked_at"] else [row["id"]]
        elif row["revoked_at"] and not here.revoked_at:
            if row["id"] == self._request.spared_key:
                report.notes.append(f"The backup has your key {row['id']} as revoked. It was left working.")
            else:
                self._connection.execute(api_keys.update().where(same), {"revoked_at": row["revoked_at"]})
                report.keys_revoked.append(row["id"])

    def finish(self) -> Loaded:
        for collection_id in self._new_ids["collection_id"].values():
            collection = read_collection(self._connection, collection_id)
            if collection.generation_id is not None:
                queue.enqueue_everything(self._connection, collection, collection.generation_id)
                own_row = collections.update().where(collections.c.id == collection_id)
                self._connection.execute(own_row, {"revision": collection.revision})
                self._loaded.awaited[collection.generation_id] = collection.revision
        return self._loaded
