"""Rigs and raw sessions with known truth, in the real file formats: for the demo, the tests and the benchmarks."""

from mdmcorpus.simulate.car import Car
from mdmcorpus.simulate.compare import errors_against
from mdmcorpus.simulate.drive import Drive
from mdmcorpus.simulate.rig import write_rig
from mdmcorpus.simulate.session import write_session

__all__ = ["Car", "Drive", "errors_against", "write_rig", "write_session"]
