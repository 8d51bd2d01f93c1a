"""Gaze regions as a picture, and as a video of the road."""

from pathlib import Path

import av
import cv2
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from mdmcorpus.errors import MdmError
from mdmcorpus.export.owned import write_figure
from mdmcorpus.export.video import writing_video
from mdmcorpus.formats.video import rgb
from mdmcorpus.models.gaze.projection import Projection, Region, Windshield
from mdmcorpus.progress import progress
from mdmcorpus.query.cameras import PlacedCamera

OUTLINES = {0.5: (255, 230, 60), 0.95: (255, 255, 255)}  # RGB by level
GLOW = np.array([255, 70, 20], np.float32)
GLOW_OPACITY = 0.55  # in the region's middle
ROWS_AN_OUTLINE_PIXEL = 360  # outlines thicken with the picture
GAZE_TOLERANCE = 0.02  # seconds between the picture and the gaze label that is marked on it
WINDSHIELD_MARGIN = 0.15  # metres that are shown around its markers
WINDSHIELD_GRID = 200  # points along each side


def overlaid(picture: np.ndarray, levels: np.ndarray | None) -> np.ndarray:
    """A glow that fades from the region's middle, and the outlines of its 50% and 95% levels."""
    if levels is None:
        return picture
    height, width = picture.shape[:2]
    levels = cv2.resize(levels.astype(np.float32), (width, height), interpolation=cv2.INTER_CUBIC)
    opacity = GLOW_OPACITY * (1 - levels).clip(0, 1)
    picture = cv2.blendLinear(np.full_like(picture, GLOW), picture, opacity, 1 - opacity)
    for level, colour in OUTLINES.items():
        contours, _ = cv2.findContours((levels < level).view(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)
        cv2.drawContours(picture, contours, -1, colour, max(1, height // ROWS_AN_OUTLINE_PIXEL), cv2.LINE_AA)
    return picture


def write_picture(projection: Projection, t: float, path: Path) -> None:
    """A panel for the windshield and one for the road camera, where the session has them."""
    session = projection.session
    region = projection.region(t)
    if region is None:
        raise MdmError(
            f"{session.name}: has no prediction at {t} s. Choose a time with a head pose, "
            "in a condition that was trained."
        )
    road_levels = projection.road_levels(t)
    n_panels = sum(view is not None for view in (projection.windshield, road_levels))
    if not n_panels:
        raise MdmError(f"{session.name}: has neither a placed road camera nor three markers under markers.windshield.")
    figure = Figure((7 * n_panels, 4.6), layout="constrained")
    figure.suptitle(f"{session.name} at {t:.2f} s: 50% and 95% gaze regions", parse_math=False)
    panels = figure.subplots(1, n_panels, squeeze=False)[0]
    gaze = session.table("gaze", start=t - GAZE_TOLERANCE, end=t + GAZE_TOLERANCE).head(1)
    if projection.windshield:
        _draw_windshield(panels[0], projection.windshield, region, set(gaze["target"][gaze["source"] == "marker"]))
    if road_levels is not None and projection.road:
        _draw_road(panels[-1], overlaid(_picture_at(projection.road, t), road_levels), gaze)
    write_figure(path, figure)


def _picture_at(road: PlacedCamera, t: float) -> np.ndarray:
    frame = int(road.stream.nearest(road.clock.to_device(t)))
    picture = road.stream.picture(frame) if frame >= 0 else None
    if picture is None:
        raise MdmError(f"{road.stream.name!r} has no undamaged frame at {t} s. Choose another time.")
    return picture


def _draw_road(panel: Axes, picture: np.ndarray, gaze: pd.DataFrame) -> None:
    panel.imshow(picture)
    panel.plot(gaze["road_u"], gaze["road_v"], "D", color="cyan", mec="black")
    panel.set(title="Road camera, averaged over 10 to 200 m", xticks=[], yticks=[])


def _draw_windshield(panel: Axes, windshield: Windshield, region: Region, targets: set[str]) -> None:
    plane, markers = windshield
    low = markers.min().to_numpy() - WINDSHIELD_MARGIN
    high = markers.max().to_numpy() + WINDSHIELD_MARGIN
    right, up = np.meshgrid(*np.linspace(low, high, WINDSHIELD_GRID).T)
    levels = region.level(plane.origin + np.stack([right, up], axis=-1) @ plane.axes[:2])
    panel.pcolormesh(right, up, 1 - levels, cmap="Oranges", vmin=0, vmax=1.3)
    if crossed := [level for level in OUTLINES if levels.min() < level < levels.max()]:
        panel.clabel(panel.contour(right, up, levels, crossed, colors="black", linewidths=0.8), fmt="{:.0%}".format)
    for name, (x, y) in markers.iterrows():
        shape, colour = ("D", "cyan") if name in targets else (".", "black")
        panel.plot(x, y, shape, color=colour, mec="black")
        panel.annotate(str(name), (x, y), (4, 4), textcoords="offset points", parse_math=False)
    panel.set(
        title="Windshield (a diamond is the annotated target)", aspect="equal", xlabel="right (m)", ylabel="up (m)"
    )


def write_overlay(projection: Projection, start: float, end: float, path: Path) -> int:
    """The road camera's frames of a span of session time, with the region drawn on them. Gives their number."""
    road = projection.road
    if road is None:
        raise MdmError(f"{projection.session.name}: has no road camera that is placed in the cabin. See: mdm status")
    times = road.clock.to_session(road.stream.times)
    frames = np.flatnonzero((times >= start) & (times < end))
    if not len(frames):
        raise MdmError(f"{projection.session.name}: {road.stream.name!r} has no frames from {start} to {end} s.")
    with writing_video(path, road.stream.period, road.lens.size) as video:
        decoded = (frame for clip in road.stream.clips(frames) for frame in clip.decode(threads=0))
        for number, (t, frame) in enumerate(progress(zip(times[frames], decoded), "Drawing", len(frames))):
            if frame is not None:
                picture = overlaid(rgb(frame), projection.road_levels(t))
                video.add(number, av.VideoFrame.from_ndarray(picture, "rgb24"))
    return len(frames)
