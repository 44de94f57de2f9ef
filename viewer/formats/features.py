"""Looks up the properties of a feature by the feature IDs of a vertex, point or instance."""

import itertools
import re
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from viewer.core.arrays import Floats
from viewer.core.errors import ViewerError
from viewer.formats.gltf_schema import FeatureSet
from viewer.formats.meshes import NO_VALUE, IncompleteTablesError, Mesh, PropertyTableReader

UNREADABLE_METADATA = "unreadable metadata"
_FEATURE_ID_NAME = re.compile(r"BATCHID|FEATURE_ID_\d+")


def to_builtin(value: Any) -> Any:
    """Convert a NumPy scalar or array to a Python number or list. Return any other `value` unchanged."""
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else value


def format_feature_name(number: int | None) -> str:
    return f"FEATURE_ID_{number}"


def find_free_feature_number(names: Iterable[str]) -> int:
    """Return the lowest n for which `names` has no FEATURE_ID_n."""
    used_names = set(names)
    return next(number for number in itertools.count() if format_feature_name(number) not in used_names)


def sample_metadata_textures(mesh: Mesh, element: int, corners: Floats, position: Floats) -> dict[str, Any]:
    """Return the feature IDs and properties in textures at `position`, on the `element` with `corners`."""
    edge_weights = np.linalg.lstsq((corners[1:] - corners[0]).T, position - corners[0])[0]
    weights, values = np.append(1 - edge_weights.sum(), edge_weights), dict[str, Any]()
    for sample_texture in mesh.texture_samplers:
        try:
            values |= sample_texture(mesh.indices[element], weights)
        except ViewerError as error:
            values[UNREADABLE_METADATA] = str(error)
    return values


def _has_value(value: Any) -> bool:
    """Return whether `value` is present. Numeric columns have NaN for a missing value."""
    return value is not NO_VALUE and not (isinstance(value, float | np.floating) and np.isnan(value))


def resolve_feature_properties(
    attributes: dict[str, Any], read_tables: PropertyTableReader, feature_sets: Sequence[FeatureSet]
) -> dict[str, Any]:
    """Return `attributes` together with the properties that their feature IDs refer to.

    An ID that none of `feature_sets` declares is a row of the file's property table, if there is only one.
    """
    feature_ids = {
        name: round(value)
        for name, value in attributes.items()
        if _FEATURE_ID_NAME.fullmatch(name) and isinstance(value, int | float) and np.isfinite(value)
    }
    properties = {name: value for name, value in (attributes | feature_ids).items() if _has_value(value)}
    try:
        tables = read_tables() if feature_ids else []
    except ViewerError as error:
        tables = error.tables if isinstance(error, IncompleteTablesError) else []
        properties[UNREADABLE_METADATA] = str(error)
    sets_by_name = {
        format_feature_name(declared_set.attribute): declared_set for declared_set in feature_sets
    }
    for name, row in feature_ids.items():
        feature_set = sets_by_name.get(name, FeatureSet(property_table=0 if len(tables) == 1 else None))
        if (
            feature_set.property_table is None
            or feature_set.property_table >= len(tables)
            or row == feature_set.null_feature_id
        ):
            continue
        for key, column in tables[feature_set.property_table].items():
            if 0 <= row < len(column) and _has_value(column[row]):
                properties[f"{feature_set.label or name}.{key}" if key in properties else key] = to_builtin(
                    column[row]
                )
    return properties
