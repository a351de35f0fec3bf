"""The encoder against sentence-transformers itself, and how a collection keeps to one model."""

import shutil
import subprocess
import sys
from collections import Counter

import pytest

import plait
from plait import OWNER, Document
from plait_core.analysis.languages import detect_language
from plait_core.models.cache import export_of
from plait_core.models.choice import choose_model
from plait_core.models.torch_runner import load_original
from plait_core.settings import load_settings
from plait_core.settings.general import DEFAULT_MODEL, MULTILINGUAL_MODEL
from tests.conftest import MODEL

QUERY = "how do I claim for a taxi"
TEXTS = ["Fares are repaid when you upload the receipt.", "The canteen serves soup on Mondays."]
GERMAN = "Die Mitarbeiter erhalten dreißig bezahlte Urlaubstage in jedem Kalenderjahr."


def dense_scores(folder, model=None, **settings):
    with plait.open(folder, model=model, **settings) as docs:
        assert not docs.add(Document(id=str(n), text=text) for n, text in enumerate(TEXTS)).failures
        hits = docs.search(QUERY, caller=OWNER, mode="dense", explain=True).hits
    return [hit.explanation["dense"].score for hit in sorted(hits, key=lambda hit: hit.id)]


def original_scores(model, query_prompt="", document_prompt=""):
    query = model.encode([query_prompt + QUERY], prompt="")
    return model.similarity(query, model.encode([document_prompt + text for text in TEXTS], prompt=""))[0].tolist()


@pytest.fixture(scope="module")
def minilm():
    return load_original(MODEL, None, "cpu")


@pytest.fixture(scope="module")
def own_model(tmp_path_factory):
    """A folder with MiniLM's dimension, but other layers, pooling, prompts, similarity and length."""
    from sentence_transformers import SentenceTransformer
    from sentence_transformers.sentence_transformer.modules import Pooling

    transformer = load_original(MODEL, None, "cpu")[0]
    transformer.auto_model.encoder.layer = transformer.auto_model.encoder.layer[:1]
    transformer.auto_model.config.num_hidden_layers = 1
    transformer.max_seq_length = 96
    model = SentenceTransformer(
        modules=[transformer, Pooling(384, "max")],
        prompts={"query": "ask: ", "document": "tell: "},
        similarity_fn_name="euclidean",
        device="cpu",
    )
    folder = tmp_path_factory.mktemp("models") / "own"
    model.save(str(folder), create_model_card=False)
    return model, folder, {"cache_dir": folder.with_name("cache"), "precision": "float32"}


@pytest.mark.slow
def test_the_default_path_stays_close_to_the_original(tmp_path, minilm):
    export = export_of(MODEL, load_settings())
    assert export.runtime.startswith("onnx")
    assert export.cosine >= 0.99
    assert (export.spec.query_prompt, export.spec.document_prompt, export.spec.max_tokens) == ("", "", 256)
    assert dense_scores(tmp_path) == pytest.approx(original_scores(minilm), abs=0.03)


@pytest.mark.slow
def test_the_path_for_a_gpu_gives_the_originals_passage_vectors(tmp_path, minilm):
    # Any device but plain "cpu" is given to torch.
    scores = dense_scores(tmp_path / "torch", device="cpu:0")
    assert scores == pytest.approx(original_scores(minilm), abs=0.03)
    assert scores != dense_scores(tmp_path / "onnx")


@pytest.mark.slow
def test_a_folder_keeps_its_own_pooling_prompts_similarity_and_length(tmp_path, own_model):
    model, folder, settings = own_model
    expected = original_scores(model, "ask: ", "tell: ")
    assert dense_scores(tmp_path, folder, **settings) == pytest.approx(expected, rel=1e-3)
    with plait.open(tmp_path, **settings) as docs:
        report = docs.add([Document(id="long", text=" ".join(f"Item {n} is here." for n in range(100)))])
    assert report.tokens / report.embedded <= 96 < report.tokens


@pytest.mark.slow
def test_e5_gets_its_prefixes_exactly_once(tmp_path):
    name = "intfloat/e5-small-v2"
    expected = original_scores(load_original(name, None, "cpu"), "query: ", "passage: ")
    assert dense_scores(tmp_path, name, precision="float32") == pytest.approx(expected, abs=1e-4)


@pytest.mark.slow
def test_another_model_of_the_same_dimension_is_refused_or_ignored(tmp_path, own_model):
    _, folder, settings = own_model
    before = dense_scores(tmp_path, folder, **settings)
    with pytest.raises(plait.ModelMismatch, match=r"was built with .*own, not .*MiniLM"):
        plait.open(tmp_path, model=MODEL, cache_dir=settings["cache_dir"], precision="float32")
    assert dense_scores(tmp_path, **settings) == before  # PLAIT_MODEL names MiniLM, for new collections only.


@pytest.mark.slow
def test_a_model_folder_that_changed_never_adds_its_vectors(tmp_path, own_model):
    _, original, settings = own_model
    folder = shutil.copytree(original, tmp_path / "model")
    dense_scores(tmp_path / "data", folder, **settings)
    pooling = folder / "1_Pooling" / "config.json"
    pooling.write_text(pooling.read_text().replace('"max"', '"mean"'))
    with plait.open(tmp_path / "data", wait_seconds=0.1, **settings) as docs:
        with pytest.raises(plait.Unavailable, match="no longer the model"):
            docs.add([Document(id="new", text="Taxi fares.")])
        result = docs.search("receipt", caller=OWNER)
        assert ([hit.id for hit in result.hits], result.degraded) == (["0"], ["dense"])


@pytest.mark.parametrize("name", ["./no/such/folder", "no-such-owner/no-such-model"])
@pytest.mark.slow
def test_an_unknown_model_is_named_and_leaves_no_collection(tmp_path, monkeypatch, name):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    with pytest.raises(plait.ModelError, match=name):
        plait.open(tmp_path, model=name)
    with pytest.raises(plait.NotFound):
        plait.open(tmp_path, create=False)


def test_no_part_of_a_long_query_is_cut_off(tmp_path):
    with plait.open(tmp_path) as docs:
        docs.add([Document(id="volcano", text="Volcanoes erupt lava."), Document(id="violin", text="Violins play.")])
        scores = [
            {hit.id: hit.explanation["dense"].score for hit in result.hits}
            for tail in ("lava and volcanoes " * 40, "violins and music " * 40)
            for result in [docs.search("and so on " * 120 + tail, caller=OWNER, mode="dense", explain=True)]
        ]
    assert [max(each, key=each.get) for each in scores] == ["volcano", "violin"]


WARM_SEARCH = """
import os, sys
def refuse(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo"):
        os._exit(3)
sys.addaudithook(refuse)
import plait
with plait.open(sys.argv[1]) as docs:
    docs.add([{"id": "new", "text": "Cabs are paid for."}])
    result = docs.search("taxi", caller=plait.OWNER)
heavy = {"torch", "transformers", "huggingface_hub", "fastapi", "celery", "kreuzberg", "alembic"}
print(result.hits[0].id, result.degraded, sorted(heavy & set(sys.modules)), os.environ["ORT_DISABLE_TELEMETRY"])
"""


def test_with_the_model_cached_nothing_needs_torch_or_the_network(tmp_path, monkeypatch):
    dense_scores(tmp_path)
    monkeypatch.delenv("ORT_DISABLE_TELEMETRY", raising=False)
    monkeypatch.setenv("PLAIT_DEVICE", "cpu")
    done = subprocess.run([sys.executable, "-c", WARM_SEARCH, tmp_path], capture_output=True, text=True, check=True)
    assert done.stdout == "new [] [] 1\n"


@pytest.mark.parametrize(
    ("english", "german", "expected"), [(20, 0, DEFAULT_MODEL), (20, 1, DEFAULT_MODEL), (8, 2, MULTILINGUAL_MODEL)]
)
def test_the_first_documents_choose_the_model(english, german, expected):
    texts = [" ".join(TEXTS)] * english + [GERMAN] * german
    model, note = choose_model(Counter(filter(None, map(detect_language, texts))))
    assert model == expected
    assert expected in note.message


def test_text_that_the_model_cannot_read_is_reported_with_the_way_out(docs):
    assert docs.add([Document(id="en", text=" ".join(TEXTS))]).notes == docs.status().notes == []
    report = docs.add([Document(id="de", text=GERMAN)])
    (note,) = docs.status().notes
    assert report.notes == [note]
    assert note.code == "language_not_covered"
    assert f"plait reindex --collection default --model {MULTILINGUAL_MODEL}" in note.message
