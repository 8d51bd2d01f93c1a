"""Where gaze targets are in the cabin: markers, the board, and things on the road.

`frames` are rows of `head_pose` with their glance's `source`, `target` and `glance`.
"""

import numpy as np
import pandas as pd

from mdmcorpus.geometry.pose import POSITION
from mdmcorpus.graph import sources
from mdmcorpus.graph.inputs import Inputs
from mdmcorpus.query.align import sample
from mdmcorpus.query.cameras import PlacedCamera, placed_camera
from mdmcorpus.query.times import timed
from mdmcorpus.store.records import Output

# These three are assumptions.
FAR = 30.0  # metres: the distance of a road target that was given none
FAR_SD = FAR / 2
PIXEL_SD = 5  # of a road target that a person clicked
LONGEST_PIXEL_STEP = 1.0  # seconds between two pixels of a road target
MARGIN = 2  # frames beyond a glance in which a pixel still belongs to it


def locate_targets(inputs: Inputs, frames: pd.DataFrame, road: PlacedCamera | None, out: Output) -> pd.DataFrame:
    """Each frame's target: `x, y, z`, its `position_sd` across the line of sight, and whether its distance is
    `assumed`. All are null where it cannot be placed."""
    at_markers, at_board, at_road = (frames[frames["source"] == source] for source in ("marker", "board", "road"))
    markers = inputs.get(sources.markers).set_index("marker")
    parts = [markers.reindex(at_markers["target"]).set_axis(at_markers.index)]
    board = inputs.get(sources.board_tag)
    if board and (board_camera := placed_camera(inputs, board.camera)):
        parts.append(_board_targets(inputs, at_board, board_camera))
    if road:
        pixels = _road_pixels(inputs, road, out)
        parts += [_road_target(glance, pixels, road) for _, glance in at_road.groupby("glance")]
    return pd.concat(parts).reindex(frames.index, columns=[*POSITION, "position_sd", "assumed"])


def _board_targets(inputs: Inputs, frames: pd.DataFrame, camera: PlacedCamera) -> pd.DataFrame:
    """Nearly all of a far tag's error is in its range."""
    track = timed(inputs, inputs.get(sources.board))[["t", *POSITION, "position_sd"]]
    board = sample(track, frames["t"].to_numpy(), "interpolate", None)
    range_sd = board["position_sd"].to_numpy(float)
    return _in_cabin(camera, frames, board[POSITION].to_numpy(float), np.zeros(len(frames)), range_sd)


def _road_pixels(inputs: Inputs, road: PlacedCamera, out: Output) -> pd.DataFrame:
    pixels = inputs.get(sources.road_pixels)
    inside = (pixels[["u", "v", "frame"]] < [*road.lens.size, len(road.stream)]).all(axis=1)
    if not inside.all():
        out.warn(f"{(~inside).sum()} road target pixels lie outside the pictures or the frames of {road.stream.name!r}")
    pixels = pixels[inside]
    return pixels.assign(t=road.clock.to_session(road.stream.times[pixels["frame"]])).drop(columns="frame")


def _road_target(glance: pd.DataFrame, pixels: pd.DataFrame, road: PlacedCamera) -> pd.DataFrame:
    t, period = glance["t"].to_numpy(), road.stream.period
    given = pixels[pixels["t"].between(t[0] - MARGIN * period, t[-1] + MARGIN * period)]
    seen = sample(given, t, "interpolate", LONGEST_PIXEL_STEP).fillna(sample(given, t, "nearest", period))
    assumed = seen["distance"].isna().to_numpy()
    distance = seen["distance"].fillna(FAR).to_numpy(float)
    rays = road.lens.rays(seen[["u", "v"]].to_numpy(float))
    points = rays * (distance / np.linalg.norm(rays, axis=1))[:, None]
    return _in_cabin(road, glance, points, distance * PIXEL_SD / road.lens.fx, assumed * FAR_SD).assign(assumed=assumed)


def _in_cabin(
    camera: PlacedCamera, frames: pd.DataFrame, points: np.ndarray, across_sd: np.ndarray, range_sd: np.ndarray
) -> pd.DataFrame:
    """(n, 3) points of a camera's frame as targets, given their errors across its line of sight and along it.

    Of an error in range, the eyes see only the parallax: their distance from the camera over the target's.
    """
    cabin_from_camera, rotation_sd = camera.pose(frames["t"].to_numpy())
    rotation, position = cabin_from_camera[:, :3, :3], cabin_from_camera[:, :3, 3]
    distance = np.linalg.norm(points, axis=1)
    parallax = np.linalg.norm(frames[POSITION].to_numpy() - position, axis=1) / distance
    position_sd = np.linalg.norm([across_sd, rotation_sd * distance, range_sd * parallax], axis=0)
    places = np.einsum("nij,nj->ni", rotation, points) + position
    return pd.DataFrame(places, frames.index, POSITION).assign(position_sd=position_sd)
