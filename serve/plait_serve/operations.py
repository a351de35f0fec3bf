"""Starting and following operations. Workers carry them out, and the two meet in the catalog."""

from contextlib import suppress

from plait_core.catalog import audit, erasing, operations
from plait_core.catalog.collections import find_collection
from plait_core.catalog.writes import writing
from plait_core.dispatch import Dispatcher, awaited
from plait_core.errors import NotFound, PlaitError, shown
from plait_core.operations.base import Operation, OperationRequest
from plait_core.operations.purge import PurgeRequest
from plait_core.requests import DeleteRequest
from plait_core.store import Store
from plait_serve.trail import AuditTrail


class OperationService:
    def __init__(self, store: Store, dispatcher: Dispatcher, trail: AuditTrail) -> None:
        self._trail = trail
        self._database = store.database
        self._dispatcher = dispatcher

    def start(self, collection: str | None, request: OperationRequest) -> Operation:
        record = None if request.spans_collections else find_collection(self._database, collection or "")
        if record is None and not request.spans_collections:
            raise NotFound(f"There is no collection {shown(collection)}.", value=collection, hint="Check its name.")
        self._trail.flush()  # A backup must hold these records, and a purge must reach them.
        if record and isinstance(request, PurgeRequest):
            # One transaction, so that what is deleted is sure to be erased.
            with writing(self._database, record.id, None, request.tenant) as (write, _):
                write.delete(request.tenant, DeleteRequest(ids=request.ids))
                audit.forget_queries(write.connection, record.name, request.tenant, request.ids)
                started = operations.start(write.connection, record.name, request.tenant, request)
                erasing.note_absent(write.connection, started.id, [note.place for note in write.notes])
            with suppress(PlaitError):  # Searches went on showing the documents until that commit.
                self._trail.flush()
        else:
            with self._database.writing() as connection:
                started = operations.start(connection, record.name if record else None, None, request)
        self._dispatcher.wake()
        return started

    def get(self, id: str, *, wait: float = 0) -> Operation:
        """Once it has ended, or `wait` seconds have passed."""

        def read() -> Operation:
            with self._database.reading() as connection:
                return operations.read(connection, id)

        return awaited(self._dispatcher, read, wait)

    def recent(self) -> list[Operation]:
        with self._database.reading() as connection:
            return operations.recent(connection)

    def cancel(self, id: str) -> Operation:
        with self._database.writing() as connection:
            operation = operations.cancel(connection, id)
        self._dispatcher.wake()
        return operation

    def resume(self, id: str) -> Operation:
        with self._database.writing() as connection:
            operation = operations.resume(connection, id)
        self._dispatcher.wake()
        return operation
