"""The table that gaze models learn from."""

import pandas as pd

from mdmcorpus.geometry.pose import ANGLES, POSITION
from mdmcorpus.query.session import SessionView

GAZE = ["frame", "t", "azimuth", "elevation", "direction_sd", "source", "target", "glance", "protocol_step", "driving"]


def training_table(session: SessionView) -> pd.DataFrame:
    """A row for each frame with both a head pose and a gaze direction."""
    head = session.table("head_pose", ["frame", *POSITION, *ANGLES, "method"])
    gaze = session.table("gaze", GAZE).dropna(subset="azimuth")
    rows = gaze.merge(head, on="frame").astype({"protocol_step": "Int64"})
    rows.insert(0, "driver", pd.Series(session.driver, rows.index, "str"))
    rows.insert(0, "session", pd.Series(session.name, rows.index, "str"))
    return rows
