"""Decodes point cloud scans and determines their spatial reference."""
