"""The base of models that users fill in: unknown fields are refused by name."""

import difflib
import math
from collections.abc import Iterable, Mapping
from datetime import UTC, date, datetime, time
from typing import Annotated, Any, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    StringConstraints,
    ValidationError,
    field_validator,
)

from plait_core.errors import InvalidInput, shown

MAX_NAME_LENGTH = 512


def suggestion(word: str, choices: Iterable[str]) -> str:
    """The way out of a misspelt name."""
    choices = list(choices)
    close = difflib.get_close_matches(word.lower(), choices, n=1)
    return f"Did you mean {close[0]!r}?" if close else f"Choose from: {', '.join(choices)}."


def describe(problems: Iterable[Mapping[str, Any]], subject: str, fields: Iterable[str]) -> InvalidInput:
    """One readable error from pydantic's list of problems."""
    # A misspelt field is usually the cause of a missing one, so it is named first.
    problem = min(problems, key=lambda each: each["type"] != "extra_forbidden")
    place = ".".join(str(part) for part in problem["loc"])
    if problem["type"] == "extra_forbidden":
        # `fields` are those of the outermost model.
        hint = suggestion(place, fields) if len(problem["loc"]) == 1 else "Check its spelling."
        return InvalidInput(f"{subject} has no field {shown(place)}.", value=place, hint=hint)
    if problem["type"] == "missing":
        return InvalidInput(f"{subject} lacks the field {place!r}.", value=place, hint="Add it.")
    reason = problem["msg"].removeprefix("Value error, ").rstrip(".")
    reason = reason.replace("a valid tuple", "a list").replace(" after validation", "")
    if not place:
        return InvalidInput(f"{subject} is not valid: {reason}.")
    value = problem.get("input")
    return InvalidInput(f"{subject} has a bad {shown(place)} ({shown(value)}): {reason}.", value=value)


def _not_nan(value: object) -> object:
    # It is a data frame's empty cell. Numbers may stand for text, so it would become the id or principal "nan".
    if isinstance(value, float) and math.isnan(value):
        raise ValueError("it is not a number; use null for a missing value")
    return value


class InputModel(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True, defer_build=True)

    _no_field_is_nan = field_validator("*", mode="before")(_not_nan)

    @classmethod
    def parse(cls, fields: object) -> Self:
        """Validate `fields`, raising `InvalidInput` in place of pydantic's error."""
        try:
            return cls.model_validate(fields)
        except ValidationError as error:
            raise cls._problem(error) from None

    @classmethod
    def _problem(cls, error: ValidationError) -> InvalidInput:
        offered = (name for name in cls.model_fields if name != "synced")  # Only a sync sends that one.
        return describe(error.errors(), f"The {cls.model_config.get('title') or 'request'}", offered)


class PublicModel(InputModel):
    """One that users construct, so that its constructor too raises `InvalidInput`."""

    def __init__(self, /, **fields: Any) -> None:
        try:
            super().__init__(**fields)
        except ValidationError as error:
            raise self._problem(error) from None

    # Keeps pydantic from calling the constructor above when it validates a mapping itself.
    __init__.__pydantic_base_init__ = True  # type: ignore[attr-defined]


def in_utc(moment: date) -> datetime:
    """A day starts at midnight UTC, and a time with no zone is in UTC."""
    if not isinstance(moment, datetime):
        return datetime.combine(moment, time(), UTC)
    try:
        return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
    except OverflowError:
        raise ValueError("the time is outside the years 1 to 9999") from None


def _read_moment(value: object) -> datetime:
    # pydantic alone would read the year 2024 as seconds since 1970.
    try:
        moment = datetime.fromisoformat(value.strip()) if isinstance(value, str) else value
    except ValueError:
        moment = None
    if not isinstance(moment, date):
        raise ValueError("write a date as 2025-01-31, or a time as 2025-01-31T09:00:00Z")
    return in_utc(moment)


def _printable(name: str) -> str:
    if not name.strip() or any(character < " " for character in name):
        raise ValueError("it must not be blank or hold control characters")
    return name


def _listed(value: object) -> object:
    return [value] if isinstance(value, str) else value


Name = Annotated[str, StringConstraints(min_length=1, max_length=MAX_NAME_LENGTH), AfterValidator(_printable)]
# Short enough that a tenant and an id together fit in a PostgreSQL index entry.
Tenant = Annotated[str, StringConstraints(min_length=1, max_length=128), AfterValidator(_printable)]
# A lone string is one name, never one name per character.
Names = Annotated[tuple[Annotated[Name, BeforeValidator(_not_nan)], ...], BeforeValidator(_listed)]
Moment = Annotated[datetime, BeforeValidator(_read_moment)]
