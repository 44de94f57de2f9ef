"""Writes files: measurements, sections, images and videos."""
