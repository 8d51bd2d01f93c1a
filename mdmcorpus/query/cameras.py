"""A video camera that is placed in the cabin, such as the one that looks at the road."""

from dataclasses import dataclass

import numpy as np

from mdmcorpus.geometry.lens import Lens
from mdmcorpus.graph import sources
from mdmcorpus.graph.source import Reader
from mdmcorpus.query.lenses import camera_lens
from mdmcorpus.query.placements import PoseSpans, placements
from mdmcorpus.query.streams import VideoStream
from mdmcorpus.store.clocks import Clock


@dataclass(frozen=True)
class PlacedCamera:
    stream: VideoStream
    lens: Lens
    placements: PoseSpans
    clock: Clock

    def pose(self, t: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """At n session times: (n, 4, 4) `cabin_from_camera`, NaN where it is not known, and its rotation's expected
        error in radians."""
        poses, known, rows = self.placements.at(self.clock.to_device(t))
        rotation_sd = np.radians(rows["rotation_sd"].fillna(0).to_numpy())
        return np.where(known[:, None, None], poses.as_matrix(), np.nan), rotation_sd

    def pixels(self, t: np.ndarray, points: np.ndarray) -> np.ndarray:
        """The (n, 2) pixels of (n, 3) points of the cabin, each at its own time; NaN outside the picture."""
        poses = self.pose(t)[0]
        in_camera = np.einsum("nji,nj->ni", poses[:, :3, :3], points - poses[:, :3, 3])  # R' (p - position)
        return self.lens.visible_pixels(in_camera)


def placed_camera(session: Reader, name: str) -> PlacedCamera | None:
    """None unless the session has that video, and the camera's place is known."""
    spans = placements(session, name)
    if not spans or session.get(sources.camera_kind, name) != "video":
        return None
    lens = camera_lens(session, name, session.get(sources.picture_shape, name))
    return PlacedCamera(VideoStream(session, name), lens, spans, session.get(sources.clock, name))


def road_camera(session: Reader) -> PlacedCamera | None:
    return placed_camera(session, session.get(sources.road_camera))
