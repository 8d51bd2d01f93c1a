"""The `rig` step of a corpus: calibrating a rig folder."""

from concurrent.futures import Executor
from dataclasses import asdict
from functools import partial
from pathlib import Path

import pandas as pd

from mdmcorpus.calibrate.cabin import guess_lens, map_cabin
from mdmcorpus.calibrate.cap import cap_model, scan_clips, video_views
from mdmcorpus.calibrate.folder import RigFolder
from mdmcorpus.calibrate.mapping import Sized, View
from mdmcorpus.errors import MdmError
from mdmcorpus.formats.image import read_grey
from mdmcorpus.geometry.lens import Lens
from mdmcorpus.progress import parallel
from mdmcorpus.settings.lenses import fitted, stated_lenses
from mdmcorpus.store.facts import LensValues, RigFacts
from mdmcorpus.store.records import Output
from mdmcorpus.tags.detect import sight_tags
from mdmcorpus.tags.family import tag_count

FIXED = ("anchor", "marker", "survey")  # the roles of the tags that the cabin's map holds
DETECTED_SIDE = 1200  # pixels; a photo's shorter side is shrunk to no less for the detector, which is slow on more
Photo = tuple[Path, str]  # and its camera


def calibrate(folder: RigFolder, number: int, out: Output, pool: Executor) -> None:
    settings, lenses = folder.settings, stated_lenses(folder.settings, folder.toml)
    highest = max(tag for _, tags in settings.groups.values() for tag in tags)
    if highest >= (count := tag_count(settings.family)):
        raise MdmError(f"{folder.toml}: {settings.family} has no tag {highest}. Use tags from 0 to {count - 1}.")
    tag_tables, error_tables = [], []

    if folder.scan or folder.cap_photos:
        camera = settings.cap.camera
        views = video_views(settings, lenses[camera], scan_clips(folder.scan), pool) if folder.scan else []
        views += _photo_views(folder, [(path, camera) for path in folder.cap_photos], lenses, ("cap",), pool)
        tags, errors = cap_model(views, settings, folder.scan or folder.cap_photos[0].parent, out)
        tag_tables.append(tags)
        error_tables.append(errors)
    else:
        out.note("cap: there is no cap.mp4, so each session's cap model will come from its own footage")

    if folder.survey or folder.stills:
        views, guessed_lens = _cabin_views(folder, lenses, pool, out)
        cabin, tags = map_cabin(folder, views, guessed_lens, out)
        tag_tables.append(tags)
        error_tables.append(cabin.error_rows("cabin"))
        if cabin.bundle.unknown_lens is not None:
            lens = cabin.bundle.lenses[cabin.bundle.unknown_lens]
            lenses[settings.survey.camera] = lens
            out.note(f"survey camera: calibrated with the map, f = {lens.fx:.1f} px, k1 = {lens.distortion[0]:.3f}")
    else:
        out.note("cabin: there is no survey/, so no markers or anchors are known")

    out.write_parts("rig_tags", (tags.assign(role=tags["tag"].map(settings.role)) for tags in tag_tables))
    out.write("calibration_errors", pd.concat(error_tables) if error_tables else {})
    values = {camera: LensValues(**asdict(lens)) for camera, lens in lenses.items()}
    out.keep(
        RigFacts(number=number, version=out.record.version, source=folder.source, settings=settings, lenses=values)
    )


def _view(folder: RigFolder, lenses: dict[str, Lens], roles: tuple[str, ...], photo: Photo) -> View:
    path, camera = photo
    image, settings = read_grey(path), folder.settings
    lens = (
        fitted(lenses[camera], image.shape, path)
        if camera in lenses
        else Lens.pinhole(image.shape[::-1], max(image.shape))
    )
    seen = sight_tags(image, settings.family, lens, Sized(settings, roles), max(1, min(image.shape) // DETECTED_SIDE))
    return View(f"{path.parent.name.lower()}/{path.name}", camera, lens, seen)


def _photo_views(
    folder: RigFolder, photos: list[Photo], lenses: dict[str, Lens], roles: tuple[str, ...], pool: Executor
) -> list[View]:
    return parallel(pool, partial(_view, folder, lenses, roles), photos, "Finding tags in photos")


def _cabin_views(
    folder: RigFolder, lenses: dict[str, Lens], pool: Executor, out: Output
) -> tuple[list[View], Lens | None]:
    """The survey and the stills; and the first guess at the survey's lens, if it is unknown."""
    survey_camera = folder.settings.survey.camera
    usable = {*lenses, survey_camera} if folder.survey else set(lenses)  # a survey finds its own camera's lens
    stills = [(path, camera) for camera, path in folder.stills.items() if camera in usable]
    for camera in sorted(folder.stills.keys() - usable):
        out.note(f"not used: {folder.stills[camera]}, since rig.toml has no lens for {camera!r}")
    views = _photo_views(folder, [(path, survey_camera) for path in folder.survey] + stills, lenses, FIXED, pool)
    if not any(view.sightings for view in views):
        raise MdmError(
            f"{folder.path}: no survey photo shows a tag of known size. Check family and tag_size in rig.toml."
        )
    survey = [view for view in views if view.camera == survey_camera]
    if survey_camera in lenses or not any(view.sightings for view in survey):
        return views, None
    if odd := next((view for view in survey if view.lens.size != survey[0].lens.size), None):
        raise MdmError(f"{folder.path / odd.name}: is not the size of {survey[0].name}. Use one camera, in one mode.")
    stated = folder.settings.cameras.get(survey_camera)
    lens = guess_lens(survey, fisheye=bool(stated and stated.model == "fisheye"))
    return [view._replace(lens=lens) if view.camera == survey_camera else view for view in views], lens
