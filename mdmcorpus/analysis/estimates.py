"""Someone's head-pose estimates, placed on the frames of a session's camera and in the cabin's axes."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from mdmcorpus.errors import MdmError, listed, unknown
from mdmcorpus.formats.named_table import read_named
from mdmcorpus.formats.openface import is_openface, read_openface
from mdmcorpus.geometry.pose import ANGLES, CAMERA_FROM_FACING, Rotation, from_angles
from mdmcorpus.query.placements import placements
from mdmcorpus.query.session import SessionView

OPENFACE = "OpenFace"


@dataclass(frozen=True)
class Estimates:
    file: Path
    session: SessionView
    stream: str
    frames: np.ndarray  # that were answered
    cabin_from_head: Rotation
    attempted: range  # the frames that the estimator was given
    is_absolute: bool = True  # False where it is not known how the camera sat in the cabin


def read_estimators(
    paths: Sequence[Path], sessions: Mapping[str, SessionView], session: str | None, stream: str | None
) -> dict[str, list[Estimates]]:
    """A table is one estimator, named after its file. All of OpenFace's files together are one."""
    if not session and len(sessions) == 1:
        session = next(iter(sessions))
    estimators: dict[str, list[Estimates]] = defaultdict(list)
    for path in dict.fromkeys(paths):
        if not path.exists():
            raise MdmError(f"{path}: does not exist. Name a table with session, frame, yaw, pitch and roll.")
        files = sorted(path.rglob("*")) if path.is_dir() else [path]
        if openface_files := list(filter(is_openface, files)):
            estimators[OPENFACE] += [_openface_estimates(file, sessions, session, stream) for file in openface_files]
        else:
            is_stem_unique = sum(other.stem == path.stem for other in paths) == 1
            name = path.stem if is_stem_unique else path.as_posix()
            estimators[name] = table_estimates(_read_table(path, session, stream), path, sessions)
    return estimators


def _read_table(path: Path, session: str | None, stream: str | None) -> pd.DataFrame:
    """`session` and `stream` stand in for those columns, where the table lacks them."""
    rows = read_named(path, ["frame", *ANGLES], ["session", "stream"], ["session", "stream"], ["frame"])
    if "session" not in rows:
        if not session:
            raise MdmError(f"{path}: has no column 'session'. Add one, or name the session with --session.")
        rows = rows.assign(session=session)
    return rows if "stream" in rows else rows.assign(stream=stream)


def table_estimates(rows: pd.DataFrame, file: Path, sessions: Mapping[str, SessionView]) -> list[Estimates]:
    """One for each session and camera in a table of angles in the cabin. A row without a stream is the cap camera's."""
    if rows.empty or rows["session"].isna().any():
        raise MdmError(f"{file}: has no rows, or a row without a session. Give each a session and a frame.")
    estimates = []
    keys = [rows[column].astype("string").fillna("").str.lower() for column in ("session", "stream")]
    for (session_name, stream_name), camera_rows in rows.groupby(keys):
        session = _session_named(str(session_name), sessions, file)
        stream = _camera_named(str(stream_name) or session.rig.settings.cap.camera, session, file)
        attempted = range(len(session.table("frames", ["frame"], where={"stream": stream})))
        frames = _camera_frames(camera_rows["frame"], attempted, f"{file}: {session.name}, {stream!r}")
        angles = camera_rows[ANGLES].to_numpy(float, na_value=np.nan)
        answered = np.isfinite(angles).all(axis=1)
        estimates.append(Estimates(file, session, stream, frames[answered], from_angles(angles[answered]), attempted))
    return estimates


def _session_named(name: str, sessions: Mapping[str, SessionView], file: Path) -> SessionView:
    spellings = {spelling.casefold(): spelling for spelling in sessions}
    if name.casefold() not in spellings:
        raise MdmError(f"{file}: {unknown('session', name, sessions)}")
    return sessions[spellings[name.casefold()]]


def _camera_named(name: str, session: SessionView, file: Path) -> str:
    if name.lower() not in session.cameras:
        raise MdmError(f"{file}: {unknown(f'camera in {session.name} named', name, session.cameras)}")
    return name.lower()


def _camera_frames(numbers: pd.Series, attempted: range, where: str) -> np.ndarray:
    """The camera's frames for a file's frame numbers, which count from the first attempted frame."""
    frames = numbers.to_numpy(float, na_value=np.nan) + attempted.start
    is_frame = (frames >= attempted.start) & (frames < attempted.stop) & (frames % 1 == 0)
    if not is_frame.all():
        raise MdmError(
            f"{where}: has {len(attempted)} frames, counted from 0, and no frame {numbers[~is_frame].iloc[0]:g}. "
            "If the estimates are of another camera, name it with --stream."
        )
    if numbers.duplicated().any():
        raise MdmError(f"{where}: frame {numbers[numbers.duplicated()].iloc[0]:g} has several rows. Keep the driver's.")
    return frames.astype(int)


def _openface_estimates(
    file: Path, sessions: Mapping[str, SessionView], session_name: str | None, stream: str | None
) -> Estimates:
    """OpenFace names its file after the video, which is a chapter or the whole of a camera's recording."""
    if file.stem.lower().endswith(".aligned"):
        raise MdmError(
            f"{file}: is of a proxy video, whose frames are not the camera's. Run OpenFace on the raw video."
        )
    session = _session_named(session_name or _session_in_path(file, sessions), sessions, file)
    videos = session.table("files", where={"kind": "video"})
    videos = videos.assign(is_namesake=videos["path"].map(lambda path: Path(path).stem.lower()) == file.stem.lower())
    stream = _camera_named(stream.lower() if stream else _camera_in_path(file, session, videos), session, file)
    times = session.table("frames", ["device_t"], where={"stream": stream})["device_t"].to_numpy()

    numbers, camera_from_head = read_openface(file)
    attempted = _attempted(videos[videos["device"] == stream], len(times), numbers)
    frames = _camera_frames(numbers, attempted, f"{file}: {session.name}, {stream!r}")
    cabin_from_camera, placed, _ = placements(session, stream).at(times[frames])
    if len(frames) and not placed.any():
        facing_from_head = CAMERA_FROM_FACING.inv() * camera_from_head
        return Estimates(file, session, stream, frames, facing_from_head, attempted, is_absolute=False)
    # A frame at which the camera is not placed takes the placement before it, or else the one after.
    placed_rows = pd.Series(np.arange(len(frames))).where(placed).ffill().bfill().to_numpy(int)
    cabin_from_head = cabin_from_camera.rotation[placed_rows] * camera_from_head
    return Estimates(file, session, stream, frames, cabin_from_head, attempted)


def _path_words(file: Path, most_folders: int | None = None) -> list[str]:
    """The dotted parts of a file's name, then its folders from the innermost."""
    folders = [folder.casefold() for folder in reversed(file.absolute().parts[:-1])]
    return [*file.stem.lower().split("."), *folders[:most_folders]]


def _session_in_path(file: Path, sessions: Mapping[str, SessionView]) -> str:
    names = {name.casefold() for name in sessions}
    for word in _path_words(file):
        if word in names:
            return word
    raise MdmError(f"{file}: does not say its session. Put it in a folder of that name, or pass --session.")


def _camera_in_path(file: Path, session: SessionView, videos: pd.DataFrame) -> str:
    """The device that the file or its folder is named after; else that of the only video with the file's name."""
    for word in _path_words(file, most_folders=1):
        if word in session.devices():
            return word
    namesakes = videos["device"][videos["is_namesake"]]
    if len(namesakes) != 1:
        cameras = listed(session.cameras)
        raise MdmError(f"{file}: is not named after one video of {session.name}. Pass --stream, with one of: {cameras}")
    return namesakes.iloc[0]


def _attempted(chapters: pd.DataFrame, n_frames: int, numbers: pd.Series) -> range:
    """The frames of the chapter that the file is named after; else all of the camera's."""
    if not chapters["is_namesake"].any():
        return range(n_frames)
    bounds = [*chapters["first_frame"].astype(int), n_frames]
    index = bounds.index(chapters["first_frame"][chapters["is_namesake"]].iloc[0])
    chapter = range(bounds[index], bounds[index + 1])
    is_joined_under_first_name = chapter.start == 0 and numbers.max() >= chapter.stop
    return range(n_frames) if is_joined_under_first_name else chapter
