"""The few series that show what went on in a session, as `t` and `value` by name."""

import pandas as pd

from mdmcorpus.geometry.pose import ANGLES
from mdmcorpus.store.reading import Query
from mdmcorpus.store.session import SessionStore
from mdmcorpus.store.tables import TABLES

UNITS = {"speed": " (m/s)", "steering": " (deg)"}
MOST_SIGNALS = 4


def head_series(session: SessionStore) -> dict[str, pd.DataFrame]:
    if not (session.is_current("head") and session.file("head_pose")):
        return {}
    head = session.table("head_pose", ["t", *ANGLES]).dropna(subset="t")
    return {angle: head[["t", angle]].rename(columns={angle: "value"}) for angle in ANGLES if len(head)}


def vehicle_series(session: SessionStore) -> dict[str, pd.DataFrame]:
    """The standard signals. Where the settings name none, a few signals whose names sound like them."""
    rows = session.table("vehicle", ["t", "signal", "value"])
    if rows.empty and (first := next(session.batches(Query(TABLES["can"], ["message", "signal"])), None)) is not None:
        names = first.to_pandas().drop_duplicates()
        names = names[names["signal"].str.contains("speed|steer|brake|gas|accel|pedal|throttle", case=False)]
        rows = pd.concat([rows, *(
            session.table("can", ["t", "signal", "value"], where={"message": message, "signal": signal})
            for message, signal in names.drop_duplicates("signal").head(MOST_SIGNALS).itertuples(index=False)
        )])  # fmt: skip
    return {name + UNITS.get(name, ""): own[["t", "value"]] for name, own in rows.dropna(subset="t").groupby("signal")}
