"""The cap's pose in the cabin, which the steps `face` and `head` both start from."""

import numpy as np
import pandas as pd

from mdmcorpus.geometry.pose import Pose, pose_of
from mdmcorpus.graph import sources
from mdmcorpus.graph.inputs import Inputs
from mdmcorpus.query.placements import placements
from mdmcorpus.store.records import Skip


def cap_in_cabin(inputs: Inputs) -> tuple[pd.DataFrame, Pose]:
    """The rows of `cap_pose` in which `cabin_from_cap` is known, with the camera's errors added; and those poses."""
    camera = inputs.get(sources.cap_camera)
    rows = inputs.get(sources.cap_pose).dropna(subset="qw")
    cabin_from_camera, known, placement = placements(inputs, camera).at(rows["device_t"].to_numpy())
    if not known.any():
        raise Skip(f"the cap's pose in the cabin is not known: it needs the cap, and a place for {camera!r}")
    errors = {
        name: np.hypot(rows[name], placement[name].fillna(0).to_numpy()) for name in ("rotation_sd", "position_sd")
    }
    camera_from_cap = pose_of(rows)
    return rows.assign(**errors)[known], (cabin_from_camera * camera_from_cap)[known]
