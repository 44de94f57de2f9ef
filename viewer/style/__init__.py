"""Evaluates color mappings and visibility filters."""
