"""Frames from time-lapse recordings."""
