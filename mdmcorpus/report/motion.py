"""The sections that show what the driver and the car did."""

import numpy as np

from mdmcorpus.query.session import SessionView
from mdmcorpus.report.parts import Picture, Section, chart, new_figure
from mdmcorpus.report.timeline import Events, slip_times, stacked_panels

# A long session is also shown in strips, each a whole multiple of `STRIP_SECONDS` long.
STRIP_SECONDS = 300
MOST_STRIPS = 12
LONGEST_WITHOUT_STRIPS = 1.5 * STRIP_SECONDS


def over_time(session: SessionView) -> Section | None:
    events = Events.of(session)
    if events.end is None:
        return None
    end = max(events.end, 1)
    about = "Gaps in the head's angles are frames without a pose. A dashed line is a slip of the cap."
    section = Section("Pose, CAN and annotations", about, [_strip(events, 0, end)])
    if end > LONGEST_WITHOUT_STRIPS:
        length = STRIP_SECONDS * np.ceil(end / STRIP_SECONDS / MOST_STRIPS)
        section.folded = [_strip(events, start, start + length) for start in np.arange(0, end - 1, length)]
    return section


def _strip(events: Events, start: float, end: float) -> Picture:
    figure = new_figure(0.6 + sum(events.heights))
    events.draw(stacked_panels(figure, events.heights, start, end), start, end)
    return chart(figure, f"{start:.0f} to {end:.0f} s")


def slips(session: SessionView) -> Section | None:
    if not session.has("head_pose"):
        return None
    if not session.file("cap_fits"):
        return Section("Cap slips", "No depth camera showed the face, so a slip of the cap would have gone unnoticed.")
    fits = session.table("cap_fits", ["start", "end", "slip", "n_frames", "rotation_sd"])
    names = {"slip": "slip (deg)", "n_frames": "depth frames", "rotation_sd": "rotation sd (deg)"}
    count = len(slip_times(session))
    about = f"Slips found: {count}. In each span below the cap sat still, and head pose is corrected for it."
    return Section("Cap slips", about, tables=[fits.rename(columns=names)])
