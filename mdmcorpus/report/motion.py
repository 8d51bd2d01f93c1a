"""The sections that show what the driver and the car did."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps

from mdmcorpus.query.traces import head_series, vehicle_series
from mdmcorpus.report.parts import Picture, Section, chart, new_figure, short
from mdmcorpus.store.corpus import Session

STRIP, MOST_STRIPS = 300, 12  # seconds in each closer look
MOST_TIERS, COLUMNS = 10, 2000


def over_time(session: Session) -> Section | None:
    head, vehicle = head_series(session), vehicle_series(session)
    spans = session.table("annotations").dropna(subset=["start", "end"])
    ends = [rows["t"].max() for rows in (head | vehicle).values()] or spans["end"].tolist()
    if not ends:
        return None
    panels = [head] * bool(head) + [{name: rows} for name, rows in vehicle.items()]
    slips, end = _slips(session)["start"], max(*ends, 1)
    about = "Gaps in the head's angles are frames without a pose. A dashed line is a slip of the cap."
    section = Section("Pose, CAN and annotations", about, [_strip(panels, spans, slips, 0, end)])
    if end > 1.5 * STRIP:
        length = STRIP * np.ceil(end / STRIP / MOST_STRIPS)
        section.folded = [
            _strip(panels, spans, slips, start, start + length) for start in np.arange(0, end - 1, length)
        ]
    return section


def _strip(
    panels: list[dict[str, pd.DataFrame]], spans: pd.DataFrame, slips: pd.Series, start: float, end: float
) -> Picture:
    tiers = list(spans["tier"].unique()[:MOST_TIERS])
    heights = [2.4 if len(series) > 1 else 0.9 for series in panels] + [0.1 + 0.3 * len(tiers)] * bool(tiers)
    figure = new_figure(0.6 + sum(heights))
    axes = figure.subplots(len(heights), sharex=True, squeeze=False, height_ratios=heights)[:, 0]
    for panel, series in zip(axes, panels):
        lines = [panel.plot(*_outline(rows, start, end), lw=0.8)[0] for rows in series.values()]
        panel.legend(lines, list(map(short, series)), loc="upper left", ncols=3, fontsize=8, framealpha=0.6)
        panel.set(ylabel="head (deg)" if len(series) > 1 else None)
        panel.grid(alpha=0.3)
    for t in slips:
        axes[0].axvline(t, color="firebrick", ls="--", lw=1)
    if tiers:
        _draw_tiers(axes[-1], spans[(spans["end"] > start) & (spans["start"] < end)], tiers, start, end)
    axes[-1].set(xlim=(start, end), xlabel="session time (s)")
    return chart(figure, f"{start:.0f} to {end:.0f} s")


def _outline(rows: pd.DataFrame, start: float, end: float) -> tuple[np.ndarray, np.ndarray]:
    """A series with no more points than can be seen: the lowest and highest of each column of the chart."""
    rows = rows[rows["t"].between(start, end)]
    if len(rows) <= 2 * COLUMNS:
        return rows["t"].to_numpy(), rows["value"].to_numpy()
    step = (end - start) / COLUMNS
    extremes = rows.groupby((rows["t"] - start) // step)["value"].agg(["min", "max"]).reindex(np.arange(COLUMNS))
    return start + step * np.repeat(np.arange(COLUMNS) + 0.5, 2), extremes.to_numpy().ravel()


def _draw_tiers(panel: Any, spans: pd.DataFrame, tiers: list[str], start: float, end: float) -> None:
    for row, name in enumerate(tiers):
        own = spans[spans["tier"] == name]
        first, last = own["start"].clip(start), own["end"].clip(upper=end)
        colours = colormaps["Set3"](pd.factorize(own["value"], sort=True)[0] % 12)
        panel.broken_barh(list(zip(first, last - first)), (row - 0.4, 0.8), color=colours, ec="grey", lw=0.3)
        for left, right, value in zip(first, last, own["value"]):
            if (letters := int(160 * (right - left) / (end - start))) >= min(len(value), 4) and letters:
                panel.text((left + right) / 2, row, short(value, letters), ha="center", va="center", size=7)
    panel.set_ylim(len(tiers) - 0.5, -0.5)
    panel.set_yticks(range(len(tiers)), [short(name, 18) for name in tiers], size=8)


def _slips(session: Session) -> pd.DataFrame:
    if not session.is_current("face"):
        return pd.DataFrame(columns=["start"])
    return session.table("cap_fits").query("slip > 0.001")


def slips(session: Session) -> Section | None:
    if not (session.is_current("head") and session.file("head_pose")):
        return None
    if not session.file("cap_fits"):
        return Section("Cap slips", "No depth camera showed the face, so a slip of the cap would have gone unnoticed.")
    fits = session.table("cap_fits", ["start", "end", "slip", "n_frames", "rotation_sd"])
    names = {"slip": "slip (deg)", "n_frames": "depth frames", "rotation_sd": "rotation sd (deg)"}
    about = (
        f"Slips found: {len(_slips(session))}. In each span below the cap sat still, and head pose is corrected for it."
    )
    return Section("Cap slips", about, tables=[fits.rename(columns=names)])
