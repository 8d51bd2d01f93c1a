"""The order in which a bundle is solved."""

from dataclasses import replace

import numpy as np

from mdmcorpus.geometry.bundle.adjustment import adjust
from mdmcorpus.geometry.bundle.model import COORDINATES, Bundle, Sightings
from mdmcorpus.geometry.bundle.placement import Placer
from mdmcorpus.geometry.bundle.reprojection import linearise, view_velocities

# All of these are rules of thumb.
FIRST_ADJUSTED_VIEWS = 4  # the growing map is adjusted at this many views, and whenever their number has doubled
FEWEST_VIEWS_FOR_LENS = 16  # until then, the unknown lens keeps its first guess
GROWING_ROUNDS, FIRST_ROUNDS, LATER_ROUNDS = 6, 40, 25  # of adjustment, at most
REPAIRS = 2
MODEL_ERRORS = np.geomspace(0.005, 2, 18)  # pixels: the standard deviations that are tried
EXPLAINED_MEDIAN = 6  # of a sighting's squared whitened residuals: its 8 coordinates, less what the fit takes up


def solve_bundle(bundle: Bundle) -> None:
    """Place the largest connected group of views and tags, in place."""
    placer = Placer(bundle)
    _grow(bundle, placer)
    adjust(bundle, FIRST_ROUNDS)
    measured = bundle.sightings
    for _ in range(REPAIRS):
        placer.unflip_tags()
        placer.unflip_views()
        bundle.sightings = _with_model_error(bundle, measured)
        adjust(bundle, LATER_ROUNDS)


def _grow(bundle: Bundle, placer: Placer) -> None:
    """Add one view after another, and adjust now and then, before errors add up along the chain."""
    view: int | None = placer.place_first_view()
    next_adjustment = FIRST_ADJUSTED_VIEWS
    for view_count in range(1, bundle.view_count + 1):
        if view is None:
            return
        placer.place_new_tags(view)
        if view_count == next_adjustment:
            next_adjustment *= 2
            placer.unflip_tags()
            adjust(bundle, GROWING_ROUNDS, fit_lens=view_count >= FEWEST_VIEWS_FOR_LENS)
        view = placer.place_next_view()


def _with_model_error(bundle: Bundle, measured: Sightings) -> Sightings:
    """Real tags are not quite flat, nor lenses quite as modelled. Add the least error that explains the residuals."""
    placed = measured[bundle.placed_sightings]
    residuals = linearise(bundle, placed, view_velocities(bundle)).residuals[..., None]
    for sd in MODEL_ERRORS:
        model_covariance = sd**2 * np.eye(COORDINATES)
        squares = residuals.mT @ np.linalg.solve(placed.covariance + model_covariance, residuals)
        if np.median(squares) < EXPLAINED_MEDIAN:
            break
    return replace(measured, covariance=measured.covariance + model_covariance)
