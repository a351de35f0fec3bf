"""Adds, access changes and deletes. Each commits with the work it causes, and that is its acknowledgement."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace

import sqlalchemy as sql
from sqlalchemy import Connection

from plait_core import clock
from plait_core.access import MAX_REQUIRED_LISTS, Access
from plait_core.analysis.languages import stemming_language
from plait_core.catalog import audit, jobs, publishing, source_revisions
from plait_core.catalog.audit_changes import record_changes
from plait_core.catalog.collections import CollectionRecord, locked
from plait_core.catalog.database import Database
from plait_core.catalog.loading import load_by_id
from plait_core.catalog.queue import EMBEDDING_COST, Change, Lane, enqueue, waiting_keys
from plait_core.catalog.records import UNLABELLED, Record
from plait_core.catalog.rows import batched, update, upsert
from plait_core.catalog.schema import documents, versions
from plait_core.catalog.source_revisions import TenantAndId
from plait_core.catalog.statistics import refresh_statistics
from plait_core.documents import Document
from plait_core.errors import Conflict, NotFound, PlaitError, shown
from plait_core.filters import metadata_matches
from plait_core.predicates import Predicate
from plait_core.reports import Problem
from plait_core.requests import AccessRequest, DeleteRequest

# Past this many documents a job is bulk work, which a small write overtakes.
_LIVE_JOB_SIZE = 100


class Write:
    """One transaction's changes: documents are loaded, changed in memory, and stored together."""

    def __init__(self, connection: Connection, collection: CollectionRecord) -> None:
        self.connection = connection
        self.collection = collection
        self.now = clock.now()
        self.counts: Counter[str] = Counter()
        self.failures: list[Problem] = []
        self.notes: list[Problem] = []
        self._stored: dict[TenantAndId, Record] = {}
        self._touched: dict[TenantAndId, Record] = {}
        self._resumed: set[int] = set()

    def _load(self, tenant: str, ids: Iterable[str]) -> list[Record]:
        found = list(load_by_id(self.connection, self.collection.id, tenant, ids))
        self._stored.update(((tenant, record.id), record) for record in found)
        return found

    def _keep(self, old: Record | None, new: Record) -> None:
        self._touched[new.tenant, new.id] = new
        kind = "added" if old is None else "unchanged" if new == old else "updated" if new.versions else "deleted"
        self.counts[kind] += 1

    def add(self, batch: Sequence[Document], languages: Sequence[str | None]) -> None:
        """Each one's language is detected beforehand, while no other writer has to wait."""
        for tenant in {document.tenant for document in batch}:
            self._load(tenant, {document.id for document in batch if document.tenant == tenant})
        counted = ((each.tenant, each.id) for each in batch if each.source_revision is not None)
        latest = source_revisions.load(self.connection, self.collection.id, counted)
        for document, language in zip(batch, languages, strict=True):
            name = (document.tenant, document.id)
            if self._ignores_as_late(name, document.source_revision, latest):
                continue
            try:
                self._add_one(document, language)
            except Conflict as error:
                self.failures.append(Problem(document.id, error.code, str(error)))
                continue
            if document.source_revision is not None:
                latest[name] = document.source_revision
        source_revisions.store(self.connection, self.collection.id, latest)

    def _ignores_as_late(self, name: TenantAndId, revision: int | None, latest: Mapping[TenantAndId, int]) -> bool:
        deleted = name not in self._stored and name not in self._touched
        # An event that is delivered twice must not undo the delete that came between.
        if revision is None or name not in latest or revision >= latest[name] + deleted:
            return False
        self.counts["unchanged"] += 1
        message = f"Ignored as late: source revision {latest[name]} has already been written."
        self.notes.append(Problem(name[1], "late_revision", message))
        return True

    def _add_one(self, document: Document, language: str | None) -> None:
        name = (document.tenant, document.id)
        old = self._touched.get(name) or self._stored.get(name)
        if old:
            _check_writer(old, document.synced.root if document.synced else None)
        new = old.copy() if old else Record(self.collection.next_revision(), *name)
        new.write(document, language, self.now)
        if len(new.access.require) > MAX_REQUIRED_LISTS:
            hint = "Leave the access fields out of this version."
            raise Conflict(f"It would have more than {MAX_REQUIRED_LISTS} required lists.", hint=hint)
        if old and new.access != old.access.changed(document):
            message = (
                "This is not the newest version in force, so its access was only added to the document's "
                "restrictions. To replace the document's access, set it directly."
            )
            self.notes.append(Problem(document.id, "access_not_widened", message))
        if not (document.text.strip() or document.title.strip()):
            self.notes.append(Problem(document.id, "empty", "It has no text or title, so no search finds it."))
        self._keep(old, new)

    def set_access(self, tenant: str, request: AccessRequest) -> None:
        """All of the documents change, or none."""
        found = self._load(tenant, set(request.ids))
        for name in request.ids:
            if (tenant, name) not in self._stored:
                hint = "Check the id and the tenant. Nothing was changed."
                raise NotFound(f"There is no document {shown(name)}.", value=name, hint=hint)
        for old in found:
            _check_writer(old, request.synced.root if request.synced else None)
            access_file = request.synced.access_file if request.synced else None
            self._keep(old, replace(old, access=old.access.changed(request), access_file=access_file))

    def delete(
        self, tenant: str, request: DeleteRequest, predicate: Predicate = True, matching: Iterable[str] = ()
    ) -> None:
        """For a filter, `matching` is what `ids_that_may_match` gave, of which only the true matches go."""
        labels: dict[str, list[str]] = defaultdict(list)
        for each in request.versions or ():
            labels[each.id].append(each.version or UNLABELLED)
        ids = {name for name in request.ids or labels or matching if name.startswith(request.prefix)}
        found = self._load(tenant, ids)
        if request.filter is not None:
            found = [r for r in found if metadata_matches(predicate, r.in_force_or_latest(self.now).filterable)]
            ids = {record.id for record in found}
        late = set() if request.source_revision is None else self._late_deletes(tenant, ids, request.source_revision)
        for old in found:
            if old.id not in late and request.sync_root in (None, old.sync_root):
                new = old.copy()
                for label in labels.get(old.id, old.versions):
                    new.remove(label)
                self._keep(old, new)
        for name in request.ids or ():
            if (tenant, name) not in self._touched and name not in late:
                self.notes.append(Problem(name, NotFound.code, "There is no such document."))

    def _late_deletes(self, tenant: str, ids: set[str], revision: int) -> set[str]:
        """The others get the revision, even where they are missing, since the add may be yet to come."""
        latest = source_revisions.load(self.connection, self.collection.id, ((tenant, name) for name in ids))
        late = {name for name in sorted(ids) if self._ignores_as_late((tenant, name), revision, latest)}
        source_revisions.store(self.connection, self.collection.id, {(tenant, name): revision for name in ids - late})
        return late

    def resume(self, tenant: str | None, prefix: str) -> None:
        if self.collection.generation_id is not None:
            self._resumed = waiting_keys(self.connection, self.collection.generation_id, tenant, prefix)
        if self._resumed:
            details = {"documents": len(self._resumed)}
            audit.record(self.connection, "retry", tenant=tenant, collection=self.collection.name, details=details)

    def store(self, job_id: str) -> None:
        changed = [record for name, record in self._touched.items() if record != self._stored.get(name)]
        for record in changed:
            record.revision = self.collection.next_revision()
        self._note_traits(changed)
        self._store_documents(changed)
        self._store_versions(changed)
        pairs = ((self._stored.get((record.tenant, record.id)), record) for record in changed)
        record_changes(self.connection, self.collection.name, job_id, pairs)
        job_size = jobs.count(self.connection, job_id, self.counts)
        embedding_lane = Lane.LIVE if job_size <= _LIVE_JOB_SIZE else Lane.BULK
        deleted = [record.key for record in changed if not record.versions]
        strays = publishing.withdraw(self.connection, self.collection.id, deleted)
        publishing.hold_back(self.connection, self.collection.id, self._access_of_replaced_text(changed))
        changes = [self._change(record, embedding_lane) for record in changed]
        # A document sent again unchanged may still be waiting, as after an interrupted ingest.
        resent = {record.key for record in self._touched.values()} - {record.key for record in changed}
        waiting = enqueue(self.connection, self.collection, changes, resent | self._resumed, strays)
        jobs.wait_for(self.connection, job_id, self.collection.generation_id, waiting)

    def _note_traits(self, changed: Sequence[Record]) -> None:
        alike = {}
        for record in changed:
            published = tuple((v.period, v.language) for v in record.versions.values() if v.state == "published")
            alike[record.tenant, bool(record.access.deny), len(record.access.require), published] = record.access
        for (tenant, _, _, published), access in alike.items():
            periods = (period for period, _ in published)
            languages = (stemming_language(language) for _, language in published)
            self.collection.traits = self.collection.traits.including(tenant, access, periods, languages)

    def _access_of_replaced_text(self, changed: Sequence[Record]) -> dict[int, Access]:
        pairs = ((self._stored.get((record.tenant, record.id)), record) for record in changed if record.versions)
        return {
            old.key: old.access
            for old, new in pairs
            if old and not (old.versions is new.versions or new.holds(old.contents))
        }

    def _change(self, record: Record, embedding_lane: Lane) -> Change:
        old = self._stored.get((record.tenant, record.id))
        same = old and old.versions is record.versions  # As after a change of access.
        fresh = not same and record.contents.items() - (old.contents.items() if old else set())
        size = sum(version.size for version in record.versions.values())
        lane, size = (embedding_lane, size) if fresh else (Lane.LABELS, size // EMBEDDING_COST)
        return Change(record.key, record.tenant, record.id, record.revision, lane, size)

    def _store_documents(self, changed: Sequence[Record]) -> None:
        rows = [
            {
                "collection_id": self.collection.id,
                **{name: value for name, value in vars(record).items() if name != "versions"},
                "access": record.access.dumps(),
            }
            for record in changed
            if record.versions
        ]
        upsert(self.connection, documents, rows)
        for keys in batched(record.key for record in changed if not record.versions):
            mine = documents.c.collection_id == self.collection.id
            self.connection.execute(documents.delete().where(mine, documents.c.key.in_(keys)))

    def _store_versions(self, changed: Sequence[Record]) -> None:
        written, ended, removed = [], [], []
        for record in changed:
            old = self._stored.get((record.tenant, record.id))
            before = old.versions if old else {}
            owner = {"collection_id": self.collection.id, "document_key": record.key}
            for label, version in record.versions.items():
                if version.text is not None:
                    written.append({**owner, **vars(version)})
                elif version.valid_to != before[label].valid_to:
                    ended.append({**owner, "label": label, "valid_to": version.valid_to})
            removed += [{**owner, "label": label} for label in before.keys() - record.versions.keys()]
        upsert(self.connection, versions, written)
        update(self.connection, versions, ended)
        if removed:
            named = (column == sql.bindparam(column.name) for column in versions.primary_key)
            self.connection.execute(versions.delete().where(*named), removed)


def _check_writer(record: Record, sync_root: str | None) -> None:
    if record.sync_root == sync_root:
        return
    if sync_root is None:
        raise Conflict(
            f"{shown(record.id)} comes from a sync, which would undo this change.",
            value=record.id,
            hint=f"Change it at its source. Its access is set in {record.access_file}.",
        )
    raise Conflict(
        f"The id {shown(record.id)} belongs to a document from another source.",
        value=record.id,
        hint="Give this one another id, or delete that document first.",
    )


@contextmanager
def writing(
    database: Database, collection_id: int, job_id: str | None, tenant: str | None
) -> Iterator[tuple[Write, str]]:
    """A write, and the job it counts towards: the one named, or a new one for `tenant`."""
    with locked(database, collection_id) as (connection, collection):
        job_id = jobs.open_job(connection, collection_id, job_id, tenant)
        write = Write(connection, collection)
        yield write, job_id
        write.store(job_id)
    with suppress(PlaitError):  # The write has been committed.
        refresh_statistics(database, collection_id, collection.generation_id)
