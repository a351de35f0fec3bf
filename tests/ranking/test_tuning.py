"""`plait tune` and `plait ranking`, on a collection where only metadata tells the right answer."""

import random
from unittest.mock import patch

import pytest

from plait_core.store import Store
from tests.test_cli import hit_ids, plait, write_lines  # noqa: F401

TOPICS = ["leave", "travel", "laptops", "parking", "pensions", "salaries", "visitors", "passwords", "gifts", "courses"]
ASKED = ("{}", "rules on {}", "help with {}")


def write_set(folder, relevant, topics=TOPICS, asked=ASKED):
    corpus = [
        {"_id": f"{topic}{n}", "text": f"Rules on {topic}.", "metadata": {"authority": int(n == 2)}}
        for topic in topics
        for n in range(3)
    ]
    queries = {f"{topic}-{n}": (topic, form.format(topic)) for topic in topics for n, form in enumerate(asked)}
    write_lines(folder / "corpus.jsonl", *corpus)
    write_lines(folder / "queries.jsonl", *({"_id": name, "text": text} for name, (_, text) in queries.items()))
    write_lines(folder / "qrels/test.tsv", *(f"{name}\t{topic}{relevant()}\t1" for name, (topic, _) in queries.items()))


def test_a_signal_that_wins_on_held_out_queries_is_saved(plait, tmp_path):  # noqa: F811
    write_set(tmp_path / "set", lambda: 2)
    plait("ingest set/corpus.jsonl")
    plait("ranking collapse=false weights.rerank=3")
    tuning = plait("tune set --json")
    assert (tuning["ndcg"]["before"], tuning["ndcg"]["after"], tuning["saved"]) == (pytest.approx(0.5), 1, True)
    assert plait("ranking --json") == {"collapse": False, **tuning["options"]}
    assert hit_ids(plait, "parking -k 1") == ["parking2"]
    assert hit_ids(plait, "parking -k 1 -o weights.authority=0") == ["parking0"]
    assert plait("ranking --reset --json") == {}


@pytest.mark.slow
def test_noise_is_not_saved(plait, tmp_path):  # noqa: F811
    chance = random.Random(0)
    write_set(tmp_path / "set", lambda: chance.randrange(3))
    assert "Not saved" in plait("tune set").stdout
    assert (plait("status --json")["documents"], plait("ranking --json")) == (30, {})


def test_a_reranker_that_was_saved_as_auto_stays_so(plait, tmp_path):  # noqa: F811
    write_set(tmp_path / "set", lambda: 2)
    rows = [{"_id": f"{topic}{n}", "text": f"Rules on {topic} {'abc'[n]}."} for topic in TOPICS for n in (1, 2)]
    write_lines(tmp_path / "docs.jsonl", *rows)
    plait("ingest docs.jsonl")
    plait("ranking rerank=auto")
    with patch.object(Store, "reranker") as reranker:
        reranker().score = lambda query, texts, deadline: [float(text.endswith("c.")) for text in texts]
        assert plait("tune set --dry-run --json")["options"]["rerank"] == "auto"


def test_an_option_may_hold_spaces_and_must_be_one(plait, tmp_path):  # noqa: F811
    write_lines(tmp_path / "docs.jsonl", {"id": "leave", "text": "Annual leave is 25 days."})
    plait("ingest docs.jsonl")
    saved = plait("""ranking 'freshness_field=Last updated' 'synonyms=[["pto", "annual leave"]]' --json""")
    assert saved == {"freshness_field": "Last updated", "synonyms": [["pto", "annual leave"]]}
    assert "reset" in plait("ranking reset=true", 2).stderr


def test_too_few_judgments_or_unknown_ids_change_nothing(plait, tmp_path):  # noqa: F811
    write_set(tmp_path / "few", lambda: 2, TOPICS[:2])
    assert "needs 30 queries" in plait("tune few", 2).stderr
    write_set(tmp_path / "repeats", lambda: 2, asked=("{}", "{}?", " {}."))
    assert "has 10" in plait("tune repeats", 2).stderr
    write_set(tmp_path / "wrong", lambda: 7)
    assert "gifts7" in plait("tune wrong", 2).stderr
    assert not (tmp_path / "data").exists()

    write_set(tmp_path / "set", lambda: 2)
    plait("ingest few/corpus.jsonl")
    assert "Unknown ids" in plait("tune set", 2).stderr
    assert (plait("status --json")["documents"], plait("ranking --json")) == (6, {})


def test_a_synonym_file_is_saved_and_used(plait, tmp_path):  # noqa: F811
    write_lines(tmp_path / "docs.jsonl", {"id": "leave", "text": "Annual leave is 25 days."})
    write_lines(tmp_path / "synonyms.txt", "pto, annual leave")
    plait("ingest docs.jsonl")
    assert hit_ids(plait, "pto --mode keyword") == []
    assert "1 groups" in plait("ranking --synonyms synonyms.txt").stdout
    assert hit_ids(plait, "pto --mode keyword") == ["leave"]
