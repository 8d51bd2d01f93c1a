"""Putting rows that a source gave in device time on the session's clock."""

import numpy as np
import pandas as pd

from mdmcorpus.graph import sources
from mdmcorpus.graph.source import Reader, Source
from mdmcorpus.store.clocks import SESSION_CLOCK, Clock


def timed(session: Reader, rows: pd.DataFrame, clock_of: Source[Clock, str] = sources.clock) -> pd.DataFrame:
    """The rows with `t`, or `start` and `end`. Only the clocks of their own devices are read."""
    devices = rows["stream" if "stream" in rows else "device"]
    times = {name: np.full(len(rows), np.nan) for name in ("t", "start", "end") if f"device_{name}" in rows}
    for device in devices.unique():
        clock = SESSION_CLOCK if pd.isna(device) else session.get(clock_of, device)
        mask = (devices.isna() if pd.isna(device) else devices == device).to_numpy(bool)
        for name, column in times.items():
            column[mask] = clock.to_session(rows[f"device_{name}"].to_numpy(float)[mask], ends=name == "end")
    return rows.assign(**times)
