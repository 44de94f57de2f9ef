"""Selects, loads and evicts the tiles that views require, without using OpenGL."""
