"""Bringing tables onto other times, and picking their rows by annotation."""

from collections.abc import Mapping
from fnmatch import fnmatchcase
from typing import Any

import numpy as np
import pandas as pd

from mdmcorpus.errors import unknown
from mdmcorpus.formats.table import plain
from mdmcorpus.geometry.pose import ANGLES, QUATERNION, Rotation, angles_of, slerp, spread
from mdmcorpus.geometry.trajectory import bracket

# Each method's default tolerance, in a series' own sampling steps: room for jitter, but not for a missing sample.
USUAL_STEPS = {"nearest": 0.75, "previous": 1.5, "interpolate": 1.5}


def sample(rows: pd.DataFrame, at: np.ndarray, method: str, tolerance: float | None) -> pd.DataFrame:
    """A series' columns at other times. A time with no sample within the tolerance gets nulls."""
    if method not in USUAL_STEPS:
        raise unknown("method", method, USUAL_STEPS)
    if not rows["t"].is_monotonic_increasing:
        rows = rows[rows["t"].notna()].sort_values("t", kind="stable")
    times, values = rows["t"].to_numpy(), rows.drop(columns="t").reset_index(drop=True)
    if not len(times):
        return values.reindex(range(len(at)))
    if tolerance is None:
        step = np.median(np.diff(times)) if len(times) > 1 else 0.0
        tolerance = USUAL_STEPS[method] * step
    tolerance += 1e-9
    before, after, share = bracket(times, at)
    chosen = before if method == "previous" else np.where(share > 0.5, after, before)
    known = np.abs(times[chosen] - at) <= tolerance
    if method == "previous":
        known &= times[chosen] <= at
    elif method == "interpolate":
        known = np.isfinite(share) & (times[after] - times[before] <= tolerance)
        if "glance" in values:  # between two glances, the eyes are on neither target
            known &= values["glance"].to_numpy()[before] == values["glance"].to_numpy()[after]
    result = values.reindex(np.where(known, chosen, -1)).reset_index(drop=True)
    if method == "interpolate":
        _interpolate(values, result, before, after, np.where(known, share, np.nan))
    return result


def _interpolate(
    values: pd.DataFrame, result: pd.DataFrame, before: np.ndarray, after: np.ndarray, share: np.ndarray
) -> None:
    for name in values.select_dtypes(float):
        column = values[name].to_numpy()
        change = column[after] - column[before]
        if name == "azimuth":
            result[name] = (column[before] + share * ((change + 180) % 360 - 180) + 180) % 360 - 180
        else:
            result[name] = column[before] + share * change
    if set(QUATERNION) <= set(values):
        known, quaternions = result["qw"].notna().to_numpy(), values[QUATERNION].to_numpy()
        first, second = (Rotation.from_quat(quaternions[rows[known]]) for rows in (before, after))
        rotation = slerp(first, second, share[known])
        result[QUATERNION] = spread(rotation.as_quat(canonical=True), known)
        if set(ANGLES) <= set(values):
            result[ANGLES] = spread(angles_of(rotation), known)


def covering(spans: pd.DataFrame, times: np.ndarray) -> np.ndarray:
    """For each time, the position of the span that holds it, or -1. Of overlapping spans, the later one counts."""
    order = np.argsort(times, kind="stable")
    ordered, found = times[order], np.full(len(times), -1)
    starts, ends = spans["start"].to_numpy(float), spans["end"].to_numpy(float)
    for row in np.argsort(starts, kind="stable"):
        if starts[row] < ends[row]:
            found[order[np.searchsorted(ordered, starts[row]) : np.searchsorted(ordered, ends[row])]] = row
    return found


def tier(annotations: pd.DataFrame, name: str) -> pd.DataFrame:
    """A tier's annotations. Its name matches in any letter case and with any punctuation."""
    return annotations[
        annotations["tier"].isin([own for own in annotations["tier"].unique() if plain(own) == plain(name)])
    ]


def inside(annotations: pd.DataFrame, times: np.ndarray, values: Mapping[str, Any]) -> np.ndarray:
    """Which times lie in an annotation of each named tier whose value matches a pattern, or one of a list."""
    mask = np.ones(len(times), bool)
    for name, wanted in values.items():
        patterns = [
            str(one).strip().casefold() for one in (wanted if isinstance(wanted, list | tuple | set) else [wanted])
        ]
        spans = tier(annotations, name)
        texts = [value.strip().casefold() for value in spans["value"]]
        matches = [any(text == pattern or fnmatchcase(text, pattern) for pattern in patterns) for text in texts]
        mask &= covering(spans[np.array(matches, bool)], times) >= 0
    return mask
