"""The lenses of a session's rig."""

from dataclasses import replace

from mdmcorpus.errors import MdmError
from mdmcorpus.geometry.lens import Lens
from mdmcorpus.graph import sources
from mdmcorpus.graph.source import Reader
from mdmcorpus.settings.lenses import fitted


def camera_lens(session: Reader, camera: str, shape: tuple[int, ...] | None = None, turns: int = 0) -> Lens:
    """A camera's lens for pictures of some (rows, columns), which its file turns by so many quarters."""
    values = session.get(sources.lens, camera)
    if values is None:
        raise MdmError(f"the rig has no lens for {camera!r}. Add [cameras.{camera}] to rig.toml, and calibrate again.")
    lens = replace(Lens(**values.model_dump()), turns=turns)
    return fitted(lens, shape, f"{session.name}: {camera}") if shape else lens


def picture_lens(session: Reader, camera: str) -> Lens:
    """A camera's lens for its own pictures. Once the camera is placed, that needs none of its raw files."""
    from mdmcorpus.query.streams import open_stream

    if shape := session.get(sources.picture_shape, camera):
        return camera_lens(session, camera, shape)
    return open_stream(session, camera).lens or camera_lens(session, camera)
