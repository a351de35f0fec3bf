"""The catalog on a real PostgreSQL."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
import sqlalchemy as sql

import plait
from plait_core.catalog.collections import all_collections, create_collection
from plait_core.catalog.database import Database
from plait_core.catalog.schema import collections
from plait_core.errors import EngineError, Unavailable
from plait_core.settings import Settings
from tests.faults import stalled, store_of
from tests.services import own_database

pytestmark = pytest.mark.servers
HR = plait.Caller(["group:hr"])


@pytest.fixture
def catalog(postgres):
    with own_database(postgres) as overrides:
        yield overrides


@pytest.fixture
def database(catalog):
    with closing(Database(Settings(**catalog))) as opened:
        yield opened


def names(database):
    return [collection.name for collection in all_collections(database)]


def test_add_search_revoke_and_delete(tmp_path, server_settings):
    with plait.open(tmp_path, **server_settings) as docs:

        def found():
            return sorted(hit.id for hit in docs.search("bonus", caller=HR).hits)

        texts = {"a": "The bonus is paid in March.", "b": "A bonus\0 of 100% %s :name", "c": "No bonus for interns."}
        report = docs.add({"id": id, "text": text, "allow": ["group:hr"]} for id, text in texts.items())
        assert (report.added, report.indexed, report.failures, found()) == (3, 3, [], ["a", "b", "c"])
        assert docs.set_access("a", allow=["group:legal"]).pending == 0
        assert docs.delete(["b"]).deleted == 1
        assert (found(), docs.status().passages) == (["c"], 2)


@pytest.mark.parametrize("last_step", ["SELECT 1 / 0", "SELECT 1"])
def test_a_failed_write_is_rolled_back(database, last_step):
    create_collection(database, "kept")
    with pytest.raises((EngineError, KeyError)), database.writing() as connection:
        connection.execute(collections.update().values(name="lost"))
        connection.exec_driver_sql(last_step)
        raise KeyError
    create_collection(database, "later")  # Its commit must not carry the failed write with it.
    assert names(database) == ["kept", "later"]


def test_processes_that_start_together_migrate_once(catalog):
    def start(number):
        with closing(Database(Settings(**catalog))) as database:
            return create_collection(database, "shared").id

    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(start, range(4))) == {1}


def test_the_first_call_after_a_restart_succeeds(database, postgres):
    create_collection(database, "kept")
    postgres.restart()
    assert names(database) == ["kept"]


def test_a_wrong_password_is_not_repeated(catalog):
    url = sql.make_url(catalog["database_url"]).set(password="hunter2")
    with pytest.raises(Unavailable, match="password authentication failed") as caught:
        Database(Settings(database_url=url.render_as_string(hide_password=False)))
    assert "hunter2" not in str(caught.value)


def test_the_planner_soon_knows_of_a_new_collection(tmp_path, server_settings):
    """Or it would read all of the collection to find each row, until autovacuum came by."""
    with stalled(), plait.open(tmp_path, **server_settings) as docs:
        database = store_of(docs).database
        with database.reading() as connection:
            connection.exec_driver_sql("ALTER TABLE documents SET (autovacuum_enabled = false)")
        notes = [{"id": f"note-{number}", "text": "A note."} for number in range(1501)]
        docs.add(notes[:-1], wait=False)
        database.statistics_due.clear()
        docs.add(notes[-1:], wait=False)
        with database.reading() as connection:
            plan = connection.scalar(sql.text("EXPLAIN (FORMAT JSON) SELECT 1 FROM documents WHERE collection_id = 1"))
    assert 500 <= plan[0]["Plan"]["Plan Rows"] <= 3000
