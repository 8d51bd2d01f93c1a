"""What the corpus page says: each session's summary, and the sections that pool them."""

from collections.abc import Iterator, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.colors import LogNorm

from mdmcorpus.analysis.reliability import fewest_tags, subset_reliability, tags_seen
from mdmcorpus.annotations.faults import annotation_faults
from mdmcorpus.annotations.tiers import tier
from mdmcorpus.errors import MdmError
from mdmcorpus.geometry.pose import ANGLES
from mdmcorpus.pipeline.status import next_command, problems, warnings
from mdmcorpus.query.session import SessionView
from mdmcorpus.report.parts import Section, chart, new_figure
from mdmcorpus.report.reliability import reliability_figure
from mdmcorpus.store.facts import IngestFacts

ENOUGH_POSED = 0.9
RELIABILITY_FRAMES = 150
DEGREES = np.arange(-180, 181)
HEAD_VIEWS = (("yaw", "pitch"), ("yaw", "roll"), ("roll", "pitch"))
GAZE_VIEWS = {
    "markers, driving": "source == 'marker' and driving",
    "markers, parked or not known": "source == 'marker' and not driving",
    "the moving board": "source == 'board'",
}
SIDES = {"yaw": "+ left", "pitch": "+ down", "roll": "+ right", "azimuth": "+ left", "elevation": "+ up"}


@dataclass
class Summary:
    name: str
    driver: str = ""
    glasses: str = "not stated"
    minutes: float = 0
    cap: float = np.nan  # the share of frames with that label
    head: float = np.nan
    gaze: float = np.nan
    clock_error: float = np.nan  # ms
    problems: Sequence[str] = ()
    warnings: Sequence[str] = ()

    @property
    def urgency(self) -> tuple[int, int]:
        return len(self.problems), len(self.warnings)


def _labels(session: SessionView, step: str, table: str, columns: list[str]) -> pd.DataFrame:
    return session.table(table, columns) if session.is_current(step) else pd.DataFrame(columns=columns)


def summary(session: SessionView) -> Summary:
    own = Summary(session.name, session.driver, session.settings.driver.glasses or "not stated")
    found, doubts = list(problems(session)), list(warnings(session))
    try:
        if command := next_command(session):
            (found if session.freshness.stale else doubts).append(f"Not finished. Next: {command}")
        own.minutes = (session.facts(IngestFacts).seconds or session.table("files")["duration"].fillna(0).max()) / 60
        frames = _labels(session, "cap", "cap_pose", ["qw"])["qw"].notna()
        own.cap, own.head = frames.mean(), _labels(session, "head", "head_pose", ["qw"])["qw"].notna().mean()
        if len(frames) and session.is_current("gaze"):
            own.gaze = session.table("gaze", ["azimuth"])["azimuth"].count() / len(frames)
        own.clock_error = 1e3 * _labels(session, "sync", "clocks", ["error"])["error"].astype(float).max()
        if (posed := np.fmin(own.cap, own.head)) < ENOUGH_POSED:
            doubts.append(f"Only {posed:.0%} of the frames have a pose")
        doubts += annotation_faults(session)
    except MdmError as error:
        found.append(str(error))
    own.problems, own.warnings = found, doubts
    return own


def coverage(summaries: Sequence[Summary]) -> dict[str, float]:
    """The share of all recorded time that has each label."""
    minutes = np.array([own.minutes for own in summaries])
    shares = np.nan_to_num([(own.cap, own.head, own.gaze) for own in summaries])
    return dict(zip(("cap pose", "head pose", "gaze"), minutes @ shares / max(minutes.sum(), 1e-9)))


def people(summaries: Sequence[Summary], sessions: Sequence[SessionView]) -> Section:
    rows = pd.DataFrame([vars(own) for own in summaries])
    glasses = rows.groupby("glasses").agg(
        drivers=("driver", "nunique"), sessions=("name", "size"), minutes=("minutes", "sum")
    )
    section = Section("Drivers and activities", "", tables=[glasses.reset_index()])
    spans = {
        one.name: tier(one.table("annotations"), one.settings.tiers.activity)
        for one in sessions
        if one.is_current("annotate")
    }
    if spans and len(rows := pd.concat(spans, names=["session"]).reset_index(0)):
        rows = rows.assign(activity=rows["value"].str.strip(), minutes=(rows["device_end"] - rows["device_start"]) / 60)
        activities = rows.groupby("activity").agg(sessions=("session", "nunique"), minutes=("minutes", "sum"))
        section.tables.append(activities.sort_values("minutes", ascending=False).reset_index())
    return section


def distributions(sessions: Sequence[SessionView]) -> Iterator[Section]:
    """Figures 10 and 11 of the corpus paper."""
    head, gaze = np.zeros((2, 3, len(DEGREES) - 1, len(DEGREES) - 1))
    for session in sessions:
        rows = _labels(session, "head", "head_pose", ANGLES).dropna()
        head += [_counted(rows, *view) for view in HEAD_VIEWS]
        rows = _labels(session, "gaze", "gaze", ["azimuth", "elevation", "source", "driving"]).dropna(subset="azimuth")
        rows = rows.assign(driving=rows["driving"].eq(True).fillna(False).astype(bool))
        gaze += [_counted(rows.query(view), "azimuth", "elevation") for view in GAZE_VIEWS.values()]
    if head.any():
        figure = new_figure(3.4)
        for panel, counts, view in zip(figure.subplots(1, 3), head, HEAD_VIEWS):
            _draw_counts(panel, counts, *view)
        yield Section("Head pose", "Frames in each square degree.", [chart(figure, "The distribution of head pose")])
    if shown := [(title, counts) for title, counts in zip(GAZE_VIEWS, gaze) if counts.any()]:
        figure = new_figure(3.4)
        for panel, (title, counts) in zip(figure.subplots(1, len(shown), squeeze=False)[0], shown):
            _draw_counts(panel, counts, "azimuth", "elevation").set_title(title)
        yield Section("Gaze", "Frames in each square degree.", [chart(figure, "The distribution of gaze")])


def _counted(rows: pd.DataFrame, across: str, up: str) -> np.ndarray:
    side = len(DEGREES) - 1
    cells = (rows[[up, across]].to_numpy(float) - DEGREES[0]).astype(int).clip(0, side - 1) @ (side, 1)
    return np.bincount(cells, minlength=side**2).reshape(side, side)


def _draw_counts(panel: Any, counts: np.ndarray, across: str, up: str) -> Any:
    """As the driver would see it: left is on the left, and up is up."""
    rows, columns = np.nonzero(counts)
    x, y, colours = DEGREES[columns] + 0.5, DEGREES[rows] + 0.5, LogNorm(1, max(counts.max(), 10))
    dots = panel.scatter(x, y, 9, counts[rows, columns], marker="s", norm=colours, linewidths=0)
    panel.figure.colorbar(dots, ax=panel, pad=0.01, format="{x:,.0f}").minorticks_off()

    def limits(name: str, used: np.ndarray) -> list[float]:
        return [used.min() - 8, used.max() + 8][:: -1 if SIDES[name] in ("+ left", "+ down") else 1]

    panel.set(xlim=limits(across, x), ylim=limits(up, y))
    panel.set(xlabel=f"{across} (deg, {SIDES[across]})", ylabel=f"{up} (deg, {SIDES[up]})")
    return panel


def reliability(sessions: Sequence[SessionView], pool: Executor) -> Iterator[Section]:
    tracked = [session for session in sessions if session.has("cap_pose")]
    try:
        table = subset_reliability(tracked, pool, most_frames=RELIABILITY_FRAMES)
    except MdmError:  # no frame shows enough tags
        return
    about = (
        f"How far the cap's rotation from a subset of its tags lies from that from all of them, on about "
        f"{RELIABILITY_FRAMES} frames (mdm reliability uses more). The table gives the fewest tags that stay under 1°."
    )
    figure = chart(reliability_figure(table, tags_seen(tracked)), "Subset reliability")
    yield Section("Reliability", about, [figure], tables=[fewest_tags(table).astype("Int64").reset_index()])
