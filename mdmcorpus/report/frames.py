"""The section that shows labels on the frames that they are least sure of."""

from collections.abc import Iterator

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

MOST_PICTURES = 5  # in a row
CROP_PIXELS = 400  # the side of each picture
CROP_REACH = 0.2  # metres from the body's origin to each edge of its picture
NEAREST_DRAWN = 0.05  # metres in front of the camera; a nearer body is not cropped or drawn on
AXES = 0.1 * np.eye(3)  # metres
TAG_COLOUR = (255, 220, 0)
SUBPIXEL_BITS = 4  # of the fixed-point coordinates that OpenCV draws with
NO_TAGS = np.empty((0, 4, 3))


def worst_frames(session: SessionView) -> Section | None:
    if not session.has("cap_pose"):
        return None
    poses = session.table("cap_pose")
    camera = session.rig.settings.cap.camera
    rows = [_least_certain(session, camera, poses), _longest_gaps(session, camera, poses), _head_extremes(session)]
    about = (
        "Outlines should sit on the tags. Axes are x in red, y in green and z in blue; the head's x leaves the face."
    )
    return Section("Worst-labelled frames", about, rows=[row for row in rows if row and row.pictures])


def _least_certain(session: SessionView, camera: str, poses: pd.DataFrame) -> Row:
    model = session.table("cap_model")
    tags = corners_of(pose_of(model).as_matrix(), model["size"].to_numpy())
    posed = poses.dropna(subset="qw").sort_values("rotation_sd", ascending=False)
    worst_of_each_second = posed[~(posed["device_t"] // 1).duplicated()]
    worst = worst_of_each_second.head(MOST_PICTURES)
    captions = [f"frame {row.frame}: {row.n_tags} tags, sd {row.rotation_sd:.2f}°" for row in worst.itertuples()]
    return Row("The cap's least certain poses", list(_drawn(session, camera, worst, captions, tags)))


def _longest_gaps(session: SessionView, camera: str, poses: pd.DataFrame) -> Row:
    """The middle frame of each."""
    gaps = sorted(runs(poses["qw"].isna().to_numpy()), key=lambda gap: gap.stop - gap.start, reverse=True)
    stream = VideoStream(session, camera)
    pictures = []
    for gap in gaps[:MOST_PICTURES]:
        image = stream.picture((gap.start + gap.stop) // 2)
        if image is not None:
            pictures.append(photo(image, f"frames {gap.start} to {gap.stop - 1}"))
    return Row("The longest spans without a pose", pictures)


def _head_extremes(session: SessionView) -> Row | None:
    camera = _most_frontal_camera(session) if session.can_read("head_pose") else None
    if camera is None:
        return None
    labels = frame_labels(session, camera).dropna(subset=IN_CAMERA)
    if labels.empty:
        return None
    yaw, pitch = labels["yaw"], labels["pitch"]
    chosen = labels.loc[[labels["rotation_sd"].idxmax(), yaw.idxmax(), yaw.idxmin(), pitch.idxmax(), pitch.idxmin()]]
    captions = [
        f"yaw {row.yaw:z.0f}°, pitch {row.pitch:z.0f}°, sd {row.rotation_sd:.2f}°" for row in chosen.itertuples()
    ]
    poses = chosen[["frame", *IN_CAMERA]].set_axis(["frame", *POSITION, *QUATERNION], axis=1)
    pictures = list(_drawn(session, camera, poses, captions, NO_TAGS))
    return Row(f"The head's least certain pose and its widest turns, in {camera}", pictures)


def _most_frontal_camera(session: SessionView) -> str | None:
    """The placed video camera that looks most squarely at the face; None if none looks backwards."""
    cameras = session.table("cameras").dropna(subset="qw")
    cameras = cameras[cameras["stream"].isin(session.devices("video"))]
    if cameras.empty:
        return None
    forwardness = pose_of(cameras).rotation.as_matrix()[:, 0, 2]  # the cabin's x of each optical axis
    return cameras["stream"].iloc[forwardness.argmin()] if forwardness.min() < 0 else None


def _drawn(
    session: SessionView, camera: str, poses: pd.DataFrame, captions: list[str], tags: np.ndarray
) -> Iterator[Picture]:
    """A picture for each row of `frame` and `camera_from_body`. `tags` are (n, 4, 3) corners in the body's frame."""
    stream = VideoStream(session, camera)
    for (_, row), frame, caption in zip(poses.iterrows(), poses["frame"], captions):
        image = stream.picture(frame)
        if image is not None:
            lens = camera_lens(session, camera, image.shape)
            yield photo(_annotated_crop(image, lens, pose_of(row), tags), caption, CROP_PIXELS)


def _annotated_crop(image: np.ndarray, lens: Lens, camera_from_body: Pose, tags: np.ndarray) -> np.ndarray:
    """The part of a picture around a body, with its axes and those of its tags that face the camera."""
    origin = camera_from_body.translation
    if origin[2] < NEAREST_DRAWN:
        return image
    # A pixel p of the picture lies at scale * p + shift in the crop.
    scale = CROP_PIXELS / 2 * origin[2] / (lens.fx * CROP_REACH)
    shift = CROP_PIXELS / 2 - scale * lens.project(origin)
    crop = cv2.warpAffine(image, np.column_stack([scale * np.eye(2), shift]), (CROP_PIXELS, CROP_PIXELS))

    def outline(points: np.ndarray, colour: tuple[int, int, int], width: int) -> None:
        pixels = scale * lens.project(points) + shift
        fixed_point = (2**SUBPIXEL_BITS * pixels).round().clip(-1e6, 1e6).astype(np.int32)
        cv2.polylines(crop, [fixed_point], True, colour, width, cv2.LINE_AA, SUBPIXEL_BITS)

    for corners in map(camera_from_body.apply, tags):
        normal = np.cross(corners[1] - corners[0], corners[3] - corners[0])
        if normal @ corners[0] < 0:
            outline(corners, TAG_COLOUR, 1)
    for axis, colour in zip(AXES, AXIS_COLOURS):
        outline(camera_from_body.apply(np.array([np.zeros(3), axis])), colour, 2)
    return crop
