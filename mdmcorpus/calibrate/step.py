"""The `rig` step of a corpus: calibrating a rig folder."""

from concurrent.futures import Executor
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path

import pandas as pd

from mdmcorpus.calibrate.cabin import guess_lens, map_cabin
from mdmcorpus.calibrate.cap import cap_model, scan_clips, video_views
from mdmcorpus.calibrate.folder import RigFolder
from mdmcorpus.calibrate.mapping import Sized, View
from mdmcorpus.errors import MdmError
from mdmcorpus.formats.image import read_grey
from mdmcorpus.formats.lens import read_lens
from mdmcorpus.geometry.lens import Lens
from mdmcorpus.progress import parallel
from mdmcorpus.settings.lenses import fitted
from mdmcorpus.store.records import Output
from mdmcorpus.tags.detect import sight_tags
from mdmcorpus.tags.family import tag_count

SURVEY = "survey"
FIXED = ("anchor", "marker", "survey")


def calibrate(folder: RigFolder, out: Output, pool: Executor) -> None:
    settings, lenses = folder.settings, _lenses(folder)
    highest = max(tag for _, tags in settings.groups.values() for tag in tags)
    if highest >= (count := tag_count(settings.family)):
        raise MdmError(f"{folder.toml}: {settings.family} has no tag {highest}. Use tags from 0 to {count - 1}.")
    tags, errors = [], []

    camera = settings.cap.camera
    if folder.scan or folder.cap_photos:
        views = video_views(settings, lenses[camera], scan_clips(folder.scan), pool) if folder.scan else []
        views += _photo_views(folder, [(path, camera) for path in folder.cap_photos], lenses, ("cap",), pool)
        rows, fit = cap_model(views, settings, folder.scan or folder.cap_photos[0].parent, out)
        tags.append(rows), errors.append(fit)  # type: ignore[func-returns-value]
    else:
        out.note("cap: there is no cap.mp4, so each session's cap model will come from its own footage")
    cap = [
        settings.family,
        settings.cap.tags,
        [settings.size(tag) for tag in settings.cap.tags],
        asdict(lenses[camera]),
    ]

    if folder.survey or folder.stills:
        views, unknown = _cabin_views(folder, lenses, pool, out)
        cabin, rows = map_cabin(folder, views, unknown, out)
        tags.append(rows), errors.append(cabin.error_rows("cabin"))  # type: ignore[func-returns-value]
        if cabin.bundle.unknown_lens is not None:
            lenses[SURVEY] = lens = cabin.bundle.lenses[cabin.bundle.unknown_lens]
            out.note(f"survey camera: calibrated with the map, f = {lens.fx:.1f} px, k1 = {lens.distortion[0]:.3f}")
    else:
        out.note("cabin: there is no survey/, so no markers or anchors are known")

    out.write_parts("rig_tags", (rows.assign(role=rows["tag"].map(settings.role)) for rows in tags))
    out.write("calibration_errors", pd.concat(errors) if errors else {})
    out.facts.update(
        settings=settings.model_dump(mode="json"),
        lenses={name: asdict(lens) for name, lens in lenses.items()},
        cap=cap,
        cap_camera=camera,
        board_camera=settings.board and settings.board.camera,
    )


def _lenses(folder: RigFolder) -> dict[str, Lens]:
    lenses = {}
    for name, own in folder.settings.cameras.items():
        if own.file:
            lens = read_lens(folder.path / own.file)
            lens = fitted(lens, own.size[::-1], f"{folder.toml}: cameras.{name}") if own.size else lens
            lenses[name] = lens if own.readout is None else replace(lens, readout=own.readout)
        elif own.size and own.fx and own.fy and own.cx is not None and own.cy is not None:
            numbers = own.fx, own.fy, own.cx, own.cy, tuple(own.distortion)
            lenses[name] = Lens(own.size, *numbers, fisheye=own.model == "fisheye", readout=own.readout or 0)
    return lenses


def _view(folder: RigFolder, lenses: dict[str, Lens], roles: tuple[str, ...], photo: tuple[Path, str]) -> View:
    path, camera = photo
    image, settings = read_grey(path), folder.settings
    lens = (
        fitted(lenses[camera], image.shape, path)
        if camera in lenses
        else Lens.pinhole(image.shape[::-1], max(image.shape))
    )
    seen = sight_tags(image, settings.family, lens, Sized(settings, roles), max(1, min(image.shape) // 1200))
    return View(f"{path.parent.name.lower()}/{path.name}", camera, lens, seen)


def _photo_views(
    folder: RigFolder, photos: list[tuple[Path, str]], lenses: dict[str, Lens], roles: tuple[str, ...], pool: Executor
) -> list[View]:
    return parallel(pool, partial(_view, folder, lenses, roles), photos, "Finding tags in photos")


def _cabin_views(
    folder: RigFolder, lenses: dict[str, Lens], pool: Executor, out: Output
) -> tuple[list[View], Lens | None]:
    """The survey and the stills; and the first guess at the survey's lens, if it is unknown."""
    stills = [(path, camera) for camera, path in folder.stills.items() if camera in lenses]
    for camera in sorted(folder.stills.keys() - lenses.keys()):
        out.note(f"not used: {folder.stills[camera]}, since rig.toml has no lens for {camera!r}")
    views = _photo_views(folder, [(path, SURVEY) for path in folder.survey] + stills, lenses, FIXED, pool)
    if not any(view.sightings for view in views):
        raise MdmError(
            f"{folder.path}: no survey photo shows a tag of known size. Check family and tag_size in rig.toml."
        )
    survey = views[: len(folder.survey)]
    if SURVEY in lenses or not any(view.sightings for view in survey):
        return views, None
    if odd := next((view for view in survey if view.lens.size != survey[0].lens.size), None):
        raise MdmError(f"{folder.path / odd.name}: is not the size of {survey[0].name}. Use one camera, in one mode.")
    stated = folder.settings.cameras.get(SURVEY)
    lens = guess_lens(survey, fisheye=bool(stated and stated.model == "fisheye"))
    return [view._replace(lens=lens) for view in survey] + views[len(survey) :], lens
