"""The cap's model, from video in which it turns, or from photos."""

from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from mdmcorpus.calibrate.mapping import Sized, TagMap, View, error_summary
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

MOST_FRAMES = 300
HEAD_RADIUS = 0.09
WORST_FIT = 1.5  # pixels RMS


def scan_frames(count: int, keyframes: np.ndarray) -> np.ndarray:
    """Frames spread over a video, in pairs: the rolling shutter can be undone only where the velocity is known."""
    spread = np.linspace(0, count - 1, MOST_FRAMES // 2).astype(int)
    if len(keyframes) > MOST_FRAMES:  # in a long video, take those that are cheap to reach
        spread = keyframes[np.searchsorted(keyframes, spread).clip(0, len(keyframes) - 1)]
    return np.union1d(spread, np.minimum(spread + 1, count - 1))


def scan_clips(path: Path) -> list[Clip]:
    index = index_video(path)
    frames = scan_frames(len(index.pts), np.flatnonzero(index.keyframe))
    return [Clip(path, part, index.pts[part], index.times[part]) for part in np.array_split(frames, 4) if len(part)]


def _views(settings: RigSettings, lens: Lens, clip: Clip) -> list[View]:
    views = []
    for number, time, frame in zip(clip.frames, clip.times, clip.decode()):
        if frame is not None:
            image = luma(frame)
            own = replace(fitted(lens, image.shape, clip.path), turns=quarter_turns(frame))
            seen = sight_tags(image, settings.family, own, Sized(settings, ["cap"]), usual_decimation(image))
            views.append(View(f"frame {number}", settings.cap.camera, own, seen, time))
    return views


def video_views(settings: RigSettings, lens: Lens, clips: list[Clip], pool: Executor) -> list[View]:
    return [
        view
        for views in parallel(pool, partial(_views, settings, lens), clips, "Finding the cap's tags")
        for view in views
    ]


def cap_model(
    views: Sequence[View], settings: RigSettings, source: object, out: Output
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The cap's tags, and the errors of their fit."""
    if not any(view.sightings for view in views):
        raise MdmError(f"{source}: shows none of the cap's tags. Check family and cap.tags in rig.toml.")
    tags = TagMap.solved(views, settings)
    rows, errors = tags.tag_rows(_cap_frame(tags.bundle.world_from_tag)), tags.error_rows("cap")
    if not errors["rms"].iloc[0] < WORST_FIT * max(1, views[0].lens.size[0] / 1920):
        raise MdmError(
            f"{source}: the cap's tags do not fit one rigid shape ({errors['rms'].iloc[0]:.1f} px RMS). "
            "Check the camera's lens and the tags' sizes in rig.toml, and that stabilisation was off."
        )
    out.note(f"cap: {len(rows)} of {len(settings.cap.tags)} tags, {error_summary(errors)}")
    if missing := sorted(set(settings.cap.tags) - set(rows["tag"])):
        out.note(f"cap: tags {listed(missing)} are left out. To add them, film each together with its neighbours")
    return rows, errors


def _cap_frame(world_from_tag: np.ndarray) -> Pose:
    """The axes of the first tag, at the middle of the cap's curve: the point nearest to all the tags' normals."""
    poses = world_from_tag[np.isfinite(world_from_tag[:, 0, 0])]
    centres, normals = poses[:, :3, 3], poses[:, :3, 2]
    across, pull = np.eye(3) - normals[:, :, None] * normals[:, None], 0.02 * len(poses)  # a flat set has no middle
    behind = (centres - HEAD_RADIUS * normals).mean(0)
    world_from_cap = poses[0].copy()
    world_from_cap[:3, 3] = np.linalg.solve(
        across.sum(0) + pull * np.eye(3), np.einsum("nij,nj->i", across, centres) + pull * behind
    )
    return Pose.from_matrix(world_from_cap).inv()
