"""Decodes and encodes the bytes of tilesets, tile contents, scans and splat files."""
