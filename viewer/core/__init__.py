"""Tasks, errors, limits and file utilities that every other package uses."""
