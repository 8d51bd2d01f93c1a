"""A lens, from photos or video of a chessboard."""

from collections.abc import Iterator
from concurrent.futures import Executor
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from scipy.optimize import least_squares

from mdmcorpus.calibrate.folder import PICTURES, VIDEOS, files_in
from mdmcorpus.errors import MdmError
from mdmcorpus.formats.image import read_grey
from mdmcorpus.formats.lens import lens_of
from mdmcorpus.formats.video import decode, index_video, luma
from mdmcorpus.geometry.lens import Lens
from mdmcorpus.geometry.pose import from_step
from mdmcorpus.geometry.squares import moved
from mdmcorpus.progress import parallel

MOST_FRAMES, FEWEST_VIEWS = 40, 5
WORST_FOCAL_SD = 0.03  # of the focal length
WORST_FIT = 1.5  # pixels RMS in a picture 2,000 wide

Still = tuple[Path, int | None]  # a photo, or a video and a time stamp


class LensFit(NamedTuple):
    lens: Lens
    rms: float
    views: int
    pictures: int
    focal_sd: float  # pixels
    reach: float  # how far towards the picture's corners the board came, from 0 to 1


def _stills(sources: list[Path]) -> Iterator[Still]:
    for source in sources:
        for path in files_in(source, PICTURES + VIDEOS) if source.is_dir() else [source]:
            if path.suffix.lower() in VIDEOS:
                pts = index_video(path).pts
                yield from ((path, int(stamp)) for stamp in pts[:: -(-len(pts) // MOST_FRAMES)])
            else:
                yield path, None


def _corners(pattern: tuple[int, int], still: Still) -> tuple[tuple[int, int], np.ndarray] | None:
    path, pts = still
    if pts is None:
        image = read_grey(path)
    elif (frame := next(decode(path, np.array([pts])))) is not None:
        image = np.ascontiguousarray(luma(frame))
    else:
        return None
    scale = min(1, 1400 / max(image.shape))
    flags = cv2.CALIB_CB_ADAPTIVE_THRESH | cv2.CALIB_CB_NORMALIZE_IMAGE | cv2.CALIB_CB_FAST_CHECK
    found, corners = cv2.findChessboardCorners(
        cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA), pattern, flags=flags
    )
    if not found:
        return None
    corners = ((corners.reshape(-1, 2) + 0.5) / scale - 0.5).astype("f4")
    grid = corners.reshape(*pattern[::-1], 2)
    half = int(np.clip(min(np.linalg.norm(np.diff(grid, axis=axis), axis=2).min() for axis in (0, 1)) / 3, 3, 15))
    stop = cv2.TERM_CRITERIA_EPS | cv2.TERM_CRITERIA_MAX_ITER, 40, 1e-3
    return image.shape[::-1], cv2.cornerSubPix(image, corners, (half, half), (-1, -1), stop).reshape(-1, 2)


def calibrate_lens(sources: list[Path], pattern: tuple[int, int], fisheye: bool, pool: Executor) -> LensFit:
    found = parallel(pool, partial(_corners, pattern), list(_stills(sources)), "Finding the chessboard")
    sizes, views = {view[0] for view in found if view}, np.array([view[1] for view in found if view])
    if len(views) < FEWEST_VIEWS:
        raise MdmError(
            f"{sources[0]}: {len(views)} of {len(found)} pictures show a whole chessboard of {pattern[0]}x{pattern[1]} "
            f"inner corners, and {FEWEST_VIEWS} are needed. Check --corners, or take more."
        )
    if len(sizes) > 1:
        raise MdmError(f"{sources[0]}: the pictures have several sizes. Use one camera, in one mode.")
    [size] = sizes
    board = np.column_stack([np.indices(pattern[::-1]).reshape(2, -1).T[:, ::-1], np.zeros(np.prod(pattern))]).astype(
        "f4"
    )
    lens, errors, focal_sd = _fit(board, views, size, fisheye)
    if (sharp := errors <= 3 * np.median(errors)).sum() >= FEWEST_VIEWS and not sharp.all():
        lens, errors, focal_sd = _fit(board, views := views[sharp], size, fisheye)
    rms = float(np.sqrt(np.mean(errors**2)))
    if not rms < WORST_FIT * max(1, size[0] / 2000):
        raise MdmError(
            f"{sources[0]}: no lens fits ({rms:.1f} px RMS). Keep the board flat and still; "
            "for a wide lens, add --fisheye."
        )
    if not focal_sd < WORST_FOCAL_SD * lens.fx:
        raise MdmError(
            f"{sources[0]}: the pictures leave the focal length in doubt. Add some with the board close, "
            "and tilted by 30 degrees."
        )
    reach = np.linalg.norm(views - (lens.cx, lens.cy), axis=-1).max() / (np.hypot(*size) / 2)
    return LensFit(lens, rms, len(views), len(found), focal_sd, float(min(reach, 1)))


def _fit(board: np.ndarray, views: np.ndarray, size: tuple[int, int], fisheye: bool) -> tuple[Lens, np.ndarray, float]:
    """A lens, each view's RMS error, and the doubt of the focal length."""
    _, matrix, distortion, turns, shifts, doubts, _, errors = cv2.calibrateCameraExtended(
        [board] * len(views), list(views), size, None, None
    )
    lens = lens_of(size, matrix, distortion, fisheye=False)
    if not fisheye:
        return lens, errors.ravel(), float(doubts.ravel()[0])

    # OpenCV's own fisheye calibration often fails to start, so its standard fit starts a general solver instead.
    def lens_at(values: np.ndarray) -> Lens:
        fx, fy, cx, cy, *terms = values[:7].tolist()
        return replace(lens, fx=fx, fy=fy, cx=cx, cy=cy, distortion=(*terms, 0.0), fisheye=True)

    def misses(values: np.ndarray) -> np.ndarray:
        return (lens_at(values).project(moved(from_step(values[7:].reshape(-1, 6)).as_matrix(), board)) - views).ravel()

    poses = np.hstack([np.reshape(turns, (-1, 3)), np.reshape(shifts, (-1, 3))]).ravel()
    fit = least_squares(
        misses, np.concatenate([[lens.fx, lens.fy, lens.cx, lens.cy, 0, 0, 0], poses]), method="lm", x_scale="jac"
    )
    focal_sd = np.sqrt(np.linalg.pinv(fit.jac.T @ fit.jac, rcond=1e-18)[0, 0] * np.mean(fit.fun**2))
    return lens_at(fit.x), np.sqrt(2 * (fit.fun.reshape(len(views), -1) ** 2).mean(1)), float(focal_sd)
