"""The sections that show a session's rig: how well it fits, and where everything is."""

from math import ceil

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from mpl_toolkits.mplot3d import Axes3D

from mdmcorpus.geometry.pose import POSITION, pose_of
from mdmcorpus.query.session import SessionView
from mdmcorpus.report.parts import Section, chart, new_figure, square_outlines, thinned
from mdmcorpus.report.style import short

# A camera is drawn as a pyramid: its apex and its base's four corners, in metres, in the camera's frame.
PYRAMID = 0.09 * np.array([(0, 0, 0), (-1, -0.6, 1), (1, -0.6, 1), (1, 0.6, 1), (-1, 0.6, 1)])
CAMERA_OUTLINE = PYRAMID[[0, 1, 2, 0, 3, 4, 0, 1, 4, 3, 2]]  # one line along all of its edges
VIEWS = {"from behind, on the left": (24, 158), "from above": (90, 180)}  # elevation and azimuth, in degrees
MOST_BARS = 40
MOST_EYE_DOTS = 1000


def calibration(session: SessionView) -> Section | None:
    if not session.has("calibration_errors"):
        return None
    errors = session.table("calibration_errors")
    about = f"Reprojection errors of rig {session.rig.number}, worst first; then this session's cameras."
    overall = errors[errors["by"].isin(["all", "camera"])]
    section = Section("Calibration", about, tables=[overall.rename(columns={"rms": "rms (px)"})])
    detailed = errors[errors["by"].isin(["tag", "photo"])]
    if len(detailed):
        section.charts.append(chart(_worst_errors_figure(detailed), "Calibration errors"))
    if session.can_read("cameras"):
        cameras = session.table("cameras", ["stream", "start", "end", "n_tags", "fit_error", "rotation_sd"])
        headings = {"fit_error": "fit error (px)", "rotation_sd": "rotation sd (deg)"}
        section.tables.append(cameras.rename(columns=headings))
    return section


def _worst_errors_figure(errors: pd.DataFrame) -> Figure:
    """A panel for each part of the rig, by tag and by photo; two panels to a row."""
    groups = errors.groupby(["part", "by"])
    n_rows = ceil(len(groups) / 2)
    figure = new_figure(2.3 * n_rows)
    for number, ((part, by), rows) in enumerate(groups, 1):
        worst = rows.nlargest(MOST_BARS, "rms")
        names = [short(name.rpartition("/")[2], 16) for name in worst["name"]]
        panel = figure.add_subplot(n_rows, 2, number)
        panel.bar(range(len(worst)), worst["rms"], color="#8fb4d9")
        panel.set_xticks(range(len(worst)), names, rotation=90, size=7)
        panel.set(title=f"{part}, by {by}", ylabel="rms (px)")
    return figure


def cabin(session: SessionView) -> Section | None:
    if not session.has("cameras"):
        return None
    figure = new_figure(5.2)
    for number, (title, (elevation, azimuth)) in enumerate(VIEWS.items(), 1):
        panel: Axes3D = figure.add_subplot(1, len(VIEWS), number, projection="3d", proj_type="ortho")
        _draw_cabin(panel, session)
        panel.view_init(elevation, azimuth)
        panel.set(title=title, xlabel="x, forward (m)", ylabel="y, left (m)")
        panel.set_aspect("equal")
        panel.set_box_aspect(panel.get_box_aspect(), zoom=1.05)
        panel.locator_params(nbins=5)
        if elevation == 90:  # the z axis is seen end on
            panel.set_zticks([])
    about = "Cameras are blue, anchor tags grey and gaze markers orange. Green is where the driver's eyes were."
    return Section("Cabin", about, [chart(figure, "The cabin in 3D")])


def _draw_cabin(panel: Axes3D, session: SessionView) -> None:
    anchors = session.table("rig_tags", where={"role": "anchor"})
    if len(anchors):
        for outline in square_outlines(anchors):
            panel.plot(*outline.T, color="grey", lw=1)
    for _, marker in session.table("markers").dropna(subset="x").iterrows():
        panel.plot(*marker[POSITION], "o", color="darkorange", ms=4)
        panel.text(*marker[POSITION], f" {short(marker['marker'])}", size=8)
    for _, camera in session.table("cameras").dropna(subset="qw").iterrows():
        panel.plot(*pose_of(camera).apply(CAMERA_OUTLINE).T, color="tab:blue", lw=1)
        panel.text(*camera[POSITION], f" {short(camera['stream'])}", size=8, color="tab:blue")
    if session.can_read("head_pose"):
        eyes = session.table("head_pose", POSITION).dropna().to_numpy()
        panel.plot(*thinned(eyes, MOST_EYE_DOTS).T, ".", color="tab:green", ms=2)
