"""The `gaze` step: the direction from the eyes to whatever the annotations say the driver is looking at."""

import re
from concurrent.futures import Executor

import numpy as np
import pandas as pd

from mdmcorpus.annotations.protocol import protocol_columns
from mdmcorpus.errors import listed
from mdmcorpus.formats.table import plain
from mdmcorpus.geometry.pose import POSITION, direction_of
from mdmcorpus.label.targets import RoadCamera, locate_targets
from mdmcorpus.query.align import tier
from mdmcorpus.store.records import Output, Skip
from mdmcorpus.store.session import SessionStore


def marker_key(text: str) -> str:
    """The same for `14`, ` 14 `, `14.0`, `014` and `marker 14`; and for a name in any letter case."""
    text = text.strip().casefold()
    if number := re.fullmatch(r"(?:(?:marker|m|no)[\s._:-]*)?#?0*(\d+)(?:[.,]0*)?", text):
        return number[1]
    return plain(text.removeprefix("marker")) if text[:1].isalpha() else text


def marker_names(values: pd.Series, names: list[str]) -> pd.Series:
    """The marker that each annotated value means; null where it means none."""
    markers = {marker_key(name): name for name in names} | {name: name for name in names}
    return pd.Series(
        [markers.get(text.strip()) or markers.get(marker_key(text)) for text in values], values.index, "str"
    )


def label_gaze(session: SessionStore, out: Output, pool: Executor) -> None:
    head, annotations, tiers = session.table("head_pose"), session.table("annotations"), session.settings.tiers
    if head.empty:
        raise Skip("there is no head pose")
    names = {"marker": tiers.markers, "board": tiers.board, "road": tiers.road}
    spans = pd.concat({source: tier(annotations, own) for source, own in names.items()}, names=["source"])
    spans = spans.reset_index(0).sort_values("start", kind="stable", ignore_index=True)
    if untimed := spans["start"].isna().sum():
        out.warn(f"{untimed} gaze annotations have no session time, since their media is not aligned")
    rows = _agreed(_frames_in(_named(spans.dropna(subset=["start", "end"]), session, out), head), out)

    road, t = RoadCamera.of(session), rows["t"].to_numpy()
    targets = locate_targets(session, rows, road, out)
    places = targets[POSITION].to_numpy(float)
    rays = places - rows[POSITION].to_numpy()
    labels = rows[["frame", "device_t", "stream", "source", "target", "glance"]].assign(
        **protocol_columns(session, t, out)
    )
    labels["azimuth"], labels["elevation"] = direction_of(rays)
    doubt = np.hypot(targets["position_sd"].to_numpy(float), rows["position_sd"])
    labels["direction_sd"] = np.degrees(doubt / np.linalg.norm(rays, axis=1))
    if road:
        labels["road_u"], labels["road_v"] = road.pixels(t, places).T
    for axis in POSITION:
        labels[f"target_{axis}"] = targets[axis].mask(targets["assumed"].eq(True))
    out.write("gaze", labels)
    counts = labels.groupby("source")["azimuth"].agg(["count", "size"]).itertuples()
    out.note(
        listed(f"{name}: {known} of {size} frames have a direction" for name, known, size in counts) or "no glances"
    )


def _named(spans: pd.DataFrame, session: SessionStore, out: Output) -> pd.DataFrame:
    """The spans with their `target`, without those that name no marker of the rig."""
    texts, marked = spans["value"].str.strip(), marker_names(spans["value"], list(session.rig.settings.markers.tags))
    targets = texts.mask(spans["source"] == "board", "board").mask(spans["source"] == "marker", marked)
    spans = spans.assign(target=targets, glance=spans.index)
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
