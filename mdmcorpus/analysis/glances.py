"""Glances at zones, and time off the road."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np
import pandas as pd

from mdmcorpus.annotations.markers import marker_names
from mdmcorpus.annotations.tiers import tier
from mdmcorpus.formats.table import plain
from mdmcorpus.query.session import SessionView
from mdmcorpus.query.spans import covering
from mdmcorpus.settings.rig import Zone
from mdmcorpus.store.facts import IngestFacts

OFF_ROAD, NO_ACTIVITY = "(off the road)", "(none)"
LONG = 2.0  # seconds
BRIDGED = 0.1  # seconds; a shorter unknown time does not end a glance
LIKELY = 0.5  # the probability from which a frame is taken to be in a zone
SPAN = ["start", "end", "zone"]


def tier_spans(session: SessionView, name: str | None, zones: Mapping[str, Zone], road: str) -> pd.DataFrame:
    """A tier's values are its zones, but a marker stands for the zone that lists it. Without a name, these are the
    protocol's glances: at markers, and at the road."""
    annotations, tiers = session.table("annotations"), session.settings.tiers
    spans = tier(annotations, name or tiers.markers)
    spans = spans.assign(zone=spans["value"].str.strip().str.casefold())
    if name is None or plain(name) == plain(tiers.markers):
        markers = list(session.rig.settings.markers.tags) if session.record("rig") else []
        named = marker_names(spans["value"], markers) if markers else spans["zone"]
        owners = {marker: zone for zone in reversed(list(zones)) for marker in zones[zone].markers}
        spans = spans.assign(zone=[owners.get(own, f"marker {own}") if pd.notna(own) else "" for own in named])
    if name is None:
        spans = pd.concat([spans, tier(annotations, tiers.road).assign(zone=road)])
    return spans.loc[(spans["zone"] != "") & (spans["end"] > spans["start"]), SPAN]


def frame_spans(times: np.ndarray, probabilities: pd.DataFrame) -> pd.DataFrame:
    """Runs of frames whose likeliest zone is the same. `probabilities` has a column `p_<zone>` for each."""
    shares, step = probabilities.fillna(0).to_numpy(), np.nanmedian(np.diff(times))
    names = np.array([str(name).removeprefix("p_") for name in probabilities])
    ends = np.fmin(np.append(times[1:], np.nan), times + 1.5 * step)
    ends[-1] = times[-1] + step
    frames = pd.DataFrame({"start": times, "end": ends, "zone": names[shares.argmax(1)]})
    return _joined(frames[shares.max(1) > LIKELY].dropna(), 0)


def _joined(spans: pd.DataFrame, gap: float) -> pd.DataFrame:
    """Ordered spans, with neighbours of one zone made one."""
    fresh = (spans["zone"] != spans["zone"].shift()) | (spans["start"] > spans["end"].shift() + gap + 1e-9)
    return spans.groupby(fresh.to_numpy().cumsum()).agg(
        start=("start", "min"), end=("end", "max"), zone=("zone", "first")
    )


def _pieces(session: SessionView, spans: pd.DataFrame) -> pd.DataFrame:
    """The session, cut wherever the zone or the activity changes. A piece that two zones claim has none."""
    activities = tier(session.table("annotations"), session.settings.tiers.activity).reset_index(drop=True)
    bounds = np.unique([0, session.facts(IngestFacts).seconds, *pd.concat([spans, activities])[SPAN[:2]].stack()])
    bounds = bounds[np.isfinite(bounds)]
    middles = (bounds[1:] + bounds[:-1]) / 2
    zone, claims = np.full(len(middles), None), np.zeros(len(middles), int)
    for name, own in spans.groupby("zone"):
        inside = covering(own, middles) >= 0
        zone[inside], claims = name, claims + inside
    activity = activities["value"].str.strip().reindex(covering(activities, middles)).fillna(NO_ACTIVITY).to_numpy()
    zone[claims > 1] = None
    columns = {"start": bounds[:-1], "end": bounds[1:], "zone": zone, "activity": activity}
    return pd.DataFrame(columns).assign(seconds=np.diff(bounds), driver=session.driver)


def _glances(pieces: pd.DataFrame) -> Iterator[pd.DataFrame]:
    """A glance belongs to the activity in which it starts, and is never cut."""
    known = pieces.dropna(subset="zone")
    for spans in (known, known.assign(zone=np.where(known["off_road"], OFF_ROAD, ""))):
        glances = _joined(spans, BRIDGED)
        first = pieces.iloc[np.searchsorted(pieces["start"], glances["start"])]
        about = {name: first[name].to_numpy() for name in ("driver", "activity")}
        yield glances.assign(**about, seconds=(glances["end"] - glances["start"]).round(6))[glances["zone"] != ""]


def glance_table(
    sessions: Iterable[tuple[SessionView, pd.DataFrame]], road: Sequence[str], source: str
) -> pd.DataFrame:
    """For each driver, activity and zone, from each session's spans. `OFF_ROAD` joins all zones but the road's."""
    parts = [_pieces(session, spans) for session, spans in sessions]
    on_road = [plain(name) for name in road]
    parts = [
        own.assign(off_road=own["zone"].notna() & ~own["zone"].fillna("").map(plain).isin(on_road)) for own in parts
    ]
    pieces, keys = pd.concat(parts), ["driver", "activity"]
    times = pieces.assign(
        off_road_s=pieces["seconds"] * pieces["off_road"], unknown=pieces["seconds"] * pieces["zone"].isna()
    )
    totals = times.groupby(keys)[["off_road_s", "unknown", "seconds"]].sum()
    totals = totals.assign(unknown_share=totals.pop("unknown") / totals["seconds"], activity_s=totals.pop("seconds"))
    glances = pd.concat(own for part in parts for own in _glances(part))
    table = (
        glances.assign(long=glances["seconds"] > LONG)
        .groupby([*keys, "zone"])
        .agg(glances=("seconds", "size"), mean_s=("seconds", "mean"), longest_s=("seconds", "max"),
             over_2_s=("long", "sum"), total_s=("seconds", "sum"))
    )  # fmt: skip
    every = totals.reset_index()[keys].assign(zone=OFF_ROAD)
    table = table.reset_index().merge(every, how="outer").fillna({"glances": 0, "over_2_s": 0, "total_s": 0})
    return table.astype({"glances": int, "over_2_s": int}).merge(totals.reset_index()).assign(source=source)
