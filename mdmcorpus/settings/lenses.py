"""The lenses that `rig.toml` states, and fitting one to the pictures that a camera recorded."""

from dataclasses import replace
from pathlib import Path

from mdmcorpus.errors import MdmError
from mdmcorpus.formats.lens import read_lens
from mdmcorpus.geometry.lens import Lens
from mdmcorpus.settings.rig import RigSettings

SAME_SHAPE = 0.005  # by which two aspect ratios may differ, since sizes are rounded to whole pixels


def stated_lenses(settings: RigSettings, toml: Path) -> dict[str, Lens]:
    """By camera. A section that has neither a file nor numbers gives none."""
    lenses = {}
    for name, camera in settings.cameras.items():
        if camera.file:
            lens = read_lens(toml.parent / camera.file)
            if camera.size:
                lens = fitted(lens, camera.size[::-1], f"{toml}: cameras.{name}")
            lenses[name] = lens if camera.readout is None else replace(lens, readout=camera.readout)
        elif camera.size and camera.fx and camera.fy and camera.cx is not None and camera.cy is not None:
            lenses[name] = Lens(
                camera.size,
                camera.fx,
                camera.fy,
                camera.cx,
                camera.cy,
                tuple(camera.distortion),
                fisheye=camera.model == "fisheye",
                readout=camera.readout or 0,
            )
    return lenses


def fitted(lens: Lens, shape: tuple[int, ...], what: object) -> Lens:
    """A lens for pictures of some (rows, columns). They may be resized, but not of another shape."""
    size = shape[1], shape[0]
    if abs(size[0] * lens.size[1] / (size[1] * lens.size[0]) - 1) > SAME_SHAPE:
        raise MdmError(
            f"{what}: its pictures are {size[0]} x {size[1]}, but its lens in rig.toml is for {lens.size[0]} x "
            f"{lens.size[1]}. Calibrate the lens in the mode that the camera recorded in: mdm rig lens"
        )
    return lens if size == lens.size else lens.scaled(size)
