"""A rigid body, as the tags that are on it."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from mdmcorpus.geometry.pose import pose_of
from mdmcorpus.geometry.squares import corners_of
from mdmcorpus.tags.edges import BodyEdges
from mdmcorpus.tags.family import tag_edges

if TYPE_CHECKING:
    import pandas as pd

# All of these are rules of thumb.
SAME_FACING = 0.93  # cosine of the angle, 22 degrees, within which two tags face nearly one way
PROVING_EDGES = 18  # inside the codes, that must agree with a pose; on a wrong tag, as many are reversed as agree
PROVING_SHARE = 0.9  # of one tag's code edges, which is enough in a family with short codes


@dataclass(frozen=True)
class TagSet:
    """Tags that move as one body."""

    family: str
    tags: np.ndarray  # (n,) their numbers
    sizes: np.ndarray  # (n,) metres
    body_from_tag: np.ndarray  # (n, 4, 4)
    position_sd: np.ndarray  # (n,) metres: the RMS error of each one's place on the body

    @classmethod
    def from_rows(cls, family: str, rows: "pd.DataFrame") -> "TagSet":
        """From rows of `rig_tags` or `cap_model`."""
        return cls(
            family,
            tags=rows["tag"].to_numpy(),
            sizes=np.array(rows["size"], dtype=float),
            body_from_tag=pose_of(rows).as_matrix(),
            position_sd=np.nan_to_num(np.array(rows["position_sd"], dtype=float)),
        )

    @cached_property
    def corners(self) -> np.ndarray:
        """(n, 4, 3), in the body's frame."""
        return corners_of(self.body_from_tag, self.sizes)

    @cached_property
    def edges(self) -> BodyEdges:
        by_tag = [self._edges_of(index) for index in range(len(self.tags))]
        return BodyEdges(*(np.concatenate(arrays) for arrays in zip(*by_tag)))

    def _edges_of(self, index: int) -> BodyEdges:
        flat = tag_edges(self.family, int(self.tags[index]))
        body_from_tag = self.body_from_tag[index]
        axes = self.sizes[index] * body_from_tag[:3, :2].T  # the tag's x and y, as long as its side
        count = len(flat.middle)
        return BodyEdges(
            tag=np.full(count, index),
            middle=flat.middle @ axes + body_from_tag[:3, 3],
            to_white=flat.to_white @ axes,
            along=flat.along @ axes,
            facing=np.tile(body_from_tag[:3, 2], (count, 1)),
            upright=flat.upright,
            thin=flat.thin,
            coded=flat.coded,
        )

    @cached_property
    def most_in_a_plane(self) -> int:
        """No more tags than this face nearly one way."""
        normals = self.body_from_tag[:, :3, 2]
        return max(2, int((normals @ normals.T > SAME_FACING).sum(1).max()))

    @cached_property
    def proving_edges(self) -> float:
        """How many edges inside the codes must agree with a pose, to prove that it is on these very tags."""
        code_edges = np.bincount(self.edges.tag, self.edges.coded)
        return min(PROVING_EDGES, PROVING_SHARE * float(np.median(code_edges)))
