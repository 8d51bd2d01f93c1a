"""Gaze regions as a picture, and as a video of the road."""

from pathlib import Path
from typing import Any

import av
import cv2
import numpy as np
from matplotlib.figure import Figure

from mdmcorpus.errors import MdmError
from mdmcorpus.export.owned import write_figure
from mdmcorpus.export.video import writing_video
from mdmcorpus.formats.video import rgb
from mdmcorpus.models.gaze.projection import Projection, Region
from mdmcorpus.progress import progress
from mdmcorpus.query.cameras import PlacedCamera

OUTLINES = {0.5: (255, 230, 60), 0.95: (255, 255, 255)}
GLOW = np.array([255, 70, 20], np.float32)


def overlaid(picture: np.ndarray, levels: np.ndarray | None) -> np.ndarray:
    """A glow that fades from the region's middle, and the outlines of its 50% and 95% levels."""
    if levels is None:
        return picture
    levels = cv2.resize(levels.astype(np.float32), picture.shape[1::-1], interpolation=cv2.INTER_CUBIC)
    glow = 0.55 * (1 - levels).clip(0, 1)
    picture = cv2.blendLinear(np.full_like(picture, GLOW), picture, glow, 1 - glow)
    for level, colour in OUTLINES.items():
        contours = cv2.findContours((levels < level).view(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)[0]
        cv2.drawContours(picture, contours, -1, colour, max(1, picture.shape[0] // 360), cv2.LINE_AA)
    return picture


def write_picture(projection: Projection, t: float, path: Path) -> None:
    session, region = projection.session, projection.region(t)
    if region is None:
        raise MdmError(
            f"{session.name}: has no prediction at {t} s. Choose a time with a head pose, "
            "in a condition that was trained."
        )
    levels = projection.road_levels(t)
    if not (count := (projection.windshield is not None) + (levels is not None)):
        raise MdmError(f"{session.name}: has neither a placed road camera nor three markers under markers.windshield.")
    figure = Figure((7 * count, 4.6), layout="constrained")
    figure.suptitle(f"{session.name} at {t:.2f} s: 50% and 95% gaze regions", parse_math=False)
    panels = list(figure.subplots(1, count, squeeze=False)[0])
    gaze = session.table("gaze", start=t - 0.02, end=t + 0.02).head(1)
    if projection.windshield:
        _draw_windshield(panels.pop(0), projection, region, set(gaze["target"][gaze["source"] == "marker"]))
    if levels is not None and projection.road:
        panels[0].imshow(overlaid(_picture_at(projection.road, t), levels))
        panels[0].plot(gaze["road_u"], gaze["road_v"], "D", color="cyan", mec="black")
        panels[0].set(title="Road camera, averaged over 10 to 200 m", xticks=[], yticks=[])
    write_figure(path, figure)


def _picture_at(road: PlacedCamera, t: float) -> np.ndarray:
    frame = int(road.stream.nearest(road.clock.to_device(t)))
    picture = road.stream.picture(frame) if frame >= 0 else None
    if picture is None:
        raise MdmError(f"{road.stream.name!r} has no undamaged frame at {t} s. Choose another time.")
    return picture


def _draw_windshield(panel: Any, projection: Projection, region: Region, targets: set[str]) -> None:
    assert projection.windshield
    plane, markers = projection.windshield
    right, up = np.meshgrid(
        *(np.linspace(markers[axis].min() - 0.15, markers[axis].max() + 0.15, 200) for axis in (0, 1))
    )
    levels = region.level(plane.origin + np.stack([right, up], axis=-1) @ plane.axes[:2])
    panel.pcolormesh(right, up, 1 - levels, cmap="Oranges", vmin=0, vmax=1.3)
    if crossed := [level for level in OUTLINES if levels.min() < level < levels.max()]:
        panel.clabel(panel.contour(right, up, levels, crossed, colors="black", linewidths=0.8), fmt="{:.0%}".format)
    for name, (x, y) in markers.iterrows():
        panel.plot(x, y, "D" if name in targets else ".", color="cyan" if name in targets else "black", mec="black")
        panel.annotate(name, (x, y), (4, 4), textcoords="offset points", parse_math=False)
    panel.set(
        title="Windshield (a diamond is the annotated target)", aspect="equal", xlabel="right (m)", ylabel="up (m)"
    )


def write_overlay(projection: Projection, start: float, end: float, path: Path) -> int:
    """The road camera's frames of a span of session time, with the region drawn on them. Gives their number."""
    if (road := projection.road) is None:
        raise MdmError(f"{projection.session.name}: has no road camera that is placed in the cabin. See: mdm status")
    times = road.clock.to_session(road.stream.times)
    if not len(frames := np.flatnonzero((times >= start) & (times < end))):
        raise MdmError(f"{projection.session.name}: {road.stream.name!r} has no frames from {start} to {end} s.")
    with writing_video(path, road.stream.period, road.lens.size) as video:
        decoded = (frame for clip in road.stream.clips(frames) for frame in clip.decode(threads=0))
        for number, (t, frame) in enumerate(progress(zip(times[frames], decoded), "Drawing", len(frames))):
            if frame is not None:
                video.add(number, av.VideoFrame.from_ndarray(overlaid(rgb(frame), projection.road_levels(t)), "rgb24"))
    return len(frames)
