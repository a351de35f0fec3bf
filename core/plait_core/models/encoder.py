"""Turns queries and passages into vectors."""

import json
import threading
from collections.abc import Sequence
from functools import partial
from typing import Protocol

import numpy as np
from tokenizers import Tokenizer

from plait_core.errors import ModelError
from plait_core.indexes.protocols import Vector
from plait_core.models.cache import SCALE_FILE, TOKENIZER_FILE, export_matching
from plait_core.models.pieces import pieces_of
from plait_core.models.spec import ModelInput, ModelSpec, Role, ScoreScale, normalized
from plait_core.models.torch_runner import TorchRunner, pick_device
from plait_core.settings import Settings

_SHORT_TEXT = 1000


class Runner(Protocol):
    def run(self, inputs: Sequence[ModelInput], role: Role) -> Vector: ...

    def close(self) -> None: ...


class Encoder:
    """Queries always run in this process. Passages go to an endpoint or a GPU when there is one."""

    def __init__(self, spec: ModelSpec, settings: Settings) -> None:
        self.spec = spec
        self.export = export_matching(spec, settings)
        self.scale = ScoreScale(**json.loads((self.export.folder / SCALE_FILE).read_bytes()))
        self._settings = settings
        self._tokenizer = Tokenizer.from_file(str(self.export.folder / TOKENIZER_FILE))
        self._runners: dict[Role, Runner] = {}
        self._lock = threading.RLock()

    def model_input(self, text: str, role: Role) -> ModelInput:
        prompted = self.spec.prompt(role) + text
        # The batch form releases the GIL, which for a short text costs more than holding it.
        if len(prompted) <= _SHORT_TEXT:
            return ModelInput(text, self._tokenizer.encode(prompted).ids)
        return ModelInput(text, self._tokenizer.encode_batch_fast([prompted])[0].ids)

    def token_starts(self, text: str) -> list[int]:
        """The offset in characters at which each token begins."""
        (encoding,) = self._tokenizer.encode_batch([text], add_special_tokens=False)
        return [start for start, _ in encoding.offsets]

    def embed_passages(self, inputs: Sequence[ModelInput]) -> Vector:
        return self._embed(inputs, "document")

    def embed_query(self, text: str) -> Vector:
        pieces = self._query_pieces(text)
        vectors = self._embed(pieces, "query")
        if len(pieces) == 1:
            return np.asarray(vectors[0])
        weights = [len(piece.token_ids) for piece in pieces]
        return self._finished(np.average(vectors, axis=0, weights=weights).astype(np.float32))

    def _query_pieces(self, text: str) -> list[ModelInput]:
        tokenized = partial(self.model_input, role="query")
        if len((whole := tokenized(text)).token_ids) <= self.spec.max_tokens:
            return [whole]
        pieces = pieces_of(text, lambda piece: len(tokenized(piece).token_ids), self.spec.max_tokens)
        return [tokenized(piece) for piece, _ in pieces]

    def _embed(self, inputs: Sequence[ModelInput], role: Role) -> Vector:
        vectors = self.runner(role).run(inputs, role)
        if not np.isfinite(vectors).all():
            raise ModelError(f"{self.spec.name} gave a vector that is not finite.", hint="Use another model.")
        return self._finished(vectors)

    def _finished(self, vectors: Vector) -> Vector:
        return normalized(vectors) if self.spec.similarity == "cosine" else vectors

    def runner(self, role: Role) -> Runner:
        if role not in self._runners:
            with self._lock:
                if role not in self._runners:
                    self._runners[role] = self._local_runner() if role == "query" else self._passage_runner()
        return self._runners[role]

    def _local_runner(self) -> Runner:
        if self.export.runtime == "torch":
            return TorchRunner(self.spec, pick_device(self._settings.device))
        from plait_core.models.onnx_runner import MODEL_FILE, OnnxRunner

        return OnnxRunner(self.export.folder / MODEL_FILE, self._settings.threads)

    def _passage_runner(self) -> Runner:
        if self._settings.embedding_url:
            from plait_core.models.remote_runner import RemoteRunner

            return RemoteRunner(self.spec, self._settings.embedding_url, self._settings)
        device = pick_device(self._settings.device)
        if device == "cpu" or self.export.runtime == "torch":
            return self.runner("query")
        return TorchRunner(self.spec, device)

    def close(self) -> None:
        for runner in set(self._runners.values()):
            runner.close()
        self._runners.clear()
