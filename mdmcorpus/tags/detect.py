"""Detecting tags in a picture of 8-bit grey levels."""

from collections import Counter
from collections.abc import Container

import cv2
import numpy as np

from mdmcorpus.geometry.lens import Lens
from mdmcorpus.tags.apriltag import borrowed_detector
from mdmcorpus.tags.corners import Sighting, fit_corners

SMALLEST_PICTURE = 16  # pixels; the detector crashes on much less

# All of these are rules of thumb.
SEARCHED_SIDE = 540  # pixels: about what a picture's shorter side is reduced to for the detector
SMALL_PICTURE = 640  # pixels; with a shorter long side, a still is also searched enlarged
ENLARGEMENT = 3


def prepared(image: np.ndarray) -> np.ndarray:
    """A picture in the one memory layout that the kernels are compiled for."""
    view = np.ascontiguousarray(image).view()
    view.flags.writeable = False
    return view


def usual_decimation(image: np.ndarray) -> int:
    """The factor by which the detector shrinks a video's picture to look for squares."""
    return max(1, round(min(image.shape) / SEARCHED_SIDE))


def detect(image: np.ndarray, family: str, decimation: int = 1) -> dict[int, np.ndarray]:
    """The detector's (4, 2) corners by tag, in OpenCV's pixel convention. A tag that occurs twice is left out."""
    if min(image.shape) < SMALLEST_PICTURE * decimation:
        return {}
    with borrowed_detector(family) as detector:
        detector.tag_detector_ptr.contents.quad_decimate = decimation
        detections = detector.detect(image)
    counts = Counter(detection.tag_id for detection in detections)
    # The detector has pixel centres at halves.
    return {detection.tag_id: detection.corners - 0.5 for detection in detections if counts[detection.tag_id] == 1}


def detect_still(image: np.ndarray, family: str, decimation: int = 1) -> dict[int, np.ndarray]:
    """`detect`, with a closer look at a depth camera's small picture, where cells are a pixel or two wide."""
    found = detect(image, family, decimation)
    if max(image.shape) >= SMALL_PICTURE:
        return found
    enlarged = cv2.resize(image, None, fx=ENLARGEMENT, fy=ENLARGEMENT, interpolation=cv2.INTER_CUBIC)
    first_pixel = (ENLARGEMENT - 1) / 2  # where its centre lies in the enlarged picture
    return {tag: (corners - first_pixel) / ENLARGEMENT for tag, corners in detect(enlarged, family).items()} | found


def sight_tags(
    image: np.ndarray, family: str, lens: Lens, wanted: Container[int], decimation: int = 1
) -> list[Sighting]:
    """The wanted tags in a picture, each fitted to all the edges of its cells."""
    found = detect_still(image, family, decimation)
    image = prepared(image)
    sightings = (fit_corners(image, lens, family, tag, found[tag]) for tag in sorted(found) if tag in wanted)
    return [sighting for sighting in sightings if sighting is not None]
