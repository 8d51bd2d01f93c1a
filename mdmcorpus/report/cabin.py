"""The sections that show a session's rig: how well it fits, and where everything is."""

from typing import Any

import numpy as np

from mdmcorpus.geometry.pose import POSITION, pose_of
from mdmcorpus.geometry.squares import corners_of
from mdmcorpus.query.session import SessionView
from mdmcorpus.report.parts import Section, chart, new_figure
from mdmcorpus.report.style import short

FRUSTUM = 0.09 * np.array([(0, 0, 0), (-1, -0.6, 1), (1, -0.6, 1), (0, 0, 0), (1, 0.6, 1), (-1, 0.6, 1), (0, 0, 0)])
FRUSTUM = FRUSTUM[[0, 1, 2, 3, 4, 5, 6, 1, 5, 4, 2]]
MOST_BARS = 40


def calibration(session: SessionView) -> Section | None:
    if not (session.has("calibration_errors")):
        return None
    errors = session.table("calibration_errors")
    about = f"Reprojection errors of rig {session.rig.number}, worst first; then this session's cameras."
    section = Section(
        "Calibration", about, tables=[errors[errors["by"].isin(["all", "camera"])].rename(columns={"rms": "rms (px)"})]
    )
    if groups := list(errors[errors["by"].isin(["tag", "photo"])].groupby(["part", "by"])):
        figure = new_figure(2.3 * -(-len(groups) // 2))
        for number, ((part, by), rows) in enumerate(groups, 1):
            panel, worst = figure.add_subplot(-(-len(groups) // 2), 2, number), rows.nlargest(MOST_BARS, "rms")
            panel.bar(range(len(worst)), worst["rms"], color="#8fb4d9")
            panel.set_xticks(
                range(len(worst)), [short(name.rpartition("/")[2], 16) for name in worst["name"]], rotation=90, size=7
            )
            panel.set(title=f"{part}, by {by}", ylabel="rms (px)")
        section.charts.append(chart(figure, "Calibration errors"))
    if session.is_current("cameras"):
        cameras = session.table("cameras", ["stream", "start", "end", "n_tags", "fit_error", "rotation_sd"])
        section.tables.append(
            cameras.rename(columns={"fit_error": "fit error (px)", "rotation_sd": "rotation sd (deg)"})
        )
    return section


def cabin(session: SessionView) -> Section | None:
    if not (session.has("cameras")):
        return None
    figure = new_figure(5.2)
    views = {"from behind, on the left": (24, 158), "from above": (90, 180)}
    for number, (title, view) in enumerate(views.items(), 1):
        panel: Any = figure.add_subplot(1, 2, number, projection="3d", proj_type="ortho")
        _draw(panel, session)
        panel.view_init(*view)
        panel.set(title=title, xlabel="x, forward (m)", ylabel="y, left (m)")
        panel.set_aspect("equal")
        panel.set_box_aspect(panel.get_box_aspect(), zoom=1.05)
        panel.locator_params(nbins=5)
        if view[0] == 90:
            panel.set_zticks([])
    about = "Cameras are blue, anchor tags grey and gaze markers orange. Green is where the driver's eyes were."
    return Section("Cabin", about, [chart(figure, "The cabin in 3D")])


def _draw(panel: Any, session: SessionView) -> None:
    anchors = session.table("rig_tags", where={"role": "anchor"})
    for corners in corners_of(pose_of(anchors).as_matrix(), anchors["size"].to_numpy()) if len(anchors) else ():
        panel.plot(*corners[[0, 1, 2, 3, 0]].T, color="grey", lw=1)
    for _, marker in session.table("markers").dropna(subset="x").iterrows():
        panel.plot(*marker[POSITION], "o", color="darkorange", ms=4)
        panel.text(*marker[POSITION], f" {short(marker['marker'])}", size=8)
    for _, camera in session.table("cameras").dropna(subset="qw").iterrows():
        panel.plot(*pose_of(camera).apply(FRUSTUM).T, color="tab:blue", lw=1)
        panel.text(*camera[POSITION], f" {short(camera['stream'])}", size=8, color="tab:blue")
    if session.is_current("head"):
        eyes = session.table("head_pose", POSITION).dropna().to_numpy()
        panel.plot(*eyes[:: len(eyes) // 1000 + 1].T, ".", color="tab:green", ms=2)
