"""A camera's pictures or point clouds as files, with a table of their labels."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from mdmcorpus.analysis.frame_labels import frame_labels
from mdmcorpus.errors import MdmError
from mdmcorpus.export.owned import MARK, write_bytes, write_frame
from mdmcorpus.export.request import Request
from mdmcorpus.export.sharing import SharedSession
from mdmcorpus.formats.video import rgb
from mdmcorpus.progress import parallel
from mdmcorpus.query.align import sample
from mdmcorpus.query.streams import Clip, VideoStream

BATCH = 200
GAZE = ("azimuth", "elevation")
JPEG_COMMENT = b"\xff\xfe" + (2 + len(MARK)).to_bytes(2) + MARK.encode()
PLY_HEADER = (
    f"ply\nformat binary_little_endian 1.0\ncomment {MARK}\nelement vertex {{}}\n"
    "property float x\nproperty float y\nproperty float z\nend_header\n"
)


def export_samples(request: Request, stream: str) -> Iterator[str]:
    """Every so many frames with a trusted head pose: JPEG for a video camera, PLY for a depth camera."""
    sessions, pool, splits = request.sessions, request.pool, request.splits()
    having = [one for one in sessions if stream in one.cameras and one.is_current("gaze")]
    if not having:
        raise MdmError(f"no session has both a camera {stream!r} and labels that are up to date. See: mdm status")
    yield from (f"{one.name}: left out, as it lacks {stream!r} or labels" for one in sessions if one not in having)
    root, count = request.out / "samples" / stream, 0
    for session in having:
        rows, folder = frame_labels(session, stream).query("trusted").iloc[:: request.every], root / session.name
        frames, label = rows["frame"].to_numpy(), f"{session.name}: writing samples"
        if stream in session.devices("video"):
            parts = parallel(pool, partial(_pictures, folder), VideoStream(session, stream).clips(frames, BATCH), label)
        else:
            parts = parallel(
                pool, partial(_clouds, folder, session, stream), np.array_split(frames, 1 + len(frames) // BATCH), label
            )
        files = {frame: f"{session.name}/{name}" for part in parts for frame, name in part.items()}
        rows = rows.drop(columns="trusted").assign(file=rows["frame"].map(files).astype("string")).dropna(subset="file")
        gaze = sample(session.table("gaze", ["t", *GAZE, "glance"]), rows["t"].to_numpy(), "interpolate", None)
        angles = {name: gaze[name].to_numpy(float) for name in GAZE}
        about = {str(name): value for name, value in splits[splits["session"] == session.name].iloc[0].items()}
        write_frame(root / "labels" / f"part-{session.name}.parquet", rows.assign(**angles, **about))
        count += len(rows)
    yield f"{root}: {count} frames exported; {root / 'labels'} lists them"


def _pictures(folder: Path, clip: Clip) -> dict[int, str]:
    names = {}
    for number, frame in zip(clip.frames, clip.decode()):
        if frame is not None:
            jpeg = cv2.imencode(".jpg", cv2.cvtColor(rgb(frame), cv2.COLOR_RGB2BGR))[1].tobytes()
            names[number] = f"{number:07d}.jpg"
            write_bytes(folder / names[number], jpeg[:2] + JPEG_COMMENT + jpeg[2:], durable=False)
    return names


def _clouds(folder: Path, session: SharedSession, stream: str, frames: np.ndarray) -> dict[int, str]:
    names = {number: f"{number:07d}.ply" for number in frames}
    for number, name in names.items():
        points = session.depth_stream(stream).points(number).astype("<f4")
        write_bytes(folder / name, PLY_HEADER.format(len(points)).encode() + points.tobytes(), durable=False)
    return names
