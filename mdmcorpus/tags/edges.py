"""The arrays of edges that the compiled tracker passes from stage to stage."""

from typing import NamedTuple

import numpy as np


class BodyEdges(NamedTuple):
    """The `TagEdges` of all a body's tags, in order of tag. Vectors are in metres, in the body's frame."""

    tag: np.ndarray  # (n,) position in the tag set
    middle: np.ndarray  # (n, 3)
    to_white: np.ndarray  # (n, 3)
    along: np.ndarray  # (n, 3)
    facing: np.ndarray  # (n, 3): the unit vector out of the tag's face
    upright: np.ndarray
    thin: np.ndarray
    coded: np.ndarray


# The columns of `edges`, an (n, FIELDS) array of the edges in one picture, in order of tag.
# Corpora store such rows in the table `tag_samples`, so the columns and their order must not change.
TAG = 0  # position in the tag set
X, Y, Z = 1, 2, 3  # the middle in the body's frame, moved on by the body's motion during DELAY
U, V = 4, 5  # the pixel where it is expected, and then where it was found
NORMAL_U, NORMAL_V = 6, 7  # the unit vector in the picture from its black to its white side
HALF_CELL = 8  # the pixels that half a cell spans along that normal
DELAY = 9  # the seconds by which the rolling shutter exposed it after the frame's middle row
UPRIGHT, THIN, CODED = 10, 11, 12  # as in `TagEdges`
MATCH = 13  # what the picture shows there: FOUND, ABSENT or REVERSED
FIELDS = 14

FOUND, ABSENT, REVERSED = 1, 0, -1  # reversed: black where white should be, and white where black should be

# The columns of `half_cells`, an (n, HALF_CELL_FIELDS) array: each edge's `to_white` and `along` in the picture.
TO_WHITE_U, TO_WHITE_V, ALONG_U, ALONG_V, HALF_CELL_FIELDS = range(5)
