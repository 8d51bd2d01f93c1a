"""The `gaze` step: the direction from the eyes to whatever the annotations say the driver is looking at."""

from concurrent.futures import Executor

import numpy as np
import pandas as pd

from mdmcorpus.annotations.markers import marker_names
from mdmcorpus.annotations.protocol import activity_spans, protocol_at
from mdmcorpus.errors import listed
from mdmcorpus.geometry.pose import POSITION, direction_of
from mdmcorpus.graph import sources
from mdmcorpus.graph.inputs import Inputs
from mdmcorpus.label.targets import locate_targets
from mdmcorpus.query.cameras import road_camera
from mdmcorpus.query.times import timed
from mdmcorpus.settings.session import TierRole
from mdmcorpus.store.records import Output, Skip

GLANCE_TIERS: dict[str, TierRole] = {"marker": "markers", "board": "board", "road": "road"}  # by `source`


def label_gaze(inputs: Inputs, out: Output, pool: Executor) -> None:
    head = inputs.get(sources.head_pose)
    if head.empty:
        raise Skip("there is no head pose")
    frames = _undisputed(_frames_in(_glances(inputs, out), timed(inputs, head)), out)
    t = frames["t"].to_numpy()
    road = road_camera(inputs)
    targets = locate_targets(inputs, frames, road, out)
    places = targets[POSITION].to_numpy(float)
    rays = places - frames[POSITION].to_numpy()

    labels = frames[["frame", "device_t", "stream", "source", "target", "glance"]].join(protocol_at(inputs, t))
    labels["azimuth"], labels["elevation"] = direction_of(rays)
    across_sd = np.hypot(targets["position_sd"].to_numpy(float), frames["position_sd"])  # of both ends of the ray
    labels["direction_sd"] = np.degrees(across_sd / np.linalg.norm(rays, axis=1))
    if road:
        labels["road_u"], labels["road_v"] = road.pixels(t, places).T
    for axis in POSITION:
        labels[f"target_{axis}"] = targets[axis].mask(targets["assumed"].eq(True))
    out.write("gaze", labels)

    activities = activity_spans(inputs)
    if len(unmapped := activities["value"][activities["step"].isna()].unique()):
        out.note(f"activities without a protocol step: {listed(map(repr, unmapped))}. Map them under [activities]")
    counts = [
        f"{source}: {azimuth.count()} of {len(azimuth)} frames have a direction"
        for source, azimuth in labels.groupby("source")["azimuth"]
    ]
    out.note(listed(counts) or "no glances")


def _glances(inputs: Inputs, out: Output) -> pd.DataFrame:
    """The annotated spans in order, with their `source`, their `target` and their number, `glance`."""
    tiers = {source: timed(inputs, inputs.get(sources.protocol_tier, role)) for source, role in GLANCE_TIERS.items()}
    spans = pd.concat(tiers, names=["source"]).reset_index(0).sort_values("start", kind="stable", ignore_index=True)
    if untimed := spans["start"].isna().sum():
        out.warn(f"{untimed} gaze annotations have no session time, since their media is not aligned")
    spans = spans.dropna(subset=["start", "end"])

    markers = marker_names(spans["value"], inputs.get(sources.marker_names))
    targets = spans["value"].str.strip().mask(spans["source"] == "board", "board")
    spans = spans.assign(target=targets.mask(spans["source"] == "marker", markers), glance=spans.index)
    if len(unnamed := spans[spans["target"].isna()]):
        places = listed((f"{value!r} at {start:.2f} s" for value, start in zip(unnamed["value"], unnamed["start"])), 30)
        out.warn(f"no marker of the rig is named {places}. Those glances are left out; correct them in ELAN")
    return spans.dropna(subset="target")


def _frames_in(glances: pd.DataFrame, head: pd.DataFrame) -> pd.DataFrame:
    """A row of `head` for each frame of each glance, with what that glance is."""
    head = head.dropna(subset="t").sort_values("t", kind="stable")
    firsts, stops = (np.searchsorted(head["t"], glances[bound]) for bound in ("start", "end"))
    rows_of_each = [np.arange(first, stop) for first, stop in zip(firsts, stops)]
    frames = head.iloc[np.concatenate([np.empty(0, int), *rows_of_each])].reset_index(drop=True)
    glance_of_each = np.repeat(np.arange(len(glances)), list(map(len, rows_of_each)))
    about = glances[["source", "target", "glance"]].iloc[glance_of_each].reset_index(drop=True)
    return pd.concat([frames, about], axis=1).sort_values("frame", kind="stable")


def _undisputed(frames: pd.DataFrame, out: Output) -> pd.DataFrame:
    """A frame has one target. Where annotations name two, it has none."""
    frames = frames.drop_duplicates(["frame", "source", "target"])
    disputed = frames.duplicated("frame", keep=False)
    if disputed.any():
        times = listed(f"{t:.2f} s" for t in frames[disputed].groupby("glance")["t"].min().drop_duplicates())
        count = frames["frame"][disputed].nunique()
        out.warn(f"{count} frames are left out, since annotations give them two targets: at {times}")
    return frames[~disputed].reset_index(drop=True)
