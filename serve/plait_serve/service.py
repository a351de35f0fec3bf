"""Every operation on a collection, with the engines behind it. The Python API and the HTTP routes call this."""

from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from contextlib import suppress
from typing import TypeVar

from plait_core.access import OWNER, AccessChange, Owner, Reader
from plait_core.catalog import jobs, queue, reads
from plait_core.catalog.checking import Viewpoint
from plait_core.catalog.collections import CollectionRecord, read_collection, start_first_generation
from plait_core.catalog.matching import ids_that_may_match
from plait_core.catalog.records import language_of
from plait_core.catalog.writes import Write, writing
from plait_core.dispatch import Dispatcher, awaited
from plait_core.documents import Document
from plait_core.errors import (
    BacklogFull,
    InvalidFilter,
    InvalidInput,
    LimitExceeded,
    ModelMismatch,
    NotFound,
    Unavailable,
)
from plait_core.filters import parse_filter
from plait_core.models.cache import canonical_name, export_of
from plait_core.models.choice import choose_model, language_warnings
from plait_core.ranking import plan_of
from plait_core.reports import Page, Problem, Report, Status, StoredDocument
from plait_core.requests import (
    AccessRequest,
    ContextRequest,
    DeleteRequest,
    GetRequest,
    ListRequest,
    SearchRequest,
)
from plait_core.store import Generation, Store, recipe_for
from plait_serve.assembly import context_of
from plait_serve.calls.base import Answer, Call
from plait_serve.results import Context, SearchResult
from plait_serve.search import check_reader, search, viewpoint_of
from plait_serve.sight import Sight
from plait_serve.tallies import SearchTallies
from plait_serve.witness import Witness

_WRITES_BETWEEN_COUNTS = 20_000  # A refill or a repair queues many documents under one revision.
Seen = TypeVar("Seen")


class CollectionService:
    """A `tenant` of None, where one is allowed, means every tenant."""

    def __init__(
        self,
        store: Store,
        collection: CollectionRecord,
        dispatcher: Dispatcher,
        pool: Executor,
        witness: Witness,
        tallies: SearchTallies,
    ) -> None:
        self.store = store
        self._settings = store.settings
        self._dispatcher = dispatcher
        self.pool = pool
        self.witness = witness
        self._tallies = tallies
        self._collection = collection
        self._cached: tuple[object, CollectionRecord] = (None, collection)
        self._room_in_queue = (0, 0)
        # With a catalog of its own, this process makes every write, and so knows every change.
        self._shared = store.settings.database_url is not None

    def current(self) -> tuple[CollectionRecord, Generation | None]:
        (read_after, collection), commit = self._cached, self.store.database.last_commit
        if self._shared or read_after is not commit:
            with self.store.database.reading() as connection:
                collection = read_collection(connection, collection.id)
            self._cached = (commit, collection)
        return collection, self.store.live_generation(collection)

    @property
    def id(self) -> int:
        return self._collection.id

    def exists(self) -> bool:
        """Another process may have deleted the collection."""
        try:
            self.current()
        except NotFound:
            return False
        return True

    def use_model(self, model: str) -> None:
        """Make this the model of a new collection, or refuse if the collection has another."""
        generation = self.current()[1] or self._start(model)
        built = generation.record.recipe.model
        if canonical_name(model) != built.name and not built.agrees_with(
            export_of(model, self._settings).spec.pinned_vectors
        ):
            raise ModelMismatch(
                f"Collection {self._collection.name!r} was built with {built.name}, not {model}.",
                value=model,
                hint="Name no model to keep it, or change it with: plait reindex --model MODEL",
            )

    def _start(self, model: str) -> Generation:
        recipe = recipe_for(model, self._settings)
        generation = self.store.generation(start_first_generation(self.store.database, self._collection.id, recipe))
        with suppress(Unavailable):  # Then the first worker does it.
            generation.prepare()
        return generation

    def add(self, documents: Sequence[Document], job: str | None = None, tenant: str | None = None) -> Report:
        """Commit documents. `job` continues an earlier write's job, and `tenant` is the one that may see it."""
        accepted, failures, notes = [], [], []
        for document in documents:
            try:
                self._check_limits(document)
                accepted.append(document)
            except InvalidInput as error:
                failures.append(Problem(document.id, error.code, str(error)))
        detected = [language_of(document) for document in accepted]
        languages = Counter(filter(None, detected))
        collection, generation = self.current()
        if generation:
            self._check_backlog(generation, collection.revision)
        elif accepted:
            model, note = choose_model(languages)
            generation = self._start(self._settings.model or model)
            if not self._settings.model and generation.record.recipe.model.name == model:
                notes.append(note)
        if generation:
            notes += language_warnings(generation.record.recipe.model.name, languages, self._collection.name)
        report = self._write(job, tenant, lambda write: write.add(accepted, detected))
        report.failures += failures
        report.notes += notes
        return report

    def _check_limits(self, change: AccessChange) -> None:
        LimitExceeded.check(
            "The number of principals",
            change.principal_count,
            self._settings.max_principals,
            "max_principals",
        )
        if isinstance(change, Document):
            LimitExceeded.check("The text's length", len(change.text), self._settings.max_file_bytes, "max_file_bytes")

    def _check_backlog(self, generation: Generation, revision: int) -> None:
        """Counting reads the whole queue. Each write takes a revision, which tells when the room could be gone."""
        counted_for, full_at = self._room_in_queue
        if counted_for == generation.record.id and revision < full_at:
            return
        with self.store.database.reading() as connection:
            room = queue.room_below(connection, generation.record.id, self._settings.max_backlog)
        if room <= 0:
            raise BacklogFull(
                f"{self._settings.max_backlog:,} documents are waiting to be indexed, which is the limit.",
                hint="Send these again later, add workers, or raise PLAIT_MAX_BACKLOG.",
            )
        self._room_in_queue = (generation.record.id, revision + min(room, _WRITES_BETWEEN_COUNTS))

    def set_access(self, tenant: str, request: AccessRequest) -> Report:
        self._check_limits(request)
        return self._write(None, tenant, lambda write: write.set_access(tenant, request))

    def delete(self, tenant: str, request: DeleteRequest) -> Report:
        predicate = parse_filter(request.filter, self._settings)
        if request.filter is not None and predicate is True:
            hint = "To delete everything, delete the collection."
            raise InvalidFilter(
                "This filter has no condition, so it would delete every document.",
                value=request.filter,
                hint=hint,
            )
        matching: set[str] = set()
        if request.filter is not None:
            with self.store.database.reading() as connection:
                matching = ids_that_may_match(connection, self.id, tenant, request, predicate)
        return self._write(None, tenant, lambda write: write.delete(tenant, request, predicate, matching))

    def retry(self, tenant: str | None, prefix: str = "") -> Report:
        """A job for all that is not yet indexed, with new attempts for the documents that failed."""
        return self._write(None, tenant, lambda write: write.resume(tenant, prefix))

    def _write(self, job: str | None, tenant: str | None, change: Callable[[Write], None]) -> Report:
        """The report has the job's counts so far, and the failures and notes of this call alone."""
        with writing(self.store.database, self._collection.id, job, tenant) as (write, job):
            change(write)
        self._dispatcher.wake()
        report = self.job(job, tenant)
        report.failures, report.notes = write.failures, write.notes
        return report

    def job(self, job: str, tenant: str | None = None, *, wait: float = 0) -> Report:
        """A job's progress, once it is done or `wait` seconds have passed."""

        def read() -> Report:
            collection, _ = self.current()
            with self.store.database.reading() as connection:
                return jobs.report(connection, collection.id, collection.generation_id, job, tenant)

        return awaited(self._dispatcher, read, wait)

    def get(self, reader: Reader, request: GetRequest) -> StoredDocument | None:
        check_reader(reader, self._settings)
        _, generation = self.current()
        with self.store.database.reading() as connection:
            document = reads.get_document(connection, generation.record, reader, request) if generation else None
        self.witness.fetched(reader, document)
        return document

    def list(self, reader: Reader, request: ListRequest) -> Page:
        check_reader(reader, self._settings)
        if not isinstance(reader, Owner) and (request.sources is not None or request.sync_root is not None):
            raise InvalidInput("Only the owner can list by source.", hint="Leave the source out.")
        predicate = parse_filter(request.filter, self._settings)
        _, generation = self.current()
        with self.store.database.reading() as connection:
            page = (
                reads.list_documents(connection, generation.record, reader, request, predicate)
                if generation
                else Page([], None)
            )
        self.witness.listed(reader, request, page)
        return page

    def call(self, reader: Reader, request: Call[Answer]) -> Answer:
        check_reader(reader, self._settings)
        return request.run(self, reader)

    def looking(
        self, view: Viewpoint, look: Callable[[Sight, CollectionRecord], Seen]
    ) -> tuple[Seen, Generation] | None:
        """What `look` finds in the live generation, or None if the collection has none yet."""
        self.store.note_demand()
        collection, generation = self.current()
        while generation is not None:
            seen = look(Sight.of(self.store, generation, collection.traits, view), collection)
            searched, (collection, generation) = generation, self.current()
            if generation is searched:  # Else it may have been dropped meanwhile.
                return seen, generation
        return None

    def _search(self, reader: Reader, request: SearchRequest) -> tuple[SearchResult, Generation | None]:
        def look(sight: Sight, collection: CollectionRecord) -> SearchResult:
            return search(sight, request, plan_of(self._settings, collection.ranking, request), self.pool)

        found = self.looking(viewpoint_of(request, reader, self._settings), look)
        return found or (SearchResult([], weak=True, degraded=[]), None)

    def _counted_search(self, reader: Reader, request: SearchRequest) -> tuple[SearchResult, Generation | None]:
        try:
            result, generation = self._search(reader, request)
        except Exception as error:
            self._tallies.raised(request.mode, error)
            raise
        self._tallies.answered(request.mode, result)
        if not request.explain:
            result.timings = None
        return result, generation

    def search(self, reader: Reader, request: SearchRequest) -> SearchResult:
        result, generation = self._counted_search(reader, request)
        result.search_id = self.witness.searched(reader, request, generation, result)
        return result

    def context(self, reader: Reader, request: ContextRequest) -> Context:
        result, generation = self._counted_search(reader, request)
        context = context_of(
            result,
            request.max_tokens,
            lambda text: len(generation.encoder.token_starts(text)) if generation else 0,
        )
        context.search_id = self.witness.searched(reader, request, generation, context)
        return context

    def unrecorded_search(self, reader: Reader, request: SearchRequest) -> SearchResult:
        """For hits that nobody is shown."""
        return self._search(reader, request)[0]

    def warm(self) -> None:
        """Load the model and the indexes."""
        self.unrecorded_search(OWNER, SearchRequest(query="warm up"))

    def status(self, tenant: str | None = None, prefix: str = "") -> Status:
        collection, generation = self.current()
        with self.store.database.reading() as connection:
            status = reads.read_status(
                connection, collection, generation.record if generation else None, tenant, prefix
            )
        status.notes.extend(language_warnings(status.model or "", status.languages, collection.name))
        return status
