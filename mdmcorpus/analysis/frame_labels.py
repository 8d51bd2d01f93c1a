"""Head-pose labels on any camera's frames, for training and scoring estimators."""

import numpy as np
import pandas as pd

from mdmcorpus.geometry.pose import ANGLES, POSITION, QUATERNION, columns_of, pose_of
from mdmcorpus.query.align import sample
from mdmcorpus.query.placements import UNSEEN_SLIP_SD, placements
from mdmcorpus.query.session import SessionView

TRUSTED_SD = 1.0  # degrees of a label's `rotation_sd`; a rule of thumb
IN_CAMERA = [f"camera_{name}" for name in POSITION + QUATERNION]


def frame_labels(session: SessionView, stream: str, max_sd: float = TRUSTED_SD) -> pd.DataFrame:
    """A row for each frame: `cabin_from_head`, its angles, `camera_from_head`, and whether they are `trusted`.

    Without a depth camera, every label carries an allowance for unseen slips. That does not count towards `max_sd`.
    """
    session.check_camera(stream)
    frames = session.table("frames", ["frame", "t", "device_t"], where={"stream": stream})
    head = session.table("head_pose", ["t", *POSITION, *QUATERNION, *ANGLES, "rotation_sd"])
    rows = frames.join(sample(head, frames["t"].to_numpy(), "interpolate", None))
    device_times = rows.pop("device_t").to_numpy()

    cabin_from_camera, placed, _ = placements(session, stream).at(device_times)
    known = placed & rows["qw"].notna().to_numpy()
    camera_from_head = cabin_from_camera[known].inv() * pose_of(rows[known])
    in_camera = dict(zip(IN_CAMERA, columns_of(camera_from_head, known).values()))

    are_slips_unseen = session.record("face") is not None and session.file("face") is None
    allowance = UNSEEN_SLIP_SD if are_slips_unseen else 0
    return rows.assign(**in_camera, trusted=rows["rotation_sd"] <= np.hypot(max_sd, allowance))
