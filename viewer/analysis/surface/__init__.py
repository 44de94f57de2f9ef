"""Builds the surface model: one height for each cell of a plan grid, from points, splats and meshes.

`sampling` thins each layer to at most one sample per raster cell, `outliers` rejects isolated samples,
`fitting` averages the rest at the local density, `layers` finds which layers agree, and `gaps` interpolates.
"""
