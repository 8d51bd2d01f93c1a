"""A camera's frames with their head pose, for PyTorch."""

import os
from collections.abc import Iterator, Sequence
from concurrent.futures import Executor
from functools import cached_property, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, BinaryIO

import numpy as np
import pandas as pd
import torch
from threadpoolctl import threadpool_limits

from mdmcorpus.analysis.frame_labels import IN_CAMERA, frame_labels
from mdmcorpus.errors import MdmError, unknown
from mdmcorpus.formats.video import rgb
from mdmcorpus.geometry.pose import POSITION, Rotation
from mdmcorpus.models.head.crop import head_sample
from mdmcorpus.pipeline.pools import LocalPool, cores
from mdmcorpus.progress import bounded_map, progress
from mdmcorpus.query.corpus import CorpusView
from mdmcorpus.query.session import SessionView
from mdmcorpus.query.streams import VideoStream
from mdmcorpus.store.draws import SPLITS

FRAMES_A_BLOCK = 100  # that one job prepares
BLOCKS_AT_ONCE = 8  # that are held in memory
CAMERA_QUATERNION = IN_CAMERA[len(POSITION) :]


class HeadPoseDataset(torch.utils.data.Dataset):
    """A PyTorch dataset of pairs: a camera's frame, and its rotation `camera_from_head` as a 3 x 3 matrix.

    Frames with a trusted head pose are decoded once, into a temporary file, so that training never waits for a
    decoder. The attribute `labels` is a table of each pair's session, frame, driver and full pose.

    Args:
        corpus: A corpus, or its folder.
        stream: The camera. A depth frame is (`points`, 3) metres of the head in the camera's frame, cropped without
            the label. A video frame is (3, rows, columns) bytes.
        split: `train`, `validation` or `test` of `Corpus.splits`; all drivers by default.
        sessions: The sessions to take; all by default.
        every: Take one in so many frames.
        points: The number of points in a depth frame.
        size: The longest side of a video frame, in pixels.
        scratch: The folder for the temporary file; the system's by default.
        jobs: The cores to decode on; all by default.

    Raises:
        MdmError: If no session has trusted head poses in that camera, or their pictures differ in shape.
    """

    def __init__(
        self,
        corpus: str | os.PathLike[str],
        stream: str,
        split: str | None = None,
        *,
        sessions: Sequence[str] | None = None,
        every: int = 1,
        points: int = 1024,
        size: int = 224,
        scratch: str | os.PathLike[str] | None = None,
        jobs: int | None = None,
    ) -> None:
        chosen = _chosen_sessions(corpus, stream, split, sessions)
        self._folder = TemporaryDirectory(prefix="mdm-", dir=scratch, ignore_cleanup_errors=True)
        self._file = Path(self._folder.name, "frames")
        self._layout: tuple[np.dtype, tuple[int, ...]] | None = None  # the type and shape of every frame in the file
        session_labels = []
        with self._file.open("wb") as file, threadpool_limits(1), LocalPool(jobs or cores()) as pool:
            for session in progress(chosen, f"Preparing {split or stream}", len(chosen)):
                rows = frame_labels(session, stream).query("trusted").dropna(subset=IN_CAMERA).iloc[::every]
                written = []
                for frame, values in _prepared(session, stream, rows["frame"].to_numpy(), points, size, pool):
                    self._write(file, values, session)
                    written.append(frame)
                rows = rows[rows["frame"].isin(written)]
                session_labels.append(rows.assign(session=session.name, driver=session.driver))
        if self._layout is None:
            where = f" of the {split} split" if split else ""
            raise MdmError(f"no session{where} has trusted head poses in a placed camera {stream!r}. See: mdm status")
        self.labels: pd.DataFrame = pd.concat(session_labels, ignore_index=True).drop(columns="trusted")
        camera_from_head = Rotation.from_quat(self.labels[CAMERA_QUATERNION].to_numpy(copy=True))
        self.rotations: np.ndarray = camera_from_head.as_matrix().astype(np.float32)

    def _write(self, file: BinaryIO, values: np.ndarray, session: SessionView) -> None:
        if self._layout is None:
            self._layout = values.dtype, values.shape
        _, shape = self._layout
        if values.shape != shape:
            raise MdmError(f"{session.name}: its pictures have another shape than the others'. Leave it out.")
        file.write(values.tobytes())

    @cached_property
    def frames(self) -> np.ndarray:
        """All the prepared frames as one read-only array, in the order of `labels`."""
        assert self._layout
        dtype, shape = self._layout
        return np.memmap(self._file, dtype, "r", shape=(len(self), *shape))

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, row: int) -> tuple[torch.Tensor, torch.Tensor]:
        return torch.tensor(self.frames[row]), torch.tensor(self.rotations[row])

    def __getstate__(self) -> dict[str, Any]:
        """A loader's worker opens the file for itself, and does not own it."""
        return {name: value for name, value in vars(self).items() if name not in ("_folder", "frames")}


def _chosen_sessions(
    corpus: str | os.PathLike[str], stream: str, split: str | None, names: Sequence[str] | None
) -> list[SessionView]:
    """Those of a split that have the camera and head poses. Poses that are out of date are an error when read."""
    if split not in (None, *SPLITS):
        raise unknown("split", str(split), SPLITS)
    view = CorpusView.open(corpus)
    in_split = view.splits().query("split == @split")["session"].tolist() if split else list(view)
    return [
        session
        for session in view.sessions(names)
        if session.name in in_split and session.file("head_pose") and stream in session.cameras
    ]


def _prepared(
    session: SessionView, stream: str, frames: np.ndarray, points: int, size: int, pool: Executor
) -> Iterator[tuple[int, np.ndarray]]:
    """Each usable frame's number and values, in order."""
    blocks = np.array_split(frames, 1 + len(frames) // FRAMES_A_BLOCK)
    for block in bounded_map(pool, partial(_prepared_block, session, stream, points, size), blocks, BLOCKS_AT_ONCE):
        yield from block.items()


def _prepared_block(
    session: SessionView, stream: str, points: int, size: int, frames: np.ndarray
) -> dict[int, np.ndarray]:
    if stream in session.devices("depth"):
        depth = session.depth_stream(stream)
        prepared = [head_sample(depth.points(frame), points) for frame in frames]
    else:
        decoded = (frame for clip in VideoStream(session, stream).clips(frames) for frame in clip.decode())
        prepared = [None if frame is None else rgb(frame, size).transpose(2, 0, 1) for frame in decoded]
    return {frame: values for frame, values in zip(frames, prepared) if values is not None}
