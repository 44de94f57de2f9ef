"""Generates piles with known volumes, sampled as a scanner would sample them."""

import math
from dataclasses import dataclass

import numpy as np

from tests.builders import build_box, build_pnts, build_tile, write_tileset

HALF_SIDE = 15
CONE_VOLUME = math.pi * 10**2 * 5 / 3
SQUARE = [(-12, -12, 0), (12, -12, 0), (12, 12, 0), (-12, 12, 0)]


def get_cone_heights(x, y):
    return np.maximum(5 - np.hypot(x, y) / 2, 0)


SHAPES = {
    "cone": get_cone_heights,
    "dome": lambda x, y: 4 * np.maximum(1 - (x**2 + y**2) / 90, 0),
    "ridge": lambda x, y: np.maximum(3.5 - 0.7 * np.hypot(np.maximum(np.abs(x) - 5, 0), y), 0),
    "plateau": lambda x, y: np.clip(7 - 0.7 * np.maximum(np.abs(x), np.abs(y)), 0, 3),
    "twins": lambda x, y: np.maximum(*(np.maximum(4 - 0.7 * np.hypot(x - d, y + d), 0) for d in (-3, 3))),
    "pit": lambda x, y: -np.clip(6 - 0.6 * np.hypot(x, y), 0, 3),
    "block": lambda x, y: 3.0 * ((np.abs(0.8 * x + 0.6 * y) < 7) & (np.abs(0.6 * x - 0.8 * y) < 5)),
}


def sample_scan(density=30, get_heights=get_cone_heights, keep=lambda x, y: 1, seed=1, noise=0):
    """Return random points. `keep` gives the probability that a position is scanned."""
    random = np.random.default_rng(seed)
    x, y = random.uniform(-HALF_SIDE, HALF_SIDE, (2, round(density * (2 * HALF_SIDE) ** 2)))
    points = np.column_stack([x, y, get_heights(x, y) + random.normal(0, noise, len(x))])
    return points[random.random(len(x)) < keep(x, y)]


def sample_merged_scan():
    """Return an aerial scan of 8 points/m², and a tripod scan of 1,000 over a quarter of the site."""
    tripod = sample_scan(1000, keep=lambda x, y: (x > -12) & (x < -4) & (np.abs(y) < 12), seed=2)
    return np.vstack([sample_scan(8), tripod])


def write_points(directory, points, **attributes):
    bounds = build_box(*zip(points.min(axis=0), points.max(axis=0), strict=True))
    declaration = {"componentType": "UNSIGNED_BYTE", "type": "SCALAR"}
    columns = {name: (values, declaration) for name, values in attributes.items()}
    features = {"POINTS_LENGTH": len(points), "POSITION": points.astype("f4")}
    return write_tileset(directory, build_tile(bounds, build_pnts(features, columns)))


@dataclass
class RandomSite:
    points: np.ndarray
    outline: np.ndarray
    cut: float
    fill: float
    description: str


def create_random_site(seed):
    """Return a random shape on a sloping base, with uneven density, gaps, noise and outliers."""
    random = np.random.default_rng(seed)
    name, slopes = random.choice(list(SHAPES)), random.uniform(-0.2, 0.2, 2) * random.integers(2)
    noise, density = random.choice([0, 0.01, 0.03, 0.08]), random.choice([2, 8, 30, 100])
    gaps = random.uniform((-11, -11, 0.5), (11, 11, 3), (random.integers(4), 3))
    sparse_fraction, direction = random.choice([1, 0.2, 0.03]) if density > 8 else 1, random.normal(size=2)

    def get_heights(x, y):
        return SHAPES[name](x, y) + slopes[0] * x + slopes[1] * y

    def keep(x, y):
        is_gap = np.any([np.hypot(x - east, y - north) < radius for east, north, radius in gaps], axis=0)
        return np.where(direction[0] * x + direction[1] * y > 1, sparse_fraction, 1) * ~is_gap

    points = sample_scan(density, get_heights, keep, seed + 1000, noise)
    is_outlier = random.random(len(points)) < (outlier_fraction := random.choice([0, 0.002, 0.01]))
    points[is_outlier, 2] += random.uniform(5, 200, is_outlier.sum()) * random.choice([1, -0.2])
    angles = np.sort(random.uniform(-0.1, 0.1, 16) + np.arange(16) * np.pi / 8)
    x, y = 14.7 * np.cos(angles), 14.7 * np.sin(angles)
    outline = np.column_stack([x, y, get_heights(x, y) + random.normal(0, noise, 16)])
    depths = SHAPES[name](*np.meshgrid(*[np.arange(-11.99, 12, 0.02)] * 2)) * 0.02**2
    description = (
        f"{name} {density=} {sparse_fraction=} {noise=} {outlier_fraction=} gaps={gaps.round(1).tolist()}"
    )
    return RandomSite(points, outline, depths.clip(0).sum(), -depths.clip(None, 0).sum(), description)
