"""The steps `cap_model` and `cap`: the cap's pose in every frame of its camera."""

from concurrent.futures import Executor
from functools import partial

import numpy as np
import pyarrow as pa

from mdmcorpus.errors import listed
from mdmcorpus.graph import sources
from mdmcorpus.graph.inputs import Inputs
from mdmcorpus.graph.source import Reader
from mdmcorpus.label.cap_chunk import Chunk
from mdmcorpus.label.tracking import CHUNK, recorded_lens
from mdmcorpus.progress import parallel
from mdmcorpus.query.lenses import camera_lens
from mdmcorpus.query.streams import VideoStream
from mdmcorpus.store.facts import CapFacts
from mdmcorpus.store.records import Output, Skip
from mdmcorpus.tags.tagset import TagSet
from mdmcorpus.tags.tracker import Tracker

SCAN_CLIP = 20  # frames that one worker searches for the cap's model
# `mdm reliability` works on a sample of frames: the fewest, and one more for every so many, up to the most.
FEWEST_SAMPLED, FRAMES_A_SAMPLE, MOST_SAMPLED = 30, 100, 200


def _cap_stream(inputs: Reader) -> VideoStream:
    camera = inputs.get(sources.cap_camera)
    if inputs.get(sources.camera_kind, camera) != "video":
        videos = listed(inputs.get(sources.cameras_of_kind, "video")) or "none"
        raise Skip(f"the cap's camera {camera!r} is not among the videos ({videos})")
    return VideoStream(inputs, camera)


def model_cap(inputs: Inputs, out: Output, pool: Executor) -> None:
    """The rig's model of the cap; or, if the rig has none, one from the session's own video."""
    stream = _cap_stream(inputs)
    tags = inputs.get(sources.rig_tags, "cap")
    if tags.empty:
        from mdmcorpus.calibrate.cap import cap_model, scan_frames, video_views

        settings = inputs.get(sources.cap_settings)
        clips = stream.clips(scan_frames(len(stream), stream.keyframes), SCAN_CLIP)
        views = video_views(settings, camera_lens(inputs, stream.name), clips, pool)
        tags, _ = cap_model(views, settings, f"{inputs.name}: {stream.name}", out)
    out.write("cap_model", tags)


def cap_chunks(inputs: Reader) -> list[Chunk]:
    stream = _cap_stream(inputs)
    cap = TagSet.from_rows(inputs.get(sources.tag_family), inputs.get(sources.cap_model))
    tracker = Tracker(cap, recorded_lens(stream))
    count = min(MOST_SAMPLED, len(stream), FEWEST_SAMPLED + len(stream) // FRAMES_A_SAMPLE)
    sampled = frozenset(np.random.default_rng(0).choice(len(stream), count, replace=False).tolist())
    return [Chunk(tracker, stream.name, clip, sampled) for clip in stream.clips(np.arange(len(stream)), CHUNK)]


def track_cap(inputs: Inputs, out: Output, pool: Executor) -> None:
    chunks = cap_chunks(inputs)
    scratch = out.scratch  # which is named after all that the chunks were made from
    parallel(pool, partial(Chunk.track, folder=scratch), chunks, f"{inputs.name}: tracking the cap", inputs.name)
    poses, samples = (
        pa.concat_tables(chunk.saved(table, scratch) for chunk in chunks).combine_chunks()
        for table in ("cap_pose", "tag_samples")
    )
    out.write("cap_pose", poses)
    out.write("tag_samples", samples)
    width, height = chunks[0].tracker.lens.size
    out.keep(CapFacts(shape=(height, width)))

    posed = poses.select(["n_tags", "rotation_sd"]).to_pandas().dropna()
    if posed.empty:
        camera = chunks[0].camera
        out.problem(f"the cap was never seen in {camera!r}. Check that this session was recorded with this rig.")
    else:
        out.note(
            f"{len(posed)} of {len(poses)} frames posed; medians: {posed['n_tags'].median():.0f} tags, "
            f"rotation_sd {posed['rotation_sd'].median():.3f} deg"
        )
