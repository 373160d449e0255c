"""Validation shared by every kind of settings, from flags, TOML files and the API."""

import difflib
import json
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from streamdenoise.addresses import without_secrets
from streamdenoise.errors import DenoiseError


def read_text(path: Path) -> str:
    try:
        data = path.read_bytes()
        # Windows saves text with a byte order mark, and at times as UTF-16.
        return data.decode(json.detect_encoding(data))
    except OSError as error:
        raise DenoiseError(f"{path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise DenoiseError(f"{path}: not UTF-8 text; save it as UTF-8") from error


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(read_text(path))
    except tomllib.TOMLDecodeError as error:
        raise DenoiseError(f"{path}: not valid TOML: {error}") from error


class Table(BaseModel):
    """Settings in which an unknown key is an error that suggests the right one."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    @classmethod
    def checked(cls, values: Mapping[str, Any], origin: Path | None = None) -> Self:
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            problem = error.errors()[0]
            message = problem["msg"].removeprefix("Value error, ")
            if problem["type"] not in ("value_error", "missing"):
                message = f"{message.removeprefix('Input ')}, not {problem['input']!r}"
            place = [str(origin or ""), ".".join(map(str, problem["loc"]))]
            raise DenoiseError(
                without_secrets(": ".join(filter(None, [*place, message])))
            ) from None

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, values: Any) -> Any:
        for key in values if isinstance(values, Mapping) else ():
            if key not in cls.model_fields:
                close = difflib.get_close_matches(key.lower(), cls.model_fields, n=1)
                known = f"the keys are {', '.join(cls.model_fields)}"
                hint = f"did you mean {close[0]!r}?" if close else known
                raise ValueError(f"unknown key {key!r}; {hint}")
        return values
