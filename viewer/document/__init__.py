"""The user's state as an immutable value, and the store that edits it."""
