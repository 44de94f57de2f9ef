"""Formats analysis results and tileset diagnostics, for the commands, the panels and exported files."""
