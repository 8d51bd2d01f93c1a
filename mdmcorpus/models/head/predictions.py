"""An estimator's head pose for every depth frame of a session, as the table that `mdm benchmark` reads."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from mdmcorpus.errors import MdmError, listed
from mdmcorpus.geometry.pose import ANGLES, Rotation, angles_of, spread
from mdmcorpus.models.head.icp import icp_rotations
from mdmcorpus.progress import progress
from mdmcorpus.query.placements import placements
from mdmcorpus.query.session import SessionView

if TYPE_CHECKING:
    from mdmcorpus.models.head.network import PointCloudPose


def depth_stream(sessions: Sequence[SessionView], name: str | None) -> str:
    """The depth camera that is named, or the only one."""
    names = sorted({device for session in sessions for device in session.devices("depth")})
    if not names:
        raise MdmError("no session has a depth camera, which head pose from point clouds needs. Ingest one that has.")
    if name is None and len(names) == 1:
        return names[0]
    if name is None or name.lower() not in names:
        raise MdmError(f"name the depth camera with --stream. Choose from: {listed(names)}")
    return name.lower()


def predictions(model: "PointCloudPose | None", stream: str, session: SessionView) -> pd.DataFrame:
    """Yaw, pitch and roll in the cabin, by the network or else by ICP. The cap plays no part."""
    rows = session.table("frames", ["stream", "frame", "t", "device_t"], where={"stream": stream})
    cabin_from_camera, placed, _ = placements(session, stream).at(rows.pop("device_t").to_numpy())
    if not placed.any():
        raise MdmError(f"{session.name}: {stream!r} is not placed in the cabin. See: mdm status {session.name}")
    label = f"{session.name}: {'ICP' if model is None else 'predicting'}"
    clouds = map(session.depth_stream(stream).points, progress(range(len(rows)), label, len(rows)))
    # (frames, 4), and NaN without an answer. ICP's are in the cabin's frame, and the network's in the camera's.
    quaternions = icp_rotations(clouds, cabin_from_camera.rotation) if model is None else model.predict(clouds)
    known = placed & np.isfinite(quaternions[:, 0])
    rotations = Rotation.from_quat(quaternions[known])
    cabin_from_head = rotations if model is None else cabin_from_camera.rotation[known] * rotations
    rows.insert(0, "session", session.name)
    return rows.assign(**dict(zip(ANGLES, spread(angles_of(cabin_from_head), known).T)))
