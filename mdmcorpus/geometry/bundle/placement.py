"""Rough poses for views and tags, one at a time.

One sighting allows two poses of its tag (see `square_poses`), and adjustment cannot get from the wrong one to the
right one. So poses are chosen here by a vote of the sightings.
"""

import numpy as np

from mdmcorpus.geometry.bundle.model import Bundle
from mdmcorpus.geometry.bundle.reprojection import sighting_errors
from mdmcorpus.geometry.matrices import moved
from mdmcorpus.geometry.squares import all_square_poses, body_pose, corner_errors, corners_of

# Both are rules of thumb.
PROPOSING_VIEWS = 12  # at most, of those that see a tag
NEGLIGIBLE_ERROR = 1e-4  # at z = 1; a smaller error in one view is no merit


class Placer:
    """Sets a bundle's poses from what each sighting says by itself."""

    def __init__(self, bundle: Bundle) -> None:
        self.bundle = bundle
        self._solve_sightings()

    def place_first_view(self) -> int:
        """Put the world's frame on the view with most sightings, in the group with most tags. Gives that view."""
        bundle = self.bundle
        view_groups, tag_groups = bundle.groups()
        in_largest_group = view_groups == np.bincount(tag_groups).argmax()
        counts = np.bincount(bundle.sightings.view, minlength=bundle.view_count)
        view = int((counts * in_largest_group).argmax())
        bundle.view_from_world[view] = np.eye(4)
        return view

    def place_next_view(self) -> int | None:
        """Place the view that sees most placed tags. Gives that view, or None if none is left that sees any."""
        bundle = self.bundle
        sightings = bundle.sightings
        waiting = ~bundle.placed_views[sightings.view] & bundle.placed_tags[sightings.tag]
        if not waiting.any():
            return None
        view = int(np.bincount(sightings.view[waiting]).argmax())
        self._place_view(view)
        return view

    def place_new_tags(self, view: int) -> None:
        """Place the tags that a placed view is the first to see."""
        sightings = self.bundle.sightings
        for tag in sightings.tag[sightings.view == view]:
            if not self.bundle.placed_tags[tag]:
                self._place_tag(tag)

    def unflip_tags(self) -> None:
        """Put each placed tag to the vote again."""
        if self.bundle.unknown_lens is not None:  # it may have been adjusted
            self._solve_sightings()
        for tag in np.flatnonzero(self.bundle.placed_tags).tolist():
            self._place_tag(tag)

    def unflip_views(self) -> None:
        """Place those views afresh that have an outlier among their sightings."""
        bundle = self.bundle
        outliers = bundle.placed_sightings & ~sighting_errors(bundle).inliers
        for view in np.unique(bundle.sightings.view[outliers]):
            self._place_view(view)

    def _solve_sightings(self) -> None:
        """Each sighting's (4, 3) rays and (2, 4, 4) poses, with the lenses as they are now."""
        bundle = self.bundle
        sightings = bundle.sightings
        self._rays = np.empty((len(sightings), 4, 3))
        for index, lens in enumerate(bundle.lenses):
            rows = bundle.lens_of[sightings.view] == index
            self._rays[rows] = lens.rays(sightings.corners[rows])
        self._view_from_tag = all_square_poses(self._rays, bundle.sizes[sightings.tag])

    def _place_view(self, view: int) -> None:
        bundle = self.bundle
        rows = (bundle.sightings.view == view) & bundle.placed_tags[bundle.sightings.tag]
        tags = bundle.sightings.tag[rows]
        bundle.view_from_world[view] = body_pose(
            self._rays[rows], self._view_from_tag[rows], bundle.world_from_tag[tags], bundle.sizes[tags]
        )

    def _place_tag(self, tag: int) -> None:
        """Of the tag's present pose and those that its views propose, take the one that its views agree with most."""
        bundle = self.bundle
        rows = np.flatnonzero((bundle.sightings.tag == tag) & bundle.placed_views[bundle.sightings.view])
        view_from_world = bundle.view_from_world[bundle.sightings.view[rows]]
        proposing = slice(None, None, len(rows) // PROPOSING_VIEWS + 1)
        proposed = np.linalg.inv(view_from_world[proposing])[:, None] @ self._view_from_tag[rows[proposing]]
        candidates = np.concatenate([bundle.world_from_tag[tag, None], proposed.reshape(-1, 4, 4)])
        world_corners = corners_of(candidates, bundle.sizes[tag])
        errors = corner_errors(moved(view_from_world, world_corners[:, None]), self._rays[rows])  # (candidates, views)
        bundle.world_from_tag[tag] = candidates[np.log(errors + NEGLIGIBLE_ERROR).sum(1).argmin()]
