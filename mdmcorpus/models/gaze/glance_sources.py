"""Where `mdm glances` learns which zone a driver looks at. Each source gives its name, and every session's spans."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from mdmcorpus.analysis.glances import frame_spans, tier_spans
from mdmcorpus.annotations.tiers import check_tiers
from mdmcorpus.errors import MdmError, unknown
from mdmcorpus.formats.table import plain
from mdmcorpus.models.gaze.predictor import Predictor
from mdmcorpus.models.gaze.projection import projections
from mdmcorpus.progress import progress
from mdmcorpus.query.session import SessionView
from mdmcorpus.settings.rig import Zone

Zones = Mapping[str, Zone]
DEFAULT_ROAD = "road"


class GlanceSource(NamedTuple):
    name: str
    spans: list[tuple[SessionView, pd.DataFrame]]  # of `start`, `end` and `zone`


def _zones(session: SessionView, given: Zones | None) -> Zones:
    return given or (session.rig.settings.zones if session.record("rig") else {})


def _check_road(road: Sequence[str], names: set[str]) -> None:
    for name in road:
        if plain(name) not in map(plain, names):
            raise MdmError(f"--road must name the zone that is the road, and {unknown('zone', name, names)}")


def from_tier(
    sessions: Sequence[SessionView], name: str | None, zones: Zones | None, road: Sequence[str]
) -> GlanceSource:
    annotations = pd.concat({session.name: session.table("annotations") for session in sessions})
    unaligned = annotations[annotations["start"].isna() & annotations["device_start"].notna()]
    if len(unaligned):
        session_name, _ = unaligned.index[0]
        raise MdmError(f"{session_name}: its annotations are on a clock that is not aligned. Run: mdm sync")
    check_tiers(annotations, [name] if name else [])
    spans = [(session, tier_spans(session, name, _zones(session, zones), road[0])) for session in sessions]
    # A tier may hold only the glances away from the road, so the default name need not occur in it.
    annotated_zones = {zone for _, session_spans in spans for zone in session_spans["zone"]}
    _check_road([zone for zone in road if zone != DEFAULT_ROAD], annotated_zones)
    tiers = sessions[0].settings.tiers
    return GlanceSource(f"the tier {name!r}" if name else f"the tiers {tiers.markers!r} and {tiers.road!r}", spans)


def from_model(sessions: Sequence[SessionView], file: Path, zones: Zones | None, road: Sequence[str]) -> GlanceSource:
    spans = []
    for projection in progress(projections(sessions, Predictor.load(file)), "Predicting", len(sessions)):
        session = projection.session
        session_zones = _zones(session, zones)
        if not session_zones:
            raise MdmError(f"{session.name}: its rig has no zones. Add [zones] to rig.toml, and pass --zones RIG.")
        _check_road(road, set(session_zones))
        spans.append((session, frame_spans(projection.times, projection.zones(session_zones))))
    return GlanceSource(f"estimates of the gaze model {file.name!r}, from head pose", spans)
