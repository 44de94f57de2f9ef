// Projects one splat per texel, on devices without compute shaders.
#include "splat_projection.glsl"

layout(location = 0) out vec4 center_out;
layout(location = 1) out uvec4 shape_out;
layout(location = 2) out uvec2 bins_and_key;

void main() {
    int entry = get_table_index(gl_FragCoord.xy - vec2(0.0, first_line)), row = entry / PAGE_SPLATS;
    Page page = load_padded_page(row);
    Ellipse ellipse = project_splat(page, load_node(page), entry - row * PAGE_SPLATS, bins_and_key);
    center_out = vec4(ellipse.center, ellipse.depth, ellipse.opacity);
    shape_out = uvec4(floatBitsToUint(ellipse.shape), ellipse.payload);
}
