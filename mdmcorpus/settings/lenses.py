"""The lenses that `rig.toml` states, and fitting one to the pictures that a camera recorded."""

from mdmcorpus.errors import MdmError
from mdmcorpus.geometry.lens import Lens


def fitted(lens: Lens, shape: tuple[int, ...], what: object) -> Lens:
    """A lens for pictures of some (rows, columns). They may be resized, but not of another shape."""
    size = shape[1], shape[0]
    if abs(size[0] * lens.size[1] / (size[1] * lens.size[0]) - 1) > 0.005:
        raise MdmError(
            f"{what}: its pictures are {size[0]} x {size[1]}, but its lens in rig.toml is for {lens.size[0]} x "
            f"{lens.size[1]}. Calibrate the lens in the mode that the camera recorded in: mdm rig lens"
        )
    return lens if size == lens.size else lens.scaled(size)
