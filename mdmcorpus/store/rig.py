"""A rig's folder as a person prepares it, and a calibrated rig as a session holds it."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

from mdmcorpus.errors import MdmError
from mdmcorpus.settings.rig import RigSettings
from mdmcorpus.store.records import StepFolder

if TYPE_CHECKING:
    from mdmcorpus.geometry.lens import Lens


@dataclass(frozen=True)
class Rig:
    folder: StepFolder

    @cached_property
    def settings(self) -> RigSettings:
        return RigSettings.model_validate(self.folder.fact("rig", "settings"))

    @property
    def cameras(self) -> list[str]:
        """Those that have a lens."""
        return list(self.folder.fact("rig", "lenses"))

    def lens(self, camera: str, shape: tuple[int, ...] | None = None, turns: int = 0) -> "Lens":
        from mdmcorpus.geometry.lens import Lens
        from mdmcorpus.settings.lenses import fitted

        if camera not in self.cameras:
            raise MdmError(
                f"the rig has no lens for {camera!r}. Add [cameras.{camera}] to rig.toml, and calibrate again."
            )
        values: dict[str, Any] = self.folder.fact("rig", "lenses")[camera]
        lens = replace(Lens(**values), size=tuple(values["size"]), distortion=tuple(values["distortion"]), turns=turns)
        return fitted(lens, shape, f"{self.folder.path.name}: {camera}") if shape else lens
