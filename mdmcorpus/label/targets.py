"""Where gaze targets are in the cabin: markers, the board, and things on the road."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from mdmcorpus.geometry.lens import Lens
from mdmcorpus.geometry.pose import POSITION
from mdmcorpus.label.cameras import Spans
from mdmcorpus.query.align import sample
from mdmcorpus.query.streams import VideoStream
from mdmcorpus.store.clocks import Clock
from mdmcorpus.store.records import Output
from mdmcorpus.store.session import SessionStore

FAR = 30.0  # metres; the distance of a road target that was given none
PIXEL_SD = 5
LONGEST_PIXEL_STEP = 1.0  # seconds between two pixels of a road target


@dataclass(frozen=True)
class RoadCamera:
    """The camera that looks out of the car."""

    stream: VideoStream
    lens: Lens
    placements: Spans
    clock: Clock

    @classmethod
    def of(cls, session: SessionStore) -> "RoadCamera | None":
        name = session.rig.settings.board.camera if session.rig.settings.board else "road"
        placements = Spans.of(session, "cameras", name)
        if placements.rows.empty or name not in session.devices("video"):
            return None
        lens = session.rig.lens(name, (session.fact("cameras", "shapes") or {}).get(name))
        return cls(VideoStream(session, name), lens, placements, session.clock(name))

    def pose(self, t: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """`cabin_from_camera` as matrices, NaN where it is not known, and their rotation's doubt in radians."""
        poses, known, rows = self.placements.at(self.clock.to_device(t))
        doubt = np.radians(rows["rotation_sd"].fillna(0).to_numpy())
        return np.where(known[:, None, None], poses.as_matrix(), np.nan), doubt

    def pixels(self, t: np.ndarray, points: np.ndarray) -> np.ndarray:
        poses = self.pose(t)[0]
        return self.lens.visible_pixels(np.einsum("nji,nj->ni", poses[:, :3, :3], points - poses[:, :3, 3]))

    def targets(
        self, rows: pd.DataFrame, points: np.ndarray, across_sd: np.ndarray, range_sd: np.ndarray
    ) -> pd.DataFrame:
        """Points of the camera's frame as targets. Of an error in range, the eyes see only the parallax."""
        poses, doubt = self.pose(rows["t"].to_numpy())
        distance = np.linalg.norm(points, axis=1)
        parallax = np.linalg.norm(rows[POSITION].to_numpy() - poses[:, :3, 3], axis=1) / distance
        places = np.einsum("nij,nj->ni", poses[:, :3, :3], points) + poses[:, :3, 3]
        sd = np.linalg.norm([across_sd, doubt * distance, range_sd * parallax], axis=0)
        return pd.DataFrame(places, rows.index, POSITION).assign(position_sd=sd)


def locate_targets(session: SessionStore, rows: pd.DataFrame, road: RoadCamera | None, out: Output) -> pd.DataFrame:
    """For frames with eye positions: their target's `x, y, z`, its `position_sd` across the line of sight, and
    whether its distance is `assumed`."""
    own = rows[rows["source"] == "marker"]
    parts = [session.table("markers").set_index("marker").reindex(own["target"]).set_axis(own.index)]
    if road:
        own = rows[rows["source"] == "board"]
        board = sample(
            session.table("board", ["t", *POSITION, "position_sd"]), own["t"].to_numpy(), "interpolate", None
        )
        parts.append(
            road.targets(own, board[POSITION].to_numpy(float), np.zeros(len(own)), board["position_sd"].to_numpy(float))
        )
        pixels = _road_pixels(session, road, out)
        parts += [_road_target(glance, pixels, road) for _, glance in rows[rows["source"] == "road"].groupby("glance")]
    return pd.concat(parts).reindex(rows.index, columns=[*POSITION, "position_sd", "assumed"])


def _road_pixels(session: SessionStore, road: RoadCamera, out: Output) -> pd.DataFrame:
    pixels = session.table("road_pixels")
    inside = (pixels[["u", "v", "frame"]] < [*road.lens.size, len(road.stream)]).all(axis=1)
    if not inside.all():
        out.warn(f"{(~inside).sum()} road target pixels lie outside the pictures or the frames of {road.stream.name!r}")
    pixels = pixels[inside]
    return pixels.assign(t=road.clock.to_session(road.stream.times[pixels["frame"]])).drop(columns="frame")


def _road_target(glance: pd.DataFrame, pixels: pd.DataFrame, road: RoadCamera) -> pd.DataFrame:
    at, period = glance["t"].to_numpy(), road.stream.period
    given = pixels[pixels["t"].between(at[0] - 2 * period, at[-1] + 2 * period)]
    seen = sample(given, at, "interpolate", LONGEST_PIXEL_STEP).fillna(sample(given, at, "nearest", period))
    assumed, distance = seen["distance"].isna().to_numpy(), seen["distance"].fillna(FAR).to_numpy(float)
    rays = road.lens.rays(seen[["u", "v"]].to_numpy(float))
    points = rays * (distance / np.linalg.norm(rays, axis=1))[:, None]
    return road.targets(glance, points, distance * PIXEL_SD / road.lens.fx, assumed * FAR / 2).assign(assumed=assumed)
