"""Chooses a new collection's model from its first documents, and notices when the choice no longer fits."""

import re
from collections.abc import Mapping
from pathlib import PurePath

from plait_core.analysis.languages import ENGLISH
from plait_core.reports import Problem
from plait_core.settings.general import DEFAULT_MODEL, MULTILINGUAL_MODEL

# The multilingual model is a little worse on English, so a stray foreign document does not call for it.
_FOREIGN_SHARE = 0.1
_ENGLISH_ONLY = re.compile(r"english|-en\b|^all-|^multi-qa-|^msmarco-|^e5-", re.IGNORECASE)


def _foreign_languages(counts: Mapping[str, int]) -> list[str]:
    """The languages other than English, if together they are a large enough share."""
    foreign = {language: count for language, count in counts.items() if language != ENGLISH}
    enough = sum(foreign.values()) >= _FOREIGN_SHARE * sum(counts.values())
    return sorted(foreign, key=foreign.__getitem__, reverse=True) if enough else []


def choose_model(languages: Mapping[str, int]) -> tuple[str, Problem]:
    foreign = _foreign_languages(languages)
    model = MULTILINGUAL_MODEL if foreign else DEFAULT_MODEL
    reason = f"include text in {', '.join(foreign)}" if foreign else "are in English, or too short to tell"
    return model, Problem("model", "model_chosen", f"Chose {model}, since the first documents {reason}.")


def language_warnings(model: str, languages: Mapping[str, int], collection: str) -> list[Problem]:
    foreign = _foreign_languages(languages)
    if not foreign or not _ENGLISH_ONLY.search(PurePath(model).name):
        return []
    message = (
        f"{model} cannot read the text in {', '.join(sorted(foreign))}, so only its exact words find it well. "
        f"Change to a model that can: plait reindex --collection {collection} --model {MULTILINGUAL_MODEL}"
    )
    return [Problem("model", "language_not_covered", message)]
