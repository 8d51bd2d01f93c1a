"""The section that shows labels on the frames that they are least sure of."""

from collections.abc import Iterable, Iterator

import cv2
import numpy as np
import pandas as pd

from mdmcorpus.analysis.frame_labels import IN_CAMERA, frame_labels
from mdmcorpus.annotations.head_turns import runs
from mdmcorpus.geometry.lens import Lens
from mdmcorpus.geometry.pose import POSITION, QUATERNION, Pose, pose_of
from mdmcorpus.geometry.squares import corners_of
from mdmcorpus.query.lenses import camera_lens
from mdmcorpus.query.session import SessionView
from mdmcorpus.query.streams import VideoStream
from mdmcorpus.report.parts import AXIS_COLOURS, Picture, Row, Section, photo

SHOWN, SIDE = 5, 400
AXES, REACH = 0.1 * np.eye(3), 0.2  # metres


def worst_frames(session: SessionView) -> Section | None:
    if not (session.has("cap_pose")):
        return None
    poses, camera = session.table("cap_pose"), session.rig.settings.cap.camera
    model = session.table("cap_model")
    tags = corners_of(pose_of(model).as_matrix(), model["size"].to_numpy())
    posed = poses.dropna(subset="qw").sort_values("rotation_sd", ascending=False)
    worst = posed[~(posed["device_t"] // 1).duplicated()].head(SHOWN)  # no two from one second
    captions = [f"frame {row.frame}: {row.n_tags} tags, sd {row.rotation_sd:.2f}°" for row in worst.itertuples()]
    rows = [Row("The cap's least certain poses", list(_drawn(session, camera, worst, captions, tags)))]

    gaps = sorted(runs(poses["qw"].isna().to_numpy()), key=lambda gap: gap.start - gap.stop)[:SHOWN]
    images = _images(session, camera, [(gap.start + gap.stop) // 2 for gap in gaps])
    hidden = [photo(own, f"frames {gap.start} to {gap.stop - 1}") for gap, own in zip(gaps, images) if own is not None]
    rows += [Row("The longest spans without a pose", hidden), *_extremes(session)]
    about = (
        "Outlines should sit on the tags. Axes are x in red, y in green and z in blue; the head's x leaves the face."
    )
    return Section("Worst-labelled frames", about, rows=[row for row in rows if row.pictures])


def _extremes(session: SessionView) -> Iterator[Row]:
    """The widest turns, in the camera that looks most squarely at the face."""
    cameras = session.table("cameras").dropna(subset="qw") if session.is_current("head") else pd.DataFrame()
    if len(cameras := cameras[cameras["stream"].isin(session.devices("video"))] if len(cameras) else cameras):
        forward = pose_of(cameras).rotation.as_matrix()[:, 0, 2]
        camera = cameras["stream"].iloc[forward.argmin()]
        labels = frame_labels(session, camera).dropna(subset=IN_CAMERA)
        if forward.min() < 0 and len(labels):
            picks = [own for angle in ("yaw", "pitch") for own in (labels[angle].idxmax(), labels[angle].idxmin())]
            chosen = labels.loc[[labels["rotation_sd"].idxmax(), *picks]]
            captions = [
                f"yaw {row.yaw:z.0f}°, pitch {row.pitch:z.0f}°, sd {row.rotation_sd:.2f}°"
                for row in chosen.itertuples()
            ]
            poses = chosen[["frame", *IN_CAMERA]].set_axis(["frame", *POSITION, *QUATERNION], axis=1)
            pictures = _drawn(session, camera, poses, captions, np.empty((0, 4, 3)))
            yield Row(f"The head's least certain pose and its widest turns, in {camera}", list(pictures))


def _images(session: SessionView, camera: str, frames: Iterable[int]) -> Iterator[np.ndarray | None]:
    return map(VideoStream(session, camera).picture, frames)


def _drawn(
    session: SessionView, camera: str, poses: pd.DataFrame, captions: list[str], tags: np.ndarray
) -> Iterator[Picture]:
    for (_, row), caption, image in zip(poses.iterrows(), captions, _images(session, camera, poses["frame"])):
        if image is not None:
            yield photo(_draw(image, camera_lens(session, camera, image.shape), pose_of(row), tags), caption, SIDE)


def _draw(image: np.ndarray, lens: Lens, pose: Pose, tags: np.ndarray) -> np.ndarray:
    """The part of a picture around a body, with its axes and those of its tags that face us."""
    if pose.translation[2] < 0.05:
        return image
    middle, scale = lens.project(pose.translation), SIDE / 2 * pose.translation[2] / (lens.fx * REACH)
    shift = SIDE / 2 - scale * middle
    crop = cv2.warpAffine(image, np.column_stack([scale * np.eye(2), shift]), (SIDE, SIDE))

    def outline(points: np.ndarray, colour: tuple[int, int, int], width: int) -> None:
        pixels = (16 * (scale * lens.project(points) + shift)).round().clip(-1e6, 1e6).astype(np.int32)
        cv2.polylines(crop, [pixels], True, colour, width, cv2.LINE_AA, 4)

    for corners in map(pose.apply, tags):
        if np.cross(corners[1] - corners[0], corners[3] - corners[0]) @ corners[0] < 0:
            outline(corners, (255, 220, 0), 1)
    for axis, colour in zip(AXES, AXIS_COLOURS):
        outline(pose.apply(np.array([np.zeros(3), axis])), colour, 2)
    return crop
