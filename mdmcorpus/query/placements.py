"""Where a camera was in the cabin, and where the cap sat on the head."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from mdmcorpus.geometry.pose import Pose, Rotation, pose_of
from mdmcorpus.graph import sources
from mdmcorpus.graph.source import Reader
from mdmcorpus.query.spans import covering

# Degrees by which a cap may slip where no depth camera shows the face. It is an assumption, and no measurement.
UNSEEN_SLIP_SD = 2.0


class PosesAt(NamedTuple):
    """For each of some times."""

    poses: Pose  # meaningless where they are not known
    known: np.ndarray
    rows: pd.DataFrame  # that the poses come from; null where they are not known


@dataclass(frozen=True)
class PoseSpans:
    """Poses that each hold for a span of one device's time."""

    rows: pd.DataFrame

    @classmethod
    def from_rows(cls, rows: pd.DataFrame) -> "PoseSpans":
        """Of `cameras` or `cap_fits`."""
        rows = rows.dropna(subset="qw").reset_index(drop=True)
        return cls(rows.assign(start=rows["device_start"], end=rows["device_end"]))

    def __len__(self) -> int:
        return len(self.rows)

    def at(self, device_times: np.ndarray) -> PosesAt:
        row = covering(self.rows, device_times)
        poses = pose_of(self.rows)[row] if len(self) else Pose.from_rotation(Rotation.identity(len(row)))
        return PosesAt(poses, row >= 0, self.rows.reindex(row))


def placements(session: Reader, camera: str) -> PoseSpans:
    """`cabin_from_camera` over a camera's own time. It is empty if the camera is not placed."""
    return PoseSpans.from_rows(session.get(sources.placements, camera))
