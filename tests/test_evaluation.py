import json
import shlex

import numpy as np
import pytest
from scipy import stats
from typer.testing import CliRunner

import plait
from plait.cli.app import app
from plait.significance import compare

ANIMALS = ("dog", "cat", "horse", "eagle", "shark", "bee", "frog", "snake", "whale", "rabbit")
HINTS = ("puppy", "kitten", "stallion", "falcon", "predatory fish", "honey", "toad", "cobra", "orca", "bunny")


def run(line, status=0):
    result = CliRunner().invoke(app, shlex.split(line), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return json.loads(result.stdout) if "--json" in line else result.output


def write_set(folder, judged):
    (folder / "qrels").mkdir(parents=True)
    queries = (json.dumps({"_id": f"q{n}", "text": text}) for n, (text, _) in enumerate(judged))
    (folder / "queries.jsonl").write_text("\n".join(queries))
    (folder / "qrels/test.tsv").write_text("".join(f"q{n}\t{name}\t1\n" for n, (_, name) in enumerate(judged)))


@pytest.fixture
def zoo(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with plait.open(tmp_path / "plait-data") as docs:
        docs.add([{"id": name, "text": f"The {name}."} for name in ANIMALS])
        yield docs


def test_the_test_agrees_with_scipy_and_with_its_interval():
    chance = np.random.default_rng(1)
    for shift in (0, 0.05, 0.1, 0.2, -0.2):
        before = chance.uniform(0.3, 0.7, 11)
        after = before + chance.normal(shift, 0.12, 11)
        gain = compare(before, after)
        exact = stats.permutation_test((after - before,), np.mean, permutation_type="samples", n_resamples=np.inf)
        assert gain.p_value == pytest.approx(exact.pvalue, abs=0.015)
        assert (gain.low, gain.high) == pytest.approx(stats.ttest_rel(after, before).confidence_interval(), abs=0.01)
        assert (gain.p_value < 0.05) == (gain.low > 0 or gain.high < 0)
        assert gain == compare(before, after)


@pytest.mark.parametrize("gains", [[0] * 20, [1], [0.5] * 3, [0.5] * 4 + [0] * 100])
def test_a_few_wins_prove_nothing(gains):
    gain = compare([0] * len(gains), gains)
    assert gain.p_value > 0.1 and gain.low <= 0 <= gain.high


def test_eval_compares_two_configurations_on_the_collection_as_it_is(zoo, tmp_path):
    write_set(tmp_path / "set", [*zip(HINTS, ANIMALS, strict=True), ("dog", "dog")])
    line = """eval set --compare '{"mode": "dense"}' --compare 'mode=keyword spelling=off weights.keyword=2'"""
    result = run(f"{line} --json")
    ndcg = result["gains"]["ndcg"]
    assert ndcg["after"] == pytest.approx(1 / 11) and ndcg["high"] < 0 and ndcg["p_value"] < 0.01
    assert result["after"]["options"] == {"mode": "keyword", "spelling": "off", "weights": {"keyword": 2}}
    assert [result[side]["candidates"]["recall"] for side in ("before", "after")] == pytest.approx([1, 1 / 11])
    assert {each["query"]: each["unretrieved"] for each in result["lost"]} == {
        hint: [name] for hint, name in zip(HINTS, ANIMALS, strict=True)
    }
    assert "B is worse in nDCG@10. B won 0 queries and lost 10." in run(line)
    # Every document is still a candidate, so what the cut loses is the ranking's fault.
    cut = run("eval set --compare 'min_score=1000' --json")
    assert cut["after"]["candidates"]["recall"] == 1 and cut["after"]["scores"]["recall"] == 0
    assert all(each["outranked"] and not each["unretrieved"] for each in cut["lost"]) and cut["lost"]
    assert zoo.usage().totals.searches == 0


def test_wrong_judgments_are_named_and_change_nothing(zoo, tmp_path):
    write_set(tmp_path / "set", [("dog", "dog"), ("cat", "kat")])
    assert "lacks 1 of the 2 relevant documents: ['kat']" in run("eval set", 2)
    assert run("eval set --skip-unknown --json")["queries"] == 1
    assert "needs 10 queries with a relevant document, and has 2" in run("eval set --compare mode=dense", 2)
    assert "Did you mean 'fusion'" in run("eval set --compare fuson=rrf", 2)
    assert "sets 'k' itself" in run("eval set --compare k=3", 2)
    assert "is not a configuration" in run("eval set --compare dense", 2)
    assert "corpus.jsonl is missing. There is no collection 'other'" in run("eval set -c other", 2)
    (tmp_path / "set/corpus.jsonl").write_text('{"_id": "dog", "text": "Another."}')
    assert "['kat']" in run("eval set --keep", 2)
    assert "add --keep" in run("eval set --skip-unknown --url http://127.0.0.1:1")  # A scratch one needs no server.
    assert "To use --collection, add --keep" in run("eval set --skip-unknown -c default")
    assert zoo.get("dog", caller=plait.OWNER).text == "The dog."


def test_marks_are_reported_exported_and_evaluated(zoo):
    assert "No searches" in run("usage")
    zoo.feedback(zoo.search("dog \x1b[2J", caller=plait.OWNER).search_id, "dog", "useful", caller=plait.OWNER)
    shown = run("usage")
    assert "Commonest, useful:" in shown and "\x1b" not in shown and "no client reported a click" in shown
    assert "1 judged query" in run("usage --export marks")
    assert "candidates@" in run("eval marks")
    assert run("eval marks --json")["modes"]["hybrid"]["ndcg"] == 1
