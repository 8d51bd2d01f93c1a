"""Robust bundle adjustment of square tags. It serves the cap and the cabin alike.

`solve` gives the order of the work: `placement` finds rough poses, and `adjustment` refines them all together.
"""

from mdmcorpus.geometry.bundle.model import Bundle, Sightings
from mdmcorpus.geometry.bundle.reprojection import sighting_errors
from mdmcorpus.geometry.bundle.solve import solve_bundle
from mdmcorpus.geometry.bundle.uncertainty import tag_position_sd

__all__ = ["Bundle", "Sightings", "sighting_errors", "solve_bundle", "tag_position_sd"]
