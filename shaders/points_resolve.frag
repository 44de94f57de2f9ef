// Normalizes the sums of points_blend.frag, and writes them over the color, normal and depth of the G-buffer.
#include "gbuffer.glsl"
#include "surfels.glsl"

TEXELS(2D, rgba32f) color_sums;
TEXELS(2D, rgba32f) geometry_sums;
uniform bool blends_colors;

layout(location = 0) out uvec4 surface_out;

// The minimum length of the mean normal. A shorter one comes mostly from rough points.
const float MIN_NORMAL_LENGTH = 0.15;
const float MIN_WEIGHT = 1e-4;

void main() {
    ivec2 pixel = ivec2(gl_FragCoord.xy);
    Surface surface = load_surface(pixel);
    vec4 color_sum = fetch(color_sums, pixel), geometry_sum = fetch(geometry_sums, pixel);
    float own_weight = max(1.0 - get_blend_fraction(surface.radius), MIN_WEIGHT);
    float total_weight = color_sum.a + own_weight;
    uvec3 bytes = uvec3(ivec3((color_sum.rgb + own_weight * get_surface_color(surface)) / total_weight * 255.0 + 0.5));
    if (blends_colors) surface.color = surface.color & 0xFF000000u | bytes.r | bytes.g << 8 | bytes.b << 16;
    surface.depth = max(surface.depth + geometry_sum.w / total_weight, view_near);
    if (color_sum.a > own_weight) {
        bool has_normal = length(geometry_sum.xyz) > MIN_NORMAL_LENGTH * color_sum.a;
        surface.normal = has_normal ? pack_normal(geometry_sum.xyz * view_axes)
            : (surface.color & FLAG_LIT) != 0u ? surface.normal : 0u;
    }
    surface_out = color_sum.a > 0.0 ? pack_surface(surface) : fetch(gbuffer, pixel);
}
