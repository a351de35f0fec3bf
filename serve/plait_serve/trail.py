"""One process's way into the audit log and the record of use. Reads wait here, and a thread writes them in batches."""

import atexit
import logging
import threading
from contextlib import suppress
from functools import lru_cache
from typing import Any

from plait_core.actors import SYSTEM, acting_as
from plait_core.audit import Action, AuditPage, AuditRequest
from plait_core.catalog import audit, usage
from plait_core.catalog.audit import Entry
from plait_core.catalog.audit_reads import read_page
from plait_core.catalog.database import Database
from plait_core.catalog.rows import batched
from plait_core.catalog.usage import Search
from plait_core.errors import PlaitError, Unavailable
from plait_core.settings import Settings

log = logging.getLogger("plait")
Principals = frozenset[str] | None
_Read = tuple[Entry | None, Principals, Search | None]
# Encoding a batch holds the GIL.
_BATCH_RECORDS = 200
_CHARACTERS_PER_ITEM = 200
_PATIENCE_SECONDS = 2


@lru_cache(maxsize=32)
def _digest_and_listing(principals: frozenset[str]) -> tuple[str, str]:
    listing = audit.listed(principals)
    return audit.digest_of(listing), listing


def caller_digest(principals: Principals) -> str | None:
    return None if principals is None else _digest_and_listing(principals)[0]


class AuditTrail:
    """Memory is counted in items: a record, a document that it names, or a principal of a new caller."""

    def __init__(self, database: Database, settings: Settings) -> None:
        self._database = database
        self._settings = settings
        self._waiting: list[_Read] = []
        self._callers: dict[frozenset[str], frozenset[str]] = {}
        self._items = 0
        self._gap = 0
        self._closed = False
        self._lock = threading.Lock()
        self._changed = threading.Condition(self._lock)
        self._flushing = threading.Lock()
        self._thread: threading.Thread | None = None
        self.failing = False
        self.dropped = 0

    @property
    def waiting(self) -> int:
        return len(self._waiting)

    @property
    def fullness(self) -> float:
        return self._items / self._settings.audit_buffer

    def add(self, entry: Entry | None, principals: Principals, search: Search | None = None) -> bool:
        """Whether it was kept. Raises `Unavailable` if `entry` may not be dropped, and so the read not be answered."""
        named = entry.documents if entry else search.shown if search else ()
        text = len((entry and entry.query) or "") + (len(search.query) + len(search.prefix) if search else 0)
        items = 1 + len(named) + text // _CHARACTERS_PER_ITEM
        with self._lock:
            if self._items >= self._settings.audit_buffer and not (entry and self._find_room()):
                return False
            if principals is not None:
                if (known := self._callers.get(principals)) is None:
                    known = self._callers[principals] = principals
                    items += len(principals)
                principals = known
            self._waiting.append((entry, principals, search))
            self._items += items
            if len(self._waiting) == 1 or self._pressed():
                self._wake()
        return True

    def _pressed(self) -> bool:
        return self._items * 4 > self._settings.audit_buffer and not self.failing

    def _find_room(self) -> bool:
        if self._settings.audit_when_full == "drop":
            self._gap += 1
            self.dropped += 1
            return False
        self._changed.wait_for(lambda: self.fullness < 1 or self.failing, _PATIENCE_SECONDS)
        if self.fullness < 1:
            return True
        raise Unavailable(
            "The audit log cannot be written, and no more reads can be kept in memory.",
            hint="Mend the catalog, or set PLAIT_AUDIT_WHEN_FULL=drop to answer without a record.",
        )

    def _wake(self) -> None:
        self._changed.notify_all()
        if not (self._closed or (self._thread and self._thread.is_alive())):  # A fork leaves it behind.
            atexit.register(self.close)
            thread = threading.Thread(target=self._run, name="plait-audit", daemon=True)
            with suppress(RuntimeError):  # The interpreter is exiting, and `close` is still to come.
                thread.start()
                self._thread = thread

    def _run(self) -> None:
        while True:
            with self._lock:
                self._changed.wait_for(lambda: self._waiting or self._gap or self._closed)
                self._changed.wait_for(lambda: self._pressed() or self._closed, self._settings.audit_flush_seconds)
                if self._closed:
                    return
            try:
                self.flush()
            except Exception as error:
                if not self.failing:
                    log.warning("Audit records wait in memory: %s", error, exc_info=not isinstance(error, PlaitError))
                with self._lock:
                    self.failing = True
                    self._changed.notify_all()

    def flush(self) -> None:
        """Records leave memory only once they are committed."""
        with self._flushing:
            with self._lock:
                taken, items, gap = self._waiting[:], self._items, self._gap
            for batch in batched(taken, _BATCH_RECORDS):
                self._write(batch)
            if gap:
                with self._database.writing() as connection, acting_as(SYSTEM):
                    audit.record(connection, "audit_gap", details={"dropped": gap})
            with self._lock:
                del self._waiting[: len(taken)]
                self._callers.clear()
                self._items -= items
                self._gap -= gap
                self.failing = False
                self._changed.notify_all()

    def _write(self, batch: list[_Read]) -> None:
        callers = {each: _digest_and_listing(each) for each in {each for _, each, _ in batch} if each is not None}
        digests: dict[Principals, str] = {each: digest for each, (digest, _) in callers.items()}
        if entries := [entry._replace(caller=digests.get(each)) for entry, each, _ in batch if entry]:
            with self._database.writing() as connection:
                audit.store_callers(connection, dict(callers.values()))
                audit.store(connection, entries)
        if searches := [(search, digests.get(each)) for _, each, search in batch if search]:
            usage.store(self._database, searches, self._settings.usage_queries)

    def record(self, action: Action, **fields: Any) -> None:
        """At once. `fields` are those of an entry."""
        with self._database.writing() as connection:
            audit.record(connection, action, **fields)

    def page(self, request: AuditRequest) -> AuditPage:
        """Reading the log is an admin's act, so nothing is shown unless that is recorded."""
        self.flush()
        with self._database.reading() as connection:
            page = read_page(connection, request)
        asked = request.model_dump(exclude_defaults=True, exclude={"tenant", "collection", "collections"})
        place = {"tenant": request.tenant, "collection": request.collection}
        self.record("audit_read", **place, details={**asked, "records": len(page.records)})
        return page

    def close(self) -> None:
        with self._lock:
            self._closed = True
            self._changed.notify_all()
        if self._thread:
            atexit.unregister(self.close)
            self._thread.join()
        try:
            self.flush()
        except PlaitError as error:
            log.error("The audit records of %d reads are lost: %s", self.waiting + self._gap, error)
