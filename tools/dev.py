"""Run mdm, its tests or its checks from a checkout. Sets up `.venv` by itself, and needs only Python.

python tools/dev.py test [--all] [PYTEST OPTIONS]      the quick tests, or all of them
python tools/dev.py lowest [--all] [PYTEST OPTIONS]    the same, on the lowest versions that pyproject.toml allows
python tools/dev.py lint
python tools/dev.py demo                               or any other mdm command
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
LOWEST = ROOT / ".venv-lowest"
SIDE_BY_SIDE = ["--numprocesses=auto", "--maxprocesses=4", "--dist=worksteal"]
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


def test(python: Path, options: tuple[str, ...], **environment: str) -> int:
    tier = [] if "--all" in options else ["-m", "not slow"]
    command = [python, "-m", "pytest", *SIDE_BY_SIDE, *tier, *(option for option in options if option != "--all")]
    return subprocess.call(command, cwd=ROOT, env=os.environ | environment)


def test_lowest(options: tuple[str, ...]) -> int:
    """The oldest releases may have no wheels for a later Python than 3.11."""
    python, uv = LOWEST / PYTHON.relative_to(VENV), [PYTHON, "-m", "uv", "--quiet"]
    install = [*uv, "pip", "install", "--python", python]
    for command in (
        [*uv, "venv", "--clear", "--python", "3.11", LOWEST],
        [*install, "--resolution", "lowest-direct", "--editable", ".[cluster,daq,view]"],
        [*install, "--editable", ".[test]"],
    ):
        if code := subprocess.call(command, cwd=ROOT):
            return code
    return test(python, options, NUMBA_CACHE_DIR=str(LOWEST / "numba"))  # two releases cannot share one cache


def main(command: str = "--help", *options: str) -> int:
    set_up("[dev]" if command in ("test", "lowest", "lint") else "")
    if command == "test":
        return test(PYTHON, options)
    if command == "lowest":
        return test_lowest(options)
    if command == "lint":
        return max(subprocess.call([PYTHON, "-m", *check], cwd=ROOT) for check in CHECKS)
    return subprocess.call([PYTHON, "-m", "mdmcorpus", command, *options])


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
