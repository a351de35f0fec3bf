"""An adaptation from start to end. All that can be wrong with the request is found before any training."""

import os
import time
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from plait.adapting.corpus import Corpus
from plait.adapting.examples import Example, drawn_examples, judged_examples, training_judgments
from plait.adapting.judging import refusal_of, trial_of
from plait.adapting.mining import Bank, ask_teacher, mine
from plait.adapting.options import AdaptOptions, AdaptReport, Progress, Source, Training
from plait.adapting.saving import ModelFolder, models_folder
from plait.adapting.split import FEWEST_EXAMPLES, split_of
from plait.judged import JudgedSet
from plait_core.errors import Conflict, InvalidInput, InvalidSettings, ModelError, PlaitError, shown
from plait_core.models.encoder import Encoder
from plait_core.models.reranker import Reranker
from plait_core.operations.reindex import ReindexReport
from plait_core.reports import Problem
from plait_serve.calls.passages import LiveModel, Model

if TYPE_CHECKING:
    from plait.collection import Collection

PURPOSE = "adapting"
_TEACHER_SHARE = 0.5


def adapt(
    docs: "Collection",
    judged: JudgedSet | str | os.PathLike[str] | None,
    options: AdaptOptions,
    progress: Progress | None = None,
) -> AdaptReport:
    if isinstance(judged, str | os.PathLike):
        judged = training_judgments(Path(judged), docs.settings, options.split)
    if judged:
        judged.require(FEWEST_EXAMPLES, PURPOSE)
    return _Adaptation(docs, options, progress or (lambda *_: None)).run(judged)


class _Adaptation:
    def __init__(self, docs: "Collection", options: AdaptOptions, progress: Progress) -> None:
        self._docs = docs
        self._options = options
        self._progress = progress
        self._tenant = options.tenant or docs.tenant
        # An endpoint serves the old model, so both are run here.
        self._settings = docs.settings.model_copy(update={"embedding_url": None})
        self._live: LiveModel = docs._call(Model())
        self._notes: list[Problem] = []

    def run(self, judged: JudgedSet | None) -> AdaptReport:
        self._check()
        parent = models_folder(self._live, self._options.output, self._settings)
        if judged:
            skipping = partial(self._note, "unknown_ids") if self._options.skip_unknown else None
            judged = judged.known(self._docs.missing(judged.relevant, tenant=self._tenant), skipping)
        corpus = Corpus(self._docs, self._tenant, self._live.generation, self._progress)
        examples = self._examples(judged, corpus)
        with ExitStack() as unless_it_wins:
            folder = ModelFolder(parent, self._live.spec)
            unless_it_wins.callback(folder.discard)
            report = self._train_and_judge(examples, corpus, folder, drawn=judged is None)
            if report.refusal:
                return report
            unless_it_wins.pop_all()
        report.model = str(folder.path)
        if self._options.switch:
            report.reindex = self._go_live(folder.path)
        return report

    def _check(self) -> None:
        spec, status = self._live.spec, self._docs.status()
        own = self._docs.status(tenant=self._tenant)
        if not own.passages:
            hint = "Check the tenant, or add documents first."
            raise InvalidInput(f"Tenant {shown(self._tenant)} has no indexed text.", value=self._tenant, hint=hint)
        if own.documents < status.documents and not self._options.for_all_tenants:
            raise InvalidInput(
                f"The model would learn from tenant {shown(self._tenant)} and be judged for it alone, "
                "yet serve the collection's other tenants too.",
                value=self._tenant,
                hint="Accept that with --for-all-tenants, or give the tenant a collection of its own.",
            )
        if spec.similarity not in ("cosine", "dot"):
            hint = "Reindex with a model that compares by cosine or dot product."
            raise ModelError(f"{spec.name} compares by {spec.similarity} distance, and cannot be adapted.", hint=hint)
        if self._options.switch and status.switching:
            raise Conflict(f"The collection is busy with {status.switching}.", hint="Wait for that to end.")
        if self._options.switch and self._docs.settings.embedding_url:
            hint = "Use --no-switch, serve the new model there, and then run: plait reindex --model FOLDER"
            raise InvalidSettings("The endpoint at PLAIT_EMBEDDING_URL cannot embed with a new model.", hint=hint)
        if own.pending:
            self._note("not_indexed", f"{own.pending:,} documents are not indexed yet, and have no part in this.")

    def _note(self, code: str, message: str) -> None:
        self._notes.append(Problem("adapt", code, message))

    def _examples(self, judged: JudgedSet | None, corpus: Corpus) -> list[Example]:
        if judged:
            corpus.add(judged.relevant)
            if absent := sorted(judged.relevant - corpus.current.keys()):
                self._note("no_text", f"{len(absent):,} relevant documents have no text in force: {shown(absent)}.")
            examples = judged_examples(judged, corpus)
            problem = f"Too few judgments: {len(examples)} different queries have a relevant document in force"
            hint = "Judge more queries."
        else:
            examples = drawn_examples(corpus)
            problem = f"Too little text: {len(examples)} queries could be drawn from the documents"
            hint = "Add documents, or give a folder of judgments."
        if len(examples) < FEWEST_EXAMPLES:
            raise InvalidInput(f"{problem}, and {PURPOSE} needs {FEWEST_EXAMPLES}.", value=len(examples), hint=hint)
        corpus.add_rivals(each.query for each in examples)
        return examples

    def _train_and_judge(
        self, examples: list[Example], corpus: Corpus, folder: ModelFolder, *, drawn: bool
    ) -> AdaptReport:
        spec, options, settings, progress = self._live.spec, self._options, self._settings, self._progress
        progress("finding near-duplicates", 0, 0)
        copies = corpus.near_copies({name for each in examples for name in each.relevant})
        split = split_of(examples, corpus.documents, copies, options)
        with ExitStack() as models:
            progress("loading the model", 0, 0)
            live = models.enter_context(closing(Encoder(spec, settings)))
            teacher = models.enter_context(closing(Reranker(settings.reranker, settings))) if options.distill else None
            from plait.adapting.training import Trainer  # Importing torch takes seconds.

            trainer = Trainer(spec, options, settings)
            bank = Bank(corpus, split.hidden)
            lessons = mine(split, bank, copies, live.embed_query, progress)
            started, seconds = time.monotonic(), options.minutes * 60
            if teacher:
                ask_teacher(split, lessons, bank, teacher.score, started + seconds * _TEACHER_SHARE, progress)
            left = max(started + seconds - time.monotonic(), seconds * (1 - _TEACHER_SHARE))
            steps, planned = trainer.train(lessons, bank, left, progress)
            if steps < planned:
                self._note("out_of_time", f"Time ran out after {steps:,} of {planned:,} steps. Give more --minutes.")
            training = Training(
                queries=len(lessons),
                negatives=len(bank.ids),
                older=sum(map(len, bank.older.values())),
                left_out=sum(len(each.doubtful) for each in lessons),
                distilled=sum(bool(each.teacher) for each in lessons),
                layers=trainer.layers,
                steps=steps,
                seconds=time.monotonic() - started,
            )
            progress("saving the model", 0, 0)
            saved = replace(folder.save(trainer.model, settings), **self._prompts())
            trial = trial_of(split, corpus, live, models.enter_context(closing(Encoder(saved, settings))), progress)
        source: Source = "corpus" if drawn else "judgments"
        return AdaptReport(spec.name, source, training, trial, refusal_of(trial), notes=self._notes)

    def _prompts(self) -> dict[str, Any]:
        """Those that it was trained with, even where its name would suggest others."""
        return {"query_prompt": self._live.spec.query_prompt, "document_prompt": self._live.spec.document_prompt}

    def _go_live(self, folder: Path) -> ReindexReport:
        try:
            if self._docs._call(Model()).generation != self._live.generation:
                raise Conflict("The collection was reindexed meanwhile, so the model was judged against an old one.")
            return self._docs.reindex(
                folder,
                progress=lambda each: self._progress(f"reindexing: {each.stage or 'waiting'}", each.done, each.total),
                **self._prompts(),
            )
        except PlaitError as error:
            error.hint = f"{error.hint} The new model is kept, for: plait reindex --model {folder}".lstrip()
            raise
