"""Trips at the steps of the write path: on both sides of every commit, index write and call of the model."""

import contextlib
import sys
import threading
from collections import Counter
from contextlib import ExitStack, contextmanager
from functools import wraps
from unittest.mock import patch

import plait
from plait_core import store
from plait_core.catalog.database import Database
from plait_core.models.encoder import Encoder

_PLUMBING = {"locked", "_step", "_writing", "record", "save", "progress", "watched_writing"}


class Death(BaseException):
    """The process is gone, so none of its handlers can record anything."""


def _caller():
    frame = sys._getframe(1)
    while frame.f_code.co_name in _PLUMBING or frame.f_code.co_filename == contextlib.__file__:
        frame = frame.f_back
    return frame.f_code.co_name


class Fuse:
    """It trips at each place the first time that it is armed there, and from then on by chance."""

    def __init__(self, chance, odds, meanwhile):
        self._chance = chance
        self._odds = odds
        self._meanwhile = meanwhile
        self._thread = threading.current_thread()
        self._armed = self._dead = False
        self.tripped_at = None
        self.trips = Counter()

    @contextmanager
    def armed(self):
        self._armed, self.tripped_at = True, None
        try:
            yield
        finally:
            self._armed = self._dead = False

    def _pass(self, place, *, in_transaction=False):
        if threading.current_thread() is not self._thread:
            return
        if self._dead:
            raise Death
        if not self._armed or (self.trips[place] and self._chance.random() > self._odds):
            return
        self._armed = False
        if self.trips[place] and not in_transaction and not place.endswith("writing") and self._chance.random() < 0.6:
            self._meanwhile()
            self._armed = True
            return
        self.trips[place] += 1
        self.tripped_at = place
        (failure,) = self._chance.choices([plait.EngineError, plait.Unavailable, Death], [3, 3, 1])
        self._dead = failure is Death
        raise failure(f"Injected {place}.")

    def _around(self, name, real):
        @wraps(real)
        def watched(*arguments, **options):
            self._pass(f"before {name}")
            result = real(*arguments, **options)
            self._pass(f"after {name}")
            return result

        return watched

    def _watching(self, kind, make):
        def watched_index(*arguments):
            index = make(*arguments)
            for method in ("prepare", "upsert", "relabel", "remove", "drop"):
                setattr(index, method, self._around(f"{kind}.{method}", getattr(index, method)))
            return index

        return watched_index

    @contextmanager
    def installed(self):
        real_writing = Database.writing

        @contextmanager
        def watched_writing(database):
            name = _caller()
            with real_writing(database) as connection:
                yield connection
                self._pass(f"before the commit of {name}", in_transaction=True)
            self._pass(f"after the commit of {name}")

        with ExitStack() as patches:
            for target, name, watched in (
                (Database, "writing", watched_writing),
                (Encoder, "embed_passages", self._around("embedding", Encoder.embed_passages)),
                (store, "keyword_index", self._watching("keyword", store.keyword_index)),
                (store, "vector_index", self._watching("vector", store.vector_index)),
            ):
                patches.enter_context(patch.object(target, name, watched))
            yield self
