"""Draws frames with a list of render passes, and renders the depth maps that analyses use."""
