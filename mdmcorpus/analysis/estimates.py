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
    session = session or (next(iter(sessions)) if len(sessions) == 1 else None)
    estimators: dict[str, list[Estimates]] = defaultdict(list)
    for path in dict.fromkeys(paths):
        if not path.exists():
            raise MdmError(f"{path}: does not exist. Name a table with session, frame, yaw, pitch and roll.")
        if files := list(filter(is_openface, sorted(path.rglob("*")) if path.is_dir() else [path])):
            estimators[OPENFACE] += [_openface(file, sessions, session, stream) for file in files]
        else:
            rows = read_named(path, ["frame", *ANGLES], ["session", "stream"], ["session", "stream"], ["frame"])
            if "session" not in rows and session is None:
                raise MdmError(f"{path}: has no column 'session'. Add one, or name the session with --session.")
            defaults = {name: value for name, value in (("session", session), ("stream", stream)) if name not in rows}
            name = path.stem if sum(other.stem == path.stem for other in paths) == 1 else path.as_posix()
            estimators[name] = table_estimates(rows.assign(**defaults), path, sessions)
    return estimators


def table_estimates(rows: pd.DataFrame, file: Path, sessions: Mapping[str, SessionView]) -> list[Estimates]:
    if rows.empty or rows["session"].isna().any():
        raise MdmError(f"{file}: has no rows, or a row without a session. Give each a session and a frame.")
    found = []
    names = [rows[name].astype("string").fillna("").str.lower() for name in ("session", "stream")]
    for (name, stream), own in rows.groupby(names):
        session = _session(str(name), sessions, file)
        stream = _stream(str(stream) or session.rig.settings.cap.camera, session, file)
        attempted = range(len(session.table("frames", ["frame"], where={"stream": stream})))
        frames = _checked(own["frame"], attempted, f"{file}: {session.name}, {stream!r}")
        angles = own[ANGLES].to_numpy(float, na_value=np.nan)
        answered = np.isfinite(angles).all(axis=1)
        found.append(Estimates(file, session, stream, frames[answered], from_angles(angles[answered]), attempted))
    return found


def _session(name: str, sessions: Mapping[str, SessionView], file: Path) -> SessionView:
    names = {own.casefold(): own for own in sessions}
    if name.casefold() not in names:
        raise MdmError(f"{file}: {unknown('session', name, sessions)}")
    return sessions[names[name.casefold()]]


def _stream(name: str, session: SessionView, file: Path) -> str:
    if name.lower() not in (cameras := session.cameras):
        raise MdmError(f"{file}: {unknown(f'camera in {session.name} named', name, cameras)}")
    return name.lower()


def _checked(numbers: pd.Series, attempted: range, where: str) -> np.ndarray:
    frames = numbers.to_numpy(float, na_value=np.nan) + attempted.start
    if (odd := ~((frames >= attempted.start) & (frames < attempted.stop) & (frames % 1 == 0))).any():
        raise MdmError(
            f"{where}: has {len(attempted)} frames, counted from 0, and no frame {numbers.iloc[odd.argmax()]:g}. "
            "If the estimates are of another camera, name it with --stream."
        )
    if numbers.duplicated().any():
        raise MdmError(f"{where}: frame {numbers[numbers.duplicated()].iloc[0]:g} has several rows. Keep the driver's.")
    return frames.astype(int)


def _openface(file: Path, sessions: Mapping[str, SessionView], name: str | None, stream: str | None) -> Estimates:
    """OpenFace names its file after the video, which is a chapter or the whole of a camera's recording."""
    stem, folders = file.stem.lower(), [part.casefold() for part in reversed(file.absolute().parts[:-1])]
    if stem.endswith(".aligned"):
        raise MdmError(
            f"{file}: is of a proxy video, whose frames are not the camera's. Run OpenFace on the raw video."
        )
    known = {own.casefold() for own in sessions}
    if not (name := name or next((part for part in [*stem.split("."), *folders] if part in known), None)):
        raise MdmError(f"{file}: does not say its session. Put it in a folder of that name, or pass --session.")
    session = _session(name, sessions, file)
    videos = session.table("files", where={"kind": "video"})
    own = videos[videos["path"].map(lambda path: Path(path).stem.lower()) == stem]
    hints = (
        [stream.lower()] if stream else [part for part in [*stem.split("."), *folders[:1]] if part in session.devices()]
    )
    if not (stream := next(iter(hints or (own["device"] if len(own) == 1 else [])), None)):
        cameras = listed(session.cameras)
        raise MdmError(f"{file}: is not named after one video of {session.name}. Pass --stream, with one of: {cameras}")
    stream = _stream(stream, session, file)
    times = session.table("frames", ["device_t"], where={"stream": stream})["device_t"].to_numpy()
    bounds = [*videos["first_frame"][videos["device"] == stream].astype(int), len(times)]
    chapter = own["first_frame"][own["device"] == stream]
    attempted = range(*bounds[bounds.index(chapter.iloc[0]) :][:2]) if len(chapter) else range(len(times))
    numbers, camera_from_head = read_openface(file)
    if len(chapter) and chapter.iloc[0] == 0 and numbers.max() >= attempted.stop:  # joined under the first's name
        attempted = range(len(times))
    frames = _checked(numbers, attempted, f"{file}: {session.name}, {stream!r}")
    places, placed, _ = placements(session, stream).at(times[frames])
    if len(frames) and not placed.any():
        return Estimates(file, session, stream, frames, CAMERA_FROM_FACING.inv() * camera_from_head, attempted, False)
    nearest = pd.Series(np.arange(len(frames))).where(placed).ffill().bfill().to_numpy(int)
    return Estimates(file, session, stream, frames, places.rotation[nearest] * camera_from_head, attempted)
