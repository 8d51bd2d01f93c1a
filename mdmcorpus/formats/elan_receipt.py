"""What an exported ELAN file held when it left. It travels in the file's header, so edits can be told from the rest."""

import hashlib
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel

from mdmcorpus.errors import reading
from mdmcorpus.formats.elan import ElanFile

PROPERTY = "mdm.export"


def span_key(start: float, end: float, value: str) -> str:
    """The same for an annotation before and after ELAN, which counts in milliseconds."""
    return hashlib.sha256(f"{start * 1000:z.0f} {end * 1000:z.0f} {value}".encode()).hexdigest()[:10]


class Lane(BaseModel):
    """An exported tier. ELAN allows no overlaps, so a stored tier may need several."""

    tier: str
    file: str | None
    ids: dict[str, str]  # of the stored annotations, by `span_key`


class Receipt(BaseModel):
    session: str
    document: str = ""
    device: str | None  # whose clock the file is on; None for the session's
    origin: float  # that clock's time at the file's 0
    lanes: dict[str, Lane]
    automatic: list[str]  # tiers of proposals, which are never read back
    removed: list[str]  # ids that earlier edits took away
    links: list[dict[str, Any]]  # the session's `elan_links`

    @classmethod
    def of(cls, elan: ElanFile, path: Path) -> Self | None:
        with reading(path, "an export of mdm", f"Undo any change to its {PROPERTY} property."):
            return cls.model_validate_json(elan.properties[PROPERTY]) if PROPERTY in elan.properties else None

    def stored_name(self, tier: str) -> str:
        return self.lanes[tier].tier if tier in self.lanes else tier
