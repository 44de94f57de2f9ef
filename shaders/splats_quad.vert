// Emits the smallest parallelogram around each projected splat.
#include "ellipse.glsl"
#if IS_CASTER
#include "splat_casters.glsl"
#else
uniform vec2 view_size;
#endif

uniform usampler2D splat_keys;

out vec2 deviations;
flat out float opacity;
#if IS_CASTER
out float depth;
#else
flat out vec4 color_and_depth;
#endif

void main() {
#if UNSORTED
    if (texelFetch(splat_keys, get_table_texel(gl_VertexID / 6), 0).y == CULLED_KEY) {
        gl_Position = vec4(2.0, 2.0, 0.0, 1.0);  // Outside the view.
        return;
    }
    Ellipse ellipse = load_ellipse(gl_VertexID / 6);
#else
    Ellipse ellipse = load_sorted_ellipse(gl_VertexID / 6);
#endif
    int corner = gl_VertexID % 6;
    deviations = (vec2(50 >> corner & 1, 44 >> corner & 1) * 2.0 - 1.0) * get_cutoff_radius(ellipse.opacity);
    opacity = ellipse.opacity;
    gl_Position = vec4((ellipse.center + unwhiten_offset(ellipse.shape, deviations)) / view_size * 2.0 - 1.0, 0.0, 1.0);
#if IS_CASTER
    depth = ellipse.depth + dot(get_depth_gradient(ellipse.payload), deviations);
#else
    color_and_depth = vec4(get_ellipse_color(ellipse), ellipse.depth);
#endif
}
