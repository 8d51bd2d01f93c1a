import shutil
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import tomli_w

from benchmarks.common import fresh, made, mdm
from mdmcorpus.simulate import Car, write_rig
from mdmcorpus.simulate.car import MARKERS
from mdmcorpus.store.corpus import CorpusFolder


def survey(work: Path) -> Iterator[dict[str, Any]]:
    """`mdm calibrate` on photos of 1280 x 960, with the cap's scan."""
    for photos in (44, 300):
        original = made(work / f"survey{photos}", lambda rig, photos=photos: write_rig(rig, Car(seed=1), photos))
        rig = Path(shutil.copytree(original, fresh(work / "survey")))
        for lens in ("known", "unknown"):
            if lens == "unknown":
                settings = tomllib.loads((rig / "rig.toml").read_text())
                del settings["cameras"]["survey"]
                (rig / "rig.toml").write_text(tomli_w.dumps(settings))
            cost = mdm(corpus := fresh(work / "survey-corpus"), "calibrate", rig)
            markers = pd.read_parquet(CorpusFolder(corpus).numbered("rig")[1].file("markers"))
            worst = 1e3 * np.linalg.norm(markers[["x", "y", "z"]] - MARKERS, axis=1).max()
            yield {"photos": photos, "survey's lens": lens, "seconds": cost.seconds, "worst marker, mm": worst}
