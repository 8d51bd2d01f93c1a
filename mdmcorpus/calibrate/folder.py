"""A rig's folder, as a person prepares it."""

from functools import cached_property
from pathlib import Path
from typing import Any

from mdmcorpus.errors import MdmError
from mdmcorpus.formats.catalog import suffixes_of
from mdmcorpus.formats.toml import checked, read_toml
from mdmcorpus.settings.rig import RigSettings
from mdmcorpus.store.durable import digest
from mdmcorpus.store.facts import RigFacts
from mdmcorpus.store.raw import fingerprint, natural

PICTURES = suffixes_of("picture")
VIDEOS = suffixes_of("video")


def files_in(folder: Path, suffixes: tuple[str, ...]) -> list[Path]:
    found = [path for path in folder.iterdir() if path.suffix.lower() in suffixes and path.name[0] != "."]
    return sorted(found, key=lambda path: natural(path.name))


class RigFolder:
    """`rig.toml`, `cap.mp4`, `survey/` and `reference/`, in any letter case. Only the first is required."""

    def __init__(self, path: Path) -> None:
        entries = {entry.name.lower(): entry for entry in path.iterdir()} if path.is_dir() else {}
        if "rig.toml" not in entries:
            cause = "has no rig.toml" if path.is_dir() else "is not a folder"
            raise MdmError(f"{path}: {cause}. Name a rig folder, or start one with: mdm rig init {path}")
        self.path, self.toml = path, entries["rig.toml"]
        self.settings = checked(RigSettings, read_toml(self.toml), self.toml)
        self.scan = next((entries[f"cap{suffix}"] for suffix in VIDEOS if f"cap{suffix}" in entries), None)
        self.cap_photos, self.survey, stills = (
            files_in(entries[name], PICTURES) if name in entries else [] for name in ("cap", "survey", "reference")
        )
        self.stills = {still.stem.lower(): still for still in stills}

    @property
    def _lens_files(self) -> list[Path]:
        return [self.path / camera.file for camera in self.settings.cameras.values() if camera.file]

    def check_lenses(self) -> None:
        for lens in self._lens_files:
            if not lens.is_file():
                raise MdmError(f"{self.toml}: names the lens {lens}, which is not there. Make it with `mdm rig lens`.")

    @cached_property
    def _fingerprints(self) -> list[str]:
        pictures = [*filter(None, [self.scan]), *self.cap_photos, *self.survey, *self.stills.values()]
        return [fingerprint(file) for file in [*pictures, *self._lens_files]]

    def _digest(self, settings: dict[str, Any]) -> str:
        return digest([settings, list(self.stills), self._fingerprints])

    @property
    def source(self) -> str:
        """A digest of all that a calibration depends on."""
        return self._digest(self.settings.model_dump(mode="json"))

    def made(self, rig: RigFacts) -> bool:
        """Whether a rig came from the folder as it is now. Its digest is of the keys that `rig.toml` had in its day."""
        stored_keys = rig.settings.model_dump(mode="json", exclude_unset=True)
        return rig.settings.model_dump() == self.settings.model_dump() and rig.source == self._digest(stored_keys)
