"""A lens, from photos or video of a chessboard. A `pattern` is its inner corners across and down."""

import math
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
from mdmcorpus.geometry.matrices import moved
from mdmcorpus.geometry.pose import from_step
from mdmcorpus.progress import parallel

# All of these are rules of thumb.
MOST_FRAMES = 40  # of each video
FEWEST_VIEWS = 5
SEARCHED_SIDE = 1400  # pixels: the board is looked for in a picture whose long side is at most this
WINDOWS_A_SQUARE = 3  # a corner is refined within a third of the smallest square's side to each side,
SMALLEST_WINDOW, LARGEST_WINDOW = 3, 15  # but within these many pixels
REFINING_STOP = (cv2.TERM_CRITERIA_EPS | cv2.TERM_CRITERIA_MAX_ITER, 40, 1e-3)  # rounds, pixels
OUTLIER_MEDIANS = 3  # a view with this many times the median error is blurred, and left out
WORST_FOCAL_SD = 0.03  # of the focal length
WORST_FIT = 1.5  # pixels RMS, and more in proportion in a picture wider than:
USUAL_WIDTH = 2000  # pixels

FISHEYE_UNKNOWNS = 7  # fx, fy, cx, cy and k1 to k3; k4 stays 0


class LensFit(NamedTuple):
    lens: Lens
    rms: float  # pixels
    views: int  # that were used
    pictures: int  # that were looked at
    focal_sd: float  # pixels
    reach: float  # how far towards the picture's corners the board came, from 0 to 1


class _Picture(NamedTuple):
    path: Path
    pts: int | None  # the time stamp of a video's frame; None for a photo


class _BoardView(NamedTuple):
    size: tuple[int, int]  # of the picture: width, height
    corners: np.ndarray  # (n, 2) pixels, row by row


class _Calibration(NamedTuple):
    lens: Lens
    view_errors: np.ndarray  # (views,) pixels RMS
    focal_sd: float  # pixels


def calibrate_lens(sources: list[Path], pattern: tuple[int, int], fisheye: bool, pool: Executor) -> LensFit:
    """`sources` are photos, videos, or folders of them."""
    pictures = list(_pictures(sources))
    found = parallel(pool, partial(_find_board, pattern), pictures, "Finding the chessboard")
    views = [view for view in found if view is not None]
    if len(views) < FEWEST_VIEWS:
        raise MdmError(
            f"{sources[0]}: {len(views)} of {len(pictures)} pictures show a whole chessboard of "
            f"{pattern[0]}x{pattern[1]} inner corners, and {FEWEST_VIEWS} are needed. Check --corners, or take more."
        )
    size = views[0].size
    if any(view.size != size for view in views):
        raise MdmError(f"{sources[0]}: the pictures have several sizes. Use one camera, in one mode.")

    board = _board_points(pattern)
    corners = np.array([view.corners for view in views])
    lens, view_errors, focal_sd = _calibrate(board, corners, size, fisheye)
    sharp = view_errors <= OUTLIER_MEDIANS * np.median(view_errors)
    if FEWEST_VIEWS <= sharp.sum() < len(sharp):
        corners = corners[sharp]
        lens, view_errors, focal_sd = _calibrate(board, corners, size, fisheye)

    rms = float(np.sqrt(np.mean(view_errors**2)))
    width, height = size
    if not rms < WORST_FIT * max(1, width / USUAL_WIDTH):
        raise MdmError(
            f"{sources[0]}: no lens fits ({rms:.1f} px RMS). Keep the board flat and still; "
            "for a wide lens, add --fisheye."
        )
    if not focal_sd < WORST_FOCAL_SD * lens.fx:
        raise MdmError(
            f"{sources[0]}: the pictures leave the focal length in doubt. Add some with the board close, "
            "and tilted by 30 degrees."
        )
    reach = np.linalg.norm(corners - (lens.cx, lens.cy), axis=-1).max() / (np.hypot(width, height) / 2)
    return LensFit(lens, rms, len(corners), len(pictures), focal_sd, float(min(reach, 1)))


def _pictures(sources: list[Path]) -> Iterator[_Picture]:
    for source in sources:
        for path in files_in(source, PICTURES + VIDEOS) if source.is_dir() else [source]:
            if path.suffix.lower() in VIDEOS:
                stamps = index_video(path).pts
                stride = math.ceil(len(stamps) / MOST_FRAMES)
                yield from (_Picture(path, int(pts)) for pts in stamps[::stride])
            else:
                yield _Picture(path, None)


def _read(picture: _Picture) -> np.ndarray | None:
    if picture.pts is None:
        return read_grey(picture.path)
    frame = next(decode(picture.path, np.array([picture.pts])))
    return None if frame is None else np.ascontiguousarray(luma(frame))


def _find_board(pattern: tuple[int, int], picture: _Picture) -> _BoardView | None:
    """The corners are found in a smaller picture, and refined in the full one."""
    image = _read(picture)
    if image is None:
        return None
    scale = min(1, SEARCHED_SIDE / max(image.shape))
    smaller = cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    flags = cv2.CALIB_CB_ADAPTIVE_THRESH | cv2.CALIB_CB_NORMALIZE_IMAGE | cv2.CALIB_CB_FAST_CHECK
    found, corners = cv2.findChessboardCorners(smaller, pattern, flags=flags)
    if not found:
        return None
    corners = ((corners.reshape(-1, 2) + 0.5) / scale - 0.5).astype(np.float32)

    across, down = pattern
    grid = corners.reshape(down, across, 2)
    shortest_side = min(np.linalg.norm(np.diff(grid, axis=axis), axis=2).min() for axis in (0, 1))
    window = int(np.clip(shortest_side / WINDOWS_A_SQUARE, SMALLEST_WINDOW, LARGEST_WINDOW))
    corners = cv2.cornerSubPix(image, corners, winSize=(window, window), zeroZone=(-1, -1), criteria=REFINING_STOP)
    height, width = image.shape
    return _BoardView((width, height), corners.reshape(-1, 2))


def _board_points(pattern: tuple[int, int]) -> np.ndarray:
    """The (n, 3) corners on the board, row by row, in squares. Their real size does not matter to a lens."""
    across, down = pattern
    return np.array([(x, y, 0) for y in range(down) for x in range(across)], dtype=np.float32)


def _calibrate(board: np.ndarray, corners: np.ndarray, size: tuple[int, int], fisheye: bool) -> _Calibration:
    """From the board's (n, 3) points and their (views, n, 2) pixels."""
    _, matrix, distortion, rotation_vectors, translations, lens_sds, _, view_errors = cv2.calibrateCameraExtended(
        [board] * len(corners), list(corners), size, None, None
    )
    lens = lens_of(size, matrix, distortion, fisheye=False)
    if not fisheye:
        return _Calibration(lens, view_errors.ravel(), focal_sd=float(lens_sds.ravel()[0]))
    board_poses = np.hstack([np.reshape(rotation_vectors, (-1, 3)), np.reshape(translations, (-1, 3))])
    return _calibrate_fisheye(board, corners, lens, board_poses)


def _calibrate_fisheye(board: np.ndarray, corners: np.ndarray, start: Lens, board_poses: np.ndarray) -> _Calibration:
    """OpenCV's own fisheye calibration often fails to start, so its standard fit starts a general solver instead.

    The unknowns are the lens's, and then the (views, 6) `board_poses`, as `from_step` takes them.
    """

    def lens_at(unknowns: np.ndarray) -> Lens:
        fx, fy, cx, cy, k1, k2, k3 = unknowns[:FISHEYE_UNKNOWNS].tolist()
        return replace(start, fx=fx, fy=fy, cx=cx, cy=cy, distortion=(k1, k2, k3, 0.0), fisheye=True)

    def residuals_at(unknowns: np.ndarray) -> np.ndarray:
        camera_from_board = from_step(unknowns[FISHEYE_UNKNOWNS:].reshape(board_poses.shape)).as_matrix()
        return (lens_at(unknowns).project(moved(camera_from_board, board)) - corners).ravel()

    first_guess = np.concatenate([[start.fx, start.fy, start.cx, start.cy, 0, 0, 0], board_poses.ravel()])
    fit = least_squares(residuals_at, first_guess, method="lm", x_scale="jac")
    jacobian = np.asarray(fit.jac)
    covariance = np.linalg.pinv(jacobian.T @ jacobian, rcond=1e-18) * np.mean(fit.fun**2)
    squared_distances = (fit.fun.reshape(corners.shape) ** 2).sum(-1)
    return _Calibration(lens_at(fit.x), np.sqrt(squared_distances.mean(1)), focal_sd=float(np.sqrt(covariance[0, 0])))
