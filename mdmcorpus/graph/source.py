"""A source is one thing that a step can read from a session, such as a camera's lens.

A step's record keeps a digest of each value that the step got from a source. So the step is out of date exactly when
one of those values has changed, however much else has changed in the tables and files that they were drawn from.
"""

import hashlib
from collections.abc import Callable
from dataclasses import asdict, dataclass, is_dataclass
from typing import Any, Generic, Protocol, TypeVar, TypeVarTuple, cast

import numpy as np
import pandas as pd
from pydantic import BaseModel

from mdmcorpus.settings.session import SessionSettings
from mdmcorpus.store.durable import digest
from mdmcorpus.store.facts import Facts
from mdmcorpus.store.session import SessionFolder
from mdmcorpus.store.tables import TABLES

T = TypeVar("T")
Key = TypeVarTuple("Key")  # nothing, or one name, such as a camera's


@dataclass(frozen=True)
class Part:
    """A part of a session that sources draw on, and that can be out of date by itself."""

    name: str
    step: str | None  # its writer; None for what people decide


DECISIONS = Part("decisions", None)


def table(name: str) -> Part:
    return Part(name, TABLES[name].step)


def facts(kind: type[Facts]) -> Part:
    return Part(f"{kind.step} facts", kind.step)


def setting(key: str) -> Part:
    """A key of `session.toml`, such as `tiers` or `driver.eye_offset`."""
    if key.partition(".")[0] not in SessionSettings.model_fields:
        raise KeyError(f"session.toml has no {key}")
    return Part(f"settings.{key}", "ingest")


@dataclass(frozen=True, eq=False)
class Source(Generic[T, *Key]):
    name: str  # which is stored in records, so changing it makes the steps that read it stale
    parts: tuple[Part, ...]
    read: Callable[[SessionFolder, *Key], T]
    essence: Callable[..., object]  # what its digest is taken of

    def digest(self, session: SessionFolder, *key: *Key) -> str:
        return digest(self.essence(session, *key), _as_json)

    def input_name(self, *key: *Key) -> str:
        return ":".join([self.name, *cast(tuple[str, ...], key)])


AnySource = Source[Any, *tuple[Any, ...]]
SOURCES: dict[str, AnySource] = {}


def source(
    *parts: Part, essence: Callable[..., object] | None = None
) -> Callable[[Callable[[SessionFolder, *Key], T]], Source[T, *Key]]:
    """Declare a function as a source. `essence` stands in for a value that is slow to read, or holds paths."""

    def declare(read: Callable[[SessionFolder, *Key], T]) -> Source[T, *Key]:
        declared: Source[T, *Key] = Source(read.__name__, parts, read, essence or read)
        SOURCES[declared.name] = declared
        return declared

    return declare


def whole_table(name: str) -> Source[pd.DataFrame]:
    """All of a table, in device time."""
    declared: Source[pd.DataFrame] = Source(
        name, (table(name),), lambda session: session.stored(name), lambda session: session.table_digest(name)
    )
    SOURCES[name] = declared
    return declared


def parse_input(name: str) -> tuple[AnySource | None, tuple[str, ...]]:
    """The source and key of an input in a record. The source is None if this release has none of that name."""
    source_name, colon, key = name.partition(":")
    return SOURCES.get(source_name), (key,) if colon else ()


class Reader(Protocol):
    """A step's `Inputs`, or a whole session. Code that steps share with analyses and exports takes either."""

    @property
    def name(self) -> str:
        """The session's."""

    def get(self, source: Source[T, *Key], *key: *Key) -> T: ...


def _as_json(value: Any) -> object:
    """The same for equal values under any release of pandas, so that an upgrade costs no tracking."""
    if isinstance(value, pd.DataFrame):
        return dict(value.items())
    if isinstance(value, pd.Series):
        if not pd.api.types.is_numeric_dtype(value):
            return [None if pd.isna(cell) else cell for cell in value]
        numbers = value.to_numpy(float, na_value=np.nan) + 0.0  # which turns -0.0 into 0.0
        return hashlib.sha256(np.nan_to_num(numbers, nan=np.inf).astype("<f8").tobytes()).hexdigest()
    if isinstance(value, BaseModel):
        return value.model_dump(mode="json", exclude_defaults=True)  # a key that a later release adds changes nothing
    if is_dataclass(value) and not isinstance(value, type):
        return asdict(value)
    return value.item()  # a NumPy scalar
