"""A session over time: its devices, head pose, vehicle signals and annotations. For the report, and `Session.plot`."""

import io
from collections.abc import Sequence
from dataclasses import dataclass

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from mdmcorpus.errors import MdmError
from mdmcorpus.query.session import SessionView
from mdmcorpus.query.traces import Traces, head_traces, vehicle_traces
from mdmcorpus.report.style import STYLE, WIDTH, short
from mdmcorpus.store.session import SessionFolder

MOST_TIERS = 10
COLUMNS = 2000  # more than a chart has pixels across
LETTERS_ACROSS = 160  # of an annotation's text, in a span as wide as the chart
SMALLEST_SLIP = 0.001  # degrees; a row of `cap_fits` with less only starts or ends a span without a face
HEAD_HEIGHT, SIGNAL_HEIGHT, ROW_HEIGHT = 2.4, 0.9, 0.3  # inches


class NotebookFigure(Figure):
    """A figure that a notebook shows, whether or not pyplot is in use."""

    def _repr_png_(self) -> bytes:
        self.savefig(file := io.BytesIO(), format="png")
        return file.getvalue()


def session_figure(session: SessionView, start: float | None, end: float | None) -> Figure:
    events, files = Events.of(session), _file_spans(session).dropna()
    if start is None:
        start = min([0, *files["first"]])
    if end is None:
        end = max([start + 1, events.end or 0, *(files["first"] + files["duration"])])
    if not -np.inf < start < end < np.inf:
        raise MdmError(f"there is no time from {start} to {end} s. Give a start before the end.")
    heights = [device_height(session), *events.heights]
    with matplotlib.rc_context(STYLE):
        figure = NotebookFigure((WIDTH, 0.9 + sum(heights)), layout="constrained")
        figure.suptitle(short(session.name, 80))
        devices, *others = stacked_panels(figure, heights, start, end)
        draw_devices(devices, session)
        events.draw(others, start, end)
    return figure


def stacked_panels(figure: Figure, heights: Sequence[float], start: float, end: float) -> list[Axes]:
    panels = list(figure.subplots(len(heights), sharex=True, squeeze=False, height_ratios=heights)[:, 0])
    panels[-1].set(xlim=(start, end), xlabel="session time (s)")
    return panels


def device_height(session: SessionView) -> float:
    return ROW_HEIGHT * (1 + len(session.devices()))


def _file_spans(session: SessionView) -> pd.DataFrame:
    """Each recorded file's `device`, its `first` session time (NaN if it is not aligned) and its `duration`."""
    files = SessionFolder(session.path).stored("files").dropna(subset=["start", "duration"])
    firsts = [session.clock(device).to_session(start) for device, start in zip(files["device"], files["start"])]
    return files[["device", "duration"]].assign(first=np.array(firsts, float))


def draw_devices(panel: Axes, session: SessionView) -> None:
    """A bar for each file, and a tick for each clap."""
    devices, files = session.devices(), _file_spans(session)
    claps = session.table("claps") if session.has("claps") else pd.DataFrame(columns=["device", "t"])
    for row, device in enumerate(devices):
        spans = files[files["device"] == device]
        panel.barh(row, spans["duration"], 0.6, spans["first"], color="#8fb4d9", edgecolor="white")
        if spans["first"].isna().any():
            panel.text(0.01, row, "not aligned", color="firebrick", va="center", transform=panel.get_yaxis_transform())
        clap_times = claps["t"][claps["device"] == device]
        panel.plot(clap_times, np.full(len(clap_times), row), "k|", ms=12)
    panel.set_ylim(max(len(devices), 1) - 0.5, -0.5)
    panel.set_yticks(range(len(devices)), list(map(short, devices)))


def slip_times(session: SessionView) -> list[float]:
    if not session.has("cap_fits"):
        return []
    fits = session.table("cap_fits", ["start", "slip"])
    return list(fits["start"][fits["slip"] > SMALLEST_SLIP])


@dataclass(frozen=True)
class Events:
    """What went on in a session, as far as its tables are up to date."""

    head: Traces
    vehicle: Traces
    annotations: pd.DataFrame
    slips: list[float]

    @classmethod
    def of(cls, session: SessionView) -> "Events":
        columns = ["tier", "start", "end", "value"]
        spans = session.table("annotations", columns) if session.has("annotations") else pd.DataFrame(columns=columns)
        spans = spans.dropna(subset=["start", "end"])
        return cls(head_traces(session), vehicle_traces(session), spans, slip_times(session))

    @property
    def end(self) -> float | None:
        """None if nothing went on."""
        ends = [trace["t"].max() for trace in (self.head | self.vehicle).values()]
        return max(ends or self.annotations["end"], default=None)

    @property
    def tiers(self) -> list[str]:
        return list(self.annotations["tier"].unique()[:MOST_TIERS])

    @property
    def heights(self) -> list[float]:
        """Of the panels that `draw` needs."""
        heights = [HEAD_HEIGHT] if self.head else []
        heights += [SIGNAL_HEIGHT] * len(self.vehicle)
        return [*heights, 0.1 + ROW_HEIGHT * len(self.tiers)] if self.tiers else heights

    def draw(self, panels: Sequence[Axes], start: float, end: float) -> None:
        free = iter(panels)
        if self.head:
            panel = next(free)
            _draw_traces(panel, self.head, start, end)
            panel.set(ylabel="head (deg)")
            for t in self.slips:
                panel.axvline(t, color="firebrick", ls="--", lw=1)
        for name, trace in self.vehicle.items():
            _draw_traces(next(free), {name: trace}, start, end)
        if self.tiers:
            self._draw_tiers(next(free), start, end)

    def _draw_tiers(self, panel: Axes, start: float, end: float) -> None:
        shown = self.annotations[(self.annotations["end"] > start) & (self.annotations["start"] < end)]
        for row, name in enumerate(self.tiers):
            spans = shown[shown["tier"] == name]
            lefts, rights = spans["start"].clip(start), spans["end"].clip(upper=end)
            palette = matplotlib.colormaps["Set3"]
            colours = palette(pd.factorize(spans["value"], sort=True)[0] % palette.N)
            panel.broken_barh(list(zip(lefts, rights - lefts)), (row - 0.4, 0.8), color=colours, ec="grey", lw=0.3)
            for left, right, value in zip(lefts, rights, spans["value"]):
                room = int(LETTERS_ACROSS * (right - left) / (end - start))
                if room >= max(1, min(len(value), 4)):
                    panel.text((left + right) / 2, row, short(value, room), ha="center", va="center", size=7)
        panel.set_ylim(len(self.tiers) - 0.5, -0.5)
        panel.set_yticks(range(len(self.tiers)), [short(name, 18) for name in self.tiers], size=8)


def _draw_traces(panel: Axes, traces: Traces, start: float, end: float) -> None:
    lines = [panel.plot(*_outline(trace, start, end), lw=0.8)[0] for trace in traces.values()]
    panel.legend(lines, list(map(short, traces)), loc="upper left", ncols=3, fontsize=8, framealpha=0.6)
    panel.grid(alpha=0.3)


def _outline(trace: pd.DataFrame, start: float, end: float) -> tuple[np.ndarray, np.ndarray]:
    """A series with no more points than can be seen: the lowest and highest of each column of the chart."""
    trace = trace[trace["t"].between(start, end)]
    if len(trace) <= 2 * COLUMNS:
        return trace["t"].to_numpy(), trace["value"].to_numpy()
    step = (end - start) / COLUMNS
    extremes = trace.groupby((trace["t"] - start) // step)["value"].agg(["min", "max"]).reindex(np.arange(COLUMNS))
    return start + step * np.repeat(np.arange(COLUMNS) + 0.5, 2), extremes.to_numpy().ravel()
