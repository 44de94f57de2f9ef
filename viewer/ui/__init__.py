"""Draws the window and its panels, and translates input events for `viewer.app`."""
