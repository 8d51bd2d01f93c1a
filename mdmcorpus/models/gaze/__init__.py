"""Gaze regions from head pose."""
