// Replaces the content's colors with colors from a palette. See viewer/render/styling.py.
#include "texture_table.glsl"

// The values of COLOR_MAPPING, which equal those of ColorMappingKind.
#define MAPPING_HEIGHT 0
#define MAPPING_BY_TILE 1
#define MAPPING_VALUE 2
#define MAPPING_CLASS 3

#ifdef COLOR_MAPPING
uniform sampler2D palette;
uniform sampler2D page_palette_coefficients;
uniform vec3 height_origin;
uniform vec3 height_axis;
uniform vec3 height_mapping;  // The start of the range above the origin, its length, and the Earth's curvature.

vec3 sample_palette(float index) {
    return texelFetch(palette, ivec2(clamp(index, 0.0, 255.0) + 0.5, 0), 0).rgb;
}

// Returns the offset and slope that map a quantized value of the page in `row` to a palette index.
vec2 load_palette_coefficients(int row) {
    return texelFetch(page_palette_coefficients, get_table_texel(row), 0).xy;
}

// Returns the color by height or by tile, the two mappings that apply to every content type.
vec3 map_position_color(vec3 position, float tile_palette_index) {
#if COLOR_MAPPING == MAPPING_HEIGHT
    vec3 offset = position - height_origin;
    float rise = 2.0 * dot(offset, height_axis) + height_mapping.z * dot(offset, offset);
    float height = rise / (1.0 + sqrt(max(1.0 + height_mapping.z * rise, 0.0)));
    return sample_palette(255.0 * (height - height_mapping.x) / height_mapping.y);
#else
    return sample_palette(tile_palette_index);
#endif
}

#if COLOR_MAPPING == MAPPING_HEIGHT || COLOR_MAPPING == MAPPING_BY_TILE
#define MAPS_ALL_CONTENT
#endif
#endif
