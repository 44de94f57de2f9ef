"""The tools that turn pointer events into edits, and describe what is drawn over the scene."""
