"""A camera's frames with their head pose, for PyTorch."""

import os
from collections.abc import Sequence
from functools import cached_property, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
import torch
from threadpoolctl import threadpool_limits

from mdmcorpus.analysis.frame_labels import IN_CAMERA, frame_labels
from mdmcorpus.errors import MdmError, unknown
from mdmcorpus.formats.video import rgb
from mdmcorpus.geometry.pose import Rotation
from mdmcorpus.models.head.crop import head_sample
from mdmcorpus.pipeline.pools import LocalPool, cores
from mdmcorpus.progress import progress
from mdmcorpus.query.corpus import CorpusView
from mdmcorpus.query.session import SessionView
from mdmcorpus.query.streams import VideoStream
from mdmcorpus.store.draws import SPLITS

BLOCK = 100  # frames that are prepared together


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
        if split not in (None, *SPLITS):
            raise unknown("split", str(split), SPLITS)
        view = CorpusView.open(corpus)
        names = view.splits().query("split == @split")["session"].tolist() if split else list(view)
        chosen = [one for one in view.sessions(sessions) if one.name in names and one.file("head_pose")]
        chosen = [one for one in chosen if stream in one.cameras]
        self._folder: Any = TemporaryDirectory(prefix="mdm-", dir=scratch, ignore_cleanup_errors=True)
        self._layout: tuple[np.dtype, tuple[int, ...]] | None = None
        self._file, parts = Path(self._folder.name, "frames"), []
        with self._file.open("wb") as file, threadpool_limits(1), LocalPool(jobs or cores()) as pool:
            for session in progress(chosen, f"Preparing {split or stream}", len(chosen)):
                rows = frame_labels(session, stream).query("trusted").dropna(subset=IN_CAMERA).iloc[::every]
                blocks = np.array_split(rows["frame"].to_numpy(), 1 + len(rows) // BLOCK)
                kept = []
                for first in range(0, len(blocks), 8):  # a few at a time, so that memory does not grow
                    for block in pool.map(partial(_prepared, session, stream, points, size), blocks[first : first + 8]):
                        for frame, values in block.items():
                            self._write(file, values, session)
                            kept.append(frame)
                parts.append(rows[rows["frame"].isin(kept)].assign(session=session.name, driver=session.driver))
        if self._layout is None:
            where = f" of the {split} split" if split else ""
            raise MdmError(f"no session{where} has trusted head poses in a placed camera {stream!r}. See: mdm status")
        self.labels: pd.DataFrame = pd.concat(parts, ignore_index=True).drop(columns="trusted")
        self.rotations: np.ndarray = (
            Rotation.from_quat(self.labels[IN_CAMERA[3:]].to_numpy(copy=True)).as_matrix().astype(np.float32)
        )

    def _write(self, file: Any, values: np.ndarray, session: SessionView) -> None:
        self._layout = self._layout or (values.dtype, values.shape)
        if values.shape != self._layout[1]:
            raise MdmError(f"{session.name}: its pictures have another shape than the others'. Leave it out.")
        file.write(values.tobytes())

    @cached_property
    def frames(self) -> np.ndarray:
        assert self._layout
        return np.memmap(self._file, self._layout[0], "r", shape=(len(self), *self._layout[1]))

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, row: int) -> tuple[Any, Any]:
        return torch.tensor(self.frames[row]), torch.tensor(self.rotations[row])

    def __getstate__(self) -> dict[str, Any]:
        """A loader's worker opens the file for itself, and does not own it."""
        return {name: value for name, value in vars(self).items() if name not in ("_folder", "frames")}


def _prepared(session: SessionView, stream: str, points: int, size: int, frames: np.ndarray) -> dict[int, np.ndarray]:
    if stream in session.devices("depth"):
        depth = session.depth_stream(stream)
        values = [head_sample(depth.points(frame), points) for frame in frames]
    else:
        decoded = (frame for clip in VideoStream(session, stream).clips(frames) for frame in clip.decode())
        values = [frame and rgb(frame, size).transpose(2, 0, 1) for frame in decoded]
    return {frame: own for frame, own in zip(frames, values) if own is not None}
