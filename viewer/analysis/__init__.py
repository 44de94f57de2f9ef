"""Analyses of sight, sun and geometry. Each loads the detail that it needs, whatever the camera shows."""
