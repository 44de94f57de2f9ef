"""Reads the bytes that a URI identifies, from disk, an archive or an HTTP server."""
