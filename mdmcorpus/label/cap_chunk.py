"""Tracking the cap through one clip. Each chunk saves its own rows, so that a killed run resumes."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from math import ceil
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from mdmcorpus.formats.video import luma
from mdmcorpus.geometry.matrices import moved
from mdmcorpus.geometry.pose import Pose, columns_of, spread
from mdmcorpus.label.tracking import CHUNK
from mdmcorpus.query.streams import Clip
from mdmcorpus.store.durable import replacing
from mdmcorpus.store.tables import TABLES
from mdmcorpus.store.writing import conform
from mdmcorpus.tags.detect import detect
from mdmcorpus.tags.edges import TAG
from mdmcorpus.tags.sequence import track
from mdmcorpus.tags.tracker import Fit, Tracker

LONGEST_RUN = 3 * CHUNK  # frames whose edges are held at once; a clip is longer where keyframes are rare
CROP_MARGIN = 0.4  # of the largest tag's side; the detector needs some background around a tag
DECIMATED_MARGIN = 10  # pixels that the margin keeps when the detector shrinks the crop, so a tag keeps 25


@dataclass(frozen=True)
class Chunk:
    tracker: Tracker
    camera: str
    clip: Clip
    sampled: frozenset[int]  # the frames whose single tags are kept for `mdm reliability`

    def saved(self, table: str, folder: Path) -> pa.Table:
        return pq.ParquetFile(self._file(table, folder)).read()

    def track(self, folder: Path) -> None:
        if self._file("cap_pose", folder).exists():
            return
        sampled_images: dict[int, np.ndarray] = {}
        images = self._images(sampled_images)
        poses: list[pa.Table] = []
        samples: list[dict[str, Any]] = []
        count = len(self.clip.frames)
        for run in np.array_split(np.arange(count), ceil(count / LONGEST_RUN)):
            frames, times = self.clip.frames[run], self.clip.times[run]
            fits = [
                fit if fit and fit.is_sure else None for fit in track(self.tracker, islice(images, len(run)), times)
            ]
            for frame, fit in zip(frames, fits):
                image = sampled_images.pop(frame, None)
                if image is not None and fit:
                    samples += self._tag_samples(frame, fit, image)
            columns = {"frame": frames, "device_t": times, "stream": self.camera} | _pose_columns(fits)
            poses.append(conform(columns, TABLES["cap_pose"].stored))
        self._save("tag_samples", pa.Table.from_pylist(samples, TABLES["tag_samples"].stored), folder)
        self._save("cap_pose", pa.concat_tables(poses), folder)  # last, since it marks the chunk as done

    def _images(self, sampled_images: dict[int, np.ndarray]) -> Iterator[np.ndarray | None]:
        """The clip's pictures. Copies of the sampled ones are put aside."""
        for number, frame in zip(self.clip.frames, self.clip.decode()):
            image = None if frame is None else luma(frame)
            if image is not None and number in self.sampled:
                sampled_images[number] = image.copy()
            yield image

    def _tag_samples(self, frame: int, fit: Fit, image: np.ndarray) -> Iterator[dict[str, Any]]:
        """Each tag's edges, and the detector's corners from a crop around the cap."""
        cap = self.tracker.body
        outlines = self.tracker.lens.project(moved(fit.pose, cap.corners[fit.tags]))  # (tags, 4, 2) pixels
        margin = CROP_MARGIN * np.ptp(outlines, axis=1).max()
        left, top = (outlines.min((0, 1)) - margin).clip(0).astype(int)
        right, bottom = (outlines.max((0, 1)) + margin).astype(int)
        detected = detect(image[top:bottom, left:right], cap.family, max(1, round(margin / DECIMATED_MARGIN)))
        for index in fit.tags:
            tag = cap.tags[index]
            yield {
                "frame": frame,
                "tag": tag,
                "edges": fit.edges[fit.edges[:, TAG] == index].ravel(),
                "corners": (detected[tag] + (left, top)).ravel() if tag in detected else None,
            }

    def _file(self, table: str, folder: Path) -> Path:
        return folder / f"{table}-{self.clip.frames[0]}-{len(self.clip.frames)}.parquet"

    def _save(self, table: str, rows: pa.Table, folder: Path) -> None:
        with replacing(self._file(table, folder)) as partial:
            pq.write_table(rows, partial, use_dictionary=False, write_statistics=False)


def _pose_columns(fits: list[Fit | None]) -> dict[str, np.ndarray]:
    posed = np.array([fit is not None for fit in fits])
    poses = Pose.from_matrix(np.array([fit.pose for fit in fits if fit]).reshape(-1, 4, 4))
    verdicts = [fit.verdict for fit in fits if fit]
    return columns_of(poses, posed) | {
        "n_tags": np.array([fit.verdict.n_tags if fit else 0 for fit in fits]),
        "fit_error": spread(np.array([verdict.error for verdict in verdicts]), posed),
        "rotation_sd": spread(np.array([verdict.rotation_sd for verdict in verdicts]), posed),
        "position_sd": spread(np.array([verdict.position_sd for verdict in verdicts]), posed),
    }
