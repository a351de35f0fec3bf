"""The core commands, run in this process as a shell would run them."""

import json
import math
import shlex
from types import SimpleNamespace

import pytest
from typer.testing import CliRunner

from plait.cli import output
from plait.cli.app import app
from plait_core.errors import InvalidInput


@pytest.fixture
def plait(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PLAIT_DATA_DIR", "data")

    def run(line, status=0):
        result = CliRunner().invoke(app, shlex.split(line), catch_exceptions=False)
        assert result.exit_code == status, result.output
        return json.loads(result.stdout) if "--json" in line else result

    return run


def write_lines(path, *rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join((row if isinstance(row, str) else json.dumps(row)) + "\n" for row in rows))


def hit_ids(plait, arguments):
    return [hit["id"] for hit in plait(f"search {arguments} --json")["hits"]]


def test_ingest_search_access_and_delete(plait, tmp_path):
    write_lines(tmp_path / "notes" / "bonus.md", "# Bonus", "", "The bonus is paid in March.")
    write_lines(tmp_path / "more.jsonl", {"_id": "pool", "text": "The bonus pool.", "metadata": {"year": 2024}})
    assert plait("ingest notes --allow group:hr --json")["added"] == 1
    assert "readable by the owner alone" in plait("ingest more.jsonl").stderr
    assert sorted(hit_ids(plait, "bonus")) == ["notes/bonus.md", "pool"]
    assert hit_ids(plait, "bonus --as group:hr") == ["notes/bonus.md"]
    assert hit_ids(plait, "bonus --as user:x") == []

    plait("access pool --allow everyone --deny group:hr")
    assert plait("access pool --json") == {"id": "pool", "allow": ["everyone"], "deny": ["group:hr"], "require": []}
    assert hit_ids(plait, "bonus --as user:x") == ["pool"]
    assert hit_ids(plait, "bonus --as group:hr") == ["notes/bonus.md"]
    plait("access pool --clear-deny")
    assert hit_ids(plait, """bonus --as group:hr --filter '{"year": {"$gte": 2024}}'""") == ["pool"]

    again = plait("ingest notes more.jsonl --json")
    assert (again["unchanged"], again["embedded"]) == (2, 0)
    assert plait("""delete --filter '{"year": 2024}' --json""")["deleted"] == 1
    assert "nothing: There is no such document" in plait("delete notes/bonus.md nothing", status=1).stderr
    status = plait("status --json")
    assert (status["documents"], status["passages"], status["pending"]) == (0, 0, 0)


def test_a_bad_line_is_named_and_costs_no_other(plait, tmp_path):
    rows = [
        {"id": "a", "text": "one"},
        '{"id": "b", ',
        {"id": "c", "text": "x", "alow": []},
        {"id": "d", "text": "two"},
    ]
    write_lines(tmp_path / "docs.jsonl", *rows)
    result = plait("ingest docs.jsonl", status=1)
    assert "docs.jsonl:2: Broken JSON" in result.stderr
    assert "docs.jsonl:3: The document has no field 'alow'. Did you mean 'allow'?" in result.stderr
    assert result.stdout.startswith("2 added, 2 failed")


@pytest.mark.parametrize(
    ("line", "status", "says"),
    [
        ("search ''", 2, "The query is empty"),
        ("search x --filter year=2024", 2, "not a JSON object"),
        ("""search x --filter '{"year": {"gte": 1}}'""", 2, "'gte' is not an operator"),
        ("search x --mode fuzzy", 2, "hybrid"),
        ("search x --data elsewhere", 1, "There is no Plait data in"),
        ("--data elsewhere status", 1, "There is no Plait data in"),
        ("search x -c other", 1, "There is no collection 'other'"),
        ("delete", 2, "give either ids or a filter"),
        ("delete --filter {}", 2, "would delete every document"),
        ("access nothing --allow x", 1, "There is no document 'nothing'"),
        ("ingest nowhere", 2, "nowhere"),
        ("ingest a.jsonl -c new --model ./nowhere", 1, "There is no model folder"),
        ("eval .", 2, "queries.jsonl is missing"),
    ],
)
def test_a_wrong_call_says_why(plait, tmp_path, line, status, says):
    write_lines(tmp_path / "a.jsonl", {"id": "a", "text": "one"})
    plait("ingest a.jsonl")
    assert says in plait(line, status).stderr
    assert not (tmp_path / "elsewhere").exists()


@pytest.mark.parametrize(
    ("line", "says"),
    [
        *(
            (f"{name} {flag} x", f"{flag} does not apply")
            for name in ("serve", "worker")
            for flag in ("--url", "--key", "--collection")
        ),
        *(
            (f"{name} -c x", "--collection does not apply")
            for name in ("backup f", "restore f --overwrite", "login", "doctor", "keys list", "keys revoke 1")
        ),
        *((f"operations {name} -c x", "--collection does not apply") for name in ("list", "cancel 1", "resume 1")),
        ("restore f --check --url x", "--url does not apply"),
        ("--data x restore f --check", "--data does not apply"),
        ("status --key x", "--key is for a server"),
        ("status --data data --url x", "two places"),
        ("--data x status --url x", "two places"),
    ],
)
def test_an_option_that_would_be_ignored_is_refused(plait, tmp_path, monkeypatch, line, says):
    monkeypatch.setattr("plait_serve.http.server.listen", lambda *_: pytest.fail("It began to serve."))
    assert says in plait(line, status=2).stderr
    assert not list(tmp_path.iterdir())


def test_help_offers_no_option_that_is_refused(plait):
    assert "--url" not in plait("serve --help").stdout
    assert "--url" in plait("search --help").stdout


def test_variables_meant_for_other_commands_stop_no_service(plait, monkeypatch):
    def begin(*_, **__):
        raise InvalidInput("It began.")

    monkeypatch.delenv("PLAIT_DATA_DIR")
    for name in ("PLAIT_URL", "PLAIT_KEY", "PLAIT_COLLECTION"):
        monkeypatch.setenv(name, "other")
    monkeypatch.setattr("signal.signal", lambda *_: None)
    for module in ("serving", "operating"):
        monkeypatch.setattr(f"plait.cli.{module}.log_as_service", begin)
    for name in ("serve", "worker"):
        assert "It began." in plait(name, status=2).stderr


def test_a_typed_place_wins_over_a_variable(plait, monkeypatch):
    monkeypatch.setenv("PLAIT_URL", "no-url")
    assert "There is no Plait data in" in plait("status", status=1).stderr
    assert "URL" in plait("status --url no-url --key x", status=2).stderr
    monkeypatch.delenv("PLAIT_DATA_DIR")
    for line in ("status --data here", "--data here status"):
        assert "There is no Plait data in" in plait(line, status=1).stderr


def test_similar_pages_and_looks_at_another_date(plait, tmp_path):
    rows = [{"id": name, "text": f"Leave for {name}."} for name in ("parents", "carers", "students")]
    write_lines(tmp_path / "a.jsonl", *rows, {"id": "later", "text": "Leave for all.", "valid_from": "2200-01-01"})
    plait("ingest a.jsonl")

    def like(options):
        return [hit["id"] for hit in plait(f"similar parents {options} --json")["hits"]]

    first, second = like("")
    assert like("--offset 1") == [second]
    assert plait("similar parents --offset 1").stdout.startswith("2. ")
    assert set(like("--as-of 2201-01-01")) == {first, second, "later"}


def test_progress_lines_give_news_and_the_time_left_in_each_stage(monkeypatch, capsys):
    moments = iter([0, 1, 11, 20, 30, 31, 41])
    monkeypatch.setattr(output, "time", SimpleNamespace(monotonic=lambda: next(moments)))
    with output.stages("") as show:
        for step in [("a", 50, 100), ("a", 60, 100), ("a", 60, 100), ("b", 0, 0), ("c", 0, 4), ("c", 2, 4)]:
            show(*step)
    lines = capsys.readouterr().err.splitlines()
    assert lines == ["a: 60 of 100, about 0:00:40 left", "b", "c: 2 of 4, about 0:00:10 left"]


def test_a_bar_shows_each_stage_as_plain_text(monkeypatch, capsys):
    monkeypatch.setattr("sys.stderr.isatty", lambda: True)
    for name, value in {"FORCE_COLOR": "1", "TERM": "xterm", "COLUMNS": "100"}.items():
        monkeypatch.setenv(name, value)
    with output.stages("first") as show:
        show("first", 1, 2)
        show("[bold]second\x07", 0, 0)
    drawn = capsys.readouterr().err
    assert "first" in drawn and "[bold]second" in drawn and "\x07" not in drawn


def test_a_bad_setting_is_named(plait, monkeypatch):
    monkeypatch.setenv("PLAIT_RRF_K", "-1")
    assert "PLAIT_RRF_K" in plait("status", status=2).stderr


def test_documents_cannot_drive_the_terminal(plait, tmp_path):
    text = "[bold]word[/bold] \x1b[2J\x9b\u202e\x07"
    write_lines(tmp_path / "a.jsonl", {"id": "a", "title": text, "text": text})
    plait("ingest a.jsonl")
    shown = plait("search word --explain").stdout
    assert shown.count("[bold]word[/bold]") == 2
    assert not set(shown) & set("\x1b\x9b\u202e\x07")
    assert plait("search word --json")["hits"][0]["text"] == text
    assert plait("search word --offset 5").stdout == "No hits.\n"


@pytest.mark.parametrize("qrels", ["query-id\tcorpus-id\tscore\nq1\tb\t1\nq2\ta\t1\n", "q1,b,1\r\n\r\nq2,a,1.0\r\n"])
def test_eval_gives_the_textbook_figures(plait, tmp_path, qrels):
    corpus = [{"_id": "a", "text": "pump pump pump"}, {"_id": "b", "text": "pump and other words"}]
    write_lines(tmp_path / "set" / "corpus.jsonl", *corpus)
    queries = {"q1": "pump", "q2": "absent", "unjudged": "pump"}
    write_lines(tmp_path / "set" / "queries.jsonl", *({"_id": name, "text": text} for name, text in queries.items()))
    write_lines(tmp_path / "set" / "qrels" / "test.tsv", qrels)
    assert "error: k is 5,000" in plait("eval set -k 5000", status=2).stderr
    result = plait("eval set -k 2 --json")
    # By keywords, q1 finds its document second and q2 finds nothing.
    expected = {"recall": 1 / 2, "precision": 1 / 4, "mrr": 1 / 4, "map": 1 / 4, "ndcg": 1 / math.log2(3) / 2}
    keyword = result["modes"]["keyword"]
    assert {name: keyword[name] for name in expected} == pytest.approx(expected)
    assert (result["queries"], list(result["modes"])) == (2, ["keyword", "dense", "hybrid"])
    assert result["modes"]["dense"]["recall"] == 1
    assert not (tmp_path / "data").exists()
