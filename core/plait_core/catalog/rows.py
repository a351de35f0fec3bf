"""Reading and writing many rows at once, in the way that suits each database."""

import sqlite3
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache, cached_property
from itertools import islice
from operator import itemgetter
from typing import Any, TypeVar, cast

import orjson
import sqlalchemy as sql
from pydantic_core import from_json
from sqlalchemy import Connection, exc
from sqlalchemy.dialects import sqlite

_VALUES_PER_STATEMENT = 5000
_ROWS_PER_FETCH = 64
_BYTES_PER_STATEMENT = 8_000_000

T = TypeVar("T")


def batched(items: Iterable[T], size: int = _VALUES_PER_STATEMENT) -> Iterator[list[T]]:
    iterator = iter(items)
    while batch := list(islice(iterator, size)):
        yield batch


def streamed(connection: Connection, query: sql.Executable) -> sql.CursorResult[*tuple[Any, ...]]:
    """Rows a few at a time, inside a transaction. Use it in a `with`, since an open cursor keeps its snapshot."""
    return connection.execute(query, execution_options={"yield_per": _ROWS_PER_FETCH})


def fetch(connection: Connection, query: sql.Select[*tuple[Any, ...]]) -> Sequence[Sequence[Any]]:
    """Many rows of text and whole numbers, in any order.

    SQLite's driver gives up the GIL for each row, and winning it back costs more than the row. So all come as one.
    """
    if connection.dialect.name == "sqlite":
        as_one = sql.select(sql.func.json_group_array(sql.func.json_array(*query.subquery().c)))
        with suppress(exc.DataError):  # A value may have a gigabyte at most.
            return cast(list[list[Any]], from_json(connection.execute(as_one).scalar_one()))
    return connection.execute(query).all()


def as_dicts(connection: Connection, query: sql.Select[*tuple[Any, ...]]) -> list[dict[str, Any]]:
    """The same rows as `fetch`."""
    names = query.selected_columns.keys()
    return [dict(zip(names, row, strict=False)) for row in fetch(connection, query)]


class Lookup:
    """A query for the rows with some `keys`, which every search makes. SQLAlchemy would take a third of its time."""

    def __init__(self, query: sql.Select[*tuple[Any, ...]], key: sql.Column[int]) -> None:
        self._query = query.where(key.in_(sql.bindparam("keys", expanding=True)))
        self._by_json = query.where(
            key.in_(sql.select(sql.func.json_each(sql.bindparam("keys")).table_valued("value")))
        )

    @cached_property
    def _sqlite_text(self) -> str:
        return str(self._by_json.compile(dialect=sqlite.dialect(paramstyle="named")))

    def rows(self, connection: Connection, keys: Sequence[int], **values: int) -> Sequence[Sequence[Any]]:
        if isinstance(driver := connection.connection.driver_connection, sqlite3.Connection):
            with suppress(sqlite3.Error):  # Asked again, it fails in the usual way.
                return driver.execute(self._sqlite_text, {**values, "keys": orjson.dumps(keys).decode()}).fetchall()
        return connection.execute(self._query, {**values, "keys": keys}).all()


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
def _from_postgres_json(statement: sql.Insert) -> sql.Insert:
    """Takes its rows as one JSON array of objects."""
    table = statement.table
    given = sql.text(f"json_populate_recordset(NULL::{table.name}, CAST(:rows AS json))")
    return statement.from_select(table.c.keys(), sql.select(*map(sql.column, table.c.keys())).select_from(given))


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
            connection.execute(_from_postgres_json(statement), {"rows": some})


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
