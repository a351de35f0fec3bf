"""Connections and transactions, on SQLite or PostgreSQL."""

import select
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import Any

import sqlalchemy as sql
from sqlalchemy import Connection, exc

from plait_core.catalog.schema import FORMAT
from plait_core.disk import DiskFull
from plait_core.errors import Conflict, EngineError, InvalidSettings, Unavailable
from plait_core.settings import Settings

CATALOG_FILE = "catalog.sqlite"
MIGRATIONS = Path(__file__).with_name("migrations")
_MIGRATION_LOCK = int.from_bytes(b"plait")
# Without these, a server whose host has vanished holds a call for a quarter of an hour or more.
_POSTGRES_TIMEOUTS = {
    "connect_timeout": "5",
    "keepalives_idle": "10",
    "keepalives_interval": "5",
    "keepalives_count": "4",
    "tcp_user_timeout": "30000",
}
# Writers take turns, so one that is frozen or cut off in mid-transaction would stop all the others.
_POSTGRES_BEGIN = "BEGIN; SET LOCAL idle_in_transaction_session_timeout = '5min'"
_POSTGRES_SNAPSHOT = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"
_DISK_FULL = ("SQLITE_FULL", "SQLITE_IOERR_SHMSIZE", "53100")


def catalog_url(settings: Settings) -> sql.URL:
    if settings.database_url is None:
        return sql.URL.create("sqlite", database=str(settings.data_dir / CATALOG_FILE))
    try:
        url = sql.make_url(settings.database_url.get_secret_value())
    except (exc.ArgumentError, ValueError):
        url = sql.URL.create("unreadable")
    # The rest of a password with a bare @ would pass for the host, which messages name.
    if url.get_backend_name() in ("postgres", "postgresql") and "@" not in f"{url.host}{url.database}":
        return url.set(drivername="postgresql+psycopg", query={**_POSTGRES_TIMEOUTS, **url.query})
    if url.get_backend_name() == "sqlite" and url.database not in (None, "", ":memory:"):
        return url
    raise InvalidSettings(
        "PLAIT_DATABASE_URL names neither PostgreSQL nor a SQLite file.",
        hint="Write it as postgresql://user:password@host/database, with any @ in the password as %40.",
    )


def _untouched(url: sql.URL) -> sql.URL:
    """Even a reader leaves SQLite's journal files behind, unless it is told that nobody writes."""
    file = Path(url.database or "").resolve()
    mode = {"mode": "ro"} if Path(f"{file}-wal").exists() else {"mode": "ro", "immutable": "1"}
    return url.set(database=file.as_uri(), query={"uri": "true", **mode})


def _refuse_if_closed(connection: Any, *_: object) -> None:
    """An idle connection has something to read only if the server has left. Unlike a ping, this costs no trip."""
    poller = select.poll()
    poller.register(connection.fileno(), select.POLLIN)
    if poller.poll(0):
        raise exc.InvalidatePoolError


def _tune_sqlite(connection: Any, _: object) -> None:
    for pragma in ("busy_timeout=60000", "page_size=16384", "journal_mode=WAL", "synchronous=FULL"):
        connection.execute(f"PRAGMA {pragma}")
    connection.execute("PRAGMA journal_size_limit=67108864")
    # Only reads go through the map, so a full disk is still an error and not a signal.
    connection.execute("PRAGMA mmap_size=268435456")


class Database:
    def __init__(self, settings: Settings, *, inspecting: bool = False) -> None:
        """With `inspecting`, nothing is created or migrated."""
        url = catalog_url(settings)
        self.last_commit = object()
        """Another object after each transaction, so that a process that makes all writes can cache reads."""
        self.statistics_due: dict[tuple[int, int | None], float] = {}
        """For `refresh_statistics`."""
        self.is_sqlite = url.get_backend_name() == "sqlite"
        if inspecting and self.is_sqlite:
            url = _untouched(url)
        elif settings.database_url is None:
            settings.data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        try:
            # Every read is one statement and needs no transaction. Writes begin theirs by hand.
            self._engine = sql.create_engine(
                url,
                isolation_level="AUTOCOMMIT",
                hide_parameters=True,
                pool_size=16,
                max_overflow=16,
                pool_use_lifo=True,  # The connection used last has the warmest cache.
            )
        except ImportError:
            hint = "Install Plait with its `servers` extra, from its folder or git URL."
            raise InvalidSettings("The PostgreSQL driver is missing.", hint=hint) from None
        # SQLite's own wait for a writer polls, which is slower than a lock.
        self._turn: AbstractContextManager[object] = threading.Lock() if self.is_sqlite else nullcontext()
        if not self.is_sqlite and hasattr(select, "poll"):
            sql.event.listen(self._engine, "checkout", _refuse_if_closed)
        if inspecting:
            return
        if self.is_sqlite:
            sql.event.listen(self._engine, "connect", _tune_sqlite)
        self._migrate()

    @contextmanager
    def reading(self) -> Iterator[Connection]:
        try:
            with self._engine.connect() as connection:
                yield connection
        except (exc.OperationalError, exc.InterfaceError, exc.TimeoutError) as error:
            cause = getattr(error, "orig", None)
            if getattr(cause, "sqlite_errorname" if self.is_sqlite else "sqlstate", None) in _DISK_FULL:
                hint = "Make room. Nothing that was acknowledged is lost, and indexing goes on by itself."
                raise DiskFull("The catalog's disk is full.", hint=hint) from error
            hint = "Check the data folder's disk." if self.is_sqlite else "Check PLAIT_DATABASE_URL and its server."
            raise Unavailable(f"The catalog cannot be used: {_reason(error)}.", hint=hint) from error
        except exc.DatabaseError as error:
            raise EngineError(f"The catalog failed: {_reason(error)}.") from error

    @contextmanager
    def writing(self) -> Iterator[Connection]:
        """A transaction. On an error, giving the connection back rolls it back."""
        with self._turn, self.reading() as connection:
            connection.exec_driver_sql("BEGIN IMMEDIATE" if self.is_sqlite else _POSTGRES_BEGIN)
            yield connection
            connection.exec_driver_sql("COMMIT")
            self.last_commit = object()

    @contextmanager
    def snapshot(self) -> Iterator[Connection]:
        """Every read sees the same moment, and no writer waits."""
        with self.reading() as connection:
            connection.exec_driver_sql("BEGIN" if self.is_sqlite else _POSTGRES_SNAPSHOT)
            yield connection

    def describe(self) -> str:
        with self.reading() as connection:
            version = ".".join(map(str, connection.dialect.server_version_info or ()))
        return f"{'SQLite' if self.is_sqlite else 'PostgreSQL'} {version}"

    def stored_format(self) -> str | None:
        """None for an empty database. One from a later Plait is refused."""
        with self.reading() as connection:
            stored = None
            if sql.inspect(connection).has_table("alembic_version"):
                stored = connection.scalar(sql.text("SELECT version_num FROM alembic_version"))
        if stored and stored > FORMAT:
            raise Conflict(
                f"This data has format {stored}, and this Plait reads up to {FORMAT}.",
                value=stored,
                hint="Upgrade Plait.",
            )
        return stored

    def _migrate(self) -> None:
        if self.stored_format() == FORMAT:
            return
        with self.writing() as connection:
            if not self.is_sqlite:
                connection.execute(sql.select(sql.func.pg_advisory_xact_lock(_MIGRATION_LOCK)))
            migrate(connection)

    def close(self) -> None:
        self._engine.dispose()


_alembic_in_use = threading.Lock()  # Alembic keeps the running migration in module globals.


def migrate(connection: Connection, format: str = "head") -> None:
    from alembic import command, config  # Slow to import, and rarely needed.

    alembic = config.Config(attributes={"connection": connection})
    alembic.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
    with _alembic_in_use:
        command.upgrade(alembic, format)


def _reason(error: exc.SQLAlchemyError) -> str:
    return str(getattr(error, "orig", error)).split("\n")[0].rstrip(".")
