"""Mirrors a source into a collection, in an order that is safe to interrupt at any point."""

import logging
import math
import os
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress

from plait.backend import Backend
from plait.writing import Job, Progress
from plait_core.access import Owner
from plait_core.catalog.rows import batched
from plait_core.documents import Document, SyncMark
from plait_core.errors import Conflict, NotFound, PlaitError, shown
from plait_core.reports import SKIPPED, Problem, Report, StoredDocument
from plait_core.requests import MAX_PAGE, AccessRequest, DeleteRequest, ListRequest
from plait_core.settings import Settings
from plait_ingest.sync.access_files import as_fields
from plait_ingest.sync.location import Location
from plait_ingest.sync.options import SyncOptions, SyncReport
from plait_ingest.sync.planning import Plan
from plait_ingest.sync.reading import short_hash
from plait_ingest.sync.source import Source
from plait_ingest.sync.stored import Held, Stored, VersionKey
from plait_ingest.sync.summary import summarise

log = logging.getLogger("plait")
Confirm = Callable[[Sequence[str]], bool]
"""Is given the files that would lose documents in a mass deletion, and says whether to go ahead."""

# Even with no change in the source, a document may have been deleted by hand or have failed for a while.
_FULL_SYNC_SECONDS = 300


class Sync:
    """One run."""

    def __init__(self, backend: Backend, settings: Settings, source: str | os.PathLike[str], options: SyncOptions):
        self._backend, self._settings, self._options = backend, settings, options
        self._source = Source(source, options.storage_options, settings.data_dir)
        self._root = Location.of(options.moved_from) if options.moved_from else self._source.location
        self._report = SyncReport(source=self._source.location.name, dry_run=options.dry_run)
        self._jobs: list[Job] = []
        self._deleted: set[VersionKey] = set()

    def run(self, confirm: Confirm, progress: Progress | None) -> SyncReport:
        started = time.perf_counter()
        # The catalog is read before the source, so a document that arrives meanwhile is never taken for deleted.
        stored = Stored(self._listed(sync_root=self._root.url, all_versions=True), self._root)
        plan = Plan(self._source, self._root, stored, self._options, self._prefix(stored), self._settings)
        self._set_access(plan.revokes())
        self._set_access(plan.departures())
        self._write(plan, progress)
        self._delete_obsolete(plan, confirm)
        self._set_access(plan.grants())
        deadline = time.monotonic() + self._settings.wait_seconds
        for job in self._jobs:
            self._take_in(job.wait(max(deadline - time.monotonic(), 0)))
        summarise(plan, self._deleted, self._report)
        self._report.failures[:0] = [each for each in plan.problems if each.code != SKIPPED]
        self._report.notes[:0] = [*plan.tree.notes, *(each for each in plan.problems if each.code == SKIPPED)]
        if closed := sum(not plan.access[name].access.allow for name, _ in plan.written):
            message = f"{closed:,} documents are readable by the owner alone. Add an access file, or pass --allow."
            self._report.notes.append(Problem("access", "owner_only", message))
        self._report.seconds = time.perf_counter() - started
        return self._report

    def _listed(self, **selection: object) -> Iterator[StoredDocument]:
        after = None
        while True:
            request = ListRequest.parse({"limit": MAX_PAGE, "after": after, **selection})
            page = self._backend.list(Owner(self._options.tenant), request)
            yield from page.documents
            if (after := page.next) is None:
                return

    def _prefix(self, stored: Stored) -> str:
        """The folder's name, made unique if another source has taken it."""
        if self._options.moved_from and not stored.by_id:
            hint = "Give --moved-from the place that was first synced."
            raise NotFound(f"Nothing was synced from {self._root.name}.", value=self._root.name, hint=hint)
        if self._options.prefix is not None:
            return self._options.prefix
        plain, unique = f"{self._root.last_part}/", f"{self._root.last_part}-{short_hash(self._root.url)[:6]}/"
        for prefix in (unique, plain):
            if any(name.startswith(prefix) for name in stored.by_id):
                return prefix
        other = next((each.sync_root for each in self._listed(prefix=plain) if each.sync_root), None)
        if other and (folder := Location.of(other).folder) and not folder.exists():
            # A second copy would leave the first one searchable, with access that nothing updates.
            hint = f"If this is that folder, pass --moved-from {shown(str(folder), 4096)}. If not, pass --prefix."
            raise Conflict(f"Ids under {shown(plain)} were synced from a folder that is gone.", value=plain, hint=hint)
        return unique if other else plain

    def _job(self, progress: Progress | None = None) -> Job:
        # Without a callback, a job would log the failures that the sync's own report is about to name.
        return Job(self._backend, self._settings, progress or (lambda _: None))

    def _take_in(self, report: Report) -> None:
        for cost in ("indexed", "pending", "passages", "embedded", "tokens"):
            setattr(self._report, cost, getattr(self._report, cost) + getattr(report, cost))
        self._report.blocked = self._report.blocked or report.blocked
        self._report.failures = list(dict.fromkeys([*self._report.failures, *report.failures]))
        self._report.notes = list(dict.fromkeys([*self._report.notes, *report.notes]))

    def _set_access(self, changes: Mapping[str, Held]) -> None:
        groups: dict[Held, list[str]] = defaultdict(list)
        for name, held in changes.items():
            groups[held].append(name)
        for held, names in groups.items():
            for some in batched(names, MAX_PAGE):
                try:
                    self._send_access(some, held)
                except NotFound:  # One was deleted meanwhile, which must not hold up the others' revoke.
                    for name in some:
                        with suppress(NotFound):
                            self._send_access([name], held)

    def _send_access(self, names: Sequence[str], held: Held) -> None:
        if not self._options.dry_run:
            mark = SyncMark(root=self._root.url, access_file=held.access_file)
            request = AccessRequest.parse({"ids": names, "synced": mark, **as_fields(held.access)})
            self._jobs.append(self._job().record(self._backend.set_access(self._options.tenant, request)))

    def _write(self, plan: Plan, progress: Progress | None) -> None:
        """Returns once all is indexed, so that moved files have taken over their vectors before any deletion."""
        # Sending the same access again gives a job for what an interrupted sync left pending, and retries failures.
        self._set_access({name: plan.access[name] for name in plan.stored.unfinished})
        job = self._job(progress)
        # Rows with access of their own may hold revokes, which should not wait for slow files.
        urgent = {path for path in plan.unread if plan.has_own_access(path)}
        for paths in (sorted(urgent), [path for path in plan.unread if path not in urgent]):
            self._send(job, (document for path in paths for document in plan.read(path)))
        in_the_way, documents = plan.contested()
        self._delete(in_the_way)
        self._send(job, documents)
        plan.refused(each.place for each in job.report.failures)
        self._take_in(job.wait(math.inf))
        for earlier in self._jobs if plan.stored.unfinished else ():
            earlier.wait(math.inf)

    def _send(self, job: Job, documents: Iterable[Document]) -> None:
        if not self._options.dry_run:
            job.send(documents)
            return
        for names in batched((document.id for document in documents), MAX_PAGE):
            foreign = (each.id for each in self._listed(ids=names) if each.sync_root != self._root.url)
            job.send(Problem(name, Conflict.code, "This id belongs to another source.") for name in foreign)

    def _delete_obsolete(self, plan: Plan, confirm: Confirm) -> None:
        obsolete = plan.obsolete()
        lost = [each for each in obsolete if not plan.lives_on(each)]
        paths = list(dict.fromkeys(each.path for each in lost))
        if plan.is_mass(len(lost)) and not confirm(paths):
            self._report.unconfirmed = paths
            message = (
                f"{len(lost):,} of its {len(plan.stored.by_key):,} documents are gone from it. They are kept until"
                " the deletion is confirmed: pass --yes, or confirm=True in Python."
            )
            self._report.failures.append(Problem(self._report.source, "mass_deletion", message))
            obsolete = [each for each in obsolete if plan.lives_on(each)]
        self._delete([each.key for each in obsolete])
        plan.deleted(each.key for each in obsolete)

    def _delete(self, keys: Sequence[VersionKey]) -> None:
        self._deleted.update(keys)
        for some in () if self._options.dry_run else batched(keys, MAX_PAGE):
            versions = [{"id": name, "version": label} for name, label in some]
            request = DeleteRequest.parse({"versions": versions, "sync_root": self._root.url})
            self._jobs.append(self._job().record(self._backend.delete(self._options.tenant, request)))


def watch(
    open_source: Callable[[], Source], sync: Callable[[], SyncReport], interval: float
) -> Iterator[SyncReport | PlaitError]:
    """Syncs whenever the source looks different. Gives each run with news, and each error once while it lasts."""
    seen, synced_at = None, -math.inf
    told: object = None
    while True:
        try:
            fingerprint = open_source().fingerprint()
            if fingerprint != seen or time.monotonic() - synced_at > _FULL_SYNC_SECONDS:
                seen = None
                report = sync()
                seen, synced_at = fingerprint, time.monotonic()
                if report.changes or told != (report.failures, report.notes):
                    told = (report.failures, report.notes)
                    yield report
        except Exception as error:
            seen = None
            if told != repr(error):
                told = repr(error)
                if not isinstance(error, PlaitError):
                    log.exception("The sync failed, and will be tried again.")
                yield error if isinstance(error, PlaitError) else PlaitError(told)
        time.sleep(interval)
