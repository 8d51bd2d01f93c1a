"""Bringing a series onto other times."""

import numpy as np
import pandas as pd

from mdmcorpus.errors import unknown
from mdmcorpus.geometry.pose import ANGLES, QUATERNION, Rotation, angles_of, slerp, spread
from mdmcorpus.geometry.trajectory import bracket

# Each method's default tolerance, in a series' own sampling steps: room for jitter, but not for a missing sample.
USUAL_STEPS = {"nearest": 0.75, "previous": 1.5, "interpolate": 1.5}
ROUNDING = 1e-9  # seconds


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
    tolerance += ROUNDING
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
            result[name] = _wrapped(column[before] + share * _wrapped(change))
        else:
            result[name] = column[before] + share * change
    if set(QUATERNION) <= set(values):
        known, quaternions = result["qw"].notna().to_numpy(), values[QUATERNION].to_numpy()
        first, second = (Rotation.from_quat(quaternions[rows[known]]) for rows in (before, after))
        rotation = slerp(first, second, share[known])
        result[QUATERNION] = spread(rotation.as_quat(canonical=True), known)
        if set(ANGLES) <= set(values):
            result[ANGLES] = spread(angles_of(rotation), known)


def _wrapped(degrees: np.ndarray) -> np.ndarray:
    return (degrees + 180) % 360 - 180
