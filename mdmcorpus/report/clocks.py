"""The sections that show whether a session's devices are in step."""

from collections.abc import Iterator

import numpy as np

from mdmcorpus.errors import MdmError
from mdmcorpus.query.session import SessionView
from mdmcorpus.query.sound import sound_between
from mdmcorpus.query.streams import Stream, open_stream
from mdmcorpus.report.parts import Picture, Row, Section, chart, new_figure, photo
from mdmcorpus.report.style import short
from mdmcorpus.report.timeline import device_height, draw_devices
from mdmcorpus.store.clocks import Clock
from mdmcorpus.store.facts import SyncFacts

SAME_CLAP = 0.05  # seconds
BEFORE, AFTER = 0.03, 0.07
MOST_CLAPS, AROUND = 2, np.arange(-2, 3)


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
    if not session.is_current("sync") or not (moments := _moments(session)):
        return None
    about = (
        "After alignment, every waveform should jump at 0, give or take 3 ms for each metre that the sound travelled. "
        "In a camera that sees the clapper, it should be shut from 0 ms on."
    )
    section = Section("Claps", about)
    if hearing := session.devices("sound"):
        figure = new_figure(1 + 0.45 * len(hearing))
        for panel, t in zip(figure.subplots(1, len(moments), sharey=True, squeeze=False)[0], moments):
            for row, device in enumerate(hearing):
                times, wave = _waveform(session, device, t)
                panel.plot(times, row - 0.48 * wave, lw=0.6)
            panel.axvline(0, color="black", lw=0.6)
            panel.set(title=f"at {t:.3f} s", xlabel="ms", ylim=(len(hearing) - 0.5, -0.5))
            panel.set_yticks(range(len(hearing)), list(map(short, hearing)))
        section.charts.append(chart(figure, "The claps' waveforms"))
    streams = [open_stream(session, camera) for camera in session.cameras]
    for t in moments:
        for stream in streams:
            if pictures := list(_frames_around(stream, session.clock(stream.name), t)):
                section.rows.append(Row(f"{stream.name}, at {t:.3f} s", pictures))
    return section


def _moments(session: SessionView) -> list[float]:
    """The clap inside the car, and the strongest of the others that the most devices noticed."""
    rows, main = session.table("claps").dropna(subset="t").sort_values("t"), session.facts(SyncFacts).clap
    groups = rows.groupby((rows["t"].diff() > SAME_CLAP).cumsum())
    each = groups.agg(t=("t", "median"), devices=("device", "nunique"), strength=("strength", "max"))
    others = each[each["devices"] > 1].sort_values(["devices", "strength"], ascending=False)["t"]
    if main is None:
        return list(others)[:MOST_CLAPS]
    return [main, *(t for t in others if abs(t - main) > SAME_CLAP)][:MOST_CLAPS]


def _waveform(session: SessionView, device: str, t: float) -> tuple[np.ndarray, np.ndarray]:
    try:
        samples, rate = sound_between(session, device, t - BEFORE, t + AFTER)
    except MdmError:  # it has no clock there, which the timeline shows
        return np.empty(0), np.empty(0)
    wave = samples[:, 0]
    return 1e3 * (np.arange(len(wave)) / rate - BEFORE), wave / np.nan_to_num(np.abs(wave)).max(initial=1e-9)


def _frames_around(stream: Stream, clock: Clock, t: float) -> Iterator[Picture]:
    middle = stream.nearest(clock.to_device(t))
    frames = [frame for frame in middle + AROUND if middle >= 0 and 0 <= frame < len(stream)]
    for frame, image in zip(frames, map(stream.picture, frames)):
        if image is not None:
            yield photo(image, f"frame {frame}, {1e3 * (clock.to_session(stream.times[frame]) - t):+z.0f} ms")


def drift(session: SessionView) -> Section:
    clocks = session.table("clocks") if session.is_current("sync") else None
    section = Section("Clocks", "Dots are moments that two devices both recorded, less what the fitted clock predicts.")
    if clocks is None:
        section.about = "The devices have not been aligned yet."
        return section
    if len(matches := session.table("sync_matches").dropna(subset=["t", "residual"])):
        figure = new_figure(2.8)
        panel, reach = figure.subplots(), max(1, 3e3 * matches["residual"].abs().quantile(0.9))
        dots = [panel.plot(own["t"], 1e3 * own["residual"], ".", ms=4)[0] for _, own in matches.groupby("device")]
        figure.legend(dots, list(map(short, sorted(set(matches["device"])))), loc="outside right upper")
        panel.set(xlabel="session time (s)", ylabel="residual (ms)", ylim=(-reach, reach))
        panel.grid(alpha=0.3)
        section.charts.append(chart(figure, "Drift residuals"))
    columns = {"from (s)": clocks["start"], "offset (s)": clocks["offset"], "drift (ppm)": 1e6 * (clocks["rate"] - 1)}
    table = clocks[["device", "method", "via"]].assign(**columns, **{"error (ms)": 1e3 * clocks["error"]})
    section.tables.append(table)
    return section
