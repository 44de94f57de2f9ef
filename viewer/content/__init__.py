"""Packs decoded tile content into the pages and batches that the GPU draws."""
