"""Synchronizes the runtime state with a document."""
