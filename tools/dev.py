"""Run mdm, its tests or its checks from a checkout. Sets up `.venv` by itself, and needs only Python.

python tools/dev.py test [PYTEST OPTIONS]
python tools/dev.py lint
python tools/dev.py demo        (or any other mdm command)
"""

import hashlib
import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
VENV = ROOT / ".venv"
PYTHON = VENV / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
CHECKS = (["ruff", "check"], ["ruff", "format", "--check"], ["mypy"])


def set_up(extras: str) -> None:
    if not (3, 11) <= sys.version_info[:2] <= (3, 13):
        sys.exit("mdmcorpus needs Python 3.11, 3.12 or 3.13. Run this with one of them.")
    installed = VENV / f"installed{extras}-{hashlib.sha256((ROOT / 'pyproject.toml').read_bytes()).hexdigest()[:12]}"
    if not installed.exists():
        print(f"Installing into {VENV} ...", flush=True)
        if not PYTHON.exists():
            venv.create(VENV, with_pip=True)
        if code := subprocess.call([PYTHON, "-m", "pip", "install", "--quiet", "--editable", f".{extras}"], cwd=ROOT):
            sys.exit(code)
        installed.touch()


def main(command: str = "--help", *options: str) -> int:
    set_up("[dev]" if command in ("test", "lint") else "")
    if command == "test":
        return subprocess.call([PYTHON, "-m", "pytest", *options], cwd=ROOT)
    if command == "lint":
        return max(subprocess.call([PYTHON, "-m", *check], cwd=ROOT) for check in CHECKS)
    return subprocess.call([PYTHON, "-m", "mdmcorpus", command, *options])


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
