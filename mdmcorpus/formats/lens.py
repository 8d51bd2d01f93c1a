"""Lens files: Gyroflow profiles, and OpenCV's YAML, XML and JSON."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from mdmcorpus.errors import MdmError, reading
from mdmcorpus.geometry.lens import Lens

MAX_BYTES = 2**22


def read_lens(path: Path) -> Lens:
    with reading(path, "a lens file", "Use a Gyroflow profile or an OpenCV calibration file."):
        if path.stat().st_size > MAX_BYTES:
            raise ValueError("it is over the limit of 4 MB")
        text = path.read_text(encoding="utf-8-sig")
        lens = _gyroflow(json.loads(text)) if "calib_dimension" in text else _opencv(text)
    kept = 4 if lens.fisheye else 5
    if any(lens.distortion[kept:]):
        raise MdmError(f"{path}: has more distortion terms than the {kept} that are supported. Use `mdm rig lens`.")
    return replace(lens, distortion=lens.distortion[:kept])


def lens_of(size: Any, matrix: Any, distortion: Any, fisheye: bool, readout: float = 0) -> Lens:
    """A lens from OpenCV's camera matrix and coefficients."""
    (fx, _, cx), (_, fy, cy), _ = np.reshape(matrix, (3, 3)).tolist()
    return Lens((int(size[0]), int(size[1])), fx, fy, cx, cy, tuple(np.ravel(distortion).tolist()), fisheye, readout)


def _gyroflow(profile: dict[str, Any]) -> Lens:
    """Its coefficients are those of OpenCV's fisheye model, however straight the lens."""
    model = profile.get("distortion_model") or "opencv_fisheye"
    stretched = any(profile.get(f"input_{axis}_stretch") not in (None, 0, 1) for axis in ("horizontal", "vertical"))
    if model not in ("opencv_fisheye", "opencv_standard") or stretched or profile.get("digital_lens"):
        raise ValueError("it describes a stretched picture, or a lens model that is not OpenCV's")
    size, values = profile["calib_dimension"], profile["fisheye_params"]
    readout = abs(profile.get("frame_readout_time") or 0) / 1000
    return lens_of(
        (size["w"], size["h"]), values["camera_matrix"], values["distortion_coeffs"], "fisheye" in model, readout
    )


def _opencv(text: str) -> Lens:
    text = text if text.lstrip().startswith(("%YAML", "<", "{")) else f"%YAML:1.0\n{text}"  # as ROS saves it
    storage = cv2.FileStorage(text.lstrip(), cv2.FILE_STORAGE_READ | cv2.FILE_STORAGE_MEMORY)
    nodes = {key.lower().replace("_", ""): storage.getNode(key) for key in storage.root().keys()}  # noqa: SIM118

    def numbers(*names: str) -> list[float]:
        node = next((nodes[name] for name in names if name in nodes), None)
        if node is None:
            raise ValueError(f"it has no {names[0]}")
        node = node.getNode("data") if node.isMap() else node
        return [node.at(index).real() for index in range(node.size())] if node.isSeq() else [node.real()]

    size = (
        numbers("imagesize")
        if "imagesize" in nodes
        else numbers("imagewidth", "width") + numbers("imageheight", "height")
    )
    distortion = numbers("distortioncoefficients", "distcoeffs", "distcoeff", "dist", "d")
    if "fisheyemodel" in nodes:
        fisheye = bool(numbers("fisheyemodel")[0])
    elif "distortionmodel" in nodes:
        fisheye = nodes["distortionmodel"].string() in ("equidistant", "fisheye")
    elif fisheye := len(distortion) == 4:
        raise ValueError(
            "four coefficients may be of either model; add a line 'fisheye_model: 1' or 'fisheye_model: 0'"
        )
    return lens_of(size, numbers("cameramatrix", "k", "mtx"), distortion, fisheye)


def lens_settings(lens: Lens) -> dict[str, Any]:
    """A lens as its section of `rig.toml`."""
    numbers = {name: round(float(getattr(lens, name)), 3) for name in ("fx", "fy", "cx", "cy")}
    model = {
        "model": "fisheye" if lens.fisheye else "standard",
        "distortion": [round(float(k), 6) for k in lens.distortion],
    }
    return {"size": list(lens.size)} | numbers | model | ({"readout": lens.readout} if lens.readout else {})


def opencv_yaml(lens: Lens) -> str:
    storage = cv2.FileStorage(".yaml", cv2.FILE_STORAGE_WRITE | cv2.FILE_STORAGE_MEMORY)
    storage.write("image_width", lens.size[0])
    storage.write("image_height", lens.size[1])
    storage.write("fisheye_model", int(lens.fisheye))
    storage.write("camera_matrix", np.array([[lens.fx, 0, lens.cx], [0, lens.fy, lens.cy], [0, 0, 1]]))
    storage.write("distortion_coefficients", np.array([lens.distortion]))
    return storage.releaseAndGetString()
