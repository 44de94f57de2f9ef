// Decodes, projects and sizes points for both point rasterizers. See viewer/content/point_pages.py.
#include "clip_box.glsl"
#include "color_mapping.glsl"
#include "draw_list.glsl"
#include "normal_encoding.glsl"

uniform int first_row;
uniform int decimation_level;  // One in 2^level points of a page is scattered.
uniform float max_diameter_px;
uniform float default_diameter_px;
uniform bool is_size_fixed;
uniform vec3 anchor_up;  // Nonzero if the pages were lowered by half a point diameter along it.
uniform uint hidden_classes[8];

const int PAGE_POINTS = 512;
const uint EMPTY_PIXEL = 0xFFFFFFFFu;
const uint COVERS_LEFT = 1u, COVERS_RIGHT = 2u, COVERS_BELOW = 4u, COVERS_ABOVE = 8u;
// The bits of a point's packed attributes that hold its color, flags and normal. See viewer/content/attributes.py.
const uvec2 APPEARANCE_MASK = uvec2(0x7FFFFFFu, 0xFFFFu);
const uint HAS_COLOR = 1u << 24, HAS_NORMAL = 1u << 25, HAS_CLASS = 1u << 27;
const vec3 NO_VALUE_COLOR = vec3(0.5);

struct Point {
    vec2 pixel;
    float depth;
    float diameter;  // In pixels.
    bool is_visible;
};

float get_diameter_px(Page page, float depth) {
    EXACT float diameter = page.point_diameter > 0.0 && !is_size_fixed
        ? page.point_diameter * get_pixels_per_unit(depth) : default_diameter_px;
    return clamp(diameter, 1.0, max_diameter_px);
}

uint get_point_class(uvec2 attributes) {
    return attributes.y >> 16 & 255u;
}

bool passes_filter(Page page, int index, vec3 position) {
    bool passes = true;
#ifdef CLIP_BOX
    EXACT vec3 original_position = position + 0.5 * page.point_diameter * anchor_up;
    passes = is_in_box(original_position, clip_box);
#endif
#ifdef HIDES_CLASSES
    uvec2 attributes = load_page_texel(page, PAGE_POINTS + index);
    uint code = get_point_class(attributes);
    passes = passes && ((attributes.x & HAS_CLASS) == 0u || (hidden_classes[code >> 5] >> (code & 31u) & 1u) == 0u);
#endif
    return passes;
}

Point project_point(Page page, int index) {
    EXACT vec3 position = load_view_position(page, index);
    EXACT vec2 pixel = position.xy * get_pixels_per_unit(position.z) + 0.5 * view_size;
    return Point(pixel, position.z, get_diameter_px(page, position.z),
                 index < page.count && position.z > view_near && passes_filter(page, index, position));
}

#ifdef COLOR_MAPPING
vec3 map_point_color(Page page, int index, uvec2 attributes) {
#if COLOR_MAPPING == MAPPING_CLASS
    return (attributes.x & HAS_CLASS) != 0u ? sample_palette(float(get_point_class(attributes))) : NO_VALUE_COLOR;
#elif COLOR_MAPPING == MAPPING_VALUE
    int value = int(attributes.y >> 24 | attributes.x >> 28 << 8) - 1;
    return value >= 0 ? sample_palette(dot(load_palette_coefficients(page.row), vec2(1.0, value))) : NO_VALUE_COLOR;
#else
    return map_position_color(load_view_position(page, index), load_palette_coefficients(page.row).x);
#endif
}
#endif

// Returns the `color` and `normal` of the point's Surface.
uvec2 load_point_appearance(Page page, int index) {
    uvec2 attributes = load_page_texel(page, PAGE_POINTS + index);
#ifdef COLOR_MAPPING
    uvec3 bytes = uvec3(ivec3(map_point_color(page, index, attributes) * 255.0 + 0.5));
    attributes.x = attributes.x & 0xFF000000u | HAS_COLOR | bytes.r | bytes.g << 8 | bytes.b << 16;
#endif
    uvec2 appearance = attributes & APPEARANCE_MASK;
#ifdef LAYER_TRANSFORMS
    if (appearance.y != 0u) appearance.y = pack_normal(get_layer_transform(page.row) * unpack_normal(appearance.y));
#endif
    return appearance;
}

float get_caster_radius_px(Page page, float depth) {
    return 0.5 * page.point_diameter * get_pixels_per_unit(depth);
}

// A small point is stored in the one pixel under its center, in a target with a border of one pixel. Its key is its
// depth, above bits for the neighboring pixels that its square covers. The smallest key wins.
// Returns whether the point is inside the target.
bool scatter_point(Point point, out ivec2 texel, out uint key) {
    EXACT vec2 target_pixel = point.pixel + 1.0;
    texel = ivec2(target_pixel);
    EXACT vec2 fraction = target_pixel - vec2(texel);
    EXACT vec2 remainder = 1.0 - fraction;
    EXACT float overlap = 0.5 * point.diameter - 0.5;
    key = encode_depth(point.depth) << 8
        | (fraction.x < overlap ? COVERS_LEFT : 0u) | (remainder.x <= overlap ? COVERS_RIGHT : 0u)
        | (fraction.y < overlap ? COVERS_BELOW : 0u) | (remainder.y <= overlap ? COVERS_ABOVE : 0u);
    return point.is_visible && min(target_pixel.x, target_pixel.y) >= 0.0
        && all(lessThan(target_pixel, view_size + 2.0));
}
