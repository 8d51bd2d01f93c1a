"""The few series that show what went on in a session, as `t` and `value` by name."""

import pandas as pd

from mdmcorpus.geometry.pose import ANGLES
from mdmcorpus.query.session import SessionView
from mdmcorpus.store.reading import Query
from mdmcorpus.store.tables import TABLES

UNITS = {"speed": " (m/s)", "steering": " (deg)"}
SOUNDS_STANDARD = "speed|steer|brake|gas|accel|pedal|throttle"
MOST_SIGNALS = 4
Traces = dict[str, pd.DataFrame]


def head_traces(session: SessionView) -> Traces:
    if not session.has("head_pose"):
        return {}
    head = session.table("head_pose", ["t", *ANGLES]).dropna(subset="t")
    return {angle: head[["t", angle]].rename(columns={angle: "value"}) for angle in ANGLES if len(head)}


def vehicle_traces(session: SessionView) -> Traces:
    """The standard signals. Where the settings name none, a few signals whose names sound like them."""
    if not session.has("vehicle"):
        return {}
    rows = session.table("vehicle", ["t", "signal", "value"])
    if rows.empty:
        rows = pd.concat([rows, *_likely_signals(session)])
    signals = rows.dropna(subset="t").groupby("signal")
    return {f"{name}{UNITS.get(str(name), '')}": samples[["t", "value"]] for name, samples in signals}


def _likely_signals(session: SessionView) -> list[pd.DataFrame]:
    first_batch = next(session.batches(Query(TABLES["can"], ["message", "signal"])), None)
    if first_batch is None:
        return []
    names = first_batch.to_pandas().drop_duplicates("signal")
    names = names[names["signal"].str.contains(SOUNDS_STANDARD, case=False)].head(MOST_SIGNALS)
    return [session.table("can", ["t", "signal", "value"], where=name) for name in names.to_dict("records")]
