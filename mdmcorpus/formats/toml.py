"""TOML settings, checked against a pydantic model."""

import tomllib
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError

from mdmcorpus.errors import MdmError, reading

MAX_BYTES = 2**20


class Settings(BaseModel):
    """A section of a settings file. A misspelt key is an error, so that it cannot be silently ignored."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True, use_attribute_docstrings=True
    )


S = TypeVar("S", bound=Settings)


def read_toml(path: Path) -> dict[str, Any]:
    with reading(path, "TOML", "Correct it, and save it as UTF-8."):
        if path.stat().st_size > MAX_BYTES:
            raise MdmError(f"{path}: is over the limit of 1 MB for a settings file. Check that it is the right file.")
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))


def checked(model: type[S], values: dict[str, Any], path: Path) -> S:
    try:
        return model.model_validate(values)
    except ValidationError as error:
        wording = {"extra_forbidden": "is not a known setting", "missing": "is missing"}
        faults = [
            f"{'.'.join(map(str, fault['loc']))} {wording.get(fault['type'], '(' + fault['msg'] + ')')}".strip()
            for fault in error.errors()[:4]
        ]
        text = "; ".join(faults).replace("Value error, ", "")
        raise MdmError(f"{path}: {text}. Correct it; the manual's settings page lists every setting.") from None
