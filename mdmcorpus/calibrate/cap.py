"""The cap's model, from video in which it turns, or from photos."""

from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from mdmcorpus.calibrate.mapping import Sized, TagMap, View, error_summary, overall_rms
from mdmcorpus.errors import MdmError, listed
from mdmcorpus.formats.video import index_video, luma, quarter_turns
from mdmcorpus.geometry.lens import Lens
from mdmcorpus.geometry.pose import Pose
from mdmcorpus.progress import parallel
from mdmcorpus.query.streams import Clip
from mdmcorpus.settings.lenses import fitted
from mdmcorpus.settings.rig import RigSettings
from mdmcorpus.store.records import Output
from mdmcorpus.tags.detect import sight_tags, usual_decimation

# All of these are rules of thumb.
MOST_FRAMES = 300
SCAN_CLIPS = 4  # that are decoded side by side
WORST_FIT = 1.5  # pixels RMS, and more in proportion in a picture wider than:
USUAL_WIDTH = 1920  # pixels
HEAD_RADIUS = 0.09  # metres
RADIUS_WEIGHT = 0.02  # of the guess from that radius, against 1 for a tag's normal


def scan_frames(count: int, keyframes: np.ndarray) -> np.ndarray:
    """Frames spread over a video, in pairs: the rolling shutter can be undone only where the velocity is known."""
    firsts = np.linspace(0, count - 1, MOST_FRAMES // 2).astype(int)
    if len(keyframes) > MOST_FRAMES:  # in a long video, take those that are cheap to reach
        firsts = keyframes[np.searchsorted(keyframes, firsts).clip(0, len(keyframes) - 1)]
    return np.union1d(firsts, np.minimum(firsts + 1, count - 1))


def scan_clips(path: Path) -> list[Clip]:
    """The `scan_frames` of a video file."""
    index = index_video(path)
    parts = np.array_split(scan_frames(len(index.pts), np.flatnonzero(index.keyframe)), SCAN_CLIPS)
    return [Clip(path, frames, index.pts[frames], index.times[frames]) for frames in parts if len(frames)]


def video_views(settings: RigSettings, lens: Lens, clips: list[Clip], pool: Executor) -> list[View]:
    views_by_clip = parallel(pool, partial(_clip_views, settings, lens), clips, "Finding the cap's tags")
    return [view for views in views_by_clip for view in views]


def _clip_views(settings: RigSettings, lens: Lens, clip: Clip) -> list[View]:
    views = []
    for number, time, frame in zip(clip.frames, clip.times, clip.decode()):
        if frame is None:
            continue
        image = luma(frame)
        frame_lens = replace(fitted(lens, image.shape, clip.path), turns=quarter_turns(frame))
        sightings = sight_tags(image, settings.family, frame_lens, Sized(settings, ["cap"]), usual_decimation(image))
        views.append(View(f"frame {number}", settings.cap.camera, frame_lens, sightings, time))
    return views


def cap_model(
    views: Sequence[View], settings: RigSettings, source: object, out: Output
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The cap's tags, and the errors of their fit. Messages name the views by their `source`."""
    if not any(view.sightings for view in views):
        raise MdmError(f"{source}: shows none of the cap's tags. Check family and cap.tags in rig.toml.")
    tag_map = TagMap.solved(views, settings)
    bundle = tag_map.bundle
    rows = tag_map.tag_rows(_cap_from_world(bundle.world_from_tag[bundle.placed_tags]))
    errors = tag_map.error_rows("cap")
    width, _ = views[0].lens.size
    if not overall_rms(errors) < WORST_FIT * max(1, width / USUAL_WIDTH):
        raise MdmError(
            f"{source}: the cap's tags do not fit one rigid shape ({overall_rms(errors):.1f} px RMS). "
            "Check the camera's lens and the tags' sizes in rig.toml, and that stabilisation was off."
        )
    out.note(f"cap: {len(rows)} of {len(settings.cap.tags)} tags, {error_summary(errors)}")
    if missing := sorted(set(settings.cap.tags) - set(rows["tag"])):
        out.note(f"cap: tags {listed(missing)} are left out. To add them, film each together with its neighbours")
    return rows, errors


def _cap_from_world(world_from_tag: np.ndarray) -> Pose:
    """The axes of the first of (n, 4, 4) tags, at the middle of the cap's curve.

    That is the point `p` nearest to the lines along the tags' normals. A flat set has none, so `p` is also drawn
    to a guess, a head's radius behind the tags. It minimises `sum |across (p - centre)|² + weight |p - guess|²`.
    """
    centres = world_from_tag[:, :3, 3]
    normals = world_from_tag[:, :3, 2]
    across = np.eye(3) - normals[:, :, None] * normals[:, None]  # (n, 3, 3): drops the part along a normal
    guess = (centres - HEAD_RADIUS * normals).mean(0)
    weight = RADIUS_WEIGHT * len(centres)
    world_from_cap = world_from_tag[0].copy()
    world_from_cap[:3, 3] = np.linalg.solve(
        across.sum(0) + weight * np.eye(3), np.einsum("nij,nj->i", across, centres) + weight * guess
    )
    return Pose.from_matrix(world_from_cap).inv()
