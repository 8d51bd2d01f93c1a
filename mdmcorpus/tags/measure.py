"""Finding predicted edges in a picture of 8-bit grey levels. `edges` has the columns."""

import math

import numpy as np

from mdmcorpus.geometry.jit import compiled, inlined
from mdmcorpus.tags.edges import (
    ABSENT,
    ALONG_U,
    ALONG_V,
    CODED,
    FIELDS,
    FOUND,
    HALF_CELL,
    MATCH,
    NORMAL_U,
    NORMAL_V,
    REVERSED,
    TAG,
    TO_WHITE_U,
    TO_WHITE_V,
    U,
    V,
)

# Each grey level's light, from 0 to 1. This undoes the usual gamma of 2.2: optics blur light, not grey levels.
LIGHT = (np.arange(256) / 255) ** 2.2

# All of these are rules of thumb.
SMALLEST_HALF_CELL = 0.6  # pixels; smaller cells are not measured
FINE_REACH = 7  # pixels to each side of an edge that a fine scan covers, at most
FINE_SPACING = 0.45  # of half a cell: how far to each side of the edge's middle the two lines of a fine scan lie
STEPS_A_PIXEL = 0.8  # along a scan
FEWEST_STEPS, MOST_STEPS = 4, 10
# A scan crosses an edge if the light at its two ends differs by more than each of:
LEAST_CONTRAST = 0.15  # of the sum of those two
LEAST_SHARE_OF_SWING = 0.6  # of all the rises and falls on the way, which rules out texture
LEAST_DIFFERENCE = 2e-4  # of full white
DARK_LEVEL = 10  # grey levels; keeps `best_shift` from taking noise in the dark for contrast


@compiled
def find_edges(image: np.ndarray, edges: np.ndarray, half_cells: np.ndarray, fine: bool) -> None:
    """Fill each edge's normal, `HALF_CELL` and `MATCH`, and move the U, V of those that are found onto the picture's.

    Each edge is scanned from the middle of its black cell to the middle of its white cell. A fine scan runs along
    two lines, and no further than it must in a large cell.
    """
    height, width = image.shape
    for row in range(len(edges)):
        u, v = edges[row, U], edges[row, V]
        white_u, white_v = half_cells[row, TO_WHITE_U], half_cells[row, TO_WHITE_V]
        along_u, along_v = half_cells[row, ALONG_U], half_cells[row, ALONG_V]

        # In perspective, the way to the white cell's middle is not square to the edge. The normal is.
        signed_area = white_u * along_v - white_v * along_u
        to_unit = math.copysign(1 / math.sqrt(along_u * along_u + along_v * along_v), signed_area)
        half_cell = signed_area * to_unit
        edges[row, NORMAL_U] = along_v * to_unit
        edges[row, NORMAL_V] = -along_u * to_unit
        edges[row, HALF_CELL] = half_cell
        edges[row, MATCH] = ABSENT

        reach = min(1.0, FINE_REACH / half_cell) if fine else 1.0
        spacing = FINE_SPACING if fine else 0.0
        scan_u, scan_v = white_u * reach, white_v * reach
        aside_u, aside_v = along_u * spacing, along_v * spacing
        margin_u = abs(scan_u) + abs(aside_u)
        margin_v = abs(scan_v) + abs(aside_v)
        in_picture = margin_u <= u < width - 1 - margin_u and margin_v <= v < height - 1 - margin_v
        if half_cell > SMALLEST_HALF_CELL and in_picture:
            match, place = _scan(image, (u, v), (scan_u, scan_v), (aside_u, aside_v), fine)
            edges[row, MATCH] = match
            if match == FOUND:
                edges[row, U] = u + place * scan_u
                edges[row, V] = v + place * scan_v


@inlined
def _scan(
    image: np.ndarray, middle: tuple[float, float], scan: tuple[float, float], aside: tuple[float, float], fine: bool
) -> tuple[int, float]:
    """The `MATCH` on the line from `middle - scan` to `middle + scan`, and where on it the edge is, from -1 to 1.

    That place is the centroid of the squared rises in light. A fine scan adds up the lines to either side.
    """
    scan_u, scan_v = scan
    aside_u, aside_v = aside
    length = 2 * math.sqrt(scan_u * scan_u + scan_v * scan_v)
    steps = min(max(int(STEPS_A_PIXEL * length + 1), FEWEST_STEPS), MOST_STEPS)
    step_length = 2 / steps
    first_light = last_light = total_weight = moment = swing = 0.0
    for step in range(steps + 1):
        place = step * step_length - 1
        u = middle[0] + place * scan_u
        v = middle[1] + place * scan_v
        light = _light_at(image, u + aside_u, v + aside_v)
        if fine:
            light += _light_at(image, u - aside_u, v - aside_v)
        if step == 0:
            first_light = light
        else:
            weight = max(light - last_light, 0.0) ** 2
            total_weight += weight
            moment += weight * (place - step_length / 2)
            swing += abs(light - last_light)
        last_light = light

    threshold = max(LEAST_CONTRAST * (last_light + first_light), LEAST_SHARE_OF_SWING * swing, LEAST_DIFFERENCE)
    if last_light - first_light > threshold:
        return FOUND, moment / total_weight
    if first_light - last_light > threshold:
        return REVERSED, 0.0
    return ABSENT, 0.0


@inlined
def _light_at(image: np.ndarray, u: float, v: float) -> float:
    """Bilinear interpolation, with no check of bounds. Unsigned indices spare Numba its test for negative ones."""
    left, top = np.uint64(np.int64(u)), np.uint64(np.int64(v))
    right, bottom = left + np.uint64(1), top + np.uint64(1)
    share_right, share_down = u - np.trunc(u), v - np.trunc(v)
    top_left, top_right = LIGHT[image[top, left]], LIGHT[image[top, right]]
    bottom_left, bottom_right = LIGHT[image[bottom, left]], LIGHT[image[bottom, right]]
    upper = top_left + (top_right - top_left) * share_right
    lower = bottom_left + (bottom_right - bottom_left) * share_right
    return upper + (lower - upper) * share_down


@compiled
def usable_edges(edges: np.ndarray, tag_count: int, fewest: float, most_reversed: float) -> tuple[np.ndarray, float]:
    """The found edges of the usable tags; and how many edges inside those tags' codes are reversed.

    A tag is usable if `fewest` of its edges are found, and at most `most_reversed` times as many are reversed.
    """
    found = np.zeros(tag_count)
    all_reversed = np.zeros(tag_count)
    for row in range(len(edges)):
        tag = int(edges[row, TAG])
        found[tag] += edges[row, MATCH] == FOUND
        all_reversed[tag] += edges[row, MATCH] == REVERSED

    usable = np.empty(tag_count, np.bool_)
    kept_count = 0
    for tag in range(tag_count):
        usable[tag] = found[tag] >= fewest and all_reversed[tag] <= most_reversed * found[tag]
        kept_count += usable[tag] * int(found[tag])

    kept = np.empty((kept_count, FIELDS))
    count = 0
    reversed_in_codes = 0.0
    for row in range(len(edges)):
        if not usable[int(edges[row, TAG])]:
            continue
        if edges[row, MATCH] == FOUND:
            for column in range(FIELDS):
                kept[count, column] = edges[row, column]
            count += 1
        elif edges[row, MATCH] == REVERSED:
            reversed_in_codes += edges[row, CODED]
    return kept, reversed_in_codes


@compiled
def best_shift(
    image: np.ndarray, edges: np.ndarray, half_cells: np.ndarray, step: float, reach: int
) -> tuple[float, float]:
    """The shift u, v in pixels at which the edges' white cells most outshine their black ones.

    It is looked for on a grid of `step` pixels, `reach` steps to each side.
    """
    height, width = image.shape
    best_score = -1.0
    shift = 0.0, 0.0
    for down in range(-reach, reach + 1):
        for right in range(-reach, reach + 1):
            score = 0.0
            for row in range(len(edges)):
                u = edges[row, U] + right * step + 0.5  # so that `int` rounds
                v = edges[row, V] + down * step + 0.5
                white_u, white_v = half_cells[row, TO_WHITE_U], half_cells[row, TO_WHITE_V]
                if abs(white_u) <= u < width - abs(white_u) and abs(white_v) <= v < height - abs(white_v):
                    white = float(image[int(v + white_v), int(u + white_u)])
                    black = float(image[int(v - white_v), int(u - white_u)])
                    score += (white - black) / (white + black + DARK_LEVEL)
            if score > best_score:
                best_score = score
                shift = right * step, down * step
    return shift
