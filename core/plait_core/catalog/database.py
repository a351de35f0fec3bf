"""Connections and transactions, on SQLite or PostgreSQL."""

import select
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache
from itertools import islice
from operator import itemgetter
from pathlib import Path
from typing import Any, TypeVar, cast

import orjson
import sqlalchemy as sql
from pydantic_core import from_json
from sqlalchemy import Connection, exc
from sqlalchemy.dialects import sqlite

from plait_core.catalog.schema import FORMAT
from plait_core.disk import DiskFull
from plait_core.errors import Conflict, EngineError, InvalidSettings, Unavailable
from plait_core.settings import Settings

CATALOG_FILE = "catalog.sqlite"
MIGRATIONS = Path(__file__).with_name("migrations")
_MIGRATION_LOCK = int.from_bytes(b"plait")
_VALUES_PER_STATEMENT = 5000
_ROWS_PER_FETCH = 64
_BYTES_PER_STATEMENT = 8_000_000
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

T = TypeVar("T")


def batched(items: Iterable[T], size: int = _VALUES_PER_STATEMENT) -> Iterator[list[T]]:
    iterator = iter(items)
    while batch := list(islice(iterator, size)):
        yield batch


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


def streamed(connection: Connection, query: sql.Executable) -> sql.CursorResult[*tuple[Any, ...]]:
    """Rows a few at a time, inside a transaction. Use it in a `with`, since an open cursor keeps its snapshot."""
    return connection.execute(query, execution_options={"yield_per": _ROWS_PER_FETCH})


def _reason(error: exc.SQLAlchemyError) -> str:
    return str(getattr(error, "orig", error)).split("\n")[0].rstrip(".")


def fetch(connection: Connection, query: sql.Select[*tuple[Any, ...]]) -> Sequence[Sequence[Any]]:
    """Many short rows of text and whole numbers, in any order.

    SQLite's driver gives up the GIL for each row, and winning it back costs more than the row. So all come as one.
    """
    if connection.dialect.name != "sqlite":
        return connection.execute(query).all()
    rows: list[list[Any]] = from_json(
        connection.execute(sql.select(sql.func.json_group_array(sql.func.json_array(*query.subquery().c)))).scalar_one()
    )
    return rows


def as_dicts(connection: Connection, query: sql.Select[*tuple[Any, ...]]) -> list[dict[str, Any]]:
    """The same rows as `fetch`."""
    names = query.selected_columns.keys()
    return [dict(zip(names, row, strict=False)) for row in fetch(connection, query)]


def listed(connection: Connection, values: Sequence[str]) -> sql.TableValuedAlias:
    """A table with the one column `value`. Unlike VALUES, its statement is compiled only once."""
    text = sql.literal(orjson.dumps(values).decode(), sql.Text)
    if connection.dialect.name == "sqlite":
        return sql.func.json_each(text).table_valued("value")
    return sql.func.json_array_elements_text(sql.cast(text, sql.JSON)).table_valued("value")


@cache
def _inserting(dialect: str, table: sql.Table, replacing: bool) -> sql.Insert:
    statement = getattr(sql.dialects, dialect).insert(table)
    if replacing:
        others = {column.name: statement.excluded[column.name] for column in table.c if not column.primary_key}
        statement = statement.on_conflict_do_update(index_elements=table.primary_key, set_=others)
    return cast(sql.Insert, statement)


@cache
def _as_sqlite_text(statement: sql.Insert) -> str:
    return str(statement.compile(dialect=sqlite.dialect()))


@cache
def _as_postgres_text(statement: sql.Insert) -> sql.TextClause:
    """Takes its rows as one JSON array of objects."""
    name = statement.table.name
    rows = sql.select(*map(sql.column, statement.table.c.keys()))
    rows = rows.select_from(sql.text(f"json_populate_recordset(NULL::{name}, CAST(:rows AS json))"))
    filled = statement.from_select(statement.table.c.keys(), rows)
    return sql.text(str(filled.compile(dialect=sql.dialects.postgresql.dialect(paramstyle="named"))))


def _json_arrays(rows: Iterable[Mapping[str, Any]]) -> Iterator[str]:
    encoded: list[bytes] = []
    size = 0
    for row in rows:
        # Bytes go in PostgreSQL's notation. The option is for SQLAlchemy's names of columns, a subclass of `str`.
        encoded.append(orjson.dumps(row, lambda value: f"\\x{value.hex()}", orjson.OPT_NON_STR_KEYS))
        if (size := size + len(encoded[-1])) >= _BYTES_PER_STATEMENT:
            yield (b"[%b]" % b",".join(encoded)).decode()
            encoded, size = [], 0
    if encoded:
        yield (b"[%b]" % b",".join(encoded)).decode()


def _insert_rows(connection: Connection, table: sql.Table, rows: Sequence[Mapping[str, Any]], replacing: bool) -> None:
    """SQLAlchemy and psycopg take longer over a row than the database does, so whole rows go past them."""
    if not rows:
        return
    names, statement = table.c.keys(), _inserting(connection.dialect.name, table, replacing)
    if len(names) == 1 or rows[0].keys() != set(names):
        connection.execute(statement, rows)
    elif connection.dialect.name == "sqlite":
        connection.exec_driver_sql(_as_sqlite_text(statement), list(map(itemgetter(*names), rows)))
    else:
        for some in _json_arrays(rows):
            connection.execute(_as_postgres_text(statement), {"rows": some})


def insert(connection: Connection, table: sql.Table, rows: Sequence[Mapping[str, Any]]) -> None:
    _insert_rows(connection, table, rows, replacing=False)


def upsert(connection: Connection, table: sql.Table, rows: Sequence[Mapping[str, Any]]) -> None:
    """Insert whole rows with distinct primary keys, replacing the stored ones that have the same."""
    _insert_rows(connection, table, rows, replacing=True)


@cache
def _inserting_json(dialect: str, table: sql.Table) -> sql.TextClause:
    rows, field = (
        ("json_each(:rows)", "json_extract(value, '$[{}]')")
        if dialect == "sqlite"
        else ("json_array_elements(CAST(:rows AS json))", "value->>{}")
    )
    values = (
        f"CAST({field.format(place)} AS bigint)" if isinstance(column.type, sql.Integer) else field.format(place)
        for place, column in enumerate(table.c)
    )
    return sql.text(
        f"INSERT INTO {table.name} ({', '.join(table.c.keys())}) SELECT {', '.join(values)} FROM {rows} "
        "WHERE true ON CONFLICT DO NOTHING"
    )


def insert_as_json(connection: Connection, table: sql.Table, rows: Sequence[Sequence[Any]]) -> None:
    """Like `insert_missing`, but the database takes the batch apart: row by row, Python would hold up searches.

    Values come in the order of the table's columns. A list is stored as its JSON.
    """
    if rows:
        batch = {"rows": orjson.dumps(rows, default=tuple).decode()}
        connection.execute(_inserting_json(connection.dialect.name, table), batch)


def insert_missing(connection: Connection, table: sql.Table, rows: Sequence[Mapping[str, Any]]) -> None:
    """A row that has the key of a stored one is left out."""
    if rows:
        statement = getattr(sql.dialects, connection.dialect.name).insert(table)
        connection.execute(statement.on_conflict_do_nothing(), rows)


def update(connection: Connection, table: sql.Table, rows: Sequence[Mapping[str, Any]]) -> None:
    """Set the given columns of the rows that have the given primary keys."""
    if not rows:
        return
    keys = table.primary_key.columns
    statement = table.update().where(*(column == sql.bindparam(f"old_{column.name}") for column in keys))
    renamed = [{f"old_{name}" if name in keys else name: value for name, value in row.items()} for row in rows]
    connection.execute(statement, renamed)
