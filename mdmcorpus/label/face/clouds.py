"""The points of depth frames, in the cabin's frame."""

from collections.abc import Callable

import cv2
import numpy as np

from mdmcorpus.geometry.matrices import moved
from mdmcorpus.geometry.pose import Pose

# All values here are rules of thumb.
EDGE_STEP = 0.018  # metres among a pixel's neighbours; across such a step, a depth camera invents points
HEAD_RADIUS = 0.2  # metres from the middle of the cap
MOST_POINTS = 4000  # of the head in one frame, which bounds time and memory
OUT_OF_RANGE = 1e3  # metres: further than any return

ReadCloud = Callable[[int], np.ndarray]  # a depth frame's (n, 3) points in the cabin, by its number


def depth_points(xyz: np.ndarray, cabin_from_camera: np.ndarray) -> np.ndarray:
    """(n, 3) points of a (rows, columns, 3) depth picture, moved by a 4 x 4 matrix, without flying pixels at edges."""
    z = xyz[..., 2]
    keep = np.isfinite(z)
    is_picture = len(z) > 1  # an unordered cloud comes as one row, in which neighbours mean nothing
    if is_picture:
        neighbours = np.ones((3, 3), np.uint8)
        farthest = cv2.dilate(np.fmax(z, 0), neighbours)  # `fmax` and `fmin` replace NaN by what never wins
        nearest = cv2.erode(np.fmin(z, OUT_OF_RANGE), neighbours)
        keep &= farthest - nearest < EDGE_STEP
    return moved(cabin_from_camera, xyz[keep])


class HeadClouds:
    """The points around the head in each depth frame, which is read only once."""

    def __init__(self, read_cloud: ReadCloud) -> None:
        self._read_cloud = read_cloud
        self._cache: dict[int, np.ndarray] = {}

    def points(self, frame: int, cabin_from_cap: Pose) -> np.ndarray:
        """(n, 3) points in the cabin, around where the cap was said to be when this frame was first asked for."""
        if frame not in self._cache:
            points = self._read_cloud(frame)
            points = points[((points - cabin_from_cap.translation) ** 2).sum(axis=1) < HEAD_RADIUS**2]
            self._cache[frame] = points[:: len(points) // MOST_POINTS + 1].astype(np.float32)
        return self._cache[frame]
