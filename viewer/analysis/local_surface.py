"""Fits planes to the surfaces near positions, and offsets the positions so that those do not occlude them."""

from dataclasses import dataclass

import numpy as np

from viewer.analysis.plane_fitting import MAX_PLANE_COUNT, Planes, fit_planes
from viewer.analysis.samplers import PATCH_SIDE_TEXELS, ContentSampler
from viewer.core.arrays import Floats, Indices, Mask, compute_lengths, normalize_vectors
from viewer.core.tasks import TaskSteps

# A plane is level if the cosine between its normal and up exceeds this.
_MIN_LEVEL_COSINE = 0.5
# A direction grazes a plane if its cosine with the normal is at most this.
_MAX_GRAZING_COSINE = 0.09
# This is nearly up, and parallel to no likely wall, so two positions on one surface get the same normal.
_TIE_BREAKER = np.array([0.031, 0.017, 1])
_UNDERGROUND_RANK = 0


@dataclass(frozen=True, eq=False)
class LocalSurfaceFits:
    """Each array has a row for each of `positions`."""

    positions: Floats
    point_radii: Floats
    position_tolerances: Floats
    texel_size: float
    planes: list[Planes]
    """The planes near the positions, the most level first."""
    is_in_foliage: Mask

    def is_on_planes(self, planes: Planes) -> Mask:
        """Return which positions are too near to their plane to tell which side they are on."""
        tolerances = np.maximum(2 * planes.roughnesses, self.position_tolerances / 10).clip(
            self.texel_size / 4
        )
        return planes.exists & (np.abs(planes.signed_distances) <= tolerances)

    def compute_clearances(self, planes: Planes, up: Floats) -> Floats:
        """Return the distance from each of `planes` at which its content no longer occludes a position.

        A point's square extends downwards, so it protrudes from a wall or a ceiling but not from the ground.
        """
        cosines = planes.normals @ up
        protrusions = 1.4 * np.sqrt(np.maximum(1 - cosines**2, 0)) + np.abs(cosines) - cosines
        return (
            2 * planes.roughnesses
            + self.texel_size
            + self.position_tolerances
            + self.point_radii * protrusions
        )


@dataclass(frozen=True, eq=False)
class OffsetPositions:
    """Positions that have been moved clear of their surfaces."""

    positions: Floats
    is_on_enclosed_side: Mask
    contact_planes: Planes
    """For a position that was on exactly one plane, that plane, facing the chosen side."""
    is_two_sided: Mask
    """Whether both sides of the contact plane are equally open."""


def fit_local_surfaces(sampler: ContentSampler, positions: Floats) -> TaskSteps[LocalSurfaceFits]:
    """Sample the content around each of `positions` along three axes, and fit planes to it."""
    site, ground_plane, texel_size = sampler.context.site, sampler.context.ground_plane, sampler.texel_size
    point_radii, tolerances = yield from sampler.measure_content(positions)
    radii = np.maximum(3 * point_radii, 2 * tolerances).clip(8 * texel_size)
    offsets, owners = yield from _sample_surfaces(sampler, positions, radii)
    is_touching = np.zeros(len(positions), bool)
    is_touching[owners[compute_lengths(offsets) <= (point_radii + tolerances + texel_size)[owners]]] = True
    fitted = fit_planes(offsets, np.bincount(owners, minlength=len(positions)), radii / 10, tolerances / 3)
    fitted = fitted.flip(fitted.normals @ (_TIE_BREAKER @ site.axes) < 0)
    order = np.argsort(np.where(fitted.exists, -fitted.normals @ site.axes[2], np.inf), axis=0, kind="stable")
    planes = [fitted[order[index], np.arange(len(positions))] for index in range(MAX_PLANE_COUNT)]
    is_in_foliage = is_touching & ~planes[0].exists
    if ground_plane:
        heights, normals = ground_plane.compute_heights(positions), np.zeros_like(positions)
        is_near = ground_plane.contains_in_plan(positions) & (np.abs(heights) <= radii)
        for row in np.flatnonzero(is_near & (planes[0].normals @ site.axes[2] <= _MIN_LEVEL_COSINE)):
            normals[row] = site.get_up_vector(positions[row])
        planes.insert(0, Planes(normals, heights, np.zeros(len(positions))))
    return LocalSurfaceFits(positions, point_radii, tolerances, texel_size, planes, is_in_foliage)


def offset_from_surfaces(
    sampler: ContentSampler, fits: LocalSurfaceFits, directions: Floats | None
) -> TaskSteps[OffsetPositions]:
    """Move each of `fits.positions` clear of each of its planes, but never underground.

    It moves to the side that it is on, or else the side that its direction points to, or else the open side.
    """
    up, count = sampler.context.up, len(fits.positions)
    exit_directions = up if directions is None else normalize_vectors(directions + up / 3)
    exit_distances = 1.5 * (fits.point_radii + fits.position_tolerances + fits.texel_size)
    positions = fits.positions + exit_directions * (exit_distances * fits.is_in_foliage)[:, None]
    is_on_enclosed_side, is_two_sided = np.zeros((2, count), bool)
    contact_planes, contact_counts = Planes.create_empty(count), np.zeros(count, int)
    is_mesh = fits.point_radii + fits.position_tolerances == 0
    for planes in fits.planes:
        is_on_plane, is_level = fits.is_on_planes(planes), planes.normals @ up > _MIN_LEVEL_COSINE
        cosines = np.zeros(count) if directions is None else np.vecdot(planes.normals, directions)
        cosines[np.abs(cosines) <= _MAX_GRAZING_COSINE] = 0
        preferred_signs = np.sign(np.where(is_on_plane, cosines, planes.signed_distances)) * planes.exists
        # The rows are the front and the back of each plane.
        ranks = np.repeat([[1], [0]], count, axis=1)
        if len(rows := np.flatnonzero((preferred_signs < 0) | (is_on_plane & ~is_level))):
            for index, sides in enumerate((planes, planes.flip())):
                distances = 2 * fits.compute_clearances(sides, up) - sides.signed_distances
                side_positions = positions + sides.normals * distances[:, None]
                ranks[index, rows] = yield from _rank_openness(sampler, side_positions[rows], is_mesh[rows])
        is_flipped = np.where(preferred_signs, preferred_signs < 0, (ranks[1] > ranks[0]) & ~is_level)
        chosen_ranks, other_ranks = np.where(is_flipped, ranks[::-1], ranks)
        is_flipped ^= (
            (chosen_ranks == _UNDERGROUND_RANK) & (other_ranks > chosen_ranks) & (is_on_plane | is_level)
        )
        chosen_ranks, other_ranks = np.where(is_flipped, ranks[::-1], ranks)
        is_on_enclosed_side |= is_on_plane & (chosen_ranks < other_ranks)
        sides = planes.flip(is_flipped)
        rows = np.flatnonzero(is_on_plane | (sides.exists & (sides.signed_distances < 0)))
        contact_planes[rows], is_two_sided[rows] = sides[rows], ((ranks[0] == ranks[1]) & ~is_level)[rows]
        contact_counts[rows] += 1
        distances = np.maximum(fits.compute_clearances(sides, up) - sides.signed_distances, 0)
        positions += sides.normals * distances[:, None]
    contact_planes.normals[contact_counts != 1] = 0
    return OffsetPositions(
        positions, is_on_enclosed_side, contact_planes, is_two_sided & (contact_counts == 1)
    )


def find_floors(sampler: ContentSampler, positions: Floats) -> TaskSteps[Mask]:
    """Return whether there is any content below each of `positions`."""
    return sampler.find_content(positions, is_above=False, side_texels=3)


def _sample_surfaces(
    sampler: ContentSampler, positions: Floats, radii: Floats
) -> TaskSteps[tuple[Floats, Indices]]:
    """Return samples within `radii` of `positions`: their offsets, and their positions' ascending indices."""
    axes = np.array([np.roll(sampler.context.site.axes, shift, axis=0) for shift in range(3)])
    patches = []
    for patch_axes in axes:
        patches.append((yield from sampler.sample_patches(positions, patch_axes, radii)))
    # These are in units of each position's radius.
    depths = np.stack(patches, axis=1).reshape(len(positions), -1) / radii[:, None].astype(np.float32)
    shifts, *cells = np.indices((3, PATCH_SIDE_TEXELS, PATCH_SIDE_TEXELS)).reshape(3, -1)
    y, x = (2 * np.array(cells) + 1) / PATCH_SIDE_TEXELS - 1
    owners, texels = np.nonzero(np.square(depths) <= (1 - x**2 - y**2).astype(np.float32))
    texel_offsets = x[:, None] * axes[shifts, 0] + y[:, None] * axes[shifts, 1]
    offsets = texel_offsets.take(texels, axis=0) + depths[owners, texels, None] * axes[shifts, 2].take(
        texels, axis=0
    )
    offsets *= radii[owners, None]
    if plane := sampler.context.ground_plane:
        is_above = plane.compute_heights(positions[owners] + offsets) >= -plane.tolerance
        return offsets[is_above], owners[is_above]
    return offsets, owners


def _rank_openness(sampler: ContentSampler, positions: Floats, is_mesh: Mask) -> TaskSteps[Indices]:
    """Rank each of `positions` as a side of a wall, from `_UNDERGROUND_RANK` up.

    A scanned floor shows where the scanner stood. A modeled building often has a floor only inside.
    """
    is_over_plane, is_under_plane = sampler.context.compare_with_ground_plane(positions)
    is_under_sky = ~(yield from sampler.find_content(positions, is_above=True, side_texels=1))
    # The ground plane also lies under terrain, where it is not a floor.
    is_over_floor = (yield from find_floors(sampler, positions)) | (is_under_sky & is_over_plane)
    ranks = np.where(is_mesh, 2 * is_under_sky + is_over_floor, 2 * is_over_floor + is_under_sky)
    return np.where(is_under_plane, _UNDERGROUND_RANK, ranks)
