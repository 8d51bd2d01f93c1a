"""The sections that show whether a session's devices are in step."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from mdmcorpus.errors import MdmError
from mdmcorpus.query.session import SessionView
from mdmcorpus.query.sound import sound_between
from mdmcorpus.query.streams import Stream, open_stream
from mdmcorpus.report.parts import Picture, Row, Section, chart, new_figure, photo
from mdmcorpus.report.style import short
from mdmcorpus.report.timeline import device_height, draw_devices
from mdmcorpus.store.clocks import Clock
from mdmcorpus.store.facts import SyncFacts

SAME_CLAP = 0.05  # seconds within which devices noticed one and the same clap; a rule of thumb
MOST_CLAPS = 2
# What is shown of each clap.
SECONDS_BEFORE, SECONDS_AFTER = 0.03, 0.07
FRAMES_AROUND = np.arange(-2, 3)
WAVE_HEIGHT = 0.48  # of the distance between two devices' rows, so that their peaks do not touch


def timeline(session: SessionView) -> Section | None:
    if not session.devices():
        return None
    figure = new_figure(0.6 + device_height(session))
    panel = figure.subplots()
    draw_devices(panel, session)
    panel.set(xlabel="session time (s)")
    about = "A bar for each file, on the session's clock. Ticks are the claps and bangs that a device heard or saw."
    return Section("Devices", about, [chart(figure, "The devices' timeline")])


def claps(session: SessionView) -> Section | None:
    if not (session.can_read("claps") and session.can_read("clocks")):
        return None
    clap_times = _clap_times(session)
    if not clap_times:
        return None
    about = (
        "After alignment, every waveform should jump at 0, give or take 3 ms for each metre that the sound travelled. "
        "In a camera that sees the clapper, it should be shut from 0 ms on."
    )
    section = Section("Claps", about)
    if session.devices("sound"):
        section.charts.append(chart(_waveforms_figure(session, clap_times), "The claps' waveforms"))
    streams = [open_stream(session, camera) for camera in session.cameras]
    for t in clap_times:
        for stream in streams:
            if pictures := list(_frames_around(stream, session.clock(stream.name), t)):
                section.rows.append(Row(f"{stream.name}, at {t:.3f} s", pictures))
    return section


def _clap_times(session: SessionView) -> list[float]:
    """The clap inside the car, and the strongest of the others that the most devices noticed."""
    noticed = session.table("claps").dropna(subset="t").sort_values("t")
    by_clap = noticed.groupby((noticed["t"].diff() > SAME_CLAP).cumsum())
    all_claps = by_clap.agg(t=("t", "median"), devices=("device", "nunique"), strength=("strength", "max"))
    shared = all_claps[all_claps["devices"] > 1].sort_values(["devices", "strength"], ascending=False)
    times = list(shared["t"])
    main_clap = session.facts(SyncFacts).clap
    if main_clap is not None:
        times = [main_clap, *(t for t in times if abs(t - main_clap) > SAME_CLAP)]
    return times[:MOST_CLAPS]


def _waveforms_figure(session: SessionView, clap_times: list[float]) -> Figure:
    """A panel for each clap, with a row for each device that has sound."""
    devices = session.devices("sound")
    figure = new_figure(1 + 0.45 * len(devices))
    for panel, t in zip(figure.subplots(1, len(clap_times), sharey=True, squeeze=False)[0], clap_times):
        for row, device in enumerate(devices):
            milliseconds, wave = _waveform(session, device, t)
            panel.plot(milliseconds, row - WAVE_HEIGHT * wave, lw=0.6)
        panel.axvline(0, color="black", lw=0.6)
        panel.set(title=f"at {t:.3f} s", xlabel="ms", ylim=(len(devices) - 0.5, -0.5))
        panel.set_yticks(range(len(devices)), list(map(short, devices)))
    return figure


def _waveform(session: SessionView, device: str, t: float) -> tuple[np.ndarray, np.ndarray]:
    """Milliseconds from `t`, and the first channel's samples as shares of their peak."""
    try:
        samples, rate = sound_between(session, device, t - SECONDS_BEFORE, t + SECONDS_AFTER)
    except MdmError:  # it has no clock there, which the timeline shows
        return np.empty(0), np.empty(0)
    wave = samples[:, 0]
    peak = np.nan_to_num(np.abs(wave)).max(initial=1e-9)
    return 1e3 * (np.arange(len(wave)) / rate - SECONDS_BEFORE), wave / peak


def _frames_around(stream: Stream, clock: Clock, t: float) -> Iterator[Picture]:
    nearest = stream.nearest(clock.to_device(t))
    if nearest < 0:  # the camera was not recording
        return
    for frame in nearest + FRAMES_AROUND:
        image = stream.picture(frame) if 0 <= frame < len(stream) else None
        if image is not None:
            milliseconds = 1e3 * (clock.to_session(stream.times[frame]) - t)
            yield photo(image, f"frame {frame}, {milliseconds:+z.0f} ms")


def drift(session: SessionView) -> Section:
    if not (session.can_read("clocks") and session.can_read("sync_matches")):
        return Section("Clocks", "The devices have not been aligned yet.")
    section = Section("Clocks", "Dots are moments that two devices both recorded, less what the fitted clock predicts.")
    matches = session.table("sync_matches").dropna(subset=["t", "residual"])
    if len(matches):
        section.charts.append(chart(_residuals_figure(matches), "Drift residuals"))
    clocks = session.table("clocks")
    figures = {
        "from (s)": clocks["start"],
        "offset (s)": clocks["offset"],
        "drift (ppm)": 1e6 * (clocks["rate"] - 1),
        "error (ms)": 1e3 * clocks["error"],
    }
    section.tables.append(clocks[["device", "method", "via"]].assign(**figures))
    return section


def _residuals_figure(matches: pd.DataFrame) -> Figure:
    figure = new_figure(2.8)
    panel = figure.subplots()
    dots, names = [], []
    for device, rows in matches.groupby("device"):
        dots += panel.plot(rows["t"], 1e3 * rows["residual"], ".", ms=4)
        names.append(short(device))
    figure.legend(dots, names, loc="outside right upper")
    limit = max(1, 3e3 * matches["residual"].abs().quantile(0.9))  # ms; a few wild matches must not set the scale
    panel.set(xlabel="session time (s)", ylabel="residual (ms)", ylim=(-limit, limit))
    panel.grid(alpha=0.3)
    return figure
