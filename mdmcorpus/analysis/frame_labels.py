"""Head-pose labels on any camera's frames, for training and scoring estimators."""

import numpy as np
import pandas as pd

from mdmcorpus.geometry.pose import ANGLES, POSITION, QUATERNION, columns_of, pose_of
from mdmcorpus.query.align import sample
from mdmcorpus.query.placements import UNSEEN_SLIP_SD, placements
from mdmcorpus.query.session import SessionView

TRUSTED_SD = 1.0  # degrees
IN_CAMERA = [f"camera_{name}" for name in POSITION + QUATERNION]


def frame_labels(session: SessionView, stream: str, max_sd: float = TRUSTED_SD) -> pd.DataFrame:
    """A row for each frame: `cabin_from_head`, its angles, `camera_from_head`, and whether they are `trusted`.

    Without a depth camera, every label carries an allowance for unseen slips. That does not count towards `max_sd`.
    """
    session.check_camera(stream)
    frames = session.table("frames", ["frame", "t", "device_t"], where={"stream": stream})
    head = session.table("head_pose", ["t", *POSITION, *QUATERNION, *ANGLES, "rotation_sd"])
    rows = frames.join(sample(head, frames["t"].to_numpy(), "interpolate", None))
    allowance = 0 if session.file("face") or not session.record("face") else UNSEEN_SLIP_SD
    cameras, placed, _ = placements(session, stream).at(rows.pop("device_t").to_numpy())
    known = placed & rows["qw"].notna().to_numpy()
    in_camera = columns_of(cameras[known].inv() * pose_of(rows[known]), known).values()
    return rows.assign(**dict(zip(IN_CAMERA, in_camera)), trusted=rows["rotation_sd"] <= np.hypot(max_sd, allowance))
