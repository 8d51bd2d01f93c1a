"""The cabin's map: anchors, markers and cameras, from the survey and the reference stills."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from mdmcorpus.calibrate.folder import RigFolder
from mdmcorpus.calibrate.mapping import TagMap, View, error_summary, overall_rms
from mdmcorpus.errors import MdmError, listed
from mdmcorpus.geometry.lens import Lens
from mdmcorpus.geometry.pose import FORWARD_FROM_CAMERA, POSITION, Pose, columns_of, from_angles, kabsch
from mdmcorpus.geometry.squares import all_square_poses, corner_errors, corners_of
from mdmcorpus.settings.rig import Cabin, RigSettings
from mdmcorpus.store.records import Output

# All of these are rules of thumb.
WORST_FIT = 2.0  # pixels RMS, and more in proportion in a picture wider than:
USUAL_WIDTH = 2000  # pixels
WORST_TAG = 0.01  # metres of `position_sd`
WORST_TAPE = 0.03  # metres between a tag in the map and where it was measured to be
LEAST_TAPE_SPREAD = 0.05  # metres: the root sum of squares of the measured tags' distances from one line
FEWEST_STILL_TAGS = 2  # that place a camera
GUESSED_FOCALS = np.geomspace(0.4, 2, 24)  # in long sides of the picture: fields of view from 103 to 28 degrees
GUESSING_TAGS = 100  # the largest sightings


def stated_camera_pose(cabin: Cabin) -> Pose:
    """`cabin_from_camera` of the camera that defines the cabin frame."""
    return Pose.from_components(np.array(cabin.position), from_angles(cabin.angles)) * FORWARD_FROM_CAMERA


def guess_lens(views: list[View], fisheye: bool) -> Lens:
    """The ideal lens through which the largest tags look most like squares."""
    all_corners = [sighting.corners for view in views for sighting in view.sightings]
    by_area = sorted(all_corners, key=lambda corners: np.ptp(corners, axis=0).prod(), reverse=True)
    pixels = np.array(by_area[:GUESSING_TAGS])
    unit_sizes = np.ones(len(pixels))

    def median_pixel_error(lens: Lens) -> float:
        rays = lens.rays(pixels)
        camera_from_tags = all_square_poses(rays, unit_sizes)[:, 0]
        return float(np.median(corner_errors(corners_of(camera_from_tags, unit_sizes), rays) * lens.fx))

    size = views[0].lens.size
    lenses = [replace(Lens.pinhole(size, float(focal)), fisheye=fisheye) for focal in GUESSED_FOCALS * max(size)]
    return min(lenses, key=median_pixel_error)


def map_cabin(
    folder: RigFolder, views: list[View], unknown_lens: Lens | None, out: Output
) -> tuple[TagMap, pd.DataFrame]:
    """Write `markers` and `rig_cameras`. Gives the map, and the rows of its tags."""
    settings = folder.settings
    tag_map = TagMap.solved(views, settings, unknown_lens)
    errors = tag_map.error_rows("cabin")
    width, _ = views[0].lens.size
    if not overall_rms(errors) < WORST_FIT * max(1, width / USUAL_WIDTH):
        raise MdmError(
            f"{folder.path}: the survey does not fit one cabin: {error_summary(errors)}. Check the lenses and "
            "tag sizes in rig.toml, that the survey's camera did not zoom, and that no tag moved."
        )

    world_from_cameras = _placed_cameras(tag_map, errors)
    problems = [*_unreached_tags(settings, tag_map), *_unplaced_stills(tag_map, world_from_cameras)]
    likely_causes = "".join(f"\n  {problem}." for problem in problems)
    if settings.cabin.tags:
        cabin_from_world = _frame_from_measured_tags(folder, tag_map, likely_causes, out)
    else:
        cabin_from_world = _frame_from_camera(folder, world_from_cameras, likely_causes)
    rows = tag_map.tag_rows(cabin_from_world)
    problems += _uncertain_tags(settings, tag_map, rows)
    rows = rows[rows["position_sd"] <= WORST_TAG]

    markers = pd.DataFrame(list(settings.markers.tags.items()), columns=["marker", "tag"])
    markers = markers.merge(rows, on="tag", how="left")[["marker", *POSITION, "position_sd"]]
    out.write("markers", markers)
    out.write_parts(
        "rig_cameras",
        ({"stream": camera} | columns_of(cabin_from_world * pose) for camera, pose in world_from_cameras.items()),
    )
    out.note(f"cabin: {len(rows)} tags from {len(views)} pictures, {error_summary(errors)}")
    out.note(
        f"cabin: {rows['tag'].isin(settings.anchors.tags).sum()} of {len(settings.anchors.tags)} anchors, "
        f"{markers['x'].count()} of {len(markers)} markers, cameras: {listed(world_from_cameras) or 'none'}"
    )
    for problem in problems:
        out.problem(f"{folder.path}: {problem}.")
    return tag_map, rows


def _is_still(view: View) -> bool:
    """Whether it is a rig camera's reference still, and not a survey photo."""
    return view.name.startswith("reference/")


def _placed_cameras(tag_map: TagMap, errors: pd.DataFrame) -> dict[str, Pose]:
    """`world_from_camera` of each camera whose still shows enough tags that agree with the map."""
    bundle = tag_map.bundle
    photos = errors[errors["by"] == "photo"]
    cameras = {}
    for view, placed, view_from_world in zip(tag_map.views, bundle.placed_views, bundle.view_from_world):
        if _is_still(view) and placed and photos["sightings"][photos["name"] == view.name].sum() >= FEWEST_STILL_TAGS:
            cameras[view.camera] = Pose.from_matrix(view_from_world).inv()
    return cameras


def _unreached_tags(settings: RigSettings, tag_map: TagMap) -> Iterator[str]:
    """What is cut off from the map or in no picture, and the photo that would join it."""
    views, bundle = tag_map.views, tag_map.bundle
    needed = {*settings.anchors.tags, *settings.markers.tags.values(), *settings.cabin.tags}
    view_groups, tag_groups = bundle.groups()
    mapped_views = np.flatnonzero(bundle.placed_views)
    for group in np.unique(tag_groups[~bundle.placed_tags]):
        group_tags = tag_map.tags[tag_groups == group]
        group_views = np.flatnonzero(view_groups == group)
        cameras = [views[index].camera for index in group_views.tolist() if _is_still(views[index])]
        if not cameras and needed.isdisjoint(group_tags):
            continue
        # Photos are mostly taken in order, so the map's photo that is next in line shows what is near.
        photos_apart = np.abs(mapped_views[:, None] - group_views).min(axis=1)
        nearest = views[mapped_views[photos_apart.argmin()]]
        and_cameras = f" and the camera {listed(cameras)}" if cameras else ""
        yield (
            f"tags {listed(group_tags)}{and_cameras} are cut off from the map. "
            "Take a survey photo that shows two of them with two mapped tags, such as "
            f"{listed((sighting.tag for sighting in nearest.sightings), 4)} of {nearest.name}"
        )
    if unseen := sorted(needed - set(tag_map.tags)):
        yield (
            f"no picture shows tags {listed(unseen, 20)}. Photograph each with two other tags, "
            "or take it out of rig.toml"
        )


def _unplaced_stills(tag_map: TagMap, world_from_cameras: dict[str, Pose]) -> Iterator[str]:
    """The stills that show too few tags. Those that are cut off from the map are left to `_unreached_tags`."""
    for view, placed in zip(tag_map.views, tag_map.bundle.placed_views):
        cut_off = bool(view.sightings) and not placed
        if _is_still(view) and view.camera not in world_from_cameras and not cut_off:
            yield (
                f"{view.name} shows fewer than two usable tags. Put more in that camera's view, survey them, "
                "and retake it"
            )


def _uncertain_tags(settings: RigSettings, tag_map: TagMap, rows: pd.DataFrame) -> Iterator[str]:
    """The anchors and markers that the map reaches, but that are not known well enough to use."""
    needed = {*settings.anchors.tags, *settings.markers.tags.values()}
    reached = needed & set(tag_map.tags[tag_map.bundle.placed_tags])
    if disputed := sorted(reached - set(rows["tag"])):
        yield f"the photos disagree about tags {listed(disputed)}. Check their size, and that they did not move"
    if vague := sorted(needed & set(rows["tag"][rows["position_sd"] > WORST_TAG])):
        yield (
            f"tags {listed(vague)} are known to no better than {WORST_TAG * 100:g} cm. "
            "Photograph them closer, from two more sides"
        )


def _frame_from_camera(folder: RigFolder, world_from_cameras: dict[str, Pose], likely_causes: str) -> Pose:
    """`cabin_from_world`, from the camera that [cabin] names."""
    cabin = folder.settings.cabin
    if cabin.camera not in world_from_cameras:
        raise MdmError(
            f"{folder.path}: the cabin frame is on the camera {cabin.camera!r}, which the map does not reach. Add "
            f"reference/{cabin.camera}.jpg, or choose another camera or measured tags under [cabin] in "
            f"rig.toml.{likely_causes}"
        )
    return stated_camera_pose(cabin) * world_from_cameras[cabin.camera].inv()


def _frame_from_measured_tags(folder: RigFolder, tag_map: TagMap, likely_causes: str, out: Output) -> Pose:
    """`cabin_from_world`, from the tags whose places [cabin] gives."""
    measured = folder.settings.cabin.tags
    mapped = tag_map.tag_rows(Pose.identity()).set_index("tag")[POSITION]
    tags = [tag for tag in measured if tag in mapped.index]
    in_world = mapped.loc[tags].to_numpy()
    in_cabin = np.array([measured[tag] for tag in tags])
    if len(tags) < 3 or _spread_from_line(in_cabin) < LEAST_TAPE_SPREAD:
        raise MdmError(
            f"{folder.toml}: cabin.tags needs three mapped tags that are not in a line. Measure another.{likely_causes}"
        )
    cabin_from_world = kabsch(in_cabin, in_world)
    distances = np.linalg.norm(cabin_from_world.apply(in_world) - in_cabin, axis=1)
    worst = f"tag {tags[distances.argmax()]} is {distances.max() * 1e3:.0f} mm from where it was measured"
    if distances.max() > WORST_TAPE:
        raise MdmError(
            f"{folder.toml}: {worst}. Check cabin.tags (metres; x forward, y left, z up) and the tags' sizes."
        )
    out.note(f"cabin frame: at worst, {worst}")
    return cabin_from_world


def _spread_from_line(points: np.ndarray) -> float:
    """The second singular value of (n, 3) points about their mean, which is 0 if they lie in a line."""
    return np.linalg.svd(points - points.mean(0), compute_uv=False)[1]
