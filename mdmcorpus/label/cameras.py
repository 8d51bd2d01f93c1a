"""The `cameras` step: where each camera sat in this session."""

from concurrent.futures import Executor
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from mdmcorpus.geometry.lens import Lens
from mdmcorpus.geometry.pose import Pose, columns_of, degrees_between, pose_of
from mdmcorpus.graph import sources
from mdmcorpus.graph.inputs import Inputs
from mdmcorpus.label.anchors import NotPlaced, Placement, find_placements
from mdmcorpus.label.tracking import recorded_lens
from mdmcorpus.progress import parallel
from mdmcorpus.query.lenses import camera_lens
from mdmcorpus.query.streams import Stream, VideoStream, open_stream
from mdmcorpus.store.facts import CameraFacts
from mdmcorpus.store.records import Output, Skip
from mdmcorpus.tags.tagset import TagSet
from mdmcorpus.tags.tracker import Tracker


def place_cameras(inputs: Inputs, out: Output, pool: Executor) -> None:
    cameras = sorted(inputs.get(sources.cameras_of_kind, "video") + inputs.get(sources.cameras_of_kind, "depth"))
    with_lens = [camera for camera in cameras if inputs.get(sources.lens, camera)]
    if inputs.get(sources.rig_tags, "anchor").empty:
        _place_as_stated(inputs, with_lens, out)
        return
    _place_by_anchors(inputs, with_lens, out, pool)
    for camera in cameras:
        if camera not in with_lens:
            out.note(f"{camera!r} is not placed: rig.toml has no lens for it")


def _place_by_anchors(inputs: Inputs, cameras: list[str], out: Output, pool: Executor) -> None:
    anchors = TagSet.from_rows(inputs.get(sources.tag_family), inputs.get(sources.rig_tags, "anchor"))
    stills = inputs.get(sources.reference_stills).set_index("stream")

    def place(camera: str) -> tuple[Stream, Lens, list[Placement] | NotPlaced]:
        stream = open_stream(inputs, camera)
        lens = _picture_lens(inputs, stream)
        try:
            return stream, lens, find_placements(stream, Tracker(anchors, lens))
        except NotPlaced as failure:
            return stream, lens, failure

    results = parallel(pool, place, cameras, f"{inputs.name}: placing cameras")
    tables = []
    for stream, _, found in results:
        if isinstance(found, NotPlaced):
            report = out.problem if stream.name == inputs.get(sources.cap_camera) else out.warn
            report(f"{stream.name!r} is not placed: {found}.")
            tables.append(pd.DataFrame([_whole_span(stream)]))
        else:
            still = pose_of(stills.loc[stream.name]) if stream.name in stills.index else None
            out.note(_summary(stream.name, found, still))
            tables.append(pd.DataFrame([_row(stream.name, placement) for placement in found]))
    out.write_parts("cameras", tables)
    out.keep(CameraFacts(shapes={stream.name: (lens.size[1], lens.size[0]) for stream, lens, _ in results}))


def _picture_lens(inputs: Inputs, stream: Stream) -> Lens:
    """A depth camera's tags are found in its grey pictures, which may have another size than its depth."""
    if isinstance(stream, VideoStream):
        return recorded_lens(stream)
    picture = stream.picture(0)
    return camera_lens(inputs, stream.name, None if picture is None else picture.shape)


def _whole_span(stream: Stream) -> dict[str, Any]:
    return {"stream": stream.name, "device_start": 0.0, "device_end": stream.end}


def _row(camera: str, placement: Placement) -> dict[str, Any]:
    pose = {name: values[0] for name, values in columns_of(placement.cabin_from_camera).items()}
    return pose | {
        "stream": camera,
        "device_start": placement.start,
        "device_end": placement.end,
        "n_tags": placement.n_tags,
        "fit_error": placement.fit_error,
        "rotation_sd": placement.rotation_sd,
        "position_sd": placement.position_sd,
    }


def _summary(camera: str, placements: list[Placement], still: Pose | None) -> str:
    text = f"{camera}: placed from {placements[0].n_tags} anchors"
    if still is not None:
        text += f", {_difference(still, placements[0].cabin_from_camera)} from its reference still"
    for before, after in pairwise(placements):
        bump = _difference(before.cabin_from_camera, after.cabin_from_camera)
        text += f"; bumped by {bump} at {after.start:.1f} s of its own time"
    return text


def _difference(first: Pose, second: Pose) -> str:
    distance = np.linalg.norm(first.translation - second.translation)
    return f"{degrees_between(first.rotation, second.rotation):.1f} deg and {distance * 1e3:.0f} mm"


def _place_as_stated(inputs: Inputs, cameras: list[str], out: Output) -> None:
    """Without anchors, only the camera that defines the cabin frame has a place, and only by definition."""
    from mdmcorpus.calibrate.cabin import stated_camera_pose

    cabin = inputs.get(sources.cabin_settings)
    if cabin.tags or cabin.camera not in cameras or inputs.get(sources.has_cabin_map):
        raise Skip("the rig has no anchors to place the cameras by")
    span = _whole_span(open_stream(inputs, cabin.camera))
    out.write("cameras", span | {"n_tags": 0} | columns_of(stated_camera_pose(cabin)))
    out.note(f"{cabin.camera}: the rig has no anchors, so it is taken to be where [cabin] says, and never to move")
