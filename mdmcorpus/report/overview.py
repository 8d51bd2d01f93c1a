"""What the corpus page says: each session's summary, and the sections that pool them."""

from collections.abc import Iterator, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from mdmcorpus.analysis.reliability import fewest_tags, subset_reliability, tags_seen
from mdmcorpus.annotations.faults import annotation_faults
from mdmcorpus.annotations.tiers import tier
from mdmcorpus.errors import MdmError
from mdmcorpus.pipeline.status import next_command, problems, warnings
from mdmcorpus.query.session import SessionView
from mdmcorpus.report.parts import Section, chart
from mdmcorpus.report.reliability import reliability_figure
from mdmcorpus.store.facts import IngestFacts

LEAST_POSED_SHARE = 0.9  # of a session's frames, below which it gets a warning; a rule of thumb
RELIABILITY_FRAMES = 150  # few enough to keep the report quick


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
    problems: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    @property
    def urgency(self) -> tuple[int, int]:
        return len(self.problems), len(self.warnings)


def summary(session: SessionView) -> Summary:
    """If a table cannot be read, that is one more problem, and the figures after it stay unknown."""
    result = Summary(
        session.name,
        session.driver,
        session.settings.driver.glasses or "not stated",
        problems=list(problems(session)),
        warnings=list(warnings(session)),
    )
    try:
        if command := next_command(session):
            messages = result.problems if session.freshness.stale else result.warnings
            messages.append(f"Not finished. Next: {command}")
        _add_figures(result, session)
        posed_share = np.fmin(result.cap, result.head)
        if posed_share < LEAST_POSED_SHARE:
            result.warnings.append(f"Only {posed_share:.0%} of the frames have a pose")
        result.warnings += annotation_faults(session)
    except MdmError as error:
        result.problems.append(str(error))
    return result


def _add_figures(result: Summary, session: SessionView) -> None:
    result.minutes = (session.facts(IngestFacts).seconds or session.table("files")["duration"].fillna(0).max()) / 60
    has_cap_pose = _column(session, "cap_pose", "qw").notna()
    result.cap = has_cap_pose.mean()
    result.head = _column(session, "head_pose", "qw").notna().mean()
    if len(has_cap_pose) and session.can_read("gaze"):
        result.gaze = _column(session, "gaze", "azimuth").count() / len(has_cap_pose)
    result.clock_error = 1e3 * _column(session, "clocks", "error").astype(float).max()


def _column(session: SessionView, table: str, name: str) -> pd.Series:
    """Empty if the table is not served."""
    return session.table(table, [name])[name] if session.can_read(table) else pd.Series(dtype=float)


def coverage(summaries: Sequence[Summary]) -> dict[str, float]:
    """The share of all recorded time that has each label."""
    minutes = np.array([session.minutes for session in summaries])
    shares = np.nan_to_num([(session.cap, session.head, session.gaze) for session in summaries])  # (sessions, 3)
    return dict(zip(("cap pose", "head pose", "gaze"), minutes @ shares / max(minutes.sum(), 1e-9)))


def people(summaries: Sequence[Summary], sessions: Sequence[SessionView]) -> Section:
    by_glasses = pd.DataFrame(map(vars, summaries)).groupby("glasses")
    glasses = by_glasses.agg(drivers=("driver", "nunique"), sessions=("name", "size"), minutes=("minutes", "sum"))
    section = Section("Drivers and activities", "", tables=[glasses.reset_index()])
    activity_spans = {
        session.name: tier(session.table("annotations"), session.settings.tiers.activity)
        for session in sessions
        if session.can_read("annotations")
    }
    if any(len(spans) for spans in activity_spans.values()):
        section.tables.append(_activity_minutes(pd.concat(activity_spans, names=["session"]).reset_index(0)))
    return section


def _activity_minutes(spans: pd.DataFrame) -> pd.DataFrame:
    minutes = (spans["device_end"] - spans["device_start"]) / 60
    by_activity = spans.assign(activity=spans["value"].str.strip(), minutes=minutes).groupby("activity")
    activities = by_activity.agg(sessions=("session", "nunique"), minutes=("minutes", "sum"))
    return activities.sort_values("minutes", ascending=False).reset_index()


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
