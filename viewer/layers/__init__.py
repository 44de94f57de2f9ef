"""The sources from which layers read their tiles."""
