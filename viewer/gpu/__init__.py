"""Owns the OpenGL context, the shader programs and the storage of the tile cache."""
