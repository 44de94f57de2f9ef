"""Lists the supported glTF and 3D Tiles extensions, and reports the other ones that a file requires."""

from collections.abc import Iterable

from viewer.core import diagnostics

SUPPORTED_EXTENSIONS = {
    "3DTILES_bounding_volume_S2",
    "3DTILES_content_gltf",
    "3DTILES_draco_point_compression",
    "3DTILES_implicit_tiling",
    "3DTILES_metadata",
    "3DTILES_multiple_contents",
    "3DTILES_shape_cylinder_region",
    "3DTILES_shape_ellipsoid_region",
    "3DTILES_shape_s2",
    "3DTILES_subtree",
    "3DTILES_tileset",
    "CESIUM_RTC",
    "EXT_geospatial_crs",
    "EXT_geospatial_crs_wkid",
    "EXT_geospatial_crs_wkt2",
    "EXT_instance_features",
    "EXT_mesh_features",
    "EXT_mesh_gpu_instancing",
    "EXT_meshopt_compression",
    "EXT_structural_metadata",
    "EXT_texture_webp",
    "KHR_draco_mesh_compression",
    "KHR_gaussian_splatting",
    "KHR_gaussian_splatting_compression_spz",
    "KHR_gaussian_splatting_compression_spz_2",
    "KHR_materials_pbrSpecularGlossiness",
    "KHR_materials_unlit",
    "KHR_mesh_primitive_restart",
    "KHR_mesh_quantization",
    "KHR_meshopt_compression",
    "KHR_node_visibility",
    "KHR_spz_gaussian_splats_compression",
    "KHR_texture_basisu",
    "KHR_texture_transform",
    "MAXAR_content_3tz",
    "WEB3D_quantized_attributes",
}
_SUPPORTED_TILESET_EXTENSIONS = {"EXT_georeference"}


def record_ignored_extensions(required: Iterable[str], is_tileset: bool = False) -> None:
    if ignored := sorted(
        set(required) - SUPPORTED_EXTENSIONS - (_SUPPORTED_TILESET_EXTENSIONS if is_tileset else set())
    ):
        diagnostics.record_violation(
            "extension-ignored", f"extensionsRequired has {', '.join(ignored)}, which tileview ignores"
        )
