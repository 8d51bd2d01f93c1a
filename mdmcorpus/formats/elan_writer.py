"""Writing ELAN 3.0 files, and the files that show a table as time series in them."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import cycle
from pathlib import Path, PurePosixPath
from typing import NamedTuple
from xml.etree.ElementTree import Element, SubElement, indent, tostring

import pandas as pd

XSI = "{http://www.w3.org/2001/XMLSchema-instance}noNamespaceSchemaLocation"
NO_DATE = "1970-01-01T00:00:00Z"  # the format needs one
COLOURS = ("0,90,181", "220,50,32", "0,140,70", "150,80,200")


class Link(NamedTuple):
    path: str  # relative to the ELAN file, where possible
    origin: int = 0  # its own milliseconds at the file's 0


@dataclass
class Tier:
    name: str
    spans: list[tuple[int, int, str]] = field(default_factory=list)  # milliseconds, and the value
    vocabulary: Sequence[str] = ()
    parent: str | None = None
    participant: str | None = None
    annotator: str | None = None


def xml_text(text: str) -> str:
    """Text as it reads back from XML, which has no control characters and one kind of line end."""
    return re.sub("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]", "\ufffd", re.sub("\r\n?", "\n", text))


def _add(parent: Element, tag: str, text: str | None = None, /, **attributes: object) -> Element:
    given = {key: xml_text(str(value)) for key, value in attributes.items() if value is not None}
    element = SubElement(parent, tag, given)
    element.text = text and xml_text(text)
    return element


def _bytes(root: Element) -> bytes:
    indent(root)
    return tostring(root, "UTF-8", xml_declaration=True)


def _urls(path: str) -> tuple[str, str]:
    """ELAN wants an absolute address, and turns to the relative one when that leads nowhere. This one names no disk."""
    path = re.sub(r"[%#\[\]]", lambda found: f"%{ord(found[0]):02X}", path)
    absolute = f"file:///{'/'.join(PurePosixPath(path).parts[-2:])}"
    relative = f"file:///{path.lstrip('/')}" if Path(path).is_absolute() else f"./{path}"
    return absolute, relative


def eaf_bytes(
    tiers: Sequence[Tier], media: Sequence[Link], linked: Sequence[str], properties: Mapping[str, str]
) -> bytes:
    root = Element("ANNOTATION_DOCUMENT", AUTHOR="", DATE=NO_DATE, FORMAT="3.0", VERSION="3.0")
    root.set(XSI, "http://www.mpi.nl/tools/elan/EAFv3.0.xsd")
    header = _add(root, "HEADER", MEDIA_FILE="", TIME_UNITS="milliseconds")
    for link in media:
        url, relative = _urls(link.path)
        kind = {".mp4": "video/mp4", ".wav": "audio/x-wav"}.get(PurePosixPath(link.path).suffix.lower(), "video/*")
        _add(header, "MEDIA_DESCRIPTOR", MEDIA_URL=url, RELATIVE_MEDIA_URL=relative, MIME_TYPE=kind,
             TIME_ORIGIN=link.origin)  # fmt: skip
    for path in linked:
        url, relative = _urls(path)
        kind = "text/xml" if path.endswith(".xml") else "text/plain"
        _add(header, "LINKED_FILE_DESCRIPTOR", LINK_URL=url, RELATIVE_LINK_URL=relative, MIME_TYPE=kind)
    times = [time for tier in tiers for span in tier.spans for time in span[:2]]
    for name, value in {**properties, "lastUsedAnnotationId": str(len(times) // 2)}.items():
        _add(header, "PROPERTY", value, NAME=name)

    order = _add(root, "TIME_ORDER")
    slots = {}
    for number, index in enumerate(sorted(range(len(times)), key=times.__getitem__), 1):
        slots[index] = _add(order, "TIME_SLOT", TIME_SLOT_ID=f"ts{number}", TIME_VALUE=times[index]).get("TIME_SLOT_ID")
    count = 0
    for tier in tiers:
        element = _add(root, "TIER", TIER_ID=tier.name, LINGUISTIC_TYPE_REF=tier.name, PARENT_REF=tier.parent,
                       PARTICIPANT=tier.participant, ANNOTATOR=tier.annotator)  # fmt: skip
        for *_, value in tier.spans:
            span = _add(_add(element, "ANNOTATION"), "ALIGNABLE_ANNOTATION", ANNOTATION_ID=f"a{count + 1}",
                        TIME_SLOT_REF1=slots[2 * count], TIME_SLOT_REF2=slots[2 * count + 1])  # fmt: skip
            _add(span, "ANNOTATION_VALUE", value)
            count += 1
    _add_types(root, tiers)
    return _bytes(root)


def _add_types(root: Element, tiers: Sequence[Tier]) -> None:
    """Each tier has a type, and perhaps a vocabulary, of its own name."""
    for tier in tiers:
        _add(root, "LINGUISTIC_TYPE", LINGUISTIC_TYPE_ID=tier.name, TIME_ALIGNABLE="true",
             CONSTRAINTS=tier.parent and "Included_In",
             CONTROLLED_VOCABULARY_REF=tier.name if tier.vocabulary else None)  # fmt: skip
    _add(root, "LANGUAGE", LANG_ID="und", LANG_LABEL="undetermined (und)")
    _add(root, "CONSTRAINT", STEREOTYPE="Included_In", DESCRIPTION="Lies within its parent's span")
    for tier in (tier for tier in tiers if tier.vocabulary):
        vocabulary = _add(root, "CONTROLLED_VOCABULARY", CV_ID=tier.name)
        for number, value in enumerate(tier.vocabulary):
            _add(_add(vocabulary, "CV_ENTRY_ML", CVE_ID=f"cveid{number}"), "CVE_VALUE", value, LANG_REF="und")


def series_files(stem: str, rows: pd.DataFrame, panels: Sequence[Sequence[str]]) -> Iterator[tuple[str, bytes]]:
    """The samples, their tracks' settings, and the panels that show them. `rows` is indexed by the file's seconds."""
    names = [re.sub(r"[\s,;]+", "_", name) for name in rows.columns]
    samples = rows.to_csv(header=False, na_rep="NaN", float_format="%.3f", lineterminator="\n")
    yield f"{stem}.csv", f"#{','.join(['seconds', *names])}\n{samples}".encode()

    root = Element("timeseries", date=NO_DATE, version="1.0")
    about = {"sample-type": "Discontinuous Rate", "source-url": _urls(f"{stem}.csv")[0], "time-column": 0}
    source = _add(root, "tracksource", **about)
    _add(source, "property", key="provider", value="mpi.eudico.client.annotator.timeseries.csv.CSVServiceProvider")
    for column, (name, colour) in enumerate(zip(rows, cycle(COLOURS)), 1):
        track = _add(source, "track", derivative=0, name=name)
        _add(track, "property", key="detect-range", value="false")
        _add(_add(track, "sample-position"), "pos", col=column, row=0)
        _add(track, "range", max=f"{rows[name].max() + 0.5:.1f}", min=f"{rows[name].min() - 0.5:.1f}")
        _add(track, "color", colour)
    yield f"{stem}_tsconf.xml", _bytes(root)

    root = Element("preferences", {"version": "1.1", XSI: "http://www.mpi.nl/tools/elan/Prefs_v1.1.xsd"})
    _add(_add(root, "pref", key="TimeSeriesViewer.NumberOfPanels"), "Int", str(len(panels)))
    for number, panel in enumerate(panels, 1):
        tracks = _add(root, "prefList", key=f"TimeSeriesViewer.Panel-{number}")
        for name in panel:
            _add(tracks, "String", name)
    yield f"{stem}.pfsx", _bytes(root)
