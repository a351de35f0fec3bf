"""`plait sweep`, and giving its advice to `plait reindex`."""

import shlex
from dataclasses import replace

import pytest

import plait as library
from plait.sweep import measuring
from plait.sweep.report import Choice, Trial, best_of
from plait.sweep.sample import read_sample
from plait_core.settings import Settings
from tests.test_cli import plait  # noqa: F401

WORDS = ["leave", "bonus", "hangar", "travel", "laptop", "invoice", "rocket", "pension", "badge", "canteen"]


@pytest.fixture
def held(tmp_path):
    """Open in this process throughout, as under a running server."""
    with library.open(tmp_path / "data") as docs:
        texts = (f"{WORDS[n % 10]} {WORDS[n // 10]}" for n in range(60))
        docs.add({"id": f"d{n}", "text": text, "allow": [f"group:{n % 4}"]} for n, text in enumerate(texts))
        yield docs


def test_a_sweep_measures_the_collections_own_callers_and_changes_nothing(plait, held, tmp_path):  # noqa: F811
    before = held.status()
    (tmp_path / "asked.txt").write_text("days off\n\nmoney for old age\n")
    report = plait(
        "sweep --recall 0.9 --index hnsw_ef_search=300 --as group:1 --queries asked.txt --plot out.html --json"
    )
    assert [trial["choice"]["hnsw_ef_search"] for trial in report["trials"]] == [200, 300]
    seen = report["recommended"]["audiences"]
    assert [(each["audience"], each["share"]) for each in seen[:2]] == [("the owner", 1), ("your caller", 0.25)]
    assert len(seen) > 2 and report["recommended"]["recall"] >= 0.9 and report["recommended"]["memory_mb"] > 0
    assert (report["queries"], report["sampled"], report["command"]) == (2, 60, None)
    assert (tmp_path / "out.html").read_text().count("<circle") == 12
    assert held.status() == before
    for wrong, reason in {
        "--recall 2": "above 0",
        "--index hnsw_m=1": "hnsw_m",
        "--index depth=3": "cannot be swept",
        "--as group:nobody": "fewer than 10",
        "--queries missing.txt": "cannot be read",
        "--plot nowhere/out.html": "cannot be written",
        "--url http://127.0.0.1:9": "without --url",
    }.items():
        assert reason in plait(f"sweep {wrong}", status=2).stderr


@pytest.mark.slow
def test_the_recommended_command_gives_the_collection_those_settings(plait, held, tmp_path):  # noqa: F811
    settings = Settings(data_dir=tmp_path / "data", hnsw_threshold=10)
    sample = read_sample(settings, "default", 100)
    assert sample.recall(sample.audiences[0], [row.argsort()[::-1][5:15].tolist() for row in sample.scores]) == 0.5
    now = Trial(Choice("scalar", 16, 100, 200, 1.25), 0.95, 1, 2, 3, 50, 9, 900, [])
    wider = replace(now, choice=replace(now.choice, hnsw_m=32), recall=0.98, p95_ms=4)
    smaller = replace(wider, choice=Choice("binary", 16, 100, 200, 8.0), p95_ms=4.2, memory_mb=20)
    assert [best_of([wider, now], now.choice, target) for target in (0.9, 0.97, 0.99)] == [now, wider, wider]
    command = measuring.report_of("default", sample, settings, [now, wider, smaller], 0.97).command
    assert "oversampling=8" in plait(shlex.join(shlex.split(command)[1:])).stdout
    assert held.status().generation.index == {"quantization": "binary", "oversampling": 8}
    assert measuring.choices(read_sample(settings, "default", 100), settings, {})[0] == smaller.choice
    assert held.reindex(index={"quantization": "auto"}).generation.index == {"oversampling": 8}
