"""What the driver was doing at some times: the activity, its protocol step, and whether the car was driving."""

from typing import Any

import numpy as np
import pandas as pd

from mdmcorpus.errors import listed
from mdmcorpus.formats.table import plain
from mdmcorpus.query.align import covering, sample, tier
from mdmcorpus.settings.session import PARKED_STEPS, PROTOCOL
from mdmcorpus.store.records import Output
from mdmcorpus.store.session import SessionStore

WALKING_PACE = 0.5  # m/s


def protocol_steps(session: SessionStore, activities: pd.Series) -> pd.Series:
    """NaN for an activity that has none."""
    names = {name: step for step, name in enumerate(PROTOCOL, 1)} | session.settings.activities
    steps = {plain(name): step for name, step in names.items()}
    return pd.Series([steps.get(plain(value)) for value in activities], activities.index, float)


def protocol_columns(session: SessionStore, t: np.ndarray, out: Output | None = None) -> dict[str, Any]:
    spans = tier(session.table("annotations"), session.settings.tiers.activity)
    spans = spans.assign(step=protocol_steps(session, spans["value"])).reset_index(drop=True)
    if out and len(unmapped := spans["value"][spans["step"].isna()].unique()):
        out.note(f"activities without a protocol step: {listed(map(repr, unmapped))}. Map them under [activities]")
    own = spans.reindex(covering(spans, t))
    step = own["step"].to_numpy(float)
    speed = sample(session.table("vehicle", ["t", "value"], where={"signal": "speed"}), t, "nearest", 1)[
        "value"
    ].to_numpy(float)
    driving = pd.array(
        np.where(np.isfinite(step), ~np.isin(step, PARKED_STEPS), np.abs(speed) > WALKING_PACE), "boolean"
    )
    driving[np.isnan(step) & np.isnan(speed)] = pd.NA
    return {"activity": own["value"].to_numpy(), "protocol_step": step, "driving": driving}
