"""What the driver was doing at some times: the activity, its protocol step, and whether the car was driving."""

import numpy as np
import pandas as pd

from mdmcorpus.formats.table import plain
from mdmcorpus.graph import sources
from mdmcorpus.graph.source import Reader
from mdmcorpus.query.align import sample
from mdmcorpus.query.spans import covering
from mdmcorpus.query.times import timed
from mdmcorpus.settings.session import PARKED_STEPS, PROTOCOL

WALKING_PACE = 0.5  # m/s; a slower car counts as parked
OLDEST_SPEED = 1.0  # seconds between a time and the sample of speed that stands for it


def protocol_steps(session: Reader, activities: pd.Series) -> pd.Series:
    """NaN for an activity that has none."""
    names = {name: step for step, name in enumerate(PROTOCOL, 1)} | session.get(sources.activity_steps)
    steps = {plain(name): step for name, step in names.items()}
    return pd.Series([steps.get(plain(value)) for value in activities], activities.index, float)


def activity_spans(session: Reader) -> pd.DataFrame:
    """The activity tier's `start`, `end`, `value` and protocol `step`."""
    spans = timed(session, session.get(sources.protocol_tier, "activity"))
    return spans.assign(step=protocol_steps(session, spans["value"]))


def protocol_at(session: Reader, t: np.ndarray) -> pd.DataFrame:
    """`activity`, `protocol_step` and `driving` at each session time."""
    spans = activity_spans(session)
    activities = spans.reindex(covering(spans, t))
    step = activities["step"].to_numpy(float)
    driving = pd.array(~np.isin(step, PARKED_STEPS), "boolean")
    if (unstated := np.isnan(step)).any():
        speeds = timed(session, session.get(sources.speed))[["t", "value"]]
        speed = sample(speeds, t[unstated], "nearest", OLDEST_SPEED)["value"].astype("Float64")
        driving[unstated] = (speed.abs() > WALKING_PACE).array
    return pd.DataFrame({"activity": activities["value"].to_numpy(), "protocol_step": step, "driving": driving})
