"""What a bundle adjustment is given, and what it solves for."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from mdmcorpus.geometry.lens import Lens
from mdmcorpus.geometry.matrices import is_known

COORDINATES = 8  # of a sighting: u and v of each of its four corners


@dataclass(frozen=True)
class Sightings:
    """Each time that a view saw a tag."""

    view: np.ndarray  # (n,) index of the view
    tag: np.ndarray  # (n,) index of the tag
    corners: np.ndarray  # (n, 4, 2) pixels
    covariance: np.ndarray  # (n, 8, 8), of the corners

    @cached_property
    def whitening(self) -> np.ndarray:
        """(n, 8, 8) matrices that turn the corners' errors into independent ones of variance 1."""
        return np.linalg.inv(np.linalg.cholesky(self.covariance))

    def __len__(self) -> int:
        return len(self.tag)

    def __getitem__(self, rows: np.ndarray) -> "Sightings":
        return Sightings(self.view[rows], self.tag[rows], self.corners[rows], self.covariance[rows])


@dataclass
class Bundle:
    """Views and tags in one frame, the world's. The poses of those that are not placed are NaN."""

    sightings: Sightings
    sizes: np.ndarray  # (tags,) metres
    lenses: list[Lens]
    lens_of: np.ndarray  # (views,) index in `lenses`
    times: np.ndarray  # (views,) seconds, where views are frames of a moving video; else NaN
    unknown_lens: int | None = None  # index of a lens that is calibrated along with the poses
    view_from_world: np.ndarray = field(init=False)  # (views, 4, 4)
    world_from_tag: np.ndarray = field(init=False)  # (tags, 4, 4)

    def __post_init__(self) -> None:
        self.view_from_world = np.full((self.view_count, 4, 4), np.nan)
        self.world_from_tag = np.full((self.tag_count, 4, 4), np.nan)

    @property
    def view_count(self) -> int:
        return len(self.times)

    @property
    def tag_count(self) -> int:
        return len(self.sizes)

    @property
    def placed_views(self) -> np.ndarray:
        """A mask of the views."""
        return is_known(self.view_from_world)

    @property
    def placed_tags(self) -> np.ndarray:
        """A mask of the tags."""
        return is_known(self.world_from_tag)

    @property
    def placed_sightings(self) -> np.ndarray:
        """A mask of the sightings whose view and tag are both placed."""
        return self.placed_views[self.sightings.view] & self.placed_tags[self.sightings.tag]

    def groups(self) -> tuple[np.ndarray, np.ndarray]:
        """The number of each view's group, and of each tag's. A group is whatever sightings link together."""
        nodes = self.view_count + self.tag_count
        ends = self.sightings.view, self.view_count + self.sightings.tag
        links = sparse.coo_array((np.ones(len(self.sightings)), ends), (nodes, nodes))
        _, groups = connected_components(links, directed=False)
        return groups[: self.view_count], groups[self.view_count :]
