"""The base of all settings: frozen records whose types pydantic checks, with errors that name the setting."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Annotated, Any

import numpy as np
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, Strict, TypeAdapter, ValidationError


def _without_numpy(value: Any) -> Any:
    return value.item() if isinstance(value, np.generic) else value


# Strict types refuse "false" for False and True for 1. NumPy's scalars count as Python's.
Flag = Annotated[bool, Strict(), BeforeValidator(_without_numpy)]
WholeNumber = Annotated[int, Strict(), BeforeValidator(_without_numpy)]
Number = Annotated[float, Strict(), BeforeValidator(_without_numpy)]
Positive = Annotated[float, Strict(), Field(gt=0, le=1e15), BeforeValidator(_without_numpy)]


class Settings(BaseModel):
    """A frozen record. ``copy.replace`` gives a changed copy, which is not checked again."""

    model_config = ConfigDict(frozen=True, extra="forbid", arbitrary_types_allowed=True, defer_build=True)

    def __init__(self, /, **given: Any) -> None:
        try:
            super().__init__(**given)
        except ValidationError as error:
            raise ValueError(_explained(error.errors()[0])) from None


def _explained(problem: Mapping[str, Any]) -> str:
    """One sentence about the first setting that pydantic refused. A check of our own has already worded its error."""
    name = " ".join(str(part + 1) if isinstance(part, int) else part for part in problem["loc"])
    if problem["type"] == "value_error":
        is_in_a_list = any(isinstance(part, int) for part in problem["loc"])
        return f"{name}: {problem['ctx']['error']}" if is_in_a_list else str(problem["ctx"]["error"])
    if problem["type"] == "missing":
        return f"{name} is missing."
    if problem["type"] == "extra_forbidden":
        return f"{name} is not a known setting."
    return f"{name} {problem['msg'].removeprefix('Input ')}; got {problem['input']!r}."


def flag(name: str, value: object) -> bool:
    """Check one argument that is true or false."""
    return _checked(name, value, _FLAG, "True or False")


def positive(name: str, value: object) -> Any:
    """Check one argument that is a positive number, or None."""
    return None if value is None else _checked(name, value, _POSITIVE, "a positive number")


def _checked[T](name: str, value: object, adapter: TypeAdapter[T], wanted: str) -> T:
    try:
        return adapter.validate_python(value)
    except ValidationError:
        raise ValueError(f"{name} must be {wanted}, not {value!r}.") from None


_FLAG, _POSITIVE = TypeAdapter[bool](Flag), TypeAdapter[float](Positive)
