"""Every export, declared once. `mdm export` takes its options, its checks and its work from here."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pkgutil import resolve_name
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from mdmcorpus.export.request import Request


@dataclass(frozen=True)
class Export:
    option: str
    about: str
    function: str  # `module:name`, imported when it runs. It takes a `Request`, and yields lines for the user.
    takes_stream: bool = False  # whether its option names a camera, which the function gets too
    takes_tables: bool = False  # whether `--table` chooses for it
    has_media: bool = False  # which an anonymised export must not hold

    def load(self) -> Callable[..., Iterator[str]]:
        return resolve_name(f"mdmcorpus.export.{self.function}")

    def run(self, request: "Request", given: str | bool) -> Iterator[str]:
        return self.load()(request, str(given).lower()) if self.takes_stream else self.load()(request)


EXPORTS = (
    Export("parquet", "Every table, as OUT/<table>/, with a dataset card.", "parquet:export_parquet"),
    Export("csv", "Every table for a spreadsheet, in OUT/csv/.", "spreadsheet:export_csv", takes_tables=True),
    Export("training", "Head pose with gaze, as OUT/training/.", "derived:export_training"),
    Export(
        "aligned", "One table on this camera's frames.", "derived:export_aligned", takes_stream=True, takes_tables=True
    ),
    Export("splits", "Train, validation and test drivers, as OUT/splits.parquet.", "derived:export_splits"),
    Export(
        "samples",
        "This camera's pictures or point clouds, with labels.",
        "samples:export_samples",
        takes_stream=True,
        has_media=True,
    ),
    Export("elan", "OUT/<session>.eaf, with every video linked at its offset.", "elan:export_elan", has_media=True),
)
