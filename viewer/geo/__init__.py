"""Provides double-precision geometry: cameras, bounding volumes, coordinate systems and the sun position."""
