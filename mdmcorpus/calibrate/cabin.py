"""The cabin's map: anchors, markers and cameras, from the survey and the reference stills."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from mdmcorpus.calibrate.folder import RigFolder
from mdmcorpus.calibrate.mapping import TagMap, View, error_summary
from mdmcorpus.errors import MdmError, listed
from mdmcorpus.geometry.lens import Lens
from mdmcorpus.geometry.pose import FORWARD_FROM_CAMERA, POSITION, Pose, columns_of, from_angles, kabsch
from mdmcorpus.geometry.squares import corner_errors, corners_of, square_poses
from mdmcorpus.settings.rig import Cabin
from mdmcorpus.store.records import Output

WORST_FIT = 2.0  # pixels RMS in a picture 2,000 wide
WORST_TAG = 0.01  # metres of `position_sd`
WORST_TAPE = 0.03  # metres


def stated_camera_pose(cabin: Cabin) -> Pose:
    """`cabin_from_camera` of the camera that defines the cabin frame."""
    return Pose.from_components(np.array(cabin.position), from_angles(cabin.angles)) * FORWARD_FROM_CAMERA


def guess_lens(views: list[View], fisheye: bool) -> Lens:
    """The ideal lens through which the largest tags look most like squares."""
    corners = sorted(
        (seen.corners for view in views for seen in view.sightings), key=lambda c: -np.ptp(c, axis=0).prod()
    )
    size = views[0].lens.size

    def misfit(lens: Lens) -> float:
        rays = lens.rays(np.array(corners[:100]))
        poses = np.array([square_poses(own, 1)[0] for own in rays])
        return float(np.median(corner_errors(corners_of(poses, np.ones(len(rays))), rays) * lens.fx))

    focals = np.geomspace(0.4, 2, 24) * max(size)
    return min((replace(Lens.pinhole(size, float(focal)), fisheye=fisheye) for focal in focals), key=misfit)


def map_cabin(
    folder: RigFolder, views: list[View], unknown_lens: Lens | None, out: Output
) -> tuple[TagMap, pd.DataFrame]:
    """Write `markers` and `rig_cameras`. Gives the map, and the rows of its tags."""
    settings = folder.settings
    tags = TagMap.solved(views, settings, unknown_lens)
    errors = tags.error_rows("cabin")
    if not errors["rms"].iloc[0] < WORST_FIT * max(1, views[0].lens.size[0] / 2000):
        raise MdmError(
            f"{folder.path}: the survey does not fit one cabin: {error_summary(errors)}. "
            "Check the lenses and tag sizes "
            "in rig.toml, that the survey's camera did not zoom, and that no tag moved."
        )
    stills = {
        view.camera: Pose.from_matrix(pose).inv()
        for view, pose in zip(views, tags.bundle.view_from_world)
        if view.name.startswith("reference/") and np.isfinite(pose[0, 0]) and _agreed(errors, view) >= 2
    }
    gaps = list(_gaps(folder, tags, stills))
    cabin_from_world = _cabin_frame(folder, tags, stills, gaps, out)
    rows = tags.tag_rows(cabin_from_world)
    named = [*settings.anchors.tags, *settings.markers.tags.values()]
    if doubted := sorted(
        set(named) & set(tags.tags[np.isfinite(tags.bundle.world_from_tag[:, 0, 0])]) - set(rows["tag"])
    ):
        gaps.append(f"the photos disagree about tags {listed(doubted)}. Check their size, and that they did not move")
    if vague := sorted(set(named) & set(rows["tag"][rows["position_sd"] > WORST_TAG])):
        gaps.append(
            f"tags {listed(vague)} are known to no better than 1 cm. Photograph them closer, from two more sides"
        )
    rows = rows[rows["position_sd"] <= WORST_TAG]

    markers = pd.DataFrame(list(settings.markers.tags.items()), columns=["marker", "tag"])
    markers = markers.merge(rows, on="tag", how="left")[["marker", *POSITION, "position_sd"]]
    out.write("markers", markers)
    out.write_parts(
        "rig_cameras", ({"stream": name} | columns_of(cabin_from_world * pose) for name, pose in stills.items())
    )
    out.note(f"cabin: {len(rows)} tags from {len(views)} pictures, {error_summary(errors)}")
    out.note(
        f"cabin: {rows['tag'].isin(settings.anchors.tags).sum()} of {len(settings.anchors.tags)} anchors, "
        f"{markers['x'].count()} of {len(markers)} markers, cameras: {listed(stills) or 'none'}"
    )
    for gap in gaps:
        out.problem(f"{folder.path}: {gap}.")
    return tags, rows


def _agreed(errors: pd.DataFrame, view: View) -> int:
    return errors["sightings"][(errors["by"] == "photo") & (errors["name"] == view.name)].sum()


def _gaps(folder: RigFolder, tags: TagMap, stills: dict[str, Pose]) -> Iterator[str]:
    """What is cut off from the map, and the photo that would join it."""
    settings, views, bundle = folder.settings, tags.views, tags.bundle
    groups = np.concatenate(bundle.groups())
    placed = np.isfinite(bundle.world_from_tag[:, 0, 0])
    named = {*settings.anchors.tags, *settings.markers.tags.values(), *settings.cabin.tags}
    in_map = np.isfinite(bundle.view_from_world[:, 0, 0])
    for group in np.unique(groups[len(views) :][~placed]):
        own, members = tags.tags[groups[len(views) :] == group], np.flatnonzero(groups[: len(views)] == group)
        cameras = [views[index].camera for index in members.tolist() if views[index].name.startswith("reference/")]
        if cameras or named & set(own):
            # Photos are mostly taken in order, so the map's photo that is next in line shows what is near.
            near = min(np.flatnonzero(in_map).tolist(), key=lambda index: np.abs(members - index).min())
            yield (
                f"tags {listed(own)}{' and the camera ' + listed(cameras) if cameras else ''} are cut off "
                "from the map. "
                f"Take a survey photo that shows two of them with two mapped tags, such as "
                f"{listed((seen.tag for seen in views[near].sightings), 4)} of {views[near].name}"
            )
    if unseen := sorted(named - set(tags.tags)):
        yield (
            f"no picture shows tags {listed(unseen, 20)}. Photograph each with two other tags, "
            "or take it out of rig.toml"
        )
    for view, mapped in zip(views, in_map):
        if view.name.startswith("reference/") and view.camera not in stills and (mapped or not view.sightings):
            yield (
                f"{view.name} shows fewer than two usable tags. Put more in that camera's view, survey them, "
                "and retake it"
            )


def _cabin_frame(folder: RigFolder, tags: TagMap, stills: dict[str, Pose], gaps: list[str], out: Output) -> Pose:
    cabin = folder.settings.cabin
    why = "".join(f"\n  {gap}." for gap in gaps)
    if not cabin.tags:
        if cabin.camera not in stills:
            raise MdmError(
                f"{folder.path}: the cabin frame is on the camera {cabin.camera!r}, which the map does not reach. Add "
                f"reference/{cabin.camera}.jpg, or choose another camera or measured tags under [cabin] in "
                f"rig.toml.{why}"
            )
        return stated_camera_pose(cabin) * stills[cabin.camera].inv()
    mapped = tags.tag_rows(Pose.identity()).set_index("tag")[POSITION].reindex(list(cabin.tags)).to_numpy()
    known = np.isfinite(mapped[:, 0])
    mapped, taped = mapped[known], np.array(list(cabin.tags.values()))[known]
    if len(taped) < 3 or np.linalg.svd(taped - taped.mean(0), compute_uv=False)[1] < 0.05:
        raise MdmError(
            f"{folder.toml}: cabin.tags needs three mapped tags that are not in a line. Measure another.{why}"
        )
    cabin_from_world = kabsch(taped, mapped)
    off = np.linalg.norm(cabin_from_world.apply(mapped) - taped, axis=1)
    text = (
        f"tag {np.array(list(cabin.tags))[known][off.argmax()]} is {off.max() * 1e3:.0f} mm from where it was measured"
    )
    if off.max() > WORST_TAPE:
        raise MdmError(
            f"{folder.toml}: {text}. Check cabin.tags (metres; x forward, y left, z up) and the tags' sizes."
        )
    out.note(f"cabin frame: at worst, {text}")
    return cabin_from_world
