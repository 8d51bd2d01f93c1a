"""Picking annotations by their tier and value, as people type those."""

from collections.abc import Iterable, Iterator, Mapping
from fnmatch import fnmatchcase
from typing import Any

import numpy as np
import pandas as pd

from mdmcorpus.errors import unknown
from mdmcorpus.formats.table import plain
from mdmcorpus.query.matching import no_match
from mdmcorpus.query.spans import covering


def tier(annotations: pd.DataFrame, name: str) -> pd.DataFrame:
    """A tier's annotations. Its name matches in any letter case and with any punctuation."""
    spellings = [spelling for spelling in annotations["tier"].unique() if plain(spelling) == plain(name)]
    return annotations[annotations["tier"].isin(spellings)]


def check_tiers(annotations: pd.DataFrame, names: Iterable[str]) -> None:
    for name in names:
        if tier(annotations, name).empty:
            raise unknown("annotated tier", name, annotations["tier"].unique())


def inside(annotations: pd.DataFrame, times: np.ndarray, during: Mapping[str, Any]) -> np.ndarray:
    """Which times lie in an annotation of each named tier whose value matches a pattern, or one of a list."""
    mask = np.ones(len(times), bool)
    for name, wanted in during.items():
        spans = tier(annotations, name)
        matches = [any(_matches(value, pattern) for pattern in _patterns(wanted)) for value in spans["value"]]
        mask &= covering(spans[np.array(matches, bool)], times) >= 0
    return mask


def unmatched_patterns(annotations: pd.DataFrame, during: Mapping[str, Any]) -> Iterator[str]:
    """A message for each pattern that no annotation of its tier matches."""
    for name, wanted in during.items():
        values = sorted({value.strip() for value in tier(annotations, name)["value"]})
        for pattern in _patterns(wanted):
            if not any(_matches(value, pattern) for value in values):
                yield no_match(f"the tier {name!r} has no value", pattern, values)


def _patterns(wanted: Any) -> list[str]:
    return [str(pattern) for pattern in (wanted if pd.api.types.is_list_like(wanted) else [wanted])]


def _matches(value: str, pattern: str) -> bool:
    value, pattern = value.strip().casefold(), pattern.strip().casefold()
    return value == pattern or fnmatchcase(value, pattern)
