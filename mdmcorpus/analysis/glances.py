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

OFF_ROAD = "(off the road)"
NO_ACTIVITY = "(none)"
SPAN = ["start", "end", "zone"]
KEYS = ["driver", "activity"]
LONG_GLANCE = 2.0  # seconds, which the column `over_2_s` is named after
TIME_ROUNDING = 1e-9  # seconds
# These three are rules of thumb.
LONGEST_BRIDGED_GAP = 0.1  # seconds; a shorter unknown time does not end a glance
LEAST_PROBABILITY = 0.5  # above which a frame is taken to be in a zone
LONGEST_FRAME = 1.5  # usual frame periods; if the next frame comes later, the time between is unknown


def tier_spans(session: SessionView, name: str | None, zones: Mapping[str, Zone], road: str) -> pd.DataFrame:
    """A tier's values are its zones, but a marker stands for the zone that lists it. Without a name, these are the
    protocol's glances: at markers, and at the road."""
    annotations, tiers = session.table("annotations"), session.settings.tiers
    spans = tier(annotations, name or tiers.markers)
    spans = spans.assign(zone=spans["value"].str.strip().str.casefold())
    if name is None or plain(name) == plain(tiers.markers):
        spans = spans.assign(zone=_marker_zones(session, spans, zones))
    if name is None:
        spans = pd.concat([spans, tier(annotations, tiers.road).assign(zone=road)])
    return spans.loc[(spans["zone"] != "") & (spans["end"] > spans["start"]), SPAN]


def _marker_zones(session: SessionView, spans: pd.DataFrame, zones: Mapping[str, Zone]) -> list[str]:
    """For each span, the first zone that lists its marker, or else `marker N`. Empty where it names no marker."""
    rig_markers = list(session.rig.settings.markers.tags) if session.record("rig") else []
    markers = marker_names(spans["value"], rig_markers) if rig_markers else spans["zone"]
    zone_of: dict[str, str] = {}
    for name, zone in zones.items():
        for marker in zone.markers:
            zone_of.setdefault(marker, name)
    return [zone_of.get(marker, f"marker {marker}") if pd.notna(marker) else "" for marker in markers]


def frame_spans(times: np.ndarray, probabilities: pd.DataFrame) -> pd.DataFrame:
    """Runs of frames whose likeliest zone is the same. `probabilities` has a column `p_<zone>` for each."""
    period = np.nanmedian(np.diff(times))
    ends = np.fmin(np.append(times[1:], np.nan), times + LONGEST_FRAME * period)
    ends[-1] = times[-1] + period
    zones = np.array([str(column).removeprefix("p_") for column in probabilities])
    shares = probabilities.fillna(0).to_numpy()  # (frames, zones)
    frames = pd.DataFrame({"start": times, "end": ends, "zone": zones[shares.argmax(1)]})
    return _joined(frames[shares.max(1) > LEAST_PROBABILITY].dropna(), longest_gap=0)


def _joined(spans: pd.DataFrame, longest_gap: float) -> pd.DataFrame:
    """Ordered spans, with neighbours of one zone made one."""
    changes_zone = spans["zone"] != spans["zone"].shift()
    follows_gap = spans["start"] > spans["end"].shift() + longest_gap + TIME_ROUNDING
    runs = (changes_zone | follows_gap).to_numpy().cumsum()
    return spans.groupby(runs).agg(start=("start", "min"), end=("end", "max"), zone=("zone", "first"))


def glance_table(
    sessions: Iterable[tuple[SessionView, pd.DataFrame]], road: Sequence[str], source: str
) -> pd.DataFrame:
    """For each driver, activity and zone, from each session's spans. `OFF_ROAD` joins all zones but the road's."""
    session_pieces = [_pieces(session, spans, road) for session, spans in sessions]
    totals = _activity_totals(pd.concat(session_pieces))
    glances = pd.concat(glances for pieces in session_pieces for glances in _glances(pieces))
    by_zone = glances.assign(is_long=glances["seconds"] > LONG_GLANCE).groupby([*KEYS, "zone"])
    table = by_zone.agg(
        glances=("seconds", "size"),
        mean_s=("seconds", "mean"),
        longest_s=("seconds", "max"),
        over_2_s=("is_long", "sum"),
        total_s=("seconds", "sum"),
    ).reset_index()
    # Every activity gets a row for time off the road, even if there was none.
    table = table.merge(totals[KEYS].assign(zone=OFF_ROAD), how="outer")
    table = table.fillna({"glances": 0, "over_2_s": 0, "total_s": 0}).astype({"glances": int, "over_2_s": int})
    return table.merge(totals).assign(source=source)


def _pieces(session: SessionView, spans: pd.DataFrame, road: Sequence[str]) -> pd.DataFrame:
    """The session, cut wherever the zone or the activity changes."""
    activities = tier(session.table("annotations"), session.settings.tiers.activity).reset_index(drop=True)
    cuts = pd.concat([spans, activities])[["start", "end"]].stack()
    bounds = np.unique([0, session.facts(IngestFacts).seconds, *cuts])
    bounds = bounds[np.isfinite(bounds)]
    middles = (bounds[1:] + bounds[:-1]) / 2
    activity = activities["value"].str.strip().reindex(covering(activities, middles)).fillna(NO_ACTIVITY)
    pieces = pd.DataFrame(
        {
            "start": bounds[:-1],
            "end": bounds[1:],
            "zone": _zones_at(spans, middles),
            "activity": activity.to_numpy(),
            "seconds": np.diff(bounds),
            "driver": session.driver,
        }
    )
    on_road = pieces["zone"].fillna("").map(plain).isin([plain(name) for name in road])
    return pieces.assign(off_road=pieces["zone"].notna() & ~on_road)


def _zones_at(spans: pd.DataFrame, times: np.ndarray) -> np.ndarray:
    """The zone at each time; None where no zone claims it, or several do."""
    zones = np.full(len(times), None)
    claims = np.zeros(len(times), int)
    for name, zone_spans in spans.groupby("zone"):
        inside = covering(zone_spans, times) >= 0
        zones[inside] = name
        claims += inside
    zones[claims > 1] = None
    return zones


def _activity_totals(pieces: pd.DataFrame) -> pd.DataFrame:
    """For each driver and activity: its time off the road, the share of it without a zone, and its length."""
    seconds = pieces["seconds"]
    times = pieces.assign(
        off_road_s=seconds.where(pieces["off_road"], 0), unknown_s=seconds.where(pieces["zone"].isna(), 0)
    )
    sums = times.groupby(KEYS)[["off_road_s", "unknown_s", "seconds"]].sum()
    totals = sums[["off_road_s"]].assign(unknown_share=sums["unknown_s"] / sums["seconds"], activity_s=sums["seconds"])
    return totals.reset_index()


def _glances(pieces: pd.DataFrame) -> Iterator[pd.DataFrame]:
    """The glances at each zone, then those off the road. Each belongs whole to the activity in which it starts."""
    by_zone = pieces.dropna(subset="zone")
    on_or_off_road = by_zone.assign(zone=np.where(by_zone["off_road"], OFF_ROAD, ""))
    for spans in (by_zone, on_or_off_road):
        glances = _joined(spans, LONGEST_BRIDGED_GAP)
        first_pieces = pieces.iloc[np.searchsorted(pieces["start"], glances["start"])]
        glances = glances.assign(
            driver=first_pieces["driver"].to_numpy(),
            activity=first_pieces["activity"].to_numpy(),
            seconds=(glances["end"] - glances["start"]).round(6),
        )
        yield glances[glances["zone"] != ""]
