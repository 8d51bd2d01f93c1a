"""Which span holds a time."""

import numpy as np
import pandas as pd


def covering(spans: pd.DataFrame, times: np.ndarray) -> np.ndarray:
    """For each time, the position of the span that holds it, or -1. Of overlapping spans, the later one counts."""
    order = np.argsort(times, kind="stable")
    ordered, found = times[order], np.full(len(times), -1)
    starts, ends = spans["start"].to_numpy(float), spans["end"].to_numpy(float)
    for row in np.argsort(starts, kind="stable"):
        if starts[row] < ends[row]:
            found[order[np.searchsorted(ordered, starts[row]) : np.searchsorted(ordered, ends[row])]] = row
    return found
