"""A camera's pictures or point clouds as files, with a table of their labels."""

from collections.abc import Iterator
from concurrent.futures import Executor
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import pandas as pd

from mdmcorpus.analysis.frame_labels import frame_labels
from mdmcorpus.errors import MdmError
from mdmcorpus.export.owned import MARK, write_bytes, write_frame
from mdmcorpus.export.request import Request
from mdmcorpus.export.sharing import SharedSession
from mdmcorpus.formats.video import rgb
from mdmcorpus.progress import parallel
from mdmcorpus.query.align import sample
from mdmcorpus.query.streams import Clip, VideoStream

FRAMES_A_JOB = 200
GAZE = ("azimuth", "elevation")
JPEG_START = b"\xff\xd8"
JPEG_COMMENT = b"\xff\xfe" + (2 + len(MARK)).to_bytes(2) + MARK.encode()  # its length counts its own two bytes
PLY_HEADER = (
    f"ply\nformat binary_little_endian 1.0\ncomment {MARK}\nelement vertex {{}}\n"
    "property float x\nproperty float y\nproperty float z\nend_header\n"
)


def export_samples(request: Request, stream: str) -> Iterator[str]:
    """Every so many frames with a trusted head pose: JPEG for a video camera, PLY for a depth camera."""
    splits = request.splits()
    usable = [session for session in request.sessions if stream in session.cameras and session.can_read("gaze")]
    if not usable:
        raise MdmError(f"no session has both a camera {stream!r} and labels that are up to date. See: mdm status")
    for session in request.sessions:
        if session not in usable:
            yield f"{session.name}: left out, as it lacks {stream!r} or labels"
    root = request.out / "samples" / stream
    n_frames = 0
    for session in usable:
        labels = frame_labels(session, stream).query("trusted").iloc[:: request.every].drop(columns="trusted")
        files = _write_files(session, stream, labels["frame"].to_numpy(), root, request.pool)
        labels = labels.assign(file=labels["frame"].map(files).astype("string")).dropna(subset="file")
        write_frame(root / "labels" / f"part-{session.name}.parquet", _with_gaze_and_split(labels, session, splits))
        n_frames += len(labels)
    yield f"{root}: {n_frames} frames exported; {root / 'labels'} lists them"


def _with_gaze_and_split(labels: pd.DataFrame, session: SharedSession, splits: pd.DataFrame) -> pd.DataFrame:
    gaze = sample(session.table("gaze", ["t", *GAZE, "glance"]), labels["t"].to_numpy(), "interpolate", None)
    angles = {name: gaze[name].to_numpy(float) for name in GAZE}
    split = splits[splits["session"] == session.name].iloc[0]
    return labels.assign(**angles, **{str(column): value for column, value in split.items()})


def _write_files(session: SharedSession, stream: str, frames: np.ndarray, root: Path, pool: Executor) -> dict[int, str]:
    """Gives each written frame's path from `root`. A damaged frame has none."""
    folder = root / session.name
    label = f"{session.name}: writing samples"
    if stream in session.devices("video"):
        clips = VideoStream(session, stream).clips(frames, FRAMES_A_JOB)
        parts = parallel(pool, partial(_write_pictures, folder), clips, label)
    else:
        batches = np.array_split(frames, 1 + len(frames) // FRAMES_A_JOB)
        parts = parallel(pool, partial(_write_clouds, folder, session, stream), batches, label)
    return {frame: f"{session.name}/{name}" for names in parts for frame, name in names.items()}


def _write_pictures(folder: Path, clip: Clip) -> dict[int, str]:
    names = {}
    for number, frame in zip(clip.frames, clip.decode()):
        if frame is not None:
            _, jpeg = cv2.imencode(".jpg", cv2.cvtColor(rgb(frame), cv2.COLOR_RGB2BGR))
            marked = JPEG_START + JPEG_COMMENT + jpeg.tobytes().removeprefix(JPEG_START)
            names[number] = f"{number:07d}.jpg"
            write_bytes(folder / names[number], marked, durable=False)
    return names


def _write_clouds(folder: Path, session: SharedSession, stream: str, frames: np.ndarray) -> dict[int, str]:
    names = {number: f"{number:07d}.ply" for number in frames}
    for number, name in names.items():
        points = session.depth_stream(stream).points(number).astype("<f4")
        write_bytes(folder / name, PLY_HEADER.format(len(points)).encode() + points.tobytes(), durable=False)
    return names
