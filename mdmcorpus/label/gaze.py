"""The `gaze` step: the direction from the eyes to whatever the annotations say the driver is looking at."""

import re
from collections.abc import Iterator
from concurrent.futures import Executor
from dataclasses import dataclass

import numpy as np
import pandas as pd

from mdmcorpus.errors import listed
from mdmcorpus.formats.table import plain
from mdmcorpus.geometry.lens import Lens
from mdmcorpus.geometry.pose import POSITION, direction_of
from mdmcorpus.label.cameras import Spans
from mdmcorpus.label.cap import video_lens
from mdmcorpus.label.protocol import protocol_columns
from mdmcorpus.store.align import sample, tier
from mdmcorpus.store.session import SessionStore
from mdmcorpus.store.steps import Output, Skip
from mdmcorpus.store.streams import VideoStream

TARGET = [f"target_{axis}" for axis in POSITION]
FAR = 30.0  # metres; the distance of a road target that was given none
PIXEL_SD = 5
LONGEST_PIXEL_STEP = 1.0  # seconds between two pixels of a road target


def marker_key(text: str) -> str:
    """The same for `14`, ` 14 `, `14.0`, `014` and `marker 14`."""
    number = re.fullmatch(r"(?:marker|m|no)?[\s#._:-]*?0*(\d+)(?:[.,]0*)?", text := text.strip().casefold())
    return (
        number[1]
        if number and text[0] not in "-."
        else plain(text.removeprefix("marker"))
        if text[:1].isalpha()
        else text
    )


@dataclass(frozen=True)
class RoadCamera:
    """The camera that looks out of the car, at the times of the cap's frames."""

    session: SessionStore
    name: str
    lens: Lens
    placements: Spans

    def pose(self, t: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """`cabin_from_camera` as matrices, NaN where it is not known, and their rotation's doubt in radians."""
        poses, known, rows = self.placements.at(self.session.clock(self.name).to_device(t))
        return np.where(known[:, None, None], poses.as_matrix(), np.nan), np.radians(
            rows["rotation_sd"].fillna(0).to_numpy()
        )

    def in_cabin(self, t: np.ndarray, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Points of the camera's frame in the cabin's, and the error that the camera's place adds to them."""
        poses, doubt = self.pose(t)
        return np.einsum("nij,nj->ni", poses[:, :3, :3], points) + poses[:, :3, 3], doubt * np.linalg.norm(
            points, axis=1
        )

    def pixels(self, t: np.ndarray, points: np.ndarray) -> np.ndarray:
        poses = self.pose(t)[0]
        return self.lens.visible_pixels(np.einsum("nji,nj->ni", poses[:, :3, :3], points - poses[:, :3, 3]))


def label_gaze(session: SessionStore, out: Output, pool: Executor) -> None:
    head, annotations, tiers = session.table("head_pose"), session.table("annotations"), session.settings.tiers
    if head.empty:
        raise Skip("there is no head pose")
    name = session.rig.settings.board.camera if session.rig.settings.board else "road"
    placements = Spans.of(session, "cameras", name)
    road = (
        RoadCamera(session, name, video_lens(VideoStream(session, name)), placements) if len(placements.rows) else None
    )

    names = {"marker": tiers.markers, "board": tiers.board, "road": tiers.road}
    spans = pd.concat({source: tier(annotations, own) for source, own in names.items()}, names=["source"])
    spans = spans.reset_index(0).sort_values("start", kind="stable", ignore_index=True)
    if untimed := spans["start"].isna().sum():
        out.warn(f"{untimed} gaze annotations have no session time, since their media is not aligned")
    rows = _agreed(_frames_in(_named(spans.dropna(subset=["start", "end"]), session, out), head), out)
    target, target_sd = np.full((len(rows), 3), np.nan), np.full(len(rows), np.nan)
    for own, points, sd in _targets(session, rows, road, out):
        target[own], target_sd[own] = points, sd

    ray = target - rows[POSITION].to_numpy()
    azimuth, elevation = direction_of(ray)
    sd = np.degrees(np.hypot(target_sd, rows["position_sd"].to_numpy()) / np.linalg.norm(ray, axis=1))
    t = rows["t"].to_numpy()
    pixels = road.pixels(t, target) if road else np.full((len(rows), 2), np.nan)
    if "distance" in rows:  # a far target's direction is known, but not its place
        target[(rows["source"] == "road") & rows["distance"].isna()] = np.nan
    labels = rows[["frame", "device_t", "stream", "source", "target", "glance"]].assign(
        azimuth=azimuth, elevation=elevation, direction_sd=sd, road_u=pixels[:, 0], road_v=pixels[:, 1],
        **dict(zip(TARGET, target.T)), **protocol_columns(session, t, out),
    )  # fmt: skip
    out.write("gaze", labels)
    counts = labels.groupby("source")["azimuth"].agg(["count", "size"])
    out.note(
        listed(f"{source}: {known} of {size} frames have a direction" for source, (known, size) in counts.iterrows())
        or "no glances"
    )


def _named(spans: pd.DataFrame, session: SessionStore, out: Output) -> pd.DataFrame:
    """The spans with their `target`, without those that name no marker of the rig."""
    names = list(session.rig.settings.markers.tags)
    markers = {marker_key(name): name for name in names} | {name: name for name in names}
    targets = [
        {"board": "board", "road": value.strip()}.get(
            source, markers.get(value.strip()) or markers.get(marker_key(value))
        )
        for source, value in zip(spans["source"], spans["value"])
    ]
    spans = spans.assign(target=pd.Series(targets, spans.index, "str"), glance=spans.index)
    if len(odd := spans[spans["target"].isna()]):
        places = listed((f"{row.value!r} at {row.start:.2f} s" for row in odd.itertuples()), 30)
        out.warn(f"no marker of the rig is named {places}. Those glances are left out; correct them in ELAN")
    return spans.dropna(subset="target")


def _frames_in(spans: pd.DataFrame, head: pd.DataFrame) -> pd.DataFrame:
    head = head.dropna(subset="t").sort_values("t", kind="stable")
    first, last = (np.searchsorted(head["t"], spans[bound]) for bound in ("start", "end"))
    frames = [np.arange(*bounds) for bounds in zip(first, last)]
    rows = head.iloc[np.concatenate([np.empty(0, int), *frames])].reset_index(drop=True)
    about = spans[["source", "target", "glance"]].iloc[np.repeat(np.arange(len(spans)), list(map(len, frames)))]
    return pd.concat([rows, about.reset_index(drop=True)], axis=1).sort_values("frame", kind="stable")


def _agreed(rows: pd.DataFrame, out: Output) -> pd.DataFrame:
    """A frame has one target. Where annotations name two, it has none."""
    rows = rows.drop_duplicates(["frame", "source", "target"])
    disputed = rows.duplicated("frame", keep=False)
    if disputed.any():
        times = listed(f"{t:.2f} s" for t in rows[disputed].groupby("glance")["t"].min().drop_duplicates())
        out.warn(
            f"{rows['frame'][disputed].nunique()} frames are left out, "
            f"since annotations give them two targets: at {times}"
        )
    return rows[~disputed].reset_index(drop=True)


def _targets(
    session: SessionStore, rows: pd.DataFrame, road: RoadCamera | None, out: Output
) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """For some rows at a time: their targets in the cabin, and the doubt of those."""
    t, source = rows["t"].to_numpy(), rows["source"].to_numpy()
    markers = session.table("markers").set_index("marker").reindex(rows["target"][source == "marker"])
    yield source == "marker", markers[POSITION].to_numpy(float), markers["position_sd"].to_numpy(float)
    if road is None:
        return
    own = source == "board"
    board = sample(session.table("board", ["t", *POSITION, "position_sd"]), t[own], "interpolate", None)
    points, camera_sd = road.in_cabin(t[own], board[POSITION].to_numpy(float))
    # The board's own error lies along the camera's line of sight, of which the eyes see only the parallax.
    parallax = np.linalg.norm(rows[POSITION][own] - road.pose(t[own])[0][:, :3, 3], axis=1) / np.linalg.norm(
        points, axis=1
    )
    yield own, points, np.hypot(board["position_sd"].to_numpy(float) * parallax, camera_sd)

    pixels = session.table("road_pixels").sort_values("frame")
    times = session.table("frames", ["frame", "t"], where={"stream": road.name}).set_index("frame")["t"]
    pixels = pixels.assign(t=times.reindex(pixels["frame"]).to_numpy()).drop(columns="frame")
    if (outside := (pixels[["u", "v"]] >= list(road.lens.size)).any(axis=1) | pixels["t"].isna()).any():
        out.warn(f"{outside.sum()} road target pixels lie outside the pictures or the frames of {road.name!r}")
    period = times.diff().median()
    rows["distance"] = np.nan
    for _, glance in rows[source == "road"].groupby("glance"):
        at = glance["t"].to_numpy()
        given = pixels[~outside & pixels["t"].between(at[0] - 2 * period, at[-1] + 2 * period)]
        seen = sample(given, at, "interpolate", LONGEST_PIXEL_STEP).fillna(sample(given, at, "nearest", period))
        rows.loc[glance.index, "distance"] = distance = seen["distance"].to_numpy(float)
        rays = road.lens.rays(seen[["u", "v"]].to_numpy(float))
        reach = np.nan_to_num(distance, nan=FAR)
        points, camera_sd = road.in_cabin(at, rays * (reach / np.linalg.norm(rays, axis=1))[:, None])
        baseline = np.linalg.norm(glance[POSITION] - road.pose(at)[0][:, :3, 3], axis=1)
        yield (
            glance.index.to_numpy(),
            points,
            np.hypot(camera_sd, reach * PIXEL_SD / road.lens.fx + baseline * np.isnan(distance) / 2),
        )
