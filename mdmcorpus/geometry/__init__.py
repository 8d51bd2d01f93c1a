"""Poses, lenses and the solvers built on them. Arrays in, arrays out."""
