"""Converts scans and splat files to tilesets."""
