"""Model files: a NumPy `.npz` archive of plain arrays, with a JSON header. Nothing in them is code."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import numpy as np

from mdmcorpus.errors import MdmError, reading
from mdmcorpus.store.durable import replacing

MAX_BYTES = 2**32  # unpacked; a small file could otherwise fill the memory


@dataclass(frozen=True)
class Archive:
    """One kind of model file, in the format that this release writes."""

    kind: str
    format: int

    def check_replaceable(self, path: Path) -> None:
        """Refuse a path that holds anything but an earlier file of this kind."""
        if path.exists():
            with reading(path, "an earlier model to replace", "Move it away, or choose another name."):
                self._header(path)

    def write(self, path: Path, header: Mapping[str, Any], arrays: Mapping[str, Any]) -> None:
        self.check_replaceable(path)
        text = json.dumps({"kind": self.kind, "format": self.format, **header}, default=lambda value: value.tolist())
        with replacing(path) as partial, partial.open("wb") as file:
            np.savez_compressed(file, allow_pickle=False, header=text, **arrays)

    def read(self, path: Path) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        header = self._header(path)
        with np.load(path) as archive:
            return header, {name: archive[name] for name in archive if name != "header"}

    def _header(self, path: Path) -> dict[str, Any]:
        with ZipFile(path) as archive:
            if sum(entry.file_size for entry in archive.infolist()) > MAX_BYTES:
                raise ValueError("it unpacks to more than the limit of 4 GB")
            header = json.loads(str(np.load(archive.open("header.npy"))))
        if header["kind"] != self.kind:
            raise ValueError("it is another kind of file")
        if (found := header["format"]) != self.format:
            raise MdmError(f"{path}: is in format {found}, and this release reads {self.format}. Upgrade mdmcorpus.")
        return header
